//! NVIDIA GPUs. The output is PTX, which the driver compiles when it loads it.

mod array_parameters;
mod atomics;
mod copies;
mod copy_loops;
mod join;
mod limits;
mod parameters;
mod ptxas;
mod relative_tables;
mod requirements;
mod statics;
mod text;

use super::cpu_check::checked_machine;
use super::{Assembled, Hints, Parts, Target, Tool, retarget};
use crate::diagnostics::{Diagnostic, Result};
use crate::input::{Object, elf};
use crate::ir::{self, fault::Fault, names};
use crate::llvm::{
    Attributed, CallingConvention, CodegenLevel, FileKind, Function, Llvm, Machine, MachineSpec, Module,
    Toolchains, TypeKind, Visibility,
};
use crate::optimize;
use crate::options::{Code, Emit, OptLevel, Options, PtxVersion};

const DEFAULT_CPU: &str = "sm_70";
const LOWEST_VERSION: PtxVersion = PtxVersion(70);
/// The newest GPU that the lowest version has.
const NEWEST_IN_LOWEST_VERSION: u32 = 80;

#[derive(Debug)]
pub struct Nvptx {
    /// Its last feature is `version`.
    spec: MachineSpec,
    /// The number in the GPU's name.
    sm: u32,
    /// A unit may need a higher one, unless this is pinned.
    version: PtxVersion,
    is_version_pinned: bool,
    llvm_major: u32,
    flushes_denormals: bool,
    fast_math: bool,
}

fn sm_number(cpu: &str) -> Option<u32> {
    cpu.strip_prefix("sm_")?.trim_end_matches(char::is_alphabetic).parse().ok()
}

fn version_in_feature(feature: &str) -> Option<PtxVersion> {
    feature.strip_prefix("+ptx")?.parse().ok().map(PtxVersion)
}

impl Nvptx {
    pub fn select(llvm: &Llvm, mut spec: MachineSpec, code: &Code, hints: &Hints) -> Result<(Self, Machine)> {
        if spec.cpu.is_empty() {
            let newest = hints
                .cpus()
                .iter()
                .filter(|cpu| sm_number(cpu).is_some())
                .max_by_key(|cpu| (sm_number(cpu), *cpu));
            spec.cpu = newest.or(code.fallback_arch.as_ref()).map_or(DEFAULT_CPU, String::as_str).to_owned();
        }
        // rustc also takes the GPU as a feature.
        for cpu in spec.features.iter().filter_map(|feature| feature.strip_prefix('+')) {
            if sm_number(&spec.cpu).is_some() && sm_number(cpu) > sm_number(&spec.cpu) {
                spec.cpu = cpu.to_owned();
            }
        }
        let asked = spec
            .features
            .iter()
            .chain(&hints.features)
            .filter_map(|feature| version_in_feature(feature))
            .max();
        spec.features
            .retain(|feature| sm_number(&feature[1..]).is_none() && version_in_feature(feature).is_none());
        let sm = sm_number(&spec.cpu).unwrap_or(0);
        let needed = if sm > NEWEST_IN_LOWEST_VERSION || code.ptx_version.is_some() {
            first_version_with(llvm, &spec)?
        } else {
            LOWEST_VERSION
        };
        let version = match code.ptx_version {
            Some(pinned) if pinned < needed => {
                let refusal = Diagnostic::new(format!(
                    "{} needs PTX ISA {needed}, but --ptx-version is {pinned}",
                    spec.cpu
                ));
                return Err(refusal.help("raise or remove --ptx-version").into());
            }
            Some(pinned) if asked > Some(pinned) => {
                let asked = asked.unwrap_or(pinned);
                return Err(format!(
                    "+ptx{} asks for PTX ISA {asked}, but --ptx-version is {pinned}",
                    asked.0
                )
                .into());
            }
            Some(pinned) => pinned,
            None => needed.max(LOWEST_VERSION).max(asked.unwrap_or(needed)),
        };
        spec.features.push(format!("+ptx{}", version.0));
        let machine = checked_machine(llvm, &spec)?;
        let target = Self {
            spec,
            sm,
            version,
            is_version_pinned: code.ptx_version.is_some(),
            llvm_major: llvm.version.major,
            flushes_denormals: code.flushes_denormals(),
            fast_math: code.fast_math,
        };
        Ok((target, machine))
    }

    fn optimizes(&self) -> bool {
        self.spec.level != CodegenLevel::None
    }

    /// LLVM answers `__CUDA_ARCH` itself, and zero to any question that it does not know.
    fn reflection(&self, question: &str) -> Option<bool> {
        match question.trim_end_matches('\0') {
            "__CUDA_FTZ" => Some(self.flushes_denormals),
            "__CUDA_PREC_SQRT" | "__CUDA_PREC_DIV" => Some(!self.fast_math),
            _ => None,
        }
    }
}

/// The version that LLVM writes for a GPU when it is not told one.
fn first_version_with(llvm: &Llvm, spec: &MachineSpec) -> Result<PtxVersion> {
    let machine = checked_machine(llvm, spec)?;
    let context = crate::llvm::Context::new(llvm);
    let mut module = context.empty_module();
    module.set_target(&spec.triple, &machine.layout());
    let ptx = machine.emit(&mut module, FileKind::Assembly)?;
    Ok(text::Unit::parse(&String::from_utf8_lossy(&ptx))?.version)
}

impl Target for Nvptx {
    fn spec(&self) -> &MachineSpec {
        &self.spec
    }

    fn kernel_convention(&self) -> CallingConvention {
        CallingConvention::PTX_KERNEL
    }

    fn export_visibility(&self) -> Visibility {
        Visibility::Default
    }

    fn outputs(&self) -> &'static [Emit] {
        &[Emit::Ptx, Emit::Asm, Emit::Cubin, Emit::LlvmIr, Emit::LlvmBc]
    }

    fn joins(&self, kind: Emit) -> bool {
        matches!(kind, Emit::Ptx | Emit::Asm | Emit::Cubin)
    }

    fn joins_dwarf(&self) -> bool {
        false
    }

    fn needs_whole_call_graph(&self) -> bool {
        false
    }

    fn spreads_structs(&self) -> bool {
        false
    }

    fn start_tools(&self, _: &Options, _: &Toolchains) -> bool {
        false
    }

    fn computes(&self, _: &str, _: TypeKind) -> bool {
        false
    }

    fn math_routine(&self, function: &str, is_double: bool) -> String {
        let has_fast_form =
            ["sin", "cos", "tan", "exp", "exp10", "log", "log2", "log10", "pow"].contains(&function);
        match (is_double, self.fast_math && has_fast_form) {
            (true, _) => format!("__nv_{function}"),
            (false, true) => format!("__nv_fast_{function}f"),
            (false, false) => format!("__nv_{function}f"),
        }
    }

    fn math_library(&self) -> Tool {
        Tool::Libdevice
    }

    fn libraries_for(&self, symbol: &str, _: bool) -> &'static [Tool] {
        if symbol.starts_with("__nv_") { &[Tool::Libdevice] } else { &[] }
    }

    fn runtime(&self) -> String {
        include_str!("printf.ll").into()
    }

    fn supplies(&self, symbol: &str) -> bool {
        ["vprintf", "malloc", "free", "__assertfail", "__nvvm_reflect", "__nvvm_reflect_ocl"]
            .contains(&symbol)
    }

    fn lowering_for(&self, _: &str, _: bool) -> Option<(&'static str, &'static str)> {
        None
    }

    fn described_kernel<'a>(&self, _: &'a str) -> Option<&'a str> {
        None
    }

    fn objection_to_name(&self, name: &str) -> Option<&'static str> {
        (!names::is_identifier(name)).then_some(
            "a PTX name has only ASCII letters, digits, `_` and `$`, no leading digit, and is not a keyword",
        )
    }

    fn adopt_module(&self, module: &Module) -> std::result::Result<(), String> {
        if module.integer_flag("nvvm-reflect-ftz").is_some() {
            module.set_integer_flag("nvvm-reflect-ftz", self.flushes_denormals.into());
        }
        Ok(())
    }

    fn adopt_function<'m>(
        &self,
        module: &'m Module,
        function: Function<'m>,
    ) -> std::result::Result<(), String> {
        let features = function.text_attribute("target-features").unwrap_or_default();
        match features
            .split(',')
            .filter_map(version_in_feature)
            .max()
            .filter(|&version| version > self.version)
        {
            Some(version) if self.is_version_pinned => {
                return Err(format!(
                    "it was compiled for PTX ISA {version}, but --ptx-version is {}",
                    self.version
                ));
            }
            Some(version) => requirements::ask_for(module, version),
            None => {}
        }
        retarget(module, function, &self.spec);
        Ok(())
    }

    fn adopt_object(&self, _: &elf::Compiled) -> std::result::Result<(), String> {
        Err("machine code cannot be linked into PTX".into())
    }

    fn prepare(&self, module: &mut Module, _: &[&Object]) -> Result<()> {
        let questions = ["__nvvm_reflect", "__nvvm_reflect_ocl", "llvm.nvvm.reflect"]
            .into_iter()
            .filter_map(|name| module.function(name));
        for call in questions.flat_map(Function::calls).filter(|call| call.ty().integer_bits().is_some()) {
            let question = call
                .arguments()
                .next()
                .and_then(|text| text.base_pointer().as_variable()?.initializer()?.as_string());
            if let Some(answer) = question.and_then(|question| self.reflection(&question)) {
                call.replace_with(call.ty().integer(answer.into()));
            }
        }
        parameters::widen(module);
        relative_tables::make_absolute(module);
        if self.optimizes() {
            array_parameters::read_in_place(module);
            copies::raise_alignments(module);
        }
        Ok(())
    }

    fn optimize(&self, module: &mut Module, machine: &Machine, level: OptLevel) -> Result<()> {
        Ok(machine.run_passes(module, optimize::usual_pipeline(level))?)
    }

    fn improve(&self, module: &mut Module) -> Result<bool> {
        Ok(self.optimizes() && copies::widen(module)?)
    }

    fn repair(&self, module: &Module) {
        atomics::order(module, self.sm, self.llvm_major);
        relative_tables::make_absolute(module);
        statics::flatten_odd_widths(module);
        if !self.optimizes() {
            // ptxas cannot follow a reference from one compile unit to another.
            module.merge_compile_units();
        }
        // Before LLVM 21, any lesser alignment of these is printed as zero.
        for slot in ir::instructions(module).filter(|&slot| requirements::is_dynamic_slot(slot)) {
            slot.set_alignment(slot.alignment().max(16));
        }
    }

    fn faults(&self, module: &Module) -> Vec<Fault> {
        let needs = requirements::of(module, !self.optimizes());
        needs
            .into_iter()
            .filter_map(|need| need.unmet_by(self))
            .chain(limits::exceeded(module, &self.spec.cpu))
            .collect()
    }

    fn generate(
        &self,
        llvm: &Llvm,
        machine: &Machine,
        module: &mut Module,
        _: Emit,
    ) -> std::result::Result<Vec<u8>, String> {
        let needed = requirements::of(module, !self.optimizes()).iter().map(|need| need.version).max();
        statics::prepare_names(module);
        let Some(version) = needed.filter(|&needed| needed > self.version) else {
            return machine.emit(module, FileKind::Assembly);
        };
        let mut spec = self.spec.clone();
        spec.features.pop();
        spec.features.push(format!("+ptx{}", version.0));
        Machine::new(llvm, &spec)?.emit(module, FileKind::Assembly)
    }

    fn join(&self, parts: &Parts, _: Emit) -> Result<Vec<u8>> {
        let texts: Vec<_> = parts.units.iter().map(|code| String::from_utf8_lossy(code)).collect();
        let is_external = |name: &str| {
            self.supplies(name) || parts.options.symbols.allow_undefined.iter().any(|allowed| allowed == name)
        };
        Ok(join::join(&texts, parts.exports, !self.optimizes(), is_external)?.into_bytes())
    }

    fn assemble(
        &self,
        ptx: &[u8],
        options: &Options,
        toolchains: &Toolchains,
        required: bool,
    ) -> Result<Option<Assembled>> {
        if !required && Tool::Ptxas.find(&options.tools, toolchains)?.is_none() {
            return Ok(None);
        }
        ptxas::assemble(&Tool::Ptxas.require(&options.tools, toolchains)?, ptx, self, options).map(Some)
    }
}
