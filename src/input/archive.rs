//! The members of an archive, with their indexed symbols.
//!
//! goblin reads the headers and the index. Its `Archive` is not used, since that keeps one member
//! for each name and each symbol, and cannot read thin archives.

use goblin::archive::{Index, MAGIC, Member as Header};
use rustc_hash::FxHashMap;

const THIN_MAGIC: &[u8] = b"!<thin>\n";

pub struct Member<'a> {
    pub name: &'a [u8],
    /// `None` in a thin archive, where the name is a path.
    pub bytes: Option<&'a [u8]>,
    /// `None` if the index does not list it.
    pub symbols: Option<Vec<&'a str>>,
}

pub fn is_thin(bytes: &[u8]) -> bool {
    bytes.starts_with(THIN_MAGIC)
}

pub fn has_magic(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || is_thin(bytes)
}

pub fn members(archive: &[u8]) -> Result<Vec<Member<'_>>, String> {
    let mut members = Vec::new();
    let mut symbols: FxHashMap<u64, Vec<&str>> = FxHashMap::default();
    let mut long_names: &[u8] = &[];
    let mut offset = MAGIC.len();
    while offset < archive.len() {
        let header =
            Header::parse(archive, &mut offset).map_err(|_| "a member's header is truncated or malformed")?;
        let contents =
            archive.get(offset..).and_then(|rest| rest.get(..header.size())).ok_or("a member is truncated");
        let mut stored_size = header.size();
        match (header.raw_name().trim_end(), header.extended_name()) {
            ("//", _) => long_names = contents?,
            ("/SYM64/", _) | (_, "__.SYMDEF_64") => drop(contents?),
            (raw @ "/", _) | (raw, "__.SYMDEF" | "__.SYMDEF SORTED") => {
                let index = read_index(contents?, raw == "/").ok_or("its index is malformed")?;
                for (&member, symbol) in index.symbol_indexes.iter().zip(index.strtab) {
                    symbols.entry(member.into()).or_default().push(symbol);
                }
            }
            (raw, short) => {
                let long = raw
                    .strip_prefix('/')
                    .and_then(|at| long_names.get(at.trim_end_matches(['/', ' ']).parse::<usize>().ok()?..));
                let long = long.and_then(|rest| rest.split(|&byte| byte == b'\n').next());
                let name = long.map_or(short.as_bytes(), |name| name.strip_suffix(b"/").unwrap_or(name));
                let bytes = if is_thin(archive) { None } else { Some(contents?) };
                stored_size = bytes.map_or(0, <[u8]>::len);
                members.push(Member { name, bytes, symbols: symbols.remove(&header.header_offset) });
            }
        }
        offset = (offset + stored_size).next_multiple_of(2);
    }
    if symbols.is_empty() { Ok(members) } else { Err("its index names members that it does not have".into()) }
}

/// An archive with no index, whose members are numbered.
pub fn pack<'a>(members: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    MAGIC
        .iter()
        .copied()
        .chain(members.enumerate().flat_map(|(number, bytes)| member(&format!("{number}.o/"), bytes)))
        .collect()
}

fn member(name: &str, contents: &[u8]) -> Vec<u8> {
    let header = format!("{name:<16}{0:<12}{0:<6}{0:<6}{1:<8}{2:<10}`\n", 0, 644, contents.len());
    [header.as_bytes(), contents, &b"\n"[..contents.len() % 2]].concat()
}

fn read_index(bytes: &[u8], is_system_v: bool) -> Option<Index<'_>> {
    let index = if is_system_v { Index::parse_sysv_index(bytes) } else { Index::parse_bsd_symdef(bytes) };
    index.ok().filter(|index| index.strtab.len() >= index.size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_names_stay_apart_and_damage_never_panics() {
        let index = member("/", b"\0\0\0\x01\0\0\0\x4ef\0");
        let archive = [MAGIC.to_vec(), index, member("a.o/", b"one"), member("a.o/", b"two")].concat();
        let read: Vec<_> =
            members(&archive).unwrap().into_iter().map(|m| (m.name, m.bytes.unwrap(), m.symbols)).collect();
        assert_eq!(read, [(&b"a.o"[..], &b"one"[..], Some(vec!["f"])), (b"a.o", b"two", None)]);
        for damaged in crate::fuzz::mutations(&archive) {
            assert!(members(&damaged).map_or(true, |members| members.len() <= 3));
        }
    }
}
