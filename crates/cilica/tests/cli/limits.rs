//! Input past the limits in `docs/limits.md` is refused by name. Without them, most of these would never end.

use crate::sandbox::{Run, Sandbox};
use anyhow::Result;
use std::fs::File;

crate::cases![huge_files, types_that_double, huge_methods];

fn huge_files(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("echo")?;
    File::create(sandbox.path("huge.il"))?.set_len(3 << 30)?;
    let commands: [&[&str]; 5] =
        [&["disasm"], &["asm"], &[], &["jit", "replay"], &["compile", "echo.dll", "--profile"]];
    for command in commands {
        sandbox.run(&[command, &["huge.il"]].concat())?.fails_with(&["huge.il", "larger than 2048 MB"])?;
    }
    sandbox.run(&["--depsfile", "huge.il", "echo.dll"])?.says(&["huge.il", "larger than 64 MB"]).map(drop)
}

/// Runs a method with this body, and prints the message of what it throws.
fn run_body(sandbox: &Sandbox, declarations: &str, body: &str) -> Result<Run> {
    let text = format!(
        ".assembly extern System.Runtime {{}} .assembly extern System.Console {{}} .assembly big {{}}
        .class P<A, B> {{}} {declarations}
        .method static void Run() {{ {body} ret }}
        .method static void Main() {{
            .entrypoint
            .try {{ call void Run() leave done }}
            catch object {{ call void [System.Console]System.Console::WriteLine(object) leave done }}
            done: ret
        }}"
    );
    sandbox.write("big.il", text)?;
    sandbox.run(&["asm", "big.il"])?.exits(0)?;
    Run::of(sandbox.command(&["big.dll"]).env("CILICA_CACHE", sandbox.path("code")))?.exits(0)
}

fn repeat(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

fn types_that_double(sandbox: &Sandbox) -> Result<()> {
    let interfaces = repeat(40, |n| {
        let implemented = ["int8", "int16"].map(|other| format!("class I{n}<class P<!T, {other}>>"));
        format!(".class interface abstract I{}<T> implements {} {{}}", n + 1, implemented.join(", "))
    });
    let class = ".class interface abstract I0<T> {} .class C implements class I40<bool> {}";
    run_body(sandbox, &(interfaces + class), "ldc.i4.1 newarr C isinst class I0<bool>[] pop")?
        .prints(&["TypeLoadException", "more than 10,000 interfaces"])?;

    let nest = r#".method static void Nest<T>(int32) {
        ldarg.0 brfalse last ldarg.0 ldc.i4.1 sub call void Nest<class P<!!T, !!T>>(int32) ret
        last: ldc.i4.0 newarr !!T callvirt instance string object::ToString() pop ret }"#;
    for depth in [60, 3000] {
        run_body(sandbox, nest, &format!("ldc.i4 {depth} call void Nest<bool>(int32)"))?
            .prints(&["TypeLoadException", "its name would have more than 100,000 types"])?;
    }
    Ok(())
}

fn huge_methods(sandbox: &Sandbox) -> Result<()> {
    let large = ".class sealed sequential S extends [System.Runtime]System.ValueType { .size 100000000 }";
    let locals = format!(
        ".locals ({}) {}",
        ["valuetype S"; 50].join(", "),
        repeat(50, |n| format!("ldloca {n} call void Use(void*)"))
    );
    run_body(sandbox, &format!("{large} .method static void Use(void*) {{ ret }}"), &locals)?
        .prints(&["InvalidProgramException", "more than 1 GB"])?;

    let branches = repeat(5000, |n| format!("ldloc.0 brtrue next{n} next{n}:"));
    let deep =
        format!(".maxstack 2000 .locals (int32) {} {branches} {}", "ldc.i4.0 ".repeat(1000), "pop ".repeat(1000));
    run_body(sandbox, "", &deep)?.prints(&["InvalidProgramException", "too complex"])?;
    sandbox.run(&["verify", "big.dll"])?.exits(1)?.prints(&["too complex"])?;

    let widening = repeat(20_000, |n| format!("ldc.r4 1 again{n}: pop ldc.r8 1 ldloc.0 brtrue again{n} pop"));
    run_body(sandbox, "", &format!(".locals (int32) {widening}"))?
        .prints(&["InvalidProgramException", "too complex"])?;

    run_body(sandbox, "", &"ldc.i8 1 pop ".repeat(1_700_000))?
        .prints(&["BadImageFormatException", "more than 16 MB"])
        .map(drop)
}
