//! Removes the polls without which a thread still reaches a safepoint soon: in the prologue of a
//! method that calls nothing, and in short innermost loops that count an `I32` towards a bound.

use cilica_jit_ssa::{BinaryOp, Block, Callee, Condition, Flow, Function, LoopId, Op, Scalar, Value};

const SHORT_LOOP: usize = 160;

pub(crate) fn remove_needless_polls(function: &mut Function, flow: &mut Flow) {
    if !makes_calls(function, &flow.order) {
        remove_first_poll(function, &[Function::ENTRY]);
    }
    for id in flow.loops.ids() {
        let blocks = flow.loop_blocks(id);
        let size: usize = blocks.iter().map(|&block| function[block].instructions.len()).sum();
        if !flow.loops[id].has_inner_loops
            && size <= SHORT_LOOP
            && !makes_calls(function, blocks)
            && is_counted(function, flow, id)
        {
            remove_first_poll(function, blocks);
        }
    }
}

fn makes_calls(function: &Function, blocks: &[Block]) -> bool {
    let returning = blocks.iter().filter(|&&block| function[function.terminator(block)].op != Op::Unreachable);
    returning.flat_map(|&block| &function[block].instructions).any(|&value| match function[value].op {
        Op::Call(call) | Op::TailCall(call) => function.calls[call].callee == Callee::Cell,
        _ => false,
    })
}

fn remove_first_poll(function: &mut Function, blocks: &[Block]) {
    for &block in blocks {
        if let Some(position) = function[block].instructions.iter().position(|&value| function[value].op == Op::Poll) {
            function[block].instructions.remove(position);
            return;
        }
    }
}

/// Whether every turn steps an `I32` by a constant and leaves on its order against something.
fn is_counted(function: &Function, flow: &Flow, id: LoopId) -> bool {
    let stepped_from = |value: Value| match (function[value].op, &function[value].args[..]) {
        (Op::Binary(BinaryOp::Add), &[base, step]) if function.as_constant(step).is_some() => Some(base),
        _ => None,
    };
    let header = &function[flow.loops[id].header];
    let is_counter = |value: Value| {
        let value = stepped_from(value).unwrap_or(value);
        let position = header.parameters.iter().position(|&parameter| parameter == value);
        let steps = |position: usize| {
            flow.latches(id).iter().all(|&latch| stepped_from(function[latch].edges[0].args[position]) == Some(value))
        };
        function.ty(value) == Scalar::I32 && position.is_some_and(steps)
    };
    let every_turn = flow
        .loop_blocks(id)
        .iter()
        .filter(|&&block| flow.latches(id).iter().all(|&latch| flow.dominates(block, latch)));
    every_turn.into_iter().any(|&block| {
        let leaves = function[block].edges.iter().any(|edge| !flow.loop_contains(id, edge.target));
        function[block].instructions.iter().any(|&value| match function[value].op {
            Op::Branch(Condition::Equal | Condition::NotEqual)
            | Op::ExitIf(Condition::Equal | Condition::NotEqual, _) => false,
            Op::Branch(_) if !leaves => false,
            Op::Branch(_) | Op::ExitIf(..) => function[value].args.iter().any(|&arg| is_counter(arg)),
            _ => false,
        })
    })
}
