//! Finds the slots whose addresses may outlive the straight run of operations that took them. A
//! replacement must use those in place; any other it may copy.
//!
//! The answer holds for the whole method, not one loop: a slot that one replacement has copied
//! into its own frame must not be borrowed by the next, which takes that frame's place.

use std::rc::Rc;

use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{Body, Callee, List, Op, OpIndex, Operand, Place, Slot, Ty};
use cilica_jit_api::{MethodId, Symbol};

use super::Method;
use super::uses::{jump_targets, read_slots, written_slot};

/// How far to follow an address into callees.
const MAX_CALL_DEPTH: u32 = 3;

type Callees<'a> = &'a mut dyn FnMut(MethodId) -> Option<Rc<Method>>;

pub(crate) fn slots_with_lasting_addresses(method: &Method, callees: Callees) -> Vec<bool> {
    let body = &*method.body;
    let mut lasting = vec![false; body.slots.len()];
    // Each slot that now holds an address, with the slot that it points into.
    let mut holders: Vec<(Slot, Slot)> = Vec::new();
    for (index, op) in body.ops.iter().enumerate() {
        let handlers = std::iter::successors(body.origins[index].region, |region| body.regions[region.index()].next);
        let handlers = handlers.map(|region| body.regions[region.index()].handler);
        holders.retain(|&(holder, _)| method.liveness().contains(OpIndex(index as u32), holder));
        let here = matches!(op, Op::LoopHead { .. }).then_some(OpIndex(index as u32));
        for elsewhere in jump_targets(body, op).iter().copied().chain(handlers).chain(here) {
            for &(holder, slot) in &holders {
                lasting[slot.index()] |= method.liveness().contains(elsewhere, holder);
            }
        }
        let target = |holder: Slot| holders.iter().find(|&&(other, _)| other == holder).map(|&(_, slot)| slot);
        let mut passed_on = if let Op::AddressOf { slot, .. } = *op { Some(slot) } else { None };
        read_slots(body, op, |read| {
            let Some(slot) = target(read) else { return };
            match *op {
                Op::Move { .. } | Op::Binary { .. } if passed_on.is_none() => passed_on = Some(slot),
                Op::Load { from: Place::Memory { .. }, .. } | Op::NullCheck { .. } | Op::Compare { .. } => {}
                Op::Store { value, .. } if value != Operand::Slot(read) => {}
                Op::Call { to, callee, arguments } => {
                    let may_receive = |argument: &cilica_jit_api::slot_ir::Argument| match argument.value {
                        Operand::Slot(other) if other == read => false,
                        Operand::Slot(other) if let Some(pointee) = target(other) => {
                            holds_pointers(body, body.slot_type(pointee))
                        }
                        Operand::Slot(_) => holds_pointers(body, argument.ty),
                        Operand::Const(_) => false,
                    };
                    let has_way_back = to.is_some_and(|to| holds_pointers(body, body.slot_type(to)))
                        || body.arguments[arguments.range()].iter().any(may_receive);
                    lasting[slot.index()] |= has_way_back && call_may_keep(method, callee, arguments, read, callees, 0);
                }
                _ => lasting[slot.index()] = true,
            }
        });
        if let Some((to, _)) = written_slot(body, op) {
            holders.retain(|&(holder, _)| holder != to);
            match passed_on {
                Some(slot) if body.slots[to.index()].exposed => lasting[slot.index()] = true,
                Some(slot) => holders.push((to, slot)),
                None => {}
            }
        }
        if !op.falls_through() {
            holders.clear();
        }
    }
    lasting
}

/// Whether the callee may do more with the address in `holder` than read and write through it.
fn call_may_keep(caller: &Method, callee: Callee, arguments: List, holder: Slot, callees: Callees, depth: u32) -> bool {
    let Callee::Direct(symbol) = callee else { return true };
    let Symbol::Method(id) = caller.symbol(symbol) else { return true };
    let Some(method) = (depth < MAX_CALL_DEPTH).then(|| callees(id)).flatten() else { return true };
    let body = &*method.body;
    let mut holds = vec![false; body.slots.len()];
    for (holds, argument) in holds.iter_mut().zip(&caller.body.arguments[arguments.range()]) {
        *holds = argument.value == Operand::Slot(holder);
    }
    let (mut spread, mut keeps) = (true, false);
    while std::mem::take(&mut spread) && !keeps {
        for op in &body.ops {
            read_slots(body, op, |read| match *op {
                _ if keeps || !holds[read.index()] => {}
                Op::Move { to, .. } | Op::Binary { to, .. } => {
                    spread |= !std::mem::replace(&mut holds[to.index()], true)
                }
                Op::Load { from: Place::Memory { .. }, .. }
                | Op::NullCheck { .. }
                | Op::Compare { .. }
                | Op::Branch { .. } => {}
                Op::Store { value, .. } if value != Operand::Slot(read) => {}
                Op::Call { callee, arguments, .. } => {
                    keeps = call_may_keep(&method, callee, arguments, read, callees, depth + 1)
                }
                _ => keeps = true,
            });
        }
    }
    keeps || holds.iter().zip(&body.slots).any(|(&holds, slot)| holds && slot.exposed)
}

/// An unmanaged pointer cannot be told from any other `I64`.
fn holds_pointers(body: &Body, ty: Ty) -> bool {
    let pointer = |scalar| matches!(scalar, Scalar::Byref | Scalar::I64);
    match ty {
        Ty::Scalar(scalar) => pointer(scalar),
        Ty::Struct(shape) => {
            body.shape(shape).pieces.iter().chain(&body.shape(shape).roots).any(|piece| pointer(piece.scalar))
        }
    }
}
