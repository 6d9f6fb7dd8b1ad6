//! The tables and heaps of a dynamic module while they are written. Rows are only ever added, so a
//! token stays good; readers see snapshots, which share all that has not changed.

use std::collections::{HashMap, HashSet};

use cilica_metadata::schema::{Column, ColumnWidths};
use cilica_metadata::{Heaps, Metadata, Table, Token, write_compressed};

use crate::Module;
use crate::arena::{Arena, GrowingCopy};

#[derive(Default)]
struct Part {
    bytes: Vec<u8>,
    copy: GrowingCopy,
}

impl Part {
    fn snapshot(&mut self, arena: &Arena) -> &'static [u8] {
        self.copy.update(arena, &self.bytes)
    }
}

/// A heap that holds each entry once.
struct Heap {
    part: Part,
    offsets: HashMap<Vec<u8>, u32>,
}

impl Heap {
    /// In each heap, a zero byte is the empty entry.
    fn new() -> Self {
        Self { part: Part { bytes: vec![0], ..Part::default() }, offsets: HashMap::from([(vec![0], 0)]) }
    }

    fn add(&mut self, entry: Vec<u8>) -> u32 {
        *self.offsets.entry(entry).or_insert_with_key(|entry| {
            self.part.bytes.extend(entry);
            (self.part.bytes.len() - entry.len()) as u32
        })
    }

    fn add_counted(&mut self, bytes: &[u8]) -> u32 {
        let mut entry = Vec::with_capacity(bytes.len() + 4);
        write_compressed(&mut entry, bytes.len() as u32);
        entry.extend(bytes);
        self.add(entry)
    }
}

/// Cells are given in the order of the table's columns: a heap index, a row number, or for a coded index, a token.
pub struct Builder {
    tables: [Part; Table::COUNT],
    strings: Heap,
    blobs: Heap,
    user_strings: Heap,
    mvid: &'static [u8],
    interned: HashMap<(Table, Vec<u32>), Token>,
    pub(crate) assembly_refs: HashMap<Module, Token>,
    /// The TypeDef rows that are finished, and so may be loaded.
    pub(crate) created: HashSet<u32>,
}

fn column_offset(table: Table, column: usize) -> usize {
    table.columns()[..column].iter().map(|&column| usize::from(ColumnWidths::WIDE.of(column))).sum()
}

fn encode(column: Column, value: u32) -> impl Iterator<Item = u8> {
    let stored = match column {
        Column::Coded(coded) => coded.encode(Token(value)).unwrap_or(0),
        _ => value,
    };
    stored.to_le_bytes().into_iter().take(ColumnWidths::WIDE.of(column).into())
}

impl Builder {
    pub(crate) fn new(mvid: &'static [u8]) -> Self {
        Self {
            tables: std::array::from_fn(|_| Part::default()),
            strings: Heap::new(),
            blobs: Heap::new(),
            user_strings: Heap::new(),
            mvid,
            interned: HashMap::new(),
            assembly_refs: HashMap::new(),
            created: HashSet::from([1]),
        }
    }

    pub fn string(&mut self, text: &str) -> u32 {
        self.strings.add(text.bytes().chain([0]).collect())
    }

    pub fn blob(&mut self, bytes: &[u8]) -> u32 {
        self.blobs.add_counted(bytes)
    }

    pub fn user_string(&mut self, units: &[u16]) -> Token {
        // The last byte tells writers of files about unusual characters; no reader here looks at it.
        let bytes: Vec<_> = units.iter().flat_map(|unit| unit.to_le_bytes()).chain([0]).collect();
        Token(u32::from(Token::USER_STRING) << 24 | self.user_strings.add_counted(&bytes))
    }

    pub fn next_row(&self, table: Table) -> u32 {
        (self.tables[table as usize].bytes.len() / column_offset(table, table.columns().len())) as u32 + 1
    }

    pub fn add(&mut self, table: Table, cells: &[u32]) -> Token {
        assert_eq!(cells.len(), table.columns().len(), "a row of {table:?}");
        let token = Token::new(table, self.next_row(table));
        let bytes = table.columns().iter().zip(cells).flat_map(|(&column, &value)| encode(column, value));
        self.tables[table as usize].bytes.extend(bytes);
        token
    }

    /// A field, method, parameter, event or property. A nil owner is `<Module>`.
    pub fn add_member(&mut self, table: Table, owner: Token, cells: &[u32]) -> Token {
        self.add(table.owner_table().expect("a table of members"), &[owner.row().max(1)]);
        self.add(table, cells)
    }

    /// The row with these cells, added if there is none yet.
    pub fn intern(&mut self, table: Table, cells: &[u32]) -> Token {
        let key = (table, cells.to_vec());
        self.interned.get(&key).copied().unwrap_or_else(|| {
            let token = self.add(table, cells);
            self.interned.insert(key, token);
            token
        })
    }

    /// The tables as they are now, for as long as the builder is held.
    pub fn view(&self) -> Metadata<'_> {
        let (strings, blobs) = (&self.strings.part.bytes, &self.blobs.part.bytes);
        let heaps = Heaps { strings, blobs, user_strings: &self.user_strings.part.bytes, guids: self.mvid };
        Metadata::from_parts(heaps, |table| &self.tables[table as usize].bytes)
    }

    /// Replaces a cell by what `change` makes of its stored value. Does nothing if there is no such row.
    pub fn update(&mut self, token: Token, column: usize, change: impl FnOnce(u32) -> u32) {
        let Some(table) = token.table().filter(|&table| (1..self.next_row(table)).contains(&token.row())) else {
            return;
        };
        let start =
            (token.row() as usize - 1) * column_offset(table, table.columns().len()) + column_offset(table, column);
        let part = &mut self.tables[table as usize];
        let cell = &mut part.bytes[start..][..ColumnWidths::WIDE.of(table.columns()[column]).into()];
        let old = cell.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte));
        let new: Vec<_> = encode(table.columns()[column], change(old)).collect();
        if *cell != new {
            cell.copy_from_slice(&new);
            part.copy.invalidate(start);
        }
    }

    /// Gives a token at most one row in a table, where `column` names it.
    pub fn set_row_of(&mut self, table: Table, column: usize, cells: &[u32]) {
        let key = (table, vec![cells[column]]);
        match self.interned.get(&key) {
            Some(&row) => cells.iter().enumerate().for_each(|(column, &value)| self.update(row, column, |_| value)),
            None => {
                let row = self.add(table, cells);
                self.interned.insert(key, row);
            }
        }
    }

    /// Sets bits in the flags of a type, field, method, parameter, event or property.
    pub fn add_flags(&mut self, token: Token, flags: u32) {
        self.update(token, if token.is(Table::MethodDef) { 2 } else { 0 }, |old| old | flags);
    }

    pub(crate) fn snapshot(&mut self, arena: &Arena) -> Metadata<'static> {
        let heaps = Heaps {
            strings: self.strings.part.snapshot(arena),
            blobs: self.blobs.part.snapshot(arena),
            user_strings: self.user_strings.part.snapshot(arena),
            guids: self.mvid,
        };
        let tables = self.tables.each_mut().map(|part| part.snapshot(arena));
        Metadata::from_parts(heaps, |table| tables[table as usize])
    }
}
