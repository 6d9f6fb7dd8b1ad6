//! The options that the tasks share.

use crate::toolchain;
use anyhow::{Context, Result, ensure};
use cilica_harness::{Mode, Program};
use lexopt::prelude::*;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

#[derive(Default)]
pub struct Options {
    names: Vec<String>,
    modes: Vec<Mode>,
    pub binary: Option<PathBuf>,
    runs: Option<NonZeroUsize>,
    pub exit_code: Option<i32>,
    pub minutes: Option<u64>,
    pub scale: Option<u32>,
    pub seed: Option<u64>,
}

impl Options {
    pub fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Options> {
        let mut options = Options::default();
        let mut parser = lexopt::Parser::from_args(arguments);
        while let Some(argument) = parser.next()? {
            match argument {
                Long("binary") => options.binary = Some(parser.value()?.into()),
                Long("mode") => options.modes.push(mode_named(&parser.value()?.string()?)?),
                Long("runs") => options.runs = Some(parser.value()?.parse()?),
                Long("exit-code") => options.exit_code = Some(parser.value()?.parse()?),
                Long("minutes") => options.minutes = Some(parser.value()?.parse()?),
                Long("scale") => options.scale = Some(parser.value()?.parse()?),
                Long("seed") => options.seed = Some(parser.value()?.parse()?),
                Value(name) => options.names.push(name.string()?),
                _ => return Err(argument.unexpected().into()),
            }
        }
        Ok(options)
    }

    pub fn cilica(&self) -> Result<PathBuf> {
        self.binary.clone().map_or_else(toolchain::build_cilica, Ok)
    }

    pub fn modes(&self) -> &[Mode] {
        self.modes_or(&Mode::ALL)
    }

    pub fn modes_or(&self, default: &'static [Mode]) -> &[Mode] {
        if self.modes.is_empty() { default } else { &self.modes }
    }

    pub fn runs_or(&self, default: usize) -> usize {
        self.runs.map_or(default, NonZeroUsize::get)
    }

    pub fn select(&self, mut programs: Vec<Program>) -> Result<Vec<Program>> {
        programs.retain(|program| self.selects(&program.name));
        ensure!(!programs.is_empty(), "no program's name contains {}", self.names.join(" or "));
        Ok(programs)
    }

    pub fn has_names(&self) -> bool {
        !self.names.is_empty()
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.names.iter().any(|it| it == name)
    }

    pub fn selects(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|part| name.contains(part))
    }

    pub fn selects_only(&self, groups: &[&str]) -> bool {
        !self.names.is_empty() && self.names.iter().all(|name| groups.iter().any(|group| name.starts_with(group)))
    }
}

fn mode_named(name: &str) -> Result<Mode> {
    let known = || Mode::ALL.map(|mode| mode.name).join(", ");
    Mode::ALL.into_iter().find(|mode| mode.name == name).with_context(|| format!("`{name}` is not one of {}", known()))
}
