//! Register allocation: a forward walk that keeps the most urgent values in registers.
//!
//! 1. `demand` finds where each value is live, and how urgent: how likely to be read soon.
//! 2. `walk` gives each operand a place, and evicts the least urgent value when it needs a register.
//!    A live value that is in no register is in its spill slot. `joins` decides what a block starts
//!    with where paths meet, and the other paths move their values to match.
//! 3. A loop should start with what its last turn left in the registers, so a function whose back
//!    edges needed much moving is walked again with that knowledge.
//! 4. `slots` stores a value once, at its definition, if that is rarer than its evictions, and lets
//!    values share slots. `moves` puts each instruction's simultaneous moves in order.

mod check;
mod choice;
mod demand;
mod joins;
mod moves;
mod registers;
mod slots;
mod walk;

use std::ops::Range;

use cilica_abi::convention::Register;

use self::demand::Demand;
pub use self::registers::RegisterFile;
use self::registers::Registers;
use crate::machine::Machine;
use crate::operand::{Class, VReg};

const MAX_WALKS: usize = 3;
/// Another walk is made if the back edges cost more than this, for each call.
const TOLERATED_COST: f32 = 1.0;
/// Beside a load or a store, which cost one.
const REGISTER_MOVE_COST: f32 = 0.4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Register(Register),
    /// A word of the frame, by number. Slots go down from the frame pointer, so a vector's is its last.
    Spill(u32),
}

#[derive(Clone, Copy)]
pub struct Move {
    pub to: Place,
    pub from: Place,
    pub class: Class,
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

    pub fn moves_before(&self, instruction: usize) -> &[Move] {
        &self.moves[self.first_move[instruction] as usize..self.first_move[instruction + 1] as usize]
    }
}

/// The outcome of a walk. Where it has no register, it means the value's own slot.
struct Draft {
    /// Parallel to the machine's operands.
    operands: Vec<Option<Register>>,
    /// By instruction. Those of one instruction happen at once, just before it.
    transfers: Vec<Transfer>,
    /// At the start and the end of each block.
    entries: Vec<Registers>,
    exits: Vec<Registers>,
    cost: f32,
    back_edge_cost: f32,
}

#[derive(Clone, Copy)]
struct Transfer {
    instruction: u32,
    frequency: f32,
    value: VReg,
    from: Option<Register>,
    /// The value's slot holds it already.
    is_saved: bool,
    /// The value itself, or the parameter that it is passed to.
    target: VReg,
    to: Option<Register>,
}

impl Transfer {
    fn is_spill(&self) -> bool {
        self.to.is_none() && self.target == self.value
    }

    fn cost(&self) -> f32 {
        self.frequency
            * match (self.from, self.to) {
                (Some(_), Some(_)) => REGISTER_MOVE_COST,
                // The two will most likely share a slot.
                (_, None) if self.is_saved => 0.0,
                _ => 1.0,
            }
    }
}

pub fn allocate(machine: &Machine, file: RegisterFile) -> Allocation {
    let demand = Demand::new(machine);
    let mut draft = walk::walk(machine, file, &demand, None);
    for _ in 1..MAX_WALKS {
        if draft.back_edge_cost <= TOLERATED_COST {
            break;
        }
        let next = walk::walk(machine, file, &demand, Some(&draft));
        if next.cost >= draft.cost {
            break;
        }
        draft = next;
    }
    let slots = slots::Slots::new(machine, &demand, &draft);
    let allocation = moves::finish(machine, &draft, &slots);
    if cfg!(debug_assertions) {
        check::check(machine, &allocation);
    }
    allocation
}
