//! The commands and their arguments.

use crate::sandbox::{Run, Sandbox};
use anyhow::Result;
use cilica_harness::runtime_command;
use std::fs;
use std::os::unix::fs::symlink;

crate::cases![
    host_runs_programs_side_by_side,
    overlay_names_a_missing_library_and_leaves_nothing,
    help_and_version,
    each_command_has_help_whose_options_it_takes,
    bash_completes_commands_options_and_choices,
    wrong_usage,
    arguments_reach_the_program_untouched,
    settings_reach_the_program,
    disasm_lists_an_assembly_or_some_methods,
    setup_starts_its_program_or_says_how_to_get_it,
    recording_replays,
    damaged_recording_is_refused,
];

fn help_and_version(sandbox: &Sandbox) -> Result<()> {
    sandbox.run(&["--help"])?.exits(0)?.prints(&["cilica APP.dll", "disasm", "CILICA_STRESS"])?;
    sandbox.run(&["--version"])?.exits(0)?.prints(&["cilica ", env!("CARGO_PKG_VERSION")]).map(drop)
}

fn each_command_has_help_whose_options_it_takes(sandbox: &Sandbox) -> Result<()> {
    let overview = sandbox.run(&["--help"])?.stdout;
    let list =
        overview.lines().skip_while(|&line| line != "Commands:").skip(1).take_while(|line| line.starts_with(' '));
    let commands: Vec<&str> = list.filter_map(|line| line.split_whitespace().next()).collect();
    anyhow::ensure!(commands.len() > 10, "{commands:?}");
    for command in commands {
        sandbox.run(&[command, "--help"])?.exits(0)?.prints(&[&format!("Usage:\n  cilica {command}"), "Examples:"])?;
        // `setup` would install .NET, and the options of `jit` follow a second word.
        if !matches!(command, "setup" | "jit") {
            for option in sandbox.run(&["completions", "after", command, "-"])?.stdout.split_whitespace() {
                sandbox
                    .run(&[command, option, "--none", "--none"])?
                    .exits(2)?
                    .never_says(&format!("invalid option '{option}'"))?;
            }
        }
    }
    Ok(())
}

fn bash_completes_commands_options_and_choices(sandbox: &Sandbox) -> Result<()> {
    const SCRIPT: &str = r#"source <("$0" completions bash); COMP_WORDS=(cilica "$@") COMP_CWORD=$#
        _cilica "$0"; echo "<${COMPREPLY[*]}>""#;
    sandbox.write("diary.dll", "")?;
    for (words, expected) in [
        (&["di"][..], "<disasm diary.dll>"),
        (&["bu"], "<build build-server>"),
        (&["--req"], "<--require-verifiable>"),
        (&["cache", ""], "<info clear>"),
        (&["disasm", "a.dll", "-m", "Main", "--s"], "<--source>"),
        (&["--roll-forward", "M"], "<Minor Major>"),
        (&["asm", "-o", ""], "<>"),
        (&["app.dll", "--"], "<>"),
    ] {
        let mut bash = std::process::Command::new("bash");
        bash.args(["-c", SCRIPT]).arg(crate::cilica()).args(words).current_dir(sandbox.path(""));
        Run::of(&mut bash)?.prints(&[expected])?;
    }
    Ok(())
}

fn wrong_usage(sandbox: &Sandbox) -> Result<()> {
    let wrong: [&[&str]; 6] =
        [&[], &["--fast"], &["disasm"], &["disasm", "a", "b"], &["jit"], &["jit", "record", "a.dll"]];
    wrong.into_iter().try_for_each(|arguments| sandbox.run(arguments)?.exits(2)?.fails_with(&["cilica --help"]))
}

fn arguments_reach_the_program_untouched(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("echo")?;
    let folder = format!("in {}/\n", sandbox.path("").canonicalize()?.display());
    let run = sandbox.run(&["echo.dll", "--help", "", "two words", "--", "-é😀"])?;
    run.exits(5)?.prints(&["[--help||two words|--|-é😀]", &folder]).map(drop)
}

fn settings_reach_the_program(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("echo")?;
    sandbox.patch(
        "echo.runtimeconfig.json",
        b"\"tfm\"",
        "/* a comment */ \"configProperties\": { \"Greeting\": \"olá\" }, \"tfm\"".as_bytes(),
    )?;
    sandbox.run(&["echo.dll"])?.exits(0)?.prints(&["[] olá in"]).map(drop)
}

fn disasm_lists_an_assembly_or_some_methods(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("marked")?;
    sandbox.run(&["disasm", "marked.dll"])?.exits(0)?.prints(&[
        ".assembly extern System.Console",
        ".entrypoint",
        "call       void [System.Console]System.Console::WriteLine(int32)",
        "ldstr      \"invalid: \"",
        "catch [System.Runtime]System.InvalidProgramException handler",
    ])?;
    let run = sandbox.run(&["disasm", "marked.dll", "--method", "Program::Mark*"])?;
    let is_alone = run.stdout.matches(".method").count() == 1;
    run.exits(0)?.prints(&["ldc.i4     305419896"])?.require(is_alone, "one method")?;
    sandbox.run(&["disasm", "marked.dll", "--method", "Absent"])?.fails_with(&["no method matches `Absent`"])
}

fn setup_starts_its_program_or_says_how_to_get_it(sandbox: &Sandbox) -> Result<()> {
    // A copy, because a real `cilica-setup` may lie beside the original.
    let copied = std::process::Command::new("cp").arg(crate::cilica()).arg(sandbox.path("cilica")).status()?;
    anyhow::ensure!(copied.success(), "cannot copy cilica");
    let mut setup = runtime_command(&sandbox.path("cilica"));
    setup.args(["setup", "--sdk"]).env("PATH", sandbox.path("nothing"));
    Run::of(&mut setup)?.fails_with(&["cargo install", "crates/cilica-setup"])?;
    symlink("/bin/echo", sandbox.path("cilica-setup"))?;
    Run::of(&mut setup)?.exits(0)?.prints(&["--sdk\n"]).map(drop)
}

fn record(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("hot")?;
    sandbox.run(&["jit", "record", "-o", "hot.recording", "hot.dll"])?.exits(0)?.prints(&["sum 75000000003"]).map(drop)
}

fn recording_replays(sandbox: &Sandbox) -> Result<()> {
    record(sandbox)?;
    fs::remove_file(sandbox.path("hot.dll"))?;
    Run::of(sandbox.command(&["jit", "replay", "hot.recording"]).env_clear())?
        .exits(0)?
        .prints(&["baseline", "optimize"])
        .map(drop)
}

fn damaged_recording_is_refused(sandbox: &Sandbox) -> Result<()> {
    record(sandbox)?;
    let whole = fs::read(sandbox.path("hot.recording"))?;
    for contents in [&whole[..whole.len() - 3], b"something else entirely"] {
        sandbox.write("bad.recording", contents)?;
        sandbox.run(&["jit", "replay", "bad.recording"])?.fails_with(&["bad.recording"])?;
    }
    Ok(())
}

fn host_runs_programs_side_by_side(sandbox: &Sandbox) -> Result<()> {
    const START: &str = ".assembly extern System.Runtime {} .assembly extern System.Console {} .assembly it {}
        .method static void Main() { .entrypoint ldstr \"first\\nsecond\" call void [System.Console]System.Console::Write(string)";
    sandbox.write("calm.il", format!("{START} ret }}"))?;
    sandbox.write("wild.il", format!("{START} ldnull throw }}"))?;
    sandbox
        .run(&["host", "wild.il", "calm.il", "--memory-limit", "16"])?
        .exits(134)?
        .prints(&["calm | first\n", "calm | second\n", "wild | second\n"])?
        .says(&["wild | Unhandled exception. System.NullReferenceException", "cilica: wild has crashed"])?;
    sandbox.run(&["host", "calm.il", "absent.dll"])?.fails_with(&["absent.dll"])
}

fn overlay_names_a_missing_library_and_leaves_nothing(sandbox: &Sandbox) -> Result<()> {
    sandbox.run(&["overlay", "root", "--library", "absent.so"])?.fails_with(&["absent.so"])?;
    anyhow::ensure!(sandbox.path("").read_dir()?.next().is_none(), "something is left");
    Ok(())
}
