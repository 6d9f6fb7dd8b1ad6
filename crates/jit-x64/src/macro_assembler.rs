//! What the compilers ask of every target, in x86-64's instructions.

use std::mem::offset_of;

use cilica_abi::cell;
use cilica_abi::convention::Abi;
use cilica_abi::convention::x64::{ABI, CALLEE_SAVED, CELL, SCRATCH};
use cilica_abi::thread::{self, ExitRecord, Stub};
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::Condition;
use cilica_jit_machine::{Assembled, MacroAssembler, PAGE_SIZE, Skip, Verdict, saved_in_record};

use crate::Width::{W8, W32, W64};
use crate::{Alu, Assembler, Flag, Label, Mem, Precision, Register, Rm, Test, Unary, Width};

type Record = ExitRecord<{ CALLEE_SAVED.len() }>;

const RSP: Register = Register::RSP;

impl Verdict for Flag {
    fn negated(self) -> Self {
        Flag::negated(self)
    }
}

impl Verdict for Test {
    fn negated(self) -> Self {
        Test::negated(self)
    }
}

/// The methods that the assembler has itself, under the same names.
macro_rules! its_own {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline]
        fn $name(&mut self, $($parameter: $type),*) $(-> $result)? {
            Assembler::$name(self, $($parameter),*)
        }
    )*};
}

impl MacroAssembler for Assembler {
    const ABI: Abi = ABI;

    type Flag = Flag;

    its_own! {
        fn label() -> Label;
        fn bind(label: Label);
        fn mark() -> Label;
        fn align(boundary: u32, most: u32);
        fn data(bytes: &[u8]);
        fn table_entry(table: Label, target: Label);
        fn breakpoint();
        fn jump(target: Label);
        fn jump_if(flag: Flag, target: Label);
        fn skip_if(flag: Flag) -> Skip;
        fn land(skip: Skip);
        fn mov_immediate(to: Register, value: i64);
        fn zero(register: Register);
        fn load_scalar(scalar: Scalar, to: Register, from: impl Into<Rm>);
        fn store_scalar(scalar: Scalar, to: Mem, from: Register);
        fn store_immediate(width: Width, to: Mem, value: i32);
        fn lea(width: Width, to: Register, address: Mem);
        fn fence();
        fn float_to_integer(width: Width, unsigned: bool, to: Register, precision: Precision, from: Register);
        fn integer_to_float(precision: Precision, to: Register, width: Width, unsigned: bool, from: Register);
        fn leave();
        fn ret();
        fn call_label(target: Label);
    }

    fn for_baseline(capacity: usize, _: u32) -> Self {
        Self::direct(capacity)
    }

    fn for_optimizer(_: u32) -> Self {
        Self::relaxing()
    }

    fn complete(self) -> Result<Assembled, u32> {
        Ok(self.finish())
    }

    #[inline]
    fn offset(&self) -> u32 {
        Assembler::offset(self)
    }

    #[inline]
    fn load_word(&mut self, to: Register, from: impl Into<Rm>) {
        self.mov(W64, to, from);
    }

    #[inline]
    fn store_word(&mut self, to: Mem, from: Register) {
        self.store(W64, to, from);
    }

    fn widen_signed(&mut self, to: Register, from: impl Into<Rm>) {
        self.sign_extend(W64, to, W32, from);
    }

    fn touch_at(&mut self, place: Mem) {
        self.alu_to_memory(Alu::Compare, W8, place, Register::RAX);
    }

    fn add_immediate(&mut self, width: Width, to: Register, value: i32) {
        self.alu_immediate(Alu::Add, width, to, value);
    }

    fn and_immediate(&mut self, width: Width, to: Register, value: i32) {
        self.alu_immediate(Alu::And, width, to, value);
    }

    fn multiply_by(&mut self, width: Width, to: Register, from: Register, factor: i32) {
        self.multiply_immediate(width, to, from, factor);
    }

    fn step_towards_zero(&mut self, word: Register, step: i32) -> Flag {
        self.alu_immediate(Alu::Add, W64, word, step);
        Flag::NotEqual
    }

    fn compare(&mut self, condition: Condition, width: Width, left: Register, right: impl Into<Rm>) -> Flag {
        self.alu(Alu::Compare, width, left, right);
        Flag::of(condition)
    }

    fn compare_immediate(&mut self, condition: Condition, width: Width, left: Register, right: i32) -> Flag {
        self.alu_immediate(Alu::Compare, width, left, right);
        Flag::of(condition)
    }

    #[inline]
    fn test_null(&mut self, word: Register) -> Flag {
        self.test(W64, word, word);
        Flag::Equal
    }

    fn set(&mut self, flag: Flag, to: Register) {
        self.set_test(Test::Flag(flag), to);
    }

    fn replace_if(&mut self, flag: Flag, width: Width, to: Register, from: Register) {
        self.move_if(flag, width, to, from);
    }

    fn float_to_float(&mut self, from_precision: Precision, to: Register, from: Register) {
        self.convert_float(from_precision, to, from);
    }

    fn move_bits(&mut self, width: Width, to: Register, from: Register) {
        if to.is_float() { self.bits_to_float(width, to, from) } else { self.float_to_bits(width, to, from) }
    }

    fn jump_to_stub(&mut self, stub: Stub) {
        self.jump_to(Self::thread(stub.offset()));
    }

    fn jump_to_cell(&mut self) {
        self.jump_to(Mem::at(CELL, cell::CODE as i32));
    }

    fn count_float_arguments(&mut self, count: u8) {
        self.mov_immediate(Register::RAX, count.into());
    }

    fn call_function(&mut self) {
        self.call(CELL);
    }

    fn test_heap_range(&mut self, pointer: Register, size: u32) -> Flag {
        self.mov(W64, CELL, pointer);
        self.alu(Alu::Subtract, W64, CELL, Self::thread(thread::YOUNG_START));
        self.alu(Alu::Compare, W64, CELL, Self::thread(size));
        Flag::Below
    }

    fn call_stub(&mut self, stub: Stub) {
        self.call(Self::thread(stub.offset()));
    }

    fn call_cell(&mut self) {
        self.call(Mem::at(CELL, cell::CODE as i32));
    }

    fn call_native(&mut self, record: Mem, shown: &[Register]) -> Label {
        let field = |offset: usize| record.offset(offset as i32);
        for (place, register) in saved_in_record::<Self>(record, shown) {
            self.store(W64, place, register);
        }
        self.store_immediate(W64, field(offset_of!(Record, all_registers)), 0);
        self.store(W64, field(offset_of!(Record, stack_pointer)), RSP);
        self.store(W64, field(offset_of!(Record, frame_pointer)), Register::RBP);
        let returned = self.label();
        self.lea(W64, SCRATCH, Mem::label(returned));
        self.store(W64, field(offset_of!(Record, pc)), SCRATCH);
        self.lea(W64, SCRATCH, record);
        self.store(W64, Self::thread(thread::EXIT), SCRATCH);
        self.store_immediate(W32, Self::thread(thread::MODE), thread::MODE_NATIVE as i32);
        self.call(CELL);
        returned
    }

    fn return_from_native(&mut self, record: Mem, shown: &[Register]) {
        self.store_immediate(W32, Self::thread(thread::MODE), thread::MODE_MANAGED as i32);
        let stop = self.test_poll();
        let done = self.skip_if(stop.negated());
        self.call_stub(Stub::NativeReturn);
        self.land(done);
        for (place, register) in saved_in_record::<Self>(record, shown) {
            self.mov(W64, register, place);
        }
    }

    fn test_poll(&mut self) -> Flag {
        self.alu_immediate(Alu::Compare, W32, Self::thread(thread::POLL), 0);
        Flag::NotEqual
    }

    fn enter_frame(&mut self) {
        self.push(Register::RBP);
        self.mov(W64, Register::RBP, RSP);
    }

    fn reserve_stack(&mut self, bytes: u32) {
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

    fn stack_allocate(&mut self, to: Register, size: Register, zeroed: bool, outgoing_bytes: u32) {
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
            self.touch_at(Self::stack(0));
        }
        self.mov(W64, to, RSP);
        self.reserve_stack(outgoing_bytes);
        self.land(empty);
    }

    fn jump_through_table(&mut self, table: Label, index: Register) {
        self.lea(W64, SCRATCH, Mem::label(table));
        self.sign_extend(W64, CELL, W32, Mem::indexed(SCRATCH, index, 4, 0));
        self.alu(Alu::Add, W64, SCRATCH, CELL);
        self.jump_to(SCRATCH);
    }
}

impl Assembler {
    fn descend_page(&mut self) {
        self.alu_immediate(Alu::Subtract, W64, RSP, PAGE_SIZE as i32);
        self.touch_at(Self::stack(0));
    }
}
