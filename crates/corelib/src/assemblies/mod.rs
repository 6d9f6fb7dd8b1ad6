//! Assemblies, modules and load contexts, as managed code sees them.

pub(crate) mod contents;
pub(crate) mod loading;
mod names;
pub(crate) mod objects;
pub(crate) mod updates;
