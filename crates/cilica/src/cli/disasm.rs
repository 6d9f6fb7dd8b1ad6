//! `cilica disasm FILE [--method PATTERN] [--source | --no-pdb]`: lists an assembly's IL.

use crate::cli::Failure;
use cilica_ilasm::{MethodPattern, Options, disassemble};
use cilica_metadata::Image;
use lexopt::prelude::*;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let (mut path, mut pattern, mut reads_pdb, mut shows_source) = (None, None, true, false);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('m') | Long("method") => pattern = Some(parser.value()?.string()?),
            Long("no-pdb") => reads_pdb = false,
            Long("source") => shows_source = true,
            Short('h') | Long("help") => return crate::cli::help::show("disasm"),
            Value(value) if path.is_none() => path = Some(PathBuf::from(value)),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let path = path.ok_or_else(|| Failure::usage("name an assembly to list, as in `cilica disasm app.dll`"))?;
    let bytes = cilica_metadata::read_file(&path).map_err(|error| Failure::in_file(&path, error))?;
    let image = Image::parse(&bytes).map_err(|error| Failure::in_file(&path, error))?;

    let mut output = BufWriter::new(std::io::stdout().lock());
    let symbols = reads_pdb.then(|| crate::cli::symbols::find(&image, &path)).flatten();
    if shows_source && symbols.is_none() {
        return Err(Failure::in_file(&path, "`--source` needs a portable PDB, embedded or beside the file"));
    }
    let (methods, source_folder) = (pattern.as_deref().map(MethodPattern::new), path.parent().filter(|_| shows_source));
    let listed = disassemble(
        &image,
        Options { pattern: methods.as_ref(), symbols: symbols.as_ref(), source_folder },
        &mut output,
    );
    let summary = match listed.and_then(|summary| output.flush().map(|()| summary)) {
        Ok(summary) => summary,
        Err(error) => return Failure::from_output(error),
    };
    match (summary.damage.first(), pattern) {
        (Some(first), _) => {
            Err(Failure::in_file(&path, format!("damaged declarations: {}, the first {first}", summary.damage.len())))
        }
        (None, Some(pattern)) if summary.methods == 0 => {
            Err(Failure::in_file(&path, format!("no method matches `{pattern}`")))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
