//! `cilica APP.cs`: compiles one file with the SDK's compiler, itself running on cilica, and keeps the result until
//! the file changes. `cilica APP.il` does the same with the assembler.

use crate::cli::Failure;
use cilica_cache::Folder;
use cilica_host::Sdk;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The namespaces that the SDK's console projects import.
const IMPLICIT_USINGS: &str = "\
global using System;
global using System.Collections.Generic;
global using System.IO;
global using System.Linq;
global using System.Net.Http;
global using System.Threading;
global using System.Threading.Tasks;
";

const OPTIONS: [&str; 3] = ["-debug:embedded", "-nullable:annotations", "-features:FileBasedProgram"];

/// Gives the assembly for `source`.
pub fn compiled(source: &Path, is_for_debugger: bool) -> Result<PathBuf, Failure> {
    let build = if is_for_debugger { ["-optimize-", "-define:DEBUG;TRACE"].as_slice() } else { &["-optimize+"] };
    let read = source.canonicalize().and_then(|path| Ok((cilica_metadata::read_file(&path)?, path)));
    let (text, source) = read.map_err(|error| Failure::in_file(source, error))?;
    let (versions, mut text) = (cache()?.join(digest((&source, build))), text);
    // IL can include other files, and is quickly assembled, so the result is its own key.
    let assembled = source
        .extension()
        .is_some_and(|extension| extension == "il")
        .then(|| crate::cli::asm::assemble_file(&source, &source.with_extension("dll"), true));
    let assembled = assembled.transpose()?;
    let sdk = assembled.is_none().then(Sdk::find).transpose()?;
    text.extend(assembled.iter().flat_map(|assembled| &assembled.image));
    let current = versions.join(digest((text, sdk.as_ref().map(|sdk| &sdk.directory), OPTIONS, IMPLICIT_USINGS)));
    let name = Path::new(source.file_name().unwrap_or_default()).with_extension("dll");
    if current.join(&name).is_file() {
        return Ok(current.join(name));
    }

    // Other runs may be compiling the same file, so a version appears only when it is complete.
    let in_cache = |error| Failure::in_file(&versions, error);
    let staging = Folder::create_private(&versions).and_then(|()| tempfile::tempdir_in(&versions)).map_err(in_cache)?;
    let output = staging.path().join(&name);
    if let Some(sdk) = &sdk {
        let usings = staging.path().join("usings.cs");
        fs::write(&usings, IMPLICIT_USINGS).map_err(in_cache)?;
        compile(sdk, build, &source, &usings, &output)?;
    } else if let Some(assembled) = assembled {
        crate::cli::asm::write_files(assembled, &output)?;
    }
    match fs::rename(staging.path(), &current) {
        Err(error) if !current.is_dir() => return Err(in_cache(error)),
        _ => remove_other_versions(&versions, &current),
    }
    Ok(current.join(name))
}

fn compile(sdk: &Sdk, build: &[&str], source: &Path, usings: &Path, output: &Path) -> Result<(), Failure> {
    let compiler = sdk.csharp_compiler();
    let mut command = Command::new(std::env::current_exe().map_err(|error| Failure::in_file(&compiler, error))?);
    // The user's switches are meant for the program.
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if (name.starts_with("CILICA_") && !name.starts_with("CILICA_CACHE")) || name.starts_with("DOTNET_") {
            command.env_remove(name);
        }
    }
    command.env("DOTNET_ROOT", &sdk.root).arg(&compiler).args(sdk.csharp_arguments(output, &[])?);
    command.args(build).args(OPTIONS).args([source, usings]).stdin(Stdio::null()).stdout(std::io::stderr());
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => Err(Failure::in_file(source, "it does not compile")),
        Err(error) => Err(Failure::in_file(&compiler, error)),
    }
}

/// A version that cannot be removed only takes up room. Unfinished ones have hidden names, and stay.
fn remove_other_versions(versions: &Path, current: &Path) {
    for entry in versions.read_dir().into_iter().flatten().flatten() {
        if entry.path() != current && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

fn cache() -> Result<PathBuf, Failure> {
    let root =
        Folder::default_path().ok_or_else(|| Failure::new("compiling needs HOME or XDG_CACHE_HOME to be set"))?;
    Ok(root.join("programs"))
}

fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
