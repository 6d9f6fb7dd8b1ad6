//! Times `disasm`, `verify` and `asm`, beside Mono's tools where those are installed.

use crate::{Options, toolchain};
use anyhow::{Result, ensure};
use cilica_host::Framework;
use std::ffi::OsStr;
use std::fmt::Write;
use std::process::Command;
use std::time::Duration;

const METHODS: usize = 20_000;
const METHODS_PER_CLASS: usize = 100;

pub fn run(options: &Options) -> Result<()> {
    toolchain::compiler()?;
    let (cilica, folder) = (std::path::absolute(options.cilica()?)?, tempfile::tempdir()?);
    let corelib = Framework::find()?.directory.join("System.Private.CoreLib.dll");
    let (corelib, listing) = (corelib.as_os_str(), OsStr::new("generated.il"));
    std::fs::write(folder.path().join(listing), generated_listing()?)?;
    let best = |program: &OsStr, arguments: &[&OsStr]| -> Result<Duration> {
        let mut best = Duration::MAX;
        for _ in 0..options.runs_or(3) {
            let mut command = Command::new(program);
            let outcome =
                cilica_harness::run(command.args(arguments).current_dir(folder.path()), Duration::from_secs(600))?;
            ensure!(outcome.exit_code == Some(0), "{} failed: {:.300}", program.display(), outcome.stderr);
            best = best.min(outcome.elapsed);
        }
        Ok(best)
    };
    let verify = best(cilica.as_os_str(), &["verify".as_ref(), "--invalid-only".as_ref(), corelib])?;
    println!("verify  {verify:.2?}");
    for (command, input, peer, flags) in
        [("disasm", corelib, "monodis", &[][..]), ("asm", listing, "ilasm", &["/dll".as_ref()])]
    {
        let ours = best(cilica.as_os_str(), &[command.as_ref(), input])?;
        match best(peer.as_ref(), &[flags, &[input]].concat()) {
            Ok(theirs) => {
                println!("{command:<7} {ours:.2?}, {peer} {theirs:.2?}: {:.1}x", theirs.div_duration_f64(ours))
            }
            Err(error) => println!("{command:<7} {ours:.2?} ({error})"),
        }
    }
    Ok(())
}

/// Each method has locals, a loop, a string, a field and two calls.
fn generated_listing() -> Result<String> {
    let mut text = ".assembly extern mscorlib { }\n.assembly generated { }\n".to_owned();
    for class in 0..METHODS / METHODS_PER_CLASS {
        writeln!(text, ".class public C{class} extends [mscorlib]System.Object {{\n.field public static int32 total")?;
        for method in 0..METHODS_PER_CLASS {
            let (other, next) = (class / 2, (method + 1) % METHODS_PER_CLASS);
            writeln!(
                text,
                ".method public static int32 M{method}(int32 count) cil managed {{
                  .maxstack 4
                  .locals init (int32 sum)
                  AGAIN: ldloc sum
                  ldarg count
                  call int32 C{other}::M{next}(int32)
                  add
                  dup
                  stloc.0
                  ldsfld int32 C{class}::total
                  blt.s AGAIN
                  ldstr \"method {class}.{method}\"
                  call void [mscorlib]System.Console::WriteLine(string)
                  ldloc.0
                  ret
                }}"
            )?;
        }
        text += "}\n";
    }
    Ok(text)
}
