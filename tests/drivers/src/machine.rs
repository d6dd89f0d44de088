//! The modules and memory behind the drivers' handles, each of which is a number from 1.

use emulator::amdgpu::CodeObject;
use emulator::{Argument, Device, Launch, ptx};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, c_int};
use std::process::Command;

pub type Status<T = ()> = Result<T, c_int>;

/// Both vendors have these numbers.
const INVALID_IMAGE: c_int = 200;
const NO_BINARY_FOR_GPU: c_int = 209;
const NOT_FOUND: c_int = 500;
const LAUNCH_FAILED: c_int = 719;
/// A region's address is its number with this added, which no small integer argument equals.
const FIRST_ADDRESS: u64 = 0x5eed_0000_0000;

thread_local! {
    pub static MACHINE: RefCell<Machine> = RefCell::default();
}

enum Module {
    Ptx(ptx::Module),
    /// With each exported symbol's value and size.
    CodeObject(CodeObject, HashMap<String, (u64, usize)>),
}

enum Region {
    Buffer(Vec<u8>),
    Variable { module: usize, name: String },
}

#[derive(Default)]
pub struct Machine {
    modules: Vec<Module>,
    functions: Vec<(usize, String)>,
    regions: Vec<Region>,
}

fn fail(status: c_int, why: impl std::fmt::Display) -> c_int {
    eprintln!("stand-in driver: {why}");
    status
}

impl Machine {
    pub fn load_ptx(&mut self, image: &CStr, device: &str) -> Status<usize> {
        let text = image.to_str().ok().filter(|text| text.contains(".version")).ok_or(INVALID_IMAGE)?;
        let number = |gpu: &str| gpu["sm_".len()..].trim().parse::<u32>().unwrap();
        let target = text.lines().find_map(|line| line.strip_prefix(".target ")).ok_or(INVALID_IMAGE)?;
        if number(target) > number(device) {
            return Err(fail(NO_BINARY_FOR_GPU, format!("{device} cannot run PTX for {target}")));
        }
        self.modules.push(Module::Ptx(ptx::Module::load(text)));
        Ok(self.modules.len())
    }

    pub fn load_code_object(&mut self, file: &[u8], device: &str) -> Status<usize> {
        let elf = goblin::elf::Elf::parse(file).map_err(|error| fail(INVALID_IMAGE, error))?;
        // `EF_AMDGPU_MACH`, of the GPU itself and of its family.
        let machines: &[u32] = match device.split(':').next() {
            Some("gfx90a") => &[0x3f],
            Some("gfx1100") => &[0x41, 0x54],
            _ => &[],
        };
        if !machines.contains(&(elf.header.e_flags & 0xff)) {
            return Err(fail(NO_BINARY_FOR_GPU, format!("the code object is not for {device}")));
        }
        let symbols = elf.dynsyms.iter().map(|symbol| {
            (elf.dynstrtab[symbol.st_name].to_owned(), (symbol.st_value, symbol.st_size as usize))
        });
        let copy = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&copy, file).unwrap();
        let objdump = |options: &[&str]| {
            let output = Command::new("llvm-objdump-22").args(options).arg(copy.path()).output().unwrap();
            String::from_utf8(output.stdout).unwrap()
        };
        let code_object = CodeObject::load(file, objdump).map_err(|why| fail(INVALID_IMAGE, why))?;
        self.modules.push(Module::CodeObject(code_object, symbols.collect()));
        Ok(self.modules.len())
    }

    pub fn function(&mut self, module: usize, name: &CStr) -> Status<usize> {
        let name = name.to_str().unwrap();
        self.modules[module - 1].parameter_sizes(name).ok_or(NOT_FOUND)?;
        self.functions.push((module, name.to_owned()));
        Ok(self.functions.len())
    }

    pub fn variable(&mut self, module: usize, name: &CStr) -> Status<(u64, usize)> {
        let (name, loaded) = (name.to_str().unwrap(), &mut self.modules[module - 1]);
        let size = (1..).take_while(|&size| loaded.variable(name, size).is_some()).last().ok_or(NOT_FOUND)?;
        Ok((self.add(Region::Variable { module, name: name.to_owned() }), size))
    }

    pub fn allocate(&mut self, size: usize) -> u64 {
        self.add(Region::Buffer(vec![0xcd; size]))
    }

    fn add(&mut self, region: Region) -> u64 {
        self.regions.push(region);
        FIRST_ADDRESS + self.regions.len() as u64 - 1
    }

    pub fn bytes(&mut self, address: u64, size: usize) -> Status<&mut [u8]> {
        let bytes = match self.regions.get_mut(address.wrapping_sub(FIRST_ADDRESS) as usize) {
            Some(Region::Buffer(bytes)) => bytes.get_mut(..size),
            Some(Region::Variable { module, name }) => self.modules[*module - 1].variable(name, size),
            None => None,
        };
        bytes.ok_or_else(|| fail(crate::INVALID_VALUE, format!("there are no {size} bytes at {address:#x}")))
    }

    /// `read` gives the argument of this number and size. One that is a buffer's address stands for it.
    pub fn launch(
        &mut self,
        function: usize,
        launch: &Launch,
        read: impl Fn(usize, usize) -> Vec<u8>,
    ) -> Status {
        let (module, name) = &self.functions[function - 1];
        let module = &mut self.modules[module - 1];
        let sizes = module.parameter_sizes(name).ok_or(NOT_FOUND)?;
        let values: Vec<_> = sizes.into_iter().enumerate().map(|(index, size)| read(index, size)).collect();
        let mut buffers = HashMap::new();
        for (region, address) in self.regions.iter_mut().zip(FIRST_ADDRESS..) {
            if let Region::Buffer(bytes) = region {
                buffers.insert(address.to_le_bytes().to_vec(), bytes);
            }
        }
        let mut arguments: Vec<_> = values
            .iter()
            .map(|value| {
                buffers.remove(value).map_or(Argument::Value(value), |bytes| Argument::Buffer(bytes))
            })
            .collect();
        let outcome = match module {
            Module::Ptx(module) => module.launch(name, launch, &mut arguments),
            Module::CodeObject(module, _) => module.launch(name, launch, &mut arguments),
        };
        outcome.map_err(|why| fail(LAUNCH_FAILED, why))
    }
}

impl Module {
    fn parameter_sizes(&self, kernel: &str) -> Option<Vec<usize>> {
        match self {
            Self::Ptx(module) => module.parameter_sizes(kernel),
            Self::CodeObject(module, _) => module.parameter_sizes(kernel),
        }
    }

    fn variable(&mut self, name: &str, size: usize) -> Option<&mut [u8]> {
        match self {
            Self::Ptx(module) => module.variable(name, size),
            Self::CodeObject(module, symbols) => {
                let &(value, _) = symbols.get(name).filter(|(_, whole)| size <= *whole)?;
                module.bytes_at(value, size).ok()
            }
        }
    }
}
