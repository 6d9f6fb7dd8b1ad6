//! `cilica jit record`: saves the questions and answers of each compilation.

use crate::cli::{Failure, compile};
use cilica_jit_api::recording::Writer;
use cilica_vm::Unrun;
use lexopt::prelude::*;
use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

pub fn record(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let (mut output, mut target, mut is_framework) = (None, None, false);
    let program = loop {
        match parser.next()? {
            Some(Short('o') | Long("output")) => output = Some(PathBuf::from(parser.value()?)),
            Some(Long("target")) => target = Some(compile::target_named(&parser.value()?.string()?)?),
            Some(Long("framework")) => is_framework = true,
            Some(Short('h') | Long("help")) => return crate::cli::help::show("jit"),
            Some(Value(program)) => break Some(PathBuf::from(program)),
            Some(option) => return Err(option.unexpected().into()),
            None => break None,
        }
    };
    let Some(output) = output.filter(|_| program.is_some() != is_framework) else {
        return Err(Failure::usage("name a file and a program, as in `cilica jit record -o app.recording app.dll`"));
    };
    // A mistyped program must not cost the user an earlier recording.
    let app = program.map(|program| crate::cli::run::sole_program(&program, &Default::default())).transpose()?;
    let create = || File::create(&output).and_then(Writer::new).map_err(|error| Failure::in_file(&output, error));
    let (runtime, _, roots) = match (app, target) {
        (Some(app), None) => {
            let inspection = cilica_corelib::Inspection { recording: Some(create()?), ..Default::default() };
            return crate::cli::run::run(cilica::Builder::from(app).arguments(parser.raw_args()?), inspection);
        }
        (Some(_), Some(_)) if parser.raw_args()?.next().is_some() => {
            return Err(Failure::usage("with `--target` the program is not run, so it takes no arguments"));
        }
        (Some(app), Some(level)) => compile::load_application(app, &[], level)?,
        (None, level) => compile::load_framework(level.flatten())?,
    };
    runtime.record_compilations(create()?);
    let Unrun { methods, baseline, optimized, failures } = runtime.compile_unrun(&roots);
    failures.iter().for_each(|failure| eprintln!("cilica: {failure}"));
    crate::cli::print(&format!("Of {methods} methods, compiled {baseline} and optimized {optimized}."))
}
