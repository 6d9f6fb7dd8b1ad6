//! Inverts a loop that tests at its top: a copy of the header goes ahead of the loop, and the header
//! becomes its bottom. Then the preheader runs only if a turn follows, so a check moved there does
//! not fail for a loop that would not have run.

use cilica_jit_ssa::{Flow, Function, LoopId, Op, Writes};

use super::duplicate::{close, repair, replicate};
use super::induction::{ExitTest, Induction};

const MAX_HEADER_SIZE: usize = 24;

pub(super) fn invert(function: &mut Function, flow: &Flow, id: LoopId) -> Option<Flow> {
    let header = flow.loops[id].header;
    let test = ExitTest::ending(function, flow, id, header)?;
    let instructions = &function[header].instructions;
    // The preheader's resume point must still hold after the copy.
    let repeatable = instructions.iter().map(|&value| &function[value]).all(|instruction| {
        let effects = function.effects(instruction);
        effects.writes == Writes::Nothing && (!effects.collects || instruction.op == Op::Poll)
    });
    if !repeatable || instructions.len() > MAX_HEADER_SIZE {
        return None;
    }
    if let Some(bottom) = ExitTest::at_bottom(function, flow, id) {
        let only_jumps = function[flow.latches(id)[0]].instructions.len() == 1;
        let counts = test.on_induction(function, &Induction::all(function, flow, id)).is_some();
        if only_jumps && (bottom.block == header || !counts) {
            return None;
        }
    }
    let mut region = vec![header];
    close(function, &mut region);
    let replica = replicate(function, &region);
    function[flow.preheader(id)].edges[0].target = replica.blocks[0];
    Some(repair(function, &region, &[replica]))
}
