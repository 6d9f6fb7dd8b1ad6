//! Turns what a compiler made into a [`Version`].

use cilica_jit_api::baseline_code::BaselineCode;
use cilica_jit_api::optimized_code::{OptimizedCode, Site};
use cilica_jit_api::remarks::{self, Decision};
use cilica_jit_listing::decode;
use cilica_vm::Runtime;

use super::report::{CodeLine, Place, Remark, Version};

pub fn of_baseline(code: &BaselineCode, body: usize, lists_code: bool) -> Version {
    let mut version = Version { title: "Baseline".into(), places: Vec::new(), remarks: Vec::new(), code: Vec::new() };
    if lists_code {
        version.places = code.il_offsets.iter().map(|&offset| Place { body, offset, caller: None }).collect();
        for line in decode(code.target, &code.code) {
            // Jump tables follow the breakpoint that ends the instructions.
            let is_last = line.is_breakpoint && code.op_starts.last().is_none_or(|&last| last < line.offset);
            let place = code.op_before(line.offset + 1).map(|op| op.0);
            version.code.push(CodeLine { offset: line.offset, text: line.text, place });
            if is_last {
                break;
            }
        }
    }
    version
}

/// `places` has one for each of the code's sites.
pub fn of_optimized(
    runtime: &Runtime,
    code: &OptimizedCode,
    title: String,
    places: Vec<Place>,
    lists_code: bool,
) -> Version {
    let path = |remark: &remarks::Remark| {
        let mut path: Vec<_> = chain(code, remark.site).map(|site| (site.origin.il_offset, site.op.0)).collect();
        path.reverse();
        path
    };
    // Two targets of one call are inlined at the same place, and what is in each stays together after it.
    let callees = |remark: &remarks::Remark| {
        let own = remark.subject.filter(|_| remark.decision == Decision::Inlined).and_then(|symbol| match symbol {
            cilica_jit_api::Symbol::Method(method) => Some(method.0),
            _ => None,
        });
        let mut callees: Vec<_> =
            [own].into_iter().chain(chain(code, remark.site).map(|site| Some(site.method.0))).collect();
        callees.pop();
        callees.into_iter().rev()
    };
    let mut sorted: Vec<_> = code
        .remarks
        .iter()
        .map(|remark| (path(remark).into_iter().zip(callees(remark)).collect::<Vec<_>>(), remark))
        .collect();
    sorted.sort_by(|a, b| a.0.cmp(&b.0));
    let mut remarks = Vec::new();
    for alike in sorted.chunk_by(|a, b| a.0 == b.0) {
        // Copies of an operation each have their own site.
        let (start, place) = (remarks.len(), alike[0].1.site);
        for (path, remark) in alike {
            let (verdict, is_gain) = verdict(remark.decision);
            let remark = Remark { place, depth: path.len() - 1, verdict, is_gain, text: text(runtime, remark) };
            if !remarks[start..].contains(&remark) {
                remarks.push(remark);
            }
        }
    }
    let instructions = &code.code[..if lists_code { code.instruction_bytes as usize } else { 0 }];
    let lines = decode(code.target, instructions).map(|line| {
        let source = code.sources[..code.sources.partition_point(|source| source.offset <= line.offset)].last();
        CodeLine { offset: line.offset, text: line.text, place: source.map(|source| source.site) }
    });
    Version { title, places, remarks, code: lines.collect() }
}

/// Innermost first.
fn chain(code: &OptimizedCode, site: u32) -> impl Iterator<Item = &Site> {
    std::iter::successors(Some(&code.sites[site as usize]), |site| Some(&code.sites[site.caller? as usize]))
}

fn text(runtime: &Runtime, remark: &remarks::Remark) -> String {
    match remark.subject {
        Some(subject) => format!("{}: {}", runtime.symbol_name(subject), remark.reason),
        None => remark.reason.clone(),
    }
}

pub const fn verdict(decision: Decision) -> (&'static str, Option<bool>) {
    match decision {
        Decision::Inlined => ("inlined", Some(true)),
        Decision::NotInlined => ("not inlined", Some(false)),
        Decision::CheckRemoved => ("check removed", Some(true)),
        Decision::CheckKept => ("check kept", Some(false)),
        Decision::AllocationRemoved => ("not allocated", Some(true)),
        Decision::AllocationKept => ("allocated", Some(false)),
        Decision::Unrolled => ("unrolled", Some(true)),
        Decision::Vectorized => ("vectorized", Some(true)),
        Decision::NotVectorized => ("not vectorized", Some(false)),
        Decision::Guessed => ("guesses", None),
    }
}
