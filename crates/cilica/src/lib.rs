//! The command line: picks a command from the first argument, and reports what goes wrong.

mod disasm;
mod failure;
mod jit;
mod run;
mod setup;

use failure::Failure;
use lexopt::prelude::*;
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

const HELP: &str = "\
cilica runs .NET 10 programs on its own compilers and garbage collector.

Usage:
  cilica APP.dll [ARGS...]                      Run a program
  cilica disasm FILE [--method PATTERN]         List an assembly's IL, or only some methods: 'List::Add*'
  cilica jit record -o FILE APP.dll [ARGS...]   Run a program, and record every compilation
  cilica jit replay FILE                        Repeat a recording's compilations, and compare the code
  cilica setup [--sdk]                          Install the .NET class library, or the whole SDK
  cilica --help | --version

Environment:
  DOTNET_ROOT=FOLDER            Look for .NET here first
  DOTNET_TieredCompilation=0    Optimize every method at its first call
  DOTNET_TieredPGO=0            Optimize without profiles
  DOTNET_JitDisasm=PATTERN      Print the machine code of some methods
  DOTNET_JitDisasmSummary=1     Print a line for each compilation
  DOTNET_JitStdOutFile=FILE     Send those two to a file
  CILICA_TIER=baseline          Never optimize
  CILICA_STRESS=gc,tier,deopt   Collect, tier up or deoptimize far more often than needed";

/// Does what the command line asks. `arguments` does not include the program's name.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    dispatch(lexopt::Parser::from_args(arguments)).unwrap_or_else(Failure::report)
}

fn dispatch(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    match parser.next()? {
        None => Err(Failure::usage("name a program to run, as in `cilica app.dll`")),
        Some(Short('h') | Long("help")) => print(HELP),
        Some(Short('V') | Long("version")) => print(concat!("cilica ", env!("CARGO_PKG_VERSION"))),
        Some(Value(first)) => match first.to_str() {
            Some("help") => print(HELP),
            Some("disasm") => disasm::command(parser),
            Some("jit") => jit::command(parser),
            Some("setup") => setup::command(parser.raw_args()?),
            _ => run::command(first.as_ref(), parser.raw_args()?.collect()),
        },
        Some(option) => Err(option.unexpected().into()),
    }
}

fn print(text: &str) -> Result<ExitCode, Failure> {
    writeln!(std::io::stdout(), "{text}").map_or_else(Failure::from_output, |()| Ok(ExitCode::SUCCESS))
}
