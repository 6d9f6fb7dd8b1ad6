//! Writes arm64's own instructions.

use cilica_jit_arm64::{Flag, Operand};
use smallvec::SmallVec;

use super::kind::Right;
use super::{Arm64Kind, Emitter};
use crate::machine::{Arg, Source, Test};

impl Emitter<'_> {
    pub(super) fn own_instruction(&mut self, kind: Arm64Kind) {
        match kind {
            Arm64Kind::Binary { op, width, to, left, right } => {
                let right = match right {
                    Right::Register(right) => self.register(right).into(),
                    Right::Shifted(right, shift, count) => Operand::Shifted(self.register(right), shift, count),
                    Right::Constant(value) => Operand::Immediate(value),
                };
                if let Some(overflow) = self.code.binary(op, width, self.register(to), self.register(left), right) {
                    self.check_overflow(overflow);
                }
            }
            Arm64Kind::WithComplement { op, width, to, left, right } => {
                self.code.with_complement(op, width, self.register(to), self.register(left), self.register(right));
            }
            Arm64Kind::MultiplyAdd { width, subtracts, to, factors, addend } => {
                let factors = factors.map(|factor| self.register(factor));
                self.code.multiply_add(width, subtracts, self.register(to), factors, self.register(addend));
            }
            Arm64Kind::Unary { op, width, to, from } => {
                self.code.unary(op, width, self.register(to), self.register(from))
            }
            Arm64Kind::FloatBinary { op, precision, to, left, right } => {
                self.code.float_binary(op, precision, self.register(to), self.register(left), self.register(right));
            }
            Arm64Kind::FloatUnary { op, precision, to, from } => {
                self.code.float_unary(op, precision, self.register(to), self.register(from));
            }
            Arm64Kind::FusedMultiplyAdd { precision, to, operands } => {
                let operands = operands.map(|operand| self.register(operand));
                self.code.fused_multiply_add(precision, self.register(to), operands);
            }
            Arm64Kind::Vector { op, to, operands } => {
                let operands: SmallVec<[_; 3]> = operands.into_iter().flatten().map(|arg| self.register(arg)).collect();
                self.code.vector(op, self.register(to), &operands);
            }
            Arm64Kind::Select { test, scalar, to, chosen, otherwise } => {
                let flag = self.test(test);
                self.code.select(flag, scalar, self.register(to), self.register(chosen), self.register(otherwise));
            }
            Arm64Kind::Atomic { op, width, address, old, value } => {
                let place = self.access(address);
                self.code.atomic(op, width, place, self.register(old), self.register(value));
            }
        }
    }

    pub(super) fn test(&mut self, test: Test) -> Flag {
        let register = |this: &Self, source: Source| this.register(in_register(source));
        let operand = |this: &Self, source: Source| match source {
            Source::Constant(value) => Operand::Immediate(value),
            _ => register(this, source).into(),
        };
        match test {
            Test::Compare { width, condition, left, right } => {
                self.code.compare_with(condition, width, register(self, left), operand(self, right))
            }
            Test::Mask { width, condition, left, right } => {
                self.code.test_bits(condition, width, register(self, left), operand(self, right))
            }
            Test::Float { condition, precision, left, right } => {
                self.code.compare_floats(condition, precision, self.register(left), self.register(right))
            }
        }
    }
}

fn in_register(source: Source) -> Arg {
    let Source::Operand(operand) = source else { unreachable!("no test on this target reads {source:?}") };
    operand
}
