//! Integer arithmetic and conversions.

use cilica_abi::convention::Register;
use cilica_jit_ssa::{BinaryOp, Conversion, Op, Scalar, UnaryOp, Value};
use cilica_jit_x64::{Alu, BitCount, Flag, Precision, Shift, Unary, Width};

use super::Selector;
use crate::machine::{Address, Arg, Base, Kind, Source};

/// The instruction for an operation that cannot fail and has a form that works on memory.
pub(super) fn plain_alu(op: BinaryOp) -> Option<Alu> {
    Some(match op {
        BinaryOp::Add => Alu::Add,
        BinaryOp::Subtract => Alu::Subtract,
        BinaryOp::And => Alu::And,
        BinaryOp::Or => Alu::Or,
        BinaryOp::Xor => Alu::Xor,
        _ => return None,
    })
}

pub(super) fn multiply_by_constant(width: Width, to: Arg, left: Arg, factor: i32) -> Kind {
    let (base, scale) = match factor {
        2 | 3 | 5 | 9 => (Base::Operand(left), factor - 1),
        4 | 8 => (Base::Absolute(0), factor),
        _ => return Kind::MultiplyByConstant { width, to, left: Source::Operand(left), right: factor },
    };
    Kind::LoadAddress { width, to, address: Address { base, index: Some((left, scale as u8)), displacement: 0 } }
}

impl Selector<'_> {
    fn width(&self) -> Width {
        Width::of(self.function.ty(self.current))
    }

    pub(super) fn binary(&mut self, op: BinaryOp, left: Value, right: Value) {
        use BinaryOp::*;
        if self.modify_memory(op, left, right) {
            return;
        }
        match op {
            Add | Subtract if !self.is_foldable(left) && !self.is_foldable(right) && self.load_address() => {}
            And if self.special_and(left, right) || self.special_and(right, left) => {}
            Add | Subtract | And | Or | Xor => self.alu(plain_alu(op).expect("listed"), left, right, Flag::Overflow),
            AddChecked => self.alu(Alu::Add, left, right, Flag::Overflow),
            AddCheckedUnsigned => self.alu(Alu::Add, left, right, Flag::Below),
            SubtractChecked => self.alu(Alu::Subtract, left, right, Flag::Overflow),
            SubtractCheckedUnsigned => self.alu(Alu::Subtract, left, right, Flag::Below),
            Multiply | MultiplyChecked => self.multiply(left, right, op == MultiplyChecked),
            MultiplyCheckedUnsigned => self.wide(Unary::MultiplyUnsigned, left, right, Register::RAX),
            MultiplyHigh => self.wide(Unary::Multiply, left, right, Register::RDX),
            MultiplyHighUnsigned => self.wide(Unary::MultiplyUnsigned, left, right, Register::RDX),
            Divide => self.wide(Unary::Divide, left, right, Register::RAX),
            Remainder => self.wide(Unary::Divide, left, right, Register::RDX),
            DivideUnsigned => self.wide(Unary::DivideUnsigned, left, right, Register::RAX),
            RemainderUnsigned => self.wide(Unary::DivideUnsigned, left, right, Register::RDX),
            ShiftLeft => self.shift(Shift::Left, left, right),
            ShiftRight => self.shift(Shift::Right, left, right),
            ShiftRightUnsigned => self.shift(Shift::RightUnsigned, left, right),
            RotateLeft => self.rotate(Shift::RotateLeft, left, right),
            RotateRight => self.rotate(Shift::RotateRight, left, right),
        }
    }

    /// Orders the operands of a commutative operation: first the one better overwritten.
    pub(super) fn commute(&self, left: Value, right: Value) -> (Value, Value) {
        let rank = |value: Value| match self.function[value].op {
            op if op.floats() => 0,
            _ if self.is_foldable(value) => 1,
            // An accumulator stays in its register around the loop.
            Op::Parameter if self.values[value].uses == 1 && self.values[self.current].passed => 4,
            _ if self.values[value].uses == 1 && self.is_near(value) => 3,
            _ => 2,
        };
        if rank(right) > rank(left) { (right, left) } else { (left, right) }
    }

    fn alu(&mut self, op: Alu, left: Value, right: Value, overflow: Flag) {
        let (left, right) = if op == Alu::Subtract { (left, right) } else { self.commute(left, right) };
        let (to, right) = (self.result_over(left), self.source(right));
        self.finish_safepoint(Kind::Alu { op, width: self.width(), to, right, overflow }, false);
    }

    /// Masks that have an instruction of their own.
    fn special_and(&mut self, value: Value, mask: Value) -> bool {
        let (function, width) = (self.function, self.width());
        let definition = &function[mask];
        let folds = self.is_transparent(mask);
        let kind = match definition.op {
            Op::Const(bits @ (0xFF | 0xFFFF | 0xFFFF_FFFF)) => {
                let scalar = [Scalar::U8, Scalar::U16, Scalar::I32][bits.count_ones() as usize / 16];
                Kind::Move { scalar, from: self.read_anywhere(value), to: self.result() }
            }
            Op::Unary(UnaryOp::Not) if folds && !function[value].op.floats() => {
                let inverted = self.read(definition.args[0]);
                Kind::AndNot { width, inverted, other: self.register_or_memory(value), to: self.result() }
            }
            Op::Binary(BinaryOp::Add)
                if folds && definition.args[0] == value && function.as_constant(definition.args[1]) == Some(-1) =>
            {
                Kind::ResetLowestBit { width, from: self.read_anywhere(value), to: self.result() }
            }
            _ => return false,
        };
        self.finish(kind);
        true
    }

    fn multiply(&mut self, left: Value, right: Value, checked: bool) {
        let width = self.width();
        let (left, right) = self.commute(left, right);
        let kind = match self.function.as_constant(right).and_then(|bits| i32::try_from(bits).ok()) {
            Some(right) if checked => {
                Kind::MultiplyByConstant { width, left: self.read_anywhere(left), right, to: self.result() }
            }
            Some(factor) => {
                let (left, to) = (self.read(left), self.result());
                multiply_by_constant(width, to, left, factor)
            }
            None => Kind::Multiply { width, to: self.result_over(left), right: self.source(right) },
        };
        self.finish_safepoint(kind, false);
    }

    fn wide(&mut self, op: Unary, left: Value, right: Value, result: Register) {
        let divides = matches!(op, Unary::Divide | Unary::DivideUnsigned);
        // A constant factor is best made in the register that is lost anyway.
        let (left, right) = if !divides && self.function[right].op.floats() { (right, left) } else { (left, right) };
        self.read_fixed(left, Register::RAX);
        let right = match self.function.as_constant(right) {
            Some(bits) => Source::Constant(bits),
            None if divides => Source::Operand(self.read_late(right)),
            None => self.read_anywhere(right),
        };
        self.clobbers = self.clobbers.with(Register::RAX).with(Register::RDX);
        self.define_fixed(self.current, result);
        self.finish_safepoint(Kind::Wide { op, width: self.width(), right }, false);
    }

    fn constant_count(&self, count: Value) -> Option<u8> {
        self.function.as_constant(count).map(|count| count as u8 % self.width().bits())
    }

    /// The processor masks a count by itself.
    fn unmasked_count(&self, count: Value) -> Value {
        let definition = &self.function[count];
        let needed = i64::from(self.width().bits() - 1);
        let redundant = definition.op == Op::Binary(BinaryOp::And)
            && !self.values[count].opaque
            && self.function.as_constant(definition.args[1]).is_some_and(|mask| mask & needed == needed);
        if redundant { definition.args[0] } else { count }
    }

    fn shift(&mut self, op: Shift, left: Value, count: Value) {
        let width = self.width();
        let kind = match self.constant_count(count) {
            Some(0) => Kind::Move { scalar: self.function.ty(left), from: self.read_anywhere(left), to: self.result() },
            Some(count @ 1..=3) if op == Shift::Left && self.values[left].uses > 1 => {
                let (left, to) = (self.read(left), self.result());
                multiply_by_constant(width, to, left, 1 << count)
            }
            Some(count) => Kind::ShiftByConstant { op, width, to: self.result_over(left), count },
            None => {
                let count = self.read(self.unmasked_count(count));
                Kind::Shift { op, width, count, left: self.register_or_memory(left), to: self.result() }
            }
        };
        self.finish(kind);
    }

    fn rotate(&mut self, op: Shift, left: Value, count: Value) {
        let width = self.width();
        let kind = if let Some(count) = self.constant_count(count) {
            let rightwards = if op == Shift::RotateRight { count } else { (width.bits() - count) % width.bits() };
            Kind::RotateByConstant { width, left: self.register_or_memory(left), rightwards, to: self.result() }
        } else {
            let to = self.result_over(left);
            self.read_fixed(self.unmasked_count(count), Register::RCX);
            Kind::Rotate { op, width, to }
        };
        self.finish(kind);
    }

    pub(super) fn unary(&mut self, op: UnaryOp, operand: Value) {
        let width = self.width();
        let count = |this: &mut Self, op| Kind::CountBits {
            op,
            width,
            from: this.register_or_memory(operand),
            to: this.result(),
        };
        let kind = match op {
            UnaryOp::Negate => Kind::Unary { op: Unary::Negate, width, to: self.result_over(operand) },
            UnaryOp::Not => Kind::Unary { op: Unary::Not, width, to: self.result_over(operand) },
            UnaryOp::ByteSwap => Kind::ByteSwap { width, to: self.result_over(operand) },
            UnaryOp::PopCount => count(self, BitCount::Ones),
            UnaryOp::LeadingZeros => count(self, BitCount::LeadingZeros),
            UnaryOp::TrailingZeros => count(self, BitCount::TrailingZeros),
            _ => unreachable!("{op:?} is for floats"),
        };
        self.finish(kind);
    }

    pub(super) fn convert(&mut self, conversion: Conversion, operand: Value) {
        let (from_type, to_type) = (self.function.ty(operand), self.function.ty(self.current));
        let kind = match conversion {
            Conversion::Narrow(Scalar::I32) => {
                let register = self.register(operand);
                let dirty = if from_type == Scalar::I32 { self.values[operand].dirty } else { !self.is_half(operand) };
                return self.rename(register, dirty);
            }
            Conversion::ZeroExtend => {
                let register = self.zero_extended(operand);
                return self.rename(register, false);
            }
            Conversion::Narrow(scalar) => Kind::Move { scalar, from: self.read_anywhere(operand), to: self.result() },
            Conversion::SignExtend => Kind::SignExtend { from: self.register_or_memory(operand), to: self.result() },
            Conversion::IntegerToFloat { unsigned, .. } => {
                let (precision, width) = (Precision::of(to_type), Width::of(from_type));
                Kind::IntegerToFloat { precision, width, unsigned, from: self.read(operand), to: self.result() }
            }
            Conversion::FloatToInteger { unsigned, .. } => {
                let (precision, width) = (Precision::of(from_type), Width::of(to_type));
                Kind::FloatToInteger { precision, width, unsigned, from: self.read(operand), to: self.result() }
            }
            Conversion::FloatToFloat => {
                let from_precision = Precision::of(from_type);
                Kind::FloatToFloat { from_precision, from: self.read(operand), to: self.result() }
            }
            Conversion::Bits => Kind::Bits { width: Width::of(to_type), from: self.read(operand), to: self.result() },
        };
        self.finish(kind);
    }

    /// Whether an `I64` has been shifted down into its lower half.
    fn is_half(&self, value: Value) -> bool {
        let definition = &self.function[value];
        definition.op == Op::Binary(BinaryOp::ShiftRightUnsigned)
            && self.function.as_constant(definition.args[1]).is_some_and(|count| (32..64).contains(&count))
    }

    pub(super) fn retype(&mut self, operand: Value) {
        // The collector moves a pointer to an object's start just as it moves the reference.
        if (self.function.ty(operand), self.function.ty(self.current)) == (Scalar::Ref, Scalar::Byref) {
            let register = self.register(operand);
            return self.rename(register, false);
        }
        let (from, to) = (self.constant_or_register(operand), self.result());
        self.finish(Kind::Move { scalar: Scalar::I64, to, from });
    }
}
