//! A program with its expected output: `NAME.cs` or `NAME.il`, `NAME.out`, and `NAME.exit` if the exit code is not 0.

use crate::{Compiler, Mode, Outcome, files_under, repository, run};
use anyhow::{Context, Result, bail};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Enough for the slowest program under stress, on a busy machine and an unoptimized cilica.
const TIME_LIMIT: Duration = Duration::from_secs(180);

const SOURCE_EXTENSIONS: [&str; 4] = ["cs", "vb", "fs", "il"];

#[derive(Clone, Debug)]
pub struct Program {
    /// The path below the collection's folder, without the extension.
    pub name: String,
    pub source: PathBuf,
}

impl Program {
    pub fn tests() -> Result<Vec<Program>> {
        Program::all_under(&repository().join("tests/programs"))
    }

    pub fn benchmarks() -> Result<Vec<Program>> {
        let mut programs = Program::all_under(&repository().join("bench"))?;
        programs.retain(|program| !program.name.contains('/'));
        Ok(programs)
    }

    fn all_under(root: &Path) -> Result<Vec<Program>> {
        let mut programs = Vec::new();
        for source in files_under(root)? {
            if source.extension().is_some_and(|extension| SOURCE_EXTENSIONS.iter().any(|known| extension == *known)) {
                let name = source.strip_prefix(root)?.with_extension("").to_string_lossy().into_owned();
                programs.push(Program { name, source });
            }
        }
        programs.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(programs)
    }

    pub fn expected(&self) -> Result<Expected> {
        let output = self.source.with_extension("out");
        let stdout = fs::read(&output).with_context(|| format!("cannot read {}", output.display()))?;
        let exit = self.source.with_extension("exit");
        let exit_code = if exit.exists() { fs::read_to_string(exit)?.trim().parse()? } else { 0 };
        Ok(Expected { stdout, exit_code })
    }

    /// Compiles and runs the program, and fails unless it ends as expected.
    pub fn check(&self, compiler: &Compiler, cilica: &Path, mode: Mode) -> Result<()> {
        let assembly = compiler.compile(&self.source, mode.build)?;
        let expected = self.expected()?;
        mode.for_each_run(cilica, &assembly, |mut command, assembly| {
            expected.check(&run(command.arg(assembly), TIME_LIMIT)?)
        })
        .with_context(|| assembly.display().to_string())
    }
}

pub struct Expected {
    pub stdout: Vec<u8>,
    pub exit_code: i32,
}

impl Expected {
    /// What a successful run of the stock runtime printed.
    pub fn from_stock(outcome: Outcome) -> Result<Expected> {
        if outcome.exit_code != Some(0) {
            bail!("dotnet failed ({:?}): {}", outcome.exit_code, outcome.stderr);
        }
        Ok(Expected { stdout: outcome.stdout, exit_code: 0 })
    }

    /// The error gives the ending, the first line that differs and the start of standard error.
    pub fn check(&self, outcome: &Outcome) -> Result<()> {
        let mut problems = Vec::new();
        match outcome.exit_code {
            None => problems.push(format!("still running after {:.0?}", outcome.elapsed)),
            Some(code) if code != self.exit_code => problems.push(format!("exit code {code}, not {}", self.exit_code)),
            Some(_) => {}
        }
        problems.extend(first_difference(&self.stdout, &outcome.stdout));
        if problems.is_empty() {
            return Ok(());
        }
        problems.extend(outcome.stderr.lines().take(6).map(|line| format!("  stderr: {line:.300}")));
        bail!("{}", problems.join("\n"))
    }
}

fn first_difference(expected: &[u8], actual: &[u8]) -> Option<String> {
    let [mut expected, mut actual] = [expected, actual].map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n'));
    let pairs = std::iter::from_fn(|| Some((expected.next(), actual.next())).filter(|pair| *pair != (None, None)));
    let (index, (expected, actual)) = pairs.enumerate().find(|(_, (expected, actual))| expected != actual)?;
    let show =
        |line: Option<&[u8]>| line.map_or("nothing".to_owned(), |line| format!("{:?}", String::from_utf8_lossy(line)));
    Some(format!("line {} differs\n  expected {}\n  found    {}", index + 1, show(expected), show(actual)))
}

#[cfg(test)]
mod tests {
    use super::first_difference;

    #[test]
    fn finds_changed_missing_and_extra_lines() {
        assert_eq!(first_difference(b"a\nb\n", b"a\nb\n"), None);
        for actual in [&b"a\nc\n"[..], b"a\n", b"a\nb"] {
            assert!(first_difference(b"a\nb\n", actual).unwrap().starts_with("line 2 "));
        }
        assert!(first_difference(b"a\n", b"a\n\n").unwrap().contains("expected nothing"));
    }
}
