//! Edit and Continue: a module's metadata, merged with the deltas that its compiler makes while it runs.
//!
//! A delta has only the rows that are new or changed, and the ends of the heaps. Merging keeps every token, so new
//! members are not in their owner's run of rows, and new rows of a sorted table are not in order. A delta is checked
//! whole, as an [`Update`], before any of it takes effect.

mod check;
mod update;

pub use update::{Change, Update};

use crate::schema::ColumnWidths;
use crate::writer::{RUNS, Row, SORTED};
use crate::{Heaps, Metadata, Table};

/// Addresses from here on are in the IL of deltas, not in the file.
const FIRST_ADDED_ADDRESS: u32 = 1 << 31;
/// Keeps the sections of method bodies, and the data of fields, aligned as they are in a delta.
const CODE_ALIGNMENT: usize = 16;

/// Rows have [`ColumnWidths::WIDE`] columns.
pub struct Merged {
    pub tables: [Vec<u8>; Table::COUNT],
    pub strings: Vec<u8>,
    pub user_strings: Vec<u8>,
    pub blobs: Vec<u8>,
    /// How many of each table's first rows are still in the file's order.
    pub ordered_rows: [u32; Table::COUNT],
    mvid: [u8; 16],
    /// What the next delta must name as its base.
    edit_id: [u8; 16],
    generation: u32,
    next_address: u32,
}

fn encode(table: Table, cells: &Row) -> impl Iterator<Item = u8> {
    let columns = table.columns().iter().zip(cells);
    columns.flat_map(|(&column, cell)| cell.to_le_bytes().into_iter().take(ColumnWidths::WIDE.of(column).into()))
}

fn cells_of(metadata: &Metadata<'_>, table: Table, row: u32) -> Row {
    std::array::from_fn(|column| if column < table.columns().len() { metadata.cell(table, row, column) } else { 0 })
}

/// A delta's offsets go on from the last terminator, not from the padding after it.
fn without_padding(strings: &[u8]) -> &[u8] {
    let used = strings.iter().rposition(|&byte| byte != 0).map_or(1, |last| last + 2);
    &strings[..used.min(strings.len())]
}

impl Merged {
    pub fn new(file: &Metadata<'_>) -> Self {
        let rows = |table| 1..=file.row_count(table);
        let mut tables = Table::ALL.map(|table| {
            let mut bytes = Vec::new();
            rows(table).for_each(|row| bytes.extend(encode(table, &cells_of(file, table, row))));
            bytes
        });
        let mut ordered_rows = Table::ALL.map(|table| if file.is_sorted(table) { file.row_count(table) } else { 0 });
        for (members, ..) in RUNS {
            let owners = members.owner_table().expect("a table of members") as usize;
            tables[owners] =
                rows(members).flat_map(|row| file.owner_of(members, row).unwrap_or(0).to_le_bytes()).collect();
            ordered_rows[owners] = file.row_count(members);
        }
        let module = file.module(1).ok();
        Self {
            tables,
            strings: without_padding(file.heaps().strings).to_vec(),
            user_strings: file.heaps().user_strings.to_vec(),
            blobs: file.heaps().blobs.to_vec(),
            ordered_rows,
            mvid: module.map(|it| it.mvid()).unwrap_or_default(),
            edit_id: module.map(|it| it.edit_id()).unwrap_or_default(),
            generation: 0,
            next_address: FIRST_ADDED_ADDRESS,
        }
    }

    /// How many updates it has taken.
    pub fn generation(&self) -> u32 {
        self.generation
    }

    /// Without the heap of GUIDs, which no delta changes.
    pub fn view(&self) -> Metadata<'_> {
        let heaps = Heaps { strings: &self.strings, user_strings: &self.user_strings, blobs: &self.blobs, guids: &[] };
        Metadata::from_parts(heaps, |table| &self.tables[table as usize]).ordered_up_to(&self.ordered_rows)
    }

    /// The update must have been read against this very state.
    pub fn apply(&mut self, update: &Update<'_>) {
        assert_eq!(update.code_address, self.next_address, "an update of another generation");
        for change in &update.changes {
            let (table, row) = (change.table, change.row);
            let key = SORTED.iter().find(|sorted| sorted.0 == table).map(|sorted| sorted.1);
            if let Some((key, old)) = key.zip(change.replaces)
                && old[key] != change.cells[key]
            {
                self.ordered_rows[table as usize] = self.ordered_rows[table as usize].min(row - 1);
            }
            let (bytes, encoded) = (&mut self.tables[table as usize], Vec::from_iter(encode(table, &change.cells)));
            match change.replaces {
                Some(_) => bytes[(row as usize - 1) * encoded.len()..][..encoded.len()].copy_from_slice(&encoded),
                None => bytes.extend(encoded),
            }
            if let Some(owners) = table.owner_table().filter(|_| change.replaces.is_none()) {
                self.tables[owners as usize].extend(change.owner.to_le_bytes());
            }
        }
        self.strings.extend(update.heaps.strings);
        self.user_strings.extend(update.heaps.user_strings);
        self.blobs.extend(update.heaps.blobs);
        self.next_address += (update.code.len() + 1).next_multiple_of(CODE_ALIGNMENT) as u32;
        self.edit_id = update.edit_id;
        self.generation += 1;
    }
}
