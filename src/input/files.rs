//! Finds and opens the files that the command line names.

use super::archive;
use crate::cli::Input;
use crate::diagnostics::{Diagnostic, Error, Result};
use crate::os;
use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Path, PathBuf};

/// Smaller files are read, which is quicker than mapping them.
const SMALLEST_MAPPED: u64 = 64 << 10;
const LONGEST_STREAM: u64 = 2 << 30;

pub enum Contents {
    Mapped(memmap2::Mmap),
    Read(Vec<u8>),
}

impl std::ops::Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Read(bytes) => bytes,
        }
    }
}

impl Contents {
    fn read(stream: impl Read, expected_bytes: u64) -> std::io::Result<Self> {
        let mut bytes = Vec::with_capacity(expected_bytes as usize);
        if stream.take(LONGEST_STREAM).read_to_end(&mut bytes)? as u64 == LONGEST_STREAM {
            return Err(std::io::Error::other("a pipe or device may give at most 2 GiB"));
        }
        Ok(Self::Read(bytes))
    }

    /// `-` is standard input.
    pub fn open(path: &Path) -> std::result::Result<Self, Diagnostic> {
        let open = || {
            if path == "-" {
                return Self::read(std::io::stdin(), 0);
            }
            let file = std::fs::File::open(path)?;
            let metadata = file.metadata()?;
            if metadata.is_file() && metadata.len() >= SMALLEST_MAPPED {
                return os::map_file(&file).map(Self::Mapped);
            }
            Self::read(file, metadata.len())
        };
        open().map_err(|error| Diagnostic::io("read", path, error))
    }
}

pub struct File {
    pub path: PathBuf,
    pub contents: Contents,
    /// Whether all of an archive's members are linked.
    pub whole: bool,
    /// The files that a thin archive stands for.
    pub thin_members: Vec<(PathBuf, Contents)>,
}

pub struct InputFiles {
    pub inputs: Vec<File>,
}

impl InputFiles {
    pub fn open(named: Vec<Input>, library_paths: &[PathBuf]) -> Result<Self> {
        let mut numbers = rustc_hash::FxHashMap::default();
        let (mut inputs, mut problems) = (Vec::<File>::new(), Vec::new());
        for Input { name, is_library, is_whole } in named {
            let path = match os::STANDARD_INPUT {
                _ if is_library => find_library(&name, library_paths),
                Some(device) if name == "-" => Ok(device.into()),
                _ => Ok(name.into()),
            };
            // A file given twice is linked once.
            let identity = path.as_deref().ok().and_then(os::file_identity);
            if let Some(&number) = identity.as_ref().and_then(|identity| numbers.get(identity)) {
                let earlier: &mut File = &mut inputs[number];
                earlier.whole |= is_whole;
                continue;
            }
            match path.and_then(|path| File::open(path, is_whole)) {
                Ok(file) => {
                    numbers.extend(identity.map(|identity| (identity, inputs.len())));
                    inputs.push(file);
                }
                Err(problem) => problems.push(problem),
            }
        }
        Error::check(problems)?;
        if inputs.is_empty() {
            return Err(Diagnostic::new("no input files").help("try `ptx-link --help`").into());
        }
        Ok(Self { inputs })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let paths = self.inputs.iter().flat_map(|file| {
            std::iter::once(&file.path).chain(file.thin_members.iter().map(|(path, _)| path))
        });
        paths.map(PathBuf::as_path)
    }
}

impl File {
    /// The contents, with a thin archive's members put in it.
    pub fn self_contained(&self) -> Cow<'_, [u8]> {
        if !archive::is_thin(&self.contents) {
            return self.contents[..].into();
        }
        archive::pack(self.thin_members.iter().map(|(_, contents)| &contents[..])).into()
    }

    fn open(path: PathBuf, whole: bool) -> std::result::Result<Self, Diagnostic> {
        let contents = Contents::open(&path)?;
        let mut thin_members = Vec::new();
        if archive::is_thin(&contents) {
            for member in archive::members(&contents).unwrap_or_default() {
                let member = path.with_file_name(os::name_from_bytes(member.name));
                let bytes = Contents::open(&member)
                    .map_err(|problem| problem.note(format!("it is a member of {}", path.display())))?;
                thin_members.push((member, bytes));
            }
        }
        Ok(Self { path, contents, whole, thin_members })
    }
}

/// `-l NAME`, or `-l :FILE` for an exact file name.
fn find_library(name: &OsStr, directories: &[PathBuf]) -> std::result::Result<PathBuf, Diagnostic> {
    let files: Vec<OsString> = match name.as_encoded_bytes().strip_prefix(b":") {
        Some(file) => vec![os::name_from_bytes(file).into()],
        None => [("lib", ".a"), ("lib", ".rlib"), ("lib", ".bc"), ("", ".bc")]
            .map(|(prefix, suffix)| [prefix.as_ref(), name, suffix.as_ref()].join(OsStr::new("")))
            .into(),
    };
    let mut candidates =
        directories.iter().flat_map(|directory| files.iter().map(|file| directory.join(file)));
    candidates.find(|path| path.is_file()).ok_or_else(|| {
        let missing = Diagnostic::new(format!("cannot find the library -l{}", name.display()));
        missing.note(format!("no -L directory has any of: {}", files.join(OsStr::new(", ")).display()))
    })
}
