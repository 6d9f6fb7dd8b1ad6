//! Keeps Kestrel under load, and PowerShell in a loop, for an hour each. Neither may fail or keep growing.

use crate::apps::Runner;
use crate::measure::median;
use crate::{Options, server};
use anyhow::{Context, Result, ensure};
use std::time::Duration;

/// The last quarter of a run may take this much more memory than the second. The first is for warming up.
const TOLERATED_GROWTH: f64 = 1.05;

pub fn run(options: &Options) -> Result<()> {
    let (runner, minutes) = (Runner::new(&options.cilica()?)?, options.minutes.unwrap_or(60));
    if options.selects("kestrel") {
        std::env::var_os("ASPNET_ROOT").context("set ASPNET_ROOT to a .NET folder that has ASP.NET Core")?;
        judge("Kestrel", &server::megabytes_under_load(&runner, minutes)?)?;
    }
    if options.selects("pwsh") {
        std::env::var_os("PWSH_HOME").context("set PWSH_HOME to the folder of PowerShell 7.6")?;
        judge("PowerShell", &megabytes_in_loop(&runner, minutes)?)?;
    }
    Ok(())
}

fn megabytes_in_loop(runner: &Runner, minutes: u64) -> Result<Vec<f64>> {
    let mut command = runner.command("pwsh_loop", Some(("RUNTIME", &runner.cilica)));
    let limit = Duration::from_secs(60 * (minutes + 5));
    let outcome = cilica_harness::run(command.env("MINUTES", minutes.to_string()), limit)?;
    ensure!(outcome.exit_code == Some(0) && outcome.stderr.is_empty(), "PowerShell failed: {}", outcome.stderr);
    outcome.stdout_text().lines().map(|line| Ok(line.parse()?)).collect()
}

fn judge(name: &str, megabytes: &[f64]) -> Result<()> {
    let count = megabytes.len();
    ensure!(count >= 4, "{name} made only {count} rounds");
    let quarter = |index: usize| median(megabytes[index * count / 4..(index + 1) * count / 4].iter().copied());
    let quarters = [0, 1, 2, 3].map(quarter);
    println!("{name}: {count} rounds with no error. Median resident megabytes in each quarter: {quarters:.1?}");
    ensure!(quarters[3] <= TOLERATED_GROWTH * quarters[1], "{name} keeps growing");
    Ok(())
}
