//! Remarks on loops, and on why checks stay in them.

use cilica_jit_api::remarks::Decision;
use cilica_jit_ssa::{Block, Flow, Function, LoopId, Op, SiteId, Value};
use hashbrown::HashMap;

use super::homes;
use super::induction::Affine;
use super::predicate::Predication;
use super::scope::Scope;
use crate::remarks::as_check;

/// That of its poll, which is at its head in the IL.
pub(super) fn site_of(function: &Function, flow: &Flow, id: LoopId) -> Option<SiteId> {
    let own = flow.loop_blocks(id).iter().filter(|&&block| function.keeps_sources() && flow.loop_of[block] == Some(id));
    let mut instructions = own.flat_map(|&block| &function[block].instructions).map(|&value| &function[value]);
    instructions.find(|instruction| instruction.op == Op::Poll)?.site
}

pub(super) fn on_loop(
    function: &mut Function,
    site: Option<SiteId>,
    decision: Decision,
    reason: impl std::fmt::Display,
) {
    if let Some(site) = site {
        function.remark(site, decision, None, reason);
    }
}

/// Once all that can leave the loops has.
pub(super) fn note_why_checks_stay(function: &mut Function, flow: &Flow) {
    if !function.keeps_remarks() {
        return;
    }
    let (mut homes, mut reasons) = (homes(function, flow), HashMap::new());
    for id in flow.loops.ids() {
        let scope = Scope::new(function, flow, id, &mut homes);
        let affine = Affine::new(&scope);
        for &block in flow.loop_blocks(id).iter().filter(|&&block| flow.loop_of[block] == Some(id)) {
            for &value in &scope.function[block].instructions {
                let why = |check| (check, why_it_stays(&scope, &affine, block, value));
                reasons.extend(as_check(&scope.function[value]).map(why));
            }
        }
    }
    for (site, trap, reason) in &mut function.notes.checks {
        *reason = reasons.get(&(*site, *trap)).unwrap_or(reason);
    }
}

fn why_it_stays(scope: &Scope, affine: &Affine, block: Block, check: Value) -> &'static str {
    let instruction = &scope.function[check];
    let varying: Vec<_> = instruction.args.iter().filter(|&&arg| !scope.is_invariant(arg)).collect();
    match varying[..] {
        _ if !matches!(instruction.op, Op::ExitIf(..)) => "the operands' ranges do not prove it",
        [_, _, ..] => "both of its operands may change in the loop",
        [&index] if !affine.holds(scope, index) => "what it tests does not step evenly through the loop",
        _ if !scope.is_on_every_turn(block) => "only some turns of the loop reach it",
        _ if !scope.can_speculate() => {
            "no guard may go ahead of the loop: there is no profile, or one has failed there"
        }
        _ if Predication::new(scope, affine).is_none() => "the loop is short, or does not count towards a fixed limit",
        _ => "it is no test of order that guards on the first and last turn could stand for",
    }
}
