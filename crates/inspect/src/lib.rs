//! The tools that look into a program and its compilers: `cilica explain`, `cilica profile` and `cilica jit diff`.

pub mod diff;
mod ending;
pub mod explain;
mod output;
pub mod profile;

pub use output::Output;
