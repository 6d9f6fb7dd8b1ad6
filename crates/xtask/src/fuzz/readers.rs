//! Runs the libFuzzer targets in `fuzz/`, one for each format that cilica reads.

use crate::{Options, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{files_under, repository};

/// An input that takes longer, or more, is a finding.
const LIMITS: [&str; 2] = ["-timeout=10", "-rss_limit_mb=2048"];

pub fn run(options: &Options) -> Result<()> {
    let files = files_under(&repository().join("fuzz/targets"))?;
    let all: Vec<&str> = files.iter().filter_map(|file| file.file_stem()?.to_str()).collect();
    let chosen: Vec<_> = all.iter().filter(|&&name| options.is_named(name) || options.is_named("readers")).collect();
    ensure!(!chosen.is_empty(), "name `readers`, or some of {}", all.join(", "));
    let has_fuzzer = toolchain::cargo().args(["fuzz", "--version"]).output().is_ok_and(|it| it.status.success());
    ensure!(has_fuzzer, "this needs a C++ compiler, and `cargo install --locked cargo-fuzz`");
    toolchain::compiler()?;
    let write_seeds = ["run", "--quiet", "--package", "cilica-readers", "--", "fuzz/corpus"];
    toolchain::succeed(toolchain::cargo().args(write_seeds).args(&chosen))?;
    for name in chosen {
        // The sanitizers need a nightly compiler, and the readers have little unsafe code for them to watch.
        let mut fuzzer = toolchain::cargo();
        fuzzer.args(["fuzz", "run", "--sanitizer", "none", "--codegen-units", "16", name, "--"]).args(LIMITS);
        fuzzer.arg(format!("-max_total_time={}", 60 * options.minutes.unwrap_or(20)));
        toolchain::succeed(&mut fuzzer).with_context(|| format!("any finding is in fuzz/artifacts/{name}"))?;
    }
    Ok(())
}
