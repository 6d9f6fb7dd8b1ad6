//! The machine instructions that are x86-64's own.

use cilica_abi::value::Scalar;
use cilica_jit_api::vector::VectorOp;
use cilica_jit_x64::{Alu, BitCount, Bitwise, Flag, FloatOp, Precision, Rounding, Shift, Unary, Width};

use crate::machine::{Address, Arg, Kind, Source, Test};

/// Where there is no `left`, the destination reuses that operand's register.
#[derive(Clone, Copy, Debug)]
pub enum X64Kind {
    /// With a safepoint, throws `OverflowException` if `overflow` is set.
    Alu {
        op: Alu,
        width: Width,
        to: Arg,
        right: Source,
        overflow: Flag,
    },
    Unary {
        op: Unary,
        width: Width,
        to: Arg,
    },
    /// With a safepoint, checked.
    Multiply {
        width: Width,
        to: Arg,
        right: Source,
    },
    MultiplyByConstant {
        width: Width,
        to: Arg,
        left: Source,
        right: i32,
    },
    /// Multiplies or divides `rax`. With a safepoint, checked.
    Wide {
        op: Unary,
        width: Width,
        right: Source,
    },
    AndNot {
        width: Width,
        to: Arg,
        inverted: Arg,
        other: Source,
    },
    ResetLowestBit {
        width: Width,
        to: Arg,
        from: Source,
    },
    ShiftByConstant {
        op: Shift,
        width: Width,
        to: Arg,
        count: u8,
    },
    Shift {
        op: Shift,
        width: Width,
        to: Arg,
        left: Source,
        count: Arg,
    },
    RotateByConstant {
        width: Width,
        to: Arg,
        left: Source,
        rightwards: u8,
    },
    /// By `cl`.
    Rotate {
        op: Shift,
        width: Width,
        to: Arg,
    },
    CountBits {
        op: BitCount,
        width: Width,
        to: Arg,
        from: Source,
    },
    ByteSwap {
        width: Width,
        to: Arg,
    },

    Float {
        op: FloatOp,
        precision: Precision,
        to: Arg,
        left: Arg,
        right: Source,
    },
    /// The mask is for the lowest lane.
    FloatMask {
        op: Bitwise,
        to: Arg,
        left: Arg,
        mask: i64,
    },
    SquareRoot {
        precision: Precision,
        to: Arg,
        from: Arg,
    },
    Round {
        rounding: Rounding,
        precision: Precision,
        to: Arg,
        from: Arg,
    },
    FusedMultiplyAdd {
        precision: Precision,
        sum: Arg,
        left: Arg,
        right: Source,
    },
    /// As the assembler takes it.
    Vector {
        op: VectorOp,
        to: Arg,
        leading: [Option<Arg>; 2],
        last: Source,
    },
    /// Replaces the destination if the test holds.
    Select {
        test: Test,
        scalar: Scalar,
        to: Arg,
        chosen: Source,
    },

    Modify {
        op: Alu,
        width: Width,
        address: Address,
        right: Source,
    },
    Exchange {
        width: Width,
        address: Address,
        value: Arg,
    },
    AtomicAdd {
        width: Width,
        address: Address,
        value: Arg,
    },
    /// With the expected and the old value in `rax`.
    CompareExchange {
        width: Width,
        address: Address,
        value: Arg,
    },
}

impl X64Kind {
    pub const fn is_pure(&self) -> bool {
        match self {
            Self::Vector { op, .. } => !op.instruction.form().accesses_memory(),
            Self::Modify { .. } | Self::Exchange { .. } | Self::AtomicAdd { .. } | Self::CompareExchange { .. } => {
                false
            }
            _ => true,
        }
    }
}

impl From<X64Kind> for Kind {
    fn from(kind: X64Kind) -> Self {
        Self::X64(kind)
    }
}
