//! The diagnostics socket, and what a program that dies leaves behind. `cargo xtask diagnostics` has the real tools.

use crate::sandbox::{Run, Sandbox};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, Running};
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

crate::cases![
    the_socket_is_private_and_goes_with_the_process,
    the_socket_can_be_turned_off,
    bad_commands_are_refused_and_harm_nothing,
    a_trace_goes_to_a_file,
    what_was_null_is_named,
    a_native_crash_shows_the_managed_stack,
    a_stuck_context_shows_what_holds_it,
    a_profiler_is_refused_in_one_line,
];

/// Its socket is in the sandbox, where no other process has one.
fn start_watched(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Result<Running> {
    sandbox.add_program("watched")?;
    Running::start(
        sandbox.command(&["watched.dll", "120"]).env("TMPDIR", sandbox.path("")).envs(variables.iter().copied()),
    )
}

fn socket_in(sandbox: &Sandbox) -> Result<Option<PathBuf>> {
    let mut files = fs::read_dir(sandbox.path(""))?.flatten();
    Ok(files.find(|file| file.file_type().is_ok_and(|kind| kind.is_socket())).map(|file| file.path()))
}

fn the_socket_is_private_and_goes_with_the_process(sandbox: &Sandbox) -> Result<()> {
    for signal in [Some("TERM"), Some("ABRT"), None] {
        let program = start_watched(sandbox, &[])?;
        let socket = socket_in(sandbox)?.context("there is no socket")?;
        ensure!(
            socket.to_string_lossy().contains(&format!("/dotnet-diagnostic-{}-", program.id())),
            "it is {socket:?}"
        );
        ensure!(socket.metadata()?.permissions().mode() & 0o777 == 0o600, "others may use the socket");
        match signal {
            Some(signal) => {
                _ = Run::of(std::process::Command::new("sh").args(["-c", &format!("kill -{signal} {}", program.id())]))?
            }
            None => sandbox.write("stop", "")?,
        }
        ensure!(program.wait()?.success() == signal.is_none(), "the program ended wrongly after {signal:?}");
        ensure!(socket_in(sandbox)?.is_none(), "the socket is left after {signal:?}");
    }
    Ok(())
}

fn the_socket_can_be_turned_off(sandbox: &Sandbox) -> Result<()> {
    for variable in ["DOTNET_EnableDiagnostics", "DOTNET_EnableDiagnostics_IPC"] {
        let _program = start_watched(sandbox, &[(variable, "0")])?;
        ensure!(socket_in(sandbox)?.is_none(), "there is a socket despite {variable}");
    }
    Ok(())
}

fn has_text(bytes: &[u8], text: &str) -> bool {
    let text: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    bytes.windows(text.len()).any(|window| window == text)
}

fn bad_commands_are_refused_and_harm_nothing(sandbox: &Sandbox) -> Result<()> {
    let program = start_watched(sandbox, &[])?;
    let socket = socket_in(sandbox)?.context("there is no socket")?;
    let _silent = UnixStream::connect(&socket)?;
    let ask = |magic: &[u8], command: [u8; 2], payload: &[u8]| -> Result<Vec<u8>> {
        let (mut connection, mut answer) = (UnixStream::connect(&socket)?, Vec::new());
        connection.write_all(&[magic, &[20 + payload.len() as u8, 0], &command, &[0, 0], payload].concat())?;
        connection.read_to_end(&mut answer)?;
        Ok(answer)
    };
    let magic = b"DOTNET_IPC_V1\0";
    for (answer, error) in [
        (ask(b"DOTNET_IPC_V9\0", [4, 0], &[])?, 0x8013_1386u32),
        (ask(magic, [9, 9], &[])?, 0x8013_1385),
        (ask(magic, [2, 2], &[0xFF; 13])?, 0x8013_1384),
        (ask(magic, [2, 1], &[7; 8])?, 0x8007_0057),
        (ask(magic, [1, 1], &[])?, 0x8013_1515),
    ] {
        ensure!(
            answer.len() == 24 && answer[17] == 0xFF && answer[20..] == error.to_le_bytes(),
            "{answer:x?} is not {error:x}"
        );
    }
    ensure!(has_text(&ask(magic, [4, 8], &[])?, "watched.dll 120"), "the process is not described");
    ensure!(has_text(&ask(magic, [4, 2], &[])?, "TZ=UTC"), "the environment is not listed");
    sandbox.write("stop", "")?;
    ensure!(program.wait()?.success(), "the program failed");
    Ok(())
}

fn a_trace_goes_to_a_file(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("watched")?;
    let run = |config: &str| {
        let variables = [("DOTNET_EnableEventPipe", "1"), ("DOTNET_EventPipeConfig", config)];
        Run::of(sandbox.command(&["watched.dll", "0"]).envs(variables))
    };
    run("Shop:0:4,Microsoft-Windows-DotNETRuntime:8000:4")?.exits(0)?;
    let trace = fs::read(sandbox.path("trace.nettrace"))?;
    ensure!(trace.starts_with(b"Nettrace") && trace.ends_with(&[6, 1]), "the trace is not whole");
    ensure!(
        ["Sold", "tea", "out of stock", "Work"].iter().all(|text| has_text(&trace, text)),
        "the trace lacks events"
    );
    ensure!(!has_text(&trace, "Fibonacci"), "the trace has what was not asked for");
    run("Shop:all")?.fails_with(&["DOTNET_EventPipeConfig", "`Shop:all`"])
}

fn what_was_null_is_named(sandbox: &Sandbox) -> Result<()> {
    let assembly = sandbox.add("nulls", Build::Debug, &[])?;
    let run =
        |case: &str, tiers: &str| Run::of(sandbox.command(&["nulls.dll", case]).env("DOTNET_TieredCompilation", tiers));
    run("local", "1")?.fails_with(&["\n(local 0) was null.\n"])?;
    fs::copy(assembly.with_extension("pdb"), sandbox.path("nulls.pdb"))?;
    run("local", "1")?.fails_with(&["\nbuyer was null.\n"])?;
    sandbox.add_program("nulls")?;
    for (case, expression) in [
        ("property", "order.Customer"),
        ("store", "order.Next"),
        ("element", "order.Others[i]"),
        ("array", "customer.Scores"),
        ("call", "order.Find(...)"),
        ("argument", "customer.Name"),
        ("this", "this.Next"),
        ("static", "Order.Owner"),
        ("async", "order.Customer"),
        ("closure", "order.Next"),
    ] {
        let message = "Object reference not set to an instance of an object.";
        run(case, "1")?.fails_with(&[message, &format!("\n{expression} was null.\n")])?;
    }
    run("element", "0")?.fails_with(&["\norder.Others[i] was null.\n"])?;
    // Neither has an expression that is sure to be right.
    ["either", "thrown"].into_iter().try_for_each(|case| run(case, "1")?.exits(134)?.never_says("was null").map(drop))
}

fn a_native_crash_shows_the_managed_stack(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("native_crash")?;
    for (way, code, cause) in
        [("abort", 134, "SIGABRT"), ("fault", 134, "fclose in "), ("7", 135, "SIGBUS"), ("4", 132, "SIGILL")]
    {
        sandbox.run(&["native_crash.dll", way])?.exits(code)?.fails_with(&[cause, "libc", "   at Program.Main("])?;
    }
    Ok(())
}

fn a_stuck_context_shows_what_holds_it(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("stuck_context")?;
    let run = |way: &str| Run::of(sandbox.command(&["stuck_context.dll", way]).env("CILICA_EXPLAIN_UNLOAD", "1"));
    for (way, start) in [
        (
            "static",
            "the static field Program.plugins -> System.Collections.Generic.List`1[System.Object]\n  ._items -> System.Object[]\n  [1]",
        ),
        ("handle", "a GC handle"),
        ("local", "a variable of Program.Main(System.String[]) on thread 1"),
    ] {
        run(way)?
            .prints(&["alive"])?
            .says(&["\"plug-ins\"", &format!(":\n  {start} -> Plugin\n  its type -> the context\n")])?;
    }
    run("none")?.prints(&["unloaded"])?.never_says("cilica")?;
    sandbox.run(&["stuck_context.dll", "static"])?.prints(&["alive"])?.never_says("cilica").map(drop)
}

fn a_profiler_is_refused_in_one_line(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("ending")?;
    let variables = [("CORECLR_ENABLE_PROFILING", "1"), ("DOTNET_ENABLE_PROFILING", "1")];
    let run = Run::of(sandbox.command(&["ending.dll", "exit"]).envs(variables))?.exits(3)?;
    run.says(&["cilica: CORECLR_ENABLE_PROFILING is ignored"])?.never_says("DOTNET_").map(drop)
}
