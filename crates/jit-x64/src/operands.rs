//! Operand sizes, memory operands and condition codes.

use cilica_abi::convention::{Register, THREAD};
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::Condition;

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

pub(crate) const NO_REGISTER: u8 = 0x20;
pub(crate) const LABEL_BASE: u8 = 0x40;

/// A memory operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mem {
    pub(crate) base: u8,
    pub(crate) index: u8,
    pub(crate) scale_log2: u8,
    /// With [`LABEL_BASE`], the label's number.
    pub(crate) displacement: i32,
}

impl Mem {
    pub const fn at(base: Register, displacement: i32) -> Self {
        Self { base: base.0, index: NO_REGISTER, scale_log2: 0, displacement }
    }

    /// The scale is 1, 2, 4 or 8, and the index is not `rsp`.
    pub const fn indexed(base: Register, index: Register, scale: u8, displacement: i32) -> Self {
        Self { base: base.0, ..Self::scaled(index, scale, displacement) }
    }

    /// With no base.
    pub const fn scaled(index: Register, scale: u8, displacement: i32) -> Self {
        debug_assert!(scale.is_power_of_two() && scale <= 8 && index.0 != Register::RSP.0);
        Self { base: NO_REGISTER, index: index.0, scale_log2: scale.trailing_zeros() as u8, displacement }
    }

    pub const fn absolute(address: i32) -> Self {
        Self { base: NO_REGISTER, index: NO_REGISTER, scale_log2: 0, displacement: address }
    }

    /// Relative to the instruction pointer.
    pub const fn label(label: Label) -> Self {
        Self { base: LABEL_BASE, index: NO_REGISTER, scale_log2: 0, displacement: label.0 as i32 }
    }

    pub const fn frame(offset: i32) -> Self {
        Self::at(Register::RBP, offset)
    }

    pub const fn thread(offset: u32) -> Self {
        Self::at(THREAD, offset as i32)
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

/// A condition code, in encoding order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flag {
    Overflow,
    NoOverflow,
    /// Also carry.
    Below,
    AboveOrEqual,
    /// Also zero.
    Equal,
    NotEqual,
    BelowOrEqual,
    Above,
    Sign,
    NoSign,
    Parity,
    NoParity,
    Less,
    GreaterOrEqual,
    LessOrEqual,
    Greater,
}

impl Flag {
    pub const ALL: [Self; 16] = [
        Self::Overflow,
        Self::NoOverflow,
        Self::Below,
        Self::AboveOrEqual,
        Self::Equal,
        Self::NotEqual,
        Self::BelowOrEqual,
        Self::Above,
        Self::Sign,
        Self::NoSign,
        Self::Parity,
        Self::NoParity,
        Self::Less,
        Self::GreaterOrEqual,
        Self::LessOrEqual,
        Self::Greater,
    ];

    /// What an integer `cmp left, right` sets when the condition holds.
    pub const fn of(condition: Condition) -> Self {
        match condition {
            Condition::Equal => Self::Equal,
            Condition::NotEqual => Self::NotEqual,
            Condition::Less => Self::Less,
            Condition::LessOrEqual => Self::LessOrEqual,
            Condition::Greater => Self::Greater,
            Condition::GreaterOrEqual => Self::GreaterOrEqual,
            Condition::Below => Self::Below,
            Condition::BelowOrEqual => Self::BelowOrEqual,
            Condition::Above => Self::Above,
            Condition::AboveOrEqual => Self::AboveOrEqual,
        }
    }

    pub const fn negated(self) -> Self {
        Self::ALL[self as usize ^ 1]
    }
}
