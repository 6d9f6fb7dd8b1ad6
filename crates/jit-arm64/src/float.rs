//! Floating-point arithmetic on one value.

use cilica_abi::convention::Register;
use cilica_jit_api::slot_ir::{BinaryOp, Condition, UnaryOp};
use cilica_jit_machine::Precision;

use crate::{Assembler, Code, Flag, a, d, m, n};

pub(crate) const fn ftype(precision: Precision) -> u32 {
    (precision as u32) << 22
}

impl Assembler {
    pub fn float_binary(&mut self, op: BinaryOp, precision: Precision, to: Register, left: Register, right: Register) {
        let opcode = match op {
            BinaryOp::Multiply => 0,
            BinaryOp::Divide => 1,
            BinaryOp::Add => 2,
            BinaryOp::Subtract => 3,
            _ => unreachable!("{op:?} is for integers"),
        };
        self.put(0x1E20_0800 | ftype(precision) | m(right) | opcode << 12 | n(left) | d(to));
    }

    pub fn float_unary(&mut self, op: UnaryOp, precision: Precision, to: Register, from: Register) {
        let opcode = match op {
            UnaryOp::Abs => 1,
            UnaryOp::Negate => 2,
            UnaryOp::Sqrt => 3,
            UnaryOp::Round => 8,
            UnaryOp::Ceiling => 9,
            UnaryOp::Floor => 10,
            UnaryOp::Truncate => 11,
            _ => unreachable!("{op:?} is for integers"),
        };
        self.put(0x1E20_4000 | ftype(precision) | opcode << 15 | n(from) | d(to));
    }

    /// `[left, right, addend]`
    pub fn fused_multiply_add(&mut self, precision: Precision, to: Register, [left, right, addend]: [Register; 3]) {
        self.put(0x1F00_0000 | ftype(precision) | m(right) | a(addend) | n(left) | d(to));
    }

    pub fn compare_floats(
        &mut self,
        condition: Condition,
        precision: Precision,
        left: Register,
        right: Register,
    ) -> Flag {
        self.put(0x1E20_2000 | ftype(precision) | m(right) | n(left));
        Flag::Set(Code::of_floats(condition))
    }
}
