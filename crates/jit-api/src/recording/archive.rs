//! Answers a changed compiler from a recording, which may ask other questions, and in another order.

use std::collections::HashMap;
use std::convert::Infallible;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Compilation, Question, encode};
use crate::{Intercepted, Interceptor};

/// By question and arguments: the answers in the order that they were given, each with its compilation's number.
type Answers<'a> = HashMap<(&'a str, &'a [u8]), Vec<(usize, &'a [u8])>>;

/// All the answers of a recording.
pub struct Archive<'a>(Answers<'a>);

/// A reference to `Intercepted<Consultation>` stands in for the runtime.
pub struct Consultation<'a> {
    archive: &'a Archive<'a>,
    compilation: usize,
    /// How often each question has been asked, since its answer may have changed during the compilation.
    asked: std::cell::RefCell<HashMap<(&'static str, Vec<u8>), usize>>,
    missing: &'a dyn Fn(&'static str) -> Infallible,
}

impl<'a> Archive<'a> {
    pub fn new(compilations: &'a [Compilation]) -> Self {
        let mut answers = Answers::new();
        for (number, compilation) in compilations.iter().enumerate() {
            for Question { name, arguments, answer } in &compilation.questions {
                answers.entry((name, arguments)).or_default().push((number, answer));
            }
        }
        Self(answers)
    }

    /// A compiler cannot go on from a question that has no answer, so that calls `missing` with its name.
    pub fn consult(
        &'a self,
        compilation: usize,
        missing: &'a dyn Fn(&'static str) -> Infallible,
    ) -> Intercepted<Consultation<'a>> {
        Intercepted(Consultation { archive: self, compilation, asked: Default::default(), missing })
    }
}

impl Consultation<'_> {
    /// The compilation's own, or else the latest before it, or else the first after it.
    fn answer<A: DeserializeOwned>(&self, question: &'static str, arguments: Vec<u8>) -> Option<A> {
        let mut asked = self.asked.borrow_mut();
        let times = *asked.entry((question, arguments.clone())).and_modify(|times| *times += 1).or_default();
        let answers = self.archive.0.get(&(question, &arguments[..]))?;
        let [start, end] =
            [0, 1].map(|beyond| answers.partition_point(|&(number, _)| number < self.compilation + beyond));
        postcard::from_bytes(answers[(start + times).min(end.saturating_sub(1))].1).ok()
    }
}

impl<R: ?Sized> Interceptor<R> for Consultation<'_> {
    fn ask<A: Serialize + DeserializeOwned>(
        &self,
        question: &'static str,
        arguments: &impl Serialize,
        _: impl FnOnce(&R) -> A,
    ) -> A {
        self.answer(question, encode(arguments)).unwrap_or_else(|| match (self.missing)(question) {})
    }
}
