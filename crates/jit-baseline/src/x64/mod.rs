//! The baseline compiler's own part of x86-64.

mod arithmetic;

use cilica_abi::convention::Register;
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{AtomicOp, BinaryOp, Comparison, Operand, Slot, UnaryOp};
use cilica_jit_api::vector::{Length, VectorOp};
use cilica_jit_x64::Width::{W32, W64};
use cilica_jit_x64::{Assembler, Flag, Mem, Unary, Width};

use crate::backend::Backend;
use crate::emitter::Emitter;

impl Backend for Assembler {
    fn binary(emitter: &mut Emitter<Self>, op: BinaryOp, ty: Scalar, to: Slot, left: Operand, right: Operand) {
        emitter.binary(op, ty, to, left, right);
    }

    fn unary(emitter: &mut Emitter<Self>, op: UnaryOp, ty: Scalar, to: Slot, from: Operand) {
        emitter.unary(op, ty, to, from);
    }

    fn fused_multiply_add(emitter: &mut Emitter<Self>, to: Slot, left: Slot, right: Slot, addend: Slot) {
        emitter.fused_multiply_add(to, left, right, addend);
    }

    fn test(emitter: &mut Emitter<Self>, test: Comparison) -> Flag {
        emitter.compare(test)
    }

    fn vector(&mut self, op: VectorOp, to: Register, operands: &[Register]) {
        let (&last, leading) = operands.split_last().expect("an operand");
        let skipped = usize::from(op.instruction.form().replaces_first());
        Assembler::vector(self, op, to, &leading[skipped..], last.into());
    }

    fn vector_register(scalar: Scalar, position: u8) -> Register {
        const INTEGERS: [Register; 3] = [Register::RAX, Register::RDX, Register::RCX];
        if scalar.is_float() { Register::xmm(position) } else { INTEGERS[usize::from(position)] }
    }

    fn end_vector(&mut self, op: VectorOp, result: Scalar) {
        if op.length > Length::L128 || result.is_long_vector() {
            self.zero_upper_lanes();
        }
    }

    fn atomic(&mut self, op: AtomicOp, width: Width, place: Mem, value: Register) {
        if let AtomicOp::CompareExchange { .. } = op {
            return self.compare_exchange(width, place, value);
        }
        self.mov(W64, Register::RAX, value);
        if op == AtomicOp::Add {
            self.atomic_add(width, place, Register::RAX);
        } else {
            self.exchange(width, place, Register::RAX);
        }
    }

    fn count(&mut self, counter: Mem) {
        Assembler::unary(self, Unary::Increment, W32, counter);
    }

    fn count_down(&mut self, countdown: Mem) -> Flag {
        Assembler::unary(self, Unary::Decrement, W32, countdown);
        Flag::Sign
    }

    fn load_low(&mut self, width: Width, to: Register, from: Mem) {
        self.mov(width, to, from);
    }

    /// One byte is enough for most numbers.
    fn raise_from_zero(&mut self, register: Register, number: u32) {
        match u8::try_from(number) {
            Ok(0) => {}
            Ok(number) => self.mov_low_byte(register, number),
            Err(_) => self.mov_immediate(register, number.into()),
        }
    }
}
