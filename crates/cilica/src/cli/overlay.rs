//! `cilica overlay FOLDER`: makes a `DOTNET_ROOT` under which .NET's own launchers run on cilica.

use crate::cli::Failure;
use cilica_host::{Framework, Sdk};
use lexopt::prelude::*;
use std::path::PathBuf;
use std::process::ExitCode;

const LIBRARY: &str = "libcilica_native.so";

const MISSING: &str = "\
`cilica overlay` needs libcilica_native.so, which is neither beside cilica nor in ../lib. `cargo install` does not install
libraries. The release archive has it, and in cilica's source tree

    cargo build --release --locked -p cilica-native

makes it in target/release. Copy it beside cilica, or name it with `--library FILE`.";

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let (mut folder, mut library) = (None, None);
    while let Some(argument) = parser.next()? {
        match argument {
            Long("library") => library = Some(PathBuf::from(parser.value()?)),
            Short('h') | Long("help") => return crate::cli::help::show("overlay"),
            Value(path) if folder.is_none() => folder = Some(PathBuf::from(path)),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let folder = folder.ok_or_else(|| Failure::usage("name the folder to make, as in `cilica overlay ~/dotnet`"))?;
    let library = library.or_else(own_library).ok_or_else(|| Failure::new(MISSING))?;
    // An installation with an SDK serves more.
    let root = match Sdk::find() {
        Ok(sdk) => sdk.root,
        Err(_) => Framework::find()?.root().unwrap_or("/".as_ref()).to_owned(),
    };
    cilica_host::make_overlay(&root, &library, &folder)?;
    let folder = folder.canonicalize().unwrap_or(folder);
    crate::cli::print(&format!(
        "Made {} from {}.\nTo use it, set DOTNET_ROOT to that folder and put it first in PATH.",
        folder.display(),
        root.display()
    ))
}

fn own_library() -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    let places = [program.with_file_name(LIBRARY), program.parent()?.with_file_name("lib").join(LIBRARY)];
    places.into_iter().find(|path| path.is_file())
}
