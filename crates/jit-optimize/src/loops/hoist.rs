//! Moves invariant operations to their loop's preheader, inner loops first.
//!
//! A check moves as it is if nothing that can be seen precedes it in the loop, and otherwise becomes
//! a guard. The IR does not say which tests make an access safe, so an access moves only if no test
//! that stays in the loop precedes it, or only tests of counters, bounds and other objects' nullness.

use cilica_abi::object::NULL_PAGE_SIZE;
use cilica_abi::thread::Trap;
use cilica_jit_ssa::{
    Alias, BinaryOp, Block, Condition, Effects, Exit, Flow, Function, Guess, MemoryAccess, Op, Scalar, Value, Writes,
};
use hashbrown::HashSet;

use super::homes;
use super::induction::Affine;
use super::predicate::Predication;
use super::scope::Scope;

/// Of the header's frequency: from blocks that run more rarely, nothing moves.
const MIN_SHARE: f32 = 0.2;
/// The same for checks, which may fail for the very cases that skip their block.
const MIN_SHARE_OF_CHECKS: f32 = 0.5;
/// With more stores than this, the loop is taken to write anything.
const MAX_STORES: usize = 64;
const MAX_ROUNDS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Header,
    Body,
}

/// Returns whether anything moved.
pub(super) fn hoist(function: &mut Function, flow: &Flow, reach: Reach) -> bool {
    let mut homes = homes(function, flow);
    let mut changed = false;
    for id in flow.loops.ids() {
        let scope = Scope::new(function, flow, id, &mut homes);
        let blocks = &flow.loop_blocks(id)[..if reach == Reach::Header { 1 } else { flow.loop_blocks(id).len() }];
        let mut motion = Motion::new(scope);
        let mut checks = Vec::new();
        // Each step lets more through: checks need their lengths and limits, and accesses their checks.
        for _ in 0..if reach == Reach::Header { 1 } else { MAX_ROUNDS } {
            let moved = motion.walk(blocks, &mut checks);
            let covered = reach == Reach::Body && motion.predicate(&checks);
            changed |= moved || covered;
            if !moved && !covered {
                break;
            }
        }
    }
    changed
}

struct Motion<'a> {
    scope: Scope<'a>,
    /// None if the loop may write anything.
    stores: Option<Vec<(Value, MemoryAccess)>>,
    predication: Option<Predication>,
    /// Each index whose check has moved, with its length.
    bounded: Vec<(Value, Value)>,
    /// Pairs of arrays that guards have found to differ.
    disjoint: HashSet<(Value, Value)>,
    past: Past,
}

/// What stays in the loop ahead of the operation being looked at.
#[derive(Default)]
struct Past {
    has_exits: bool,
    has_writes: bool,
    has_fork: bool,
    /// Its test may be all that tells the class of some object, even of one that it does not name.
    has_telling_exit: bool,
    /// The values that tests are about.
    tested: HashSet<Value>,
}

impl<'a> Motion<'a> {
    fn new(scope: Scope<'a>) -> Self {
        let stores = stores(&scope);
        Self { scope, stores, predication: None, bounded: Vec::new(), disjoint: HashSet::new(), past: Past::default() }
    }

    /// Lists in `checks` those that stay and that every turn makes.
    fn walk(&mut self, blocks: &[Block], checks: &mut Vec<(Block, Value)>) -> bool {
        let flow = self.scope.flow;
        let mut moved = false;
        self.past = Past::default();
        checks.clear();
        let affine = Affine::new(&self.scope);
        for &block in blocks {
            let always = self.scope.is_on_every_turn(block);
            let share = flow.frequency[block] / flow.frequency[self.scope.header()].max(f32::MIN_POSITIVE);
            let mut instructions = std::mem::take(&mut self.scope.function[block].instructions);
            instructions.retain(|&value| {
                let effects = self.scope.function.effects(&self.scope.function[value]);
                if (always || share >= MIN_SHARE) && self.try_move(value, effects, always, share) {
                    moved = true;
                    return false;
                }
                self.note(block, value, effects, &affine);
                if always && flow.loop_of[block] == Some(self.scope.id) && is_check(self.scope.function[value].op) {
                    checks.push((block, value));
                }
                true
            });
            self.scope.function[block].instructions = instructions;
        }
        moved
    }

    fn predicate(&mut self, checks: &[(Block, Value)]) -> bool {
        let affine = Affine::new(&self.scope);
        self.predication = self.predication.take().or_else(|| Predication::new(&self.scope, &affine));
        let Some(predication) = &mut self.predication else { return false };
        let mut covered = false;
        for &(block, check) in checks {
            if predication.cover(&mut self.scope, &affine, block, check) {
                self.scope.function[block].instructions.retain(|&value| value != check);
                covered = true;
            }
        }
        covered
    }

    fn try_move(&mut self, value: Value, effects: Effects, always: bool, share: f32) -> bool {
        if self.guard_base_of_element(value, always, share) {
            return true;
        }
        let instruction = &self.scope.function[value];
        if !instruction.args.iter().all(|&arg| self.scope.is_invariant(arg)) {
            return false;
        }
        let unconditional = always && !self.past.has_exits;
        let movable = match instruction.op {
            _ if effects.is_pure() => true,
            op if is_check(op) => return self.try_move_check(value, unconditional, always, share),
            _ if effects.unique || effects.exits || effects.writes != Writes::Nothing => false,
            Op::Load(access) if effects.reads => {
                let base = instruction.args[0];
                (unconditional || self.is_safe_anywhere(value, always)) && self.keep_unchanged(base, access, always)
            }
            _ => unconditional || self.is_safe_anywhere(value, always),
        };
        if movable {
            self.scope.adopt(value);
        }
        movable
    }

    /// An element of a span is null only if the span's start is, so a guard on that replaces its check.
    fn guard_base_of_element(&mut self, check: Value, always: bool, share: f32) -> bool {
        let function = &*self.scope.function;
        let (Op::NullCheck, &[address]) = (function[check].op, &function[check].args[..]) else { return false };
        let (Op::Binary(BinaryOp::Add), &[base, _]) = (function[address].op, &function[address].args[..]) else {
            return false;
        };
        let covered = function.ty(base) == Scalar::Byref
            && self.scope.is_invariant(base)
            && self.scope.can_speculate()
            && (always || share >= MIN_SHARE_OF_CHECKS);
        if covered {
            let bound = self.scope.function.constant(Scalar::I64, NULL_PAGE_SIZE.into());
            self.scope.guard(Condition::Below, base, bound);
        }
        covered
    }

    fn try_move_check(&mut self, check: Value, unconditional: bool, always: bool, share: f32) -> bool {
        let instruction = self.scope.function[check].clone();
        let untested = !instruction.args.iter().any(|arg| self.past.tested.contains(arg));
        if unconditional && !self.past.has_writes && instruction.state.is_none() {
            self.scope.adopt(check);
        } else if !self.scope.can_speculate() || !(always || untested && share >= MIN_SHARE_OF_CHECKS) {
            return false;
        } else if let Op::ExitIf(condition, exit) = instruction.op {
            let disjoint = exit == Exit::Deoptimize(Guess::Disjoint);
            if disjoint && !self.scope.can_guess_disjoint() {
                return false;
            }
            let guess = if disjoint { Guess::Disjoint } else { Guess::HoistedCheck };
            self.scope.guard_guess(guess, condition, instruction.args[0], instruction.args[1]);
        } else {
            let (fails, bound) = match self.scope.function.ty(instruction.args[0]) {
                Scalar::Ref => (Condition::Equal, 0),
                _ => (Condition::Below, NULL_PAGE_SIZE),
            };
            let bound = self.scope.function.constant(Scalar::I64, bound.into());
            self.scope.guard(fails, instruction.args[0], bound);
        }
        match (instruction.op, &instruction.args[..]) {
            (Op::ExitIf(Condition::AboveOrEqual, _), &[index, length])
            | (Op::ExitIf(Condition::BelowOrEqual, _), &[length, index]) => self.bounded.push((index, length)),
            _ => {}
        }
        true
    }

    /// Whether no store of the loop changes the place, if need be after guards that they are all to
    /// other arrays.
    fn keep_unchanged(&mut self, base: Value, access: MemoryAccess, may_guard: bool) -> bool {
        let (function, Some(stores)) = (&*self.scope.function, &self.stores) else { return false };
        let array = |(base, access): (Value, MemoryAccess)| {
            let array = match (access.alias, function[base].op) {
                (Alias::Element, Op::ElementAddress { .. }) => function[base].args[0],
                (Alias::Interior, _) => base,
                _ => return None,
            };
            (function.ty(array) == Scalar::Ref && self.scope.is_invariant(array)).then_some(array)
        };
        let rivals = stores.iter().filter(|&&store| function.may_alias((base, access), store));
        let pair = |&store| array((base, access)).zip(array(store)).filter(|(read, written)| read != written);
        let Some(pairs) = rivals.map(pair).collect::<Option<Vec<_>>>() else { return false };
        let can_guard = may_guard && self.scope.can_guess_disjoint();
        if !can_guard && !pairs.is_empty() {
            return false;
        }
        for (read, written) in pairs {
            if self.disjoint.insert((read, written)) {
                self.scope.guard_guess(Guess::Disjoint, Condition::Equal, read, written);
            }
        }
        true
    }

    /// Whether an operation that some test may guard does no harm without the tests that stay.
    fn is_safe_anywhere(&self, value: Value, always: bool) -> bool {
        use BinaryOp::*;
        let function = &*self.scope.function;
        let args = &function[value].args;
        let is_object = function.ty(args[0]) == Scalar::Ref && !self.past.tested.contains(&args[0]);
        match function[value].op {
            Op::Binary(Divide | DivideUnsigned | Remainder | RemainderUnsigned) => {
                function.as_constant(args[1]).is_some_and(|divisor| divisor > 0)
            }
            _ if self.past.has_telling_exit || !always && self.past.has_fork => false,
            Op::Load(access) => match access.alias {
                Alias::Frame | Alias::Static => function[args[0]].op.floats(),
                Alias::Immutable | Alias::Length | Alias::Field => is_object,
                // The address was computed ahead of the loop, so its index has been checked.
                Alias::Element => matches!(function[args[0]].op, Op::ElementAddress { .. }),
                Alias::Interior | Alias::Unknown => false,
            },
            Op::ElementAddress { .. } => {
                let is_length = |bound: Value| {
                    matches!(function[bound].op, Op::Load(access) if access.alias == Alias::Length)
                        && function[bound].args[0] == args[0]
                };
                is_object && self.bounded.iter().any(|&(checked, bound)| checked == args[1] && is_length(bound))
            }
            _ => false,
        }
    }

    /// Takes account of an operation that stays.
    fn note(&mut self, block: Block, value: Value, effects: Effects, affine: &Affine) {
        let (function, flow) = (&*self.scope.function, self.scope.flow);
        let instruction = &function[value];
        self.past.has_writes |= effects.writes != Writes::Nothing;
        let forks = matches!(instruction.op, Op::Branch(_) | Op::Switch(_));
        if !forks && (!effects.exits || instruction.op == Op::Poll) {
            return;
        }
        // Arms that meet again in the same loop leave nothing known.
        let is_only_way =
            |target: Block| flow.latches(self.scope.id).iter().any(|&latch| flow.dominates(target, latch));
        let decides = |target: Block| flow.loop_of[target] != flow.loop_of[block] || is_only_way(target);
        let exits = !forks || function[block].edges.iter().any(|edge| decides(edge.target));
        let tells_nothing = match instruction.op {
            Op::ExitIf(_, Exit::Trap(Trap::IndexOutOfRange | Trap::Overflow | Trap::DivideByZero)) => true,
            Op::NullCheck | Op::Binary(_) | Op::NewObject { .. } | Op::NewArray { .. } => true,
            Op::Branch(_) | Op::ExitIf(..) => instruction.args.iter().any(|&arg| affine.holds(&self.scope, arg)),
            _ => false,
        };
        self.past.has_fork |= forks;
        self.past.has_exits |= exits;
        self.past.has_telling_exit |= exits && !tells_nothing;
        self.past.tested.extend(instruction.args.iter().filter(|&&arg| !function[arg].op.floats()));
    }
}

fn is_check(op: Op) -> bool {
    match op {
        Op::ExitIf(_, exit) => exit != Exit::Deoptimize(Guess::Stress),
        _ => op == Op::NullCheck,
    }
}

fn stores(scope: &Scope) -> Option<Vec<(Value, MemoryAccess)>> {
    let function = &*scope.function;
    let mut stores = Vec::new();
    for &value in scope.flow.loop_blocks(scope.id).iter().flat_map(|&block| &function[block].instructions) {
        match (function.effects(&function[value]).writes, function[value].op) {
            (Writes::Nothing, _) => {}
            (Writes::Access, Op::Store { access, .. }) if stores.len() < MAX_STORES => {
                stores.push((function[value].args[0], access));
            }
            _ => return None,
        }
    }
    Some(stores)
}
