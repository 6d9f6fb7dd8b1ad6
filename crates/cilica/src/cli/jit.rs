//! `cilica jit record` and `cilica jit replay`: the compilers' test rig.

use crate::cli::{Failure, compile};
use cilica_jit_api::recording::{self, Compilation, Divergence, Player, Request, Writer};
use cilica_vm::Unrun;
use lexopt::prelude::*;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    match parser.next()? {
        Some(Value(name)) if name == "record" => record(parser),
        Some(Value(name)) if name == "replay" => replay(parser),
        Some(Value(name)) if name == "diff" => crate::cli::jit_diff::diff(parser),
        Some(Value(name)) if name == "outcomes" => crate::cli::jit_diff::write_outcomes(parser),
        Some(Short('h') | Long("help")) => crate::cli::help::show("jit"),
        _ => Err(Failure::usage("`cilica jit` must be followed by `record`, `replay` or `diff`")),
    }
}

fn record(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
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

#[derive(Default)]
struct Tally {
    methods: usize,
    code_bytes: usize,
    time: Duration,
}

impl Tally {
    fn line(&self, tier: &str) -> String {
        let Self { methods, code_bytes, time } = self;
        let milliseconds = time.as_secs_f64() * 1e3;
        let each = milliseconds * 1e3 / (*methods).max(1) as f64;
        format!(
            "{tier:9} {methods:6} methods {code_bytes:9} bytes of code {milliseconds:9.2} ms {each:8.1} us a method"
        )
    }
}

pub fn read(path: &Path) -> Result<Vec<Compilation>, Failure> {
    let bytes = cilica_metadata::read_file(path).map_err(|error| Failure::in_file(path, error))?;
    recording::read(&bytes).map_err(|error| Failure::in_file(path, error))
}

fn replay(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let mut path = None;
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return crate::cli::help::show("jit"),
            Value(value) if path.is_none() => path = Some(PathBuf::from(value)),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let path = path.ok_or_else(|| Failure::usage("name a recording, as in `cilica jit replay app.recording`"))?;
    let compilations = read(&path)?;

    let (mut baseline, mut optimized, mut differing) = (Tally::default(), Tally::default(), 0);
    for compilation in &compilations {
        match compile_again(&path, compilation) {
            Ok((code_bytes, time)) => {
                let is_baseline = matches!(compilation.request, Request::Baseline { .. });
                let tally = if is_baseline { &mut baseline } else { &mut optimized };
                tally.methods += 1;
                tally.code_bytes += code_bytes;
                tally.time += time;
            }
            Err(divergence) => {
                difference(&path, compilation, &divergence).report();
                differing += 1;
            }
        }
    }
    let total = compilations.len();
    if differing > 0 {
        return Err(Failure::in_file(&path, format!("{differing} of {total} compilations differ")));
    }
    let (baseline, optimized) = (baseline.line("baseline"), optimized.line("optimized"));
    crate::cli::print(&format!("{baseline}\n{optimized}\nAll {total} compilations gave identical bytes."))
}

/// Returns the size of the code and the time that it took.
fn compile_again(path: &Path, compilation: &Compilation) -> Result<(usize, Duration), Divergence> {
    let stop = |divergence| {
        difference(path, compilation, &divergence).report();
        std::process::exit(1)
    };
    match compilation.request {
        Request::Baseline { method, options } => {
            let (code, time) = Player::replay(compilation, &stop, |player| {
                cilica_jit_import::import(&player, method).map(|body| cilica_jit_baseline::compile(&body, options))
            })?;
            Ok((code.map_or(0, |code| code.code.len()), time))
        }
        Request::Optimized(request) => {
            let (code, time) =
                Player::replay(compilation, &stop, |player| cilica_jit_optimize::optimize(&player, &request))?;
            Ok((code.map_or(0, |code| code.code.len()), time))
        }
    }
}

fn difference(path: &Path, compilation: &Compilation, divergence: &Divergence) -> Failure {
    let tier = if matches!(compilation.request, Request::Baseline { .. }) { "baseline" } else { "optimized" };
    Failure::in_file(path, format!("{} ({tier}): {divergence}", compilation.method_name))
}
