//! Splits the PTX that LLVM writes into its top-level items.

use crate::cli::options::PtxVersion;
use crate::diagnostics::demangle;
use crate::ir::names::is_identifier_character;
use std::fmt::Write;

/// Ends each private name in a unit. Joining replaces it with the unit's number.
pub const UNIT_MARK: &str = "$unit$";
/// Ends the name of a stand-in for a static that is defined later.
pub const FORWARD_SUFFIX: &str = "$forward$";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemKind {
    Prototype,
    Function,
    Variable,
    /// A `.file` directive.
    File,
    /// A DWARF section.
    Section,
    /// Inline assembly outside any function.
    Verbatim,
}

#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub kind: ItemKind,
    pub name: &'a str,
    pub text: &'a str,
}

impl<'a> Item<'a> {
    pub fn is_external(&self) -> bool {
        self.text.starts_with(".extern")
    }

    pub fn is_visible(&self) -> bool {
        self.text.starts_with(".visible") || self.is_weak()
    }

    pub fn is_weak(&self) -> bool {
        self.text.starts_with(".weak")
    }

    /// The text without its linkage directive.
    pub fn unlinked(&self) -> &'a str {
        let rest = [".extern", ".visible", ".weak", ".common"]
            .iter()
            .find_map(|linkage| self.text.strip_prefix(linkage));
        rest.unwrap_or(self.text).trim_start()
    }

    pub fn is_kernel(&self) -> bool {
        self.kind == ItemKind::Function && self.unlinked().starts_with(".entry")
    }

    /// A static's own memory, or a function's parameters, stack frame and shared memory.
    pub fn storage(&self) -> Vec<Storage<'a>> {
        let declarator = self.declarator();
        if self.kind != ItemKind::Function {
            return Storage::parse(declarator).into_iter().collect();
        }
        // LLVM declares all of a function's memory before its first instruction.
        let body = self.unlinked()[declarator.len()..].lines().map(str::trim);
        let in_body =
            body.take_while(|line| !line.starts_with(|c: char| c.is_ascii_alphabetic() || c == '$'));
        let in_body = in_body.filter(|line| !line.starts_with(".param"));
        declarator.split(['(', ')', ',']).chain(in_body).filter_map(Storage::parse).collect()
    }

    /// The symbols whose addresses a static starts out with.
    pub fn names_in_initializer(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let value = self.text.split_once('=').map_or("", |(_, value)| value);
        // Most values are only numbers, and some are hundreds of megabytes of them.
        let has_names = value.bytes().any(|byte| byte > b'9' && byte < b'{' && byte != b';');
        identifiers(if has_names { value } else { "" })
    }

    /// A definition without its linkage, and without its body or initial value.
    pub fn declarator(&self) -> &'a str {
        let text = self.unlinked();
        let end = match self.kind {
            // A kernel's bounds follow its parameters, and may not be declared.
            ItemKind::Function if text.starts_with(".entry") => text.find(')').map(|at| at + 1),
            ItemKind::Function => text.find('{').map(|at| text[..at].find("//").unwrap_or(at)),
            _ => text.find(['=', ';']),
        };
        text[..end.unwrap_or(text.len())].trim_end()
    }
}

/// A declaration such as `.shared .align 4 .b8 tile[256]`.
pub struct Storage<'a> {
    pub space: &'a str,
    pub name: &'a str,
    pub bytes: u64,
    pub alignment: u64,
}

impl<'a> Storage<'a> {
    fn parse(declaration: &'a str) -> Option<Self> {
        let mut words = declaration.trim_end_matches(';').split_whitespace();
        let space = words
            .next()
            .filter(|space| [".param", ".local", ".shared", ".const", ".global"].contains(space))?;
        let (mut ty, mut alignment) = (words.next()?, None);
        if ty == ".align" {
            (alignment, ty) = (words.next()?.parse().ok(), words.next()?);
        }
        let element = ty.get(".b".len()..)?.parse::<u64>().ok()? / 8;
        let mut parts = words.next_back()?.split(['[', ']']);
        let (name, count) = (parts.next()?, parts.next().map_or(1, |count| count.parse().unwrap_or(0)));
        Some(Self {
            space,
            name,
            bytes: element.saturating_mul(count),
            alignment: alignment.unwrap_or(element),
        })
    }
}

/// For messages: a symbol as its source has it, without the number of its unit.
pub fn source_name(name: &str) -> String {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('$');
    demangle(stem.unwrap_or(name))
}

pub struct PtxFile<'a> {
    pub version: PtxVersion,
    /// What follows `.target`.
    pub target: &'a str,
    pub address_size: &'a str,
    pub items: Vec<Item<'a>>,
}

impl<'a> PtxFile<'a> {
    pub fn parse(ptx: &'a str) -> Result<Self, String> {
        let mut unit = Self { version: PtxVersion(0), target: "", address_size: "", items: Vec::new() };
        let mut rest = ptx.trim_start();
        while !rest.is_empty() {
            let line = rest.lines().next().unwrap_or(rest);
            let (directive, value) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            let mut length = line.len();
            let mut push = |kind, name, length| unit.items.push(Item { kind, name, text: &rest[..length] });
            match directive {
                "//" if value.starts_with("Start of file scope inline assembly") => {
                    const END: &str = "// End of file scope inline assembly";
                    length = rest.find(END).ok_or("inline assembly does not end")? + END.len();
                    push(ItemKind::Verbatim, "", length);
                }
                _ if directive.starts_with("//") => {}
                ".version" => unit.version = value.trim().parse()?,
                ".target" => unit.target = value.trim(),
                ".address_size" => unit.address_size = value.trim(),
                ".file" => push(ItemKind::File, "", length),
                _ => {
                    let (kind, name);
                    (kind, name, length) =
                        item(rest).ok_or_else(|| format!("cannot read the generated PTX at `{line}`"))?;
                    push(kind, name, length);
                }
            }
            rest = rest[length..].trim_start();
        }
        Ok(unit)
    }

    pub fn target_without_debug(&self) -> &'a str {
        self.target.trim_end_matches(", debug")
    }

    /// The number and the path in each `.file` directive.
    pub fn source_files(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let directives = self.items.iter().filter(|item| item.kind == ItemKind::File);
        directives.filter_map(|item| item.text[".file".len()..].trim().split_once(' '))
    }
}

/// The kind, name and length of the item that `text` starts with.
pub fn item(text: &str) -> Option<(ItemKind, &str, usize)> {
    let head = &text[..text.find([';', '{', '='])?];
    if head.starts_with(".section") {
        return Some((ItemKind::Section, "", block_end(text, head.len())?));
    }
    let mut words = head.split(|c: char| c.is_whitespace() || c == '(');
    if words.clone().take(2).any(|word| word == ".func" || word == ".entry") {
        let after = head.split_once(".func").or_else(|| head.split_once(".entry"))?.1.trim_start();
        let named = if after.starts_with('(') { after.split_once(')')?.1 } else { after };
        let name = named.split(|c: char| c.is_whitespace() || c == '(').find(|word| !word.is_empty())?;
        // `.pragma "…";` may stand between the parameters and the body.
        let has_body = text[head.len()..].starts_with('{') || head.contains(".pragma");
        return Some(if has_body {
            (ItemKind::Function, name, block_end(text, text.find('{')?)?)
        } else {
            (ItemKind::Prototype, name, head.len() + 1)
        });
    }
    let name = words.rfind(|word| !word.is_empty())?.split('[').next()?;
    Some((ItemKind::Variable, name, text.find(';')? + 1))
}

/// Where the block that opens at `start` ends.
fn block_end(text: &str, start: usize) -> Option<usize> {
    let (mut depth, mut at) = (0usize, start);
    loop {
        at += text.as_bytes().get(at..)?.iter().position(|byte| matches!(byte, b'{' | b'}' | b'/' | b'"'))?;
        let rest = &text[at..];
        at += match rest.as_bytes() {
            [b'/', b'/', ..] => rest.find('\n')?,
            [b'/', b'*', ..] => rest.find("*/")? + 2,
            [b'"', ..] => rest[1..].find(['"', '\n'])? + 2,
            [b'{', ..] => {
                depth += 1;
                1
            }
            [b'}', ..] if depth <= 1 => return Some(at + 1),
            [b'}', ..] => {
                depth -= 1;
                1
            }
            _ => 1,
        };
    }
}

/// The functions that joined PTX declares and does not define. Their declarations come before any kernel.
pub fn imports(ptx: &str) -> impl Iterator<Item = &str> {
    let head = &ptx[..ptx.find(".entry ").unwrap_or(ptx.len())];
    head.match_indices(".extern .func").filter_map(|(at, _)| Some(item(&ptx[at..])?.1))
}

pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_identifier_character(c)).filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()))
}

/// A path's place in `all`, counted from one. A new one is added.
pub fn number_in<'a>(all: &mut Vec<&'a str>, path: &'a str) -> usize {
    1 + all.iter().position(|known| *known == path).unwrap_or_else(|| {
        all.push(path);
        all.len() - 1
    })
}

/// Writes a function with no debug info but the positions of its lines, in the files that `renumber` gives.
pub fn write_with_lines(ptx: &mut String, function: &str, mut renumber: impl FnMut(&str) -> Option<usize>) {
    for line in function.lines() {
        let mut words = line.split([' ', '\t', ',']).filter(|word| !word.is_empty());
        let _ = match words.next() {
            Some(".loc") => match (words.next().and_then(&mut renumber), words.next(), words.next()) {
                (Some(file), Some(row), Some(column)) => {
                    writeln!(ptx, "\t.loc\t{file} {row} {column}")
                }
                _ => writeln!(ptx, "{line}"),
            },
            // These labels are for the DWARF sections.
            Some(label)
                if (label.starts_with("$L__tmp") || label.starts_with("$L__func_"))
                    && words.next().is_none() =>
            {
                continue;
            }
            _ => writeln!(ptx, "{line}"),
        };
    }
}

/// Numbers a unit's calls from zero, in the order of the numbers that they have.
pub fn renumber_calls(ptx: &str) -> String {
    // Each number, with where it stands.
    let mut places = Vec::new();
    for prefix in ["// callseq ", "\tprototype_", ", prototype_"] {
        for (at, _) in ptx.match_indices(prefix) {
            let start = at + prefix.len();
            let end = start + ptx[start..].bytes().take_while(u8::is_ascii_digit).count();
            if let Ok(number) = ptx[start..end].parse::<u64>()
                && !ptx[end..].starts_with(is_identifier_character)
            {
                places.push((start, end, number));
            }
        }
    }
    places.sort_unstable();
    let mut numbers: Vec<_> = places.iter().map(|&(.., number)| number).collect();
    numbers.sort_unstable();
    numbers.dedup();
    let (mut text, mut copied) = (String::new(), 0);
    for (start, end, number) in places {
        text += &ptx[copied..start];
        text += &numbers.partition_point(|&lower| lower < number).to_string();
        copied = end;
    }
    text + &ptx[copied..]
}
