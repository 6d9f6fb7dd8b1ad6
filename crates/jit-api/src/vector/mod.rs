//! Vector operations. Both tiers carry one as the instruction that does it, so they cannot
//! disagree; portable operations are put together from those in one place, [`Lanes`].

mod instruction;
mod lanes;
mod layout;
mod masks;
pub mod neon;

use cilica_abi::value::Scalar;
pub use instruction::{Encoding, Form, Instruction};
pub use lanes::{Lanes, Operation, VectorBuilder};
use serde::{Deserialize, Serialize};

/// Its operands and its result are vectors or scalars, as the instruction has them. It is pure
/// unless its [`Form`] says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct VectorOp {
    pub instruction: Instruction,
    pub length: Length,
    /// For an instruction that takes none, zero or a [`Self::rounding`].
    pub immediate: u8,
}

impl VectorOp {
    /// The least immediate that names a rounding.
    pub const ROUNDS: u8 = 8;

    /// AVX-512's own rounding for one instruction, numbered as `MXCSR` does. It needs registers for
    /// operands, and a scalar instruction or one of 512 bits.
    pub const fn rounding(self) -> Option<u8> {
        if self.immediate == 0 || self.instruction.encoding().has_immediate() { None } else { Some(self.immediate & 3) }
    }
}

impl std::fmt::Display for VectorOp {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        if let Instruction::Neon(neon::NeonOp { row, lane, is_whole }) = self.instruction {
            return write!(out, "{row:?}.{lane:?}.{} {}", if is_whole { 128 } else { 64 }, self.immediate);
        }
        write!(out, "{:?}.{}", self.instruction, 8 * self.length.bytes())?;
        let has_immediate = self.instruction.encoding().has_immediate() || self.rounding().is_some();
        if has_immediate { write!(out, " {:#x}", self.immediate) } else { Ok(()) }
    }
}

/// Of a vector, in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Length {
    L128,
    L256,
    L512,
}

impl Length {
    /// The shortest that holds this many bytes.
    pub const fn holding(bytes: u32) -> Self {
        match bytes {
            ..=16 => Self::L128,
            17..=32 => Self::L256,
            _ => Self::L512,
        }
    }

    pub const fn of(scalar: Scalar) -> Self {
        Self::holding(scalar.size())
    }

    pub const fn scalar(self) -> Scalar {
        [Scalar::V128, Scalar::V256, Scalar::V512][self as usize]
    }

    pub const fn bytes(self) -> u32 {
        16 << self as u32
    }

    /// Of the register that holds half of such a vector.
    pub const fn halved(self) -> Self {
        Self::holding(self.bytes() / 2)
    }
}

/// What portable operations may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Repertoire {
    /// arm64's. Each of the others includes the one before it.
    AdvSimd,
    Avx2,
    Avx512,
    Avx512Vbmi,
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
    /// By [`Self::size_class`].
    pub const UNSIGNED: [Self; 4] = [Self::U8, Self::U16, Self::U32, Self::U64];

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
            Scalar::Ref | Scalar::Byref | Scalar::V128 | Scalar::V256 | Scalar::V512 => return None,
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

    /// The place of its size among 1, 2, 4 and 8.
    pub const fn size_class(self) -> usize {
        self.size().ilog2() as usize
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub const fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }
}
