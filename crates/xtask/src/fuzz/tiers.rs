//! Compares the optimizer with the baseline on many small programs, a few hundred to an assembly.
//!
//! Starting the C# compiler, `dotnet` and cilica costs far more than one small program does, so the programs of an
//! assembly share those, the prelude, the structs and the statics. Each has its own methods and driver.

use super::{TIME_LIMIT, folder, generator};
use crate::{Options, toolchain};
use anyhow::{Result, ensure};
use cilica_harness::{Build, Mode};
use std::collections::BTreeSet;
use std::fs;

const PROGRAMS_PER_ASSEMBLY: usize = 500;

pub fn run(options: &Options) -> Result<()> {
    let (compiler, cilica) = (toolchain::compiler()?, options.cilica()?);
    let first = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let (count, mut failed) = (options.runs_or(1000), 0);
    for (seed, done) in (first..).zip((0..count).step_by(PROGRAMS_PER_ASSEMBLY)) {
        let (source, assembly) = (folder(seed).join("batch.cs"), folder(seed).join("batch.dll"));
        fs::create_dir_all(folder(seed))?;
        fs::write(&source, generator::batch(seed, PROGRAMS_PER_ASSEMBLY.min(count - done)))?;
        compiler.compile_to(&source, Build::Release, &[], &assembly)?;
        let run = |mode: Mode| cilica_harness::run(mode.command(&cilica).arg(&assembly), 5 * TIME_LIMIT);
        let expected = run(Mode::BASELINE)?;
        ensure!(expected.exit_code == Some(0), "{} fails in the baseline: {}", assembly.display(), expected.stderr);

        let mut differing = BTreeSet::new();
        for &mode in options.modes_or(&[Mode::OPTIMIZER_GC, Mode::EARLY]) {
            let outcome = run(mode)?;
            let (wanted, found) = (expected.stdout_text(), outcome.stdout_text());
            // After a crash, the first missing line names the program.
            let lines = wanted.lines().zip(found.lines().chain([""]));
            for (line, _) in lines.filter(|(wanted, found)| wanted != found) {
                let name = line.split(' ').next().unwrap_or_default();
                println!("FAILED seed {seed}, {}: {name} {}", mode.name, outcome.stderr);
                differing.insert(name.to_owned());
            }
        }
        if differing.is_empty() {
            fs::remove_dir_all(folder(seed))?;
        } else {
            println!("kept {}; give a program's name as the argument to run it alone", assembly.display());
        }
        failed += differing.len();
    }
    println!("{} programs passed, {failed} failed, from seed {first}", count - failed);
    ensure!(failed == 0, "the tiers differ");
    Ok(())
}
