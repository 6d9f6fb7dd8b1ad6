//! The methods of `Vector128`, `Vector256`, `Vector512` and `Vector<T>` that become vector operations.

use cilica_abi::value::{Scalar, Shape};
use cilica_jit_api::intrinsic::VectorIntrinsic;
use cilica_jit_api::slot_ir::{BinaryOp, Comparison, Condition, Conversion, Op, Operand, Slot, Ty};
use cilica_jit_api::vector::{Lanes, Length, Operation, VectorBuilder, VectorOp};
use smallvec::SmallVec;

use crate::importer::{BYREF, I32, Importer, Result};

pub(crate) fn vector_op(op: VectorOp, to: Slot, operands: &[Slot]) -> Op {
    let count = operands.len() as u8;
    Op::Vector { op, to, operands: std::array::from_fn(|at| operands[at.min(operands.len() - 1)]), count }
}

impl VectorBuilder for Importer<'_> {
    type Value = Slot;

    fn vector(&mut self, op: VectorOp, ty: Scalar, operands: &[Slot]) -> Slot {
        let ty = self.register_slot_type(ty);
        self.define(ty, |to| vector_op(op, to, operands))
    }

    fn integer(&mut self, ty: Scalar, bits: i64) -> Slot {
        self.define(Ty::Scalar(ty), |to| match i32::try_from(bits) {
            Ok(small) => Op::Move { to, from: Operand::Const(small) },
            Err(_) => Op::Const { to, bits },
        })
    }

    fn scalar_binary(&mut self, op: BinaryOp, left: Slot, right: Slot) -> Slot {
        let (left, right) = (Operand::Slot(left), Operand::Slot(right));
        self.define(I32, |to| Op::Binary { op, ty: Scalar::I32, to, left, right })
    }

    fn scalar_compare(&mut self, condition: Condition, left: Slot, right: Slot) -> Slot {
        let ty = self.body.register_type(left);
        let test = Comparison { condition, ty, left: Operand::Slot(left), right: Operand::Slot(right) };
        self.define(I32, |to| Op::Compare { to, test })
    }

    fn scalar_narrow(&mut self, to: Scalar, value: Slot) -> Slot {
        self.conversion(Conversion::Narrow(to), I32, Operand::Slot(value))
    }
}

impl Importer<'_> {
    pub fn expand_vector(&mut self, intrinsic: VectorIntrinsic, count: usize, result: Ty) -> Result<()> {
        match intrinsic {
            VectorIntrinsic::Portable { operation, lane, length, repertoire } => {
                let mut operands = self.pop_slots(count)?;
                if matches!(operation, Operation::Binary(BinaryOp::Multiply | BinaryOp::Divide)) {
                    for operand in &mut operands {
                        if !self.body.register_type(*operand).is_vector() {
                            *operand = Lanes::new(self, lane, length)
                                .using(repertoire)
                                .apply(Operation::Broadcast, &[*operand]);
                        }
                    }
                }
                let value = Lanes::new(self, lane, length).using(repertoire).apply(operation, &operands);
                let is_short_mask = operation == Operation::SignBits && result == I32 && length == Length::L512;
                let value = if is_short_mask { self.scalar_narrow(Scalar::I32, value) } else { value };
                self.push_vector_result(value, result);
                Ok(())
            }
            VectorIntrinsic::Load { stride } => {
                if count == 2 {
                    self.advance(stride.into(), BYREF)?;
                }
                self.load_indirect(result)
            }
            VectorIntrinsic::Store { stride } => {
                if count == 3 {
                    self.advance(stride.into(), BYREF)?;
                }
                let value = self.top(2)?;
                self.stack.swap(value, value + 1);
                self.store_indirect(self.stack[value + 1].ty)
            }
            VectorIntrinsic::Machine(intrinsic) => self.machine_instruction(intrinsic, count, result),
            VectorIntrinsic::FirstLaneHolds(compare) => self.first_lane_holds(compare),
            VectorIntrinsic::Test { test, lane, length } => self.test_mask(test, lane, length),
            VectorIntrinsic::StoreLane { lane, index } => self.store_lane(lane, index.into()),
            VectorIntrinsic::MaskedLoad { lane, length } => self.masked_load(lane, length, result),
            VectorIntrinsic::MaskedStore { lane, address_last } => self.masked_store(lane, address_last),
            VectorIntrinsic::Gather { lane, index } => self.gather(lane, index, count, result),
            VectorIntrinsic::WideProduct => self.wide_product(count, result),
            VectorIntrinsic::WideQuotient { unsigned } => self.wide_quotient(unsigned, result),
        }
    }

    pub fn register_slot_type(&mut self, scalar: Scalar) -> Ty {
        if scalar.is_vector() { Ty::Struct(self.intern_shape(Shape::of(scalar))) } else { Ty::Scalar(scalar) }
    }

    pub fn pop_slots(&mut self, count: usize) -> Result<SmallVec<[Slot; 4]>> {
        let entries = (0..count).map(|_| self.pop()).collect::<Result<SmallVec<[_; 4]>>>()?;
        entries.into_iter().rev().map(|entry| self.slot_of(entry)).collect()
    }

    /// Vectors of one length may differ in alignment, and so in shape.
    pub fn push_vector_result(&mut self, value: Slot, result: Ty) {
        let differs = matches!(result, Ty::Struct(_)) && self.body.slot_type(value) != result;
        let value = if differs { self.load_part(result, value, 0) } else { value };
        self.push_slot(value);
    }
}
