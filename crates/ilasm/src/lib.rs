//! Lists an assembly in the style of ILAsm (ECMA-335 Partition II), for people and for `grep`.
//!
//! Unlike assembler source, the listing is flat: a nested type stands beside its parent as `Outer/Inner`, and each
//! method's header names its type. A damaged declaration becomes a comment, and the listing goes on.

#![forbid(unsafe_code)]

mod body;
mod keywords;
mod listing;
mod literals;
mod manifest;
mod members;
mod names;
mod pattern;

pub use listing::{Damage, Summary, disassemble};
pub use pattern::MethodPattern;
