//! One run of the linker: reads the files, links for each GPU unless the cache has the result, and writes.

pub mod cache;
mod deliver;
pub mod doctor;
mod each_gpu;
mod families;
mod fingerprint;
pub mod gpu_list;
pub mod output;
mod own_inputs;
mod reproduce;
mod whole_link;

use crate::cli::CommandLine;
use crate::cli::options::{Emit, Options, ReportFormat};
use crate::diagnostics::{Diagnostic, Result, Severity, Timeline};
use crate::input::{self, ExportList, InputFiles, Object};
use crate::llvm::{Backend, Llvm};
use crate::passes;
use crate::pipeline::Inputs;
use crate::resolve::Libraries;
use crate::session::{self, Session};
use crate::target::{Lld, Triple};
use crate::toolchain::{Requirement, Toolchains};
use crate::units::workers::Workers;
use deliver::{Delivery, Plan};
use each_gpu::{Linked, Part};
use output::Writer;
use own_inputs::Label;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use whole_link::link_or_recall;

/// What holds for all the GPUs of a run.
pub struct Run<'a> {
    line: &'a CommandLine,
    files: &'a InputFiles,
    export_list: Option<&'a ExportList>,
    toolchains: &'a Toolchains,
    timeline: &'a Timeline,
    workers: Workers<'a>,
    writer: &'a Writer,
    llvm: OnceLock<Llvm>,
}

pub fn run(line: &CommandLine, timeline: &Timeline, jobserver: Option<&jobserver::Client>) -> Result<()> {
    let options = &line.options;
    passes::check_names(&options.code.skip_pass)?;
    let files =
        timeline.phase("open inputs", || InputFiles::open(line.inputs(), &options.files.library_paths))?;
    let output = options.files.output.as_deref().or(options.host.rust_module.as_deref());
    let output = output.ok_or_else(|| Diagnostic::new("no output file").help("name one with -o"))?;
    let export_list = ExportList::read(&options.symbols)?;
    let scripts = options.symbols.version_script.iter().chain(&line.response_files).map(PathBuf::as_path);
    let writer = Writer { inputs: files.paths().chain(scripts).map(Path::to_owned).collect() };
    writer.check(output)?;
    let toolchains = Toolchains::default();
    let libraries = Libraries::new(&options.tools, &toolchains);
    let run = Run {
        line,
        files: &files,
        export_list: export_list.as_ref(),
        toolchains: &toolchains,
        timeline,
        workers: Workers::new(&options.speed, jobserver),
        writer: &writer,
        llvm: OnceLock::new(),
    };
    // The archive is most wanted when the link fails, so it is written before the link and after it.
    let pack = || match &options.inspect.reproduce {
        Some(path) => {
            let llvm = run.llvm.get().map(|llvm| llvm.version.to_string());
            let archive = reproduce::pack(path, line, &files, run.export_list, &libraries, llvm)?;
            writer.write(&[(path.clone(), archive)])
        }
        None => Ok(()),
    };
    pack()?;
    let made = run.make(&libraries);
    pack()?;
    let (Delivery { files: mut written, warnings }, linked) = made?;

    if let Some(path) = &options.files.dependency_file {
        let read: Vec<_> = writer.inputs.iter().map(PathBuf::as_path).chain(libraries.paths()).collect();
        written.push((path.clone(), output::dependency_rule(output, &read)?));
    }
    let is_for_user = options.host.answer_file.is_none();
    if let Some(path) = options.costs.report_file.clone().filter(|_| is_for_user) {
        written.push((path, linked.report_json.clone().into_bytes()));
    }
    if let Some(path) = options.speed.time_trace.clone().filter(|_| is_for_user) {
        written.push((path, each_gpu::merge_traces(timeline.trace(), &linked.traces).into_bytes()));
    }
    timeline.phase("write", || writer.write(&written))?;
    linked.warnings.iter().chain(&warnings).for_each(|warning| warning.print(Severity::Warning));
    match options.costs.report.filter(|_| is_for_user) {
        Some(ReportFormat::Table) => session::tell(options, &linked.report_table),
        Some(ReportFormat::Json) => session::tell(options, &linked.report_json),
        None => {}
    }
    Ok(())
}

impl Run<'_> {
    fn options(&self) -> &Options {
        &self.line.options
    }

    /// Makes the outputs, and writes none.
    fn make(&self, libraries: &Libraries) -> Result<(Delivery, Linked)> {
        let options = self.options();
        if let Some(delivery) = deliver::from_finished_inputs(self)? {
            return Ok((delivery, Linked::default()));
        }
        let mut objects = self.timeline.phase("identify inputs", || input::objects(self.files))?;
        let mut numbers = 0..;
        objects.retain(|_| numbers.next().is_some_and(|number| !options.host.leave_out.contains(&number)));
        let triple =
            Triple::choose(options.code.target.as_deref(), options.code.target_cpu.as_deref(), &objects)?;
        let (parts, labels) = self.parts(triple.backend, &objects)?;
        let plan = Plan::new(options, triple.backend, parts.len())?;
        let mut linked = if parts.is_empty() {
            let inputs =
                Inputs { objects: &objects, triple: &triple, export_list: self.export_list, libraries };
            self.link_here(&inputs, &plan.linked_kinds)?
        } else {
            let (mut parts, mut followers) = (parts, Vec::new());
            if plan.needs_only_code(options) && !labels.iter().any(|label| label.asks_for_gpu) {
                let llvm = self.load_llvm(triple.backend, &objects)?;
                followers = families::take_followers(self, llvm, &triple, &mut parts)?;
            }
            let link = || each_gpu::link(self, libraries, &parts, &plan.linked_kinds);
            let mut linked = self.timeline.phase("link for each GPU", link)?;
            families::add_followers(&mut linked.outputs, followers);
            linked
        };
        let delivery = match &options.host.answer_file {
            Some(path) => Delivery {
                files: vec![(path.clone(), each_gpu::answer(self, libraries, &linked)?)],
                warnings: Vec::new(),
            },
            None => plan.deliver(self, std::mem::take(&mut linked.outputs))?,
        };
        Ok((delivery, linked))
    }

    /// The links to make in other processes. There are none unless the run is for a list of GPUs.
    fn parts(&self, backend: Backend, objects: &[Object]) -> Result<(Vec<Part>, Vec<Label>)> {
        let options = self.options();
        let gpus = match options.code.target_cpu.as_deref() {
            Some(arch) if gpu_list::is_list(arch) => Some(gpu_list::expand(arch, backend)?),
            // A bundle is for all the GPUs that its inputs name.
            None if backend == Backend::Amdgpu && options.files.emit.contains(&Emit::Bundle) => None,
            _ => return Ok(Default::default()),
        };
        let llvm = self.load_llvm(backend, objects)?;
        let labels = self.timeline.phase("sort inputs", || own_inputs::labels(llvm, backend, objects));
        let gpus = gpus.unwrap_or_else(|| own_inputs::gpus_named(&labels, objects));
        let part = |gpu: &String| {
            Ok(Part { gpu: gpu.clone(), foreign: own_inputs::foreign(&labels, backend, gpu, &gpus)? })
        };
        Ok((gpus.iter().map(part).collect::<Result<_>>()?, labels))
    }

    fn link_here(&self, inputs: &Inputs, kinds: &[Emit]) -> Result<Linked> {
        let Self { toolchains, timeline, workers, writer, .. } = *self;
        let (mut options, backend) = (self.options().clone(), inputs.triple.backend);
        options.files.emit = kinds.to_vec();
        let lld = timeline.phase("start lld", || Lld::start_early(backend, &options, toolchains));
        let llvm = self.load_llvm(backend, inputs.objects)?;
        let session =
            Session { options: &options, llvm, backend, toolchains, lld: &lld, timeline, workers, writer };
        Ok(link_or_recall(&session, inputs)?.into())
    }

    fn load_llvm(&self, backend: Backend, objects: &[Object]) -> Result<&Llvm> {
        if let Some(llvm) = self.llvm.get() {
            return Ok(llvm);
        }
        let newest = objects
            .iter()
            .rev()
            .filter_map(|object| Some((object.llvm_version?, &object.name)))
            .max_by_key(|(version, _)| *version);
        let requirement =
            Requirement { backend, newest_input: newest.map(|(version, name)| (version, name.clone())) };
        let load = || self.toolchains.load_llvm(self.options().tools.llvm(), &requirement);
        let llvm = self.timeline.phase("load LLVM", load)?;
        log::info!("using LLVM {} at {} ({})", llvm.version, llvm.path.display(), llvm.reason);
        Ok(self.llvm.get_or_init(|| llvm))
    }
}
