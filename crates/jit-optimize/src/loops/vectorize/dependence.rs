//! Tests that doing each access for a group of turns at once gives what doing the turns would.
//!
//! The order changes only where an access of one turn meets an earlier access of a later turn in
//! the same group. Distances between addresses in one object stay the same when it moves.

use cilica_jit_ssa::BinaryOp::{Add, Multiply, Subtract};
use cilica_jit_ssa::{Condition, Op, Scalar, Value};

use super::plan::{Access, Plan};
use crate::loops::induction::{Polynomial, indexing};
use crate::loops::scope::Scope;

const MAX_TESTS: usize = 16;
/// The most bytes of an access.
const SLACK: i64 = 8;

/// The tests, each of which holds if there is a hazard; none if there always is one. `span` is at
/// least the number of turns done in groups.
pub(super) fn hazards(scope: &mut Scope, plan: &Plan, span: Value) -> Option<Vec<(Condition, [Value; 2])>> {
    let mut tests = Vec::new();
    for (position, &later) in plan.accesses.iter().enumerate() {
        for &earlier in plan.accesses[..position].iter().filter(|earlier| earlier.stores || later.stores) {
            let may_alias = scope.function.may_alias((earlier.base, earlier.access), (later.base, later.access));
            if !may_alias && earlier.base != later.base {
                continue;
            }
            let [earlier_size, later_size] = [earlier, later].map(|access| i64::from(access.access.scalar.size()));
            let reach = earlier_size * i64::from(plan.lanes);
            if let Some(distance) = constant_distance(scope, earlier, later) {
                if (1..reach).contains(&if plan.backwards { -distance } else { distance }) {
                    return None;
                }
                continue;
            }
            let (from, to) = if plan.backwards { (later, earlier) } else { (earlier, later) };
            let bases = [to, from].map(|access| first_address(scope, plan, access.base));
            let distance = scope.emit(Op::Binary(Subtract), Scalar::I64, &bases);
            let distance =
                scope.binary_constant(Add, distance, i64::from(to.access.offset) - i64::from(from.access.offset));
            let (shift, bound) = if earlier_size == later_size {
                (scope.function.constant(Scalar::I64, -1), scope.function.constant(Scalar::I64, reach - 1))
            } else {
                // They drift against each other, so they must never meet.
                let [shift, bound] = [later_size, earlier_size + later_size].map(|size| {
                    let turns = scope.binary_constant(Add, span, SLACK);
                    scope.binary_constant(Multiply, turns, size)
                });
                (shift, bound)
            };
            tests.push((Condition::Below, [scope.binary(Add, distance, shift), bound]));
        }
    }
    (tests.len() <= MAX_TESTS).then_some(tests)
}

fn constant_distance(scope: &Scope, from: Access, to: Access) -> Option<i64> {
    let function = &*scope.function;
    let (a, b) = (indexing(function, from.base)?, indexing(function, to.base)?);
    let (first, second) = (Polynomial::of(function, a.index), Polynomial::of(function, b.index));
    let alike = (a.base, a.stride, function[from.base].op) == (b.base, b.stride, function[to.base].op);
    let elements = i64::from(second.constant.wrapping_sub(first.constant));
    (alike && first.terms == second.terms && from.access.scalar.size() == to.access.scalar.size())
        .then(|| elements * a.stride + i64::from(to.access.offset) - i64::from(from.access.offset))
}

/// On the first turn, which does run, so that the address is within its object.
fn first_address(scope: &mut Scope, plan: &Plan, value: Value) -> Value {
    if scope.is_invariant(value) || scope.function.ty(value) == Scalar::I32 {
        return plan.affine.first(scope, value);
    }
    let definition = scope.function[value].clone();
    let args: Vec<_> = definition.args.iter().map(|&arg| first_address(scope, plan, arg)).collect();
    scope.emit(definition.op, scope.function.ty(value), &args)
}
