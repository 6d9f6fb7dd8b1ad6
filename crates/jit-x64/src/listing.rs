//! Machine code as text, for listings and tests. The decoder builds its tables on first use.

use std::fmt::Write;

use cilica_abi::thread::{self, Helper, Stub};
use iced_x86::{Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, MemorySizeOptions};

/// One decoded instruction.
pub struct Line {
    pub offset: u32,
    /// Intel syntax. A word of the thread's context is followed by its name, as a comment.
    pub text: String,
    /// The offset that it jumps to, or reads from.
    pub target: Option<u32>,
}

/// As it appears in a line.
pub fn number_text(number: u32) -> String {
    if number < 10 { number.to_string() } else { format!("{number:#x}") }
}

/// Decodes instructions that start at `offset` in their method.
pub fn decode(code: &[u8], offset: u32) -> impl Iterator<Item = Line> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_signed_immediate_operands(true);
    options.set_memory_size_options(MemorySizeOptions::Default);
    Decoder::with_ip(64, code, offset.into(), DecoderOptions::NONE).into_iter().map(move |instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        if let Some(name) = thread_word(&instruction) {
            text = format!("{text}  ; {name}");
        }
        let jump = (instruction.op0_kind() == iced_x86::OpKind::NearBranch64).then(|| instruction.near_branch64());
        let target =
            jump.or_else(|| instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address()));
        Line { offset: instruction.ip32(), text, target: target.map(|target| target as u32) }
    })
}

/// A line for each instruction, with its offset.
pub fn disassemble(code: &[u8]) -> String {
    decode(code, 0).fold(String::new(), |mut listing, line| {
        let _ = writeln!(listing, "{:04x}  {}", line.offset, line.text);
        listing
    })
}

/// The whole register's name.
pub fn register_name(register: crate::Register) -> String {
    match ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"].get(usize::from(register.0)) {
        Some(&name) => name.to_owned(),
        None => format!("{}{}", if register.is_float() { "xmm" } else { "r" }, register.number()),
    }
}

fn thread_word(instruction: &Instruction) -> Option<String> {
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
    if instruction.memory_base() != iced_x86::Register::R15 {
        return None;
    }
    let offset = instruction.memory_displacement32();
    let field = FIELDS.iter().find(|field| field.0 == offset).map(|field| field.1.to_owned());
    field
        .or_else(|| Stub::ALL.iter().find(|stub| stub.offset() == offset).map(|stub| format!("{stub:?}")))
        .or_else(|| Helper::ALL.iter().find(|helper| helper.offset() == offset).map(|helper| format!("{helper:?}")))
}
