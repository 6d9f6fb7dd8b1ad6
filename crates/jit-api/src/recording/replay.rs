//! Answers a compiler's questions from a recording, and compares what it makes.

use std::cell::Cell;
use std::convert::Infallible;
use std::fmt::{self, Display, Formatter};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Compilation, encode};
use crate::{Intercepted, Interceptor};

/// How a replayed compilation differs from the recorded one. Questions count from one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Divergence {
    /// Either name is absent if that side had no more questions.
    Question {
        number: usize,
        asked: Option<&'static str>,
        recorded: Option<String>,
    },
    Arguments {
        number: usize,
        question: &'static str,
    },
    UnreadableAnswer {
        number: usize,
        question: &'static str,
    },
    /// At this byte of the encoded output, which starts with the machine code.
    Output {
        offset: usize,
    },
}

impl Display for Divergence {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Question { number, asked, recorded } => {
                let (asked, recorded) = (asked.unwrap_or("none"), recorded.as_deref().unwrap_or("none"));
                write!(f, "question {number} is {asked}, but the recording has {recorded}")
            }
            Self::Arguments { number, question } => write!(f, "question {number} ({question}) has other arguments"),
            Self::UnreadableAnswer { number, question } => {
                write!(f, "the answer to question {number} ({question}) cannot be read")
            }
            Self::Output { offset } => write!(f, "the output differs from byte {offset} on"),
        }
    }
}

/// A reference to `Intercepted<Player>` stands in for the runtime.
pub struct Player<'a> {
    compilation: &'a Compilation,
    asked: Cell<usize>,
    answering: Cell<Duration>,
    stop: &'a dyn Fn(Divergence) -> Infallible,
}

impl<'a> Player<'a> {
    /// Runs `compile`, and returns its output with the time that it took, less that of reading the
    /// answers. A compiler cannot go on from a question that has no answer, so that calls `stop`.
    pub fn replay<T: Serialize>(
        compilation: &'a Compilation,
        stop: &'a dyn Fn(Divergence) -> Infallible,
        compile: impl FnOnce(&Intercepted<Self>) -> T,
    ) -> Result<(T, Duration), Divergence> {
        let player = Intercepted(Self { compilation, asked: Cell::new(0), answering: Cell::default(), stop });
        let start = Instant::now();
        let output = compile(&player);
        let time = start.elapsed().saturating_sub(player.0.answering.get());

        let asked = player.0.asked.get();
        if let Some(next) = compilation.questions.get(asked) {
            return Err(Divergence::Question { number: asked + 1, asked: None, recorded: Some(next.name.clone()) });
        }
        let bytes = encode(&output);
        if bytes != compilation.output {
            let offset = bytes.iter().zip(&compilation.output).take_while(|(new, old)| new == old).count();
            return Err(Divergence::Output { offset });
        }
        Ok((output, time))
    }

    fn answer<A: DeserializeOwned>(&self, question: &'static str, arguments: &[u8]) -> Result<A, Divergence> {
        let recorded = self.compilation.questions.get(self.asked.get());
        let number = self.asked.get() + 1;
        self.asked.set(number);
        let Some(recorded) = recorded.filter(|recorded| recorded.name == question) else {
            let recorded = recorded.map(|recorded| recorded.name.clone());
            return Err(Divergence::Question { number, asked: Some(question), recorded });
        };
        if recorded.arguments != arguments {
            return Err(Divergence::Arguments { number, question });
        }
        postcard::from_bytes(&recorded.answer).map_err(|_| Divergence::UnreadableAnswer { number, question })
    }
}

impl<R: ?Sized> Interceptor<R> for Player<'_> {
    fn ask<A: Serialize + DeserializeOwned>(
        &self,
        question: &'static str,
        arguments: &impl Serialize,
        _: impl FnOnce(&R) -> A,
    ) -> A {
        let start = Instant::now();
        let answer =
            self.answer(question, &encode(arguments)).unwrap_or_else(|divergence| match (self.stop)(divergence) {});
        self.answering.set(self.answering.get() + start.elapsed());
        answer
    }
}
