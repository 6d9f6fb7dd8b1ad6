//! Times the runtime's basic operations beside dotnet, each in a process of its own.

use crate::Options;
use crate::measure::{TIME_LIMIT, median};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, Compiler, repository, runtime_command};
use std::path::Path;

/// Prints a Markdown table. The operations are named `micro/NAME`, for choosing among them.
pub fn report(compiler: &Compiler, cilica: &Path, options: &Options) -> Result<()> {
    let assembly = compiler.compile(&repository().join("bench/micro/operations.cs"), Build::Release)?;
    let dotnet = compiler.sdk.dotnet();
    let operations = output(&dotnet, &assembly, None)?;
    let chosen: Vec<_> = operations.lines().filter(|name| options.selects(&format!("micro/{name}"))).collect();
    if !chosen.is_empty() {
        println!("| operation          | dotnet ns | cilica ns |  speed |");
        println!("|--------------------|----------:|----------:|-------:|");
    }
    for name in chosen {
        let time = |runtime| -> Result<f64> { Ok(output(runtime, &assembly, Some(name))?.trim().parse()?) };
        let samples = (0..options.runs_or(3)).map(|_| Ok([time(&dotnet)?, time(cilica)?]));
        let samples = samples.collect::<Result<Vec<_>>>().with_context(|| format!("while timing {name}"))?;
        let [theirs, ours] = [0, 1].map(|side| median(samples.iter().map(|pair| pair[side])));
        println!("| {name:<18} | {theirs:9.2} | {ours:9.2} | {:5.2}x |", theirs / ours);
    }
    Ok(())
}

fn output(runtime: &Path, assembly: &Path, operation: Option<&str>) -> Result<String> {
    let outcome = cilica_harness::run(runtime_command(runtime).arg(assembly).args(operation), TIME_LIMIT)?;
    ensure!(outcome.exit_code == Some(0), "{} failed: {}", runtime.display(), outcome.stderr);
    Ok(outcome.stdout_text())
}
