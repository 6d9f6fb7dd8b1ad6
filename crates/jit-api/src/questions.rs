//! Declares a trait of questions together with a wrapper that sees each one, for record and replay.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Stands between a compiler and the runtime `R`, which need not exist.
pub trait Interceptor<R: ?Sized> {
    fn ask<A: Serialize + DeserializeOwned>(
        &self,
        question: &'static str,
        arguments: &impl Serialize,
        forward: impl FnOnce(&R) -> A,
    ) -> A;
}

/// Implements the question traits through an [`Interceptor`].
pub struct Intercepted<I>(pub I);

macro_rules! questions {
    ($(#[$doc:meta])* pub trait $name:ident {
        $($(#[$question_doc:meta])* fn $question:ident(&self $(, $argument:ident: $type:ty)* $(,)?) -> $answer:ty;)*
    }) => {
        $(#[$doc])*
        pub trait $name {
            $($(#[$question_doc])* fn $question(&self $(, $argument: $type)*) -> $answer;)*
        }

        impl<'a, I: $crate::Interceptor<dyn $name + 'a>> $name for &'a $crate::Intercepted<I> {
            $(fn $question(&self $(, $argument: $type)*) -> $answer {
                self.0.ask(stringify!($question), &($(&$argument,)*), |runtime| runtime.$question($($argument),*))
            })*
        }
    };
}
pub(crate) use questions;
