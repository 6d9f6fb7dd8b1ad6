//! Division by a constant as multiplication by a scaled reciprocal (Granlund and Montgomery, 1994).

use cilica_jit_ssa::BinaryOp::{self, *};
use cilica_jit_ssa::{Conversion, Scalar, UnaryOp, Value};

use super::{Emitter, evaluate};

impl Emitter {
    pub(super) fn divide_by_constant(&mut self, op: BinaryOp, dividend: Value, divisor: i64) -> Option<Value> {
        let ty = self.ty(dividend);
        let range = self.range(dividend);
        let remainder = matches!(op, Remainder | RemainderUnsigned);
        let unsigned = matches!(op, DivideUnsigned | RemainderUnsigned) || range.min >= 0 && divisor > 0;
        let magnitude = if unsigned { evaluate::unsigned(ty, divisor) } else { divisor.unsigned_abs() };
        if unsigned && magnitude.is_power_of_two() {
            return Some(match remainder {
                true => self.binary_constant(And, dividend, divisor.wrapping_sub(1)),
                false => self.binary_constant(ShiftRightUnsigned, dividend, magnitude.trailing_zeros().into()),
            });
        }
        if !self.expands_division || magnitude < 2 || magnitude >> (8 * ty.size() - 1) != 0 {
            return None;
        }
        let quotient = if unsigned {
            let largest = evaluate::unsigned(ty, if range.min >= 0 { range.max } else { -1 });
            self.unsigned_quotient(dividend, magnitude, largest)
        } else {
            self.signed_quotient(dividend, magnitude)
        };
        Some(if remainder {
            let product = self.binary_constant(Multiply, quotient, magnitude as i64);
            self.binary(Subtract, dividend, product)
        } else if !unsigned && divisor < 0 {
            self.unary(UnaryOp::Negate, quotient)
        } else {
            quotient
        })
    }

    fn unsigned_quotient(&mut self, dividend: Value, divisor: u64, largest: u64) -> Value {
        let ty = self.ty(dividend);
        let wide =
            if ty == Scalar::I32 { self.convert(Conversion::ZeroExtend, Scalar::I64, dividend) } else { dividend };
        let (divisor, largest) = (u128::from(divisor), u128::from(largest));
        let digits = divisor.ilog2() + 1;
        let factor = |shift: u32| (1_u128 << shift).div_ceil(divisor);
        let is_exact = |shift: u32| (factor(shift) * divisor - (1 << shift)) * largest < 1 << shift;
        let quotient = if let Some(shift) = (digits..64).find(|&n| is_exact(n) && (factor(n) * largest) >> 64 == 0) {
            let product = self.binary_constant(Multiply, wide, factor(shift) as i64);
            self.binary_constant(ShiftRightUnsigned, product, shift.into())
        } else if let Some(shift) = (64..64 + digits).find(|&shift| is_exact(shift)) {
            let high = self.binary_constant(MultiplyHighUnsigned, wide, factor(shift) as i64);
            self.binary_constant(ShiftRightUnsigned, high, (shift - 64).into())
        } else if let twos @ 1.. = divisor.trailing_zeros() {
            let halved = self.binary_constant(ShiftRightUnsigned, wide, twos.into());
            self.unsigned_quotient(halved, (divisor >> twos) as u64, (largest >> twos) as u64)
        } else {
            // The factor has 65 bits; its top bit is added back without overflowing.
            let high = self.binary_constant(MultiplyHighUnsigned, wide, factor(64 + digits) as i64);
            let rest = self.binary(Subtract, wide, high);
            let half = self.binary_constant(ShiftRightUnsigned, rest, 1);
            let sum = self.binary(Add, half, high);
            self.binary_constant(ShiftRightUnsigned, sum, (digits - 1).into())
        };
        self.coerce(quotient, ty)
    }

    fn signed_quotient(&mut self, dividend: Value, divisor: u64) -> Value {
        let ty = self.ty(dividend);
        let width = 8 * ty.size();
        if divisor.is_power_of_two() {
            let shift = divisor.trailing_zeros();
            let sign =
                if shift == 1 { dividend } else { self.binary_constant(ShiftRight, dividend, (width - 1).into()) };
            let bias = self.binary_constant(ShiftRightUnsigned, sign, (width - shift).into());
            let biased = self.binary(Add, dividend, bias);
            return self.binary_constant(ShiftRight, biased, shift.into());
        }
        let factor = |shift: u32| (1_u128 << shift) / u128::from(divisor) + 1;
        let is_exact = |shift: u32| factor(shift) * u128::from(divisor) - (1 << shift) <= 1 << (shift + 1 - width);
        let widest = width + divisor.ilog2();
        let shift = (width..widest).find(|&shift| is_exact(shift)).unwrap_or(widest);
        let floor = if ty == Scalar::I32 {
            let wide = self.convert(Conversion::SignExtend, Scalar::I64, dividend);
            let product = self.binary_constant(Multiply, wide, factor(shift) as i64);
            let shifted = self.binary_constant(ShiftRight, product, shift.into());
            self.coerce(shifted, ty)
        } else {
            let mut high = self.binary_constant(MultiplyHigh, dividend, factor(shift) as i64);
            if (factor(shift) as i64) < 0 {
                high = self.binary(Add, high, dividend);
            }
            self.binary_constant(ShiftRight, high, (shift - 64).into())
        };
        let negative = self.binary_constant(ShiftRightUnsigned, dividend, (width - 1).into());
        self.binary(Add, floor, negative)
    }
}

#[cfg(test)]
mod tests {
    use cilica_jit_ssa::Function;

    use super::*;

    /// On a constant dividend, each step of the expansion folds.
    #[test]
    fn expansions_agree_with_division() {
        let near = |center: i64| (-2..=2).map(move |step| center.wrapping_add(step));
        let centers = [0, 5, 10, 21, -7, 641, 1_000_000_007, 1 << 30, 1 << 31, -(1 << 31), 1 << 40, 1 << 62, i64::MAX];
        let samples: Vec<i64> = centers.into_iter().flat_map(near).collect();
        let mut emitter = Emitter::new(Function::default());
        emitter.expands_division = true;
        let mut expanded = 0;
        for ty in [Scalar::I32, Scalar::I64] {
            for op in [Divide, DivideUnsigned, Remainder, RemainderUnsigned] {
                for (&a, &b) in samples.iter().flat_map(|a| samples.iter().map(move |b| (a, b))) {
                    let [dividend, divisor] = [a, b].map(|bits| emitter.constant(ty, bits));
                    let bits = emitter.function.as_constant(divisor).unwrap();
                    let Some(result) = emitter.divide_by_constant(op, dividend, bits) else { continue };
                    assert_eq!(result, emitter.binary(op, dividend, divisor), "{a} {op:?} {b} as {ty:?}");
                    expanded += 1;
                }
            }
        }
        assert!(expanded > 20_000);
    }
}
