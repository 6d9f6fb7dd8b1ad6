//! Times programs beside dotnet with the code cache warm: from the fourth run, with the framework precompiled.

use crate::apps::{CASES, Runner};
use crate::measure::{Comparison, TIME_LIMIT, checked_run, geometric_mean, median, median_cost};
use crate::{Options, bench, server, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, Outcome, Program, repository, runtime_command};
use std::path::{Path, PathBuf};
use std::process::Command;

const WARMING_RUNS: usize = 3;
const COPIES: usize = 8;

struct Cache {
    cilica: PathBuf,
    folder: tempfile::TempDir,
}

impl Cache {
    fn log(&self) -> PathBuf {
        self.folder.path().join("log")
    }

    fn variables(&self) -> [(&'static str, PathBuf); 2] {
        [("CILICA_CACHE", self.folder.path().join("cache")), ("CILICA_CACHE_LOG", self.log())]
    }

    fn command(&self) -> Command {
        let mut command = runtime_command(&self.cilica);
        command.envs(self.variables());
        command
    }

    fn run(&self, arguments: &[&str]) -> Result<()> {
        let outcome = cilica_harness::run(self.command().args(arguments), TIME_LIMIT)?;
        ensure!(outcome.exit_code == Some(0), "`cilica {}` failed: {}", arguments.join(" "), outcome.stderr);
        Ok(())
    }

    /// Gives the processor seconds that the writers took.
    fn warm(&self, mut run: impl FnMut() -> Result<()>) -> Result<f64> {
        std::fs::write(self.log(), "")?;
        for _ in 0..WARMING_RUNS {
            run()?;
            self.run(&["cache", "info"])?;
        }
        let log = std::fs::read_to_string(self.log())?;
        let milliseconds = |line: &str| line.strip_prefix("writer: ")?.split(' ').next()?.parse::<f64>().ok();
        Ok(log.lines().filter_map(milliseconds).sum::<f64>() / 1e3)
    }

    /// `run` is told whether to use cilica. Prints a row.
    fn compare(&self, name: &str, runs: usize, run: impl Fn(bool) -> Result<Outcome>) -> Result<Comparison> {
        let writing = self.warm(|| run(true).map(drop)).context(name.to_owned())?;
        let (mut theirs, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..runs {
            ours.push(run(true).context(name.to_owned())?);
            self.run(&["cache", "info"])?;
            theirs.push(run(false)?);
        }
        let result = Comparison { dotnet: median_cost(&theirs), cilica: median_cost(&ours) };
        print_row(name, &result, writing);
        Ok(result)
    }
}

fn print_row(name: &str, result @ Comparison { dotnet, cilica }: &Comparison, writing: f64) {
    print!("| {name:<18} | {:8.3} | {:8.3} | {:4.2}x ", dotnet.seconds, cilica.seconds, 1.0 / result.speed());
    println!("| {:9.0} | {:9.0} | {:5.2}x | {writing:9.2} |", dotnet.megabytes, cilica.megabytes, result.memory());
}

pub fn run(options: &Options) -> Result<()> {
    let compiler = toolchain::compiler()?;
    let cache = Cache { cilica: std::path::absolute(options.cilica()?)?, folder: tempfile::tempdir()? };
    cache.run(&["compile", "--framework"])?;
    println!("| program            | dotnet s | cilica s |  time | dotnet MB | cilica MB | memory | writing s |");
    println!("|--------------------|---------:|---------:|------:|----------:|----------:|-------:|----------:|");
    let time = |program: &Program, runs| {
        let assembly = compiler.compile(&program.source, Build::Release)?;
        let expected = bench::expected(program, &assembly, &compiler, options)?;
        cache.compare(&program.name, runs, |is_ours| {
            let mut command = if is_ours { cache.command() } else { runtime_command(&compiler.sdk.dotnet()) };
            bench::add_benchmark(&mut command, &assembly, options);
            checked_run(&mut command, &expected)
        })
    };
    if options.selects("apps/hello_world") {
        time(&Program { name: "hello world".into(), source: repository().join("tests/programs/core/hello.cs") }, 21)?;
    }
    applications(&cache, options)?;
    let mut benchmarks = Program::benchmarks()?;
    benchmarks.retain(|program| options.selects(&format!("bench/{}", program.name)));
    let speeds = benchmarks.iter().map(|program| Ok(time(program, options.runs_or(3))?.speed()));
    let speeds = speeds.collect::<Result<Vec<f64>>>()?;
    if !speeds.is_empty() {
        println!("\n{} benchmarks: geometric mean speed {:.2}x", speeds.len(), geometric_mean(speeds.iter().copied()));
    }
    Ok(())
}

fn applications(cache: &Cache, options: &Options) -> Result<()> {
    let mut runner = Runner::new(&cache.cilica)?;
    runner.variables = cache.variables().into();
    let runtime = |is_ours: bool| is_ours.then_some(&*cache.cilica);
    let can_run = |name: &str| !name.starts_with("pwsh") || std::env::var_os("PWSH_HOME").is_some();
    for (name, product) in
        CASES.into_iter().filter(|case| can_run(case.0) && options.selects(&format!("apps/{}", case.0)))
    {
        let (_, expected) = runner.run_for_result(name, product, None)?;
        cache.compare(name, options.runs_or(3), |is_ours| {
            let (outcome, result) =
                runner.run_for_result(name, product, runtime(is_ours).map(|path| ("RUNTIME", path)))?;
            ensure!(result == expected, "the result differs from dotnet's");
            Ok(outcome)
        })?;
    }
    if options.selects("apps/kestrel") && std::env::var_os("ASPNET_ROOT").is_some() {
        kestrel(cache, &runner, options.runs_or(5))?;
    }
    Ok(())
}

/// Its first answer, and then the sum of the proportional set sizes of several copies that have answered.
fn kestrel(cache: &Cache, runner: &Runner, runs: usize) -> Result<()> {
    runner.run("web_build", None)?;
    let start = |cilica: Option<&Path>| server::Server::start(runner, cilica, 0);
    let writing = cache.warm(|| start(Some(&cache.cilica))?.stop())?;
    let measure = |cilica| {
        let mut servers = (0..COPIES.max(runs)).map(|_| start(cilica)).collect::<Result<Vec<_>>>()?;
        let seconds = median(servers.iter().map(|server| server.seconds_to_answer));
        let resident = servers[0].megabytes("VmHWM:")?;
        let shares = servers[..COPIES].iter().map(server::Server::proportional_megabytes).sum::<Result<f64>>()?;
        servers.iter_mut().try_for_each(server::Server::stop)?;
        anyhow::Ok([resident, shares].map(|megabytes| crate::measure::Cost { seconds, megabytes }))
    };
    let (theirs, ours) = (measure(None)?, measure(Some(&cache.cilica))?);
    for (name, (dotnet, cilica)) in ["Kestrel", "8 Kestrels, PSS"].into_iter().zip(theirs.into_iter().zip(ours)) {
        print_row(name, &Comparison { dotnet, cilica }, writing);
    }
    cache.run(&["cache", "info"])
}
