//! A kernel's arguments are laid out as rustc lays them out for the host.

use super::toolchains_and_levels;
use crate::support::amdgpu;
use crate::support::toolchain::Toolchain;
use crate::support::{Run, Sandbox, repository};
use emulator::{Argument, Device, Launch};
use std::fmt::Debug;
use std::path::Path;

include!("../../../fixtures/amdgpu/argument_types.rs");

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Evidence {
    Type,
    Attributes,
    DebugInfo,
}

/// Each argument's `offset:size`, without the runtime's own.
fn layout(path: &Path, kernel: &str) -> String {
    let metadata = amdgpu::metadata(path, kernel);
    let arguments = metadata[".args"].as_array().unwrap().iter();
    let own = arguments.filter(|argument| !argument[".value_kind"].as_str().unwrap().starts_with("hidden"));
    own.map(|argument| format!("{}:{}", argument[".offset"], argument[".size"])).collect::<Vec<_>>().join(" ")
}

#[allow(unsafe_code)]
fn bytes_of<T: Copy>(value: T) -> Vec<u8> {
    let mut bytes = vec![0; size_of::<T>()];
    // SAFETY: the vector has room for it. What the copy leaves in the padding is never looked at.
    unsafe { bytes.as_mut_ptr().cast::<T>().write_unaligned(value) };
    bytes
}

#[allow(unsafe_code)]
#[track_caller]
fn assert_arrives<T: Copy + Debug + PartialEq>(
    path: &Path,
    device: &mut impl Device,
    kernel: &str,
    value: T,
) {
    let (offset, size) = (align_of::<T>(), size_of::<T>());
    assert_eq!(
        layout(path, kernel),
        format!("0:1 {offset}:{size} {}:8", (offset + size).next_multiple_of(8))
    );
    let (given, mut out) = (bytes_of(value), vec![0; size_of::<Echo<T>>()]);
    let arguments = &mut [Argument::Value(&[9]), Argument::Value(&given), Argument::Buffer(&mut out)];
    device.launch(kernel, &Launch::linear(1, 1), arguments).unwrap();
    // SAFETY: the buffer has that size, and the kernel has copied a valid value to it.
    let Echo { before, name_hash, value: echoed } = unsafe { out.as_ptr().cast::<Echo<T>>().read() };
    assert_eq!((before, name_hash, echoed), (9, kernel.bytes().fold(0, mix), value));
}

fn check(toolchain: Toolchain, rustc_flags: &[&str], level: &str, evidence: Evidence) {
    println!("LLVM {}, {rustc_flags:?}, {level}", toolchain.llvm);
    let (sandbox, source) = (Sandbox::new(), repository("fixtures/amdgpu/arguments.rs"));
    let path = &sandbox.path("out");
    assert_eq!(toolchain.rustc(&source, path, &[level]).args(rustc_flags).logs(), "");
    let device = &mut amdgpu::load(path);
    macro_rules! check_each {
        ($($name:ident: $type:ty = $value:expr, $shown:ident;)*) => {$(
            if Evidence::$shown <= evidence {
                assert_arrives::<$type>(path, device, stringify!($name), $value);
            }
        )*};
    }
    each_argument!(check_each);
    let has_whole_slices = toolchain == Toolchain::of_llvm(23);
    let slice_at =
        |at: u32| if has_whole_slices { format!("{at}:16") } else { format!("{at}:8 {}:8", at + 8) };
    assert_eq!(layout(path, "borrow"), format!("0:8 8:8 16:8 {} 40:8", slice_at(24)));
    assert_eq!(layout(path, "beside_a_slice"), format!("0:1 16:16 {}", slice_at(32)));

    let camera = bytes_of(Camera { origin: [1.0, 2.0, 3.0], zoom: 4.0, frame: 5 });
    let (mut from, mut to, [mut maybe, mut held]) =
        (camera.clone(), camera.clone(), [20u64, 300].map(u64::to_le_bytes));
    // Only the slice's length is read.
    let slice = [8u64, 7].map(u64::to_le_bytes).concat();
    let slice = slice.chunks(if has_whole_slices { 16 } else { 8 }).map(Argument::Value);
    let buffers = [&mut from[..], &mut maybe, &mut held].map(Argument::Buffer);
    let mut arguments: Vec<_> = buffers.into_iter().chain(slice).chain([Argument::Buffer(&mut to)]).collect();
    device.launch("borrow", &Launch::linear(1, 1), &mut arguments).unwrap();
    assert_eq!(to[16..], 332u32.to_le_bytes());
    for kernel in ["modify", "modify_too"].into_iter().filter(|_| evidence >= Evidence::Attributes) {
        let mut out = [0; 4];
        let arguments = &mut [Argument::Value(&camera), Argument::Value(&[4]), Argument::Buffer(&mut out)];
        device.launch(kernel, &Launch::linear(1, 1), arguments).unwrap();
        assert_eq!(f32::from_le_bytes(out), 29.0);
    }
}

#[test]
fn optimised_code_shows_structs_by_their_attributes() {
    for (toolchain, level) in toolchains_and_levels() {
        check(
            toolchain,
            &["-O"],
            level,
            match toolchain.llvm {
                ..=20 => Evidence::Type,
                21 | 22 => Evidence::Attributes,
                // This rustc passes every type as the host does.
                _ => Evidence::DebugInfo,
            },
        );
    }
}

#[test]
fn debug_info_shows_every_type() {
    for toolchain in Toolchain::all_for_amdgpu() {
        check(toolchain, &["-g"], "-O0", Evidence::DebugInfo);
        check(toolchain, &["-g", "-O"], "-O2", Evidence::DebugInfo);
    }
    check(Toolchain::DEFAULT, &[], "-O0", Evidence::DebugInfo);
    check(Toolchain::of_llvm(22), &["-g", "-Cstrip=debuginfo"], "-O1", Evidence::DebugInfo);
    check(Toolchain::of_llvm(22), &["-O", "-Cdebuginfo=1", "-Clto"], "-O2", Evidence::Attributes);
}

#[test]
fn a_struct_that_is_only_read_is_not_copied_to_the_stack() {
    let (sandbox, source) = (Sandbox::new(), repository("fixtures/amdgpu/arguments.rs"));
    Toolchain::DEFAULT.rustc(&source, &sandbox.path("out"), &[]).arg("-O").succeeds();
    for kernel in ["camera", "planes"] {
        assert_eq!(amdgpu::metadata(&sandbox.path("out"), kernel)[".private_segment_fixed_size"], 0.into());
    }
}
