//! Vector operations. Both tiers carry one as the AVX2 instruction that does it, so they cannot
//! disagree; portable operations are put together from those in one place, [`Lanes`].

mod instruction;
mod lanes;
mod layout;

use cilica_abi::value::Scalar;
pub use instruction::{Encoding, Form, Instruction};
pub use lanes::{Lanes, Operation, VectorBuilder};
use serde::{Deserialize, Serialize};

/// Pure. Its operands and its result are vectors or scalars, as the instruction has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct VectorOp {
    pub instruction: Instruction,
    /// The 256-bit form.
    pub long: bool,
    /// Zero if the instruction takes none.
    pub immediate: u8,
}

impl std::fmt::Display for VectorOp {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:?}.{}", self.instruction, if self.long { 256 } else { 128 })?;
        if self.instruction.encoding().has_immediate() { write!(out, " {:#x}", self.immediate) } else { Ok(()) }
    }
}

/// The type of a vector's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Lane {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Lane {
    /// A word is taken as signed.
    pub const fn of(scalar: Scalar) -> Option<Self> {
        Some(match scalar {
            Scalar::I8 => Self::I8,
            Scalar::U8 => Self::U8,
            Scalar::I16 => Self::I16,
            Scalar::U16 => Self::U16,
            Scalar::I32 => Self::I32,
            Scalar::I64 => Self::I64,
            Scalar::F32 => Self::F32,
            Scalar::F64 => Self::F64,
            Scalar::Ref | Scalar::Byref | Scalar::V128 | Scalar::V256 => return None,
        })
    }

    pub const fn scalar(self) -> Scalar {
        match self {
            Self::I8 => Scalar::I8,
            Self::U8 => Scalar::U8,
            Self::I16 => Scalar::I16,
            Self::U16 => Scalar::U16,
            Self::I32 | Self::U32 => Scalar::I32,
            Self::I64 | Self::U64 => Scalar::I64,
            Self::F32 => Scalar::F32,
            Self::F64 => Scalar::F64,
        }
    }

    pub const fn size(self) -> u32 {
        self.scalar().size()
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub const fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }
}
