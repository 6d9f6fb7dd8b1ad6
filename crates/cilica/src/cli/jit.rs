//! `cilica jit record` and `cilica jit replay`: the compilers' test rig.

use crate::cli::Failure;
use cilica_jit_api::recording::{self, Compilation, Divergence, Player, Request, Writer};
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
    let mut output = None;
    let program = loop {
        match parser.next()? {
            Some(Short('o') | Long("output")) => output = Some(PathBuf::from(parser.value()?)),
            Some(Short('h') | Long("help")) => return crate::cli::help::show("jit"),
            Some(Value(program)) => break Some(PathBuf::from(program)),
            Some(option) => return Err(option.unexpected().into()),
            None => break None,
        }
    };
    let (Some(output), Some(program)) = (output, program) else {
        return Err(Failure::usage("name a file and a program, as in `cilica jit record -o app.recording app.dll`"));
    };
    // A mistyped program must not cost the user an earlier recording.
    let app = crate::cli::run::resolve(&program, &Default::default())?;
    let writer = File::create(&output).and_then(Writer::new).map_err(|error| Failure::in_file(&output, error))?;
    let inspection = cilica_corelib::Inspection { recording: Some(writer), ..Default::default() };
    crate::cli::run::run(cilica::Builder::from(app).arguments(parser.raw_args()?), inspection)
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
