//! Does to the class library's LINQ what an obfuscator would, by editing its listing.

use crate::sandbox::{Run, Sandbox};
use anyhow::{Context, Result};
use cilica_harness::{Build, Compiler, Program, runtime_command};
use cilica_metadata::{Flow, Opcode};
use std::collections::{BTreeSet, HashMap};

crate::cases![an_obfuscated_library_runs_and_round_trips];

fn an_obfuscated_library_runs_and_round_trips(sandbox: &Sandbox) -> Result<()> {
    let list = |file: &str| Ok::<_, anyhow::Error>(sandbox.run(&["disasm", "--no-pdb", file])?.exits(0)?.stdout);
    let assemble = |name: &str, text: &str| {
        sandbox.write(name, text)?;
        sandbox.run(&["asm", name])?.exits(0).map(drop)
    };
    let original = list(&cilica_host::Framework::find()?.directory.join("System.Linq.dll").to_string_lossy())?;
    let tangled = flatten(&rename(&original)).replace(".assembly System.Linq\n", ".assembly Tangled\n");
    anyhow::ensure!(tangled.matches("DISPATCH:").count() > 500 && !tangled.contains("::_source"));
    assemble("Tangled.il", &tangled)?;
    let listing = list("Tangled.dll")?;
    assemble("Tangled.il", &listing)?;
    anyhow::ensure!(list("Tangled.dll")? == listing, "the listing changed");

    let compiler = Compiler::find()?;
    let program = Program::tests()?.into_iter().find(|it| it.name == "everyday/linq_queries").context("no program")?;
    let client = list(&compiler.compile(&program.source, Build::Release)?.to_string_lossy())?;
    assemble("client.il", &flatten(&client).replace("[System.Linq]", "[Tangled]"))?;
    let expected = String::from_utf8(program.expected()?.stdout)?;
    Run::of(runtime_command(&compiler.sdk.dotnet()).arg(sandbox.path("client.dll")))?.exits(0)?.prints(&[&expected])?;
    for tiered in ["1", "0"] {
        Run::of(sandbox.command(&["client.dll"]).env("DOTNET_TieredCompilation", tiered))?
            .exits(0)?
            .prints(&[&expected])?;
    }
    Ok(())
}

/// Gives the hidden fields and nested types names of spaces and punctuation.
fn rename(listing: &str) -> String {
    let is_hidden =
        |line: &&str| [".field private ", ".class nested private "].iter().any(|it| line.trim_start().starts_with(it));
    let mut names = BTreeSet::new();
    for line in listing.lines().filter(is_hidden) {
        let is_class = line.contains(".class");
        names.extend(
            words(line)
                .into_iter()
                .filter(|word| if is_class { word.contains("Iterator`") } else { word.starts_with('_') })
                .take(1),
        );
    }
    let new_names: HashMap<_, _> =
        names.into_iter().zip(0..).map(|(name, n)| (name, format!("'\u{200B} ;{{\\'{n:b}'"))).collect();
    words(listing).into_iter().map(|word| new_names.get(word).map_or(word, String::as_str)).collect()
}

/// The text in pieces: each name, string or other character.
fn words(mut text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while let Some(first) = text.chars().next() {
        let is_name = |it: char| it.is_alphanumeric() || "_`.".contains(it);
        let length = match first {
            '/' if text.starts_with("//") => text.find('\n').unwrap_or(text.len()),
            '\'' | '"' => {
                let mut is_escaped = true;
                let closes = |it| {
                    let was_escaped = is_escaped;
                    is_escaped = !was_escaped && it == '\\';
                    !was_escaped && it == first
                };
                text.find(closes).map_or(text.len(), |end| end + 1)
            }
            _ if is_name(first) => text.find(|it| !is_name(it)).unwrap_or(text.len()),
            _ => first.len_utf8(),
        };
        pieces.push(&text[..length]);
        text = &text[length..];
    }
    pieces
}

/// In each method without handlers, reverses the blocks and sends control between them through one `switch`.
fn flatten(listing: &str) -> String {
    let mut result = String::new();
    for method in listing.split_inclusive("} // end of method") {
        let (Some(start), Some(end)) =
            (method.find("IL_0000:"), method.rfind('}').filter(|_| !method.contains(".try ")))
        else {
            result += method;
            continue;
        };
        result += &[&method[..start], &flatten_code(&method[start..end]), &method[end..]].concat();
    }
    result
}

fn flatten_code(code: &str) -> String {
    let (mut depths, mut depth, mut ends_block) = (HashMap::new(), 0, true);
    let mut blocks: Vec<(&str, String)> = Vec::new();
    for (label, instruction) in code.lines().filter_map(|line| line.trim().split_once(": ")) {
        let (name, operand) = instruction.split_once(' ').unwrap_or((instruction, ""));
        let opcode = Opcode::from_name(name).expect("a listed opcode");
        depth = depths.get(label).copied().unwrap_or(depth);
        if depth == 0 && (ends_block || depths.contains_key(label)) {
            blocks.push((label, String::new()));
        }
        depth += stack_effect(name, operand);
        ends_block = matches!(opcode.flow(), Flow::Branch | Flow::Conditional);
        let (mut name, mut operand) = (name, operand.to_owned());
        if ends_block {
            let (_, own) = instruction.split_once(' ').unwrap_or_default();
            depths.extend(words(own).into_iter().filter(|word| word.starts_with("IL_")).map(|target| (target, depth)));
            name = name.trim_end_matches(".s");
            operand = if depth == 0 { operand.replace("IL_", "TO_") } else { operand };
        }
        depth = if opcode.falls_through() { depth } else { 0 };
        blocks.last_mut().expect("the first block").1 += &format!("{label}: {name} {operand}\n");
    }
    let labels: Vec<&str> = blocks.iter().map(|block| block.0).collect();
    let mut text = format!(
        ".maxstack 64 .locals init (int32 state)\nDISPATCH: ldloc state switch ({}) ldnull throw\n",
        labels.join(", ")
    );
    for (index, (label, block)) in blocks.iter().enumerate().rev() {
        text += &format!("{block}ldc.i4 {} stloc state br DISPATCH\n", index + 1);
        text += &format!("{}: ldc.i4 {index} stloc state br DISPATCH\n", label.replace("IL_", "TO_"));
    }
    // A loop's head that nothing jumps forward to starts no block.
    let others: BTreeSet<_> =
        words(code).into_iter().filter(|word| word.starts_with("IL_") && !labels.contains(word)).collect();
    let needed: String = others
        .iter()
        .map(|label| (label.replace("IL_", "TO_"), label))
        .filter(|(to, _)| text.contains(to))
        .map(|(to, label)| format!("{to}: br {label}\n"))
        .collect();
    text + &needed
}

fn stack_effect(name: &str, operand: &str) -> i32 {
    let mut parts = name.split('.');
    match parts.next().unwrap_or(name) {
        "call" | "callvirt" | "newobj" => {
            let (mut open, mut count, mut pieces) = (0, 0, words(operand));
            pieces.retain(|piece| *piece != " ");
            for piece in pieces.iter().rev() {
                open += i32::from(")>]".contains(piece)) - i32::from("(<[".contains(piece));
                count += i32::from(open == 1 && *piece == ",");
                if open == 0 {
                    break;
                }
            }
            let (parameters, has_this) = (if operand.ends_with("()") { 0 } else { count + 1 }, pieces[0] == "instance");
            let is_void =
                pieces[usize::from(has_this)..].starts_with(&["void"]) && pieces[usize::from(has_this) + 1] != "*";
            if name == "newobj" { 1 - parameters } else { i32::from(!is_void) - parameters - i32::from(has_this) }
        }
        "ldarg" | "ldarga" | "ldloc" | "ldloca" | "ldc" | "ldnull" | "ldstr" | "ldsfld" | "ldsflda" | "ldtoken"
        | "ldftn" | "dup" | "sizeof" => 1,
        "stloc" | "starg" | "stsfld" | "pop" | "brtrue" | "brfalse" | "switch" | "initobj" | "ldelem" | "ldelema"
        | "add" | "sub" | "mul" | "div" | "rem" | "and" | "or" | "xor" | "shl" | "shr" | "ceq" | "clt" | "cgt" => -1,
        "beq" | "bne" | "blt" | "ble" | "bgt" | "bge" | "stfld" | "stind" | "stobj" | "cpobj" => -2,
        "stelem" | "cpblk" | "initblk" => -3,
        _ => 0,
    }
}
