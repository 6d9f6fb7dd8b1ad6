//! Reads ECMA-335 assemblies in place: the PE container, the metadata tables and heaps, signatures,
//! method bodies and custom attributes.
//!
//! Opening a file reads only its headers. Damage is found when the damaged part is used, and is an
//! [`Error`], never a panic. Column accessors cannot fail, so a bad heap index reads as a name that
//! matches nothing or as an empty blob, and a bad coded index as a token that no table has.

#![forbid(unsafe_code)]

pub mod attribute;
mod blob;
mod body;
pub mod edit;
mod error;
mod file;
pub mod flags;
mod image;
mod instruction;
mod lookup;
mod metadata;
mod opcode;
pub mod pdb;
pub mod rows;
pub mod schema;
pub mod signature;
mod token;
mod wildcards;
pub mod writer;

pub use blob::{Blob, write_compressed, write_compressed_signed};
pub use body::{Clause, ClauseKind, MethodBody};
pub use error::{Error, Result};
pub use file::read_file;
pub use image::{CliHeader, DebugEntry, Image};
pub use instruction::{Instruction, Instructions, Operand, SwitchTargets};
pub use lookup::OwnedRows;
pub use metadata::{Heaps, Metadata, UserString};
pub use opcode::{Flow, Opcode, OperandKind};
pub use schema::{CodedIndex, Table};
pub use signature::ElementType;
pub use token::Token;
pub use wildcards::{matches_type_name, matches_wildcards};
