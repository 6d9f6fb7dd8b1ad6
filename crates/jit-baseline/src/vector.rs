//! Vector operations: the operands come from their slots, and the result goes to its own.

use cilica_jit_api::slot_ir::Slot;
use cilica_jit_api::vector::VectorOp;

use crate::backend::Backend;
use crate::emitter::Emitter;

impl<A: Backend> Emitter<'_, A> {
    pub(crate) fn vector(&mut self, op: VectorOp, to: Slot, operands: &[Slot]) {
        let mut registers = [A::SPARE; 3];
        for (number, &slot) in operands.iter().enumerate() {
            let (scalar, place) = (self.body.register_type(slot), self.slot(slot));
            registers[number] = A::vector_register(scalar, number as u8);
            self.asm.load_scalar(scalar, registers[number], place);
        }
        let scalar = self.body.register_type(to);
        let result = A::vector_register(scalar, 0);
        self.asm.vector(op, result, &registers[..operands.len()]);
        let place = self.slot(to);
        self.asm.store_scalar(scalar, place, result);
        self.asm.end_vector(op, scalar);
    }
}
