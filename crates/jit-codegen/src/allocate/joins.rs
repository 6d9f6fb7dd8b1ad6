//! What the registers hold at the start of a block, and the moves that bring each edge into line.
//!
//! Only jumps lead to a block that has parameters or several predecessors, so the moves go before those.

use cilica_abi::convention::Register;
use smallvec::SmallVec;

use super::demand::DEAD;
use super::registers::Registers;
use super::walk::Walker;
use super::{Draft, Transfer};
use crate::machine::Machine;
use crate::operand::{RegisterSet, VReg};

/// A value this urgent is worth loading ahead of a block.
const WORTH_LOADING: f32 = 0.2;
/// A value takes the register of one that is this many times less urgent.
const DISPLACING_RATIO: f32 = 3.0;
const USUAL_SHARE: f32 = 0.75;
/// A value that survived a turn in a register but is less urgent than this was only passing through.
const READ_IN_LOOP: f32 = 0.02;

/// A value that is live into a block, or a parameter of it.
#[derive(Clone, Copy)]
struct Arrival {
    value: VReg,
    /// The same value, or the argument.
    source: VReg,
    /// The registers that it would gain nothing from.
    unwanted: RegisterSet,
    /// Where a loop is known to leave it.
    returns_in: Option<Register>,
    /// A parameter that arrives in its slot as well, since on the usual way in it is there already.
    is_kept_saved: bool,
}

impl Arrival {
    const fn new(value: VReg, source: VReg) -> Self {
        Self { value, source, unwanted: RegisterSet::EMPTY, returns_in: None, is_kept_saved: false }
    }
}

fn hottest(machine: &Machine, blocks: impl DoubleEndedIterator<Item = usize>) -> Option<usize> {
    blocks.rev().max_by(|&a, &b| machine.blocks[a].frequency.total_cmp(&machine.blocks[b].frequency))
}

impl Walker<'_> {
    pub(super) fn enter(&mut self, block: usize, earlier: Option<&Draft>) {
        let (machine, data) = (self.machine, &self.machine.blocks[block]);
        let predecessors = || data.predecessors.iter().copied();
        if let Some(model) = hottest(machine, predecessors().filter(|&from| from < block)) {
            self.inherit(block, model);
            match hottest(machine, predecessors().filter(|&from| from >= block)) {
                Some(latch) => self.enter_loop(block, model, latch, earlier),
                None if data.predecessors.len() > 1 || !data.parameters.is_empty() => self.enter_join(block, model),
                None => {}
            }
        }
        self.carried = match data.loop_header {
            Some(header) if header < block => self.draft.entries[header].occupied,
            Some(_) => self.registers.occupied,
            None => RegisterSet::EMPTY,
        };
        self.draft.entries.push(self.registers);
    }

    /// The paths that have yet to reach the successor will try to leave their values in the same registers.
    pub(super) fn leave(&mut self, block: usize) {
        let data = &self.machine.blocks[block];
        if let [successor] = data.successors[..]
            && successor > block
            && !data.cold
        {
            for (&argument, parameter) in data.arguments.iter().zip(&self.machine.blocks[successor].parameters) {
                let expected = &mut self.first_register[parameter.index()];
                *expected = expected.or(self.registers.find(argument));
            }
        }
        self.draft.exits.push(self.registers);
    }

    fn inherit(&mut self, block: usize, model: usize) {
        self.registers = self.draft.exits[model];
        self.registers.occupied.iter().for_each(|at| self.urgency[self.registers.value_in(at).index()] = DEAD);
        self.demand.live_into(block).iter().for_each(|live| self.urgency[live.value.index()] = live.urgency);
        for register in self.registers.occupied.iter() {
            let value = self.registers.value_in(register);
            if self.urgency[value.index()] == DEAD {
                self.registers.vacate(register);
            } else if !self.machine.blocks[model].cold {
                self.last_register[value.index()] = Some(register);
            }
        }
        for parameter in &self.machine.blocks[block].parameters {
            self.urgency[parameter.index()] = self.demand.definitions[parameter.index()].urgency;
        }
    }

    /// The live parameters, with the arguments that `from` passes.
    fn passed(&self, block: usize, from: usize) -> SmallVec<[Arrival; 16]> {
        let pairs = self.machine.blocks[block].parameters.iter().zip(&self.machine.blocks[from].arguments);
        let live = pairs.filter(|(parameter, _)| self.demand.definitions[parameter.index()].urgency != DEAD);
        live.map(|(&value, &source)| Arrival::new(value, source)).collect()
    }

    /// The same, then all that is live into the block.
    fn arrivals(&self, block: usize, from: usize) -> SmallVec<[Arrival; 16]> {
        let mut arrivals = self.passed(block, from);
        let values = self.demand.live_into(block).iter().map(|live| live.value);
        arrivals.extend(values.map(|value| Arrival::new(value, value)));
        arrivals
    }

    fn enter_join(&mut self, block: usize, model: usize) {
        let predecessors = &self.machine.blocks[block].predecessors;
        for register in self.registers.occupied.iter() {
            let value = self.registers.value_in(register);
            let (mut reloads, mut is_saved) = (0.0, true);
            for &from in predecessors {
                match self.draft.exits[from].find(value) {
                    Some(there) => is_saved &= self.draft.exits[from].has_saved(there),
                    None => reloads += self.machine.blocks[from].frequency,
                }
            }
            if reloads > self.frequency * self.urgency[value.index()] {
                self.registers.vacate(register);
            } else {
                self.registers.put(register, value, is_saved);
            }
        }
        let mut arrivals = self.passed(block, model);
        arrivals.retain(|arrival| self.is_worth_a_register(*arrival, model));
        if self.machine.blocks[model].frequency >= USUAL_SHARE * self.frequency {
            arrivals
                .iter_mut()
                .for_each(|arrival| arrival.is_kept_saved = self.draft.exits[model].is_saved(arrival.source));
        }
        self.settle(block, model, arrivals);
    }

    fn is_worth_a_register(&self, arrival: Arrival, model: usize) -> bool {
        self.urgency[arrival.value.index()] >= WORTH_LOADING || self.draft.exits[model].find(arrival.source).is_some()
    }

    fn enter_loop(&mut self, block: usize, preheader: usize, latch: usize, earlier: Option<&Draft>) {
        let mut arrivals = self.arrivals(block, preheader);
        match earlier {
            None => arrivals.retain(|arrival| self.is_worth_a_register(*arrival, preheader)),
            Some(earlier) => {
                let mut returning = self.arrivals(block, latch).into_iter();
                arrivals.retain(|arrival| {
                    let returning = returning.next().expect("each edge brings the same values");
                    let Some(last) = earlier.exits[latch].find(returning.source) else { return false };
                    let has_moved = earlier.entries[block].find(arrival.value) != Some(last);
                    arrival.returns_in = has_moved.then_some(last);
                    arrival.is_kept_saved = arrival.value != arrival.source && earlier.exits[latch].has_saved(last);
                    if self.file.callee_saved.contains(last)
                        && self.demand.definitions[arrival.value.index()].calls > 0.0
                    {
                        arrival.unwanted = self.file.caller_saved;
                    }
                    has_moved
                        || self.is_worth_a_register(*arrival, preheader)
                        || self.urgency[arrival.value.index()] > READ_IN_LOOP
                });
            }
        }
        self.registers = Registers::EMPTY;
        arrivals.sort_by(|a, b| self.urgency[b.value.index()].total_cmp(&self.urgency[a.value.index()]));
        self.settle(block, preheader, arrivals);
        for register in self.registers.occupied.iter() {
            self.last_register[self.registers.value_in(register).index()] = Some(register);
        }
    }

    /// Gives the values registers: those that they arrive in where possible.
    fn settle(&mut self, block: usize, model: usize, mut arrivals: SmallVec<[Arrival; 16]>) {
        let arriving = self.draft.exits[model];
        let is_saved = |arrival: &Arrival| {
            arrival.is_kept_saved || arrival.value == arrival.source && arriving.is_saved(arrival.value)
        };
        arrivals.retain(|arrival| {
            let register = arrival.returns_in.filter(|&register| !self.registers.occupied.contains(register));
            register.inspect(|&register| self.occupy(register, arrival.value, is_saved(arrival))).is_none()
        });
        arrivals.retain(|arrival| {
            let barred = self.registers.occupied | arrival.unwanted;
            let register = arriving.find(arrival.source).filter(|&register| !barred.contains(register));
            register.inspect(|&register| self.occupy(register, arrival.value, is_saved(arrival))).is_none()
        });
        for arrival in arrivals {
            if let Some(register) = self.register_at_entry(arrival) {
                self.occupy(register, arrival.value, is_saved(&arrival));
            }
        }
        for &parameter in &self.machine.blocks[block].parameters {
            self.first_register[parameter.index()] = self.registers.find(parameter);
        }
    }

    fn register_at_entry(&self, Arrival { value, unwanted, .. }: Arrival) -> Option<Register> {
        self.free_register(value, unwanted).or_else(|| {
            let (register, cost) = self.victim(self.file.suitable_for(value) - unwanted)?;
            (DISPLACING_RATIO * cost < self.urgency[value.index()]).then_some(register)
        })
    }

    pub(super) fn connect_blocks(&mut self) {
        for (block, data) in self.machine.blocks.iter().enumerate() {
            if data.predecessors.len() > 1 || !data.parameters.is_empty() {
                data.predecessors.iter().for_each(|&from| self.connect(from, block));
            }
        }
    }

    fn connect(&mut self, source: usize, block: usize) {
        let (exit, entry) = (self.draft.exits[source], self.draft.entries[block]);
        let data = &self.machine.blocks[source];
        let (instruction, frequency) = (data.instructions.end as u32 - 1, data.frequency);
        for Arrival { value: target, source: value, .. } in self.arrivals(block, source) {
            let (from, to, is_saved) = (exit.find(value), entry.find(target), exit.is_saved(value));
            let needs_register = to.is_some() && from != to;
            let needs_slot = entry.is_saved(target) && !(value == target && is_saved);
            for (to, _) in [(to, needs_register), (None, needs_slot)].into_iter().filter(|&(_, is_needed)| is_needed) {
                let transfer = Transfer { instruction, frequency, value, from, is_saved, target, to };
                self.draft.back_edge_cost += if source >= block { transfer.cost() } else { 0.0 };
                self.draft.transfers.push(transfer);
            }
        }
    }
}
