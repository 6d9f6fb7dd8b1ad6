//! Uses cilica as its hosts do: from a crate outside the checkout, and through an overlay.

use crate::measure::{TIME_LIMIT, median};
use crate::{Options, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, Compiler, Outcome, files_under, repository, runtime_command, target_directory};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What memory may grow by from the hundredth domain to the thousandth.
const FLAT_MEGABYTES: f64 = 1.0;

struct Scene {
    compiler: Compiler,
    folder: tempfile::TempDir,
    assembly: PathBuf,
}

fn source(name: &str) -> PathBuf {
    repository().join("bench/embedding").join(name)
}

fn succeed(command: &mut Command) -> Result<Outcome> {
    let outcome = cilica_harness::run(command, TIME_LIMIT)?;
    ensure!(outcome.exit_code == Some(0), "{command:?} failed:\n{}{}", outcome.stdout_text(), outcome.stderr);
    Ok(outcome)
}

fn figures(command: &mut Command) -> Result<HashMap<String, f64>> {
    let figure =
        |line: &str| line.split_once(' ').and_then(|(name, number)| Some((name.to_owned(), number.parse().ok()?)));
    succeed(command)?.stdout_text().lines().map(figure).collect::<Option<_>>().context("a line that is no figure")
}

/// The parts are named `crate`, `sdk` and `python`.
pub fn run(options: &Options) -> Result<()> {
    let compiler = toolchain::compiler()?;
    let assembly = compiler.compile(&source("calls.cs"), Build::Release)?;
    let scene = Scene { compiler, folder: tempfile::tempdir()?, assembly };
    if options.selects("crate") {
        scene.time_outside_crate()?;
    }
    if options.selects("sdk") || options.selects("python") {
        let cilica = options.cilica()?;
        if options.binary.is_none() {
            toolchain::succeed(toolchain::cargo().args(["build", "--release", "--package", "cilica-native"]))?;
        }
        succeed(runtime_command(&cilica).arg("overlay").arg(scene.path("dotnet")))?;
    }
    if options.selects("sdk") {
        scene.build_and_launch()?;
    }
    if options.selects("python") {
        scene.call_from_python()?;
    }
    Ok(())
}

impl Scene {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// It gets cilica's last commit.
    fn build_outside_crate(&self) -> Result<PathBuf> {
        let (manifest, target) = (self.path("Cargo.toml"), target_directory().join("outside"));
        let commit = succeed(Command::new("git").current_dir(repository()).args(["rev-parse", "HEAD"]))?.stdout_text();
        let dependency =
            format!("cilica = {{ git = \"file://{}\", rev = \"{}\" }}", repository().display(), commit.trim());
        fs::write(
            &manifest,
            format!("[package]\nname = \"host\"\nedition = \"2024\"\n\n[dependencies]\n{dependency}\n"),
        )?;
        fs::create_dir(self.path("src"))?;
        fs::copy(source("host.rs"), self.path("src/main.rs"))?;
        let mut cargo = toolchain::cargo();
        toolchain::succeed(
            cargo.current_dir(self.folder.path()).args(["build", "--release", "--target-dir"]).arg(&target),
        )?;
        Ok(target.join("release/host"))
    }

    fn time_outside_crate(&self) -> Result<()> {
        let (host, stock, sdk) = (self.build_outside_crate()?, self.path("stock"), &self.compiler.sdk);
        succeed(Command::new("cc").arg("-O2").arg(source("stock.c")).args(["-ldl", "-o"]).arg(&stock))?;
        let resolver = files_under(&sdk.root.join("host"))?.pop().context("the installation has no hostfxr")?;
        let config = self.assembly.with_extension("runtimeconfig.json");
        let theirs = figures(runtime_command(&stock).args([&resolver, &config, &self.assembly]))?;
        let ours = figures(runtime_command(&host).arg(&self.assembly).env("CILICA_CACHE", self.path("cache")))?;
        let process = || Ok(succeed(runtime_command(&sdk.dotnet()).arg(&self.assembly))?.elapsed.as_secs_f64() * 1e3);
        let process = median((0..21).map(|_| process()).collect::<Result<Vec<_>>>()?.into_iter());

        println!("|                                      | dotnet | cilica | ratio |");
        println!("|--------------------------------------|-------:|-------:|------:|");
        for (name, theirs, ours) in [
            ("A call of a static method, ns", theirs["call"], ours["call"]),
            ("Hello world as a process or domain, ms", process, ours["run"]),
            ("The same with its unloading, ms", process, ours["life"]),
        ] {
            println!("| {name:<36} | {theirs:6.2} | {ours:6.2} | {:4.2}x |", ours / theirs);
        }
        let (early, late) = (ours["megabytes_after_100"], ours["megabytes_after_1000"]);
        println!("\nThe host holds {early:.1} MB after 100 domains, and {late:.1} MB after 1,000.");
        ensure!(late < early + FLAT_MEGABYTES, "unloading leaks");
        Ok(())
    }

    /// Fails if it, or any process that it starts, loads the stock runtime. Returns its output.
    fn on_overlay(&self, command: &mut Command) -> Result<String> {
        let (overlay, logs) = (self.path("dotnet"), tempfile::tempdir()?);
        command.env("DOTNET_ROOT", &overlay).env("CILICA_CACHE", self.path("cache"));
        let output = succeed(command.env("LD_DEBUG", "files").env("LD_DEBUG_OUTPUT", logs.path().join("log")))?;
        let mut runtimes = 0;
        for log in files_under(logs.path())? {
            for line in String::from_utf8_lossy(&fs::read(log)?).lines().filter(|line| line.contains("calling init:")) {
                let is_runtime = line.contains("libcoreclr.so") || line.contains("libclr");
                ensure!(!is_runtime || line.contains(&*overlay.to_string_lossy()), "the stock runtime has run: {line}");
                runtimes += usize::from(is_runtime);
            }
        }
        ensure!(runtimes != 0, "{command:?} has loaded no runtime");
        let name = Path::new(command.get_program()).file_name().unwrap_or_default().display();
        println!("{name}: {runtimes} processes on cilica, and none on the stock runtime");
        Ok(output.stdout_text())
    }

    fn build_and_launch(&self) -> Result<()> {
        let project = self.path("console");
        fs::create_dir(&project)?;
        for file in files_under(&repository().join("bench/apps/console"))? {
            let copy = project.join(file.strip_prefix(repository().join("bench/apps/console"))?);
            fs::create_dir_all(copy.parent().unwrap_or(&project))?;
            fs::copy(&file, copy)?;
        }
        let dotnet = |arguments: &[&str]| {
            let mut command = runtime_command(&self.path("dotnet/dotnet"));
            command.current_dir(&project).args(arguments).env("DOTNET_CLI_HOME", self.path("home"));
            let switches =
                ["DOTNET_CLI_TELEMETRY_OPTOUT", "DOTNET_NOLOGO", "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE"];
            self.on_overlay(
                command.envs(switches.map(|name| (name, "1"))).env("DOTNET_GENERATE_ASPNET_CERTIFICATE", "false"),
            )
        };
        dotnet(&["build", "--disable-build-servers", "-p:UseAppHost=true"])?;
        let launched = self.on_overlay(runtime_command(&project.join("bin/Debug/net10.0/console")).args(["a", "b"]))?;
        ensure!(launched.trim() == "built 2", "the launcher printed {launched:?}");
        let ran = dotnet(&["run", "--disable-build-servers", "--", "a"])?;
        ensure!(ran.trim() == "built 1", "`dotnet run` printed {ran:?}");
        Ok(())
    }

    fn call_from_python(&self) -> Result<()> {
        let python = self.path("python/bin/python");
        succeed(Command::new("python3").args(["-m", "venv"]).arg(self.path("python")))?;
        succeed(Command::new(&python).args(["-m", "pip", "install", "--quiet", "pythonnet"]))?;
        let mut command = runtime_command(&python);
        let printed =
            self.on_overlay(command.args([&source("through_python.py"), &self.path("dotnet"), &self.assembly]))?;
        ensure!(printed.trim() == "18", "Python printed {printed:?}");
        Ok(())
    }
}
