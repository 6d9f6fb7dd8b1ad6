//! `cilica explain`, `cilica profile` and `cilica jit diff`. `cargo xtask pages` opens the pages in a browser.

use crate::sandbox::{Run, Sandbox};
use anyhow::{Result, ensure};
use cilica_harness::repository;
use cilica_jit_api::MethodId;
use cilica_jit_api::recording::{self, Request, Writer};
use std::fs;

crate::cases![
    explain_tells_a_method_s_life,
    explain_shows_the_inlining_of_fibonacci,
    explain_says_why_a_method_is_never_optimized,
    explain_keeps_only_so_many_dynamic_methods,
    explaining_changes_no_code,
    a_report_is_made_however_the_program_ends,
    names_stay_text_in_a_page,
    samples_show_inlined_frames,
    allocations_are_weighed_by_site,
    calls_are_counted_exactly,
    diff_finds_nothing_between_equal_builds,
    diff_lists_changes_and_counts_missing_answers_apart,
    bad_arguments_are_named,
];

/// Tiers change at fixed moments.
fn run_early(sandbox: &Sandbox, arguments: &[&str]) -> Result<Run> {
    Run::of(sandbox.command(arguments).env("CILICA_STRESS", "early"))?.exits(0)
}

fn add_source(sandbox: &Sandbox, path: &str) -> Result<()> {
    sandbox.write(path.rsplit('/').next().unwrap_or(path), fs::read(repository().join(path))?)
}

fn explain_tells_a_method_s_life(sandbox: &Sandbox) -> Result<()> {
    add_source(sandbox, "examples/shapes.cs")?;
    let run = run_early(sandbox, &["explain", "shapes.cs", "--method", "Survey:Measure", "-m", "Circle:Bounds"])?;
    run.prints(&[
        "5193956850\n",
        "starts in baseline code of",
        "is hot in the loop at IL_0004, line 20",
        "a running call moves to optimized code",
        "deoptimizes at IL_0009, line 20, having guessed that the type",
        " Circle; ",
        "inlined        Circle:Bounds(): size",
        "| IL_0010, line 44    not allocated  Box: it never escapes",
        "allocated      Box: it is returned",
        "check removed  bounds: the range of the loop's counter proves it",
        "line 25    check kept     bounds: what it tests does not step evenly",
        "line 22    vectorized     8 turns at a time",
        "line 24    not vectorized a check or a guard is left in it",
        "inlined into Survey:Measure",
    ])
    .map(drop)
}

fn explain_shows_the_inlining_of_fibonacci(sandbox: &Sandbox) -> Result<()> {
    add_source(sandbox, "bench/fibonacci.cs")?;
    let run = run_early(sandbox, &["explain", "fibonacci.cs", "--method", "Fib", "--", "1"])?;
    let tiers = ["starts in baseline code", "is hot after 20 calls", "optimized into version 1"];
    run.prints(&tiers)?.prints(&["| IL_000a, line 9     inlined        Program:Fib(int)"]).map(drop)
}

fn explain_says_why_a_method_is_never_optimized(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("hot")?;
    let run = sandbox.run(&["explain", "hot.dll", "-m", "Never"])?.exits(0)?;
    run.prints(&["it stays there, since it is marked `NoOptimization`"]).map(drop)
}

fn explain_keeps_only_so_many_dynamic_methods(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("inspected")?;
    let run = sandbox.run(&["explain", "inspected.dll", "dynamic", "-m", "*Made*"])?.exits(0)?;
    let lacks_last = !run.stdout.contains("Made2999(");
    run.says(&["collectible methods are left out"])?
        .prints(&["Made7("])?
        .require(lacks_last, "no last method")
        .map(drop)
}

fn explaining_changes_no_code(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("inspected")?;
    let sizes = |arguments: &[&str]| -> Result<Vec<String>> {
        let mut command = sandbox.command(arguments);
        let run =
            Run::of(command.env("DOTNET_TieredCompilation", "0").env("DOTNET_JitDisasmSummary", "1"))?.exits(0)?;
        Ok(run
            .stdout
            .lines()
            .filter(|line| line.contains(" Program:"))
            .filter_map(|line| Some(line.split_once(": ")?.1.into()))
            .collect())
    };
    let (plain, explained) = (
        sizes(&["inspected.dll", "memory"])?,
        sizes(&["explain", "inspected.dll", "memory", "-m", "*", "-o", "all.txt"])?,
    );
    ensure!(plain.len() > 1 && plain == explained, "{plain:#?}\n{explained:#?}");
    Ok(())
}

fn a_report_is_made_however_the_program_ends(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("inspected")?;
    sandbox.add_program("ending")?;
    for (program, way, code) in
        [("ending.dll", "exit", 3), ("inspected.dll", "throw", 134), ("inspected.dll", "15", 143)]
    {
        sandbox.run(&["explain", program, way, "-m", "*Main*"])?.exits(code)?.prints(&["starts in baseline code"])?;
    }
    Ok(())
}

fn names_stay_text_in_a_page(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("inspected")?;
    sandbox.run(&["explain", "inspected.dll", "calls", "-m", "Fail", "--html", "explain.html"])?.exits(0)?;
    sandbox.run(&["profile", "--calls", "inspected.dll", "calls"])?.exits(0)?;
    for file in ["explain.html", "inspected.profile.html"] {
        let page = fs::read_to_string(sandbox.path(file))?;
        ensure!(page.contains("img src=x") && !page.contains("<img") && !page.contains("http:"), "{file}");
    }
    Ok(())
}

/// The weight of the stacks that have all these names in this order.
fn profile(sandbox: &Sandbox, arguments: &[&str]) -> Result<impl Fn(&[&str]) -> u64 + use<>> {
    sandbox.add_program("inspected")?;
    run_early(sandbox, &[&["profile", "inspected.dll", "-o", "stacks.txt"], arguments].concat())?;
    let folded = fs::read_to_string(sandbox.path("stacks.txt"))?;
    Ok(move |names: &[&str]| {
        let has_names =
            |line: &&str| names.iter().try_fold(*line, |rest, name| Some(rest.split_once(name)?.1)).is_some();
        folded.lines().filter(has_names).filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum()
    })
}

fn samples_show_inlined_frames(sandbox: &Sandbox) -> Result<()> {
    let weight = profile(sandbox, &["time"])?;
    let (spin, step) =
        (weight(&["Program:Spin"]), weight(&["Program:Main", ";Program:Spin(ulong);Program:Step(ulong)_[i] "]));
    ensure!(spin > 0 && 2 * step > spin, "{step} of {spin} samples");
    Ok(())
}

fn allocations_are_weighed_by_site(sandbox: &Sandbox) -> Result<()> {
    let weight = profile(sandbox, &["--allocations", "memory"])?;
    let found = [weight(&["Program:Small()", ";System.Int64[] "]), weight(&["Program:Large()", ";System.Byte[] "])];
    let is_close = |(bytes, each): (u64, u64)| bytes.abs_diff(each * 1_000_000) < each * 200_000;
    ensure!(found.into_iter().zip([104, 328]).all(is_close), "{found:?}");
    Ok(())
}

fn calls_are_counted_exactly(sandbox: &Sandbox) -> Result<()> {
    let weight = profile(sandbox, &["--calls", "calls"])?;
    let wanted: [(&[&str], u64); 5] = [
        (&["Program:Work() "], 4),
        (&["Program:Work();Program:Fail() "], 200),
        (&["Program:Work();Program:Fib(int)"], 200 * 177),
        (&["Program:Work();", ";Program:Reflected();Program:Fib(int) "], 200),
        (&["Program:Main", "img src=x"], 20_000),
    ];
    wanted.into_iter().try_for_each(|(names, count)| {
        ensure!(weight(names) == count, "{names:?}: {}", weight(names));
        Ok(())
    })
}

fn record(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("inspected")?;
    run_early(sandbox, &["jit", "record", "-o", "app.recording", "inspected.dll", "memory"]).map(drop)
}

fn diff_finds_nothing_between_equal_builds(sandbox: &Sandbox) -> Result<()> {
    record(sandbox)?;
    let build = crate::cilica().to_string_lossy();
    for builds in [&[][..], &[&*build], &[&*build, &*build]] {
        let run = sandbox.run(&[&["jit", "diff", "app.recording", "--method", "*"], builds].concat())?.exits(0)?;
        let is_unchanged = |line: &str| matches!(line.split_whitespace().collect::<Vec<_>>()[..], [_, count, "0", "0", "0", _, _, "+0.00%"] if count != "0");
        let holds = run.stdout.lines().count() == 3 && run.stdout.lines().skip(1).all(is_unchanged);
        run.require(holds, "two tiers without changes")?;
    }
    Ok(())
}

/// With other requests than those that gave the recorded code, this build acts as a changed one would.
fn diff_lists_changes_and_counts_missing_answers_apart(sandbox: &Sandbox) -> Result<()> {
    record(sandbox)?;
    let mut writer = Writer::new(fs::File::create(sandbox.path("changed.recording"))?)?;
    for mut compilation in recording::read(&fs::read(sandbox.path("app.recording"))?)? {
        match &mut compilation.request {
            Request::Baseline { options, .. } if compilation.method_name == "Program:Small()" => {
                options.instrument = false
            }
            Request::Optimized(request) if compilation.method_name == "Program:Large()" => request.method = MethodId(8),
            _ => {}
        }
        writer.append(&compilation)?;
    }
    let run = sandbox.run(&["jit", "diff", "changed.recording", "--method", "Small"])?.exits(0)?;
    run.prints(&[
        "Shrank most",
        "1 not counted above: an answer to `body` is missing for the new build\n  Program:Large() [optimized]",
        "--- base Program:Small() [baseline]\n+++ new Program:Small() [baseline]\n",
        "\n-    ",
    ])
    .map(drop)
}

fn bad_arguments_are_named(sandbox: &Sandbox) -> Result<()> {
    record(sandbox)?;
    sandbox.run(&["explain", "inspected.dll"])?.fails_with(&["--method"])?;
    sandbox.run(&["explain", "absent.dll", "-m", "Main"])?.fails_with(&["absent.dll"])?;
    sandbox.run(&["explain", "inspected.dll", "throw", "-m", "Absent"])?.fails_with(&["no method", "`Absent`"])?;
    sandbox
        .run(&["explain", "inspected.dll", "-m", "Main", "--html", "no/page.html"])?
        .fails_with(&["no/page.html", "cannot write"])?;
    sandbox.run(&["profile", "inspected.dll", "--calls", "--allocations"])?.fails_with(&["only one"])?;
    sandbox.run(&["jit", "diff", "inspected.dll"])?.fails_with(&["inspected.dll", "not a recording"])?;
    sandbox.run(&["jit", "diff", "app.recording", "./absent"])?.fails_with(&["absent", "cannot run"])?;
    sandbox.run(&["jit", "diff", "app.recording", "true"])?.fails_with(&["true", "did not compile"])
}
