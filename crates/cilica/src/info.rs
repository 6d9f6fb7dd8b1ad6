//! `cilica --info` and `cilica --list-runtimes`: what is installed, and what would be used.

use cilica_host::{Framework, RUNTIME_IDENTIFIER, Sdk, Search};

pub const VERSION: &str = concat!("cilica ", env!("CARGO_PKG_VERSION"));

/// In the format of `dotnet --list-runtimes`, which tools parse.
pub fn runtimes() -> String {
    let line = |Framework { name, version, mut directory }| {
        directory.pop();
        format!("{name} {version} [{}]", directory.display())
    };
    Framework::installed(&Search::from_environment()).into_iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn summary() -> String {
    let found = |folder: Option<std::path::PathBuf>, remedy: &str| {
        folder.map_or(format!("none; run `{remedy}`"), |folder| folder.display().to_string())
    };
    format!(
        "{VERSION} ({RUNTIME_IDENTIFIER})\nClass library: {}\nSDK: {}\n\nInstalled frameworks:\n{}",
        found(Framework::find().ok().map(|framework| framework.directory), "cilica setup"),
        found(Sdk::find().ok().map(|sdk| sdk.directory), "cilica setup --sdk"),
        runtimes(),
    )
}
