//! What the methods of `AdvSimd` and `ArmBase` mean.
//!
//! A `Vector64` is a struct of one word. Several vectors together are a tuple, in which they lie in order.

use serde::{Deserialize, Serialize};

use super::NeonOp;
use crate::vector::Lane;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArmIntrinsic {
    Row(RowIntrinsic),
    /// `(value)`, or `(vector, index)`.
    Broadcast(Lane),
    /// `(vector, index)`
    Extract(Lane),
    /// `(vector, index, value)`, where the value may be a vector's first lane, or `(vector, index, source, its index)`.
    Insert(Lane),
    /// `(table, indices)`, or with the vector that indices out of range leave alone before those.
    Lookup,
    /// `(address)`, or for one lane `(vectors, index, address)`. Each vector has this many bytes.
    Load {
        layout: Layout,
        lane: Lane,
        bytes: u8,
    },
    /// `(address, vectors...)`, and for one lane its index.
    Store {
        layout: Layout,
        lane: Lane,
        bytes: u8,
    },
    /// These two are of an integer.
    ReverseBits,
    LeadingSigns,
}

/// One instruction, with the arguments as its operands and the last as its immediate if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowIntrinsic {
    pub op: NeonOp,
    pub operands: Operands,
    pub factor: Factor,
    /// The immediate counts in lanes of this size, where the instruction's counts in bytes.
    pub immediate_unit: u8,
    /// Only this many bytes of the result are kept.
    pub kept_bytes: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operands {
    InOrder,
    Swapped,
    /// The only argument, twice.
    Repeated,
    FirstNegated,
    /// The first argument is the lower half of the result, and the instruction gives the upper.
    AfterLowerHalf,
}

/// What the last vector gives to all lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Factor {
    EachItsOwn,
    FirstLane,
    /// The one that the last argument names.
    SelectedLane,
}

/// How some vectors lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    Consecutive,
    /// The first lane of each, then the second of each, and so on.
    Interleaved,
    /// The rest have one lane for each vector. This is all its lanes.
    Replicated,
    /// A load clears the others.
    FirstLane,
    SelectedLane,
}
