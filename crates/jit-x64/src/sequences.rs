//! Sequences of several instructions that both tiers need.
//!
//! Unless one says otherwise, it changes the flags, `r10` and `r11`, which must not be its operands,
//! and no other register but its destination.

use std::mem::offset_of;

use cilica_abi::cell;
use cilica_abi::convention::{CALLEE_SAVED, CELL, SCRATCH};
use cilica_abi::thread::{self, ExitRecord, Helper, Stub, Trap};
use cilica_jit_api::slot_ir::Condition;

use crate::Width::{W8, W32, W64};
use crate::{Alu, Assembler, Flag, FloatOp, Label, Mem, Precision, Register, Shift, Unary, Width};

/// The stack must be touched at least this often on the way down, to meet its guard page.
pub const PAGE_SIZE: u32 = 4096;

const RSP: Register = Register::RSP;

/// How to read a comparison's result from the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Flag(Flag),
    OrderedAndEqual,
    UnorderedOrNotEqual,
}

impl Test {
    pub const fn negated(self) -> Self {
        match self {
            Self::Flag(flag) => Self::Flag(flag.negated()),
            Self::OrderedAndEqual => Self::UnorderedOrNotEqual,
            Self::UnorderedOrNotEqual => Self::OrderedAndEqual,
        }
    }
}

fn saved_registers(record: Mem, shown: &[Register]) -> impl Iterator<Item = (Mem, Register)> {
    let offsets = (offset_of!(ExitRecord, callee_saved) as i32..).step_by(8);
    offsets.map(move |offset| record.offset(offset)).zip(CALLEE_SAVED).filter(|(_, register)| shown.contains(register))
}

impl Assembler {
    /// Changes only the flags.
    pub fn compare_floats(
        &mut self,
        condition: Condition,
        precision: Precision,
        left: Register,
        right: Register,
    ) -> Test {
        // Unordered operands read as "below and equal", so each condition picks the order that suits it.
        let (test, left, right) = match condition {
            Condition::Equal => (Test::OrderedAndEqual, left, right),
            Condition::NotEqual => (Test::UnorderedOrNotEqual, left, right),
            Condition::Greater => (Test::Flag(Flag::Above), left, right),
            Condition::GreaterOrEqual => (Test::Flag(Flag::AboveOrEqual), left, right),
            Condition::Less => (Test::Flag(Flag::Above), right, left),
            Condition::LessOrEqual => (Test::Flag(Flag::AboveOrEqual), right, left),
            Condition::Below => (Test::Flag(Flag::Below), left, right),
            Condition::BelowOrEqual => (Test::Flag(Flag::BelowOrEqual), left, right),
            Condition::Above => (Test::Flag(Flag::Below), right, left),
            Condition::AboveOrEqual => (Test::Flag(Flag::BelowOrEqual), right, left),
        };
        self.compare_unordered(precision, left, right);
        test
    }

    /// Changes nothing.
    pub fn jump_if_test(&mut self, test: Test, target: Label) {
        match test {
            Test::Flag(flag) => self.jump_if(flag, target),
            Test::OrderedAndEqual => {
                let unordered = self.skip_if(Flag::Parity);
                self.jump_if(Flag::Equal, target);
                self.land(unordered);
            }
            Test::UnorderedOrNotEqual => {
                self.jump_if(Flag::Parity, target);
                self.jump_if(Flag::NotEqual, target);
            }
        }
    }

    /// One flag that says the same as the test.
    pub fn single_flag(&mut self, test: Test) -> Flag {
        if let Test::Flag(flag) = test {
            return flag;
        }
        self.set_if(Flag::Parity, SCRATCH);
        self.set_if(Flag::NotEqual, CELL);
        self.alu(Alu::Or, W8, SCRATCH, CELL);
        if test == Test::OrderedAndEqual { Flag::Equal } else { Flag::NotEqual }
    }

    /// Sets the whole register to one or zero.
    pub fn set_test(&mut self, test: Test, to: Register) {
        let flag = self.single_flag(test);
        self.set_if(flag, to);
        self.zero_extend(to, W8, to);
    }

    /// Towards zero, saturating; NaN gives zero.
    pub fn float_to_integer(
        &mut self,
        width: Width,
        unsigned: bool,
        to: Register,
        precision: Precision,
        from: Register,
    ) {
        let exact = if !unsigned {
            self.truncate_float(width, to, precision, from);
            // Only the lowest integer overflows when one is taken from it.
            self.alu_immediate(Alu::Compare, width, to, 1);
            self.skip_if(Flag::NoOverflow)
        } else if width == W32 {
            self.truncate_float(W64, to, precision, from);
            self.mov(W32, SCRATCH, to);
            self.alu(Alu::Compare, W64, SCRATCH, to);
            self.skip_if(Flag::Equal)
        } else {
            self.truncate_float(W64, to, precision, from);
            self.test(W64, to, to);
            self.skip_if(Flag::NoSign)
        };
        self.float_to_bits(precision.width(), SCRATCH, from);
        let top_half = (unsigned && width == W64).then(|| {
            // From 2^63 up to 2^64, the integer is the significand, shifted.
            let (fraction_bits, bias) = if precision == Precision::Single { (23, 127) } else { (52, 1023) };
            self.mov(W64, to, SCRATCH);
            self.shift_immediate(Shift::Left, W64, to, 63 - fraction_bits);
            self.bit_set(W64, to, 63);
            self.mov(W64, CELL, SCRATCH);
            self.shift_immediate(Shift::RightUnsigned, W64, CELL, fraction_bits);
            self.alu_immediate(Alu::Compare, W32, CELL, bias + 63);
            self.skip_if(Flag::Equal)
        });
        // All ones if the value is positive, and zero if negative.
        self.alu(Alu::Add, precision.width(), SCRATCH, SCRATCH);
        self.alu(Alu::SubtractWithBorrow, W64, SCRATCH, SCRATCH);
        self.unary(Unary::Not, W64, SCRATCH);
        if unsigned {
            self.mov(width, to, SCRATCH);
        } else {
            self.alu(Alu::Xor, width, to, SCRATCH);
        }
        self.compare_unordered(precision, from, from);
        let number = self.skip_if(Flag::NoParity);
        self.zero(to);
        for skip in [Some(exact), top_half, Some(number)].into_iter().flatten() {
            self.land(skip);
        }
    }

    /// Correctly rounded.
    pub fn integer_to_float(
        &mut self,
        precision: Precision,
        to: Register,
        width: Width,
        unsigned: bool,
        from: Register,
    ) {
        if !unsigned {
            return self.signed_to_float(precision, to, width, from);
        }
        if width == W32 {
            self.mov(W32, SCRATCH, from);
            return self.signed_to_float(precision, to, W64, SCRATCH);
        }
        self.signed_to_float(precision, to, W64, from);
        self.test(W64, from, from);
        let done = self.skip_if(Flag::NoSign);
        // Halve it, keeping the lost bit so that a tie is still told from a value just above one.
        self.mov(W64, SCRATCH, from);
        self.shift_immediate(Shift::RightUnsigned, W64, SCRATCH, 1);
        self.mov(W32, CELL, from);
        self.alu_immediate(Alu::And, W32, CELL, 1);
        self.alu(Alu::Or, W64, SCRATCH, CELL);
        self.signed_to_float(precision, to, W64, SCRATCH);
        self.float(FloatOp::Add, precision, to, to, to);
        self.land(done);
    }

    /// Returns the flag that is set if `pointer` is into the young generation. Changes only `r10`.
    pub fn test_young(&mut self, pointer: Register) -> Flag {
        self.test_heap_range(pointer, thread::YOUNG_SIZE)
    }

    /// The same, for a value whose store the collector may need to know of.
    pub fn test_watched(&mut self, value: Register) -> Flag {
        self.test_heap_range(value, thread::WATCHED_SIZE)
    }

    fn test_heap_range(&mut self, pointer: Register, size: u32) -> Flag {
        self.mov(W64, CELL, pointer);
        self.alu(Alu::Subtract, W64, CELL, Mem::thread(thread::YOUNG_START));
        self.alu(Alu::Compare, W64, CELL, Mem::thread(size));
        Flag::Below
    }

    /// The rest of the write barrier, once the value stored at `place` is known to be watched.
    pub fn log_watched_store(&mut self, place: Mem) {
        self.lea(W64, SCRATCH, place);
        let young = self.test_young(SCRATCH);
        let done = self.skip_if(young);
        self.call_stub(Stub::WriteBarrier);
        self.land(done);
    }

    /// Follows a store of the reference `value` at `place`.
    pub fn write_barrier(&mut self, place: Mem, value: Register) {
        let watched = self.test_watched(value);
        let done = self.skip_if(watched.negated());
        self.log_watched_store(place);
        self.land(done);
    }

    pub fn call_stub(&mut self, stub: Stub) {
        self.call(Mem::thread(stub.offset()));
    }

    /// Calls the cell whose address is in `r10`.
    pub fn call_cell(&mut self) {
        self.call(Mem::at(CELL, cell::CODE as i32));
    }

    pub fn call_helper(&mut self, helper: Helper) {
        self.mov(W64, CELL, Mem::thread(helper.offset()));
        self.call_cell();
    }

    /// Calls the C function in `r10` by the protocol of [`ExitRecord`], whose place is `record`. Keeps
    /// the argument registers and `rax` until then. The caller binds the label at once, as the return
    /// address, and goes on with [`Self::return_from_native`]. `shown` are the callee-saved registers
    /// that a stack walk may ask for.
    pub fn call_native(&mut self, record: Mem, shown: &[Register]) -> Label {
        let field = |offset: usize| record.offset(offset as i32);
        for (place, register) in saved_registers(record, shown) {
            self.store(W64, place, register);
        }
        self.store_immediate(W64, field(offset_of!(ExitRecord, all_registers)), 0);
        self.store(W64, field(offset_of!(ExitRecord, stack_pointer)), RSP);
        self.store(W64, field(offset_of!(ExitRecord, frame_pointer)), Register::RBP);
        let returned = self.label();
        self.lea(W64, SCRATCH, Mem::label(returned));
        self.store(W64, field(offset_of!(ExitRecord, pc)), SCRATCH);
        self.lea(W64, SCRATCH, record);
        self.store(W64, Mem::thread(thread::EXIT), SCRATCH);
        self.store_immediate(W32, Mem::thread(thread::MODE), thread::MODE_NATIVE as i32);
        self.call(CELL);
        returned
    }

    /// Keeps the result registers.
    pub fn return_from_native(&mut self, record: Mem, shown: &[Register]) {
        self.store_immediate(W32, Mem::thread(thread::MODE), thread::MODE_MANAGED as i32);
        let stop = self.test_poll();
        let done = self.skip_if(stop.negated());
        self.call_stub(Stub::NativeReturn);
        self.land(done);
        for (place, register) in saved_registers(record, shown) {
            self.mov(W64, register, place);
        }
    }

    /// Throws. The call is the last instruction, so its return address is the position after this.
    pub fn trap(&mut self, trap: Trap) {
        self.mov_immediate(CELL, trap as i64);
        self.call_stub(Stub::Trap);
    }

    /// Returns the flag that is set if the thread must stop. Changes only the flags.
    pub fn test_poll(&mut self) -> Flag {
        self.alu_immediate(Alu::Compare, W32, Mem::thread(thread::POLL), 0);
        Flag::NotEqual
    }

    /// `push rbp; mov rbp, rsp`.
    pub fn enter_frame(&mut self) {
        self.push(Register::RBP);
        self.mov(W64, Register::RBP, RSP);
    }

    /// Lowers the stack pointer, touching each whole page on the way. Keeps `r10`.
    pub fn reserve_stack(&mut self, bytes: u32) {
        let rest = bytes % PAGE_SIZE;
        if bytes >= PAGE_SIZE {
            self.lea(W64, SCRATCH, Mem::at(RSP, -((bytes - rest) as i32)));
            let next_page = self.mark();
            self.descend_page();
            self.alu(Alu::Compare, W64, RSP, SCRATCH);
            self.jump_if(Flag::NotEqual, next_page);
        }
        if rest > 0 {
            self.alu_immediate(Alu::Subtract, W64, RSP, rest as i32);
        }
    }

    /// `localloc`: the block is 16-aligned, above the `outgoing_bytes` at the stack pointer, and null
    /// if `size` is zero. The two registers may be the same. Too large a size meets the guard page.
    pub fn stack_allocate(&mut self, to: Register, size: Register, zeroed: bool, outgoing_bytes: u32) {
        self.mov(W64, to, size);
        self.test(W64, to, to);
        let empty = self.skip_if(Flag::Equal);
        self.lea(W64, SCRATCH, Mem::at(to, -1));
        if outgoing_bytes > 0 {
            self.alu_immediate(Alu::Add, W64, RSP, outgoing_bytes as i32);
        }
        // The scratch register holds one less than the bytes still wanted, which cannot overflow.
        let again = self.mark();
        if zeroed {
            self.push_immediate(0);
            self.push_immediate(0);
            self.alu_immediate(Alu::Subtract, W64, SCRATCH, 16);
            self.jump_if(Flag::AboveOrEqual, again);
        } else {
            self.alu_immediate(Alu::Compare, W64, SCRATCH, PAGE_SIZE as i32);
            let last_page = self.skip_if(Flag::Below);
            self.descend_page();
            self.alu_immediate(Alu::Subtract, W64, SCRATCH, PAGE_SIZE as i32);
            self.jump(again);
            self.land(last_page);
            self.unary(Unary::Not, W64, SCRATCH);
            self.alu_immediate(Alu::And, W64, SCRATCH, -16);
            self.alu(Alu::Add, W64, RSP, SCRATCH);
            self.touch(RSP);
        }
        self.mov(W64, to, RSP);
        self.reserve_stack(outgoing_bytes);
        self.land(empty);
    }

    /// Reads a byte at the pointer, to fault if that is null or in a guard page. Changes only the flags.
    pub fn touch(&mut self, pointer: Register) {
        self.alu_to_memory(Alu::Compare, W8, Mem::at(pointer, 0), Register::RAX);
    }

    /// Jumps to entry `index`, whose upper half is zero, of a table of [`Self::table_entry`]s.
    pub fn jump_through_table(&mut self, table: Label, index: Register) {
        self.lea(W64, SCRATCH, Mem::label(table));
        self.sign_extend(W64, CELL, W32, Mem::indexed(SCRATCH, index, 4, 0));
        self.alu(Alu::Add, W64, SCRATCH, CELL);
        self.jump_to(SCRATCH);
    }

    fn descend_page(&mut self) {
        self.alu_immediate(Alu::Subtract, W64, RSP, PAGE_SIZE as i32);
        self.touch(RSP);
    }
}
