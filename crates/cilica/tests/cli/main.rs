//! Tests cilica as its users meet it: a program that is started on files.

mod asm;
mod bad_input;
mod cache;
mod commands;
mod compilation;
mod debugging;
mod diagnostics;
mod hosting;
mod hot_reload;
mod inspection;
mod instruction_sets;
mod limits;
mod obfuscation;
mod programs;
mod sandbox;
mod switches;
mod verify;

use anyhow::Result;
use cilica_harness::Compiler;
use libtest_mimic::{Arguments, Trial};
use sandbox::Sandbox;
use std::path::Path;
use std::process::ExitCode;

type Case = (&'static str, fn(&Sandbox) -> Result<()>);

/// Lists test functions with their names.
macro_rules! cases {
    ($($function:ident),* $(,)?) => {
        pub const CASES: &[crate::Case] = &[$((stringify!($function), $function)),*];
    };
}
use cases;

fn cilica() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_cilica"))
}

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || test().map_err(|error| format!("{error:#}").into()))
}

fn main() -> Result<ExitCode> {
    let compiler: &Compiler = Box::leak(Box::new(Compiler::find()?));
    let mut trials = programs::trials(compiler)?;
    trials.extend(instruction_sets::trials(compiler));
    for (group, cases) in [
        ("asm", asm::CASES),
        ("obfuscation", obfuscation::CASES),
        ("bad_input", bad_input::CASES),
        ("cache", cache::CASES),
        ("commands", commands::CASES),
        ("compilation", compilation::CASES),
        ("debugging", debugging::control::CASES),
        ("debugging", debugging::languages::CASES),
        ("debugging", debugging::values::CASES),
        ("diagnostics", diagnostics::CASES),
        ("hosting", hosting::CASES),
        ("hot_reload", hot_reload::CASES),
        ("inspection", inspection::CASES),
        ("limits", limits::CASES),
        ("switches", switches::CASES),
        ("verify", verify::CASES),
    ] {
        for (name, case) in cases {
            trials.push(trial(format!("{group}::{name}"), move || case(&Sandbox::new(compiler)?)));
        }
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}
