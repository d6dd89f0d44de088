//! Runs each `*.script` in its own folder on an NVIDIA GPU. It needs only the driver; see `docs/testing.md`.
//!
//! Workers, which are processes, run the scripts, since a kernel that traps leaves its process no GPU.
//! With `--time` there is one worker, so that nothing disturbs a kernel that is timed.

mod driver;
mod script;
mod times;

use driver::Driver;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;

const NO_GPU: u8 = 77;
/// Each takes gigabytes of the GPU's memory for its threads' stacks.
const MOST_WORKERS: usize = 8;
const SCRIPT_DONE: &str = "done";

/// Runs the scripts that standard input names, up to the first error of the driver's.
fn work(driver: &Driver) -> Result<(), String> {
    let gpu = driver.start()?;
    for name in std::io::stdin().lines() {
        script::run(driver, gpu, &name.unwrap())?;
        println!("{SCRIPT_DONE}");
    }
    Ok(())
}

/// Feeds one worker until it ends or the queue does, and returns what it says.
fn supervise(queue: &Mutex<Vec<String>>) -> Vec<String> {
    let mut worker = Command::new(std::env::current_exe().unwrap());
    let mut worker = worker.arg("--worker").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(worker.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut lines = Vec::new();
    'scripts: while let Some(script) = { queue.lock().unwrap().pop() } {
        // A worker that has ended gives no answer.
        let _ = writeln!(worker.stdin.as_ref().unwrap(), "{script}");
        let mut last_word = String::from("the worker ended");
        for line in &mut answers {
            match line.split(' ').next() {
                Some(SCRIPT_DONE) => continue 'scripts,
                Some("FAILED") => println!("{line}"),
                Some("error") => last_word = line["error ".len()..].to_owned(),
                _ => {}
            }
            lines.push(line);
        }
        lines.push(format!("FAILED {last_word} ({script})"));
        println!("{}", lines.last().unwrap());
        break;
    }
    worker.wait().unwrap();
    lines
}

fn main() -> ExitCode {
    let has = |option: &str| std::env::args().any(|argument| argument == option);
    std::env::set_current_dir(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
    match Driver::open() {
        Err(why) => {
            println!("no GPU: {why}");
            return NO_GPU.into();
        }
        Ok(driver) if has("--worker") => {
            return u8::from(work(&driver).inspect_err(|why| println!("error {why}")).is_err()).into();
        }
        Ok(_) => {}
    }
    let names = std::fs::read_dir(".").unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut scripts: Vec<_> = names.filter(|name| name.ends_with(".script")).collect();
    scripts.sort();
    let (queue, lines) = (Mutex::new(scripts), Mutex::new(Vec::new()));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 0..if has("--time") { 1 } else { cores.min(MOST_WORKERS) } {
            scope.spawn(|| {
                while !queue.lock().unwrap().is_empty() {
                    let said = supervise(&queue);
                    lines.lock().unwrap().extend(said);
                }
            });
        }
    });
    let lines = lines.into_inner().unwrap();
    let with = |word: &str| lines.iter().map(String::as_str).filter(|line| line.starts_with(word)).collect::<Vec<_>>();
    times::show(&with("timed "));
    let [passed, failed, skipped] = ["passed ", "FAILED ", "skipped "].map(|word| with(word).len());
    println!("GPU: {passed} passed, {failed} failed, {skipped} are for other GPUs");
    u8::from(failed > 0).into()
}
