//! Machine code as text, for listings and tests. The decoders are other projects', so they also check our encodings.

#![forbid(unsafe_code)]

mod arm64;
mod x64;

use std::fmt::Write;

use cilica_abi::convention::{Register, Target};
use cilica_abi::thread::{self, Helper, Stub};

/// One decoded instruction.
pub struct Line {
    pub offset: u32,
    /// A word of the thread's context is followed by its name, as a comment.
    pub text: String,
    /// The offset that it jumps to, or reads from.
    pub target: Option<u32>,
    pub is_breakpoint: bool,
}

/// As it appears in a line.
pub fn number_text(number: u32) -> String {
    if number < 10 { number.to_string() } else { format!("{number:#x}") }
}

pub fn decode(target: Target, code: &[u8]) -> Box<dyn Iterator<Item = Line> + '_> {
    match target {
        Target::X64 => Box::new(x64::decode(code)),
        Target::Arm64 => Box::new(arm64::decode(code)),
    }
}

/// A line for each instruction, with its offset.
pub fn disassemble(target: Target, code: &[u8]) -> String {
    decode(target, code).fold(String::new(), |mut listing, line| {
        let _ = writeln!(listing, "{:04x}  {}", line.offset, line.text);
        listing
    })
}

/// The whole register's name.
pub fn register_name(target: Target, register: Register) -> String {
    match target {
        Target::X64 => x64::register_name(register),
        Target::Arm64 => format!("{}{}", if register.is_float() { 'v' } else { 'x' }, register.number()),
    }
}

/// A place this far from the frame pointer, and so below it.
pub fn frame_place(target: Target, offset: i32) -> String {
    format!("{}-{:#x}", register_name(target, target.abi().frame), -offset)
}

/// Adds the name of what lies at this offset in the thread's context.
fn with_thread_word(text: String, offset: u32) -> String {
    const FIELDS: [(u32, &str); 8] = [
        (thread::POLL, "poll"),
        (thread::MODE, "mode"),
        (thread::EXIT, "exit record"),
        (thread::ALLOCATION_CURSOR, "allocation cursor"),
        (thread::ALLOCATION_LIMIT, "allocation limit"),
        (thread::YOUNG_START, "young start"),
        (thread::WATCHED_SIZE, "watched size"),
        (thread::YOUNG_SIZE, "young size"),
    ];
    let field = FIELDS.iter().find(|field| field.0 == offset).map(|field| field.1.to_owned());
    let name = field
        .or_else(|| Stub::ALL.iter().find(|stub| stub.offset() == offset).map(|stub| format!("{stub:?}")))
        .or_else(|| Helper::ALL.iter().find(|helper| helper.offset() == offset).map(|helper| format!("{helper:?}")));
    name.map(|name| format!("{text}  ; {name}")).unwrap_or(text)
}
