//! What was wrong with a file, and where.

use std::fmt;

use crate::Token;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NotPortableExecutable,
    /// A PE file with no CLI header.
    NotManaged,
    /// The named part runs past the end of what holds it.
    Truncated(&'static str),
    /// The named part has a value that the standard does not allow.
    Invalid(&'static str),
    BadToken(Token),
    BadRva(u32),
    /// A row of a delta, and what is wrong with it.
    BadEdit(Token, &'static str),
    BadOpcode {
        offset: u32,
        code: u16,
    },
    TruncatedInstruction {
        offset: u32,
    },
}

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotPortableExecutable => write!(f, "not a .NET assembly: it has no valid PE header"),
            Self::NotManaged => write!(f, "not a .NET assembly: it is a native PE file with no CLI header"),
            Self::Truncated(part) => write!(f, "the {part} is truncated"),
            Self::Invalid(part) => write!(f, "invalid {part}"),
            Self::BadToken(token) => write!(f, "token {token} does not name a row of the expected table"),
            Self::BadRva(rva) => write!(f, "address {rva:#x} is in no section of the file, which may be truncated"),
            Self::BadEdit(token, problem) => write!(f, "token {token} of the delta {problem}"),
            Self::BadOpcode { offset, code } => write!(f, "unknown opcode {code:#04x} at IL_{offset:04x}"),
            Self::TruncatedInstruction { offset } => {
                write!(f, "the instruction at IL_{offset:04x} runs past the end of the method")
            }
        }
    }
}

impl std::error::Error for Error {}
