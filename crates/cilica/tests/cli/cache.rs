//! The code cache and `cilica compile`: stored code is used, and is never the cause of a wrong result.

use crate::cases;
use crate::sandbox::{Run, Sandbox};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, runtime_command};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

cases![
    a_later_run_compiles_nothing,
    a_changed_dependency_misses_despite_its_size_time_and_id,
    a_type_that_a_dependency_has_broken_is_checked_again,
    a_missing_dependency_is_still_reported,
    a_dependency_replaced_while_running_is_seen_whole,
    plug_ins_of_one_name_keep_their_own_code,
    run_time_values_are_neither_stored_nor_assumed,
    damage_is_a_miss,
    writers_may_race,
    writers_may_die,
    what_others_can_write_is_not_used,
    the_limit_bounds_the_folder,
    precompiled_code_survives_a_move,
    precompiling_names_a_file_that_keeps_changing,
    hot_methods_start_optimized,
    a_profile_outlasts_rebuilding,
    a_profile_of_deep_generics_can_be_read,
    bad_profiles_are_named_or_harmless,
];

const EXPECTED: &str = "offset 1360 mixed 1b2c3d4f limit 2a3b4c5d secret 1 parity 11\n";
const INNER: &str = "cached_inner.dll";
/// Each patch to `INNER`, with what the program then prints.
const CHANGES: [(u32, u32, &str); 3] = [
    (0x1358, 0x1378, "offset 1380 "),
    (0x1B2C_3D4E, 0x1B2C_3D00, "mixed 1b2c3d01 "),
    (0x2A3B_4C5D, 0x2A3B_4C00, "limit 2a3b4c00 "),
];

fn add_application(sandbox: &Sandbox) -> Result<()> {
    let inner = sandbox.add("cached_inner", Build::Library, &[])?;
    let outer = sandbox.add("cached_outer", Build::Library, std::slice::from_ref(&inner))?;
    sandbox.add("cached", Build::Release, &[inner, outer]).map(drop)
}

fn command(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = sandbox.command(arguments);
    command.env("CILICA_CACHE", sandbox.path("code"));
    command
}

/// Also waits for the writer.
fn info(sandbox: &Sandbox) -> Result<Run> {
    Run::of(&mut command(sandbox, &["cache", "info"]))?.exits(0)
}

/// The output has a line for each method that was compiled or loaded.
fn run_with(sandbox: &Sandbox, arguments: &[&str], variables: &[(&str, &str)]) -> Result<Run> {
    let log = sandbox.path("summary");
    sandbox.write("summary", "")?;
    let mut command = command(sandbox, arguments);
    command.env("DOTNET_JitDisasmSummary", "1").env("DOTNET_JitStdOutFile", &log).envs(variables.iter().copied());
    let mut run = Run::of(&mut command)?;
    run.stdout += &fs::read_to_string(log)?;
    info(sandbox).and(Ok(run))
}

fn run(sandbox: &Sandbox) -> Result<Run> {
    run_with(sandbox, &["cached.dll"], &[])?.exits(0)
}

fn warm_up(sandbox: &Sandbox) -> Result<()> {
    add_application(sandbox)?;
    run(sandbox)?.prints(&[EXPECTED]).map(drop)
}

fn packs(sandbox: &Sandbox) -> Result<Vec<PathBuf>> {
    let files = sandbox.path("code").read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    Ok(files.into_iter().filter(|path| path.extension().is_some_and(|it| it == "cilica-code")).collect())
}

fn loads_nothing(run: Run) -> Result<()> {
    let holds = !run.stdout.contains(": Loaded ");
    run.prints(&[EXPECTED])?.require(holds, "no stored code").map(drop)
}

/// The file keeps its inode, size, time of modification and module version id.
fn change(sandbox: &Sandbox, file: &str, (old, new, _): (u32, u32, &str)) -> Result<()> {
    let modified = fs::metadata(sandbox.path(file))?.modified()?;
    sandbox.patch(file, &old.to_le_bytes(), &new.to_le_bytes())?;
    Ok(File::open(sandbox.path(file))?.set_modified(modified)?)
}

/// A fixed sequence of numbers below the bounds given.
fn random_numbers() -> impl FnMut(usize) -> usize {
    let mut state = 1u64;
    move |bound| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    }
}

fn a_later_run_compiles_nothing(sandbox: &Sandbox) -> Result<()> {
    warm_up(sandbox)?;
    let warm = run(sandbox)?.prints(&[EXPECTED, "Loaded Program:Main"])?;
    let holds = !warm.stdout.lines().any(|line| line.contains("JIT compiled") && line.contains("[baseline"));
    warm.require(holds, "no baseline compilation")?;
    loads_nothing(run_with(sandbox, &["cached.dll"], &[("CILICA_CACHE", "off")])?)?;
    loads_nothing(run_with(sandbox, &["cached.dll"], &[("DOTNET_TieredPGO", "0")])?)?;

    sandbox.add_program("profiled")?;
    let other = run_with(sandbox, &["profiled.dll"], &[])?;
    other.exits(0)?.prints(&["Loaded System.AppContext:Setup"]).context("applications share the framework's code")?;

    info(sandbox)?.prints(&["cached-", "framework-"])?;
    Run::of(&mut command(sandbox, &["cache", "clear"]))?.exits(0)?.prints(&["Removed"])?;
    loads_nothing(run(sandbox)?)
}

fn a_changed_dependency_misses_despite_its_size_time_and_id(sandbox: &Sandbox) -> Result<()> {
    add_application(sandbox)?;
    // Only a file that has been left alone for a while is known by its stamp; the later changes are found by content.
    std::thread::sleep(std::time::Duration::from_secs(3));
    sandbox.run(&["compile", "cached.dll"])?.exits(0)?;
    run(sandbox)?.prints(&[EXPECTED])?;
    for patch in CHANGES {
        change(sandbox, INNER, patch)?;
        run(sandbox)?.prints(&[patch.2, "JIT compiled Program:Offset", "Loaded System.AppContext:Setup"])?;
        run(sandbox)?.prints(&[patch.2, "Loaded Program:Offset"])?;
    }
    Ok(())
}

fn a_type_that_a_dependency_has_broken_is_checked_again(sandbox: &Sandbox) -> Result<()> {
    let assemble = |name: &str, text: &str| {
        sandbox.write("source.il", format!(".assembly extern System.Runtime {{}} .assembly {name} {{}} {text}"))?;
        sandbox.run(&["asm", "source.il", "-o", &format!("{name}.dll")])?.exits(0).map(drop)
    };
    let contract = |members| assemble("contract", &format!(".class public interface abstract IShape {{ {members} }}"));
    contract("")?;
    assemble(
        "app",
        ".assembly extern contract {}
        .class Square extends [System.Runtime]System.Object implements [contract]IShape {
            .method public specialname rtspecialname instance void .ctor() { ret }
        }
        .class Program extends [System.Runtime]System.Object {
            .method static int32 Main() { .entrypoint newobj instance void Square::.ctor() pop ldc.i4.7 ret }
        }",
    )?;
    run_with(sandbox, &["app.dll"], &[])?.exits(7)?;
    run_with(sandbox, &["app.dll"], &[])?.exits(7)?.prints(&["Loaded Program:Main"])?;
    contract(".method public abstract virtual instance void Draw() {}")?;
    run_with(sandbox, &["app.dll"], &[])?.fails_with(&["TypeLoadException", "'Draw'"])
}

fn a_missing_dependency_is_still_reported(sandbox: &Sandbox) -> Result<()> {
    warm_up(sandbox)?;
    fs::remove_file(sandbox.path(INNER))?;
    run_with(sandbox, &["cached.dll"], &[])?.fails_with(&["FileNotFoundException", "cached_inner"])
}

/// The cached layout is the old file's, so the rest must be too, although it is loaded after the replacement.
fn a_dependency_replaced_while_running_is_seen_whole(sandbox: &Sandbox) -> Result<()> {
    warm_up(sandbox)?;
    fs::copy(sandbox.path(INNER), sandbox.path("next"))?;
    CHANGES.into_iter().try_for_each(|patch| change(sandbox, "next", patch))?;
    run_with(sandbox, &["cached.dll", "replace", "next"], &[])?.exits(0)?.prints(&[EXPECTED])?;
    run(sandbox)?.prints(&CHANGES.map(|patch| patch.2)).map(drop)
}

fn plug_ins_of_one_name_keep_their_own_code(sandbox: &Sandbox) -> Result<()> {
    add_application(sandbox)?;
    for file in ["cached.dll", "cached_outer.dll", INNER] {
        let bytes = fs::read(sandbox.path(file))?;
        ["old", "new"].iter().try_for_each(|folder| sandbox.write(&format!("{folder}/{file}"), &bytes))?;
    }
    CHANGES.into_iter().try_for_each(|patch| change(sandbox, "new/cached_inner.dll", patch))?;
    let changed = format!("{}secret 1 parity 11\n", CHANGES.map(|patch| patch.2).concat());
    let plug_in = |folders: [&str; 2]| {
        let expected = folders.map(|folder| if folder == "old" { EXPECTED } else { &changed }).concat();
        run_with(sandbox, &["cached.dll", "plug-ins", folders[0], folders[1]], &[])?.exits(0)?.prints(&[&expected])
    };
    plug_in(["old", "new"])?;
    plug_in(["old", "new"])?.prints(&["Loaded Program:Limit"])?;
    [["new", "old"], ["new", "new"], ["old", "new"]].into_iter().try_for_each(|folders| plug_in(folders).map(drop))
}

fn run_time_values_are_neither_stored_nor_assumed(sandbox: &Sandbox) -> Result<()> {
    add_application(sandbox)?;
    let secrets =
        [(6_820_374_195_083_427_561u64, 11), (7_315_926_048_172_635_902, 20), (5_019_283_746_556_473_829, 11)];
    for (secret, parity) in secrets {
        let text = secret.to_string();
        for _ in 0..2 {
            let run = run_with(sandbox, &["cached.dll"], &[("SETTING", &text)])?;
            run.exits(0)?.prints(&[&format!("secret {secret} parity {parity}\n")])?;
        }
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for pack in packs(sandbox)? {
            let bytes = fs::read(&pack)?;
            let holds = |form: &[u8]| bytes.windows(form.len()).any(|window| window == form);
            ensure!(![&secret.to_le_bytes(), text.as_bytes(), &wide].into_iter().any(holds), "{pack:?} has the secret");
        }
    }
    Ok(())
}

fn damage_is_a_miss(sandbox: &Sandbox) -> Result<()> {
    warm_up(sandbox)?;
    let whole = packs(sandbox)?.into_iter().map(|path| Ok((fs::read(&path)?, path))).collect::<Result<Vec<_>>>()?;
    // With the lock taken away nothing is written, so each round meets its own damage.
    fs::remove_file(sandbox.path("code/cilica.lock"))?;
    fs::create_dir(sandbox.path("code/cilica.lock"))?;
    let mut random = random_numbers();
    for round in 0..1000 {
        for (bytes, path) in &whole {
            let mut bytes = bytes.clone();
            let (size, length) = (bytes.len(), 1 + random(64));
            let [from, to] = [(); 2].map(|()| random(size - length));
            match round % 5 {
                0 => bytes.truncate(to),
                1 => bytes[to..to + length].fill(0),
                2 => bytes.copy_within(from..from + length, to),
                // The tables and the directory are at the end.
                3 => bytes[size - 1 - random(size / 20)] ^= 1 << random(8),
                _ => (0..length).for_each(|_| bytes[random(size)] ^= 1 << random(8)),
            }
            fs::write(path, bytes)?;
        }
        let run = Run::of(&mut command(sandbox, &["cached.dll"]))?;
        run.exits(0).and_then(|run| run.prints(&[EXPECTED])).with_context(|| format!("in round {round}"))?;
    }
    Ok(())
}

fn writers_may_race(sandbox: &Sandbox) -> Result<()> {
    add_application(sandbox)?;
    std::thread::scope(|scope| {
        let repeat = || {
            (0..4).try_for_each(|_| {
                Run::of(&mut command(sandbox, &["cached.dll"]))?.exits(0)?.prints(&[EXPECTED]).map(drop)
            })
        };
        [(); 16].map(|()| scope.spawn(repeat)).into_iter().try_for_each(|thread| thread.join().expect("no panic"))
    })?;
    info(sandbox)?;
    run(sandbox)?.prints(&[EXPECTED, "Loaded Program:Main"]).map(drop)
}

/// Kills the program at a random moment, or its writer at a random byte, by a limit on the size of files.
fn writers_may_die(sandbox: &Sandbox) -> Result<()> {
    add_application(sandbox)?;
    let start = std::time::Instant::now();
    run(sandbox)?;
    let (microseconds, mut random) = (start.elapsed().as_micros().min(100_000) as usize, random_numbers());
    for round in 0..200 {
        packs(sandbox)?.iter().try_for_each(fs::remove_file)?;
        if round % 2 == 0 {
            let mut child = command(sandbox, &["cached.dll"]).stdout(Stdio::null()).spawn()?;
            std::thread::sleep(std::time::Duration::from_micros(random(microseconds) as u64));
            child.kill().and_then(|()| child.wait())?;
        } else {
            let mut shell = runtime_command("sh".as_ref());
            shell.args(["-c", &format!(r#"ulimit -f {}; exec "$0" "$1""#, 1 + random(800))]);
            shell.arg(crate::cilica()).arg(sandbox.path("cached.dll")).env("CILICA_CACHE", sandbox.path("code"));
            Run::of(&mut shell)?.exits(0)?.prints(&[EXPECTED])?;
        }
        info(sandbox)?;
        run(sandbox)?.prints(&[EXPECTED]).with_context(|| format!("in round {round}"))?;
    }
    Ok(())
}

fn what_others_can_write_is_not_used(sandbox: &Sandbox) -> Result<()> {
    warm_up(sandbox)?;
    let (folder, mode) =
        (sandbox.path("code"), |path: &PathBuf| anyhow::Ok(fs::metadata(path)?.permissions().mode() & 0o777));
    ensure!(mode(&folder)? == 0o700 && mode(&packs(sandbox)?[0])? == 0o600, "the cache is not private");
    packs(sandbox)?.iter().try_for_each(|pack| fs::set_permissions(pack, Permissions::from_mode(0o666)))?;
    loads_nothing(run(sandbox)?)?;

    fs::set_permissions(&folder, Permissions::from_mode(0o777))?;
    loads_nothing(Run::of(command(sandbox, &["cached.dll"]).env("DOTNET_JitDisasmSummary", "1"))?)?;
    Run::of(&mut command(sandbox, &["cache", "info"]))?.fails_with(&["code", "other users can write it"])?;
    let impossible = Run::of(command(sandbox, &["cached.dll"]).env("CILICA_CACHE", "cached.dll/code"))?;
    impossible.exits(0)?.prints(&[EXPECTED]).map(drop)
}

fn the_limit_bounds_the_folder(sandbox: &Sandbox) -> Result<()> {
    add_application(sandbox)?;
    for number in 0..6 {
        let name = format!("copy{number}.dll");
        fs::copy(sandbox.path("cached.dll"), sandbox.path(&name))?;
        run_with(sandbox, &[&name], &[("CILICA_CACHE_LIMIT", "1")])?.exits(0)?;
    }
    let size: u64 = packs(sandbox)?.iter().flat_map(fs::metadata).map(|status| status.len()).sum();
    let listing = info(sandbox)?.prints(&["copy5-"])?.stdout;
    ensure!(size <= 1 << 20 && !listing.contains("copy0-"), "{listing}");
    Run::of(command(sandbox, &["cached.dll"]).env("CILICA_CACHE_LIMIT", "big"))?
        .fails_with(&["CILICA_CACHE_LIMIT", "big"])
}

fn precompiled_code_survives_a_move(sandbox: &Sandbox) -> Result<()> {
    add_application(sandbox)?;
    let compile = sandbox.run(&["compile", "cached.dll", "--cpu", "x86-64-v3", "-o", "moved"])?.exits(0)?;
    let ran = compile.stdout.contains("offset");
    compile.prints(&["cached.cilica"])?.require(!ran, "none of the program to run")?;
    for file in ["cached.dll", "cached_outer.dll", INNER] {
        fs::copy(sandbox.path(file), sandbox.path("moved").join(file))?;
    }
    let moved = |cache| run_with(sandbox, &["moved/cached.dll"], &[("CILICA_CACHE", cache)])?.exits(0);
    moved("cached.dll/no cache")?.prints(&[EXPECTED, "Loaded Program:Main", "Loaded System.Console:WriteLine"])?;
    loads_nothing(moved("off")?)?;
    sandbox.run(&["compile", "cached.dll", "--cpu", "x86-64-v4", "-o", "moved"])?.exits(0)?;
    let without_avx512 = [("CILICA_CACHE", "cached.dll/no cache"), ("DOTNET_EnableAVX512", "0")];
    loads_nothing(run_with(sandbox, &["moved/cached.dll"], &without_avx512)?.exits(0)?)?;
    sandbox.run(&["compile", "cached.dll", "--cpu", "z80"])?.fails_with(&["z80", "x86-64-v3"])?;
    sandbox.run(&["compile", "cached.dll", "-o", "cached.dll/folder"])?.fails_with(&["cached.cilica", "cannot write"])
}

fn precompiling_names_a_file_that_keeps_changing(sandbox: &Sandbox) -> Result<()> {
    add_application(sandbox)?;
    let (file, link) = (sandbox.path(INNER), sandbox.path("link"));
    let compile = std::thread::scope(|scope| {
        let compile = scope.spawn(|| sandbox.run(&["compile", "cached.dll"]));
        while !compile.is_finished() {
            fs::hard_link(&file, &link).and_then(|()| fs::remove_file(&link))?;
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        compile.join().expect("no panic")
    })?;
    compile.fails_with(&[INNER, "starting over", "keeps changing"])?;
    anyhow::ensure!(!sandbox.path("cached.cilica").exists(), "a file without that assembly's code is left");
    Ok(())
}

const MIXED: &str = "Program:Mixed(long) [optimized";

fn hot_methods_start_optimized(sandbox: &Sandbox) -> Result<()> {
    warm_up(sandbox)?;
    let warm = run(sandbox)?.prints(&[EXPECTED, &format!("Loaded {MIXED}"), "Loaded Program:Parity() [optimized"])?;
    let holds = !warm.stdout.contains("Program:Mixed(long) [baseline");
    warm.require(holds, "no baseline code for it")?;
    let changed = run_with(sandbox, &["cached.dll"], &[("SETTING", "2")])?.prints(&["secret 2 parity 20"])?;
    let holds = !changed.stdout.contains("Loaded Program:Parity() [optimized");
    changed.require(holds, "no code that relies on the old boolean").map(drop)
}

fn a_profile_outlasts_rebuilding(sandbox: &Sandbox) -> Result<()> {
    add_application(sandbox)?;
    sandbox.run(&["--write-profile", "one", "cached.dll"])?.exits(0)?.prints(&[EXPECTED])?;
    sandbox.run(&["--profile", "one", "--profile", "one", "--write-profile", "sum", "cached.dll"])?.exits(0)?;
    let calls = |file| {
        let text = fs::read_to_string(sandbox.path(file))?;
        let line = text.lines().find(|line| line.contains(r#""name":"Report""#)).context("`Report` is not listed")?;
        anyhow::Ok(serde_json::from_str::<serde_json::Value>(line)?["calls"].clone())
    };
    ensure!(calls("one")? == 1 && calls("sum")? == 3, "profiles add up");

    change(sandbox, INNER, CHANGES[1])?;
    sandbox.run(&["compile", "cached.dll", "--profile", "one", "--profile", "sum"])?.exits(0)?;
    let run = run(sandbox)?.prints(&[CHANGES[1].2, &format!("Loaded {MIXED}")])?;
    let holds = !run.stdout.contains("Loaded Rules:Mix(long) [optimized");
    run.require(holds, "no profile for the method that changed").map(drop)
}

fn a_profile_of_deep_generics_can_be_read(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("deep")?;
    sandbox.run(&["--write-profile", "profile", "deep.dll"])?.exits(100)?;
    sandbox.run(&["--profile", "profile", "deep.dll"])?.exits(100).map(drop)
}

fn bad_profiles_are_named_or_harmless(sandbox: &Sandbox) -> Result<()> {
    add_application(sandbox)?;
    sandbox.run(&["--write-profile", "good", "cached.dll"])?.exits(0)?;
    let good = fs::read_to_string(sandbox.path("good"))?;
    let newer = good.replacen(r#""version":1"#, r#""version":2"#, 1);
    for (text, cause) in [("text", "not a profile"), (&newer, "version 2"), (&good[..good.len() - 9], "damaged")] {
        sandbox.write("bad", text)?;
        sandbox.run(&["--profile", "bad", "cached.dll"])?.fails_with(&["bad: ", cause])?;
    }
    sandbox.run(&["--profile", "absent", "cached.dll"])?.fails_with(&["absent"])?;
    sandbox.run(&["--write-profile", "absent/file", "cached.dll"])?.fails_with(&["absent/file"])?;

    let lies = good.replace(r#""counts":[0,"#, r#""counts":[18446744073709551615,"#).replace(",0]", ",77777]");
    sandbox
        .write("lies", lies.replace("System.String", "System.Uri").replace(r#""calls""#, r#""loops":[0,1],"calls""#))?;
    let all_hot = fs::read_to_string(sandbox.path("lies"))?
        .replace(r#","hot":true"#, "")
        .replace(r#""il""#, r#""hot":true,"il""#);
    sandbox.write(
        "lies",
        all_hot.lines().filter(|line| line.matches(r#""loops""#).count() < 2).collect::<Vec<_>>().join("\n"),
    )?;
    sandbox.run(&["compile", "cached.dll", "--profile", "lies"])?.exits(0)?;
    run_with(sandbox, &["--profile", "lies", "cached.dll"], &[])?.exits(0)?.prints(&[EXPECTED]).map(drop)
}
