//! `--reproduce`: an archive from which `ptx-link @arguments` makes the same output anywhere.

use crate::cli::{CommandLine, quote};
use crate::diagnostics::Result;
use crate::input::{ExportList, InputFiles};
use crate::resolve::Libraries;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The options that shape the output and name no file.
pub const PORTABLE: &[&str] = &[
    "CodeOptions",
    "export_symbol",
    "allow_undefined",
    "init_kernel",
    "fini_kernel",
    "warn",
    "deny",
    "verify",
    "why_live",
];

/// Everything lies in one directory, named after the archive.
pub fn pack(
    archive: &Path,
    line: &CommandLine,
    files: &InputFiles,
    list: Option<&ExportList>,
    libraries: &Libraries,
    llvm: Option<String>,
) -> Result<Vec<u8>> {
    let mut entries: Vec<(PathBuf, std::borrow::Cow<[u8]>)> = Vec::new();
    let mut arguments = line.arguments_for(&[PORTABLE, &["emit", "no_cubins"]].concat());
    let file_name = |path: &Path| path.file_name().unwrap_or(OsStr::new("file")).to_owned();
    for (number, file) in files.inputs.iter().enumerate() {
        let path = Path::new("inputs").join(number.to_string()).join(file_name(&file.path));
        if file.whole {
            arguments.push("--all-of".into());
        }
        arguments.push(path.clone().into());
        entries.push((path, file.self_contained()));
    }
    for (number, script) in list.iter().flat_map(|list| &list.scripts).enumerate() {
        arguments.push(format!("--version-script=exports-{number}").into());
        entries.push((format!("exports-{number}").into(), script.into()));
    }
    for (tool, library) in libraries.searches().filter_map(|(tool, library)| Some((tool, library?))) {
        arguments.push(format!("{}=libraries", tool.flag()).into());
        entries.push((Path::new("libraries").join(tool.file_name()), library.contents[..].into()));
    }
    arguments.push("--no-device-libs".into());
    for (flag, path) in
        [("--rust-module", &line.options.host.rust_module), ("-o", &line.options.files.output)]
    {
        if let Some(path) = path {
            arguments.extend([OsString::from(flag), Path::new(".").join(file_name(path)).into()]);
        }
    }
    entries.push((
        "arguments".into(),
        arguments.iter().flat_map(|argument| quote(argument)).collect::<Vec<_>>().into(),
    ));
    let versions =
        format!("ptx-link {}\nLLVM {}\n", env!("CARGO_PKG_VERSION"), llvm.as_deref().unwrap_or("not loaded"));
    entries.push(("versions".into(), versions.into_bytes().into()));

    let directory = Path::new(archive.file_stem().filter(|stem| *stem != "..").unwrap_or(OsStr::new("link")));
    let mut builder = tar::Builder::new(Vec::new());
    let failed = |error| crate::diagnostics::Diagnostic::io("write", archive, error);
    for (path, bytes) in entries {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        builder.append_data(&mut header, directory.join(path), &bytes[..]).map_err(failed)?;
    }
    Ok(builder.into_inner().map_err(failed)?)
}
