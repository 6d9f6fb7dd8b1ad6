//! Orders the blocks so that the most frequent edges fall through.
//!
//! Empty blocks are bypassed. Then edges, heaviest first, join chains of blocks end to start (Pettis
//! and Hansen). A jump weighs more than a branch, since falling through saves it altogether, so a
//! loop's cycle is cut at a branch: that rotates a loop which tests at its top. Cold chains go last.

use crate::allocate::Allocation;
use crate::frame::Frame;
use crate::machine::{Kind, Machine};

const JUMP_WEIGHT: f32 = 1.5;
/// A branch backwards gains nothing by falling through unless it is clearly the more frequent.
const BACKWARD_BRANCH_WEIGHT: f32 = 0.9;
/// Executions for each call from which a loop is worth its padding.
const ALIGNED_FREQUENCY: f32 = 4.0;

pub struct Layout {
    pub order: Vec<usize>,
    /// For each block, the first from there on that has any code.
    pub destination: Vec<usize>,
    /// The top of a hot innermost loop.
    pub aligned: Vec<bool>,
}

impl Layout {
    pub fn new(machine: &Machine, allocation: &Allocation, frame: &Frame) -> Self {
        let destination = bypass_empty_blocks(machine, allocation, frame);
        let order = order_chains(machine, &destination);
        let mut placed = vec![false; machine.blocks.len()];
        let mut aligned = vec![false; machine.blocks.len()];
        for &index in &order {
            placed[index] = true;
            let block = &machine.blocks[index];
            for &successor in &block.successors {
                let (edge, top) = (&machine.blocks[successor], destination[successor]);
                let frequency = edge.frequency.min(block.frequency);
                aligned[top] |= placed[top]
                    && machine.blocks[top].innermost_loop.is_some()
                    && frequency >= ALIGNED_FREQUENCY.max(machine.blocks[top].frequency / 3.0);
            }
        }
        Self { order, destination, aligned }
    }
}

/// Sends a jump past a branch whose way it decides. The values are all in place by then, so this is
/// just one of the paths that there were.
pub fn thread_jumps(machine: &mut Machine, allocation: &Allocation) {
    for index in 0..machine.blocks.len() {
        let Some(edge) = machine.blocks[index].next_edge else { continue };
        let target = &machine.blocks[machine.blocks[index].successors[0]];
        if target.instructions.len() == 1 && allocation.moves_before(target.instructions.start).is_empty() {
            let (skipped, reached) = (machine.blocks[index].successors[0], target.successors[edge]);
            machine.blocks[index].successors[0] = reached;
            machine.blocks[skipped].predecessors.retain(|from| *from != index);
            machine.blocks[reached].predecessors.push(index);
            let frequency = machine.blocks[index].frequency;
            machine.blocks[skipped].frequency = (machine.blocks[skipped].frequency - frequency).max(0.0);
        }
    }
}

fn bypass_empty_blocks(machine: &Machine, allocation: &Allocation, frame: &Frame) -> Vec<usize> {
    let mut destination: Vec<_> = (0..machine.blocks.len()).collect();
    let follow = |destination: &[usize], mut block: usize| {
        while destination[block] != block {
            block = destination[block];
        }
        block
    };
    for (index, block) in machine.blocks.iter().enumerate().skip(1).rev() {
        let first = block.instructions.start;
        let only_jumps = matches!(machine.instructions[first].kind, Kind::Jump);
        if only_jumps && allocation.moves_before(first).is_empty() && !frame.is_set_up_by(index) {
            // An empty loop leads back here, and so keeps this block.
            destination[index] = follow(&destination, block.successors[0]);
        }
    }
    (0..destination.len()).map(|block| follow(&destination, block)).collect()
}

fn order_chains(machine: &Machine, destination: &[usize]) -> Vec<usize> {
    let blocks = &machine.blocks;
    let kept = || (0..blocks.len()).filter(|&block| destination[block] == block);
    let mut edges = Vec::new();
    for from in kept() {
        for &successor in &blocks[from].successors {
            let to = destination[successor];
            let taken = blocks[successor].frequency.min(blocks[from].frequency);
            let weight = match machine.instructions[blocks[from].instructions.end - 1].kind {
                Kind::Jump => blocks[from].frequency * JUMP_WEIGHT,
                Kind::Branch(_) if to <= from => taken * BACKWARD_BRANCH_WEIGHT,
                Kind::Branch(_) => taken,
                _ => continue,
            };
            if blocks[from].cold == blocks[to].cold {
                edges.push((weight, from, to));
            }
        }
    }
    edges.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut next = vec![None; blocks.len()];
    let mut is_first = vec![true; blocks.len()];
    // Kept up to date for the two ends of each chain.
    let mut other_end: Vec<_> = (0..blocks.len()).collect();
    for (_, from, to) in edges {
        if next[from].is_none() && is_first[to] && other_end[from] != to {
            (next[from], is_first[to]) = (Some(to), false);
            let (first, last) = (other_end[from], other_end[to]);
            (other_end[first], other_end[last]) = (last, first);
        }
    }
    let chain = |first: usize| std::iter::successors(Some(first), |&block| next[block]);
    let mut firsts: Vec<_> = kept().filter(|&block| is_first[block]).collect();
    firsts.sort_by_cached_key(|&first| (blocks[first].cold, chain(first).min()));
    firsts.into_iter().flat_map(chain).collect()
}
