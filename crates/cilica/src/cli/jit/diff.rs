//! `cilica jit diff`, and `cilica jit outcomes`, through which it has another build compile a recording.

use crate::cli::Failure;
use cilica_inspect::diff::Comparison;
use cilica_inspect::diff::outcomes::{self, Outcome};
use cilica_jit_api::recording::Compilation;
use lexopt::prelude::*;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

pub fn diff(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let (mut paths, mut pattern) = (Vec::new(), None);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('m') | Long("method") => pattern = Some(parser.value()?.string()?),
            Short('h') | Long("help") => return crate::cli::help::show("jit"),
            Value(path) if paths.len() < 3 => paths.push(PathBuf::from(path)),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let Some((path, builds)) = paths.split_first() else {
        return Err(Failure::usage("name a recording, as in `cilica jit diff app.recording old/cilica`"));
    };
    let compilations = super::read(path)?.leak();
    let base = match builds.first() {
        Some(build) => outcomes_of(build, path, compilations)?,
        None => outcomes::recorded(compilations).ok_or_else(|| Failure::in_file(path, "the recording is damaged"))?,
    };
    let new = match builds.get(1) {
        Some(build) => outcomes_of(build, path, compilations)?,
        None => outcomes::compile(compilations).map_err(Failure::new)?,
    };
    let comparison = Comparison::new(compilations, &base, &new);
    let is_chosen =
        |name: &str| pattern.as_ref().is_some_and(|it| cilica_metadata::matches_wildcards(&format!("*{it}*"), name));
    crate::cli::print((comparison.summary() + &comparison.listings(is_chosen)).trim_end())
}

fn outcomes_of(build: &Path, recording: &Path, compilations: &[Compilation]) -> Result<Vec<Outcome>, Failure> {
    let mut command = Command::new(build);
    let run = command.args(["jit", "outcomes"]).arg(recording).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let run = run.map_err(|error| Failure::in_file(build, format_args!("cannot run it: {error}")))?;
    let found = outcomes::decode(&run.stdout).filter(|found| run.status.success() && found.len() == compilations.len());
    found.ok_or_else(|| Failure::in_file(build, format_args!("it did not compile the recording ({})", run.status)))
}

pub fn write_outcomes(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let compilations = super::read(parser.value()?.as_ref())?.leak();
    let bytes = outcomes::encode(&outcomes::compile(compilations).map_err(Failure::new)?);
    std::io::stdout().write_all(&bytes).map_or_else(Failure::from_output, |()| Ok(ExitCode::SUCCESS))
}
