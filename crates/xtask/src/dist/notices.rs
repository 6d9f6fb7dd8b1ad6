//! The licences of the crates that are linked into what is released, from the crates' own files.

use super::{SETUP_MANIFEST, output_of};
use crate::toolchain;
use anyhow::{Context, Result};
use cilica_harness::{files_under, repository};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

const RELEASED: [(&str, &str); 2] = [("Cargo.toml", "cilica-native"), (SETUP_MANIFEST, "cilica-setup")];
const NOTICE_FILES: [&str; 6] = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE"];

/// `THIRD-PARTY-NOTICES.md`, followed by a table of the crates and by each distinct notice.
pub fn text() -> Result<String> {
    let (mut rows, mut notices) = (BTreeSet::new(), BTreeMap::<String, BTreeSet<String>>::new());
    for (manifest, root) in RELEASED {
        for package in linked_packages(manifest, root)? {
            let field = |name: &str| package[name].as_str().unwrap_or_default();
            let name = format!("{} {}", field("name"), field("version"));
            rows.insert(format!("| {name} | {} | {} |\n", field("license"), field("repository")));
            for notice in notices_in(&Path::new(field("manifest_path")).with_file_name(""))? {
                notices.entry(notice).or_default().insert(name.clone());
            }
        }
    }
    let mut text = std::fs::read_to_string(repository().join("THIRD-PARTY-NOTICES.md"))?;
    write!(text, "\n## Crates\n\n| Crate | Licence | Source |\n|---|---|---|\n{}", String::from_iter(rows))?;
    for (notice, names) in notices {
        write!(text, "\n## {}\n\n````text\n{notice}\n````\n", Vec::from_iter(names).join(", "))?;
    }
    Ok(text)
}

/// Cargo's descriptions of the packages from a registry that `root` is linked with.
fn linked_packages(manifest: &str, root: &str) -> Result<Vec<serde_json::Value>> {
    let cargo = |arguments: &[&str]| {
        output_of(toolchain::cargo().args(arguments).args(["--locked", "--manifest-path", manifest]))
    };
    let tree = cargo(&["tree", "--package", root, "--edges", "normal,no-proc-macro", "--prefix", "none"])?;
    let linked: BTreeSet<(&str, &str)> =
        tree.lines().filter_map(|line| line.trim_end_matches(" (*)").split_once(" v")).collect();
    let metadata = cargo(&["metadata", "--format-version", "1", "--filter-platform", "host-tuple"])?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let is_linked = |package: &&serde_json::Value| {
        package["name"].as_str().zip(package["version"].as_str()).is_some_and(|key| linked.contains(&key))
    };
    Ok(metadata["packages"].as_array().context("Cargo lists no packages")?.iter().filter(is_linked).cloned().collect())
}

/// At any depth, since a crate may bring the source of a C library.
fn notices_in(folder: &Path) -> Result<Vec<String>> {
    let is_notice = |file: &&std::path::PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
        NOTICE_FILES.iter().any(|start| name.starts_with(start)) && !name.ends_with(".RS")
    };
    let read =
        |file| Ok(String::from_utf8_lossy(&std::fs::read(file)?).replace('\r', "").trim_matches('\n').to_owned());
    files_under(folder)?.iter().filter(is_notice).map(read).collect()
}
