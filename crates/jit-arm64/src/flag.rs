//! What a branch can test.

use cilica_abi::convention::Register;
use cilica_jit_api::slot_ir::Condition;
use cilica_jit_machine::{Verdict, Width};

/// A condition code. Each differs from its opposite in the lowest bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub(crate) u32);

impl Code {
    pub const EQ: Self = Self(0);
    pub const NE: Self = Self(1);
    /// Also carry.
    pub const HS: Self = Self(2);
    pub const LO: Self = Self(3);
    pub const MI: Self = Self(4);
    pub const VS: Self = Self(6);
    pub const HI: Self = Self(8);
    pub const LS: Self = Self(9);
    pub const GE: Self = Self(10);
    pub const LT: Self = Self(11);
    pub const GT: Self = Self(12);
    pub const LE: Self = Self(13);

    /// What `cmp` sets when the condition holds.
    pub const fn of_integers(condition: Condition) -> Self {
        match condition {
            Condition::Equal => Self::EQ,
            Condition::NotEqual => Self::NE,
            Condition::Less => Self::LT,
            Condition::LessOrEqual => Self::LE,
            Condition::Greater => Self::GT,
            Condition::GreaterOrEqual => Self::GE,
            Condition::Below => Self::LO,
            Condition::BelowOrEqual => Self::LS,
            Condition::Above => Self::HI,
            Condition::AboveOrEqual => Self::HS,
        }
    }

    /// The same for `fcmp`, whose unordered operands read as carry and overflow.
    pub const fn of_floats(condition: Condition) -> Self {
        match condition {
            Condition::Less => Self::MI,
            Condition::LessOrEqual => Self::LS,
            Condition::Below => Self::LT,
            Condition::BelowOrEqual => Self::LE,
            _ => Self::of_integers(condition),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Set(Code),
    Zero { register: Register, width: Width, is_zero: bool },
    Bit { register: Register, number: u8, is_set: bool },
}

impl Verdict for Flag {
    fn negated(self) -> Self {
        match self {
            Self::Set(Code(code)) => Self::Set(Code(code ^ 1)),
            Self::Zero { register, width, is_zero } => Self::Zero { register, width, is_zero: !is_zero },
            Self::Bit { register, number, is_set } => Self::Bit { register, number, is_set: !is_set },
        }
    }
}
