//! Runs a folder of built programs on `dotnet` and on cilica, and compares how they end and what they print.
//!
//! A program is a `NAME.dll` with a `NAME.runtimeconfig.json`. It runs in its own folder, with the lines of
//! `NAME.args` as its arguments.

use crate::matrix::count_failures;
use crate::{Options, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Expected, Outcome, files_under, runtime_command};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub fn run(mut arguments: impl Iterator<Item = OsString>) -> Result<()> {
    let root = std::path::absolute(arguments.next().context("`compare` needs a folder of built programs")?)?;
    let options = Options::parse(arguments)?;
    let (dotnet, cilica) = (toolchain::compiler()?.sdk.dotnet(), std::path::absolute(options.cilica()?)?);
    let mut programs: Vec<PathBuf> = files_under(&root)?;
    programs.retain(|path| {
        path.extension().is_some_and(|extension| extension == "dll")
            && path.with_extension("runtimeconfig.json").is_file()
            && options.selects(&path.to_string_lossy())
    });
    ensure!(!programs.is_empty(), "no program was found in {}", root.display());

    // For each directory two levels down: its programs, and how many of them passed in each mode.
    let tally = Mutex::new(BTreeMap::<PathBuf, (usize, Vec<usize>)>::new());
    let failures = count_failures(&programs, |program| {
        let name = program.strip_prefix(&root).unwrap_or(program);
        let stock = options.exit_code.is_none().then(|| start(runtime_command(&dotnet), program));
        let passes = options.modes().iter().map(|mode| {
            let check = |command, program: &Path| {
                let outcome = start(command, program)?;
                expected(stock.as_ref(), options.exit_code, &outcome)?.check(&outcome)
            };
            mode.for_each_run(&cilica, program, check)
                .inspect_err(|error| println!("FAILED {}::{}: {error:#}", mode.name, name.display()))
                .is_ok()
        });
        let passes: Vec<bool> = passes.collect();
        let mut tally = tally.lock().expect("counting cannot panic");
        let directory = name.parent().into_iter().flatten().take(2).collect();
        let (count, passed) = tally.entry(directory).or_insert_with(|| (0, vec![0; passes.len()]));
        *count += 1;
        passed.iter_mut().zip(&passes).for_each(|(sum, &pass)| *sum += usize::from(pass));
        !passes.contains(&false)
    });
    for (directory, (count, passed)) in tally.into_inner()? {
        let modes = options.modes().iter().zip(passed).map(|(mode, passed)| format!("  {} {passed:>4}", mode.name));
        println!("{:<45} {count:>4}:{}", directory.display(), modes.collect::<String>());
    }
    println!("{} passed, {failures} failed", programs.len() - failures);
    ensure!(failures == 0, "some programs failed");
    Ok(())
}

/// Programs that judge themselves may print anything.
fn expected(stock: Option<&Result<Outcome>>, exit_code: Option<i32>, ours: &Outcome) -> Result<Expected> {
    let (stdout, exit_code) = match stock {
        Some(Ok(stock)) => (&stock.stdout, stock.exit_code),
        Some(Err(error)) => anyhow::bail!("{error:#}"),
        None => (&ours.stdout, exit_code),
    };
    Ok(Expected { stdout: stdout.clone(), exit_code: exit_code.context("it does not end on dotnet")? })
}

fn start(mut command: Command, program: &Path) -> Result<Outcome> {
    let arguments = std::fs::read_to_string(program.with_extension("args")).unwrap_or_default();
    command.current_dir(program.parent().context("the program has no folder")?).arg(program).args(arguments.lines());
    cilica_harness::run(&mut command, TIME_LIMIT)
}
