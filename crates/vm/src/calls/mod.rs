//! Calls: cells and dispatch, and the ways between managed code and Rust.

pub(crate) mod cells;
pub(crate) mod dispatch;
mod dynamic_interfaces;
pub(crate) mod helpers;
pub(crate) mod invoke;
pub(crate) mod leaf_call;
pub(crate) mod native_entry;
pub(crate) mod runtime_call;
pub(crate) mod stubs;
