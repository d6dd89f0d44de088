//! Names for private symbols that any assembler can spell, and that survive unrelated edits.

use crate::llvm::{Global, Module, Value};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3;

/// Separates a name from the number that makes it unique.
const COUNTER: &str = "$n";

/// Renames the private symbols. Those with one stem are numbered in the module's order.
pub fn stabilize(module: &Module) {
    let private: Vec<_> =
        module.globals().filter(|global| global.is_local() && !global.name().starts_with("llvm.")).collect();
    let stems: Vec<_> = private.iter().map(|&global| stem(global)).collect();
    private.iter().for_each(|global| global.set_name(""));
    let mut counts = FxHashMap::<&str, usize>::default();
    for (global, stem) in private.iter().zip(&stems) {
        let count = counts.entry(stem).or_default();
        let mut names = (*count..).map(|number| {
            (number, if number == 0 { stem.clone() } else { format!("{stem}{COUNTER}{number}") })
        });
        let (number, name) =
            names.find(|(_, name)| module.global(name).is_none()).expect("numbers do not run out");
        *count = number + 1;
        global.set_name(&name);
    }
}

/// The name without the numbers that compilers and linkers append.
pub fn stem(global: Global<'_>) -> String {
    let full = global.name();
    let mut name = full.as_str();
    loop {
        let shorter = name.trim_end_matches(|c: char| c.is_ascii_digit());
        match [".llvm.", ".", COUNTER].iter().find_map(|separator| shorter.strip_suffix(separator)) {
            Some(stem) if shorter.len() < name.len() => name = stem,
            _ => break,
        }
    }
    let is_anonymous = name.is_empty()
        || ["anon.", "alloc_", "vtable", ".str"].iter().any(|prefix| name.starts_with(prefix));
    match global.as_variable().and_then(|variable| variable.initializer()) {
        Some(content) if is_anonymous => {
            let mut hash = Xxh3::new();
            sample(content, 2, &mut hash);
            format!("data_{:08x}", hash.digest() as u32)
        }
        _ => spellable(name),
    }
}

/// Hashes enough of a constant to tell most apart.
fn sample(constant: Value<'_>, depth: u32, hash: &mut Xxh3) {
    if let Some(text) = constant.as_string() {
        hash.update(text.as_bytes());
    } else if let Some(number) = constant.as_integer() {
        hash.update(&number.to_le_bytes());
    } else if depth > 0 {
        let pointee = constant.underlying_object().as_variable().and_then(|variable| variable.initializer());
        pointee.into_iter().chain(constant.elements().take(8)).for_each(|part| sample(part, depth - 1, hash));
    }
}

pub fn is_identifier_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || character == '$'
}

/// Whether PTX, the stricter target, takes this as a name.
pub fn is_identifier(name: &str) -> bool {
    name.chars().all(is_identifier_character)
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && !["", "_", "$", "WARP_SZ", "function_name", "inlined_at"].contains(&name)
}

pub fn spellable(name: &str) -> String {
    let name = name.replace(|c| !is_identifier_character(c), "_");
    // PTX's own names for call arguments would hide a symbol of the same name.
    let is_hidden =
        ["param", "retval", "func_retval"].contains(&name.trim_end_matches(|c: char| c.is_ascii_digit()));
    if is_identifier(&name) && !is_hidden { name } else { format!("_n{name}") }
}

/// Renames the private symbol that has this name, if there is one.
pub fn vacate(module: &Module, name: &str) {
    if let Some(private) = module.global(name) {
        private.set_name(&format!("{name}.private"));
    }
}
