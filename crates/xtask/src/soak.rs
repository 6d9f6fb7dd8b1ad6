//! Runs the `gc` and `stress` programs over and over, with the heap verified around every collection, marking
//! running constantly, and 32 threads in the collector.

use crate::{Options, toolchain};
use anyhow::{Result, ensure};
use cilica_harness::{Mode, Program};
use std::time::{Duration, Instant};

/// It runs after each of the others, since it alone keeps 32 threads of its own at work on one heap.
const CROWDED: &str = "stress/crowded_heap";

pub fn run(options: &Options) -> Result<()> {
    let (compiler, cilica) = (toolchain::compiler()?, options.cilica()?);
    let mut programs = options.select(Program::tests()?)?;
    programs.retain(|program| program.name.starts_with("gc/") || program.name.starts_with("stress/"));
    ensure!(!programs.is_empty(), "the soak runs only the programs in gc/ and stress/");
    let crowded = programs.iter().find(|program| program.name == CROWDED);
    let (start, length) = (Instant::now(), Duration::from_secs(60 * options.minutes.unwrap_or(60)));
    let turns = programs.iter().flat_map(|program| [Some(program), crowded]).flatten().cycle();
    let (mut runs, mut failed) = (0, 0);
    for program in turns.take_while(|_| start.elapsed() < length) {
        runs += 1;
        if let Err(error) = program.check(&compiler, &cilica, Mode::SOAK) {
            println!("FAILED {} after {:.0?}: {error:#}", program.name, start.elapsed());
            failed += 1;
        }
    }
    println!("{} of {runs} runs passed in {:.0?}", runs - failed, start.elapsed());
    ensure!(failed == 0, "some programs failed");
    Ok(())
}
