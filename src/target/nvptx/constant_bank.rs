//! The constant memory of a program that is assembled in extensible pieces.
//!
//! ptxas writes a static's offset in that memory into such code, and nvlink does not adjust it. So one piece defines
//! all of it, every other declares all of it in the same order, and the offsets are checked after the link.
//!
//! It starts with a table of the addresses of the statics in global memory, as a whole program has. Without one, ptxas
//! would write each address into two instructions, which takes more of those and more registers.

use super::limits::CONSTANT_BYTES;
use super::symbols::Symbol;
use super::text::ItemKind;
use rustc_hash::FxHashMap;
use std::fmt::Write;
use xxhash_rust::xxh3::xxh3_64;

const TABLE: &str = "$ptx_link$addresses";
const SLOT_BYTES: usize = 8;
/// With room to spare, a static keeps its slot when others come and go, and its users are not assembled again.
const FEWEST_SLOTS: usize = 256;
const SLOTS_PER_STATIC: usize = 4;

#[derive(Default)]
pub struct ConstantBank<'a> {
    /// The program's own statics in it, in order.
    pub statics: Vec<usize>,
    /// For each slot of the table, the static whose address it holds.
    pub table: Vec<Option<usize>>,
    slots: FxHashMap<&'a str, usize>,
    /// Where each thing in it must be after the link.
    pub offsets: Vec<(String, u64)>,
}

impl<'a> ConstantBank<'a> {
    pub fn of(symbols: &[Symbol<'a>]) -> Self {
        let mut statics: Vec<_> =
            (0..symbols.len()).filter(|&one| symbols[one].is_constant_memory()).collect();
        statics.sort_unstable_by_key(|&one| symbols[one].item.text.as_ptr());
        let functions = symbols.iter().filter(|symbol| symbol.item.kind == ItemKind::Function);
        let mut addressed: Vec<_> = functions.flat_map(|function| &function.references).copied().collect();
        // A managed static has an attribute before its alignment.
        addressed.retain(|&one| symbols[one].item.unlinked().starts_with(".global .align"));
        addressed.sort_unstable_by_key(|&one| symbols[one].item.name);
        addressed.dedup();

        let layout = |start: usize| {
            let mut end = start as u64;
            let offsets = statics.iter().flat_map(|&one| symbols[one].item.storage()).map(|storage| {
                let offset = end.next_multiple_of(storage.alignment.max(1));
                end = offset + storage.bytes;
                (storage.name.to_owned(), offset)
            });
            (offsets.collect::<Vec<_>>(), end)
        };
        let wanted = [SLOTS_PER_STATIC, 1]
            .map(|spread| (addressed.len() * spread).next_power_of_two().max(FEWEST_SLOTS));
        let fits = |&length: &usize| !addressed.is_empty() && layout(length * SLOT_BYTES).1 <= CONSTANT_BYTES;
        let length = wanted.into_iter().find(fits).unwrap_or(0);
        let mut bank = Self {
            table: vec![None; length],
            offsets: layout(length * SLOT_BYTES).0,
            statics,
            ..Self::default()
        };
        if length > 0 {
            bank.offsets.push((TABLE.into(), 0));
            for one in addressed {
                let name = symbols[one].item.name;
                let mut slots = (xxh3_64(name.as_bytes()) as usize % length..).map(|slot| slot % length);
                let slot = slots.find(|&slot| bank.table[slot].is_none()).expect("there is a slot for each");
                bank.table[slot] = Some(one);
                bank.slots.insert(name, slot);
            }
        }
        bank
    }

    /// Empty if there is no table.
    pub fn table_declaration(&self) -> String {
        if self.table.is_empty() { String::new() } else { format!(".extern {};\n", self.table_declarator()) }
    }

    pub fn table_definition(&self, symbols: &[Symbol]) -> String {
        let entries: Vec<_> =
            self.table.iter().map(|entry| entry.map_or("0", |one| symbols[one].item.name)).collect();
        match entries.is_empty() {
            true => String::new(),
            false => format!(".visible {} = {{{}}};\n", self.table_declarator(), entries.join(", ")),
        }
    }

    fn table_declarator(&self) -> String {
        format!(".const .align {SLOT_BYTES} .u64 {TABLE}[{}]", self.table.len())
    }

    pub fn has_address_of(&self, name: &str) -> bool {
        self.slots.contains_key(name)
    }

    /// Rewrites the two ways in which LLVM names a static in global memory:
    ///
    /// ```ptx
    /// mov.b64 %rd1, count;          // becomes: ld.const.u64 %rd1, [TABLE+40];
    /// ld.global.u32 %r1, [count+4]; // gets such a load before it, and reads [%address+4]
    /// ```
    pub fn load_addresses(&self, function: &str) -> String {
        let place = |name: &str| self.slots.get(name).map(|slot| format!("[{TABLE}+{}]", slot * SLOT_BYTES));
        let (mut rewritten, mut is_assembly) = (String::with_capacity(function.len()), false);
        for line in function.lines() {
            // Inline assembly may have several statements on a line, and names of its own.
            is_assembly = (is_assembly || line.ends_with("// begin inline asm"))
                && !line.ends_with("// end inline asm");
            let statement = line.trim().strip_suffix(';').filter(|_| !is_assembly).unwrap_or_default();
            let copy = || {
                let operands =
                    statement.strip_prefix("mov.b64").or_else(|| statement.strip_prefix("mov.u64"))?;
                let (register, name) = operands.split_once(", ")?;
                Some(format!("\tld.const.u64 {register}, {};", place(name)?))
            };
            let access = || {
                let (before, rest) =
                    statement.split_once('[').filter(|(opcode, _)| opcode.contains(".global"))?;
                let (name, after) = rest.split_at(rest.find(['+', ']'])?);
                Some(format!(
                    "\t{{ .reg .b64 %address; ld.const.u64 %address, {}; {before}[%address{after}; }}",
                    place(name)?
                ))
            };
            let _ = writeln!(rewritten, "{}", copy().or_else(access).as_deref().unwrap_or(line));
        }
        rewritten
    }
}
