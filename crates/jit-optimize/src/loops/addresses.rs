//! Reduces the element addresses of a loop that has no safepoint in it to a pointer and a counter.
//! The collector does not see those pointers.
//!
//! An element's index is never negative. So if every turn computes it, its values are exactly one
//! slope apart, whatever wraps on the way, and the address can be stepped in 64 bits.

use cilica_jit_ssa::BinaryOp::{Add, Multiply, Subtract};
use cilica_jit_ssa::{Block, Conversion, Instruction, Op, Scalar, Value};
use hashbrown::HashMap;

use super::induction::{Affine, ExitTest, Induction, Polynomial};
use super::predicate::extend;
use super::scope::Scope;
use super::stretches::RawPointer;

/// Indices this close to a valid one cannot wrap, since no array reaches the top of the `I32`s.
const MAX_DISTANCE: u32 = 48;
const MAX_STRIDE: u32 = 1 << 16;
const MAX_STEPPED_POINTERS: usize = 6;

/// The addresses in one array whose indices differ only by constants.
struct Group {
    array: Value,
    first: u8,
    stride: u32,
    index: Value,
    polynomial: Polynomial,
    /// Each with its index's distance from `index`.
    members: Vec<(Value, i32)>,
}

/// The loop's instructions, each with whether every turn runs it.
fn instructions(scope: &Scope) -> Vec<(Value, bool)> {
    let of_block = |&block: &Block| {
        let always = scope.is_on_every_turn(block);
        scope.function[block].instructions.iter().map(move |&value| (value, always))
    };
    scope.flow.loop_blocks(scope.id).iter().flat_map(of_block).collect()
}

fn groups(scope: &Scope, affine: &Affine) -> Vec<Group> {
    let mut addresses = instructions(scope);
    addresses.sort_by_key(|&(_, always)| !always);
    let mut groups: Vec<Group> = Vec::new();
    for (address, always) in addresses {
        let definition = &scope.function[address];
        let (Op::ElementAddress { first, stride }, &[array, index]) = (definition.op, &definition.args[..]) else {
            continue;
        };
        if !scope.is_invariant(array) || !affine.holds(scope, index) || stride > MAX_STRIDE {
            continue;
        }
        let polynomial = Polynomial::of(scope.function, index);
        let distance = |group: &Group| polynomial.constant.wrapping_sub(group.polynomial.constant);
        let group = groups.iter_mut().find(|group| {
            (group.array, group.first, group.stride) == (array, first, stride)
                && group.polynomial.terms == polynomial.terms
                && distance(group).unsigned_abs() <= MAX_DISTANCE
        });
        match group {
            Some(group) => group.members.push((address, distance(group))),
            None if always => {
                groups.push(Group { array, first, stride, index, polynomial, members: vec![(address, 0)] });
            }
            None => {}
        }
    }
    groups
}

/// `counters` are never negative.
pub(super) fn reduce(scope: &mut Scope, affine: &Affine, counters: &[Induction]) -> Vec<RawPointer> {
    let (mut replacements, mut raw) = (HashMap::new(), Vec::new());
    // Each with its step, its first value, itself and its array.
    let mut stepped: Vec<(Value, Value, Value, Value)> = Vec::new();
    for group in groups(scope, affine) {
        let is_direct = scope.function[group.index].op == Op::Parameter && matches!(group.stride, 1 | 2 | 4 | 8);
        if is_direct && group.members.len() == 1 {
            continue;
        }
        let slope = affine.slope(scope, group.index);
        let slope = extend(scope, slope, false);
        let step = scope.binary_constant(Multiply, slope, group.stride.into());
        let scaled = counters.iter().find_map(|counter| {
            let (bytes, by) = (scope.function.as_constant(step)?, scope.function.as_constant(counter.step)?);
            [1, 2, 4, 8].into_iter().find(|scale| scale * by == bytes).map(|scale| (counter, scale))
        });
        let leader = stepped.iter().find(|&&(other, ..)| other == step).copied();
        if scaled.is_none() && leader.is_none() && stepped.len() == MAX_STEPPED_POINTERS {
            continue;
        }
        let start = first_pointer(scope, affine, &group);
        let array = group.array;
        let pointer = if let Some((counter, scale)) = scaled {
            let (origin, pointer) = counted_pointer(scope, start, counter, scale);
            raw.push(RawPointer { value: origin, array, from: None });
            pointer
        } else if let Some((_, first, pointer, from)) = leader {
            let (distance, header) = (scope.binary(Subtract, start, first), scope.header());
            raw.push(RawPointer { value: distance, array, from: Some(from) });
            insert(scope, header, 0, Op::Binary(Add), &[pointer, distance])
        } else {
            let pointer = stepped_pointer(scope, start, step);
            stepped.push((step, start, pointer, array));
            raw.push(RawPointer { value: pointer, array, from: None });
            pointer
        };
        for &(address, distance) in &group.members {
            replacements.insert(address, (pointer, i32::from(group.first) + distance * group.stride as i32));
        }
    }
    for (value, _) in instructions(scope) {
        let instruction = &mut scope.function[value];
        if let Op::Load(access) | Op::Store { access, .. } = &mut instruction.op
            && let Some(&(pointer, offset)) = replacements.get(&instruction.args[0])
        {
            (instruction.args[0], access.offset) = (pointer, access.offset + offset);
        }
    }
    // Those into memory that is not managed may be constants, which anything else may use too.
    raw.retain(|pointer| {
        [Some(pointer.array), pointer.from].iter().flatten().any(|&it| scope.function.ty(it) != Scalar::I64)
    });
    raw
}

fn first_pointer(scope: &mut Scope, affine: &Affine, group: &Group) -> Value {
    let index = affine.first(scope, group.index);
    let index = extend(scope, index, false);
    let offset = scope.binary_constant(Multiply, index, group.stride.into());
    let array = match scope.function.ty(group.array) {
        Scalar::I64 => group.array,
        _ => scope.emit(Op::Retype, Scalar::I64, &[group.array]),
    };
    scope.binary(Add, array, offset)
}

/// Where it would point for a counter of zero, and the pointer.
fn counted_pointer(scope: &mut Scope, start: Value, counter: &Induction, scale: i64) -> (Value, Value) {
    let first_count = extend(scope, counter.start, true);
    let behind = scope.binary_constant(Multiply, first_count, scale);
    let origin = scope.binary(Subtract, start, behind);
    let (header, scale) = (scope.header(), scope.function.constant(Scalar::I64, scale));
    let count = insert(scope, header, 0, Op::Convert(Conversion::ZeroExtend), &[counter.parameter]);
    let offset = insert(scope, header, 1, Op::Binary(Multiply), &[count, scale]);
    (origin, insert(scope, header, 2, Op::Binary(Add), &[origin, offset]))
}

fn stepped_pointer(scope: &mut Scope, start: Value, step: Value) -> Value {
    let (flow, header) = (scope.flow, scope.header());
    let pointer = scope.function.add_parameter(header, Scalar::I64);
    scope.set_home(pointer, header);
    scope.function[flow.preheader(scope.id)].edges[0].args.push(start);
    // Ahead of a test at the bottom, the step leaves the latch empty, and so needs no jump.
    let bottom = ExitTest::at_bottom(scope.function, flow, scope.id);
    for &latch in flow.latches(scope.id) {
        let only_jumps = scope.function[latch].instructions.len() == 1;
        let block = bottom.filter(|_| only_jumps).map_or(latch, |test| test.block);
        let end = scope.function[block].instructions.len() - 1;
        let next = insert(scope, block, end, Op::Binary(Add), &[pointer, step]);
        scope.function[latch].edges[0].args.push(next);
    }
    pointer
}

fn insert(scope: &mut Scope, block: Block, position: usize, op: Op, args: &[Value]) -> Value {
    let value = scope.function.values.push(Instruction::new(op, Some(Scalar::I64), args));
    scope.function[block].instructions.insert(position, value);
    scope.set_home(value, block);
    value
}
