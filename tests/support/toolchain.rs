//! The LLVMs that the tests link with. Each comes with a Rust release, whose bitcode it reads.

use super::Sandbox;
use super::rust::Rust;
use std::path::Path;
use std::process::Command;

#[derive(Clone, Copy, PartialEq)]
pub struct Toolchain {
    pub llvm: u32,
    pub rust: Rust,
}

const RELEASES: [Toolchain; 5] = [
    Toolchain { llvm: 23, rust: Rust::DEFAULT },
    Toolchain { llvm: 22, rust: Rust(Some("1.95")) },
    Toolchain { llvm: 21, rust: Rust(Some("1.92")) },
    Toolchain { llvm: 20, rust: Rust(Some("1.88")) },
    Toolchain { llvm: 19, rust: Rust(Some("1.85")) },
];

impl Toolchain {
    /// The one whose LLVM ptx-link takes with no help.
    pub const DEFAULT: Self = RELEASES[if cfg!(feature = "static-llvm") { 1 } else { 0 }];

    /// The default comes first.
    pub fn all() -> Vec<Self> {
        if cfg!(feature = "static-llvm") { vec![Self::DEFAULT] } else { RELEASES.to_vec() }
    }

    pub fn all_for_amdgpu() -> Vec<Self> {
        Self::all().into_iter().filter(|toolchain| toolchain.has_amdgpu()).collect()
    }

    pub fn of_llvm(llvm: u32) -> Self {
        RELEASES.into_iter().find(|toolchain| toolchain.llvm == llvm).unwrap()
    }

    pub fn has_amdgpu(self) -> bool {
        self.llvm > 19
    }

    pub fn linker(self, sandbox: &Sandbox, arguments: &str) -> Command {
        self.with_llvm(sandbox.linker(arguments))
    }

    /// For gfx90a.
    pub fn rustc(self, source: &Path, output: &Path, link_arguments: &[&str]) -> Command {
        self.rust.rustc(source, "gfx90a", output, link_arguments)
    }

    pub fn with_llvm(self, mut command: Command) -> Command {
        command.envs((self != Self::DEFAULT).then(|| ("PTX_LINK_LLVM", self.rust.sysroot())));
        command
    }
}
