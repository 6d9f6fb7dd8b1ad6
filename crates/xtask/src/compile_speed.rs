//! Times the optimizer beside the stock one, and both compilers on methods of growing size.

use crate::measure::TIME_LIMIT;
use crate::{Options, startup, toolchain};
use anyhow::{Context, Result, ensure};
use cilica_harness::{Build, Mode, repository};
use std::fmt::Write;

const SIZES: [usize; 2] = [100, 1000];
const VARIABLES: usize = 12;

/// What a method repeats. Each `$` is some variable, and `#` is the repetition's number.
const SHAPES: [(&str, &str); 14] = [
    ("arithmetic", "$ += a[$ & 7] * $; a[$ & 7] = $ ^ #;"),
    ("branches", "if ($ > $ + #) $ += Opaque($); else $ ^= $;"),
    ("calls", "$ = Opaque($) + Inlined($, a);"),
    ("locals", "int x# = Opaque($); $ += x#; if (k > #) Touch(ref x#);"),
    ("cases", "case #: $ += Opaque($ ^ #); break;"),
    ("loops", "for (int i = 0; i < k; i++) { $ += a[i] * $; a[i] ^= $; }"),
    ("objects", "{ var p = new Pair { X = $, Y = $ }; $ += p.X > # ? Keep(p) : p.Y; }"),
    ("try", "try { $ += Opaque(a[$ & 7]); } catch (ArgumentException) { $++; } finally { $--; }"),
    ("foreach", "foreach (int x in list) $ += x;"),
    ("filters", "try { $ += Opaque($); } catch (Exception) when ($ > #) { $++; }"),
    ("spans", "{ Span<int> x# = a.AsSpan(# & 3); if (x#.Length > 2) $ += x#[2]; }"),
    ("exits", "if (a[$ & 7] == #) return Opaque($);"),
    ("chain", "if (k == #) $ = Opaque($); else"),
    ("constants", "d = d * #.5 + $; s = d > $ ? \"#\" : s;"),
];

const PRELUDE: &str =
    "using System; using System.Collections.Generic; using System.Runtime; using System.Runtime.CompilerServices;
class Pair { public int X, Y; }
static class Program {
static object kept;
[MethodImpl(MethodImplOptions.NoInlining)] static int Opaque(int x) => x;
[MethodImpl(MethodImplOptions.NoInlining)] static void Touch(ref int x) => x++;
[MethodImpl(MethodImplOptions.NoInlining)] static int Keep(Pair p) { kept = p; return 1; }
static int Inlined(int x, int[] a) => x > a.Length ? x * 3 : a[0];
static void Main(string[] args) {
    foreach (string name in args) {
        var method = typeof(Program).GetMethod(name);
        TimeSpan before = JitInfo.GetCompilationTime();
        RuntimeHelpers.PrepareMethod(method.MethodHandle);
        Console.WriteLine((JitInfo.GetCompilationTime() - before).Ticks);
    }
}
";

pub fn run(options: &Options) -> Result<()> {
    let (compiler, cilica, runs) = (toolchain::compiler()?, options.cilica()?, options.runs_or(5));
    startup::optimizer_speed(&compiler, &cilica, runs)?;

    let folder = repository().join("target/compile-speed");
    let (source, assembly) = (folder.join("shapes.cs"), folder.join("shapes.dll"));
    std::fs::create_dir_all(&folder)?;
    std::fs::write(&source, program()?)?;
    compiler.compile_to(&source, Build::Release, &[], &assembly)?;
    println!("Milliseconds for a method of {} and of {} repetitions, best of {runs}", SIZES[0], SIZES[1]);
    println!("  {:10}{:>24}{:>24}", "", "baseline", "optimizer");
    for (shape, _) in SHAPES {
        print!("  {shape:10}");
        for mode in [Mode::BASELINE, Mode::OPTIMIZER] {
            let mut command = mode.command(&cilica);
            // The method of one repetition loads the types and the callees.
            command.arg(&assembly).args([1, SIZES[0], SIZES[1]].map(|size| format!("{shape}{size}")));
            let mut best = [f64::MAX; 2];
            for _ in 0..runs {
                let outcome = cilica_harness::run(&mut command, TIME_LIMIT)?;
                ensure!(outcome.exit_code == Some(0), "{shape} failed: {}", outcome.stderr);
                for (best, line) in best.iter_mut().zip(outcome.stdout_text().lines().skip(1)) {
                    *best = best.min(line.parse::<f64>().context("expected ticks")? / 1e4);
                }
            }
            print!("{:9.2}{:8.1}{:6.1}x", best[0], best[1], best[1] / best[0]);
        }
        println!();
    }
    Ok(())
}

fn program() -> Result<String> {
    let (mut text, mut random) = (PRELUDE.to_owned(), fastrand::Rng::with_seed(1));
    let variables: Vec<_> = (0..VARIABLES).map(|number| format!("v{number}")).collect();
    for ((shape, piece), size) in SHAPES.into_iter().flat_map(|shape| [1, SIZES[0], SIZES[1]].map(|size| (shape, size)))
    {
        writeln!(text, "public static object {shape}{size}(int[] a, int k, List<int> list, double d, string s) {{")?;
        writeln!(text, "int {} = Opaque(k);", variables.join(" = Opaque(k), "))?;
        text += if piece.starts_with("case") { "switch (k) {\n" } else { "{\n" };
        for number in 0..size {
            let mut line = piece.replace('#', &number.to_string());
            while line.contains('$') {
                line = line.replacen('$', &variables[random.usize(..VARIABLES)], 1);
            }
            writeln!(text, "{line}")?;
        }
        writeln!(text, ";}}\nreturn {} > d ? s : null; }}", variables.join(" + "))?;
    }
    Ok(text + "}\n")
}
