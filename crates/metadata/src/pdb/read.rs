//! Reads the first four tables of a portable PDB.

use super::{
    CONSTANTS, DOCUMENTS, IMPORT_SCOPES, METHODS, MethodSymbols, SCOPES, SequencePoint, Span, Symbols, VARIABLES,
};
use crate::metadata::Root;
use crate::{Blob, Error, Metadata, Result, Table};

/// Rows may share heap entries, so a small file could describe far more than its size.
const MOST_EXPANSION: usize = 256;

struct Reader<'a> {
    heaps: Metadata<'a>,
    allowance: usize,
}

impl Symbols {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let root = Root::parse(bytes)?;
        let (mut header, mut stream) = (Blob::new(root.pdb), Blob::new(root.tables));
        let (id, _entry_point, referenced) = (header.array()?, header.u32()?, header.u64()?);
        let mut counts = [0; 64];
        read_counts(&mut header, referenced, &mut counts)?;
        let [.., heap_sizes, _] = stream.array::<8>()?;
        let (present, _sorted) = (stream.u64()?, stream.u64()?);
        if present.trailing_zeros() < DOCUMENTS as u32 {
            return Err(Error::Invalid("PDB: it has tables of an assembly"));
        }
        read_counts(&mut stream, present, &mut counts)?;

        let [string, guid, blob] = [1, 2, 4].map(|bit| heap_sizes & bit != 0);
        let index = |table: usize| counts[table] > 0xFFFF;
        let documents = read_rows(&mut stream, counts[DOCUMENTS], [blob, guid, blob, guid])?;
        let methods = read_rows(&mut stream, counts[METHODS], [index(DOCUMENTS), blob])?;
        let columns =
            [index(Table::MethodDef as usize), index(IMPORT_SCOPES), index(VARIABLES), index(CONSTANTS), true, true];
        let scopes = read_rows(&mut stream, counts[SCOPES], columns)?;
        let variables = read_rows(&mut stream, counts[VARIABLES], [false, false, string])?;

        let mut reader =
            Reader { heaps: Metadata::from_parts(root.heaps, |_| &[]), allowance: bytes.len() * MOST_EXPANSION };
        let documents = documents.iter().map(|row| reader.document_name(row[0])).collect::<Result<Vec<_>>>()?;
        let mut methods = methods.iter().map(|row| reader.method(*row, documents.len())).collect::<Result<Vec<_>>>()?;
        for (number, &[method, _, first, _, start, length]) in scopes.iter().enumerate() {
            let end = scopes.get(number + 1).map_or(variables.len(), |next| (next[2] as usize).wrapping_sub(1));
            let owned = variables.get((first as usize).wrapping_sub(1)..end).ok_or(Error::Invalid("PDB scope"))?;
            let method = methods.get_mut((method as usize).wrapping_sub(1)).ok_or(Error::Invalid("PDB scope"))?;
            method.code_size = method.code_size.max(start.saturating_add(length));
            for &[_, slot, name] in owned {
                let name = reader.heaps.string(name);
                reader.spend(name.len())?;
                method.locals.push((slot as u16, name.to_owned()));
            }
        }
        Ok(Self { id, documents, methods })
    }
}

fn read_counts(data: &mut Blob, tables: u64, counts: &mut [u32; 64]) -> Result<()> {
    (0..64).filter(|table| tables >> table & 1 != 0).try_for_each(|table| data.u32().map(|count| counts[table] = count))
}

fn read_rows<const N: usize>(data: &mut Blob, count: u32, is_wide: [bool; N]) -> Result<Vec<[u32; N]>> {
    let mut read_row = || {
        let mut row = [0; N];
        for (cell, is_wide) in row.iter_mut().zip(is_wide) {
            *cell = if is_wide { data.u32()? } else { data.u16()?.into() };
        }
        Ok(row)
    };
    (0..count).map(|_| read_row()).collect()
}

impl<'a> Reader<'a> {
    fn spend(&mut self, size: usize) -> Result<()> {
        self.allowance =
            self.allowance.checked_sub(size + 1).ok_or(Error::Invalid("PDB: it repeats itself too much"))?;
        Ok(())
    }

    fn blob(&mut self, index: u32) -> Result<Blob<'a>> {
        let bytes = self.heaps.blob(index);
        self.spend(bytes.len()).map(|()| Blob::new(bytes))
    }

    fn document_name(&mut self, index: u32) -> Result<String> {
        let (mut data, mut parts) = (self.blob(index)?, Vec::new());
        let separator = [data.u8()?];
        while !data.is_empty() {
            parts.push(self.blob(data.compressed()?)?.rest());
        }
        Ok(String::from_utf8_lossy(&parts.join(&separator[..usize::from(separator != [0])])).into_owned())
    }

    fn method(&mut self, [mut document, points]: [u32; 2], document_count: usize) -> Result<MethodSymbols> {
        let (mut data, mut method) = (self.blob(points)?, MethodSymbols::default());
        if data.is_empty() {
            return Ok(method);
        }
        method.local_signature = data.compressed()?;
        if document == 0 {
            document = data.compressed()?;
        }
        let (mut offset, mut previous) = (0u32, None);
        while !data.is_empty() {
            let step = data.compressed()?;
            if step == 0 && !method.points.is_empty() {
                document = data.compressed()?;
                continue;
            }
            offset = offset.checked_add(step).ok_or(Error::Invalid("PDB sequence point"))?;
            let span = read_span(&mut data, previous)?;
            previous = span.or(previous);
            let document = Some((document as usize).wrapping_sub(1)).filter(|&index| index < document_count);
            method.points.push(SequencePoint {
                offset,
                document: document.ok_or(Error::Invalid("PDB document"))?,
                span,
            });
        }
        Ok(method)
    }
}

fn read_span(data: &mut Blob, previous: Option<Span>) -> Result<Option<Span>> {
    let height = data.compressed()?;
    let width = if height == 0 { data.compressed()? as i32 } else { data.compressed_signed()? };
    if (height, width) == (0, 0) {
        return Ok(None);
    }
    let mut start = |last: Option<u32>| match last {
        Some(last) => data.compressed_signed().map(|step| last.wrapping_add_signed(step)),
        None => data.compressed(),
    };
    let (line, column) = (start(previous.map(|it| it.lines[0]))?, start(previous.map(|it| it.columns[0]))?);
    Ok(Some(Span { lines: [line, line.wrapping_add(height)], columns: [column, column.wrapping_add_signed(width)] }))
}
