//! `cilica --info`, `--list-runtimes` and `--list-sdks`: what is installed, and what would be used.

use cilica_host::{Framework, RUNTIME_IDENTIFIER, Sdk, Search};
use std::fmt::Display;
use std::path::PathBuf;

pub const VERSION: &str = concat!("cilica ", env!("CARGO_PKG_VERSION"));

/// In the format of `dotnet --list-runtimes`, which tools parse.
pub fn runtimes() -> String {
    let frameworks = Framework::installed(&Search::from_environment()).into_iter();
    list(frameworks.map(|Framework { name, version, directory }| (format!("{name} {version}"), directory)))
}

pub fn sdks() -> String {
    list(Sdk::installed(&Search::from_environment()).into_iter())
}

fn list(installed: impl Iterator<Item = (impl Display, PathBuf)>) -> String {
    let lines = installed.map(|(name, folder)| format!("{name} [{}]", folder.parent().unwrap_or(&folder).display()));
    lines.collect::<Vec<_>>().join("\n")
}

pub fn summary() -> String {
    let found = |folder: Option<PathBuf>, remedy: &str| {
        folder.map_or(format!("none; run `{remedy}`"), |folder| folder.display().to_string())
    };
    format!(
        "{VERSION} ({RUNTIME_IDENTIFIER})\nClass library: {}\nSDK: {}\n\nInstalled frameworks:\n{}",
        found(Framework::find().ok().map(|framework| framework.directory), "cilica setup"),
        found(Sdk::find().ok().map(|sdk| sdk.directory), "cilica setup --sdk"),
        runtimes(),
    )
}
