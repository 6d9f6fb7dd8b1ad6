//! Replaces a bounds check, or any other test of the order of an affine index, by guards ahead of
//! the loop on its first and last values.
//!
//! The last value is computed in 64 bits from a bound on the turns. If both ends are within the
//! length, so is every exact value between them, and each is what the wrapping arithmetic gives.

use cilica_jit_ssa::BinaryOp::{Add, DivideUnsigned, Multiply, Subtract};
use cilica_jit_ssa::{Block, Condition, Conversion, Op, Scalar, Value};

use super::expected_turns;
use super::induction::{Affine, Counted, ExitTest};
use super::scope::Scope;

/// Below this, the guards cost as much as the checks.
const MIN_TURNS: f32 = 4.0;

pub(super) struct Predication {
    counted: Counted,
    downwards: bool,
    /// How often the loop can go round again, once guards have made sure of that.
    repeats: Option<Value>,
}

impl Predication {
    pub fn new(scope: &Scope, affine: &Affine) -> Option<Self> {
        let test = ExitTest::at_bottom(scope.function, scope.flow, scope.id)?;
        let mut counted = test.on_induction(scope.function, &affine.inductions)?;
        let step = scope.function.as_constant(counted.induction.step);
        let downwards = counted.direction(step)?;
        let worthwhile = scope.can_speculate() && expected_turns(scope.flow, scope.id) >= MIN_TURNS;
        (worthwhile && scope.is_invariant(counted.limit)).then_some(Self { counted, downwards, repeats: None })
    }

    /// Returns whether guards now stand for the check.
    pub fn cover(&mut self, scope: &mut Scope, affine: &Affine, block: Block, check: Value) -> bool {
        let (Op::ExitIf(condition, _), &[left, right]) = (scope.function[check].op, &scope.function[check].args[..])
        else {
            return false;
        };
        let (fails, index, length) =
            if scope.is_invariant(right) { (condition, left, right) } else { (condition.swapped(), right, left) };
        // A check after the exit test never sees the last value.
        let after_test = scope.flow.latches(scope.id).contains(&block);
        if matches!(fails, Condition::Equal | Condition::NotEqual)
            || after_test
            || !scope.is_invariant(length)
            || !affine.holds(scope, index)
        {
            return false;
        }
        let repeats = self.repeats.unwrap_or_else(|| self.guard_count(scope));
        self.repeats = Some(repeats);
        let (first, slope) = (affine.first(scope, index), affine.slope(scope, index));
        scope.guard(fails, first, length);
        // Where the test itself does not keep the last value from wrapping, another must.
        let (unsigned, fails, wraps) = match fails {
            Condition::Above | Condition::AboveOrEqual => (true, fails, None),
            Condition::Below => (true, Condition::Less, Some((Condition::Greater, u32::MAX.into()))),
            Condition::BelowOrEqual => (true, Condition::LessOrEqual, Some((Condition::Greater, u32::MAX.into()))),
            Condition::Less | Condition::LessOrEqual => (false, fails, Some((Condition::Greater, i32::MAX.into()))),
            _ => (false, fails, Some((Condition::Less, i32::MIN.into()))),
        };
        let (first, slope) = (extend(scope, first, unsigned), extend(scope, slope, false));
        let distance = scope.binary(Multiply, repeats, slope);
        let (last, length) = (scope.binary(Add, first, distance), extend(scope, length, unsigned));
        scope.guard(fails, last, length);
        if let Some((wraps, extreme)) = wraps {
            let extreme = scope.function.constant(Scalar::I64, extreme);
            scope.guard(wraps, last, extreme);
        }
        true
    }

    /// Guards that the counter starts short of its limit and does not wrap past it.
    fn guard_count(&self, scope: &mut Scope) -> Value {
        use Condition::*;
        let Counted { induction, tests_next, stays_if, limit } = self.counted;
        let (unsigned, strict) = (self.counted.is_unsigned(), self.counted.is_strict());
        let (start, end) = (extend(scope, induction.start, unsigned), extend(scope, limit, unsigned));
        let stride = match scope.function.as_constant(induction.step) {
            Some(step) => scope.function.constant(Scalar::I64, step.abs()),
            None => {
                let zero = scope.function.constant(Scalar::I32, 0);
                scope.guard(LessOrEqual, induction.step, zero);
                extend(scope, induction.step, true)
            }
        };
        // From the value that a test before the first turn would have seen, to the last that passes.
        let gap = if self.downwards { scope.binary(Subtract, start, end) } else { scope.binary(Subtract, end, start) };
        let mut span = scope.binary_constant(Subtract, gap, strict.into());
        if tests_next {
            scope.guard(stays_if.negated(false), induction.start, limit);
        } else {
            span = scope.binary(Add, span, stride);
            let zero = scope.function.constant(Scalar::I64, 0);
            scope.guard(Less, span, zero);
        }
        if !strict || scope.function.as_constant(stride) != Some(1) {
            let overshoot = scope.binary_constant(Subtract, stride, strict.into());
            let (op, fails, extreme) = match (self.downwards, unsigned) {
                (false, false) => (Add, Greater, i32::MAX.into()),
                (false, true) => (Add, Greater, u32::MAX.into()),
                (true, false) => (Subtract, Less, i32::MIN.into()),
                (true, true) => (Subtract, Less, 0),
            };
            let (furthest, extreme) = (scope.binary(op, end, overshoot), scope.function.constant(Scalar::I64, extreme));
            scope.guard(fails, furthest, extreme);
        }
        scope.binary(DivideUnsigned, span, stride)
    }
}

pub(super) fn extend(scope: &mut Scope, value: Value, unsigned: bool) -> Value {
    if let Some(bits) = scope.function.as_constant(value) {
        return scope.function.constant(Scalar::I64, if unsigned { (bits as u32).into() } else { bits });
    }
    let conversion = if unsigned { Conversion::ZeroExtend } else { Conversion::SignExtend };
    scope.emit(Op::Convert(conversion), Scalar::I64, &[value])
}
