//! Lets a counted innermost loop poll once for each *stretch* of some thousand turns.
//!
//! The loop tests its counter against the end of the stretch, which is never beyond the limit. The
//! real test follows, and if the loop is not over, a cold path polls and starts the next stretch.
//! That poll has no frame state, so inside a `try` it throws nothing.

use cilica_jit_ssa::BinaryOp::{Add, Multiply, Subtract};
use cilica_jit_ssa::{Block, Condition, Instruction, Op, Scalar, SiteId, Value};

use super::appender::Appender;
use super::induction::{Affine, Counted, ExitTest};
use super::scope::Scope;

/// Of the loop's own, in a stretch: some tens of microseconds, beside which one wrong prediction is nothing.
const INSTRUCTIONS: usize = 1 << 16;
const MIN_TURNS: usize = 256;
const GOES_ON: f32 = 1e-3;

/// An address in `array` that the collector does not see or, with `from`, its distance from one in that.
pub(super) struct RawPointer {
    /// Invariant, or a parameter of the header.
    pub value: Value,
    pub array: Value,
    pub from: Option<Value>,
}

pub(super) struct Stretches {
    counted: Counted,
    downwards: bool,
    /// The block that tests the counter.
    bottom: Block,
    turns: i64,
    site: SiteId,
}

impl Stretches {
    pub fn plan(scope: &Scope, affine: &Affine) -> Option<Self> {
        let (function, flow) = (&*scope.function, scope.flow);
        let test = ExitTest::at_bottom(function, flow, scope.id)?;
        let mut counted = test.on_induction(function, &affine.inductions)?;
        let step = function.as_constant(counted.induction.step);
        let downwards = match (counted.stays_if, step) {
            (Condition::NotEqual, Some(step)) if step != 0 => step < 0,
            // With a step of zero, such a stretch might not end.
            (_, None) if !counted.is_strict() && !scope.has_tested_positive(counted.induction.step) => return None,
            _ => counted.direction(step)?,
        };
        let instructions = || flow.loop_blocks(scope.id).iter().flat_map(|&block| &function[block].instructions);
        let site = instructions().map(|&value| &function[value]).find(|it| it.op == Op::Poll)?.site?;
        let turns = (INSTRUCTIONS / instructions().count()).next_power_of_two().max(MIN_TURNS) as i64;
        let only_jumps = function[flow.latches(scope.id)[0]].instructions.len() == 1;
        let fits = step.is_none_or(|step| i32::try_from(step * turns).is_ok());
        (only_jumps && fits && scope.is_invariant(counted.limit)).then_some(Self {
            counted,
            downwards,
            bottom: test.block,
            turns,
            site,
        })
    }

    /// Whether the whole loop is known to be no longer than a stretch.
    pub fn is_single(&self, scope: &Scope) -> bool {
        let Counted { induction, limit, .. } = self.counted;
        let constants = [induction.start, limit, induction.step].map(|value| scope.function.as_constant(value));
        let [Some(start @ 0..), Some(limit @ 0..), Some(step)] = constants else { return false };
        let ends = self.counted.stays_if != Condition::NotEqual || (limit - start) % step == 0;
        ends && (1..=self.turns).contains(&((limit - start) / step))
    }

    /// For a loop that has lost its polls. The flow does not hold afterwards for this loop's blocks.
    pub fn apply(self, scope: &mut Scope, pointers: &[RawPointer]) {
        let (flow, header, function) = (scope.flow, scope.header(), &mut *scope.function);
        let (preheader, latch) = (flow.preheader(scope.id), flow.latches(scope.id)[0]);
        let parameters = function[header].parameters.clone();
        let position = |value: Value| parameters.iter().position(|&parameter| parameter == value);
        let counter = position(self.counted.induction.parameter).expect("a counter is a parameter");
        let invariants = || pointers.iter().map(|pointer| pointer.value).filter(|&value| position(value).is_none());

        // The outer header takes the loop's parameters, the invariant pointers, and the stretch's end.
        let [outer, retest] = [(); 2].map(|()| function.add_block());
        let carried: Vec<_> = parameters.iter().copied().chain(invariants()).collect();
        let mut renamed: Vec<_> = carried.iter().map(|&old| function.add_parameter(outer, function.ty(old))).collect();
        let end = function.add_parameter(outer, Scalar::I32);
        Appender { function, block: outer }.jump(header, renamed[..parameters.len()].to_vec());
        for &block in flow.loop_blocks(scope.id) {
            for value in function[block].instructions.clone() {
                for arg in &mut function[value].args {
                    let at = invariants().position(|old| old == *arg);
                    *arg = at.map_or(*arg, |at| renamed[parameters.len() + at]);
                }
            }
        }

        function[preheader].instructions.pop();
        let mut initial = function[preheader].edges.remove(0).args;
        initial.extend(invariants());
        let mut entry = Appender { function, block: preheader };
        initial.push(self.end_of_stretch(&mut entry, initial[counter]));
        entry.jump(outer, initial);

        let branch = function.terminator(self.bottom);
        let Instruction { op, args, .. } = function[branch].clone();
        let limit = usize::from(args[0] != self.counted.limit);
        function[branch].args[limit] = end;
        let leaving = usize::from(function[self.bottom].edges[0].target == latch);
        let (mut edges, cold) = (function[self.bottom].edges.clone(), function.add_block());
        function[self.bottom].edges[leaving].target = retest;
        edges[leaving].probability = 1.0 - GOES_ON;
        (edges[1 - leaving].target, edges[1 - leaving].probability) = (cold, GOES_ON);
        function.append(retest, Instruction::new(op, None, &args));
        function[retest].edges = edges;

        renamed[..parameters.len()].copy_from_slice(&function[latch].edges[0].args);
        let mut resume = Appender { function, block: cold };
        self.poll(&mut resume, pointers, &carried, &mut renamed);
        // Not from the counter, whose old value the folded sum would keep alive through the loop.
        renamed.push(self.end_of_stretch(&mut resume, end));
        resume.jump(outer, renamed);
    }

    /// Where the sum wraps, the stretch is only shorter.
    fn end_of_stretch(&self, code: &mut Appender, start: Value) -> Value {
        use Condition::*;
        let Counted { induction, limit, stays_if, .. } = self.counted;
        let turns = code.function.constant(Scalar::I32, self.turns);
        let length = code.binary(Multiply, induction.step, turns);
        let full = code.binary(Add, start, length);
        let (is_short_of_limit, [left, right]) = match (stays_if, self.downwards, self.counted.is_unsigned()) {
            (NotEqual, false, _) => (Below, [length, code.binary(Subtract, limit, start)]),
            (NotEqual, true, _) => (Above, [length, code.binary(Subtract, limit, start)]),
            (_, false, false) => (Less, [full, limit]),
            (_, false, true) => (Below, [full, limit]),
            (_, true, false) => (Greater, [full, limit]),
            (_, true, true) => (Above, [full, limit]),
        };
        code.add(Op::Select(is_short_of_limit), Scalar::I32, &[left, right, full, limit])
    }

    /// Moves each raw pointer among `values` as far as the poll moved its array.
    fn poll(&self, code: &mut Appender, pointers: &[RawPointer], carried: &[Value], values: &mut [Value]) {
        let mut adjust = |code: &mut Appender, [towards, away]: [_; 2]| {
            for pointer in pointers {
                let at = carried.iter().position(|&value| value == pointer.value).expect("each pointer is carried");
                for (array, op) in [(Some(pointer.array), towards), (pointer.from, away)] {
                    if let Some(array) = array.filter(|&array| code.function.ty(array) != Scalar::I64) {
                        let address = code.add(Op::Retype, Scalar::I64, &[array]);
                        values[at] = code.binary(op, values[at], address);
                    }
                }
            }
        };
        adjust(code, [Subtract, Add]);
        code.function
            .append(code.block, Instruction { site: Some(self.site), ..Instruction::new(Op::Poll, None, &[]) });
        adjust(code, [Add, Subtract]);
    }
}
