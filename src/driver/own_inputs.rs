//! When a link is for several GPUs, tells which objects are for which.
//!
//! An object that names no GPU serves all. On AMDGPU, one that names a GPU serves only that one. On
//! NVPTX it also serves the others, unless another object defines the same symbols for them.

use crate::diagnostics::{Diagnostic, Result};
use crate::input::{Format, Object, elf::ElfObject};
use crate::llvm::{Attributed, Backend, Context, Global, Linkage, Llvm, Module};
use crate::os::{self, crash};
use crate::package::Architecture;
use crate::target::amdgpu::gpu::target_id;
use rustc_hash::FxHashMap;

/// Far more than one valid object needs, when its functions are not read.
const MOST_BYTES: u64 = 8 << 30;

/// What an object says of itself.
#[derive(Default)]
pub struct Label {
    /// A name, or a target ID such as `gfx90a:xnack+`.
    gpu: Option<String>,
    definitions: Vec<String>,
    /// Whether its code may branch on `__CUDA_ARCH`.
    pub asks_for_gpu: bool,
}

/// One for each object. One that cannot be read gets an empty label, and the link then says why.
pub fn labels(llvm: &Llvm, backend: Backend, objects: &[Object]) -> Vec<Label> {
    let label = |object: &Object| {
        let context = Context::new(llvm);
        let module = match object.format {
            Format::Elf => {
                return Some(Label {
                    gpu: target_id(&ElfObject::read(object.bytes).ok()?),
                    ..Label::default()
                });
            }
            Format::Bitcode => context.read_lazily(object.bytes, &object.name),
            Format::Text => context.read_text(object.bytes, &object.name),
        };
        let module = module.ok()?;
        let mut names =
            module.functions().filter(|function| function.is_declaration()).map(|function| function.name());
        let asks_for_gpu =
            names.any(|name| name.starts_with("__nvvm_reflect") || name == "llvm.nvvm.reflect");
        // On NVPTX the first member that defines a symbol is taken, and any suits a later GPU.
        let is_sorted = !object.is_member || backend == Backend::Amdgpu;
        Some(Label { asks_for_gpu, ..if is_sorted { Label::of(&module) } else { Label::default() } })
    };
    os::with_memory_limit(MOST_BYTES, || {
        let labels = objects.iter().map(|object| crash::during("reading ", &object.name, || label(object)));
        labels.map(Option::unwrap_or_default).collect()
    })
}

impl Label {
    fn of(module: &Module) -> Self {
        let mut functions: Vec<_> = module.definitions().collect();
        functions.sort_by_key(|function| !function.is_kernel());
        let gpu = functions.into_iter().find_map(|function| {
            let mut id = function
                .text_attribute("target-cpu")
                .filter(|cpu| cpu.starts_with("gfx") || cpu.starts_with("sm_"))?;
            for feature in function.text_attribute("target-features").unwrap_or_default().split(',') {
                if let Some((sign, name @ ("sramecc" | "xnack"))) = feature.split_at_checked(1) {
                    id += &format!(":{name}{sign}");
                }
            }
            Some(id)
        });
        let is_rival = |global: &Global| {
            !global.is_declaration() && (global.linkage() == Linkage::External || global.is_kernel())
        };
        Self {
            gpu,
            definitions: module.globals().filter(is_rival).map(|global| global.name()).collect(),
            asks_for_gpu: false,
        }
    }

    /// Whether it names this AMD GPU, and no feature with the opposite sign.
    fn names(&self, gpu: &str) -> bool {
        let Some(ours) = &self.gpu else { return false };
        let contradicts =
            |feature: &str| gpu.contains(feature.trim_end_matches(['+', '-'])) && !gpu.contains(feature);
        ours.split(':').next() == gpu.split(':').next() && !ours.split(':').skip(1).any(contradicts)
    }

    /// How well its NVIDIA GPU suits `gpu`: the same is best, and then the newest that is no newer.
    fn fitness(&self, gpu: &str) -> Option<(bool, i64)> {
        let ours = self.gpu.as_deref()?;
        let number = |name: &str| Some(i64::from(Architecture::of(name)?.sm));
        let (sm, is_portable) = (number(ours)?, ours.ends_with(|c: char| c.is_ascii_digit()));
        Some((ours == gpu, if is_portable && sm <= number(gpu)? { sm } else { -sm }))
    }
}

/// The GPUs that the objects on the command line name, or else those that the archives' members name.
pub fn gpus_named(labels: &[Label], objects: &[Object]) -> Vec<String> {
    let named = |is_member| {
        let chosen = labels.iter().zip(objects).filter(|(_, object)| object.is_member == is_member);
        super::gpu_list::without_repeats(chosen.filter_map(|(label, _)| label.gpu.clone()))
    };
    Some(named(false)).filter(|gpus| !gpus.is_empty()).unwrap_or_else(|| named(true))
}

/// The numbers of the objects that are for the other GPUs of the list.
pub fn foreign(labels: &[Label], backend: Backend, gpu: &str, list: &[String]) -> Result<Vec<usize>> {
    let mut fittest = FxHashMap::default();
    for label in labels {
        let fitness = label.fitness(gpu);
        for name in &label.definitions {
            let best = fittest.entry(name).or_insert(fitness);
            *best = fitness.max(*best);
        }
    }
    let is_foreign = |label: &Label| match (backend, label.fitness(gpu)) {
        (Backend::Amdgpu, _) => !label.names(gpu) && list.iter().any(|other| label.names(other)),
        (Backend::Nvptx, None) => false,
        (Backend::Nvptx, fitness) => label.definitions.iter().any(|name| fittest[name] > fitness),
    };
    let foreign: Vec<_> = (0..labels.len()).filter(|&number| is_foreign(&labels[number])).collect();
    if backend == Backend::Amdgpu && !foreign.is_empty() && !labels.iter().any(|label| label.names(gpu)) {
        let others = foreign.iter().filter_map(|&number| labels[number].gpu.clone());
        let others = super::gpu_list::without_repeats(others).join(", ");
        let refusal = Diagnostic::new(format!("no input was compiled for {gpu}, only for {others}"));
        return Err(refusal.help("AMD's GPUs cannot share such code; compile it for each of them").into());
    }
    Ok(foreign)
}
