//! `cilica cache info` and `cilica cache clear`. Both first wait for any process that is still writing.

use crate::cli::Failure;
use cilica_cache::{Folder, Listed, Lock};
use lexopt::prelude::*;
use std::fmt::Write;
use std::process::ExitCode;

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let action = match parser.next()? {
        Some(Value(name)) if name == "info" => info,
        Some(Value(name)) if name == "clear" => clear,
        Some(Short('h') | Long("help")) => return crate::cli::help::show("cache"),
        _ => return Err(Failure::usage("`cilica cache` must be followed by `info` or `clear`")),
    };
    if let Some(extra) = parser.next()? {
        return Err(extra.unexpected().into());
    }
    let Some(folder) = Folder::from_environment().map_err(Failure::new)? else { return crate::cli::print(WHY_OFF) };
    let _lock = match folder.check() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return crate::cli::print(&action(&folder, &[])?),
        Err(error) => return Err(unusable(&folder, error)),
        // A read-only cache has no writers to wait for.
        Ok(()) => lock_all(&folder).ok(),
    };
    crate::cli::print(&action(&folder, &folder.list().map_err(|error| unusable(&folder, error))?)?)
}

pub const WHY_OFF: &str = "The cache is off: CILICA_CACHE is `off`, or neither HOME nor XDG_CACHE_HOME is set.";

pub fn unusable(folder: &Folder, error: std::io::Error) -> Failure {
    Failure::in_file(&folder.path, format_args!("the cache cannot be used: {error}"))
}

pub fn lock_all(folder: &Folder) -> Result<Lock, Failure> {
    folder.lock().and_then(|lock| lock.take_all().map(|()| lock)).map_err(|error| unusable(folder, error))
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / f64::from(1 << 20))
}

fn total(packs: &[Listed]) -> String {
    format!("{} in {} files", megabytes(packs.iter().map(|pack| pack.size).sum()), packs.len())
}

fn info(folder: &Folder, packs: &[Listed]) -> Result<String, Failure> {
    let mut text =
        format!("Folder: {}\nSize: {}\nLimit: {}", folder.path.display(), total(packs), megabytes(folder.limit));
    for pack in packs {
        let _ = write!(text, "\n{:>10}  {}", megabytes(pack.size), pack.path.file_name().unwrap_or_default().display());
    }
    Ok(text)
}

fn clear(folder: &Folder, packs: &[Listed]) -> Result<String, Failure> {
    for pack in packs {
        std::fs::remove_file(&pack.path).map_err(|error| Failure::in_file(&pack.path, error))?;
    }
    Ok(format!("Removed {} from {}.", total(packs), folder.path.display()))
}
