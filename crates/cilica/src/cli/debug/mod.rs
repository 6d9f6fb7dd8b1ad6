//! `cilica debug`: the adapter that an editor starts. The debugger proper runs inside the program. This starts or finds
//! that, passes messages both ways, and adds what can only be seen from outside: output and the exit code.

mod adapter;
mod client;
mod program;

use crate::cli::{Failure, run};
use cilica_corelib::Inspection;
use lexopt::prelude::*;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    match parser.next()? {
        None => adapter::serve()
            .map(|()| ExitCode::SUCCESS)
            .map_err(|error| Failure::new(format_args!("the debugger's client: {error}"))),
        Some(Long("connect")) => {
            let (socket, program) = (PathBuf::from(parser.value()?), PathBuf::from(parser.value()?));
            run_connected(&socket, &program, parser)
        }
        Some(Short('h') | Long("help")) => crate::cli::help::show("debug"),
        Some(_) => {
            Err(Failure::usage("`cilica debug` takes no arguments: the editor's `launch` request names the program"))
        }
    }
}

/// How the adapter starts a program.
fn run_connected(socket: &Path, program: &Path, mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let app = run::resolve_build(program, &Default::default(), true)?;
    let connection = UnixStream::connect(socket).map_err(|error| Failure::in_file(socket, error))?;
    let inspection = Inspection { debugger: Some(connection), ..Default::default() };
    run::run(cilica::Builder::from(app).arguments(parser.raw_args()?), inspection)
}
