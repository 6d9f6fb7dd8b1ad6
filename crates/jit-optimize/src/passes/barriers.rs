//! Drops the write barrier from stores into an object that was allocated since the last safepoint:
//! it is still young, so no card or log need mention it.

use cilica_abi::object::{MAX_INLINE_ALLOCATION, allocation_size};
use cilica_jit_ssa::{Block, Flow, Function, Op, Table, Value};

pub(crate) fn drop_barriers_of_fresh_objects(function: &mut Function, flow: &mut Flow) {
    let mut fresh_at_end: Table<Block, Option<Value>> = Table::filled(function.blocks.len(), None);
    for &block in &flow.order {
        let incoming = flow.predecessors[block].iter().map(|&from| fresh_at_end[from]);
        let mut fresh = incoming.reduce(|a, b| a.filter(|_| a == b)).flatten();
        for position in 0..function[block].instructions.len() {
            let value = function[block].instructions[position];
            if function.effects(&function[value]).collects {
                fresh = is_small_allocation(function, value).then_some(value);
            } else if let Op::Store { access, barrier: true } = function[value].op {
                let base = function[value].args[0];
                let object =
                    if matches!(function[base].op, Op::ElementAddress { .. }) { function[base].args[0] } else { base };
                function[value].op = Op::Store { access, barrier: Some(object) != fresh };
            }
        }
        fresh_at_end[block] = fresh;
    }
}

fn is_small_allocation(function: &Function, value: Value) -> bool {
    match function[value].op {
        Op::NewObject { .. } => true,
        Op::NewArray { base_size, component_size } => {
            let length = function.as_constant(function[value].args[1]).and_then(|length| u32::try_from(length).ok());
            length.is_some_and(|length| {
                allocation_size(base_size, component_size, length) <= MAX_INLINE_ALLOCATION as usize
            })
        }
        _ => false,
    }
}
