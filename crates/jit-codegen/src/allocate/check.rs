//! Checks an allocation, knowing nothing of how it was made: on every path, each operand's place
//! must hold that operand's value.

use hashbrown::HashMap;
use smallvec::{SmallVec, smallvec};

use super::{Allocation, Place};
use crate::machine::{Instruction, Machine};
use crate::operand::{Operand, Role, VReg};

/// The names that the contents of each place go by.
type Contents = HashMap<Place, SmallVec<[VReg; 2]>>;

pub(super) fn check(machine: &Machine, allocation: &Allocation) {
    let mut entries: Vec<Option<Contents>> = vec![None; machine.blocks.len()];
    entries[0] = Some(Contents::new());
    // Knowledge only shrinks, so what is missing on an early visit is missing for good.
    let mut stale = vec![true; machine.blocks.len()];
    while stale.contains(&true) {
        for (number, block) in machine.blocks.iter().enumerate() {
            let (true, Some(entry)) = (std::mem::take(&mut stale[number]), &entries[number]) else { continue };
            let mut contents = entry.clone();
            for index in block.instructions.clone() {
                for step in allocation.moves_before(index) {
                    contents.insert(step.to, contents.get(&step.from).cloned().unwrap_or_default());
                }
                execute(machine, allocation, &machine.instructions[index], &mut contents);
            }
            for &successor in &block.successors {
                let mut arriving = contents.clone();
                let parameters = &machine.blocks[successor].parameters;
                for names in arriving.values_mut() {
                    let passed =
                        block.arguments.iter().zip(parameters).filter(|(argument, _)| names.contains(argument));
                    let others = names.iter().filter(|name| !parameters.contains(name));
                    *names = passed.map(|(_, parameter)| parameter).chain(others).copied().collect();
                }
                stale[successor] |= meet(&mut entries[successor], arriving);
            }
        }
    }
}

fn execute(machine: &Machine, allocation: &Allocation, instruction: &Instruction, contents: &mut Contents) {
    let places = allocation.places(&instruction.operands);
    let operands = || machine.operands_of(instruction).iter().copied().zip(places.iter().copied());
    let is_late = |operand: Operand| matches!(operand.role, Role::ReadLate | Role::Described);
    let expect = |contents: &Contents, (operand, place): (Operand, Place)| {
        let is_there = contents.get(&place).is_some_and(|names| names.contains(&operand.value));
        assert!(is_there, "{operand:?} of {:?} is not in {place:?}", instruction.kind);
    };
    let abi = machine.target.abi();
    for register in [abi.cell, abi.scratch, abi.float_scratch] {
        contents.remove(&Place::Register(register));
    }
    for (operand, place) in operands() {
        let is_allowed = match operand.role {
            Role::ReadAnywhere | Role::Described => true,
            Role::ReadFixed(register) | Role::WriteFixed(register) => place == Place::Register(register),
            Role::WriteOver(input) => place == places[usize::from(input)],
            Role::WriteEarly if places.iter().filter(|&&other| other == place).count() > 1 => false,
            _ => matches!(place, Place::Register(register) if register.is_float() == operand.value.is_float()),
        };
        assert!(is_allowed, "{operand:?} of {:?} cannot be in {place:?}", instruction.kind);
    }
    operands()
        .filter(|&(operand, _)| !operand.is_written() && !is_late(operand))
        .for_each(|read| expect(contents, read));
    instruction.clobbers.iter().for_each(|register| _ = contents.remove(&Place::Register(register)));
    for (operand, place) in operands().filter(|(operand, _)| operand.is_written()) {
        contents.values_mut().for_each(|names| names.retain(|name| *name != operand.value));
        contents.insert(place, smallvec![operand.value]);
    }
    operands().filter(|&(operand, _)| is_late(operand)).for_each(|read| expect(contents, read));
}

/// Says whether `known` has changed.
fn meet(known: &mut Option<Contents>, arriving: Contents) -> bool {
    let Some(known) = known else { return known.replace(arriving).is_none() };
    let mut changed = false;
    for (place, names) in known {
        let count = names.len();
        names.retain(|name| arriving.get(place).is_some_and(|others| others.contains(name)));
        changed |= names.len() != count;
    }
    changed
}
