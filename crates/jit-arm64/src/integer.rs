//! Integer arithmetic, on 32 or 64 bits.

use cilica_abi::convention::Register;
use cilica_abi::convention::arm64::{FLOAT_SCRATCH, STACK};
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{BinaryOp, Condition, UnaryOp};
use cilica_jit_machine::Width::{self, W32, W64};
use cilica_jit_machine::{MacroAssembler, Mem, NO_REGISTER, Verdict};

use crate::{ADDRESS, Assembler, Code, Flag, VALUE, ZERO, a, d, m, n, sf};

/// In encoding order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Left,
    RightUnsigned,
    Right,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    /// Only for an addition, a subtraction or a bitwise operation.
    Shifted(Register, Shift, u8),
    /// Truncated to the width.
    Immediate(i64),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

// The top bits of an addition, and then of a bitwise operation.
pub(crate) const ADD: u32 = 0;
pub(crate) const SUB: u32 = 2 << 29;
pub(crate) const SETS_FLAGS: u32 = 1 << 29;
const AND: u32 = 0;
const ORR: u32 = 1 << 29;
const EOR: u32 = 2 << 29;
const ANDS: u32 = 3 << 29;
/// In a bitwise operation on two registers.
const INVERTS_RIGHT: u32 = 1 << 21;

const MADD: u32 = 0x1B00_0000;
const MSUB: u32 = 0x1B00_8000;
const SMULL: u32 = 0x9B20_7C00;
const UMULL: u32 = 0x9BA0_7C00;
const SMULH: u32 = 0x9B40_7C00;
const UMULH: u32 = 0x9BC0_7C00;
const UDIV: u32 = 0x1AC0_0800;
const SDIV: u32 = 0x1AC0_0C00;
const RORV: u32 = 0x1AC0_2C00;
const SBFM: u32 = 0x1300_0000;
const UBFM: u32 = 0x5300_0000;

const fn signed(width: Width, value: i64) -> i64 {
    if matches!(width, W64) { value } else { value as i32 as i64 }
}

/// Twelve bits, which may be shifted by twelve.
const fn arithmetic_immediate(value: u64) -> Option<u32> {
    match value {
        ..0x1000 => Some((value as u32) << 10),
        _ if value & !0xFF_F000 == 0 => Some(1 << 22 | (value as u32) >> 2),
        _ => None,
    }
}

/// A rotated run of ones, repeated to fill the width.
fn logical_immediate(width: Width, value: i64) -> Option<u32> {
    let value = if width == W64 { value as u64 } else { u64::from(value as u32) * 0x1_0000_0001 };
    if value == 0 || value == u64::MAX {
        return None;
    }
    // Clearing the ones at the bottom leaves the start of a whole run as the lowest bit.
    let rotation = (value & value.wrapping_add(1)).trailing_zeros() & 63;
    let upright = value.rotate_right(rotation);
    let ones = upright.trailing_ones();
    let period = upright.leading_zeros() + ones;
    let (right, length) = (rotation.wrapping_neg() & (period - 1), (period << 1).wrapping_neg() & 63 | (ones - 1));
    (value.rotate_right(period) == value).then_some(period >> 6 << 22 | right << 16 | length << 10)
}

impl Assembler {
    /// `op` on two operands. For one that is checked, gives what holds if it overflowed.
    pub fn binary(&mut self, op: BinaryOp, width: Width, to: Register, left: Register, right: Operand) -> Option<Flag> {
        use BinaryOp::*;
        let (kind, overflow) = match op {
            Add => (ADD, None),
            Subtract => (SUB, None),
            AddChecked => (ADD | SETS_FLAGS, Some(Code::VS)),
            AddCheckedUnsigned => (ADD | SETS_FLAGS, Some(Code::HS)),
            SubtractChecked => (SUB | SETS_FLAGS, Some(Code::VS)),
            SubtractCheckedUnsigned => (SUB | SETS_FLAGS, Some(Code::LO)),
            And | Or | Xor => {
                self.logical(logical_kind(op), width, to, left, right);
                return None;
            }
            ShiftLeft | ShiftRight | ShiftRightUnsigned | RotateLeft | RotateRight => {
                self.shift(op, width, to, left, right);
                return None;
            }
            Multiply if let Operand::Immediate(factor) = right => {
                self.multiply_by_constant(width, to, left, signed(width, factor));
                return None;
            }
            _ => {
                let right = self.in_register(width, right);
                return self.multiply_or_divide(op, width, to, left, right);
            }
        };
        self.arithmetic(kind, width, to, left, right);
        overflow.map(Flag::Set)
    }

    /// A bitwise operation with the complement of `right`.
    pub fn with_complement(&mut self, op: BinaryOp, width: Width, to: Register, left: Register, right: Register) {
        self.logical(logical_kind(op) | INVERTS_RIGHT, width, to, left, right.into());
    }

    /// `addend` plus or minus the product.
    pub fn multiply_add(
        &mut self,
        width: Width,
        subtracts: bool,
        to: Register,
        factors: [Register; 2],
        addend: Register,
    ) {
        self.put(if subtracts { MSUB } else { MADD } | sf(width) | m(factors[1]) | a(addend) | n(factors[0]) | d(to));
    }

    /// Counting the ones changes the floating-point scratch register.
    pub fn unary(&mut self, op: UnaryOp, width: Width, to: Register, from: Register) {
        const RBIT: u32 = 0x5AC0_0000;
        const CLZ: u32 = 0x5AC0_1000;
        let operands = sf(width) | n(from) | d(to);
        match op {
            UnaryOp::Negate => self.put(0x0B00_0000 | SUB | sf(width) | m(from) | n(ZERO) | d(to)),
            UnaryOp::Not => self.with_complement(BinaryOp::Or, width, to, ZERO, from),
            UnaryOp::ByteSwap => self.put(0x5AC0_0800 | sf(width) >> 21 | operands),
            UnaryOp::LeadingZeros => self.put(CLZ | operands),
            UnaryOp::TrailingZeros => {
                self.put(RBIT | operands);
                self.put(CLZ | sf(width) | n(to) | d(to));
            }
            UnaryOp::PopCount => {
                const CNT: u32 = 0x0E20_5800;
                const ADDV: u32 = 0x0E31_B800;
                self.move_bits(width, FLOAT_SCRATCH, from);
                [CNT, ADDV].into_iter().for_each(|step| self.put(step | n(FLOAT_SCRATCH) | d(FLOAT_SCRATCH)));
                self.move_bits(W32, to, FLOAT_SCRATCH);
            }
            _ => unreachable!("{op:?} is for floats"),
        }
    }

    /// Where a branch can read the register itself, the flags are left alone.
    pub fn compare_with(&mut self, condition: Condition, width: Width, left: Register, right: Operand) -> Flag {
        use Condition::*;
        let is_with_zero = matches!(right, Operand::Immediate(value) if signed(width, value) == 0);
        match condition {
            Equal | NotEqual if is_with_zero => Flag::Zero { register: left, width, is_zero: condition == Equal },
            Less | GreaterOrEqual if is_with_zero => {
                Flag::Bit { register: left, number: width.bits() - 1, is_set: condition == Less }
            }
            _ => {
                self.arithmetic(SUB | SETS_FLAGS, width, ZERO, left, right);
                Flag::Set(Code::of_integers(condition))
            }
        }
    }

    /// Compares the operands' common bits with zero.
    pub fn test_bits(&mut self, condition: Condition, width: Width, left: Register, right: Operand) -> Flag {
        use Condition::*;
        let mask = if let Operand::Immediate(mask) = right { mask as u64 & u64::MAX >> (64 - width.bits()) } else { 0 };
        match condition {
            Equal | NotEqual if mask.is_power_of_two() => {
                Flag::Bit { register: left, number: mask.ilog2() as u8, is_set: condition == NotEqual }
            }
            // `tst` clears the carry, which a comparison with zero sets.
            Below | BelowOrEqual | Above | AboveOrEqual => {
                self.logical(AND, width, VALUE, left, right);
                self.compare_with(condition, width, VALUE, Operand::Immediate(0))
            }
            _ => {
                self.logical(ANDS, width, ZERO, left, right);
                Flag::Set(Code::of_integers(condition))
            }
        }
    }

    /// Among registers of either kind.
    pub fn select(&mut self, flag: Flag, scalar: Scalar, to: Register, chosen: Register, otherwise: Register) {
        if scalar.is_vector() {
            let (flag, first, second) =
                if to == chosen { (flag, chosen, otherwise) } else { (flag.negated(), otherwise, chosen) };
            self.load_scalar(scalar, to, first);
            let done = self.skip_if(flag);
            self.load_scalar(scalar, to, second);
            return self.land(done);
        }
        let kind =
            if to.is_float() { 0x1E20_0C00 | sf(Width::of(scalar)) >> 9 } else { 0x1A80_0000 | sf(Width::of(scalar)) };
        let code = self.code_of(flag);
        self.put(kind | m(otherwise) | code.0 << 12 | n(chosen) | d(to));
    }

    /// Puts the test in the flags, if it is not there.
    pub(crate) fn code_of(&mut self, flag: Flag) -> Code {
        let (register, width, mask, is_zero) = match flag {
            Flag::Set(code) => return code,
            Flag::Zero { register, width, is_zero } => (register, width, register.into(), is_zero),
            Flag::Bit { register, number, is_set } => (register, W64, Operand::Immediate(1 << number), !is_set),
        };
        self.logical(ANDS, width, ZERO, register, mask);
        if is_zero { Code::EQ } else { Code::NE }
    }

    pub(crate) fn constant(&mut self, to: Register, value: i64) {
        const MOVN: u32 = 0x1280_0000;
        const MOVZ: u32 = 0x5280_0000;
        const MOVK: u32 = 0x7280_0000;
        let width = if u32::try_from(value).is_ok() { W32 } else { W64 };
        let halves = (0..u32::from(width.bits()) / 16).map(|at| (at, (value >> (16 * at)) as u16));
        let differing = |background: u16| halves.clone().filter(move |&(_, half)| half != background);
        let background = if differing(0xFFFF).count() < differing(0).count() { 0xFFFF } else { 0 };
        let count = differing(background).count();
        if count > 1
            && let Some(bits) = logical_immediate(width, value)
        {
            return self.put(0x1200_0000 | ORR | sf(width) | bits | n(ZERO) | d(to));
        }
        if count > 2 && self.pools_constants {
            // This is not the access that a label may be waiting for.
            let (word, waiting) = (self.pooled_word(value), self.access_label.take());
            let base = if to == ADDRESS || to == VALUE { ADDRESS } else { to };
            self.load_from_label(Scalar::I64, to, word, base);
            self.access_label = waiting;
            return;
        }
        let mut parts = differing(background);
        let (at, first) = parts.next().unwrap_or((0, background));
        let start = if background == 0 { MOVZ } else { MOVN };
        self.put(start | sf(width) | at << 21 | u32::from(first ^ background) << 5 | d(to));
        parts.for_each(|(at, half)| self.put(MOVK | sf(width) | at << 21 | u32::from(half) << 5 | d(to)));
    }

    /// Between two integer registers.
    pub(crate) fn extend(&mut self, scalar: Scalar, to: Register, from: Register) {
        let top = 8 * scalar.size() - 1;
        match scalar {
            Scalar::I8 | Scalar::I16 => self.bit_field(SBFM, W32, to, from, 0, top),
            Scalar::U8 | Scalar::U16 => self.bit_field(UBFM, W32, to, from, 0, top),
            _ if scalar.size() == 8 && to == from => {}
            _ => self.logical(ORR, Width::of(scalar), to, ZERO, from.into()),
        }
    }

    pub(crate) fn extend_word(&mut self, to: Register, from: Register) {
        self.bit_field(SBFM, W64, to, from, 0, 31);
    }

    /// The address that an operand stands for.
    pub(crate) fn sum(&mut self, width: Width, to: Register, address: Mem) {
        let mut base = Register(address.base);
        if address.index != NO_REGISTER {
            let index = Operand::Shifted(Register(address.index), Shift::Left, address.scale_log2);
            self.arithmetic(ADD, width, to, base, index);
            base = to;
        }
        if address.displacement != 0 || base != to {
            self.arithmetic(ADD, width, to, base, Operand::Immediate(address.displacement.into()));
        }
    }

    /// `left` may be the stack pointer, and so may `to` if no flags are set.
    pub(crate) fn arithmetic(&mut self, kind: u32, width: Width, to: Register, left: Register, right: Operand) {
        let (right, shift, count) = match right {
            Operand::Register(right) => (right, Shift::Left, 0),
            Operand::Shifted(right, shift, count) => (right, shift, count),
            Operand::Immediate(value) => {
                // Taking a number away sets the same flags as adding its negative does.
                let value = signed(width, value);
                let (form, size) =
                    (0x1100_0000 | sf(width) | if value < 0 { kind ^ SUB } else { kind }, value.unsigned_abs());
                if let Some(bits) = arithmetic_immediate(size) {
                    return self.put(form | bits | n(left) | d(to));
                }
                if size < 1 << 24 && kind & SETS_FLAGS == 0 {
                    self.put(form | 1 << 22 | (size as u32) >> 12 << 10 | n(left) | d(to));
                    return self.put(form | (size as u32 & 0xFFF) << 10 | n(to) | d(to));
                }
                (self.in_register(width, right), Shift::Left, 0)
            }
        };
        let uses_stack = left == STACK || to == STACK && kind & SETS_FLAGS == 0;
        let form = if uses_stack { 0x0B20_6000 } else { 0x0B00_0000 | (shift as u32) << 22 };
        self.put(form | kind | sf(width) | m(right) | u32::from(count) << 10 | n(left) | d(to));
    }

    fn logical(&mut self, kind: u32, width: Width, to: Register, left: Register, right: Operand) {
        let (right, shift, count) = match right {
            Operand::Immediate(value) if let Some(bits) = logical_immediate(width, value) => {
                return self.put(0x1200_0000 | kind | sf(width) | bits | n(left) | d(to));
            }
            Operand::Shifted(right, shift, count) => (right, shift, count),
            _ => (self.in_register(width, right), Shift::Left, 0),
        };
        self.put(
            0x0A00_0000 | kind | sf(width) | (shift as u32) << 22 | m(right) | u32::from(count) << 10 | n(left) | d(to),
        );
    }

    fn shift(&mut self, op: BinaryOp, width: Width, to: Register, from: Register, count: Operand) {
        let top = u32::from(width.bits()) - 1;
        let Operand::Immediate(count) = count else {
            let mut count = self.in_register(W32, count);
            if op == BinaryOp::RotateLeft {
                self.unary(UnaryOp::Negate, W32, VALUE, count);
                count = VALUE;
            }
            let kind = match op {
                BinaryOp::ShiftLeft => 0x1AC0_2000,
                BinaryOp::ShiftRightUnsigned => 0x1AC0_2400,
                BinaryOp::ShiftRight => 0x1AC0_2800,
                _ => RORV,
            };
            return self.put(kind | sf(width) | m(count) | n(from) | d(to));
        };
        let (count, rest) = (count as u32 & top, (count as u32).wrapping_neg() & top);
        match op {
            BinaryOp::ShiftLeft => self.bit_field(UBFM, width, to, from, rest, top - count),
            BinaryOp::ShiftRightUnsigned => self.bit_field(UBFM, width, to, from, count, top),
            BinaryOp::ShiftRight => self.bit_field(SBFM, width, to, from, count, top),
            _ => {
                const EXTR: u32 = 0x1380_0000;
                self.bit_field(EXTR, width, to, from, d(from), if op == BinaryOp::RotateLeft { rest } else { count });
            }
        }
    }

    fn bit_field(&mut self, kind: u32, width: Width, to: Register, from: Register, rotation: u32, top: u32) {
        self.put(kind | sf(width) | sf(width) >> 9 | rotation << 16 | top << 10 | n(from) | d(to));
    }

    fn multiply_by_constant(&mut self, width: Width, to: Register, from: Register, factor: i64) {
        if factor > 0 && (factor as u64).is_power_of_two() {
            self.shift(BinaryOp::ShiftLeft, width, to, from, Operand::Immediate(factor.ilog2().into()));
        } else if factor > 1 && (factor as u64 - 1).is_power_of_two() {
            self.arithmetic(ADD, width, to, from, Operand::Shifted(from, Shift::Left, factor.ilog2() as u8));
        } else {
            let factor = self.in_register(width, Operand::Immediate(factor));
            self.multiply_add(width, false, to, [from, factor], ZERO);
        }
    }

    fn multiply_or_divide(
        &mut self,
        op: BinaryOp,
        width: Width,
        to: Register,
        left: Register,
        right: Register,
    ) -> Option<Flag> {
        use BinaryOp::*;
        let (operands, excess) = (m(right) | n(left), ADDRESS);
        match (op, width) {
            (Multiply, _) => self.multiply_add(width, false, to, [left, right], ZERO),
            (MultiplyHigh, _) => self.put(SMULH | operands | d(to)),
            (MultiplyHighUnsigned, _) => self.put(UMULH | operands | d(to)),
            (Divide, _) => self.put(SDIV | sf(width) | operands | d(to)),
            (DivideUnsigned, _) => self.put(UDIV | sf(width) | operands | d(to)),
            (Remainder | RemainderUnsigned, _) => {
                self.put(if op == Remainder { SDIV } else { UDIV } | sf(width) | operands | d(ADDRESS));
                self.multiply_add(width, true, to, [ADDRESS, right], left);
            }
            (MultiplyChecked, W64) => {
                self.put(SMULH | operands | d(excess));
                self.multiply_add(width, false, to, [left, right], ZERO);
                return Some(self.compare_with(
                    Condition::NotEqual,
                    W64,
                    excess,
                    Operand::Shifted(to, Shift::Right, 63),
                ));
            }
            (MultiplyChecked, _) => {
                self.put(SMULL | operands | d(excess));
                self.extend(Scalar::I32, to, excess);
                self.extend_word(VALUE, to);
                return Some(self.compare_with(Condition::NotEqual, W64, excess, VALUE.into()));
            }
            (MultiplyCheckedUnsigned, W64) => {
                self.put(UMULH | operands | d(excess));
                self.multiply_add(width, false, to, [left, right], ZERO);
                return Some(Flag::Zero { register: excess, width, is_zero: false });
            }
            (MultiplyCheckedUnsigned, _) => {
                self.put(UMULL | operands | d(excess));
                self.extend(Scalar::I32, to, excess);
                return Some(self.compare_with(Condition::NotEqual, W64, excess, to.into()));
            }
            _ => unreachable!("{op:?} neither multiplies nor divides"),
        }
        None
    }

    fn in_register(&mut self, width: Width, operand: Operand) -> Register {
        match operand {
            Operand::Register(register) => register,
            Operand::Immediate(value) => {
                self.constant(VALUE, if width == W64 { value } else { (value as u32).into() });
                VALUE
            }
            Operand::Shifted(..) => unreachable!("the operation takes no shifted operand"),
        }
    }
}

fn logical_kind(op: BinaryOp) -> u32 {
    match op {
        BinaryOp::And => AND,
        BinaryOp::Or => ORR,
        BinaryOp::Xor => EOR,
        _ => unreachable!("{op:?} is not bitwise"),
    }
}
