//! Unrolls a short innermost loop whose count is constant, by peeling off all its turns. The tests
//! stay in the copies, for the simplifier to fold.

use cilica_jit_api::remarks::Decision;
use cilica_jit_ssa::{Condition, Flow, Function, Instruction, LoopId, Op};

use super::duplicate::{close, repair, replicate};
use super::induction::{ExitTest, Induction};
use super::remarks::{on_loop, site_of};

const MAX_TURNS: usize = 16;
/// In instructions, of all the copies.
const MAX_SIZE: usize = 400;
const MAX_SIZE_WITH_CALLS: usize = 60;

pub(super) fn unroll(function: &mut Function, flow: &Flow, id: LoopId) -> Option<Flow> {
    if flow.loops[id].has_inner_loops {
        return None;
    }
    let mut region = flow.loop_blocks(id).to_vec();
    let inductions = Induction::all(function, flow, id);
    let tests = [ExitTest::ending(function, flow, id, region[0]), ExitTest::at_bottom(function, flow, id)];
    let copies = tests.into_iter().flatten().find_map(|test| times_tested(function, test, &inductions))?;
    let instructions = || region.iter().flat_map(|&block| &function[block].instructions);
    let calls = instructions().any(|&value| matches!(function[value].op, Op::Call(_)));
    if instructions().count() * (copies - 1).max(1) > if calls { MAX_SIZE_WITH_CALLS } else { MAX_SIZE } {
        return None;
    }

    let site = site_of(function, flow, id);
    on_loop(function, site, Decision::Unrolled, "its count is a small constant");
    close(function, &mut region);
    let replicas: Vec<_> = (0..copies).map(|_| replicate(function, &region)).collect();
    let mut entering = &[flow.preheader(id)][..];
    for replica in &replicas {
        for &block in entering {
            let edges = function[block].edges.iter_mut().filter(|edge| edge.target == region[0]);
            edges.for_each(|edge| edge.target = replica.blocks[0]);
        }
        entering = &replica.blocks;
    }
    // The test is on every path to a latch, and leaves the last replica.
    let remainder = function.add_block();
    function.append(remainder, Instruction::new(Op::Unreachable, None, &[]));
    for &block in entering {
        for edge in function[block].edges.iter_mut().filter(|edge| edge.target == region[0]) {
            (edge.target, edge.args) = (remainder, Vec::new());
        }
    }
    Some(repair(function, &region, &replicas))
}

/// How often the test runs until it leaves the loop.
fn times_tested(function: &Function, test: ExitTest, inductions: &[Induction]) -> Option<usize> {
    let counted = test.on_induction(function, inductions)?;
    let constant = |value| function.as_constant(value).map(|bits| bits as i32);
    let induction = counted.induction;
    let (start, step, limit) = (constant(induction.start)?, constant(induction.step)?, constant(counted.limit)?);
    let stays = |value: i32| match counted.stays_if {
        Condition::Equal => value == limit,
        Condition::NotEqual => value != limit,
        Condition::Less => value < limit,
        Condition::LessOrEqual => value <= limit,
        Condition::Greater => value > limit,
        Condition::GreaterOrEqual => value >= limit,
        Condition::Below => (value as u32) < limit as u32,
        Condition::BelowOrEqual => value as u32 <= limit as u32,
        Condition::Above => value as u32 > limit as u32,
        Condition::AboveOrEqual => value as u32 >= limit as u32,
    };
    let tested = |turn: usize| start.wrapping_add(step.wrapping_mul(turn as i32 + i32::from(counted.tests_next)));
    (0..=MAX_TURNS).find(|&turn| !stays(tested(turn))).map(|turn| turn + 1)
}
