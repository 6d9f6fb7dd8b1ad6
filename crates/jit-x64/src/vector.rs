//! Vector instructions, encoded from their table.

use cilica_jit_api::vector::{Form, VectorOp};

use crate::encoding::{Map, Prefix, UNUSED, Vex};
use crate::{Assembler, Register, Rm, Unary, Width};

impl Assembler {
    /// `leading` holds all the operands but the last, which only some forms may have in memory. An
    /// operand that the result replaces is in `to`, and is not listed.
    pub fn vector(&mut self, op: VectorOp, to: Register, leading: &[Register], last: Rm) {
        let encoding = op.instruction.encoding();
        let width = if encoding.wide { Width::W64 } else { Width::W32 };
        match (encoding.form, last) {
            (Form::Quotient, _) => return self.unary(Unary::DivideUnsigned, width, last),
            (Form::Checksum, Rm::Register(data)) => {
                let rex = 0x40 | u8::from(encoding.wide) << 3 | to.0 >> 3 << 2 | data.0 >> 3;
                let registers = 0xC0 | (to.0 & 7) << 3 | data.0 & 7;
                let bytes = [encoding.prefix, 0xF2, rex, 0x0F, encoding.map, encoding.opcode, registers];
                return self.data(&bytes[usize::from(encoding.prefix == 0)..]);
            }
            _ => {}
        }
        let prefix = match encoding.prefix {
            0x66 => Prefix::P66,
            0xF3 => Prefix::PF3,
            0xF2 => Prefix::PF2,
            _ => Prefix::None,
        };
        let map = match encoding.map {
            0x38 => Map::M0F38,
            0x3A => Map::M0F3A,
            _ => Map::M0F,
        };
        let (field, extra, operand, immediate) = match (encoding.form, leading, last) {
            (Form::Unary | Form::FromRegister, [], _) => (to, UNUSED, last, op.immediate),
            (Form::Binary | Form::Commutative | Form::Fused, &[left], _) => (to, left, last, op.immediate),
            (Form::Extract, [], Rm::Register(from)) => (from, UNUSED, to.into(), op.immediate),
            (Form::Shift(extension), [], Rm::Register(_)) => (Register(extension), to, last, op.immediate),
            (Form::Blend, &[clear, set], Rm::Register(mask)) => (to, clear, set.into(), mask.number() << 4),
            _ => panic!("{op:?} cannot take {leading:?} and {last:?}"),
        };
        let trailing = u32::from(encoding.has_immediate());
        self.vex(Vex::new(prefix, map, encoding.opcode).sized(width).long(op.long), field, extra, operand, trailing);
        self.put(immediate.into(), trailing);
    }
}
