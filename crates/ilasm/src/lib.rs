//! The assembler and the disassembler of ILAsm (ECMA-335 Partition II). What one writes, the other reads.

#![forbid(unsafe_code)]

mod asm;
mod keywords;
mod list;

pub use asm::{Assembled, Diagnostic, Source, assemble, decode_text};
pub use list::{Damage, MethodPattern, Options, Summary, disassemble, instructions, source_lines};
