//! The command line: picks a command from the first argument, and reports what goes wrong.

mod asm;
mod cache;
mod compile;
mod completions;
mod debug;
mod disasm;
mod failure;
mod help;
mod host;
pub mod host_path;
mod info;
mod inspect;
mod jit;
mod overlay;
mod run;
mod sdk;
mod setup;
mod source;
mod symbols;
mod verify;

use failure::Failure;
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

/// Does what the command line asks. `arguments` does not include the program's name. cilica *stands in* for
/// `dotnet` when a program that runs on it has started it again.
pub fn main(arguments: impl IntoIterator<Item = OsString>, is_standing_in: bool) -> ExitCode {
    dispatch(lexopt::Parser::from_args(arguments), is_standing_in).unwrap_or_else(Failure::report)
}

fn dispatch(mut parser: lexopt::Parser, is_standing_in: bool) -> Result<ExitCode, Failure> {
    let first = parser.raw_args()?.peek().map(|first| first.to_string_lossy().into_owned());
    let command: fn(lexopt::Parser) -> Result<ExitCode, Failure> = match first.as_deref() {
        Some("-h" | "--help" | "help") => help::command,
        Some("completions") => completions::command,
        Some("--list-sdks") => |_| print(&info::sdks()),
        Some("--list-runtimes") => |_| print(&info::runtimes()),
        Some("exec") => run::command,
        Some("asm") => asm::command,
        Some("cache") => cache::command,
        Some("compile") => compile::command,
        Some("debug") => debug::command,
        Some("disasm") => disasm::command,
        Some("verify") => verify::command,
        Some("explain") => inspect::explain,
        Some("profile") => inspect::profile,
        Some("host") => host::command,
        Some("overlay") => overlay::command,
        Some("jit") => jit::command,
        Some("setup") => |mut parser| setup::command(parser.raw_args()?),
        Some(first) if sdk::takes(first, is_standing_in) => return sdk::command(parser),
        Some("-V" | "--version") => |_| print(info::VERSION),
        Some("--info") => |_| print(&info::summary()),
        _ => return run::command(parser),
    };
    parser.value()?;
    command(parser)
}

fn print(text: &str) -> Result<ExitCode, Failure> {
    writeln!(std::io::stdout(), "{text}").map_or_else(Failure::from_output, |()| Ok(ExitCode::SUCCESS))
}
