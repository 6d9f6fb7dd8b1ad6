//! Installs .NET 10 from conda-forge into the user's data folder, where cilica finds it. `cilica setup` starts this.

#![forbid(unsafe_code)]

mod conda;

use anyhow::{Context, Result, bail};
use cilica_host::{Package, Search};
use std::path::Path;
use std::process::ExitCode;

const USAGE: &str = "Usage: cilica setup [--sdk]\nSee `cilica setup --help`.";

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cilica setup: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let mut package = Package::Runtime;
    for argument in std::env::args_os().skip(1) {
        match argument.to_str() {
            Some("--sdk") => package = Package::Sdk,
            Some("-h" | "--help") => {
                println!("{USAGE}");
                return Ok(());
            }
            _ => bail!("unexpected argument {argument:?}\n\n{USAGE}"),
        }
    }
    let prefix = Search::from_environment().setup_prefix(package).context("neither HOME nor XDG_DATA_HOME is set")?;
    let root = prefix.join(Package::DOTNET_ROOT);
    if root.is_dir() {
        println!("Already installed in {}. To install afresh, remove {}.", root.display(), prefix.display());
        return Ok(());
    }
    install(package, &prefix)?;
    println!("Installed in {}. cilica finds it there with no further settings.", root.display());
    precompile(&root);
    Ok(())
}

/// A failure costs only speed, and cilica reports it.
fn precompile(root: &Path) {
    let beside = std::env::current_exe().ok().map(|path| path.with_file_name("cilica")).filter(|path| path.is_file());
    let mut cilica = std::process::Command::new(beside.unwrap_or_else(|| "cilica".into()));
    if cilica.args(["compile", "--framework"]).env("DOTNET_ROOT", root).status().is_err() {
        println!("Run `cilica compile --framework` to make the first run of each program faster.");
    }
}

/// Fills a folder beside `prefix` and renames it, so that nobody ever finds half an installation.
/// The packages find their libraries by relative paths, so the move does them no harm.
fn install(package: Package, prefix: &Path) -> Result<()> {
    let parent = prefix.parent().context("the data folder has no parent")?;
    let staging = std::fs::create_dir_all(parent)
        .and_then(|()| tempfile::Builder::new().prefix(".incomplete-").tempdir_in(parent))
        .with_context(|| format!("cannot write to {}", parent.display()))?;
    let staged = staging.path().join("prefix");
    let downloads = staging.path().join("downloads");
    let specification = match package {
        Package::Runtime => "dotnet-runtime 10.0.*",
        Package::Sdk => "dotnet-sdk ==10.0.401",
    };
    tokio::runtime::Runtime::new()?.block_on(async {
        tokio::select! {
            result = conda::install(specification, &staged, &downloads) => result,
            _ = tokio::signal::ctrl_c() => bail!("interrupted; nothing was installed"),
        }
    })?;
    match std::fs::rename(&staged, prefix) {
        // Another run finished first.
        Err(_) if prefix.join(Package::DOTNET_ROOT).is_dir() => Ok(()),
        result => result.with_context(|| format!("cannot move the installation to {}", prefix.display())),
    }
}
