//! Edit and Continue, with the deltas of the SDK's Roslyn, against stock .NET.

use crate::sandbox::{Run, Sandbox};
use anyhow::Result;
use cilica_harness::{Build, runtime_command};
use std::process::Command;

crate::cases![
    edits_take_effect_as_on_stock,
    stored_code_does_not_outlive_an_edit,
    what_is_not_modifiable_is_refused_as_on_stock,
    a_bad_delta_is_refused_and_changes_nothing,
];

const SETTING: &str = "DOTNET_MODIFIABLE_ASSEMBLIES";

/// Puts `NAME.dll` and its deltas in the folder.
fn add_edited(sandbox: &Sandbox, name: &str) -> Result<()> {
    let updater = sandbox.add("updater", Build::Library, &[])?;
    let source = cilica_harness::repository().join(format!("crates/cilica/tests/cli/sources/{name}.cs"));
    sandbox.compiler.compile_with_deltas(&source, &[updater], &sandbox.path(""))
}

fn on_stock(sandbox: &Sandbox, program: &str) -> Command {
    let mut command = runtime_command(&sandbox.compiler.sdk.dotnet());
    command.arg(sandbox.path(program));
    command
}

fn prints_the_same(command: &mut Command, expected: &Run) -> Result<()> {
    let run = Run::of(command)?.exits(0)?;
    let difference = run.stdout.lines().zip(expected.stdout.lines()).find(|(ours, theirs)| ours != theirs);
    let (is_same, expectation) = (run.stdout == expected.stdout, format!("stock's output: {difference:#?}"));
    run.require(is_same, &expectation).map(drop)
}

fn edits_take_effect_as_on_stock(sandbox: &Sandbox) -> Result<()> {
    add_edited(sandbox, "edited")?;
    let expected = Run::of(on_stock(sandbox, "edited.dll").env(SETTING, "debug"))?.exits(0)?;
    let expected = expected.prints(&["resumed in the new body", "Anonymous = 4"])?;
    for stress in ["", "gc=500,early"] {
        prints_the_same(
            sandbox.command(&["edited.dll"]).env(SETTING, "debug").env("CILICA_STRESS", stress),
            &expected,
        )?;
    }
    Ok(())
}

fn stored_code_does_not_outlive_an_edit(sandbox: &Sandbox) -> Result<()> {
    add_edited(sandbox, "edited")?;
    let expected = Run::of(on_stock(sandbox, "edited.dll").env(SETTING, "debug"))?.exits(0)?;
    let cached = |arguments| {
        let mut command = sandbox.command(arguments);
        command.env("CILICA_CACHE", sandbox.path("code"));
        command
    };
    // Both store code that has the first bodies, some of them expanded in their callers.
    Run::of(&mut cached(&["compile", "edited.dll"]))?.exits(0)?;
    Run::of(&mut cached(&["edited.dll"]))?.fails_with(&["can not be edited"])?;
    (0..3).try_for_each(|_| prints_the_same(cached(&["edited.dll"]).env(SETTING, "debug"), &expected))
}

fn what_is_not_modifiable_is_refused_as_on_stock(sandbox: &Sandbox) -> Result<()> {
    add_edited(sandbox, "refused_edits")?;
    for (value, outcome) in [("", "own: InvalidOperation"), ("all", "own: InvalidOperation"), ("Debug", "own: done")] {
        let expected = Run::of(on_stock(sandbox, "refused_edits.dll").env(SETTING, value))?.prints(&[outcome])?;
        prints_the_same(sandbox.command(&["refused_edits.dll"]).env(SETTING, value), &expected)?;
    }
    Ok(())
}

fn a_bad_delta_is_refused_and_changes_nothing(sandbox: &Sandbox) -> Result<()> {
    add_edited(sandbox, "refused_edits")?;
    let run = Run::of(sandbox.command(&["refused_edits.dll", "damaged"]).env(SETTING, "debug"))?.exits(0)?;
    run.prints(&[
        "empty: InvalidOperationException: The assembly update failed. refused_edits is unchanged: the metadata is truncated. (first)",
        "IL or data that is damaged or missing. (first)",
        "does not follow the last one that was applied. (first)",
        "made for another build of the assembly. (first)",
        "own: done (second)",
        "copy unloaded: True",
        "does not follow the last one that was applied. (second)",
        "of a struct, or of a class with a fixed layout, that is in use. (third)",
    ])
    .map(drop)
}
