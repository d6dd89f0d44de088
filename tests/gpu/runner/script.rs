//! Runs one script: a module's launches, with what each must leave in its buffers.
//!
//! ```text
//! load MODULE GPU
//! launch KERNEL COMPARISON GRID_X GRID_Y GRID_Z BLOCK_X BLOCK_Y BLOCK_Z SHARED_BYTES ARGUMENT...
//! ```
//!
//! Each `load` starts the statics afresh. `GPU` is `sm_80+` for that and later ones, or `sm_80` for just
//! that one. An argument is a file of its bytes, or for a buffer two files, `INPUT:EXPECTED`.

use crate::driver::{Driver, Handle, Shape};

/// A timed launch repeats its buffer and its grid up to this many threads, to fill the GPU.
const TIMED_THREADS: usize = 1 << 18;
const TIMED_LAUNCHES: usize = 15;
const MOST_ULPS: i128 = 4;

fn read(name: &str) -> Vec<u8> {
    std::fs::read(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn runs_on(required: &str, gpu: u32) -> bool {
    let number: u32 = required.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap();
    gpu == number || gpu > number && required.ends_with('+')
}

/// Prints a line for each launch, which starts with `passed`, `skipped`, `timed` or `FAILED`. After an
/// error, the process can no longer use the GPU.
pub fn run(driver: &Driver, gpu: u32, script: &str) -> Result<(), String> {
    let (mut module, mut module_name) = (None, "");
    let text = String::from_utf8(read(script)).unwrap();
    for line in text.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["load", name, required] => {
                module.take().map_or(Ok(()), |old| driver.unload(old))?;
                let loaded = runs_on(required, gpu).then(|| driver.load(&read(name))).transpose();
                (module, module_name) = (loaded.map_err(|why| format!("{name}: {why}"))?, name);
            }
            ["launch", kernel, comparison, ref rest @ ..] => {
                let name = format!("{kernel} in {module_name}");
                match module.map(|module| launch(driver, module, kernel, comparison, rest)) {
                    None => println!("skipped {name}"),
                    Some(Ok(Outcome::Right)) => println!("passed {name}"),
                    Some(Ok(Outcome::Took(microseconds))) => println!("timed {name} {microseconds}"),
                    Some(Ok(Outcome::Wrong(how))) => println!("FAILED {name}: {how} ({script})"),
                    Some(Err(why)) => return Err(format!("{name}: {why}")),
                }
            }
            _ => panic!("bad line: {line}"),
        }
    }
    module.map_or(Ok(()), |module| driver.unload(module))
}

enum Outcome {
    Right,
    Wrong(String),
    Took(f32),
}

fn launch(driver: &Driver, module: Handle, kernel: &str, comparison: &str, words: &[&str]) -> Result<Outcome, String> {
    let (numbers, arguments) = words.split_first_chunk().unwrap();
    let [across, down, deep, x, y, z, shared_bytes] = numbers.map(|number| number.parse().unwrap());
    let shape = Shape { grid: [across, down, deep], block: [x, y, z], shared_bytes };
    let kernel = driver.kernel(module, kernel)?;
    if comparison == "time" {
        return time(driver, kernel, shape, &read(arguments[0].split(':').next().unwrap()));
    }
    let (mut parameters, mut buffers) = (Vec::new(), Vec::new());
    for argument in arguments {
        parameters.push(match argument.split_once(':') {
            None => read(argument),
            Some((input, expected)) => {
                let memory = driver.upload(&read(input))?;
                buffers.push((memory, expected));
                memory.address.to_le_bytes().to_vec()
            }
        });
    }
    driver.launch(kernel, shape, &parameters)?;
    let mut difference = None;
    for (memory, expected) in buffers {
        difference = difference.or(first_difference(&driver.download(memory)?, &read(expected), comparison));
        driver.free(memory)?;
    }
    Ok(difference.map_or(Outcome::Right, Outcome::Wrong))
}

/// The median of several launches, each on the same input.
fn time(driver: &Driver, kernel: Handle, mut shape: Shape, input: &[u8]) -> Result<Outcome, String> {
    let copies = TIMED_THREADS / shape.grid.iter().chain(&shape.block).product::<usize>();
    shape.grid[0] *= copies;
    let input = input.repeat(copies);
    let (original, memory) = (driver.upload(&input)?, driver.upload(&input)?);
    let mut times = Vec::new();
    for _ in 0..TIMED_LAUNCHES {
        driver.copy(original, memory)?;
        times.push(driver.launch(kernel, shape, &[memory.address.to_le_bytes().to_vec()])?);
    }
    driver.free(original)?;
    driver.free(memory)?;
    times.sort_by(f32::total_cmp);
    Ok(Outcome::Took(times[TIMED_LAUNCHES / 2]))
}

/// `comparison` is `exact`, or `f32` or `f64` to allow a few units in the last place.
fn first_difference(actual: &[u8], expected: &[u8], comparison: &str) -> Option<String> {
    let (width, tolerance) = match comparison {
        "f32" => (4, MOST_ULPS),
        "f64" => (8, MOST_ULPS),
        _ => (8, 0),
    };
    let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |value, &byte| value << 8 | i128::from(byte));
    let pairs = actual.chunks(width).map(bits).zip(expected.chunks(width).map(bits));
    let mut differences = pairs.enumerate().filter(|(_, (one, other))| (one - other).abs() > tolerance);
    let (index, (actual, expected)) = differences.next()?;
    Some(format!("{actual:#x} at byte {}, not {expected:#x}, and {} more", index * width, differences.count()))
}
