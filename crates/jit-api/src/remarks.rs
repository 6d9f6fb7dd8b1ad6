//! What the optimizer tells about its work, when it is asked to. Asking changes no code.

use serde::{Deserialize, Serialize};

use crate::Symbol;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    #[default]
    None,
    /// Where each instruction came from.
    Sources,
    /// Also each decision.
    Remarks,
}

/// The code from `offset` up to the next such record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub offset: u32,
    /// Index of a `Site`.
    pub site: u32,
    /// Without a frame, the return address is at the stack pointer.
    pub has_frame: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Remark {
    /// Index of a `Site`.
    pub site: u32,
    pub decision: Decision,
    /// The method that is called, or the type that is allocated.
    pub subject: Option<Symbol>,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Decision {
    Inlined,
    NotInlined,
    CheckRemoved,
    CheckKept,
    AllocationRemoved,
    AllocationKept,
    Unrolled,
    Vectorized,
    NotVectorized,
    Guessed,
}
