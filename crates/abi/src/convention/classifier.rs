//! The one argument classifier.

use smallvec::SmallVec;

use super::{FLOAT_ARGUMENT_COUNT, Register, Target};
use crate::value::{Piece, Scalar, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    Managed,
    /// The platform's. A struct's pieces must be what it has in each register; they go there all or none.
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
    target: Target,
    convention: Convention,
    integers: u8,
    floats: u8,
    stack: u32,
}

impl Target {
    /// Whether C gets a struct that has no pieces as the address of a copy, which the classifier takes as any word.
    pub const fn passes_large_structs_by_address(self) -> bool {
        matches!(self, Self::Arm64)
    }
}

impl Classifier {
    pub const fn new(target: Target, convention: Convention) -> Self {
        Self { target, convention, integers: 0, floats: 0, stack: 0 }
    }

    #[inline]
    pub fn scalar(&mut self, scalar: Scalar) -> ArgumentLocation {
        if scalar.is_float() && self.floats < FLOAT_ARGUMENT_COUNT {
            self.floats += 1;
            return ArgumentLocation::Register(Register::float(self.floats - 1));
        }
        if let Some(&register) = self.target.abi().integer_arguments.get(usize::from(self.integers))
            && !scalar.is_float()
        {
            self.integers += 1;
            return ArgumentLocation::Register(register);
        }
        ArgumentLocation::Stack(self.reserve(scalar.size(), 8))
    }

    pub fn structure(&mut self, shape: &Shape) -> StructLocation {
        let native = self.convention == Convention::Native;
        if shape.travels_in_memory() || (native && !self.make_room_in_registers(shape)) {
            return StructLocation::Stack(self.reserve(shape.size, if native { shape.align.clamp(8, 16) } else { 8 }));
        }
        StructLocation::Pieces(shape.pieces.iter().map(|&piece| (piece, self.scalar(piece.scalar))).collect())
    }

    /// The stack space of the arguments so far, rounded up to keep the stack aligned.
    pub const fn stack_bytes(&self) -> u32 {
        self.stack.next_multiple_of(16)
    }

    /// What a variadic callee must be told under System V.
    pub const fn float_registers_used(&self) -> u8 {
        self.floats
    }

    /// AAPCS64 starts an aligned pair at an even register, and gives none that a struct has passed over to a later
    /// argument.
    fn make_room_in_registers(&mut self, shape: &Shape) -> bool {
        let floats = shape.pieces.iter().filter(|piece| piece.scalar.is_float()).count() as u8;
        let (integers, limit) = (shape.pieces.len() as u8 - floats, self.target.abi().integer_arguments.len() as u8);
        let is_arm = self.target == Target::Arm64;
        if is_arm && integers > 0 && shape.align >= 16 {
            self.integers = self.integers.next_multiple_of(2);
        }
        let fits = self.floats + floats <= FLOAT_ARGUMENT_COUNT && self.integers + integers <= limit;
        match (is_arm && !fits, floats) {
            (true, 0) => self.integers = limit,
            (true, _) => self.floats = FLOAT_ARGUMENT_COUNT,
            _ => {}
        }
        fits
    }

    #[inline]
    fn reserve(&mut self, size: u32, align: u32) -> u32 {
        let offset = self.stack.next_multiple_of(align);
        self.stack = offset + size.next_multiple_of(8);
        offset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> Shape {
        let pieces = [0, 8].map(|offset| Piece { offset, scalar: Scalar::I64 });
        Shape { size: 16, align: 8, pieces: pieces.into_iter().collect(), roots: SmallVec::new() }
    }

    fn with_one_register_left(target: Target, convention: Convention) -> Classifier {
        let mut classifier = Classifier::new(target, convention);
        for _ in 1..target.abi().integer_arguments.len() {
            classifier.scalar(Scalar::I32);
        }
        classifier
    }

    #[test]
    fn a_managed_struct_may_straddle_registers_and_stack() {
        let mut classifier = with_one_register_left(Target::X64, Convention::Managed);
        let StructLocation::Pieces(pieces) = classifier.structure(&pair()) else { panic!("expected pieces") };
        assert_eq!(pieces[0].1, ArgumentLocation::Register(Register::R9));
        assert_eq!(pieces[1].1, ArgumentLocation::Stack(0));
    }

    #[test]
    fn a_native_struct_that_does_not_fit_leaves_its_register_to_the_next_argument_only_on_x64() {
        for (target, next, bytes) in [
            (Target::X64, ArgumentLocation::Register(Register::R9), 16),
            (Target::Arm64, ArgumentLocation::Stack(16), 32),
        ] {
            let mut classifier = with_one_register_left(target, Convention::Native);
            assert_eq!(classifier.structure(&pair()), StructLocation::Stack(0));
            assert_eq!(classifier.scalar(Scalar::I64), next);
            assert_eq!(classifier.stack_bytes(), bytes);
        }
    }

    #[test]
    fn an_aligned_pair_starts_at_an_even_register_on_arm64() {
        let mut classifier = Classifier::new(Target::Arm64, Convention::Native);
        classifier.scalar(Scalar::I32);
        let StructLocation::Pieces(pieces) = classifier.structure(&Shape { align: 16, ..pair() }) else {
            panic!("expected pieces");
        };
        assert_eq!(pieces[0].1, ArgumentLocation::Register(Register::integer(2)));
    }
}
