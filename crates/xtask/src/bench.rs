//! Times the benchmarks beside dotnet, and prints a Markdown table of speed and peak memory.

use crate::measure::{Comparison, TIME_LIMIT, geometric_mean};
use crate::{Options, apps, micro, toolchain};
use anyhow::{Result, ensure};
use cilica_harness::{Build, Compiler, Expected, Program, runtime_command};
use std::path::Path;
use std::process::Command;

/// These lean on threads, reflection, marshalling or hardware vectors. The others form the core set.
const EXTENDED: [&str; 7] = [
    "async_channels",
    "concurrent_bank",
    "json_roundtrip",
    "pinvoke_libc",
    "reflection_invoke",
    "regex_logs",
    "span_simd",
];

fn is_core(program: &Program) -> bool {
    !EXTENDED.contains(&program.name.as_str())
}

pub fn run(options: &Options) -> Result<()> {
    let (compiler, cilica) = (toolchain::compiler()?, options.cilica()?);
    if !options.selects_only(&["micro", "memory", "apps"]) {
        time_programs(&compiler, &cilica, options)?;
        println!();
    }
    micro::report(&compiler, &cilica, options)?;
    println!();
    crate::memory::report(&compiler, &cilica, options)?;
    apps::report(&cilica, options)
}

fn time_programs(compiler: &Compiler, cilica: &Path, options: &Options) -> Result<()> {
    let programs = options.select(Program::benchmarks()?)?;
    // Compiling first keeps the compiler out of the timings.
    let assemblies = programs.iter().map(|program| compiler.compile(&program.source, Build::Release));
    let assemblies = assemblies.collect::<Result<Vec<_>>>()?;

    println!("| benchmark          | dotnet s | cilica s |  speed | dotnet MB | cilica MB | memory |");
    println!("|--------------------|---------:|---------:|-------:|----------:|----------:|-------:|");
    let (mut results, mut failures) = (Vec::new(), Vec::new());
    for (program, assembly) in programs.iter().zip(&assemblies) {
        let name = format!("{}{}", program.name, if is_core(program) { "" } else { "*" });
        match compare(program, assembly, compiler, cilica, options) {
            Ok(result) => {
                let (theirs, ours) = (&result.dotnet, &result.cilica);
                print!("| {name:<18} | {:8.2} | {:8.2} | {:5.2}x ", theirs.seconds, ours.seconds, result.speed());
                println!("| {:9.0} | {:9.0} | {:5.2}x |", theirs.megabytes, ours.megabytes, result.memory());
                results.push((program, result));
            }
            Err(error) => {
                println!("| {name:<18} | {:8} | {:>8} | {0:6} | {0:9} | {0:9} | {0:6} |", "", "failed");
                failures.push((program, error));
            }
        }
    }
    println!("\nSpeed is dotnet's time over cilica's; memory is cilica's peak over dotnet's. * Not in the core set.");
    summarize("Core set", programs.iter().filter(|p| is_core(p)).count(), results.iter().filter(|(p, _)| is_core(p)));
    summarize("All", programs.len(), results.iter());
    for (program, error) in &failures {
        println!("\n{} failed {error:#}", program.name);
    }
    ensure!(failures.is_empty(), "a benchmark failed");
    Ok(())
}

fn compare(
    program: &Program,
    assembly: &Path,
    compiler: &Compiler,
    cilica: &Path,
    options: &Options,
) -> Result<Comparison> {
    let [mut dotnet, mut cilica] = [&compiler.sdk.dotnet(), cilica].map(runtime_command);
    add_benchmark(&mut dotnet, assembly, options);
    add_benchmark(&mut cilica, assembly, options);
    Comparison::measure(&mut dotnet, &mut cilica, &expected(program, assembly, compiler, options)?, options.runs_or(3))
}

pub fn add_benchmark(command: &mut Command, assembly: &Path, options: &Options) {
    command.arg(assembly).args(options.scale.map(|scale| scale.to_string()));
}

/// The stored output belongs to the default scale. At any other, dotnet is asked.
pub fn expected(program: &Program, assembly: &Path, compiler: &Compiler, options: &Options) -> Result<Expected> {
    if options.scale.is_none() {
        return program.expected();
    }
    let mut dotnet = runtime_command(&compiler.sdk.dotnet());
    add_benchmark(&mut dotnet, assembly, options);
    Expected::from_stock(cilica_harness::run(&mut dotnet, TIME_LIMIT)?)
}

fn summarize<'a>(title: &str, total: usize, results: impl Iterator<Item = &'a (&'a Program, Comparison)>) {
    let results: Vec<_> = results.collect();
    let Some((slowest, lowest)) = results.iter().min_by(|left, right| left.1.speed().total_cmp(&right.1.speed()))
    else {
        return;
    };
    println!(
        "{title} ({} of {total} ran): geometric mean speed {:.2}x, memory {:.2}x; lowest speed {:.2}x ({})",
        results.len(),
        geometric_mean(results.iter().map(|(_, result)| result.speed())),
        geometric_mean(results.iter().map(|(_, result)| result.memory())),
        lowest.speed(),
        slowest.name,
    );
}
