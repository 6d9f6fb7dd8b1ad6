//! Writes a portable PDB, with one scope for all of a method's locals.

use super::{DOCUMENTS, IMPORT_SCOPES, METHODS, MethodSymbols, SCOPES, Span, Symbols, VARIABLES};
use crate::writer::{Writer, root_of};
use crate::{Table, Token, write_compressed, write_compressed_signed};

const IL_ASSEMBLER_LANGUAGE: [u8; 16] = *b"\xD3\x6C\x04\xAF\xE1\xD0\xD2\x11\x97\x7C\x00\xA0\xC9\xB4\xD5\x0C";

impl Symbols {
    /// `assembly` has been arranged, and has as many methods as this.
    pub fn write(&self, assembly: &Writer, entry_point: Token) -> Vec<u8> {
        let (mut heaps, mut scopes, mut variables) = (Writer::default(), Vec::new(), Vec::new());
        let documents: Vec<_> = self.documents.iter().map(|path| [document_name(&mut heaps, path), 0, 0, 1]).collect();
        let methods: Vec<_> = self.methods.iter().map(|method| method.row(&mut heaps)).collect();
        for (row, method) in (1..).zip(&self.methods).filter(|(_, method)| !method.locals.is_empty()) {
            scopes.push([row, 1, variables.len() as u32 + 1, 1, 0, method.code_size]);
            variables.extend(method.locals.iter().map(|(slot, name)| [0, (*slot).into(), heaps.string(name)]));
        }

        // Every heap index is wide.
        let mut tables = vec![0, 0, 0, 0, 2, 0, 7, 1];
        let counts = [
            (DOCUMENTS, documents.len()),
            (METHODS, methods.len()),
            (SCOPES, scopes.len()),
            (VARIABLES, variables.len()),
            (IMPORT_SCOPES, 1),
        ];
        let (present, counts) = mask_and_counts(counts);
        tables.extend([&present.to_le_bytes()[..], &(1u64 << SCOPES).to_le_bytes(), &counts].concat());
        let is_wide = |count: usize| count > 0xFFFF;
        write_rows(&mut tables, &documents, [true; 4]);
        write_rows(&mut tables, &methods, [is_wide(documents.len()), true]);
        write_rows(&mut tables, &scopes, [is_wide(methods.len()), false, is_wide(variables.len()), false, true, true]);
        write_rows(&mut tables, &variables, [false, false, true]);
        write_rows(&mut tables, &[[0, 0]], [false, true]);

        let (referenced, counts) =
            mask_and_counts(Table::ALL.map(|table| (table as usize, assembly.rows(table).len())));
        let header = [&self.id[..], &entry_point.0.to_le_bytes(), &referenced.to_le_bytes(), &counts].concat();
        root_of(
            "PDB v1.0",
            &[&[("#Pdb", &header[..]), ("#~", &tables)][..], &heaps.heaps(&IL_ASSEMBLER_LANGUAGE)].concat(),
        )
    }
}

fn mask_and_counts<const N: usize>(tables: [(usize, usize); N]) -> (u64, Vec<u8>) {
    let used = || tables.iter().filter(|table| table.1 != 0);
    (used().map(|table| 1 << table.0).sum(), used().flat_map(|table| (table.1 as u32).to_le_bytes()).collect())
}

fn write_rows<const N: usize>(bytes: &mut Vec<u8>, rows: &[[u32; N]], is_wide: [bool; N]) {
    for (cell, is_wide) in rows.iter().flat_map(|row| row.iter().zip(is_wide)) {
        bytes.extend(&cell.to_le_bytes()[..if is_wide { 4 } else { 2 }]);
    }
}

fn document_name(heaps: &mut Writer, path: &str) -> u32 {
    let mut name = vec![b'/'];
    path.split('/').for_each(|part| write_compressed(&mut name, heaps.blob(part.as_bytes())));
    heaps.blob(&name)
}

impl MethodSymbols {
    fn row(&self, heaps: &mut Writer) -> [u32; 2] {
        let Some(first) = self.points.first() else { return [0, 0] };
        let has_one_document = self.points.iter().all(|point| point.document == first.document);
        let mut bytes = Vec::new();
        write_compressed(&mut bytes, self.local_signature);
        if !has_one_document {
            write_compressed(&mut bytes, first.document as u32 + 1);
        }
        let (mut document, mut offset, mut previous) = (first.document, 0, None);
        for point in &self.points {
            if std::mem::replace(&mut document, point.document) != document {
                bytes.push(0);
                write_compressed(&mut bytes, document as u32 + 1);
            }
            write_compressed(&mut bytes, point.offset - std::mem::replace(&mut offset, point.offset));
            match point.span {
                Some(span) => write_span(&mut bytes, span, previous.replace(span)),
                None => bytes.extend([0, 0]),
            }
        }
        [if has_one_document { document as u32 + 1 } else { 0 }, heaps.blob(&bytes)]
    }
}

fn write_span(bytes: &mut Vec<u8>, Span { lines, columns }: Span, previous: Option<Span>) {
    let (height, width) = (lines[1].saturating_sub(lines[0]), columns[1].wrapping_sub(columns[0]) as i32);
    write_compressed(bytes, height);
    // An empty span would read as a hidden one.
    if height == 0 {
        write_compressed(bytes, width.max(1) as u32)
    } else {
        write_compressed_signed(bytes, width)
    }
    for (start, last) in [(lines[0], previous.map(|it| it.lines[0])), (columns[0], previous.map(|it| it.columns[0]))] {
        match last {
            Some(last) => write_compressed_signed(bytes, start.wrapping_sub(last) as i32),
            None => write_compressed(bytes, start),
        }
    }
}
