//! NVIDIA GPUs. The output is PTX, which the driver compiles when it loads it.

mod array_parameters;
mod atomics;
mod byte_lanes;
mod copies;
mod copy_loops;
mod floats;
mod instructions;
mod join;
mod limits;
mod parameters;
mod pointer_parameters;
mod ptxas;
mod reflection;
mod relative_tables;
mod requirements;
mod selection;
mod shifts;
mod stack_atomics;
mod statics;
mod text;
mod vectors;

use super::{Assembled, Parts, Target, Tool, retarget};
use crate::diagnostics::Result;
use crate::input::{Object, elf};
use crate::ir::{self, fault::Fault, names};
use crate::llvm::{
    Attributed, CallingConvention, CodegenLevel, FileKind, Function, Llvm, Machine, MachineSpec, Module,
    Toolchains, TypeKind, Visibility,
};
use crate::optimize;
use crate::options::{Emit, Options, PtxVersion};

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

impl Nvptx {
    fn optimizes(&self) -> bool {
        self.spec.level != CodegenLevel::None
    }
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

    fn computes(&self, _: &str, _: TypeKind) -> bool {
        false
    }

    fn math_routine(&self, function: &str, is_double: bool) -> Option<String> {
        let has_fast_form = ["sin", "cos", "sincos", "tan", "exp", "exp10", "log", "log2", "log10", "pow"]
            .contains(&function);
        Some(match (is_double, self.fast_math && has_fast_form) {
            (true, _) => format!("__nv_{function}"),
            (false, true) => format!("__nv_fast_{function}f"),
            (false, false) => format!("__nv_{function}f"),
        })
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
            .filter_map(selection::version_in_feature)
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
        reflection::answer(module, self);
        parameters::widen(module);
        relative_tables::make_absolute(module);
        if self.optimizes() {
            array_parameters::read_in_place(module);
            copies::raise_alignments(module);
        }
        Ok(())
    }

    fn optimize(&self, module: &mut Module, machine: &Machine, options: &Options) -> Result<()> {
        machine.run_passes(module, optimize::usual_pipeline(options.code.level))?;
        if self.optimizes() && pointer_parameters::raise_alignments(module) {
            machine.run_passes(module, "function(infer-alignment)")?;
        }
        Ok(stack_atomics::guard(module, machine)?)
    }

    fn improve(&self, module: &mut Module) -> Result<bool> {
        Ok(self.optimizes() && copies::widen(module)?)
    }

    fn repair(&self, module: &mut Module, machine: &Machine) -> Result<()> {
        atomics::order(module, self.sm, self.llvm_major);
        relative_tables::make_absolute(module);
        floats::repair(module);
        shifts::forget_promises(module);
        vectors::take_apart(module, machine, self.llvm_major)?;
        if self.llvm_major == 21 {
            byte_lanes::avoid(module);
        }
        statics::flatten_odd_widths(module);
        if self.optimizes() {
            pointer_parameters::name_spaces(module);
        } else {
            // ptxas cannot follow a reference from one compile unit to another.
            module.merge_compile_units();
        }
        // Before LLVM 21, any lesser alignment of these is printed as zero.
        for slot in ir::instructions(module).filter(|&slot| requirements::is_dynamic_slot(slot)) {
            slot.set_alignment(slot.alignment().max(16));
        }
        Ok(())
    }

    fn faults(&self, module: &Module) -> Vec<Fault> {
        let needs = requirements::of(module, !self.optimizes());
        if let Some(version) =
            needs.iter().map(requirements::Need::version).max().filter(|&most| most > self.version)
        {
            requirements::ask_for(module, version);
        }
        needs
            .into_iter()
            .filter_map(|need| need.unmet_by(self))
            .chain(limits::exceeded(module, &self.spec.cpu))
            .chain(vectors::badly_passed(module, self.llvm_major))
            .collect()
    }

    fn generate(
        &self,
        llvm: &Llvm,
        machine: &Machine,
        module: &mut Module,
        _: Emit,
    ) -> std::result::Result<Vec<u8>, String> {
        statics::prepare_names(module);
        let Some(version) = requirements::asked(module).filter(|&asked| asked > self.version) else {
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
        let tool = match required {
            true => Some(Tool::Ptxas.require(&options.tools, toolchains)?),
            false => Tool::Ptxas.find(&options.tools, toolchains)?.map(|found| found.path),
        };
        tool.map(|tool| ptxas::assemble(&tool, ptx, self, options)).transpose()
    }
}
