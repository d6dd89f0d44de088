//! Random kernels that copy between stack slots, in branches and loops, against the CPU.

use crate::support::amdgpu::run_records;
use crate::support::{AMDGPU, NVPTX, Sandbox, cpu, output};
use fastrand::Rng;

/// In words.
const SLOTS: [usize; 4] = [8, 8, 12, 16];
const HELPERS: &str = "define internal i32 @bump(ptr %to, ptr %from) noinline {
    %x = load i32, ptr %from\n%y = add i32 %x, 3\nstore i32 %y, ptr %to\n%z = load i32, ptr %from\nret i32 %z\n}\n";

struct Kernel {
    random: Rng,
    text: String,
    names: usize,
    /// Only the slots that are filled are read.
    filled: Vec<usize>,
}

impl Kernel {
    fn value(&mut self, code: &str) -> String {
        self.names += 1;
        self.text += &format!("%v{} = {code}\n", self.names);
        format!("%v{}", self.names)
    }

    fn in_record(&mut self) -> String {
        let word = self.random.usize(..256);
        self.value(&format!("getelementptr i32, ptr %p, i32 {word}"))
    }

    fn input(&mut self, mask: usize) -> String {
        let address = self.in_record();
        let word = self.value(&format!("load i32, ptr {address}"));
        self.value(&format!("and i32 {word}, {mask}"))
    }

    /// A word of a filled slot, which the record may choose.
    fn word(&mut self) -> String {
        let slot = self.filled[self.random.usize(..self.filled.len())];
        let index = if self.random.u8(..3) > 0 {
            self.input(7)
        } else {
            self.random.usize(..SLOTS[slot]).to_string()
        };
        self.value(&format!("getelementptr inbounds i32, ptr %s{slot}, i32 {index}"))
    }

    /// Copies all of the smaller slot, to or from any place in the larger.
    fn copy(&mut self, to: usize, from: usize) {
        let words = SLOTS[to].min(SLOTS[from]);
        let [to, from] = [to, from].map(|slot| {
            let start = self.random.usize(..=SLOTS[slot] - words);
            self.value(&format!("getelementptr inbounds i32, ptr %s{slot}, i32 {start}"))
        });
        self.text += &format!(
            "call void @llvm.memcpy.p0.p0.i64(ptr align 4 {to}, ptr align 4 {from}, i64 {}, i1 false)\n",
            4 * words
        );
    }

    fn output(&mut self, value: &str) {
        let address = self.in_record();
        self.text += &format!("store i32 {value}, ptr {address}\n");
    }

    /// Brings a slot to life, with zeros and then a copy in it.
    fn start(&mut self, slot: usize) {
        self.text += &format!(
            "START {slot}\ncall void @llvm.memset.p0.i64(ptr %s{slot}, i8 0, i64 {}, i1 false)\n",
            4 * SLOTS[slot]
        );
        match self.random.choice(self.filled.clone()) {
            Some(from) => self.copy(slot, from),
            None => {
                self.text +=
                    &format!("call void @llvm.memcpy.p0.p0.i64(ptr %s{slot}, ptr %p, i64 32, i1 false)\n")
            }
        }
        self.filled.push(slot);
    }

    fn steps(&mut self, depth: u32) {
        for _ in 0..self.random.usize(1..4) {
            let slot = self.random.usize(..SLOTS.len());
            match self.random.u8(..8) {
                0..3 if !self.filled.contains(&slot) => {
                    let before = self.filled.clone();
                    self.start(slot);
                    if self.random.bool() {
                        self.filled = vec![slot];
                    }
                    self.steps(depth);
                    self.read();
                    self.text += &format!("END {slot}\n");
                    self.filled = before;
                }
                0 => self
                    .filled
                    .clone()
                    .into_iter()
                    .find(|&from| from != slot)
                    .into_iter()
                    .for_each(|from| self.copy(slot, from)),
                1..4 => {
                    let (value, address) = (self.input(0xffff), self.word());
                    self.text += &format!("store i32 {value}, ptr {address}\n");
                }
                4 => {
                    let (to, from) = (self.word(), self.word());
                    let result = self.value(&format!("call i32 @bump(ptr {to}, ptr {from})"));
                    self.output(&result);
                }
                5 | 6 if depth > 0 => self.repeat(depth - 1),
                _ => self.read(),
            }
        }
    }

    fn read(&mut self) {
        let address = self.word();
        let value = self.value(&format!("load i32, ptr {address}"));
        self.output(&value);
    }

    /// Some steps, none to three times.
    fn repeat(&mut self, depth: u32) {
        let count = self.input(3);
        let n = self.names;
        self.text += &format!(
            "br label %before{n}\nbefore{n}:\nbr label %head{n}\nhead{n}:\n\
             %left{n} = phi i32 [{count}, %before{n}], [%next{n}, %latch{n}]\n%done{n} = icmp eq i32 %left{n}, 0\n\
             br i1 %done{n}, label %after{n}, label %body{n}\nbody{n}:\n"
        );
        self.steps(depth);
        self.text += &format!(
            "br label %latch{n}\nlatch{n}:\n%next{n} = sub i32 %left{n}, 1\nbr label %head{n}\nafter{n}:\n"
        );
    }
}

/// Each kernel's body, without its slots.
fn bodies(count: u64) -> Vec<String> {
    let body = |seed| {
        let mut kernel =
            Kernel { random: Rng::with_seed(seed), text: String::new(), names: 0, filled: Vec::new() };
        kernel.start(0);
        kernel.steps(2);
        kernel.steps(2);
        kernel.text
    };
    // A slot that is started within its own life would be read after its end.
    let is_nested = |text: &String| {
        let mut is_live = [false; SLOTS.len()];
        let mut markers = text
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(word, _)| ["START", "END"].contains(word));
        markers.any(|(word, slot)| {
            std::mem::replace(&mut is_live[slot.parse::<usize>().unwrap()], word == "START")
                && word == "START"
        })
    };
    (0..)
        .map(body)
        .filter(|text| !is_nested(text) && text.matches("memcpy").count() > 1)
        .take(count as usize)
        .collect()
}

fn program(bodies: &[String], stack: u32) -> String {
    let mut program = HELPERS.to_owned();
    for (number, body) in bodies.iter().enumerate() {
        let (mut slots, mut body) = (String::new(), body.clone());
        for (slot, words) in SLOTS.iter().enumerate() {
            let cast = if stack == 0 { "bitcast" } else { "addrspacecast" };
            let own = format!("ptr addrspace({stack}) %a{slot}");
            slots += &format!(
                "%a{slot} = alloca [{words} x i32], addrspace({stack})\n%s{slot} = {cast} {own} to ptr\n"
            );
            for marker in ["start", "end"] {
                let call = format!("call void @llvm.lifetime.{marker}.p{stack}({own})");
                body = body.replace(&format!("{} {slot}", marker.to_uppercase()), &call);
            }
        }
        program += &format!("define KERNEL void @k{number}(ptr align 4 %p) {{\n{slots}{body}ret void\n}}\n");
    }
    program
}

#[test]
fn merged_slots_keep_their_values() {
    let count = std::env::var("PTX_LINK_STACK_COPIES").map_or(150, |count| count.parse().unwrap());
    let (sandbox, bodies, record) = (Sandbox::new(), bodies(count), cpu::records(1));
    cpu::retarget(&program(&bodies, 0).replace("KERNEL ", ""), &sandbox.path("plain.so"));
    let kernels = (0..count).map(|number| format!("k{number}"));
    let expected: Vec<_> =
        kernels.map(|name| (cpu::run(&sandbox.path("plain.so"), &name, &record), name)).collect();
    for (triple, gpu, stack) in [(NVPTX, "sm_70", 0), (AMDGPU, "gfx90a", 5)] {
        sandbox.assemble("a", triple, &program(&bodies, stack));
        let [merged, apart] = ["", "--skip-pass=merge-stack-copies"].map(|option| {
            sandbox.link(&format!("a.bc -a {gpu} {option}"));
            let mut device = output::emulate(&sandbox.path("out"));
            for (expected, name) in &expected {
                assert!(
                    run_records(&mut *device, name, &record).unwrap() == *expected,
                    "{name} on {gpu} {option}"
                );
            }
            device.take_counts().memory_accesses
        });
        assert!(merged < apart, "{gpu}: {merged} against {apart}");
    }
}
