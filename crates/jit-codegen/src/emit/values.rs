//! Moves and conversions.

use cilica_abi::convention::Register;
use cilica_jit_ssa::Scalar;

use super::Emitter;
use crate::backend::Backend;
use crate::machine::{Kind, Source};

impl<A: Backend> Emitter<'_, A> {
    pub(super) fn value(&mut self, kind: Kind) {
        match kind {
            Kind::Move { scalar, to, from: Source::Constant(bits) } => self.constant(scalar, self.register(to), bits),
            Kind::Move { scalar, to, from } => {
                let (to, from) = (self.register(to), self.register_or_memory(from));
                if scalar.size() < 8 || from != to.into() {
                    self.code.load_scalar(scalar, to, from);
                }
            }
            Kind::SignExtend { to, from } => {
                let from = self.register_or_memory(from);
                self.code.widen_signed(self.register(to), from);
            }
            Kind::LoadAddress { width, to, address } => A::load_address(self, width, self.register(to), address),
            Kind::FloatToFloat { from_precision, to, from } => {
                self.code.float_to_float(from_precision, self.register(to), self.register(from));
            }
            Kind::IntegerToFloat { precision, width, unsigned, to, from } => {
                self.code.integer_to_float(precision, self.register(to), width, unsigned, self.register(from));
            }
            Kind::FloatToInteger { precision, width, unsigned, to, from } => {
                self.code.float_to_integer(width, unsigned, self.register(to), precision, self.register(from));
            }
            Kind::Bits { width, to, from } => self.code.move_bits(width, self.register(to), self.register(from)),
            kind => unreachable!("{kind:?} is neither a move nor a conversion"),
        }
    }

    pub(crate) fn constant(&mut self, scalar: Scalar, to: Register, bits: i64) {
        if bits == 0 {
            self.code.zero(to);
        } else if scalar.is_vector() {
            let from = self.pooled_bits(self.function.vector_bits(bits), scalar.size() as usize);
            self.code.load_scalar(scalar, to, from);
        } else if to.is_float() {
            let from = self.pooled(bits, 8);
            self.code.load_scalar(scalar, to, from);
        } else {
            self.code.mov_immediate(to, if scalar == Scalar::I32 { i64::from(bits as u32) } else { bits });
        }
    }
}
