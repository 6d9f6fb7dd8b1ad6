//! Measures the collector's pauses beside dotnet's two collectors, and the memory that an idle process gives back.

use crate::Options;
use crate::measure::TIME_LIMIT;
use anyhow::{Result, ensure};
use cilica_harness::{Build, Compiler, repository, runtime_command};
use std::path::Path;

/// The shape, the megabytes alive, and enough seconds for the old generation to be collected.
const HEAPS: [[&str; 3]; 4] =
    [["floor", "1", "10"], ["cache", "200", "10"], ["cache", "2000", "30"], ["handles", "200", "10"]];
const LONG_WORK: [&str; 9] =
    ["copy", "cpblk", "clear", "fill", "copy_references", "clear_references", "allocate", "search", "loop"];
const SHAPES: [&str; 3] = ["nodes", "arrays", "sparse"];

/// Prints Markdown tables. The runs are named `memory/PROGRAM/ARGUMENT...`, for choosing among them. Each
/// run has a row of its own, since a median would hide the longest pause.
pub fn report(compiler: &Compiler, cilica: &Path, options: &Options) -> Result<()> {
    let dotnet = compiler.sdk.dotnet();
    let runtimes = [("dotnet", &*dotnet, "0"), ("dotnet, server", &dotnet, "1"), ("cilica", cilica, "0")];
    let table = |program: &str, columns: &[&str], runs: &[&[&str]]| -> Result<()> {
        let chosen: Vec<_> =
            runs.iter().filter(|run| options.selects(&format!("memory/{program}/{}", run.join("/")))).collect();
        if chosen.is_empty() {
            return Ok(());
        }
        let assembly = compiler.compile(&repository().join(format!("bench/memory/{program}.cs")), Build::Release)?;
        println!("| {program} | runtime | {} |\n|---|---|{}", columns.join(" | "), "---:|".repeat(columns.len()));
        for &&arguments in &chosen {
            for (name, runtime, server) in runtimes.repeat(options.runs_or(1)) {
                let mut command = runtime_command(runtime);
                let outcome = cilica_harness::run(
                    command.env("DOTNET_gcServer", server).arg(&assembly).args(arguments),
                    TIME_LIMIT,
                )?;
                ensure!(outcome.exit_code == Some(0), "{program} failed on {name}: {}", outcome.stderr);
                println!(
                    "| {} | {name} | {} |",
                    arguments[..arguments.len().min(2)].join(" "),
                    outcome.stdout_text().trim().replace(' ', " | ")
                );
            }
        }
        println!();
        Ok(())
    };
    let columns = ["requests/s", "pauses", "median ms", "99.9% ms", "longest ms", "old collections"];
    table("latency", &columns, &HEAPS.each_ref().map(|arguments| &arguments[..]))?;
    table("holdup", &["median ms", "longest ms"], &LONG_WORK.each_ref().map(std::slice::from_ref))?;
    table("idle", &["MB before", "MB at the peak", "MB after 10 s"], &SHAPES.each_ref().map(std::slice::from_ref))
}
