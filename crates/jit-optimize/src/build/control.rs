//! Walks a method's graph: branches, switches, and speculation on paths never taken.

use cilica_abi::thread;
use cilica_jit_api::slot_ir::{Comparison, OpIndex, Operand, Slot};
use cilica_jit_ssa::{Alias, BinaryOp, Block, Condition, Guess, Id, MemoryAccess, Op, Scalar};
use smallvec::SmallVec;

use super::Builder;
use super::state::{Path, State};
use crate::emit::Verdict;

/// A site that ran less often than this says nothing about what it never saw.
pub(super) const MEANINGFUL_COUNT: u64 = 16;
/// A switch with no more cases in use than this becomes a chain of tests.
const MAX_TESTED_CASES: usize = 4;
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
            self.run_node(paths);
        }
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
            None if self.current().early_exit_only && !self.current().method.is_in_early_exit(target) => {
                let path = self.suspend();
                self.current_mut().abandoned.extend(path);
            }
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
        let mut cold = self.cold_edges();
        cold.resize(edges.len(), false);
        let default = edges.len() - 1;
        let mut cases: Vec<_> =
            (0..default).filter(|&case| !cold[case] && edges[case].target != edges[default].target).collect();
        cases.sort_by(|&a, &b| edges[a].probability.total_cmp(&edges[b].probability));
        // Cold cases could not be told from a default that is in use.
        let chain = cases.len() <= MAX_TESTED_CASES
            && (cold.iter().all(|&cold| !cold) || (0..=default).all(|case| cold[case] || cases.contains(&case)));
        let (mut rest, mut tested) = (1.0, Vec::new());
        while let Some(case) = cases.pop_if(|&mut case| chain || edges[case].probability > 0.6 * rest) {
            let verdict = self.emitter.test_constant(Condition::Equal, index, case as i64);
            if chain && cases.is_empty() && cold[default] {
                self.deoptimize_if(self.emitter.negated(verdict), Guess::ColdPath);
                return self.take_edge(case);
            }
            let [hit, miss] = self.split(verdict, (edges[case].probability / rest).min(0.999));
            if self.follow(hit) {
                self.take_edge(case);
            }
            if !self.follow(miss) {
                return;
            }
            rest = (rest - edges[case].probability).max(1e-6);
            tested.push(case);
        }
        if chain && !cold[default] {
            return self.take_edge(default);
        }
        // One arm for each target, and one for all that are cold.
        let mut arms: Vec<(Option<Block>, usize)> = Vec::new();
        let (mut probabilities, mut table) = (Vec::new(), Vec::new());
        for (number, edge) in edges.iter().enumerate() {
            let share = if tested.contains(&number) { 0.0 } else { edge.probability / rest };
            let number = if tested.contains(&number) { default } else { number };
            let target = Some(edges[number].target).filter(|_| !cold[number]);
            let arm = arms.iter().position(|&(other, _)| other == target).unwrap_or_else(|| {
                arms.push((target, number));
                probabilities.push(0.0);
                arms.len() - 1
            });
            probabilities[arm] += share;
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
    pub(super) fn add_stress_guard(&mut self) {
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
