//! What each target adds to its assembler for this compiler.

use cilica_abi::convention::Register;
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{AtomicOp, BinaryOp, Comparison, Operand, Slot, UnaryOp};
use cilica_jit_api::vector::VectorOp;
use cilica_jit_machine::{MacroAssembler, Mem, Width};

use crate::emitter::Emitter;

pub(crate) trait Backend: MacroAssembler {
    /// A helper's arguments and result. Other operations use them as they like, and `INDEX` too.
    const FIRST: Register = Self::ABI.integer_arguments[0];
    const SECOND: Register = Self::ABI.integer_arguments[1];
    const THIRD: Register = Self::ABI.integer_arguments[2];
    const RESULT: Register = Self::ABI.integer_results[0];
    const INDEX: Register = Self::ABI.integer_arguments[3];

    fn binary(emitter: &mut Emitter<Self>, op: BinaryOp, ty: Scalar, to: Slot, left: Operand, right: Operand);
    fn unary(emitter: &mut Emitter<Self>, op: UnaryOp, ty: Scalar, to: Slot, from: Operand);
    fn fused_multiply_add(emitter: &mut Emitter<Self>, to: Slot, left: Slot, right: Slot, addend: Slot);
    /// The result outlasts a load into the spare register.
    fn test(emitter: &mut Emitter<Self>, test: Comparison) -> Self::Flag;

    /// The operands are in the registers that [`vector_register`](Self::vector_register) gives by their positions.
    fn vector(&mut self, op: VectorOp, to: Register, operands: &[Register]);
    fn vector_register(scalar: Scalar, position: u8) -> Register;
    /// Follows the store of such an operation's result.
    fn end_vector(&mut self, _: VectorOp, _: Scalar) {}

    /// The old value goes to the spare register, which for a comparison holds the expected one. Keeps `value`.
    fn atomic(&mut self, op: AtomicOp, width: Width, place: Mem, value: Register);
    /// Adds one to a word of the profile.
    fn count(&mut self, counter: Mem);
    /// Takes one from a countdown, and holds if that is then negative.
    fn count_down(&mut self, countdown: Mem) -> Self::Flag;
    /// The rest of the register is junk.
    fn load_low(&mut self, width: Width, to: Register, from: Mem) {
        self.load_scalar(width.unsigned(), to, from);
    }
    /// Puts a number in a register that holds zero.
    fn raise_from_zero(&mut self, register: Register, number: u32) {
        self.mov_immediate(register, number.into());
    }
}
