//! `cilica APP.dll ARGS`: runs a program.

use crate::cli::Failure;
use cilica::{Builder, Fate};
use cilica_corelib::Inspection;
use cilica_host::{App, Options, Search};
use lexopt::prelude::*;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Reads the host's options up to the program's name. The rest belongs to the program.
pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let mut options = Options::default();
    let (mut requires_verifiable, mut trusted) = (false, Vec::new());
    let (mut profiles, mut profile_output) = (Vec::new(), None);
    let program = loop {
        match parser.next()? {
            Some(Long("runtimeconfig")) => options.runtime_config = Some(parser.value()?.into()),
            Some(Long("depsfile")) => options.dependencies_file = Some(parser.value()?.into()),
            Some(Long("additionalprobingpath")) => options.probing_paths.push(parser.value()?.into()),
            Some(Long("fx-version")) => options.framework_version = Some(parser.value()?.string()?),
            Some(Long("roll-forward")) => options.roll_forward = Some(parser.value()?.string()?),
            Some(Long("require-verifiable")) => requires_verifiable = true,
            Some(Long("profile")) => profiles.push(parser.value()?),
            Some(Long("write-profile")) => profile_output = Some(parser.value()?),
            Some(Long("trust")) => trusted.push(parser.value()?.string()?),
            Some(Value(program)) => break PathBuf::from(program),
            Some(option) => return Err(option.unexpected().into()),
            None => return Err(Failure::usage("name a program to run, as in `cilica app.dll`")),
        }
    };
    if !requires_verifiable && !trusted.is_empty() {
        return Err(Failure::usage("`--trust` means nothing without `--require-verifiable`"));
    }
    let mut builder = Builder::from(sole_program(&program, &options)?).arguments(parser.raw_args()?);
    builder = profiles.into_iter().fold(builder, Builder::profile);
    builder = profile_output.into_iter().fold(builder, Builder::write_profile);
    run(if requires_verifiable { builder.require_verifiable(trusted) } else { builder }, Inspection::default())
}

/// For the one program that this process is to run.
pub fn sole_program(program: &Path, options: &Options) -> Result<App, Failure> {
    let app = resolve(program, options)?;
    // SAFETY: commands start no thread before their program.
    unsafe { crate::cli::host_path::adapt_to(&app) };
    Ok(app)
}

pub fn resolve(program: &Path, options: &Options) -> Result<App, Failure> {
    resolve_build(program, options, false)
}

pub fn resolve_build(program: &Path, options: &Options, is_for_debugger: bool) -> Result<App, Failure> {
    let is_source = program.extension().is_some_and(|extension| extension == "cs" || extension == "il");
    let assembly = if is_source { crate::cli::source::compiled(program, is_for_debugger)? } else { program.to_owned() };
    Ok(App::resolve_with(&assembly, &Search::from_environment(), options)?)
}

pub fn run(builder: Builder, inspection: Inspection) -> Result<ExitCode, Failure> {
    match builder.own_process().start_inspected(inspection).and_then(|runtime| runtime.run_main()) {
        // Only the low byte reaches the parent process.
        Ok(Fate::Exited(code)) => Ok(ExitCode::from(code as u8)),
        Ok(fate) => Err(Failure::new(format_args!("the program {fate}"))),
        Err(error) => Err(Failure::new(error)),
    }
}
