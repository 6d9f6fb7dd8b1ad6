//! Reads a portable PDB.

use std::collections::HashMap;

use super::naming::{HOISTED_SCOPES, TUPLE_NAMES, read_imports, read_ranges};
use super::*;
use crate::metadata::Root;
use crate::{Blob, CodedIndex, Error, Metadata, Result, Table};

/// Rows may share heap entries, so a small file could describe far more than its size.
const MOST_EXPANSION: usize = 256;
const HIDDEN_VARIABLE: u32 = 1;
const MOST_TUPLE_NAMES: usize = 64;
const METHOD_TAG: u32 = 0;
const VARIABLE_TAG: u32 = 24;
const PARENT_TAG_BITS: u32 = 5;

struct Reader<'a> {
    heaps: Metadata<'a>,
    allowance: usize,
}

impl Symbols {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let root = Root::parse(bytes)?;
        let (mut header, mut stream) = (Blob::new(root.pdb), Blob::new(root.tables));
        let (id, entry_point, referenced) = (header.array()?, header.u32()?, header.u64()?);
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
        let constants = read_rows(&mut stream, counts[CONSTANTS], [string, blob])?;
        let imports = read_rows(&mut stream, counts[IMPORT_SCOPES], [index(IMPORT_SCOPES), blob])?;
        let machines = read_rows(&mut stream, counts[STATE_MACHINES], [index(Table::MethodDef as usize); 2])?;
        let custom = read_rows(&mut stream, counts[CUSTOM_INFORMATION], [has_wide_parents(&counts), guid, blob])?;

        let mut reader =
            Reader { heaps: Metadata::from_parts(root.heaps, |_| &[]), allowance: bytes.len() * MOST_EXPANSION };
        let documents = documents.iter().map(|row| reader.document_name(row[0])).collect::<Result<Vec<_>>>()?;
        let mut methods = methods.iter().map(|row| reader.method(*row, documents.len())).collect::<Result<Vec<_>>>()?;
        let mut naming = Naming { entry_point: Token(entry_point).row(), ..Naming::default() };
        let mut tuple_names = HashMap::new();
        for [parent, kind, value] in custom {
            let (row, tag) = (parent >> PARENT_TAG_BITS, parent % (1 << PARENT_TAG_BITS));
            match (tag, reader.heaps.guid(kind)) {
                (METHOD_TAG, HOISTED_SCOPES) => naming.hoisted_scopes.push((row, read_ranges(reader.blob(value)?)?)),
                (VARIABLE_TAG, TUPLE_NAMES) => {
                    let names = String::from_utf8_lossy(reader.blob(value)?.rest());
                    tuple_names
                        .insert(row, names.split_terminator('\0').take(MOST_TUPLE_NAMES).map(str::to_owned).collect());
                }
                _ => {}
            }
        }
        for (number, &[row, imports, first, _, start, length]) in scopes.iter().enumerate() {
            let method = methods.get_mut((row as usize).wrapping_sub(1)).ok_or(Error::Invalid("PDB scope"))?;
            let offsets = start..start.saturating_add(length);
            method.code_size = method.code_size.max(offsets.end);
            let mut scope = Scope { method: row, offsets, variables: Vec::new(), constants: Vec::new(), imports };
            for (&[attributes, slot, name], row) in owned(&variables, &scopes[number..], 2)?.iter().zip(first..) {
                let (slot, name, tuple_names) =
                    (slot as u16, reader.string(name)?, tuple_names.remove(&row).unwrap_or_default());
                method.locals.push((slot, name.clone()));
                scope.variables.extend((attributes & HIDDEN_VARIABLE == 0).then_some(LocalVariable {
                    slot,
                    name,
                    tuple_names,
                }));
            }
            for &[name, signature] in owned(&constants, &scopes[number..], 3)? {
                scope.constants.push((reader.string(name)?, reader.blob(signature)?.rest().to_owned()));
            }
            naming.scopes.push(scope);
        }
        for [parent, list] in imports {
            let list = reader.blob(list)?;
            let mut text = |index| Ok(String::from_utf8_lossy(reader.blob(index)?.rest()).into_owned());
            naming.imports.push(read_imports(parent, list, &mut text)?);
        }
        naming.state_machines.extend(machines.iter().map(|&[move_next, kickoff]| StateMachine { kickoff, move_next }));
        Ok(Self { id, documents, methods, naming })
    }
}

/// The run of `rows` that starts at a column of the first of the scopes, and ends where the next one's starts.
fn owned<'a, Row>(rows: &'a [Row], scopes: &[[u32; 6]], column: usize) -> Result<&'a [Row]> {
    // F# writes zero where there are no such rows.
    if scopes[0][column] == 0 {
        return Ok(&[]);
    }
    let start = |scope: &[u32; 6]| (scope[column] as usize).wrapping_sub(1);
    rows.get(start(&scopes[0])..scopes.get(1).map_or(rows.len(), start)).ok_or(Error::Invalid("PDB scope"))
}

/// Custom information can belong to whatever an attribute can, and to the PDB's own rows.
fn has_wide_parents(counts: &[u32; 64]) -> bool {
    let of_assembly = CodedIndex::HasCustomAttribute.tables().iter().flatten().map(|&table| table as usize);
    let mut tables = of_assembly.chain([DOCUMENTS, SCOPES, VARIABLES, CONSTANTS, IMPORT_SCOPES]);
    tables.any(|table| counts[table] >= 1 << (16 - PARENT_TAG_BITS))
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

    fn string(&mut self, index: u32) -> Result<String> {
        let text = self.heaps.string(index);
        self.spend(text.len()).map(|()| text.to_owned())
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
