//! Floating-point arithmetic.

use cilica_jit_ssa::{BinaryOp, UnaryOp, Value};
use cilica_jit_x64::{Bitwise, FloatOp, Precision, Rounding};

use crate::x64::{Selector, X64Kind};

impl Selector<'_> {
    fn precision(&self) -> Precision {
        Precision::of(self.function.ty(self.current))
    }

    pub(in crate::x64) fn float_binary(&mut self, op: BinaryOp, left: Value, right: Value) {
        let op = match op {
            BinaryOp::Add => FloatOp::Add,
            BinaryOp::Subtract => FloatOp::Subtract,
            BinaryOp::Multiply => FloatOp::Multiply,
            BinaryOp::Divide => FloatOp::Divide,
            _ => unreachable!("{op:?} is for integers"),
        };
        // Only the right operand can be in memory.
        let in_memory = |value| self.is_foldable(value) || self.function[value].op.floats();
        let swap = matches!(op, FloatOp::Add | FloatOp::Multiply) && in_memory(left) && !in_memory(right);
        if swap { self.float(op, right, left) } else { self.float(op, left, right) }
    }

    pub(in crate::x64) fn float(&mut self, op: FloatOp, left: Value, right: Value) {
        let (left, right, to) = (self.read(left), self.source(right), self.result());
        self.finish(X64Kind::Float { op, precision: self.precision(), to, left, right });
    }

    pub(in crate::x64) fn float_unary(&mut self, op: UnaryOp, operand: Value) {
        let precision = self.precision();
        let (from, to) = (self.read(operand), self.result());
        let sign = 1_i64 << (precision.width().bits() - 1);
        let round = |rounding| X64Kind::Round { rounding, precision, to, from };
        self.finish(match op {
            UnaryOp::Negate => X64Kind::FloatMask { op: Bitwise::Xor, to, left: from, mask: sign },
            UnaryOp::Abs => X64Kind::FloatMask { op: Bitwise::And, to, left: from, mask: sign.wrapping_sub(1) },
            UnaryOp::Sqrt => X64Kind::SquareRoot { precision, to, from },
            UnaryOp::Floor => round(Rounding::Floor),
            UnaryOp::Ceiling => round(Rounding::Ceiling),
            UnaryOp::Truncate => round(Rounding::Truncate),
            UnaryOp::Round => round(Rounding::NearestEven),
            _ => unreachable!("{op:?} is for integers"),
        });
    }

    pub(in crate::x64) fn fused_multiply_add(&mut self, left: Value, right: Value, addend: Value) {
        let (sum, left, right) = (self.result_over(addend), self.read(left), self.source(right));
        self.finish(X64Kind::FusedMultiplyAdd { precision: self.precision(), sum, left, right });
    }
}
