//! Reads the input files, and tells what each is by its content.

mod archive;
pub mod bitcode;
pub mod elf;
mod exports;
mod files;

pub use exports::ExportList;
pub use files::{Contents, InputFiles};

use crate::diagnostics::{Diagnostic, Result};
use files::File;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Bitcode,
    Text,
    /// Machine code: an AMDGPU object or a cubin.
    Elf,
}

/// A file on the command line, or a member of an archive.
pub struct Object<'a> {
    /// For messages.
    pub name: String,
    pub bytes: &'a [u8],
    pub format: Format,
    pub triple: Option<String>,
    /// The major version of the LLVM that wrote it, if it says.
    pub llvm_version: Option<u32>,
    /// A member is linked only if something needs it.
    pub is_member: bool,
    /// What its archive's index says that it defines, if there is an index.
    pub indexed_symbols: Option<Vec<&'a str>>,
}

impl<'a> Object<'a> {
    /// `None` if the bytes are not code for a GPU.
    fn identify(name: String, bytes: &'a [u8]) -> Result<Option<Self>> {
        let damaged = |why: &str| Diagnostic::new(format!("{name} is damaged: {why}"));
        let (format, bytes, triple, llvm_version) = if bitcode::has_magic(bytes) {
            let header =
                bitcode::identify(bytes).ok_or_else(|| damaged("its bitcode is truncated or malformed"))?;
            (Format::Bitcode, header.bytes, header.triple, header.llvm_version)
        } else if let Some(triple) = elf::gpu_triple(bytes) {
            (Format::Elf, bytes, Some(triple.to_owned()), None)
        } else {
            return Ok(None);
        };
        Ok(Some(Self { name, bytes, format, triple, llvm_version, is_member: false, indexed_symbols: None }))
    }

    fn from_text(name: String, text: &'a [u8]) -> Self {
        let triple = text.split(|&byte| byte == b'\n').find_map(|line| {
            let value = line.trim_ascii().strip_prefix(b"target")?.trim_ascii().strip_prefix(b"triple")?;
            Some(String::from_utf8_lossy(value.split(|&byte| byte == b'"').nth(1)?).into_owned())
        });
        Self {
            name,
            bytes: text,
            format: Format::Text,
            triple,
            llvm_version: None,
            is_member: false,
            indexed_symbols: None,
        }
    }

    /// A file that must be one object.
    pub fn from_file(name: String, bytes: &'a [u8]) -> Result<Self> {
        if let Some(object) = Self::identify(name.clone(), bytes)? {
            return Ok(object);
        }
        let refuse = |why: &str| Err(Diagnostic::new(format!("cannot link {name}: {why}")).into());
        if let Some(machine) = elf::machine_name(bytes) {
            return refuse(&format!("it is an ELF file for {machine}, not bitcode or code for a GPU"));
        }
        match without_byte_order_mark(bytes) {
            Err(why) => refuse(why),
            Ok(text) if text.trim_ascii().is_empty() => refuse("it is empty"),
            Ok(text) if text.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") => {
                refuse("it is an offload bundle; compile with --no-gpu-bundle-output")
            }
            Ok(text) if text.contains(&0) => {
                refuse("it is not bitcode, text IR, an archive or code for a GPU")
            }
            Ok(text) if text.split(|&byte| byte == b'\n').any(|line| line.starts_with(b".version ")) => {
                refuse("it is PTX, not LLVM bitcode")
            }
            Ok(text) => Ok(Self::from_text(name, text)),
        }
    }

    /// Rust's own math and arithmetic routines give way to everyone else's.
    pub fn is_compiler_builtins(&self) -> bool {
        self.is_member && self.name.contains("compiler_builtins")
    }
}

/// The format and triple of an object, or of an archive's first. `None` if it is not code for LLVM or a GPU.
pub fn peek(bytes: &[u8]) -> Option<(Format, String)> {
    let identify = |bytes| Object::identify(String::new(), bytes).ok().flatten();
    let object = match archive::has_magic(bytes) {
        true => archive::members(bytes).ok()?.into_iter().find_map(|member| identify(member.bytes?)),
        false => identify(bytes),
    }?;
    Some((object.format, object.triple.unwrap_or_default()))
}

/// The objects in the files, in order.
pub fn objects(files: &InputFiles) -> Result<Vec<Object<'_>>> {
    let mut objects = Vec::new();
    for file in &files.inputs {
        if archive::has_magic(&file.contents) {
            objects.extend(members(file)?);
        } else {
            objects.push(Object::from_file(file.path.display().to_string(), &file.contents)?);
        }
    }
    Ok(objects)
}

fn members(file: &File) -> Result<Vec<Object<'_>>> {
    let path = file.path.display();
    let short = file.path.file_name().unwrap_or_default().display();
    let members =
        archive::members(&file.contents).map_err(|why| format!("{path} is a damaged archive: {why}"))?;
    let mut thin_members = file.thin_members.iter();
    let mut objects = Vec::new();
    let mut foreign = None;
    for member in members {
        let bytes = member.bytes.or_else(|| Some(&thin_members.next()?.1[..])).unwrap_or_default();
        let name = format!("{short}({})", String::from_utf8_lossy(member.name));
        let is_metadata = member.name.starts_with(b"lib.rmeta");
        match Object::identify(name.clone(), bytes)? {
            Some(object) if !is_metadata => {
                objects.push(Object { is_member: !file.whole, indexed_symbols: member.symbols, ..object })
            }
            None if !is_metadata => match elf::machine_name(bytes) {
                Some(machine) => foreign = Some(machine),
                None if member.symbols.is_some() => {
                    return Err(format!("{name} is damaged: it is indexed, but is not an object").into());
                }
                None => {}
            },
            _ => {}
        }
    }
    match foreign {
        Some(machine) if objects.is_empty() => {
            Err(format!("cannot link {path}: it holds objects for {machine}, not for a GPU").into())
        }
        _ => Ok(objects),
    }
}

pub fn without_byte_order_mark(text: &[u8]) -> std::result::Result<&[u8], &'static str> {
    match text {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err("it is UTF-16 text; save it as UTF-8"),
        _ => Ok(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)),
    }
}
