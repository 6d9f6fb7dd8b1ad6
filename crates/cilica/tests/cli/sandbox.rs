//! A folder for one test to lay out files and run cilica in. Its name has a space and an accent.

use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, Compiler, runtime_command};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub struct Sandbox {
    folder: tempfile::TempDir,
    pub compiler: &'static Compiler,
}

impl Sandbox {
    pub fn new(compiler: &'static Compiler) -> Result<Sandbox> {
        Ok(Sandbox { folder: tempfile::Builder::new().prefix("cilica é ").tempdir()?, compiler })
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path(file);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(fs::write(path, contents)?)
    }

    /// Replaces the one place where `old` occurs in a file.
    pub fn patch(&self, file: &str, old: &[u8], new: &[u8]) -> Result<()> {
        let mut bytes = fs::read(self.path(file))?;
        let places: Vec<usize> = (0..bytes.len()).filter(|&start| bytes[start..].starts_with(old)).collect();
        ensure!(places.len() == 1, "{old:x?} occurs {} times in {file}", places.len());
        bytes.splice(places[0]..places[0] + old.len(), new.iter().copied());
        self.write(file, bytes)
    }

    /// Puts `NAME.dll`, compiled from `sources/NAME.cs`, in the folder.
    pub fn add_program(&self, name: &str) -> Result<()> {
        self.add(name, Build::Release, &[]).map(drop)
    }

    /// Gives the path to compile others against.
    pub fn add(&self, name: &str, build: Build, libraries: &[PathBuf]) -> Result<PathBuf> {
        let assembly = self.compiler.compile_against(&source(name), build, libraries)?;
        for extension in ["dll", "runtimeconfig.json"] {
            fs::copy(assembly.with_extension(extension), self.path(name).with_extension(extension))?;
        }
        Ok(assembly)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = runtime_command(crate::cilica());
        command.current_dir(self.folder.path()).env("XDG_CACHE_HOME", self.path("cache")).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Result<Run> {
        Run::of(&mut self.command(arguments))
    }
}

/// `sources/NAME.cs`, or the file of that name in another language.
pub fn source(name: &str) -> PathBuf {
    let csharp = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cli/sources/{name}.cs"));
    ["fs", "vb"].into_iter().map(|extension| csharp.with_extension(extension)).find(|it| it.exists()).unwrap_or(csharp)
}

/// A finished run, with checks that chain.
#[derive(Debug)]
pub struct Run {
    exit_code: Option<i32>,
    pub stdout: String,
    stderr: String,
}

impl Run {
    /// No test expects a panic, so one is always an error.
    pub fn of(command: &mut Command) -> Result<Run> {
        let outcome = cilica_harness::run(command, Duration::from_secs(120))?;
        let run = Run { exit_code: outcome.exit_code, stdout: outcome.stdout_text(), stderr: outcome.stderr };
        let panicked = run.stderr.contains("panicked");
        run.require(!panicked, "no panic")
    }

    pub fn require(self, holds: bool, expectation: &str) -> Result<Run> {
        let Run { exit_code, stdout, stderr } = &self;
        ensure!(
            holds,
            "expected {expectation}\nexit code: {exit_code:?}\nstdout: {stdout:.1500}\nstderr: {stderr:.1500}"
        );
        Ok(self)
    }

    pub fn exits(self, code: i32) -> Result<Run> {
        let holds = self.exit_code == Some(code);
        self.require(holds, &format!("exit code {code}"))
    }

    pub fn prints(self, texts: &[&str]) -> Result<Run> {
        let holds = texts.iter().all(|text| self.stdout.contains(text));
        self.require(holds, &format!("output with {texts:?}"))
    }

    /// On standard error.
    pub fn says(self, texts: &[&str]) -> Result<Run> {
        let holds = texts.iter().all(|text| self.stderr.contains(text));
        self.require(holds, &format!("errors with {texts:?}"))
    }

    pub fn never_says(self, text: &str) -> Result<Run> {
        let holds = !self.stderr.contains(text);
        self.require(holds, &format!("errors without {text:?}"))
    }

    /// Ends by itself with a failing code, and says all of `texts` on standard error.
    pub fn fails_with(self, texts: &[&str]) -> Result<()> {
        const SEGMENTATION_FAULT: i32 = 139;
        let failed = !matches!(self.exit_code, None | Some(0 | SEGMENTATION_FAULT));
        let holds = failed && texts.iter().all(|text| self.stderr.contains(text));
        self.require(holds, &format!("a failure with {texts:?}")).map(drop)
    }
}
