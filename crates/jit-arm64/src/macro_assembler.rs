//! What the compilers ask of every target, in arm64's instructions.

use std::mem::offset_of;

use cilica_abi::cell;
use cilica_abi::convention::arm64::{ABI, CALLEE_SAVED, CELL, FRAME, LINK, SCRATCH, STACK};
use cilica_abi::convention::{Abi, Register};
use cilica_abi::thread::{self, ExitRecord, Stub};
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{BinaryOp, Condition};
use cilica_jit_machine::Width::{self, W32, W64};
use cilica_jit_machine::{
    Assembled, LABEL_BASE, Label, MacroAssembler, Mem, PAGE_SIZE, Precision, Rm, Skip, Verdict, saved_in_record,
};

use crate::assembler::{B, BL, Field};
use crate::float::ftype;
use crate::integer::{ADD, SETS_FLAGS, SUB};
use crate::memory::{PAIR_AFTER_STEP, PAIR_BEFORE_STEP, transfer};
use crate::{ADDRESS, Assembler, Code, Flag, Operand, VALUE, ZERO, d, m, n, sf};

type Record = ExitRecord<{ CALLEE_SAVED.len() }>;

const BR: u32 = 0xD61F_0000;
const BLR: u32 = 0xD63F_0000;
const DMB_ISH: u32 = 0xD503_3BBF;

impl MacroAssembler for Assembler {
    const ABI: Abi = ABI;

    type Flag = Flag;

    fn for_baseline(capacity: usize, reach: u32) -> Self {
        Self::new(capacity, reach, false)
    }

    fn for_optimizer(reach: u32) -> Self {
        Self::new(1024, reach, true)
    }

    fn complete(self) -> Result<Assembled, u32> {
        self.finish()
    }

    #[inline]
    fn offset(&self) -> u32 {
        self.position()
    }

    fn label(&mut self) -> Label {
        self.new_label()
    }

    fn bind(&mut self, label: Label) {
        self.place_label(label);
    }

    fn mark(&mut self) -> Label {
        let label = self.label();
        self.bind(label);
        label
    }

    fn mark_access(&mut self) -> Label {
        let label = self.label();
        *self.access_label.insert(label)
    }

    fn align(&mut self, boundary: u32, most: u32) {
        self.pad(boundary, most);
    }

    fn data(&mut self, bytes: &[u8]) {
        self.append(bytes);
    }

    fn table_entry(&mut self, table: Label, target: Label) {
        self.put_relative(0, Field::From(table), target);
    }

    fn breakpoint(&mut self) {
        self.put(0xD420_0000);
    }

    fn jump(&mut self, target: Label) {
        self.put_relative(B, Field::LONG, target);
    }

    fn jump_if(&mut self, flag: Flag, target: Label) {
        self.branch_if(flag, target);
    }

    fn skip_if(&mut self, flag: Flag) -> Skip {
        self.start_skip(flag)
    }

    fn land(&mut self, skip: Skip) {
        self.end_skip(skip);
    }

    fn jump_through_table(&mut self, table: Label, index: Register) {
        self.address_of(SCRATCH, table);
        self.widen_signed(CELL, Mem::indexed(SCRATCH, index, 4, 0));
        self.arithmetic(ADD, W64, SCRATCH, SCRATCH, CELL.into());
        self.put(BR | n(SCRATCH));
    }

    fn mov_immediate(&mut self, to: Register, value: i64) {
        self.constant(to, value);
    }

    fn zero(&mut self, register: Register) {
        const MOVI: u32 = 0x6F00_E400;
        if register.is_float() { self.put(MOVI | d(register)) } else { self.constant(register, 0) }
    }

    #[inline]
    fn load_scalar(&mut self, scalar: Scalar, to: Register, from: impl Into<Rm>) {
        const ORR_VECTORS: u32 = 0x4EA0_1C00;
        match from.into() {
            Rm::Mem(from) => self.load(scalar, to, from),
            Rm::Register(from) if !to.is_float() => self.extend(scalar, to, from),
            Rm::Register(from) if from == to => {}
            Rm::Register(from) => self.put(ORR_VECTORS | m(from) | n(from) | d(to)),
        }
    }

    fn store_scalar(&mut self, scalar: Scalar, to: Mem, from: Register) {
        let to = self.addressing(scalar, to);
        self.move_data(transfer(scalar, from, false), to);
    }

    fn store_immediate(&mut self, width: Width, to: Mem, value: i32) {
        let to = self.addressing(width.unsigned(), to);
        if value != 0 {
            self.constant(VALUE, value.into());
        }
        self.move_data(transfer(width.unsigned(), if value == 0 { ZERO } else { VALUE }, false), to);
    }

    fn widen_signed(&mut self, to: Register, from: impl Into<Rm>) {
        const LDRSW: u32 = 0x8080_0000;
        match from.into() {
            Rm::Register(from) => self.extend_word(to, from),
            Rm::Mem(from) => {
                let from = self.addressing(Scalar::I32, from);
                self.move_data(LDRSW | d(to), from);
            }
        }
    }

    fn lea(&mut self, width: Width, to: Register, address: Mem) {
        if address.base == LABEL_BASE {
            self.address_of(to, Label(address.displacement as u32));
        } else {
            self.sum(width, to, address);
        }
    }

    fn touch_at(&mut self, place: Mem) {
        self.load(Scalar::U8, ZERO, place);
    }

    fn load_acquire(&mut self, scalar: Scalar, to: Register, from: Mem) {
        self.acquire(scalar, to, from);
    }

    fn store_release(&mut self, scalar: Scalar, to: Mem, from: Register) {
        self.release(scalar, to, from);
    }

    fn release_fence(&mut self) {
        self.fence();
    }

    fn fence(&mut self) {
        self.put(DMB_ISH);
    }

    fn add_immediate(&mut self, width: Width, to: Register, value: i32) {
        self.arithmetic(ADD, width, to, to, immediate(value));
    }

    fn and_immediate(&mut self, width: Width, to: Register, value: i32) {
        self.binary(BinaryOp::And, width, to, to, immediate(value));
    }

    fn multiply_by(&mut self, width: Width, to: Register, from: Register, factor: i32) {
        self.binary(BinaryOp::Multiply, width, to, from, immediate(factor));
    }

    fn step_towards_zero(&mut self, word: Register, step: i32) -> Flag {
        self.add_immediate(W64, word, step);
        self.test_null(word).negated()
    }

    fn compare(&mut self, condition: Condition, width: Width, left: Register, right: impl Into<Rm>) -> Flag {
        let right = match right.into() {
            Rm::Register(right) => right,
            Rm::Mem(place) => {
                self.load(width.unsigned(), VALUE, place);
                VALUE
            }
        };
        self.compare_with(condition, width, left, right.into())
    }

    fn compare_immediate(&mut self, condition: Condition, width: Width, left: Register, right: i32) -> Flag {
        self.compare_with(condition, width, left, immediate(right))
    }

    fn test_null(&mut self, word: Register) -> Flag {
        Flag::Zero { register: word, width: W64, is_zero: true }
    }

    fn set(&mut self, flag: Flag, to: Register) {
        const CSINC: u32 = 0x1A80_0400;
        let otherwise = self.code_of(flag.negated());
        self.put(CSINC | m(ZERO) | otherwise.0 << 12 | n(ZERO) | d(to));
    }

    fn replace_if(&mut self, flag: Flag, width: Width, to: Register, from: Register) {
        self.select(flag, width.unsigned(), to, from, to);
    }

    fn float_to_integer(&mut self, width: Width, unsigned: bool, to: Register, precision: Precision, from: Register) {
        self.put(0x1E38_0000 | sf(width) | ftype(precision) | u32::from(unsigned) << 16 | n(from) | d(to));
    }

    fn integer_to_float(&mut self, precision: Precision, to: Register, width: Width, unsigned: bool, from: Register) {
        self.put(0x1E22_0000 | sf(width) | ftype(precision) | u32::from(unsigned) << 16 | n(from) | d(to));
    }

    fn float_to_float(&mut self, from_precision: Precision, to: Register, from: Register) {
        let widens = u32::from(from_precision == Precision::Single);
        self.put(0x1E22_4000 | ftype(from_precision) | widens << 15 | n(from) | d(to));
    }

    fn move_bits(&mut self, width: Width, to: Register, from: Register) {
        self.put(0x1E26_0000 | sf(width) | sf(width) >> 9 | u32::from(to.is_float()) << 16 | n(from) | d(to));
    }

    fn enter_frame(&mut self) {
        self.pair(PAIR_AFTER_STEP, false, [FRAME, LINK], Mem::at(STACK, -16));
        self.sum(W64, FRAME, Self::stack(0));
    }

    fn reserve_stack(&mut self, bytes: u32) {
        if bytes >= PAGE_SIZE {
            self.constant(SCRATCH, (bytes / PAGE_SIZE).into());
            let next_page = self.mark();
            self.descend_page();
            let has_more = self.step_towards_zero(SCRATCH, -1);
            self.jump_if(has_more, next_page);
        }
        self.sum(W64, STACK, Mem::at(STACK, -((bytes % PAGE_SIZE) as i32)));
    }

    fn fix_frame_size(&mut self, bytes: u32) {
        self.frame_size = Some(bytes);
    }

    fn stack_allocate(&mut self, to: Register, size: Register, zeroed: bool, outgoing_bytes: u32) {
        self.load_word(to, size);
        let is_empty = self.test_null(to);
        let empty = self.skip_if(is_empty);
        self.sum(W64, SCRATCH, Mem::at(to, -1));
        self.sum(W64, STACK, Self::stack(outgoing_bytes));
        // The scratch register holds one less than the bytes still wanted, which cannot overflow.
        let again = self.mark();
        if zeroed {
            self.pair(PAIR_AFTER_STEP, false, [ZERO, ZERO], Mem::at(STACK, -16));
            self.arithmetic(SUB | SETS_FLAGS, W64, SCRATCH, SCRATCH, immediate(16));
            self.jump_if(Flag::Set(Code::HS), again);
        } else {
            let is_last = self.compare_immediate(Condition::Below, W64, SCRATCH, PAGE_SIZE as i32);
            let last_page = self.skip_if(is_last);
            self.descend_page();
            self.add_immediate(W64, SCRATCH, -(PAGE_SIZE as i32));
            self.jump(again);
            self.land(last_page);
            self.add_immediate(W64, SCRATCH, 16);
            self.and_immediate(W64, SCRATCH, -16);
            self.arithmetic(SUB, W64, STACK, STACK, SCRATCH.into());
            self.touch_at(Self::stack(0));
        }
        self.sum(W64, to, Self::stack(0));
        self.reserve_stack(outgoing_bytes);
        self.land(empty);
    }

    fn leave(&mut self) {
        if self.frame_size != Some(0) {
            self.sum(W64, STACK, Self::frame(0));
        }
        self.pair(PAIR_BEFORE_STEP, true, [FRAME, LINK], Self::stack(16));
    }

    fn ret(&mut self) {
        self.put(0xD65F_0000 | n(LINK));
    }

    fn call_label(&mut self, target: Label) {
        self.put_relative(BL, Field::LONG, target);
    }

    fn call_stub(&mut self, stub: Stub) {
        self.load_word(ADDRESS, Self::thread(stub.offset()));
        self.put(BLR | n(ADDRESS));
    }

    fn jump_to_stub(&mut self, stub: Stub) {
        self.load_word(ADDRESS, Self::thread(stub.offset()));
        self.put(BR | n(ADDRESS));
    }

    fn call_cell(&mut self) {
        self.acquire_code();
        self.put(BLR | n(ADDRESS));
    }

    fn jump_to_cell(&mut self) {
        self.acquire_code();
        self.put(BR | n(ADDRESS));
    }

    fn call_function(&mut self) {
        self.put(BLR | n(CELL));
    }

    fn call_native(&mut self, record: Mem, shown: &[Register]) -> Label {
        let field = |offset: usize| record.offset(offset as i32);
        let (returned, pc) = (self.label(), LINK);
        self.move_words(false, saved_in_record::<Self>(record, shown));
        self.sum(W64, SCRATCH, Self::stack(0));
        // The distance is short in a method of any size.
        self.put_relative(0x1000_0000 | d(pc), Field::USUAL, returned);
        let fields = [
            (field(offset_of!(Record, all_registers)), ZERO),
            (field(offset_of!(Record, stack_pointer)), SCRATCH),
            (field(offset_of!(Record, frame_pointer)), FRAME),
            (field(offset_of!(Record, pc)), pc),
        ];
        self.move_words(false, fields.into_iter());
        self.sum(W64, SCRATCH, record);
        self.store_word(Self::thread(thread::EXIT), SCRATCH);
        // A collector that sees the mode must see the record, and all that the thread has written to the heap.
        self.constant(SCRATCH, thread::MODE_NATIVE.into());
        self.release(Scalar::I32, Self::thread(thread::MODE), SCRATCH);
        self.call_function();
        returned
    }

    fn return_from_native(&mut self, record: Mem, shown: &[Register]) {
        self.store_immediate(W32, Self::thread(thread::MODE), thread::MODE_MANAGED as i32);
        // A collection may just have ended, and what it moved must not be read before the word that says so.
        self.acquire(Scalar::I32, ADDRESS, Self::thread(thread::POLL));
        let done = self.skip_if(Flag::Zero { register: ADDRESS, width: W32, is_zero: true });
        self.call_stub(Stub::NativeReturn);
        self.land(done);
        self.move_words(true, saved_in_record::<Self>(record, shown));
    }

    fn test_poll(&mut self) -> Flag {
        self.load(Scalar::I32, ADDRESS, Self::thread(thread::POLL));
        Flag::Zero { register: ADDRESS, width: W32, is_zero: false }
    }

    fn test_heap_range(&mut self, pointer: Register, size: u32) -> Flag {
        self.move_words(true, [(Self::thread(thread::YOUNG_START), CELL), (Self::thread(size), VALUE)].into_iter());
        self.arithmetic(SUB, W64, CELL, pointer, CELL.into());
        self.compare_with(Condition::Below, W64, CELL, VALUE.into())
    }
}

impl Assembler {
    /// The code reads the cell's data, which was stored first but is not reached through the code's address.
    fn acquire_code(&mut self) {
        self.acquire(Scalar::I64, ADDRESS, Mem::at(CELL, cell::CODE as i32));
    }

    fn descend_page(&mut self) {
        self.add_immediate(W64, STACK, -(PAGE_SIZE as i32));
        self.touch_at(Self::stack(0));
    }
}

fn immediate(value: i32) -> Operand {
    Operand::Immediate(value.into())
}
