//! Everything that may be linked, by number: the inputs, the device libraries, and the runtime.
//! Each is opened on first use.

use super::Libraries;
use crate::diagnostics::{Diagnostic, Result};
use crate::input::{ExportList, Format, Object, bitcode, elf};
use crate::llvm::{CodegenLevel, Context, Llvm, MachineSpec, Module, TargetMachine};
use crate::os::crash;
use crate::passes::{self, Runner};
use crate::target::{Hints, Tool, Triple, openmp::User};
use std::cell::OnceCell;

pub enum Source<'c> {
    Ir(Module<'c>),
    MachineCode(elf::ElfObject<'c>),
}

pub struct Sources<'c> {
    pub context: &'c Context,
    pub objects: &'c [Object<'c>],
    pub triple: &'c Triple,
    llvm: &'c Llvm,
    libraries: &'c Libraries<'c>,
    pub passes: &'c Runner<'c>,
    opened: Vec<OnceCell<Source<'c>>>,
    named_libraries: Vec<OnceCell<Option<Tool>>>,
    layout_directive: OnceCell<std::result::Result<String, String>>,
    /// The inputs that are linked whatever the symbols need.
    pub initial: Vec<usize>,
}

impl<'c> Sources<'c> {
    pub fn new(
        llvm: &'c Llvm,
        context: &'c Context,
        objects: &'c [Object],
        triple: &'c Triple,
        libraries: &'c Libraries,
        passes: &'c Runner<'c>,
    ) -> Self {
        let opened =
            std::iter::repeat_with(OnceCell::new).take(objects.len() + Tool::LIBRARIES.len() + 1).collect();
        Self {
            context,
            objects,
            triple,
            llvm,
            libraries,
            passes,
            opened,
            named_libraries: vec![OnceCell::new(); objects.len()],
            layout_directive: OnceCell::new(),
            initial: Vec::new(),
        }
    }

    /// Opens the objects on the command line, the parts of Rust crates that no symbol would fetch and, with
    /// no export list, the members that have kernels.
    pub fn open_initial(&mut self, list: Option<&ExportList>) -> Result<Hints> {
        let mut hints = Hints::default();
        let mut initial = Vec::new();
        let listed: rustc_hash::FxHashSet<_> =
            list.iter().flat_map(|list| &list.names).map(String::as_str).collect();
        for (number, object) in self.objects.iter().enumerate() {
            let is_listed = || object.indexed_symbols.iter().flatten().any(|name| listed.contains(name));
            let is_linked = !object.is_member
                || is_rooted_codegen_unit(object)
                || (list.is_none() && self.triple.admit(object).is_ok() && self.open(number)?.has_kernels());
            if is_linked || is_listed() {
                match self.open(number)? {
                    Source::Ir(_) if self.library(number).is_some() => {}
                    Source::Ir(module) => hints.add_module(module),
                    Source::MachineCode(object) => hints.add_object(object),
                }
            }
            if is_linked {
                initial.push(number);
            }
        }
        self.initial = initial;
        Ok(hints)
    }

    pub fn count(&self) -> usize {
        self.opened.len()
    }

    pub fn runtime_number(&self) -> usize {
        self.count() - 1
    }

    pub fn name(&self, number: usize) -> &str {
        match number.checked_sub(self.objects.len()) {
            None => &self.objects[number].name,
            Some(library) => {
                Tool::LIBRARIES.get(library).map_or("ptx-link's runtime", |tool| tool.file_name())
            }
        }
    }

    /// The device library that an open source is, whether the user has named it or it was found.
    pub fn library(&self, number: usize) -> Option<Tool> {
        match self.named_libraries.get(number) {
            Some(named) => *named.get_or_init(|| Tool::library_in(self.module(number)?)),
            None => Tool::LIBRARIES.get(number - self.objects.len()).copied(),
        }
    }

    pub fn get(&self, number: usize) -> Option<&Source<'c>> {
        self.opened[number].get()
    }

    pub fn module(&self, number: usize) -> Option<&Module<'c>> {
        match self.get(number)? {
            Source::Ir(module) => Some(module),
            Source::MachineCode(_) => None,
        }
    }

    pub fn take(&mut self, number: usize) -> Option<Source<'c>> {
        self.opened[number].take()
    }

    pub fn open(&self, number: usize) -> Result<&Source<'c>> {
        self.open_with(number, || self.read(&self.objects[number]))
    }

    /// Returns the library's number, if this machine has it.
    pub fn open_library(&self, tool: Tool, user: User) -> Result<Option<usize>> {
        let Some(library) = self.libraries.get(tool, Some(user))? else { return Ok(None) };
        let number = self.objects.len() + Libraries::number(tool);
        self.open_with(number, || {
            let object = Object::from_file(library.path.display().to_string(), &library.contents)?;
            if let Some(major) = object.llvm_version.filter(|&major| major > self.llvm.version.major) {
                let refusal = Diagnostic::new(format!(
                    "{} was written by LLVM {major}, but this link uses LLVM {}",
                    object.name, self.llvm.version
                ));
                return Err(refusal
                    .help(format!("name an older library with {}, or a newer LLVM with --llvm", tool.flag()))
                    .into());
            }
            self.read(&object)
        })?;
        Ok(Some(number))
    }

    pub fn open_runtime(&self, text: impl FnOnce() -> String) -> Result<usize> {
        let number = self.runtime_number();
        self.open_with(number, || Ok(Source::Ir(self.read_text(text().as_bytes(), self.name(number))?)))?;
        Ok(number)
    }

    fn open_with(&self, number: usize, read: impl FnOnce() -> Result<Source<'c>>) -> Result<&Source<'c>> {
        if let Some(code) = self.get(number) {
            return Ok(code);
        }
        let mut code = crash::during("reading ", self.name(number), read)?;
        if let Source::Ir(module) = &mut code {
            crash::during("reading ", self.name(number), || self.passes.on_open(module));
        }
        Ok(self.opened[number].get_or_init(|| code))
    }

    fn read(&self, object: &Object<'c>) -> Result<Source<'c>> {
        let (name, bytes) = (&object.name, object.bytes);
        let unreadable = |why: String| format!("cannot read {name}: {why}");
        Ok(match object.format {
            Format::Elf => Source::MachineCode(elf::ElfObject::read(bytes).map_err(unreadable)?),
            Format::Text => Source::Ir(self.read_text(bytes, name)?),
            Format::Bitcode => {
                let module = self.context.read_lazily(bytes, name);
                let module = module.or_else(|why| self.read_with_used_list_retyped(object).ok_or(why));
                let module = module.map_err(unreadable)?;
                Source::Ir(if passes::needs_full_read(&module) {
                    self.context.read_bitcode(bytes, name).map_err(unreadable)?
                } else {
                    module
                })
            }
        })
    }

    fn read_with_used_list_retyped(&self, object: &Object) -> Option<Module<'c>> {
        self.context.read_bitcode(&bitcode::with_arrays_of_global_pointers(object.bytes)?, &object.name).ok()
    }

    /// Text with no data layout gets the target's, as it does from LLVM's own tools.
    fn read_text(&self, text: &[u8], name: &str) -> Result<Module<'c>> {
        let layout = self.layout_directive.get_or_init(|| {
            let spec = MachineSpec {
                attributes: Vec::new(),
                triple: self.triple.text.clone(),
                cpu: String::new(),
                features: Vec::new(),
                level: CodegenLevel::None,
            };
            Ok(format!(
                "target datalayout = \"{}\" ",
                TargetMachine::new(self.llvm, &spec)?.data_layout().text()
            ))
        });
        let layout = layout.clone()?;
        let module = self.context.read_text(&[layout.as_bytes(), text].concat(), name).map_err(|why| {
            // The first line is shown as the user wrote it.
            let why = self.context.read_text(text, name).err().unwrap_or(why);
            format!("cannot read {name} as LLVM {} IR: {why}", self.llvm.version.major)
        })?;
        Ok(module)
    }

    /// The first of these inputs that is invalid by itself, as an error.
    pub fn blame(&self, numbers: &[usize]) -> Result<()> {
        for object in numbers.iter().filter_map(|&number| self.objects.get(number)) {
            let verdict = crash::during("checking ", &object.name, || {
                let module = match object.format {
                    Format::Bitcode => {
                        let module = self.context.read_bitcode(object.bytes, &object.name);
                        module.or_else(|why| self.read_with_used_list_retyped(object).ok_or(why))?
                    }
                    Format::Text => {
                        self.read_text(object.bytes, &object.name).map_err(|error| error.to_string())?
                    }
                    Format::Elf => return Ok(()),
                };
                module
                    .definitions()
                    .flat_map(|function| function.instructions())
                    .for_each(passes::normalize_call);
                module.verify()
            });
            verdict.map_err(|why| format!("{} is not valid LLVM IR: {why}", object.name))?;
        }
        Ok(())
    }
}

/// A crate's `global_asm!`, constructors and `#[used]` statics belong to the program, whichever codegen
/// unit rustc has put them in. The members of other archives are fetched by symbol alone, as in lld.
fn is_rooted_codegen_unit(object: &Object) -> bool {
    object.name.ends_with(".rcgu.o)")
        && !object.is_compiler_builtins()
        && bitcode::has_unreferenced_roots(object.bytes)
}

impl Source<'_> {
    fn has_kernels(&self) -> bool {
        match self {
            Self::Ir(module) => module.definitions().any(|function| function.is_kernel()),
            Self::MachineCode(object) => !object.kernels.is_empty(),
        }
    }
}
