//! Virtual registers, and what an instruction asks of the place that each of them is in.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use cilica_abi::convention::Register;
use cilica_abi::value::Scalar;

/// Defined once, as in SSA form. The lowest bits hold its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VReg(u32);

/// Which kind of register holds a value, and how much of it is moved and spilled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Word,
    Float,
    Vector128,
    Vector256,
    Vector512,
}

impl Class {
    pub const ALL: [Self; 5] = [Self::Word, Self::Float, Self::Vector128, Self::Vector256, Self::Vector512];

    pub const fn of(ty: Scalar) -> Self {
        match ty {
            Scalar::F32 | Scalar::F64 => Self::Float,
            Scalar::V128 => Self::Vector128,
            Scalar::V256 => Self::Vector256,
            Scalar::V512 => Self::Vector512,
            _ => Self::Word,
        }
    }

    pub const fn scalar(self) -> Scalar {
        [Scalar::I64, Scalar::F64, Scalar::V128, Scalar::V256, Scalar::V512][self as usize]
    }

    pub const fn words(self) -> u32 {
        self.scalar().size() / 8
    }
}

impl VReg {
    pub const NONE: Self = Self(u32::MAX);

    pub const fn new(index: usize, class: Class) -> Self {
        Self((index as u32) << 3 | class as u32)
    }

    pub const fn index(self) -> usize {
        (self.0 >> 3) as usize
    }

    pub const fn class(self) -> Class {
        Class::ALL[self.0 as usize & 7]
    }

    pub const fn is_float(self) -> bool {
        self.0 & 7 != 0
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub value: VReg,
    pub role: Role,
}

/// Unless its role says otherwise, an operand is read before anything is written or clobbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Read,
    /// From a register that the instruction leaves alone.
    ReadLate,
    /// From a register or a spill slot.
    ReadAnywhere,
    ReadFixed(Register),
    /// Named by a frame state: any place that the instruction leaves alone will do, at no cost.
    Described,
    Write,
    /// To a register apart from those of all other operands.
    WriteEarly,
    /// To the register of the operand at this position.
    WriteOver(u8),
    WriteFixed(Register),
}

impl Operand {
    pub const fn is_written(self) -> bool {
        matches!(self.role, Role::Write | Role::WriteEarly | Role::WriteOver(_) | Role::WriteFixed(_))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(u64);

impl RegisterSet {
    pub const EMPTY: Self = Self(0);
    pub const INTEGERS: Self = Self(0x0000_FFFF_0000_FFFF);
    pub const FLOATS: Self = Self(!Self::INTEGERS.0);

    pub const fn of(registers: &[Register]) -> Self {
        match registers {
            [] => Self::EMPTY,
            [first, rest @ ..] => Self::of(rest).with(*first),
        }
    }

    /// The floating-point registers with lower numbers than this one.
    pub const fn floats_below(end: Register) -> Self {
        Self(Self::FLOATS.0 & ((1 << end.0) - 1))
    }

    pub const fn with(self, register: Register) -> Self {
        Self(self.0 | 1 << register.0)
    }

    pub const fn without(self, register: Register) -> Self {
        Self(self.0 & !(1 << register.0))
    }

    pub const fn contains(self, register: Register) -> bool {
        self.0 >> register.0 & 1 != 0
    }

    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// From the lowest number up.
    pub fn iter(mut self) -> impl Iterator<Item = Register> {
        std::iter::from_fn(move || {
            let register = (self.0 != 0).then(|| Register(self.0.trailing_zeros() as u8))?;
            self.0 &= self.0 - 1;
            Some(register)
        })
    }
}

impl BitOr for RegisterSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign<Register> for RegisterSet {
    fn bitor_assign(&mut self, register: Register) {
        *self = self.with(register);
    }
}

impl BitAnd for RegisterSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for RegisterSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
