//! `cilica build` and the SDK's other commands, which `dotnet` hands to a program of the SDK.

use crate::cli::{Failure, run};
use cilica_host::{Options, Sdk, Search};
use std::path::Path;
use std::process::ExitCode;

pub const COMMANDS: [&str; 22] = [
    "add",
    "build",
    "build-server",
    "clean",
    "format",
    "fsi",
    "list",
    "msbuild",
    "new",
    "nuget",
    "pack",
    "package",
    "publish",
    "reference",
    "remove",
    "restore",
    "run",
    "sln",
    "solution",
    "test",
    "tool",
    "workload",
];

/// Whether a first argument is for the SDK. A tool that takes cilica for `dotnet` wants the SDK's version and
/// summary, and may name any command that is installed.
pub fn takes(argument: &str, is_standing_in: bool) -> bool {
    let is_word = || !argument.starts_with('-') && !argument.contains(['.', '/']) && !Path::new(argument).is_file();
    COMMANDS.contains(&argument) || is_standing_in && (matches!(argument, "--version" | "--info") || is_word())
}

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let folder = std::env::current_dir().unwrap_or_default();
    let sdk = Sdk::for_folder(&Search::from_environment(), &folder)?.directory;
    let mut arguments = parser.raw_args()?;
    // The SDK would hand it on to the stock runtime.
    let program = if arguments.next_if(|first| first == "fsi").is_some() { "FSharp/fsi.dll" } else { "dotnet.dll" };
    let app = run::sole_program(&sdk.join(program), &Options::default())?;
    run::run(cilica::Builder::from(app).arguments(arguments), Default::default())
}
