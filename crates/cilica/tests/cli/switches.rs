//! The environment variables and attributes that steer compilation and collection.

use crate::sandbox::{Run, Sandbox};
use anyhow::{Result, ensure};
use cilica_harness::Build;
use std::fs;

crate::cases![
    only_hot_methods_are_optimized,
    baseline_tier_never_optimizes,
    without_tiering_all_is_optimized_at_once,
    without_profiles_hot_methods_are_still_optimized,
    debug_assemblies_are_not_optimized,
    tier_stress_optimizes_cold_methods,
    listing_shows_the_chosen_method,
    gc_stress_collects_at_the_given_interval,
    wrong_values_are_refused,
];

/// The summary of a run of `hot.cs`.
struct Compilations(String);

impl Compilations {
    fn of(sandbox: &Sandbox, build: Build, switches: &[(&str, &str)]) -> Result<Compilations> {
        sandbox.add("hot", build, &[])?;
        let mut command = sandbox.command(&["hot.dll"]);
        command
            .envs([("DOTNET_JitDisasmSummary", "1"), ("DOTNET_JitStdOutFile", "summary.txt")])
            .envs(switches.iter().copied());
        let run = Run::of(&mut command)?.exits(0)?;
        let is_clean = run.stdout == "sum 75000000003\n";
        run.require(is_clean, "the program's output alone")?;
        Ok(Compilations(fs::read_to_string(sandbox.path("summary.txt"))?))
    }

    /// Checks which tiers compiled a method.
    fn expect(&self, method: &str, tiers: &[&str]) -> Result<()> {
        let lines: Vec<&str> =
            self.0.lines().filter(|line| line.contains("Program") && line.contains(&format!(":{method}"))).collect();
        let found: Vec<&str> =
            [BASELINE, OPTIMIZED].into_iter().filter(|tier| lines.iter().any(|line| line.contains(tier))).collect();
        ensure!(found == tiers, "{method} should be compiled as {tiers:?}, but the summary has {lines:#?}");
        Ok(())
    }
}

const BASELINE: &str = "baseline";
const OPTIMIZED: &str = "optimized";

fn only_hot_methods_are_optimized(sandbox: &Sandbox) -> Result<()> {
    let compilations = Compilations::of(sandbox, Build::Release, &[])?;
    compilations.expect("Hot", &[BASELINE, OPTIMIZED])?;
    compilations.expect("Cold", &[BASELINE])?;
    compilations.expect("Never", &[BASELINE])?;
    compilations.expect("AtOnce", &[OPTIMIZED])
}

fn baseline_tier_never_optimizes(sandbox: &Sandbox) -> Result<()> {
    let compilations = Compilations::of(sandbox, Build::Release, &[("CILICA_TIER", "baseline")])?;
    ["Hot", "Main", "AtOnce"].into_iter().try_for_each(|method| compilations.expect(method, &[BASELINE]))
}

fn without_tiering_all_is_optimized_at_once(sandbox: &Sandbox) -> Result<()> {
    let compilations = Compilations::of(sandbox, Build::Release, &[("DOTNET_TieredCompilation", "0")])?;
    compilations.expect("Cold", &[OPTIMIZED])?;
    compilations.expect("Hot", &[OPTIMIZED])?;
    compilations.expect("Never", &[BASELINE])?;
    // It is inlined into its one caller.
    compilations.expect("Small", &[])
}

fn without_profiles_hot_methods_are_still_optimized(sandbox: &Sandbox) -> Result<()> {
    Compilations::of(sandbox, Build::Release, &[("DOTNET_TieredPGO", "0")])?.expect("Hot", &[BASELINE, OPTIMIZED])
}

fn debug_assemblies_are_not_optimized(sandbox: &Sandbox) -> Result<()> {
    let compilations = Compilations::of(sandbox, Build::Debug, &[])?;
    ["Hot", "Main"].into_iter().try_for_each(|method| compilations.expect(method, &[BASELINE]))
}

fn tier_stress_optimizes_cold_methods(sandbox: &Sandbox) -> Result<()> {
    Compilations::of(sandbox, Build::Release, &[("CILICA_STRESS", "tier")])?.expect("Cold", &[BASELINE, OPTIMIZED])
}

fn listing_shows_the_chosen_method(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("marked")?;
    for tiered in ["0", "1"] {
        let switches = [("DOTNET_JitDisasm", "Program:Mark*"), ("DOTNET_TieredCompilation", tiered)];
        let run = Run::of(sandbox.command(&["marked.dll"]).envs(switches))?;
        let is_alone = !run.stdout.contains("Main");
        run.exits(0)?.prints(&["Marked", "12345678", "ret", "305419896\n"])?.require(is_alone, "no other method")?;
    }
    Ok(())
}

fn gc_stress_collects_at_the_given_interval(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("allocates")?;
    for (stress, expected) in [("", 0..=1), ("gc=100", 9..=11), ("gc", 1000..=1100)] {
        let run = Run::of(sandbox.command(&["allocates.dll"]).env("CILICA_STRESS", stress))?.exits(0)?;
        let collections: u32 = run.stdout.trim().parse()?;
        ensure!(expected.contains(&collections), "`{stress}` gave {collections} collections in 1000 allocations");
    }
    Ok(())
}

fn wrong_values_are_refused(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("echo")?;
    for (name, value) in [("CILICA_TIER", "fastest"), ("CILICA_STRESS", "heat"), ("CILICA_STRESS", "gc=often")] {
        Run::of(sandbox.command(&["echo.dll"]).env(name, value))?.fails_with(&[name, value])?;
    }
    Ok(())
}
