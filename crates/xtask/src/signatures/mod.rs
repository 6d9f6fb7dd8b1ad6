//! Generates native signatures from seeds, and compares cilica in each mode with dotnet on them.
//!
//! A batch is a C library and a C# program. Each side makes random values of its own, and writes down every value
//! that it gets. The program prints one line per signature, so the first line that differs names the function.

mod function;
mod kind;

use crate::{Options, toolchain};
use anyhow::{Result, ensure};
use cilica_harness::{Build, Compiler, Expected, runtime_command, target_directory};
use std::fs;
use std::path::Path;
use std::time::Duration;

const BATCH: usize = 500;
const TIME_LIMIT: Duration = Duration::from_secs(600);

pub fn run(options: &Options) -> Result<()> {
    let (compiler, cilica) = (toolchain::compiler()?, options.cilica()?);
    let (first, count) = (options.seed.unwrap_or_else(|| fastrand::u32(..).into()), options.runs_or(2000));
    let mut failed = 0;
    for (seed, done) in (first..).zip((0..count).step_by(BATCH)) {
        let (size, folder) = (BATCH.min(count - done), target_directory().join("signatures").join(seed.to_string()));
        let (source, sources) = (folder.join("generated.cs"), Sources::generate(seed, size));
        fs::create_dir_all(&folder)?;
        fs::write(&source, sources.managed)?;
        fs::write(source.with_extension("c"), sources.native)?;

        let (expected, left_out) = run_stock(&compiler, &source)?;
        let (size, failed_before) = (size - left_out.len(), failed);
        fs::write(source.with_extension("out"), &expected.stdout)?;
        for mode in options.modes() {
            let assembly = compiler.compile(&source, mode.build)?;
            match mode.for_each_run(&cilica, &assembly, |mut command, assembly| {
                expected.check(&cilica_harness::run(command.arg(assembly).args(&left_out), TIME_LIMIT)?)
            }) {
                Ok(()) => println!("seed {seed}, {}: {size} signatures agree", mode.name),
                Err(difference) => {
                    println!("FAILED seed {seed}, {}: {}\n{difference}", mode.name, assembly.display());
                    failed += 1;
                }
            }
        }
        if failed == failed_before {
            fs::remove_dir_all(folder)?;
        }
    }
    ensure!(failed == 0, "some signatures differ; their sources are in target/signatures");
    Ok(())
}

/// What dotnet prints, and the functions that it had to be spared: it crashes on about one in a thousand.
fn run_stock(compiler: &Compiler, source: &Path) -> Result<(Expected, Vec<String>)> {
    const MOST_LEFT_OUT: usize = 10;
    let (assembly, mut left_out) = (compiler.compile(source, Build::Release)?, Vec::new());
    loop {
        let outcome =
            cilica_harness::run(runtime_command(&compiler.sdk.dotnet()).arg(&assembly).args(&left_out), TIME_LIMIT)?;
        let unfinished = outcome.stdout_text().rsplit('\n').next().unwrap_or_default().to_owned();
        if unfinished.is_empty() || left_out.len() == MOST_LEFT_OUT {
            return Ok((Expected::from_stock(outcome)?, left_out));
        }
        println!("dotnet crashes in {unfinished}, which is left out");
        left_out.push(unfinished);
    }
}

/// The two halves of a batch, as they are written.
struct Sources {
    random: fastrand::Rng,
    managed: String,
    native: String,
    names: usize,
}

impl Sources {
    fn generate(seed: u64, count: usize) -> Self {
        let (managed, native) = (include_str!("prelude.cs").to_owned(), include_str!("prelude.c").to_owned());
        let mut sources = Self { random: fastrand::Rng::with_seed(seed), managed, native, names: 0 };
        let calls: String = (0..count).map(|_| format!("Run(\"{0}\", {0}.Test);\n", sources.function())).collect();
        sources.managed += &format!("static class Program {{ static void Main() {{\n{calls}}} }}\n");
        sources
    }

    fn new_name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.random.u32(..odds) == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_one_batch_and_it_compiles() {
        let sources = Sources::generate(1, 40);
        assert_eq!(sources.managed, Sources::generate(1, 40).managed);
        assert_ne!(sources.native, Sources::generate(2, 40).native);
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("generated.cs");
        fs::write(&source, sources.managed).unwrap();
        fs::write(source.with_extension("c"), sources.native).unwrap();
        let compiler = Compiler::find().unwrap();
        compiler.compile_to(&source, Build::Release, &[], &source.with_extension("dll")).unwrap();
        assert!(folder.path().join("libgenerated.so").is_file());
    }
}
