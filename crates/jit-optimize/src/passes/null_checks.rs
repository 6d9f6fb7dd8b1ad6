//! Lets an access through the pointer stand in for its null check, where nothing observable lies
//! between the two. Runs last: such an access can no longer move or be removed.

use cilica_abi::object::NULL_PAGE_SIZE;
use cilica_abi::thread::Trap;
use cilica_jit_ssa::{BinaryOp, Condition, Exit, Flow, Function, Op, Scalar, Value, Writes};

const LOOK_AHEAD: usize = 8;

pub(crate) fn merge_null_checks(function: &mut Function, flow: &mut Flow) {
    let mut has_spare_pointers = false;
    for &block in &flow.order {
        if function[block].instructions.iter().all(|&value| function[value].op != Op::NullCheck) {
            continue;
        }
        let instructions = std::mem::take(&mut function[block].instructions);
        let mut kept = Vec::with_capacity(instructions.len());
        for (position, &check) in instructions.iter().enumerate() {
            if function[check].op == Op::NullCheck {
                let pointer = function[check].args[0];
                if let Some(access) = faulting_access(function, pointer, &instructions[position + 1..]) {
                    (function[access].site, function[access].state) = (function[check].site, function[check].state);
                    has_spare_pointers |= function[access].args[0] != pointer;
                    continue;
                }
                // Unlike an object, the start of what a pointer names need not be readable.
                if function.ty(pointer) != Scalar::Ref {
                    let bound = function.constant(Scalar::I64, NULL_PAGE_SIZE.into());
                    function[check].op = Op::ExitIf(Condition::Below, Exit::Trap(Trap::NullReference));
                    function[check].args.push(bound);
                }
            }
            kept.push(check);
        }
        function[block].instructions = kept;
    }
    // Some pointers were computed for their checks alone.
    if has_spare_pointers {
        super::dead_code::remove_dead_code(function, flow);
    }
}

fn distance_from(function: &Function, base: Value, pointer: Value) -> Option<i64> {
    match (function[pointer].op, &function[pointer].args[..]) {
        _ if pointer == base => Some(0),
        (Op::Binary(BinaryOp::Add), &[start, distance]) if start == base => function.as_constant(distance),
        _ => None,
    }
}

fn faulting_access(function: &Function, pointer: Value, following: &[Value]) -> Option<Value> {
    for &value in following.iter().take(LOOK_AHEAD) {
        let instruction = &function[value];
        let is_access =
            if let Op::Load(access) | Op::Store { access, .. } = instruction.op { Some(access) } else { None };
        if let Some(access) = is_access
            && let Some(distance) = distance_from(function, instruction.args[0], pointer)
        {
            let faults = (0..=i64::from(NULL_PAGE_SIZE - access.scalar.size()))
                .contains(&i64::from(access.offset).wrapping_sub(distance));
            return (faults && instruction.site.is_none()).then_some(value);
        }
        let effects = function.effects(instruction);
        // Another load may go through a pointer derived from this one.
        let may_depend = is_access.is_some()
            && function.ty(instruction.args[0]) != Scalar::Ref
            && !function[instruction.args[0]].op.floats();
        if effects.required || effects.exits || effects.writes != Writes::Nothing || may_depend {
            return None;
        }
    }
    None
}
