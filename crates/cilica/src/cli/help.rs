//! `--help`. `help.txt` has the overview, and then a page for each command. Completion reads the same pages.

use crate::cli::Failure;
use lexopt::prelude::*;
use std::process::ExitCode;

const TEXT: &str = include_str!("help.txt");

/// The empty name is the overview's.
pub fn page(command: &str) -> Option<&'static str> {
    let mut pages = TEXT.split("\n\n# ");
    let overview = pages.next().filter(|_| command.is_empty());
    overview.or_else(|| pages.find_map(|page| page.strip_prefix(command)?.strip_prefix('\n'))).map(str::trim_end)
}

pub fn show(command: &str) -> Result<ExitCode, Failure> {
    crate::cli::print(page(command).ok_or_else(|| Failure::usage(format_args!("there is no command `{command}`")))?)
}

/// `cilica help [COMMAND]`.
pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    match parser.next()? {
        Some(Value(command)) => show(&command.string()?),
        _ => show(""),
    }
}
