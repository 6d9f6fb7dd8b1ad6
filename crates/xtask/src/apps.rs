//! Times real applications beside dotnet, with and without its precompiled code, and compares what they produce.

use crate::measure::{Cost, TIME_LIMIT, median_cost};
use crate::{Options, server, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Outcome, repository, runtime_command};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The cases of `bench/apps/run.sh`, each with the file that it makes. Without one, its output counts.
pub const CASES: [(&str, Option<&str>); 9] = [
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

/// Prints Markdown tables. The cases are named `apps/NAME`, for choosing among them.
pub fn report(cilica: &Path, options: &Options) -> Result<()> {
    let runner = Runner::new(cilica)?;
    let chosen: Vec<_> = CASES.into_iter().filter(|(name, _)| options.selects(&format!("apps/{name}"))).collect();
    if !chosen.is_empty() {
        println!(
            "| application  | dotnet s | no R2R s | cilica s | time to no R2R | dotnet MB | no R2R MB | cilica MB |"
        );
        println!(
            "|--------------|---------:|---------:|---------:|---------------:|----------:|----------:|----------:|"
        );
    }
    for (name, product) in chosen {
        if name.starts_with("pwsh") && std::env::var_os("PWSH_HOME").is_none() {
            println!("| {name:<12} | needs PWSH_HOME, the folder of PowerShell 7.6 |");
            continue;
        }
        let [stock, jitted, ours] = runner.measure(name, product, options.runs_or(3)).context(name)?;
        print!("| {name:<12} | {:8.2} | {:8.2} | {:8.2} ", stock.seconds, jitted.seconds, ours.seconds);
        print!("| {:13.2}x ", ours.seconds / jitted.seconds);
        println!("| {:9.0} | {:9.0} | {:9.0} |", stock.megabytes, jitted.megabytes, ours.megabytes);
    }
    if options.selects("apps/kestrel") {
        println!();
        server::report(&runner, options)?;
    }
    Ok(())
}

/// Runs the cases of `bench/apps/run.sh`.
pub struct Runner {
    pub cilica: PathBuf,
    /// The same for all runtimes, because paths end up in a compiler's output.
    folder: tempfile::TempDir,
    dotnet_root: PathBuf,
    /// For every run.
    pub variables: Vec<(&'static str, PathBuf)>,
}

impl Runner {
    pub fn new(cilica: &Path) -> Result<Self> {
        let dotnet_root = toolchain::compiler()?.sdk.root;
        Ok(Self {
            cilica: std::path::absolute(cilica)?,
            folder: tempfile::tempdir()?,
            dotnet_root,
            variables: Vec::new(),
        })
    }

    /// On dotnet, unless the variable is `RUNTIME`.
    pub fn command(&self, case: &str, variable: Option<(&str, &Path)>) -> Command {
        let mut command = runtime_command("bash".as_ref());
        command.arg(repository().join("bench/apps/run.sh")).arg(case).arg(self.folder.path());
        command.env("DOTNET_ROOT", &self.dotnet_root).env_remove("RUNTIME").envs(variable).envs(self.variables.clone());
        command
    }

    pub fn run(&self, case: &str, variable: Option<(&str, &Path)>) -> Result<Outcome> {
        let outcome = cilica_harness::run(&mut self.command(case, variable), TIME_LIMIT)?;
        ensure!(outcome.exit_code == Some(0), "it failed: {}{}", outcome.stdout_text(), outcome.stderr);
        Ok(outcome)
    }

    /// The costs on dotnet, on dotnet without ReadyToRun code, and on cilica.
    fn measure(&self, case: &str, product: Option<&str>, runs: usize) -> Result<[Cost; 3]> {
        let variants = [None, Some(("DOTNET_ReadyToRun", Path::new("0"))), Some(("RUNTIME", &self.cilica))];
        let (mut outcomes, mut expected) = ([const { Vec::new() }; 3], None);
        for _ in 0..runs {
            for (&variant, outcomes) in variants.iter().zip(&mut outcomes) {
                let (outcome, result) =
                    self.run_for_result(case, product, variant).with_context(|| format!("with {variant:?}"))?;
                ensure!(
                    *expected.get_or_insert_with(|| result.clone()) == result,
                    "the result with {variant:?} differs"
                );
                outcomes.push(outcome);
            }
        }
        Ok(outcomes.map(|outcomes| median_cost(&outcomes)))
    }

    /// The result is the file that it makes, or else its output.
    pub fn run_for_result(
        &self,
        case: &str,
        product: Option<&str>,
        variable: Option<(&str, &Path)>,
    ) -> Result<(Outcome, Vec<u8>)> {
        let outcome = self.run(case, variable)?;
        let result = product.map_or_else(|| Ok(outcome.stdout.clone()), |file| self.take(file))?;
        Ok((outcome, result))
    }

    fn take(&self, product: &str) -> Result<Vec<u8>> {
        let file = self.folder.path().join(product);
        let bytes = fs::read(&file).with_context(|| format!("it made no {}", file.display()))?;
        fs::remove_file(file)?;
        Ok(bytes)
    }
}
