//! The garbage collector: precise, generational and moving, with a large old generation collected
//! while the program runs. It knows objects only through the layouts in `cilica-abi`; the runtime stops the threads
//! and reports the roots. `docs/collector.md` explains the design.
//!
//! A thread allocates like this:
//!
//! ```text
//! loop {
//!     if let Some(object) = heap.allocate(context, method_table, length, placement) { return object }
//!     let Some(kind) = heap.collection_due(context) else { throw OutOfMemoryException };
//!     stop the world; heap.collect(kind, report_roots); resume the world;
//! }
//! ```
//!
//! References cross this interface as plain addresses, with zero for null.

mod allocate;
mod barrier;
mod blocks;
mod collect;
mod concurrent;
mod config;
mod destination;
mod finalization;
mod handles;
pub mod header;
mod heap;
mod large;
mod layout;
mod mutator;
mod object;
mod old;
mod os;
mod parallel;
mod policy;
mod retention;
mod roots;
mod statistics;
mod stress;
mod stripes;
mod trace;
mod verify;
mod young;

pub use allocate::Placement;
pub use collect::{CollectionKind, Outcome};
pub use config::{Config, Latency};
pub use handles::{Handle, HandleKind};
pub use heap::Heap;
pub use object::object_size;
pub use os::{memory_in_use_by_system, total_memory};
pub use retention::Holder;
pub use roots::{RootKind, Roots};
pub use statistics::{CollectionRecord, History, SpaceSizes, Statistics};
pub use stress::Stress;
