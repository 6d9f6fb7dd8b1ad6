//! Damages the test programs' and the SDK's assemblies, PDBs and listings, and gives them to every command that reads them.
//! Any answer will do, but for a panic, a fault, a hang, a flood of memory, or a refusal that does not name the file.

use crate::matrix::count_failures;
use crate::{Options, toolchain};
use anyhow::{Result, ensure};
use cilica_harness::{Build, Mode, Program, damage_bytes, damage_text, repository, runtime_command, target_directory};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MEMORY_LIMIT: u64 = 1 << 30;

pub fn run(options: &Options) -> Result<()> {
    let (compiler, cilica) = (toolchain::compiler()?, options.cilica()?);
    let prepare = compiler.compile(&repository().join("crates/xtask/src/damage/prepare.cs"), Build::Release)?;
    let programs = options.select(Program::tests()?)?;
    let shipped = small_assemblies(&compiler.sdk.directory)?;
    let first = options.seed.unwrap_or(0);
    let seeds: Vec<u64> = (first..).take(options.runs_or(1000)).collect();
    let failures = count_failures(&seeds, |&seed| {
        let folder = target_directory().join(format!("damage/{seed}"));
        let check = || {
            let original = match seed % 4 {
                3 => shipped[seed as usize / 4 % shipped.len()].clone(),
                _ => compiler.compile(&programs[seed as usize % programs.len()].source, Build::Release)?,
            };
            fs::create_dir_all(&folder)?;
            check_seed(&cilica, &prepare, &original, &folder, seed)?;
            anyhow::Ok(fs::remove_dir_all(&folder)?)
        };
        check().inspect_err(|error| println!("FAILED {}: {error:#}", folder.display())).is_ok()
    });
    println!("{} passed, {failures} failed", seeds.len() - failures);
    ensure!(failures == 0, "some damaged files were not handled");
    Ok(())
}

fn small_assemblies(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_small = |file: &PathBuf| file.metadata().is_ok_and(|status| status.len() < 120_000);
    let mut files = cilica_harness::files_under(folder)?;
    files.retain(|file| {
        file.parent() == Some(folder) && file.extension().is_some_and(|it| it == "dll") && is_small(file)
    });
    ensure!(!files.is_empty(), "{} has no assemblies", folder.display());
    Ok(files)
}

fn check_seed(cilica: &Path, prepare: &Path, original: &Path, folder: &Path, seed: u64) -> Result<()> {
    let [assembly, listing, pdb] =
        ["dll", "il", "pdb"].map(|extension| folder.join("damaged").with_extension(extension));
    let tool = |name: &str, file: &Path| answers(runtime_command(cilica).arg(name).arg(file));
    let whole = fs::read(original)?;
    // One seed in eight also goes to the text and the PDB, whose quick tests are in the assembler's crate.
    if seed.is_multiple_of(8) {
        fs::write(&assembly, &whole)?;
        let text = tool("disasm", &assembly)?;
        fs::write(&listing, &text)?;
        answers(runtime_command(cilica).args(["asm", "--debug"]).arg(&listing))?;
        fs::write(&pdb, damage_bytes(&fs::read(&pdb)?, seed))?;
        tool("disasm", &assembly)?;
        fs::write(&listing, damage_text(&text, seed))?;
        tool("asm", &listing)?;
    }
    fs::write(&assembly, damage_bytes(&whole, seed))?;
    tool("disasm", &assembly)?;
    tool("verify", &assembly)?;
    // These two take far longer: one compiles the library as well, and the other every method in both tiers.
    if seed % 10 == 2 {
        tool("compile", &assembly)?;
    } else if seed.is_multiple_of(3) {
        let target = if seed.is_multiple_of(2) { "x64" } else { "arm64" };
        let mut record = runtime_command(cilica);
        answers(record.args(["jit", "record", "--target", target, "-o"]).arg(folder.join("recording")).arg(&assembly))?;
    }
    let mode = if seed % 5 == 1 { Mode::OPTIMIZER } else { Mode::DEFAULT };
    answers(mode.command(cilica).arg(prepare).arg(&assembly)).map(drop)
}

/// Gives the output.
fn answers(command: &mut Command) -> Result<String> {
    let outcome = cilica_harness::run(command, TIME_LIMIT)?;
    let (task, stdout, stderr) =
        (command.get_args().next().unwrap_or_default().display(), outcome.stdout_text(), outcome.stderr.trim());
    ensure!(matches!(outcome.exit_code, Some(0..=2)), "{task} ended with {:?}: {stderr:.400}", outcome.exit_code);
    ensure!(outcome.peak_resident_bytes < MEMORY_LIMIT, "{task} took {} MB", outcome.peak_resident_bytes >> 20);
    let names_file = stderr.contains("damaged.") || stdout.contains("damaged.");
    ensure!(outcome.exit_code == Some(0) || names_file, "{task} does not name the file: {stderr:.400}");
    Ok(stdout)
}
