//! `@file` arguments.
//!
//! rustc writes one argument a line, with `\` and space escaped by `\`. People and other tools
//! also put several on a line, and use quotes.

use crate::diagnostics::{Diagnostic, Result};
use crate::input::without_byte_order_mark;
use crate::os;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

const MOST_NESTED: usize = 16;
const MOST_BYTES: usize = 64 << 20;
const MOST_FILES: usize = 10_000;

#[derive(Default)]
struct Expansion {
    arguments: Vec<OsString>,
    files: Vec<PathBuf>,
    bytes: usize,
}

/// Returns the arguments, and the files that were read for them.
pub fn expand(arguments: impl Iterator<Item = OsString>) -> Result<(Vec<OsString>, Vec<PathBuf>)> {
    let mut expansion = Expansion::default();
    for argument in arguments {
        expansion.add(argument, 0)?;
    }
    Ok((expansion.arguments, expansion.files))
}

impl Expansion {
    fn add(&mut self, argument: OsString, depth: usize) -> Result<()> {
        let Some(path) = argument.as_encoded_bytes().strip_prefix(b"@") else {
            self.arguments.push(argument);
            return Ok(());
        };
        let path = os::name_from_bytes(path);
        let path = Path::new(&path);
        let refuse = |why: &dyn std::fmt::Display| Diagnostic::io("read the response file", path, why);
        if depth == MOST_NESTED {
            return Err(refuse(&format!(
                "response files nest over {MOST_NESTED} deep; does one name itself?"
            ))
            .into());
        }
        let mut text = Vec::new();
        let file = std::fs::File::open(path).map_err(|error| refuse(&error))?;
        std::io::Read::read_to_end(&mut std::io::Read::take(file, MOST_BYTES as u64 + 1), &mut text)
            .map_err(|error| refuse(&error))?;
        self.bytes += text.len();
        self.files.push(path.to_owned());
        if self.bytes > MOST_BYTES || self.files.len() > MOST_FILES {
            return Err(refuse(&format!(
                "response files are limited to {MOST_FILES} and {} MiB",
                MOST_BYTES >> 20
            ))
            .into());
        }
        let arguments = split(without_byte_order_mark(&text).map_err(|why| refuse(&why))?);
        arguments.into_iter().try_for_each(|argument| self.add(argument, depth + 1))
    }
}

fn split(text: &[u8]) -> Vec<OsString> {
    let mut arguments = Vec::new();
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        let mut argument = Vec::new();
        let mut open_quote = None;
        while let Some((&byte, tail)) = rest.split_first() {
            rest = tail;
            match byte {
                b'\\' if !rest.is_empty() => argument.extend(rest.split_off_first()),
                _ if open_quote == Some(byte) => open_quote = None,
                // rustc does not escape quotes, so one that is in a name must stay there.
                b'"' | b'\'' if open_quote.is_none() && opens_quote(&argument, byte, rest) => {
                    open_quote = Some(byte)
                }
                _ if open_quote.is_none() && byte.is_ascii_whitespace() => break,
                _ => argument.push(byte),
            }
        }
        arguments.push(os::name_from_bytes(&argument).into());
        rest = rest.trim_ascii_start();
    }
    arguments
}

/// A quote counts at the start of an argument or a flag's value, if its line closes it.
fn opens_quote(before: &[u8], quote: u8, after: &[u8]) -> bool {
    matches!(before, [] | [b'-', _] | [b'-', .., b'='])
        && after.iter().find(|&&byte| byte == quote || byte == b'\n') == Some(&quote)
}

/// Writes an argument as a line of a response file.
pub fn quote(argument: &OsStr) -> Vec<u8> {
    let mut line = Vec::new();
    for &byte in argument.as_encoded_bytes() {
        if byte.is_ascii_whitespace() || b"\\\"'".contains(&byte) {
            line.push(b'\\');
        }
        line.push(byte);
    }
    line.extend(if line.is_empty() { &b"''\n"[..] } else { b"\n" });
    line
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    #[test]
    fn reads_rustc_and_hand_written_files() {
        assert_eq!(split(b"a\\ b\\\\c\r\n/o'neil/x\n/o'neil/y\n"), ["a b\\c", "/o'neil/x", "/o'neil/y"]);
        assert_eq!(split(b"-o \"my k.ptx\" --llvm='a b'\n\n"), ["-o", "my k.ptx", "--llvm=a b"]);
    }

    #[test]
    fn any_argument_survives_quoting() {
        for bytes in fuzz::mutations(b"a \"b\" 'c'\\ \r\n\t=-") {
            split(&bytes);
            let argument = os::name_from_bytes(&bytes).into_owned();
            assert_eq!(split(&quote(&argument).repeat(2)), [argument.clone(), argument]);
        }
    }
}
