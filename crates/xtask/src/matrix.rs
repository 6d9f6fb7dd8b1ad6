//! Runs every test program in every mode, on all processors. Repeating them brings out races.

use crate::{Options, toolchain};
use anyhow::{Result, ensure};
use cilica_harness::{Compiler, Mode, Program};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A passing run that takes longer than this is worth a line.
const SLOW: Duration = Duration::from_secs(10);

pub fn run(options: &Options) -> Result<()> {
    check(options, &toolchain::compiler()?, &options.cilica()?, &options.select(Program::tests()?)?, options.modes())
}

pub fn check(
    options: &Options,
    compiler: &Compiler,
    cilica: &Path,
    programs: &[Program],
    modes: &[Mode],
) -> Result<()> {
    let runs = options.runs_or(1) as u32;
    let mut failed = 0;
    for &mode in modes {
        let start = Instant::now();
        let failures = count_failures(programs, |program| {
            let start = Instant::now();
            let result = (0..runs).try_for_each(|_| program.check(compiler, cilica, mode));
            match &result {
                Err(error) => println!("FAILED {}::{}: {error:#}", mode.name, program.name),
                Ok(()) if start.elapsed() > SLOW * runs => {
                    println!("slow {}::{}: {:.0?}", mode.name, program.name, start.elapsed())
                }
                Ok(()) => {}
            }
            result.is_ok()
        });
        println!("{:<13} {} of {} in {:.1?}", mode.name, programs.len() - failures, programs.len(), start.elapsed());
        failed += failures;
    }
    println!("{} passed, {failed} failed", programs.len() * modes.len() - failed);
    ensure!(failed == 0, "some programs failed");
    Ok(())
}

pub fn count_failures<T: Sync>(programs: &[T], passes: impl Fn(&T) -> bool + Sync) -> usize {
    let (queue, failures) = (Mutex::new(programs.iter()), AtomicUsize::new(0));
    let next = || queue.lock().expect("taking a program cannot panic").next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                failures.fetch_add(std::iter::from_fn(next).filter(|program| !passes(program)).count(), Relaxed)
            });
        }
    });
    failures.into_inner()
}
