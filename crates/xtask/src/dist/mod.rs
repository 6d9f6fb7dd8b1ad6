//! Makes the release archive: the programs, the library, completions, the manual and the licences.

mod notices;

use crate::{Options, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{files_under, repository, target_directory};
use std::fs;
use std::path::Path;
use std::process::Command;

const SETUP_MANIFEST: &str = "crates/cilica-setup/Cargo.toml";

const BUILT: [(&str, &str); 3] = [("cilica", "bin"), ("cilica-setup", "bin"), ("libcilica_native.so", "lib")];
const DOCUMENTS: [&str; 4] = ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT"];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/cilica"),
    ("zsh", "share/zsh/site-functions/_cilica"),
    ("fish", "share/fish/vendor_completions.d/cilica.fish"),
];

pub fn run(_: &Options) -> Result<()> {
    for what in [&["--package", "cilica", "--package", "cilica-native"][..], &["--manifest-path", SETUP_MANIFEST]] {
        let mut build = toolchain::cargo();
        toolchain::succeed(
            build.args(["build", "--release", "--locked", "--target-dir"]).arg(target_directory()).args(what),
        )?;
    }
    let name = format!("cilica-{}-{}", env!("CARGO_PKG_VERSION"), cilica_host::RUNTIME_IDENTIFIER);
    let (dist, staging) = (target_directory().join("dist"), tempfile::tempdir_in(target_directory())?);
    fill(&staging.path().join(&name))?;

    fs::create_dir_all(&dist)?;
    let archive = format!("{name}.tar.gz");
    let mut tar = Command::new("tar");
    tar.args(["--sort=name", "--owner=0", "--group=0", "--mode=go=rX", "-czf"]).arg(dist.join(&archive));
    toolchain::succeed(tar.arg(&name).current_dir(staging.path()))?;
    let sum = output_of(Command::new("sha256sum").arg(&archive).current_dir(&dist))?;
    fs::write(dist.join(format!("{archive}.sha256")), sum)?;
    println!("Made {}", dist.join(archive).display());
    Ok(())
}

fn fill(root: &Path) -> Result<()> {
    for (file, folder) in BUILT {
        copy(&target_directory().join("release").join(file), &root.join(folder).join(file))?;
    }
    copy(&repository().join("crates/native/include/cilica.h"), &root.join("include/cilica.h"))?;
    let manual = [files_under(&repository().join("docs"))?, files_under(&repository().join("examples"))?].concat();
    for file in manual.into_iter().chain(DOCUMENTS.map(|name| repository().join(name))) {
        copy(&file, &root.join(file.strip_prefix(repository())?))?;
    }
    for (shell, path) in COMPLETIONS {
        let script = output_of(Command::new(root.join("bin/cilica")).args(["completions", shell]))?;
        fs::create_dir_all(root.join(path).with_file_name(""))?;
        fs::write(root.join(path), script)?;
    }
    Ok(fs::write(root.join("THIRD-PARTY-NOTICES.md"), notices::text()?)?)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.with_file_name(""))?;
    fs::copy(from, to).map(drop).with_context(|| format!("cannot copy {}", from.display()))
}

fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot start {name}"))?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

pub fn print_notices(_: &Options) -> Result<()> {
    print!("{}", notices::text()?);
    Ok(())
}
