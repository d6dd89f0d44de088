//! What the inputs were compiled for, which fills in for options that are not given.

use super::amdgpu;
use crate::input::elf::ElfObject;
use crate::llvm::{Attributed, Module};

#[derive(Default)]
pub struct Hints {
    kernel_cpus: Vec<String>,
    other_cpus: Vec<String>,
    pub(super) features: Vec<String>,
    /// A device function may have features that hold only where it is called. A kernel's hold for the link.
    pub(super) kernel_features: Vec<String>,
    pub(super) code_object_version: Option<u64>,
}

fn add(list: &mut Vec<String>, item: &str) {
    if !item.is_empty() && !list.iter().any(|known| known == item) {
        list.push(item.to_owned());
    }
}

impl Hints {
    pub fn add_module(&mut self, module: &Module) {
        self.code_object_version = self.code_object_version.or_else(|| amdgpu::code_object_version(module));
        let mut last_features = None;
        for function in module.definitions() {
            // Libraries have functions for every GPU, which name features but no CPU.
            let cpu = function.text_attribute("target-cpu").unwrap_or_default();
            add(if function.is_kernel() { &mut self.kernel_cpus } else { &mut self.other_cpus }, &cpu);
            if function.is_kernel() && function.has(amdgpu::TG_SPLIT) {
                add(&mut self.features, "+tgsplit");
            }
            let features = function
                .text_attribute("target-features")
                .filter(|_| function.is_kernel() || !cpu.is_empty());
            let features = features.map(|features| (features, function.is_kernel()));
            if let Some((list, is_kernel)) = features.as_ref().filter(|_| features != last_features) {
                for feature in list.split(',') {
                    add(&mut self.features, feature);
                    if *is_kernel {
                        add(&mut self.kernel_features, feature);
                    }
                }
                last_features = features;
            }
        }
    }

    pub fn add_object(&mut self, object: &ElfObject) {
        if object.is_cubin() {
            return;
        }
        self.code_object_version.get_or_insert(object.code_object_version());
        add(&mut self.kernel_cpus, &amdgpu::gpu::target_id(object).unwrap_or_default());
        for kernel in &object.kernels {
            add(&mut self.features, &format!("+wavefrontsize{}", kernel.number(".wavefront_size")));
        }
    }

    /// The kernels' CPUs, or other functions' if no kernel names one.
    pub(super) fn cpus(&self) -> &[String] {
        if self.kernel_cpus.is_empty() { &self.other_cpus } else { &self.kernel_cpus }
    }
}
