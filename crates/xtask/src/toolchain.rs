//! Builds cilica, and gets the SDK where there is none.

use anyhow::{Context, Result, ensure};
use cilica_harness::{Compiler, repository, target_directory};
use std::path::PathBuf;
use std::process::Command;

pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(repository());
    // `cargo run` describes xtask in these. Build scripts that watch them would run again in the next plain build.
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

pub fn succeed(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    ensure!(status.success(), "{} failed ({status})", command.get_program().display());
    Ok(())
}

pub fn build_cilica() -> Result<PathBuf> {
    succeed(cargo().args(["build", "--release", "--package", "cilica"]))?;
    Ok(target_directory().join("release/cilica"))
}

pub fn compiler() -> Result<Compiler> {
    if let Ok(compiler) = Compiler::find() {
        return Ok(compiler);
    }
    eprintln!("No .NET 10 SDK was found. Building cilica-setup to install one, which takes a few minutes once.");
    // In the same target folder it lands beside cilica, where `cilica setup` looks for it.
    let mut setup = cargo();
    setup.args(["run", "--release", "--locked", "--manifest-path", "crates/cilica-setup/Cargo.toml", "--target-dir"]);
    succeed(setup.arg(target_directory()).args(["--", "--sdk"]))?;
    Compiler::find()
}
