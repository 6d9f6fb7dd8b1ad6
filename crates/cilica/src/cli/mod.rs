//! The command line: picks a command from the first argument, and reports what goes wrong.

mod asm;
mod cache;
mod compile;
mod disasm;
mod failure;
mod host;
pub mod host_path;
mod info;
mod inspect;
mod jit;
mod jit_diff;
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

const HELP: &str = "\
cilica runs .NET 10 programs on its own compilers and garbage collector.

Usage:
  cilica APP.dll [ARGS...]                      Run a program
  cilica APP.cs [ARGS...]                       Compile a C# file, unless it is unchanged, and run it
  cilica APP.il [ARGS...]                       Assemble ILAsm text, and run it
  cilica asm FILE.il [-o FILE.dll] [--debug]    Assemble ILAsm text; --debug also writes a PDB
  cilica compile APP.dll [-o FOLDER]            Precompile a program, into a file beside it; also --profile, --cpu
  cilica compile --framework                    Precompile the class library, into the cache
  cilica cache info | clear                     Show or empty the cache of compiled code
  cilica disasm FILE [--method PATTERN]         List an assembly's IL, or only some methods: 'List::Add*'
                                                --source adds source lines; --no-pdb ignores the PDB
  cilica verify FILE... [--json]                Check assemblies for type safety; also --invalid-only
  cilica explain APP.dll --method PATTERN       Run a program, and tell how some methods were compiled, and why
                 [-o FILE] [--html FILE] [-- ARGS...]
  cilica profile APP.dll [-o FILE] [-- ARGS...] Run a program, and draw a flame graph; also --allocations, --calls
  cilica jit record -o FILE APP.dll [ARGS...]   Run a program, and record every compilation
  cilica jit replay FILE                        Repeat a recording's compilations, and compare the code
  cilica jit diff FILE [BASE [NEW]]             Compare two builds over a recording; --method PATTERN lists the changes
  cilica host A.dll B.dll [--memory-limit MB]   Run several programs in one process, each in a domain of its own
  cilica overlay FOLDER [--library FILE]        Make a DOTNET_ROOT whose `dotnet` and launchers run on cilica
  cilica build|publish|restore|... [ARGS...]    Run a command of the .NET SDK
  cilica setup [--sdk]                          Install the .NET class library, or the whole SDK
  cilica --help | --version | --info | --list-runtimes | --list-sdks

Options before the program's name, as for `dotnet exec`:
  --runtimeconfig FILE   --depsfile FILE   --additionalprobingpath FOLDER
  --fx-version VERSION   --roll-forward POLICY
and besides:
  --write-profile FILE          Save which code ran, and how
  --profile FILE                Optimize by a saved profile; several are merged
  --require-verifiable          Refuse to run unverifiable methods from outside the framework
  --trust ASSEMBLY              Exempt the assembly of this name from that

Environment:
  DOTNET_ROOT=FOLDER            Look for .NET here first
  DOTNET_TieredCompilation=0    Optimize every method at its first call
  DOTNET_TieredPGO=0            Optimize without profiles
  DOTNET_JitDisasm=PATTERN      Print the machine code of some methods
  DOTNET_JitDisasmSummary=1     Print a line for each compilation
  DOTNET_JitStdOutFile=FILE     Send those two to a file
  CILICA_CACHE=off|FOLDER       Use no stored code, or keep the cache here
  CILICA_CACHE_LIMIT=MEGABYTES  Bound the cache's size
  CILICA_TIER=baseline          Never optimize
  CILICA_STRESS=gc,tier,deopt   Collect, tier up or deoptimize far more often than needed";

/// Does what the command line asks. `arguments` does not include the program's name. cilica *stands in* for
/// `dotnet` when a program that runs on it has started it again.
pub fn main(arguments: impl IntoIterator<Item = OsString>, is_standing_in: bool) -> ExitCode {
    dispatch(lexopt::Parser::from_args(arguments), is_standing_in).unwrap_or_else(Failure::report)
}

fn dispatch(mut parser: lexopt::Parser, is_standing_in: bool) -> Result<ExitCode, Failure> {
    let first = parser.raw_args()?.peek().map(|first| first.to_string_lossy().into_owned());
    let command: fn(lexopt::Parser) -> Result<ExitCode, Failure> = match first.as_deref() {
        Some("-h" | "--help" | "help") => |_| print(HELP),
        Some("--list-sdks") => |_| print(&info::sdks()),
        Some("--list-runtimes") => |_| print(&info::runtimes()),
        Some("exec") => run::command,
        Some("asm") => asm::command,
        Some("cache") => cache::command,
        Some("compile") => compile::command,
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
