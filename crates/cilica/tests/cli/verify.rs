//! `cilica verify` and `--require-verifiable`.

use crate::sandbox::{Run, Sandbox};
use anyhow::Result;

crate::cases![
    safe_code_passes_and_runs,
    findings_name_method_offset_and_rule,
    a_namesake_of_a_framework_assembly_is_itself_checked,
    an_unreadable_file_is_not_a_finding,
    unverifiable_methods_are_refused_in_every_tier,
    trusted_code_runs_unverified,
];

const REFUSED: &str = "pointer: refused\ngetter: refused\npun: refused\ncast: text\nregex: aa\n";
const ALLOWED: &str = "pointer: 7\ngetter: null\npun: text\ncast: text\nregex: aa\n";

fn safe_code_passes_and_runs(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("safe")?;
    sandbox.run(&["verify", "--json", "safe.dll"])?.exits(0)?.prints(&["[]"])?;
    sandbox.run(&["--require-verifiable", "safe.dll"])?.exits(0)?.prints(&["15\n"]).map(drop)
}

fn a_namesake_of_a_framework_assembly_is_itself_checked(sandbox: &Sandbox) -> Result<()> {
    for version in [1, 99] {
        let text =
            format!(".assembly System.Buffers {{ .ver {version}:0:0:0 }} .method static void Bad() {{ pop ret }}");
        sandbox.write("plugin.il", text)?;
        sandbox.run(&["asm", "plugin.il"])?.exits(0)?;
        sandbox.run(&["verify", "plugin.dll"])?.exits(1)?.prints(&["plugin.dll: invalid", "Bad"])?;
    }
    sandbox.run(&["plugin.dll"])?.fails_with(&["plugin.dll", "same name"])
}

fn findings_name_method_offset_and_rule(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("unsafe")?;
    sandbox
        .run(&["verify", "unsafe.dll"])?
        .exits(1)?
        .prints(&["unsafe.dll: unverifiable [pointer] Program:Peek at IL_"])?;
    sandbox
        .run(&["verify", "--json", "unsafe.dll"])?
        .exits(1)?
        .prints(&[r#""member": "Union:get_Getter""#, r#""offset": 1"#])?;
    sandbox.run(&["verify", "--invalid-only", "unsafe.dll"])?.exits(0).map(drop)
}

fn an_unreadable_file_is_not_a_finding(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("notes.dll", "not an assembly")?;
    sandbox.run(&["verify", "notes.dll"])?.exits(2)?.fails_with(&["notes.dll"])
}

fn unverifiable_methods_are_refused_in_every_tier(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("unsafe")?;
    for tiered in ["1", "0"] {
        let mut command = sandbox.command(&["--require-verifiable", "unsafe.dll"]);
        Run::of(command.env("DOTNET_TieredCompilation", tiered))?.exits(0)?.prints(&[REFUSED])?;
    }
    Ok(())
}

fn trusted_code_runs_unverified(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("unsafe")?;
    sandbox.run(&["unsafe.dll"])?.exits(0)?.prints(&[ALLOWED])?;
    sandbox.run(&["--require-verifiable", "--trust", "unsafe", "unsafe.dll"])?.exits(0)?.prints(&[ALLOWED])?;
    sandbox.run(&["--trust", "unsafe", "unsafe.dll"])?.exits(2)?.fails_with(&["--require-verifiable"])
}
