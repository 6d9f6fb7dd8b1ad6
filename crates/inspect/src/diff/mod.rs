//! `cilica jit diff`: compares what two builds make of a recording.

pub mod outcomes;

use std::collections::BTreeMap;
use std::fmt::Write;

use cilica_jit_api::recording::{Compilation, Request};
use outcomes::Outcome;

use crate::output::{printable, with_commas};

const ROWS: usize = 10;

pub struct Comparison<'a> {
    pairs: Vec<Pair<'a>>,
}

struct Pair<'a> {
    compilation: &'a Compilation,
    base: &'a Outcome,
    new: &'a Outcome,
}

impl Pair<'_> {
    fn tier(&self) -> &'static str {
        if matches!(self.compilation.request, Request::Baseline { .. }) { "baseline" } else { "optimized" }
    }

    fn name(&self) -> String {
        format!("{} [{}]", printable(&self.compilation.method_name), self.tier())
    }

    /// If both builds gave code.
    fn sizes(&self) -> Option<[i64; 2]> {
        let size =
            |outcome: &Outcome| if let Outcome::Code { bytes, .. } = outcome { Some(bytes.len() as i64) } else { None };
        Some([size(self.base)?, size(self.new)?])
    }

    fn growth(&self) -> i64 {
        self.sizes().map_or(0, |[base, new]| new - base)
    }

    fn has_other_code(&self) -> bool {
        self.sizes().is_some() && self.base != self.new
    }

    /// Why it is counted apart.
    fn trouble(&self) -> Option<String> {
        Some(match (self.base, self.new) {
            (Outcome::Missing(question), _) => {
                format!("an answer to `{}` is missing for the base build", printable(question))
            }
            (_, Outcome::Missing(question)) => {
                format!("an answer to `{}` is missing for the new build", printable(question))
            }
            (Outcome::Declined, Outcome::Code { .. }) => "only the new build compiles it".into(),
            (Outcome::Code { .. }, Outcome::Declined) => "only the base build compiles it".into(),
            _ => return None,
        })
    }
}

impl<'a> Comparison<'a> {
    pub fn new(compilations: &'a [Compilation], base: &'a [Outcome], new: &'a [Outcome]) -> Self {
        let pairs = compilations.iter().zip(base).zip(new);
        Self { pairs: pairs.map(|((compilation, base), new)| Pair { compilation, base, new }).collect() }
    }

    pub fn summary(&self) -> String {
        let mut text = format!(
            "{:10}{:>9}{:>9}{:>9}{:>9}{:>13}{:>13}{:>9}\n",
            "", "methods", "differ", "smaller", "larger", "base bytes", "new bytes", "change"
        );
        for tier in ["baseline", "optimized"] {
            let pairs = || self.pairs.iter().filter(|pair| pair.tier() == tier && pair.sizes().is_some());
            let tests: [fn(&&Pair) -> bool; 4] =
                [|_| true, |pair| pair.has_other_code(), |pair| pair.growth() < 0, |pair| pair.growth() > 0];
            let counts = tests.map(|test| with_commas(pairs().filter(test).count() as u64));
            let [base, new] = [0, 1].map(|side| pairs().filter_map(Pair::sizes).map(|sizes| sizes[side]).sum::<i64>());
            let (change, [base, new]) = (percent(base, new), [base, new].map(|size| with_commas(size as u64)));
            let _ = writeln!(
                text,
                "{tier:10}{}{base:>13}{new:>13}{change:>9}",
                counts.map(|count| format!("{count:>9}")).concat()
            );
        }
        for (title, sign) in [("Grew most", 1), ("Shrank most", -1)] {
            let mut changed: Vec<_> = self.pairs.iter().filter(|pair| sign * pair.growth() > 0).collect();
            changed.sort_by_key(|pair| -sign * pair.growth());
            let rows = changed.iter().take(ROWS).filter_map(|pair| {
                let [base, new] = pair.sizes()?;
                Some(format!("{:+7} {:>8}  {}", new - base, percent(base, new), pair.name()))
            });
            section(&mut text, title, rows.collect());
        }
        let mut troubles: BTreeMap<String, Vec<&Pair>> = BTreeMap::new();
        for pair in &self.pairs {
            pair.trouble().into_iter().for_each(|trouble| troubles.entry(trouble).or_default().push(pair));
        }
        for (trouble, pairs) in troubles {
            let title = format!("{} not counted above: {trouble}", with_commas(pairs.len() as u64));
            section(&mut text, &title, pairs.iter().take(ROWS).map(|pair| pair.name()).collect());
        }
        text
    }

    /// A unified diff for each method whose code differs and whose name passes.
    pub fn listings(&self, is_chosen: impl Fn(&str) -> bool) -> String {
        let chosen = self.pairs.iter().filter(|pair| pair.has_other_code() && is_chosen(&pair.compilation.method_name));
        let diff = |pair: &Pair| {
            let [base, new] = [pair.base, pair.new].map(listing);
            let [base_name, new_name] = ["base", "new"].map(|side| format!("{side} {}", pair.name()));
            format!("\n{}", similar::TextDiff::from_lines(&base, &new).unified_diff().header(&base_name, &new_name))
        };
        chosen.map(diff).collect()
    }
}

fn percent(base: i64, new: i64) -> String {
    format!("{:+.2}%", 100.0 * (new - base) as f64 / base.max(1) as f64)
}

fn section(text: &mut String, title: &str, rows: Vec<String>) {
    if !rows.is_empty() {
        let _ = writeln!(text, "\n{title}\n  {}", rows.join("\n  "));
    }
}

/// Without offsets, so that one instruction more changes one line. The targets of jumps are marked.
fn listing(outcome: &Outcome) -> String {
    let Outcome::Code { target, bytes, instruction_bytes } = outcome else { return String::new() };
    let (instructions, data) = bytes.split_at(bytes.len().min(*instruction_bytes));
    let lines: Vec<_> = cilica_jit_listing::decode(*target, instructions).collect();
    let mut targets: Vec<_> = lines.iter().filter_map(|line| line.target).collect();
    targets.sort_unstable();
    targets.dedup();
    let mut text = String::new();
    for line in lines {
        if let Ok(number) = targets.binary_search(&line.offset) {
            let _ = writeln!(text, "L{number}:");
        }
        let _ = match line.target.and_then(|target| Some((target, targets.binary_search(&target).ok()?))) {
            Some((target, number)) => {
                let name = target
                    .checked_sub(instructions.len() as u32)
                    .map_or(format!("L{number}"), |at| format!("data+{at}"));
                writeln!(
                    text,
                    "    {}",
                    line.text.replace(" short ", " ").replacen(&cilica_jit_listing::number_text(target), &name, 1)
                )
            }
            None => writeln!(text, "    {}", line.text),
        };
    }
    for row in data.chunks(16) {
        let _ =
            writeln!(text, "    data {}", row.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" "));
    }
    text
}
