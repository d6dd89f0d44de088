//! Rewrites other linkers' arguments as ptx-link's own, which include llvm-bitcode-linker's.

use crate::os;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// Flags that only a GNU-style linker is given. Their effect is always on, or means nothing here.
const GNU_IGNORED: &[&str] = &[
    "shared",
    "static",
    "pie",
    "no-pie",
    "Bdynamic",
    "Bstatic",
    "Bsymbolic",
    "Bsymbolic-functions",
    "as-needed",
    "no-as-needed",
    "eh-frame-hdr",
    "no-eh-frame-hdr",
    "gc-sections",
    "no-gc-sections",
    "no-undefined",
    "no-undefined-version",
    "undefined-version",
    "start-group",
    "end-group",
    "(",
    ")",
    "fatal-warnings",
    "export-dynamic",
    "build-id",
    "no-dynamic-linker",
    "discard-all",
    "nostdlib",
    "demangle",
];
const GNU_IGNORED_WITH_VALUE: &[&str] =
    &["flavor", "z", "m", "soname", "hash-style", "sysroot", "rpath", "plugin", "compress-debug-sections"];

/// How the flags and `-plugin-opt`s begin with which clang tunes lld's LTO. Units take the place of its
/// partitions and imports, and LLVM's own internalizing would hide what one unit needs of another.
const LTO_IGNORED: &[&str] = &[
    "lto-partitions",
    "lto-CGO",
    "thinlto",
    "amdgpu-internalize-symbols",
    "force-import-all",
    "avail-extern-",
    "function-sections",
    "data-sections",
    "debugger-tune",
    "dwo_dir",
    "opt-remarks-",
];

fn is_ignored_for_lto(name: &str) -> bool {
    LTO_IGNORED.iter().any(|start| name.trim_start_matches('-').starts_with(start))
}

/// A GNU flag takes one or two dashes, and its value after `=` or as the next argument.
fn split_flag(argument: &OsStr) -> Option<(&str, Option<OsString>)> {
    let bytes = argument.as_encoded_bytes().strip_prefix(b"-")?;
    let mut parts = bytes.strip_prefix(b"-").unwrap_or(bytes).splitn(2, |&byte| byte == b'=');
    Some((str::from_utf8(parts.next()?).ok()?, parts.next().map(|value| os::name_from_bytes(value).into())))
}

fn is_gnu(arguments: &[OsString]) -> bool {
    let mut names = arguments.iter().filter_map(|argument| Some(split_flag(argument)?.0));
    names.any(|name| {
        ["flavor", "plugin", "plugin-opt", "whole-archive", "compress-debug-sections"].contains(&name)
            || GNU_IGNORED.contains(&name)
    })
}

pub fn to_native(arguments: Vec<OsString>) -> Vec<OsString> {
    let arguments = if is_gnu(&arguments) { from_gnu(arguments) } else { arguments };
    // rust-ptx-linker is told what each input is; ptx-link goes by content.
    let from_ptx_linker = |argument: OsString| match split_flag(&argument) {
        Some(("bitcode" | "rlib", input)) => input,
        // llvm-bitcode-linker's. The whole program is always optimised as one.
        Some(("lto", None)) if argument == "--lto" => None,
        _ => Some(argument),
    };
    arguments.into_iter().filter_map(from_ptx_linker).collect()
}

fn from_gnu(arguments: Vec<OsString>) -> Vec<OsString> {
    // A GNU linker keeps debug info unless it is told not to.
    let mut native: Vec<OsString> = vec!["--debug".into()];
    let mut whole_archive = false;
    let mut arguments = arguments.into_iter();
    while let Some(argument) = arguments.next() {
        let Some((name, joined)) = split_flag(&argument) else {
            let is_value = native.last().is_some_and(|last| last == "-o" || last == "-L" || last == "-l");
            if whole_archive && !is_value {
                native.push("--all-of".into());
            }
            native.push(argument);
            continue;
        };
        let value = || joined.or_else(|| arguments.next()).unwrap_or_default();
        match name {
            "whole-archive" | "no-whole-archive" => whole_archive = name == "whole-archive",
            "s" | "S" | "strip-all" => native.push("--strip-debug".into()),
            "u" | "undefined" | "export-dynamic-symbol" => native.extend(["--export-symbol".into(), value()]),
            "version-script" => native.extend(["--version-script".into(), value()]),
            "threads" => native.extend(["--jobs".into(), value()]),
            "mllvm" => native.extend(["--llvm-arg".into(), value()]),
            "plugin-opt" => native.extend(from_plugin_option(&value().to_string_lossy()).map(OsString::from)),
            "save-temps" => native.push("--save-temps".into()),
            "lto-emit-llvm" => native.push("--emit=llvm-bc".into()),
            "lto-emit-asm" => native.push("--emit=asm".into()),
            "lto-O0" | "lto-O1" | "lto-O2" | "lto-O3" => native.push(name["lto".len()..].into()),
            // This is how hard to pack the output, and not the optimisation level.
            "O1" => {}
            _ if GNU_IGNORED_WITH_VALUE.contains(&name) => drop(value()),
            _ if GNU_IGNORED.contains(&name) || is_ignored_for_lto(name) => {}
            "l" | "library" if whole_archive => {
                native.extend(["--all-of".into(), ["-l".into(), value()].join(OsStr::new(""))])
            }
            _ if whole_archive && argument.as_encoded_bytes().starts_with(b"-l") => {
                native.extend(["--all-of".into(), argument])
            }
            _ => native.push(argument),
        }
    }
    native
}

fn from_plugin_option(option: &str) -> Option<String> {
    Some(match option.trim_start_matches('-').split_once('=') {
        _ if is_ignored_for_lto(option) => return None,
        Some(("mcpu", cpu)) => format!("--target-cpu={cpu}"),
        Some(("mattr", features)) => format!("--target-feature={features}"),
        Some(("jobs", jobs)) => format!("--jobs={jobs}"),
        None if option.starts_with('O') => format!("-{option}"),
        None if option == "save-temps" => "--save-temps".into(),
        None if option == "emit-llvm" => "--emit=llvm-bc".into(),
        _ if option.starts_with('-') => format!("--llvm-arg={option}"),
        _ => format!("--plugin-opt={option}"),
    })
}

/// clang-nvlink-wrapper takes GNU's flags and a few of nvlink's, and writes a cubin.
pub fn from_nvlink_wrapper(arguments: Vec<OsString>) -> Vec<OsString> {
    let mut gnu: Vec<OsString> = vec!["-shared".into()];
    let mut emit = Some("--emit=cubin".into());
    let mut arguments = arguments.into_iter();
    while let Some(argument) = arguments.next() {
        let (name, joined) = split_flag(&argument).unwrap_or_default();
        let value = || PathBuf::from(joined.or_else(|| arguments.next()).unwrap_or_default());
        match name {
            "arch" => gnu.extend(["--target-cpu".into(), value().into()]),
            // It is added whenever it is needed.
            "lcudadevrt" => {}
            "ptxas-path" => gnu.extend(["--ptxas".into(), value().into()]),
            "cuda-path" => {
                let toolkit = value();
                for (flag, directory) in [("--ptxas", "bin"), ("--libdevice", "nvvm/libdevice")] {
                    if toolkit.join(directory).is_dir() {
                        gnu.extend([flag.into(), toolkit.join(directory).into()]);
                    }
                }
            }
            _ => {
                emit.take_if(|_| name.starts_with("lto-emit-"));
                gnu.push(argument);
            }
        }
    }
    gnu.extend(emit);
    gnu
}

#[cfg(test)]
mod tests {
    use super::*;

    fn native(line: &str) -> String {
        to_native(line.split(' ').map(OsString::from).collect()).join(OsStr::new(" ")).into_string().unwrap()
    }

    #[test]
    fn gnu_level_comes_from_the_plugin_option() {
        let line = "-flavor gnu --version-script=F --no-undefined-version A.o --as-needed -L D -Bdynamic \
            --eh-frame-hdr -z noexecstack -plugin-opt=O3 -plugin-opt=mcpu=gfx90a -o K --gc-sections -shared -O1";
        assert_eq!(native(line), "--debug --version-script F A.o -L D -O3 --target-cpu=gfx90a -o K");
    }

    #[test]
    fn whole_archive_covers_only_its_span() {
        assert_eq!(native("a --whole-archive b -o k --no-whole-archive c"), "--debug a --all-of b -o k c");
        assert_eq!(native("--whole-archive -lb -l c -L d"), "--debug --all-of -lb --all-of -lc -L d");
    }

    #[test]
    fn ptx_linker_inputs_keep_their_order() {
        assert_eq!(native("--rlib b --bitcode=a -Olto -O1"), "b a -Olto -O1");
    }
}
