//! The optimizer's IR: a reducible control-flow graph in SSA form, with block parameters.
//!
//! - Values are scalars: `I32`, `I64`, `F32`, `F64`, `Ref`, `Byref` or a vector. Structs have been taken apart
//!   or live in [`FrameSlot`]s. The upper half of an `I32`'s register is the back end's business.
//! - There are no handlers and no exceptional edges. Whatever may throw has a [`Site`], and also a
//!   [`FrameState`] if that site or one of its callers has a region.
//! - Only a jump carries arguments or reaches a block with several predecessors, so no edge is
//!   critical. A loop has one way in: a jump from its preheader.
//! - Constants and frame addresses *float*: they are in no block, and are made where they are used.
//!
//! Every [`Op`] but [`Op::ResumePoint`] reaches the back end. Casts, virtual dispatch, bounds checks
//! and struct copies have been written out in these terms by then.

#![forbid(unsafe_code)]

mod alias;
mod effects;
mod flow;
mod function;
mod index;
mod notes;
mod op;
mod print;
mod state;
mod verify;

pub use alias::{Alias, MemoryAccess};
pub use cilica_abi::value::Scalar;
pub use cilica_jit_api::optimized_code::{Guess, Site};
pub use cilica_jit_api::slot_ir::{BinaryOp, Condition, Conversion, UnaryOp};
pub use effects::{Effects, Writes};
pub use flow::{Flow, Loop};
pub use function::{BlockData, Edge, FrameSlot, Function, Instruction, VectorBits};
pub use index::{Block, CallId, FrameSlotId, Id, LoopId, SiteId, StateId, Table, TableId, Value};
pub use notes::Notes;
pub use op::{AtomicOp, Call, Callee, Exit, Op, Passed};
pub use state::{FrameState, Holder, StateEntry, StateValue};
pub use verify::verify;
