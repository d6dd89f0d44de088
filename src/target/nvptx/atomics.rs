//! Adds `.sys` to the atomic instructions that the back end has written with no scope.

use crate::llvm::Module;

/// The next atomic instruction of the same basic block is left as it is.
pub const NARROW_MARK: &str = "// scope: one GPU";
const FLAG: &str = "ptx-link.system-atomics";

pub fn ask_for_system_scope(module: &Module) {
    module.set_integer_flag(FLAG, 1);
}

/// `ptx` is what `module` has become. Inline assembly is left as its author wrote it.
pub fn with_scopes(module: &Module, ptx: Vec<u8>) -> Vec<u8> {
    if module.integer_flag(FLAG).is_none() {
        return ptx;
    }
    let mut scoped = String::with_capacity(ptx.len());
    let (mut is_assembly, mut is_marked) = (false, false);
    for line in String::from_utf8_lossy(&ptx).split_inclusive('\n') {
        match line.trim() {
            "// begin inline asm" | "// Start of file scope inline assembly" => is_assembly = true,
            "// end inline asm" | "// End of file scope inline assembly" => is_assembly = false,
            NARROW_MARK => is_marked = true,
            label if label.starts_with("$L__BB") => is_marked = false,
            code if code.starts_with("atom.") && !is_assembly && !std::mem::take(&mut is_marked) => {
                scoped += &with_system_scope(line);
                continue;
            }
            _ => {}
        }
        scoped += line;
    }
    scoped.into_bytes()
}

/// Only its own block can reach shared memory, so that needs none.
fn with_system_scope(line: &str) -> String {
    let opcode = line.split_whitespace().next().unwrap_or_default();
    let mut parts: Vec<_> = opcode.split('.').collect();
    if parts.iter().any(|part| ["cta", "cluster", "gpu", "sys"].contains(part) || part.starts_with("shared"))
    {
        return line.to_owned();
    }
    let has_ordering = ["relaxed", "acquire", "release", "acq_rel"].contains(&parts[1]);
    parts.insert(1 + usize::from(has_ordering), "sys");
    line.replacen(opcode, &parts.join("."), 1)
}
