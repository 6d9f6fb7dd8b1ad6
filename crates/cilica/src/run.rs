//! `cilica APP.dll ARGS`: runs a program.

use crate::Failure;
use cilica_host::App;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

pub fn command(path: &Path, _arguments: Vec<OsString>) -> Result<ExitCode, Failure> {
    let app = App::resolve(path)?;
    Err(Failure::in_file(&app.path, "running programs is not built yet"))
}
