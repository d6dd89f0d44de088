//! Times a command, and prints it beside another.

#![allow(dead_code)]

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// A command is repeated for this long, and the median counts.
const BUDGET: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Figures {
    seconds: f64,
    megabytes: f64,
    output_bytes: u64,
}

impl Figures {
    /// Of this command and the next, one after the other.
    pub fn then(self, next: Self) -> Self {
        Self { seconds: self.seconds + next.seconds, megabytes: self.megabytes.max(next.megabytes), ..next }
    }
}

/// `None` if the command fails. The first run is under `time`, for its memory.
pub fn measure(output: &Path, mut command: impl FnMut() -> Command) -> Option<Figures> {
    let run = |mut command: Command| {
        let start = Instant::now();
        let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
        status.success().then(|| start.elapsed())
    };
    let (first, log) = (command(), output.with_extension("memory"));
    let mut timed = Command::new("/usr/bin/time");
    timed
        .args(["-f", "%M", "-o"])
        .arg(&log)
        .arg(first.get_program())
        .args(first.get_args())
        .current_dir(first.get_current_dir().unwrap_or(Path::new(".")));
    copy_environment(&first, &mut timed);
    timed.envs(first.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut times = vec![run(timed)?];
    while times.iter().sum::<Duration>() < BUDGET {
        times.push(run(command())?);
    }
    times.sort();
    let kilobytes: f64 = std::fs::read_to_string(log).unwrap().trim().parse().unwrap();
    Some(Figures {
        seconds: times[times.len() / 2].as_secs_f64(),
        megabytes: kilobytes / 1024.0,
        output_bytes: output.metadata().map_or(0, |file| file.len()),
    })
}

pub fn show(what: &str, figures: Option<Figures>, ours: Option<Figures>) {
    let Some(Figures { seconds, megabytes, output_bytes }) = figures else {
        return println!("  {what:<34}fails");
    };
    let ratio =
        ours.map_or(String::new(), |ours| format!("{:>9.2}x ptx-link's time", seconds / ours.seconds));
    println!("  {what:<34}{:>10.1} ms{megabytes:>7.0} MB{output_bytes:>10} bytes{ratio}", seconds * 1e3);
}

pub fn copy_environment(from: &Command, to: &mut Command) {
    for (name, value) in from.get_envs().filter(|(name, _)| *name != "RUSTFLAGS") {
        match value {
            Some(value) => to.env(name, value),
            None => to.env_remove(name),
        };
    }
}
