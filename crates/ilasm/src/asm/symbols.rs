//! What goes into the PDB. Text with `.line` directives gives its own source positions; in any other, each
//! instruction stands at its place in the ILAsm file.

use std::collections::HashMap;

use cilica_metadata::pdb::{MethodSymbols, PdbId, SequencePoint, Span, Symbols};
use cilica_metadata::{Table, Token};

use super::lexer::Kind;
use super::{Assembler, Parsed};

const LAST_LINE: u32 = 0x1FFF_FFFF;
const LAST_COLUMN: u32 = 0xFFFE;

#[derive(Default)]
pub struct Positions {
    pub has_directives: bool,
    documents: HashMap<String, usize>,
    /// The file that `.line` last named.
    document: Option<String>,
    /// What `.line` has said of the next instruction.
    pending: Option<Option<Span>>,
    pub methods: Vec<(Token, MethodSymbols)>,
}

impl Assembler<'_> {
    /// `.line 3,4 : 1,10 'file'`, of which only the first number is needed.
    pub fn line_directive(&mut self) -> Parsed {
        self.advance();
        let lines = self.pair(LAST_LINE)?;
        let columns = if self.take(":") { self.pair(LAST_COLUMN)? } else { [1, 2] };
        if matches!(self.at.kind, Kind::Quoted | Kind::Text) && self.at.next().text != ":" {
            self.positions.document =
                Some(self.text()?).filter(|name| !name.is_empty()).or(self.positions.document.take());
        }
        self.positions.pending = Some((lines[0] != Span::HIDDEN_LINE).then_some(Span { lines, columns }));
        Ok(())
    }

    fn pair(&mut self, most: u32) -> Parsed<[u32; 2]> {
        let first = self.word32()?;
        Ok([first, if self.take(",") { self.word32()? } else { first }].map(|number| number.min(most)))
    }

    /// The position of the instruction that comes next.
    pub fn sequence_point(&mut self, offset: u32) -> Option<SequencePoint> {
        if !self.source.wants_pdb {
            return None;
        }
        let positions = &mut self.positions;
        let given = if positions.has_directives { Some(positions.pending.take()?) } else { None };
        let (path, line, column) = self.expansion.locate(self.at.start);
        let columns = [column, column + self.at.text.len()].map(|column| column.min(LAST_COLUMN as usize) as u32);
        let own_path = || std::path::absolute(path).unwrap_or(path.to_owned()).to_string_lossy().into_owned();
        let count = positions.documents.len();
        let document = *positions.documents.entry(positions.document.clone().unwrap_or_else(own_path)).or_insert(count);
        Some(SequencePoint { offset, document, span: given.unwrap_or(Some(Span { lines: [line as u32; 2], columns })) })
    }

    /// After the metadata has been arranged.
    pub fn pdb(&mut self, entry_point: Token) -> (PdbId, Vec<u8>) {
        let Positions { documents, methods, .. } = std::mem::take(&mut self.positions);
        let mut symbols = Symbols { documents: vec![String::new(); documents.len()], ..Symbols::default() };
        documents.into_iter().for_each(|(path, index)| symbols.documents[index] = path);
        symbols.methods.resize(self.metadata.rows(Table::MethodDef).len(), MethodSymbols::default());
        for (token, method) in methods {
            symbols.methods[self.metadata.final_token(token).row() as usize - 1] = method;
        }
        let hash = xxhash_rust::xxh3::xxh3_128(&symbols.write(&self.metadata, entry_point)).to_le_bytes();
        symbols.id = std::array::from_fn(|index| hash[index % hash.len()]);
        (symbols.id, symbols.write(&self.metadata, entry_point))
    }
}
