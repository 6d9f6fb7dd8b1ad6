//! Finds the start of a method that often returns at once, such as a recursion's base case. That part
//! can be inlined alone: a path that leaves it has had no effect, so it calls the method afresh.

use cilica_jit_api::slot_ir::{Body, Op, Place};
use cilica_jit_ssa::{Block, Function, Table};

use super::{Graph, cost};

const MAX_SIZE: u32 = 14;
const MIN_SHARE: f32 = 0.3;

/// The nodes to inline.
pub(super) fn find(body: &Body, graph: &Graph) -> Option<Table<Block, bool>> {
    let ops = |node: Block| graph.ops(node).map(|op| &body.ops[op as usize]);
    let returns = |node: Block| matches!(ops(node).next_back(), Some(Op::Return { .. }));
    let targets = |node: Block| graph.edges(node).iter().map(|edge| edge.target);
    // Every path from a finishing node returns without a call; some path from a useful one does.
    let mut finishes = Table::filled(graph.node_count(), false);
    let mut useful = finishes.clone();
    for &node in graph.flow.order.iter().rev().filter(|&&node| graph.flow.loop_of[node].is_none()) {
        let goes_on = !graph.edges(node).is_empty() && targets(node).all(|target| finishes[target]);
        finishes[node] =
            (returns(node) || goes_on) && !ops(node).any(|op| matches!(op, Op::Call { .. } | Op::StackAllocate { .. }));
        useful[node] = finishes[node] || ops(node).all(can_repeat) && targets(node).any(|target| useful[target]);
    }
    let mut inlined = Table::filled(graph.node_count(), false);
    inlined[Function::ENTRY] = useful[Function::ENTRY];
    let (mut size, mut share) = (0, 0.0);
    let mut frequency = Table::filled(graph.node_count(), 0.0);
    frequency[Function::ENTRY] = 1.0;
    for &node in &graph.flow.order {
        if inlined[node] {
            size += ops(node).map(cost).sum::<u32>();
            share += if returns(node) { frequency[node] } else { 0.0 };
            for edge in graph.edges(node) {
                inlined[edge.target] = useful[edge.target];
                frequency[edge.target] += frequency[node] * edge.probability;
            }
        }
    }
    (size <= MAX_SIZE && share >= MIN_SHARE).then_some(inlined)
}

fn can_repeat(op: &Op) -> bool {
    use Op::*;
    match op {
        Load { access, .. } => !access.volatile,
        Store { to, .. } => matches!(to, Place::Slot { .. }),
        Move { .. }
        | Const { .. }
        | Zero { .. }
        | Link { .. }
        | InitializeClass { .. }
        | Jump { .. }
        | Branch { .. } => true,
        Binary { .. } | Unary { .. } | Convert { .. } | Compare { .. } | TrapIf { .. } | NullCheck { .. } => true,
        TypeOf { .. } | Length { .. } | ElementAddress { .. } => true,
        _ => false,
    }
}
