//! Holds ptx-link's table of what each PTX instruction needs against ptxas.

use crate::support::{NVPTX, Run, Sandbox, repository, text, tool};

const GPUS: &[&str] = &[
    "sm_52", "sm_53", "sm_60", "sm_61", "sm_70", "sm_72", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90",
    "sm_90a", "sm_100", "sm_100a",
];
const REGISTERS: &str = ".reg .b32 r; .reg .f32 f; .reg .b64 d; .reg .b16 h; .reg .pred p;";

/// Each line links for the first GPU that ptxas takes it for, and for none before.
#[test]
fn each_instruction_gets_the_gpu_and_version_that_it_needs() {
    let sandbox = Sandbox::new();
    let assemble = |gpu: &str| {
        let arguments = format!("-arch {} out -o cubin", gpu.replace("sm", "compute"));
        sandbox.command(tool("cuda/bin/ptxas"), &arguments).finish()
    };
    let mut wrong = Vec::new();
    for line in std::fs::read_to_string(repository("fixtures/instructions.txt")).unwrap().lines() {
        let wide = if line.contains(".b128") { ".reg .b128 q;" } else { "" };
        let code = format!("{{ {REGISTERS} {wide} {line} }}");
        sandbox.write(
            "a.ll",
            format!(
                "target triple = \"{NVPTX}\"\n\
                 define ptx_kernel void @k() {{\ncall void asm sideeffect \"{code}\", \"\"()\nret void\n}}"
            ),
        );
        let mut gpu = GPUS[0];
        loop {
            let link = sandbox.linker(&format!("a.ll -o out -a {gpu}")).finish();
            if link.status.success() {
                break;
            }
            let message = text(&link.stderr);
            let named = GPUS.iter().rfind(|needed| message.contains(&format!("needs {needed},")));
            gpu = named.filter(|&&needed| needed != gpu).unwrap_or_else(|| panic!("{line}: {message}"));
        }
        let verdict = assemble(gpu);
        wrong.extend(
            (!verdict.status.success()).then(|| format!("{line} on {gpu}: {}", text(&verdict.stderr))),
        );
        if let Some(older) = GPUS.iter().take_while(|&&older| older != gpu).last() {
            sandbox.write("out", sandbox.text("out").replace(gpu, older));
            wrong.extend(assemble(older).status.success().then(|| format!("{line} is also on {older}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
