//! Checks each instruction that either tier writes for the class library against GNU binutils:
//!
//! - `objdump` knows it;
//! - `as`, limited to the processors that we ask for, makes the same bits of that text, with no warning;
//! - the assembler's tests have one of the same form, whose text they compare with what was meant.

use crate::{Options, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::runtime_command;
use cilica_jit_api::CompileError;
use cilica_jit_api::baseline_code::BaselineCode;
use cilica_jit_api::optimized_code::OptimizedCode;
use cilica_jit_api::recording::{self, Compilation, Request};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::process::Command;

const ARCHITECTURE: &str = "-march=armv8.1-a+rcpc";
const BREAKPOINT: u32 = 0xD420_0000;

pub fn run(options: &Options) -> Result<()> {
    toolchain::compiler()?;
    let temporary = tempfile::tempdir()?;
    let folder = temporary.path();
    let tested = disassemble(&tested_words(folder)?, folder)?;
    let tested: HashSet<String> = tested.iter().map(|text| form_of(text)).collect();

    let (words, methods): (Vec<u32>, Vec<String>) = emitted_words(&options.cilica()?, folder)?.into_iter().unzip();
    let texts = disassemble(&words, folder)?;
    let describe = |at: usize| format!("{:08x} `{}` in {}", words[at], texts[at], methods[at]);
    refuse("are no instructions", (0..words.len()).filter(|&at| texts[at].starts_with(".inst")).map(describe))?;
    let again = assemble(&texts, folder)?;
    refuse("assemble to other bits", (0..words.len()).filter(|&at| again.get(at) != words.get(at)).map(describe))?;
    let forms: BTreeMap<String, usize> = texts.iter().map(|text| form_of(text)).zip(0..).collect();
    let untested = forms.iter().filter(|(form, _)| !tested.contains(*form));
    refuse("have a form that no test has", untested.map(|(_, &at)| describe(at)))?;
    println!(
        "binutils agrees with all {} distinct words, and their {} forms are all tested.",
        words.len(),
        forms.len()
    );
    Ok(())
}

fn refuse(fault: &str, examples: impl Iterator<Item = String>) -> Result<()> {
    let examples: Vec<String> = examples.take(100).collect();
    ensure!(examples.is_empty(), "these {fault}:\n{}", examples.join("\n"));
    Ok(())
}

fn words_of(code: &[u8]) -> Vec<u32> {
    code.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

fn tested_words(folder: &Path) -> Result<Vec<u32>> {
    let (mut tests, file) = (toolchain::cargo(), folder.join("tested"));
    toolchain::succeed(
        tests.args(["test", "--quiet", "--package", "cilica-jit-arm64"]).env("CILICA_TESTED_CODE", &file),
    )?;
    Ok(words_of(&fs::read(file)?))
}

/// Each with a method that has it.
fn emitted_words(cilica: &Path, folder: &Path) -> Result<HashMap<u32, String>> {
    let (mut command, file) = (runtime_command(cilica), folder.join("recording"));
    toolchain::succeed(command.args(["jit", "record", "--target", "arm64", "--framework", "-o"]).arg(&file))?;
    let (mut words, mut count) = (HashMap::new(), 0);
    for compilation in recording::read_each(&fs::read(file)?)? {
        let compilation = compilation?;
        for word in instructions(&compilation).context("the recording is damaged")? {
            words.entry(word).or_insert_with(|| compilation.method_name.clone());
            count += 1;
        }
    }
    println!("The code has {count} instructions.");
    Ok(words)
}

/// Without the constants and jump tables that follow them.
fn instructions(compilation: &Compilation) -> Option<Vec<u32>> {
    Some(match compilation.request {
        Request::Baseline { .. } => {
            let code = compilation.output::<Result<BaselineCode, CompileError>>()?.unwrap_or_default();
            let mut words = words_of(&code.code);
            words.truncate(words.iter().rposition(|&word| word == BREAKPOINT).map_or(words.len(), |last| last + 1));
            words
        }
        Request::Optimized(_) => {
            let code = compilation.output::<Result<OptimizedCode, CompileError>>()?.unwrap_or_default();
            words_of(&code.code[..code.instruction_bytes as usize])
        }
    })
}

fn binutils(tool: &str, arguments: &[&str], folder: &Path) -> Result<String> {
    let program = format!("aarch64-linux-gnu-{tool}");
    let output = Command::new(&program).args(arguments).current_dir(folder).output();
    let output = output.with_context(|| format!("cannot start {program}: see docs/arm64.md"))?;
    ensure!(output.status.success(), "{program} failed:\n{:.3000}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// A text for each word, which does not depend on its place.
fn disassemble(words: &[u32], folder: &Path) -> Result<Vec<String>> {
    fs::write(folder.join("code"), words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())?;
    let listing = binutils("objdump", &["-Dz", "-b", "binary", "-m", "aarch64", "--no-show-raw-insn", "code"], folder)?;
    let lines = listing.lines().filter_map(|line| line.split_once(":\t")?.1.split("//").next());
    let relative = |(line, place): (&str, u64)| {
        let text = line.trim().replace('\t', " ");
        match text.rsplit_once(" 0x").map(|(start, target)| (start, u64::from_str_radix(target, 16))) {
            Some((start, Ok(target))) => format!("{start} .{:+}", target.wrapping_sub(place) as i64),
            _ => text,
        }
    };
    let texts: Vec<String> = lines.zip((0..).step_by(4)).map(relative).collect();
    ensure!(texts.len() == words.len(), "objdump lists {} of {} words", texts.len(), words.len());
    Ok(texts)
}

fn assemble(texts: &[String], folder: &Path) -> Result<Vec<u32>> {
    fs::write(folder.join("code.s"), texts.join("\n") + "\n")?;
    binutils("as", &[ARCHITECTURE, "--fatal-warnings", "-o", "code.o", "code.s"], folder)?;
    binutils("objcopy", &["-O", "binary", "code.o", "code"], folder)?;
    Ok(words_of(&fs::read(folder.join("code"))?))
}

/// The mnemonic and the kinds of its operands: `ldr w1, [sp, #8]` gives `ldr w x #`.
fn form_of(text: &str) -> String {
    let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
    let kind = |operand: &str| match operand.as_bytes() {
        b"sp" => "x".to_owned(),
        [first @ (b'#' | b'.'), ..] | [first @ (b'w' | b'x'), b'z', b'r'] => char::from(*first).into(),
        [b'v', ..] if let Some((_, arrangement)) = operand.split_once('.') => format!("v.{arrangement}"),
        _ => operand.trim_end_matches(|it: char| it.is_ascii_digit()).to_owned(),
    };
    let kinds = operands.split([',', ' ', '[', ']', '{', '}']).filter(|operand| !operand.is_empty()).map(kind);
    kinds.fold(mnemonic.to_owned(), |form, kind| format!("{form} {kind}"))
}
