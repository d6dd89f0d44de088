/// Code for one GPU, as `cuModuleLoadData` and `hipModuleLoadData` take it.
#[derive(Clone, Copy)]
pub struct Image {
    /// The GPU that it was compiled for, such as `sm_80` or `gfx90a`.
    pub gpu: &'static str,
    /// What `bytes` are.
    pub format: Format,
    /// PTX ends with a NUL, and machine code is aligned for the driver.
    pub bytes: &'static [u8],
}

/// The kinds of image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// NVIDIA's machine code.
    Cubin,
    /// Text, which NVIDIA's driver compiles.
    Ptx,
    /// AMD's machine code.
    CodeObject,
}

/// What the host must know of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The name to look up.
    pub name: &'static str,
    /// The same, as a driver takes it.
    pub c_name: &'static core::ffi::CStr,
    /// The GPUs whose images have it.
    pub gpus: &'static [&'static str],
    /// Its parameters, in order.
    pub parameters: &'static [Parameter],
    /// The most threads that a block may have.
    pub max_threads: u32,
    /// The one shape that a block may have, if the kernel requires one.
    pub required_block: Option<[u32; 3]>,
}

/// Where a parameter lies among a kernel's others, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// From the start of the first.
    pub offset: usize,
    /// With its own padding.
    pub size: usize,
}

/// A static that the host can look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Static {
    /// The name to look up.
    pub name: &'static str,
    /// The same, as a driver takes it.
    pub c_name: &'static core::ffi::CStr,
    /// The GPUs whose images have it.
    pub gpus: &'static [&'static str],
    /// In bytes.
    pub size: usize,
}

/// A kernel with arguments that fit it.
pub struct Launch<'a, const N: usize> {
    /// The kernel to launch.
    pub kernel: &'static Kernel,
    /// Each argument's address: the `kernelParams` of `cuLaunchKernel` and `hipModuleLaunchKernel`.
    pub arguments: [*mut core::ffi::c_void; N],
    borrowed: core::marker::PhantomData<&'a ()>,
}

/// The best image for a device, such as `sm_86` or `gfx90a:sramecc+:xnack-`.
pub fn image_for(device: &str) -> Option<&'static Image> {
    images_for(device).next()
}

/// The images for a device, best first. An old driver may refuse a cubin, and yet take the PTX after it.
pub fn images_for(device: &str) -> impl Iterator<Item = &'static Image> + '_ {
    IMAGES.iter().filter(move |image| image.runs_on(device))
}

impl Image {
    /// Whether a device, such as `sm_86` or `gfx90a:sramecc+:xnack-`, can run it.
    pub fn runs_on(&self, device: &str) -> bool {
        match self.format {
            Format::CodeObject => self.runs_on_amd(device),
            _ => self.runs_on_nvidia(device) == Some(true),
        }
    }

    fn runs_on_nvidia(&self, device: &str) -> Option<bool> {
        // These are parts of Tegra chips, and share no machine code with their neighbours.
        const INTEGRATED: [u32; 6] = [32, 53, 62, 72, 87, 101];
        let number = |gpu: &str| gpu.strip_prefix("sm_")?.trim_end_matches(['a', 'f']).parse::<u32>().ok();
        let (ours, theirs) = (number(self.gpu)?, number(device)?);
        let is_same_family = ours / 10 == theirs / 10 && !INTEGRATED.contains(&ours) && !INTEGRATED.contains(&theirs);
        let is_portable = self.format == Format::Ptx && !self.gpu.ends_with('f');
        Some(ours == theirs || (ours < theirs && !self.gpu.ends_with('a') && (is_portable || is_same_family)))
    }

    fn runs_on_amd(&self, device: &str) -> bool {
        let (mut ours, mut theirs) = (self.gpu.split(':'), device.split(':'));
        let (processor, their_processor) = (ours.next().unwrap_or(""), theirs.next().unwrap_or(""));
        // How the names of a generic target's GPUs begin.
        let members: &[&str] = match processor {
            "gfx9-generic" => &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"],
            "gfx9-4-generic" => &["gfx942", "gfx950"],
            "gfx10-1-generic" => &["gfx101"],
            "gfx10-3-generic" => &["gfx103"],
            "gfx11-generic" => &["gfx110", "gfx115"],
            "gfx11-7-generic" => &["gfx117"],
            "gfx12-generic" => &["gfx120"],
            "gfx12-5-generic" => &["gfx125"],
            "gfx13-generic" => &["gfx13"],
            _ => &[],
        };
        (processor == their_processor || members.iter().any(|start| their_processor.starts_with(start)))
            && ours.all(|feature| theirs.clone().any(|theirs| theirs == feature))
    }
}

impl core::fmt::Debug for Image {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "{:?} for {} ({} bytes)", self.format, self.gpu, self.bytes.len())
    }
}

impl Kernel {
    /// Whether its launch bounds allow blocks of this shape.
    pub const fn accepts(&self, [x, y, z]: [u32; 3]) -> bool {
        let threads = x.saturating_mul(y).saturating_mul(z);
        match self.required_block {
            Some(required) => x == required[0] && y == required[1] && z == required[2],
            None => 0 < threads && threads <= self.max_threads,
        }
    }
}

/// No type has it. It is asked of the arguments of a kernel that no one launch could fit.
#[diagnostic::on_unimplemented(
    message = "the GPUs do not agree on the layout of this kernel's parameters or of this static",
    label = "no type fits all of them",
    note = "the documentation of the generated function has each GPU's layout"
)]
pub trait SameOnEveryGpu {}

#[repr(C, align(64))]
struct Aligned<Bytes: ?Sized>(Bytes);

/// Lays values out as `repr(C)` does.
const fn host_layout<const N: usize>(types: [core::alloc::Layout; N]) -> [Parameter; N] {
    let (mut parameters, mut end, mut index) = ([Parameter { offset: 0, size: 0 }; N], 0usize, 0);
    while index < N {
        let (offset, size) = (end.next_multiple_of(types[index].align()), types[index].size());
        parameters[index] = Parameter { offset, size };
        (end, index) = (offset + size, index + 1);
    }
    parameters
}
