//! `cilica verify FILE... [--json] [--invalid-only]`: checks assemblies for type safety.

use crate::cli::Failure;
use cilica_host::App;
use cilica_types::TypeSystem;
use cilica_verify::{Finding, Severity, verify_assembly};
use lexopt::prelude::*;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// A file that cannot be read at all is told apart from one with findings.
const UNREADABLE: u8 = 2;

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let (mut paths, mut as_json, mut least) = (Vec::new(), false, Severity::Unverifiable);
    while let Some(argument) = parser.next()? {
        match argument {
            Long("json") => as_json = true,
            Long("invalid-only") => least = Severity::Invalid,
            Short('h') | Long("help") => return crate::cli::help::show("verify"),
            Value(value) => paths.push(PathBuf::from(value)),
            _ => return Err(argument.unexpected().into()),
        }
    }
    if paths.is_empty() {
        return Err(Failure::usage("name the assemblies to check, as in `cilica verify app.dll`"));
    }
    let (mut reports, mut exit_code) = (Vec::new(), 0);
    for path in &paths {
        match findings_in(path) {
            Ok(findings) => reports.extend(
                findings.into_iter().filter(|finding| finding.severity >= least).map(|finding| (path, finding)),
            ),
            Err(failure) => {
                failure.report();
                exit_code = UNREADABLE;
            }
        }
    }
    let mut output = BufWriter::new(io::stdout().lock());
    let written = if as_json { write_json(&mut output, &reports) } else { write_text(&mut output, &reports) };
    if let Err(error) = written.and_then(|()| output.flush()) {
        Failure::from_output(error)?;
    }
    Ok(ExitCode::from(exit_code.max(u8::from(!reports.is_empty()))))
}

/// References bind as they would if the file were run.
fn findings_in(path: &Path) -> Result<Vec<Finding>, Failure> {
    let app = App::resolve(path)?;
    let is_core_library = app.path.file_name() == app.core_library.file_name();
    let core_library = if is_core_library { &app.path } else { &app.core_library };
    let trusted = app.assemblies.into_iter().map(|assembly| assembly.path).collect();
    let types = TypeSystem::new(core_library, trusted).map_err(Failure::new)?;
    // The default context would give the framework's assembly for a file that has taken its name.
    let module = match types.load_from_path(&app.path) {
        Ok(module) if module.path() == Some(&app.path) => module,
        _ => types.new_context(types.permanent()).load_from_path(&app.path).map_err(Failure::new)?,
    };
    let mut findings = verify_assembly(module);
    if !findings.is_empty()
        && let Some(symbols) = crate::cli::symbols::find(module.image(), &app.path)
    {
        for finding in &mut findings {
            let place = finding.il_offset.and_then(|offset| symbols.line_of(finding.token, offset));
            finding.source = place.map(|(file, line)| (file.to_owned(), line));
        }
    }
    Ok(findings)
}

fn write_text(output: &mut impl Write, reports: &[(&PathBuf, Finding)]) -> io::Result<()> {
    for (path, finding) in reports {
        // Names come from the file, and must not be able to forge a line.
        let text: String = finding
            .to_string()
            .chars()
            .flat_map(|it| if it.is_control() { it.escape_default().collect() } else { vec![it] })
            .collect();
        writeln!(output, "{}: {text}", path.display())?;
    }
    Ok(())
}

fn write_json(output: &mut impl Write, reports: &[(&PathBuf, Finding)]) -> io::Result<()> {
    let objects = reports.iter().map(|(path, finding)| {
        serde_json::json!({
            "file": path.to_string_lossy(),
            "severity": finding.severity.name(),
            "rule": finding.rule.name(),
            "member": finding.subject,
            "token": format!("0x{:08X}", finding.token.0),
            "offset": finding.il_offset,
            "source": finding.source.as_ref().map(|source| &source.0),
            "line": finding.source.as_ref().map(|source| source.1),
            "message": finding.message,
            "found": finding.found,
            "expected": finding.expected,
        })
    });
    serde_json::to_writer_pretty(&mut *output, &objects.collect::<Vec<_>>())?;
    writeln!(output)
}
