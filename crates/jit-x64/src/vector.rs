//! Vector instructions, encoded from their table.

use cilica_jit_api::vector::{Form, Length, VectorOp};

use crate::encoding::{Evex, Map, Prefix, UNUSED, Vex};
use crate::{Assembler, Mem, Register, Rm, Unary, Width};

/// `k1`, the only mask register in use.
const MASK: Register = Register(1);
/// The opcodes of `kmovq`.
const TO_MASK_REGISTER: u8 = 0x92;
const FROM_MASK_REGISTER: u8 = 0x93;

impl Assembler {
    /// `leading` holds all the operands but the last, which only some forms may have in memory. An
    /// operand that the result replaces is in `to`, and is not listed.
    pub fn vector(&mut self, op: VectorOp, to: Register, leading: &[Register], last: Rm) {
        let encoding = op.instruction.encoding();
        let is_evex = encoding.needs_evex() || op.length == Length::L512 || op.rounding().is_some();
        let width = if encoding.is_wide(is_evex) { Width::W64 } else { Width::W32 };
        match (encoding.form, last) {
            (Form::Quotient, _) => return self.unary(Unary::DivideUnsigned, width, last),
            (Form::Checksum, Rm::Register(data)) => {
                let rex = 0x40 | u8::from(width == Width::W64) << 3 | to.0 >> 3 << 2 | data.0 >> 3;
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
            (Form::Compare, &[left], _) => (MASK, left, last, op.immediate),
            (Form::ToMask, [], Rm::Register(_)) => (MASK, UNUSED, last, op.immediate),
            (Form::FromMask, [], _) => (to, UNUSED, MASK.into(), 0),
            (Form::MaskBlend, &[clear, set], _) => (to, clear, set.into(), 0),
            (Form::Merge, &[from], _) => (to, UNUSED, from.into(), 0),
            (Form::MergeExtract, &[from], _) => (from, UNUSED, to.into(), 0),
            (Form::MaskedLoad | Form::MaskedStore, &[address], _) => (to, UNUSED, Mem::at(address, 0).into(), 0),
            _ => panic!("{op:?} cannot take {leading:?} and {last:?}"),
        };
        let trailing = u32::from(encoding.has_immediate());
        let form = Vex::new(prefix, map, encoding.opcode).sized(width).of_length(op.length);
        if encoding.form.takes_mask() {
            self.move_mask(TO_MASK_REGISTER, MASK, last);
        }
        if is_evex {
            let masked = encoding.form.takes_mask() && encoding.form != Form::FromMask;
            self.evex(
                form,
                Evex { masked, rounding: op.rounding(), access_bytes: None },
                [field, extra],
                operand,
                trailing,
            );
        } else {
            self.vex(form, field, extra, operand, trailing);
        }
        self.put(immediate.into(), trailing);
        if encoding.form.gives_mask() {
            self.move_mask(FROM_MASK_REGISTER, to, MASK.into());
        }
    }

    fn move_mask(&mut self, opcode: u8, to: Register, from: Rm) {
        self.vex(Vex::new(Prefix::PF2, Map::M0F, opcode).sized(Width::W64), to, UNUSED, from, 0);
    }
}
