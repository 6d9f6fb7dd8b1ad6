//! Removes the poll in the prologue of a method that calls nothing: its caller or its loops poll soon.

use cilica_jit_ssa::{Callee, Flow, Function, Op};

pub(crate) fn remove_needless_polls(function: &mut Function, flow: &mut Flow) {
    let returning = flow.order.iter().filter(|&&block| function[function.terminator(block)].op != Op::Unreachable);
    let makes_calls =
        returning.flat_map(|&block| &function[block].instructions).any(|&value| match function[value].op {
            Op::Call(call) | Op::TailCall(call) => function.calls[call].callee == Callee::Cell,
            _ => false,
        });
    let poll = function[Function::ENTRY].instructions.iter().position(|&value| function[value].op == Op::Poll);
    if let (false, Some(position)) = (makes_calls, poll) {
        function[Function::ENTRY].instructions.remove(position);
    }
}
