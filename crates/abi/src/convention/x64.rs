//! x86-64, under System V's convention. Registers are numbered as instructions encode them.

use super::{Abi, Register, Target};

impl Register {
    pub const RAX: Self = Self(0);
    pub const RCX: Self = Self(1);
    pub const RDX: Self = Self(2);
    pub const RBX: Self = Self(3);
    pub const RSP: Self = Self(4);
    pub const RBP: Self = Self(5);
    pub const RSI: Self = Self(6);
    pub const RDI: Self = Self(7);
    pub const R8: Self = Self(8);
    pub const R9: Self = Self(9);
    pub const R10: Self = Self(10);
    pub const R11: Self = Self(11);
    pub const R12: Self = Self(12);
    pub const R13: Self = Self(13);
    pub const R14: Self = Self(14);
    pub const R15: Self = Self(15);

    pub const fn xmm(number: u8) -> Self {
        Self::float(number)
    }
}

pub const THREAD: Register = Register::R15;
pub const CELL: Register = Register::R10;
pub const SCRATCH: Register = Register::R11;
pub const FLOAT_SCRATCH: Register = Register::xmm(15);
pub const CALLEE_SAVED: [Register; 4] = [Register::RBX, Register::R12, Register::R13, Register::R14];
pub const INTEGER_ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];

pub const ABI: Abi = Abi {
    target: Target::X64,
    stack: Register::RSP,
    frame: Register::RBP,
    thread: THREAD,
    cell: CELL,
    scratch: SCRATCH,
    float_scratch: FLOAT_SCRATCH,
    spare: Register::RAX,
    callee_saved: &CALLEE_SAVED,
    integer_arguments: &INTEGER_ARGUMENTS,
    integer_results: [Register::RAX, Register::RDX, Register::RCX, Register::RSI],
    result_pointer: None,
};
