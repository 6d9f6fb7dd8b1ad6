//! Baseline code as text, under the operations that it came from.

use std::fmt::Write;

use cilica_jit_api::Symbol;
use cilica_jit_api::baseline_code::BaselineCode;
use cilica_jit_api::slot_ir::{Body, Callee, Op, SymbolIndex};
use cilica_jit_listing::{decode, frame_place};

pub fn listing(body: &Body, code: &BaselineCode, describe: &dyn Fn(Symbol) -> String) -> String {
    let mut text = format!("; frame of {} bytes\n", code.frame_size);
    for (index, (info, slot)) in body.slots.iter().zip(&code.slots).enumerate() {
        let exposed = if info.exposed { ", exposed" } else { "" };
        let _ = writeln!(text, "; s{index}: {} at {}{exposed}", info.ty, frame_place(body.target, slot.offset));
    }
    let mut ops = code.op_starts.iter().zip(&body.ops).enumerate().peekable();
    // Jump tables follow the last instruction, which is a breakpoint.
    let tables: u32 =
        body.ops.iter().map(|op| if let Op::Switch { targets, .. } = op { 4 * targets.len } else { 0 }).sum();
    for line in decode(body.target, &code.code[..code.code.len() - tables as usize]) {
        while let Some((index, (_, op))) = ops.next_if(|(_, (start, _))| **start <= line.offset) {
            let name = symbol_of(op).map(|symbol| format!("  ({})", describe(body.symbols[symbol.index()])));
            let il_offset = body.origins[index].il_offset;
            let _ = writeln!(text, "; @{index} IL_{il_offset:04x}: {}{}", body.op_text(op), name.unwrap_or_default());
        }
        let _ = writeln!(text, "{:04x}    {}", line.offset, line.text);
    }
    text
}

fn symbol_of(op: &Op) -> Option<SymbolIndex> {
    match *op {
        Op::Link { symbol, .. } | Op::InitializeClass { symbol } => Some(symbol),
        Op::NewObject { ty, .. } | Op::NewArray { ty, .. } | Op::Cast { ty, .. } | Op::CheckUnbox { ty, .. } => {
            Some(ty)
        }
        Op::Call { callee, .. } | Op::TailCall { callee, .. } => match callee {
            Callee::Direct(method) | Callee::Dispatch(method) | Callee::Virtual { method, .. } => Some(method),
            Callee::Indirect(_) | Callee::Helper(_) | Callee::Native { .. } => None,
        },
        _ => None,
    }
}
