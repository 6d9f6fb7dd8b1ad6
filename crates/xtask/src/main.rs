//! The project's chores: running an example, the tests, the benchmarks and the fuzzer.

#![forbid(unsafe_code)]

mod apps;
mod arm64;
mod arm64_encodings;
mod bench;
mod chart;
mod compare;
mod compile_speed;
mod damage;
mod debug;
mod diagnostics;
mod dist;
mod embedding;
mod endurance;
mod fuzz;
mod il_speed;
mod matrix;
mod measure;
mod memory;
mod micro;
mod options;
mod pages;
mod replay;
mod round_trip;
mod scale;
mod server;
mod signatures;
mod soak;
mod startup;
mod toolchain;
mod warm;

use anyhow::{Context, Result, bail};
use options::Options;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

const USAGE: &str = "\
Usage: cargo xtask TASK [OPTIONS] [NAME...]

Tasks:
  run FILE.cs [ARGS]  Compile a C# file and run it on cilica
  test [ARGS]         Run `cargo test --workspace ARGS`
  matrix              Run every test program in every mode
  arm64               Run the test programs on an arm64 build, under qemu
  arm64-units         Run the tests of generated arm64 code, under qemu
  arm64-encodings     Compile the class library for arm64, and check each instruction with GNU binutils
  soak                Run the collector's programs for an hour, with the heap verified and marked constantly
  endurance           Keep Kestrel (`kestrel`) under load and PowerShell (`pwsh`) in a loop, for an hour each
  compare FOLDER      Run the built programs in a folder on dotnet and in every mode
  debug               Drive `cilica debug` with the test client of VS Code, from npm
  diagnostics         Watch a program with dotnet-counters, dotnet-trace, dotnet-stack, gdb and perf
  embedding           Embed cilica in a Rust program, time its calls and domains, and run the SDK and Python on an overlay
  round-trip          Disassemble and reassemble the framework and the SDK's compilers
  bench               Time the benchmarks, basic operations (`micro`) and real applications (`apps`) beside dotnet
  startup             Compare hello world and compile speed with dotnet's
  compile-speed       Compare the optimizer's speed with dotnet's, and time methods of growing size
  scale               Time many kinds of job at their usual size and at ten times that
  warm                Time the benchmarks (`bench`) and applications (`apps`) with the code cache warm
  il-speed            Time disasm, asm and verify beside Mono's tools
  pages               Use the pages of `explain` and `profile` in headless Chromium
  replay              Record each benchmark's compilations and replay them
  fuzz                Compare generated programs on dotnet and in every mode
  fuzz NAME...        Run libFuzzer on the readers of these formats, or with `readers` on all
  damage              Give damaged assemblies, PDBs and listings to everything that reads them
  tiers               Compare the optimizer with the baseline on many small generated programs
  reduce              Cut down a generated program that fails
  signatures          Compare generated native signatures on dotnet and in every mode
  dist                Make the release archive, in target/dist
  notices             Print the licences of the crates that a release is linked with
  chart               Draw the README's chart from the figures in docs/performance.md
  sdk                 Print the root of the .NET SDK, or fail if there is none

Every task above `dist` builds cilica, and installs the .NET SDK if it finds none.

Options:
  NAME...        Only programs whose names contain one of these (matrix, bench, replay)
  --binary PATH  Use this cilica and build none
  --mode MODE    Only this mode; may be repeated (matrix, fuzz, reduce, signatures)
  --runs N       Runs of each program (matrix, bench, startup), or how many to generate (fuzz, signatures)
  --exit-code N  Want only this exit code, and do not run dotnet (compare)
  --minutes N    How long to go on; the default is 60 (endurance, soak), or 20 for each format (fuzz)
  --scale N      Size of the benchmarks' work; the default is 10 (bench, replay)
  --seed N       Seed of the first generated program (fuzz, reduce, signatures)";

fn main() -> ExitCode {
    match dispatch(std::env::args_os().skip(1)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(mut arguments: impl Iterator<Item = OsString>) -> Result<()> {
    let task = arguments.next().unwrap_or_else(|| "help".into());
    let task = match &*task.to_string_lossy() {
        "run" => return run_source(arguments),
        "compare" => return compare::run(arguments),
        "chart" => return chart::run(),
        "test" => return run_tests(arguments),
        "sdk" => {
            println!("{}", cilica_harness::Compiler::find()?.sdk.root.display());
            return Ok(());
        }
        "matrix" => matrix::run,
        "debug" => debug::run,
        "diagnostics" => diagnostics::run,
        "dist" => dist::run,
        "notices" => dist::print_notices,
        "embedding" => embedding::run,
        "arm64" => arm64::run,
        "arm64-units" => arm64::run_unit_tests,
        "arm64-encodings" => arm64_encodings::run,
        "endurance" => endurance::run,
        "soak" => soak::run,
        "bench" => bench::run,
        "startup" => startup::run,
        "compile-speed" => compile_speed::run,
        "scale" => scale::run,
        "warm" => warm::run,
        "pages" => pages::run,
        "replay" => replay::run,
        "round-trip" => round_trip::run,
        "damage" => damage::run,
        "il-speed" => il_speed::run,
        "fuzz" => fuzz::run,
        "tiers" => fuzz::tiers::run,
        "signatures" => signatures::run,
        "reduce" => fuzz::reduce,
        "help" | "-h" | "--help" => {
            println!("{USAGE}");
            return Ok(());
        }
        other => bail!("there is no task `{other}`\n\n{USAGE}"),
    };
    task(&Options::parse(arguments)?)
}

fn run_source(mut arguments: impl Iterator<Item = OsString>) -> Result<()> {
    let source = arguments.next().context("`run` needs a C# file, such as examples/orders.cs")?;
    toolchain::compiler()?;
    Err(Command::new(toolchain::build_cilica()?).arg(source).args(arguments).exec()).context("cannot start cilica")
}

fn run_tests(arguments: impl Iterator<Item = OsString>) -> Result<()> {
    toolchain::compiler()?;
    toolchain::succeed(toolchain::cargo().args(["test", "--workspace"]).args(arguments).env("CILICA_CACHE", "off"))
}
