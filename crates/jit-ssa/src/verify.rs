//! Checks the reachable blocks against the IR's rules:
//!
//! - A block ends in its only terminator, and has the edges that it needs.
//! - Only jumps carry arguments or reach joins; arguments have their parameters' types.
//! - The graph is reducible and each loop has one preheader.
//! - A definition dominates its uses, those in frame states too.
//! - Operands have the types that their operation states.
//! - What may exit has a site, and a state if it is a guard or its site is protected.

use crate::{BinaryOp, Block, Callee, Conversion, Exit, Flow, Function, Op, Passed, Scalar, Table, Value};

pub fn verify(function: &Function) -> Result<(), String> {
    let flow = Flow::new(function);
    let mut home: Table<Value, Option<Block>> = Table::filled(function.values.len(), None);
    for &block in &flow.order {
        let data = &function[block];
        let place = format!("b{}", flow.position(block));
        check_edges(function, &flow, block).map_err(|rule| format!("{place}: {rule}"))?;
        data.parameters.iter().for_each(|&value| home[value] = Some(block));
        let available = |home: &Table<Value, Option<Block>>, value: Value| {
            function[value].op.floats() || home[value].is_some_and(|above| flow.dominates(above, block))
        };
        for (position, &value) in data.instructions.iter().enumerate() {
            let op = function[value].op;
            let rule = if home[value].is_some() || op.floats() || op == Op::Parameter {
                Some("does not belong here")
            } else if op.is_terminator() != (position + 1 == data.instructions.len()) {
                Some("a block ends in its only terminator")
            } else if !function.uses(value).all(|used| available(&home, used)) {
                Some("uses a value that does not dominate it")
            } else if !is_well_typed(function, value) {
                Some("wrong operand types")
            } else {
                check_placement(function, value, &data.instructions[..position])
            };
            if let Some(rule) = rule {
                let types: Vec<_> = function[value].args.iter().map(|&arg| function[arg].ty).collect();
                return Err(format!("{place}, instruction {position}, {op:?} of {types:?}: {rule}"));
            }
            home[value] = Some(block);
        }
        if !data.edges.iter().flat_map(|edge| &edge.args).all(|&value| available(&home, value)) {
            return Err(format!("{place}: passes a value that does not dominate it"));
        }
    }
    Ok(())
}

fn check_edges(function: &Function, flow: &Flow, block: Block) -> Result<(), &'static str> {
    let require = |holds, rule| if holds { Ok(()) } else { Err(rule) };
    let edges = &function[block].edges;
    let op = function[*function[block].instructions.last().ok_or("no terminator")?].op;
    let count_is_right = match op {
        Op::Jump => edges.len() == 1,
        Op::Branch(_) => edges.len() == 2,
        Op::Switch(table) => function.jump_tables[table].iter().all(|&edge| (edge as usize) < edges.len()),
        _ => edges.is_empty(),
    };
    require(count_is_right, "wrong number of edges")?;
    for edge in edges {
        let types = |values: &[Value]| values.iter().map(|&value| function[value].ty).collect::<Vec<_>>();
        require(types(&edge.args) == types(&function[edge.target].parameters), "arguments and parameters differ")?;
        let private = flow.predecessors[edge.target].len() == 1 && edge.args.is_empty();
        require(op == Op::Jump || private, "only a jump may reach a join")?;
        let forward = flow.position(edge.target) > flow.position(block);
        require(edge.target != Function::ENTRY, "an edge to the entry")?;
        require(forward || flow.dominates(edge.target, block), "an irreducible loop")?;
    }
    let one_way_in = |id| flow.latches(id).iter().all(|&latch| flow.loop_contains(id, latch));
    require(flow.loop_headed_by(block).is_none_or(one_way_in), "a loop with several ways in")
}

fn check_placement(function: &Function, value: Value, before: &[Value]) -> Option<&'static str> {
    let instruction = &function[value];
    let guard = matches!(instruction.op, Op::ExitIf(_, Exit::Deoptimize(_)) | Op::Exit(Exit::Deoptimize(_)));
    let exits = function.effects(instruction).exits;
    if exits && instruction.site.is_none() {
        return Some("needs a site");
    }
    if instruction.state.is_none()
        && instruction.op != Op::Poll
        && (guard || exits && instruction.site.is_some_and(|site| function.is_protected(site)))
    {
        return Some("needs a state");
    }
    let previous = || before.iter().rev().find(|&&earlier| !matches!(function[earlier].op, Op::Result(_)));
    (matches!(instruction.op, Op::Result(_)) && previous() != instruction.args.first())
        .then_some("must follow its call")
}

fn is_well_typed(function: &Function, value: Value) -> bool {
    use Scalar::*;
    let instruction = &function[value];
    if let Op::Result(number) = instruction.op {
        let Op::Call(call) = function[instruction.args[0]].op else { return false };
        return function.calls[call].results.get(usize::from(number)).copied() == instruction.ty;
    }
    let Some(types) = instruction.args.iter().map(|&arg| function[arg].ty).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let word = |ty| matches!(ty, I64 | Ref | Byref);
    let alike = |a, b| a == b || word(a) && word(b);
    match (instruction.op, &types[..], instruction.ty) {
        (Op::Binary(op), &[left, right], Some(ty)) => match op {
            BinaryOp::ShiftLeft
            | BinaryOp::ShiftRight
            | BinaryOp::ShiftRightUnsigned
            | BinaryOp::RotateLeft
            | BinaryOp::RotateRight => left == ty && right == I32,
            BinaryOp::Add | BinaryOp::Subtract if ty == Byref => word(left) && right == I64,
            BinaryOp::Subtract if ty == I64 => word(left) && word(right),
            _ => left == ty && right == ty && ty.root_kind().is_none(),
        },
        (Op::Unary(_), &[operand], Some(ty)) => operand == ty,
        (Op::FusedMultiplyAdd, &[a, b, c], Some(ty)) => ty.is_float() && [a, b, c] == [ty; 3],
        (Op::PureFunction(_), [_] | [_, _], Some(ty)) => ty.is_float() && types.iter().all(|&operand| operand == ty),
        (Op::Vector(_), [_, ..], Some(ty)) => types.iter().chain([&ty]).all(|ty| ty.root_kind().is_none()),
        (Op::Convert(conversion), &[from], Some(to)) => match conversion {
            Conversion::Narrow(_) => matches!(from, I32 | I64) && to == I32,
            Conversion::SignExtend | Conversion::ZeroExtend => from == I32 && to == I64,
            Conversion::IntegerToFloat { from: stated, .. } => from == stated && to.is_float(),
            Conversion::FloatToInteger { to: stated, .. } => from.is_float() && to == stated,
            Conversion::FloatToFloat => from.is_float() && to.is_float() && from != to,
            Conversion::Bits => from.size() == to.size() && from.is_float() != to.is_float(),
        },
        (Op::Retype, &[from], Some(to)) => word(from) && word(to),
        (Op::Compare(_), &[left, right], Some(I32)) | (Op::ExitIf(..) | Op::Branch(_), &[left, right], None) => {
            alike(left, right)
        }
        (Op::Select(_), &[left, right, a, b], Some(ty)) => alike(left, right) && a == ty && b == ty,
        (Op::ElementAddress { .. }, &[array, I32 | I64], Some(Byref)) => word(array),
        (Op::Load(access), &[base], Some(ty)) => word(base) && access.scalar.widened() == ty,
        (Op::Store { access, .. }, &[base, stored], None) => word(base) && alike(access.scalar.widened(), stored),
        (Op::CopyMemory { .. }, &[to, from], None) => word(to) && word(from),
        (Op::ZeroMemory { .. } | Op::NullCheck | Op::KeepAlive, &[pointer], None) => word(pointer),
        (Op::Atomic(_, scalar), &[address, ref operands @ ..], Some(ty)) => {
            word(address) && scalar.widened() == ty && operands.iter().all(|&operand| alike(operand, ty))
        }
        (Op::NewObject { .. }, &[I64], Some(Ref)) | (Op::NewArray { .. }, &[I64, I64], Some(Ref)) => true,
        (Op::StackAllocate { .. }, &[I64], Some(I64)) | (Op::Switch(_), &[I32], None) | (Op::Return, _, None) => true,
        (Op::Bind { .. }, [], Some(ty)) => word(ty),
        (Op::Call(call) | Op::TailCall(call), _, None) => {
            let call = &function.calls[call];
            let targets = usize::from(!matches!(call.callee, Callee::Helper(_)));
            types.len() == targets + call.arguments.len()
                && types[targets..].iter().zip(&call.arguments).all(|(&ty, passed)| match *passed {
                    Passed::Scalar(scalar) => alike(scalar, ty),
                    Passed::Memory { .. } => word(ty),
                })
        }
        (Op::Fence { .. } | Op::Poll | Op::ResumePoint { .. } | Op::Jump | Op::Exit(_) | Op::Unreachable, [], None) => {
            true
        }
        _ => false,
    }
}
