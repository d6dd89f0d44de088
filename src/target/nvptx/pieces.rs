//! Divides joined PTX into pieces that ptxas assembles one by one, and that nvlink joins.
//!
//! For a whole program, ptxas gives each kernel its own copy of all that it calls. So a piece of some kernels, with
//! copies of their callees, gets the code that they would have had in the whole file. Statics are defined once.
//!
//! A function's address is then an offset within the calling kernel, which holds only among the kernels of one
//! piece. The kernels that use such addresses therefore stay together. Where they cannot, all the pieces are
//! relocatable code, in which a function has one address.

use super::nvlink;
use super::symbols::Symbol;
use super::text::ItemKind;
use crate::ir::walk;
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

/// The PTX in an average piece. Starting ptxas takes a tenth of the time that this does.
const PIECE_BYTES: usize = 64 << 10;
/// ptxas reads a static much faster than it compiles code.
const STATICS_PER_CODE: usize = 16;
/// Below either of these, a whole program's better code is worth ptxas's time.
const FEWEST_POINTER_CALLERS: usize = 40;
const MOST_COPIES: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Each kernel is compiled together with its callees, as in a whole program.
    Extensible,
    /// Each function is compiled once, and calls follow the ABI.
    Relocatable,
}

#[derive(Default)]
pub struct Piece {
    /// The symbols that it defines, in order.
    pub members: Vec<usize>,
    pub has_dwarf: bool,
    /// Whether it defines all that extensible code has in constant memory.
    pub has_constant_bank: bool,
}

pub struct Division {
    pub mode: Mode,
    pub pieces: Vec<Piece>,
    /// For each symbol, whether just one piece defines it, for all to use. Any other is copied.
    pub is_single: Vec<bool>,
    /// Whether the file cannot be assembled as a whole program, or only very slowly.
    pub needs_link: bool,
}

pub struct Program<'a> {
    pub symbols: &'a [Symbol<'a>],
    /// Whether cubins will be linked with it, which may call its functions or be given their addresses.
    pub has_machine_code: bool,
    /// In unoptimised code, the functions that the DWARF describes. Nothing is inlined there.
    pub described: Option<Vec<usize>>,
}

impl Program<'_> {
    pub fn divide(&self) -> Division {
        let symbols = self.symbols;
        let all = || (0..symbols.len()).filter(|&number| !symbols[number].item.is_external());
        let uses_addresses = walk::reaching(
            symbols.len(),
            |number| self.references(number),
            |number| self.deals_in_addresses(number),
        );
        let needs_link = self.needs_one_address_each(&uses_addresses);
        let is_relocatable = needs_link || self.described.is_some();
        let is_single = |symbol: &Symbol| match symbol.item.kind {
            _ if symbol.item.is_external() => false,
            ItemKind::Variable => !symbol.is_shared_memory() || symbol.item.is_visible(),
            _ => {
                symbol.item.is_visible()
                    || self.described.is_some()
                    || (is_relocatable && symbol.is_address_taken)
            }
        };
        let is_single: Vec<_> = symbols.iter().map(is_single).collect();
        let with_copies = |roots: &[usize]| {
            let copied = |number: usize| self.references(number).filter(|&next| !is_single[next]);
            let members = walk::reachable(roots.to_vec(), copied);
            let mut members: Vec<_> = members.filter(|&number| !symbols[number].item.is_external()).collect();
            members.sort_unstable_by_key(|&number| symbols[number].item.text.as_ptr());
            members
        };
        let has_shared_memory = |root: usize| {
            let mut named =
                with_copies(&[root]).into_iter().flat_map(|member| self.references(member)).chain([root]);
            named.any(|one| symbols[one].is_shared_memory() && !symbols[one].item.is_external())
        };
        let mut roots: Vec<_> = all().filter(|&number| is_single[number]).collect();
        roots.sort_unstable_by_key(|&number| symbols[number].item.text.as_ptr());
        // A copy of a static in shared memory serves only the kernels that bring all their callees along.
        let is_shared_apart = is_relocatable
            && roots.iter().any(|&root| !symbols[root].item.is_kernel() && has_shared_memory(root));
        let described: FxHashSet<_> = self.described.iter().flatten().collect();
        let is_in_bank = |root: usize| !is_relocatable && symbols[root].is_constant_memory();
        let is_bank_tied = roots.iter().any(|&root| is_in_bank(root) && uses_addresses[root]);

        let (mut together, mut bank, mut statics, mut code) = (vec![], vec![], vec![], vec![]);
        for root in roots {
            let is_tied = match is_relocatable {
                true => described.contains(&root) || (is_shared_apart && has_shared_memory(root)),
                false => uses_addresses[root] || (is_bank_tied && is_in_bank(root)),
            };
            let list = match symbols[root].item.kind {
                _ if is_tied => &mut together,
                _ if is_in_bank(root) => &mut bank,
                ItemKind::Variable => &mut statics,
                _ => &mut code,
            };
            list.push(root);
        }
        let bytes =
            |root: usize| with_copies(&[root]).iter().map(|&one| symbols[one].item.text.len()).sum::<usize>();
        let piece = |roots: &[usize]| Piece { members: with_copies(roots), ..Piece::default() };
        let mut pieces = vec![
            Piece { has_constant_bank: !is_relocatable && !is_bank_tied, ..piece(&bank) },
            Piece {
                has_dwarf: self.described.is_some(),
                has_constant_bank: is_bank_tied,
                ..piece(&together)
            },
        ];
        pieces.retain(|piece| piece.has_constant_bank || !piece.members.is_empty());
        for (roots, piece_bytes) in [(code, PIECE_BYTES), (statics, PIECE_BYTES * STATICS_PER_CODE)] {
            pieces.extend(self.runs(&roots, bytes, piece_bytes).into_iter().map(piece));
        }
        let mode = if is_relocatable { Mode::Relocatable } else { Mode::Extensible };
        Division { mode, pieces, is_single, needs_link }
    }

    fn references(&self, number: usize) -> impl Iterator<Item = usize> + use<'_> {
        self.symbols[number].references.iter().copied()
    }

    /// Whether a symbol is, takes or calls the address of code, or is shared with code outside the file.
    fn deals_in_addresses(&self, number: usize) -> bool {
        let symbol @ Symbol { item, .. } = &self.symbols[number];
        match item.kind {
            ItemKind::Variable => symbol.is_shared_memory() && item.is_visible(),
            ItemKind::Prototype => !super::is_in_driver(item.name),
            _ => {
                symbol.calls_indirectly || symbol.is_address_taken || (item.is_visible() && !item.is_kernel())
            }
        }
    }

    /// In a whole program, ptxas compiles each function that a pointer may reach again for each kernel that
    /// calls through one.
    fn needs_one_address_each(&self, uses_addresses: &[bool]) -> bool {
        let all = || self.symbols.iter().enumerate();
        let callers =
            all().filter(|&(number, symbol)| symbol.item.is_kernel() && uses_addresses[number]).count();
        let pointees = all().filter(|(_, symbol)| symbol.is_pointee()).map(|(number, _)| number);
        let copies = callers * walk::reachable(pointees, |number| self.references(number)).count();
        self.has_machine_code
            || self.symbols.iter().any(|symbol| nvlink::is_in_device_runtime(symbol.item.name))
            || (callers >= FEWEST_POINTER_CALLERS && copies > MOST_COPIES)
    }

    /// Cuts after a root with a chance that grows with its size, so that an edit moves no cut but its own. A large
    /// root is alone.
    fn runs<'r>(
        &self,
        roots: &'r [usize],
        bytes: impl Fn(usize) -> usize,
        piece_bytes: usize,
    ) -> Vec<&'r [usize]> {
        let ends_run = |root: usize| {
            (xxh3_64(self.symbols[root].item.name.as_bytes()) % piece_bytes as u64) < bytes(root) as u64
        };
        roots.chunk_by(|&last, &next| !ends_run(last) && bytes(next) < piece_bytes).collect()
    }
}
