//! Runs native hosts on the shared library: one of its own interface, and .NET's under an overlay.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use cilica_harness::{Build, Compiler, runtime_command};
use cilica_host::make_overlay;

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sources").join(name)
}

fn library() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libcilica_native.so")
}

fn meter() -> PathBuf {
    Compiler::find().unwrap().compile(&source("meter.cs"), Build::Release).unwrap()
}

fn output(command: &mut Command, exit_code: i32) -> String {
    let outcome = cilica_harness::run(command, Duration::from_secs(120)).unwrap();
    assert_eq!(outcome.exit_code, Some(exit_code), "{}{}", outcome.stdout_text(), outcome.stderr);
    outcome.stdout_text()
}

fn compile_c(name: &str, folder: &Path, library: impl AsRef<std::ffi::OsStr>) -> PathBuf {
    let (mut compiler, program) = (Command::new("cc"), folder.join(name));
    compiler.args(["-std=c11", "-Wall", "-Wextra", "-Werror", "-I", concat!(env!("CARGO_MANIFEST_DIR"), "/include")]);
    output(compiler.arg(source(name).with_extension("c")).arg(library).arg("-o").arg(&program), 0);
    program
}

#[test]
fn a_c_program_calls_and_is_called_back() {
    let folder = tempfile::tempdir().unwrap();
    let host = compile_c("host", folder.path(), library());
    let expected = [
        "gås: 5",
        "2.5 after 1 call",
        "1 System.Exception: no negative numbers",
        "42",
        "compiled Convert",
        "1 the runtime has exited with code 4",
        "unloaded 1",
        "from C",
        "stock compiler mapped: False",
    ];
    assert_eq!(output(runtime_command(&host).arg(meter()), 6).lines().collect::<Vec<_>>(), expected);
}

#[test]
fn the_stock_hosts_run_on_an_overlay() {
    let (folder, sdk, meter) =
        (tempfile::Builder::new().prefix("cilica é ").tempdir().unwrap(), Compiler::find().unwrap().sdk, meter());
    let overlay = folder.path().join("dotnet");
    make_overlay(&sdk.root, &library(), &overlay).unwrap();
    assert!(make_overlay(&sdk.root, &library(), folder.path()).unwrap_err().to_string().contains("neither empty nor"));
    assert!(make_overlay(&sdk.root, &library(), &sdk.root.join("new")).unwrap_err().to_string().contains("overlaps"));

    for (root, is_stock) in [(&sdk.root, "True"), (&overlay, "False")] {
        let description = format!("stock compiler mapped: {is_stock}\n");
        assert_eq!(
            output(runtime_command(&root.join("dotnet")).arg(&meter).args(["a", "b"]), 6),
            format!("a b\n{description}")
        );
        let fxr = cilica_harness::files_under(&root.join("host")).unwrap().pop().unwrap();
        let mut host = runtime_command(&compile_c("through_hostfxr", folder.path(), "-ldl"));
        assert_eq!(output(host.arg(fxr).arg(meter.with_extension("runtimeconfig.json")).arg(&meter), 0), description);
    }
}
