//! Why something could not be loaded, in the terms of the managed exception that reports it.

use std::fmt::{self, Display};

use crate::Module;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadErrorKind {
    TypeLoad,
    MissingMethod,
    MissingField,
    FileNotFound,
    FileLoad,
    BadImageFormat,
    /// An interface method has no implementation in a type.
    EntryPointNotFound,
    /// An interface method has several default implementations, none the most specific.
    AmbiguousImplementation,
    /// Code names something that loads, but cannot be used that way.
    InvalidOperation,
    InvalidProgram,
    NotSupported,
    /// A name is malformed.
    Argument,
    /// An assembly had to be bound, and [`crate::LoadHook::may_bind`] said no.
    WouldBind,
    /// Managed code that the [`crate::LoadHook`] ran has thrown. The runtime holds the exception.
    Thrown,
}

impl LoadErrorKind {
    /// The namespace and name of the exception's type.
    pub fn exception(self) -> (&'static str, &'static str) {
        match self {
            Self::TypeLoad => ("System", "TypeLoadException"),
            Self::MissingMethod => ("System", "MissingMethodException"),
            Self::MissingField => ("System", "MissingFieldException"),
            Self::FileNotFound => ("System.IO", "FileNotFoundException"),
            Self::FileLoad | Self::WouldBind | Self::Thrown => ("System.IO", "FileLoadException"),
            Self::BadImageFormat => ("System", "BadImageFormatException"),
            Self::EntryPointNotFound => ("System", "EntryPointNotFoundException"),
            Self::InvalidOperation => ("System", "InvalidOperationException"),
            Self::InvalidProgram => ("System", "InvalidProgramException"),
            Self::NotSupported => ("System", "NotSupportedException"),
            Self::Argument => ("System", "ArgumentException"),
            Self::AmbiguousImplementation => ("System.Runtime", "AmbiguousImplementationException"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: LoadErrorKind,
    message: String,
    subject: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadError(Box<Details>);

pub type Result<T> = std::result::Result<T, LoadError>;

impl LoadError {
    #[cold]
    pub fn new(kind: LoadErrorKind, message: impl Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), subject: None }))
    }

    pub fn kind(&self) -> LoadErrorKind {
        self.0.kind
    }

    /// The exception's `Message`.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The exception's `TypeName` or `FileName`, if it has one.
    pub fn subject(&self) -> Option<&str> {
        self.0.subject.as_deref()
    }

    pub(crate) fn about(mut self, subject: impl Display) -> Self {
        self.0.subject = Some(subject.to_string());
        self
    }

    /// For a file that the user has named, of which the message may give only the assembly's name.
    #[cold]
    pub(crate) fn naming(mut self, file: &std::path::Path) -> Self {
        let file = file.display().to_string();
        if !self.0.message.contains(&file) {
            self.0.message = format!("{file}: {}", self.0.message);
        }
        self
    }

    /// `reason` continues the sentence, as in " because it is too large"; it may be empty.
    #[cold]
    pub fn type_load(name: impl Display, module: Module, reason: impl Display) -> Self {
        let message = format!("Could not load type '{name}' from assembly '{}'{reason}.", module.assembly_name());
        Self::new(LoadErrorKind::TypeLoad, message).about(name)
    }

    #[cold]
    pub fn file(kind: LoadErrorKind, name: impl Display, reason: impl Display) -> Self {
        Self::new(kind, format!("Could not load file or assembly '{name}'. {reason}")).about(name)
    }

    #[cold]
    pub fn file_not_found(name: impl Display) -> Self {
        Self::file(LoadErrorKind::FileNotFound, name, "The system cannot find the file specified.\n")
    }

    #[cold]
    pub fn bad_image(module: Module, cause: impl Display) -> Self {
        let file = module.path().map_or_else(|| module.name().to_owned(), |path| path.display().to_string());
        Self::new(LoadErrorKind::BadImageFormat, format!("Bad IL format in '{file}': {cause}.")).about(file)
    }
}

impl Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message().trim_end())
    }
}

impl std::error::Error for LoadError {}

/// Names the file that a metadata error was found in.
pub trait InModule<T> {
    fn in_module(self, module: Module) -> Result<T>;
}

impl<T> InModule<T> for cilica_metadata::Result<T> {
    #[inline]
    fn in_module(self, module: Module) -> Result<T> {
        self.map_err(|cause| LoadError::bad_image(module, cause))
    }
}
