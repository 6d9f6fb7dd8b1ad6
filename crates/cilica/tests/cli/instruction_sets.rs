//! The switches that hide instruction sets, with stock .NET under the same switch as the oracle.

use crate::{cilica, trial};
use anyhow::Result;
use cilica_harness::{Build, Compiler, Expected, Mode, repository, run, runtime_command};
use libtest_mimic::Trial;
use std::time::Duration;

const LEVELS: [&str; 6] = ["AVX512", "AVX2", "AVX", "SSE42", "AES", "HWIntrinsic"];
const TIME_LIMIT: Duration = Duration::from_secs(120);

pub fn trials(compiler: &'static Compiler) -> Vec<Trial> {
    let at_level = |(level, mode): (&'static str, Mode)| {
        trial(format!("instruction_sets::without_{level}"), move || agree(compiler, level, mode))
    };
    LEVELS.into_iter().zip([Mode::OPTIMIZER, Mode::DEFAULT].into_iter().cycle()).map(at_level).collect()
}

fn agree(compiler: &Compiler, level: &str, mode: Mode) -> Result<()> {
    let source = repository().join("tests/programs/everyday/x86_intrinsics.cs");
    let assembly = compiler.compile(&source, Build::Release)?;
    let [dotnet, ours] = [runtime_command(&compiler.sdk.dotnet()), mode.command(cilica())].map(|mut command| {
        run(command.env(format!("DOTNET_Enable{level}"), "0").arg(&assembly).arg("levels"), TIME_LIMIT)
    });
    Expected::from_stock(dotnet?)?.check(&ours?)
}
