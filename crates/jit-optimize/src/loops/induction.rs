//! Induction variables, the tests that count loops, and values that are affine in the turn number.
//!
//! All of it is about `I32`s and holds modulo 2^32. Whoever needs exact values must show that
//! nothing wraps.

use cilica_jit_ssa::{BinaryOp, Block, Condition, Conversion, Flow, Function, LoopId, Op, Scalar, Value};

use super::scope::Scope;

const MAX_DEPTH: u32 = 6;

/// A header's parameter to which every turn adds `step`.
#[derive(Clone, Copy)]
pub(super) struct Induction {
    pub parameter: Value,
    pub start: Value,
    /// Not known to be invariant, unless it is a constant.
    pub step: Value,
    pub next: Value,
}

impl Induction {
    pub fn all(function: &Function, flow: &Flow, id: LoopId) -> Vec<Self> {
        let passed = |block: Block, position: usize| function[block].edges[0].args[position];
        let found = |(position, &parameter): (usize, &Value)| {
            let next = passed(flow.latches(id)[0], position);
            let same = flow.latches(id).iter().all(|&latch| passed(latch, position) == next);
            if !same || function.ty(next) != Scalar::I32 || function[next].op != Op::Binary(BinaryOp::Add) {
                return None;
            }
            match function[next].args[..] {
                [own, step] | [step, own] if own == parameter => {
                    Some(Self { parameter, start: passed(flow.preheader(id), position), step, next })
                }
                _ => None,
            }
        };
        function[flow.loops[id].header].parameters.iter().enumerate().filter_map(found).collect()
    }
}

/// A branch that leaves the loop unless `left` and `right` meet the condition.
#[derive(Clone, Copy)]
pub(super) struct ExitTest {
    pub block: Block,
    stays_if: Condition,
    left: Value,
    right: Value,
}

/// An exit test of an induction variable, or of its next value, against `limit`.
pub(super) struct Counted {
    pub induction: Induction,
    pub tests_next: bool,
    pub stays_if: Condition,
    /// Not known to be invariant.
    pub limit: Value,
}

impl Counted {
    pub fn is_unsigned(&self) -> bool {
        use Condition::*;
        matches!(self.stays_if, Below | BelowOrEqual | Above | AboveOrEqual)
    }

    pub fn is_strict(&self) -> bool {
        use Condition::*;
        matches!(self.stays_if, Less | Greater | Below | Above)
    }

    /// Whether the counter goes down, if its step, when known, leads towards its limit. An inequality
    /// becomes an order, which is the same test for a counter that starts short of the limit.
    pub fn direction(&mut self, step: Option<i64>) -> Option<bool> {
        use Condition::*;
        self.stays_if = match (self.stays_if, step) {
            (NotEqual, Some(1)) => Less,
            (NotEqual, Some(-1)) => Greater,
            (condition, _) => condition,
        };
        match (self.stays_if, step) {
            (Less | LessOrEqual | Below | BelowOrEqual, None | Some(1..)) => Some(false),
            (Greater | GreaterOrEqual | Above | AboveOrEqual, Some(..0)) => Some(true),
            _ => None,
        }
    }
}

/// The address of an element of an array or a span, but for a constant.
pub(super) struct Indexing {
    pub base: Value,
    /// An `I32`.
    pub index: Value,
    pub stride: i64,
}

pub(super) fn indexing(function: &Function, address: Value) -> Option<Indexing> {
    let (base, mut index, mut stride) = match (function[address].op, &function[address].args[..]) {
        (Op::ElementAddress { stride, .. }, &[base, index]) => (base, index, i64::from(stride)),
        (Op::Binary(BinaryOp::Add), &[base, offset]) if function.ty(offset) == Scalar::I64 => (base, offset, 1),
        _ => return None,
    };
    while function.ty(index) == Scalar::I64 {
        let definition = &function[index];
        let constant = definition.args.get(1).and_then(|&right| function.as_constant(right));
        stride = stride.checked_mul(match (definition.op, constant) {
            (Op::Binary(BinaryOp::Multiply), Some(factor)) => factor,
            (Op::Binary(BinaryOp::ShiftLeft), Some(count @ 0..32)) => 1 << count,
            (Op::Convert(Conversion::SignExtend | Conversion::ZeroExtend), _) => 1,
            _ => return None,
        })?;
        index = definition.args[0];
    }
    Some(Indexing { base, index, stride })
}

impl ExitTest {
    pub fn ending(function: &Function, flow: &Flow, id: LoopId, block: Block) -> Option<Self> {
        let branch = &function[function.terminator(block)];
        let (Op::Branch(condition), &[left, right]) = (branch.op, &branch.args[..]) else { return None };
        let stays = |edge: usize| flow.loop_contains(id, function[block].edges[edge].target);
        let stays_if = if stays(0) { condition } else { condition.negated(function.ty(left).is_float()) };
        (stays(0) != stays(1)).then_some(Self { block, stays_if, left, right })
    }

    /// The test just before the only latch.
    pub fn at_bottom(function: &Function, flow: &Flow, id: LoopId) -> Option<Self> {
        let &[latch] = flow.latches(id) else { return None };
        let &[block] = &flow.predecessors[latch][..] else { return None };
        Self::ending(function, flow, id, block)
    }

    pub fn on_induction(self, function: &Function, inductions: &[Induction]) -> Option<Counted> {
        let sides = [(self.left, self.stays_if, self.right), (self.right, self.stays_if.swapped(), self.left)];
        sides.into_iter().filter(|&(tested, ..)| !function[tested].op.floats()).find_map(|(tested, stays_if, limit)| {
            let &induction =
                inductions.iter().find(|induction| [induction.parameter, induction.next].contains(&tested))?;
            Some(Counted { induction, tests_next: tested == induction.next, stays_if, limit })
        })
    }
}

/// The induction variables of a loop that have invariant steps.
pub(super) struct Affine {
    pub inductions: Vec<Induction>,
}

impl Affine {
    pub fn new(scope: &Scope) -> Self {
        let mut inductions = Induction::all(scope.function, scope.flow, scope.id);
        inductions.retain(|induction| scope.is_invariant(induction.step));
        Self { inductions }
    }

    fn induction(&self, value: Value) -> Option<&Induction> {
        self.inductions.iter().find(|induction| induction.parameter == value)
    }

    /// Whether the value varies, and by the same amount on each turn.
    pub fn holds(&self, scope: &Scope, value: Value) -> bool {
        !scope.is_invariant(value) && scope.function.ty(value) == Scalar::I32 && self.is_affine(scope, value, MAX_DEPTH)
    }

    fn is_affine(&self, scope: &Scope, value: Value, depth: u32) -> bool {
        if scope.is_invariant(value) || self.induction(value).is_some() {
            return true;
        }
        let definition = &scope.function[value];
        let (Op::Binary(op), &[left, right], 1..) = (definition.op, &definition.args[..], depth) else { return false };
        let linear = match op {
            BinaryOp::Add | BinaryOp::Subtract => true,
            BinaryOp::Multiply => scope.is_invariant(left) || scope.is_invariant(right),
            BinaryOp::ShiftLeft => scope.is_invariant(right),
            _ => false,
        };
        linear && self.is_affine(scope, left, depth - 1) && self.is_affine(scope, right, depth - 1)
    }

    /// Computes in the preheader what an affine value is on the first turn.
    pub fn first(&self, scope: &mut Scope, value: Value) -> Value {
        if scope.is_invariant(value) {
            return value;
        }
        if let Some(induction) = self.induction(value) {
            return induction.start;
        }
        let (op, left, right) = operation(scope.function, value);
        let (left, right) = (self.first(scope, left), self.first(scope, right));
        scope.binary(op, left, right)
    }

    /// Computes in the preheader what each turn adds to an affine value.
    pub fn slope(&self, scope: &mut Scope, value: Value) -> Value {
        if scope.is_invariant(value) {
            return scope.function.constant(Scalar::I32, 0);
        }
        if let Some(induction) = self.induction(value) {
            return induction.step;
        }
        let (op, left, right) = operation(scope.function, value);
        let (left, right) = match op {
            BinaryOp::Add | BinaryOp::Subtract => (self.slope(scope, left), self.slope(scope, right)),
            _ if scope.is_invariant(right) => (self.slope(scope, left), right),
            _ => (left, self.slope(scope, right)),
        };
        scope.binary(op, left, right)
    }
}

fn operation(function: &Function, value: Value) -> (BinaryOp, Value, Value) {
    match (function[value].op, &function[value].args[..]) {
        (Op::Binary(op), &[left, right]) => (op, left, right),
        _ => unreachable!("an affine value is made of binary operations"),
    }
}

/// A value as multiples of other values, in their order, plus a constant. Two values with the same
/// terms are always the same distance apart.
#[derive(Default)]
pub(super) struct Polynomial {
    pub terms: Vec<(Value, i32)>,
    pub constant: i32,
}

impl Polynomial {
    pub fn of(function: &Function, value: Value) -> Self {
        let mut sum = Self::default();
        sum.add(function, value, 1, MAX_DEPTH);
        sum.terms.sort_unstable();
        sum
    }

    fn add(&mut self, function: &Function, value: Value, factor: i32, depth: u32) {
        let definition = &function[value];
        let constant = definition.args.get(1).and_then(|&right| function.as_constant(right)).map(|bits| bits as i32);
        let mut add = |operand: usize, factor| self.add(function, definition.args[operand], factor, depth - 1);
        match (definition.op, constant, depth) {
            (Op::Const(bits), ..) => self.constant = self.constant.wrapping_add(factor.wrapping_mul(bits as i32)),
            (Op::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract)), _, 1..) => {
                add(0, factor);
                add(1, if op == BinaryOp::Add { factor } else { factor.wrapping_neg() });
            }
            (Op::Binary(BinaryOp::Multiply), Some(by), 1..) => add(0, factor.wrapping_mul(by)),
            (Op::Binary(BinaryOp::ShiftLeft), Some(by), 1..) => add(0, factor.wrapping_shl(by as u32)),
            _ => self.terms.push((value, factor)),
        }
    }
}
