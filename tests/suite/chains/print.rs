//! Writes chains as kernels in text IR.
//!
//! A kernel takes a table of inputs and a table of outputs, each with a row for every thread. Uniform
//! inputs are read from the row of the block's first thread.

use super::chain::{Chain, Operation, Type};
use super::floats;
use super::samples::THREADS;
use crate::support::AMDGPU;
use std::collections::BTreeSet;
use std::fmt::Write;

/// Where a step's value is in a row.
pub struct Slot {
    pub chain: usize,
    pub step: usize,
    pub offset: usize,
}

#[derive(Default)]
pub struct Row {
    pub slots: Vec<Slot>,
    end: usize,
}

impl Row {
    /// Close together, so that neighbouring accesses can be merged.
    fn add(&mut self, chain: usize, step: usize, ty: Type) {
        let offset = self.end.next_multiple_of(alignment(ty));
        self.slots.push(Slot { chain, step, offset });
        self.end = offset + ty.bytes().next_power_of_two();
    }

    pub fn bytes(&self) -> usize {
        self.end.max(1).next_multiple_of(16)
    }
}

fn alignment(ty: Type) -> usize {
    ty.bytes().next_power_of_two().min(16)
}

/// The rows of a kernel's inputs and outputs.
pub fn rows(chains: &[&Chain]) -> (Row, Row) {
    let (mut inputs, mut outputs) = (Row::default(), Row::default());
    for (number, chain) in chains.iter().enumerate() {
        for step in chain.inputs() {
            inputs.add(number, step, chain.steps[step].ty);
        }
        for &step in &chain.outputs {
            outputs.add(number, step, chain.steps[step].ty);
        }
    }
    (inputs, outputs)
}

/// The kernels are called `k0`, `k1` and so on.
pub fn module(triple: &str, attributes: &str, kernels: &[Vec<&Chain>]) -> String {
    let mut printer = Printer { stack_space: if triple == AMDGPU { 5 } else { 0 }, ..Printer::default() };
    for (number, chains) in kernels.iter().enumerate() {
        printer.kernel(triple, attributes, number, chains);
    }
    format!("target triple = \"{triple}\"\n{}{}", printer.text, String::from_iter(printer.callees))
}

#[derive(Default)]
struct Printer {
    text: String,
    callees: BTreeSet<String>,
    /// The label of the block that is being written.
    block: String,
    /// For the entry block.
    allocas: String,
    /// The address space of an `alloca`.
    stack_space: u32,
}

macro_rules! emit {
    ($printer:expr, $($format:tt)*) => {
        writeln!($printer.text, "  {}", format_args!($($format)*)).unwrap()
    };
}

impl Printer {
    fn kernel(&mut self, triple: &str, attributes: &str, number: usize, chains: &[&Chain]) {
        let (convention, thread, block) = if triple == AMDGPU {
            ("amdgpu_kernel", "amdgcn.workitem.id.x", "amdgcn.workgroup.id.x")
        } else {
            ("ptx_kernel", "nvvm.read.ptx.sreg.tid.x", "nvvm.read.ptx.sreg.ctaid.x")
        };
        let parameters = "ptr addrspace(1) noalias %inputs, ptr addrspace(1) noalias %outputs";
        // Variables may be moved to LDS, with room for the largest block.
        let bounds = if triple == AMDGPU { "\"amdgpu-flat-work-group-size\"=\"1,128\"" } else { "" };
        writeln!(self.text, "\ndefine {convention} void @k{number}({parameters}) {attributes} {bounds} {{")
            .unwrap();
        self.start_block("entry");
        let (entry, (inputs, outputs)) = (self.text.len(), rows(chains));
        emit!(self, "%thread = call i32 @llvm.{thread}()");
        emit!(self, "%block = call i32 @llvm.{block}()");
        emit!(self, "%first = mul i32 %block, {THREADS}");
        emit!(self, "%row = add i32 %first, %thread");
        for (name, table, row, bytes) in [
            ("uniform", "inputs", "first", inputs.bytes()),
            ("in", "inputs", "row", inputs.bytes()),
            ("out", "outputs", "row", outputs.bytes()),
        ] {
            emit!(self, "%{name} = getelementptr [{bytes} x i8], ptr addrspace(1) %{table}, i32 %{row}");
        }
        for (number, chain) in chains.iter().enumerate() {
            let names: Vec<_> = (0..chain.steps.len()).map(|step| name_of(chain, number, step)).collect();
            for slot in inputs.slots.iter().filter(|slot| slot.chain == number) {
                let (name, ty) = (&names[slot.step], chain.steps[slot.step].ty);
                let row = if chain.is_uniform(slot.step) { "uniform" } else { "in" };
                let address = self.address(row, slot, ty);
                emit!(self, "{name} = load {ty}, {address}");
            }
            for step in 0..chain.steps.len() {
                self.step(chain, step, &names);
            }
            for slot in outputs.slots.iter().filter(|slot| slot.chain == number) {
                let (name, ty) = (&names[slot.step], chain.steps[slot.step].ty);
                let address = self.address("out", slot, ty);
                emit!(self, "store {ty} {name}, {address}");
            }
        }
        self.text.insert_str(entry, &std::mem::take(&mut self.allocas));
        self.text += "  ret void\n}\n";
    }

    /// Stores each lane of `vector` to `NAME.array`, and returns the type of a pointer into that.
    fn fill_array(&mut self, name: &str, ty: Type, vector: &str) -> String {
        let (lane, space) = (ty.scalar(), self.stack_space);
        self.allocas +=
            &format!("  {name}.array = alloca [{} x {lane}], align 16, addrspace({space})\n", ty.lanes);
        let pointer = format!("ptr addrspace({space})");
        for index in 0..ty.lanes {
            emit!(self, "{name}.lane{index} = extractelement {ty} {vector}, i32 {index}");
            emit!(
                self,
                "{name}.at{index} = getelementptr inbounds {lane}, {pointer} {name}.array, i32 {index}"
            );
            emit!(self, "store {lane} {name}.lane{index}, {pointer} {name}.at{index}");
        }
        pointer
    }

    fn start_block(&mut self, label: &str) {
        writeln!(self.text, "{label}:").unwrap();
        self.block = format!("%{label}");
    }

    /// The end of a load or a store.
    fn address(&mut self, row: &str, slot: &Slot, ty: Type) -> String {
        let offset = slot.offset;
        emit!(self, "%{row}.{offset} = getelementptr i8, ptr addrspace(1) %{row}, i32 {offset}");
        format!("ptr addrspace(1) %{row}.{offset}, align {}", alignment(ty))
    }

    fn step(&mut self, chain: &Chain, index: usize, names: &[String]) {
        let (step, name) = (&chain.steps[index], &names[index]);
        let Some(from) = step.operands.first().map(|&first| chain.steps[first].ty) else { return };
        let plain: Vec<_> = step.operands.iter().map(|&operand| &names[operand]).collect();
        let typed: Vec<_> = step
            .operands
            .iter()
            .map(|&operand| format!("{} {}", chain.steps[operand].ty, names[operand]))
            .collect();
        let (ty, all, label) = (step.ty, typed.join(", "), &name[1..]);
        let instruction = match &step.operation {
            Operation::Input { .. } | Operation::Constant(_) => unreachable!("they have no operands"),
            Operation::Binary(opcode) => format!("{opcode} {}, {}", typed[0], plain[1]),
            Operation::FNeg => format!("fneg {all}"),
            Operation::Cast(opcode) => format!("{opcode} {all} to {ty}"),
            Operation::ICmp(predicate) => format!("icmp {predicate} {}, {}", typed[0], plain[1]),
            Operation::FCmp(predicate) => format!("fcmp {predicate} {}, {}", typed[0], plain[1]),
            Operation::Select => format!("select {all}"),
            Operation::ExtractElement => format!("extractelement {all}"),
            Operation::InsertElement => format!("insertelement {all}"),
            Operation::ShuffleVector(mask) => {
                let lanes: Vec<_> = mask.iter().map(|&lane| lane as u128).collect();
                let mask_type = ty.with_integers(32);
                format!("shufflevector {all}, {mask_type} {}", constant(mask_type, &lanes))
            }
            Operation::Intrinsic(callee @ ("fptosi.sat" | "fptoui.sat" | "scmp" | "ucmp")) => {
                format!("call {ty} @llvm.{callee}.{}.{}({all})", ty.suffix(), from.suffix())
            }
            Operation::Intrinsic("ldexp") => {
                format!("call {ty} @llvm.ldexp.{}.{}({all})", ty.suffix(), ty.with_integers(32).suffix())
            }
            Operation::Frexp => {
                let exponent = from.with_integers(32);
                let (pair, types) = (format!("{{ {from}, {exponent} }}"), [from, exponent].map(Type::suffix));
                emit!(self, "{name}.pair = call {pair} @llvm.frexp.{}({all})", types.join("."));
                format!("extractvalue {pair} {name}.pair, {}", u8::from(!ty.is_float))
            }
            Operation::Variable => {
                let space = self.stack_space;
                self.allocas += &format!("  {name}.slot = alloca {ty}, addrspace({space})\n");
                emit!(self, "store {all}, ptr addrspace({space}) {name}.slot");
                format!("load {ty}, ptr addrspace({space}) {name}.slot")
            }
            Operation::LoadFromArray => {
                let pointer = self.fill_array(name, from, plain[0]);
                emit!(self, "{name}.at = getelementptr inbounds {ty}, {pointer} {name}.array, {}", typed[1]);
                format!("load {ty}, {pointer} {name}.at")
            }
            Operation::StoreToArray => {
                let (pointer, lane) = (self.fill_array(name, from, plain[0]), ty.scalar());
                emit!(
                    self,
                    "{name}.at = getelementptr inbounds {lane}, {pointer} {name}.array, {}",
                    typed[2]
                );
                emit!(self, "store {}, {pointer} {name}.at", typed[1]);
                format!("load {ty}, {pointer} {name}.array, align 16")
            }
            Operation::Intrinsic(callee) => format!("call {ty} @llvm.{callee}.{}({all})", from.suffix()),
            Operation::Reduce(callee) => {
                format!("call {ty} @llvm.vector.reduce.{callee}.{}({all})", from.suffix())
            }
            Operation::WithOverflow(callee) => {
                let pair = format!("{{ {from}, {} }}", from.with_integers(1));
                emit!(
                    self,
                    "{name}.pair = call {pair} @llvm.{callee}.with.overflow.{}({all})",
                    from.suffix()
                );
                format!("extractvalue {pair} {name}.pair, {}", u8::from(ty.bits == 1))
            }
            Operation::Call => {
                let callee = format!("@identity.{}", ty.suffix());
                self.callees.insert(format!(
                    "\ndefine internal {ty} {callee}({ty} %x) noinline optnone {{\n  ret {ty} %x\n}}\n"
                ));
                format!("call {ty} {callee}({all})")
            }
            Operation::Branch => {
                let before = self.block.clone();
                emit!(self, "br {}, label {name}.then, label {name}.join", typed[0]);
                self.start_block(&format!("{label}.then"));
                // An effect keeps the branch from becoming a select.
                emit!(self, "load volatile i8, ptr addrspace(1) %inputs");
                emit!(self, "br label {name}.join");
                self.start_block(&format!("{label}.join"));
                format!("phi {ty} [{}, {name}.then], [{}, {before}]", plain[1], plain[2])
            }
            Operation::Loop(opcode) => {
                let before = self.block.clone();
                emit!(self, "br label {name}.loop");
                self.start_block(&format!("{label}.loop"));
                emit!(self, "{name}.old = phi {ty} [{}, {before}], [{name}.new, {name}.loop]", plain[0]);
                emit!(self, "{name}.turn = phi i32 [0, {before}], [{name}.next, {name}.loop]");
                emit!(self, "{name}.new = {opcode} {ty} {name}.old, {}", plain[1]);
                emit!(self, "{name}.next = add i32 {name}.turn, 1");
                emit!(self, "{name}.again = icmp ult i32 {name}.turn, {}", plain[2]);
                emit!(self, "br i1 {name}.again, label {name}.loop, label {name}.done");
                self.start_block(&format!("{label}.done"));
                format!("phi {ty} [{name}.new, {name}.loop]")
            }
        };
        emit!(self, "{name} = {instruction}");
    }
}

/// How a step is written as an operand.
pub fn name_of(chain: &Chain, number: usize, step: usize) -> String {
    match &chain.steps[step].operation {
        Operation::Constant(value) => constant(chain.steps[step].ty, value),
        _ => format!("%{}{step}", char::from(b'a' + number as u8)),
    }
}

fn constant(ty: Type, value: &[u128]) -> String {
    if ty.lanes > 1 {
        let scalar = ty.scalar();
        let lanes: Vec<_> =
            value.iter().map(|&lane| format!("{scalar} {}", constant(scalar, &[lane]))).collect();
        return format!("<{}>", lanes.join(", "));
    }
    match (ty.is_float, ty.bits) {
        _ if ty.is_bfloat => format!("0xR{:04X}", value[0]),
        (true, 16) => format!("0xH{:04X}", value[0]),
        (true, _) => format!("0x{:016X}", floats::decode(ty, value[0]).to_bits()),
        (false, _) => ty.signed(value[0]).to_string(),
    }
}
