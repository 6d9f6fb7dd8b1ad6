//! Missing, damaged and unsuitable files get a message that names them, or the exception that stock .NET throws.

use crate::sandbox::{Run, Sandbox};
use anyhow::Result;
use cilica_harness::Build;
use cilica_host::Framework;
use std::fs;

crate::cases![
    missing_file,
    folder_in_place_of_a_file,
    files_that_are_not_assemblies,
    truncated_assembly,
    library_without_an_entry_point,
    missing_dependency,
    damaged_dependency,
    dependency_without_the_member,
    invalid_il,
    damaged_runtime_config,
    program_for_another_major_version,
    class_library_of_another_major_version,
    damaged_class_library,
];

fn both_commands_reject(sandbox: &Sandbox, file: &str, cause: &str) -> Result<()> {
    sandbox.run(&[file])?.fails_with(&[file, cause])?;
    sandbox.run(&["disasm", file])?.fails_with(&[file, cause])
}

fn missing_file(sandbox: &Sandbox) -> Result<()> {
    both_commands_reject(sandbox, "absent é.dll", "No such file")
}

fn folder_in_place_of_a_file(sandbox: &Sandbox) -> Result<()> {
    fs::create_dir(sandbox.path("folder.dll"))?;
    both_commands_reject(sandbox, "folder.dll", "a directory")
}

fn files_that_are_not_assemblies(sandbox: &Sandbox) -> Result<()> {
    for (file, contents) in
        [("empty.dll", &b""[..]), ("notes.txt", b"class Program {}"), ("native", b"\x7FELF\x02\x01\x01")]
    {
        sandbox.write(file, contents)?;
        both_commands_reject(sandbox, file, "not a .NET assembly")?;
    }
    Ok(())
}

fn truncated_assembly(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("echo")?;
    let whole = fs::read(sandbox.path("echo.dll"))?;
    for length in [400, 600, whole.len() / 2, whole.len() - 600] {
        sandbox.write("echo.dll", &whole[..length])?;
        both_commands_reject(sandbox, "echo.dll", "truncated")?;
    }
    Ok(())
}

fn library_without_an_entry_point(sandbox: &Sandbox) -> Result<()> {
    sandbox.add("greeter", Build::Library, &[])?;
    sandbox.run(&["greeter.dll"])?.fails_with(&["greeter", "ntry point"])
}

fn add_program_with_library(sandbox: &Sandbox) -> Result<()> {
    let library = sandbox.add("greeter", Build::Library, &[])?;
    sandbox.add("uses_greeter", Build::Release, &[library])?;
    sandbox.run(&["uses_greeter.dll"])?.exits(0)?.prints(&["started\nHello, library\n"]).map(drop)
}

fn missing_dependency(sandbox: &Sandbox) -> Result<()> {
    add_program_with_library(sandbox)?;
    fs::remove_file(sandbox.path("greeter.dll"))?;
    let expected = "started\ncaught FileNotFoundException: Could not load file or assembly 'greeter, Version=0.0.0.0";
    sandbox.run(&["uses_greeter.dll"])?.exits(0)?.prints(&[expected, "at Program.UseLibrary()"]).map(drop)
}

fn damaged_dependency(sandbox: &Sandbox) -> Result<()> {
    add_program_with_library(sandbox)?;
    sandbox.write("greeter.dll", "not an assembly")?;
    sandbox
        .run(&["uses_greeter.dll"])?
        .exits(0)?
        .prints(&["started\ncaught BadImageFormatException", "greeter"])
        .map(drop)
}

fn dependency_without_the_member(sandbox: &Sandbox) -> Result<()> {
    add_program_with_library(sandbox)?;
    sandbox.patch("greeter.dll", b"\0Greet\0", b"\0Great\0")?;
    sandbox.run(&["uses_greeter.dll"])?.exits(0)?.prints(&["started\ncaught MissingMethodException", "Greet"])?;
    sandbox.patch("greeter.dll", b"\0Greeter\0", b"\0Greater\0")?;
    sandbox.run(&["uses_greeter.dll"])?.exits(0)?.prints(&["started\ncaught TypeLoadException", "Greeter"]).map(drop)
}

fn invalid_il(sandbox: &Sandbox) -> Result<()> {
    const LOAD_CONSTANT: [u8; 5] = [0x20, 0x78, 0x56, 0x34, 0x12];
    const ADD_ON_AN_EMPTY_STACK: [u8; 5] = [0, 0, 0, 0x58, 0];
    const UNKNOWN_OPCODE: [u8; 5] = [0, 0, 0, 0x24, 0];
    for (code, rule) in [(ADD_ON_AN_EMPTY_STACK, "stack"), (UNKNOWN_OPCODE, "opcode")] {
        sandbox.add_program("marked")?;
        sandbox.patch("marked.dll", &LOAD_CONSTANT, &code)?;
        sandbox.run(&["marked.dll"])?.exits(0)?.prints(&["invalid: ", "Marked", "IL_0003", rule])?;
    }
    sandbox.run(&["disasm", "marked.dll"])?.prints(&["Program::Main"])?.fails_with(&["marked.dll", "IL_0003"])
}

fn damaged_runtime_config(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("echo")?;
    sandbox.write("echo.runtimeconfig.json", "{\n  \"runtimeOptions\": {,")?;
    sandbox.run(&["echo.dll"])?.exits(147)?.fails_with(&["echo.runtimeconfig.json", "line 2"])
}

fn program_for_another_major_version(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("echo")?;
    sandbox.patch("echo.runtimeconfig.json", b"10.0.0", b"8.0.0")?;
    sandbox.run(&["echo.dll"])?.exits(150)?.fails_with(&["echo.runtimeconfig.json", "8.0.0", "DOTNET_ROLL_FORWARD"])?;
    Run::of(sandbox.command(&["echo.dll"]).env("DOTNET_ROLL_FORWARD", "Major"))?.exits(0)?.prints(&["[]"]).map(drop)
}

const CORE_LIBRARY: &str = "dotnet/shared/Microsoft.NETCore.App/10.0.99/System.Private.CoreLib.dll";

fn run_on_own_class_library(sandbox: &Sandbox) -> Result<Run> {
    sandbox.add_program("echo")?;
    Run::of(sandbox.command(&["echo.dll"]).env("DOTNET_ROOT", sandbox.path("dotnet")))
}

fn class_library_of_another_major_version(sandbox: &Sandbox) -> Result<()> {
    // The start of the Assembly table's row: the hash algorithm, the version and the flags.
    let row = |major: u8| [4, 0x80, 0, 0, major, 0, 0, 0, 0, 0, 0, 0, 1];
    sandbox.write(CORE_LIBRARY, fs::read(Framework::find()?.core_library())?)?;
    sandbox.patch(CORE_LIBRARY, &row(10), &row(9))?;
    run_on_own_class_library(sandbox)?.fails_with(&[CORE_LIBRARY, " 9", " 10"])
}

fn damaged_class_library(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(CORE_LIBRARY, &fs::read(Framework::find()?.core_library())?[..100_000])?;
    run_on_own_class_library(sandbox)?.fails_with(&[CORE_LIBRARY, "truncated"])
}
