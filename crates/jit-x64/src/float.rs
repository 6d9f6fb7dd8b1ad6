//! Scalar floating-point and whole-register vector instructions, all in their VEX forms.

use cilica_jit_api::vector::Length;

use crate::encoding::{Evex, Map, Prefix, UNUSED, Vex};
use crate::{Assembler, Mem, Precision, Register, Rm, Width};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatOp {
    Add = 0x58,
    Multiply = 0x59,
    Subtract = 0x5C,
    /// Yields the right operand if they are equal or unordered, as does `Maximum`.
    Minimum = 0x5D,
    Divide = 0x5E,
    Maximum = 0x5F,
}

/// On all 128 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bitwise {
    And = 0x54,
    /// Inverts the left operand.
    AndNot = 0x55,
    Or = 0x56,
    Xor = 0x57,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    NearestEven,
    Floor,
    Ceiling,
    Truncate,
}

const fn scalar(precision: Precision, opcode: u8) -> Vex {
    Vex::new(if matches!(precision, Precision::Single) { Prefix::PF3 } else { Prefix::PF2 }, Map::M0F, opcode)
}

const fn packed(opcode: u8) -> Vex {
    Vex::new(Prefix::None, Map::M0F, opcode)
}

/// Scalar instructions copy their upper lanes from a register. Naming the operand, which they wait
/// for anyway, avoids waiting for the destination's last value.
fn upper_lanes(to: Register, from: Rm) -> Register {
    if let Rm::Register(from) = from { from } else { to }
}

impl Assembler {
    /// From a register, this copies all 128 bits.
    pub fn load_float(&mut self, precision: Precision, to: Register, from: impl Into<Rm>) {
        match from.into() {
            Rm::Register(from) => self.move_vector(to, from),
            from => self.vex(scalar(precision, 0x10), to, UNUSED, from, 0),
        }
    }

    pub fn store_float(&mut self, precision: Precision, to: Mem, from: Register) {
        self.vex(scalar(precision, 0x11), from, UNUSED, to.into(), 0);
    }

    pub fn move_vector(&mut self, to: Register, from: Register) {
        self.vex(packed(0x28), to, UNUSED, from.into(), 0);
    }

    /// At any alignment. Native code is slow after a long one until [`Self::zero_upper_lanes`].
    pub(crate) fn load_whole(&mut self, length: Length, to: Register, from: Rm) {
        self.move_whole(if matches!(from, Rm::Register(_)) { 0x28 } else { 0x10 }, length, to, from);
    }

    pub(crate) fn store_whole(&mut self, length: Length, to: Mem, from: Register) {
        self.move_whole(0x11, length, from, to.into());
    }

    #[inline]
    fn move_whole(&mut self, opcode: u8, length: Length, register: Register, other: Rm) {
        let form = packed(opcode).of_length(length);
        if length == Length::L512 {
            self.evex(form, Evex { access_bytes: Some(64), ..Evex::default() }, [register, UNUSED], other, 0);
        } else {
            self.vex(form, register, UNUSED, other, 0);
        }
    }

    /// `vzeroupper`.
    pub fn zero_upper_lanes(&mut self) {
        self.data(&[0xC5, 0xF8, 0x77]);
    }

    /// `vmovd` or `vmovq` from an integer register.
    pub fn bits_to_float(&mut self, width: Width, to: Register, from: Register) {
        self.vex(Vex::new(Prefix::P66, Map::M0F, 0x6E).sized(width), to, UNUSED, from.into(), 0);
    }

    pub fn float_to_bits(&mut self, width: Width, to: Register, from: Register) {
        self.vex(Vex::new(Prefix::P66, Map::M0F, 0x7E).sized(width), from, UNUSED, to.into(), 0);
    }

    pub fn float(&mut self, op: FloatOp, precision: Precision, to: Register, left: Register, right: impl Into<Rm>) {
        self.vex(scalar(precision, op as u8), to, left, right.into(), 0);
    }

    pub fn bitwise(&mut self, op: Bitwise, to: Register, left: Register, right: impl Into<Rm>) {
        self.vex(packed(op as u8), to, left, right.into(), 0);
    }

    pub fn square_root(&mut self, precision: Precision, to: Register, from: impl Into<Rm>) {
        let from = from.into();
        self.vex(scalar(precision, 0x51), to, upper_lanes(to, from), from, 0);
    }

    pub fn round(&mut self, rounding: Rounding, precision: Precision, to: Register, from: impl Into<Rm>) {
        const NO_INEXACT_EXCEPTION: u64 = 8;
        let from = from.into();
        self.vex(Vex::new(Prefix::P66, Map::M0F3A, 0x0A + precision as u8), to, upper_lanes(to, from), from, 1);
        self.put(NO_INEXACT_EXCEPTION | rounding as u64, 1);
    }

    /// `sum += left * right`, rounded once.
    pub fn fused_multiply_add(&mut self, precision: Precision, sum: Register, left: Register, right: impl Into<Rm>) {
        self.vex(Vex::new(Prefix::P66, Map::M0F38, 0xB9).sized(precision.width()), sum, left, right.into(), 0);
    }

    /// `vucomiss` or `vucomisd`.
    pub fn compare_unordered(&mut self, precision: Precision, left: Register, right: impl Into<Rm>) {
        let prefix = if precision == Precision::Single { Prefix::None } else { Prefix::P66 };
        self.vex(Vex::new(prefix, Map::M0F, 0x2E), left, UNUSED, right.into(), 0);
    }

    /// To the other precision.
    pub fn convert_float(&mut self, from_precision: Precision, to: Register, from: impl Into<Rm>) {
        let from = from.into();
        self.vex(scalar(from_precision, 0x5A), to, upper_lanes(to, from), from, 0);
    }

    /// Clears the destination first, so as not to wait for its last value.
    pub fn signed_to_float(&mut self, precision: Precision, to: Register, width: Width, from: impl Into<Rm>) {
        self.zero(to);
        self.vex(scalar(precision, 0x2A).sized(width), to, to, from.into(), 0);
    }

    /// `vcvttss2si` or `vcvttsd2si`: NaN and values out of range give the lowest integer.
    pub fn truncate_float(&mut self, width: Width, to: Register, precision: Precision, from: impl Into<Rm>) {
        self.vex(scalar(precision, 0x2C).sized(width), to, UNUSED, from.into(), 0);
    }
}
