//! `cilica asm`, `cilica APP.il`, and what a PDB adds to `disasm` and `verify`.

use crate::sandbox::{Run, Sandbox};
use anyhow::{Result, ensure};
use cilica_harness::{Build, Compiler, runtime_command};
use std::fs;

crate::cases![
    pasted_listings_run_on_both_runtimes,
    errors_give_line_and_column,
    macros_and_included_files,
    debug_gives_lines_to_stack_traces_and_findings,
    a_pdb_gives_names_and_source_and_survives_reassembly,
    a_wrong_pdb_is_ignored,
];

const THROWS: &str = "\
.assembly throws {}
.method static void Main() {
  .entrypoint
  .locals init (string text)
  newobj instance void System.Exception::.ctor()
  stloc text
  ldloc text
  throw
}";

fn on_dotnet(sandbox: &Sandbox, file: &str) -> Result<Run> {
    Run::of(runtime_command(&Compiler::find()?.sdk.dotnet()).arg(sandbox.path(file)))
}

fn pasted_listings_run_on_both_runtimes(sandbox: &Sandbox) -> Result<()> {
    let text = format!("\u{FEFF}{}", include_str!("sources/pasted.il").replace('\n', "\r\n"));
    sandbox.write("wide.il", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())?;
    sandbox.run(&["wide.il"])?.exits(7)?.prints(&["caught 42 True"])?;
    sandbox.write("pasted.il", text)?;
    let assemble = || {
        sandbox
            .run(&["asm", "pasted.il", "-o", "app.dll"])?
            .exits(0)
            .and_then(|_| Ok(fs::read(sandbox.path("app.dll"))?))
    };
    ensure!(assemble()? == assemble()?, "the output is not deterministic");
    sandbox.run(&["disasm", "app.dll"])?.prints(&["marshal({1D 08})", "marshal({1C 01})", "beforefieldinit"])?;
    on_dotnet(sandbox, "app.dll")?.exits(7)?.prints(&["caught 42 True"]).map(drop)
}

fn errors_give_line_and_column(sandbox: &Sandbox) -> Result<()> {
    sandbox
        .write("bad.il", ".method static void M() {\n  lod 1\n  /* é */ br away\n  ldloc x\n  ret\n}\n.clas C {}\n")?;
    let errors = [
        "bad.il:2:3: error: expected an instruction",
        "bad.il:3:14: error: no label `away`",
        "bad.il:4:9:",
        "bad.il:7:1:",
    ];
    sandbox.run(&["asm", "bad.il"])?.exits(1)?.fails_with(&errors)?;
    ensure!(!sandbox.path("bad.dll").exists(), "a file was written");
    sandbox.run(&["bad.il"])?.fails_with(&errors)?;
    sandbox.run(&["asm", "bad.il", "-o", "bad.il"])?.fails_with(&["would overwrite"])
}

fn macros_and_included_files(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "parts/names.il",
        "#define CODE \"3\"\n.typedef method void [System.Console]System.Console::WriteLine(int32) as Print",
    )?;
    let main = "#include \"parts/names.il\"\n.typedef [mscorlib]System.Math as Math\n.method static void Main() { .entrypoint\n\
        #ifdef CODE\n#ifdef ABSENT\nnonsense\n#else\nldc.i4 CODE\n#endif\n#else\nnonsense\n#endif\n\
        neg call int32 Math::Abs(int32) call Print ret }";
    sandbox.write("app.il", main)?;
    sandbox.run(&["app.il"])?.exits(0)?.prints(&["3\n"])?;
    sandbox.write("parts/names.il", "\n  .clas C {}")?;
    sandbox.run(&["app.il"])?.fails_with(&["names.il:2:3:", "app.il:11:1:"])?;
    sandbox.write("parts/names.il", "#include \"names.il\"")?;
    sandbox.run(&["asm", "app.il"])?.fails_with(&["names.il:1:1:", "nested too deeply"])
}

fn debug_gives_lines_to_stack_traces_and_findings(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("throws.il", THROWS)?;
    sandbox.run(&["asm", "throws.il", "--debug"])?.exits(0)?;
    sandbox.run(&["verify", "throws.dll"])?.exits(1)?.prints(&["throws.il:6: "])?;
    sandbox.run(&["disasm", "throws.dll"])?.prints(&["[0] string text", ".line 8,8 : 3,8 ''"])?;
    sandbox
        .write("throws.il", THROWS.replace("  ldloc", "  .line 70 'other.src'\nldloc").replace("string", "object"))?;
    sandbox.run(&["asm", "throws.il", "--debug"])?.exits(0)?;
    sandbox.run(&["throws.dll"])?.fails_with(&["other.src:line 70"])?;
    on_dotnet(sandbox, "throws.dll")?.fails_with(&["other.src:line 70"])
}

fn a_pdb_gives_names_and_source_and_survives_reassembly(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "count.cs",
        "var total = 0;\nfor (var step = 1; step < 4; step++)\n    total += step; // here\nreturn total;\n",
    )?;
    Compiler::find()?.compile_to(&sandbox.path("count.cs"), Build::Debug, &[], &sandbox.path("count.dll"))?;
    sandbox.run(&["disasm", "count.dll", "--source"])?.exits(0)?.prints(&["// 3: total += step; // here"])?;
    let listing = sandbox
        .run(&["disasm", "count.dll"])?
        .prints(&["[0] int32 total", ".line 3,3 : 5,19", ".line 16707566"])?
        .stdout;
    sandbox.write("count.il", &listing)?;
    sandbox.run(&["asm", "count.il", "--debug"])?.exits(0)?;
    ensure!(sandbox.run(&["disasm", "count.dll"])?.stdout == listing, "the listing changed");
    Ok(())
}

fn a_wrong_pdb_is_ignored(sandbox: &Sandbox) -> Result<()> {
    for (name, text) in [("a.il", THROWS.to_owned()), ("b.il", format!("\n{THROWS}"))] {
        sandbox.write(name, text)?;
        sandbox.run(&["asm", name, "--debug"])?.exits(0)?;
    }
    fs::copy(sandbox.path("b.pdb"), sandbox.path("a.pdb"))?;
    sandbox.run(&["disasm", "a.dll", "--source"])?.fails_with(&["a.pdb", "another build"])?;
    sandbox.write("a.pdb", "Microsoft C/C++ MSF 7.00")?;
    sandbox.run(&["disasm", "a.dll"])?.exits(0)?.prints(&["[0] string)"]).map(drop)
}
