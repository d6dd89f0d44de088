//! Compiles the CUDA C to bitcode, and gives that to the linker. `CLANG` names the compiler.

use std::env;
use std::process::Command;

fn main() {
    let bitcode = format!("{}/warp.bc", env::var("OUT_DIR").unwrap());
    let status = Command::new(env::var("CLANG").unwrap_or("clang".into()))
        .args(["-x", "cuda", "--cuda-device-only", "--cuda-gpu-arch=sm_75", "--cuda-feature=+ptx70", "-fgpu-rdc"])
        .args(["-nocudainc", "-nocudalib", "-O2", "-emit-llvm", "-c", "src/warp.cu", "-o", &bitcode])
        .status();
    assert!(status.expect("cannot run clang").success(), "src/warp.cu did not compile");
    println!("cargo::rustc-link-arg={bitcode}");
    println!("cargo::rerun-if-changed=src/warp.cu");
}
