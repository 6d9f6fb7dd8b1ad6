//! Checks slot IR against its rules: operands have the stated types, control never runs past the end,
//! and every cycle has a `LoopHead`.

use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::*;

const I32: Ty = Ty::Scalar(Scalar::I32);
const WORD: Ty = Ty::Scalar(Scalar::I64);

/// What an operation reads and writes, each with the type that it states, if it does.
#[derive(Default)]
struct Uses {
    reads: Vec<(Operand, Option<Ty>)>,
    writes: Option<(Slot, Option<Ty>)>,
}

fn uses(body: &Body, op: &Op) -> Uses {
    let typed = |operand, scalar| (operand, Some(Ty::Scalar(scalar)));
    let word = |slot| (Operand::Slot(slot), Some(WORD));
    let test = |test: Comparison| vec![typed(test.left, test.ty), typed(test.right, test.ty)];
    let base = |place| if let Place::Memory { base, .. } = place { vec![word(base)] } else { vec![] };
    let arguments = |list: List| body.arguments[list.range()].iter().map(|it| (it.value, Some(it.ty))).collect();
    let (reads, writes) = match *op {
        Op::Move { to, from } => (vec![(from, Some(body.slot_type(to)))], Some((to, None))),
        Op::Const { to, .. } | Op::Zero { to } => (vec![], Some((to, None))),
        Op::AddressOf { to, .. } | Op::Link { to, .. } | Op::ThreadContext { to } | Op::NewObject { to, .. } => {
            (vec![], Some((to, Some(WORD))))
        }
        Op::Binary { op, ty, to, left, right } => {
            use BinaryOp::*;
            let shifts = matches!(op, ShiftLeft | ShiftRight | ShiftRightUnsigned | RotateLeft | RotateRight);
            (
                vec![typed(left, ty), typed(right, if shifts { Scalar::I32 } else { ty })],
                Some((to, Some(Ty::Scalar(ty)))),
            )
        }
        Op::Unary { ty, to, from, .. } => (vec![typed(from, ty)], Some((to, Some(Ty::Scalar(ty))))),
        Op::FusedMultiplyAdd { to, left, right, addend } => {
            ([left, right, addend].map(|it| (Operand::Slot(it), Some(body.slot_type(to)))).into(), Some((to, None)))
        }
        Op::Vector { to, operands, .. } => (operands.map(|it| (Operand::Slot(it), None)).into(), Some((to, None))),
        Op::Convert { conversion: Conversion::SignExtend | Conversion::ZeroExtend, to, from } => {
            (vec![(from, Some(I32))], Some((to, Some(WORD))))
        }
        Op::Convert { to, from, .. } => (vec![(from, None)], Some((to, None))),
        Op::Compare { to, test: it } => (test(it), Some((to, Some(I32)))),
        Op::TrapIf { test: it, .. } | Op::Branch { test: it, .. } => (test(it), None),
        Op::NullCheck { pointer: it } | Op::CheckUnbox { object: it, .. } | Op::KeepAlive { object: it } => {
            (vec![word(it)], None)
        }
        Op::Load { ty, to, from, .. } => (base(from), Some((to, Some(ty)))),
        Op::Store { ty, to, value, .. } => {
            let zeroes = matches!((ty, value), (Ty::Struct(_), Operand::Const(0)));
            let written = if let Place::Slot { slot, .. } = to { Some((slot, None)) } else { None };
            ([base(to), vec![(value, (!zeroes).then_some(ty))]].concat(), written)
        }
        Op::Atomic { ty, to, address, value, .. } => {
            (vec![word(address), typed(value, ty)], Some((to, Some(Ty::Scalar(ty)))))
        }
        Op::TypeOf { to, object } | Op::Cast { to, object, .. } => (vec![word(object)], Some((to, Some(WORD)))),
        Op::Length { to, array } => (vec![word(array)], Some((to, Some(I32)))),
        Op::ElementAddress { to, array, index, .. } => (vec![word(array), (index, None)], Some((to, Some(WORD)))),
        Op::CheckArrayStore { array, value, .. } => (vec![word(array), word(value)], None),
        Op::NewArray { to, length: size, .. } | Op::StackAllocate { to, size, .. } => {
            (vec![(size, Some(WORD))], Some((to, Some(WORD))))
        }
        Op::Call { callee: Callee::Native { .. }, to, .. } => (vec![], to.map(|to| (to, None))),
        Op::Call { to, arguments: list, .. } => (arguments(list), to.map(|to| (to, None))),
        Op::TailCall { arguments: list, .. } => (arguments(list), None),
        Op::Switch { value, .. } => (vec![(Operand::Slot(value), Some(I32))], None),
        Op::Return { value } => (value.map(|value| (value, body.result)).into_iter().collect(), None),
        Op::EndFilter { verdict } => (vec![(verdict, Some(I32))], None),
        _ => (vec![], None),
    };
    Uses { reads, writes }
}

fn class(ty: Ty) -> Ty {
    match ty {
        Ty::Scalar(Scalar::Ref | Scalar::Byref) => WORD,
        Ty::Scalar(scalar) => Ty::Scalar(scalar.widened()),
        other => other,
    }
}

fn successors(body: &Body, index: usize) -> impl Iterator<Item = usize> {
    let targets = match &body.ops[index] {
        Op::Jump { target } | Op::Branch { target, .. } => std::slice::from_ref(target),
        Op::Switch { targets, .. } => &body.switch_targets[targets.range()],
        _ => &[],
    };
    targets.iter().map(|target| target.index()).chain(body.ops[index].falls_through().then_some(index + 1))
}

pub fn verify(body: &Body) -> Result<(), String> {
    if body.origins.len() != body.ops.len() {
        return Err("origins are missing".into());
    }
    for (index, Uses { reads, writes }) in body.ops.iter().map(|op| uses(body, op)).enumerate() {
        let fault = |what: &str| Err(format!("operation {index} {what}"));
        for &(operand, ty) in reads.iter().chain(&writes.map(|(slot, ty)| (Operand::Slot(slot), ty))) {
            let fits = match (operand, ty.map(class)) {
                (_, None) => true,
                (Operand::Const(_), Some(ty)) => ty == I32 || ty == WORD,
                (Operand::Slot(slot), Some(ty)) => class(body.slot_type(slot)) == ty,
            };
            if !fits {
                return fault("has an operand of the wrong type");
            }
        }
        if matches!(body.ops[index], Op::AddressOf { slot, .. } if !body.slots[slot.index()].exposed) {
            return fault("takes the address of a slot that is not exposed");
        }
        for next in successors(body, index) {
            match body.ops.get(next) {
                None => return fault("leads past the end"),
                Some(Op::LoopHead { .. }) => {}
                Some(_) if next <= index && reaches_without_loop_head(body, next, index) => {
                    return fault("closes a cycle that has no loop head");
                }
                Some(_) => {}
            }
        }
    }
    Ok(())
}

fn reaches_without_loop_head(body: &Body, from: usize, to: usize) -> bool {
    let (mut seen, mut waiting) = (vec![false; body.ops.len()], vec![from]);
    while let Some(index) = waiting.pop() {
        if !matches!(body.ops[index], Op::LoopHead { .. }) && !std::mem::replace(&mut seen[index], true) {
            waiting.extend(successors(body, index));
        }
    }
    seen[to]
}
