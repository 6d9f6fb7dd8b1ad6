//! The class library's side of a runtime that shares its process with others, and ends before it.

mod owned;
mod release;
pub(crate) mod shim;

pub use release::unload;
