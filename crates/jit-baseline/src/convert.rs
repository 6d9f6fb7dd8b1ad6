//! Conversions.

use cilica_abi::convention::Register;
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{Conversion, Operand, Slot};
use cilica_jit_machine::{Precision, Width};

use crate::backend::Backend;
use crate::emitter::Emitter;

const FLOAT: Register = Register::float(0);

impl<A: Backend> Emitter<'_, A> {
    pub(crate) fn convert(&mut self, conversion: Conversion, to: Slot, from: Operand) {
        let mut result = A::SPARE;
        match conversion {
            Conversion::Narrow(scalar) => self.read(A::SPARE, from, scalar),
            Conversion::SignExtend => {
                let from = self.source(A::SPARE, from, Scalar::I32);
                self.asm.widen_signed(A::SPARE, from);
            }
            Conversion::ZeroExtend => self.read(A::SPARE, from, Scalar::I32),
            Conversion::Bits => self.read(A::SPARE, from, self.scalar(to).widened()),
            Conversion::IntegerToFloat { from: ty, unsigned } => {
                self.read(A::SPARE, from, ty);
                self.asm.integer_to_float(Precision::of(self.scalar(to)), FLOAT, Width::of(ty), unsigned, A::SPARE);
                result = FLOAT;
            }
            Conversion::FloatToInteger { to: ty, unsigned } => {
                let precision = self.read_float(from);
                self.asm.float_to_integer(Width::of(ty), unsigned, A::SPARE, precision, FLOAT);
            }
            Conversion::FloatToFloat => {
                let precision = self.read_float(from);
                if precision != Precision::of(self.scalar(to)) {
                    self.asm.float_to_float(precision, FLOAT, FLOAT);
                }
                result = FLOAT;
            }
        }
        self.write(to, result);
    }

    /// Loads a float of its slot's own width into the first floating-point register.
    fn read_float(&mut self, from: Operand) -> Precision {
        let Operand::Slot(slot) = from else { panic!("operation {} has a float constant", self.current.0) };
        self.read(FLOAT, from, self.scalar(slot));
        Precision::of(self.scalar(slot))
    }
}
