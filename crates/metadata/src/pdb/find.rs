//! Finds an assembly's portable PDB: inside it, or beside it.

use std::path::{Path, PathBuf};

use super::Symbols;
use crate::{DebugEntry, Image};

/// Deflate cannot do better than about a thousand to one; no real PDB does better than this.
const MOST_COMPRESSION: usize = 200;

impl Symbols {
    /// The file that has them, and the symbols or why they cannot be used.
    pub fn find(image: &Image, assembly: &Path) -> Option<(PathBuf, Result<Self, String>)> {
        let beside = assembly.with_extension("pdb");
        let read = |entry| match entry {
            DebugEntry::EmbeddedPdb(deflated) => {
                let bytes =
                    miniz_oxide::inflate::decompress_to_vec_with_limit(deflated, deflated.len() * MOST_COMPRESSION);
                Some((assembly.to_owned(), bytes.map_err(|error| error.to_string()).and_then(|bytes| parse(&bytes))))
            }
            DebugEntry::PdbId(id) => beside.is_file().then(|| {
                let symbols =
                    crate::read_file(&beside).map_err(|error| error.to_string()).and_then(|bytes| parse(&bytes));
                (
                    beside.clone(),
                    symbols.and_then(|it| if it.id == id { Ok(it) } else { Err("it is from another build".into()) }),
                )
            }),
        };
        // An embedded one comes last.
        image.debug_entries().into_iter().rev().find_map(read)
    }
}

fn parse(bytes: &[u8]) -> Result<Symbols, String> {
    Symbols::read(bytes).map_err(|error| format!("it is not a sound portable PDB ({error})"))
}
