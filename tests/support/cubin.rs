//! Reads a cubin with NVIDIA's tools, in a form that does not depend on how it was laid out.

use super::{Run, isolated, tool};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

#[derive(Default)]
pub struct Kernel {
    /// With those of the functions that it has copies of. An operand in constant memory is named for its content.
    pub instructions: Vec<String>,
    /// What the driver is told: registers, stack, shared memory, barriers, parameters and so on.
    pub attributes: BTreeSet<String>,
}

pub struct Cubin {
    pub kernels: BTreeMap<String, Kernel>,
    /// Each one's size and first value.
    pub statics: BTreeMap<String, Vec<String>>,
}

/// Each section's name and lines.
fn sections(listing: &str) -> impl Iterator<Item = (&str, &str)> {
    listing.split("\t.section\t").skip(1).filter_map(|section| section.split_once(','))
}

/// The offset and the rest of a line such as `/*0010*/ .byte 1`.
fn at_offset(line: &str) -> Option<(u64, String)> {
    let (offset, rest) = line.trim().strip_prefix("/*")?.split_once("*/")?;
    Some((u64::from_str_radix(offset, 16).ok()?, Vec::from_iter(rest.split_whitespace()).join(" ")))
}

impl Cubin {
    pub fn read(path: &Path) -> Self {
        let listing = isolated(tool("cuda/bin/nvdisasm")).arg(path).succeeds();
        let (mut statics, mut constants) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for (name, text) in sections(&listing).filter(|(name, _)| {
            [".nv.constant3", ".nv.constant4", ".nv.global", ".nv.global.init"].contains(name)
        }) {
            let (bank, mut owner) = (name.strip_prefix(".nv.constant"), None);
            for line in text.lines() {
                if let Some(label) = line.strip_suffix(':').filter(|label| !label.starts_with('.')) {
                    owner = Some(label).filter(|label| !label.contains("$addresses"));
                } else if line.starts_with(".L_") {
                    owner = None;
                }
                let content = at_offset(line)
                    .map(|(_, content)| content)
                    .or_else(|| line.contains(".zero").then(|| line.trim().into()));
                owner
                    .zip(content)
                    .into_iter()
                    .for_each(|(owner, content)| statics.entry(owner.into()).or_default().push(content));
                if let Some((bank, (offset, content))) = bank.zip(at_offset(line)) {
                    let pointee = content.rsplit([' ', '(']).next().unwrap().trim_end_matches(')');
                    let name = owner.map_or(format!("&{pointee}"), str::to_owned);
                    constants.insert(format!("c[0x{bank}][{:#x}]", offset + 4), format!("{name}+4"));
                    constants.insert(format!("c[0x{bank}][{offset:#x}]"), name);
                }
            }
        }
        let mut kernels = BTreeMap::<String, Kernel>::new();
        for (name, text) in
            sections(&listing).filter_map(|(name, text)| Some((name.strip_prefix(".text.")?, text)))
        {
            let code = text.lines().filter_map(at_offset).map(|(_, instruction)| {
                let instruction = instruction.replace("[RZ]", "[0x0]").replace("[URZ]", "[0x0]");
                // Labels are numbered through the whole file.
                let instruction = instruction.split(['`', '(']).next().unwrap().to_owned();
                constants.iter().fold(instruction, |text, (operand, name)| text.replace(operand, name))
            });
            kernels.entry(name.into()).or_default().instructions =
                code.filter(|one| !one.starts_with("NOP")).collect();
        }
        let dump = |what| isolated(tool("cuobjdump/bin/cuobjdump")).arg(what).arg(path).succeeds();
        for function in dump("-res-usage").split(" Function ").skip(1) {
            let (name, usage) = function.split_once(':').unwrap();
            kernels
                .entry(name.into())
                .or_default()
                .attributes
                .extend(usage.split_whitespace().map(String::from));
        }
        for section in dump("-elf").split("\n\n\n").chain([""]) {
            let Some((name, records)) =
                section.trim().strip_prefix(".nv.info.").and_then(|rest| rest.split_once('\n'))
            else {
                continue;
            };
            // This one starts with the number of a symbol.
            let records = records
                .split("\t<0x")
                .filter_map(|record| record.split_once('>'))
                .map(|(_, record)| record.trim());
            let records = records.filter(|record| {
                !record.contains("EIATTR_PARAM_CBANK") && !record.contains("EIATTR_EXTERNS")
            });
            kernels.entry(name.into()).or_default().attributes.extend(records.map(String::from));
        }
        Self { kernels, statics }
    }
}
