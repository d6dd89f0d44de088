//! `--doctor`: what a link would use on this machine, and how to get what is missing.

use crate::cli::options::Options;
use crate::diagnostics::printable;
use crate::driver::cache::Cache;
use crate::llvm::Backend;
use crate::os::paths;
use crate::target::Tool;
use crate::toolchain::{Requirement, Toolchains};
use std::fmt::Write;

/// Returns the findings, and whether any link can work.
pub fn examine(options: &Options) -> (String, bool) {
    let toolchains = Toolchains::default();
    let mut text = format!("ptx-link {}\n", env!("CARGO_PKG_VERSION"));
    let mut row = |name: &str, finding: Result<String, String>| {
        let (mark, finding) = finding.map_or_else(|help| ("missing", help), |found| ("ok", found));
        let _ = writeln!(
            text,
            "{mark:<8}{name:<22}{}",
            printable(&finding).replace("\n    ", &format!("\n{:30}", ""))
        );
    };

    let mut can_link = false;
    for backend in [Backend::Nvptx, Backend::Amdgpu] {
        let llvm = toolchains.load_llvm(options.tools.llvm(), &Requirement { backend, newest_input: None });
        can_link |= llvm.is_ok();
        let described =
            llvm.map(|llvm| format!("{} at {} ({})", llvm.version, llvm.path.display(), llvm.reason));
        row(&format!("LLVM for {backend}"), described.map_err(|error| error.to_string()));
    }
    let tools = [
        (Tool::Lld, "lld", "AMDGPU code objects"),
        (Tool::Ptxas, "ptxas", "--verify, cubins and --report's figures"),
        (Tool::Libdevice, "libdevice", "NVIDIA's math functions"),
        (Tool::Ocml, "ROCm device libraries", "AMD's math functions"),
    ];
    for (tool, name, purpose) in tools {
        row(
            name,
            match tool.find(&options.tools, &toolchains) {
                Ok(Some(found)) => Ok(format!("{} ({})", found.path.display(), found.reason)),
                Ok(None) => Err(format!("needed only for {purpose}\nhelp: {}", tool.install_help())),
                Err(error) => Err(error.to_string()),
            },
        );
    }
    row(
        "cache",
        match Cache::location(&options.speed) {
            Some(path) if Cache::private_directory(&path).is_some() => {
                Ok(format!("{}, up to {} MiB", path.display(), options.speed.cache_size))
            }
            Some(path) => Err(format!(
                "{} is not a directory that only this user can write\nhelp: set PTX_LINK_CACHE_DIR",
                path.display()
            )),
            None if options.speed.no_cache => Ok("off (--no-cache or PTX_LINK_NO_CACHE)".into()),
            None => Err("there is no home directory\nhelp: set PTX_LINK_CACHE_DIR".into()),
        },
    );

    // The last sysroot is the one that rustc itself reports, here.
    let rustlib = toolchains.sysroots().last().map(|(sysroot, _)| sysroot.join("lib/rustlib"));
    let installed = |part: &str| {
        rustlib
            .as_ref()
            .map(|rustlib| rustlib.join(part))
            .filter(|path| path.is_dir())
            .map(|path| path.display().to_string())
    };
    let source = installed("src/rust/library/core");
    row(
        "rust-src",
        source
            .clone()
            .ok_or_else(|| "needed to build core for a GPU\nhelp: rustup component add rust-src".into()),
    );
    for (target, help) in [
        ("nvptx64-nvidia-cuda", "rustup target add nvptx64-nvidia-cuda, or add rust-src"),
        ("amdgcn-amd-amdhsa", "add rust-src; this target has no prebuilt core"),
    ] {
        let built = source.as_ref().map(|_| "core is built from rust-src, with -Zbuild-std=core".into());
        row(
            target,
            installed(target).or(built).ok_or_else(|| format!("there is no core for it\nhelp: {help}")),
        );
    }
    let on_path = paths::find_program("ptx-link").map(|path| path.display().to_string());
    row("ptx-link on PATH", on_path.ok_or_else(|| "rustc will not find `linker = \"ptx-link\"`\nhelp: add ~/.cargo/bin to PATH, or give the full path".into()));
    (text, can_link)
}
