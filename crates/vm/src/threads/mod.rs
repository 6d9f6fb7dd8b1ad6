//! Threads that run managed code.

pub(crate) mod abort;
pub(crate) mod mutator;
pub(crate) mod registry;
pub(crate) mod signals;
pub(crate) mod spawn;
pub(crate) mod stack_bounds;
