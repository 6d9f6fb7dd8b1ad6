//! `cilica asm FILE.il [-o FILE.dll] [--debug]`: assembles ILAsm text.

use crate::cli::Failure;
use cilica_ilasm::{Assembled, Source, assemble, decode_text};
use lexopt::prelude::*;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let (mut source, mut output, mut wants_pdb) = (None, None, false);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('o') | Long("output") => output = Some(PathBuf::from(parser.value()?)),
            Long("debug") => wants_pdb = true,
            Short('h') | Long("help") => return crate::cli::help::show("asm"),
            Value(value) if source.is_none() => source = Some(PathBuf::from(value)),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let source = source.ok_or_else(|| Failure::usage("name a file to assemble, as in `cilica asm app.il`"))?;
    let output = output.unwrap_or_else(|| source.with_extension("dll"));
    if output.canonicalize().is_ok_and(|output| source.canonicalize().is_ok_and(|source| source == output)) {
        return Err(Failure::in_file(&source, "the output would overwrite the source"));
    }
    write_files(assemble_file(&source, &output, wants_pdb)?, &output).map(|()| ExitCode::SUCCESS)
}

/// Prints any errors.
pub fn assemble_file(source: &Path, output: &Path, wants_pdb: bool) -> Result<Assembled, Failure> {
    let text = decode_text(cilica_metadata::read_file(source).map_err(|error| Failure::in_file(source, error))?);
    assemble(&Source { wants_pdb, ..Source::new(&text, source, output) }).map_err(|errors| {
        errors.iter().for_each(|error| eprintln!("{error}"));
        Failure::in_file(source, "it does not assemble")
    })
}

/// A program also gets a `runtimeconfig.json`, unless it has one.
pub fn write_files(assembled: Assembled, output: &Path) -> Result<(), Failure> {
    let write = |path: &Path, bytes: &[u8]| fs::write(path, bytes).map_err(|error| Failure::in_file(path, error));
    write(output, &assembled.image)?;
    assembled.pdb.map_or(Ok(()), |pdb| write(&output.with_extension("pdb"), &pdb))?;
    let config = output.with_extension("runtimeconfig.json");
    if assembled.has_entry_point && !config.exists() {
        write(&config, cilica_host::DEFAULT_RUNTIME_CONFIG.as_bytes())?;
    }
    Ok(())
}
