//! The ways of running a program that must all give the same output.

use crate::{Build, runtime_command};
use std::path::Path;
use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    pub name: &'static str,
    pub build: Build,
    switch: Option<(&'static str, &'static str)>,
}

impl Mode {
    pub const DEFAULT: Mode = Mode { name: "default", build: Build::Release, switch: None };
    pub const BASELINE: Mode = Mode::switched("baseline", "CILICA_TIER", "baseline");
    pub const OPTIMIZER: Mode = Mode::switched("optimizer", "DOTNET_TieredCompilation", "0");
    pub const DEBUG: Mode = Mode { name: "debug", build: Build::Debug, switch: None };

    pub const ALL: [Mode; 8] = [
        Mode::DEFAULT,
        Mode::BASELINE,
        Mode::OPTIMIZER,
        Mode::DEBUG,
        Mode::switched("stress-gc", "CILICA_STRESS", "gc"),
        Mode::switched("stress-tier", "CILICA_STRESS", "tier"),
        Mode::switched("stress-deopt", "CILICA_STRESS", "deopt"),
        Mode::switched("stress-all", "CILICA_STRESS", "gc,tier,deopt"),
    ];

    const fn switched(name: &'static str, variable: &'static str, value: &'static str) -> Mode {
        Mode { name, build: Build::Release, switch: Some((variable, value)) }
    }

    pub fn command(&self, cilica: &Path) -> Command {
        let mut command = runtime_command(cilica);
        command.envs(self.switch);
        command
    }
}
