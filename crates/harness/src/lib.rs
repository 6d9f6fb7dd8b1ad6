//! Compiles C# programs with the SDK, runs them under a time limit and compares what they print.
//!
//! The tests and `cargo xtask` share this crate. It sees cilica only as a program to start.

mod compiler;
mod mode;
mod process;
mod program;

pub use compiler::{Build, Compiler};
pub use mode::Mode;
pub use process::{Outcome, run, runtime_command};
pub use program::{Expected, Program};

use std::path::{Path, PathBuf};

/// The root of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate lies in `crates/`")
}

/// Cargo's output folder.
pub fn target_directory() -> PathBuf {
    repository().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}
