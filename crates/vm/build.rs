//! Names the sources that stored code depends on, so that builds of them for two processors can know each other.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

fn main() {
    let mut crates = BTreeSet::new();
    add_with_dependencies("vm", &mut crates);
    let mut digest = DefaultHasher::new();
    env!("CARGO_PKG_VERSION").hash(&mut digest);
    for folder in crates {
        println!("cargo::rerun-if-changed={}", folder.join("src").display());
        add_files(&folder.join("src"), &mut digest);
    }
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=CILICA_SOURCES={:016x}", digest.finish());
}

/// A crate that was published alone has no neighbours, and its version must do.
fn add_with_dependencies(name: &str, crates: &mut BTreeSet<PathBuf>) {
    let folder = Path::new("..").join(name);
    let Ok(manifest) = std::fs::read_to_string(folder.join("Cargo.toml")) else { return };
    if crates.insert(folder) {
        let lines = manifest.lines().take_while(|&line| line != "[dev-dependencies]");
        let names = lines.filter_map(|line| line.strip_prefix("cilica-")?.split_once(".workspace"));
        names.for_each(|(name, _)| add_with_dependencies(name, crates));
    }
}

fn add_files(path: &Path, digest: &mut DefaultHasher) {
    let Ok(entries) = path.read_dir() else { return std::fs::read(path).ok().hash(digest) };
    let paths: BTreeSet<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.iter().for_each(|path| add_files(path, digest));
}
