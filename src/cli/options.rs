//! What the user asked for. Every command-line dialect is rewritten to these options.

use crate::ir::launch_bounds::LaunchBounds;
use clap::builder::styling::{AnsiColor, Styles};
use clap::builder::{FalseyValueParser, OsStringValueParser, TypedValueParser};
use clap::{ArgAction, Args, Parser, ValueEnum};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  ptx-link a.bc b.bc -o k.ptx
  ptx-link a.bc libmath.rlib --target-cpu gfx90a -o k.hsaco
  ptx-link a.bc -o k.ptx --report --deny spills

As rustc's linker, in .cargo/config.toml:
  [target.nvptx64-nvidia-cuda]
  linker = \"ptx-link\"

For amdgcn-amd-amdhsa also pass -Clinker-plugin-lto to rustc. Only then does
ptx-link get bitcode, which it can repair, compile in parallel and cache.";

const STYLES: Styles = Styles::styled()
    .header(AnsiColor::Green.on_default().bold())
    .usage(AnsiColor::Green.on_default().bold())
    .literal(AnsiColor::Cyan.on_default().bold())
    .placeholder(AnsiColor::Cyan.on_default());

/// Links LLVM bitcode into NVIDIA PTX or an AMDGPU code object
#[derive(Clone, Debug, Parser)]
#[command(name = "ptx-link", bin_name = "ptx-link", version, after_help = EXAMPLES, styles = STYLES)]
#[command(args_override_self = true, max_term_width = 100)]
pub struct Options {
    #[command(flatten, next_help_heading = "Files")]
    pub files: FileOptions,
    #[command(flatten, next_help_heading = "Files")]
    pub host: super::host::HostOptions,
    #[command(flatten, next_help_heading = "Code")]
    pub code: CodeOptions,
    #[command(flatten, next_help_heading = "Symbols")]
    pub symbols: SymbolOptions,
    #[command(flatten, next_help_heading = "Tools and libraries")]
    pub tools: ToolOptions,
    #[command(flatten, next_help_heading = "Speed")]
    pub speed: SpeedOptions,
    #[command(flatten, next_help_heading = "Kernel costs")]
    pub costs: CostOptions,
    #[command(flatten, next_help_heading = "Troubleshooting")]
    pub inspect: InspectOptions,
}

#[derive(Clone, Debug, Args)]
pub struct FileOptions {
    /// Bitcode, text IR, rlibs, archives and AMDGPU objects; @FILE reads arguments from FILE
    #[arg(value_name = "INPUT", help_heading = "Arguments")]
    pub inputs: Vec<PathBuf>,
    /// Where to write; - is standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// What to write [default: ptx or hsaco]
    #[arg(short, long, value_name = "KINDS", value_delimiter = ',')]
    pub emit: Vec<Emit>,
    /// Link libNAME.a, libNAME.rlib or libNAME.bc
    #[arg(short = 'l', long = "library", value_name = "NAME")]
    pub libraries: Vec<std::ffi::OsString>,
    /// Where -l looks
    #[arg(short = 'L', long = "library-path", value_name = "DIR")]
    pub library_paths: Vec<PathBuf>,
    /// Link every member of an archive, given as a path or as -lNAME
    #[arg(long, value_name = "ARCHIVE", allow_hyphen_values = true)]
    pub all_of: Vec<PathBuf>,
    /// List the files read, for make or ninja
    #[arg(long, value_name = "FILE")]
    pub dependency_file: Option<PathBuf>,
}

/// The options that shape a unit's code.
#[derive(Clone, Debug, Args)]
pub struct CodeOptions {
    /// Target triple [default: the inputs']
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// GPU, such as sm_80 or gfx90a; a list; or native [default: the inputs', or sm_70]
    #[arg(short = 'a', long, visible_alias = "arch", value_name = "GPU")]
    pub target_cpu: Option<String>,
    #[arg(long, hide = true)]
    pub fallback_arch: Option<String>,
    /// LLVM target features, such as +ptx80 or +wavefrontsize64
    #[arg(long, value_name = "FEATURES", value_delimiter = ',', allow_hyphen_values = true)]
    pub target_feature: Vec<String>,
    /// Write this PTX ISA version [default: the lowest that works, from 7.0]
    #[arg(long, value_name = "X.Y")]
    pub ptx_version: Option<PtxVersion>,
    /// Write this AMDGPU code object version [default: the inputs', or 6]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(4..=6))]
    pub code_object_version: Option<u8>,
    /// Each thread's stack, for an AMDGPU kernel that can recurse [default: 16 KiB more than is known]
    #[arg(long, value_name = "BYTES")]
    pub stack_size: Option<u32>,
    /// The most threads in a block, and the blocks to fit on a multiprocessor; for one kernel or all
    #[arg(long, value_name = "[KERNEL=]THREADS[,BLOCKS]")]
    pub launch_bounds: Vec<KernelBounds>,
    /// Optimisation level
    #[arg(short = 'O', value_name = "LEVEL", default_value = "2")]
    pub level: OptLevel,
    /// Keep the inputs' debug info: all of it at -O0, otherwise lines
    #[arg(short = 'g', long)]
    pub debug: bool,
    /// Drop debug info, even with --debug
    #[arg(long)]
    pub strip_debug: bool,
    /// Allow fusing a multiplication and an addition
    #[arg(long)]
    pub fma: bool,
    /// Flush f32 denormals to zero
    #[arg(long)]
    pub ftz: bool,
    /// Send the libm crate's sin, exp and the like to the vendor's library
    #[arg(long)]
    pub vendor_math: bool,
    /// Allow approximate math; implies --fma, --ftz and --vendor-math
    #[arg(long)]
    pub fast_math: bool,
    /// Pass an option to LLVM
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    pub llvm_arg: Vec<String>,
    /// Leave out a pass, to find the one at fault; the output may then be wrong
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Troubleshooting")]
    pub skip_pass: Vec<String>,
}

impl CodeOptions {
    pub fn keeps_debug_info(&self) -> bool {
        self.debug && !self.strip_debug
    }

    pub fn flushes_denormals(&self) -> bool {
        self.ftz || self.fast_math
    }

    pub fn prefers_vendor_math(&self) -> bool {
        self.vendor_math || self.fast_math
    }

    pub fn optimizes(&self) -> bool {
        self.level != OptLevel::None
    }
}

#[derive(Clone, Debug, Args)]
pub struct SymbolOptions {
    /// Keep a symbol visible, besides the kernels
    #[arg(long, value_name = "NAME")]
    pub export_symbol: Vec<String>,
    /// Keep visible what a GNU version script lists as global
    #[arg(long, value_name = "FILE")]
    pub version_script: Vec<PathBuf>,
    /// Accept a symbol that a later link defines
    #[arg(long, value_name = "NAME")]
    pub allow_undefined: Vec<String>,
    /// Add a kernel that runs the constructors, for the host to launch first
    #[arg(long, value_name = "NAME")]
    pub init_kernel: Option<String>,
    /// Add a kernel that runs the destructors, for the host to launch last
    #[arg(long, value_name = "NAME")]
    pub fini_kernel: Option<String>,
}

/// An empty variable counts as unset, so these paths may be empty.
fn any_path() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().map(PathBuf::from)
}

#[derive(Clone, Debug, Args)]
pub struct ToolOptions {
    /// The libLLVM to load [default: the Rust toolchain's]
    #[arg(long, value_name = "PATH", env = "PTX_LINK_LLVM", hide_env_values = true, value_parser = any_path())]
    llvm: Option<PathBuf>,
    /// The lld that finishes AMDGPU code objects [default: rust-lld]
    #[arg(long, value_name = "PATH")]
    pub lld: Option<PathBuf>,
    /// The ptxas for --verify, --report and cubin
    #[arg(long, value_name = "PATH")]
    pub ptxas: Option<PathBuf>,
    /// NVIDIA's math library, libdevice.10.bc
    #[arg(long, value_name = "PATH")]
    pub libdevice: Option<PathBuf>,
    /// The directory of AMD's ocml.bc and ockl.bc
    #[arg(long, value_name = "DIR")]
    pub rocm_device_libs: Option<PathBuf>,
    /// OpenMP's device runtime, or its directory
    #[arg(long, value_name = "PATH")]
    pub openmp_runtime: Option<PathBuf>,
    /// Do not search this machine for any of those libraries
    #[arg(long)]
    pub no_device_libs: bool,
    /// Set up and print a directory for COMPILER_PATH, which makes ptx-link clang's device linker
    #[arg(long, value_name = "DIR", require_equals = true)]
    pub clang_tools: Option<Option<PathBuf>>,
    /// Run a command with that directory in COMPILER_PATH; it must be the first argument
    #[arg(long, value_name = "COMMAND", num_args = 1.., allow_hyphen_values = true)]
    pub launch: Vec<std::ffi::OsString>,
}

impl ToolOptions {
    pub fn llvm(&self) -> Option<&std::path::Path> {
        self.llvm.as_deref().filter(|path| !path.as_os_str().is_empty())
    }
}

#[derive(Clone, Debug, Args)]
pub struct SpeedOptions {
    /// Most threads to use [default: all cores, within cargo's jobserver]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<std::num::NonZeroUsize>,
    /// Where compiled kernels are kept [default: ~/.cache/ptx-link]
    #[arg(long, value_name = "DIR", env = "PTX_LINK_CACHE_DIR", hide_env_values = true, value_parser = any_path())]
    pub cache_dir: Option<PathBuf>,
    /// The cache's size cap
    #[arg(
        long,
        value_name = "MIB",
        env = "PTX_LINK_CACHE_SIZE",
        hide_env_values = true,
        default_value_t = 1024
    )]
    pub cache_size: u32,
    /// Neither read nor write the cache
    #[arg(long, env = "PTX_LINK_NO_CACHE", hide_env_values = true, value_parser = FalseyValueParser::new())]
    pub no_cache: bool,
    /// Print the time of each phase and of the slowest kernels
    #[arg(long)]
    pub time: bool,
    /// Write a Chrome trace
    #[arg(long, value_name = "FILE")]
    pub time_trace: Option<PathBuf>,
}

#[derive(Clone, Debug, Args)]
pub struct CostOptions {
    /// Print each kernel's registers, stack, spills and memory
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, require_equals = true, default_missing_value = "table")]
    pub report: Option<ReportFormat>,
    /// Write that report as JSON
    #[arg(long, value_name = "FILE")]
    pub report_file: Option<PathBuf>,
    /// Warn of kernels with these costs
    #[arg(long, value_name = "COSTS", value_delimiter = ',')]
    pub warn: Vec<Cost>,
    /// Refuse kernels with these costs
    #[arg(long, value_name = "COSTS", value_delimiter = ',')]
    pub deny: Vec<Cost>,
    /// Check the PTX with ptxas
    #[arg(long)]
    pub verify: bool,
}

impl CostOptions {
    pub fn needs_report(&self) -> bool {
        self.report.is_some() || self.report_file.is_some() || !self.warn.is_empty() || !self.deny.is_empty()
    }
}

#[derive(Clone, Debug, Args)]
pub struct InspectOptions {
    /// Show the tools and libraries that a link would use, and what is missing
    #[arg(long)]
    pub doctor: bool,
    /// Say what the link does; twice for more
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
    /// Print the chain of references that keeps a symbol
    #[arg(long, value_name = "SYMBOL")]
    pub why_live: Vec<String>,
    /// List the passes in the order in which they run
    #[arg(long)]
    pub list_passes: bool,
    /// Keep the IR after each pass that changes it, beside the output
    #[arg(long)]
    pub save_temps: bool,
    /// Pack the inputs and arguments, to replay the link elsewhere
    #[arg(long, value_name = "FILE.tar")]
    pub reproduce: Option<PathBuf>,
    /// When to colour messages
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    pub color: clap::ColorChoice,
    /// Print a completion script
    #[arg(long, value_name = "SHELL")]
    pub completions: Option<clap_complete::Shell>,
    /// Print the man page
    #[arg(long)]
    pub man: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Emit {
    Ptx,
    Hsaco,
    Asm,
    Obj,
    #[value(alias = "llvm")]
    LlvmIr,
    #[value(alias = "bitcode")]
    LlvmBc,
    Cubin,
    Fatbin,
    Bundle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum OptLevel {
    #[value(name = "0")]
    None,
    #[value(name = "1")]
    Less,
    /// rust-ptx-linker's `-Olto` is this level too.
    #[value(name = "2", alias = "lto", help = None)]
    Default,
    #[value(name = "3")]
    Aggressive,
    #[value(name = "s")]
    Size,
    #[value(name = "z")]
    MinimumSize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ReportFormat {
    Table,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Cost {
    Spills,
    Stack,
    F64,
    Recursion,
    Panic,
}

/// One `--launch-bounds`.
#[derive(Clone, Debug)]
pub struct KernelBounds {
    /// `None` for every kernel that has no bounds of its own.
    pub kernel: Option<String>,
    pub bounds: LaunchBounds,
}

impl std::str::FromStr for KernelBounds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kernel, bounds) =
            text.rsplit_once('=').map_or((None, text), |(name, rest)| (Some(name.into()), rest));
        Ok(Self { kernel, bounds: bounds.parse()? })
    }
}

/// A PTX ISA version in LLVM's form: 78 is 7.8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PtxVersion(pub u32);

impl std::str::FromStr for PtxVersion {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('.').map(|(major, minor)| (major.parse::<u8>(), minor.parse::<u8>())) {
            Some((Ok(major), Ok(minor @ 0..10))) => Ok(Self(u32::from(major) * 10 + u32::from(minor))),
            _ => Err("expected a version such as 7.8"),
        }
    }
}

impl fmt::Display for PtxVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0 / 10, self.0 % 10)
    }
}

impl Emit {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Ptx => "ptx",
            Self::Hsaco => "hsaco",
            Self::Asm => "s",
            Self::Obj => "o",
            Self::LlvmIr => "ll",
            Self::LlvmBc => "bc",
            Self::Cubin => "cubin",
            Self::Fatbin => "fatbin",
            Self::Bundle => "hipfb",
        }
    }
}

impl fmt::Display for Emit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
