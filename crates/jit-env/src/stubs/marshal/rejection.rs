//! Why something cannot be marshalled. Programs can read the messages, so they are stock .NET's.

use cilica_types::{LoadError, Type};

pub(super) const MARSHAL_DIRECTIVE: &str = "System.Runtime.InteropServices.MarshalDirectiveException";
pub(super) const TYPE_LOAD: &str = "System.TypeLoadException";

#[derive(Debug)]
pub enum MarshalError {
    Load(LoadError),
    Refused {
        /// The full name of a CoreLib class.
        exception: &'static str,
        message: String,
    },
}

impl From<LoadError> for MarshalError {
    fn from(error: LoadError) -> Self {
        Self::Load(error)
    }
}

impl MarshalError {
    #[cold]
    pub(super) fn new(exception: &'static str, message: impl Into<String>) -> Self {
        Self::Refused { exception, message: message.into() }
    }

    pub(super) fn directive(message: &str) -> Self {
        Self::new(MARSHAL_DIRECTIVE, message)
    }

    pub(super) fn incompatible_signature() -> Self {
        Self::directive("Method's type signature is not PInvoke compatible.")
    }

    /// `position` is zero for the result.
    pub(super) fn at(position: usize, reason: &str) -> Self {
        let place = if position == 0 { "return value".to_owned() } else { format!("parameter #{position}") };
        Self::directive(&format!("Cannot marshal '{place}': {reason}"))
    }

    /// For `Marshal.SizeOf` and `OffsetOf`.
    pub(super) fn no_layout(ty: Type) -> Self {
        let message = format!(
            "Type '{ty}' cannot be marshaled as an unmanaged structure; no meaningful size or offset can be computed."
        );
        Self::new("System.ArgumentException", message)
    }
}

/// A type and its `MarshalAs` have no marshaler.
pub(super) enum Rejection {
    /// The caller adds which parameter or field it is.
    Because(String),
    Whole(MarshalError),
}

impl<E: Into<MarshalError>> From<E> for Rejection {
    fn from(error: E) -> Self {
        Self::Whole(error.into())
    }
}

pub(super) fn because<T>(reason: &str) -> Result<T, Rejection> {
    Err(Rejection::Because(reason.to_owned()))
}

pub(super) const MISMATCH: &str = "Invalid managed/unmanaged type combination.";

pub(super) fn mismatch<T>(rule: &str) -> Result<T, Rejection> {
    because(&format!("{} ({rule}).", MISMATCH.trim_end_matches('.')))
}

pub(super) fn unpaired<T>(managed: &str, native: &str) -> Result<T, Rejection> {
    mismatch(&format!("{managed} must be paired with {native}"))
}

pub(super) fn short_name(ty: Type) -> String {
    if ty.namespace().is_empty() { ty.name().to_owned() } else { format!("{}.{}", ty.namespace(), ty.name()) }
}
