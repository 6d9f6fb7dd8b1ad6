//! `cilica explain` and `cilica profile`: run a program with a watcher.

use crate::cli::Failure;
use crate::cli::run;
use cilica_corelib::Inspection;
use cilica_host::App;
use cilica_inspect::Output;
use cilica_inspect::explain::Explainer;
use cilica_inspect::profile::{Measure, Profiler};
use cilica_vm::watch::Watcher;
use lexopt::prelude::*;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub fn explain(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let (mut patterns, mut text, mut page, mut words) = (Vec::new(), None, None, Vec::new());
    while let Some(argument) = parser.next()? {
        match argument {
            Short('m') | Long("method") => patterns.push(parser.value()?.string()?),
            Short('o') | Long("output") => text = Some(PathBuf::from(parser.value()?)),
            Long("html") => page = Some(PathBuf::from(parser.value()?)),
            Short('h') | Long("help") => return crate::cli::help::show("explain"),
            Value(word) => words.push(word),
            _ => return Err(argument.unexpected().into()),
        }
    }
    if patterns.is_empty() || words.is_empty() {
        return Err(Failure::usage("name a program and methods, as in `cilica explain app.dll --method 'Cart:Add*'`"));
    }
    let app = run::sole_program(words.remove(0).as_ref(), &Default::default())?;
    let [text, page] = [text, page].map(|path| path.as_deref().map(create).transpose());
    watch(app, words, Explainer::new(patterns.join(" "), text?, page?, crate::cli::symbols::find))
}

pub fn profile(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let (mut measure, mut output, mut words) = (Measure::Time, None, Vec::new());
    while let Some(argument) = parser.next()? {
        match argument {
            Long("allocations" | "calls") if measure != Measure::Time => {
                return Err(Failure::usage("give only one of `--allocations` and `--calls`"));
            }
            Long("allocations") => measure = Measure::Allocations,
            Long("calls") => measure = Measure::Calls,
            Short('o') | Long("output") => output = Some(PathBuf::from(parser.value()?)),
            Short('h') | Long("help") => return crate::cli::help::show("profile"),
            Value(word) => words.push(word),
            _ => return Err(argument.unexpected().into()),
        }
    }
    if words.is_empty() {
        return Err(Failure::usage("name a program, as in `cilica profile app.dll`"));
    }
    let program = PathBuf::from(words.remove(0));
    let app = run::sole_program(&program, &Default::default())?;
    let name = Path::new(program.file_name().unwrap_or_default());
    let output = create(&output.unwrap_or_else(|| name.with_extension("profile.html")))?;
    watch(app, words, Profiler::new(name.display().to_string(), measure, output))
}

fn create(path: &Path) -> Result<Output, Failure> {
    Output::create(path).map_err(|error| Failure::in_file(path, format_args!("cannot write it: {error}")))
}

fn watch(app: App, arguments: Vec<OsString>, watcher: impl Watcher + 'static) -> Result<ExitCode, Failure> {
    run::run(
        cilica::Builder::from(app).arguments(arguments),
        Inspection { watcher: Some(Box::leak(Box::new(watcher))), ..Default::default() },
    )
}
