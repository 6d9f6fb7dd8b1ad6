//! The interface between the two compilers and a target's assembler.
//!
//! What is the same on every processor, such as frames, calls, polls, barriers and allocation, is written once in each
//! compiler, in terms of [`MacroAssembler`]. Arithmetic is each target's own.

#![forbid(unsafe_code)]

mod operands;

use cilica_abi::convention::{Abi, Register};
use cilica_abi::thread::{self, Helper, Stub, Trap};
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::Condition;
pub use operands::{LABEL_BASE, Mem, NO_REGISTER, Precision, Rm, Width};

/// The stack must be touched at least this often on the way down, to meet its guard page.
pub const PAGE_SIZE: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

/// A forward branch over a few instructions, waiting for [`MacroAssembler::land`].
#[must_use]
pub struct Skip(pub u32);

pub struct Assembled {
    pub code: Vec<u8>,
    /// The offset of each label.
    pub labels: Vec<u32>,
}

impl Assembled {
    /// Where the label ended up.
    pub fn offset(&self, label: Label) -> u32 {
        self.labels[label.0 as usize]
    }
}

/// How to tell whether a test held. It is good until the next test or call, and while no operand of the test changes.
pub trait Verdict: Copy {
    fn negated(self) -> Self;
}

/// A method changes no register but its destination and those that are the assembler's own, unless it says so. One that
/// *uses the scratch registers* changes the flags and the cell and scratch registers, which must not be its operands.
pub trait MacroAssembler: Sized {
    const ABI: Abi;
    const CELL: Register = Self::ABI.cell;
    const SCRATCH: Register = Self::ABI.scratch;
    const FLOAT_SCRATCH: Register = Self::ABI.float_scratch;
    const SPARE: Register = Self::ABI.spare;

    type Flag: Verdict;

    fn frame(offset: i32) -> Mem {
        Mem::at(Self::ABI.frame, offset)
    }

    fn stack(offset: u32) -> Mem {
        Mem::at(Self::ABI.stack, offset as i32)
    }

    fn thread(offset: u32) -> Mem {
        Mem::at(Self::ABI.thread, offset as i32)
    }

    /// For one-pass code: [`Self::offset`] is final. Branches must reach at least `reach` bytes.
    fn for_baseline(capacity: usize, reach: u32) -> Self;
    /// It may shorten branches when it finishes, so positions must be labels. An address is one word of the code.
    fn for_optimizer(reach: u32) -> Self;
    /// Fails if a branch falls short, with the reach to ask for when the code is written again.
    fn complete(self) -> Result<Assembled, u32>;

    fn offset(&self) -> u32;
    fn label(&mut self) -> Label;
    fn bind(&mut self, label: Label);
    /// A new label, bound here.
    fn mark(&mut self) -> Label;
    /// Pads with no-ops to a multiple of `boundary`, unless that takes more than `most` bytes.
    fn align(&mut self, boundary: u32, most: u32);
    fn data(&mut self, bytes: &[u8]);
    /// A jump table's entry: the `i32` distance from `table` to `target`.
    fn table_entry(&mut self, table: Label, target: Label);
    fn breakpoint(&mut self);

    fn jump(&mut self, target: Label);
    fn jump_if(&mut self, flag: Self::Flag, target: Label);
    fn skip_if(&mut self, flag: Self::Flag) -> Skip;
    /// Makes the skip end here.
    fn land(&mut self, skip: Skip);
    /// To entry `index`, whose upper half is zero, of a table of [`Self::table_entry`]s. Uses the scratch registers.
    fn jump_through_table(&mut self, table: Label, index: Register);

    /// Sets all 64 bits, and keeps the flags.
    fn mov_immediate(&mut self, to: Register, value: i64);
    /// Clears a register of either kind. May change the flags.
    fn zero(&mut self, register: Register);
    /// Reads into a register of either kind, extending a small integer to 32 bits and clearing the upper half. A
    /// register operand must be of the destination's kind.
    fn load_scalar(&mut self, scalar: Scalar, to: Register, from: impl Into<Rm>);
    /// Writes from a register of either kind.
    fn store_scalar(&mut self, scalar: Scalar, to: Mem, from: Register);
    /// The value is truncated or sign-extended to the width.
    fn store_immediate(&mut self, width: Width, to: Mem, value: i32);
    /// From 32 bits to 64.
    fn widen_signed(&mut self, to: Register, from: impl Into<Rm>);
    fn lea(&mut self, width: Width, to: Register, address: Mem);
    /// A label for the instruction that makes the next access, which need not be the next instruction.
    fn mark_access(&mut self) -> Label {
        self.mark()
    }
    /// Reads a byte, to fault if it is in the null page or a guard page. May change the flags.
    fn touch_at(&mut self, place: Mem);

    fn load_word(&mut self, to: Register, from: impl Into<Rm>) {
        self.load_scalar(Scalar::I64, to, from);
    }

    fn store_word(&mut self, to: Mem, from: Register) {
        self.store_scalar(Scalar::I64, to, from);
    }

    // Where the processor keeps the order of loads and that of stores, these three need no more than their defaults.

    /// No later access is made before it. The scalar is aligned, and no vector.
    fn load_acquire(&mut self, scalar: Scalar, to: Register, from: Mem) {
        self.load_scalar(scalar, to, from);
    }
    /// No earlier access is made after it. Likewise.
    fn store_release(&mut self, scalar: Scalar, to: Mem, from: Register) {
        self.store_scalar(scalar, to, from);
    }
    /// Keeps all accesses on their sides, but that a load may still be made ahead of a store.
    fn release_fence(&mut self) {}
    /// Keeps all accesses on their sides.
    fn fence(&mut self);

    /// These three may change the flags.
    fn add_immediate(&mut self, width: Width, to: Register, value: i32);
    fn and_immediate(&mut self, width: Width, to: Register, value: i32);
    fn multiply_by(&mut self, width: Width, to: Register, from: Register, factor: i32);
    /// Adds to a word, and holds unless that leaves zero.
    fn step_towards_zero(&mut self, word: Register, step: i32) -> Self::Flag;
    fn compare(&mut self, condition: Condition, width: Width, left: Register, right: impl Into<Rm>) -> Self::Flag;
    fn compare_immediate(&mut self, condition: Condition, width: Width, left: Register, right: i32) -> Self::Flag;
    /// Holds if the word is zero.
    fn test_null(&mut self, word: Register) -> Self::Flag;
    /// Sets the whole register to one or zero.
    fn set(&mut self, flag: Self::Flag, to: Register);
    fn replace_if(&mut self, flag: Self::Flag, width: Width, to: Register, from: Register);

    /// These two round as `Conversion` says, and use the scratch registers.
    fn float_to_integer(&mut self, width: Width, unsigned: bool, to: Register, precision: Precision, from: Register);
    fn integer_to_float(&mut self, precision: Precision, to: Register, width: Width, unsigned: bool, from: Register);
    /// To the other precision.
    fn float_to_float(&mut self, from_precision: Precision, to: Register, from: Register);
    /// Between the two kinds of register.
    fn move_bits(&mut self, width: Width, to: Register, from: Register);

    /// Saves the caller's frame pointer, and points the register at it.
    fn enter_frame(&mut self);
    /// Lowers the stack pointer, touching each whole page on the way. Changes the scratch register.
    fn reserve_stack(&mut self, bytes: u32);
    /// A promise that from here on, the stack pointer is this far below the frame pointer wherever the frame is used.
    fn fix_frame_size(&mut self, _: u32) {}
    /// `localloc`: the block is 16-aligned, above the `outgoing_bytes` at the stack pointer, and null if `size` is zero.
    /// The two registers may be the same. Too large a size meets the guard page. Uses the scratch registers.
    fn stack_allocate(&mut self, to: Register, size: Register, zeroed: bool, outgoing_bytes: u32);
    /// Undoes [`Self::enter_frame`], wherever the stack pointer is.
    fn leave(&mut self);
    fn ret(&mut self);

    fn call_label(&mut self, target: Label);
    fn call_stub(&mut self, stub: Stub);
    fn jump_to_stub(&mut self, stub: Stub);
    /// Calls the cell whose address is in the cell register.
    fn call_cell(&mut self);
    fn jump_to_cell(&mut self);
    /// Comes before either kind of call to C, with how many registers hold floats. Changes the spare register.
    fn count_float_arguments(&mut self, _: u8) {}
    /// Calls the C function in the cell register.
    fn call_function(&mut self);
    /// The same, by the protocol of `ExitRecord`, whose place is `record`. The caller binds the label at once, as the
    /// return address, and goes on with [`Self::return_from_native`]. `shown` are the callee-saved registers that a
    /// stack walk may ask for.
    fn call_native(&mut self, record: Mem, shown: &[Register]) -> Label;
    /// Keeps the result registers.
    fn return_from_native(&mut self, record: Mem, shown: &[Register]);

    fn call_helper(&mut self, helper: Helper) {
        self.load_word(Self::CELL, Self::thread(helper.offset()));
        self.call_cell();
    }

    /// Throws. The call is the last instruction, so its return address is the position after this.
    fn trap(&mut self, trap: Trap) {
        self.mov_immediate(Self::CELL, trap as i64);
        self.call_stub(Stub::Trap);
    }

    /// Holds if the thread must stop.
    fn test_poll(&mut self) -> Self::Flag;
    /// Holds if `pointer` is within as many bytes of the heap's start as the thread's context has at `size`. Changes
    /// the cell register.
    fn test_heap_range(&mut self, pointer: Register, size: u32) -> Self::Flag;

    /// Holds if `pointer` is into the young generation.
    fn test_young(&mut self, pointer: Register) -> Self::Flag {
        self.test_heap_range(pointer, thread::YOUNG_SIZE)
    }

    /// The same, for a value whose store the collector may need to know of.
    fn test_watched(&mut self, value: Register) -> Self::Flag {
        self.test_heap_range(value, thread::WATCHED_SIZE)
    }
}

/// Where an exit record at `record` keeps each of the callee-saved registers that are `shown`.
pub fn saved_in_record<A: MacroAssembler>(record: Mem, shown: &[Register]) -> impl Iterator<Item = (Mem, Register)> {
    let places = (0..).step_by(8).map(move |offset| record.offset(offset));
    places.zip(A::ABI.callee_saved.iter().copied()).filter(|(_, register)| shown.contains(register))
}
