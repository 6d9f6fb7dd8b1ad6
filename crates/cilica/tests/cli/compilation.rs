//! What start-up leaves undone, and what the compilers leave behind for other tools.

use crate::sandbox::{Run, Sandbox};
use anyhow::{Result, ensure};
use std::fs;

crate::cases![
    icu_loads_at_its_first_use,
    start_up_optimizes_nothing,
    recording_outlasts_an_abrupt_end,
    perf_map_names_the_code,
    recording_for_arm64_runs_nothing,
    compiling_for_arm64_leaves_this_processor_alone,
];

fn icu_loads_at_its_first_use(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("culture")?;
    sandbox.run(&["culture.dll"])?.exits(0)?.prints(&["at first\nFalse\nTrue\nTrue\n"]).map(drop)
}

fn start_up_optimizes_nothing(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("ending")?;
    let run = Run::of(sandbox.command(&["ending.dll", "exit"]).env("DOTNET_JitDisasmSummary", "1"))?;
    let is_all_baseline = !run.stdout.contains("[optimized");
    run.exits(3)?.prints(&["Program:<Main>$"])?.require(is_all_baseline, "only baseline code").map(drop)
}

fn recording_outlasts_an_abrupt_end(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("ending")?;
    for (way, code) in [("exit", 3), ("abort", 134)] {
        sandbox.run(&["jit", "record", "-o", "ending.recording", "ending.dll", way])?.exits(code)?;
        let replay = sandbox.run(&["jit", "replay", "ending.recording"])?;
        let has_methods = !replay.stdout.contains("All 0 ");
        replay.exits(0)?.prints(&["identical"])?.require(has_methods, "some compilations")?;
    }
    Ok(())
}

fn perf_map_names_the_code(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("ending")?;
    let run = Run::of(sandbox.command(&["ending.dll", "exit"]).env("DOTNET_PerfMapEnabled", "3"))?.exits(3)?;
    let path = format!("/tmp/perf-{}.map", run.stdout.trim());
    let map = fs::read_to_string(&path)?;
    fs::remove_file(path)?;
    let is_entry = |line: &str| line.split(' ').take(2).all(|number| u64::from_str_radix(number, 16).is_ok());
    ensure!(map.lines().all(is_entry) && map.contains("Program:<Main>$"), "the map is {map}");
    Ok(())
}

fn recording_for_arm64_runs_nothing(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("unrun")?;
    let mut record = sandbox.command(&["jit", "record", "--target", "arm64", "-o", "unrun.recording", "unrun.dll"]);
    let run = Run::of(record.env("DOTNET_JitDisasm", "Program:Add"))?.exits(0)?;
    let has_run = run.stdout.contains("has run");
    run.require(!has_run, "no output of the program")?
        .prints(&["(baseline)", "(optimized)", "ldaddal", "Of 7 methods, compiled 6 and optimized 6."])?
        .says(&["Absent", "is not compiled: Could not load type 'Nowhere'"])?
        .never_says("not optimized")?;
    sandbox.run(&["jit", "replay", "unrun.recording"])?.exits(0)?.prints(&["All 13 compilations gave identical"])?;
    sandbox.run(&["jit", "record", "--target", "mips", "-o", "x", "unrun.dll"])?.fails_with(&["x64 and arm64"])
}

fn compiling_for_arm64_leaves_this_processor_alone(sandbox: &Sandbox) -> Result<()> {
    const LDADDAL: u32 = 0xB8E0_0000;
    sandbox.add_program("unrun")?;
    sandbox.run(&["compile", "--target", "arm64", "unrun.dll"])?.exits(0)?.prints(&["unrun.cilica"])?;
    let pack = fs::read(sandbox.path("unrun.cilica"))?;
    let words = || pack.array_windows().map(|&bytes| u32::from_le_bytes(bytes));
    ensure!(words().any(|word| word == 0xD65F_03C0), "the pack has no `ret`");
    ensure!(words().any(|word| word & 0xFFE0_FC00 == LDADDAL), "the pack has no `ldaddal`");
    sandbox.run(&["unrun.dll"])?.exits(0)?.prints(&["has run 5"]).map(drop)
}
