//! The switches that hide instruction sets, with stock .NET under the same switch as the oracle.

use crate::{cilica, trial};
use anyhow::Result;
use cilica_harness::{Build, Compiler, Expected, Mode, repository, run, runtime_command};
use libtest_mimic::Trial;
use std::time::Duration;

/// Each with what `x86_intrinsics` is to check under it.
const SWITCHES: [(&str, &str, &str, Mode); 16] = [
    ("EnableHWIntrinsic", "1", "all", Mode::DEFAULT),
    ("EnableAVX512", "1", "all", Mode::OPTIMIZER),
    ("EnableAVX512", "0", "all", Mode::OPTIMIZER),
    ("EnableAVX2", "0", "all", Mode::DEFAULT),
    ("EnableAVX", "0", "all", Mode::OPTIMIZER),
    ("EnableSSE42", "0", "all", Mode::DEFAULT),
    ("EnableAES", "0", "support", Mode::DEFAULT),
    ("EnableHWIntrinsic", "0", "all", Mode::DEFAULT),
    ("EnableAVX512v2", "0", "support", Mode::DEFAULT),
    ("EnableAVX512v3", "0", "support", Mode::DEFAULT),
    ("EnableVAES", "0", "support", Mode::DEFAULT),
    ("EnableGFNI", "0", "support", Mode::DEFAULT),
    ("EnableAVXVNNI", "0", "support", Mode::DEFAULT),
    ("PreferredVectorBitWidth", "128", "support", Mode::DEFAULT),
    ("MaxVectorTBitWidth", "128", "support", Mode::DEFAULT),
    ("MaxVectorTBitWidth", "512", "support", Mode::DEFAULT),
];
/// These print the same on any processor, so here they take the paths of the lesser ones.
const PORTABLE: [(&str, &str); 3] =
    [("EnableAVX512", "portable_vectors"), ("EnableAVX512", "vector512"), ("EnableAVX512v2", "vector512")];
const TIME_LIMIT: Duration = Duration::from_secs(120);

pub fn trials(compiler: &'static Compiler) -> Vec<Trial> {
    let of_sets = SWITCHES.map(|(name, value, scope, mode)| (name, value, "x86_intrinsics", scope, mode));
    let of_portable = PORTABLE.map(|(name, program)| (name, "0", program, "", Mode::OPTIMIZER));
    let agree =
        |(name, value, program, argument, mode): (&'static str, &'static str, &'static str, &'static str, Mode)| {
            trial(format!("instruction_sets::{program}::{name}={value}"), move || -> Result<()> {
                let source = repository().join(format!("tests/programs/everyday/{program}.cs"));
                let assembly = compiler.compile(&source, Build::Release)?;
                let [dotnet, ours] =
                    [runtime_command(&compiler.sdk.dotnet()), mode.command(cilica())].map(|mut command| {
                        run(command.env(format!("DOTNET_{name}"), value).arg(&assembly).arg(argument), TIME_LIMIT)
                    });
                Expected::from_stock(dotnet?)?.check(&ours?)
            })
        };
    of_sets.into_iter().chain(of_portable).map(agree).collect()
}
