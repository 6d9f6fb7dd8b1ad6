//! Writes metadata. Rows are added in any order and name each other by provisional tokens; at the
//! end they are put in the order that the format demands (II.22), and every token is renumbered.

use foldhash::{HashMap, HashMapExt};

use crate::schema::{Column, ColumnWidths, MAX_COLUMNS};
use crate::{Table, Token, write_compressed};

/// An index column holds a whole token.
pub type Row = [u32; MAX_COLUMNS];

/// For each table whose rows come in runs: the table that starts the runs, and its column.
pub(crate) const RUNS: [(Table, Table, usize); 5] = [
    (Table::Field, Table::TypeDef, 4),
    (Table::MethodDef, Table::TypeDef, 5),
    (Table::Param, Table::MethodDef, 5),
    (Table::Event, Table::EventMap, 1),
    (Table::Property, Table::PropertyMap, 1),
];

/// Each sorted table with its key, after the tables that its key can name.
pub(crate) const SORTED: [(Table, usize); 14] = [
    (Table::InterfaceImpl, 0),
    (Table::Constant, 1),
    (Table::FieldMarshal, 0),
    (Table::DeclSecurity, 1),
    (Table::ClassLayout, 2),
    (Table::FieldLayout, 1),
    (Table::MethodSemantics, 2),
    (Table::MethodImpl, 0),
    (Table::ImplMap, 1),
    (Table::FieldRva, 1),
    (Table::NestedClass, 0),
    (Table::GenericParam, 2),
    (Table::GenericParamConstraint, 0),
    (Table::CustomAttribute, 0),
];

/// The last column of a row in a run, which no such table uses, holds its owner.
pub const OWNER: usize = MAX_COLUMNS - 1;

struct Heap {
    bytes: Vec<u8>,
    known: HashMap<Vec<u8>, u32>,
}

impl Heap {
    fn new() -> Self {
        Self { bytes: vec![0], known: HashMap::new() }
    }

    fn add(&mut self, entry: &[u8], is_counted: bool) -> u32 {
        if let Some(&index) = self.known.get(entry) {
            return index;
        }
        let index = self.bytes.len() as u32;
        if is_counted {
            write_compressed(&mut self.bytes, entry.len() as u32);
        }
        self.bytes.extend(entry);
        self.bytes.extend((!is_counted).then_some(0));
        self.known.insert(entry.to_vec(), index);
        index
    }
}

pub struct Writer {
    tables: [Vec<Row>; Table::COUNT],
    shared: HashMap<(u8, Row), Token>,
    strings: Heap,
    blobs: Heap,
    user_strings: Heap,
    /// What each provisional row has become, for the tables that have changed.
    renumbered: [Vec<Token>; Table::COUNT],
}

impl Default for Writer {
    fn default() -> Self {
        let (strings, blobs, user_strings) = (Heap::new(), Heap::new(), Heap::new());
        let (tables, renumbered) = (std::array::from_fn(|_| Vec::new()), std::array::from_fn(|_| Vec::new()));
        Self { tables, shared: HashMap::new(), strings, blobs, user_strings, renumbered }
    }
}

fn padded(cells: &[u32]) -> Row {
    std::array::from_fn(|column| cells.get(column).copied().unwrap_or(0))
}

impl Writer {
    pub fn string(&mut self, text: &str) -> u32 {
        if text.is_empty() { 0 } else { self.strings.add(text.as_bytes(), false) }
    }

    pub fn blob(&mut self, bytes: &[u8]) -> u32 {
        if bytes.is_empty() { 0 } else { self.blobs.add(bytes, true) }
    }

    /// The operand of `ldstr`; None if the heap is full.
    pub fn user_string(&mut self, units: &[u16]) -> Option<Token> {
        let is_unusual = units.iter().any(|&unit| matches!(unit, 1..=8 | 0xE..=0x1F | 0x27 | 0x2D | 0x7F..));
        let bytes: Vec<u8> = units.iter().flat_map(|unit| unit.to_le_bytes()).chain([is_unusual.into()]).collect();
        Some(self.user_strings.add(&bytes, true))
            .filter(|&index| index < 1 << 24)
            .map(|index| Token(0x7000_0000 | index))
    }

    pub fn add(&mut self, table: Table, cells: &[u32]) -> Token {
        self.tables[table as usize].push(padded(cells));
        Token::new(table, self.tables[table as usize].len() as u32)
    }

    /// A field, method, parameter, event or property. The last two belong to rows of their map tables.
    pub fn add_owned(&mut self, table: Table, owner: Token, cells: &[u32]) -> Token {
        let token = self.add(table, cells);
        self.row_mut(token)[OWNER] = owner.0;
        token
    }

    /// The row with these cells, added if there is none.
    pub fn share(&mut self, table: Table, cells: &[u32]) -> Token {
        let key = (table as u8, padded(cells));
        self.shared.get(&key).copied().unwrap_or_else(|| {
            let token = self.add(table, cells);
            *self.shared.entry(key).or_insert(token)
        })
    }

    pub fn rows(&self, table: Table) -> &[Row] {
        &self.tables[table as usize]
    }

    pub fn row_mut(&mut self, token: Token) -> &mut Row {
        &mut self.tables[usize::from(token.kind())][token.row() as usize - 1]
    }

    /// What a provisional token has become.
    pub fn final_token(&self, token: Token) -> Token {
        let renumbered = self.renumbered.get(usize::from(token.kind()));
        renumbered.and_then(|rows| rows.get((token.row() as usize).checked_sub(1)?)).copied().unwrap_or(token)
    }

    /// Puts the rows in order. Each MemberRef in `definitions` is replaced by the definition given.
    pub fn arrange(&mut self, definitions: &HashMap<Token, Token>) {
        for (table, ..) in RUNS {
            let sequence = |row: &Row| if table == Table::Param { row[1] } else { 0 };
            self.reorder(table, |writer, row| (writer.final_token(Token(row[OWNER])).row(), sequence(row)));
        }
        let references = std::mem::take(&mut self.tables[Table::MemberRef as usize]);
        for (number, row) in (1..).zip(references) {
            let target = match definitions.get(&Token::new(Table::MemberRef, number)) {
                Some(&definition) => self.final_token(definition),
                None => self.add(Table::MemberRef, &row),
            };
            self.renumbered[Table::MemberRef as usize].push(target);
        }
        for (table, key) in SORTED {
            self.reorder(table, |writer, row| (writer.cell(table.columns()[key], row[key]), 0));
        }
        for table in Table::ALL {
            let mut rows = std::mem::take(&mut self.tables[table as usize]);
            for row in &mut rows {
                table.columns().iter().zip(row.iter_mut()).for_each(|(&column, cell)| *cell = self.cell(column, *cell));
            }
            self.tables[table as usize] = rows;
        }
        for (table, owners, column) in RUNS {
            let owned: Vec<u32> =
                self.rows(table).iter().map(|row| self.final_token(Token(row[OWNER])).row()).collect();
            for (number, owner) in (1..).zip(&mut self.tables[owners as usize]) {
                owner[column] = owned.partition_point(|&other| other < number) as u32 + 1;
            }
        }
    }

    fn cell(&self, column: Column, value: u32) -> u32 {
        match column {
            Column::Index(_) => self.final_token(Token(value)).row(),
            Column::Coded(coded) if !Token(value).is_nil() => coded.encode(self.final_token(Token(value))).unwrap_or(0),
            Column::Coded(_) => 0,
            _ => value,
        }
    }

    fn reorder(&mut self, table: Table, key: impl Fn(&Self, &Row) -> (u32, u32)) {
        let mut order: Vec<((u32, u32), usize)> = self.rows(table).iter().map(|row| key(self, row)).zip(0..).collect();
        order.sort_unstable();
        let mut renumbered = vec![Token(0); order.len()];
        (1..).zip(&order).for_each(|(number, &(_, old))| renumbered[old] = Token::new(table, number));
        self.tables[table as usize] = order.iter().map(|&(_, old)| self.rows(table)[old]).collect();
        self.renumbered[table as usize] = renumbered;
    }

    /// The metadata root and its streams, after [`Self::arrange`]. `mvid` is the module's first GUID.
    pub fn finish(&self, mvid: [u8; 16]) -> Vec<u8> {
        root_of("v4.0.30319", &[&[("#~", &self.table_stream()[..])][..], &self.heaps(&mvid)].concat())
    }

    pub(crate) fn heaps<'w>(&'w self, guids: &'w [u8]) -> [(&'static str, &'w [u8]); 4] {
        [
            ("#Strings", &self.strings.bytes),
            ("#US", &self.user_strings.bytes),
            ("#GUID", guids),
            ("#Blob", &self.blobs.bytes),
        ]
    }

    fn table_stream(&self) -> Vec<u8> {
        let heap_sizes = u8::from(self.strings.bytes.len() > 0xFFFF) | u8::from(self.blobs.bytes.len() > 0xFFFF) << 2;
        let counts = self.tables.each_ref().map(|rows| rows.len() as u32);
        let present = (0..).zip(counts).fold(0u64, |bits, (table, count)| bits | u64::from(count != 0) << table);
        let sorted = SORTED.iter().fold(0u64, |bits, &(table, _)| bits | 1 << table as u32);
        let mut stream = vec![0, 0, 0, 0, 2, 0, heap_sizes, 1];
        stream.extend([present, sorted].into_iter().flat_map(u64::to_le_bytes));
        stream.extend(counts.into_iter().filter(|&count| count != 0).flat_map(u32::to_le_bytes));
        let widths = ColumnWidths::new(heap_sizes, &counts);
        for table in Table::ALL {
            for (&column, cell) in self.rows(table).iter().flat_map(|row| table.columns().iter().zip(row)) {
                stream.extend(&cell.to_le_bytes()[..widths.of(column).into()]);
            }
        }
        stream.push(0);
        stream
    }
}

/// A metadata root with these streams. The version has at most eleven bytes.
pub(crate) fn root_of(version: &str, streams: &[(&str, &[u8])]) -> Vec<u8> {
    let pad = |bytes: &mut Vec<u8>| bytes.resize(bytes.len().next_multiple_of(4), 0);
    let mut root = [b"BSJB\x01\0\x01\0\0\0\0\0\x0C\0\0\0", version.as_bytes()].concat();
    root.resize(28, 0);
    root.extend([0, 0, streams.len() as u8, 0]);
    let mut offset =
        root.len() + streams.iter().map(|stream| 8 + (stream.0.len() + 1).next_multiple_of(4)).sum::<usize>();
    for (name, bytes) in streams {
        let size = bytes.len().next_multiple_of(4);
        root.extend([offset as u32, size as u32].into_iter().flat_map(u32::to_le_bytes).chain(name.bytes()).chain([0]));
        pad(&mut root);
        offset += size;
    }
    for (_, bytes) in streams {
        root.extend(*bytes);
        pad(&mut root);
    }
    root
}
