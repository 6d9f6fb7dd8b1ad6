//! Compiles single C#, Visual Basic and F# files with the SDK's compilers, and IL with our assembler, and keeps the
//! results under `target/`, keyed by content. A `NAME.c` beside `NAME.cs` becomes `libNAME.so` beside the assembly.

use crate::{run, runtime_command, target_directory};
use anyhow::{Context, Result, ensure};
use cilica_host::{DEFAULT_RUNTIME_CONFIG, Sdk};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Build {
    Release,
    /// Different IL for the same program, in an assembly that asks not to be optimized.
    Debug,
    Library,
}

impl Build {
    fn flags(self) -> &'static [&'static str] {
        match self {
            Build::Release => &["-optimize+"],
            Build::Debug => &["-optimize-", "-debug:portable"],
            Build::Library => &["-optimize+", "-target:library"],
        }
    }
}

pub struct Compiler {
    pub sdk: Sdk,
    /// By default the one that Rust links with.
    pub c_compiler: &'static str,
}

impl Compiler {
    pub fn find() -> Result<Compiler> {
        Ok(Compiler { sdk: Sdk::find()?, c_compiler: "cc" })
    }

    /// Gives `NAME.dll` for `NAME.cs`, with a `runtimeconfig.json` beside it and no other assembly.
    pub fn compile(&self, source: &Path, build: Build) -> Result<PathBuf> {
        self.compile_against(source, build, &[])
    }

    pub fn compile_against(&self, source: &Path, build: Build, libraries: &[PathBuf]) -> Result<PathBuf> {
        let text = fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
        let file_name = Path::new(source.file_name().context("the source has no name")?).with_extension("dll");
        // The assembler is fast and changes with the project, so its output is the key.
        let text = if is_il(source) { assemble(source, &file_name)? } else { text };
        let mut key = DefaultHasher::new();
        let native_text = fs::read(source.with_extension("c")).ok().map(|text| (text, self.c_compiler));
        (text, native_text, &file_name, build.flags(), libraries, &self.sdk.directory).hash(&mut key);
        let cache = target_directory().join("programs");
        let folder = cache.join(format!("{:016x}", key.finish()));
        let assembly = folder.join(&file_name);
        if assembly.is_file() {
            return Ok(assembly);
        }

        // Tests run side by side, so a folder appears in the cache only when it is complete.
        fs::create_dir_all(&cache)?;
        let staging = tempfile::tempdir_in(&cache)?;
        self.compile_to(source, build, libraries, &staging.path().join(&file_name))?;
        match fs::rename(staging.path(), &folder) {
            Err(error) if !assembly.is_file() => Err(error).context(format!("cannot create {}", folder.display())),
            _ => Ok(assembly),
        }
    }

    /// Writes a debug build to `folder`, and a delta for each later version in the source. See `make_deltas.cs`.
    pub fn compile_with_deltas(&self, source: &Path, libraries: &[PathBuf], folder: &Path) -> Result<()> {
        let roslyn = ["Microsoft.CodeAnalysis.dll", "Microsoft.CodeAnalysis.CSharp.dll"];
        let roslyn = roslyn.map(|name| self.sdk.csharp_compiler().with_file_name(name));
        let tool = crate::repository().join("crates/harness/src/make_deltas.cs");
        let tool = self.compile_against(&tool, Build::Release, &roslyn)?;
        for library in &roslyn {
            // It is there already after the first use.
            let _ = std::os::unix::fs::symlink(library, tool.with_file_name(library.file_name().unwrap_or_default()));
        }
        let mut command = runtime_command(&self.sdk.dotnet());
        command.args([&tool, source, folder]).args(libraries).args(self.sdk.reference_assemblies()?);
        let outcome = run(&mut command, Duration::from_secs(300))?;
        ensure!(outcome.exit_code == Some(0), "{} gives no deltas:\n{}", source.display(), outcome.stderr);
        let name = folder.join(source.file_name().context("the source has no name")?);
        Ok(fs::write(name.with_extension("runtimeconfig.json"), DEFAULT_RUNTIME_CONFIG)?)
    }

    /// Compiles without the cache.
    pub fn compile_to(&self, source: &Path, build: Build, libraries: &[PathBuf], assembly: &Path) -> Result<()> {
        fs::write(assembly.with_extension("runtimeconfig.json"), DEFAULT_RUNTIME_CONFIG)?;
        if is_il(source) {
            return Ok(fs::write(assembly, assemble(source, assembly)?)?);
        }
        let mut command = runtime_command(&self.sdk.dotnet());
        command.env("DOTNET_ROOT", &self.sdk.root);
        // The compiler server makes every compilation after the first ten times faster, and ends by itself.
        let server = ["-shared", "-keepalive:10"];
        let references =
            || self.sdk.reference_assemblies().map(|paths| paths.into_iter().map(|path| option("-r:", &path)));
        match source.extension().and_then(|extension| extension.to_str()) {
            Some("vb") => {
                command.arg(self.sdk.directory.join("Roslyn/bincore/vbc.dll")).args(server).args(build.flags());
                command.args(["-nologo", "-noconfig", "-nostdlib", "-optioninfer+", r#"-define:_MYTYPE="Empty""#]);
                command.arg(option("-vbruntime:", &self.sdk.references.join("Microsoft.VisualBasic.Core.dll")));
                command.args(references()?).arg(option("-out:", assembly));
            }
            Some("fs") => {
                let core = assembly.with_file_name("FSharp.Core.dll");
                fs::copy(self.sdk.directory.join("FSharp/FSharp.Core.dll"), &core)?;
                command.arg(self.sdk.directory.join("FSharp/fsc.dll"));
                command.args(build.flags().iter().map(|flag| format!("-{flag}")));
                command.args(["--nologo", "--noframework", "--targetprofile:netcore", "--tailcalls+"]);
                command.args(["--nowin32manifest", "--nocopyfsharpcore"]);
                command.args(references()?).arg(option("-r:", &core)).arg(option("-o:", assembly));
            }
            _ => {
                command.arg(self.sdk.csharp_compiler()).args(server).arg("-warn:0").args(build.flags());
                command.args(self.sdk.csharp_arguments(assembly, libraries)?);
            }
        }
        command.arg(std::path::absolute(source)?);
        let outcome = run(&mut command, Duration::from_secs(300))?;
        ensure!(
            outcome.exit_code == Some(0),
            "{} does not compile:\n{}{}",
            source.display(),
            outcome.stdout_text(),
            outcome.stderr
        );
        compile_native_library(self.c_compiler, &source.with_extension("c"), assembly)
    }
}

fn is_il(source: &Path) -> bool {
    source.extension().is_some_and(|extension| extension == "il")
}

fn assemble(source: &Path, assembly: &Path) -> Result<Vec<u8>> {
    let text = cilica_ilasm::decode_text(fs::read(source)?);
    let assembled = cilica_ilasm::assemble(&cilica_ilasm::Source::new(&text, source, assembly));
    assembled.map(|assembled| assembled.image).map_err(|errors| anyhow::anyhow!("{}", errors[0]))
}

fn option(name: &str, path: &Path) -> String {
    format!("{name}{}", path.display())
}

fn compile_native_library(compiler: &str, source: &Path, assembly: &Path) -> Result<()> {
    let Some(name) = source.file_stem().filter(|_| source.is_file()) else { return Ok(()) };
    let library = assembly.with_file_name(format!("lib{}.so", name.display()));
    let mut command = Command::new(compiler);
    command.args(["-shared", "-fPIC", "-pthread", "-w", "-o"]).arg(library).arg(source);
    let outcome = run(&mut command, Duration::from_secs(300))?;
    ensure!(outcome.exit_code == Some(0), "{} does not compile:\n{}", source.display(), outcome.stderr);
    Ok(())
}
