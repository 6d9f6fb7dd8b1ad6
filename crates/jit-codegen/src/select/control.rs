//! Tests, and the instructions that read them: branches, exits and selections.

use cilica_jit_machine::{Precision, Width};
use cilica_jit_ssa::{BinaryOp, Condition, Edge, Exit, Guess, Op, Scalar, Value};

use super::Selector;
use crate::backend::Backend;
use crate::machine::{Kind, Source, Test};

pub(crate) fn retires_code(op: Op) -> bool {
    matches!(op, Op::ExitIf(_, Exit::Deoptimize(guess)) | Op::Exit(Exit::Deoptimize(guess)) if guess != Guess::Stress)
}

fn holds_value(scalar: Scalar, value: i64) -> bool {
    match scalar {
        Scalar::I8 => i8::try_from(value).is_ok(),
        Scalar::U8 => u8::try_from(value).is_ok(),
        Scalar::I16 => i16::try_from(value).is_ok(),
        Scalar::U16 => u16::try_from(value).is_ok(),
        _ => true,
    }
}

impl<A: Backend> Selector<'_, A> {
    pub(crate) fn test(&mut self, condition: Condition, left: Value, right: Value) -> Test {
        let function = self.function;
        let ty = function.ty(left);
        if ty.is_float() {
            let (left, right) = (self.read(left), self.read(right));
            return Test::Float { condition, precision: Precision::of(ty), left, right };
        }
        if function.as_constant(left).is_some() && function.as_constant(right).is_none() {
            return self.test(condition.swapped(), right, left);
        }
        let width = Width::of(ty);
        let Some(constant) = function.as_constant(right) else {
            let (left, right) = if self.is_foldable(left) && !self.is_foldable(right) {
                (Source::Memory(self.fold_load(left)), Source::Operand(self.read(right)))
            } else {
                (Source::Operand(self.read(left)), self.register_or_memory(right))
            };
            return Test::Compare { width, condition, left, right };
        };
        let equality = matches!(condition, Condition::Equal | Condition::NotEqual);
        if let Some(access) = self.movable_access(left)
            && (!access.scalar.is_small() || equality && holds_value(access.scalar, constant))
        {
            let (width, left) = (Width::of(access.scalar), Source::Memory(self.fold_load(left)));
            return Test::Compare { width, condition, left, right: Source::Constant(constant) };
        }
        let definition = &function[left];
        if constant == 0
            && definition.op == Op::Binary(BinaryOp::And)
            && self.is_transparent(left)
            && self.is_near(left)
        {
            let (left, right) = (self.read(definition.args[0]), self.constant_or_register(definition.args[1]));
            return Test::Mask { width, condition, left: Source::Operand(left), right };
        }
        Test::Compare { width, condition, left: self.read_anywhere(left), right: Source::Constant(constant) }
    }

    pub(crate) fn compare(&mut self, condition: Condition, left: Value, right: Value) {
        let (test, to) = (self.test(condition, left, right), self.result());
        self.finish(Kind::Set { test, to });
    }

    /// An exit that computes values for its state gets a cold block to do so in.
    pub(crate) fn exits_through_block(&self, value: Value) -> bool {
        let (Op::ExitIf(..), Some(state)) = (self.function[value].op, self.function[value].state) else { return false };
        self.function.states[state].values().any(|used| self.is_left_to_exits(used))
    }

    /// A cheap value that only exits need is computed by each of them instead.
    pub(crate) fn is_left_to_exits(&self, value: Value) -> bool {
        let (info, definition) = (&self.values[value], &self.function[value]);
        let is_cheap = || match definition.op {
            Op::Compare(_) | Op::Convert(_) => true,
            Op::Binary(_) => self.function[definition.args[1]].op.floats(),
            _ => false,
        };
        info.exit_uses > 0 && info.uses == info.exit_uses && is_cheap() && self.function.effects(definition).is_pure()
    }

    pub(crate) fn exit(&mut self, exit: Exit) {
        let (function, current) = (self.function, self.current);
        let loads = std::mem::take(&mut self.movable_loads);
        for value in function[current].state.into_iter().flat_map(|state| function.states[state].values()) {
            if self.is_left_to_exits(value) {
                (self.current, self.values[value].register) = (value, None);
                self.select_value(value);
            }
        }
        (self.current, self.movable_loads) = (current, loads);
        self.finish_safepoint(Kind::Exit(exit), false);
    }

    pub(crate) fn exit_if(&mut self, condition: Condition, left: Value, right: Value, exit: Exit) {
        let test = self.test(condition, left, right);
        if !self.exits_through_block(self.current) {
            return self.finish_safepoint(Kind::ExitIf { test, exit }, false);
        }
        self.finish(Kind::Branch(test));
        let next = self.machine.blocks.len();
        let block = self.open_block();
        block.successors.extend([next, next + 1]);
        let (frequency, cold) = (block.frequency, block.cold);
        self.start_block(0.0, true);
        self.exit(exit);
        self.start_block(frequency, cold);
    }

    pub(crate) fn jump(&mut self) {
        let edge = &self.function[self.block].edges[0];
        let arguments = edge.args.iter().map(|&value| self.zero_extended(value)).collect();
        let next_edge = self.decided_edge(edge);
        let block = self.open_block();
        (block.arguments, block.next_edge) = (arguments, next_edge);
        self.finish_branch(Kind::Jump);
    }

    /// Where a target that only compares a parameter with a constant goes, if it is passed a constant.
    fn decided_edge(&self, edge: &Edge) -> Option<usize> {
        let (function, target) = (self.function, &self.function[edge.target]);
        let &[branch] = &target.instructions[..] else { return None };
        let Op::Branch(condition @ (Condition::Equal | Condition::NotEqual)) = function[branch].op else { return None };
        let (tested, other) = (function[branch].args[0], function[branch].args[1]);
        let position = target.parameters.iter().position(|&parameter| parameter == tested)?;
        let equal = function.as_constant(edge.args[position])? == function.as_constant(other)?;
        (!function.ty(tested).is_float()).then_some(usize::from(equal != (condition == Condition::Equal)))
    }

    pub(crate) fn finish_branch(&mut self, kind: Kind) {
        self.finish(kind);
        let edges = self.function[self.block].edges.iter();
        let successors = edges.map(|edge| self.first_block[edge.target]).collect();
        self.open_block().successors = successors;
    }
}
