//! Finds an assembly's portable PDB: inside it, or beside it.

use cilica_metadata::pdb::Symbols;
use cilica_metadata::{DebugEntry, Image};
use std::path::Path;

/// Deflate cannot do better than about a thousand to one; no real PDB does better than this.
const MOST_COMPRESSION: usize = 200;

/// A PDB that cannot be used is worth a warning, and no more.
pub fn find(image: &Image, assembly: &Path) -> Option<Symbols> {
    let beside = assembly.with_extension("pdb");
    let read = |entry| match entry {
        DebugEntry::EmbeddedPdb(deflated) => {
            let bytes = miniz_oxide::inflate::decompress_to_vec_with_limit(deflated, deflated.len() * MOST_COMPRESSION);
            Some((assembly, bytes.map_err(|error| error.to_string()).and_then(|bytes| parse(&bytes))))
        }
        DebugEntry::PdbId(id) => beside.is_file().then(|| {
            let symbols = std::fs::read(&beside).map_err(|error| error.to_string()).and_then(|bytes| parse(&bytes));
            (&*beside, symbols.and_then(|it| if it.id == id { Ok(it) } else { Err("it is from another build".into()) }))
        }),
    };
    // An embedded one comes last.
    let (path, symbols) = image.debug_entries().into_iter().rev().find_map(read)?;
    symbols.inspect_err(|cause| eprintln!("cilica: {}: the PDB is ignored: {cause}", path.display())).ok()
}

fn parse(bytes: &[u8]) -> Result<Symbols, String> {
    Symbols::read(bytes).map_err(|error| format!("it is not a sound portable PDB ({error})"))
}
