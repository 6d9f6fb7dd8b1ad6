//! Compiles C# programs with the SDK, runs them under a time limit and compares what they print.
//!
//! The tests and `cargo xtask` share this crate. It sees cilica only as a program to start.

mod compiler;
mod damage;
mod mode;
mod process;
mod program;

pub use compiler::{Build, Compiler};
pub use damage::{damage_bytes, damage_text};
pub use mode::Mode;
pub use process::{Outcome, Running, run, runtime_command};
pub use program::{Expected, Program};

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

/// The root of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate lies in `crates/`")
}

/// Cargo's output folder.
pub fn target_directory() -> PathBuf {
    repository().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// At any depth, in the order of their paths.
pub fn files_under(root: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))? {
            let path = entry?.path();
            if path.is_dir() { &mut folders } else { &mut files }.push(path);
        }
    }
    files.sort();
    Ok(files)
}
