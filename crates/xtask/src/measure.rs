//! Times one program on dotnet and on cilica.

use anyhow::{Context, Result};
use cilica_harness::{Expected, Outcome, run};
use std::process::Command;
use std::time::Duration;

pub const TIME_LIMIT: Duration = Duration::from_secs(300);

/// The medians of a number of runs.
pub struct Cost {
    pub seconds: f64,
    pub megabytes: f64,
}

pub struct Comparison {
    pub dotnet: Cost,
    pub cilica: Cost,
}

impl Comparison {
    /// Takes turns, so that a change in the machine's load falls on both alike. A wrong output is an error.
    pub fn measure(dotnet: &mut Command, cilica: &mut Command, expected: &Expected, runs: usize) -> Result<Comparison> {
        let (mut theirs, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..runs {
            ours.push(checked_run(cilica, expected).context("on cilica")?);
            theirs.push(checked_run(dotnet, expected).context("on dotnet")?);
        }
        Ok(Comparison { dotnet: median_cost(&theirs), cilica: median_cost(&ours) })
    }

    /// Above 1, cilica is faster.
    pub fn speed(&self) -> f64 {
        self.dotnet.seconds / self.cilica.seconds
    }

    /// Below 1, cilica needs less.
    pub fn memory(&self) -> f64 {
        self.cilica.megabytes / self.dotnet.megabytes
    }
}

pub fn checked_run(command: &mut Command, expected: &Expected) -> Result<Outcome> {
    let outcome = run(command, TIME_LIMIT)?;
    expected.check(&outcome)?;
    Ok(outcome)
}

pub fn median_cost(outcomes: &[Outcome]) -> Cost {
    Cost {
        seconds: median(outcomes.iter().map(|outcome| outcome.elapsed.as_secs_f64())),
        megabytes: median(outcomes.iter().map(|outcome| outcome.peak_resident_bytes as f64 / f64::from(1 << 20))),
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

pub fn geometric_mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    (values.map(f64::ln).sum::<f64>() / count).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn averages() {
        assert_eq!(median([9.0, 1.0, 2.0].into_iter()), 2.0);
        assert_eq!(median([9.0, 1.0, 2.0, 4.0].into_iter()), 3.0);
        assert!((geometric_mean([0.5, 8.0].into_iter()) - 2.0).abs() < 1e-12);
    }
}
