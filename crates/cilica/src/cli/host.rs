//! `cilica host A.dll B.dll`: runs applications side by side in this process, each in a domain of its own.

use crate::cli::{Failure, run};
use cilica::{Builder, Fate};
use lexopt::prelude::*;
use std::io::{BufRead, BufReader, PipeReader, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::Scope;

/// That of a process that has aborted, as `dotnet` does after an unhandled exception.
const CRASHED: u8 = 134;
/// As the main thread usually has.
const STACK_BYTES: usize = 8 << 20;
/// A longer line is written in parts.
const LONGEST_LINE: u64 = 1 << 20;

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let (mut programs, mut megabytes) = (Vec::new(), None::<u32>);
    while let Some(argument) = parser.next()? {
        match argument {
            Long("memory-limit") => megabytes = Some(parser.value()?.parse()?),
            Short('h') | Long("help") => return crate::cli::help::show("host"),
            Value(program) => programs.push(PathBuf::from(program)),
            _ => return Err(argument.unexpected().into()),
        }
    }
    if programs.is_empty() {
        return Err(Failure::usage("name the programs to run, as in `cilica host a.dll b.dll`"));
    }
    let prepare = |program: &PathBuf| {
        let builder = Builder::from(run::resolve(program, &Default::default())?);
        let builder =
            megabytes.into_iter().fold(builder, |builder, limit| builder.memory_limit((limit as usize) << 20));
        Ok((program.file_stem().unwrap_or_default().to_string_lossy().into_owned(), builder))
    };
    let domains = programs.iter().map(prepare).collect::<Result<Vec<_>, Failure>>()?;
    std::thread::scope(|scope| {
        let start = |(name, builder): (String, Builder)| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            thread.spawn_scoped(scope, move || run_domain(&name, builder)).map_err(Failure::new)
        };
        let threads = domains.into_iter().map(start).collect::<Result<Vec<_>, _>>()?;
        let codes: Vec<u8> = threads.into_iter().map(|thread| thread.join().unwrap_or(CRASHED)).collect();
        Ok(codes.into_iter().find(|&code| code != 0).unwrap_or(0).into())
    })
}

/// Returns its exit code.
fn run_domain(name: &str, builder: Builder) -> u8 {
    let (code, ending) = match run_with_labels(name, builder) {
        Ok(Fate::Exited(0)) => return 0,
        Ok(fate @ Fate::Exited(code)) => ((code as u8).max(1), format!("{name} {fate}")),
        Ok(fate) => (CRASHED, format!("{name} {fate}")),
        Err(error) => (1, format!("{name}: {error}")),
    };
    eprintln!("cilica: {ending}");
    code
}

fn run_with_labels(name: &str, builder: Builder) -> Result<Fate, Box<dyn std::error::Error>> {
    let ((output, stdout), (errors, stderr)) = (std::io::pipe()?, std::io::pipe()?);
    let builder = builder.stdin(std::fs::File::open("/dev/null")?).stdout(stdout).stderr(stderr);
    std::thread::scope(|scope| {
        label(scope, name, output, std::io::stdout());
        label(scope, name, errors, std::io::stderr());
        let started = builder.start();
        // The pipes end when the domain's copies are closed.
        drop(builder);
        Ok(started?.run_main()?)
    })
}

/// Copies whole lines, each after the name, until the domain is unloaded.
fn label<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &'scope str,
    from: PipeReader,
    mut to: impl Write + Send + 'scope,
) {
    scope.spawn(move || {
        let mut from = BufReader::new(from);
        loop {
            let mut line = format!("{name} | ").into_bytes();
            if !std::io::Read::take(&mut from, LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|count| count != 0)
            {
                return;
            }
            line.extend((!line.ends_with(b"\n")).then_some(b'\n'));
            // A reader that has gone does not hold up the programs.
            let _ = to.write_all(&line);
        }
    });
}
