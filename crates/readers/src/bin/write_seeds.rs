//! `write-seeds FOLDER [NAME...]`: gives each fuzz target its first inputs, in `FOLDER/NAME`.

use std::path::PathBuf;

use anyhow::{Context, Result};

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).context("name the folder to fill")?);
    let names: Vec<String> = std::env::args().skip(2).collect();
    for reader in cilica_readers::READERS.iter().filter(|it| names.is_empty() || names.contains(&it.name.to_owned())) {
        std::fs::create_dir_all(folder.join(reader.name))?;
        for (number, seed) in (reader.seeds)()?.iter().enumerate() {
            std::fs::write(folder.join(format!("{}/seed-{number}", reader.name)), seed)?;
        }
    }
    Ok(())
}
