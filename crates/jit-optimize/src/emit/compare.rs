//! Puts comparisons in a normal form, and decides those that ranges or earlier tests settle.

use cilica_jit_ssa::{BinaryOp, Condition, Conversion, Function, Op, Scalar, Value};

use super::knowledge::Range;
use super::{Emitter, Position, evaluate};

#[derive(Clone, Copy)]
pub(crate) struct Test {
    pub condition: Condition,
    pub left: Value,
    pub right: Value,
}

#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    Known(bool),
    Open(Test),
}

// Two integers are in exactly one of five relations: equal, or a signed order with an unsigned one.
const EQUAL: u8 = 1;
const LESS_BELOW: u8 = 2;
const LESS_ABOVE: u8 = 4;
const GREATER_BELOW: u8 = 8;
const GREATER_ABOVE: u8 = 16;
const ANY: u8 = 31;

const fn relations(condition: Condition) -> u8 {
    match condition {
        Condition::Equal => EQUAL,
        Condition::Less => LESS_BELOW | LESS_ABOVE,
        Condition::Greater => GREATER_BELOW | GREATER_ABOVE,
        Condition::Below => LESS_BELOW | GREATER_BELOW,
        Condition::Above => LESS_ABOVE | GREATER_ABOVE,
        _ => ANY & !relations(condition.negated(false)),
    }
}

fn possible_relations(left: Range, right: Range) -> u8 {
    let when = |possible: bool, relation: u8| if possible { relation } else { 0 };
    let ordered = |low: Range, high: Range| {
        low.min.max(0) < high.max && low.max >= 0 || low.min < high.max.min(-1) && high.min < 0
    };
    when(left.min <= right.max && right.min <= left.max, EQUAL)
        | when(ordered(left, right), LESS_BELOW)
        | when(ordered(right, left), GREATER_ABOVE)
        | when(left.min < 0 && right.max >= 0, LESS_ABOVE)
        | when(right.min < 0 && left.max >= 0, GREATER_BELOW)
}

const fn unsigned(condition: Condition) -> Condition {
    match condition {
        Condition::Less => Condition::Below,
        Condition::LessOrEqual => Condition::BelowOrEqual,
        Condition::Greater => Condition::Above,
        Condition::GreaterOrEqual => Condition::AboveOrEqual,
        other => other,
    }
}

impl Emitter {
    pub fn test(&mut self, condition: Condition, left: Value, right: Value) -> Verdict {
        let test = Test { condition, left, right };
        if let Some(holds) = self.decide(test) {
            return Verdict::Known(holds);
        }
        match self.simpler_test(test) {
            Some(simpler) => self.test(simpler.condition, simpler.left, simpler.right),
            None => Verdict::Open(test),
        }
    }

    pub fn test_constant(&mut self, condition: Condition, left: Value, bits: i64) -> Verdict {
        let right = self.constant(self.ty(left), bits);
        self.test(condition, left, right)
    }

    pub fn negated(&self, verdict: Verdict) -> Verdict {
        match verdict {
            Verdict::Known(holds) => Verdict::Known(!holds),
            Verdict::Open(test) => {
                Verdict::Open(Test { condition: test.condition.negated(self.ty(test.left).is_float()), ..test })
            }
        }
    }

    /// One or zero.
    pub fn truth(&mut self, verdict: Verdict) -> Value {
        let Test { condition, left, right } = match verdict {
            Verdict::Known(holds) => return self.constant(Scalar::I32, holds.into()),
            Verdict::Open(test) => test,
        };
        let is_truth = self.ty(left) == Scalar::I32 && self.range(left).within(Range { min: 0, max: 1 });
        if is_truth && condition == Condition::NotEqual && self.function.as_constant(right) == Some(0) {
            return left;
        }
        self.pure(Op::Compare(condition), Scalar::I32, &[left, right])
    }

    /// In the state of an exit taken on this verdict, puts constants for the truths that are known.
    pub fn settle_truths(&mut self, at: Position, verdict: Verdict) {
        let Some(id) = at.state else { return };
        let mut state = std::mem::take(&mut self.function.states[id]);
        for value in state.values_mut() {
            let Op::Compare(condition) = self.function[*value].op else { continue };
            let (left, right) = (self.function[*value].args[0], self.function[*value].args[1]);
            let implied = match verdict {
                Verdict::Open(exit) if (exit.left, exit.right) == (left, right) => {
                    let opposite = condition.negated(self.ty(left).is_float());
                    [condition, opposite].contains(&exit.condition).then_some(exit.condition == condition)
                }
                _ => None,
            };
            if let Some(holds) = implied.or_else(|| self.decide(Test { condition, left, right })) {
                *value = self.constant(Scalar::I32, holds.into());
            }
        }
        self.function.states[id] = state;
    }

    pub fn select(&mut self, verdict: Verdict, if_true: Value, if_false: Value) -> Value {
        let test = match verdict {
            Verdict::Known(holds) => return if holds { if_true } else { if_false },
            Verdict::Open(test) => test,
        };
        let ty = self.ty(if_true);
        match (self.function.as_constant(if_true), self.function.as_constant(if_false)) {
            _ if if_true == if_false => if_true,
            (Some(1), Some(0)) if ty == Scalar::I32 => self.truth(verdict),
            (Some(0), Some(1)) if ty == Scalar::I32 => self.truth(self.negated(verdict)),
            _ => self.pure(Op::Select(test.condition), ty, &[test.left, test.right, if_true, if_false]),
        }
    }

    pub(super) fn decide(&self, Test { condition, left, right }: Test) -> Option<bool> {
        let ty = self.ty(left);
        if ty.is_float() {
            let (left, right) = (self.function.as_constant(left)?, self.function.as_constant(right)?);
            return Some(evaluate::compare_floats(condition, ty, left, right));
        }
        let mut possible = if left == right { EQUAL } else { possible_relations(self.range(left), self.range(right)) };
        for fact in self.facts(left).filter(|fact| fact.other == right) {
            possible &= relations(fact.condition);
        }
        possible &= self.relations_by_definition(left, right);
        if possible & !relations(condition) == 0 {
            Some(true)
        } else {
            (possible & relations(condition) == 0).then_some(false)
        }
    }

    fn relations_by_definition(&self, left: Value, right: Value) -> u8 {
        let definition = &self.function[left];
        match (definition.op, &definition.args[..]) {
            (Op::Binary(BinaryOp::RemainderUnsigned), &[_, divisor]) if divisor == right => relations(Condition::Below),
            (Op::Binary(BinaryOp::Add), &[base, step]) if base == right && self.ty(left) == Scalar::I32 => {
                let step = self.range(step);
                match Range::arithmetic(BinaryOp::Add, self.range(base), step, Scalar::I32) {
                    Some(_) if step.max < 0 => relations(Condition::Less),
                    Some(_) if step.min > 0 => relations(Condition::Greater),
                    _ => ANY,
                }
            }
            _ => ANY,
        }
    }

    fn simpler_test(&mut self, Test { condition, left, right }: Test) -> Option<Test> {
        use Condition::*;
        let constant = self.function.as_constant(right);
        if self.function.as_constant(left).is_some() && constant.is_none() {
            return Some(Test { condition: condition.swapped(), left: right, right: left });
        }
        if self.ty(left).is_float() {
            return None;
        }
        let definition = &self.function[left];
        let (op, args) = (definition.op, definition.args.clone());
        match (op, condition, constant) {
            (_, Above, Some(0)) => Some(Test { condition: NotEqual, left, right }),
            (_, BelowOrEqual, Some(0)) => Some(Test { condition: Equal, left, right }),
            (Op::Compare(inner), Equal | NotEqual, Some(bit @ (0 | 1))) => {
                let same = (condition == Equal) == (bit == 1);
                let condition = if same { inner } else { inner.negated(self.ty(args[0]).is_float()) };
                Some(Test { condition, left: args[0], right: args[1] })
            }
            (Op::Binary(BinaryOp::Subtract | BinaryOp::Xor), Equal | NotEqual, Some(0)) => {
                Some(Test { condition, left: args[0], right: args[1] })
            }
            // Tests of one number plus different constants then inform each other. The loop passes
            // want a counter's step left in its test.
            (
                Op::Binary(BinaryOp::Add),
                Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual,
                Some(bound),
            ) if self.ty(left) == Scalar::I32 && self.function[Function::ENTRY].parameters.contains(&args[0]) => {
                let step = self.function.as_constant(args[1])?;
                Range::arithmetic(BinaryOp::Add, self.range(args[0]), Range { min: step, max: step }, Scalar::I32)?;
                let right = self.constant(Scalar::I32, i32::try_from(bound - step).ok()?.into());
                Some(Test { condition, left: args[0], right })
            }
            // Whether a number divides by a power of two does not depend on its sign.
            (Op::Binary(BinaryOp::Remainder), Equal | NotEqual, Some(0)) => {
                let divisor = self.function.as_constant(args[1]).filter(|&bits| bits > 0 && bits.count_ones() == 1)?;
                Some(Test { condition, left: self.binary_constant(BinaryOp::And, args[0], divisor - 1), right })
            }
            (Op::Convert(extension @ (Conversion::SignExtend | Conversion::ZeroExtend)), ..) => {
                self.narrower_test(condition, extension, args[0], right)
            }
            _ => None,
        }
    }

    /// Compares in 32 bits what was extended to 64.
    fn narrower_test(
        &mut self,
        condition: Condition,
        extension: Conversion,
        left: Value,
        right: Value,
    ) -> Option<Test> {
        let (right, right_extension) = match self.function[right].op {
            Op::Const(bits) if i32::try_from(bits).is_ok() => {
                (self.constant(Scalar::I32, bits), Conversion::SignExtend)
            }
            Op::Convert(other @ (Conversion::SignExtend | Conversion::ZeroExtend)) => {
                (self.function[right].args[0], other)
            }
            _ => return None,
        };
        let sides = [(left, extension), (right, right_extension)];
        let both_are = |wanted| sides.iter().all(|&(value, own)| own == wanted || self.range(value).min >= 0);
        if both_are(Conversion::SignExtend) {
            Some(Test { condition, left, right })
        } else {
            both_are(Conversion::ZeroExtend).then_some(Test { condition: unsigned(condition), left, right })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_allow_exactly_the_relations_of_their_members() {
        let ranges: Vec<_> = (-3..3).flat_map(|min| (min..3).map(move |max| Range { min, max })).collect();
        for (&left, &right) in ranges.iter().flat_map(|left| ranges.iter().map(move |right| (left, right))) {
            let pairs = (left.min..=left.max).flat_map(|a| (right.min..=right.max).map(move |b| (a, b)));
            let relation = |(a, b): (i64, i64)| match (a < b, (a as u64) < b as u64) {
                _ if a == b => EQUAL,
                (true, true) => LESS_BELOW,
                (true, false) => LESS_ABOVE,
                (false, true) => GREATER_BELOW,
                (false, false) => GREATER_ABOVE,
            };
            assert_eq!(possible_relations(left, right), pairs.map(relation).fold(0, |all, one| all | one));
        }
    }
}
