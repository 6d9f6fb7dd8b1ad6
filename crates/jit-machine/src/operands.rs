//! Operand sizes and memory operands.

use cilica_abi::convention::Register;
use cilica_abi::value::Scalar;

use crate::Label;

/// The size of an integer operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Width {
    W8,
    W16,
    W32,
    W64,
}

impl Width {
    pub const fn of(scalar: Scalar) -> Self {
        Self::within(scalar.size())
    }

    /// The widest that takes no more than this many bytes.
    pub const fn within(bytes: u32) -> Self {
        match bytes {
            0..2 => Self::W8,
            2..4 => Self::W16,
            4..8 => Self::W32,
            _ => Self::W64,
        }
    }

    /// The integer that is read without its sign.
    pub const fn unsigned(self) -> Scalar {
        [Scalar::U8, Scalar::U16, Scalar::I32, Scalar::I64][self as usize]
    }

    pub const fn bytes(self) -> u32 {
        1 << self as u32
    }

    pub const fn bits(self) -> u8 {
        8 << self as u8
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    Single,
    Double,
}

impl Precision {
    pub const fn of(scalar: Scalar) -> Self {
        if scalar.size() == 4 { Self::Single } else { Self::Double }
    }

    pub const fn width(self) -> Width {
        match self {
            Self::Single => Width::W32,
            Self::Double => Width::W64,
        }
    }
}

/// These two stand where a [`Mem`] has a register, and are above all of those.
pub const NO_REGISTER: u8 = 0x40;
pub const LABEL_BASE: u8 = 0x80;

/// A memory operand. An assembler uses more instructions for one that its own cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mem {
    pub base: u8,
    pub index: u8,
    pub scale_log2: u8,
    /// With [`LABEL_BASE`], the label's number.
    pub displacement: i32,
}

impl Mem {
    pub const fn at(base: Register, displacement: i32) -> Self {
        Self { base: base.0, index: NO_REGISTER, scale_log2: 0, displacement }
    }

    /// The scale is 1, 2, 4 or 8, and the index is not the stack pointer.
    pub const fn indexed(base: Register, index: Register, scale: u8, displacement: i32) -> Self {
        Self { base: base.0, ..Self::scaled(index, scale, displacement) }
    }

    /// With no base.
    pub const fn scaled(index: Register, scale: u8, displacement: i32) -> Self {
        debug_assert!(scale.is_power_of_two() && scale <= 8);
        Self { base: NO_REGISTER, index: index.0, scale_log2: scale.trailing_zeros() as u8, displacement }
    }

    pub const fn absolute(address: i32) -> Self {
        Self { base: NO_REGISTER, index: NO_REGISTER, scale_log2: 0, displacement: address }
    }

    /// Relative to the instruction pointer.
    pub const fn label(label: Label) -> Self {
        Self { base: LABEL_BASE, index: NO_REGISTER, scale_log2: 0, displacement: label.0 as i32 }
    }

    /// This many bytes further on. Not for a label.
    pub const fn offset(self, bytes: i32) -> Self {
        debug_assert!(self.base != LABEL_BASE);
        Self { displacement: self.displacement + bytes, ..self }
    }

    /// This operand, which has no index yet, with one.
    pub const fn with_index(self, index: Register, scale: u8) -> Self {
        debug_assert!(self.index == NO_REGISTER && self.base != LABEL_BASE);
        Self { base: self.base, ..Self::scaled(index, scale, self.displacement) }
    }

    pub const fn uses(self, register: Register) -> bool {
        self.base == register.0 || self.index == register.0
    }
}

/// A register or memory operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rm {
    Register(Register),
    Mem(Mem),
}

impl From<Register> for Rm {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<Mem> for Rm {
    fn from(mem: Mem) -> Self {
        Self::Mem(mem)
    }
}
