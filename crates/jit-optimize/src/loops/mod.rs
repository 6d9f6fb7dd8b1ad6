//! Optimizes loops, in this order:
//!
//! 1. Short loops with a constant count are unrolled completely.
//! 2. Checks that the ranges of induction variables settle are removed.
//! 3. Loops that test at the top are inverted, so that a preheader runs only if a turn follows.
//! 4. Invariant operations and checks move to the preheader, and checks of affine indices become
//!    guards there on the first and the last index.
//! 5. Loops with no checks left get vector loops ahead of them.
//! 6. Counted innermost loops poll once in many turns, and address elements through stepped pointers.
//!
//! Each step leaves folding and dead code to the simplifier.

mod addresses;
mod appender;
mod duplicate;
mod hoist;
mod induction;
mod invert;
mod predicate;
mod ranges;
mod remarks;
mod scope;
mod stretches;
mod unroll;
mod vectorize;

use cilica_jit_ssa::{Block, Flow, Function, LoopId, Op, Table, Value};

use self::induction::{Affine, Induction};
use self::ranges::Ranges;
use self::scope::Scope;
use self::stretches::Stretches;
use crate::passes::{remove_resume_points, simplify};
use crate::remarks::{FOLLOWS_FROM_TESTS, on_removed_checks};

/// Executions of a header for each call, below which a loop is not worth any copying.
const HOT_FREQUENCY: f32 = 0.25;
/// Each copy of a loop costs a walk over the whole function.
const MAX_LOOPS_COPIED: usize = 24;
const MAX_UNROLLED_DEPTH: usize = 3;
const PROVED: &str = "the range of the loop's counter proves it";
const GUARDED: &str = "guards ahead of the loop stand for it";
/// With fewer, a poll on each costs less than setting up stretches and pointers.
const MIN_TIGHTENED_TURNS: f32 = 4.0;

pub(crate) fn optimize(function: &mut Function, flow: &mut Flow) {
    if !flow.loops.is_empty() {
        transform(function, flow);
    }
    // Also those of loops that turned out never to repeat.
    remove_resume_points(function, flow);
}

fn transform(function: &mut Function, flow: &mut Flow) {
    for _ in 0..MAX_UNROLLED_DEPTH {
        if !copy_hot_loops(function, flow, unroll::unroll) {
            break;
        }
        simplify(function, flow);
    }
    on_removed_checks(function, flow, FOLLOWS_FROM_TESTS);
    hoist(function, flow, hoist::Reach::Header);
    prove_checks(function, flow);
    if copy_hot_loops(function, flow, invert::invert) {
        simplify(function, flow);
        on_removed_checks(function, flow, FOLLOWS_FROM_TESTS);
    }
    if hoist(function, flow, hoist::Reach::Body) {
        // Only vector loops and stepped addresses gain from what has moved being tidied up now.
        if flow.loops.ids().any(|id| only_polls_collect(function, flow, id)) {
            simplify(function, flow);
        }
        prove_checks(function, flow);
    }
    remarks::note_why_checks_stay(function, flow);
    if copy_hot_loops(function, flow, vectorize::vectorize) {
        simplify(function, flow);
    }
    tighten(function, flow);
}

fn hoist(function: &mut Function, flow: &Flow, reach: hoist::Reach) -> bool {
    let moved = hoist::hoist(function, flow, reach);
    on_removed_checks(function, flow, GUARDED);
    moved
}

fn prove_checks(function: &mut Function, flow: &Flow) {
    ranges::remove_checks(function, flow);
    on_removed_checks(function, flow, PROVED);
}

fn tighten(function: &mut Function, flow: &mut Flow) {
    let mut homes = homes(function, flow);
    let mut ranges = None;
    let with_counters = flow.loops.ids().filter(|&id| only_polls_collect(function, flow, id)).map(|id| {
        let ranges = ranges.get_or_insert_with(|| Ranges::new(function, flow));
        let mut counters = Induction::all(function, flow, id);
        counters.retain(|counter| ranges.is_never_negative(counter.parameter, flow.loops[id].header));
        (id, counters)
    });
    let mut changed = false;
    for (id, counters) in with_counters.collect::<Vec<_>>() {
        let mut scope = Scope::new(function, flow, id, &mut homes);
        let affine = Affine::new(&scope);
        let Some(stretches) = Stretches::plan(&scope, &affine) else { continue };
        let (is_single, is_long) = (stretches.is_single(&scope), expected_turns(flow, id) >= MIN_TIGHTENED_TURNS);
        if !is_single && !is_long {
            continue;
        }
        scope.remove_polls();
        let pointers = if is_long { addresses::reduce(&mut scope, &affine, &counters) } else { Vec::new() };
        if !is_single {
            stretches.apply(&mut scope, &pointers);
            changed = true;
        }
    }
    if changed {
        *flow = Flow::new(function);
    }
}

/// Of an innermost loop.
fn only_polls_collect(function: &Function, flow: &Flow, id: LoopId) -> bool {
    let mut instructions =
        flow.loop_blocks(id).iter().flat_map(|&block| &function[block].instructions).map(|&value| &function[value]);
    !flow.loops[id].has_inner_loops
        && instructions.all(|instruction| instruction.op == Op::Poll || !function.effects(instruction).collects)
}

/// Offers the hottest loops to a transformation, which gives the new flow if it changes anything.
fn copy_hot_loops(
    function: &mut Function,
    flow: &mut Flow,
    transform: fn(&mut Function, &Flow, LoopId) -> Option<Flow>,
) -> bool {
    let mut headers: Vec<_> = flow.loops.iter().map(|found| found.header).collect();
    headers.retain(|&header| flow.frequency[header] >= HOT_FREQUENCY);
    headers.sort_by(|&a, &b| flow.frequency[b].total_cmp(&flow.frequency[a]));
    let mut changed = false;
    for header in headers.into_iter().take(MAX_LOOPS_COPIED) {
        if let Some(new) = flow.loop_headed_by(header).and_then(|id| transform(function, flow, id)) {
            (*flow, changed) = (new, true);
        }
    }
    changed
}

/// The block of each value that does not float.
fn homes(function: &Function, flow: &Flow) -> Table<Value, Option<Block>> {
    let mut homes = Table::filled(function.values.len(), None);
    for &block in &flow.order {
        let data = &function[block];
        data.parameters.iter().chain(&data.instructions).for_each(|&value| homes[value] = Some(block));
    }
    homes
}

/// Turns for each entry, as the profile or the guesses have it.
fn expected_turns(flow: &Flow, id: LoopId) -> f32 {
    flow.frequency[flow.loops[id].header] / flow.frequency[flow.preheader(id)].max(f32::MIN_POSITIVE)
}
