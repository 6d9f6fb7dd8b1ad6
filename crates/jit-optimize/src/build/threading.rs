//! Jump threading: paths that reach one operation meet there only if they must. A path for which the
//! operation folds away goes on alone, and keeps its constants, exact types and unallocated objects.

use cilica_jit_api::Symbol;
use cilica_jit_api::observations::CallTarget;
use cilica_jit_api::slot_ir::{Callee, Comparison, Op, OpIndex, Operand, Place, Slot};

use super::Builder;
use super::activation::Home;
use super::control::Step;
use super::dispatch::CallSite;
use super::state::{Datum, Path};
use crate::emit::Verdict;

/// A callee up to this size is inlined once for each path that knows more of an argument.
const MAX_DUPLICATED_SIZE: u32 = 16;
const MAX_DUPLICATES: usize = 4;

impl Builder<'_, '_> {
    /// Takes the paths through the current node.
    pub(super) fn run_node(&mut self, mut paths: Vec<Path>) {
        let ops = self.current().method.graph.ops(self.current().node);
        let mut next = ops.start;
        while paths.len() > 1 && next < ops.end || paths.len() == 1 {
            if paths.len() == 1 {
                self.follow(paths.pop());
                (next, paths) = self.run_until_fork(next, ops.end);
            } else {
                paths = self.run_on_each(OpIndex(next), paths);
                next += 1;
            }
        }
        for path in paths {
            self.resume(path);
            self.take_edge(0);
        }
    }

    /// Gives the forks, and where they go on.
    fn run_until_fork(&mut self, start: u32, end: u32) -> (u32, Vec<Path>) {
        for op in start..end {
            self.current_mut().op = OpIndex(op);
            self.add_stress_guard();
            match self.step(self.body().ops[op as usize]) {
                Step::Paths(paths) => return (op + 1, paths),
                Step::Next if !self.emitter.is_reachable() => return (end, Vec::new()),
                Step::Next => {}
            }
        }
        self.take_edge(0);
        (end, Vec::new())
    }

    fn run_on_each(&mut self, index: OpIndex, paths: Vec<Path>) -> Vec<Path> {
        self.current_mut().op = index;
        let op = self.body().ops[index.index()];
        let telling = self.telling_arguments(op, &paths);
        let (mut done, mut meeting) = (Vec::new(), Vec::new());
        let mut run = |builder: &mut Self| match builder.step(op) {
            Step::Paths(paths) => done.extend(paths),
            Step::Next => done.extend(builder.suspend()),
        };
        for path in paths {
            self.resume(path);
            if self.folds_away(op, &telling) {
                run(self);
            } else {
                meeting.extend(self.suspend());
            }
        }
        if self.merge(meeting) {
            run(self);
        }
        done
    }

    /// The scalar arguments of a call that are not the same on every path.
    fn telling_arguments(&self, op: Op, paths: &[Path]) -> Vec<Slot> {
        let Op::Call { arguments, .. } = op else { return Vec::new() };
        let differs = |slot: Slot| match &self.current().homes[slot.index()] {
            Home::Promoted(run) if run.len() == 1 && paths.len() <= MAX_DUPLICATES => {
                paths.iter().any(|path| path.state.variables[run.start] != paths[0].state.variables[run.start])
            }
            _ => false,
        };
        let slots = self.body().arguments[arguments.range()].iter().filter_map(|argument| match argument.value {
            Operand::Slot(slot) => Some(slot),
            Operand::Const(_) => None,
        });
        slots.filter(|&slot| differs(slot)).collect()
    }

    fn folds_away(&mut self, op: Op, telling: &[Slot]) -> bool {
        if crate::method::written_slot(self.body(), &op).is_some_and(|(to, _)| self.held(to).is_none()) {
            return false;
        }
        let is_promoted =
            |builder: &Self, operand| !matches!(operand, Operand::Slot(slot) if builder.held(slot).is_none());
        let is_object = |builder: &Self, slot| matches!(builder.held(slot), Some(Datum::Object { .. }));
        match op {
            Op::Jump { .. } | Op::LoopHead { .. } | Op::Const { .. } | Op::Zero { .. } => true,
            Op::Return { .. } => self.activations.len() > 1,
            Op::Move { from, .. } => is_promoted(self, from),
            Op::Load { from: Place::Slot { slot, .. }, .. } | Op::AddressOf { slot, .. } => self.held(slot).is_some(),
            Op::Load { from: Place::Memory { base: slot, .. }, .. } | Op::NullCheck { pointer: slot } => {
                is_object(self, slot)
            }
            Op::TypeOf { object, .. } | Op::CheckUnbox { object, .. } => is_object(self, object),
            Op::Cast { object, .. } => {
                self.held(object).is_some_and(|datum| self.is_null(datum) || self.exact_type(datum).is_some())
            }
            // The branch takes the place of the comparison that made its operand.
            Op::Branch { test: Comparison { left: Operand::Slot(truth), right: Operand::Const(0), .. }, .. } if matches!(self.held(truth), Some(Datum::Value(value)) if matches!(self.emitter.function[value].op, cilica_jit_ssa::Op::Compare(_))) => {
                true
            }
            Op::Compare { test, .. } | Op::Branch { test, .. } => {
                is_promoted(self, test.left) && is_promoted(self, test.right) && self.is_decided(test)
            }
            Op::Switch { value, .. } => {
                matches!(self.held(value), Some(Datum::Value(index)) if self.emitter.known_bits(index).is_some())
            }
            Op::Call { to, callee: callee @ Callee::Direct(symbol), arguments } => {
                let Symbol::Method(method) = self.symbol(symbol) else { return false };
                telling
                    .iter()
                    .any(|&slot| is_object(self, slot) || self.held(slot).is_some_and(|datum| self.is_null(datum)))
                    && (self.choose_inlinee(
                        CallSite { to, callee, arguments },
                        CallTarget { method, unboxes: false },
                        1.0,
                    ))
                    .is_ok_and(|(method, _)| method.size <= MAX_DUPLICATED_SIZE)
            }
            _ => false,
        }
    }

    /// The first piece of a promoted slot.
    fn held(&self, slot: Slot) -> Option<Datum> {
        match &self.current().homes[slot.index()] {
            Home::Promoted(run) => Some(self.state.variables[run.start]),
            Home::Memory(_) => None,
        }
    }

    fn is_null(&self, datum: Datum) -> bool {
        let function = &self.emitter.function;
        matches!(datum, Datum::Value(value) if function.as_constant(value) == Some(0) && function.ty(value).root_kind().is_some())
    }

    fn is_decided(&mut self, test: Comparison) -> bool {
        let (left, right) = (self.operand(test.left, test.ty), self.operand(test.right, test.ty));
        matches!(self.test_in_place(test, left, right), Some(Verdict::Known(_)))
    }
}
