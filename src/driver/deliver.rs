//! Decides what each GPU's link must make, and turns that into the files that the user asked for.

use super::{Run, output};
use crate::cli::options::{Emit, Options};
use crate::diagnostics::{Diagnostic, Result};
use crate::llvm::Backend;
use crate::package::{self, Image, bundle, fatbin, rust_module};
use crate::target::nvptx::cubin::{Request, assemble_all};
use crate::target::nvptx::ptxas::Ptxas;
use crate::target::{Tool, amdgpu, nvptx};
use std::path::PathBuf;

/// One GPU's name, and its outputs.
pub type Outputs = (String, Vec<(Emit, Vec<u8>)>);

#[derive(Default)]
pub struct Delivery {
    /// The one for `-o` comes first.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub warnings: Vec<Diagnostic>,
}

pub struct Plan {
    backend: Backend,
    /// A fatbin or a bundle, which goes to `-o`.
    container: Option<Emit>,
    /// What each link makes. If it is empty, that is the default.
    pub linked_kinds: Vec<Emit>,
    /// A kind that is made only to be put in the container or the Rust module.
    unwritten: Option<Emit>,
}

/// A back end's container, and the kind of output that goes in it.
fn container_of(backend: Backend) -> (Emit, Emit) {
    match backend {
        Backend::Nvptx => (Emit::Fatbin, nvptx::FACTS.outputs[0]),
        Backend::Amdgpu => (Emit::Bundle, amdgpu::FACTS.outputs[0]),
    }
}

fn is_container(kind: &Emit) -> bool {
    matches!(kind, Emit::Fatbin | Emit::Bundle)
}

impl Plan {
    pub fn new(options: &Options, backend: Backend, gpu_count: usize) -> Result<Self> {
        let (asked, has_output) = (&options.files.emit, options.files.output.is_some());
        let (own, content) = container_of(backend);
        if let Some(other) = asked.iter().find(|&kind| is_container(kind) && *kind != own) {
            let refusal = Diagnostic::new(format!("cannot emit {other} for {backend}"));
            return Err(refusal.help(format!("use --emit {own}")).into());
        }
        if !has_output && !asked.is_empty() {
            return Err(Diagnostic::new("no output file for --emit").help("name one with -o").into());
        }
        let container =
            (asked.contains(&own) || (asked.is_empty() && gpu_count > 1 && has_output)).then_some(own);
        if let Some(kind) = asked.first().filter(|_| gpu_count > 1 && container.is_none()) {
            let refusal = Diagnostic::new(format!("one {kind} file cannot serve {gpu_count} GPUs"));
            return Err(refusal
                .help(format!("use --emit {own},{kind}, which puts each GPU's beside the {own}"))
                .into());
        }
        let mut linked_kinds: Vec<_> = asked.iter().copied().filter(|kind| !is_container(kind)).collect();
        let is_written = asked.contains(&content) || (asked.is_empty() && has_output && container.is_none());
        let is_packed = container.is_some() || options.host.rust_module.is_some();
        let unwritten = (is_packed && !is_written).then_some(content);
        linked_kinds.extend(unwritten);
        Ok(Self { backend, container, linked_kinds, unwritten })
    }

    /// Whether nothing is asked of a link but its code.
    pub fn needs_only_code(&self, options: &Options) -> bool {
        self.linked_kinds.iter().all(|&kind| kind == container_of(self.backend).1)
            && !(options.costs.needs_report() || options.costs.verify || options.inspect.save_temps)
    }

    pub fn deliver(&self, run: &Run, linked: Vec<Outputs>) -> Result<Delivery> {
        let options = run.options();
        let mut images = Vec::new();
        if self.container.is_some() || options.host.rust_module.is_some() {
            let outputs = linked.iter().flat_map(|(_, outputs)| outputs);
            for (_, code) in outputs.filter(|(kind, _)| *kind == container_of(self.backend).1) {
                let image = Image::new(self.backend, code.clone());
                images.push(image.map_err(|why| format!("cannot package the linked code: {why}"))?);
            }
        }
        let mut delivery = Delivery::default();
        let module = pack(run, images, self.container, &mut delivery)?;
        if let Some(output) = &options.files.output {
            let is_list = linked.len() > 1;
            for (gpu, outputs) in linked {
                for (kind, bytes) in outputs.into_iter().filter(|(kind, _)| Some(*kind) != self.unwritten) {
                    let path = match delivery.files[..] {
                        [] => output.clone(),
                        _ if is_list => output::for_gpu(output, &gpu, Some(kind.extension())),
                        _ => output.with_extension(kind.extension()),
                    };
                    delivery.files.push((path, bytes));
                }
            }
            if output == "-" && delivery.files.len() > 1 {
                return Err(Diagnostic::new("only one kind of output can go to standard output").into());
            }
        }
        delivery.files.extend(module);
        Ok(delivery)
    }
}

/// Inputs that earlier links wrote are only put together. `None` if the inputs are to be linked.
pub fn from_finished_inputs(run: &Run) -> Result<Option<Delivery>> {
    let options = run.options();
    let asked = &options.files.emit;
    if !asked.iter().any(is_container) && options.host.rust_module.is_none() {
        return Ok(None);
    }
    let (mut images, mut unlinked) = (Vec::new(), None);
    let mut finished = None;
    for file in &run.files.inputs {
        let name = file.path.display();
        match Image::all_in(&file.contents) {
            Some(found) => {
                images.extend(found.map_err(|why| format!("cannot package {name}: {why}"))?);
                finished = Some(name);
            }
            None => unlinked = Some(name),
        }
    }
    let Some(finished) = finished else { return Ok(None) };
    let refuse = |what: String| -> Result<_> {
        Err(Diagnostic::new(what)
            .note(format!("{finished} is finished code, which can only be packaged"))
            .into())
    };
    if let Some(unlinked) = unlinked {
        return refuse(format!("cannot link {unlinked}"));
    }
    let wants_link = options.code.target_cpu.is_some() || options.costs.needs_report();
    if wants_link || !asked.iter().all(|kind| is_container(kind) && *kind == asked[0]) {
        return refuse("--arch, --report, --warn, --deny and any other --emit need a link".into());
    }
    let container = asked.first().copied();
    if container.is_some() != options.files.output.is_some() {
        return refuse("-o goes with --emit fatbin or --emit bundle".into());
    }
    if let Some(container) = container
        && let Some(image) = images.iter().find(|image| container_of(image.backend).0 != container)
    {
        return Err(format!("a {container} cannot hold code for {}", image.gpu).into());
    }
    if images.is_empty() {
        return Err(format!("{finished} holds no code").into());
    }
    let mut delivery = Delivery::default();
    let module = pack(run, images, container, &mut delivery)?;
    delivery.files.extend(module);
    Ok(Some(delivery))
}

/// Adds the container to the delivery, and returns the Rust module's files.
fn pack(
    run: &Run,
    mut images: Vec<Image>,
    container: Option<Emit>,
    delivery: &mut Delivery,
) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let options = run.options();
    package::put_in_order(&mut images)?;
    if !options.host.no_cubins && images.iter().any(|image| image.backend == Backend::Nvptx) {
        let are_required = container.is_some();
        delivery.warnings = run.timeline.phase("assemble", || add_cubins(run, &mut images, are_required))?;
    }
    if let Some((container, output)) = container.zip(options.files.output.clone()) {
        let bytes = if container == Emit::Fatbin { fatbin::write(&images)? } else { bundle::write(&images) };
        delivery.files.push((output, bytes));
    }
    options.host.rust_module.as_ref().map_or(Ok(Vec::new()), |path| rust_module::write(&images, path))
}

/// Unless they are required, PTX stands in for those that this machine's toolkit cannot make.
fn add_cubins(run: &Run, images: &mut [Image], are_required: bool) -> Result<Vec<Diagnostic>> {
    const WITHOUT: &str = "--no-cubins ships only PTX, which the driver compiles when it loads it";
    let options = run.options();
    let ptxas = match are_required {
        true => {
            Tool::Ptxas.require(&options.tools, run.toolchains).map_err(|error| error.note(WITHOUT.into()))?
        }
        false => match Tool::Ptxas.find(&options.tools, run.toolchains)? {
            Some(found) => found.path,
            None => return Ok(Vec::new()),
        },
    };
    let mut images: Vec<_> = images.iter_mut().filter(|image| image.backend == Backend::Nvptx).collect();
    let requests = images.iter().map(|image| Request {
        ptx: &image.code,
        cpu: &image.gpu,
        objects: &[],
        is_partial: !options.symbols.allow_undefined.is_empty(),
    });
    let cubins =
        assemble_all(&Ptxas::new(&ptxas, &options.speed), &requests.collect::<Vec<_>>(), run.workers);
    let mut warnings = Vec::new();
    for (image, cubin) in images.iter_mut().zip(cubins) {
        match cubin {
            Ok(cubin) => image.cubin = Some(cubin.bytes),
            Err(error) if !are_required && nvptx::ptxas::is_wrong_release(&error) => warnings.push(
                Diagnostic::new(format!("{} gets PTX and no cubin", image.gpu)).note(error.to_string()),
            ),
            Err(error) => return Err(error.note(format!("while assembling for {}; {WITHOUT}", image.gpu))),
        }
    }
    Ok(warnings)
}
