//! Integer arithmetic, with the shifts, complements and products that an instruction can take in.

use cilica_jit_arm64::Shift;
use cilica_jit_ssa::UnaryOp;
use cilica_jit_ssa::{BinaryOp, Op, Value};

use super::kind::Right;
use super::{Arm64Kind, Selector};

impl Selector<'_> {
    pub(super) fn integer_binary(&mut self, op: BinaryOp, left: Value, right: Value) {
        use BinaryOp::*;
        let commutes = matches!(op, Add | Multiply | And | Or | Xor);
        let is_constant = |value| self.function.as_constant(value).is_some();
        let (left, right) = if commutes && is_constant(left) { (right, left) } else { (left, right) };
        let combined = self.combined(op, left, right).or_else(|| commutes.then(|| self.combined(op, right, left))?);
        let kind = combined.unwrap_or_else(|| {
            let is_count = matches!(op, ShiftLeft | ShiftRight | ShiftRightUnsigned | RotateLeft | RotateRight);
            let right = if is_count { self.unmasked_count(right) } else { right };
            let right =
                self.function.as_constant(right).map_or_else(|| Right::Register(self.read(right)), Right::Constant);
            Arm64Kind::Binary { op, width: self.width(), left: self.read(left), right, to: self.result() }
        });
        self.finish_safepoint(kind, false);
    }

    /// One instruction for the operation and for the one that makes `right`, if nothing else wants that.
    fn combined(&mut self, op: BinaryOp, left: Value, right: Value) -> Option<Arm64Kind> {
        use BinaryOp::*;
        let (function, width) = (self.function, self.width());
        let is_alone = self.values[right].uses == 1 && self.is_near(right) && !function[left].op.floats();
        let args = &function[right].args;
        Some(match (op, is_alone.then_some(function[right].op)?) {
            (Add | Subtract | And | Or | Xor, Op::Binary(shift @ (ShiftLeft | ShiftRight | ShiftRightUnsigned))) => {
                let count = self.constant_count(args[1])?;
                let shift = match shift {
                    ShiftLeft => Shift::Left,
                    ShiftRight => Shift::Right,
                    _ => Shift::RightUnsigned,
                };
                let right = Right::Shifted(self.read(args[0]), shift, count);
                Arm64Kind::Binary { op, width, left: self.read(left), right, to: self.result() }
            }
            (Add | Subtract, Op::Binary(Multiply)) if !function[args[1]].op.floats() => {
                let (factors, addend) = ([self.read(args[0]), self.read(args[1])], self.read(left));
                Arm64Kind::MultiplyAdd { width, subtracts: op == Subtract, factors, addend, to: self.result() }
            }
            (And | Or | Xor, Op::Unary(UnaryOp::Not)) => Arm64Kind::WithComplement {
                op,
                width,
                left: self.read(left),
                right: self.read(args[0]),
                to: self.result(),
            },
            _ => return None,
        })
    }
}
