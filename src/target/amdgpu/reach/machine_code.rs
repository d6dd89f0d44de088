//! Summarises an input in machine code, from its instructions and relocations.

use super::{Frame, FunctionSummary, Reference, Summary, instructions};
use crate::input::elf::{Binding, ElfObject, Location};
use crate::llvm::Disassembler;
use crate::target::amdgpu::gpu::Gpu;
use goblin::elf::Reloc;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::Range;

/// `R_AMDGPU_REL32`, `REL64` and `REL32_LO`: the distance from the relocation to its target.
const RELATIVE: [u32; 3] = [4, 5, 10];
/// `R_AMDGPU_GOTPCREL` and `GOTPCREL32_LO`: the distance to a GOT entry for the symbol.
const THROUGH_GOT: [u32; 2] = [7, 8];

struct Reader<'a> {
    object: &'a ElfObject<'a>,
    /// The start and size of each function, in order.
    functions: Vec<(Location, u64)>,
    relocations: BTreeMap<Location, Reloc>,
}

pub fn summarize(gpu: Gpu, disassembler: &Disassembler, object: &ElfObject) -> Summary {
    let reader = Reader { object, functions: functions(object), relocations: relocations(object) };
    let mut summary = Summary::default();
    summary.functions.resize_with(reader.functions.len(), FunctionSummary::default);
    let kernels: FxHashSet<_> = object.kernels.iter().map(|kernel| kernel.name()).collect();
    for symbol in object.symbols.iter().filter(|symbol| symbol.is_defined && !symbol.name.is_empty()) {
        let Some(index) = reader.function_at(symbol.location) else { continue };
        if symbol.is_function || symbol.binding != Binding::Local {
            summary.functions[index].name = symbol.name.to_owned();
            summary.functions[index].is_kernel |= kernels.contains(symbol.name);
        }
        if symbol.binding != Binding::Local {
            summary.globals.push((symbol.name.to_owned(), index));
        }
    }
    // A function can have LDS of its own only if a kernel beside it has made room for that.
    let has_lds = object.kernels.iter().any(|kernel| {
        kernel.number(".group_segment_fixed_size") > 0 || kernel.has_argument("hidden_dynamic_lds_size")
    });
    let stated_frames = reader.stated_frames();
    for (index, (function, &(start, size))) in summary.functions.iter_mut().zip(&reader.functions).enumerate()
    {
        let disassembly = disassembler.instructions(object.bytes_at(start, size).unwrap_or_default());
        let code = instructions::parse(&disassembly);
        let uses = instructions::address_uses(&code, |bytes, base| reader.target_in(start, bytes, base));
        function.registers = instructions::registers(gpu, &code);
        let stated = stated_frames.get(&index).map(|&bytes| Frame { bytes, may_be_larger: false });
        let step = instructions::stack_step(gpu, &code, function.is_kernel);
        function.frame = step.or(stated).unwrap_or_else(|| instructions::leaf_frame(&code));
        function.callees = uses.called;
        function.pointer_calls.extend(uses.calls_pointer.then_some(None));
        function.own_lds = (has_lds && instructions::uses_lds(&code)).then(|| "shared memory".into());
        summary.address_taken.extend(uses.taken);
    }
    for (place, relocation) in &reader.relocations {
        let section = object.elf.section_headers.get(place.section);
        let is_data = section.is_some_and(|section| section.is_alloc() && !section.is_executable());
        let name = section.and_then(|section| object.elf.shdr_strtab.get_at(section.sh_name));
        if is_data && name != Some(".eh_frame") {
            summary.address_taken.extend(reader.target(relocation, relocation.r_addend.unwrap_or(0)));
        }
    }
    summary
}

/// Code that no symbol covers, such as a `private` function's, counts as one function for each gap.
fn functions(object: &ElfObject) -> Vec<(Location, u64)> {
    let is_code =
        |section: usize| object.elf.section_headers.get(section).is_some_and(|one| one.is_executable());
    let at = |section, offset| Location { section, offset };
    let mut bounds = Vec::new();
    for section in (0..object.elf.section_headers.len()).filter(|&section| is_code(section)) {
        bounds.extend([at(section, 0), at(section, object.section_bytes(section).len() as u64)]);
    }
    for symbol in
        object.symbols.iter().filter(|symbol| symbol.is_function && is_code(symbol.location.section))
    {
        let Location { section, offset } = symbol.location;
        bounds.extend([symbol.location, at(section, offset.saturating_add(symbol.size))]);
    }
    bounds.sort();
    bounds.dedup();
    let pairs = bounds.windows(2).filter(|pair| pair[0].section == pair[1].section);
    pairs.map(|pair| (pair[0], pair[1].offset - pair[0].offset)).collect()
}

fn relocations(object: &ElfObject) -> BTreeMap<Location, Reloc> {
    let mut all = BTreeMap::new();
    for (table, relocations) in &object.elf.shdr_relocs {
        let section = object.elf.section_headers[*table].sh_info as usize;
        all.extend(relocations.iter().map(|one| (Location { section, offset: one.r_offset }, one)));
    }
    all
}

impl Reader<'_> {
    fn function_at(&self, place: Location) -> Option<usize> {
        let index = self.functions.partition_point(|(start, _)| *start <= place).checked_sub(1)?;
        let (start, size) = self.functions[index];
        (start.section == place.section && place.offset - start.offset < size).then_some(index)
    }

    /// The function that lies `offset` bytes from a relocation's symbol, in this object.
    fn function_near(&self, relocation: &Reloc, offset: i64) -> Option<usize> {
        let start = self.object.symbols.get(relocation.r_sym)?.location;
        self.function_at(Location { offset: start.offset.checked_add_signed(offset)?, ..start })
    }

    /// A global name may turn out to be no function's.
    fn target(&self, relocation: &Reloc, offset: i64) -> Option<Reference> {
        let symbol = self.object.symbols.get(relocation.r_sym)?;
        match symbol.binding {
            Binding::Local => self.function_near(relocation, offset).map(Reference::Local),
            _ => Some(Reference::Global(symbol.name.to_owned())),
        }
    }

    /// What an instruction's literal leads to from `base`. Both count from the start of `function`.
    fn target_in(&self, function: Location, bytes: &Range<u64>, base: u64) -> Option<Reference> {
        let at = |offset| Location { offset: function.offset + offset, ..function };
        let (place, relocation) = self.relocations.range(at(bytes.start)..at(bytes.end)).next()?;
        if THROUGH_GOT.contains(&relocation.r_type) {
            return self.target(relocation, 0);
        }
        let past_base = place.offset.wrapping_sub(at(base).offset) as i64;
        let offset = relocation.r_addend?.wrapping_sub(past_base);
        RELATIVE.contains(&relocation.r_type).then(|| self.target(relocation, offset))?
    }

    /// The sizes in `.stack_sizes`, by function. An entry is an address, and then a ULEB128 number.
    fn stated_frames(&self) -> FxHashMap<usize, u64> {
        let names: Vec<_> = self.object.section_names().collect();
        let entries =
            self.relocations.iter().filter(|(place, _)| names.get(place.section) == Some(&".stack_sizes"));
        let frames = entries.filter_map(|(place, relocation)| {
            let number = self.object.section_bytes(place.section).get(place.offset as usize..)?.get(8..)?;
            let digits = &number[..=number.iter().take(5).position(|byte| byte & 0x80 == 0)?];
            let bytes = digits.iter().rev().fold(0, |value, &digit| value << 7 | u64::from(digit & 0x7f));
            Some((self.function_near(relocation, relocation.r_addend?)?, bytes))
        });
        frames.collect()
    }
}
