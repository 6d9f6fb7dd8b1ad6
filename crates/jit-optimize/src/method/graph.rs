//! The control-flow graph of a body, made reducible.
//!
//! A loop that is entered in the middle, by an iterator's `switch` or by a replacement, has the rest
//! of that first turn copied. So a node is a run of operations, and several may name the same run.

use std::ops::Range;

use cilica_jit_api::CompileError;
use cilica_jit_api::slot_ir::{Body, Callee, Op, OpIndex};
use cilica_jit_ssa::{Block, Edge, Flow, Function, Id, LoopId, Table};

use super::Profile;
use super::uses::jump_targets;

/// Where there are no counts, the weight of an edge that leaves a loop or leads to a throw.
const EXIT_WEIGHT: f32 = 0.125;
const THROW_WEIGHT: f32 = 0.001;

pub(crate) struct Graph {
    /// Blocks with edges alone: a jump's targets in order, then the way through. The entry is empty.
    skeleton: Function,
    runs: Table<Block, Range<u32>>,
    pub flow: Flow,
}

impl Graph {
    pub fn new(body: &Body, profile: &Profile, entry: Option<OpIndex>) -> Result<Self, CompileError> {
        let mut draft = Draft::new(body, entry);
        let jumps_back = draft.runs.ids().any(|node| draft.skeleton[node].edges.iter().any(|edge| edge.target <= node));
        if jumps_back {
            let size = body.ops.len();
            let growth = |draft: &Result<Draft, _>| draft.as_ref().map_or(usize::MAX, |it| it.op_count() - size);
            let mut best = draft.made_reducible(size, Draft::rank_from_start);
            if growth(&best) > size {
                let other = Draft::new(body, entry).made_reducible(size, Draft::rank_by_position);
                best = std::cmp::min_by_key(best, other, growth);
            }
            draft = best?;
        }
        let Draft { mut skeleton, runs, .. } = draft;
        let shape = (!profile.exists() && jumps_back).then(|| Flow::new(&skeleton));
        for node in runs.ids().skip(1) {
            if let [only] = &mut skeleton[node].edges[..] {
                only.probability = 1.0;
                continue;
            }
            let last = OpIndex(runs[node].end - 1);
            let weights = edge_weights(
                body,
                &skeleton,
                &runs,
                shape.as_ref(),
                node,
                profile.counts(last, skeleton[node].edges.len()),
            );
            let total: f32 = weights.iter().sum();
            skeleton[node].edges.iter_mut().zip(weights).for_each(|(edge, weight)| edge.probability = weight / total);
        }
        Ok(Self { flow: Flow::new(&skeleton), skeleton, runs })
    }

    pub fn node_count(&self) -> usize {
        self.runs.len()
    }

    pub fn ops(&self, node: Block) -> Range<u32> {
        self.runs[node].clone()
    }

    pub fn edges(&self, node: Block) -> &[Edge] {
        &self.skeleton[node].edges
    }

    /// Executions of the busiest node for each call.
    pub fn peak_frequency(&self) -> f32 {
        self.flow.loops.iter().map(|found| self.flow.frequency[found.header]).fold(1.0, f32::max)
    }

    /// How often the header runs for each entry to the loop.
    pub fn turns(&self, id: LoopId) -> f32 {
        let header = self.flow.loops[id].header;
        let outside = self.flow.predecessors[header].iter().filter(|&&from| !self.flow.loop_contains(id, from));
        let entering = |&from: &Block| {
            let edges = self.edges(from).iter().filter(|edge| edge.target == header);
            self.flow.frequency[from] * edges.map(|edge| edge.probability).sum::<f32>()
        };
        (self.flow.frequency[header] / outside.map(entering).sum::<f32>().max(1e-30)).clamp(1.0, 1000.0)
    }

    /// Those that the profile reached, or all if there is none.
    pub fn executed_ops(&self, profile: &Profile) -> impl Iterator<Item = usize> {
        let mut executed: Table<Block, bool> = Table::filled(self.runs.len(), false);
        executed[Function::ENTRY] = true;
        for &node in &self.flow.order {
            let edges = self.edges(node);
            let counts =
                (edges.len() > 1).then(|| profile.counts(OpIndex(self.runs[node].end - 1), edges.len())).flatten();
            let counts = counts.filter(|counts| counts.iter().any(|&count| count != 0));
            for (index, edge) in edges.iter().enumerate() {
                executed[edge.target] |= executed[node] && counts.is_none_or(|counts| counts[index] != 0);
            }
        }
        let nodes = self.flow.order.iter().filter(move |&&node| executed[node]);
        nodes.flat_map(|&node| self.ops(node)).map(|op| op as usize)
    }
}

fn edge_weights(
    body: &Body,
    skeleton: &Function,
    runs: &Table<Block, Range<u32>>,
    shape: Option<&Flow>,
    node: Block,
    counts: Option<&[u64]>,
) -> smallvec::SmallVec<[f32; 4]> {
    let edges = &skeleton[node].edges;
    if let Some(counts) = counts.filter(|counts| edges.len() > 1 && counts.iter().any(|&count| count != 0)) {
        return counts.iter().map(|&count| count as f32 + 0.1).collect();
    }
    let weight = |edge: &Edge| {
        let last = &body.ops[runs[edge.target].end as usize - 1];
        let leaves_loop = |flow: &Flow| flow.loop_of[node].is_some_and(|id| !flow.loop_contains(id, edge.target));
        if matches!(last, Op::Trap { .. } | Op::Call { callee: Callee::Helper(_), .. }) && !last.falls_through() {
            THROW_WEIGHT
        } else if shape.is_some_and(leaves_loop) {
            EXIT_WEIGHT
        } else if shape.is_none() && runs[edge.target].start < runs[node].end {
            1.0 / EXIT_WEIGHT
        } else {
            1.0
        }
    };
    edges.iter().map(weight).collect()
}

struct Draft {
    skeleton: Function,
    runs: Table<Block, Range<u32>>,
    /// The node of a cycle that ranks first becomes its header.
    rank: Table<Block, u32>,
    copy_budget: usize,
}

impl Draft {
    fn new(body: &Body, entry: Option<OpIndex>) -> Self {
        let entry = entry.unwrap_or(OpIndex(0));
        let mut starts: smallvec::SmallVec<[u32; 64]> = smallvec::smallvec![0, entry.0];
        for (index, op) in body.ops.iter().enumerate() {
            let targets = jump_targets(body, op);
            starts.extend(targets.iter().map(|target| target.0));
            if !targets.is_empty() || !op.falls_through() || matches!(op, Op::Switch { .. }) {
                starts.push(index as u32 + 1);
            }
        }
        starts.sort_unstable();
        starts.dedup();
        let edge_to = |op: u32| Edge::branch(Block::new(1 + starts.partition_point(|&start| start < op)), 1.0);
        let mut draft = Self {
            skeleton: Function::with_capacity(0, starts.len()),
            runs: Table::with_capacity(starts.len()),
            rank: Table::with_capacity(starts.len()),
            copy_budget: 0,
        };
        draft.add_node(0..0, [edge_to(entry.0)].into_iter().collect(), u32::MAX);
        for pair in starts.windows(2) {
            let last = &body.ops[pair[1] as usize - 1];
            let targets = jump_targets(body, last).iter().map(|target| target.0);
            let edges = targets.chain(last.falls_through().then_some(pair[1])).map(edge_to).collect();
            draft.add_node(pair[0]..pair[1], edges, u32::MAX);
        }
        draft
    }

    fn add_node(&mut self, run: Range<u32>, edges: smallvec::SmallVec<[Edge; 2]>, rank: u32) -> Block {
        self.runs.push(run);
        self.rank.push(rank);
        let node = self.skeleton.add_block();
        self.skeleton[node].edges = edges;
        node
    }

    /// A state machine's `switch` leads to the places where a loop resumes sooner than to its top. With those as
    /// headers, the loop would be copied once for each.
    fn rank_by_position(&mut self) {
        self.runs.ids().for_each(|node| self.rank[node] = self.runs[node].start);
    }

    fn made_reducible(mut self, size: usize, rank: fn(&mut Self)) -> Result<Self, CompileError> {
        rank(&mut self);
        self.copy_budget = 4 * size + 256;
        let reachable = self.reachable(&[Function::ENTRY], |_| true);
        self.keep_only(&reachable);
        self.untangle(reachable).map(|()| self)
    }

    fn op_count(&self) -> usize {
        self.runs.ids().map(|node| self.runs[node].len()).sum()
    }

    /// By the order of discovery from the method's real start, which finds a loop's true header first.
    fn rank_from_start(&mut self) {
        let mut order = self.reachable(&[Block(1)], |_| true);
        order.extend(self.reachable(&[Function::ENTRY], |_| true));
        for (rank, node) in order.into_iter().enumerate() {
            self.rank[node] = self.rank[node].min(rank as u32);
        }
    }

    fn keep_only(&mut self, nodes: &[Block]) {
        let kept = self.set_of(nodes);
        self.runs.ids().filter(|&node| !kept[node]).for_each(|node| self.skeleton[node].edges.clear());
    }

    fn set_of(&self, nodes: &[Block]) -> Table<Block, bool> {
        let mut set = Table::filled(self.runs.len(), false);
        nodes.iter().for_each(|&node| set[node] = true);
        set
    }

    /// Breadth first, through allowed nodes alone.
    fn reachable(&self, from: &[Block], allowed: impl Fn(Block) -> bool) -> Vec<Block> {
        let mut seen = self.set_of(from);
        let mut found = from.to_vec();
        let mut next = 0;
        while let Some(&node) = found.get(next) {
            let targets = self.skeleton[node].edges.iter().map(|edge| edge.target);
            found.extend(targets.filter(|&target| allowed(target) && !std::mem::replace(&mut seen[target], true)));
            next += 1;
        }
        found
    }

    /// Gives each cycle among these nodes a single way in.
    fn untangle(&mut self, nodes: Vec<Block>) -> Result<(), CompileError> {
        for mut cycle in self.strong_components(&nodes) {
            let inside = self.set_of(&cycle);
            let outside: Vec<_> = self.runs.ids().filter(|&node| !inside[node]).collect();
            let targets = outside.iter().flat_map(|&node| &self.skeleton[node].edges).map(|edge| edge.target);
            let mut entries: Vec<_> = targets.filter(|&target| inside[target]).collect();
            entries.sort_unstable();
            entries.dedup();
            let mut header = *cycle.iter().min_by_key(|&&node| (self.rank[node], node)).expect("a cycle has nodes");
            entries.retain(|&entry| entry != header);
            let first_turn = self.reachable(&entries, |node| inside[node] && node != header);
            let enters = |nodes: &[Block], to| {
                nodes.iter().any(|&node| self.skeleton[node].edges.iter().any(|edge| edge.target == to))
            };
            match entries[..] {
                [] => {}
                // The only way in will do as the header, unless it belongs to an inner loop.
                [entry] if !enters(&outside, header) && !enters(&first_turn, entry) => header = entry,
                _ => {
                    let copies = self.copy(&first_turn, &outside)?;
                    self.untangle(copies)?;
                }
            }
            cycle.retain(|&node| node != header);
            self.untangle(cycle)?;
        }
        Ok(())
    }

    /// Copies the nodes, for each other and for `users` to use.
    fn copy(&mut self, nodes: &[Block], users: &[Block]) -> Result<Vec<Block>, CompileError> {
        let size = nodes.iter().map(|&node| self.runs[node].len()).sum();
        let too_tangled = || CompileError::Unsupported("optimizing loops with this many ways in".into());
        self.copy_budget = self.copy_budget.checked_sub(size).ok_or_else(too_tangled)?;
        let mut copy_of: Table<Block, Option<Block>> = Table::filled(self.runs.len(), None);
        for &node in nodes {
            copy_of[node] =
                Some(self.add_node(self.runs[node].clone(), self.skeleton[node].edges.clone(), self.rank[node]));
        }
        let copies: Vec<_> = nodes.iter().filter_map(|&node| copy_of[node]).collect();
        for &node in users.iter().chain(&copies) {
            self.skeleton[node]
                .edges
                .iter_mut()
                .for_each(|edge| edge.target = copy_of[edge.target].unwrap_or(edge.target));
        }
        Ok(copies)
    }

    /// Tarjan's algorithm: the components that hold a cycle, each before those that it leads to.
    fn strong_components(&self, nodes: &[Block]) -> Vec<Vec<Block>> {
        const FINISHED: u32 = u32::MAX;
        let mut low: Table<Block, u32> = Table::filled(self.runs.len(), FINISHED);
        nodes.iter().for_each(|&node| low[node] = 0);
        let (mut components, mut open, mut path) = (Vec::new(), Vec::new(), Vec::new());
        for &root in nodes {
            let mut entering = Some(root).filter(|&root| low[root] == 0);
            loop {
                if let Some(node) = entering.take() {
                    open.push(node);
                    low[node] = open.len() as u32;
                    path.push((node, low[node], 0));
                }
                let Some((node, number, next)) = path.last_mut() else { break };
                let (node, number, edges) = (*node, *number, &self.skeleton[*node].edges);
                match edges.get(*next) {
                    Some(edge) if low[edge.target] == 0 => entering = Some(edge.target),
                    Some(edge) => {
                        low[node] = low[node].min(low[edge.target]);
                        *next += 1;
                    }
                    None => {
                        path.pop();
                        if low[node] == number {
                            let component = open.split_off(number as usize - 1);
                            component.iter().for_each(|&member| low[member] = FINISHED);
                            if component.len() > 1 || edges.iter().any(|edge| edge.target == node) {
                                components.push(component);
                            }
                        }
                    }
                }
            }
        }
        components.reverse();
        components
    }
}
