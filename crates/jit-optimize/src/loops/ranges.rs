//! Removes the checks that follow from dominating tests by induction over loops.
//!
//! Two demand-driven provers share the facts: one gives an `I32` an interval, and the other shows
//! that one value is at most another. Both reason about exact integers, and step through a sum only
//! in a direction that wrapping cannot falsify. Each question has a fixed amount of fuel.

use cilica_abi::object::MAX_ARRAY_LENGTH;
use cilica_jit_ssa::{Alias, BinaryOp, Block, Condition, Conversion, Flow, Function, LoopId, Op, Scalar, Table, Value};
use smallvec::SmallVec;

use super::homes;
use crate::emit::{Range, binary_range};

const FUEL: u32 = 96;
const MAX_FACTS: usize = 12;
const ANY: Range = Range::of(Scalar::I32);

/// Before the instruction at this position.
#[derive(Clone, Copy)]
struct Point(Block, usize);

#[derive(Clone, Copy)]
struct Fact {
    condition: Condition,
    other: Value,
    from: Point,
}

pub(super) struct Ranges<'a> {
    function: &'a Function,
    flow: &'a Flow,
    homes: Table<Value, Option<Block>>,
    facts: Table<Value, SmallVec<[Fact; 1]>>,
    fuel: u32,
    /// Parameters whose intervals are being found, each with what holds by induction so far.
    assumed_ranges: Vec<(Value, Range)>,
    /// Likewise, for `left + slack <= right`.
    assumed_orders: Vec<(Value, Value, i64)>,
}

enum Change {
    Remove,
    Decide(bool),
    Become(Op),
}

pub(super) fn remove_checks(function: &mut Function, flow: &Flow) {
    let mut ranges = Ranges::new(function, flow);
    let mut changes = Vec::new();
    for &block in &flow.order {
        let near_loop = flow.loop_of[block].is_some()
            || function[block].edges.iter().any(|edge| flow.loop_headed_by(edge.target).is_some());
        for (position, &value) in function[block].instructions.iter().enumerate().filter(|_| near_loop) {
            changes.extend(ranges.improve(value, Point(block, position)).map(|change| (block, value, change)));
        }
    }
    for (block, value, change) in changes {
        match change {
            Change::Remove => function[block].instructions.retain(|&other| other != value),
            Change::Decide(holds) => {
                let zero = function.constant(Scalar::I32, 0);
                function[value].op = Op::Branch(if holds { Condition::Equal } else { Condition::NotEqual });
                function[value].args.fill(zero);
            }
            Change::Become(op) => (function[value].op, function[value].site, function[value].state) = (op, None, None),
        }
    }
}

impl<'a> Ranges<'a> {
    pub fn new(function: &'a Function, flow: &'a Flow) -> Self {
        let mut facts: Table<Value, SmallVec<[Fact; 1]>> = Table::filled(function.values.len(), SmallVec::new());
        let mut learn = |condition: Condition, args: &[Value], from: Point| {
            for (value, condition, other) in [(args[0], condition, args[1]), (args[1], condition.swapped(), args[0])] {
                let known = &mut facts[value];
                if function.ty(value) == Scalar::I32 && !function[value].op.floats() && known.len() < 4 * MAX_FACTS {
                    known.push(Fact { condition, other, from });
                }
            }
        };
        for &block in &flow.order {
            for (position, &value) in function[block].instructions.iter().enumerate() {
                let (args, edges) = (&function[value].args, &function[block].edges);
                match function[value].op {
                    Op::ExitIf(condition, _) => learn(condition.negated(false), args, Point(block, position + 1)),
                    Op::Branch(condition) => {
                        learn(condition, args, Point(edges[0].target, 0));
                        learn(condition.negated(false), args, Point(edges[1].target, 0));
                    }
                    _ => {}
                }
            }
        }
        let homes = homes(function, flow);
        Self { function, flow, homes, facts, fuel: 0, assumed_ranges: Vec::new(), assumed_orders: Vec::new() }
    }

    /// From the start of the block on.
    pub fn is_never_negative(&mut self, value: Value, block: Block) -> bool {
        self.fresh_range(value, Point(block, 0)).min >= 0
    }

    fn fresh_range(&mut self, value: Value, at: Point) -> Range {
        self.fuel = FUEL;
        self.range(value, at)
    }

    fn improve(&mut self, value: Value, at: Point) -> Option<Change> {
        use BinaryOp::*;
        let instruction = &self.function[value];
        let args = &instruction.args;
        if self.function[*args.first()?].ty != Some(Scalar::I32) {
            return None;
        }
        match instruction.op {
            Op::ExitIf(condition, _) => {
                self.holds(condition.negated(false), args[0], args[1], at).then_some(Change::Remove)
            }
            Op::Branch(condition) => [(condition, true), (condition.negated(false), false)]
                .into_iter()
                .find_map(|(tested, holds)| self.holds(tested, args[0], args[1], at).then_some(Change::Decide(holds))),
            Op::Convert(Conversion::SignExtend) => {
                (self.fresh_range(args[0], at).min >= 0).then_some(Change::Become(Op::Convert(Conversion::ZeroExtend)))
            }
            Op::Binary(op @ (Divide | Remainder)) => {
                let unsigned = if op == Divide { DivideUnsigned } else { RemainderUnsigned };
                args.iter()
                    .all(|&arg| self.fresh_range(arg, at).min >= 0)
                    .then_some(Change::Become(Op::Binary(unsigned)))
            }
            Op::Binary(op @ (AddChecked | SubtractChecked)) => {
                let plain = if op == AddChecked { Add } else { Subtract };
                let (left, right) = (self.fresh_range(args[0], at), self.fresh_range(args[1], at));
                Range::arithmetic(plain, left, right, Scalar::I32).map(|_| Change::Become(Op::Binary(plain)))
            }
            _ => None,
        }
    }

    fn holds(&mut self, condition: Condition, left: Value, right: Value, at: Point) -> bool {
        use Condition::*;
        let mut ordered = |low, high, slack| {
            self.fuel = FUEL;
            self.at_most(low, high, slack, at)
        };
        match condition {
            Equal => false,
            NotEqual => ordered(left, right, 1) || ordered(right, left, 1),
            Less => ordered(left, right, 1),
            LessOrEqual => ordered(left, right, 0),
            Below | BelowOrEqual => {
                ordered(left, right, (condition == Below).into()) && self.fresh_range(left, at).min >= 0
            }
            Greater | GreaterOrEqual | Above | AboveOrEqual => self.holds(condition.swapped(), right, left, at),
        }
    }

    fn spend(&mut self) -> bool {
        self.fuel = self.fuel.saturating_sub(1);
        self.fuel > 0
    }

    fn facts(&self, value: Value, at: Point) -> SmallVec<[Fact; 4]> {
        let applies = |&Fact { from, .. }: &Fact| {
            if from.0 == at.0 { from.1 <= at.1 } else { self.flow.dominates(from.0, at.0) }
        };
        self.facts[value].iter().copied().filter(applies).take(MAX_FACTS).collect()
    }

    /// What each predecessor passes for a parameter, and where; a preheader is first.
    fn inputs(&self, parameter: Value) -> (Option<LoopId>, SmallVec<[(Value, Point); 2]>) {
        let block = self.homes[parameter].expect("a parameter has a block");
        let position = self.function[block].parameters.iter().position(|&other| other == parameter);
        let input = |&from: &Block| {
            let data = &self.function[from];
            (data.edges[0].args[position.expect("it is the block's")], Point(from, data.instructions.len()))
        };
        (self.flow.loop_headed_by(block), self.flow.predecessors[block].iter().map(input).collect())
    }

    fn range(&mut self, value: Value, at: Point) -> Range {
        self.range_to_depth(value, at, 2)
    }

    /// `depth` limits how far facts lead on to other facts.
    fn range_to_depth(&mut self, value: Value, at: Point, depth: u32) -> Range {
        if let Some(bits) = self.function.as_constant(value) {
            return Range { min: bits, max: bits };
        }
        let mut range = self.defined_range(value, at, depth);
        for fact in self.facts(value, at) {
            let other = match (self.function[fact.other].op, depth) {
                // Going round another loop for a bound seldom pays.
                (Op::Parameter, _) | (_, 0) => self.leaf_range(fact.other),
                _ => self.range_to_depth(fact.other, at, depth - 1),
            };
            range = range.narrowed(fact.condition, other);
        }
        range
    }

    fn leaf_range(&self, value: Value) -> Range {
        match self.function[value].op {
            Op::Const(bits) => Range { min: bits, max: bits },
            Op::Load(access) if access.alias == Alias::Length => Range { min: 0, max: MAX_ARRAY_LENGTH.into() },
            Op::Load(access) => Range::of(access.scalar),
            Op::Convert(Conversion::Narrow(scalar)) => Range::of(scalar),
            Op::Compare(_) => Range { min: 0, max: 1 },
            _ => ANY,
        }
    }

    fn defined_range(&mut self, value: Value, at: Point, depth: u32) -> Range {
        if let Some(&(_, range)) = self.assumed_ranges.iter().find(|&&(parameter, _)| parameter == value) {
            return range;
        }
        let definition = &self.function[value];
        let operand = |this: &mut Self, index: usize| this.range_to_depth(definition.args[index], at, depth);
        match definition.op {
            Op::Parameter if self.spend() => self.parameter_range(value),
            Op::Binary(op) if self.spend() => {
                binary_range(op, operand(self, 0), operand(self, 1), Scalar::I32).unwrap_or(ANY)
            }
            Op::Select(_) if self.spend() => union(operand(self, 2), operand(self, 3)),
            _ => self.leaf_range(value),
        }
    }

    /// Any bound that the inputs keep while the parameter keeps it holds by induction.
    fn parameter_range(&mut self, parameter: Value) -> Range {
        let (in_loop, inputs) = self.inputs(parameter);
        let Some(&(first, at)) = inputs.first() else { return ANY };
        let first = self.range(first, at);
        let given = |this: &mut Self, assumed: Range| {
            this.assumed_ranges.push((parameter, assumed));
            let all = inputs[1..].iter().fold(first, |all, &(input, at)| union(all, this.range(input, at)));
            this.assumed_ranges.pop();
            all
        };
        let known = given(self, ANY);
        if in_loop.is_none() {
            return known;
        }
        let mut guesses = [Range { min: first.min, ..known }, Range { max: first.max, ..known }].into_iter();
        let inductive =
            guesses.find_map(|guess| (guess != known).then(|| given(self, guess)).filter(|found| found.within(guess)));
        inductive.unwrap_or(known)
    }

    /// Whether `left + slack <= right`, exactly.
    fn at_most(&mut self, left: Value, right: Value, slack: i64, at: Point) -> bool {
        if left == right {
            return slack <= 0;
        }
        if self.assumed_orders.iter().any(|&(low, high, known)| (low, high) == (left, right) && slack <= known) {
            return true;
        }
        let facts = self.facts(left, at);
        let bound = |fact: &Fact| match fact.condition {
            Condition::Less | Condition::Below => Some(1),
            Condition::LessOrEqual | Condition::BelowOrEqual | Condition::Equal => Some(0),
            _ => None,
        };
        if !self.spend() {
            return false;
        }
        // Facts about the right side itself settle most questions, so they come first.
        let (direct, others): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) = facts.iter().partition(|fact| fact.other == right);
        let through = |this: &mut Self, fact: &Fact| {
            let unsigned = matches!(fact.condition, Condition::Below | Condition::BelowOrEqual);
            bound(fact).is_some_and(|gap| {
                (!unsigned || this.range(fact.other, at).min >= 0) && this.at_most(fact.other, right, slack - gap, at)
            })
        };
        direct.into_iter().any(|fact| through(self, fact))
            || self.at_most_by_definition(left, right, slack, at)
            || self.range(left, at).max + slack <= self.range(right, at).min
            || others.into_iter().any(|fact| through(self, fact))
    }

    fn at_most_by_definition(&mut self, left: Value, right: Value, slack: i64, at: Point) -> bool {
        use BinaryOp::*;
        let function = self.function;
        if let (Op::Binary(Add), &[base, added]) = (function[right].op, &function[right].args[..])
            && let Some(added) = function.as_constant(added)
            // Wrapping below the bottom only makes it larger.
            && (added <= 0 || self.range(base, at).max + added <= ANY.max)
            && self.at_most(left, base, slack - added, at)
        {
            return true;
        }
        match (function[left].op, &function[left].args[..]) {
            (Op::Binary(op @ (Add | Subtract)), &[base, other]) => {
                let other = self.range(other, at);
                let added = if op == Add { other } else { Range { min: -other.max, max: -other.min } };
                // Wrapping past the top only makes it smaller.
                (added.min >= 0 || self.range(base, at).min + added.min >= ANY.min)
                    && self.at_most(base, right, slack + added.max, at)
            }
            (Op::Binary(And), &[a, b]) => {
                [b, a].into_iter().any(|mask| self.range(mask, at).min >= 0 && self.at_most(mask, right, slack, at))
            }
            (Op::Binary(op @ (ShiftRight | ShiftRightUnsigned | Divide | DivideUnsigned)), &[whole, by]) => {
                let shrinks = matches!(op, ShiftRight | ShiftRightUnsigned) || self.range(by, at).min > 0;
                shrinks && self.range(whole, at).min >= 0 && self.at_most(whole, right, slack, at)
            }
            (Op::Binary(Remainder | RemainderUnsigned), &[_, divisor]) => {
                self.range(divisor, at).min >= 0 && self.at_most(divisor, right, slack - 1, at)
            }
            (Op::Parameter, _) => self.at_most_by_induction(left, right, slack),
            _ => false,
        }
    }

    fn at_most_by_induction(&mut self, parameter: Value, right: Value, slack: i64) -> bool {
        let block = self.homes[parameter].expect("a parameter has a block");
        let is_earlier = self.homes[right].is_none_or(|home| home != block && self.flow.dominates(home, block));
        let is_open = self.assumed_orders.iter().any(|&(low, ..)| low == parameter);
        let (_, inputs) = self.inputs(parameter);
        if !is_earlier || is_open || inputs.is_empty() {
            return false;
        }
        let mut inputs = inputs.into_iter();
        if !inputs.next().is_some_and(|(input, at)| self.at_most(input, right, slack, at)) {
            return false;
        }
        self.assumed_orders.push((parameter, right, slack));
        let holds = inputs.all(|(input, at)| self.at_most(input, right, slack, at));
        self.assumed_orders.pop();
        holds
    }
}

fn union(a: Range, b: Range) -> Range {
    Range { min: a.min.min(b.min), max: a.max.max(b.max) }
}
