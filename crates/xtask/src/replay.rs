//! Records every compilation of each benchmark, and checks that replaying gives the same bytes.

use crate::measure::{TIME_LIMIT, checked_run};
use crate::{Options, bench, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, Compiler, Program, runtime_command};
use std::path::Path;

pub fn run(options: &Options) -> Result<()> {
    let (compiler, cilica) = (toolchain::compiler()?, options.cilica()?);
    let (mut passed, mut failed) = (0, 0);
    for program in options.select(Program::benchmarks()?)? {
        let recording = tempfile::NamedTempFile::new()?;
        let recorded = record(&program, recording.path(), &compiler, &cilica, options).context("while recording");
        match recorded.and_then(|()| replay(recording.path(), &cilica)) {
            Ok(report) => {
                println!("{}\n{report}", program.name);
                passed += 1;
            }
            Err(error) => {
                println!("{} failed {error:#}\n", program.name);
                failed += 1;
            }
        }
    }
    println!("{passed} replayed to identical bytes, {failed} failed");
    ensure!(failed == 0, "some recordings did not replay");
    Ok(())
}

fn record(program: &Program, recording: &Path, compiler: &Compiler, cilica: &Path, options: &Options) -> Result<()> {
    let assembly = compiler.compile(&program.source, Build::Release)?;
    let mut command = runtime_command(cilica);
    bench::add_benchmark(command.args(["jit", "record", "-o"]).arg(recording), &assembly, options);
    checked_run(&mut command, &bench::expected(program, &assembly, compiler, options)?).map(drop)
}

fn replay(recording: &Path, cilica: &Path) -> Result<String> {
    let outcome = cilica_harness::run(runtime_command(cilica).args(["jit", "replay"]).arg(recording), TIME_LIMIT)?;
    ensure!(outcome.exit_code == Some(0), "while replaying: {}{}", outcome.stdout_text(), outcome.stderr);
    Ok(outcome.stdout_text())
}
