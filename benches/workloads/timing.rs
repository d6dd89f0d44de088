//! Times a command, and prints it beside another.

#![allow(dead_code)]

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Commands are repeated for this long.
const LEAST_TIME: Duration = Duration::from_secs(2);
/// And this often, unless they have already taken `MOST_TIME`.
const LEAST_ROUNDS: usize = 3;
const MOST_TIME: Duration = Duration::from_secs(30);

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

/// `None` if the command fails.
pub fn measure(output: &Path, mut command: impl FnMut() -> Command) -> Option<Figures> {
    measure_in_turn(output, [&mut command])[0]
}

/// The commands take turns, so that a change in the machine's speed meets them all. Each one's median counts.
pub fn measure_in_turn<const N: usize>(
    output: &Path,
    mut commands: [&mut dyn FnMut() -> Command; N],
) -> [Option<Figures>; N] {
    let start = Instant::now();
    let mut runs = commands
        .each_mut()
        .map(|command| first_run(output, &command()).map(|first| (first, vec![first.seconds])));
    for round in 1.. {
        if runs.iter().all(Option::is_none)
            || start.elapsed() > if round < LEAST_ROUNDS { MOST_TIME } else { LEAST_TIME }
        {
            break;
        }
        for (command, run) in commands.iter_mut().zip(&mut runs) {
            *run = run.take().and_then(|(first, mut times)| {
                times.push(seconds_of(command())?);
                Some((first, times))
            });
        }
    }
    runs.map(|run| {
        let (first, mut times) = run?;
        times.sort_by(f64::total_cmp);
        Some(Figures { seconds: times[(times.len() - 1) / 2], ..first })
    })
}

fn seconds_of(mut command: Command) -> Option<f64> {
    let start = Instant::now();
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
    status.success().then(|| start.elapsed().as_secs_f64())
}

/// It runs under `time`, for its memory.
fn first_run(output: &Path, command: &Command) -> Option<Figures> {
    let (mut timed, log) = (Command::new("/usr/bin/time"), output.with_extension("memory"));
    timed.args(["-f", "%M", "-o"]).arg(&log).arg(command.get_program()).args(command.get_args());
    timed.current_dir(command.get_current_dir().unwrap_or(Path::new(".")));
    copy_environment(command, &mut timed);
    timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let seconds = seconds_of(timed)?;
    let kilobytes: f64 = std::fs::read_to_string(log).unwrap().trim().parse().unwrap();
    Some(Figures {
        seconds,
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
