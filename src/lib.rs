//! A linker from LLVM bitcode to NVIDIA PTX and AMDGPU code objects.
//!
//! This library is the `ptx-link` program, and has no stable interface of its own. To read the
//! link from the top, start at `driver/mod.rs`, `pipeline.rs` and `passes/mod.rs`.

mod check;
mod clang;
mod cli;
mod diagnostics;
mod driver;
#[cfg(test)]
mod fuzz;
mod input;
mod ir;
mod llvm;
mod os;
mod package;
mod passes;
mod pipeline;
mod report;
mod resolve;
mod session;
mod target;
mod toolchain;
mod units;

use clap::CommandFactory;
use cli::options::{InspectOptions, Options};
use diagnostics::{Diagnostic, Result, Timeline};
use os::crash;
use std::ffi::OsString;
use std::io::Write;

/// Runs the program on this process's arguments.
pub fn main() -> ! {
    let timeline = Timeline::start();
    let arguments = clang::own_arguments(std::env::args_os());
    let jobserver = os::jobs::inherited_jobserver();
    crash::install_handlers();
    // LLVM recurses as deep as the program nests.
    let linker = std::thread::Builder::new().stack_size(os::STACK_BYTES);
    let started = linker.spawn(move || {
        let status = arguments
            .and_then(|arguments| run(arguments, &timeline, jobserver.as_ref()))
            .unwrap_or_else(|error| {
                error.print();
                1
            });
        crash::exit(status)
    });
    if let Err(error) = started.map(std::thread::JoinHandle::join) {
        Diagnostic::new(format!("cannot start a thread: {error}")).print(diagnostics::Severity::Error);
    }
    crash::exit(1)
}

/// Returns the exit status.
fn run(arguments: Vec<OsString>, timeline: &Timeline, jobserver: Option<&jobserver::Client>) -> Result<i32> {
    let line = match cli::parse(arguments.into_iter())? {
        cli::Parsed::Run(line) => line,
        cli::Parsed::Message(message) => {
            let _ = message.print().and_then(|()| std::io::stdout().flush());
            return Ok(message.use_stderr().into());
        }
    };
    let options = &line.options;
    start_messages(&options.inspect);
    let (mut text, mut status) = (Vec::new(), 0);
    if let Some(shell) = options.inspect.completions {
        clap_complete::generate(shell, &mut Options::command(), "ptx-link", &mut text);
    } else if options.inspect.man {
        clap_mangen::Man::new(Options::command()).render(&mut text).map_err(|error| error.to_string())?;
    } else if !options.tools.launch.is_empty() {
        return Err("--launch must be the first argument".to_owned().into());
    } else if let Some(directory) = &options.tools.clang_tools {
        text = clang::make_tools_directory(directory.as_deref())?.into_os_string().into_encoded_bytes();
        text.push(b'\n');
    } else if options.host.list_gpus {
        text = driver::gpu_list::listing()?.into_bytes();
    } else if options.inspect.list_passes {
        text = passes::list().into_bytes();
    } else if options.inspect.doctor {
        let (findings, can_link) = driver::doctor::examine(options);
        (text, status) = (findings.into_bytes(), (!can_link).into());
    } else {
        driver::run(&line, timeline, jobserver)?;
        if options.speed.time {
            let _ = std::io::stderr().write_all(timeline.summary().as_bytes());
        }
    }
    let _ = std::io::stdout().write_all(&text).and_then(|()| std::io::stdout().flush());
    Ok(status)
}

fn start_messages(options: &InspectOptions) {
    match options.color {
        clap::ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
        clap::ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
        clap::ColorChoice::Auto => {}
    }
    let level = [log::LevelFilter::Off, log::LevelFilter::Info, log::LevelFilter::Debug]
        [usize::from(options.verbose.min(2))];
    env_logger::Builder::new()
        .filter_level(level)
        .parse_env(env_logger::Env::new().filter("PTX_LINK_LOG"))
        .format(|out, record| {
            writeln!(out, "ptx-link: {}", diagnostics::printable(&record.args().to_string()))
        })
        .init();
}
