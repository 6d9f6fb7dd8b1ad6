//! `cilica APP.dll ARGS`: runs a program.

use crate::Failure;
use cilica_corelib::{Launch, Trust};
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
    let (mut requires_verifiable, mut trusted) = (false, Vec::new());
    let mut extras = Extras::default();
    let program = loop {
        match parser.next()? {
            Some(Long("runtimeconfig")) => options.runtime_config = Some(parser.value()?.into()),
            Some(Long("depsfile")) => options.dependencies_file = Some(parser.value()?.into()),
            Some(Long("additionalprobingpath")) => options.probing_paths.push(parser.value()?.into()),
            Some(Long("fx-version")) => options.framework_version = Some(parser.value()?.string()?),
            Some(Long("roll-forward")) => options.roll_forward = Some(parser.value()?.string()?),
            Some(Long("require-verifiable")) => requires_verifiable = true,
            Some(Long("profile")) => extras.profiles.push(parser.value()?.into()),
            Some(Long("write-profile")) => extras.profile_output = Some(parser.value()?.into()),
            Some(Long("trust")) => trusted.push(parser.value()?.string()?),
            Some(Value(program)) => break PathBuf::from(program),
            Some(option) => return Err(option.unexpected().into()),
            None => return Err(Failure::usage("name a program to run, as in `cilica app.dll`")),
        }
    };
    if !requires_verifiable && !trusted.is_empty() {
        return Err(Failure::usage("`--trust` means nothing without `--require-verifiable`"));
    }
    let app = resolve(&program, &options)?;
    extras.trust = requires_verifiable.then(|| trust(&app, trusted)).transpose()?;
    run(app, parser.raw_args()?.collect(), extras)
}

/// All installed frameworks lie two levels below one folder.
fn trust(app: &App, assemblies: Vec<String>) -> Result<Trust, Failure> {
    let frameworks = app.framework.directory.ancestors().nth(2).filter(|frameworks| !app.path.starts_with(frameworks));
    let reason = "`--require-verifiable` cannot tell the application from the framework, which lies in the same place";
    Ok(Trust { frameworks: frameworks.ok_or_else(|| Failure::in_file(&app.path, reason))?.to_owned(), assemblies })
}

pub fn resolve(program: &Path, options: &Options) -> Result<App, Failure> {
    let is_source = program.extension().is_some_and(|extension| extension == "cs" || extension == "il");
    let assembly = if is_source { crate::source::compiled(program)? } else { program.to_owned() };
    Ok(App::resolve_with(&assembly, &Search::from_environment(), options)?)
}

/// What `dotnet` has no options for. See [`Launch`].
#[derive(Default)]
pub struct Extras {
    pub trust: Option<Trust>,
    pub profiles: Vec<PathBuf>,
    pub profile_output: Option<PathBuf>,
    pub recording: Option<Writer<File>>,
    pub watcher: Option<&'static dyn cilica_vm::watch::Watcher>,
}

pub fn run(app: App, arguments: Vec<OsString>, extras: Extras) -> Result<ExitCode, Failure> {
    let Extras { trust, profiles, profile_output, recording, watcher } = extras;
    let launch = Launch {
        main_assembly: app.path,
        arguments,
        core_library: app.core_library,
        trusted_assemblies: app.assemblies.into_iter().map(|assembly| assembly.path).collect(),
        native_directories: app.native_directories,
        native_overrides: crate::host_policy::overrides(),
        properties: app.properties,
        trust,
        profiles,
        profile_output,
        recording,
        watcher,
    };
    // Only the low byte reaches the parent process.
    cilica_corelib::run(launch).map(|code| ExitCode::from(code as u8)).map_err(Failure::new)
}
