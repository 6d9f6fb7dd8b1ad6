//! An assembly's portable PDB, for the commands that can do without.

use cilica_metadata::Image;
use cilica_metadata::pdb::Symbols;
use std::path::Path;

/// A PDB that cannot be used is worth a warning, and no more.
pub fn find(image: &Image, assembly: &Path) -> Option<Symbols> {
    let (path, symbols) = Symbols::find(image, assembly)?;
    symbols.inspect_err(|cause| eprintln!("cilica: {}: the PDB is ignored: {cause}", path.display())).ok()
}
