//! The slots that an operation reads and writes.

use cilica_jit_api::slot_ir::{AtomicOp, Body, Callee, List, Op, Operand, Place, Slot};

/// The slot that the operation writes by name, and whether it writes all of it.
pub(crate) fn written_slot(body: &Body, op: &Op) -> Option<(Slot, bool)> {
    use Op::*;
    match *op {
        Move { to, .. }
        | Const { to, .. }
        | Zero { to }
        | AddressOf { to, .. }
        | Link { to, .. }
        | ThreadContext { to }
        | Binary { to, .. }
        | Unary { to, .. }
        | FusedMultiplyAdd { to, .. }
        | Vector { to, .. }
        | Convert { to, .. }
        | Compare { to, .. }
        | Load { to, .. }
        | Atomic { to, .. }
        | TypeOf { to, .. }
        | Length { to, .. }
        | ElementAddress { to, .. }
        | NewObject { to, .. }
        | NewArray { to, .. }
        | Cast { to, .. }
        | StackAllocate { to, .. }
        | Call { to: Some(to), .. } => Some((to, true)),
        Store { ty, to: Place::Slot { slot, offset }, .. } => {
            Some((slot, offset == 0 && body.size_of(ty) == body.size_of(body.slot_type(slot))))
        }
        _ => None,
    }
}

/// Taking a slot's address counts as reading it.
pub(super) fn read_slots(body: &Body, op: &Op, mut read: impl FnMut(Slot)) {
    use Op::*;
    let mut operands = |operands: &[Operand]| {
        for operand in operands {
            if let Operand::Slot(slot) = *operand {
                read(slot);
            }
        }
    };
    let named = Operand::Slot;
    let mut call = |callee: Callee, arguments: List| {
        if let Callee::Indirect(target) | Callee::Native { address: target, .. } = callee {
            operands(&[named(target)]);
        }
        body.arguments[arguments.range()].iter().for_each(|argument| operands(&[argument.value]));
    };
    match *op {
        Call { callee, arguments, .. } | TailCall { callee, arguments } => call(callee, arguments),
        Move { from: value, .. }
        | Unary { from: value, .. }
        | Convert { from: value, .. }
        | Store { to: Place::Slot { .. }, value, .. }
        | NewArray { length: value, .. }
        | StackAllocate { size: value, .. }
        | Return { value: Some(value) }
        | EndFilter { verdict: value } => operands(&[value]),
        AddressOf { slot, .. }
        | NullCheck { pointer: slot }
        | Load { from: Place::Slot { slot, .. } | Place::Memory { base: slot, .. }, .. }
        | TypeOf { object: slot, .. }
        | Length { array: slot, .. }
        | Cast { object: slot, .. }
        | CheckUnbox { object: slot, .. }
        | KeepAlive { object: slot }
        | Switch { value: slot, .. } => operands(&[named(slot)]),
        Binary { left, right, .. } => operands(&[left, right]),
        Compare { test, .. } | TrapIf { test, .. } | Branch { test, .. } => operands(&[test.left, test.right]),
        FusedMultiplyAdd { left, right, addend, .. } => operands(&[left, right, addend].map(named)),
        Vector { operands: slots, .. } => operands(&slots.map(named)),
        Atomic { op: AtomicOp::CompareExchange { expected }, address, value, .. } => {
            operands(&[named(address), value, expected]);
        }
        Store { to: Place::Memory { base, .. }, value, .. }
        | Atomic { address: base, value, .. }
        | ElementAddress { array: base, index: value, .. } => operands(&[named(base), value]),
        CheckArrayStore { array, value, .. } => operands(&[array, value].map(named)),
        Const { .. } | Zero { .. } | Link { .. } | InitializeClass { .. } | ThreadContext { .. } | Fence { .. } => {}
        StopPoint { .. } => {}
        NewObject { .. } | LoopHead { .. } | Poll | Jump { .. } | Return { value: None } | Trap { .. } => {}
    }
}

/// Where the operation may jump, apart from falling through.
pub(super) fn jump_targets<'a>(body: &'a Body, op: &'a Op) -> &'a [cilica_jit_api::slot_ir::OpIndex] {
    match op {
        Op::Jump { target } | Op::Branch { target, .. } => std::slice::from_ref(target),
        Op::Switch { targets, .. } => &body.switch_targets[targets.range()],
        _ => &[],
    }
}
