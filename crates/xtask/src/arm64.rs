//! Runs the test programs on an arm64 cilica, under an emulator. `docs/arm64.md` names the tools.

use crate::{Options, matrix, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Compiler, Mode, Program, repository, target_directory};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

const TRIPLE: &str = "aarch64-unknown-linux-gnu";
const C_COMPILER: &str = "aarch64-linux-gnu-gcc";
/// Version 7 goes on running code that has been replaced through its other view.
const OLDEST_QEMU: u32 = 10;
/// The others need native libraries that have no stand-in.
const GROUPS: [&str; 7] = ["core/", "il/", "regressions/", "threads/", "gc/", "stress/", "interop/"];
/// Any culture can then be made, and is like the invariant one.
const WITHOUT_ICU: &str =
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_SYSTEM_GLOBALIZATION_PREDEFINED_CULTURES_ONLY=0";

pub fn run(options: &Options) -> Result<()> {
    let launcher = prepare(options)?;
    let mut programs = Program::tests()?;
    programs.retain(|program| options.has_names() || GROUPS.iter().any(|group| program.name.starts_with(group)));
    programs.push(Program { name: "arm64/adv_simd".into(), source: repository().join("tests/arm64/adv_simd.cs") });
    let programs = options.select(programs)?;
    let compiler = Compiler { c_compiler: C_COMPILER, ..toolchain::compiler()? };
    matrix::check(
        options,
        &compiler,
        &launcher,
        &programs,
        options.modes_or(&[Mode::DEFAULT, Mode::BASELINE, Mode::OPTIMIZER]),
    )
}

/// The tests that run generated code without a runtime.
pub fn run_unit_tests(_: &Options) -> Result<()> {
    toolchain::succeed(cargo("test", &emulator()?).args(["--package", "cilica-jit-baseline", "--test", "run"]))
}

/// Gives a script that stands for an arm64 cilica.
fn prepare(options: &Options) -> Result<PathBuf> {
    let (emulator, folder) = (emulator()?, target_directory().join("arm64"));
    let cilica = match &options.binary {
        Some(binary) => std::path::absolute(binary)?,
        None => {
            toolchain::succeed(cargo("build", &emulator).args(["--package", "cilica"]))?;
            target_directory().join(TRIPLE).join("debug/cilica")
        }
    };
    let (root, launcher) = (folder.join("dotnet"), folder.join("cilica"));
    borrow_class_library(&root)?;
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let [emulator, root, cilica] = [
        emulator.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "),
        quoted(&root.to_string_lossy()),
        quoted(&cilica.to_string_lossy()),
    ];
    let variables = format!("ARM64_LAUNCHER=\"$0\" DOTNET_ROOT={root} {WITHOUT_ICU}");
    fs::write(&launcher, format!("#!/bin/sh\nulimit -c 0\n{variables} exec {emulator} {cilica} \"$@\"\n"))?;
    fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755))?;
    Ok(launcher)
}

fn cargo(action: &str, emulator: &[String]) -> Command {
    let mut command = toolchain::cargo();
    let variable = |setting| format!("CARGO_TARGET_{}_{setting}", TRIPLE.to_uppercase().replace('-', "_"));
    command.args([action, "--target", TRIPLE]).env(variable("LINKER"), C_COMPILER);
    command.env(variable("RUNNER"), emulator.join(" "));
    command
}

/// The command, up to the program.
fn emulator() -> Result<Vec<String>> {
    let output = |program: &str, argument: &str| {
        let output = Command::new(program).arg(argument).output();
        anyhow::Ok(String::from_utf8(
            output.with_context(|| format!("cannot start {program}: see docs/arm64.md"))?.stdout,
        )?)
    };
    let qemu = std::env::var("QEMU_AARCH64").unwrap_or_else(|_| "qemu-aarch64".into());
    let version = output(&qemu, "--version")?;
    let major = version.split_whitespace().nth(2).and_then(|number| number.split('.').next()?.parse().ok());
    ensure!(major >= Some(OLDEST_QEMU), "{qemu} is older than version {OLDEST_QEMU}; QEMU_AARCH64 may name another");
    let library = fs::canonicalize(output(C_COMPILER, "-print-file-name=libc.so.6")?.trim())?;
    let system = library.ancestors().nth(2).context("the C library is in no folder")?;
    // The default processor emulates pointer authentication, slowly.
    Ok([&qemu, "-cpu", "neoverse-n1", "-L", &system.to_string_lossy()].map(String::from).into())
}

/// Makes a .NET of this machine's assemblies and of our stand-in for their native library.
fn borrow_class_library(root: &Path) -> Result<()> {
    let framework = cilica_host::Framework::find()?.directory;
    let folder = root.join("shared/Microsoft.NETCore.App").join(framework.file_name().context("no version")?);
    fs::create_dir_all(&folder)?;
    for file in framework.read_dir()? {
        let (file, is_native) = (file?.path(), |file: &Path| file.extension().is_some_and(|it| it == "so"));
        let link = folder.join(file.file_name().context("no name")?);
        if !is_native(&file) && link.read_link().ok().as_ref() != Some(&file) {
            let _ = fs::remove_file(&link);
            symlink(&file, &link)?;
        }
    }
    let mut compiler = Command::new(C_COMPILER);
    compiler.args(["-shared", "-fPIC", "-O1", "-Wall", "-o"]).arg(folder.join("libSystem.Native.so"));
    toolchain::succeed(compiler.arg(repository().join("tests/arm64/system_native.c")))
}
