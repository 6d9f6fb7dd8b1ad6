//! What one build makes of each compilation of a recording.

use std::convert::Infallible;
use std::sync::mpsc;

use cilica_abi::convention::Target;
use cilica_jit_api::CompileError;
use cilica_jit_api::baseline_code::BaselineCode;
use cilica_jit_api::optimized_code::OptimizedCode;
use cilica_jit_api::recording::{Archive, Compilation, Request};
use serde::{Deserialize, Serialize};

const STACK_BYTES: usize = 16 << 20;

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// Data follows the instructions.
    Code {
        target: Target,
        bytes: Vec<u8>,
        instruction_bytes: usize,
    },
    Declined,
    /// The name of a question that the recording cannot answer.
    Missing(String),
}

fn of_baseline(result: Result<BaselineCode, CompileError>) -> Outcome {
    result.map_or(Outcome::Declined, |code| Outcome::Code {
        target: code.target,
        instruction_bytes: code.code.len(),
        bytes: code.code,
    })
}

fn of_optimized(result: Result<OptimizedCode, CompileError>) -> Outcome {
    result.map_or(Outcome::Declined, |code| Outcome::Code {
        target: code.target,
        instruction_bytes: code.instruction_bytes as usize,
        bytes: code.code,
    })
}

/// Those of the build that made the recording.
pub fn recorded(compilations: &[Compilation]) -> Option<Vec<Outcome>> {
    let outcome = |compilation: &Compilation| match compilation.request {
        Request::Baseline { .. } => compilation.output().map(of_baseline),
        Request::Optimized(_) => compilation.output().map(of_optimized),
    };
    compilations.iter().map(outcome).collect()
}

/// Those of this build. A compiler cannot be unwound, so a thread that misses an answer is left asleep, and
/// another goes on with the next compilation.
pub fn compile(compilations: &'static [Compilation]) -> std::io::Result<Vec<Outcome>> {
    let archive = &*Box::leak(Box::new(Archive::new(compilations)));
    let mut outcomes = Vec::with_capacity(compilations.len());
    while outcomes.len() < compilations.len() {
        let (first, (sender, receiver)) = (outcomes.len(), mpsc::channel());
        cilica_vm::spawn_detached(std::thread::Builder::new().stack_size(STACK_BYTES), move || {
            let missing = |question: &str| -> Infallible {
                let _ = sender.send(Outcome::Missing(question.to_owned()));
                loop {
                    std::thread::park();
                }
            };
            for (number, compilation) in compilations.iter().enumerate().skip(first) {
                let runtime = &archive.consult(number, &missing);
                let _ = sender.send(match compilation.request {
                    Request::Baseline { method, options } => of_baseline(
                        cilica_jit_import::import(&runtime, method)
                            .map(|body| cilica_jit_baseline::compile(&body, options)),
                    ),
                    Request::Optimized(request) => of_optimized(cilica_jit_optimize::optimize(&runtime, &request)),
                });
            }
        })?;
        for outcome in receiver {
            let is_last = matches!(outcome, Outcome::Missing(_));
            outcomes.push(outcome);
            if is_last {
                break;
            }
        }
    }
    Ok(outcomes)
}

/// For another build to read.
pub fn encode(outcomes: &[Outcome]) -> Vec<u8> {
    postcard::to_allocvec(outcomes).expect("outcomes are plain data")
}

pub fn decode(bytes: &[u8]) -> Option<Vec<Outcome>> {
    postcard::from_bytes(bytes).ok()
}
