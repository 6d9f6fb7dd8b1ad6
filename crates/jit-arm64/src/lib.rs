//! The arm64 macro assembler of both tiers. The target is Armv8.1 with `ldapr`.
//!
//! Any constant and any [`Mem`](cilica_jit_machine::Mem) is a valid operand. What one instruction cannot hold is made in
//! `x16` if it is an address and in `x17` otherwise, so neither may be an operand. Operands come destination first.

#![forbid(unsafe_code)]

mod assembler;
mod flag;
mod float;
mod integer;
mod macro_assembler;
mod memory;
mod vector;

pub use assembler::Assembler;
use cilica_abi::convention::Register;
use cilica_abi::convention::arm64::x;
use cilica_jit_machine::Width;
pub use flag::{Code, Flag};
pub use integer::{Operand, Shift};
pub use memory::Atomic;

const ADDRESS: Register = x(16);
const VALUE: Register = x(17);
/// Where an instruction does not take this number as the stack pointer.
const ZERO: Register = x(31);

// The fields of an instruction, by the letters that the architecture gives them.

const fn d(register: Register) -> u32 {
    register.number() as u32
}

const fn n(register: Register) -> u32 {
    d(register) << 5
}

const fn a(register: Register) -> u32 {
    d(register) << 10
}

const fn m(register: Register) -> u32 {
    d(register) << 16
}

const fn sf(width: Width) -> u32 {
    (matches!(width, Width::W64) as u32) << 31
}
