//! Instructions that compute a value in a register.

use cilica_abi::convention::Register;
use cilica_abi::thread::Trap;
use cilica_jit_ssa::{Exit, Scalar};
use cilica_jit_x64::Width::{W32, W64};
use cilica_jit_x64::{Alu, Flag, Precision, Rm, Shift, Unary, Width};
use smallvec::SmallVec;

use super::{Emitter, immediate};
use crate::machine::{Address, Base, Kind, Source};

impl Emitter<'_> {
    pub(super) fn arithmetic(&mut self, kind: Kind) {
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
                self.code.sign_extend(W64, self.register(to), W32, from);
            }
            Kind::LoadAddress { width, to, address } => self.load_address(width, self.register(to), address),
            Kind::Alu { op, width, to, right, overflow } => {
                let to = self.register(to);
                if let Some(constant) = immediate(width, right) {
                    self.code.alu_immediate(op, width, to, constant);
                } else {
                    let right = self.register_or_memory(right);
                    self.code.alu(op, width, to, right);
                }
                self.check_overflow(overflow);
            }
            Kind::Unary { op, width, to } => self.code.unary(op, width, self.register(to)),
            Kind::Multiply { width, to, right } => {
                let right = self.register_or_memory(right);
                self.code.multiply(width, self.register(to), right);
                self.check_overflow(Flag::Overflow);
            }
            Kind::MultiplyByConstant { width, to, left, right } => {
                let (to, left) = (self.register(to), self.register_or_memory(left));
                if right > 1 && (right as u32).is_power_of_two() && self.instruction.safepoint.is_none() {
                    if left != to.into() {
                        self.code.mov(width, to, left);
                    }
                    self.code.shift_immediate(Shift::Left, width, to, right.trailing_zeros() as u8);
                } else {
                    self.code.multiply_immediate(width, to, left, right);
                }
                self.check_overflow(Flag::Overflow);
            }
            Kind::Wide { op, width, right } => {
                match op {
                    Unary::Divide => self.code.sign_extend_into_rdx(width),
                    Unary::DivideUnsigned => self.code.zero(Register::RDX),
                    _ => {}
                }
                let right = self.register_or_memory(right);
                self.code.unary(op, width, right);
                self.check_overflow(Flag::Overflow);
            }
            Kind::AndNot { width, to, inverted, other } => {
                let other = self.register_or_memory(other);
                self.code.and_not(width, self.register(to), self.register(inverted), other);
            }
            Kind::ResetLowestBit { width, to, from } => {
                let from = self.register_or_memory(from);
                self.code.reset_lowest_bit(width, self.register(to), from);
            }
            Kind::ShiftByConstant { op, width, to, count } => {
                self.code.shift_immediate(op, width, self.register(to), count);
            }
            Kind::Shift { op, width, to, left, count } => {
                let left = self.register_or_memory(left);
                self.code.shift_by(op, width, self.register(to), left, self.register(count));
            }
            Kind::RotateByConstant { width, to, left, rightwards } => {
                let left = self.register_or_memory(left);
                self.code.rotate_right(width, self.register(to), left, rightwards);
            }
            Kind::Rotate { op, width, to } => self.code.shift_by_cl(op, width, self.register(to)),
            Kind::CountBits { op, width, to, from } => {
                let from = self.register_or_memory(from);
                self.code.count_bits(op, width, self.register(to), from);
            }
            Kind::ByteSwap { width, to } => self.code.byte_swap(width, self.register(to)),
            kind => self.float_arithmetic(kind),
        }
    }

    fn float_arithmetic(&mut self, kind: Kind) {
        match kind {
            Kind::Float { op, precision, to, left, right } => {
                let right = self.float_operand(right);
                self.code.float(op, precision, self.register(to), self.register(left), right);
            }
            Kind::FloatMask { op, to, left, mask } => {
                let mask = self.pooled(mask, 16);
                self.code.bitwise(op, self.register(to), self.register(left), mask);
            }
            Kind::SquareRoot { precision, to, from } => {
                self.code.square_root(precision, self.register(to), self.register(from));
            }
            Kind::Round { rounding, precision, to, from } => {
                self.code.round(rounding, precision, self.register(to), self.register(from));
            }
            Kind::FusedMultiplyAdd { precision, sum, left, right } => {
                let right = self.float_operand(right);
                self.code.fused_multiply_add(precision, self.register(sum), self.register(left), right);
            }
            Kind::FloatToFloat { from_precision, to, from } => {
                self.code.convert_float(from_precision, self.register(to), self.register(from));
            }
            Kind::IntegerToFloat { precision, width, unsigned, to, from } => {
                self.code.integer_to_float(precision, self.register(to), width, unsigned, self.register(from));
            }
            Kind::FloatToInteger { precision, width, unsigned, to, from } => {
                self.code.float_to_integer(width, unsigned, self.register(to), precision, self.register(from));
            }
            Kind::Vector { op, to, leading, last } => {
                let last = match last {
                    Source::Constant(number) => {
                        self.pooled_bits(self.function.vector_bits(number), op.length.bytes() as usize).into()
                    }
                    _ => self.register_or_memory(last),
                };
                let leading: SmallVec<[_; 2]> = leading.into_iter().flatten().map(|arg| self.register(arg)).collect();
                self.code.vector(op, self.register(to), &leading, last);
            }
            Kind::Bits { width, to, from } => match (self.register(to), self.register(from)) {
                (to, from) if to.is_float() => self.code.bits_to_float(width, to, from),
                (to, from) => self.code.float_to_bits(width, to, from),
            },
            kind => unreachable!("{kind:?} is not arithmetic"),
        }
    }

    fn float_operand(&mut self, source: Source) -> Rm {
        match source {
            Source::Constant(bits) => self.pooled(bits, 8).into(),
            _ => self.register_or_memory(source),
        }
    }

    pub(super) fn constant(&mut self, scalar: Scalar, to: Register, bits: i64) {
        if bits == 0 {
            self.code.zero(to);
        } else if scalar.is_vector() {
            let from = self.pooled_bits(self.function.vector_bits(bits), scalar.size() as usize);
            self.code.load_scalar(scalar, to, from);
        } else if to.is_float() {
            let from = self.pooled(bits, 8);
            self.code.load_float(Precision::of(scalar), to, from);
        } else {
            self.code.mov_immediate(to, if scalar == Scalar::I32 { i64::from(bits as u32) } else { bits });
        }
    }

    /// An addition in place is shorter than `lea`, and more of the processor's units can do it.
    pub(super) fn load_address(&mut self, width: Width, to: Register, address: Address) {
        if let Address { base: Base::Operand(base), index: Some((index, 1)), displacement: 0 } = address
            && let [slot @ Rm::Mem(_), other] | [other, slot @ Rm::Mem(_)] =
                [base, index].map(|operand| self.operand(operand))
        {
            if other == to.into() {
                return self.code.alu(Alu::Add, width, to, slot);
            }
            self.code.mov(width, to, slot);
            return self.code.alu(Alu::Add, width, to, other);
        }
        if let Base::Operand(base) = address.base {
            let base = self.register(base);
            match (address.index.map(|(index, scale)| (self.register(index), scale)), address.displacement) {
                (None, constant) if base == to => return self.code.alu_immediate(Alu::Add, width, to, constant),
                (Some((index, 1)), 0) if base == to => return self.code.alu(Alu::Add, width, to, index),
                (Some((index, 1)), 0) if index == to => return self.code.alu(Alu::Add, width, to, base),
                _ => {}
            }
        }
        let memory = self.memory_at(address);
        self.code.lea(width, to, memory);
    }

    fn check_overflow(&mut self, overflow: Flag) {
        if self.instruction.safepoint.is_some() {
            let label = self.exit_label(Exit::Trap(Trap::Overflow));
            self.code.jump_if(overflow, label);
        }
    }
}
