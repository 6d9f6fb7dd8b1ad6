//! Generates C# programs from seeds, and compares cilica in each mode with dotnet's unoptimized code.
//!
//! A program is a fixed prelude and a few random methods. Its driver calls each method many times, with tame
//! arguments first and extreme ones later, so that what a profile promised stops being true. It prints one checksum
//! per method and phase, so the first line that differs names the method.

mod expression;
mod generator;
mod statement;
mod types;

use crate::{Options, toolchain};
use anyhow::{Result, ensure};
use cilica_harness::{Build, Compiler, Expected, Mode, runtime_command, target_directory};
use std::fs;
use std::path::Path;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub fn run(options: &Options) -> Result<()> {
    let (compiler, cilica) = (toolchain::compiler()?, options.cilica()?);
    let first = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let count = options.runs_or(20);
    println!("{count} programs from seed {first}");
    let mut failed = 0;
    for seed in (first..).take(count) {
        let folder = target_directory().join("fuzz").join(seed.to_string());
        if agrees(seed, &folder, &compiler, &cilica, options.modes())? {
            fs::remove_dir_all(&folder)?;
        } else {
            println!("kept in {}\n", folder.display());
            failed += 1;
        }
    }
    println!("{} passed, {failed} failed", count - failed);
    ensure!(failed == 0, "some programs differ");
    Ok(())
}

fn agrees(seed: u64, folder: &Path, compiler: &Compiler, cilica: &Path, modes: &[Mode]) -> Result<bool> {
    fs::create_dir_all(folder)?;
    let source = folder.join("generated.cs");
    fs::write(&source, generator::program(seed))?;
    let assembly = |build| folder.join(if build == Build::Debug { "debug.dll" } else { "generated.dll" });
    for build in [Build::Release, Build::Debug] {
        if build == Build::Release || modes.iter().any(|mode| mode.build == build) {
            compiler.compile_to(&source, build, &[], &assembly(build))?;
        }
    }

    // The stock optimizer has faults of its own, so the oracle runs without it.
    let mut dotnet = runtime_command(&compiler.sdk.dotnet());
    dotnet.env("DOTNET_JITMinOpts", "1").arg(assembly(Build::Release));
    let expected = Expected::from_stock(cilica_harness::run(&mut dotnet, TIME_LIMIT)?)?;
    fs::write(source.with_extension("out"), &expected.stdout)?;

    let mut agrees = true;
    for mode in modes {
        let outcome = cilica_harness::run(mode.command(cilica).arg(assembly(mode.build)), TIME_LIMIT)?;
        if let Err(error) = expected.check(&outcome) {
            println!("FAILED seed {seed}, {}: {error}", mode.name);
            agrees = false;
        }
    }
    Ok(agrees)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_one_program_and_it_compiles() {
        let compiler = Compiler::new(cilica_host::Sdk::find().unwrap()).unwrap();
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
