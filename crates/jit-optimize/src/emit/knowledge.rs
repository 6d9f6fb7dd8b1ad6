//! What is known of a value: a range and an exact type from its definition, and the comparisons
//! that dominate the current block. A null reference is zero and any other is positive.

use cilica_abi::object::{MAX_ARRAY_LENGTH, NULL_PAGE_SIZE};
use cilica_jit_ssa::{Alias, BinaryOp, Block, Condition, Conversion, Id, Op, Scalar, UnaryOp, Value};

use super::memory::TYPE_HANDLE;
use super::{Emitter, Test};

/// Only a value's latest facts are looked at, which keeps long chains of tests linear.
const FACTS_CONSULTED: usize = 24;

/// Signed and inclusive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Range {
    pub min: i64,
    pub max: i64,
}

impl Range {
    const ADDRESS: Self = Self { min: NULL_PAGE_SIZE as i64, max: i64::MAX };

    pub const fn of(ty: Scalar) -> Self {
        let (min, max) = match ty {
            Scalar::I8 => (i8::MIN as i64, i8::MAX as i64),
            Scalar::U8 => (0, u8::MAX as i64),
            Scalar::I16 => (i16::MIN as i64, i16::MAX as i64),
            Scalar::U16 => (0, u16::MAX as i64),
            Scalar::I32 => (i32::MIN as i64, i32::MAX as i64),
            Scalar::Ref => (0, i64::MAX),
            _ => (i64::MIN, i64::MAX),
        };
        Self { min, max }
    }

    pub const fn within(self, outer: Self) -> bool {
        outer.min <= self.min && self.max <= outer.max
    }

    const fn up_to(max: i64) -> Self {
        Self { min: 0, max }
    }

    /// Of the exact results of an addition, subtraction or multiplication, if none overflows `ty`.
    pub fn arithmetic(op: BinaryOp, left: Self, right: Self, ty: Scalar) -> Option<Self> {
        let apply = match op {
            BinaryOp::Add => i64::checked_add,
            BinaryOp::Subtract => i64::checked_sub,
            BinaryOp::Multiply => i64::checked_mul,
            _ => return None,
        };
        let corners = [
            apply(left.min, right.min)?,
            apply(left.min, right.max)?,
            apply(left.max, right.min)?,
            apply(left.max, right.max)?,
        ];
        Some(Self { min: *corners.iter().min()?, max: *corners.iter().max()? }).filter(|all| all.within(Self::of(ty)))
    }

    /// The part of this range that can stand in the relation to something in `other`.
    pub fn narrowed(self, condition: Condition, other: Self) -> Self {
        use Condition::*;
        let Self { min, max } = self;
        let unsigned = other.min >= 0;
        let (min, max) = match condition {
            Equal => (min.max(other.min), max.min(other.max)),
            NotEqual if other.min == other.max && min < max => {
                (min + i64::from(min == other.min), max - i64::from(max == other.min))
            }
            Less => (min, max.min(other.max.saturating_sub(1))),
            LessOrEqual => (min, max.min(other.max)),
            Greater => (min.max(other.min.saturating_add(1)), max),
            GreaterOrEqual => (min.max(other.min), max),
            Below if unsigned => (min.max(0), max.min(other.max - 1)),
            BelowOrEqual if unsigned => (min.max(0), max.min(other.max)),
            Above if unsigned && min >= 0 => (min.max(other.min.saturating_add(1)), max),
            AboveOrEqual if unsigned && min >= 0 => (min.max(other.min), max),
            _ => (min, max),
        };
        if min <= max { Self { min, max } } else { self }
    }
}

/// From here on in `block`, and in all it dominates, the value stands in this relation to `other`.
#[derive(Clone, Copy)]
pub(super) struct Fact {
    pub condition: Condition,
    pub other: Value,
    block: Block,
}

#[derive(Clone, Default)]
pub(super) struct Knowledge {
    range: Option<Range>,
    /// The type handle, unless the value is null.
    exact_type: Option<i64>,
    facts: smallvec::SmallVec<[Fact; 1]>,
}

impl Emitter {
    pub fn range(&self, value: Value) -> Range {
        let narrow = |range: Range, fact: Fact| range.narrowed(fact.condition, self.defined_range(fact.other));
        let mut range = self.facts(value).fold(self.defined_range(value), narrow);
        // More may be known of a sum's operand than when the sum was made.
        if let Some((base, step)) = self.with_constant(value, BinaryOp::Add).filter(|_| self.ty(value) == Scalar::I32) {
            let base = self.facts(base).fold(self.defined_range(base), narrow);
            let sum = Range::arithmetic(BinaryOp::Add, base, Range { min: step, max: step }, Scalar::I32);
            range = sum.map_or(range, |sum| range.narrowed(Condition::Equal, sum));
        }
        range
    }

    /// The bits of an integer or a word that can have only one value here.
    pub fn known_bits(&self, value: Value) -> Option<i64> {
        let range = self.range(value);
        (range.min == range.max).then_some(range.min)
    }

    /// The handle of the object's type, if it is not null.
    pub fn known_type(&self, object: Value) -> Option<i64> {
        let defined = self.knowledge.get(object.index()).and_then(|known| known.exact_type);
        defined.or_else(|| self.known_bits(self.find_numbered(Op::Load(TYPE_HANDLE), Scalar::I64, &[object])?))
    }

    /// The object is never null and always has this type.
    pub fn declare_object(&mut self, object: Value, handle: Option<i64>) {
        let constant = self.function.as_constant(object).is_some();
        let known = self.knowledge_mut(object);
        known.exact_type = handle;
        known.range = (!constant).then_some(Range::ADDRESS);
    }

    pub fn assume(&mut self, test: Test, holds: bool) {
        if self.ty(test.left).is_float() {
            return;
        }
        let condition = if holds { test.condition } else { test.condition.negated(false) };
        let block = self.block;
        for (value, condition, other) in
            [(test.left, condition, test.right), (test.right, condition.swapped(), test.left)]
        {
            if !self.function[value].op.floats() {
                self.knowledge_mut(value).facts.push(Fact { condition, other, block });
            }
        }
    }

    pub(super) fn facts(&self, value: Value) -> impl Iterator<Item = Fact> {
        let facts = self.knowledge.get(value.index()).map_or(&[][..], |known| &known.facts);
        // The first few are kept in view: they are the null checks and the loop's own test.
        let (first, rest) = facts.split_at(facts.len().min(4));
        let latest = &rest[rest.len().saturating_sub(FACTS_CONSULTED)..];
        first.iter().chain(latest).copied().filter(|fact| self.is_dominated_by(fact.block))
    }

    pub(super) fn learn_from_definition(&mut self, value: Value) {
        let instruction = &self.function[value];
        let Some(ty) = instruction.ty.filter(|ty| !ty.is_float()) else { return };
        if let Op::NewObject { .. } | Op::NewArray { .. } = instruction.op {
            return self.declare_object(value, self.function.as_constant(instruction.args[0]));
        }
        if let Some(range) = self.result_range(instruction.op, ty, &instruction.args) {
            self.knowledge_mut(value).range = Some(range);
        }
    }

    pub(super) fn learn_from_inputs(&mut self, parameter: Value, inputs: impl Iterator<Item = (Block, Value)>) {
        if self.ty(parameter).is_float() {
            return;
        }
        let mut union = Range { min: i64::MAX, max: i64::MIN };
        let mut exact_type = None;
        for (block, input) in inputs {
            self.block = block;
            let range = self.range(input);
            union = Range { min: union.min.min(range.min), max: union.max.max(range.max) };
            if self.ty(input) == Scalar::Ref && range.max != 0 {
                let known = self.known_type(input);
                exact_type = Some(known.filter(|_| exact_type.is_none_or(|earlier| earlier == known)));
            }
        }
        let known = self.knowledge_mut(parameter);
        (known.range, known.exact_type) = (Some(union), exact_type.flatten());
    }

    fn knowledge_mut(&mut self, value: Value) -> &mut Knowledge {
        if self.knowledge.len() <= value.index() {
            self.knowledge.resize_with(value.index() + 64, Knowledge::default);
        }
        &mut self.knowledge[value.index()]
    }

    fn defined_range(&self, value: Value) -> Range {
        match self.function[value].op {
            Op::Const(bits) => Range { min: bits, max: bits },
            Op::FrameAddress { .. } | Op::ThreadContext => Range::ADDRESS,
            _ => self.knowledge.get(value.index()).and_then(|known| known.range).unwrap_or(Range::of(self.ty(value))),
        }
    }

    fn result_range(&self, op: Op, ty: Scalar, args: &[Value]) -> Option<Range> {
        let operand = |index: usize| self.range(args[index]);
        match op {
            Op::Binary(BinaryOp::Add) if ty == Scalar::Byref => {
                let object = self.ty(args[0]) == Scalar::Ref && operand(0).min > 0;
                (object || operand(0).within(Range::ADDRESS) && operand(1).min >= 0).then_some(Range::ADDRESS)
            }
            Op::Binary(op) if args.iter().all(|&arg| self.ty(arg).root_kind().is_none()) && ty != Scalar::Byref => {
                binary_range(op, operand(0), operand(1), ty)
            }
            Op::Unary(UnaryOp::PopCount | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros) => {
                Some(Range::up_to((8 * ty.size()).into()))
            }
            Op::Convert(Conversion::Narrow(to)) => {
                Some(if operand(0).within(Range::of(to)) { operand(0) } else { Range::of(to) })
            }
            Op::Convert(Conversion::ZeroExtend) if operand(0).min < 0 => Some(Range::up_to(u32::MAX.into())),
            Op::Convert(Conversion::SignExtend | Conversion::ZeroExtend) => Some(operand(0)),
            Op::Retype if self.ty(args[0]) == Scalar::Ref && operand(0).min > 0 => Some(Range::ADDRESS),
            Op::Retype => operand(0).within(Range::ADDRESS).then_some(Range::ADDRESS),
            Op::Compare(_) => Some(Range::up_to(1)),
            Op::Select(_) => {
                Some(Range { min: operand(2).min.min(operand(3).min), max: operand(2).max.max(operand(3).max) })
            }
            Op::ElementAddress { .. } => Some(Range::ADDRESS),
            Op::Bind { .. } if ty != Scalar::I64 => Some(Range::ADDRESS),
            Op::Load(TYPE_HANDLE) => Some(Range::ADDRESS),
            Op::Load(access) if access.alias == Alias::Length => Some(Range::up_to(MAX_ARRAY_LENGTH.into())),
            Op::Load(access) if access.scalar.is_small() => Some(Range::of(access.scalar)),
            _ => None,
        }
    }
}

pub(crate) fn binary_range(op: BinaryOp, left: Range, right: Range, ty: Scalar) -> Option<Range> {
    use BinaryOp::*;
    let width = i64::from(8 * ty.size());
    let count = (right.min == right.max).then_some(right.min & (width - 1));
    let both_positive = left.min >= 0 && right.min >= 0;
    match op {
        Add | Subtract | Multiply => Range::arithmetic(op, left, right, ty),
        And if both_positive => Some(Range::up_to(left.max.min(right.max))),
        And if left.min >= 0 => Some(Range::up_to(left.max)),
        And if right.min >= 0 => Some(Range::up_to(right.max)),
        Or | Xor if both_positive => Some(Range::up_to(i64::MAX >> ((left.max | right.max).leading_zeros() - 1))),
        ShiftLeft => {
            let factor = 1_i64 << count.filter(|&count| count < 63)?;
            Range::arithmetic(Multiply, left, Range { min: factor, max: factor }, ty)
        }
        ShiftRightUnsigned if left.min < 0 => Some(Range::up_to(Range::of(ty).max >> (count.filter(|&n| n > 0)? - 1))),
        ShiftRight | ShiftRightUnsigned => Some(match count {
            Some(count) => Range { min: left.min >> count, max: left.max >> count },
            None => Range { min: left.min.min(0), max: left.max.max(0) },
        }),
        Divide | DivideUnsigned if both_positive => Some(Range::up_to(left.max / right.min.max(1))),
        Divide if right.min > 0 => Some(Range { min: left.min / right.min, max: left.max.max(0) / right.min }),
        RemainderUnsigned if right.min >= 0 && right.max > 0 => Some(Range::up_to(right.max - 1)),
        Remainder if right.min >= 0 && right.max > 0 => {
            Some(Range { min: left.min.clamp(1 - right.max, 0), max: left.max.clamp(0, right.max - 1) })
        }
        Remainder | RemainderUnsigned if left.min >= 0 => Some(Range::up_to(left.max)),
        _ => None,
    }
}
