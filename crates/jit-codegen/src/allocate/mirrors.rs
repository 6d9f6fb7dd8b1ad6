//! Drops the spills and reloads of what a register and a slot both hold already.
//!
//! The allocator sees that only within a block. This follows it through the function.

use cilica_abi::convention::{Register, SCRATCH};
use regalloc2::OperandKind;

use super::{Allocation, Move, Place, register_of};
use crate::machine::{FLOAT_SCRATCH, Instruction, Machine, MachineBlock};

/// For each register, a slot with the same contents.
type Mirrors = [Option<u32>; Register::COUNT];

pub(super) fn drop_redundant_moves(machine: &Machine, allocation: &mut Allocation) {
    let mut at_end = vec![None; machine.blocks.len()];
    let mut moves = Vec::with_capacity(allocation.moves.len());
    let mut first_move = Vec::with_capacity(allocation.first_move.len());
    // Each walk hopes that back edges keep what the last one found. Knowledge only ever shrinks.
    let mut settled = false;
    while !std::mem::replace(&mut settled, true) {
        moves.clear();
        first_move.clear();
        let mut assumed = Vec::new();
        for (number, block) in machine.blocks.iter().enumerate() {
            let mut mirrors = on_entry(block, &at_end);
            if block.predecessors.iter().any(|from| from.index() >= number) {
                assumed.push((block, mirrors));
            }
            for index in block.instructions.clone() {
                first_move.push(moves.len() as u32);
                moves.extend(allocation.moves_before(index).iter().filter(|&&step| is_needed(&mut mirrors, step)));
                forget_writes(&mut mirrors, machine, allocation, &machine.instructions[index]);
            }
            at_end[number] = Some(at_end[number].map_or(mirrors, |earlier| common(earlier, mirrors)));
        }
        settled = assumed.into_iter().all(|(header, mirrors)| on_entry(header, &at_end) == mirrors);
    }
    first_move.push(moves.len() as u32);
    (allocation.moves, allocation.first_move) = (moves, first_move);
}

fn common(a: Mirrors, b: Mirrors) -> Mirrors {
    std::array::from_fn(|at| a[at].filter(|_| a[at] == b[at]))
}

fn on_entry(block: &MachineBlock, at_end: &[Option<Mirrors>]) -> Mirrors {
    block.predecessors.iter().filter_map(|from| at_end[from.index()]).reduce(common).unwrap_or_default()
}

fn forget_writes(mirrors: &mut Mirrors, machine: &Machine, allocation: &Allocation, instruction: &Instruction) {
    for (operand, &place) in machine.operands_of(instruction).iter().zip(allocation.places(&instruction.operands)) {
        if let (OperandKind::Def, Place::Register(register)) = (operand.kind(), place) {
            mirrors[usize::from(register.0)] = None;
        }
    }
    let clobbered = instruction.clobbers.into_iter().map(register_of);
    clobbered.chain([SCRATCH, FLOAT_SCRATCH]).for_each(|register| mirrors[usize::from(register.0)] = None);
}

fn is_needed(mirrors: &mut Mirrors, step: Move) -> bool {
    match (step.to, step.from) {
        (Place::Register(to), Place::Register(from)) => {
            mirrors[usize::from(to.0)] = mirrors[usize::from(from.0)];
            true
        }
        (Place::Register(to), Place::Spill(slot)) => mirrors[usize::from(to.0)].replace(slot) != Some(slot),
        (Place::Spill(slot), Place::Register(from)) if mirrors[usize::from(from.0)] == Some(slot) => false,
        (Place::Spill(slot), from) => {
            mirrors.iter_mut().for_each(|mirror| *mirror = mirror.filter(|&other| other != slot));
            if let Place::Register(from) = from {
                mirrors[usize::from(from.0)] = Some(slot);
            }
            true
        }
    }
}
