//! What a delta must satisfy: it names only what exists, and leaves alone what running code rests on.

use super::{Change, Update};
use crate::flags::{access, field, method, type_def};
use crate::schema::Column;
use crate::signature::{MethodHeader, kind};
use crate::writer::Row;
use crate::{Blob, Error, Metadata, MethodBody, Result, Table, Token};

/// The column that says what a type derives from, or what a member's signature is.
pub(super) fn defining_column(table: Table) -> Option<usize> {
    match table {
        Table::TypeDef => Some(3),
        Table::Field => Some(2),
        Table::MethodDef => Some(4),
        _ => None,
    }
}

impl Update<'_> {
    pub(super) fn check(&self, current: &Metadata<'_>) -> Result<()> {
        let mut row_counts = Table::ALL.map(|table| current.row_count(table));
        self.changes.iter().for_each(|it| row_counts[it.table as usize] = row_counts[it.table as usize].max(it.row));
        for change in &self.changes {
            let mut cells = change.table.columns().iter().zip(change.cells);
            if !cells.all(|(&column, cell)| self.is_in_range(current, &row_counts, column, cell)) {
                return Err(Error::BadEdit(change.token(), "names a row or a heap entry that does not exist"));
            }
            if !self.has_its_code(change) {
                return Err(Error::BadEdit(change.token(), "has IL or data that is damaged or missing"));
            }
            if change.replaces.is_some_and(|old| !self.is_compatible(current, change, &old)) {
                return Err(Error::BadEdit(change.token(), "changes in a way that a running program cannot follow"));
            }
        }
        Ok(())
    }

    fn is_in_range(&self, current: &Metadata<'_>, row_counts: &[u32; Table::COUNT], column: Column, cell: u32) -> bool {
        let exists = |token: Token| token.table().is_some_and(|table| token.row() <= row_counts[table as usize]);
        match column {
            Column::U16 | Column::U32 | Column::Guid => true,
            Column::String => (cell as usize) < current.heaps().strings.len() + self.heaps.strings.len(),
            Column::Blob => self.blob(current, cell).is_some(),
            Column::Index(table) => cell <= row_counts[table as usize],
            Column::Coded(coded) => cell == 0 || exists(coded.decode(cell)),
        }
    }

    fn blob<'b>(&'b self, current: &Metadata<'b>, index: u32) -> Option<&'b [u8]> {
        let old = current.heaps().blobs;
        let rest = match (index as usize).checked_sub(old.len()) {
            Some(offset) => self.heaps.blobs.get(offset..)?,
            None => &old[index as usize..],
        };
        Blob::new(rest).counted_bytes().ok()
    }

    fn has_its_code(&self, change: &Change) -> bool {
        let address = change.cells[0];
        let code = self.code.get(address as usize..);
        match change.table {
            Table::MethodDef if address == 0 => change.replaces.is_none_or(|old| old[0] == 0),
            Table::MethodDef => code.is_some_and(|code| MethodBody::parse(code, address).is_ok()),
            Table::FieldRva => address != 0 && code.is_some(),
            _ => true,
        }
    }

    fn is_compatible(&self, current: &Metadata<'_>, change: &Change, old: &Row) -> bool {
        let keeps = |column: usize, mask: u32| (old[column] ^ change.cells[column]) & mask == 0;
        let keeps_signature = |column: usize| {
            let outline = |index| outline_of(self.blob(current, index)?).ok();
            outline(old[column]) == outline(change.cells[column])
        };
        match change.table {
            Table::TypeDef => keeps(0, type_def::INTERFACE | type_def::LAYOUT_MASK),
            Table::Field => keeps(0, (field::STATIC | field::LITERAL | field::HAS_RVA).into()) && keeps_signature(2),
            Table::MethodDef => {
                let free = access::MASK | method::HAS_SECURITY | method::SPECIAL_NAME | method::HIDE_BY_SIG;
                keeps(2, (!free).into()) && keeps_signature(4)
            }
            Table::Param | Table::Property | Table::Event | Table::CustomAttribute => true,
            Table::Constant | Table::FieldMarshal | Table::DeclSecurity | Table::MethodSemantics => true,
            _ => false,
        }
    }
}

/// A signature without its tokens, which each delta makes anew, and without the insides of constructed types.
fn outline_of(signature: &[u8]) -> Result<(Option<MethodHeader>, Vec<u8>)> {
    let mut blob = Blob::new(signature);
    let header = match signature.first() {
        Some(&kind::FIELD) => blob.field_header().map(|()| None)?,
        _ => Some(blob.method_header()?),
    };
    let codes = (0..=header.map_or(0, |header| header.param_count)).map(|_| Ok(blob.skip_type()?[0]));
    Ok((header, codes.collect::<Result<_>>()?))
}
