//! Drives `cilica debug` with the client that VS Code's own adapters are tested with, which comes from npm.

use crate::{Options, toolchain};
use anyhow::{Context, Result};
use cilica_harness::{Build, repository, runtime_command};
use std::path::Path;
use std::process::Command;

const CLIENT: &str = "@vscode/debugadapter-testsupport";
const VERSION: &str = "1.68.0";

pub fn run(options: &Options) -> Result<()> {
    let (compiler, cilica) = (toolchain::compiler()?, std::path::absolute(options.cilica()?)?);
    let folder = repository().join("target/debug-client");
    let packages = folder.join("node_modules");
    if !packages.join(CLIENT).is_dir() {
        let mut npm = Command::new("npm");
        npm.args(["install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix"])
            .arg(&folder);
        toolchain::succeed(npm.arg(format!("{CLIENT}@{VERSION}"))).context("this task needs Node.js and npm")?;
    }
    let source = repository().join("crates/cilica/tests/cli/sources/debugged.cs");
    let program = compiler.compile(&source, Build::Debug)?;
    let mut node = runtime_command(Path::new("node"));
    node.env("NODE_PATH", packages).env("XDG_CACHE_HOME", folder.join("cache")).current_dir(repository());
    toolchain::succeed(node.arg("crates/xtask/src/debug.js").args([cilica, program, source]))
}
