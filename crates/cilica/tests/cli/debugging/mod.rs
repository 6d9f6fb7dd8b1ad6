//! `cilica debug`, driven over its standard input and output.

mod client;
pub mod control;
pub mod languages;
pub mod values;

use crate::sandbox::Sandbox;
use anyhow::Result;
use cilica_harness::Build;
use client::Client;
use serde_json::json;

/// Compares two things that can be printed.
macro_rules! same {
    ($actual:expr, $expected:expr $(,)?) => {{
        let (actual, expected) = (&$actual, &$expected);
        anyhow::ensure!(actual == expected, "line {}: expected {expected:#?}, but got {actual:#?}", line!());
    }};
}
use same;

fn add_with_symbols(sandbox: &Sandbox, name: &str, build: Build) -> Result<()> {
    let assembly = sandbox.add(name, build, &[])?;
    Ok(std::fs::copy(assembly.with_extension("pdb"), sandbox.path(name).with_extension("pdb")).map(drop)?)
}

/// One of `debugged.cs`, about to start.
fn scene(sandbox: &Sandbox, name: &str) -> Result<Client> {
    add_with_symbols(sandbox, "debugged", Build::Debug)?;
    Client::launch(sandbox, "debugged", json!({"args": [name]}))
}
