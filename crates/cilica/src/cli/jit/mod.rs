//! `cilica jit`: the compilers' test rig.

mod diff;
mod record;
mod replay;

use crate::cli::Failure;
use cilica_jit_api::recording::{self, Compilation};
use lexopt::prelude::*;
use std::path::Path;
use std::process::ExitCode;

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    match parser.next()? {
        Some(Value(name)) if name == "record" => record::record(parser),
        Some(Value(name)) if name == "replay" => replay::replay(parser),
        Some(Value(name)) if name == "diff" => diff::diff(parser),
        Some(Value(name)) if name == "outcomes" => diff::write_outcomes(parser),
        Some(Short('h') | Long("help")) => crate::cli::help::show("jit"),
        _ => Err(Failure::usage("`cilica jit` must be followed by `record`, `replay` or `diff`")),
    }
}

fn read(path: &Path) -> Result<Vec<Compilation>, Failure> {
    let bytes = cilica_metadata::read_file(path).map_err(|error| Failure::in_file(path, error))?;
    recording::read(&bytes).map_err(|error| Failure::in_file(path, error))
}
