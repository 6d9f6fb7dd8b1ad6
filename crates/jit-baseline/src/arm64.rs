//! The baseline compiler's own part of arm64.

use cilica_abi::convention::Register;
use cilica_abi::thread::Trap;
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{AtomicOp, BinaryOp, Comparison, Operand, Slot, UnaryOp};
use cilica_jit_api::vector::VectorOp;
use cilica_jit_arm64::{self as arm64, Assembler, Atomic, Flag};
use cilica_jit_machine::{MacroAssembler, Mem, Precision, Width};

use crate::backend::Backend;
use crate::emitter::Emitter;

impl Emitter<'_, Assembler> {
    /// Loads an operation's operand at this position.
    fn operand(&mut self, position: u8, from: Operand, ty: Scalar) -> Register {
        let register = Assembler::vector_register(ty, position);
        self.read(register, from, ty);
        register
    }

    fn right_operand(&mut self, from: Operand, ty: Scalar) -> arm64::Operand {
        match from {
            Operand::Const(value) => arm64::Operand::Immediate(value.into()),
            Operand::Slot(_) => self.operand(1, from, ty).into(),
        }
    }
}

impl Backend for Assembler {
    fn binary(emitter: &mut Emitter<Self>, op: BinaryOp, ty: Scalar, to: Slot, left: Operand, right: Operand) {
        use BinaryOp::*;
        let value = emitter.operand(0, left, ty);
        if ty.is_float() {
            let right = emitter.operand(1, right, ty);
            emitter.asm.float_binary(op, Precision::of(ty), value, value, right);
        } else {
            let is_count = matches!(op, ShiftLeft | ShiftRight | ShiftRightUnsigned | RotateLeft | RotateRight);
            let right = emitter.right_operand(right, if is_count { Scalar::I32 } else { ty });
            if let Some(overflow) = emitter.asm.binary(op, Width::of(ty), value, value, right) {
                emitter.trap_if(overflow, Trap::Overflow);
            }
        }
        emitter.write(to, value);
    }

    fn unary(emitter: &mut Emitter<Self>, op: UnaryOp, ty: Scalar, to: Slot, from: Operand) {
        let value = emitter.operand(0, from, ty);
        if ty.is_float() {
            emitter.asm.float_unary(op, Precision::of(ty), value, value);
        } else {
            emitter.asm.unary(op, Width::of(ty), value, value);
        }
        emitter.write(to, value);
    }

    fn fused_multiply_add(emitter: &mut Emitter<Self>, to: Slot, left: Slot, right: Slot, addend: Slot) {
        let ty = emitter.scalar(to);
        let operands =
            [(0, left), (1, right), (2, addend)].map(|(at, slot)| emitter.operand(at, Operand::Slot(slot), ty));
        emitter.asm.fused_multiply_add(Precision::of(ty), operands[0], operands);
        emitter.write(to, operands[0]);
    }

    fn test(emitter: &mut Emitter<Self>, Comparison { condition, ty, left, right }: Comparison) -> Flag {
        let left = emitter.operand(0, left, ty);
        if ty.is_float() {
            let right = emitter.operand(1, right, ty);
            return emitter.asm.compare_floats(condition, Precision::of(ty), left, right);
        }
        let right = emitter.right_operand(right, ty);
        emitter.asm.compare_with(condition, Width::of(ty), left, right)
    }

    fn vector(&mut self, op: VectorOp, to: Register, operands: &[Register]) {
        Assembler::vector(self, op, to, operands);
    }

    fn vector_register(scalar: Scalar, position: u8) -> Register {
        if scalar.is_float() { Register::float(position) } else { Register::integer(position) }
    }

    fn atomic(&mut self, op: AtomicOp, width: Width, place: Mem, value: Register) {
        let op = match op {
            AtomicOp::Exchange => Atomic::Exchange,
            AtomicOp::Add => Atomic::Add,
            AtomicOp::CompareExchange { .. } => Atomic::CompareExchange,
        };
        Assembler::atomic(self, op, width, place, Self::SPARE, value);
    }

    fn count(&mut self, counter: Mem) {
        self.add_to_memory(counter, 1);
    }

    fn count_down(&mut self, countdown: Mem) -> Flag {
        self.add_to_memory(countdown, -1)
    }
}
