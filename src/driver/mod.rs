//! One run of the linker: reads the files, loads LLVM, links unless the cache has the result, and writes.

pub mod cache;
pub mod doctor;
mod fingerprint;
pub mod output;
mod reproduce;
mod whole_link;

use crate::cli::CommandLine;
use crate::cli::options::{Emit, ReportFormat};
use crate::diagnostics::{Diagnostic, Result, Severity, Timeline};
use crate::input::{self, ExportList, InputFiles};
use crate::passes;
use crate::pipeline::Inputs;
use crate::resolve::Libraries;
use crate::session::Session;
use crate::target::{Lld, Triple};
use crate::toolchain::{Requirement, Toolchains};
use output::Writer;
use std::path::{Path, PathBuf};
use whole_link::link_or_recall;

pub fn run(line: &CommandLine, timeline: &Timeline, jobserver: Option<&jobserver::Client>) -> Result<()> {
    let options = &line.options;
    passes::check_names(&options.code.skip_pass)?;
    let files =
        timeline.phase("open inputs", || InputFiles::open(line.inputs(), &options.files.library_paths))?;
    let output = options
        .files
        .output
        .as_deref()
        .ok_or_else(|| Diagnostic::new("no output file").help("name one with -o"))?;
    let export_list = ExportList::read(&options.symbols)?;
    let scripts = options.symbols.version_script.iter().chain(&line.response_files).map(PathBuf::as_path);
    let writer = Writer { inputs: files.paths().chain(scripts).map(Path::to_owned).collect() };
    writer.check(output)?;
    let toolchains = Toolchains::default();
    let libraries = Libraries::new(&options.tools, &toolchains);
    // The archive is most wanted when the link fails, so it is written before the link and after it.
    let pack = |llvm| match &options.inspect.reproduce {
        Some(path) => writer.write(&[(
            path.clone(),
            reproduce::pack(path, line, &files, export_list.as_ref(), &libraries, llvm)?,
        )]),
        None => Ok(()),
    };
    pack(None)?;

    let objects = timeline.phase("identify inputs", || input::objects(&files))?;
    let triple =
        Triple::choose(options.code.target.as_deref(), options.code.target_cpu.as_deref(), &objects)?;
    let newest = objects
        .iter()
        .rev()
        .filter_map(|object| Some((object.llvm_version?, &object.name)))
        .max_by_key(|(version, _)| *version);
    let requirement = Requirement {
        backend: triple.backend,
        newest_input: newest.map(|(version, name)| (version, name.clone())),
    };
    let lld = timeline.phase("start lld", || Lld::start_early(triple.backend, options, &toolchains));
    let llvm = timeline.phase("load LLVM", || toolchains.load_llvm(options.tools.llvm(), &requirement))?;
    log::info!("using LLVM {} at {} ({})", llvm.version, llvm.path.display(), llvm.reason);

    let session = Session {
        options,
        llvm: &llvm,
        backend: triple.backend,
        toolchains: &toolchains,
        lld: &lld,
        timeline,
        jobserver,
        writer: &writer,
    };
    let product = link_or_recall(
        &session,
        &Inputs {
            objects: &objects,
            triple: &triple,
            export_list: export_list.as_ref(),
            libraries: &libraries,
        },
    );
    pack(Some(llvm.version.to_string()))?;
    let product = product?;

    let named = |(index, (kind, bytes)): (usize, (Emit, Vec<u8>))| {
        (if index == 0 { output.to_owned() } else { output.with_extension(kind.extension()) }, bytes)
    };
    let mut written: Vec<_> = product.outputs.into_iter().enumerate().map(named).collect();
    if output == "-" && written.len() > 1 {
        return Err(Diagnostic::new("only one kind of output can go to standard output").into());
    }
    if let Some(path) = &options.files.dependency_file {
        let read: Vec<_> = writer.inputs.iter().map(PathBuf::as_path).chain(libraries.paths()).collect();
        written.push((path.clone(), output::dependency_rule(output, &read)?));
    }
    written.extend(
        options.costs.report_file.clone().map(|path| (path, product.report_json.clone().into_bytes())),
    );
    written.extend(options.speed.time_trace.clone().map(|path| (path, timeline.trace().into_bytes())));
    timeline.phase("write", || writer.write(&written))?;
    product.warnings.iter().for_each(|warning| warning.print(Severity::Warning));
    match options.costs.report {
        Some(ReportFormat::Table) => session.tell(&product.report_table),
        Some(ReportFormat::Json) => session.tell(&product.report_json),
        None => {}
    }
    Ok(())
}
