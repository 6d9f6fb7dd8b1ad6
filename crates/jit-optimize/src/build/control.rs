//! Walks a method's graph: branches, speculation on paths never taken, and jump threading.

use cilica_abi::thread;
use cilica_jit_api::slot_ir::{self, Comparison, OpIndex, Operand, Slot};
use cilica_jit_ssa::{Alias, BinaryOp, Block, Condition, Guess, Id, MemoryAccess, Op, Scalar};
use smallvec::SmallVec;

use super::Builder;
use super::activation::Home;
use super::state::{Datum, Path, State};
use crate::emit::Verdict;

/// A site that ran less often than this says nothing about what it never saw.
pub(super) const MEANINGFUL_COUNT: u64 = 16;
const MAX_THREADED_OPS: u32 = 8;
const STRESS_GUARD_ODDS: u64 = 6;

pub(super) enum Step {
    /// On to the next operation, unless the path has ended.
    Next,
    /// These paths go on at the next operation. None does after a jump or a return.
    Paths(Vec<Path>),
}

impl Builder<'_, '_> {
    /// Builds the current activation, from the current path.
    pub(super) fn run_activation(&mut self) {
        let method = self.current().method.clone();
        let graph = &method.graph;
        self.take_edge(0);
        for &node in &graph.flow.order[1..] {
            let current = self.current_mut();
            let mut paths = std::mem::take(&mut current.waiting[node.index()]);
            (current.node, current.op) = (node, OpIndex(graph.ops(node).start));
            if let Some(id) = graph.flow.loop_headed_by(node)
                && self.merge(std::mem::take(&mut paths))
            {
                self.open_loop(id);
                paths.extend(self.suspend());
            }
            self.run_from(graph.ops(node).start, paths);
        }
    }

    /// Takes the paths from this operation to the end of the current node.
    fn run_from(&mut self, mut start: u32, mut paths: Vec<Path>) {
        let end = self.current().method.graph.ops(self.current().node).end;
        while !paths.is_empty() {
            if paths.len() > 1 {
                for path in std::mem::take(&mut paths) {
                    self.resume(path);
                    if self.passes_through(start, end) {
                        self.run_straight(start, end);
                    } else {
                        paths.extend(self.suspend());
                    }
                }
            }
            self.current_mut().op = OpIndex(start.min(end - 1));
            if !self.merge(paths) {
                return;
            }
            (start, paths) = self.run_straight(start, end);
        }
    }

    /// Runs the current path until it forks or leaves the node. Gives the forks and where they go on.
    fn run_straight(&mut self, start: u32, end: u32) -> (u32, Vec<Path>) {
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

    /// Whether the current path gets through these operations without emitting any. It then need not
    /// meet the others here, and keeps what it knows.
    fn passes_through(&mut self, start: u32, end: u32) -> bool {
        if end - start > MAX_THREADED_OPS {
            return false;
        }
        let method = self.current().method.clone();
        let mut written: SmallVec<[(Slot, Datum); 4]> = SmallVec::new();
        let read = |builder: &mut Self, written: &[(Slot, Datum)], operand, ty| match operand {
            Operand::Slot(slot) if let Some(&(_, datum)) = written.iter().rfind(|&&(other, _)| other == slot) => {
                Some(datum)
            }
            Operand::Slot(slot) if !builder.is_promoted(slot) => None,
            _ => Some(builder.operand(operand, ty)),
        };
        let decide = |builder: &mut Self, written: &[(Slot, Datum)], test: Comparison| {
            let (left, right) =
                (read(builder, written, test.left, test.ty)?, read(builder, written, test.right, test.ty)?);
            match builder.test_in_place(test, left, right)? {
                Verdict::Known(holds) => Some(holds),
                Verdict::Open(_) => None,
            }
        };
        method.body.ops[start as usize..end as usize].iter().all(|op| match *op {
            slot_ir::Op::Move { to, from } if self.is_promoted(to) => match method.body.slot_type(to) {
                slot_ir::Ty::Scalar(ty) => {
                    read(self, &written, from, ty).map(|datum| written.push((to, datum))).is_some()
                }
                slot_ir::Ty::Struct(_) => matches!(from, Operand::Slot(from) if self.is_promoted(from)),
            },
            slot_ir::Op::Compare { to, test } if self.is_promoted(to) => decide(self, &written, test)
                .map(|holds| written.push((to, Datum::Value(self.emitter.constant(Scalar::I32, holds.into())))))
                .is_some(),
            slot_ir::Op::Branch { test, .. } => decide(self, &written, test).is_some(),
            slot_ir::Op::Switch { value, .. } => match read(self, &written, Operand::Slot(value), Scalar::I32) {
                Some(Datum::Value(index)) => self.emitter.known_bits(index).is_some(),
                _ => false,
            },
            slot_ir::Op::Return { .. } => self.activations.len() > 1,
            slot_ir::Op::Jump { .. } | slot_ir::Op::LoopHead { .. } => true,
            _ => false,
        })
    }

    fn is_promoted(&self, slot: Slot) -> bool {
        matches!(self.current().homes[slot.index()], Home::Promoted(_))
    }

    /// Sends the current path along an edge of the current node.
    pub(super) fn take_edge(&mut self, index: usize) {
        if !self.emitter.is_reachable() {
            return;
        }
        let (graph, node) = (&self.current().method.graph, self.current().node);
        let target = graph.edges(node)[index].target;
        match graph.flow.loop_headed_by(target).filter(|&id| graph.flow.loop_contains(id, node)) {
            Some(id) => self.close_loop(id),
            None => {
                let path = self.suspend();
                self.current_mut().waiting[target.index()].extend(path);
            }
        }
    }

    pub(super) fn branch(&mut self, test: Comparison) {
        let mut verdict = self.comparison(test);
        let mut cold = SmallVec::new();
        if let Verdict::Open(_) = verdict {
            cold = self.cold_edges();
            match cold[..] {
                [true, true] => return self.deoptimize_if(Verdict::Known(true), Guess::ColdPath),
                [taken_is_cold, other_is_cold] if (taken_is_cold || other_is_cold) && !self.is_loop_test() => {
                    self.deoptimize_if(
                        if taken_is_cold { verdict } else { self.emitter.negated(verdict) },
                        Guess::ColdPath,
                    );
                    verdict = Verdict::Known(other_is_cold);
                }
                _ => {}
            }
        }
        let probability = self.current().method.graph.edges(self.current().node)[0].probability;
        for (index, path) in self.split(verdict, probability).into_iter().enumerate() {
            match self.follow(path) {
                true if cold.get(index) == Some(&true) => self.deoptimize_if(Verdict::Known(true), Guess::ColdPath),
                true => self.take_edge(index),
                false => {}
            }
        }
    }

    /// Whether the current branch decides on another turn. It stays a branch, for the loop passes.
    fn is_loop_test(&self) -> bool {
        let (graph, node) = (&self.current().method.graph, self.current().node);
        graph.flow.loop_of[node].is_some_and(|id| {
            let (header, edges) = (graph.flow.loops[id].header, graph.edges(node));
            let leaves = edges.iter().any(|edge| !graph.flow.loop_contains(id, edge.target));
            leaves && (node == header || edges.iter().any(|edge| edge.target == header))
        })
    }

    pub(super) fn switch(&mut self, value: Slot) {
        let index = self.operand_value(Operand::Slot(value), Scalar::I32);
        let method = self.current().method.clone();
        let edges = method.graph.edges(self.current().node);
        if let Some(bits) = self.emitter.known_bits(index) {
            return self.take_edge((bits as u32 as usize).min(edges.len() - 1));
        }
        // One arm for each target, and one for all that are cold.
        let cold = self.cold_edges();
        let mut arms: Vec<(Option<Block>, usize)> = Vec::new();
        let (mut probabilities, mut table) = (Vec::new(), Vec::new());
        for (number, edge) in edges.iter().enumerate() {
            let target = Some(edge.target).filter(|_| !cold.get(number).is_some_and(|&cold| cold));
            let arm = arms.iter().position(|&(other, _)| other == target).unwrap_or_else(|| {
                arms.push((target, number));
                probabilities.push(0.0);
                arms.len() - 1
            });
            probabilities[arm] += edge.probability;
            table.push(arm as u32);
        }
        let state = std::mem::take(&mut self.state);
        let blocks = self.emitter.switch(index, table, &probabilities);
        for ((block, (target, number)), probability) in blocks.into_iter().zip(arms).zip(probabilities) {
            self.resume(Path { block, state: State { frequency: state.frequency * probability, ..state.clone() } });
            match target {
                Some(_) => self.take_edge(number),
                None => self.deoptimize_if(Verdict::Known(true), Guess::ColdPath),
            }
        }
    }

    /// For each edge of the current node, whether to leave it unbuilt; or nothing.
    fn cold_edges(&self) -> SmallVec<[bool; 2]> {
        let current = self.current();
        let (graph, edges) = (&current.method.graph, current.method.graph.edges(current.node));
        let counts = current.method.profile.counts(current.op, edges.len()).filter(|_| self.may_guess(Guess::ColdPath));
        let total: u64 = counts.iter().copied().flatten().sum();
        // A replacement may run for ever, so it must not be left with code that has no profile yet.
        let replaces = self.activations.len() == 1 && self.request.replace_at.is_some();
        let leaves_loop =
            |target| graph.flow.loop_of[current.node].is_none_or(|id| !graph.flow.loop_contains(id, target));
        let is_cold = |(&count, edge): (&u64, &cilica_jit_ssa::Edge)| {
            count == 0 && (total >= MEANINGFUL_COUNT || replaces && (total == 0 || leaves_loop(edge.target)))
        };
        counts.into_iter().flatten().zip(edges).map(is_cold).collect()
    }

    /// Fails about once in 256 times, by a counter of the thread's.
    fn add_stress_guard(&mut self) {
        if !self
            .request
            .stress_seed
            .is_some_and(|seed| self.operation_key().with(seed).with(0_u32).is_chosen(STRESS_GUARD_ODDS))
        {
            return;
        }
        let context = self.emitter.function.floating(Op::ThreadContext, Scalar::I64);
        let counter = MemoryAccess::new(Scalar::I32, thread::STRESS_COUNTER as i32, Alias::Static);
        let count = self.emitter.load(context, counter);
        let next = self.emitter.binary_constant(BinaryOp::Add, count, 0x9E37_79B1);
        self.emitter.store(context, counter, next, false);
        let verdict = self.emitter.test_constant(Condition::Below, next, 1 << 24);
        self.deoptimize_if(verdict, Guess::Stress);
    }
}
