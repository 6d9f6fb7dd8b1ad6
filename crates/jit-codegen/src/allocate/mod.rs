//! Register allocation, by regalloc2's backtracking allocator.

mod isolate;
mod mirrors;

use std::ops::Range;

use cilica_abi::convention::{CALLEE_SAVED, Register, SCRATCH};
use cilica_jit_api::CompileError;
use regalloc2::{Block, Edit, Inst, InstRange, MachineEnv, Operand, PReg, PRegSet, RegClass, RegallocOptions, VReg};

use crate::machine::{FLOAT_SCRATCH, Machine, MachineBlock};

const CALLER_SAVED: [Register; 7] =
    [Register::RAX, Register::RCX, Register::RDX, Register::RSI, Register::RDI, Register::R8, Register::R9];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Register(Register),
    /// A word of the frame, by number.
    Spill(u32),
}

#[derive(Clone, Copy)]
pub struct Move {
    pub to: Place,
    pub from: Place,
}

pub struct Allocation {
    pub spill_slots: u32,
    /// Parallel to the machine's operands.
    places: Vec<Place>,
    moves: Vec<Move>,
    /// For each instruction, and for the end, how many moves come before earlier instructions.
    first_move: Vec<u32>,
}

impl Allocation {
    /// One for each of an instruction's operands.
    pub fn places(&self, operands: &Range<u32>) -> &[Place] {
        &self.places[operands.start as usize..operands.end as usize]
    }

    /// How often the blocks spill or reload, for each call.
    fn spill_cost(&self, machine: &Machine, blocks: Range<usize>) -> f32 {
        let cost = |block: &MachineBlock| {
            let moves = block.instructions.clone().flat_map(|index| self.moves_before(index));
            let spills = moves.filter(|step| [step.to, step.from].iter().any(|place| matches!(place, Place::Spill(_))));
            block.frequency * spills.count() as f32
        };
        machine.blocks[blocks].iter().map(cost).sum()
    }

    pub fn moves_before(&self, instruction: usize) -> &[Move] {
        &self.moves[self.first_move[instruction] as usize..self.first_move[instruction + 1] as usize]
    }
}

pub const fn physical(register: Register) -> PReg {
    PReg::new(register.number() as usize, if register.is_float() { RegClass::Float } else { RegClass::Int })
}

fn integers(registers: &[Register]) -> PRegSet {
    registers.iter().copied().map(physical).collect()
}

fn floats() -> PRegSet {
    (0..FLOAT_SCRATCH.number()).map(|number| physical(Register::xmm(number))).collect()
}

pub fn clobbered_by_calls() -> PRegSet {
    integers(&CALLER_SAVED) | floats()
}

/// May add copies to the machine's code.
pub fn allocate(machine: &mut Machine) -> Result<Allocation, CompileError> {
    let first = run_allocator(machine)?;
    let Some(isolated) = isolate::isolate_spilling_loops(machine, &first) else { return Ok(first) };
    let second = run_allocator(&isolated)?;
    let all = 0..machine.blocks.len();
    if second.spill_cost(&isolated, all.clone()) >= first.spill_cost(machine, all) {
        return Ok(first);
    }
    *machine = isolated;
    Ok(second)
}

fn run_allocator(machine: &Machine) -> Result<Allocation, CompileError> {
    let environment = MachineEnv {
        preferred_regs_by_class: [integers(&CALLER_SAVED), floats(), PRegSet::empty()],
        non_preferred_regs_by_class: [integers(&CALLEE_SAVED), PRegSet::empty(), PRegSet::empty()],
        scratch_by_class: [Some(physical(SCRATCH)), Some(physical(FLOAT_SCRATCH)), None],
        fixed_stack_slots: Vec::new(),
    };
    if machine.root_kinds.len() >= VReg::MAX {
        return Err(CompileError::Unsupported("a method too large for register allocation".into()));
    }
    let options = RegallocOptions { validate_ssa: cfg!(debug_assertions), ..RegallocOptions::default() };
    let output = regalloc2::run(machine, &environment, &options)
        .map_err(|error| CompileError::Unsupported(format!("register allocation: {error}")))?;

    let mut places = vec![Place::Spill(0); machine.operands.len()];
    let mut moves = Vec::with_capacity(output.edits.len());
    let mut first_move = Vec::with_capacity(machine.instructions.len() + 1);
    let mut edits = output.edits.iter().peekable();
    for (index, instruction) in machine.instructions.iter().enumerate() {
        let places = &mut places[instruction.operands.start as usize..];
        places.iter_mut().zip(output.inst_allocs(Inst::new(index))).for_each(|(to, &from)| *to = place(from));
        first_move.push(moves.len() as u32);
        let here = regalloc2::ProgPoint::before(Inst::new(index));
        while let Some(&(_, Edit::Move { from, to })) = edits.next_if(|(point, _)| *point <= here) {
            if from != to {
                moves.push(Move { to: place(to), from: place(from) });
            }
        }
    }
    first_move.push(moves.len() as u32);
    let mut allocation = Allocation { spill_slots: output.num_spillslots as u32, places, moves, first_move };
    if allocation.spill_slots > 0 {
        mirrors::drop_redundant_moves(machine, &mut allocation);
    }
    Ok(allocation)
}

fn register_of(register: PReg) -> Register {
    let number = register.hw_enc() as u8;
    if register.class() == RegClass::Int { Register(number) } else { Register::xmm(number) }
}

fn place(allocation: regalloc2::Allocation) -> Place {
    allocation.as_reg().map(register_of).map_or(Place::Spill(allocation.index() as u32), Place::Register)
}

impl regalloc2::Function for Machine {
    fn num_insts(&self) -> usize {
        self.instructions.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let range = &self.blocks[block.index()].instructions;
        InstRange::new(Inst::new(range.start), Inst::new(range.end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].successors
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].predecessors
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.blocks[block.index()].parameters
    }

    fn is_ret(&self, instruction: Inst) -> bool {
        self.instructions[instruction.index()].kind.is_final()
    }

    fn is_branch(&self, instruction: Inst) -> bool {
        self.instructions[instruction.index()].kind.is_branch()
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].arguments
    }

    fn inst_operands(&self, instruction: Inst) -> &[Operand] {
        self.operands_of(&self.instructions[instruction.index()])
    }

    fn inst_clobbers(&self, instruction: Inst) -> PRegSet {
        self.instructions[instruction.index()].clobbers
    }

    fn num_vregs(&self) -> usize {
        self.root_kinds.len()
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == RegClass::Int { 1 } else { self.float_type().size() as usize / 8 }
    }

    /// Slots go down from the frame pointer, so the last has the lowest address.
    fn multi_spillslot_named_by_last_slot(&self) -> bool {
        true
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].cold
    }
}
