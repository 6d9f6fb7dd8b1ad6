//! The x86-64 macro assembler of both tiers. The target is x86-64-v3.
//!
//! Instructions are encoded by hand, since a table-driven encoder costs ten times as much per
//! instruction and must build its tables at start-up. The tests check every form against a decoder.
//! Operands come in Intel order, and no method changes the flags unless its instruction does.

#![forbid(unsafe_code)]

mod assembler;
mod encoding;
mod flag;
mod float;
mod integer;
mod macro_assembler;
mod sequences;
mod vector;

pub use assembler::Assembler;
pub use cilica_abi::convention::Register;
pub use cilica_jit_machine::{Label, MacroAssembler, Mem, Precision, Rm, Width};
pub use flag::Flag;
pub use float::{Bitwise, FloatOp, Rounding};
pub use integer::{Alu, BitCount, Shift, Unary};
pub use sequences::Test;
