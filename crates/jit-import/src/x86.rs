//! The x86 intrinsics that are written out in simpler operations.

use cilica_abi::thread::Trap;
use cilica_abi::value::Scalar;
use cilica_jit_api::intrinsic::MaskTest;
use cilica_jit_api::slot_ir::BinaryOp::{self, *};
use cilica_jit_api::slot_ir::{Access, Condition, Conversion, Op, OpIndex, Operand, Place, Slot, Ty};
use cilica_jit_api::vector::{Instruction, Lane, Lanes, Length, Operation, VectorBuilder, VectorOp};

use crate::importer::{I32, I64, Importer, Result};
use crate::stack::Entry;

const ZERO: Operand = Operand::Const(0);

/// Lanes move through memory as signed integers of their size.
const fn as_integer(lane: Lane) -> Lane {
    [Lane::I8, Lane::I16, Lane::I32, Lane::I64][lane.size_class()]
}

impl Importer<'_> {
    pub fn first_lane_holds(&mut self, compare: VectorOp) -> Result<()> {
        let operands = self.pop_slots(2)?;
        let mask = self.vector(compare, Scalar::V128, &operands);
        let first = Lanes::new(self, Lane::I32, Length::L128).extract(mask, 0);
        let truth = self.binary(And, Scalar::I32, Operand::Slot(first), Operand::Const(1));
        self.stack.push(Entry::operand(I32, truth));
        Ok(())
    }

    /// Of the bits that the second operand selects; for floats, of the signs among them.
    pub fn test_mask(&mut self, test: MaskTest, lane: Lane, length: Length) -> Result<()> {
        let operands = self.pop_slots(2)?;
        let is_empty = |this: &mut Self, instruction, condition| {
            let mut lanes = Lanes::new(this, lane, length);
            let bits = lanes.emit(instruction, &operands);
            if lane.is_float() {
                let (signs, zero) = (lanes.apply(Operation::SignBits, &[bits]), this.integer(Scalar::I32, 0));
                return this.scalar_compare(condition, signs, zero);
            }
            let zero = lanes.splat(0);
            let operation = if condition == Condition::Equal { Operation::All } else { Operation::Any };
            lanes.apply(operation(condition), &[bits, zero])
        };
        let truth = match test {
            MaskTest::NoneSet => is_empty(self, Instruction::Pand, Condition::Equal),
            MaskTest::AllSet => is_empty(self, Instruction::Pandn, Condition::Equal),
            MaskTest::Mixed => {
                let [set, clear] =
                    [Instruction::Pand, Instruction::Pandn].map(|it| is_empty(self, it, Condition::NotEqual));
                self.scalar_binary(And, set, clear)
            }
        };
        self.push_slot(truth);
        Ok(())
    }

    pub fn store_lane(&mut self, lane: Lane, index: u32) -> Result<()> {
        let vector = self.pop_slots(1)?[0];
        let value = Lanes::new(self, lane, Length::L128).extract(vector, index);
        self.push_slot(value);
        self.store_indirect(Ty::Scalar(lane.scalar()))
    }

    fn lane_count(&self, vector: Slot, lane: Lane) -> u32 {
        self.body.register_type(vector).size() / lane.size()
    }

    fn lanes_of(&mut self, vector: Slot, lane: Lane) -> Lanes<'_, Self> {
        let length = Length::of(self.body.register_type(vector));
        Lanes::new(self, as_integer(lane), length)
    }

    /// Skips to the label unless this lane of the mask is negative.
    fn skip_unless_selected(&mut self, mask: Slot, lane: Lane, index: u32) -> OpIndex {
        let selector = Operand::Slot(self.lanes_of(mask, lane).extract(mask, index));
        self.skip_if(Condition::GreaterOrEqual, as_integer(lane).scalar().widened(), selector, ZERO)
    }

    /// Replaces the selected lanes of a vector by what is at their places.
    fn load_lanes(&mut self, mut vector: Slot, lane: Lane, mask: Option<Slot>, places: &[Place]) -> Slot {
        for (index, &from) in (0..).zip(places) {
            let to = self.lanes_of(vector, lane).extract(vector, index);
            let skipped = mask.map(|mask| self.skip_unless_selected(mask, lane, index));
            self.emit(Op::Load { ty: Ty::Scalar(as_integer(lane).scalar()), to, from, access: Access::default() });
            skipped.into_iter().for_each(|label| self.place_label(label));
            vector = self.lanes_of(vector, lane).insert(vector, index, to);
        }
        vector
    }

    pub fn masked_load(&mut self, lane: Lane, length: Length, result: Ty) -> Result<()> {
        let [base, mask] = self.pop_slots(2)?[..] else { unreachable!("two were popped") };
        let place = |index| Place::Memory { base, offset: index * lane.size() };
        let places: Vec<_> = (0..self.lane_count(mask, lane)).map(place).collect();
        let zero = Lanes::new(self, lane, length).splat(0);
        let loaded = self.load_lanes(zero, lane, Some(mask), &places);
        self.push_vector_result(loaded, result);
        Ok(())
    }

    pub fn masked_store(&mut self, lane: Lane, address_last: bool) -> Result<()> {
        let mut operands = self.pop_slots(3)?;
        if address_last {
            operands.reverse();
        }
        let [base, mask, source] = operands[..] else { unreachable!("three were popped") };
        self.spill_addressed()?;
        for index in 0..self.lane_count(mask, lane) {
            let skipped = self.skip_unless_selected(mask, lane, index);
            let value = Operand::Slot(self.lanes_of(source, lane).extract(source, index));
            self.store_field(Ty::Scalar(as_integer(lane).scalar()), base, index * lane.size(), value);
            self.place_label(skipped);
        }
        Ok(())
    }

    /// `(base, indices, scale)`, or `(source, base, indices, mask, scale)`.
    pub fn gather(&mut self, lane: Lane, index_lane: Lane, count: usize, result: Ty) -> Result<()> {
        let operands = self.pop_slots(count)?;
        let (source, base, indices, mask, scale) = match operands[..] {
            [source, base, indices, mask, scale] => (Some(source), base, indices, Some(mask), scale),
            _ => (None, operands[0], operands[1], None, operands[2]),
        };
        // Only 1, 2, 4 and 8 are both below nine and powers of two.
        let below = self.binary(Subtract, Scalar::I32, Operand::Slot(scale), Operand::Const(1));
        let shared = self.binary(And, Scalar::I32, Operand::Slot(scale), below);
        self.trap_if(Trap::ArgumentOutOfRange, Condition::AboveOrEqual, Scalar::I32, [below, Operand::Const(8)]);
        self.trap_if(Trap::ArgumentOutOfRange, Condition::NotEqual, Scalar::I32, [shared, Operand::Const(0)]);
        let scale = self.widen(Operand::Slot(scale), true);
        let bytes = self.body.size_of(result);
        let gathered = self.lane_count(indices, index_lane).min(bytes / lane.size());
        let place = |index| {
            let index = Operand::Slot(self.lanes_of(indices, index_lane).extract(indices, index));
            let index = if index_lane.size() == 4 { self.widen(index, false) } else { index };
            let offset = self.binary(Multiply, Scalar::I64, index, scale);
            Place::Memory { base: self.add_bytes(I64, Operand::Slot(base), offset), offset: 0 }
        };
        let places: Vec<_> = (0..gathered).map(place).collect();
        let mut lanes = Lanes::new(self, lane, Length::holding(bytes));
        let initial = match source {
            // With fewer indices than lanes, the upper half is zero.
            Some(source) if gathered * lane.size() < bytes => lanes.emit(Instruction::MovqLow, &[source]),
            Some(source) => source,
            None => lanes.splat(0),
        };
        let loaded = self.load_lanes(initial, lane, mask, &places);
        self.push_vector_result(loaded, result);
        Ok(())
    }

    fn widen(&mut self, value: Operand, unsigned: bool) -> Operand {
        Operand::Slot(self.conversion(
            if unsigned { Conversion::ZeroExtend } else { Conversion::SignExtend },
            I64,
            value,
        ))
    }

    fn on_words(&mut self, op: BinaryOp, left: Operand, right: Operand) -> Operand {
        self.binary(op, Scalar::I64, left, right)
    }

    fn low_half(&mut self, word: Operand) -> Operand {
        Operand::Slot(self.conversion(Conversion::Narrow(Scalar::I32), I32, word))
    }

    /// Gives the upper half of an unsigned product, and stores the lower through any third argument.
    pub fn wide_product(&mut self, count: usize, result: Ty) -> Result<()> {
        let lower_address = (count == 3).then(|| self.pop()).transpose()?;
        let [left, right] = self.pop_slots(2)?[..] else { unreachable!("two were popped") };
        let factors = [left, right].map(Operand::Slot);
        let [lower, upper] = if result == I64 {
            [Multiply, MultiplyHighUnsigned].map(|op| self.on_words(op, factors[0], factors[1]))
        } else {
            let [left, right] = factors.map(|factor| self.widen(factor, true));
            let product = self.on_words(Multiply, left, right);
            [product, self.on_words(ShiftRightUnsigned, product, Operand::Const(32))].map(|word| self.low_half(word))
        };
        if let Some(address) = lower_address {
            self.store(address, 0, result, Entry::operand(result, lower))?;
        }
        self.stack.push(Entry::operand(result, upper));
        Ok(())
    }

    /// `(lower, upper, divisor)` to a pair of the quotient and the remainder.
    pub fn wide_quotient(&mut self, unsigned: bool, result: Ty) -> Result<()> {
        let [lower, upper, divisor] = self.pop_slots(3)?[..] else { unreachable!("three were popped") };
        let [lower, upper, divisor] = [lower, upper, divisor].map(Operand::Slot);
        let scalar = if self.body.size_of(result) == 16 { Scalar::I64 } else { Scalar::I32 };
        self.trap_if(Trap::DivideByZero, Condition::Equal, scalar, [divisor, ZERO]);
        let quotient = if unsigned {
            self.unsigned_quotient(scalar, lower, upper, divisor)
        } else {
            self.signed_quotient(scalar, lower, upper, divisor)
        };
        let product = self.binary(Multiply, scalar, quotient, divisor);
        let remainder = self.binary(Subtract, scalar, lower, product);
        let pair = self.temporary(result);
        self.emit(Op::Zero { to: pair });
        self.store_part(Ty::Scalar(scalar), pair, 0, quotient);
        self.store_part(Ty::Scalar(scalar), pair, scalar.size(), remainder);
        self.push_slot(pair);
        Ok(())
    }

    fn unsigned_quotient(&mut self, scalar: Scalar, lower: Operand, upper: Operand, divisor: Operand) -> Operand {
        self.trap_if(Trap::Overflow, Condition::AboveOrEqual, scalar, [upper, divisor]);
        let operands = [lower, upper, divisor].map(|operand| match operand {
            Operand::Slot(slot) => slot,
            Operand::Const(bits) => self.integer(scalar, bits.into()),
        });
        let instruction = if scalar == Scalar::I64 { Instruction::Div64 } else { Instruction::Div32 };
        Operand::Slot(self.vector(VectorOp { instruction, length: Length::L128, immediate: 0 }, scalar, &operands))
    }

    /// Divides the magnitudes, for which an overflow can be told beforehand.
    fn signed_quotient(&mut self, scalar: Scalar, lower: Operand, upper: Operand, divisor: Operand) -> Operand {
        let top_bit = Operand::Const(8 * scalar.size() as i32 - 1);
        let [dividend_sign, divisor_sign] =
            [upper, divisor].map(|value| self.binary(ShiftRight, scalar, value, top_bit));
        let negated_by = |this: &mut Self, value, sign| {
            let flipped = this.binary(Xor, scalar, value, sign);
            (flipped, this.binary(Subtract, scalar, flipped, sign))
        };
        let (flipped, low) = negated_by(self, lower, dividend_sign);
        // Negating carries into the upper half if adding one took the top bit from the lower.
        let changed = self.binary(Xor, scalar, flipped, low);
        let lost = self.binary(And, scalar, changed, flipped);
        let carry = self.binary(ShiftRightUnsigned, scalar, lost, top_bit);
        let high = self.binary(Xor, scalar, upper, dividend_sign);
        let high = self.binary(Add, scalar, high, carry);
        let (_, magnitude) = negated_by(self, divisor, divisor_sign);
        let magnitude = self.unsigned_quotient(scalar, low, high, magnitude);
        let sign = self.binary(Xor, scalar, dividend_sign, divisor_sign);
        let largest = self.binary(ShiftRightUnsigned, scalar, Operand::Const(-1), Operand::Const(1));
        let limit = self.binary(Subtract, scalar, largest, sign);
        self.trap_if(Trap::Overflow, Condition::Above, scalar, [magnitude, limit]);
        negated_by(self, magnitude, sign).1
    }
}
