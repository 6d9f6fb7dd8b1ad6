//! Generates C# programs from seeds, and compares cilica in each mode with dotnet's unoptimized code.
//!
//! A program is a fixed prelude and a few random methods. Its driver calls each method many times, with tame
//! arguments first and extreme ones later, so that what a profile promised stops being true. It prints one checksum
//! per method and phase, so the first line that differs names the method.

mod expression;
mod generator;
mod loops;
mod readers;
mod reducer;
mod statement;
pub mod tiers;
mod types;
mod vectors;

use crate::{Options, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, Compiler, Expected, Mode, runtime_command, target_directory};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub fn run(options: &Options) -> Result<()> {
    if options.has_names() {
        return readers::run(options);
    }
    let judge = Judge::new(options)?;
    let first = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let count = options.runs_or(20);
    println!("{count} programs from seed {first}");
    let mut failed = 0;
    for seed in (first..).take(count) {
        let source = folder(seed).join("generated.cs");
        let differences = judge.differences(&generator::program(seed), &source, options.modes())?;
        for (mode, difference) in &differences {
            println!("FAILED seed {seed}, {}: {difference}", mode.name);
        }
        if differences.is_empty() {
            fs::remove_dir_all(folder(seed))?;
        } else {
            println!("kept {}\n", source.display());
            failed += 1;
        }
    }
    println!("{} passed, {failed} failed", count - failed);
    ensure!(failed == 0, "some programs differ; `cargo xtask reduce --seed N` cuts one down");
    Ok(())
}

pub fn reduce(options: &Options) -> Result<()> {
    let (judge, seed) = (Judge::new(options)?, options.seed.context("`reduce` needs the --seed of a failing program")?);
    let (program, source) = (generator::program(seed), folder(seed).join("reduced.cs"));
    let &(mode, _) = judge.differences(&program, &source, options.modes())?.first().context("the program passes")?;
    let still_fails = |text: &str| judge.differences(text, &source, &[mode]).is_ok_and(|found| !found.is_empty());
    let reduced = reducer::reduce(&program, still_fails);
    // The files that stay are those of the last program judged.
    judge.differences(&reduced, &source, &[mode])?;
    println!("{} fails in the mode {}", source.display(), mode.name);
    Ok(())
}

fn folder(seed: u64) -> PathBuf {
    target_directory().join("fuzz").join(seed.to_string())
}

struct Judge {
    compiler: Compiler,
    cilica: PathBuf,
}

impl Judge {
    fn new(options: &Options) -> Result<Judge> {
        Ok(Judge { compiler: toolchain::compiler()?, cilica: options.cilica()? })
    }

    /// Saves `program` as `source`, and gives the modes in which cilica disagrees with dotnet on it.
    fn differences(&self, program: &str, source: &Path, modes: &[Mode]) -> Result<Vec<(Mode, anyhow::Error)>> {
        fs::create_dir_all(source.parent().context("the source has no folder")?)?;
        fs::write(source, program)?;
        let assembly = |build| source.with_extension(if build == Build::Debug { "debug.dll" } else { "dll" });
        for build in [Build::Release, Build::Debug] {
            if build == Build::Release || modes.iter().any(|mode| mode.build == build) {
                self.compiler.compile_to(source, build, &[], &assembly(build))?;
            }
        }

        // The stock optimizer has faults of its own, so the oracle runs without it.
        let mut dotnet = runtime_command(&self.compiler.sdk.dotnet());
        dotnet.env("DOTNET_JITMinOpts", "1").arg(assembly(Build::Release));
        let expected = Expected::from_stock(cilica_harness::run(&mut dotnet, TIME_LIMIT)?)?;
        fs::write(source.with_extension("out"), &expected.stdout)?;

        let mut differences = Vec::new();
        for &mode in modes {
            let result = mode.for_each_run(&self.cilica, &assembly(mode.build), |mut command, assembly| {
                expected.check(&cilica_harness::run(command.arg(assembly), TIME_LIMIT)?)
            });
            differences.extend(result.err().map(|difference| (mode, difference)));
        }
        Ok(differences)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_one_program_and_it_compiles() {
        let compiler = Compiler::find().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("generated.cs");
        for seed in 0..3 {
            let text = generator::program(seed);
            assert_eq!(text, generator::program(seed));
            assert_ne!(text, generator::program(seed + 1));
            fs::write(&source, text).unwrap();
            compiler.compile_to(&source, Build::Release, &[], &source.with_extension("dll")).unwrap();
        }
    }
}
