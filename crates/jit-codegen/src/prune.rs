//! Drops the instructions whose results nothing reads, because their users repeat the work as part
//! of an address or a test. Definitions come before their uses, so one backward walk finds them all.

use crate::machine::Machine;

pub fn prune(machine: &mut Machine) {
    let mut read = vec![false; machine.root_kinds.len()];
    for register in machine.blocks.iter().flat_map(|block| &block.arguments) {
        read[register.index()] = true;
    }
    let mut kept = vec![false; machine.instructions.len()];
    for (instruction, kept) in machine.instructions.iter().zip(&mut kept).rev() {
        let operands = machine.operands_of(instruction);
        *kept = !instruction.kind.is_pure()
            || instruction.fault.or(instruction.safepoint).is_some()
            || operands.iter().any(|operand| operand.is_written() && read[operand.value.index()]);
        for operand in operands.iter().filter(|operand| *kept && !operand.is_written()) {
            read[operand.value.index()] = true;
        }
    }
    let mut start = 0;
    for block in &mut machine.blocks {
        let end = start + kept[block.instructions.clone()].iter().filter(|&&kept| kept).count();
        block.instructions = start..end;
        start = end;
    }
    let mut kept = kept.into_iter();
    machine.instructions.retain(|_| kept.next() == Some(true));
}
