//! arm64's vector instructions, and the portable operations in terms of them.

mod intrinsic;
mod lanes;
mod table;

pub use intrinsic::{ArmIntrinsic, Factor, Layout, Operands, RowIntrinsic};
pub use lanes::NeonLanes;
use serde::{Deserialize, Serialize};
pub use table::{Halves, Neon, Row, Sizing};

use super::{Instruction, Lane, Length, VectorOp};

/// A row of the table, on one kind of lane. Where an instruction has lanes of two sizes, this is the narrower.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NeonOp {
    pub row: Neon,
    pub lane: Lane,
    /// The Q bit: all 128 bits rather than 64 or, for an instruction that lengthens lanes, the upper half.
    pub is_whole: bool,
}

impl NeonOp {
    /// Gives the lane that its immediate names. A small integer is extended.
    pub const fn extracting(lane: Lane) -> Self {
        let (row, is_whole) = match lane {
            Lane::F32 | Lane::F64 => (Neon::DupLane, true),
            Lane::I64 | Lane::U64 => (Neon::UmovWord, true),
            Lane::I8 | Lane::I16 => (Neon::Smov, false),
            _ => (Neon::Umov, false),
        };
        Self { row, lane: Lane::UNSIGNED[lane.size_class()], is_whole }
    }

    pub const fn with(self, immediate: u8) -> VectorOp {
        VectorOp { instruction: Instruction::Neon(self), length: Length::L128, immediate }
    }
}
