//! What can go wrong, with managed exceptions as text that outlives their runtime.

use std::fmt;

use cilica_vm::{Fate, Mutator, Obj, Thrown};

/// The result of most of this crate's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call has failed.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// Managed code has thrown this. The runtime goes on.
    Exception(Box<Exception>),
    /// The runtime has ended, and runs no more code.
    Ended(Fate),
    /// No suitable .NET was found, or the application's files are wrong.
    Host(cilica_host::Error),
    /// The runtime or its application could not start.
    Start(String),
    /// A value, method or type is not what the call needs.
    Mismatch(String),
}

/// A managed exception.
#[derive(Clone, Debug)]
pub struct Exception {
    /// Such as `System.FormatException`.
    pub type_name: String,
    /// `Exception.Message`.
    pub message: String,
    /// `Exception.HResult`.
    pub result_code: i32,
    /// What `ToString` gives: both of those, inner exceptions and the stack trace.
    pub details: String,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exception(exception) => write!(out, "{}: {}", exception.type_name, exception.message),
            Self::Ended(fate) => write!(out, "the runtime {fate}"),
            Self::Host(error) => error.fmt(out),
            Self::Start(message) | Self::Mismatch(message) => out.write_str(message),
        }
    }
}

impl std::error::Error for Error {}

impl From<cilica_host::Error> for Error {
    fn from(error: cilica_host::Error) -> Self {
        Self::Host(error)
    }
}

/// Why work inside the runtime has failed.
pub enum Failed {
    Thrown(Thrown),
    Other(Error),
}

impl From<Thrown> for Failed {
    fn from(thrown: Thrown) -> Self {
        Self::Thrown(thrown)
    }
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Failed {
    #[cold]
    pub(crate) fn into_error(self, thread: &mut Mutator) -> Error {
        let exception = match self {
            Self::Thrown(thrown) => thread.catch(thrown),
            Self::Other(error) => return error,
        };
        if let Some(fate) = thread.runtime().fate() {
            return Error::Ended(fate);
        }
        let getter = thread.runtime().core_method("System.Exception", "get_Message", 0);
        let message = thread.call_virtual_for_object(getter, exception).unwrap_or_else(|thrown| {
            thread.catch(thrown);
            thread.root(cilica_vm::Null)
        });
        Error::Exception(Box::new(Exception {
            type_name: exception.obj(thread).ty().to_string(),
            message: message.get(thread).map(Obj::text).unwrap_or_default(),
            result_code: exception.obj(thread).get(thread.runtime().core_field_offset("System.Exception", "_HResult")),
            details: thread.describe_exception(exception),
        }))
    }
}
