//! Edits to a function's blocks and edges, and what it takes to tell copies of an instruction.

use super::call::{FromRaw, IntoRaw, counted_text, sys};
use super::{Block, Builder, Function, Instruction, Module, Opcode, Ordering, Value};

impl<'m> Block<'m> {
    pub fn terminator(self) -> Instruction<'m> {
        self.last_instruction().filter(|last| last.is_terminator()).expect("a block ends with a terminator")
    }

    /// An empty block, just before this one in the function.
    pub fn insert_before(self, module: &'m Module) -> Self {
        // SAFETY: the block is in a function, which owns the new one.
        unsafe {
            Self::wrap(llvm!(LLVMInsertBasicBlockInContext(module.context.raw(), self.raw(), c"".as_ptr())))
        }
    }

    /// The block at the other end of each edge that leads here.
    pub fn predecessors(self) -> Vec<Self> {
        // SAFETY: every block is a value.
        let label = unsafe { Value::wrap(llvm!(LLVMBasicBlockAsValue(self.raw()))) };
        let branches = label.users().into_iter().filter_map(Value::as_instruction);
        let edges = branches.flat_map(|branch| {
            branch.operands().filter(move |&operand| operand == label).map(move |_| branch.block())
        });
        edges.collect()
    }

    /// Sends its edges to `old` to `new`. Phis are left as they are.
    pub fn replace_successor(self, old: Self, new: Self) {
        let terminator = self.terminator().raw();
        // SAFETY: it is a terminator, and each index is that of a successor.
        unsafe {
            for index in 0..llvm!(LLVMGetNumSuccessors(terminator)) {
                if llvm!(LLVMGetSuccessor(terminator, index)) == old.raw() {
                    llvm!(LLVMSetSuccessor(terminator, index, new.raw()));
                }
            }
        }
    }
}

impl<'m> Instruction<'m> {
    pub fn move_to_end(self, module: &'m Module, block: Block<'m>) {
        let builder = Builder::at_end(module, block);
        assert!(!self.is_erased());
        // SAFETY: it passes from one block to another.
        unsafe {
            llvm!(LLVMInstructionRemoveFromParent(self.raw()));
            llvm!(LLVMInsertIntoBuilder(builder.raw(), self.raw()));
        }
    }

    /// The line and column of each call that it was inlined through, and last its own. A position that
    /// the optimiser has lost ends the list.
    pub fn source_positions(self) -> Vec<(u32, u32)> {
        let mut positions = Vec::new();
        // SAFETY: each call returns null or a `DILocation`.
        unsafe {
            let mut location = llvm!(LLVMInstructionGetDebugLoc(self.raw()));
            while !location.is_null() {
                positions
                    .push((llvm!(LLVMDILocationGetLine(location)), llvm!(LLVMDILocationGetColumn(location))));
                location = llvm!(LLVMDILocationGetInlinedAt(location));
            }
        }
        positions.into_iter().rev().take_while(|&(line, _)| line != 0).collect()
    }

    pub fn copy_source_position(self, from: Self) {
        // SAFETY: both are instructions, and the location may be null.
        unsafe {
            llvm!(LLVMInstructionSetDebugLoc(self.raw(), llvm!(LLVMInstructionGetDebugLoc(from.raw()))))
        }
    }

    /// Whether both have the same opcode and type and, if they compare, the same predicate.
    pub fn is_same_operation(self, other: Self) -> bool {
        let predicate = |instruction: Self| match instruction.opcode() {
            Opcode::FCmp => Some(instruction.fcmp_predicate()),
            _ => instruction.icmp_predicate(),
        };
        (self.opcode(), self.ty(), predicate(self)) == (other.opcode(), other.ty(), predicate(other))
    }

    pub fn is_atomic_fadd(self) -> bool {
        // SAFETY: it is an `atomicrmw`.
        self.opcode() == Opcode::AtomicRMW
            && unsafe { llvm!(LLVMGetAtomicRMWBinOp(self.raw()) as u32) }
                == sys::LLVMAtomicRMWBinOp::LLVMAtomicRMWBinOpFAdd as u32
    }

    pub fn set_ordering(self, ordering: Ordering) {
        assert!(matches!(self.opcode(), Opcode::Load | Opcode::Store | Opcode::AtomicRMW));
        // SAFETY: just checked.
        unsafe { llvm!(LLVMSetOrdering(self.raw(), ordering.raw())) }
    }
}

impl<'m> Builder<'m> {
    /// Goes to the block whose index `selector` is. Any other value means the last.
    pub fn switch(&self, selector: Value<'m>, targets: &[Block<'m>]) {
        let (&last, cases) = targets.split_last().expect("there is a target");
        if cases.is_empty() {
            return self.br(last);
        }
        // SAFETY: the builder has a position, and each case has the selector's type.
        unsafe {
            let switch = llvm!(LLVMBuildSwitch(self.raw(), selector.raw(), last.raw(), cases.len() as u32));
            for (index, target) in (0..).zip(cases) {
                llvm!(LLVMAddCase(switch, selector.ty().integer(index).raw(), target.raw()));
            }
        }
    }

    /// Its scope is the system, and it orders nothing if it fails.
    pub fn cmpxchg(&self, address: Value<'m>, old: Value<'m>, new: Value<'m>, order: Ordering) -> Value<'m> {
        // SAFETY: the builder has a position, and the handles are live.
        unsafe {
            Value::wrap(llvm!(LLVMBuildAtomicCmpXchg(
                self.raw(),
                address.raw(),
                old.raw(),
                new.raw(),
                order.raw(),
                Ordering::Monotonic.raw(),
                0
            )))
        }
    }
}

impl<'m> Value<'m> {
    pub fn assembly_constraints(self) -> Option<String> {
        // SAFETY: it is inline assembly, whose constraints LLVM returns with their length.
        self.is_inline_assembly().then(|| unsafe {
            counted_text(|length| llvm!(LLVMGetInlineAsmConstraintString(self.raw(), length)))
        })
    }

    /// The function that it is a parameter of, if it is one.
    pub fn parameter_of(self) -> Option<Function<'m>> {
        // SAFETY: it is checked to be a parameter before it is used as one.
        unsafe {
            let is_parameter: bool = FromRaw::wrap(llvm!(LLVMIsAArgument(self.raw())));
            is_parameter.then(|| FromRaw::wrap(llvm!(LLVMGetParamParent(self.raw()))))
        }
    }
}
