//! `cilica asm FILE.il [-o FILE.dll]`: assembles ILAsm text.

use crate::Failure;
use cilica_ilasm::{Source, assemble, decode_text};
use lexopt::prelude::*;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let (mut source, mut output) = (None, None);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('o') | Long("output") => output = Some(PathBuf::from(parser.value()?)),
            Short('h') | Long("help") => return crate::print(crate::HELP),
            Value(value) if source.is_none() => source = Some(PathBuf::from(value)),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let source = source.ok_or_else(|| Failure::usage("name a file to assemble, as in `cilica asm app.il`"))?;
    let output = output.unwrap_or_else(|| source.with_extension("dll"));
    assemble_file(&source, &output).map(|()| ExitCode::SUCCESS)
}

/// A program also gets a `runtimeconfig.json`, unless it has one.
pub fn assemble_file(source: &Path, output: &Path) -> Result<(), Failure> {
    let text = decode_text(fs::read(source).map_err(|error| Failure::in_file(source, error))?);
    let assembled = assemble(&Source::new(&text, source, output)).map_err(|errors| {
        errors.iter().for_each(|error| eprintln!("{error}"));
        Failure::in_file(source, "it does not assemble")
    })?;
    let write = |path: &Path, bytes: &[u8]| fs::write(path, bytes).map_err(|error| Failure::in_file(path, error));
    write(output, &assembled.image)?;
    let config = output.with_extension("runtimeconfig.json");
    if assembled.has_entry_point && !config.exists() {
        write(&config, cilica_host::DEFAULT_RUNTIME_CONFIG.as_bytes())?;
    }
    Ok(())
}
