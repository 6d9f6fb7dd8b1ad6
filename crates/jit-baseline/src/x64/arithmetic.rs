//! Arithmetic and comparisons.

use cilica_abi::convention::Register;
use cilica_abi::thread::Trap;
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{BinaryOp, Comparison, Operand, Slot, UnaryOp};
use cilica_jit_x64::{Alu, Assembler, BitCount, Flag, FloatOp, Precision, Rounding, Shift, Unary, Width};

use crate::emitter::Emitter;

const RAX: Register = Register::RAX;
const RCX: Register = Register::RCX;
const RDX: Register = Register::RDX;
const XMM0: Register = Register::xmm(0);
const XMM1: Register = Register::xmm(1);

impl Emitter<'_, Assembler> {
    pub(super) fn binary(&mut self, op: BinaryOp, ty: Scalar, to: Slot, left: Operand, right: Operand) {
        if ty.is_float() {
            return self.float_binary(op, ty, to, left, right);
        }
        self.read(RAX, left, ty);
        let mut result = RAX;
        match op {
            BinaryOp::Add | BinaryOp::AddChecked | BinaryOp::AddCheckedUnsigned => self.alu(Alu::Add, ty, right),
            BinaryOp::Subtract | BinaryOp::SubtractChecked | BinaryOp::SubtractCheckedUnsigned => {
                self.alu(Alu::Subtract, ty, right);
            }
            BinaryOp::And => self.alu(Alu::And, ty, right),
            BinaryOp::Or => self.alu(Alu::Or, ty, right),
            BinaryOp::Xor => self.alu(Alu::Xor, ty, right),
            BinaryOp::Multiply | BinaryOp::MultiplyChecked => {
                let by = self.source(RCX, right, ty);
                self.asm.multiply(Width::of(ty), RAX, by);
            }
            BinaryOp::MultiplyCheckedUnsigned => self.double_width(Unary::MultiplyUnsigned, ty, right),
            BinaryOp::Divide => self.double_width(Unary::Divide, ty, right),
            BinaryOp::DivideUnsigned => self.double_width(Unary::DivideUnsigned, ty, right),
            BinaryOp::Remainder
            | BinaryOp::RemainderUnsigned
            | BinaryOp::MultiplyHigh
            | BinaryOp::MultiplyHighUnsigned => {
                let instruction = match op {
                    BinaryOp::Remainder => Unary::Divide,
                    BinaryOp::RemainderUnsigned => Unary::DivideUnsigned,
                    BinaryOp::MultiplyHigh => Unary::Multiply,
                    _ => Unary::MultiplyUnsigned,
                };
                self.double_width(instruction, ty, right);
                result = RDX;
            }
            BinaryOp::ShiftLeft => self.shift(Shift::Left, ty, right),
            BinaryOp::ShiftRight => self.shift(Shift::Right, ty, right),
            BinaryOp::ShiftRightUnsigned => self.shift(Shift::RightUnsigned, ty, right),
            BinaryOp::RotateLeft => self.shift(Shift::RotateLeft, ty, right),
            BinaryOp::RotateRight => self.shift(Shift::RotateRight, ty, right),
        }
        match op {
            BinaryOp::AddCheckedUnsigned | BinaryOp::SubtractCheckedUnsigned => {
                self.trap_if(Flag::Below, Trap::Overflow)
            }
            BinaryOp::AddChecked
            | BinaryOp::SubtractChecked
            | BinaryOp::MultiplyChecked
            | BinaryOp::MultiplyCheckedUnsigned => self.trap_if(Flag::Overflow, Trap::Overflow),
            _ => {}
        }
        self.write(to, result);
    }

    fn alu(&mut self, op: Alu, ty: Scalar, right: Operand) {
        if let Operand::Const(value) = right {
            return self.asm.alu_immediate(op, Width::of(ty), RAX, value);
        }
        let right = self.source(RCX, right, ty);
        self.asm.alu(op, Width::of(ty), RAX, right);
    }

    fn double_width(&mut self, op: Unary, ty: Scalar, right: Operand) {
        let right = self.source(RCX, right, ty);
        match op {
            Unary::Divide => self.asm.sign_extend_into_rdx(Width::of(ty)),
            Unary::DivideUnsigned => self.asm.zero(RDX),
            _ => {}
        }
        self.asm.unary(op, Width::of(ty), right);
    }

    fn shift(&mut self, op: Shift, ty: Scalar, count: Operand) {
        let width = Width::of(ty);
        if let Operand::Const(count) = count {
            return self.asm.shift_immediate(op, width, RAX, count as u8 % width.bits());
        }
        self.read(RCX, count, Scalar::I32);
        self.asm.shift_by_cl(op, width, RAX);
    }

    fn float_binary(&mut self, op: BinaryOp, ty: Scalar, to: Slot, left: Operand, right: Operand) {
        let op = match op {
            BinaryOp::Add => FloatOp::Add,
            BinaryOp::Subtract => FloatOp::Subtract,
            BinaryOp::Multiply => FloatOp::Multiply,
            BinaryOp::Divide => FloatOp::Divide,
            _ => panic!("operation {} applies {op:?} to floats", self.current.0),
        };
        self.read(XMM0, left, ty);
        let right = self.source(XMM1, right, ty);
        self.asm.float(op, Precision::of(ty), XMM0, XMM0, right);
        self.write(to, XMM0);
    }

    pub(super) fn unary(&mut self, op: UnaryOp, ty: Scalar, to: Slot, from: Operand) {
        // A float's sign is changed in an integer register, which needs no constant in memory.
        let value = if ty.is_float() && !matches!(op, UnaryOp::Negate | UnaryOp::Abs) { XMM0 } else { RAX };
        let (width, precision) = (Width::of(ty), Precision::of(ty));
        self.read(value, from, ty);
        match op {
            UnaryOp::Negate if ty.is_float() => {
                self.asm.mov_immediate(RCX, 1 << (width.bits() - 1));
                self.asm.alu(Alu::Xor, width, RAX, RCX);
            }
            UnaryOp::Abs => {
                self.asm.shift_immediate(Shift::Left, width, RAX, 1);
                self.asm.shift_immediate(Shift::RightUnsigned, width, RAX, 1);
            }
            UnaryOp::Negate => self.asm.unary(Unary::Negate, width, RAX),
            UnaryOp::Not => self.asm.unary(Unary::Not, width, RAX),
            UnaryOp::ByteSwap => self.asm.byte_swap(width, RAX),
            UnaryOp::PopCount => self.asm.count_bits(BitCount::Ones, width, RAX, RAX),
            UnaryOp::LeadingZeros => self.asm.count_bits(BitCount::LeadingZeros, width, RAX, RAX),
            UnaryOp::TrailingZeros => self.asm.count_bits(BitCount::TrailingZeros, width, RAX, RAX),
            UnaryOp::Sqrt => self.asm.square_root(precision, XMM0, XMM0),
            UnaryOp::Floor => self.asm.round(Rounding::Floor, precision, XMM0, XMM0),
            UnaryOp::Ceiling => self.asm.round(Rounding::Ceiling, precision, XMM0, XMM0),
            UnaryOp::Truncate => self.asm.round(Rounding::Truncate, precision, XMM0, XMM0),
            UnaryOp::Round => self.asm.round(Rounding::NearestEven, precision, XMM0, XMM0),
        }
        self.write(to, value);
    }

    pub(super) fn fused_multiply_add(&mut self, to: Slot, left: Slot, right: Slot, addend: Slot) {
        let ty = self.scalar(to);
        self.read(XMM0, Operand::Slot(addend), ty);
        self.read(XMM1, Operand::Slot(left), ty);
        let right = self.slot(right);
        self.asm.fused_multiply_add(Precision::of(ty), XMM0, XMM1, right);
        self.write(to, XMM0);
    }

    /// Returns the flag that is then set if the test holds.
    pub(super) fn compare(&mut self, Comparison { condition, ty, left, right }: Comparison) -> Flag {
        if ty.is_float() {
            self.read(XMM0, left, ty);
            self.read(XMM1, right, ty);
            let test = self.asm.compare_floats(condition, Precision::of(ty), XMM0, XMM1);
            return self.asm.single_flag(test);
        }
        if let Operand::Const(value) = right {
            let left = self.source(RAX, left, ty);
            self.asm.alu_immediate(Alu::Compare, Width::of(ty), left, value);
        } else {
            self.read(RAX, left, ty);
            self.alu(Alu::Compare, ty, right);
        }
        Flag::of(condition)
    }
}
