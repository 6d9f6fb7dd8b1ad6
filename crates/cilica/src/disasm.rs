//! `cilica disasm FILE [--method PATTERN]`: lists an assembly's IL.

use crate::Failure;
use cilica_ilasm::{MethodPattern, disassemble};
use cilica_metadata::Image;
use lexopt::prelude::*;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let (mut path, mut pattern) = (None, None);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('m') | Long("method") => pattern = Some(parser.value()?.string()?),
            Long("no-pdb") => {}
            Short('h') | Long("help") => return crate::print(crate::HELP),
            Value(value) if path.is_none() => path = Some(PathBuf::from(value)),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let path = path.ok_or_else(|| Failure::usage("name an assembly to list, as in `cilica disasm app.dll`"))?;
    let bytes = std::fs::read(&path).map_err(|error| Failure::in_file(&path, error))?;
    let image = Image::parse(&bytes).map_err(|error| Failure::in_file(&path, error))?;

    let mut output = BufWriter::new(std::io::stdout().lock());
    let listed = disassemble(&image, pattern.as_deref().map(MethodPattern::new).as_ref(), &mut output);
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
