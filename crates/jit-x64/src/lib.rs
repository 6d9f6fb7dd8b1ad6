//! The x86-64 macro assembler of both tiers. The target is x86-64-v3.
//!
//! Instructions are encoded by hand, since a table-driven encoder costs ten times as much per
//! instruction and must build its tables at start-up. The tests check every form against a decoder.
//! Operands come in Intel order, and no method changes the flags unless its instruction does.

#![forbid(unsafe_code)]

mod assembler;
mod encoding;
mod float;
mod integer;
mod listing;
mod operands;
mod sequences;
mod vector;

pub use assembler::{Assembled, Assembler, Label, Skip};
pub use cilica_abi::convention::Register;
pub use float::{Bitwise, FloatOp, Rounding};
pub use integer::{Alu, BitCount, Shift, Unary};
pub use listing::{Line, decode, disassemble, number_text, register_name};
pub use operands::{Flag, Mem, Precision, Rm, Width};
pub use sequences::{PAGE_SIZE, Test};
