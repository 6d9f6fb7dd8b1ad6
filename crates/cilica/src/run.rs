//! `cilica APP.dll ARGS`: runs a program.

use crate::Failure;
use cilica_corelib::Launch;
use cilica_host::{App, Options, Search};
use cilica_jit_api::recording::Writer;
use lexopt::prelude::*;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Reads the host's options up to the program's name. The rest belongs to the program.
pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let mut options = Options::default();
    let program = loop {
        match parser.next()? {
            Some(Long("runtimeconfig")) => options.runtime_config = Some(parser.value()?.into()),
            Some(Long("depsfile")) => options.dependencies_file = Some(parser.value()?.into()),
            Some(Long("additionalprobingpath")) => options.probing_paths.push(parser.value()?.into()),
            Some(Long("fx-version")) => options.framework_version = Some(parser.value()?.string()?),
            Some(Long("roll-forward")) => options.roll_forward = Some(parser.value()?.string()?),
            Some(Value(program)) => break PathBuf::from(program),
            Some(option) => return Err(option.unexpected().into()),
            None => return Err(Failure::usage("name a program to run, as in `cilica app.dll`")),
        }
    };
    run(resolve(&program, &options)?, parser.raw_args()?.collect(), None)
}

pub fn resolve(program: &Path, options: &Options) -> Result<App, Failure> {
    let is_source = program.extension().is_some_and(|extension| extension == "cs");
    let assembly = if is_source { crate::source::compiled(program)? } else { program.to_owned() };
    Ok(App::resolve_with(&assembly, &Search::from_environment(), options)?)
}

pub fn run(app: App, arguments: Vec<OsString>, recording: Option<Writer<File>>) -> Result<ExitCode, Failure> {
    let launch = Launch {
        main_assembly: app.path,
        arguments,
        core_library: app.core_library,
        trusted_assemblies: app.assemblies.into_iter().map(|assembly| assembly.path).collect(),
        native_directories: app.native_directories,
        native_overrides: crate::host_policy::overrides(),
        properties: app.properties,
        recording,
    };
    // Only the low byte reaches the parent process.
    cilica_corelib::run(launch).map(|code| ExitCode::from(code as u8)).map_err(Failure::new)
}
