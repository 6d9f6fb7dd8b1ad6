//! Compares start-up with dotnet's: hello world, and the baseline compiler against the stock tier 0.

use crate::measure::{Comparison, TIME_LIMIT, median};
use crate::{Options, apps, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, Compiler, Program, repository, runtime_command};
use std::path::Path;
use std::process::Command;

/// For dotnet and for cilica: a name, and the switch that makes it compile everything in one tier.
type Tier = [(&'static str, (&'static str, &'static str)); 2];

/// Without call counting no method reaches tier 1, whose time would count against dotnet.
const FIRST_TIER: Tier =
    [("dotnet tier 0", ("DOTNET_TC_CallCounting", "0")), ("cilica baseline", ("CILICA_TIER", "baseline"))];
const OPTIMIZED: Tier =
    [("dotnet optimized", ("DOTNET_TieredCompilation", "0")), ("cilica optimized", ("DOTNET_TieredCompilation", "0"))];

pub fn run(options: &Options) -> Result<()> {
    let (compiler, cilica) = (toolchain::compiler()?, options.cilica()?);
    let runs = options.runs_or(21);
    hello_world(&compiler, &cilica, runs)?;
    compile_times(&compiler, &cilica, &FIRST_TIER, runs)
}

pub fn optimizer_speed(compiler: &Compiler, cilica: &Path, runs: usize) -> Result<()> {
    compile_times(compiler, cilica, &OPTIMIZED, runs)
}

fn hello_world(compiler: &Compiler, cilica: &Path, runs: usize) -> Result<()> {
    let hello = Program { name: "hello".to_owned(), source: repository().join("tests/programs/core/hello.cs") };
    let assembly = compiler.compile(&hello.source, Build::Release)?;
    let [mut dotnet, mut cilica] = [&compiler.sdk.dotnet(), cilica].map(runtime_command);
    let result = Comparison::measure(dotnet.arg(&assembly), cilica.arg(&assembly), &hello.expected()?, runs)?;
    println!("Hello world, median of {runs}");
    for (name, cost) in [("dotnet", &result.dotnet), ("cilica", &result.cilica)] {
        println!("  {name}  {:6.1} ms  {:5.1} MB", cost.seconds * 1e3, cost.megabytes);
    }
    println!("  cilica takes {:.2}x the time and {:.2}x the memory", 1.0 / result.speed(), result.memory());
    Ok(())
}

fn compile_times(compiler: &Compiler, cilica: &Path, tier: &Tier, runs: usize) -> Result<()> {
    let build = |name: &str| compiler.compile(&repository().join("bench/startup").join(name), Build::Release);
    let (hook, program) = (build("report_compile_time.cs")?, build("orders.cs")?);
    let mut commands = [&compiler.sdk.dotnet(), cilica].map(runtime_command);
    commands.iter_mut().for_each(|command| _ = command.arg(&program));
    compile_time("a small program", tier, commands, &hook, runs)?;
    let runner = apps::Runner::new(cilica)?;
    let commands = [None, Some(("RUNTIME", &*runner.cilica))].map(|runtime| runner.command("csc_hello", runtime));
    compile_time("the C# compiler", tier, commands, &hook, runs.div_ceil(4))
}

fn compile_time(
    title: &str,
    tier: &Tier,
    [mut dotnet, mut cilica]: [Command; 2],
    hook: &Path,
    runs: usize,
) -> Result<()> {
    dotnet.envs([("DOTNET_ReadyToRun", "0"), tier[0].1]).env("DOTNET_STARTUP_HOOKS", hook);
    cilica.envs([tier[1].1]).env("DOTNET_STARTUP_HOOKS", hook);

    let samples = (0..runs).map(|_| Ok([jit_figures(&mut dotnet)?, jit_figures(&mut cilica)?]));
    let samples = samples.collect::<Result<Vec<_>>>()?;
    let [theirs, ours] =
        [0, 1].map(|side| [0, 1, 2].map(|figure| median(samples.iter().map(|pair| pair[side][figure]))));
    println!("Compiling {title} and the class library it uses, median of {runs}");
    for (name, [methods, bytes, microseconds]) in [(tier[0].0, theirs), (tier[1].0, ours)] {
        let (total, each) = (microseconds / 1e3, microseconds / methods);
        print!("  {name:16}  {total:6.1} ms  {methods:5} methods  {bytes:7} IL bytes  {each:5.1} us a method");
        println!("  {:5.0} IL bytes a ms", bytes / total);
    }
    println!("  cilica takes {:.2}x the time", ours[2] / theirs[2]);
    Ok(())
}

/// The program's last line: methods, IL bytes and microseconds.
fn jit_figures(command: &mut Command) -> Result<[f64; 3]> {
    let outcome = cilica_harness::run(command, TIME_LIMIT)?;
    ensure!(outcome.exit_code == Some(0), "{} failed: {}", command.get_program().display(), outcome.stderr);
    let text = outcome.stdout_text();
    let line = text.lines().last().unwrap_or_default();
    let figures: Vec<f64> = line.split(' ').filter_map(|word| word.parse().ok()).collect();
    figures.try_into().ok().with_context(|| format!("expected three figures, found `{line}`"))
}
