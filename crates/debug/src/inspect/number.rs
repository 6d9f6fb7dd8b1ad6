//! C#'s arithmetic on its built-in numbers, unchecked.

use std::cmp::Ordering;

use cilica_types::ElementType::{self, *};

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Whole(i128),
    Real(f64),
}

/// The bits and the sign of an integer type.
fn width(kind: ElementType) -> (u32, bool) {
    match kind {
        I1 => (8, true),
        U1 | Boolean => (8, false),
        I2 => (16, true),
        U2 | Char => (16, false),
        I4 => (32, true),
        U4 => (32, false),
        I8 | I => (64, true),
        _ => (64, false),
    }
}

fn range(kind: ElementType) -> (i128, i128) {
    match width(kind) {
        (bits, true) => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
        (bits, false) => (0, (1 << bits) - 1),
    }
}

pub(super) fn is_real(kind: ElementType) -> bool {
    matches!(kind, R4 | R8)
}

/// How far an implicit conversion goes, if there is one.
pub(super) fn widening(from: ElementType, to: ElementType) -> Option<u32> {
    let rank = |kind| [I1, U1, I2, U2, I4, U4, I, U, I8, U8, R4, R8].iter().position(|&other| other == kind);
    let (from_rank, to_rank) = (rank(if from == Char { U2 } else { from })?, rank(to)?);
    let holds = is_real(to) || range(to).0 <= range(from).0 && range(from).1 <= range(to).1;
    // A `nint` need not have more than 32 bits.
    (holds && from_rank <= to_rank && (from, to) != (U4, I)).then_some(to_rank as u32)
}

/// The type in which an operator works.
pub(super) fn promoted(left: ElementType, right: ElementType) -> Option<ElementType> {
    [I4, U4, I, U, I8, U8, R4, R8].into_iter().find(|&to| {
        (!is_real(to) || is_real(left) || is_real(right))
            && widening(left, to).is_some()
            && widening(right, to).is_some()
    })
}

impl Number {
    pub fn of(kind: ElementType, bits: u64) -> Self {
        match (kind, width(kind)) {
            (R4, _) => Self::Real(f32::from_bits(bits as u32).into()),
            (R8, _) => Self::Real(f64::from_bits(bits)),
            (_, (width, true)) => Self::Whole(((bits << (64 - width)) as i64 >> (64 - width)).into()),
            (_, (width, false)) => Self::Whole((bits << (64 - width) >> (64 - width)).into()),
        }
    }

    /// As a cast gives them.
    pub fn bits(self, kind: ElementType) -> u64 {
        let whole = match (self, kind) {
            (Self::Whole(whole), R4) => return (whole as f32).to_bits().into(),
            (Self::Whole(whole), R8) => return (whole as f64).to_bits(),
            (Self::Real(real), R4) => return (real as f32).to_bits().into(),
            (Self::Real(real), R8) => return real.to_bits(),
            (Self::Whole(whole), _) => whole,
            (Self::Real(real), _) => {
                let (least, most) = range(if width(kind).0 < 32 { I4 } else { kind });
                (real as i128).clamp(least, most)
            }
        };
        whole as u64 & u64::MAX >> (64 - width(kind).0)
    }

    pub fn fits(self, kind: ElementType) -> bool {
        matches!(self, Self::Whole(whole) if kind != Char && (range(kind).0..=range(kind).1).contains(&whole))
    }

    /// Both are of the type `kind`, but for the count of a shift.
    pub fn apply(self, operator: &str, other: Self, kind: ElementType) -> Result<Self> {
        Ok(match (self, operator, other) {
            (Self::Whole(_), "/" | "%", Self::Whole(0)) => return Err("division by zero".into()),
            (Self::Whole(left), _, Self::Whole(right)) => {
                let count = right as u32 % width(kind).0;
                Self::Whole(match operator {
                    "+" => left + right,
                    "-" => left - right,
                    "*" => left.wrapping_mul(right),
                    "/" => left / right,
                    "%" => left % right,
                    "&" => left & right,
                    "|" => left | right,
                    "^" => left ^ right,
                    "<<" => left << count,
                    ">>" => left >> count,
                    _ => (self.bits(kind) >> count).into(),
                })
            }
            (Self::Real(left), "+", Self::Real(right)) => Self::Real(left + right),
            (Self::Real(left), "-", Self::Real(right)) => Self::Real(left - right),
            (Self::Real(left), "*", Self::Real(right)) => Self::Real(left * right),
            (Self::Real(left), "/", Self::Real(right)) => Self::Real(left / right),
            (Self::Real(left), "%", Self::Real(right)) => Self::Real(left % right),
            _ => return Err(format!("`{operator}` needs integers").into()),
        })
    }

    pub fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => Some(left.cmp(&right)),
            (Self::Real(left), Self::Real(right)) => left.partial_cmp(&right),
            _ => None,
        }
    }
}

/// `None` if the operator is no comparison.
pub(super) fn compares(operator: &str, order: Option<Ordering>) -> Option<bool> {
    Some(match operator {
        "==" => order.is_some_and(Ordering::is_eq),
        "!=" => order.is_none_or(Ordering::is_ne),
        "<" => order.is_some_and(Ordering::is_lt),
        "<=" => order.is_some_and(Ordering::is_le),
        ">" => order.is_some_and(Ordering::is_gt),
        ">=" => order.is_some_and(Ordering::is_ge),
        _ => return None,
    })
}
