//! Watches a program with the real tools: `dotnet-counters`, `dotnet-trace`, `dotnet-stack`, `gdb` and `perf`.

use crate::{Options, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, Running, repository, runtime_command};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(180);

type Check = fn(&Bench) -> Result<()>;

const CHECKS: [(&str, Check); 7] = [
    ("dotnet-counters", counters),
    ("dotnet-stack", stack),
    ("dotnet-trace/attach", trace_by_attaching),
    ("dotnet-trace/launch", trace_by_launching),
    ("dotnet-trace/events", events),
    ("gdb", debugger),
    ("perf", jitdump),
];

/// A folder that is the only place where the tools and the program look for each other.
struct Bench {
    folder: tempfile::TempDir,
    cilica: String,
    program: String,
    dotnet_root: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    let (compiler, cilica) = (toolchain::compiler()?, std::path::absolute(options.cilica()?)?);
    let program = compiler.compile(&repository().join("crates/cilica/tests/cli/sources/watched.cs"), Build::Release)?;
    let mut failed = 0;
    for (name, check) in CHECKS.into_iter().filter(|(name, _)| options.selects(name)) {
        let [cilica, program] = [&cilica, &program].map(|path| path.to_string_lossy().into_owned());
        let result =
            check(&Bench { folder: tempfile::tempdir()?, cilica, program, dotnet_root: compiler.sdk.root.clone() });
        failed += usize::from(result.is_err());
        println!("{name}: {}", result.map_or_else(|error| format!("FAILED: {error:#}"), |()| "passed".to_owned()));
    }
    ensure!(failed == 0, "some checks failed; docs/diagnostics.md says where to get the tools");
    Ok(())
}

impl Bench {
    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = runtime_command(Path::new(program));
        command
            .current_dir(&self.folder)
            .env("TMPDIR", self.folder.path())
            .env("DOTNET_ROOT", &self.dotnet_root)
            .args(arguments);
        command
    }

    /// Runs a tool, with the words of `line` and then `more`, and gives what it prints.
    fn tool(&self, line: &str, more: &[&str]) -> Result<String> {
        let words: Vec<&str> = line.split(' ').collect();
        let outcome = cilica_harness::run(self.command(words[0], &words[1..]).args(more), TIME_LIMIT)?;
        ensure!(outcome.exit_code == Some(0), "`{line}` failed: {}{}", outcome.stdout_text(), outcome.stderr);
        Ok(outcome.stdout_text())
    }

    /// Runs a tool on the program while that runs, which must then end well.
    fn attach(&self, line: &str) -> Result<String> {
        let program = Running::start(&mut self.command(&self.cilica, &[&self.program, "600"]))?;
        let output = self.tool(line, &["--process-id", &program.id().to_string()])?;
        fs::write(self.folder.path().join("stop"), "")?;
        ensure!(program.wait()?.success(), "the program failed");
        Ok(output)
    }

    fn launch(&self, line: &str) -> Result<String> {
        self.tool(line, &[&self.cilica, &self.program, "1"])
    }

    fn read(&self, file: &str) -> Result<String> {
        fs::read_to_string(self.folder.path().join(file)).with_context(|| format!("the tool wrote no {file}"))
    }
}

fn expect(text: &str, parts: &[&str]) -> Result<()> {
    let missing: Vec<_> = parts.iter().filter(|&part| !text.contains(part)).collect();
    ensure!(missing.is_empty(), "{missing:?} not in:\n{text:.3000}");
    Ok(())
}

fn counters(bench: &Bench) -> Result<()> {
    bench.attach(
        "dotnet-counters collect --counters System.Runtime,Shop.Meter --duration 00:00:00:05 --output counters.csv",
    )?;
    let table = bench.read("counters.csv")?;
    for name in ["dotnet.gc.heap.total_allocated", "error.type=InvalidOperationException", "Shop.Meter,orders"] {
        let mut values = table
            .lines()
            .filter(|line| line.contains(name))
            .filter_map(|line| line.rsplit(',').next()?.parse::<f64>().ok());
        ensure!(values.any(|value| value > 0.0), "{name} is never above zero in:\n{table:.3000}");
    }
    Ok(())
}

fn stack(bench: &Bench) -> Result<()> {
    let report = bench.attach("dotnet-stack report")?;
    expect(&report, &["watched!Program.Main(System.String[])", "Thread.Sleep(Int32)\n  watched!Program.Wait()"])
}

fn trace_by_attaching(bench: &Bench) -> Result<()> {
    bench.attach("dotnet-trace collect --duration 00:00:00:02 --output trace.nettrace")?;
    expect(
        &bench.tool("dotnet-trace report trace.nettrace topN -n 4", &[])?,
        &["Program.Fibonacci(Int32)", "Thread.Sleep"],
    )
}

fn trace_by_launching(bench: &Bench) -> Result<()> {
    bench.launch("dotnet-trace collect --format speedscope --output trace.nettrace --")?;
    expect(&bench.read("trace.speedscope.json")?, &["watched!Program.Work(", "watched!Program.Wait()"])
}

/// Reads a trace with the library that the tools use, which they keep beside them.
fn events(bench: &Bench) -> Result<()> {
    bench.launch(
        "dotnet-trace collect --providers Shop,Microsoft-Windows-DotNETRuntime:0x8019:5 --output trace.nettrace --",
    )?;
    let prefix = std::env::var_os("CONDA_PREFIX").context("CONDA_PREFIX does not name the tools' folder")?;
    let library = Path::new(&prefix).join("libexec/dotnet-diagnostics/Microsoft.Diagnostics.Tracing.TraceEvent.dll");
    let compiler = toolchain::compiler()?;
    let reader = compiler.compile(&repository().join("crates/xtask/src/read_trace.cs"), Build::Release)?;
    let paths = [compiler.sdk.dotnet(), reader, library].map(|path| path.to_string_lossy().into_owned());
    let listing = bench.tool("env", &[&paths[0], &paths[1], &paths[2], "trace.nettrace"])?;
    expect(
        &listing,
        &[
            "lost 0\n",
            "Shop Sold product=tea count=3",
            "GC/Start Count=1 Reason=AllocSmall Depth=1",
            "GC/Stop Count=1 Depth=1",
            "GC/HeapStats",
            "TypeName=System.Int32[]",
            "Exception/Start ExceptionType=System.InvalidOperationException ExceptionMessage=out of stock",
            "MethodName=Fibonacci MethodSignature=(Int32)",
            "OptimizationTier=OptimizedTier1",
            "FullyQualifiedAssemblyName=watched, Version=",
        ],
    )
}

fn debugger(bench: &Bench) -> Result<()> {
    let crash = repository().join("crates/cilica/tests/cli/sources/native_crash.cs");
    let crash = toolchain::compiler()?.compile(&crash, Build::Release)?;
    let trace =
        bench.tool("gdb -batch -ex run -ex backtrace --args", &[&bench.cilica, &crash.to_string_lossy(), "abort"])?;
    expect(
        &trace,
        &["in Program:Crash(System.String) [baseline]", "in Program:Main(System.String[]) [baseline]", "in main ("],
    )?;

    let program = Running::start(bench.command(&bench.cilica, &[&bench.program, "600"]).env("CILICA_GDB", "1"))?;
    let traces = bench.tool("gdb -batch -ex", &["thread apply all backtrace", "-p", &program.id().to_string()])?;
    expect(&traces, &["in Program:Main(System.String[]) ["])
}

fn jitdump(bench: &Bench) -> Result<()> {
    bench.launch("env DOTNET_PerfMapEnabled=2 DOTNET_PerfMapJitDumpPath=. perf record -k 1 -o raw.data")?;
    bench.tool("perf inject --jit -i raw.data -o perf.data", &[])?;
    expect(&bench.tool("perf report --stdio", &[])?, &["Program:Fibonacci(int) [optimized]"])?;
    expect(&bench.tool("perf annotate --stdio", &[])?, &["<Program:Fibonacci(int) [optimized]>:", "push   %rbp"])
}
