//! When each spilled value is stored, and in which slot.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::demand::Demand;
use super::{Draft, Place};
use crate::machine::Machine;
use crate::operand::{Class, VReg};

/// In order. Instruction `i` reads at `2i` and writes at `2i + 1`; an end is not included.
type Lifetime = SmallVec<[(u32, u32); 2]>;

#[derive(Default)]
pub(super) struct Slots {
    pub words: u32,
    /// By virtual register, as an index of `spilled`. Empty if nothing is spilled.
    numbers: Vec<Option<u32>>,
    spilled: Vec<Spilled>,
}

struct Spilled {
    value: VReg,
    /// How often it is evicted before it has been stored.
    evictions: f32,
    is_stored_at_definition: bool,
    /// Of all that share its slot, if it leads them.
    lifetime: Lifetime,
    leader: usize,
    slot: u32,
}

impl Slots {
    pub fn new(machine: &Machine, demand: &Demand, draft: &Draft) -> Self {
        let mut slots = Self::default();
        for transfer in draft.transfers.iter().filter(|transfer| transfer.to.is_none()) {
            slots.numbers.resize(machine.root_kinds.len(), None);
            let number = *slots.numbers[transfer.target.index()].get_or_insert_with(|| {
                let (value, leader, lifetime) = (transfer.target, slots.spilled.len(), Lifetime::new());
                slots.spilled.push(Spilled {
                    value,
                    evictions: 0.0,
                    is_stored_at_definition: false,
                    lifetime,
                    leader,
                    slot: 0,
                });
                leader as u32
            });
            slots.spilled[number as usize].evictions += if transfer.is_spill() { transfer.frequency } else { 0.0 };
        }
        if !slots.spilled.is_empty() {
            slots.survey(machine, demand, draft);
            slots.share_with_parameters(draft);
            slots.assign();
        }
        slots
    }

    pub fn place_of(&self, value: VReg) -> Option<Place> {
        Some(Place::Spill(self.spilled[self.leader(self.number(value)?)].slot))
    }

    pub fn is_stored_at_definition(&self, value: VReg) -> bool {
        self.number(value).is_some_and(|number| self.spilled[number].is_stored_at_definition)
    }

    fn number(&self, value: VReg) -> Option<usize> {
        Some((*self.numbers.get(value.index())?)? as usize)
    }

    fn leader(&self, mut number: usize) -> usize {
        while self.spilled[number].leader != number {
            number = self.spilled[number].leader;
        }
        number
    }

    /// Finds the lifetimes, and weighs each definition against the evictions.
    fn survey(&mut self, machine: &Machine, demand: &Demand, draft: &Draft) {
        for (number, block) in machine.blocks.iter().enumerate() {
            let (start, end) = (2 * block.instructions.start as u32, 2 * block.instructions.end as u32);
            demand.live_into(number).iter().for_each(|live| self.begin(live.value, start, None));
            for &parameter in &block.parameters {
                self.begin(parameter, start, (!draft.entries[number].is_saved(parameter)).then_some(block.frequency));
            }
            for index in block.instructions.clone() {
                for operand in machine.operands_of(&machine.instructions[index]) {
                    if operand.is_written() {
                        self.begin(operand.value, 2 * index as u32 + 1, Some(block.frequency));
                    } else {
                        self.extend(operand.value, 2 * index as u32 + 1);
                    }
                }
            }
            let leaving = block.successors.iter().flat_map(|&next| demand.live_into(next)).map(|live| live.value);
            leaving.chain(block.arguments.iter().copied()).for_each(|value| self.extend(value, end));
        }
    }

    /// `definition` is the frequency of one that leaves the value in a register alone.
    fn begin(&mut self, value: VReg, at: u32, definition: Option<f32>) {
        let Some(number) = self.number(value) else { return };
        let spilled = &mut self.spilled[number];
        spilled.is_stored_at_definition |= definition.is_some_and(|frequency| spilled.evictions >= 0.99 * frequency);
        match spilled.lifetime.last_mut() {
            Some((_, end)) if *end == at => *end += 1,
            _ => spilled.lifetime.push((at, at + 1)),
        }
    }

    fn extend(&mut self, value: VReg, to: u32) {
        if let Some(number) = self.number(value) {
            self.spilled[number].lifetime.last_mut().expect("a value is live before it is read").1 = to;
        }
    }

    /// An argument that is in its parameter's slot already needs no move.
    fn share_with_parameters(&mut self, draft: &Draft) {
        let passed = draft.transfers.iter().filter(|transfer| transfer.to.is_none() && !transfer.is_spill());
        let mut passed: Vec<_> = passed.collect();
        passed.sort_by(|a, b| b.frequency.total_cmp(&a.frequency));
        for transfer in passed {
            let (Some(a), Some(b)) = (self.number(transfer.value), self.number(transfer.target)) else { continue };
            let (a, b) = (self.leader(a), self.leader(b));
            let (first, second) = (&self.spilled[a].lifetime, &self.spilled[b].lifetime);
            let (kept, merged) = if first.len() >= second.len() { (a, b) } else { (b, a) };
            if a != b
                && transfer.value.class() == transfer.target.class()
                && !overlap(&self.spilled[kept].lifetime, &self.spilled[merged].lifetime)
            {
                for part in std::mem::take(&mut self.spilled[merged].lifetime) {
                    let lifetime = &mut self.spilled[kept].lifetime;
                    lifetime.insert(lifetime.partition_point(|&other| other < part), part);
                }
                self.spilled[merged].leader = kept;
            }
        }
    }

    /// A slot is free again after the last end of its lifetime.
    fn assign(&mut self) {
        let mut leaders: Vec<_> = self.spilled.iter_mut().filter(|spilled| !spilled.lifetime.is_empty()).collect();
        leaders.sort_by_key(|spilled| spilled.lifetime[0].0);
        let mut by_class = Class::ALL.map(|_| BinaryHeap::new());
        for spilled in leaders {
            let in_use = &mut by_class[spilled.value.class() as usize];
            spilled.slot = match in_use.peek() {
                Some(&Reverse((end, slot))) if end <= spilled.lifetime[0].0 => {
                    in_use.pop();
                    slot
                }
                _ => {
                    self.words += spilled.value.class().words();
                    self.words - 1
                }
            };
            in_use.push(Reverse((spilled.lifetime[spilled.lifetime.len() - 1].1, spilled.slot)));
        }
    }
}

fn overlap(long: &Lifetime, short: &Lifetime) -> bool {
    short
        .iter()
        .any(|&(start, end)| long.get(long.partition_point(|part| part.1 <= start)).is_some_and(|part| part.0 < end))
}
