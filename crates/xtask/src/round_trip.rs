//! Disassembles, assembles and disassembles each assembly of the framework and of the SDK's compilers, and wants
//! the same text twice. Then the rebuilt C# compiler must compile a program on `dotnet`.

use crate::matrix::count_failures;
use crate::{Options, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Expected, Outcome, files_under, repository, runtime_command};
use cilica_host::{DEFAULT_RUNTIME_CONFIG, Framework, Sdk};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

pub fn run(options: &Options) -> Result<()> {
    let (sdk, cilica, rebuilt) = (toolchain::compiler()?.sdk, options.cilica()?, tempfile::tempdir()?);
    let compilers = sdk.csharp_compiler().parent().context("the compiler has no folder")?.to_owned();
    let mut failures = 0;
    for (name, folder) in
        [("framework", Framework::find()?.directory), ("roslyn", compilers), ("fsharp", sdk.directory.join("FSharp"))]
    {
        if !options.selects(name) {
            continue;
        }
        let mut assemblies = files_under(&folder)?;
        assemblies.retain(|path| path.extension().is_some_and(|extension| extension == "dll"));
        let copies = rebuilt.path().join(name);
        let failed = count_failures(&assemblies, |assembly| {
            let copy = copies.join(assembly.strip_prefix(&folder).unwrap_or(assembly));
            let result = round_trip(&cilica, assembly, &copy);
            result.inspect_err(|error| println!("FAILED {}: {error:#}", assembly.display())).is_ok()
        });
        println!("{name}: {} of {} assemblies", assemblies.len() - failed, assemblies.len());
        failures += failed;
        if name == "roslyn" {
            compile_with(&sdk, &copies)?;
            println!("the rebuilt C# compiler works");
        }
    }
    ensure!(failures == 0, "some assemblies failed");
    Ok(())
}

fn succeed(command: &mut Command) -> Result<Outcome> {
    let outcome = cilica_harness::run(command, Duration::from_secs(300))?;
    ensure!(outcome.exit_code == Some(0), "{:.600}{:.600}", outcome.stderr, outcome.stdout_text());
    Ok(outcome)
}

fn round_trip(cilica: &Path, assembly: &Path, copy: &Path) -> Result<()> {
    let list = |path| succeed(Command::new(cilica).args(["disasm", "--no-pdb"]).arg(path));
    let (first, listing) = (list(assembly)?.stdout, copy.with_extension("il"));
    fs::create_dir_all(copy.parent().context("the copy has no folder")?)?;
    fs::write(&listing, &first)?;
    succeed(Command::new(cilica).arg("asm").arg(&listing))?;
    fs::remove_file(listing)?;
    Expected { stdout: first, exit_code: 0 }.check(&list(copy)?)
}

/// Compilation is deterministic, so both compilers must write the same bytes.
fn compile_with(sdk: &Sdk, rebuilt: &Path) -> Result<()> {
    let (source, output) =
        (repository().join("tests/programs/core/generic_virtual_methods.cs"), rebuilt.join("orders.dll"));
    let mut images = Vec::new();
    for compiler in [sdk.csharp_compiler(), rebuilt.join("csc.dll")] {
        let mut command = runtime_command(&sdk.dotnet());
        succeed(command.arg(compiler).args(sdk.csharp_arguments(&output, &[])?).arg("-deterministic").arg(&source))?;
        images.push(fs::read(&output)?);
    }
    ensure!(images[0] == images[1], "the rebuilt compiler writes a different assembly");
    fs::write(output.with_extension("runtimeconfig.json"), DEFAULT_RUNTIME_CONFIG)?;
    succeed(runtime_command(&sdk.dotnet()).arg(output)).map(drop)
}
