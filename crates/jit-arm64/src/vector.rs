//! Vector instructions, encoded from their table.

use cilica_abi::convention::Register;
use cilica_jit_api::vector::neon::{NeonOp, Sizing};
use cilica_jit_api::vector::{Instruction, VectorOp};

use crate::{Assembler, d, m, n};

impl Assembler {
    /// An operand that the result replaces is in `to`, and is listed too.
    pub fn vector(&mut self, op: VectorOp, to: Register, operands: &[Register]) {
        let Instruction::Neon(NeonOp { row, lane, is_whole }) = op.instruction else {
            panic!("{op} is another processor's instruction");
        };
        let row = row.row();
        assert!(
            row.takes(lane, is_whole) && row.immediates(lane, is_whole).contains(&op.immediate),
            "there is no {op}"
        );
        let (size, bits, immediate) = (lane.size_class() as u32, 8 * lane.size(), u32::from(op.immediate));
        let sizing = match row.sizing {
            Sizing::Fixed => 0,
            Sizing::Size => size << 22,
            Sizing::Precision => (size & 1) << 22,
            Sizing::ShiftLeft => (bits + immediate) << 16,
            Sizing::ShiftRight => (2 * bits - immediate) << 16,
            Sizing::Lane | Sizing::FirstLane => (2 * immediate + 1) << size << 16,
            Sizing::Start => immediate << 11,
        };
        let sources = match operands[usize::from(row.form.replaces_first())..] {
            [only] => n(only),
            [left, right] => m(right) | n(left),
            _ => panic!("{op} cannot take {operands:?}"),
        };
        self.put(row.opcode | u32::from(is_whole) << 30 | sizing | sources | d(to));
    }
}
