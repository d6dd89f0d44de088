//! The export list: `--export-symbol`, and GNU version scripts.

use super::{Contents, without_byte_order_mark};
use crate::cli::options::SymbolOptions;
use crate::diagnostics::{Diagnostic, Result};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use wildmatch::WildMatch;

#[derive(Debug, Default)]
pub struct ExportList {
    /// Each must be defined.
    pub names: Vec<String>,
    /// The names in `local:` parts, which no pattern exports.
    local_names: Vec<String>,
    patterns: Vec<Pattern>,
    /// How many blocks of `global:` and `local:` parts the scripts have had so far.
    versions: usize,
    /// The scripts as they were read.
    pub scripts: Vec<Vec<u8>>,
}

#[derive(Debug)]
struct Pattern {
    text: String,
    is_global: bool,
    version: usize,
}

impl ExportList {
    /// `None` if the options give no list.
    pub fn read(options: &SymbolOptions) -> Result<Option<Self>> {
        let mut list = Self { names: options.export_symbol.clone(), ..Self::default() };
        for path in &options.version_script {
            let contents = Contents::open(path)?;
            let text = without_byte_order_mark(&contents).map_err(str::to_owned);
            let added = text.and_then(|text| list.add_script(&String::from_utf8_lossy(text)));
            added.map_err(|why| Diagnostic::io("read the version script", path, why))?;
            list.scripts.push(contents.to_vec());
        }
        Ok((!list.names.is_empty() || !list.scripts.is_empty()).then_some(list))
    }

    /// Tells whether a pattern exports a name. As in lld, a later version's patterns come first, then
    /// `global:` before `local:`; but `*` comes after all others.
    pub fn matcher(&self) -> impl Fn(&str) -> bool + use<> {
        let mut patterns: Vec<_> = self.patterns.iter().collect();
        patterns.sort_by_key(|pattern| (pattern.text == "*", Reverse(pattern.version), !pattern.is_global));
        let exports_any = patterns.iter().any(|pattern| pattern.is_global);
        let patterns: Vec<_> =
            patterns.iter().map(|pattern| (WildMatch::new(&pattern.text), pattern.is_global)).collect();
        let local_names: FxHashSet<_> = self.local_names.iter().cloned().collect();
        move |name| {
            exports_any
                && !local_names.contains(name)
                && patterns
                    .iter()
                    .find(|(pattern, _)| pattern.matches(name))
                    .is_some_and(|(_, is_global)| *is_global)
        }
    }

    fn add_script(&mut self, text: &str) -> std::result::Result<(), String> {
        let tokens = tokens(text)?;
        let mut rest = &tokens[..];
        let (mut depth, mut is_global) = (0, true);
        if rest.is_empty() {
            return Err("it is empty".into());
        }
        while !rest.is_empty() {
            let taken = match (depth, rest) {
                (0, ["{", ..]) => {
                    (depth, is_global) = (1, true);
                    self.versions += 1;
                    1
                }
                (1.., ["extern", "\"C\"", "{", ..]) => {
                    depth += 1;
                    3
                }
                (1.., ["extern", language, "{", ..]) => {
                    return Err(format!("extern {language} is not supported; list the mangled names"));
                }
                (1.., ["}", ..]) => {
                    depth -= 1;
                    1
                }
                (1.., [scope @ ("global" | "local"), ":", ..]) => {
                    is_global = *scope == "global";
                    2
                }
                (_, [";", ..]) => 1,
                // The name of a version.
                (0, [name, "{" | ";", ..]) if !PUNCTUATION.contains(name) => 1,
                (1.., [name, ";" | "}", ..]) if !PUNCTUATION.contains(name) => {
                    self.add_entry(name, is_global)?;
                    1
                }
                _ => return Err(format!("unexpected `{}`", rest[..rest.len().min(2)].join(" "))),
            };
            rest = &rest[taken..];
        }
        if depth == 0 { Ok(()) } else { Err("a `}` is missing".into()) }
    }

    fn add_entry(&mut self, entry: &str, is_global: bool) -> std::result::Result<(), String> {
        let names = if is_global { &mut self.names } else { &mut self.local_names };
        if entry.starts_with('"') || !entry.contains(['*', '?', '[']) {
            names.push(entry.trim_matches('"').to_owned());
        } else if !entry.contains('[') {
            self.patterns.push(Pattern { text: entry.to_owned(), is_global, version: self.versions });
        } else if is_global {
            return Err(format!("`{entry}`: patterns may use `*` and `?`, but not `[`"));
        }
        Ok(())
    }
}

const PUNCTUATION: &str = "{};:";

fn tokens(mut text: &str) -> std::result::Result<Vec<&str>, String> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start();
        let length = match text.chars().next() {
            None => return Ok(tokens),
            Some('#') => text.find('\n').unwrap_or(text.len()),
            Some('/') if text.starts_with("/*") => text[2..].find("*/").ok_or("a comment is not closed")? + 4,
            Some('"') => text[1..].find('"').ok_or("a quote is not closed")? + 2,
            Some(first) if PUNCTUATION.contains(first) => 1,
            Some(_) => {
                text.find(|c: char| c.is_whitespace() || PUNCTUATION.contains(c)).unwrap_or(text.len())
            }
        };
        let token;
        (token, text) = text.split_at(length);
        if !token.starts_with('#') && !token.starts_with("/*") {
            tokens.push(token);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCRIPT: &str =
        "V1 { /* c */ global: k; k.kd; \"a*b\"; lib_*; # c\r\n extern \"C\" { x }; local: y; *; };";

    #[test]
    fn reads_names_and_patterns() {
        let mut list = ExportList::default();
        list.add_script(SCRIPT).unwrap();
        assert_eq!(list.names, ["k", "k.kd", "a*b", "x"]);
        assert!(list.matcher()("lib_one") && !list.matcher()("y"));
    }

    #[test]
    fn local_entries_rank_as_in_lld() {
        for (script, exported) in [
            ("{ global: lib_*; local: lib_secret; };", &["lib_open"][..]),
            ("{ global: *; local: lib_s*; };", &["lib_open", "other"]),
            ("{ global: lib_*; local: lib_s*; *; };", &["lib_open", "lib_secret"]),
            ("A { global: lib_*; }; B { local: lib_s*; };", &["lib_open"]),
        ] {
            let mut list = ExportList::default();
            list.add_script(script).unwrap();
            let names = ["lib_open", "lib_secret", "other"].into_iter().filter(|name| list.matcher()(name));
            assert_eq!(names.collect::<Vec<_>>(), exported, "{script}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_script() {
        for text in ["", "{ global: k;", "{ a b; };", "k1\nk2\n"] {
            assert!(ExportList::default().add_script(text).is_err(), "{text}");
        }
        for damaged in crate::fuzz::mutations(SCRIPT.as_bytes()) {
            let (mut list, text) = (ExportList::default(), String::from_utf8_lossy(&damaged));
            let _ = list.add_script(&text);
            assert!(list.names.iter().all(|name| text.contains(name)));
        }
    }
}
