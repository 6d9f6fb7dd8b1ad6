//! The layout of a method's profile: 32-bit words that instrumented baseline code updates without
//! locks. Word 0 counts calls; each site's words follow in the order of the operations.

use crate::slot_ir::{Body, Callee, Op};

pub const CALL_COUNT_WORD: u32 = 0;
pub const FIRST_SITE_WORD: u32 = 1;

/// A value profile is this many (value, count) pairs, taken by the first values seen, then a count
/// of all other values. Zero is never recorded as a value; it counts among the others,
/// as does an address that a word cannot hold. Types and cells lie low in memory while there is room.
pub const VALUE_ENTRIES: u32 = 4;
pub const VALUE_WORDS: u32 = 2 * VALUE_ENTRIES + 1;

/// How many words an operation's site takes.
///
/// - `Branch`: taken, then not taken. `Switch`: each target, then the default.
/// - Virtual and dispatched calls, and casts of an object that is not null: a value profile of its
///   type handle. Indirect calls: one of the cell.
pub const fn site_words(op: &Op) -> u32 {
    match op {
        Op::Branch { .. } => 2,
        Op::Switch { targets, .. } => targets.len + 1,
        Op::Cast { .. }
        | Op::Call { callee: Callee::Virtual { .. } | Callee::Dispatch(_) | Callee::Indirect(_), .. } => VALUE_WORDS,
        _ => 0,
    }
}

/// The first word of each operation's site.
pub fn site_starts(body: &Body) -> impl Iterator<Item = u32> {
    body.ops.iter().scan(FIRST_SITE_WORD, |next, op| Some(std::mem::replace(next, *next + site_words(op))))
}
