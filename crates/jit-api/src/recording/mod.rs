//! Recordings of compilations: each one's request, every question with its answer, and the output.
//! A compilation is a pure function of these, so it can be replayed with no runtime and no assemblies.

mod archive;
mod file;
mod replay;

use std::cell::RefCell;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::baseline_code::BaselineOptions;
use crate::optimized_code::OptimizeRequest;
use crate::{Facts, Intercepted, Interceptor, MethodId, Observations};

pub use archive::{Archive, Consultation};
pub use file::{HEADER_BYTES, ReadError, Writer, read, read_compilations, read_each};
pub use replay::{Divergence, Player};

/// Raise this when a question, or a type that crosses the interface, changes.
pub const INTERFACE_VERSION: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Import the method and compile that. The output is a `Result<BaselineCode, CompileError>`.
    Baseline { method: MethodId, options: BaselineOptions },
    /// The output is a `Result<OptimizedCode, CompileError>`.
    Optimized(OptimizeRequest),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compilation {
    /// For messages.
    pub method_name: String,
    pub request: Request,
    questions: Vec<Question>,
    output: Vec<u8>,
}

impl Compilation {
    /// What the compiler gave, of the type that the request names.
    pub fn output<T: DeserializeOwned>(&self) -> Option<T> {
        postcard::from_bytes(&self.output).ok()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Question {
    name: String,
    arguments: Vec<u8>,
    answer: Vec<u8>,
}

/// The questions of one compilation, in order.
#[derive(Default)]
pub struct Transcript(RefCell<Vec<Question>>);

impl Transcript {
    /// Runs `compile` on the facts, noting each question.
    pub fn with_facts<T>(&self, facts: &dyn Facts, compile: impl FnOnce(&dyn Facts) -> T) -> T {
        compile(&&Intercepted(Recorder::<dyn Facts> { runtime: facts, transcript: self }))
    }

    pub fn with_observations<T>(&self, runtime: &dyn Observations, compile: impl FnOnce(&dyn Observations) -> T) -> T {
        compile(&&Intercepted(Recorder::<dyn Observations> { runtime, transcript: self }))
    }

    pub fn finish(self, method_name: String, request: Request, output: &impl Serialize) -> Compilation {
        Compilation { method_name, request, questions: self.0.into_inner(), output: encode(output) }
    }
}

struct Recorder<'a, R: ?Sized> {
    runtime: &'a R,
    transcript: &'a Transcript,
}

impl<R: ?Sized> Interceptor<R> for Recorder<'_, R> {
    fn ask<A: Serialize + DeserializeOwned>(
        &self,
        question: &'static str,
        arguments: &impl Serialize,
        forward: impl FnOnce(&R) -> A,
    ) -> A {
        let answer = forward(self.runtime);
        let question = Question { name: question.to_owned(), arguments: encode(arguments), answer: encode(&answer) };
        self.transcript.0.borrow_mut().push(question);
        answer
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("the interface's types are plain data")
}

#[cfg(test)]
mod tests;
