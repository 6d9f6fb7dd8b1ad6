//! Drops the spills and reloads of what a register and a slot both hold already.
//!
//! The allocator sees that only within a block. This follows it along forward edges.

use cilica_abi::convention::{Register, SCRATCH};
use regalloc2::OperandKind;

use super::{Allocation, Move, Place, physical};
use crate::machine::{FLOAT_SCRATCH, Machine};

/// For each register, a slot with the same contents.
type Mirrors = [Option<u32>; Register::COUNT];

pub(super) fn drop_redundant_moves(machine: &Machine, allocation: &mut Allocation) {
    let mut at_end: Vec<Mirrors> = Vec::with_capacity(machine.blocks.len());
    let mut moves = Vec::with_capacity(allocation.moves.len());
    let mut first_move = Vec::with_capacity(allocation.first_move.len());
    for block in &machine.blocks {
        let arriving = block.predecessors.iter().map(|from| at_end.get(from.index()).copied().unwrap_or_default());
        let common = |a: Mirrors, b: Mirrors| std::array::from_fn(|at| a[at].filter(|_| a[at] == b[at]));
        let mut mirrors = arriving.reduce(common).unwrap_or_default();
        for index in block.instructions.clone() {
            first_move.push(moves.len() as u32);
            moves.extend(allocation.moves_before(index).iter().filter(|&&step| is_needed(&mut mirrors, step)));
            let instruction = &machine.instructions[index];
            for (operand, &place) in
                machine.operands_of(instruction).iter().zip(allocation.places(&instruction.operands))
            {
                if let (OperandKind::Def, Place::Register(register)) = (operand.kind(), place) {
                    mirrors[usize::from(register.0)] = None;
                }
            }
            [SCRATCH, FLOAT_SCRATCH].into_iter().for_each(|register| mirrors[usize::from(register.0)] = None);
            if instruction.clobbers != regalloc2::PRegSet::empty() {
                let clobbered =
                    (0..).zip(&mut mirrors).filter(|&(at, _)| instruction.clobbers.contains(physical(Register(at))));
                clobbered.for_each(|(_, mirror)| *mirror = None);
            }
        }
        at_end.push(mirrors);
    }
    first_move.push(moves.len() as u32);
    (allocation.moves, allocation.first_move) = (moves, first_move);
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
