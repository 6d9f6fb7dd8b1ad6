//! Conversions, and what the arithmetic of all targets needs to know of its operands.

use cilica_jit_machine::{Precision, Width};
use cilica_jit_ssa::{BinaryOp, Conversion, Op, Scalar, Value};

use super::Selector;
use crate::backend::Backend;
use crate::machine::Kind;

impl<A: Backend> Selector<'_, A> {
    pub(crate) fn width(&self) -> Width {
        Width::of(self.function.ty(self.current))
    }

    pub(crate) fn constant_count(&self, count: Value) -> Option<u8> {
        self.function.as_constant(count).map(|count| count as u8 % self.width().bits())
    }

    /// The processor masks a count by itself.
    pub(crate) fn unmasked_count(&self, count: Value) -> Value {
        let definition = &self.function[count];
        let needed = i64::from(self.width().bits() - 1);
        let redundant = definition.op == Op::Binary(BinaryOp::And)
            && !self.values[count].opaque
            && self.function.as_constant(definition.args[1]).is_some_and(|mask| mask & needed == needed);
        if redundant { definition.args[0] } else { count }
    }

    pub(crate) fn convert(&mut self, conversion: Conversion, operand: Value) {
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

    pub(crate) fn retype(&mut self, operand: Value) {
        // The collector moves a pointer to an object's start just as it moves the reference.
        if (self.function.ty(operand), self.function.ty(self.current)) == (Scalar::Ref, Scalar::Byref) {
            let register = self.register(operand);
            return self.rename(register, false);
        }
        let (from, to) = (self.constant_or_register(operand), self.result());
        self.finish(Kind::Move { scalar: Scalar::I64, to, from });
    }
}
