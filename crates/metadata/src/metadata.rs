//! The metadata root (II.24.2): where the heaps and tables are, and how to read one cell.

use std::ffi::CStr;

use crate::schema::{ColumnWidths, MAX_COLUMNS};
use crate::{Blob, Error, Result, Table, Token};

#[derive(Clone, Copy, Default)]
pub struct Heaps<'a> {
    pub strings: &'a [u8],
    pub user_strings: &'a [u8],
    pub blobs: &'a [u8],
    pub guids: &'a [u8],
}

#[derive(Clone, Copy, Default)]
struct TableData<'a> {
    bytes: &'a [u8],
    rows: u32,
    row_size: u8,
    /// Where each column starts, then where the last ends.
    offsets: [u8; MAX_COLUMNS + 1],
}

impl TableData<'_> {
    fn shaped(table: Table, widths: &ColumnWidths) -> Self {
        let mut data = Self::default();
        for (position, &column) in table.columns().iter().enumerate() {
            data.row_size += widths.of(column);
            data.offsets[position + 1] = data.row_size;
        }
        data
    }
}

/// Each table and heap is borrowed separately, so they need not come from one file.
#[derive(Clone)]
pub struct Metadata<'a> {
    root: &'a [u8],
    heaps: Heaps<'a>,
    tables: [TableData<'a>; Table::COUNT],
    /// A bit for each table that is ordered by its key.
    sorted: u64,
    /// If it was made from parts: how many of each table's first rows are sorted by its key, or in runs by their owner.
    pub(crate) ordered_rows: Option<&'a [u32; Table::COUNT]>,
    /// Whether NestedClass, EventMap and PropertyMap ascend by their owners. The standard does not ask it, but compilers do it.
    pub(crate) owners_ascend: [std::sync::OnceLock<bool>; 3],
    runtime_version: &'a str,
    stream_version: [u8; 2],
}

/// The UTF-16 text of an `ldstr`, which need not be aligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UserString<'a>(&'a [[u8; 2]]);

impl<'a> UserString<'a> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Little-endian code units.
    pub fn bytes(&self) -> &'a [u8] {
        self.0.as_flattened()
    }

    pub fn units(&self) -> impl ExactSizeIterator<Item = u16> + use<'a> {
        self.0.iter().map(|&unit| u16::from_le_bytes(unit))
    }
}

const ROOT_SIGNATURE: u32 = 0x424A_5342;
/// In the heap-sizes byte: four bytes of no meaning follow the row counts.
const EXTRA_DATA: u8 = 0x40;
/// What a name reads as when its index or its UTF-8 is damaged.
const DAMAGED_NAME: &str = "\u{FFFD}\0".split_at(3).0;

/// The streams of an assembly's metadata, or of a PDB.
pub(crate) struct Root<'a> {
    runtime_version: &'a str,
    pub heaps: Heaps<'a>,
    pub tables: &'a [u8],
    pub pdb: &'a [u8],
    /// Of a delta, whose indices are into tables and heaps of any size.
    has_wide_columns: bool,
}

impl<'a> Root<'a> {
    pub fn parse(root: &'a [u8]) -> Result<Self> {
        let mut header = Blob::new(root);
        if header.u32()? != ROOT_SIGNATURE {
            return Err(Error::Invalid("metadata signature"));
        }
        header.bytes(8)?;
        let version_length = header.u32()?;
        let runtime_version = str::from_utf8(header.bytes(version_length as usize)?).unwrap_or_default();
        let runtime_version = runtime_version.split('\0').next().unwrap_or_default();
        header.u16()?;
        let mut heaps = Heaps::default();
        let (mut table_stream, mut pdb, mut has_wide_columns) = (None, &[][..], false);
        for _ in 0..header.u16()? {
            let (offset, size) = (header.u32()? as usize, header.u32()? as usize);
            let name = terminated(header.rest());
            header.bytes((name.len() + 1).next_multiple_of(4))?;
            let stream = root.get(offset..offset + size).ok_or(Error::Truncated("metadata"))?;
            match name {
                "#~" | "#-" => table_stream = Some(stream),
                "#Strings" => heaps.strings = stream,
                "#US" => heaps.user_strings = stream,
                "#Blob" => heaps.blobs = stream,
                "#GUID" => heaps.guids = stream,
                "#Pdb" => pdb = stream,
                "#JTD" => has_wide_columns = true,
                _ => {}
            }
        }
        let tables = table_stream.ok_or(Error::Invalid("metadata: no table stream"))?;
        Ok(Self { runtime_version, heaps, tables, pdb, has_wide_columns })
    }
}

impl<'a> Metadata<'a> {
    pub fn parse(root: &'a [u8]) -> Result<Self> {
        Self::parse_root(root).map_err(|error| match error {
            Error::Truncated(_) => Error::Truncated("metadata"),
            other => other,
        })
    }

    fn parse_root(root: &'a [u8]) -> Result<Self> {
        let Root { runtime_version, heaps, tables, has_wide_columns, .. } = Root::parse(root)?;
        Ok(Self { root, runtime_version, ..Self::parse_tables(tables, heaps, has_wide_columns)? })
    }

    fn parse_tables(stream: &'a [u8], heaps: Heaps<'a>, has_wide_columns: bool) -> Result<Self> {
        let mut stream = Blob::new(stream);
        let [_, _, _, _, major, minor, heap_sizes, _] = stream.array()?;
        let (present, sorted) = (stream.u64()?, stream.u64()?);
        let mut row_counts = [0; Table::COUNT];
        for number in (0..64).filter(|number| present >> number & 1 != 0) {
            let count = stream.u32()?;
            if count > Token::INVALID.row() - 1 {
                return Err(Error::Invalid("row count"));
            }
            // Tables that we do not know come after all that we do, so they can be left unread.
            if let Some(slot) = row_counts.get_mut(number) {
                *slot = count;
            }
        }
        if heap_sizes & EXTRA_DATA != 0 {
            stream.u32()?;
        }
        let indirections = [Table::FieldPtr, Table::MethodPtr, Table::ParamPtr, Table::EventPtr, Table::PropertyPtr];
        if indirections.iter().any(|&table| row_counts[table as usize] != 0) {
            return Err(Error::Invalid("metadata: the indirection tables of edit-and-continue are not supported"));
        }
        let widths = if has_wide_columns { ColumnWidths::WIDE } else { ColumnWidths::new(heap_sizes, &row_counts) };
        let mut tables = [TableData::default(); Table::COUNT];
        for ((data, table), rows) in tables.iter_mut().zip(Table::ALL).zip(row_counts) {
            if rows != 0 {
                *data = TableData::shaped(table, &widths);
                data.rows = rows;
                data.bytes = stream.bytes(rows as usize * usize::from(data.row_size))?;
            }
        }
        Ok(Self {
            root: &[],
            heaps,
            tables,
            sorted,
            ordered_rows: None,
            owners_ascend: Default::default(),
            runtime_version: "",
            stream_version: [major, minor],
        })
    }

    /// A view of a module that is being built: rows in any order, with [`ColumnWidths::WIDE`] columns.
    /// Members of different owners may be mixed, so row `n` of a member table's [`Table::owner_table`] holds
    /// the owner of its row `n`. It needs no event or property maps.
    pub fn from_parts(heaps: Heaps<'a>, rows_of: impl Fn(Table) -> &'a [u8]) -> Self {
        let tables = Table::ALL.map(|table| {
            let (shape, bytes) = (TableData::shaped(table, &ColumnWidths::WIDE), rows_of(table));
            TableData { bytes, rows: (bytes.len() / usize::from(shape.row_size)) as u32, ..shape }
        });
        Self {
            root: &[],
            heaps,
            tables,
            sorted: 0,
            ordered_rows: Some(&[0; Table::COUNT]),
            owners_ascend: Default::default(),
            runtime_version: "v4.0.30319",
            stream_version: [2, 0],
        }
    }

    /// Spares searches a scan of the rows that came from a file. For a table of members, its owner table's count tells.
    pub fn ordered_up_to(self, rows: &'a [u32; Table::COUNT]) -> Self {
        Self { ordered_rows: Some(rows), ..self }
    }

    /// These tables and heaps, under the header of `original`.
    pub(crate) fn in_place_of(self, original: &Self) -> Self {
        let Self { root, runtime_version, stream_version, .. } = *original;
        Self { root, runtime_version, stream_version, ..self }
    }

    /// All the bytes that were parsed; empty if there is no file.
    pub fn root(&self) -> &'a [u8] {
        self.root
    }

    pub fn heaps(&self) -> &Heaps<'a> {
        &self.heaps
    }

    pub fn runtime_version(&self) -> &'a str {
        self.runtime_version
    }

    /// The major and minor version of the table stream.
    pub fn stream_version(&self) -> [u8; 2] {
        self.stream_version
    }

    #[inline]
    pub fn row_count(&self, table: Table) -> u32 {
        self.tables[table as usize].rows
    }

    pub fn is_sorted(&self, table: Table) -> bool {
        self.sorted >> table as u32 & 1 != 0
    }

    pub fn contains(&self, token: Token) -> bool {
        match token.table() {
            Some(table) => token.row().wrapping_sub(1) < self.row_count(table),
            None => token.kind() == Token::USER_STRING && (token.row() as usize) < self.heaps.user_strings.len(),
        }
    }

    /// The undecoded value of one column of one row; zero if there is no such row.
    #[inline]
    pub fn cell(&self, table: Table, row: u32, column: usize) -> u32 {
        let data = &self.tables[table as usize];
        let (start, end) = (data.offsets[column], data.offsets[column + 1]);
        let at = row.wrapping_sub(1) as usize * usize::from(data.row_size) + usize::from(start);
        if end.wrapping_sub(start) == 2 {
            data.bytes.get(at..at + 2).map_or(0, |bytes| u16::from_le_bytes([bytes[0], bytes[1]]).into())
        } else {
            data.bytes.get(at..at + 4).map_or(0, |bytes| u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]))
        }
    }

    /// A NUL follows the returned text in memory.
    pub fn string(&self, index: u32) -> &'a str {
        self.heaps.strings.get(index as usize..).map_or(DAMAGED_NAME, terminated)
    }

    /// The string's bytes, not checked to be UTF-8.
    #[inline]
    pub fn string_bytes(&self, index: u32) -> &'a [u8] {
        let rest = self.heaps.strings.get(index as usize..).unwrap_or_default();
        CStr::from_bytes_until_nul(rest).map_or(rest, CStr::to_bytes)
    }

    #[inline]
    pub fn string_is(&self, index: u32, text: &str) -> bool {
        let start = index as usize;
        match self.heaps.strings.get(start..start + text.len() + 1) {
            Some([bytes @ .., 0]) => bytes.first() == text.as_bytes().first() && bytes == text.as_bytes(),
            _ => false,
        }
    }

    /// False only if the string in lower case is not `lower`.
    #[inline]
    pub fn string_may_lower_to(&self, index: u32, lower: &str) -> bool {
        let own = self.heaps.strings.get(index as usize..).unwrap_or_default();
        let mut pairs = own.iter().zip(lower.bytes().chain([0])).take_while(|(own, _)| own.is_ascii());
        pairs.all(|(own, wanted)| own.to_ascii_lowercase() == wanted)
    }

    #[inline]
    pub fn blob(&self, index: u32) -> &'a [u8] {
        Blob::new(self.heaps.blobs.get(index as usize..).unwrap_or_default()).counted_bytes().unwrap_or_default()
    }

    pub fn guid(&self, index: u32) -> [u8; 16] {
        self.heaps.guids.as_chunks().0.get(index.wrapping_sub(1) as usize).copied().unwrap_or_default()
    }

    pub fn user_string(&self, token: Token) -> Result<UserString<'a>> {
        let entry = self.heaps.user_strings.get(token.row() as usize..).filter(|_| token.kind() == Token::USER_STRING);
        let bytes = entry.and_then(|entry| Blob::new(entry).counted_bytes().ok()).ok_or(Error::BadToken(token))?;
        Ok(UserString(bytes.as_chunks().0))
    }
}

fn terminated(bytes: &[u8]) -> &str {
    CStr::from_bytes_until_nul(bytes).ok().and_then(|text| text.to_str().ok()).unwrap_or(DAMAGED_NAME)
}
