//! Threads that run managed code.

pub(crate) mod abort;
mod eviction;
pub(crate) mod guests;
pub(crate) mod mutator;
pub(crate) mod registry;
pub(crate) mod signals;
pub(crate) mod spawn;
pub(crate) mod stack_bounds;

/// Of the runtime's threads that run no managed code, and so take no id from the program's.
pub(crate) const UNMANAGED_ID: u32 = i32::MAX as u32;
