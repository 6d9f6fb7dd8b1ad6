//! Opens the pages of `cilica explain` and `cilica profile` in headless Chromium, and uses them.

use crate::measure::TIME_LIMIT;
use crate::{Options, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{repository, runtime_command};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

const WITH_MARKUP: &str = "crates/cilica/tests/cli/sources/inspected.cs";

/// Each page's function in `pages.js`, its program, and the arguments that make it.
const PAGES: [(&str, &str, &[&str]); 3] = [
    ("explainMethods", "examples/shapes.cs", &["explain", "--method", "Survey:* Bounds", "--html"]),
    ("explainMarkup", WITH_MARKUP, &["explain", "--method", "Fail *img*", "--html"]),
    ("profileCalls", WITH_MARKUP, &["profile", "--calls", "-o"]),
];

pub fn run(options: &Options) -> Result<()> {
    let (_, cilica) = (toolchain::compiler()?, options.cilica()?);
    let folder = repository().join("target/pages");
    fs::create_dir_all(&folder)?;
    for (name, program, arguments) in PAGES {
        let page = folder.join(name).with_extension("html");
        let mut command = runtime_command(&cilica);
        let outcome = cilica_harness::run(
            command.args(arguments).arg(&page).arg(repository().join(program)).arg("calls"),
            TIME_LIMIT,
        )?;
        ensure!(outcome.exit_code == Some(0), "{name}: {}", outcome.stderr);

        let used = page.with_extension("used.html");
        fs::write(
            &used,
            format!("{}<script>{}\ncheck({name});</script>", fs::read_to_string(&page)?, include_str!("pages.js")),
        )?;
        let (document, picture) = (open(&used, "--dump-dom")?, page.with_extension("png"));
        let verdict = document.split_once("data-verdict=\"").and_then(|(_, rest)| rest.split('"').next());
        ensure!(verdict == Some("passed"), "{}: {}", used.display(), verdict.unwrap_or("its scripts did not run"));
        open(&used, &format!("--screenshot={}", picture.display()))?;
        println!("{name} passed; see {}", picture.display());
    }
    Ok(())
}

fn open(page: &Path, action: &str) -> Result<String> {
    let profile = tempfile::tempdir()?;
    let mut command = Command::new(std::env::var_os("CHROMIUM").unwrap_or_else(|| "chromium".into()));
    command.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    command.args(["--disable-component-update", "--disable-sync", "--window-size=1500,900", action]);
    // Chromium does not start as root with its sandbox.
    if profile.path().metadata()?.uid() == 0 {
        command.arg("--no-sandbox");
    }
    command.arg(format!("--user-data-dir={}", profile.path().display())).arg(format!("file://{}", page.display()));
    let outcome =
        cilica_harness::run(&mut command, TIME_LIMIT).context("install `chromium`, or name it in `CHROMIUM`")?;
    ensure!(outcome.exit_code == Some(0), "Chromium failed: {}", outcome.stderr);
    Ok(outcome.stdout_text())
}
