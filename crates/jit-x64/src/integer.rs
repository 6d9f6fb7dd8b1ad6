//! Integer and control instructions.

use cilica_abi::value::Scalar;
use cilica_jit_api::vector::Length;

use crate::Width::{W8, W16, W32, W64};
use crate::encoding::{Map, Prefix, UNUSED, Vex, byte_rex};
use crate::{Assembler, Flag, Mem, Register, Rm, Width};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Alu {
    Add,
    Or,
    AddWithCarry,
    SubtractWithBorrow,
    And,
    Subtract,
    Xor,
    Compare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shift {
    RotateLeft = 0,
    RotateRight = 1,
    Left = 4,
    RightUnsigned = 5,
    Right = 7,
}

/// The last four work on `rdx:rax` and the operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Increment,
    Decrement,
    Not,
    Negate,
    MultiplyUnsigned,
    Multiply,
    DivideUnsigned,
    Divide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BitCount {
    Ones = 0x0FB8,
    TrailingZeros = 0x0FBC,
    LeadingZeros = 0x0FBD,
}

const LOCK: u64 = 0xF0;

impl Assembler {
    #[inline]
    pub fn mov(&mut self, width: Width, to: Register, from: impl Into<Rm>) {
        self.paired(width, 0x8B, to, from.into());
    }

    #[inline]
    pub fn store(&mut self, width: Width, to: Mem, from: Register) {
        self.paired(width, 0x89, from, to.into());
    }

    /// The value is truncated or sign-extended to the width.
    pub fn store_immediate(&mut self, width: Width, to: Mem, value: i32) {
        self.with_immediate(width, 0xC7, 0, to.into(), value);
    }

    /// The shortest `mov` that sets all 64 bits. Unlike [`Self::zero`], it keeps the flags.
    pub fn mov_immediate(&mut self, to: Register, value: i64) {
        if u32::try_from(value).is_ok() {
            self.embedded(false, 0xB8, to);
            self.put(value as u64, 4);
        } else if let Ok(value) = i32::try_from(value) {
            self.with_immediate(W64, 0xC7, 0, to.into(), value);
        } else {
            self.embedded(true, 0xB8, to);
            self.put(value as u64, 8);
        }
    }

    /// Keeps the rest of the register.
    pub fn mov_low_byte(&mut self, to: Register, value: u8) {
        self.with_immediate(W8, 0xC7, 0, to.into(), value.into());
    }

    /// Clears a register of either kind. For an integer one, it changes the flags.
    pub fn zero(&mut self, register: Register) {
        if register.is_float() {
            self.bitwise(crate::Bitwise::Xor, register, register, register);
        } else {
            self.alu(Alu::Xor, W32, register, register);
        }
    }

    /// Reads a scalar into a register of either kind, extending a small integer to 32 bits. A
    /// register operand must be of the destination's kind.
    #[inline]
    pub fn load_scalar(&mut self, scalar: Scalar, to: Register, from: impl Into<Rm>) {
        let from = from.into();
        match scalar {
            _ if scalar.is_vector() => self.load_whole(Length::of(scalar), to, from),
            _ if to.is_float() => self.load_float(crate::Precision::of(scalar), to, from),
            Scalar::I8 | Scalar::I16 => self.sign_extend(W32, to, Width::of(scalar), from),
            Scalar::U8 | Scalar::U16 => self.zero_extend(to, Width::of(scalar), from),
            _ => self.mov(Width::of(scalar), to, from),
        }
    }

    /// Writes a scalar from a register of either kind.
    #[inline]
    pub fn store_scalar(&mut self, scalar: Scalar, to: Mem, from: Register) {
        if scalar.is_vector() {
            self.store_whole(Length::of(scalar), to, from);
        } else if from.is_float() {
            self.store_float(crate::Precision::of(scalar), to, from);
        } else {
            self.store(Width::of(scalar), to, from);
        }
    }

    /// To all 64 bits.
    pub fn zero_extend(&mut self, to: Register, from_width: Width, from: impl Into<Rm>) {
        let from = from.into();
        match from_width {
            W8 => self.legacy(W32, byte_rex(from), 0x0FB6, to.0, from, 0),
            W16 => self.paired(W32, 0x0FB7, to, from),
            W32 | W64 => self.mov(from_width, to, from),
        }
    }

    pub fn sign_extend(&mut self, width: Width, to: Register, from_width: Width, from: impl Into<Rm>) {
        let from = from.into();
        match (width, from_width) {
            (_, W8) => self.legacy(width, byte_rex(from), 0x0FBE, to.0, from, 0),
            (_, W16) => self.paired(width, 0x0FBF, to, from),
            (W64, W32) => self.paired(W64, 0x63, to, from),
            _ => self.mov(width, to, from),
        }
    }

    pub fn lea(&mut self, width: Width, to: Register, address: Mem) {
        self.paired(width, 0x8D, to, address.into());
    }

    pub fn alu(&mut self, op: Alu, width: Width, to: Register, from: impl Into<Rm>) {
        self.paired(width, (op as u16) << 3 | 3, to, from.into());
    }

    pub fn alu_to_memory(&mut self, op: Alu, width: Width, to: Mem, from: Register) {
        self.paired(width, (op as u16) << 3 | 1, from, to.into());
    }

    pub fn alu_immediate(&mut self, op: Alu, width: Width, to: impl Into<Rm>, value: i32) {
        if width != W8 && i8::try_from(value).is_ok() {
            self.extended(width, 0x83, op as u8, to.into(), 1);
            self.put(value as u64, 1);
        } else {
            self.with_immediate(width, 0x81, op as u8, to.into(), value);
        }
    }

    pub fn test(&mut self, width: Width, left: impl Into<Rm>, right: Register) {
        self.paired(width, 0x85, right, left.into());
    }

    pub fn test_immediate(&mut self, width: Width, left: impl Into<Rm>, mask: i32) {
        self.with_immediate(width, 0xF7, 0, left.into(), mask);
    }

    pub fn bit_set(&mut self, width: Width, bits: Register, number: u8) {
        self.extended(width, 0x0FBA, 5, bits.into(), 1);
        self.put(number.into(), 1);
    }

    pub fn unary(&mut self, op: Unary, width: Width, operand: impl Into<Rm>) {
        let opcode = if matches!(op, Unary::Increment | Unary::Decrement) { 0xFF } else { 0xF7 };
        self.extended(width, opcode, op as u8, operand.into(), 0);
    }

    pub fn multiply(&mut self, width: Width, to: Register, by: impl Into<Rm>) {
        self.paired(width, 0x0FAF, to, by.into());
    }

    /// On 32 or 64 bits.
    pub fn multiply_immediate(&mut self, width: Width, to: Register, from: impl Into<Rm>, by: i32) {
        let (opcode, bytes) = if i8::try_from(by).is_ok() { (0x6B, 1) } else { (0x69, 4) };
        self.legacy(width, 0, opcode, to.0, from.into(), bytes);
        self.put(by as u64, bytes);
    }

    /// `cdq` or `cqo`.
    pub fn sign_extend_into_rdx(&mut self, width: Width) {
        self.data(if width == W64 { &[0x48, 0x99] } else { &[0x99] });
    }

    /// `to = !inverted & other`.
    pub fn and_not(&mut self, width: Width, to: Register, inverted: Register, other: impl Into<Rm>) {
        self.vex(Vex::new(Prefix::None, Map::M0F38, 0xF2).sized(width), to, inverted, other.into(), 0);
    }

    /// `blsr`: `to = from & (from - 1)`.
    pub fn reset_lowest_bit(&mut self, width: Width, to: Register, from: impl Into<Rm>) {
        self.vex(Vex::new(Prefix::None, Map::M0F38, 0xF3).sized(width), Register(1), to, from.into(), 0);
    }

    pub fn shift_immediate(&mut self, op: Shift, width: Width, operand: impl Into<Rm>, count: u8) {
        if count == 1 {
            return self.extended(width, 0xD1, op as u8, operand.into(), 0);
        }
        self.extended(width, 0xC1, op as u8, operand.into(), 1);
        self.put(count.into(), 1);
    }

    pub fn shift_by_cl(&mut self, op: Shift, width: Width, operand: impl Into<Rm>) {
        self.extended(width, 0xD3, op as u8, operand.into(), 0);
    }

    /// `shlx`, `shrx` or `sarx`. Rotations have no such form.
    pub fn shift_by(&mut self, op: Shift, width: Width, to: Register, from: impl Into<Rm>, count: Register) {
        let prefix = match op {
            Shift::Left => Prefix::P66,
            Shift::Right => Prefix::PF3,
            Shift::RightUnsigned => Prefix::PF2,
            Shift::RotateLeft | Shift::RotateRight => panic!("a rotation's count must be in cl"),
        };
        self.vex(Vex::new(prefix, Map::M0F38, 0xF7).sized(width), to, count, from.into(), 0);
    }

    /// `rorx`.
    pub fn rotate_right(&mut self, width: Width, to: Register, from: impl Into<Rm>, count: u8) {
        self.vex(Vex::new(Prefix::PF2, Map::M0F3A, 0xF0).sized(width), to, UNUSED, from.into(), 1);
        self.put(count.into(), 1);
    }

    pub fn count_bits(&mut self, op: BitCount, width: Width, to: Register, from: impl Into<Rm>) {
        self.put(0xF3, 1);
        self.paired(width, op as u16, to, from.into());
    }

    /// On 32 or 64 bits.
    pub fn byte_swap(&mut self, width: Width, register: Register) {
        self.embedded(width == W64, 0x0FC8, register);
    }

    /// Writes only the low byte.
    pub fn set_if(&mut self, flag: Flag, to: impl Into<Rm>) {
        let to = to.into();
        self.legacy(W8, byte_rex(to), 0x0F90 | flag as u16, 0, to, 0);
    }

    pub fn move_if(&mut self, flag: Flag, width: Width, to: Register, from: impl Into<Rm>) {
        self.paired(width, 0x0F40 | flag as u16, to, from.into());
    }

    /// Atomic if the other operand is memory.
    pub fn exchange(&mut self, width: Width, other: impl Into<Rm>, register: Register) {
        self.paired(width, 0x87, register, other.into());
    }

    /// `lock xadd`.
    pub fn atomic_add(&mut self, width: Width, place: Mem, register: Register) {
        self.put(LOCK, 1);
        self.paired(width, 0x0FC1, register, place.into());
    }

    /// `lock cmpxchg`, with the expected value and then the old one in `rax`.
    pub fn compare_exchange(&mut self, width: Width, place: Mem, new: Register) {
        self.put(LOCK, 1);
        self.paired(width, 0x0FB1, new, place.into());
    }

    /// A locked instruction that changes nothing but the flags, which is quicker than `mfence`.
    pub fn fence(&mut self) {
        self.put(LOCK, 1);
        self.alu_immediate(Alu::Or, W32, Mem::at(Register::RSP, 0), 0);
    }

    pub fn push(&mut self, register: Register) {
        self.embedded(false, 0x50, register);
    }

    pub fn push_immediate(&mut self, value: i8) {
        self.data(&[0x6A, value as u8]);
    }

    pub fn pop(&mut self, register: Register) {
        self.embedded(false, 0x58, register);
    }

    pub fn call(&mut self, target: impl Into<Rm>) {
        self.extended(W32, 0xFF, 2, target.into(), 0);
    }

    pub fn jump_to(&mut self, target: impl Into<Rm>) {
        self.extended(W32, 0xFF, 4, target.into(), 0);
    }

    pub fn leave(&mut self) {
        self.put(0xC9, 1);
    }

    pub fn ret(&mut self) {
        self.put(0xC3, 1);
    }

    /// `int3`.
    pub fn breakpoint(&mut self) {
        self.put(0xCC, 1);
    }

    fn with_immediate(&mut self, width: Width, opcode: u16, extension: u8, rm: Rm, value: i32) {
        let bytes = width.bytes().min(4);
        self.extended(width, opcode, extension, rm, bytes);
        self.put(value as u64, bytes);
    }
}
