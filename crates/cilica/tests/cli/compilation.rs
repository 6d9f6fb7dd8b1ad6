//! What start-up leaves undone, and what the compilers leave behind for other tools.

use crate::sandbox::{Run, Sandbox};
use anyhow::{Result, ensure};
use std::fs;

crate::cases![
    icu_loads_at_its_first_use,
    start_up_optimizes_nothing,
    recording_outlasts_an_abrupt_end,
    perf_map_names_the_code,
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
