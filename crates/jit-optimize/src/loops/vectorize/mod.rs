//! Puts a vector loop ahead of a counted innermost loop that has no checks left in it.
//!
//! The vector loop does whole groups of turns, and leaves at least one turn to the scalar loop, so
//! nothing after the loop changes. It is skipped if a test of addresses finds that turns of one
//! group depend on each other. Each lane does exactly the scalar operations, and only integers are
//! reduced, so results do not change. Branches within a turn become selections.

mod dependence;
mod plan;
mod widen;

use cilica_abi::convention::Target;
use cilica_jit_api::remarks::Decision;
use cilica_jit_ssa::BinaryOp::{Add, DivideUnsigned, Multiply, Subtract};
use cilica_jit_ssa::{Condition, Conversion, Flow, Function, Instruction, LoopId, Op, Scalar};

use self::plan::Plan;
use self::widen::Widener;
use super::appender::Appender;
use super::predicate::extend;
use super::remarks::{on_loop, site_of};
use super::scope::Scope;
use super::{expected_turns, homes};

const MIN_TURNS: f32 = 10.0;
const LIKELY: f32 = 0.97;

/// Why a loop is not vectorized.
type Obstacle = &'static str;

fn require(holds: bool, otherwise: Obstacle) -> Result<(), Obstacle> {
    if holds { Ok(()) } else { Err(otherwise) }
}

pub(super) fn vectorize(function: &mut Function, flow: &Flow, id: LoopId) -> Option<Flow> {
    if flow.loops[id].has_inner_loops {
        return None;
    }
    let site = site_of(function, flow, id);
    let lanes = add_vector_loop(function, flow, id)
        .inspect_err(|obstacle| on_loop(function, site, Decision::NotVectorized, obstacle))
        .ok()?;
    on_loop(function, site, Decision::Vectorized, format_args!("{lanes} turns at a time"));
    Some(Flow::new(function))
}

/// Gives the number of lanes.
fn add_vector_loop(function: &mut Function, flow: &Flow, id: LoopId) -> Result<u32, Obstacle> {
    const NO_INSTRUCTION: Obstacle = "some operation in it has no vector form";
    require(function.target == Target::X64, "the vectorizer writes only x86's instructions")?;
    let turns = expected_turns(flow, id);
    plan::check_operations(function, flow, id)?;
    require(turns >= MIN_TURNS, "it takes too few turns, or has no profile to say otherwise")?;
    let mut homes = homes(function, flow);
    let mut scope = Scope::new(function, flow, id, &mut homes);
    let plan = Plan::new(&mut scope)?;
    let lanes = i64::from(plan.lanes);

    // All but the last turn, or a negative number. The counter cannot wrap on its way to the limit.
    let (start, limit) = (plan.counted.induction.start, plan.counted.limit);
    let [start, limit] = [start, limit].map(|value| extend(&mut scope, value, plan.counted.is_unsigned()));
    let gap = if plan.step < 0 { scope.binary(Subtract, start, limit) } else { scope.binary(Subtract, limit, start) };
    let span = scope.binary_constant(Subtract, gap, plan.counted.is_strict().into());
    let group = scope.function.constant(Scalar::I64, lanes * plan.step.abs());
    let mut skips = vec![(Condition::Less, [span, group])];
    skips.extend(
        dependence::hazards(&mut scope, &plan, span).ok_or("a turn may read or overwrite what a nearby one wrote")?,
    );
    let groups = scope.binary(DivideUnsigned, span, group);
    let groups = scope.emit(Op::Convert(Conversion::Narrow(Scalar::I32)), Scalar::I32, &[groups]);

    let [setup, body, join] = [(); 3].map(|()| scope.function.add_block());
    let mut widener = Widener::new(scope, &plan, setup, body);
    let (initial, next) = widener.widen_body().ok_or(NO_INSTRUCTION)?;
    // The counter's own last value ends the vector loop.
    let counter = plan
        .inductions
        .iter()
        .position(|other| other.parameter == plan.counted.induction.parameter)
        .expect("the counter is an induction");
    let mut before = widener.appender(setup);
    let stride = before.function.constant(Scalar::I32, lanes * plan.step);
    let distance = before.binary(Multiply, groups, stride);
    let end = before.binary(Add, plan.counted.induction.start, distance);
    before.jump(body, initial);
    let mut bottom = widener.appender(body);
    let instructions = flow.loop_blocks(id).iter().flat_map(|&block| &bottom.function[block].instructions);
    if let Some(poll) = instructions.map(|&value| &bottom.function[value]).find(|it| it.op == Op::Poll) {
        bottom.function.append(body, Instruction { state: None, ..poll.clone() });
    }
    let again = bottom.branch(Condition::NotEqual, [next[counter], end], 1.0 - plan.lanes as f32 / turns.max(64.0));
    let exit = bottom.block;
    let finals = widener.finish(exit, &next);
    widener.appender(exit).jump(join, finals);
    widener.appender(again).jump(body, next);
    // Unless a test of addresses may skip the vector loop, the scalar one does a group's turns at most.
    if skips.len() == 1 {
        Scope::new(function, flow, id, &mut homes).remove_polls();
    }

    let (preheader, header) = (flow.preheader(id), flow.loops[id].header);
    function[preheader].instructions.pop();
    let starts = function[preheader].edges.remove(0).args;
    let mut entry = Appender { function, block: preheader };
    for (condition, args) in skips {
        let skipped = entry.branch(condition, args, 1.0 - LIKELY);
        Appender { function: entry.function, block: skipped }.jump(join, starts.clone());
    }
    entry.jump(setup, Vec::new());
    let resumed = starts.iter().map(|&start| function.add_parameter(join, function.ty(start))).collect();
    Appender { function, block: join }.jump(header, resumed);

    // What is left for the scalar loop is half a group.
    let latch = flow.latches(id)[0];
    let stays = 1.0 - 2.0 / (plan.lanes as f32 + 1.0);
    for edge in &mut function[plan.bottom].edges {
        edge.probability = if edge.target == latch { stays } else { 1.0 - stays };
    }
    Ok(plan.lanes)
}
