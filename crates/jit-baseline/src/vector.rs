//! Vector operations: the operands come from their slots, and the result goes to its own.

use cilica_abi::convention::Register;
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::Slot;
use cilica_jit_api::vector::{Length, VectorOp};

use crate::emitter::Emitter;

impl Emitter<'_> {
    pub(crate) fn vector(&mut self, op: VectorOp, to: Slot, operands: &[Slot]) {
        const INTEGERS: [Register; 3] = [Register::RAX, Register::RDX, Register::RCX];
        let register =
            |scalar: Scalar, at| if scalar.is_float() { Register::xmm(at) } else { INTEGERS[usize::from(at)] };
        let mut registers = [Register::RAX; 3];
        for (number, &slot) in operands.iter().enumerate() {
            let (scalar, place) = (self.body.register_type(slot), self.slot(slot));
            registers[number] = register(scalar, number as u8);
            self.asm.load_scalar(scalar, registers[number], place);
        }
        let (&last, leading) = registers[..operands.len()].split_last().expect("an operand");
        let skipped = usize::from(op.instruction.encoding().form.replaces_first());
        let scalar = self.body.register_type(to);
        self.asm.vector(op, register(scalar, 0), &leading[skipped..], last.into());
        let place = self.slot(to);
        self.asm.store_scalar(scalar, place, register(scalar, 0));
        if op.length > Length::L128 || scalar.is_long_vector() {
            self.asm.zero_upper_lanes();
        }
    }
}
