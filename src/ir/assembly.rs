//! Finds the names in assembly text: an input's inline assembly, or the PTX that LLVM writes.

use super::names::is_identifier_character;
use rustc_hash::FxHashSet;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// A statement ends with `;`, and a directive declares the names in it.
    Ptx,
    /// A statement ends with its line, and only labels declare names.
    Gnu,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// With its modifiers, as in `st.global.u32`.
    Opcode,
    Declared,
    /// Declared with `.extern`.
    Imported,
    Used,
}

/// The opcodes and names in `text`. Registers that start with `%`, numbers and directives are left out.
pub fn words(text: &str, syntax: Syntax) -> impl Iterator<Item = (Role, &str)> {
    let mut rest = text;
    // The role of the current statement's operands. `None` before its first word.
    let mut operands = None;
    let mut ends_with_line = false;
    std::iter::from_fn(move || {
        loop {
            let token;
            (token, rest) = rest.split_at(token_length(rest)?);
            match (token.as_bytes()[0], operands) {
                (b';', _) | (b'{', Some(Role::Declared)) => operands = None,
                (b'\n', _) if ends_with_line => operands = None,
                (b'=', Some(Role::Declared)) => operands = Some(Role::Used),
                (b'.', None) => {
                    ends_with_line = syntax == Syntax::Gnu || token == ".loc" || token == ".file";
                    operands = Some(match token {
                        _ if syntax == Syntax::Gnu => Role::Used,
                        ".extern" => Role::Imported,
                        _ => Role::Declared,
                    });
                }
                (first, _) if !(first.is_ascii_alphabetic() || first == b'_' || first == b'$') => {}
                (_, Some(role)) => return Some((role, token.split(['.', '@']).next()?)),
                (_, None) if rest.trim_ascii_start().starts_with(':') => {
                    return Some((Role::Declared, token));
                }
                (_, None) => {
                    (operands, ends_with_line) = (Some(Role::Used), syntax == Syntax::Gnu);
                    return Some((Role::Opcode, token));
                }
            }
        }
    })
}

/// A token is a comment, a string, a word with its prefixes and modifiers, or one other character.
fn token_length(text: &str) -> Option<usize> {
    let through =
        |end: &str, from: usize| text[from..].find(end).map_or(text.len(), |at| from + at + end.len());
    let bytes = text.as_bytes();
    Some(match bytes {
        [] => return None,
        [b'/', b'/', ..] => text.find('\n').unwrap_or(text.len()),
        [b'/', b'*', ..] => through("*/", 2),
        [b'"', ..] => through("\"", 1),
        _ => {
            let mut length = 0;
            loop {
                length += match &bytes[length..] {
                    [b':', b':', ..] | [b'@', b'!', ..] => 2,
                    [byte, ..] if is_identifier_character(char::from(*byte)) || b".%@".contains(byte) => 1,
                    _ => break,
                };
            }
            length.max(text.chars().next()?.len_utf8())
        }
    })
}

/// The names that `text` needs from outside itself.
pub fn free_names(text: &str, syntax: Syntax) -> Vec<&str> {
    let declared: FxHashSet<_> =
        words(text, syntax).filter(|(role, _)| *role == Role::Declared).map(|(_, name)| name).collect();
    let needed = words(text, syntax).filter(|(role, _)| matches!(role, Role::Used | Role::Imported));
    needed.map(|(_, name)| name).filter(|name| !is_among(name, &declared)).collect()
}

/// `.reg .b32 t<4>` declares `t0` to `t3`.
pub fn is_among(name: &str, declared: &FxHashSet<&str>) -> bool {
    declared.contains(name) || declared.contains(name.trim_end_matches(|c: char| c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_operands_from_outside_are_free() {
        let ptx = "{ .reg .pred p; .reg .b32 t<2>; .param .b32 a;\n.loc 1 2 3\nagain: @!p ld.shared::cta.u32 t1, [tile+4]; \
            // other\n@%p1 call.uni (a),\n twice, (a); /* more */ mov.b64 {t0, t1}, 0x10; bra again; }";
        assert_eq!(free_names(ptx, Syntax::Ptx), ["tile", "twice"]);
        assert_eq!(free_names(".extern .func f();\n.global .u64 own = far;", Syntax::Ptx), ["f", "far"]);
        let amdgpu = "here:\ns_add_u32 s4, s4, twice@rel32@lo+4\ns_branch here\n.quad table";
        assert_eq!(free_names(amdgpu, Syntax::Gnu), ["s4", "s4", "twice", "table"]);
    }
}
