//! Removes the polls of innermost loops that walk through memory, and reduces their element
//! addresses to a pointer and a counter.
//!
//! Such a loop ends about as soon as a copy of its array would, and that does not poll either. With
//! no safepoint left in it, it may keep pointers that the collector does not see.
//!
//! An element's index is never negative. So if every turn computes it, its values are exactly one
//! slope apart, whatever wraps on the way, and the address can be stepped in 64 bits.

use cilica_jit_ssa::BinaryOp::{Add, Multiply, Subtract};
use cilica_jit_ssa::{Block, Condition, Conversion, Flow, Function, Instruction, Op, Scalar, Value};
use hashbrown::HashMap;

use super::induction::{Affine, ExitTest, Indexing, Induction, Polynomial, indexing};
use super::predicate::extend;
use super::ranges::Ranges;
use super::scope::Scope;
use super::{expected_turns, homes};

/// Indices this close to a valid one cannot wrap, since no array reaches the top of the `I32`s.
const MAX_DISTANCE: u32 = 48;
const MAX_STRIDE: u32 = 1 << 16;
const MAX_STEPPED_POINTERS: usize = 6;
const MIN_TURNS: f32 = 4.0;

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

pub(super) fn reduce(function: &mut Function, flow: &Flow) {
    let mut homes = homes(function, flow);
    let candidates: Vec<_> = {
        let mut ranges = None;
        let with_counters = flow.loops.ids().filter(|&id| is_candidate(function, flow, id)).map(|id| {
            let ranges = ranges.get_or_insert_with(|| Ranges::new(function, flow));
            let mut counters = Induction::all(function, flow, id);
            counters.retain(|counter| ranges.is_never_negative(counter.parameter, flow.loops[id].header));
            (id, counters)
        });
        with_counters.collect()
    };
    for (id, counters) in candidates {
        let mut scope = Scope::new(function, flow, id, &mut homes);
        let affine = Affine::new(&scope);
        if !walks_memory(&mut scope, &affine) {
            continue;
        }
        for &block in flow.loop_blocks(id) {
            let mut instructions = std::mem::take(&mut scope.function[block].instructions);
            instructions.retain(|&value| scope.function[value].op != Op::Poll);
            scope.function[block].instructions = instructions;
        }
        if expected_turns(flow, id) >= MIN_TURNS {
            rewrite(&mut scope, &affine, &counters);
        }
    }
}

/// An innermost loop in which only polls collect.
pub(super) fn is_candidate(function: &Function, flow: &Flow, id: cilica_jit_ssa::LoopId) -> bool {
    let mut instructions =
        flow.loop_blocks(id).iter().flat_map(|&block| &function[block].instructions).map(|&value| &function[value]);
    !flow.loops[id].has_inner_loops
        && instructions.all(|instruction| instruction.op == Op::Poll || !function.effects(instruction).collects)
}

/// The loop's instructions, each with whether every turn runs it.
fn instructions(scope: &Scope) -> Vec<(Value, bool)> {
    let of_block = |&block: &Block| {
        let always = scope.is_on_every_turn(block);
        scope.function[block].instructions.iter().map(move |&value| (value, always))
    };
    scope.flow.loop_blocks(scope.id).iter().flat_map(of_block).collect()
}

/// Whether every turn accesses memory further on than the last turn's.
fn walks_memory(scope: &mut Scope, affine: &Affine) -> bool {
    instructions(scope).into_iter().filter(|&(_, always)| always).any(|(value, _)| {
        let (Op::Load(_) | Op::Store { .. }, Some(&address)) =
            (scope.function[value].op, scope.function[value].args.first())
        else {
            return false;
        };
        let Some(Indexing { index, .. }) = indexing(scope.function, address) else { return false };
        affine.holds(scope, index) && {
            let slope = affine.slope(scope, index);
            scope.function.as_constant(slope).map_or_else(|| has_positive_step(scope, slope), |slope| slope != 0)
        }
    })
}

/// Whether the preheader has tested the step, as it does before it counts a loop's turns.
fn has_positive_step(scope: &Scope, step: Value) -> bool {
    let function = &*scope.function;
    function[scope.flow.preheader(scope.id)].instructions.iter().any(|&value| {
        matches!(function[value].op, Op::ExitIf(Condition::LessOrEqual, _))
            && function[value].args[0] == step
            && function.as_constant(function[value].args[1]) == Some(0)
    })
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

fn rewrite(scope: &mut Scope, affine: &Affine, counters: &[Induction]) {
    let mut replacements = HashMap::new();
    // Each with its step, its first value and itself.
    let mut stepped: Vec<(Value, Value, Value)> = Vec::new();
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
        let pointer = if let Some((counter, scale)) = scaled {
            counted_pointer(scope, start, counter, scale)
        } else if let Some((_, first, pointer)) = leader {
            let (distance, header) = (scope.binary(Subtract, start, first), scope.header());
            insert(scope, header, 0, Op::Binary(Add), &[pointer, distance])
        } else {
            let pointer = stepped_pointer(scope, start, step);
            stepped.push((step, start, pointer));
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

fn counted_pointer(scope: &mut Scope, start: Value, counter: &Induction, scale: i64) -> Value {
    let first_count = extend(scope, counter.start, true);
    let behind = scope.binary_constant(Multiply, first_count, scale);
    let origin = scope.binary(Subtract, start, behind);
    let (header, scale) = (scope.header(), scope.function.constant(Scalar::I64, scale));
    let count = insert(scope, header, 0, Op::Convert(Conversion::ZeroExtend), &[counter.parameter]);
    let offset = insert(scope, header, 1, Op::Binary(Multiply), &[count, scale]);
    insert(scope, header, 2, Op::Binary(Add), &[origin, offset])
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
