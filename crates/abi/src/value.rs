//! How values are represented in registers and memory.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A value that fits one register. Native integers and unmanaged pointers are `I64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scalar {
    I8,
    U8,
    I16,
    U16,
    I32,
    I64,
    F32,
    F64,
    /// An object reference, or null.
    Ref,
    /// A managed pointer, which may point into an object or anywhere else.
    Byref,
    /// Only ever a piece of a struct.
    V128,
    V256,
    /// Only on a processor with AVX-512.
    V512,
}

impl Scalar {
    #[inline]
    pub const fn size(self) -> u32 {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 | Self::Ref | Self::Byref => 8,
            Self::V128 => 16,
            Self::V256 => 32,
            Self::V512 => 64,
        }
    }

    /// Whether it goes in a floating-point register, as vectors do too.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64) || self.is_vector()
    }

    pub const fn is_vector(self) -> bool {
        matches!(self, Self::V128 | Self::V256 | Self::V512)
    }

    /// It uses the upper parts of a register, which slow native code down until they are cleared.
    pub const fn is_long_vector(self) -> bool {
        matches!(self, Self::V256 | Self::V512)
    }

    pub const fn is_small(self) -> bool {
        self.size() < 4
    }

    /// The type that computation happens in: small integers widen to `I32`.
    pub const fn widened(self) -> Self {
        if self.is_small() { Self::I32 } else { self }
    }

    /// How the collector must treat a location of this type, if at all.
    pub const fn root_kind(self) -> Option<RootKind> {
        match self {
            Self::Ref => Some(RootKind::Ref),
            Self::Byref => Some(RootKind::Byref),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RootKind {
    Ref,
    Byref,
    /// A reference or managed pointer whose object must not move.
    Pinned,
}

/// A scalar at an offset within a struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Piece {
    pub offset: u32,
    pub scalar: Scalar,
}

/// The most registers that one struct travels in.
pub const MAX_PIECES: usize = 4;

/// All that generated code needs to know about a struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub size: u32,
    pub align: u32,
    /// Disjoint scalars, by offset, that carry the whole value; a struct with no fields has one
    /// byte. Empty if that takes more than [`MAX_PIECES`]: the struct then travels in memory.
    pub pieces: SmallVec<[Piece; MAX_PIECES]>,
    /// Every reference and managed pointer, by offset.
    pub roots: SmallVec<[Piece; 2]>,
}

impl Shape {
    /// Of a struct that is just this.
    pub fn of(scalar: Scalar) -> Self {
        let piece = Piece { offset: 0, scalar };
        let roots = scalar.root_kind().map(|_| piece).into_iter().collect();
        Self { size: scalar.size(), align: scalar.size(), pieces: smallvec::smallvec![piece], roots }
    }

    pub fn travels_in_memory(&self) -> bool {
        self.pieces.is_empty()
    }
}
