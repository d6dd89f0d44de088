//! Links for each GPU of a list in a process of its own, in parallel.
//!
//! A process, since a link takes over standard error and limits the heap while it reads its inputs,
//! and leaves its memory for the system to free.

use super::Run;
use super::deliver::Outputs;
use crate::cli::options::Emit;
use crate::cli::quote;
use crate::diagnostics::{Diagnostic, Result};
use crate::os::process::Scratch;
use crate::pipeline::Product;
use crate::resolve::Libraries;
use crate::session;
use crate::target::Tool;
use crate::units::workers::Workers;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::Value;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

/// The options that each GPU's link gets as they are.
const PASSED_ON: &[&str] = &["ToolOptions", "SpeedOptions", "save_temps", "report_file", "time_trace"];

/// One GPU's link.
pub struct Part {
    pub gpu: String,
    /// The objects, by number, that it leaves out.
    pub foreign: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    outputs: Vec<(Emit, ByteBuf)>,
    report_table: String,
    report_json: String,
    libraries: Vec<Tool>,
    trace: String,
}

/// What all the links made.
#[derive(Default)]
pub struct Linked {
    /// Each GPU's outputs, with the name that the list gave it.
    pub outputs: Vec<Outputs>,
    pub warnings: Vec<Diagnostic>,
    pub report_table: String,
    pub report_json: String,
    /// The other processes' traces.
    pub traces: Vec<String>,
}

impl From<Product> for Linked {
    fn from(Product { outputs, warnings, report_table, report_json }: Product) -> Self {
        Self {
            outputs: vec![(String::new(), outputs)],
            warnings,
            report_table,
            report_json,
            traces: Vec::new(),
        }
    }
}

pub fn link(run: &Run, libraries: &Libraries, parts: &[Part], kinds: &[Emit]) -> Result<Linked> {
    let Workers { threads, jobserver } = run.workers;
    // The processes share the cores through a jobserver, so one that has finished makes room for the rest.
    let own = jobserver.is_none().then(|| jobserver::Client::new(threads - 1).ok()).flatten();
    let jobserver = jobserver.or(own.as_ref());
    let scratch = Scratch::new()?;
    let mut common = common_arguments(run, &scratch)?;
    common.extend(kinds.iter().map(|kind| format!("--emit={kind}").into()));
    if own.is_none() && run.options().speed.jobs.is_some() {
        common.push(format!("--jobs={}", (threads / parts.len()).max(1)).into());
    }
    let finished = Workers { threads, jobserver }.map_costliest_first(
        parts,
        |_| 0,
        |number, part| {
            run.timeline.step(&part.gpu, || link_part(run, part, number, &common, &scratch, jobserver))
        },
    );
    let finished = finished.into_iter().collect::<Result<Vec<_>>>()?;
    relay(parts, finished.iter().map(|output| &output.stderr[..]), |text| {
        drop(std::io::stderr().write_all(text))
    });
    relay(parts, finished.iter().map(|output| &output.stdout[..]), |text| {
        session::tell(run.options(), &String::from_utf8_lossy(text))
    });
    let failed = parts.iter().zip(&finished).filter(|(_, output)| !output.status.success());
    let failed: Vec<_> = failed
        .map(|(part, output)| match output.status.code() {
            Some(_) => part.gpu.clone(),
            None => format!("{} ({})", part.gpu, output.status),
        })
        .collect();
    if !failed.is_empty() {
        // For `--reproduce`: which libraries a failed link used is not known.
        for tool in Tool::LIBRARIES.into_iter().filter(|_| run.options().inspect.reproduce.is_some()) {
            let _ = libraries.get(tool, None);
        }
        return Err(format!("cannot link for {}", failed.join(", ")).into());
    }

    let (mut linked, mut tables, mut reports) = (Linked::default(), Vec::new(), Vec::new());
    for (number, Part { gpu, .. }) in parts.iter().enumerate() {
        let answer: Answer = postcard::from_bytes(&scratch.read(&format!("answer-{number}"))?)
            .map_err(|error| format!("cannot read what the link for {gpu} made: {error}"))?;
        for tool in answer.libraries {
            libraries.get(tool, None)?;
        }
        let outputs = answer.outputs.into_iter().map(|(kind, bytes)| (kind, bytes.into_vec()));
        linked.outputs.push((gpu.clone(), outputs.collect()));
        linked.traces.push(answer.trace);
        tables.push(format!("{gpu}:\n{}", answer.report_table));
        reports.extend(serde_json::from_str::<Value>(&answer.report_json));
    }
    linked.report_table = tables.join("\n");
    // A reader that knows only one GPU's report gets the first.
    if let Some(mut report) = reports.first().cloned() {
        report["gpus"] = reports.into();
        linked.report_json = format!("{report:#}\n");
    }
    Ok(linked)
}

fn common_arguments(run: &Run, scratch: &Scratch) -> Result<Vec<OsString>> {
    let options = run.options();
    let mut arguments = run.line.arguments_for(&[super::reproduce::PORTABLE, PASSED_ON].concat());
    arguments.extend(options.costs.report.is_some().then(|| "--report".into()));
    arguments.extend((0..options.inspect.verbose).map(|_| "--verbose".into()));
    let has_colour = anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
    arguments.push(if has_colour { "--color=always" } else { "--color=never" }.into());
    for (number, script) in run.export_list.iter().flat_map(|list| &list.scripts).enumerate() {
        arguments
            .extend(["--version-script".into(), scratch.write(&format!("exports-{number}"), script)?.into()]);
    }
    for (number, file) in run.files.inputs.iter().enumerate() {
        // A stream can be read only once, and only by this process.
        let is_stream =
            !file.path.is_file() || file.path.starts_with("/dev") || file.path.starts_with("/proc");
        let path = if is_stream {
            let name = file.path.file_name().unwrap_or_default().display();
            scratch.write(&format!("{number}-{name}"), &file.self_contained())?
        } else if let [b'-' | b'@', ..] = file.path.as_os_str().as_encoded_bytes() {
            Path::new(".").join(&file.path)
        } else {
            file.path.clone()
        };
        arguments.extend(file.whole.then(|| "--all-of".into()));
        arguments.push(path.into());
    }
    Ok(arguments)
}

fn link_part(
    run: &Run,
    part: &Part,
    number: usize,
    common: &[OsString],
    scratch: &Scratch,
    jobserver: Option<&jobserver::Client>,
) -> Result<Output> {
    let mut arguments = common.to_vec();
    arguments.push(format!("--target-cpu={}", part.gpu).into());
    arguments.extend(part.foreign.iter().map(|object| format!("--leave-out={object}").into()));
    arguments.extend(["--answer-file".into(), scratch.path().join(format!("answer-{number}")).into()]);
    // Only `--save-temps` uses this name.
    let output = run.options().files.output.as_deref().filter(|path| super::output::is_file_name(path));
    let output = super::output::for_gpu(output.unwrap_or("ptx-link".as_ref()), &part.gpu, None);
    arguments.extend(["-o".into(), Path::new(".").join(output).into()]);

    let quoted: Vec<_> = arguments.iter().flat_map(|argument| quote(argument)).collect();
    let mut response_file = OsString::from("@");
    response_file.push(scratch.write(&format!("arguments-{number}"), &quoted)?);
    let failed = |error| format!("cannot start the link for {}: {error}", part.gpu);
    let mut command = Command::new(std::env::current_exe().map_err(failed)?);
    if let Some(jobserver) = jobserver {
        jobserver.configure(&mut command);
    }
    Ok(command.arg(response_file).stdin(Stdio::null()).output().map_err(failed)?)
}

/// Prints what the links printed. What several of them said is shown once.
fn relay<'a>(parts: &[Part], texts: impl Iterator<Item = &'a [u8]>, print: impl Fn(&[u8])) {
    let mut distinct: Vec<(&[u8], Vec<&str>)> = Vec::new();
    for (part, text) in parts.iter().zip(texts).filter(|(_, text)| !text.is_empty()) {
        match distinct.iter_mut().find(|(earlier, _)| *earlier == text) {
            Some((_, gpus)) => gpus.push(&part.gpu),
            None => distinct.push((text, vec![&part.gpu])),
        }
    }
    for (text, gpus) in distinct {
        if gpus.len() < parts.len() {
            print(format!("{}:\n", crate::diagnostics::printable(&gpus.join(", "))).as_bytes());
        }
        print(text);
    }
}

/// What a link for one GPU of a list hands to its parent.
pub fn answer(run: &Run, libraries: &Libraries, linked: &Linked) -> Result<Vec<u8>> {
    let outputs = linked.outputs.iter().flat_map(|(_, outputs)| outputs);
    let answer = Answer {
        outputs: outputs.map(|(kind, bytes)| (*kind, bytes.clone().into())).collect(),
        report_table: linked.report_table.clone(),
        report_json: linked.report_json.clone(),
        libraries: libraries.searches().map(|(tool, _)| tool).collect(),
        trace: run.options().speed.time_trace.as_ref().map(|_| run.timeline.trace()).unwrap_or_default(),
    };
    Ok(postcard::to_stdvec(&answer).map_err(|error| error.to_string())?)
}

/// One Chrome trace, with a process for each of these.
pub fn merge_traces(own: String, others: &[String]) -> String {
    if others.is_empty() {
        return own;
    }
    let mut merged = Vec::new();
    for (trace, process) in std::iter::once(&own).chain(others).zip(1..) {
        let mut trace: Value = serde_json::from_str(trace).unwrap_or_default();
        for mut event in trace["traceEvents"].as_array_mut().map(std::mem::take).unwrap_or_default() {
            event["pid"] = Value::from(process);
            merged.push(event);
        }
    }
    serde_json::json!({ "traceEvents": merged }).to_string()
}
