//! Condition codes.

use cilica_jit_api::slot_ir::Condition;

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
