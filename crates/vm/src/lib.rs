//! Execution: threads, transitions, stack walks, exceptions, statics, code memory and tiering.
//!
//! A [`Runtime`] owns everything. A [`Mutator`] is one thread's access to it: whatever may collect
//! takes `&mut Mutator`, and an [`Obj`] borrows it, so keeping one across a collection does not
//! compile. Keep a [`Handle`] instead. `calls/runtime_call.rs` explains how managed code calls Rust,
//! and `calls/invoke.rs` the reverse.

mod calls;
mod clock;
mod code;
mod debugging;
mod domain;
mod edits;
mod exceptions;
mod extensions;
mod ids;
mod listener;
pub mod memory;
mod object;
mod residence;
mod retention;
mod runtime;
pub mod settings;
mod stack;
mod statics;
mod stored;
mod threads;
mod tiering;
mod tracing;
mod transitions;
mod trust;
mod unloading;
pub mod watch;

pub use calls::cells::CellKind;
pub use calls::invoke::{Returned, Value};
pub use calls::leaf_call::{LeafArgument, LeafFunction};
pub use calls::native_entry::NativeEntry;
pub use calls::runtime_call::{
    Argument, Arguments, Bindings, Implementation, Outcome, ReturnValue, Rooted, RuntimeCall, Shim, run_runtime_call,
};
pub use cilica_jit_api::recording::Writer as RecordingWriter;
pub use code::compile::CompileTotals;
pub use debugging::Debugger;
pub use domain::{Domain, Fate};
pub use exceptions::trace::{TraceEntry, is_shown_in_traces, trace_entries};
pub use exceptions::{OrThrow, Thrown};
pub use listener::{Event, Tier};
pub use object::{Handle, Immovable, Null, Obj, Plain, Reference};
pub use runtime::{Runtime, StartError};
pub use stack::Activation;
pub use stored::{Precompiled, Progress, precompiled_path};
pub use threads::abort::AbortPoint;
pub use threads::mutator::Mutator;
pub use threads::spawn::spawn_detached;
pub use tiering::reason_against_optimizing;
pub use tiering::unrun::Unrun;
pub use tracing::Activity;
pub use transitions::CallFrame;
pub use trust::Trust;
pub use unloading::{Ending, KeptObject, is_dead};
