//! x86-64, in Intel's syntax. The decoder builds its tables on first use.

use cilica_abi::convention::Register;
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, MemorySizeOptions, Mnemonic};

use crate::{Line, with_thread_word};

pub(crate) fn decode(code: &[u8]) -> impl Iterator<Item = Line> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_signed_immediate_operands(true);
    options.set_memory_size_options(MemorySizeOptions::Default);
    Decoder::with_ip(64, code, 0, DecoderOptions::NONE).into_iter().map(move |instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        if instruction.memory_base() == iced_x86::Register::R15 {
            text = with_thread_word(text, instruction.memory_displacement32());
        }
        let jump = (instruction.op0_kind() == iced_x86::OpKind::NearBranch64).then(|| instruction.near_branch64());
        let target =
            jump.or_else(|| instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address()));
        let is_breakpoint = instruction.mnemonic() == Mnemonic::Int3;
        Line { offset: instruction.ip32(), text, target: target.map(|target| target as u32), is_breakpoint }
    })
}

pub(crate) fn register_name(register: Register) -> String {
    match ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"].get(usize::from(register.0)) {
        Some(&name) => name.to_owned(),
        None => format!("{}{}", if register.is_float() { "xmm" } else { "r" }, register.number()),
    }
}
