//! Places the operands of each instruction in turn.
//!
//! All the moves that an instruction needs read the registers as the previous one left them.

use cilica_abi::convention::Register;
use smallvec::SmallVec;

use super::demand::{DEAD, Demand};
use super::registers::{RegisterFile, Registers};
use super::{Draft, Transfer};
use crate::machine::{Kind, Machine};
use crate::operand::{Operand, RegisterSet, Role, VReg};

/// A value takes a register that calls keep from one that is this many times less urgent.
const DISPLACING_RATIO: f32 = 4.0;
const MEMORY_OPERAND_COST: f32 = 0.4;

pub(super) struct Walker<'a> {
    pub machine: &'a Machine,
    pub file: RegisterFile,
    pub demand: &'a Demand,
    pub draft: Draft,
    pub registers: Registers,
    /// By virtual register; up to date for those in registers.
    pub urgency: Vec<f32>,
    /// Where each value was defined or, for a parameter, will be.
    pub first_register: Vec<Option<Register>>,
    pub last_register: Vec<Option<Register>>,
    pub frequency: f32,
    /// All that have held anything.
    pub used: RegisterSet,
    /// Those that the current loop's next turn expects to find filled.
    pub carried: RegisterSet,
    /// By the current instruction's last reads.
    pub freed: RegisterSet,
    cold: bool,
    instruction: usize,
    before: Registers,
    /// What the instruction reads, and what is filled on the way to it.
    taken: RegisterSet,
    /// What it clobbers, or writes in any case.
    lost: RegisterSet,
}

/// `earlier` is a walk of the same code to learn from.
pub(super) fn walk(machine: &Machine, file: RegisterFile, demand: &Demand, earlier: Option<&Draft>) -> Draft {
    let values = machine.root_kinds.len();
    let mut walker = Walker {
        machine,
        file,
        demand,
        draft: Draft {
            operands: vec![None; machine.operands.len()],
            transfers: Vec::new(),
            entries: Vec::with_capacity(machine.blocks.len()),
            exits: Vec::with_capacity(machine.blocks.len()),
            cost: 0.0,
            back_edge_cost: 0.0,
        },
        registers: Registers::EMPTY,
        urgency: vec![DEAD; values],
        first_register: vec![None; values],
        last_register: vec![None; values],
        frequency: 1.0,
        used: RegisterSet::EMPTY,
        carried: RegisterSet::EMPTY,
        freed: RegisterSet::EMPTY,
        cold: false,
        instruction: 0,
        before: Registers::EMPTY,
        taken: RegisterSet::EMPTY,
        lost: RegisterSet::EMPTY,
    };
    for (number, block) in machine.blocks.iter().enumerate() {
        (walker.frequency, walker.cold) = (block.frequency, block.cold);
        walker.enter(number, earlier);
        block.instructions.clone().for_each(|index| walker.place_operands(index));
        walker.leave(number);
    }
    walker.connect_blocks();
    let mut draft = walker.draft;
    draft.transfers.sort_by_key(|transfer| transfer.instruction);
    draft.cost += draft.transfers.iter().filter(|transfer| !transfer.is_spill()).map(Transfer::cost).sum::<f32>();
    draft
}

impl Walker<'_> {
    pub(super) fn occupy(&mut self, register: Register, value: VReg, is_saved: bool) {
        self.registers.put(register, value, is_saved);
        self.used |= register;
    }

    fn place_operands(&mut self, index: usize) {
        let instruction = &self.machine.instructions[index];
        let operands = self.machine.operands_of(instruction);
        if operands.is_empty() && instruction.clobbers.is_empty() {
            return;
        }
        let range = instruction.operands.start as usize..instruction.operands.end as usize;
        let after = &self.demand.after[range.clone()];
        (self.instruction, self.before) = (index, self.registers);
        (self.taken, self.lost) = (RegisterSet::EMPTY, instruction.clobbers);
        operands.iter().zip(after).for_each(|(operand, &after)| self.urgency[operand.value.index()] = after);
        let mut overwritten = None;
        for (position, operand) in operands.iter().enumerate() {
            match operand.role {
                Role::ReadLate | Role::Described => self.urgency[operand.value.index()] = after[position].max(0.0),
                Role::ReadFixed(register) => self.taken |= register,
                Role::WriteFixed(register) => self.lost |= register,
                Role::WriteOver(input) => overwritten = Some((usize::from(input), operand.value)),
                _ => {}
            }
        }

        let mut all_places = std::mem::take(&mut self.draft.operands);
        let places = &mut all_places[range];
        self.place_reads(operands, places, overwritten.map(|(input, _)| input));
        if let Some((input, result)) = overwritten {
            places[input] = Some(self.register_to_overwrite(operands[input].value, result));
        }
        self.place_writes(operands, places);
        for (operand, place) in operands.iter().zip(places).filter(|(operand, _)| operand.role == Role::Described) {
            *place = self.registers.find(operand.value);
        }
        self.draft.operands = all_places;

        for (operand, _) in operands.iter().zip(after).filter(|&(_, &after)| after == DEAD) {
            self.registers.find(operand.value).inspect(|&register| self.registers.vacate(register));
        }
    }

    fn survives(&self, value: VReg) -> bool {
        self.urgency[value.index()] != DEAD
    }

    fn place_reads(&mut self, operands: &[Operand], places: &mut [Option<Register>], overwritten: Option<usize>) {
        let fixed = self.taken;
        let mut missing = SmallVec::<[usize; 4]>::new();
        for (position, operand) in operands.iter().enumerate() {
            match operand.role {
                Role::ReadFixed(register) => {
                    self.transfer(operand.value, Some(register));
                    places[position] = Some(register);
                }
                Role::Read | Role::ReadAnywhere | Role::ReadLate => {
                    let barred = if operand.role == Role::ReadLate { fixed | self.lost } else { fixed };
                    places[position] = self.before.find(operand.value).filter(|&register| !barred.contains(register));
                    match places[position] {
                        Some(register) => self.taken |= register,
                        None if overwritten == Some(position) => {}
                        None => missing.push(position),
                    }
                }
                _ => {}
            }
        }
        if !(fixed | self.lost).is_empty() {
            self.make_way(operands, fixed);
        }
        for position in missing {
            places[position] = self.fetch(operands[position]);
        }
    }

    /// Moves values out of the registers that the instruction insists on.
    fn make_way(&mut self, operands: &[Operand], fixed: RegisterSet) {
        let mut displaced = SmallVec::<[VReg; 8]>::new();
        for register in ((fixed | self.lost) & self.registers.occupied).iter() {
            let value = self.registers.value_in(register);
            let is_in_place = |operand: &Operand| operand.value == value && operand.role == Role::ReadFixed(register);
            if self.lost.contains(register) || !operands.iter().any(is_in_place) {
                self.registers.vacate(register);
                displaced.extend(self.survives(value).then_some(value));
            }
        }
        // A value whose only part is to be copied to a fixed register leaves its own to the others.
        for register in (self.registers.occupied - self.taken).iter() {
            let value = self.registers.value_in(register);
            if !self.survives(value) {
                self.registers.vacate(register);
            }
        }
        displaced.sort_by(|a, b| self.urgency[b.index()].total_cmp(&self.urgency[a.index()]));
        let is_call = matches!(self.machine.instructions[self.instruction].kind, Kind::Call(_));
        for value in displaced {
            let (excluded, urgency) = (self.lost | self.taken, self.urgency[value.index()]);
            let displacing = || {
                let (register, cost) =
                    self.victim(self.file.callee_saved & (self.file.suitable_for(value) - excluded))?;
                (is_call && !self.cold && DISPLACING_RATIO * cost < urgency).then_some(register)
            };
            let is_wanted = urgency > 0.0 || !self.before.is_saved(value);
            match self.free_register(value, excluded).or_else(displacing).filter(|_| is_wanted) {
                Some(register) => {
                    self.evict(register);
                    self.load(value, register);
                }
                None => self.spill(value),
            }
        }
    }

    /// For an operand that was not in a register that it can be read from.
    fn fetch(&mut self, Operand { value, role }: Operand) -> Option<Register> {
        if let Some(register) = self.registers.find(value) {
            return Some(register);
        }
        let excluded = if role == Role::ReadLate { self.taken | self.lost } else { self.taken };
        let register = if role == Role::ReadAnywhere && self.before.is_saved(value) {
            let is_read_again = self.urgency[value.index()] > 0.4 * self.demand.nearness[self.instruction];
            let register = is_read_again.then(|| self.free_register(value, excluded | self.lost)).flatten();
            self.draft.cost += if register.is_none() { MEMORY_OPERAND_COST * self.frequency } else { 0.0 };
            register?
        } else {
            self.claim(value, excluded)
        };
        self.load(value, register);
        if self.lost.contains(register) {
            self.registers.vacate(register);
        }
        Some(register)
    }

    /// A register with `input` in it, which nothing needs afterwards.
    fn register_to_overwrite(&mut self, input: VReg, result: VReg) -> Register {
        let own = self.registers.find(input);
        if let Some(register) = own.filter(|_| !self.survives(input)) {
            return register;
        }
        let register = self.claim(result, own.map_or(self.taken, |own| self.taken.without(own)) | self.lost);
        self.transfer(input, Some(register));
        register
    }

    fn place_writes(&mut self, operands: &[Operand], places: &mut [Option<Register>]) {
        let mut kept = self.lost;
        for (operand, &place) in operands.iter().zip(places.iter()) {
            match (operand.role, place) {
                (Role::ReadLate, Some(register)) => kept |= register,
                (Role::Read | Role::ReadAnywhere | Role::ReadFixed(_), _) if !self.survives(operand.value) => {
                    if let Some(register) = self.registers.find(operand.value) {
                        self.registers.vacate(register);
                        self.freed |= register;
                    }
                }
                _ => {}
            }
        }
        for (position, operand) in operands.iter().enumerate() {
            let register = match operand.role {
                Role::WriteFixed(register) => register,
                Role::WriteOver(input) => places[usize::from(input)].expect("it was put in a register"),
                Role::Write => self.claim(operand.value, kept),
                Role::WriteEarly => self.claim(operand.value, kept | self.taken),
                _ => continue,
            };
            self.occupy(register, operand.value, false);
            self.first_register[operand.value.index()] = Some(register);
            places[position] = Some(register);
            kept |= register;
        }
        self.freed = RegisterSet::EMPTY;
    }

    /// An empty register, at whatever cost.
    fn claim(&mut self, value: VReg, excluded: RegisterSet) -> Register {
        let allowed = self.file.suitable_for(value) - excluded;
        let register = self.free_register(value, excluded).or_else(|| Some(self.victim(allowed)?.0));
        let register = register.or_else(|| allowed.iter().next()).expect("no instruction needs all the registers");
        self.evict(register);
        register
    }

    fn evict(&mut self, register: Register) {
        let value = self.registers.value_in(register);
        self.registers.vacate(register);
        if value != VReg::NONE {
            self.spill(value);
        }
    }

    fn spill(&mut self, value: VReg) {
        if !self.before.is_saved(value) {
            self.transfer(value, None);
        }
    }

    fn load(&mut self, value: VReg, register: Register) {
        self.transfer(value, Some(register));
        self.occupy(register, value, self.before.is_saved(value));
        self.taken |= register;
    }

    fn transfer(&mut self, value: VReg, to: Option<Register>) {
        let (from, instruction, frequency) = (self.before.find(value), self.instruction as u32, self.frequency);
        if from != to {
            let is_saved = from.is_none();
            self.draft.transfers.push(Transfer { instruction, frequency, value, from, is_saved, target: value, to });
        }
    }
}
