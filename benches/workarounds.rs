//! How many instructions the workarounds add to real kernels on AMDGPU.

#[path = "../tests/support/mod.rs"]
mod support;

use support::{LINKER, Run, isolated, zoo};

const MOST_GROWTH: f64 = 0.02;

fn zoo_instructions(link_arguments: &[&str]) -> usize {
    let zoo = zoo::build_with("gfx90a", "release", "-Clinker-plugin-lto", link_arguments);
    let code = isolated("llvm-objdump-22").arg("-d").arg(zoo).succeeds();
    // `s_nop` also pads the space between functions.
    code.lines().filter(|line| line.starts_with('\t') && !line.contains("s_nop")).count()
}

fn main() {
    let table = isolated(LINKER).arg("--list-passes").succeeds();
    let rows = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let skips: Vec<_> =
        rows.filter(|row| row[3] == "workaround").map(|row| format!("--skip-pass={}", row[1])).collect();
    let without = zoo_instructions(&Vec::from_iter(skips.iter().map(String::as_str)));
    let with = zoo_instructions(&[]);
    let growth = with as f64 / without as f64 - 1.0;
    println!("{without} instructions without the workarounds, {with} with them: {:+.2}%", 100.0 * growth);
    assert!(without > 0 && with != without && growth <= MOST_GROWTH);
}
