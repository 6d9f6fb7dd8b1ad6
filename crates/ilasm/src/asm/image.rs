//! The PE file around the metadata (II.25): `.text`, then `.sdata` if there is data, then `.reloc`.

use foldhash::HashMap;

use std::path::Path;

use cilica_metadata::pdb::PdbId;
use cilica_metadata::{Table, Token};

use super::{Assembled, Assembler, NIL, Problem};

const IMAGE_BASE: u32 = 0x40_0000;
const SECTION_ALIGNMENT: u32 = 0x2000;
const FILE_ALIGNMENT: usize = 0x200;
const TEXT: u32 = SECTION_ALIGNMENT;
/// `.text` starts with the import address table and the CLI header.
const CLI_HEADER: u32 = TEXT + 8;
const DEBUG_ENTRY_SIZE: u32 = 28;
const BODIES: u32 = CLI_HEADER + 72;

#[derive(Default)]
pub struct Sections {
    bodies: Vec<u8>,
    /// Where in `bodies` provisional tokens are.
    token_offsets: Vec<usize>,
    resources: Vec<u8>,
    pub data: Vec<u8>,
    pub repeated_bytes: usize,
    data_labels: HashMap<String, u32>,
    /// Where each label was named, and the FieldRva row that wants its address.
    pub data_uses: Vec<(usize, String, Token)>,
}

fn align(bytes: &mut Vec<u8>, alignment: usize) -> u32 {
    bytes.resize(bytes.len().next_multiple_of(alignment), 0);
    bytes.len() as u32
}

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

impl Sections {
    /// Returns its address.
    pub fn add_body(&mut self, bytes: &[u8], token_offsets: &[usize]) -> u32 {
        let start = align(&mut self.bodies, 4);
        self.token_offsets.extend(token_offsets.iter().map(|offset| start as usize + offset));
        self.bodies.extend(bytes);
        BODIES + start
    }

    pub fn add_resource(&mut self, bytes: &[u8]) -> u32 {
        let start = align(&mut self.resources, 8);
        self.resources.extend((bytes.len() as u32).to_le_bytes().iter().chain(bytes));
        start
    }

    /// False if the label is taken.
    pub fn start_data(&mut self, label: String) -> bool {
        self.data_labels.insert(label, align(&mut self.data, 8)).is_none()
    }
}

impl Assembler<'_> {
    pub fn finish(&mut self, definitions: &HashMap<Token, Token>) -> Assembled {
        let mut sections = std::mem::take(&mut self.sections);
        for (start, label, row) in &sections.data_uses {
            match sections.data_labels.get(label) {
                Some(&offset) => self.metadata.row_mut(*row)[0] = offset,
                None => self.problems.push(Problem(*start, format!("no data is labelled `{label}`"))),
            }
        }
        self.metadata.arrange(definitions);
        for &offset in &sections.token_offsets {
            let place = sections.bodies[offset..].first_chunk_mut().expect("a token's four bytes");
            *place = self.metadata.final_token(Token(u32::from_le_bytes(*place))).0.to_le_bytes();
        }

        let mut text = [vec![0; (BODIES - TEXT) as usize], sections.bodies].concat();
        let resources = TEXT + align(&mut text, 8);
        text.extend(&sections.resources);
        let imports = TEXT + align(&mut text, 4);
        let stub = append_imports(&mut text, imports, self.entry_point != NIL);
        let entry_point = self.metadata.final_token(self.entry_point);
        let pdb = self.source.wants_pdb.then(|| self.pdb(entry_point));
        let debug = pdb.as_ref().map(|(id, _)| append_debug_directory(&mut text, id, self.source.output));
        let root = TEXT + align(&mut text, 4);
        // Addresses have a fixed size, so the metadata's own size is known before the data's address is.
        let size = self.metadata.finish([0; 16]).len() as u32;
        let data = (root + size).next_multiple_of(SECTION_ALIGNMENT);
        for row in 1..=self.metadata.rows(Table::FieldRva).len() as u32 {
            self.metadata.row_mut(Token::new(Table::FieldRva, row))[0] += data;
        }
        text.extend(self.metadata.finish(xxhash_rust::xxh3::xxh3_128(self.expansion.text.as_bytes()).to_le_bytes()));

        let entry_point = entry_point.0;
        let resources =
            if sections.resources.is_empty() { [0, 0] } else { [resources, sections.resources.len() as u32] };
        let header = words(&[72, 0x5_0002, root, size, 1, entry_point, resources[0], resources[1]]);
        text[(CLI_HEADER - TEXT) as usize..][..header.len()].copy_from_slice(&header);
        Assembled {
            image: portable_executable(&text, &sections.data, [imports, stub], debug, entry_point != 0),
            pdb: pdb.map(|pdb| pdb.1),
            has_entry_point: entry_point != 0,
        }
    }
}

/// The import of `mscoree.dll` and the jump to it, which Windows wants. Returns the jump's address.
fn append_imports(text: &mut Vec<u8>, address: u32, is_program: bool) -> u32 {
    let (lookup, hint, library) = (address + 40, address + 48, address + 62);
    text.extend(words(&[lookup, 0, 0, library, TEXT, 0, 0, 0, 0, 0, hint, 0]));
    text.extend(if is_program { b"\0\0_CorExeMain\0mscoree.dll\0" } else { b"\0\0_CorDllMain\0mscoree.dll\0" });
    text[..4].copy_from_slice(&hint.to_le_bytes());
    let stub = TEXT + align(text, 4) + 2;
    text.extend([0, 0, 0xFF, 0x25].into_iter().chain((IMAGE_BASE + TEXT).to_le_bytes()));
    stub
}

/// One CodeView entry, which names the portable PDB. Returns the directory's address.
fn append_debug_directory(text: &mut Vec<u8>, id: &PdbId, output: &Path) -> u32 {
    let (start, pdb) = (align(text, 4), output.with_extension("pdb"));
    let entry =
        [b"RSDS", &id[..16], &[1, 0, 0, 0], pdb.file_name().unwrap_or_default().as_encoded_bytes(), &[0]].concat();
    let (stamp, offset) = (u32::from_le_bytes([id[16], id[17], id[18], id[19]]), start + DEBUG_ENTRY_SIZE);
    text.extend(words(&[0, stamp, 0x504D_0100, 2, entry.len() as u32, TEXT + offset, FILE_ALIGNMENT as u32 + offset]));
    text.extend(entry);
    TEXT + start
}

fn portable_executable(
    text: &[u8],
    data: &[u8],
    [imports, stub]: [u32; 2],
    debug: Option<u32>,
    is_program: bool,
) -> Vec<u8> {
    let relocations = words(&[(stub + 2) & !0xFFF, 12, 0x3000 | (stub + 2) & 0xFFF]);
    let sections = [
        (b".text\0\0\0", text, 0x6000_0020),
        (b".sdata\0\0", data, 0xC000_0040),
        (b".reloc\0\0", &relocations, 0x4200_0040),
    ];
    let (mut table, mut contents, mut address, mut last) = (Vec::new(), Vec::new(), TEXT, 0);
    for (name, bytes, flags) in sections.into_iter().filter(|section| !section.1.is_empty()) {
        let offset = (FILE_ALIGNMENT + contents.len()) as u32;
        contents.extend(bytes);
        let size = FILE_ALIGNMENT as u32 + align(&mut contents, FILE_ALIGNMENT) - offset;
        table.extend(name.iter().copied().chain(words(&[bytes.len() as u32, address, size, offset, 0, 0, 0, flags])));
        (last, address) = (address, (address + bytes.len() as u32).next_multiple_of(SECTION_ALIGNMENT));
    }
    let code_size = text.len().next_multiple_of(FILE_ALIGNMENT) as u32;
    let characteristics = if is_program { 0x0022 } else { 0x2022 };
    let mut directories = [0; 32];
    for (index, start, size) in [(1, imports, 74), (5, last, 12), (12, TEXT, 8), (14, CLI_HEADER, 72)]
        .into_iter()
        .chain(debug.map(|start| (6, start, DEBUG_ENTRY_SIZE)))
    {
        directories[2 * index..][..2].copy_from_slice(&[start, size]);
    }

    let mut file = b"MZ".to_vec();
    file.resize(0x3C, 0);
    file.extend(words(&[0x80]));
    file.resize(0x80, 0);
    // The signature and the file header: i386, the number of sections, the optional header's size.
    file.extend(words(&[0x4550, 0x14C | (table.len() as u32 / 40) << 16, 0, 0, 0, 0xE0 | characteristics << 16]));
    // The optional header: PE32, sizes and addresses, versions, a console program, stack and heap.
    file.extend(words(&[0x30_010B, code_size, contents.len() as u32 - code_size, 0, stub, TEXT, last, IMAGE_BASE]));
    file.extend(words(&[
        SECTION_ALIGNMENT,
        FILE_ALIGNMENT as u32,
        4,
        0,
        4,
        0,
        address,
        FILE_ALIGNMENT as u32,
        0,
        0x8540_0003,
    ]));
    file.extend(words(&[0x10_0000, 0x1000, 0x10_0000, 0x1000, 0, 16]));
    file.extend(words(&directories));
    file.extend(table);
    align(&mut file, FILE_ALIGNMENT);
    [file, contents].concat()
}
