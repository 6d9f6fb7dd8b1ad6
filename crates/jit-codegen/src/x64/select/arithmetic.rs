//! Integer arithmetic.

use cilica_abi::convention::Register;
use cilica_jit_ssa::{BinaryOp, Op, Scalar, UnaryOp, Value};
use cilica_jit_x64::{Alu, BitCount, Flag, Shift, Unary, Width};

use crate::machine::{Address, Arg, Base, Kind, Source};
use crate::x64::{Selector, X64Kind};

/// The instruction for an operation that cannot fail and has a form that works on memory.
pub(in crate::x64) fn plain_alu(op: BinaryOp) -> Option<Alu> {
    Some(match op {
        BinaryOp::Add => Alu::Add,
        BinaryOp::Subtract => Alu::Subtract,
        BinaryOp::And => Alu::And,
        BinaryOp::Or => Alu::Or,
        BinaryOp::Xor => Alu::Xor,
        _ => return None,
    })
}

pub(in crate::x64) fn multiply_by_constant(width: Width, to: Arg, left: Arg, factor: i32) -> Kind {
    let (base, scale) = match factor {
        2 | 3 | 5 | 9 => (Base::Operand(left), factor - 1),
        4 | 8 => (Base::Absolute(0), factor),
        _ => return X64Kind::MultiplyByConstant { width, to, left: Source::Operand(left), right: factor }.into(),
    };
    Kind::LoadAddress { width, to, address: Address { base, index: Some((left, scale as u8)), displacement: 0 } }
}

impl Selector<'_> {
    pub(in crate::x64) fn binary(&mut self, op: BinaryOp, left: Value, right: Value) {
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
    pub(in crate::x64) fn commute(&self, left: Value, right: Value) -> (Value, Value) {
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
        self.finish_safepoint(X64Kind::Alu { op, width: self.width(), to, right, overflow }, false);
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
                X64Kind::AndNot { width, inverted, other: self.register_or_memory(value), to: self.result() }.into()
            }
            Op::Binary(BinaryOp::Add)
                if folds && definition.args[0] == value && function.as_constant(definition.args[1]) == Some(-1) =>
            {
                X64Kind::ResetLowestBit { width, from: self.read_anywhere(value), to: self.result() }.into()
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
                X64Kind::MultiplyByConstant { width, left: self.read_anywhere(left), right, to: self.result() }.into()
            }
            Some(factor) => {
                let (left, to) = (self.read(left), self.result());
                multiply_by_constant(width, to, left, factor)
            }
            None => X64Kind::Multiply { width, to: self.result_over(left), right: self.source(right) }.into(),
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
        self.finish_safepoint(X64Kind::Wide { op, width: self.width(), right }, false);
    }

    fn shift(&mut self, op: Shift, left: Value, count: Value) {
        let width = self.width();
        let kind = match self.constant_count(count) {
            Some(0) => Kind::Move { scalar: self.function.ty(left), from: self.read_anywhere(left), to: self.result() },
            Some(count @ 1..=3) if op == Shift::Left && self.values[left].uses > 1 => {
                let (left, to) = (self.read(left), self.result());
                multiply_by_constant(width, to, left, 1 << count)
            }
            Some(count) => X64Kind::ShiftByConstant { op, width, to: self.result_over(left), count }.into(),
            None => {
                let count = self.read(self.unmasked_count(count));
                X64Kind::Shift { op, width, count, left: self.register_or_memory(left), to: self.result() }.into()
            }
        };
        self.finish(kind);
    }

    fn rotate(&mut self, op: Shift, left: Value, count: Value) {
        let width = self.width();
        let kind = if let Some(count) = self.constant_count(count) {
            let rightwards = if op == Shift::RotateRight { count } else { (width.bits() - count) % width.bits() };
            X64Kind::RotateByConstant { width, left: self.register_or_memory(left), rightwards, to: self.result() }
        } else {
            let to = self.result_over(left);
            self.read_fixed(self.unmasked_count(count), Register::RCX);
            X64Kind::Rotate { op, width, to }
        };
        self.finish(kind);
    }

    pub(in crate::x64) fn unary(&mut self, op: UnaryOp, operand: Value) {
        let width = self.width();
        let count = |this: &mut Self, op| X64Kind::CountBits {
            op,
            width,
            from: this.register_or_memory(operand),
            to: this.result(),
        };
        let kind = match op {
            UnaryOp::Negate => X64Kind::Unary { op: Unary::Negate, width, to: self.result_over(operand) },
            UnaryOp::Not => X64Kind::Unary { op: Unary::Not, width, to: self.result_over(operand) },
            UnaryOp::ByteSwap => X64Kind::ByteSwap { width, to: self.result_over(operand) },
            UnaryOp::PopCount => count(self, BitCount::Ones),
            UnaryOp::LeadingZeros => count(self, BitCount::LeadingZeros),
            UnaryOp::TrailingZeros => count(self, BitCount::TrailingZeros),
            _ => unreachable!("{op:?} is for floats"),
        };
        self.finish(kind);
    }
}
