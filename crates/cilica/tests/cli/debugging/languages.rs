//! Programs whose PDBs come from the other compilers.

use super::client::Client;
use super::{add_with_symbols, same};
use crate::sandbox::Sandbox;
use anyhow::Result;
use cilica_harness::Build;
use serde_json::json;

crate::cases![fsharp_has_lines_and_variables, visual_basic_has_lines_and_variables];

fn fsharp_has_lines_and_variables(sandbox: &Sandbox) -> Result<()> {
    std::fs::copy(sandbox.compiler.sdk.directory.join("FSharp/FSharp.Core.dll"), sandbox.path("FSharp.Core.dll"))?;
    has_lines_and_variables(sandbox, "debugged_fs")
}

fn visual_basic_has_lines_and_variables(sandbox: &Sandbox) -> Result<()> {
    has_lines_and_variables(sandbox, "debugged_vb")
}

fn has_lines_and_variables(sandbox: &Sandbox, name: &str) -> Result<()> {
    add_with_symbols(sandbox, name, Build::Debug)?;
    let mut client = Client::launch(sandbox, name, json!({}))?;
    client.break_at(&["inner"])?;
    client.follow("configurationDone inner")?;
    same!(client.value("sum")?, "7");
    client.follow("stepOut call\nnext after")?;
    same!(client.value("label")?, "\"cart\"");
    same!(client.finish("continue")?, 0);
    same!(client.output("stdout"), "cart 7\n");
    Ok(())
}
