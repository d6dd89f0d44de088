//! A status line for links that take long enough to watch.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Progress {
    done: AtomicUsize,
    total: AtomicUsize,
}

impl Progress {
    pub fn expect(&self, kernels: usize) {
        self.total.store(kernels, Relaxed);
    }

    pub fn advance(&self, kernels: usize) {
        self.done.fetch_add(kernels, Relaxed);
    }

    /// Runs `work`. On a terminal, the line appears once the link has run for a second.
    pub fn shown_during<T>(&self, link_started: Instant, work: impl FnOnce() -> T) -> T {
        if !std::io::stderr().is_terminal() {
            return work();
        }
        let (running, finished) = channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut width = 0;
                while finished.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                    let seconds = link_started.elapsed().as_secs();
                    if seconds > 0 {
                        let (done, total) = (self.done.load(Relaxed), self.total.load(Relaxed));
                        let line = format!("compiling: {done} of {total} kernels, {seconds} s");
                        width = line.len();
                        let _ = write!(std::io::stderr(), "{line}\r");
                    }
                }
                if width > 0 {
                    let _ = write!(std::io::stderr(), "{:width$}\r", "");
                }
            });
            let result = work();
            drop(running);
            result
        })
    }
}
