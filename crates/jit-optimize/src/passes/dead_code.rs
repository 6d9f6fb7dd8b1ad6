//! Removes block parameters that only ever get one value, then whatever nothing needs. In place.

use cilica_jit_ssa::{Block, Flow, Function, Op, Table, Value};

pub(crate) fn remove_resume_points(function: &mut Function, flow: &Flow) {
    if !function.values.iter().any(|instruction| matches!(instruction.op, Op::ResumePoint { .. }))
        && flow.loops.is_empty()
    {
        return;
    }
    let values = &function.values;
    for block in function.blocks.iter_mut() {
        block.instructions.retain(|&value| !matches!(values[value].op, Op::ResumePoint { .. }));
    }
    remove_dead_code(function, flow);
}

pub(crate) fn remove_dead_code(function: &mut Function, flow: &Flow) {
    if !flow.loops.is_empty() {
        replace_redundant_parameters(function, flow);
    }
    let live = live_values(function, flow);
    for &block in &flow.order {
        function[block].instructions.retain(|&value| live[value]);
        if block == Function::ENTRY || function[block].parameters.iter().all(|&parameter| live[parameter]) {
            continue;
        }
        let parameters = function[block].parameters.clone();
        for &from in &flow.predecessors[block] {
            let mut kept = parameters.iter().map(|&parameter| live[parameter]);
            function[from].edges[0].args.retain(|_| kept.next() == Some(true));
        }
        function[block].parameters.retain(|&parameter| live[parameter]);
    }
}

fn inputs<'a>(
    function: &'a Function,
    flow: &'a Flow,
    block: Block,
    position: usize,
) -> impl Iterator<Item = Value> + 'a {
    flow.predecessors[block].iter().map(move |&from| function[from].edges[0].args[position])
}

/// Starts from the hope that each loop passes its parameters round unchanged, which also finds
/// parameters that only feed each other.
fn replace_redundant_parameters(function: &mut Function, flow: &Flow) {
    let mut same: Table<Value, Option<Value>> = Table::with_capacity(function.values.len());
    function.values.ids().for_each(|value| _ = same.push(Some(value)));
    let joins = || {
        flow.order[1..].iter().flat_map(|&block| {
            function[block]
                .parameters
                .iter()
                .enumerate()
                .map(move |(position, &parameter)| (block, position, parameter))
        })
    };
    joins().for_each(|(_, _, parameter)| same[parameter] = None);
    let (mut refuted, mut needed) = (true, Vec::new());
    while std::mem::take(&mut refuted) {
        for (block, position, parameter) in joins() {
            let first = same[function[flow.predecessors[block][0]].edges[0].args[position]];
            let forward = flow.loop_headed_by(block).is_none();
            let differ = forward && inputs(function, flow, block, position).any(|input| same[input] != first);
            same[parameter] = if differ || same[parameter] == Some(parameter) { Some(parameter) } else { first };
        }
        for (block, position, parameter) in joins() {
            let hoped = same[parameter];
            if hoped != Some(parameter) && inputs(function, flow, block, position).any(|input| same[input] != hoped) {
                needed.push(parameter);
            }
        }
        refuted = !needed.is_empty();
        needed.drain(..).for_each(|parameter| same[parameter] = Some(parameter));
    }
    if joins().any(|(_, _, parameter)| same[parameter] != Some(parameter)) {
        function.map_uses(|value| same[value].unwrap_or(value));
    }
}

fn live_values(function: &Function, flow: &Flow) -> Table<Value, bool> {
    let mut live = Table::filled(function.values.len(), false);
    let mut homes: Table<Value, Option<(Block, u32)>> = Table::filled(function.values.len(), None);
    let mut pending = Vec::with_capacity(function.values.len());
    for &block in &flow.order {
        (0..).zip(&function[block].parameters).for_each(|(position, &value)| homes[value] = Some((block, position)));
        pending
            .extend(function[block].instructions.iter().filter(|&&value| function.effects(&function[value]).required));
    }
    pending.iter().for_each(|&value| live[value] = true);
    while let Some(value) = pending.pop() {
        let mut reach = |used: Value| {
            if !std::mem::replace(&mut live[used], true) {
                pending.push(used);
            }
        };
        match homes[value] {
            Some((block, position)) => inputs(function, flow, block, position as usize).for_each(&mut reach),
            None => function.uses(value).for_each(&mut reach),
        }
    }
    live
}
