//! The one argument classifier, and the roles of the x86-64 registers.
//!
//! The managed convention is System V's, except that a struct travels as its pieces, one register
//! or stack word each, and up to four pieces are returned in registers. A larger result is written
//! through a pointer to the caller's frame, which the importer makes an ordinary argument: the last
//! of a managed call, the first of a native one. The receiver of a small integer extends it. The
//! caller owns the stack arguments' space but never reports it to the collector.
//!
//! Every frame starts with `push rbp; mov rbp, rsp`, and `rsp` is 16-aligned at calls.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::value::{Piece, Scalar, Shape};

/// Integer registers are 0 to 15 in encoding order; `xmm0` to `xmm15` are 16 to 31.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Register(pub u8);

impl Register {
    pub const COUNT: usize = 32;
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
        Self(16 + number)
    }

    pub const fn is_float(self) -> bool {
        self.0 >= 16
    }

    /// The number within its own register file.
    pub const fn number(self) -> u8 {
        self.0 & 15
    }
}

/// Always holds the address of the thread's context.
pub const THREAD: Register = Register::R15;
/// Holds the callee's cell at a call. Otherwise scratch, like [`SCRATCH`].
pub const CELL: Register = Register::R10;
/// Never holds a value across a call, a stub or a safepoint.
pub const SCRATCH: Register = Register::R11;
/// Baseline code never touches these.
pub const CALLEE_SAVED: [Register; 4] = [Register::RBX, Register::R12, Register::R13, Register::R14];
pub const INTEGER_ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
pub const FLOAT_ARGUMENT_COUNT: u8 = 8;
pub const INTEGER_RESULTS: [Register; 4] = [Register::RAX, Register::RDX, Register::RCX, Register::RSI];
/// The first stack argument, from the callee's frame pointer.
pub const INCOMING_ARGUMENTS: i32 = 16;

/// A call from C, as the transition saves it for the stub that knows its signature.
#[repr(C, align(16))]
pub struct IncomingCall {
    pub integers: [usize; 6],
    pub floats: [u64; 8],
    /// The address of the first stack argument.
    pub stack: usize,
    /// For `rax` and `rdx`.
    pub integer_results: [usize; 2],
    /// For `xmm0` and `xmm1`.
    pub float_results: [u64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    Managed,
    /// System V. A struct's pieces must be its eightbytes; they go in registers all or none.
    Native,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentLocation {
    Register(Register),
    /// Bytes above the stack pointer at the call.
    Stack(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StructLocation {
    Pieces(SmallVec<[(Piece, ArgumentLocation); 4]>),
    /// Copied whole to this many bytes above the stack pointer at the call.
    Stack(u32),
}

/// Hands out locations to a call's arguments, in order.
pub struct Classifier {
    convention: Convention,
    integers: u8,
    floats: u8,
    stack: u32,
}

impl Classifier {
    pub const fn new(convention: Convention) -> Self {
        Self { convention, integers: 0, floats: 0, stack: 0 }
    }

    #[inline]
    pub fn scalar(&mut self, scalar: Scalar) -> ArgumentLocation {
        if scalar.is_float() && self.floats < FLOAT_ARGUMENT_COUNT {
            self.floats += 1;
            return ArgumentLocation::Register(Register::xmm(self.floats - 1));
        }
        if let Some(&register) = INTEGER_ARGUMENTS.get(usize::from(self.integers))
            && !scalar.is_float()
        {
            self.integers += 1;
            return ArgumentLocation::Register(register);
        }
        ArgumentLocation::Stack(self.reserve(scalar.size(), 8))
    }

    pub fn structure(&mut self, shape: &Shape) -> StructLocation {
        let native = self.convention == Convention::Native;
        if shape.travels_in_memory() || (native && !self.has_registers_for(shape)) {
            return StructLocation::Stack(self.reserve(shape.size, if native { shape.align.clamp(8, 16) } else { 8 }));
        }
        StructLocation::Pieces(shape.pieces.iter().map(|&piece| (piece, self.scalar(piece.scalar))).collect())
    }

    /// The stack space of the arguments so far, rounded up to keep the stack aligned.
    pub const fn stack_bytes(&self) -> u32 {
        self.stack.next_multiple_of(16)
    }

    /// What a variadic native callee expects in `al`.
    pub const fn float_registers_used(&self) -> u8 {
        self.floats
    }

    fn has_registers_for(&self, shape: &Shape) -> bool {
        let floats = shape.pieces.iter().filter(|piece| piece.scalar.is_float()).count();
        let integers = shape.pieces.len() - floats;
        usize::from(self.floats) + floats <= usize::from(FLOAT_ARGUMENT_COUNT)
            && usize::from(self.integers) + integers <= INTEGER_ARGUMENTS.len()
    }

    #[inline]
    fn reserve(&mut self, size: u32, align: u32) -> u32 {
        let offset = self.stack.next_multiple_of(align);
        self.stack = offset + size.next_multiple_of(8);
        offset
    }
}

pub const fn result_register(scalar: Scalar) -> Register {
    if scalar.is_float() { Register::xmm(0) } else { Register::RAX }
}

/// The register that returns each piece of a struct, in either convention.
pub fn result_registers(shape: &Shape) -> impl Iterator<Item = (Piece, Register)> {
    let (mut integers, mut floats) = (0, 0);
    shape.pieces.iter().map(move |&piece| {
        if piece.scalar.is_float() {
            floats += 1;
            (piece, Register::xmm(floats - 1))
        } else {
            integers += 1;
            (piece, INTEGER_RESULTS[integers - 1])
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> Shape {
        let pieces = [0, 8].map(|offset| Piece { offset, scalar: Scalar::I64 });
        Shape { size: 16, align: 8, pieces: pieces.into_iter().collect(), roots: SmallVec::new() }
    }

    fn after_five_integers(convention: Convention) -> Classifier {
        let mut classifier = Classifier::new(convention);
        for _ in 0..5 {
            classifier.scalar(Scalar::I32);
        }
        classifier
    }

    #[test]
    fn a_managed_struct_may_straddle_registers_and_stack() {
        let StructLocation::Pieces(pieces) = after_five_integers(Convention::Managed).structure(&pair()) else {
            panic!("expected pieces");
        };
        assert_eq!(pieces[0].1, ArgumentLocation::Register(Register::R9));
        assert_eq!(pieces[1].1, ArgumentLocation::Stack(0));
    }

    #[test]
    fn a_native_struct_that_does_not_fit_leaves_its_register_to_the_next_argument() {
        let mut classifier = after_five_integers(Convention::Native);
        assert_eq!(classifier.structure(&pair()), StructLocation::Stack(0));
        assert_eq!(classifier.scalar(Scalar::I64), ArgumentLocation::Register(Register::R9));
        assert_eq!(classifier.stack_bytes(), 16);
    }
}
