//! Has nvlink join the pieces of a cubin, the inputs that are cubins, and NVIDIA's runtime for launching kernels from kernels.

use crate::diagnostics::{Diagnostic, Result};
use crate::input::{Object, elf::ElfObject};
use crate::os::paths;
use crate::os::process::{Scratch, Started};
use std::path::{Path, PathBuf};
use std::process::Command;

const DEVICE_RUNTIME: &str = "libcudadevrt.a";

pub fn is_in_device_runtime(symbol: &str) -> bool {
    ["__cudaCDP", "cudaGetParameterBuffer", "cudaLaunchDevice"]
        .iter()
        .any(|prefix| symbol.starts_with(prefix))
}

/// Whether ptxas may leave this undefined in a cubin, for nvlink or the driver.
pub fn is_reserved(symbol: &str) -> bool {
    [".nv.", "__cuda_", "__UDT", "__UFT"].iter().any(|prefix| symbol.starts_with(prefix))
}

pub fn beside(ptxas: &Path) -> PathBuf {
    ptxas.canonicalize().unwrap_or_else(|_| ptxas.to_owned()).with_file_name(paths::program_file("nvlink"))
}

/// Returns the cubin and the log. nvlink and its library are taken from the toolkit that `ptxas` is part of.
pub fn link(ptxas: &Path, cpu: &str, own: &[&[u8]], objects: &[&Object]) -> Result<(Vec<u8>, String)> {
    let scratch = Scratch::new()?;
    let program = beside(ptxas);
    let mut nvlink = Command::new(&program);
    nvlink.current_dir(scratch.path()).args(["--verbose", "--arch", cpu, "-o", "linked.cubin"]);
    let mut needs_runtime = false;
    for (number, bytes) in own.iter().copied().chain(objects.iter().map(|object| object.bytes)).enumerate() {
        needs_runtime |= ElfObject::read(bytes)?.undefined().any(|symbol| is_in_device_runtime(symbol.name));
        let name = format!("{number}.cubin");
        scratch.write(&name, bytes)?;
        nvlink.arg(name);
    }
    if needs_runtime {
        let toolkit = program.ancestors().nth(2).unwrap_or(&program);
        let debian = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
        let mut places = ["lib64", "lib", &debian]
            .map(|directory| toolkit.join(directory).join(DEVICE_RUNTIME))
            .into_iter();
        nvlink.arg(places.find(|path| path.is_file()).ok_or_else(|| {
            Diagnostic::new(format!("a kernel launches another, which needs {DEVICE_RUNTIME}"))
                .note(format!("the toolkit at {} does not have it", toolkit.display()))
                .help("install the whole CUDA toolkit, or conda-forge's cuda-cudart-static")
        })?);
    }
    let output = Started::new(&mut nvlink)?.finish(&[]).map_err(|error| {
        (own.len()..)
            .zip(objects)
            .fold(error, |error, (number, object)| error.note(format!("{number}.cubin is {}", object.name)))
    })?;
    Ok((scratch.read("linked.cubin")?, String::from_utf8_lossy(&output.stderr).into_owned()))
}
