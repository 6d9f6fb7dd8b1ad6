//! The ways of running a program that must all give the same output.

use crate::{Build, run, runtime_command};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    pub name: &'static str,
    pub build: Build,
    switches: &'static [(&'static str, &'static str)],
    stored: Stored,
}

/// What code the program finds when it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stored {
    Nothing,
    /// It runs three times, starting with an empty cache.
    ByEarlierRuns,
    Precompiled,
}

impl Mode {
    pub const DEFAULT: Mode = Mode { name: "default", build: Build::Release, switches: &[], stored: Stored::Nothing };
    pub const BASELINE: Mode = Mode::switched("baseline", &[("CILICA_TIER", "baseline")]);
    pub const OPTIMIZER: Mode = Mode::switched("optimizer", &[("DOTNET_TieredCompilation", "0")]);
    pub const EARLY: Mode = Mode::switched("stress-early", &[("CILICA_STRESS", "early")]);
    pub const DEBUG: Mode = Mode { name: "debug", build: Build::Debug, ..Mode::DEFAULT };
    /// Nearly every throw from optimized code meets a collection. Only small programs can afford that.
    pub const OPTIMIZER_GC: Mode =
        Mode::switched("optimizer-gc", &[("DOTNET_TieredCompilation", "0"), ("CILICA_STRESS", "gc=5")]);
    /// Too slow to be among the others. The count of the collector's threads is hexadecimal.
    pub const SOAK: Mode =
        Mode::switched("soak", &[("CILICA_STRESS", "mark"), ("DOTNET_HeapVerify", "1"), ("DOTNET_GCHeapCount", "20")]);

    pub const ALL: [Mode; 13] = [
        Mode::DEFAULT,
        Mode::BASELINE,
        Mode::OPTIMIZER,
        Mode::DEBUG,
        Mode::switched("stress-gc", &[("CILICA_STRESS", "gc")]),
        Mode::switched("stress-mark", &[("CILICA_STRESS", "mark")]),
        Mode::switched("stress-tier", &[("CILICA_STRESS", "tier")]),
        Mode::switched("stress-deopt", &[("CILICA_STRESS", "deopt")]),
        Mode::switched("stress-all", &[("CILICA_STRESS", "gc,tier,deopt")]),
        Mode { name: "warm", stored: Stored::ByEarlierRuns, ..Mode::DEFAULT },
        Mode { stored: Stored::ByEarlierRuns, ..Mode::switched("warm-stress", &[("CILICA_STRESS", "gc,tier")]) },
        Mode { name: "precompiled", stored: Stored::Precompiled, ..Mode::DEFAULT },
        Mode::EARLY,
    ];

    const fn switched(name: &'static str, switches: &'static [(&'static str, &'static str)]) -> Mode {
        Mode { name, switches, ..Mode::DEFAULT }
    }

    /// About how many plain runs it costs.
    pub fn cost(&self) -> usize {
        match self.stored {
            Stored::Nothing => 1,
            _ if self.switches.is_empty() => 3,
            _ => 12,
        }
    }

    pub fn command(&self, cilica: &Path) -> Command {
        let mut command = runtime_command(cilica);
        command.envs(self.switches.iter().copied());
        command
    }

    /// Calls `check` for each run that the mode has, with a command that lacks only its arguments, and the assembly.
    pub fn for_each_run(
        &self,
        cilica: &Path,
        assembly: &Path,
        check: impl Fn(Command, &Path) -> Result<()>,
    ) -> Result<()> {
        if self.stored == Stored::Nothing {
            return check(self.command(cilica), assembly);
        }
        let folder = tempfile::tempdir()?;
        let command = || {
            let mut command = self.command(cilica);
            command.env("CILICA_CACHE", folder.path().join("cache"));
            command
        };
        let succeed = |command: &mut Command| {
            let outcome = run(command, Duration::from_secs(600))?;
            ensure!(outcome.exit_code == Some(0), "{command:?} failed: {}", outcome.stderr);
            Ok(())
        };
        // Listing the cache waits for its writer.
        let run_and_store = |assembly| check(command(), assembly).and(succeed(command().args(["cache", "info"])));
        if self.stored == Stored::ByEarlierRuns {
            return (1..=3).try_for_each(|number| run_and_store(assembly).with_context(|| format!("in run {number}")));
        }
        let files = assembly.parent().context("the assembly has no folder")?.read_dir()?;
        for file in files.flatten().filter(|file| file.path().is_file()) {
            std::fs::copy(file.path(), folder.path().join(file.file_name()))?;
        }
        let copy = folder.path().join(assembly.file_name().context("the assembly has no name")?);
        let (mut profiled, profile) = (self.command(cilica), folder.path().join("profile"));
        profiled.arg("--write-profile").arg(&profile);
        check(profiled, &copy).context("while writing the profile")?;
        // A program that aborts saves none.
        let has_profile = profile.metadata()?.len() != 0;
        succeed(
            command().arg("compile").arg(&copy).args(["--profile".as_ref(), &*profile].iter().filter(|_| has_profile)),
        )?;
        run_and_store(&copy)
    }
}
