//! The processors that code is compiled for, and the roles of their registers.
//!
//! The managed convention is the platform's, except that a struct travels as its pieces, one register
//! or stack word each, up to four pieces are returned in registers, and calls keep no floating-point
//! register. A larger result is written through a pointer to the caller's frame, which the importer
//! makes an ordinary argument: the last of a managed call, the first of a native one. The receiver of
//! a small integer extends it. The caller owns the stack arguments' space but never reports it to the
//! collector.
//!
//! Every frame pointer points at the caller's, above which is the return address. The stack pointer
//! is 16-aligned at calls.

pub mod arm64;
mod classifier;
pub mod x64;

#[cfg(target_arch = "aarch64")]
pub use arm64 as host;
pub use classifier::{ArgumentLocation, Classifier, Convention, StructLocation};
use serde::{Deserialize, Serialize};
#[cfg(target_arch = "x86_64")]
pub use x64 as host;

use crate::value::{MAX_PIECES, Piece, Scalar, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Target {
    X64,
    Arm64,
}

impl Target {
    /// The one that this program runs on.
    pub const HOST: Self = host::ABI.target;

    pub const fn abi(self) -> &'static Abi {
        match self {
            Self::X64 => &x64::ABI,
            Self::Arm64 => &arm64::ABI,
        }
    }

    /// As .NET's runtime identifiers have it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::X64 => "x64",
            Self::Arm64 => "arm64",
        }
    }

    /// Whether other processors may see two loads, or two stores, in another order than the program's.
    pub const fn is_weakly_ordered(self) -> bool {
        matches!(self, Self::Arm64)
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::HOST
    }
}

/// The first 16 integer registers are 0 to 15, and the first 16 floating-point ones 16 to 31. Where
/// there are 16 more of each, they follow in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Register(pub u8);

impl Register {
    pub const COUNT: usize = 64;

    pub const fn integer(number: u8) -> Self {
        Self(number & 15 | (number & 16) << 1)
    }

    pub const fn float(number: u8) -> Self {
        Self(Self::integer(number).0 | 16)
    }

    pub const fn is_float(self) -> bool {
        self.0 & 16 != 0
    }

    /// The number within its own register file.
    pub const fn number(self) -> u8 {
        self.0 & 15 | self.0 >> 1 & 16
    }
}

/// The roles of one target's registers.
pub struct Abi {
    pub target: Target,
    pub stack: Register,
    pub frame: Register,
    /// Always holds the address of the thread's context.
    pub thread: Register,
    /// Holds the callee's cell at a call. Otherwise like `scratch`.
    pub cell: Register,
    /// Never holds a value across a call, a stub or a safepoint.
    pub scratch: Register,
    pub float_scratch: Register,
    /// Carries no managed argument, and calls do not keep it.
    pub spare: Register,
    /// Baseline code never touches these.
    pub callee_saved: &'static [Register],
    pub integer_arguments: &'static [Register],
    pub integer_results: [Register; MAX_PIECES],
    /// Where a C function is told to write a large result, if that is not an ordinary argument.
    pub result_pointer: Option<Register>,
}

impl Abi {
    pub const fn result_register(&self, scalar: Scalar) -> Register {
        if scalar.is_float() { Register::float(0) } else { self.integer_results[0] }
    }

    /// The registers that return values of these types, in either convention.
    pub fn result_registers(&self, types: impl Iterator<Item = Scalar>) -> impl Iterator<Item = Register> {
        let (mut integers, mut floats) = (self.integer_results.into_iter(), (0..).map(Register::float));
        types.map(move |ty| if ty.is_float() { floats.next() } else { integers.next() }.expect("at most four results"))
    }

    /// The same, for each piece of a struct.
    pub fn result_pieces(&self, shape: &Shape) -> impl Iterator<Item = (Piece, Register)> {
        shape.pieces.iter().copied().zip(self.result_registers(shape.pieces.iter().map(|piece| piece.scalar)))
    }
}

pub const FLOAT_ARGUMENT_COUNT: u8 = 8;
/// The first stack argument, from the callee's frame pointer.
pub const INCOMING_ARGUMENTS: i32 = 16;

/// A call from C, as the transition saves it for the stub that knows its signature. Each target uses as
/// much of each array as it has such registers.
#[repr(C, align(16))]
pub struct IncomingCall {
    pub integers: [usize; 8],
    pub floats: [u64; FLOAT_ARGUMENT_COUNT as usize],
    /// The address of the first stack argument.
    pub stack: usize,
    /// From [`Abi::result_pointer`].
    pub result_pointer: usize,
    pub integer_results: [usize; 2],
    pub float_results: [u64; MAX_PIECES],
}
