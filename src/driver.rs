//! One run of the linker: reads the files, loads LLVM, links unless the cache has the result, and writes.

use crate::cache::{Cache, Key};
use crate::cli::CommandLine;
use crate::diagnostics::{Diagnostic, Error, Result, Severity, Timeline};
use crate::input::{self, ExportList, Files};
use crate::llvm::{Backend, Requirement, Toolchains};
use crate::options::{Emit, ReportFormat};
use crate::output::{self, Writer};
use crate::pipeline::{self, Inputs, Product};
use crate::resolve::Libraries;
use crate::session::Session;
use crate::target::{Lld, Tool, Triple};
use crate::{host, reproduce};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::path::{Path, PathBuf};

pub fn run(line: &CommandLine, timeline: &Timeline, jobserver: Option<&jobserver::Client>) -> Result<()> {
    let options = &line.options;
    let files = timeline.phase("open inputs", || Files::open(&options.files))?;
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

/// A whole link in the cache.
#[derive(Serialize, Deserialize)]
struct Remembered {
    /// Each device library that the link looked for, and what it found.
    libraries: Vec<(Tool, Option<String>)>,
    outputs: Vec<(Emit, ByteBuf)>,
}

fn link_or_recall(session: &Session, inputs: &Inputs) -> Result<Product> {
    let cache = Cache::open(session.options, session.llvm);
    let is_plain = !session.inspects_output() && session.options.inspect.why_live.is_empty();
    let whole = cache.as_ref().filter(|_| is_plain);
    let whole = session.timeline.phase("hash inputs", || {
        whole.map(|cache| Ok::<_, Error>((cache, key_of(session, inputs, cache)?))).transpose()
    })?;
    let is_current = |link: &Remembered| {
        link.libraries.iter().all(|(tool, found)| inputs.libraries.fingerprint(*tool) == *found)
    };
    if let Some(link) = whole.as_ref().and_then(|(cache, key)| cache.get(key)).filter(is_current) {
        log::info!("the whole link was found in the cache");
        return Ok(Product {
            outputs: link.outputs.into_iter().map(|(kind, bytes)| (kind, bytes.into_vec())).collect(),
            ..Product::default()
        });
    }
    session.llvm.start(session.backend, &session.options.code.llvm_arg);
    let product = pipeline::link(session, inputs, cache.as_ref())?;
    // A link that warns is done again, from its cached units, so that it warns again.
    if let Some((cache, key)) = whole.filter(|_| product.warnings.is_empty()) {
        let libraries =
            inputs.libraries.searches().map(|(tool, _)| (tool, inputs.libraries.fingerprint(tool))).collect();
        cache.put(
            &key,
            &Remembered {
                libraries,
                outputs: product.outputs.iter().map(|(kind, bytes)| (*kind, bytes.clone().into())).collect(),
            },
        );
    }
    Ok(product)
}

fn key_of(session: &Session, inputs: &Inputs, cache: &Cache) -> Result<Key> {
    let options = session.options;
    let lld = if session.backend == Backend::Amdgpu {
        Tool::Lld.find(&options.tools, session.toolchains)?
    } else {
        None
    };
    let lld = lld.map(|found| host::fingerprint(&found.path));
    let symbols = (inputs.export_list, &options.symbols.init_kernel, &options.symbols.fini_kernel);
    let mut key =
        cache.key("link").with(format!("{:?} {symbols:?} {lld:?} {:?}", options.files.emit, options.tools));
    for object in inputs.objects {
        key.add(
            [object.is_member, object.is_compiler_builtins(), object.indexed_symbols.is_some()].map(u8::from),
        );
        key.add(object.indexed_symbols.as_deref().unwrap_or_default().join("\0"));
        key.add(object.bytes);
    }
    Ok(key)
}
