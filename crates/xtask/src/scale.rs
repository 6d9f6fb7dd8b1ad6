//! Does jobs at their usual size and at ten times that, beside stock .NET, to show what grows faster than its job.

use crate::{Options, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, Outcome, repository, runtime_command};
use std::path::Path;
use std::time::Duration;

/// Some of the jobs take stock .NET minutes.
const TIME_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug)]
struct TooSlow;

impl std::fmt::Display for TooSlow {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(&format!("over {} seconds", TIME_LIMIT.as_secs()))
    }
}

pub fn run(options: &Options) -> Result<()> {
    let (compiler, cilica, runs) =
        (toolchain::compiler()?, std::path::absolute(options.cilica()?)?, options.runs_or(3));
    let (program, dotnet) =
        (compiler.compile(&repository().join("bench/scale/scale.cs"), Build::Release)?, compiler.sdk.dotnet());
    let folder = repository().join("target/scale");
    std::fs::create_dir_all(&folder)?;
    let run = |runtime: &Path, arguments: &[&str]| -> Result<Outcome> {
        let outcome = cilica_harness::run(
            runtime_command(runtime).arg(&program).args(arguments).current_dir(&folder),
            TIME_LIMIT,
        )?;
        ensure!(outcome.exit_code.is_some(), TooSlow);
        ensure!(outcome.exit_code == Some(0), "{arguments:?} failed on {}: {:.300}", runtime.display(), outcome.stderr);
        Ok(outcome)
    };
    println!("Milliseconds and peak megabytes at the size and at ten times that, best of {runs}");
    println!("{:32}{:>37}{:>37}", "", "cilica", "dotnet");
    for line in run(&dotnet, &[])?.stdout_text().lines() {
        let (size, name) = line.split_once(' ').context("expected a size and a name")?;
        if !options.selects(name) {
            continue;
        }
        let sizes = [size.to_owned(), format!("{size}0")];
        sizes.iter().try_for_each(|size| run(&dotnet, &[name, size, "make"]).map(drop))?;
        print!("{name:24}{size:>8}");
        let on_cilica = growth(runs, |index| run(&cilica, &[name, &sizes[index]]))?;
        let on_dotnet = growth(runs, |index| run(&dotnet, &[name, &sizes[index]]));
        println!(
            "{on_cilica}{}",
            on_dotnet.or_else(|error| error.downcast::<TooSlow>().map(|it| format!("{it:>37}")))?
        );
    }
    Ok(())
}

/// `run` is given 0 for the usual size, and 1 for ten times that.
fn growth(runs: usize, run: impl Fn(usize) -> Result<Outcome>) -> Result<String> {
    let (mut times, mut peaks) = ([f64::MAX; 2], [u64::MAX; 2]);
    for index in (0..runs).flat_map(|_| 0..2) {
        let outcome = run(index)?;
        times[index] = times[index].min(outcome.stdout_text().trim().parse()?);
        peaks[index] = peaks[index].min(outcome.peak_resident_bytes >> 20);
    }
    Ok(format!("{:10.1}{:9.1}{:6.1}x{:5}{:6}", times[0], times[1], times[1] / times[0], peaks[0], peaks[1]))
}
