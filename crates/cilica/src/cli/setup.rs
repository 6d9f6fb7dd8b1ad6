//! `cilica setup`: hands over to `cilica-setup`, a program of its own because of its many dependencies.

use crate::cli::Failure;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

const PROGRAM: &str = "cilica-setup";

const MISSING: &str = "\
`cilica setup` needs the program cilica-setup, beside cilica or on the PATH. In cilica's source tree, install it with

    cargo install --locked --path crates/cilica-setup";

pub fn command(arguments: impl Iterator<Item = OsString>) -> Result<ExitCode, Failure> {
    let mut arguments = arguments.peekable();
    if arguments.peek().is_some_and(|first| first == "-h" || first == "--help") {
        return crate::cli::help::show("setup");
    }
    let beside = std::env::current_exe().ok().map(|path| path.with_file_name(PROGRAM)).filter(|path| path.is_file());
    let program = beside.unwrap_or_else(|| PROGRAM.into());
    let error = Command::new(&program).args(arguments).exec();
    Err(if error.kind() == ErrorKind::NotFound { Failure::new(MISSING) } else { Failure::in_file(&program, error) })
}
