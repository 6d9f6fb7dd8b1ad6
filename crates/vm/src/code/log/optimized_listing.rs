//! Optimized code as text, with the source and the roots of each safepoint.

use std::fmt::Write;

use cilica_jit_api::optimized_code::{Location, OptimizedCode, Safepoint};
use cilica_jit_listing::{decode, frame_place, register_name};

pub(super) fn listing(code: &OptimizedCode) -> String {
    let (instructions, data) = code.code.split_at(code.instruction_bytes as usize);
    let mut text = String::new();
    let mut safepoints = code.safepoints.iter().peekable();
    let mut lines = decode(code.target, instructions).peekable();
    while let Some(line) = lines.next() {
        let _ = writeln!(text, "{:04x}    {}", line.offset, line.text);
        let end = lines.peek().map_or(code.instruction_bytes, |next| next.offset);
        while let Some(safepoint) = safepoints.next_if(|safepoint| safepoint.offset <= end) {
            let _ = writeln!(text, "            ; {}", describe(code, safepoint));
        }
    }
    for (row, offset) in data.chunks(16).zip((code.instruction_bytes..).step_by(16)) {
        let bytes: Vec<_> = row.iter().map(|byte| format!("{byte:02x}")).collect();
        let _ = writeln!(text, "{offset:04x}    data {}", bytes.join(" "));
    }
    text
}

fn describe(code: &OptimizedCode, safepoint: &Safepoint) -> String {
    let site = |index: u32| &code.sites[index as usize];
    let chain = std::iter::successors(Some(site(safepoint.site)), |inner| inner.caller.map(site));
    let places = chain.map(|site| {
        let place = format!("{} IL_{:04x}", site.op, site.origin.il_offset);
        let method = crate::ids::method(site.method);
        if site.caller.is_some() { format!("{}:{} {place}", method.owner().name(), method.name()) } else { place }
    });
    let mut text = places.collect::<Vec<_>>().join(" < ");
    if let Some(guess) = safepoint.guess {
        let _ = write!(text, ", guard {guess:?}");
    }
    for (location, kind) in code.roots_at(safepoint) {
        let _ = match *location {
            Location::Register(register) => write!(text, ", {kind:?} {}", register_name(code.target, register)),
            Location::Frame(offset) => write!(text, ", {kind:?} [{}]", frame_place(code.target, offset)),
        };
    }
    text
}
