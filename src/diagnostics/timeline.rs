//! Where the time went, for `--time` and `--time-trace`.

use super::printable;
use serde_json::json;
use std::fmt::Write;
use std::sync::Mutex;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Phase,
    Unit,
    Step,
}

struct Span {
    level: Level,
    name: String,
    thread: ThreadId,
    start: Duration,
    length: Duration,
}

pub struct Timeline {
    pub started: Instant,
    spans: Mutex<Vec<Span>>,
}

impl Timeline {
    pub fn start() -> Self {
        Self { started: Instant::now(), spans: Mutex::default() }
    }

    /// Times one of the link's consecutive phases.
    pub fn phase<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        self.record(Level::Phase, name, work)
    }

    /// Times all the work on one unit, which is named after its kernels.
    pub fn unit<T>(&self, kernels: &str, work: impl FnOnce() -> T) -> T {
        self.record(Level::Unit, kernels, work)
    }

    /// Times a part of a phase or a unit. Only the trace shows it.
    pub fn step<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        self.record(Level::Step, name, work)
    }

    fn record<T>(&self, level: Level, name: &str, work: impl FnOnce() -> T) -> T {
        let start = self.started.elapsed();
        let result = work();
        let (thread, length) = (std::thread::current().id(), self.started.elapsed() - start);
        self.spans.lock().expect("a panic ends the process").push(Span {
            level,
            name: name.to_owned(),
            thread,
            start,
            length,
        });
        result
    }

    pub fn summary(&self) -> String {
        let spans = self.spans.lock().expect("a panic ends the process");
        let row = |length: Duration, name: &str| {
            format!("{:>10.1} ms  {}\n", length.as_secs_f64() * 1e3, printable(name))
        };
        let at = |level| spans.iter().filter(move |span| span.level == level);
        let mut text: String = at(Level::Phase).map(|span| row(span.length, &span.name)).collect();
        text += &row(self.started.elapsed(), "total");
        let mut units: Vec<_> = at(Level::Unit).collect();
        units.sort_by_key(|span| std::cmp::Reverse(span.length));
        if !units.is_empty() {
            let _ = writeln!(text, "slowest kernels:");
            text.extend(units.iter().take(10).map(|span| row(span.length, &span.name)));
        }
        text
    }

    /// The spans in Chrome's trace event format.
    pub fn trace(&self) -> String {
        let spans = self.spans.lock().expect("a panic ends the process");
        let mut threads = std::collections::HashMap::new();
        let events = spans.iter().map(|span| {
            let next = threads.len();
            let thread = *threads.entry(span.thread).or_insert(next);
            json!({"name": span.name, "ph": "X", "pid": 1, "tid": thread, "ts": span.start.as_micros(), "dur": span.length.as_micros()})
        });
        json!({"traceEvents": events.collect::<Vec<_>>()}).to_string()
    }
}
