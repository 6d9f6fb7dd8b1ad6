//! The ways in which a domain ends, and what it leaves behind.

use std::io::{BufRead, BufReader, Read, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use cilica::{Builder, Error, Fate, Runtime};

crate::cases![
    each_way_of_ending_leaves_a_neighbour_running,
    a_domain_has_its_own_streams_and_settings,
    a_running_domain_can_be_stopped,
    unloading_waits_in_the_background_for_a_native_library,
    each_domain_hears_of_its_own_children,
    unloading_gives_everything_back,
    unloading_gives_back_optimized_code_and_symbols,
];

fn endings(arguments: &[&str]) -> Result<Builder> {
    Ok(Builder::application(crate::compiled("endings")?)?.arguments(arguments))
}

/// With what it has written to both streams. Its input stays open and empty.
fn run(builder: Builder) -> Result<(Fate, String)> {
    let ((mut output, stream), (input, _typist)) = (std::io::pipe()?, std::io::pipe()?);
    let runtime = builder.stdin(input).stdout(stream.try_clone()?).stderr(stream).start()?;
    let fate = runtime.run_main()?;
    ensure!(runtime.unload(), "a thread has stayed");
    let mut text = String::new();
    output.read_to_string(&mut text)?;
    Ok((fate, text))
}

fn each_way_of_ending_leaves_a_neighbour_running() -> Result<()> {
    let neighbour = Runtime::new()?;
    let list = neighbour.get_type("System.Collections.ArrayList")?.construct(&[])?;
    const UNHANDLED: &str = "Unhandled exception. System.IO.InvalidDataException: nobody catches this";
    for (manner, fate, said) in [
        ("return", Fate::Exited(3), "finally\nexit event\n"),
        ("exit", Fate::Exited(7), "exit event\n"),
        ("exit-elsewhere", Fate::Exited(8), "exit event\n"),
        ("exit-in-callback", Fate::Exited(9), "exit event\n"),
        ("exit-in-initializer", Fate::Exited(10), "exit event\n"),
        ("throw", Fate::Crashed, UNHANDLED),
        ("throw-elsewhere", Fate::Crashed, UNHANDLED),
        ("fail-fast", Fate::Crashed, "Process terminated.\ncannot go on\n"),
        ("hoard", Fate::Crashed, "OutOfMemoryException"),
    ] {
        for arguments in [&[manner][..], &[manner, "busy"]] {
            let (ended, text) = run(endings(arguments)?.memory_limit(32 << 20))?;
            let is_right = match fate {
                Fate::Exited(_) => text == format!("started \n{said}"),
                _ => text.contains(said) && !text.contains("exit event") && !text.contains("finalizer"),
            };
            ensure!(ended == fate && is_right, "{arguments:?} {ended}, and wrote:\n{text}");
            list.call("Add", &[manner.into()])?;
        }
    }
    assert_eq!(list.items()?.len(), 18);
    Ok(())
}

fn a_domain_has_its_own_streams_and_settings() -> Result<()> {
    let ((input, mut typist), (output, stdout), (errors, stderr)) =
        (std::io::pipe()?, std::io::pipe()?, std::io::pipe()?);
    typist.write_all(b"quiet\n")?;
    let builder = endings(&["echo"])?.variable("COLOUR", "red").property("Shape", "round");
    assert_eq!(builder.stdin(input).stdout(stdout).stderr(stderr).start()?.run_main()?, Fate::Exited(3));
    assert_eq!(std::io::read_to_string(output)?, "started redround\nfinally\nexit event\n");
    assert_eq!(std::io::read_to_string(errors)?, "QUIET\n");
    assert!(std::env::var_os("COLOUR").is_none());
    Ok(())
}

/// Stops the program once it has written its second line. Returns whether unloading ended in time, and the rest.
fn stop(arguments: &[&str]) -> Result<(bool, String)> {
    let (output, stream) = std::io::pipe()?;
    let (runtime, mut output) = (endings(arguments)?.stdout(stream).start()?, BufReader::new(output));
    std::thread::scope(|scope| {
        let main = scope.spawn(|| runtime.run_main());
        output.by_ref().lines().nth(1);
        std::thread::sleep(Duration::from_millis(100));
        runtime.stop();
        assert!(matches!(main.join(), Ok(Ok(Fate::Stopped))));
    });
    assert!(matches!(runtime.get_type("System.Object"), Err(Error::Ended(Fate::Stopped))));
    Ok((runtime.unload(), std::io::read_to_string(output)?))
}

fn a_running_domain_can_be_stopped() -> Result<()> {
    assert_eq!(stop(&["spin", "busy"])?, (true, String::new()));
    Ok(())
}

fn unloading_waits_in_the_background_for_a_native_library() -> Result<()> {
    // The output ends only when the unloading does.
    assert_eq!(stop(&["native"])?, (false, String::new()));
    Ok(())
}

fn each_domain_hears_of_its_own_children() -> Result<()> {
    let builder = endings(&["child"])?;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..4).map(|_| scope.spawn(|| [run(builder.clone()), run(builder.clone())])).collect();
        for result in threads.into_iter().flat_map(|thread| thread.join().unwrap()) {
            assert_eq!(result?.0, Fate::Exited(5));
        }
        Ok(())
    })
}

fn unloading_gives_everything_back() -> Result<()> {
    // ICU stays with the process, and a busy domain may or may not come to load it.
    let first = Runtime::new()?;
    first.get_type("System.String")?.call("Compare", &["a".into(), "b".into()])?;
    ensure!(first.unload(), "a thread has stayed");
    let builder = endings(&["exit", "busy"])?;
    let held_after = |count| {
        (0..count).try_for_each(|_| run(builder.clone()).map(drop))?;
        // The last threads are still on their way out.
        std::thread::sleep(Duration::from_millis(200));
        let mut open: Vec<_> = std::fs::read_dir("/proc/self/fd")?
            .map(|entry| std::fs::read_link(entry?.path()))
            .collect::<Result<_, _>>()?;
        open.sort();
        let maps = std::fs::read_to_string("/proc/self/maps")?;
        let is_a_domains = |line: &&str| [".dll", ".cilica-code", "(deleted)"].iter().any(|end| line.ends_with(end));
        // SAFETY: the call has no preconditions.
        let allocated = unsafe { libc::mallinfo2() };
        let counts = (open, std::fs::read_dir("/proc/self/task")?.count(), maps.lines().filter(is_a_domains).count());
        anyhow::Ok((counts, allocated.uordblks + allocated.hblkhd))
    };
    let ((before, bytes_before), (after, bytes_after)) = (held_after(4)?, held_after(20)?);
    assert_eq!(before, after, "descriptors, threads and mappings");
    // The allocator itself keeps some for each thread that it has met.
    ensure!(
        bytes_after < bytes_before + 80_000,
        "the allocator had {bytes_before} bytes in use, and has {bytes_after}"
    );
    Ok(())
}

/// The switches are read from the environment, so this needs a process of its own.
fn unloading_gives_back_optimized_code_and_symbols() -> Result<()> {
    let mut test = std::process::Command::new(std::env::current_exe()?);
    test.args(["--exact", "unloading_gives_everything_back"]).env("CILICA_STRESS", "tier").env("CILICA_GDB", "1");
    let outcome = cilica_harness::run(&mut test, Duration::from_secs(300))?;
    let report = outcome.stdout_text();
    ensure!(outcome.exit_code == Some(0) && report.contains(" 1 passed"), "{report}{}", outcome.stderr);
    Ok(())
}
