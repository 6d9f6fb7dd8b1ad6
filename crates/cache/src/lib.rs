//! Keeps code and profiles from one process to the next. It has no VM: names and bytes go in and out.
//!
//! A *pack* is one file of entries, each keyed by a method. It lists the assemblies that its entries rest on, and
//! [`Pack`] hands out an entry only while those are the ones that this process has, or will get. Whatever is
//! damaged, foreign or out of date is a miss.

mod assemblies;
mod background;
mod folder;
mod format;
mod identity;
mod names;
mod pack;
pub mod profile_file;
mod writer;

pub use background::in_background;
pub use folder::{Folder, Listed, Lock};
pub use format::Kind;
pub use identity::Flavor;
pub use names::{NameReader, NameWriter};
pub use pack::{Entry, Head, Lookup, Pack, Scope};
pub use writer::PackWriter;
