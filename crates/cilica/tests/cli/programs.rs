//! Runs every program of `tests/programs` by default, and a fixed sample of them in each other mode.
//!
//! `cargo xtask matrix` runs them all in every mode.

use crate::{cilica, trial};
use anyhow::Result;
use cilica_harness::{Compiler, Mode, Program};
use libtest_mimic::Trial;

/// Each other mode takes about one program in this many, and each program runs in at least two of them. The
/// dearer modes take fewer.
const SAMPLE_PERIOD: usize = 3;

pub fn trials(compiler: &'static Compiler) -> Result<Vec<Trial>> {
    let (programs, mut trials) = (Program::tests()?, Vec::new());
    for (index, mode) in Mode::ALL.into_iter().enumerate() {
        // Going by the name keeps a program's modes the same as others are added.
        let is_sampled = |program: &Program| {
            (program.name.bytes().map(usize::from).sum::<usize>() + index).is_multiple_of(SAMPLE_PERIOD * mode.cost())
        };
        for program in programs.iter().filter(|program| mode == Mode::DEFAULT || is_sampled(program)).cloned() {
            trials.push(trial(format!("{}::{}", mode.name, program.name), move || {
                program.check(compiler, cilica(), mode)
            }));
        }
    }
    Ok(trials)
}
