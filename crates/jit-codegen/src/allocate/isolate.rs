//! Gives a hot loop its own copies of the values that come into it.
//!
//! The allocator cuts a long live range at its first conflict, wherever that is, and then reloads the
//! value at each use. A copy that lives only in the loop is short and heavy, so it wins a register
//! from the values that merely live across.

use std::ops::Range;

use cilica_abi::value::Scalar;
use hashbrown::HashMap;
use regalloc2::{Operand, OperandConstraint, OperandKind, PRegSet, RegClass, VReg};

use super::Allocation;
use crate::machine::{Arg, Instruction, Kind, Machine, Source};

/// Turns for each entry, below which the copies cost what they save.
const MIN_TURNS: f32 = 3.0;
/// Spills and reloads for each call, below which a loop is not worth allocating again.
const MIN_COST: f32 = 8.0;

/// None if no loop would gain.
pub(super) fn isolate_spilling_loops(machine: &Machine, allocation: &Allocation) -> Option<Machine> {
    let mut isolated = None;
    let mut start = 0;
    let loops = machine.blocks.chunk_by(|a, b| a.innermost_loop == b.innermost_loop).map(|run| {
        start += run.len();
        start - run.len()..start
    });
    // Backwards, so that what is inserted for one loop does not move the instructions of those to come.
    for blocks in loops.collect::<Vec<_>>().into_iter().rev() {
        let header = &machine.blocks[blocks.start];
        let Some(preheader) = header.innermost_loop.and(header.predecessors.first()) else { continue };
        if header.frequency >= MIN_TURNS * machine.blocks[preheader.index()].frequency
            && allocation.spill_cost(machine, blocks.clone()) >= MIN_COST
        {
            isolate(isolated.get_or_insert_with(|| machine.clone()), preheader.index(), blocks);
        }
    }
    isolated
}

fn isolate(machine: &mut Machine, preheader: usize, blocks: Range<usize>) {
    let mut is_local = vec![false; machine.root_kinds.len()];
    let mut incoming = Vec::new();
    for block in &machine.blocks[blocks.clone()] {
        block.parameters.iter().for_each(|parameter| is_local[parameter.vreg()] = true);
        for operand in machine.instructions[block.instructions.clone()].iter().flat_map(|it| machine.operands_of(it)) {
            let needs_register = !block.cold && operand.constraint() != OperandConstraint::Any;
            if (operand.kind() == OperandKind::Def || needs_register)
                && !std::mem::replace(&mut is_local[operand.vreg().vreg()], true)
                && operand.kind() == OperandKind::Use
            {
                incoming.push(operand.vreg());
            }
        }
    }
    let copies: HashMap<_, _> = incoming.into_iter().map(|from| (from, copy(machine, preheader, from))).collect();
    for position in 0..machine.blocks[preheader].arguments.len() {
        let from = machine.blocks[preheader].arguments[position];
        machine.blocks[preheader].arguments[position] = copy(machine, preheader, from);
    }
    for instruction in machine.blocks[blocks].iter().flat_map(|block| &machine.instructions[block.instructions.clone()])
    {
        for operand in &mut machine.operands[instruction.operands.start as usize..instruction.operands.end as usize] {
            if let Some(&copy) = copies.get(&operand.vreg()) {
                *operand = Operand::new(copy, operand.constraint(), operand.kind(), operand.pos());
            }
        }
    }
}

/// Ahead of the block's terminator.
fn copy(machine: &mut Machine, block: usize, from: VReg) -> VReg {
    let to = VReg::new(machine.root_kinds.len().min(VReg::MAX), from.class());
    machine.root_kinds.push(machine.root_kinds[from.vreg()]);
    let first = machine.operands.len() as u32;
    machine.operands.extend([Operand::reg_def(to), Operand::any_use(from)]);
    let scalar = if from.class() == RegClass::Int { Scalar::I64 } else { machine.float_type() };
    let kind = Kind::Move { scalar, to: Arg(0), from: Source::Operand(Arg(1)) };
    let operands = first..first + 2;
    let instruction = Instruction { kind, operands, clobbers: PRegSet::empty(), fault: None, safepoint: None };
    machine.instructions.insert(machine.blocks[block].instructions.end - 1, instruction);
    machine.blocks[block].instructions.end += 1;
    for later in &mut machine.blocks[block + 1..] {
        later.instructions = later.instructions.start + 1..later.instructions.end + 1;
    }
    to
}
