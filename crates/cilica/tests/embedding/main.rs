//! Tests the library as a Rust program uses it. They run one at a time, since some count what the process holds.

mod calls;
mod domains;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use cilica_harness::{Build, Compiler};
use libtest_mimic::{Arguments, Trial};

type Case = (&'static str, fn() -> Result<()>);

macro_rules! cases {
    ($($function:ident),* $(,)?) => {
        pub const CASES: &[crate::Case] = &[$((stringify!($function), $function)),*];
    };
}
use cases;

fn compiled(name: &str) -> Result<PathBuf> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/embedding/sources/{name}.cs"));
    Compiler::find()?.compile(&source, Build::Release)
}

fn main() -> Result<ExitCode> {
    let cache = tempfile::tempdir()?;
    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("CILICA_CACHE", cache.path().join("cache")) };
    let trial = |&(name, case): &Case| Trial::test(name, move || case().map_err(|error| format!("{error:#}").into()));
    let trials = calls::CASES.iter().chain(domains::CASES).map(trial).collect();
    Ok(libtest_mimic::run(&Arguments { test_threads: Some(1), ..Arguments::from_args() }, trials).exit_code())
}
