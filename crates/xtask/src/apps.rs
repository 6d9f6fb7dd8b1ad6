//! Times real applications beside dotnet, with and without its precompiled code, and compares what they produce.

use crate::measure::{Cost, TIME_LIMIT, median_cost};
use crate::{Options, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Outcome, repository, runtime_command};
use std::fs;
use std::path::Path;

/// The cases of `bench/apps/run.sh`, each with the file that it makes. Without one, its output counts.
const CASES: [(&str, Option<&str>); 9] = [
    ("csc_hello", Some("hello.dll")),
    ("csc_large", Some("large.dll")),
    ("vbc_hello", Some("hello_vb.dll")),
    ("fsc_hello", Some("hello_fs.dll")),
    ("fsi_script", None),
    ("msbuild", Some("console/bin/Debug/net10.0/console.dll")),
    ("dotnet_build", Some("console/bin/Debug/net10.0/console.dll")),
    ("pwsh_hello", None),
    ("pwsh_script", None),
];

pub fn run(options: &Options) -> Result<()> {
    let (sdk, cilica) = (toolchain::compiler()?.sdk, std::path::absolute(options.cilica()?)?);
    let folder = tempfile::tempdir()?;
    let has_powershell = std::env::var_os("PWSH_HOME").is_some();
    println!("| application  | dotnet s | no R2R s | cilica s | time to no R2R | dotnet MB | no R2R MB | cilica MB |");
    println!("|--------------|---------:|---------:|---------:|---------------:|----------:|----------:|----------:|");
    for (name, product) in CASES {
        if !options.selects(name) || (name.starts_with("pwsh") && !has_powershell) {
            continue;
        }
        let case = Case { name, product, folder: folder.path(), dotnet_root: &sdk.root };
        let [stock, jitted, ours] = case.measure(&cilica, options.runs_or(3)).context(name)?;
        print!("| {name:<12} | {:8.2} | {:8.2} | {:8.2} ", stock.seconds, jitted.seconds, ours.seconds);
        print!("| {:13.2}x ", ours.seconds / jitted.seconds);
        println!("| {:9.0} | {:9.0} | {:9.0} |", stock.megabytes, jitted.megabytes, ours.megabytes);
    }
    if !has_powershell {
        println!("\nSet PWSH_HOME to the folder of PowerShell 7.6 to include it.");
    }
    Ok(())
}

struct Case<'a> {
    name: &'a str,
    product: Option<&'a str>,
    /// The same for all runtimes, because paths end up in a compiler's output.
    folder: &'a Path,
    dotnet_root: &'a Path,
}

impl Case<'_> {
    /// The costs on dotnet, on dotnet without ReadyToRun code, and on cilica.
    fn measure(&self, cilica: &Path, runs: usize) -> Result<[Cost; 3]> {
        let variants = [None, Some(("DOTNET_ReadyToRun", Path::new("0"))), Some(("RUNTIME", cilica))];
        let (mut outcomes, mut expected) = ([const { Vec::new() }; 3], None);
        for _ in 0..runs {
            for (variant, outcomes) in variants.iter().zip(&mut outcomes) {
                let (outcome, product) = self.run(*variant).with_context(|| format!("with {variant:?}"))?;
                ensure!(
                    *expected.get_or_insert_with(|| product.clone()) == product,
                    "the result with {variant:?} differs"
                );
                outcomes.push(outcome);
            }
        }
        Ok(outcomes.map(|outcomes| median_cost(&outcomes)))
    }

    fn run(&self, variable: Option<(&str, &Path)>) -> Result<(Outcome, Vec<u8>)> {
        let mut command = runtime_command("bash".as_ref());
        command.arg(repository().join("bench/apps/run.sh")).arg(self.name).arg(self.folder);
        command.env("DOTNET_ROOT", self.dotnet_root).env_remove("RUNTIME").envs(variable);
        let outcome = cilica_harness::run(&mut command, TIME_LIMIT)?;
        ensure!(outcome.exit_code == Some(0), "it failed: {}{}", outcome.stdout_text(), outcome.stderr);
        let Some(file) = self.product.map(|file| self.folder.join(file)) else {
            let output = outcome.stdout.clone();
            return Ok((outcome, output));
        };
        let product = fs::read(&file).with_context(|| format!("it made no {}", file.display()))?;
        fs::remove_file(file)?;
        Ok((outcome, product))
    }
}
