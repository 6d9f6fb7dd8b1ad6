//! Checks IL for type safety (ECMA-335 III.1.8), extended to ref returns, ref fields and static
//! virtual methods, and metadata for consistency. `docs/verify.md` lists the rules.
//!
//! A method is checked by abstract interpretation: each instruction is applied to the types on the
//! stack, and a block is visited again whenever what reaches it grows more general.

#![forbid(unsafe_code)]

mod arithmetic;
mod assembly;
mod calls;
mod checker;
mod control;
mod delegates;
mod escape;
mod finding;
mod memory;
mod objects;
mod regions;
mod value;

pub use assembly::verify_assembly;
pub use checker::{Subject, verify_body, verify_method};
pub use finding::{Finding, Rule, Severity};
