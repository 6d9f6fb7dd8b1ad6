//! `cilica APP.dll ARGS`: runs a program.

use crate::Failure;
use cilica_corelib::Launch;
use cilica_host::App;
use cilica_jit_api::recording::Writer;
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::ExitCode;

pub fn command(path: &Path, arguments: Vec<OsString>) -> Result<ExitCode, Failure> {
    run(App::resolve(path)?, arguments, None)
}

pub fn run(app: App, arguments: Vec<OsString>, recording: Option<Writer<File>>) -> Result<ExitCode, Failure> {
    let launch = Launch {
        main_assembly: app.path,
        arguments,
        core_library: app.core_library,
        trusted_assemblies: app.assemblies.into_iter().map(|assembly| assembly.path).collect(),
        native_directories: app.native_directories,
        properties: app.properties,
        recording,
    };
    // Only the low byte reaches the parent process.
    cilica_corelib::run(launch).map(|code| ExitCode::from(code as u8)).map_err(Failure::new)
}
