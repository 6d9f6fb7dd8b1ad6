//! Does jobs at their usual size and at ten times that, beside stock .NET, to show what grows faster than its job.

use crate::measure::TIME_LIMIT;
use crate::{Options, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, Outcome, repository, runtime_command};
use std::path::Path;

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
        for runtime in [&cilica, &dotnet] {
            let (mut times, mut peaks) = ([f64::MAX; 2], [u64::MAX; 2]);
            for index in (0..runs).flat_map(|_| 0..2) {
                let outcome = run(runtime, &[name, &sizes[index]])?;
                times[index] = times[index].min(outcome.stdout_text().trim().parse()?);
                peaks[index] = peaks[index].min(outcome.peak_resident_bytes >> 20);
            }
            print!("{:10.1}{:9.1}{:6.1}x{:5}{:6}", times[0], times[1], times[1] / times[0], peaks[0], peaks[1]);
        }
        println!();
    }
    Ok(())
}
