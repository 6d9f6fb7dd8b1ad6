//! Writes x86-64's own instructions.

use cilica_abi::convention::Register;
use cilica_jit_x64::{Alu, Flag, Rm, Shift, Test as Outcome, Unary, Width};
use smallvec::SmallVec;

use super::{Emitter, X64Kind};
use crate::emit::immediate;
use crate::machine::{Address, Base, Source, Test};

impl Emitter<'_> {
    pub(super) fn arithmetic(&mut self, kind: X64Kind) {
        match kind {
            X64Kind::Alu { op, width, to, right, overflow } => {
                let to = self.register(to);
                if let Some(constant) = immediate(width, right) {
                    self.code.alu_immediate(op, width, to, constant);
                } else {
                    let right = self.register_or_memory(right);
                    self.code.alu(op, width, to, right);
                }
                self.check_overflow(overflow);
            }
            X64Kind::Unary { op, width, to } => self.code.unary(op, width, self.register(to)),
            X64Kind::Multiply { width, to, right } => {
                let right = self.register_or_memory(right);
                self.code.multiply(width, self.register(to), right);
                self.check_overflow(Flag::Overflow);
            }
            X64Kind::MultiplyByConstant { width, to, left, right } => {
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
            X64Kind::Wide { op, width, right } => {
                match op {
                    Unary::Divide => self.code.sign_extend_into_rdx(width),
                    Unary::DivideUnsigned => self.code.zero(Register::RDX),
                    _ => {}
                }
                let right = self.register_or_memory(right);
                self.code.unary(op, width, right);
                self.check_overflow(Flag::Overflow);
            }
            X64Kind::AndNot { width, to, inverted, other } => {
                let other = self.register_or_memory(other);
                self.code.and_not(width, self.register(to), self.register(inverted), other);
            }
            X64Kind::ResetLowestBit { width, to, from } => {
                let from = self.register_or_memory(from);
                self.code.reset_lowest_bit(width, self.register(to), from);
            }
            X64Kind::ShiftByConstant { op, width, to, count } => {
                self.code.shift_immediate(op, width, self.register(to), count);
            }
            X64Kind::Shift { op, width, to, left, count } => {
                let left = self.register_or_memory(left);
                self.code.shift_by(op, width, self.register(to), left, self.register(count));
            }
            X64Kind::RotateByConstant { width, to, left, rightwards } => {
                let left = self.register_or_memory(left);
                self.code.rotate_right(width, self.register(to), left, rightwards);
            }
            X64Kind::Rotate { op, width, to } => self.code.shift_by_cl(op, width, self.register(to)),
            X64Kind::CountBits { op, width, to, from } => {
                let from = self.register_or_memory(from);
                self.code.count_bits(op, width, self.register(to), from);
            }
            X64Kind::ByteSwap { width, to } => self.code.byte_swap(width, self.register(to)),
            X64Kind::Select { test, scalar, to, chosen } => {
                let (test, to) = (self.test(test), self.register(to));
                let chosen = self.register_or_memory(chosen);
                if scalar.is_float() {
                    let done = self.code.label();
                    self.code.jump_if_test(test.negated(), done);
                    self.code.load_scalar(scalar, to, chosen);
                    self.code.bind(done);
                } else {
                    let flag = self.code.single_flag(test);
                    self.code.move_if(flag, Width::of(scalar), to, chosen);
                }
            }
            X64Kind::Modify { op, width, address, right } => {
                if let Some(constant) = immediate(width, right) {
                    let to = self.access(address);
                    self.code.alu_immediate(op, width, to, constant);
                } else {
                    let (right, to) = (self.in_register(right), self.access(address));
                    self.code.alu_to_memory(op, width, to, right);
                }
            }
            X64Kind::Exchange { width, address, value } => {
                let place = self.access(address);
                self.code.exchange(width, place, self.register(value));
            }
            X64Kind::AtomicAdd { width, address, value } => {
                let place = self.access(address);
                self.code.atomic_add(width, place, self.register(value));
            }
            X64Kind::CompareExchange { width, address, value } => {
                let place = self.access(address);
                self.code.compare_exchange(width, place, self.register(value));
            }
            kind => self.float_arithmetic(kind),
        }
    }

    fn float_arithmetic(&mut self, kind: X64Kind) {
        match kind {
            X64Kind::Float { op, precision, to, left, right } => {
                let right = self.float_operand(right);
                self.code.float(op, precision, self.register(to), self.register(left), right);
            }
            X64Kind::FloatMask { op, to, left, mask } => {
                let mask = self.pooled(mask, 16);
                self.code.bitwise(op, self.register(to), self.register(left), mask);
            }
            X64Kind::SquareRoot { precision, to, from } => {
                self.code.square_root(precision, self.register(to), self.register(from));
            }
            X64Kind::Round { rounding, precision, to, from } => {
                self.code.round(rounding, precision, self.register(to), self.register(from));
            }
            X64Kind::FusedMultiplyAdd { precision, sum, left, right } => {
                let right = self.float_operand(right);
                self.code.fused_multiply_add(precision, self.register(sum), self.register(left), right);
            }
            X64Kind::Vector { op, to, leading, last } => {
                let last = match last {
                    Source::Constant(number) => {
                        self.pooled_bits(self.function.vector_bits(number), op.length.bytes() as usize).into()
                    }
                    _ => self.register_or_memory(last),
                };
                let leading: SmallVec<[_; 2]> = leading.into_iter().flatten().map(|arg| self.register(arg)).collect();
                self.code.vector(op, self.register(to), &leading, last);
            }
            kind => unreachable!("{kind:?} is not arithmetic"),
        }
    }

    pub(super) fn test(&mut self, test: Test) -> Outcome {
        let (width, condition, left, right, mask) = match test {
            Test::Compare { width, condition, left, right } => (width, condition, left, right, false),
            Test::Mask { width, condition, left, right } => (width, condition, left, right, true),
            Test::Float { condition, precision, left, right } => {
                return self.code.compare_floats(condition, precision, self.register(left), self.register(right));
            }
        };
        if let Some(constant) = immediate(width, right) {
            match self.register_or_memory(left) {
                left if mask => self.code.test_immediate(width, left, constant),
                Rm::Register(left) if constant == 0 => self.code.test(width, left, left),
                left => self.code.alu_immediate(Alu::Compare, width, left, constant),
            }
            return Outcome::Flag(Flag::of(condition));
        }
        let right = self.register_or_memory(right);
        match (self.register_or_memory(left), right) {
            (left, Rm::Register(right)) if mask => self.code.test(width, left, right),
            (Rm::Register(left), right) => self.code.alu(Alu::Compare, width, left, right),
            (Rm::Mem(left), Rm::Register(right)) => self.code.alu_to_memory(Alu::Compare, width, left, right),
            (Rm::Mem(_), Rm::Mem(_)) => unreachable!("one side of a test is a register"),
        }
        Outcome::Flag(Flag::of(condition))
    }

    fn float_operand(&mut self, source: Source) -> Rm {
        match source {
            Source::Constant(bits) => self.pooled(bits, 8).into(),
            _ => self.register_or_memory(source),
        }
    }

    /// An addition in place is shorter than `lea`, and more of the processor's units can do it.
    pub(super) fn add_or_lea(&mut self, width: Width, to: Register, address: Address) {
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
}
