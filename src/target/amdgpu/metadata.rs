//! Makes one metadata note of all the objects' notes. Some loaders read only the first that they find.

use super::CURE_FOR_MACHINE_CODE;
use crate::diagnostics::Diagnostic;
use crate::input::Object;
use crate::input::elf::{ElfObject, KernelMetadata};
use rmpv::Value;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// `None` if no object has metadata.
pub fn merge(objects: &[ElfObject], kernels: Vec<KernelMetadata>) -> Option<Vec<u8>> {
    let notes: Vec<_> = objects.iter().flat_map(|object| &object.notes).collect();
    let mut fields = BTreeMap::new();
    for (key, value) in notes.iter().rev().filter_map(|note| note.as_map()).flatten() {
        fields.insert(key.as_str().unwrap_or_default(), value.clone());
    }
    // A target that states `xnack` or `sramecc` is compatible with one that leaves it open, and wins.
    let targets = notes.iter().rev().filter_map(|note| note["amdhsa.target"].as_str());
    if let Some(target) = targets.max_by_key(|target| target.matches(':').count()) {
        fields.insert("amdhsa.target", target.into());
    }
    let mut seen = FxHashSet::default();
    let formats = objects.iter().flat_map(ElfObject::printf_formats).filter(|&format| seen.insert(format));
    let formats: Vec<_> = formats.map(Value::from).collect();
    if !formats.is_empty() {
        fields.insert("amdhsa.printf", formats.into());
    }
    fields.insert("amdhsa.kernels", Value::Array(kernels.into_iter().map(|kernel| kernel.0).collect()));

    let mut bytes = Vec::new();
    let merged = Value::Map(fields.into_iter().map(|(key, value)| (key.into(), value)).collect());
    rmpv::encode::write_value(&mut bytes, &merged).expect("a vector takes any write");
    (!notes.is_empty()).then_some(bytes)
}

/// Splits `2:1:4:%d\n` into the number that the code writes to the printf buffer, and the rest. HIP's
/// formats go by a hash instead, and all have the number 0.
pub fn split_printf_format(entry: &str) -> Option<(u64, &str)> {
    let (number, rest) = entry.split_once(':')?;
    Some((number.parse::<u32>().ok().filter(|&number| number > 0)?.into(), rest))
}

/// Formats in bitcode are given new numbers. Those in machine code cannot be.
pub fn printf_conflicts(objects: &[ElfObject], inputs: &[&Object]) -> Option<Diagnostic> {
    let mut owners = FxHashMap::default();
    for (object, input) in objects.iter().zip(inputs) {
        for (number, format) in object.printf_formats().filter_map(split_printf_format) {
            let (first_format, first_input) = *owners.entry(number).or_insert((format, &input.name));
            if first_format != format {
                let message = format!(
                    "{first_input} and {} are machine code, and give the number {number} to different printf formats",
                    input.name
                );
                return Some(Diagnostic::new(message).help(CURE_FOR_MACHINE_CODE));
            }
        }
    }
    None
}
