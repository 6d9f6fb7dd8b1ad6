//! `cilica jit replay`: compiles a recording again, with no runtime, and wants the same bytes.

use crate::cli::Failure;
use cilica_jit_api::recording::{Compilation, Divergence, Player, Request};
use lexopt::prelude::*;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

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

pub fn replay(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let mut path = None;
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return crate::cli::help::show("jit"),
            Value(value) if path.is_none() => path = Some(PathBuf::from(value)),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let path = path.ok_or_else(|| Failure::usage("name a recording, as in `cilica jit replay app.recording`"))?;
    let compilations = super::read(&path)?;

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
