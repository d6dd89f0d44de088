//! The target triple, from the options or the inputs.

use crate::diagnostics::{Diagnostic, Result};
use crate::input::Object;
use crate::llvm::Backend;

const DEFAULT: &str = "nvptx64-nvidia-cuda";

pub struct Triple {
    pub text: String,
    pub backend: Backend,
    /// The triple as its source wrote it, and that source.
    source: (String, String),
}

/// The architecture that all inputs must share, if it is a GPU's that ptx-link writes for.
fn architecture(triple: &str) -> Option<&'static str> {
    let mut parts = triple.split('-');
    // Zig adds a version to the system's name.
    match (
        parts.next()?,
        parts.nth(1).unwrap_or("").trim_end_matches(|c: char| c == '.' || c.is_ascii_digit()),
    ) {
        ("nvptx", _) => Some("nvptx"),
        ("nvptx64", _) => Some("nvptx64"),
        (name, "amdhsa" | "unknown" | "") if name == "amdgcn" || name.starts_with("amdgpu") => Some("amdgcn"),
        _ => None,
    }
}

impl Triple {
    pub fn choose(asked: Option<&str>, cpu: Option<&str>, objects: &[Object]) -> Result<Self> {
        let mut named: Vec<_> = objects
            .iter()
            .filter_map(|object| Some((object.triple.as_deref().filter(|text| !text.is_empty())?, object)))
            .collect();
        // Libraries have triples that name no driver, and CUDA's interface serves OpenCL's kernels too.
        named.sort_by_key(|(text, object)| {
            (object.is_member, !text.ends_with("-cuda"), !text.ends_with("-nvcl"))
        });
        let (text, source) = match (asked, named.first(), cpu) {
            (Some(text), ..) => (text, "--target"),
            (_, Some((text, object)), _) => (*text, object.name.as_str()),
            (.., Some(cpu)) if cpu.starts_with("gfx") => ("amdgcn-amd-amdhsa", "--target-cpu"),
            _ => (DEFAULT, "the default target"),
        };
        let (backend, canonical) = match architecture(text) {
            Some("amdgcn") => {
                (Backend::Amdgpu, format!("{}-amd-amdhsa", text.split('-').next().unwrap_or_default()))
            }
            Some(name) if text.ends_with("-nvcl") => (Backend::Nvptx, format!("{name}-nvidia-nvcl")),
            Some(name) => (Backend::Nvptx, format!("{name}-nvidia-cuda")),
            None => {
                let refusal =
                    Diagnostic::new(format!("{source} is for {text}, which is not a target of ptx-link"));
                return Err(refusal.help("compile for nvptx64-nvidia-cuda or amdgcn-amd-amdhsa").into());
            }
        };
        let triple = Self { text: canonical, backend, source: (text.to_owned(), source.to_owned()) };
        objects.iter().filter(|object| !object.is_member).try_for_each(|object| triple.admit(object))?;
        Ok(triple)
    }

    pub fn admit(&self, object: &Object) -> Result<()> {
        match object.triple.as_deref() {
            Some(other) if !other.is_empty() && architecture(other) != architecture(&self.text) => {
                let (text, source) = &self.source;
                Err(format!("mixed targets: {} is for {other}, but {source} is for {text}", object.name)
                    .into())
            }
            _ => Ok(()),
        }
    }
}
