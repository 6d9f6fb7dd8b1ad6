//! Reads a delta. Its `EditMap` table gives the token of each of its rows, and its `EditLog` the owner of each new member.

use foldhash::{HashMap, HashMapExt};

use super::{CODE_ALIGNMENT, Merged, cells_of, without_padding};
use crate::writer::{RUNS, Row};
use crate::{Error, Heaps, Metadata, Result, Table, Token};

/// By the operation's code in the log, from one: the table of a new member, and that of the row which the log names first.
const ADDITIONS: [(Table, Table); 5] = [
    (Table::MethodDef, Table::TypeDef),
    (Table::Field, Table::TypeDef),
    (Table::Param, Table::MethodDef),
    (Table::Property, Table::PropertyMap),
    (Table::Event, Table::EventMap),
];

/// One row, as it will be stored.
pub struct Change {
    pub table: Table,
    pub row: u32,
    pub cells: Row,
    /// `None` if the row is new.
    pub replaces: Option<Row>,
    /// Of a new member: the row of its TypeDef or, for a parameter, of its MethodDef.
    pub owner: u32,
}

impl Change {
    pub fn token(&self) -> Token {
        Token::new(self.table, self.row)
    }
}

/// A delta that fits the metadata which it was read against.
pub struct Update<'a> {
    /// In the order of their tokens.
    pub changes: Vec<Change>,
    /// Method bodies and the data of fields.
    pub code: &'a [u8],
    pub code_address: u32,
    /// What follows the heaps.
    pub(super) heaps: Heaps<'a>,
    pub(super) edit_id: [u8; 16],
}

impl<'a> Update<'a> {
    pub fn read(merged: &Merged, delta: &'a [u8], code: &'a [u8]) -> Result<Self> {
        let (delta, current) = (Metadata::parse(delta)?, merged.view());
        let module = delta.module(1).map_err(|_| Error::Invalid("delta: it names no module"))?;
        if module.generation() == 0 {
            return Err(Error::Invalid("delta: it is the metadata of a whole module"));
        }
        if module.mvid() != merged.mvid {
            return Err(Error::Invalid("delta: it was made for another build of the assembly"));
        }
        if module.edit_base_id() != merged.edit_id {
            return Err(Error::Invalid("delta: it does not follow the last one that was applied"));
        }
        if code.len() + 2 * CODE_ALIGNMENT > (u32::MAX - merged.next_address) as usize {
            return Err(Error::Invalid("delta: the IL of all deltas exceeds 2 GB"));
        }
        let mut update = Self {
            changes: read_rows(&delta, &current)?,
            code,
            code_address: merged.next_address,
            heaps: Heaps { strings: without_padding(delta.heaps().strings), ..*delta.heaps() },
            edit_id: module.edit_id(),
        };
        update.find_owners(&delta, &current)?;
        update.check(&current)?;
        update.blank_restatements(&current)?;
        update.changes.iter_mut().for_each(|change| change.settle(&current, merged.next_address));
        Ok(update)
    }

    fn find_owners(&mut self, delta: &Metadata<'_>, current: &Metadata<'_>) -> Result<()> {
        let mut parents = HashMap::new();
        for (addition, member) in delta.edit_logs().zip(delta.edit_logs().skip(1)) {
            let (parent, member) = (Token(addition.edited()), Token(member.edited()));
            match ADDITIONS.get(addition.operation().wrapping_sub(1) as usize) {
                Some(&(members, owners)) if member.is(members) && parent.is(owners) => {
                    _ = parents.insert(member, parent)
                }
                None if addition.operation() == 0 => {}
                _ => return Err(Error::Invalid("delta: its log of edits is damaged")),
            }
        }
        for index in 0..self.changes.len() {
            let change = &self.changes[index];
            if change.replaces.is_none() && change.table.owner_table().is_some() {
                let parent = parents.get(&change.token());
                let owner = parent.and_then(|&parent| {
                    let cells = self.cells(current, parent)?;
                    Some(if parent.is(Table::TypeDef) || parent.is(Table::MethodDef) { parent.row() } else { cells[0] })
                });
                self.changes[index].owner = owner.ok_or(Error::Invalid("delta: a new member has no owner"))?;
            }
        }
        Ok(())
    }

    /// With a type whose attributes change, the compiler says again where it is nested and what it implements.
    fn blank_restatements(&mut self, current: &Metadata<'_>) -> Result<()> {
        let mut restated = HashMap::new();
        for change in &mut self.changes {
            let ty = Token::new(Table::TypeDef, change.cells[0]);
            if matches!(change.table, Table::InterfaceImpl | Table::NestedClass) && current.contains(ty) {
                if change.table == Table::InterfaceImpl {
                    *restated.entry(ty).or_insert(0) += 1;
                }
                change.cells = Row::default();
            }
        }
        let changed = restated.into_iter().filter(|&(ty, count)| current.interface_impls_of(ty).count() != count);
        changed.min().map_or(Ok(()), |(ty, _)| Err(Error::BadEdit(ty, "changes the interfaces of a type")))
    }

    /// Of a row that exists now, or will.
    fn cells(&self, current: &Metadata<'_>, token: Token) -> Option<Row> {
        match self.changes.binary_search_by_key(&token, Change::token) {
            Ok(index) => Some(self.changes[index].cells),
            Err(_) => token.table().filter(|_| current.contains(token)).map(|it| cells_of(current, it, token.row())),
        }
    }
}

fn read_rows(delta: &Metadata<'_>, current: &Metadata<'_>) -> Result<Vec<Change>> {
    const DAMAGED: Error = Error::Invalid("delta: its map of tokens does not match its tables");
    let is_mapped = |table: Table| !matches!(table, Table::Module | Table::EditLog | Table::EditMap);
    let mut changes: Vec<Change> = Vec::new();
    let (mut read, mut added) = ([0; Table::COUNT], [0; Table::COUNT]);
    for token in delta.edit_maps().map(|row| Token(row.edited())) {
        let table = token.table().filter(|&table| is_mapped(table)).ok_or(DAMAGED)?;
        let replaces = current.contains(token).then(|| cells_of(current, table, token.row()));
        read[table as usize] += 1;
        added[table as usize] += u32::from(replaces.is_none());
        let leaves_gap = replaces.is_none() && token.row() != current.row_count(table) + added[table as usize];
        let is_in_order = changes.last().is_none_or(|last| last.token() < token);
        if leaves_gap || !is_in_order || read[table as usize] > delta.row_count(table) {
            return Err(DAMAGED);
        }
        let cells = cells_of(delta, table, read[table as usize]);
        changes.push(Change { table, row: token.row(), cells, replaces, owner: 0 });
    }
    let is_read = |&table: &Table| !is_mapped(table) || read[table as usize] == delta.row_count(table);
    if Table::ALL.iter().all(is_read) { Ok(changes) } else { Err(DAMAGED) }
}

impl Change {
    /// Gives the cells that a delta leaves blank, or counts from its own start, their values in the whole module.
    fn settle(&mut self, current: &Metadata<'_>, code_address: u32) {
        for &(members, _, column) in RUNS.iter().filter(|run| run.1 == self.table) {
            self.cells[column] = self.replaces.map_or(current.row_count(members) + 1, |old| old[column]);
        }
        if matches!(self.table, Table::MethodDef | Table::FieldRva) && self.cells[0] != 0 {
            self.cells[0] += code_address;
        }
        // What has been loaded rests on these. The delta says the same, but may do so with new tokens.
        if let Some((old, column)) = self.replaces.zip(super::check::defining_column(self.table)) {
            self.cells[column] = old[column];
        }
    }
}
