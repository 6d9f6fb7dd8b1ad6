//! Liveness, and with it an estimate of how much each value needs a register at each point.
//!
//! A value's *urgency* is the chance that it is read again, discounted by the distance to that read
//! and by the calls on the way. Within a block, all urgencies are as seen from its start.

use std::ops::Range;

use cilica_abi::convention::Register;

use crate::machine::{Kind, Machine};
use crate::operand::{Role, VReg};

/// The urgency of a value that is not live.
pub(super) const DEAD: f32 = -1.0;
/// For each instruction. It halves in 64.
const DECAY: f32 = 0.989;
const DECAY_AT_CALLS: f32 = 0.6;
/// Keeps the end of a very long block clear of subnormal numbers, which are slow.
const LEAST_NEARNESS: f32 = 1e-20;
const MEMORY_OPERAND_WEIGHT: f32 = 0.5;
/// In this many sweeps a block is redone for a change of urgency alone.
const REFINING_SWEEPS: u32 = 3;

#[derive(Clone, Copy)]
pub(super) struct Live {
    pub value: VReg,
    pub urgency: f32,
    /// How many calls it is expected to outlive.
    calls: f32,
}

#[derive(Clone, Copy)]
pub(super) struct Definition {
    /// Of a parameter, at the start of its block.
    pub urgency: f32,
    pub calls: f32,
    /// How often it is defined.
    pub frequency: f32,
    /// A register that a read insists on.
    pub wanted_in: Option<Register>,
    /// A value that would best have the same register, with the frequency of their meeting.
    pub becomes: Option<(VReg, f32)>,
}

pub(super) struct Demand {
    /// Parallel to the machine's operands: the value's urgency once the instruction is done.
    pub after: Vec<f32>,
    /// For each instruction, the urgency of what it reads.
    pub nearness: Vec<f32>,
    /// By virtual register.
    pub definitions: Vec<Definition>,
    /// Each block's run of `live`, which leaves out its parameters.
    runs: Vec<Range<u32>>,
    live: Vec<Live>,
}

/// The values that are live at one point of a block.
struct Frontier {
    /// By virtual register: its urgency, and the calls from the block's start to its death.
    needs: Vec<(f32, f32)>,
    members: Vec<VReg>,
}

impl Frontier {
    fn need(&mut self, value: VReg) -> &mut (f32, f32) {
        let need = &mut self.needs[value.index()];
        if need.0 == DEAD {
            *need = (0.0, 0.0);
            self.members.push(value);
        }
        need
    }

    fn raise(&mut self, value: VReg, urgency: f32, calls: f32) {
        let need = self.need(value);
        *need = (need.0.max(urgency), need.1.max(calls));
    }

    fn take(&mut self, value: VReg) -> (f32, f32) {
        std::mem::replace(&mut self.needs[value.index()], (DEAD, 0.0))
    }
}

impl Demand {
    pub fn new(machine: &Machine) -> Self {
        let (values, blocks) = (machine.root_kinds.len(), machine.blocks.len());
        let mut demand = Self {
            after: vec![DEAD; machine.operands.len()],
            nearness: nearness(machine),
            definitions: vec![
                Definition { urgency: DEAD, calls: 0.0, frequency: 0.0, wanted_in: None, becomes: None };
                values
            ],
            runs: vec![0..0; blocks],
            live: Vec::with_capacity(8 * blocks),
        };
        let mut frontier = Frontier { needs: vec![(DEAD, 0.0); values], members: Vec::new() };
        let (mut stale, mut sweeps) = (vec![true; blocks], 0);
        while stale.contains(&true) {
            sweeps += 1;
            for block in (0..blocks).rev() {
                if std::mem::take(&mut stale[block]) {
                    demand.go_back_through(machine, block, &mut frontier);
                    if demand.record(machine, block, &mut frontier, sweeps <= REFINING_SWEEPS) {
                        machine.blocks[block].predecessors.iter().for_each(|&from| stale[from] = true);
                    }
                }
            }
        }
        demand
    }

    pub fn live_into(&self, block: usize) -> &[Live] {
        &self.live[self.runs[block].start as usize..self.runs[block].end as usize]
    }

    fn go_back_through(&mut self, machine: &Machine, block: usize, frontier: &mut Frontier) {
        let data = &machine.blocks[block];
        let is_call = |index: usize| matches!(machine.instructions[index].kind, Kind::Call(_));
        let mut calls = data.instructions.clone().filter(|&index| is_call(index)).count() as f32;
        let at_end = self.nearness[data.instructions.end - 1];
        let weight = |successor: usize| machine.blocks[successor].frequency + f32::MIN_POSITIVE;
        let total: f32 = data.successors.iter().map(|&successor| weight(successor)).sum();
        for &successor in &data.successors {
            let chance = weight(successor) / total;
            for live in self.live_into(successor) {
                let need = frontier.need(live.value);
                need.0 += (chance * at_end * live.urgency).max(LEAST_NEARNESS);
                need.1 += chance * (calls + live.calls);
            }
            for (&argument, &parameter) in data.arguments.iter().zip(&machine.blocks[successor].parameters) {
                let passed = self.definitions[parameter.index()];
                frontier.raise(argument, at_end * passed.urgency.max(0.0), calls + passed.calls);
                self.pair(argument, parameter, data.frequency);
            }
        }
        for index in data.instructions.clone().rev() {
            let instruction = &machine.instructions[index];
            let operands = machine.operands_of(instruction);
            for (position, operand) in (instruction.operands.start as usize..).zip(operands) {
                self.after[position] = frontier.needs[operand.value.index()].0;
            }
            let calls_after = calls;
            calls -= f32::from(is_call(index));
            for operand in operands {
                let (value, now) = (operand.value, self.nearness[index]);
                match operand.role {
                    Role::Read | Role::ReadLate => frontier.raise(value, now, calls),
                    Role::ReadAnywhere => frontier.raise(value, MEMORY_OPERAND_WEIGHT * now, calls),
                    Role::ReadFixed(register) => {
                        self.definitions[value.index()].wanted_in = Some(register);
                        frontier.raise(value, now, calls);
                    }
                    Role::Described => frontier.raise(value, 0.0, 0.0),
                    Role::Write | Role::WriteEarly | Role::WriteFixed(_) | Role::WriteOver(_) => {
                        let definition = &mut self.definitions[value.index()];
                        definition.calls = (frontier.take(value).1 - calls_after).max(0.0);
                        definition.frequency = data.frequency;
                    }
                }
                if let Role::WriteOver(input) = operand.role
                    && self.after[instruction.operands.start as usize + usize::from(input)] == DEAD
                {
                    self.pair(operands[usize::from(input)].value, value, data.frequency);
                }
            }
        }
    }

    fn pair(&mut self, value: VReg, successor: VReg, frequency: f32) {
        let becomes = &mut self.definitions[value.index()].becomes;
        if value != successor && becomes.is_none_or(|(_, other)| other < frequency) {
            *becomes = Some((successor, frequency));
        }
    }

    /// Empties the frontier into the block's run. Says whether its predecessors should be redone.
    fn record(&mut self, machine: &Machine, block: usize, frontier: &mut Frontier, refines: bool) -> bool {
        let has_risen = |old: f32, new: f32| refines && new > 1.5 * old + 0.01;
        let mut changed = false;
        for &parameter in &machine.blocks[block].parameters {
            let ((urgency, calls), definition) = (frontier.take(parameter), &mut self.definitions[parameter.index()]);
            changed |= has_risen(definition.urgency, urgency);
            (definition.urgency, definition.calls) = (urgency, calls);
            definition.frequency = machine.blocks[block].frequency;
        }
        changed |= self.live_into(block).iter().any(|old| has_risen(old.urgency, frontier.needs[old.value.index()].0));
        let start = self.live.len() as u32;
        while let Some(value) = frontier.members.pop() {
            let (urgency, calls) = frontier.take(value);
            if urgency != DEAD {
                self.live.push(Live { value, urgency, calls });
            }
        }
        let old = std::mem::replace(&mut self.runs[block], start..self.live.len() as u32);
        changed || old.len() != self.runs[block].len()
    }
}

fn nearness(machine: &Machine) -> Vec<f32> {
    let mut all = Vec::with_capacity(machine.instructions.len());
    for block in &machine.blocks {
        let mut nearness = 1.0;
        for instruction in &machine.instructions[block.instructions.clone()] {
            all.push(nearness);
            let decay = if matches!(instruction.kind, Kind::Call(_)) { DECAY_AT_CALLS } else { DECAY };
            nearness = f32::max(nearness * decay, LEAST_NEARNESS);
        }
    }
    all
}
