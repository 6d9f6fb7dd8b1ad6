//! Turns a draft into places and ordered moves.

use cilica_abi::convention::Register;
use smallvec::SmallVec;

use super::slots::Slots;
use super::{Allocation, Draft, Move, Place};
use crate::machine::Machine;
use crate::operand::VReg;

type Simultaneous = SmallVec<[Move; 8]>;

pub(super) fn finish(machine: &Machine, draft: &Draft, slots: &Slots) -> Allocation {
    let place = |value: VReg, register: Option<Register>| {
        register
            .map(Place::Register)
            .or_else(|| slots.place_of(value))
            .expect("a value that left its register has a slot")
    };
    let places = machine.operands.iter().zip(&draft.operands);
    let mut allocation = Allocation {
        spill_slots: slots.words,
        // The operands of pruned instructions have neither.
        places: places
            .map(|(operand, &at)| at.map(Place::Register).or(slots.place_of(operand.value)).unwrap_or(Place::Spill(0)))
            .collect(),
        moves: Vec::with_capacity(draft.transfers.len()),
        first_move: Vec::with_capacity(machine.instructions.len() + 1),
    };
    let mut transfers = draft.transfers.iter().peekable();
    for (block, entry) in machine.blocks.iter().zip(&draft.entries) {
        let mut defined: SmallVec<[_; 4]> = block.parameters.iter().map(|&value| (value, entry.find(value))).collect();
        for index in block.instructions.clone() {
            allocation.first_move.push(allocation.moves.len() as u32);
            let stored = defined.drain(..).filter(|&(value, _)| slots.is_stored_at_definition(value));
            allocation.moves.extend(stored.map(|(value, at)| Move {
                to: place(value, None),
                from: place(value, at),
                class: value.class(),
            }));

            let mut by_kind = [Simultaneous::new(), Simultaneous::new()];
            while let Some(transfer) = transfers.next_if(|transfer| transfer.instruction == index as u32) {
                let (to, from) = (place(transfer.target, transfer.to), place(transfer.value, transfer.from));
                let is_saved = transfer.is_saved || slots.is_stored_at_definition(transfer.value);
                if !is_saved || slots.place_of(transfer.value) != Some(to) {
                    by_kind[usize::from(transfer.value.is_float())].push(Move {
                        to,
                        from,
                        class: transfer.target.class(),
                    });
                }
            }
            let [integers, floats] = by_kind;
            allocation.add_in_order(integers, machine.target.abi().scratch, slots.words);
            allocation.add_in_order(floats, machine.target.abi().float_scratch, slots.words);

            let instruction = &machine.instructions[index];
            let operands =
                machine.operands_of(instruction).iter().zip(&draft.operands[instruction.operands.start as usize..]);
            defined
                .extend(operands.filter(|(operand, _)| operand.is_written()).map(|(operand, &at)| (operand.value, at)));
        }
    }
    allocation.first_move.push(allocation.moves.len() as u32);
    allocation
}

impl Allocation {
    /// A cycle is broken through `scratch`, or through a spare slot if moves between slots need that register.
    fn add_in_order(&mut self, mut pending: Simultaneous, scratch: Register, first_spare_word: u32) {
        let is_between_slots = |step: &Move| matches!((step.to, step.from), (Place::Spill(_), Place::Spill(_)));
        let add = |moves: &mut Vec<Move>, step: Move| match Place::Register(scratch) {
            between if is_between_slots(&step) => {
                moves.extend([Move { to: between, ..step }, Move { from: between, ..step }])
            }
            _ => moves.push(step),
        };
        while !pending.is_empty() {
            if let Some(ready) = pending.iter().position(|step| pending.iter().all(|other| other.from != step.to)) {
                add(&mut self.moves, pending.remove(ready));
                continue;
            }
            let (blocked, mut aside) = (pending[0].to, Place::Register(scratch));
            let readers = pending.iter().filter(|step| step.from == blocked).map(|step| step.class);
            let class = readers.max_by_key(|class| class.words()).expect("it is blocked by one");
            if pending.iter().any(is_between_slots) {
                aside = Place::Spill(first_spare_word + class.words() - 1);
                self.spill_slots = self.spill_slots.max(first_spare_word + class.words());
            }
            add(&mut self.moves, Move { to: aside, from: blocked, class });
            pending.iter_mut().filter(|step| step.from == blocked).for_each(|step| step.from = aside);
        }
    }
}
