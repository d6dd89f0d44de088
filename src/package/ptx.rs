//! Reads finished PTX: its GPU, and what the host can look up in it.

use super::{Image, Interface, Signature, Slot};
use crate::cli::options::PtxVersion;
use crate::target::nvptx::text::{Item, ItemKind, PtxFile};

/// The parts of a name such as `sm_90a`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Architecture {
    pub sm: u32,
    /// `a` for one GPU's own features, or `f` for a family's. Later GPUs cannot run such PTX.
    pub suffix: Option<char>,
}

impl Architecture {
    pub fn of(gpu: &str) -> Option<Self> {
        let rest = gpu.strip_prefix("sm_")?;
        let digits = rest.strip_suffix(['a', 'f']).unwrap_or(rest);
        Some(Self { sm: digits.parse().ok()?, suffix: rest[digits.len()..].chars().next() })
    }
}

pub fn is_ptx(file: &[u8]) -> bool {
    let mut lines = file.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with(b"//"));
    first.is_some_and(|line| line.starts_with(b".version"))
}

/// What follows a directive of the file's header.
pub fn header<'a>(ptx: &'a [u8], directive: &str) -> Option<&'a str> {
    let mut lines = ptx.split(|&byte| byte == b'\n');
    let rest = lines.find_map(|line| line.trim_ascii().strip_prefix(directive.as_bytes()))?;
    str::from_utf8(rest).ok()?.split([',', ' ', '\t']).find(|word| !word.is_empty())
}

pub fn gpu(ptx: &[u8]) -> Result<String, String> {
    if header(ptx, ".address_size") != Some("64") {
        return Err("it is not 64-bit PTX".into());
    }
    let gpu = header(ptx, ".target").filter(|gpu| Architecture::of(gpu).is_some());
    Ok(gpu.ok_or("its `.target` names no GPU")?.to_owned())
}

/// ptx-link's own PTX, with the header that a later GPU needs.
pub fn for_later_gpu(ptx: &[u8], gpu: &str, least: PtxVersion) -> Vec<u8> {
    let [version, target] =
        [".version", ".target"].map(|directive| header(ptx, directive).unwrap_or_default());
    let raised = version.parse().map_or(least, |version| least.max(version));
    let (old, new) =
        (format!(".version {version}\n.target {target}"), format!(".version {raised}\n.target {gpu}"));
    String::from_utf8_lossy(ptx).replacen(&old, &new, 1).into_bytes()
}

/// Whether an image's PTX is shipped beside its cubin. The newest serves later GPUs best, and the oldest
/// serves those in between that have no cubin. `images` are in order.
pub fn is_shipped(image: &Image, images: &[Image]) -> bool {
    let is_portable = |image: &Image| Architecture::of(&image.gpu).is_some_and(|gpu| gpu.suffix.is_none());
    let mut portable = images.iter().filter(|image| is_portable(image));
    let is_at_an_end =
        [portable.next(), portable.next_back()].iter().flatten().any(|end| end.gpu == image.gpu);
    is_at_an_end || image.cubin.is_none() || !is_portable(image)
}

pub(super) fn interface(ptx: &[u8]) -> Result<Interface, String> {
    let file = PtxFile::parse(str::from_utf8(ptx).map_err(|error| error.to_string())?)?;
    let mut interface = Interface::default();
    for item in &file.items {
        let is_visible = !item.is_external() && item.unlinked() != item.text;
        if item.is_kernel() {
            interface.kernels.push(signature(item));
        } else if item.kind == ItemKind::Variable && is_visible {
            let storage = item.storage().into_iter().filter(|storage| storage.space != ".shared");
            interface.statics.extend(storage.map(|storage| (item.name.to_owned(), storage.bytes)));
        }
    }
    Ok(interface)
}

fn signature(kernel: &Item) -> Signature {
    let mut parameters = Vec::new();
    let mut end = 0u64;
    for parameter in kernel.storage().iter().filter(|storage| storage.space == ".param") {
        let offset = end.checked_next_multiple_of(parameter.alignment).unwrap_or(end);
        parameters.push(Slot { offset, size: parameter.bytes });
        end = offset.saturating_add(parameter.bytes);
    }
    let head = kernel.text.split('{').next().unwrap_or_default();
    let shape = |directive: &str| {
        let line = head.lines().find_map(|line| line.trim_start().strip_prefix(directive))?;
        let mut lengths = line.split([',', ' ', '\t']).filter_map(|length| length.parse::<u32>().ok());
        Some([(); 3].map(|()| lengths.next().unwrap_or(1).into()))
    };
    Signature {
        name: kernel.name.to_owned(),
        parameters,
        max_threads: shape(".maxntid").map(|shape| shape.into_iter().fold(1, u64::saturating_mul)),
        required_block: shape(".reqntid"),
    }
}
