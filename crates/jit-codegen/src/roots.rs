//! Finds the places that hold references at each safepoint.
//!
//! The allocator may keep several copies of a value and read any of them later, so it is not enough
//! to report one place for each live reference. This is a backward liveness analysis of the places
//! themselves, over the allocated code: a place is a root if, on some path, what it holds reaches
//! an operand of a reference type, directly or through moves. So every copy that will be read is
//! reported, and nothing else is, and safepoints need no operands for the collector's sake.

use cilica_abi::convention::Register;
use cilica_abi::value::RootKind;
use smallvec::SmallVec;

use crate::allocate::{Allocation, Place};
use crate::machine::{Instruction, Machine};

pub type Roots = Vec<(Place, RootKind)>;

/// Two bits for each place.
#[derive(Clone, PartialEq)]
struct Live(SmallVec<[u64; 3]>);

const REF: u64 = 1;
const BYREF: u64 = 2;
const PLACES_PER_WORD: usize = 32;

impl Live {
    fn new(spill_slots: u32) -> Self {
        Self(SmallVec::from_elem(0, (Register::COUNT + spill_slots as usize).div_ceil(PLACES_PER_WORD)))
    }

    fn position(place: Place) -> (usize, usize) {
        let index = match place {
            Place::Register(register) => usize::from(register.0),
            Place::Spill(slot) => Register::COUNT + slot as usize,
        };
        (index / PLACES_PER_WORD, index % PLACES_PER_WORD * 2)
    }

    fn add(&mut self, place: Place, bits: u64) {
        let (word, shift) = Self::position(place);
        self.0[word] |= bits << shift;
    }

    fn take(&mut self, place: Place) -> u64 {
        let (word, shift) = Self::position(place);
        let bits = self.0[word] >> shift & (REF | BYREF);
        self.0[word] ^= bits << shift;
        bits
    }

    fn roots(&self) -> Roots {
        let mut roots = Vec::new();
        for (number, mut word) in self.0.iter().copied().enumerate() {
            while word != 0 {
                let shift = word.trailing_zeros() & !1;
                let index = number * PLACES_PER_WORD + shift as usize / 2;
                let spill = index.checked_sub(Register::COUNT);
                let place = spill.map_or(Place::Register(Register(index as u8)), |slot| Place::Spill(slot as u32));
                roots.push((place, if word >> shift & REF != 0 { RootKind::Ref } else { RootKind::Byref }));
                word &= !((REF | BYREF) << shift);
            }
        }
        roots
    }
}

struct Analysis<'a> {
    machine: &'a Machine,
    allocation: &'a Allocation,
    on_entry: Vec<Live>,
}

/// The roots of each of the machine's safepoints.
pub fn find(machine: &Machine, allocation: &Allocation) -> Vec<Roots> {
    let mut roots = vec![Roots::new(); machine.safepoints.len()];
    if roots.is_empty() {
        return roots;
    }
    let count = machine.blocks.len();
    let mut analysis = Analysis { machine, allocation, on_entry: vec![Live::new(allocation.spill_slots); count] };
    let mut stale = vec![true; count];
    while stale.contains(&true) {
        for block in (0..count).rev() {
            if !std::mem::take(&mut stale[block]) {
                continue;
            }
            // A block's last visit is with its final state, so what that records is what stays.
            let live = analysis.walk(block, &mut roots);
            if live != analysis.on_entry[block] {
                analysis.on_entry[block] = live;
                machine.blocks[block].predecessors.iter().for_each(|&from| stale[from] = true);
            }
        }
    }
    roots
}

impl Analysis<'_> {
    fn walk(&self, block: usize, roots: &mut [Roots]) -> Live {
        let block = &self.machine.blocks[block];
        let mut live = Live::new(self.allocation.spill_slots);
        for &successor in &block.successors {
            live.0.iter_mut().zip(&self.on_entry[successor].0).for_each(|(word, other)| *word |= other);
        }
        for index in block.instructions.clone().rev() {
            let instruction = &self.machine.instructions[index];
            let places = self.allocation.places(&instruction.operands);
            for (operand, &place) in self.machine.operands_of(instruction).iter().zip(places) {
                if operand.is_written() {
                    live.take(place);
                }
            }
            for number in instruction.fault.into_iter().chain(instruction.safepoint) {
                let safepoint = &self.machine.safepoints[number as usize];
                let mut needed = if safepoint.resumes { live.clone() } else { Live::new(self.allocation.spill_slots) };
                if safepoint.state.is_some() {
                    self.add_uses(&mut needed, instruction, safepoint.first_operand.0 as usize);
                }
                roots[number as usize] = needed.roots();
            }
            self.add_uses(&mut live, instruction, 0);
            for step in self.allocation.moves_before(index).iter().rev() {
                let bits = live.take(step.to);
                live.add(step.from, bits);
            }
        }
        live
    }

    fn add_uses(&self, live: &mut Live, instruction: &Instruction, first: usize) {
        let places = self.allocation.places(&instruction.operands);
        for (operand, &place) in self.machine.operands_of(instruction).iter().zip(places).skip(first) {
            if let (false, Some(kind)) = (operand.is_written(), self.machine.root_kinds[operand.value.index()]) {
                live.add(place, if kind == RootKind::Ref { REF } else { BYREF });
            }
        }
    }
}
