//! Portable PDBs: the source positions and local names of an assembly's methods.

mod find;
mod naming;
mod read;
mod write;

pub use naming::{Imports, LocalVariable, Naming, Scope, StateMachine};

use crate::Token;

/// The numbers of the PDB's own tables.
const DOCUMENTS: usize = 0x30;
const METHODS: usize = 0x31;
const SCOPES: usize = 0x32;
const VARIABLES: usize = 0x33;
const CONSTANTS: usize = 0x34;
const IMPORT_SCOPES: usize = 0x35;
const STATE_MACHINES: usize = 0x36;
const CUSTOM_INFORMATION: usize = 0x37;

/// A GUID and a stamp, which the assembly's debug directory repeats.
pub type PdbId = [u8; 20];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Symbols {
    pub id: PdbId,
    /// The paths of the source files.
    pub documents: Vec<String>,
    /// In the order of the MethodDef table.
    pub methods: Vec<MethodSymbols>,
    /// Read, but not written.
    pub naming: Naming,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MethodSymbols {
    /// In the order of their offsets, no two at one.
    pub points: Vec<SequencePoint>,
    /// Names by slot.
    pub locals: Vec<(u16, String)>,
    /// The row of the locals' StandAloneSig, or zero.
    pub local_signature: u32,
    /// How far the locals' scopes reach.
    pub code_size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SequencePoint {
    pub offset: u32,
    /// An index into [`Symbols::documents`].
    pub document: usize,
    /// `None` for code that belongs to no source.
    pub span: Option<Span>,
}

/// Each is the first and the last; the last column lies after the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub lines: [u32; 2],
    pub columns: [u32; 2],
}

impl Span {
    /// The line that marks a hidden point wherever lines are written out.
    pub const HIDDEN_LINE: u32 = 0xFE_EFEE;
}

impl Symbols {
    pub fn of(&self, method: Token) -> Option<&MethodSymbols> {
        self.methods.get(method.row().checked_sub(1)? as usize).filter(|_| method.is(crate::Table::MethodDef))
    }

    /// The file and line of the last statement that starts at or before an offset.
    pub fn line_of(&self, method: Token, offset: u32) -> Option<(&str, u32)> {
        let point = self.of(method)?.points.iter().rfind(|point| point.offset <= offset && point.span.is_some())?;
        Some((self.documents.get(point.document)?, point.span?.lines[0]))
    }
}
