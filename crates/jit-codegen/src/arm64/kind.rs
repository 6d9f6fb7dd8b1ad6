//! The machine instructions that are arm64's own. Each reads all its operands before it writes.

use cilica_jit_api::vector::VectorOp;
use cilica_jit_arm64::{Atomic, Shift};
use cilica_jit_machine::{Precision, Width};
use cilica_jit_ssa::{BinaryOp, Scalar, UnaryOp};

use crate::machine::{Address, Arg, Kind, Test};

#[derive(Clone, Copy, Debug)]
pub enum Right {
    Register(Arg),
    Shifted(Arg, Shift, u8),
    Constant(i64),
}

#[derive(Clone, Copy, Debug)]
pub enum Arm64Kind {
    /// With a safepoint, checked.
    Binary {
        op: BinaryOp,
        width: Width,
        to: Arg,
        left: Arg,
        right: Right,
    },
    WithComplement {
        op: BinaryOp,
        width: Width,
        to: Arg,
        left: Arg,
        right: Arg,
    },
    MultiplyAdd {
        width: Width,
        subtracts: bool,
        to: Arg,
        factors: [Arg; 2],
        addend: Arg,
    },
    Unary {
        op: UnaryOp,
        width: Width,
        to: Arg,
        from: Arg,
    },
    FloatBinary {
        op: BinaryOp,
        precision: Precision,
        to: Arg,
        left: Arg,
        right: Arg,
    },
    FloatUnary {
        op: UnaryOp,
        precision: Precision,
        to: Arg,
        from: Arg,
    },
    FusedMultiplyAdd {
        precision: Precision,
        to: Arg,
        operands: [Arg; 3],
    },
    Vector {
        op: VectorOp,
        to: Arg,
        operands: [Option<Arg>; 3],
    },
    Select {
        test: Test,
        scalar: Scalar,
        to: Arg,
        chosen: Arg,
        otherwise: Arg,
    },
    Atomic {
        op: Atomic,
        width: Width,
        address: Address,
        old: Arg,
        value: Arg,
    },
}

impl Arm64Kind {
    pub const fn is_pure(&self) -> bool {
        !matches!(self, Self::Atomic { .. })
    }
}

impl From<Arm64Kind> for Kind {
    fn from(kind: Arm64Kind) -> Self {
        Self::Arm64(kind)
    }
}
