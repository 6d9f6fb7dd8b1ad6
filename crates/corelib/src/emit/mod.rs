//! `AssemblyBuilder` and `TypeBuilder`. CoreLib checks its arguments and encodes signatures and IL; these
//! calls add the rows to the dynamic module.

pub(crate) mod attributes;
pub(crate) mod definitions;
pub(crate) mod references;

use cilica_metadata::Token;
use cilica_vm::{Argument, Arguments, Mutator};

use crate::arguments::WideText;

struct TokenArgument(Token);

impl Argument for TokenArgument {
    fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
        Self(Token(arguments.word() as u32))
    }
}

/// Null reads as empty.
struct Name(String);

impl Argument for Name {
    fn read(arguments: &mut Arguments<'_>, thread: &Mutator) -> Self {
        Self(WideText::read(arguments, thread).text().unwrap_or_default())
    }
}

impl Name {
    /// The namespace and the name of a type.
    fn split(&self) -> (&str, &str) {
        match self.0.rfind('.') {
            // In `A..B`, the second dot belongs to the name.
            Some(dot) if self.0[..dot].ends_with('.') => (&self.0[..dot - 1], &self.0[dot..]),
            Some(dot @ 1..) => (&self.0[..dot], &self.0[dot + 1..]),
            _ => ("", &self.0),
        }
    }
}
