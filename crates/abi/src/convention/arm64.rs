//! arm64, under AAPCS64.
//!
//! `x16` and `x17` are the assembler's, for what one instruction cannot hold, and `x18` is the platform's.

use super::{Abi, Register, Target};

pub const fn x(number: u8) -> Register {
    Register::integer(number)
}

pub const CELL: Register = x(14);
pub const SCRATCH: Register = x(15);
pub const THREAD: Register = x(28);
pub const FRAME: Register = x(29);
pub const LINK: Register = x(30);
pub const STACK: Register = x(31);
pub const FLOAT_SCRATCH: Register = Register::float(31);
pub const CALLEE_SAVED: [Register; 9] = [x(19), x(20), x(21), x(22), x(23), x(24), x(25), x(26), x(27)];
pub const INTEGER_ARGUMENTS: [Register; 8] = [x(0), x(1), x(2), x(3), x(4), x(5), x(6), x(7)];

pub const ABI: Abi = Abi {
    target: Target::Arm64,
    stack: STACK,
    frame: FRAME,
    thread: THREAD,
    cell: CELL,
    scratch: SCRATCH,
    float_scratch: FLOAT_SCRATCH,
    spare: x(9),
    callee_saved: &CALLEE_SAVED,
    integer_arguments: &INTEGER_ARGUMENTS,
    integer_results: [x(0), x(1), x(2), x(3)],
    result_pointer: Some(x(8)),
};
