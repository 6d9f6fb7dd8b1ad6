//! Remarks on checks and guards, made by looking at the graph between the steps that change them.

use cilica_abi::thread::Trap;
use cilica_jit_api::remarks::Decision;
use cilica_jit_ssa::{Exit, Flow, Function, Guess, Instruction, Op, SiteId};
use hashbrown::{HashMap, HashSet};

pub(crate) const FOLLOWS_FROM_TESTS: &str = "it follows from constants and earlier tests";
const UNPROVED: &str = "nothing before it proves it";

/// Null checks are left out: nearly all of them are part of an access, and cost nothing.
pub(crate) fn as_check(instruction: &Instruction) -> Option<(SiteId, Trap)> {
    match instruction.op {
        Op::ExitIf(_, Exit::Trap(trap)) if trap != Trap::NullReference => Some((instruction.site?, trap)),
        Op::Binary(_) => Some((instruction.site?, Trap::Overflow)),
        _ => None,
    }
}

pub(crate) fn on_check(function: &mut Function, site: SiteId, trap: Trap, decision: Decision, reason: &str) {
    let kind = match trap {
        Trap::NullReference => return,
        Trap::IndexOutOfRange => "bounds",
        Trap::Overflow => "overflow",
        Trap::DivideByZero => "zero divisor",
        Trap::NotFinite => "finiteness",
        Trap::InvalidCast => "cast",
        Trap::ArrayTypeMismatch => "array type",
        Trap::PlatformNotSupported | Trap::NotSupported | Trap::ArgumentOutOfRange => "argument",
    };
    function.remark(site, decision, None, format_args!("{kind}: {reason}"));
}

fn instructions<'a>(function: &'a Function, flow: &'a Flow) -> impl Iterator<Item = &'a Instruction> {
    flow.order.iter().flat_map(|&block| &function[block].instructions).map(|&value| &function[value])
}

/// Gives this reason for each check that has gone since the last look.
pub(crate) fn on_removed_checks(function: &mut Function, flow: &Flow, reason: &str) {
    if !function.keeps_remarks() {
        return;
    }
    let present: Vec<_> = instructions(function, flow).filter_map(as_check).collect();
    let before = std::mem::take(&mut function.notes.checks);
    let reasons: HashMap<_, _> = before.iter().map(|&(site, trap, why)| ((site, trap), why)).collect();
    let why = |check| reasons.get(&check).copied().unwrap_or(UNPROVED);
    function.notes.checks = present.iter().map(|&(site, trap)| (site, trap, why((site, trap)))).collect();
    let present: HashSet<_> = present.into_iter().collect();
    for (site, trap, _) in before.into_iter().filter(|&(site, trap, _)| !present.contains(&(site, trap))) {
        on_check(function, site, trap, Decision::CheckRemoved, reason);
    }
}

/// For the finished graph.
pub(crate) fn on_what_is_left(function: &mut Function, flow: &Flow) {
    if !function.keeps_remarks() {
        return;
    }
    for (site, trap, reason) in std::mem::take(&mut function.notes.checks) {
        on_check(function, site, trap, Decision::CheckKept, reason);
    }
    let guard = |instruction: &Instruction| match instruction.op {
        Op::ExitIf(_, Exit::Deoptimize(guess)) | Op::Exit(Exit::Deoptimize(guess)) => Some((instruction.site?, guess)),
        _ => None,
    };
    for (site, guess) in instructions(function, flow).filter_map(guard).collect::<Vec<(_, Guess)>>() {
        function.remark(site, Decision::Guessed, None, guess);
    }
}
