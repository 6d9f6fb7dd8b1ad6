//! Block order, predecessors, dominators, loops and frequencies of a reducible graph. Near-linear.

use smallvec::SmallVec;

use crate::{Block, Function, LoopId, Table};

/// No loop is taken to turn more often than this for each entry.
const MAX_TURNS: f32 = 1000.0;
const UNREACHABLE: u32 = u32::MAX;

/// Holds until an edge changes.
pub struct Flow {
    /// The reachable blocks in a reverse postorder in which each loop is contiguous, and likelier
    /// successors come first.
    pub order: Vec<Block>,
    /// Reachable ones only. For a loop's header, the preheader is the first.
    pub predecessors: Table<Block, SmallVec<[Block; 2]>>,
    /// The immediate dominator; the entry's is itself.
    pub dominator: Table<Block, Block>,
    /// Inner loops come before those that hold them.
    pub loops: Table<LoopId, Loop>,
    /// The innermost loop.
    pub loop_of: Table<Block, Option<LoopId>>,
    /// Executions for each entry to the function.
    pub frequency: Table<Block, f32>,
    position: Table<Block, u32>,
    /// The preorder numbers of each block's subtree of the dominator tree.
    dominated: Table<Block, (u32, u32)>,
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub header: Block,
    pub parent: Option<LoopId>,
    /// One for an outermost loop.
    pub depth: u32,
    pub has_inner_loops: bool,
    block_count: u32,
}

impl Flow {
    pub fn new(function: &Function) -> Self {
        let count = function.blocks.len();
        let mut flow = Self {
            order: reverse_postorder(function),
            predecessors: Table::filled(count, SmallVec::new()),
            dominator: Table::filled(count, Function::ENTRY),
            loops: Table::default(),
            loop_of: Table::filled(count, None),
            frequency: Table::filled(count, 0.0),
            position: Table::filled(count, UNREACHABLE),
            dominated: Table::filled(count, (0, 0)),
        };
        let mut has_loops = false;
        for (position, &block) in flow.order.iter().enumerate() {
            flow.position[block] = position as u32;
            for edge in &function[block].edges {
                flow.predecessors[edge.target].push(block);
                has_loops |= flow.position[edge.target] != UNREACHABLE;
            }
        }
        if has_loops {
            flow.find_loops();
            flow.gather_loops();
        }
        flow.find_dominators();
        flow.find_frequencies(function);
        flow
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.position[block] != UNREACHABLE
    }

    /// Within `order`.
    pub fn position(&self, block: Block) -> usize {
        self.position[block] as usize
    }

    /// A block dominates itself.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        let (first, end) = self.dominated[above];
        (first..end).contains(&self.dominated[below].0)
    }

    /// The header first; those of inner loops too.
    pub fn loop_blocks(&self, id: LoopId) -> &[Block] {
        let start = self.position(self.loops[id].header);
        &self.order[start..start + self.loops[id].block_count as usize]
    }

    pub fn loop_contains(&self, id: LoopId, block: Block) -> bool {
        self.position[block].wrapping_sub(self.position[self.loops[id].header]) < self.loops[id].block_count
    }

    pub fn preheader(&self, id: LoopId) -> Block {
        self.predecessors[self.loops[id].header][0]
    }

    /// The blocks that jump back to the header.
    pub fn latches(&self, id: LoopId) -> &[Block] {
        &self.predecessors[self.loops[id].header][1..]
    }

    pub fn loop_headed_by(&self, block: Block) -> Option<LoopId> {
        self.loop_of[block].filter(|&id| self.loops[id].header == block)
    }

    /// Walks back from each header's latches, innermost header first.
    fn find_loops(&mut self) {
        let mut pending = Vec::new();
        for &header in self.order.iter().rev() {
            pending
                .extend(self.predecessors[header].iter().filter(|&&from| self.position[from] >= self.position[header]));
            if pending.is_empty() {
                continue;
            }
            let id = self.loops.push(Loop { header, parent: None, depth: 1, has_inner_loops: false, block_count: 1 });
            self.loop_of[header] = Some(id);
            while let Some(block) = pending.pop() {
                let Some(mut inner) = self.loop_of[block] else {
                    self.loop_of[block] = Some(id);
                    self.loops[id].block_count += 1;
                    pending.extend_from_slice(&self.predecessors[block]);
                    continue;
                };
                while let Some(parent) = self.loops[inner].parent {
                    inner = parent;
                }
                if inner != id {
                    self.loops[inner].parent = Some(id);
                    self.loops[id].block_count += self.loops[inner].block_count;
                    self.loops[id].has_inner_loops = true;
                    pending.extend_from_slice(&self.predecessors[self.loops[inner].header]);
                }
            }
        }
        for id in self.loops.ids().rev() {
            self.loops[id].depth = self.loops[id].parent.map_or(1, |parent| self.loops[parent].depth + 1);
        }
    }

    /// Gives each loop a run of the order when its header comes up.
    fn gather_loops(&mut self) {
        let mut next_in_loop: Table<LoopId, u32> = Table::filled(self.loops.len(), 0);
        let mut next_outside = 0;
        for block in self.order.clone() {
            let headed = self.loop_headed_by(block);
            let (holder, size) =
                headed.map_or((self.loop_of[block], 1), |id| (self.loops[id].parent, self.loops[id].block_count));
            let next = holder.map_or(&mut next_outside, |id| &mut next_in_loop[id]);
            let position = std::mem::replace(next, *next + size);
            if let Some(id) = headed {
                next_in_loop[id] = position + 1;
            }
            self.position[block] = position;
            self.order[position as usize] = block;
        }
    }

    /// Back edges do not matter in a reducible graph, so one pass suffices.
    fn find_dominators(&mut self) {
        for &block in &self.order[1..] {
            let forward = self.predecessors[block].iter().filter(|&&from| self.position[from] < self.position[block]);
            let common = forward.copied().reduce(|mut a, mut b| {
                while a != b {
                    if self.position[a] > self.position[b] { a = self.dominator[a] } else { b = self.dominator[b] }
                }
                a
            });
            self.dominator[block] = common.expect("a reachable block has a forward edge");
        }
        let mut size: Table<Block, u32> = Table::filled(self.position.len(), 1);
        for &block in self.order[1..].iter().rev() {
            size[self.dominator[block]] += size[block];
        }
        self.dominated[Function::ENTRY] = (0, 1);
        for &block in &self.order[1..] {
            let first = self.dominated[self.dominator[block]].1;
            self.dominated[self.dominator[block]].1 += size[block];
            self.dominated[block] = (first, first + 1);
        }
    }

    /// Finds each loop's turns from the share of its flow that comes back, inner loops first.
    fn find_frequencies(&mut self, function: &Function) {
        let mut turns: Table<LoopId, f32> = Table::filled(self.loops.len(), 1.0);
        for id in self.loops.ids().map(Some).chain([None]) {
            let start = id.map_or(0, |id| self.position(self.loops[id].header));
            let blocks = &self.order[start..][..id.map_or(self.order.len(), |id| self.loops[id].block_count as usize)];
            blocks.iter().for_each(|&block| self.frequency[block] = 0.0);
            self.frequency[blocks[0]] = 1.0;
            let mut returning = 0.0;
            for &block in blocks {
                if let Some(headed) = self.loop_headed_by(block) {
                    self.frequency[block] = (self.frequency[block] * turns[headed]).min(1e30);
                }
                for edge in &function[block].edges {
                    let share = self.frequency[block] * edge.probability;
                    if self.position[edge.target] > self.position[block] {
                        self.frequency[edge.target] += share;
                    } else if edge.target == blocks[0] {
                        returning += share;
                    }
                }
            }
            if let Some(id) = id {
                turns[id] = 1.0 / (1.0 - returning).max(1.0 / MAX_TURNS);
            }
        }
    }
}

fn reverse_postorder(function: &Function) -> Vec<Block> {
    let mut seen: Table<Block, bool> = Table::filled(function.blocks.len(), false);
    let mut order = Vec::with_capacity(function.blocks.len());
    let mut stack: SmallVec<[_; 64]> = smallvec::smallvec![(Function::ENTRY, 0)];
    seen[Function::ENTRY] = true;
    while let Some((block, visited)) = stack.pop() {
        let edges = &function[block].edges;
        if visited == edges.len() {
            order.push(block);
            continue;
        }
        stack.push((block, visited + 1));
        // The successor visited last comes first in the order.
        let second_likelier = edges.len() == 2 && edges[1].probability >= edges[0].probability;
        let target = edges[if second_likelier { visited } else { edges.len() - 1 - visited }].target;
        if !std::mem::replace(&mut seen[target], true) {
            stack.push((target, 0));
        }
    }
    order.reverse();
    order
}
