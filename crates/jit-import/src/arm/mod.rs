//! The methods of `AdvSimd` and `ArmBase`.

mod memory;

use std::ops::RangeInclusive;

use cilica_abi::thread::Trap;
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{BinaryOp, Condition, Conversion, Op, Operand, Slot, Ty, UnaryOp};
use cilica_jit_api::vector::neon::Neon::{self, *};
use cilica_jit_api::vector::neon::{ArmIntrinsic, Factor, NeonLanes, NeonOp, Operands, RowIntrinsic};
use cilica_jit_api::vector::{Lane, VectorBuilder};
use smallvec::SmallVec;

use crate::importer::{I32, I64, Importer, Result};
use crate::stack::{Entry, Value};
use crate::vectors::vector_op;

/// An argument that is within its range, or else has thrown.
#[derive(Clone)]
struct Immediate {
    value: Operand,
    range: RangeInclusive<u8>,
}

const ZERO: Immediate = Immediate { value: Operand::Const(0), range: 0..=0 };

const fn whole(row: Neon, lane: Lane) -> NeonOp {
    NeonOp { row, lane: Lane::UNSIGNED[lane.size_class()], is_whole: true }
}

impl Importer<'_> {
    pub fn expand_arm(&mut self, intrinsic: ArmIntrinsic, count: usize, result: Ty) -> Result<()> {
        let mut arguments = (0..count).map(|_| self.pop()).collect::<Result<SmallVec<[_; 5]>>>()?;
        arguments.reverse();
        let value = match (intrinsic, &arguments[..]) {
            (ArmIntrinsic::Row(row), arguments) => self.row(row, arguments)?,
            (ArmIntrinsic::Broadcast(lane), &[value]) => {
                let value = self.slot_as(value, Ty::Scalar(lane.scalar().widened()))?;
                NeonLanes::new(self, lane).broadcast(value)
            }
            (ArmIntrinsic::Broadcast(lane), &[vector, index]) => self.selected_lane(lane, vector, index)?,
            (ArmIntrinsic::Extract(lane), &[vector, index]) => {
                let (index, vector) = (self.lane_index(lane, vector, index)?, self.register_of(vector)?);
                self.lane_at(lane, vector, &index)
            }
            (ArmIntrinsic::Insert(lane), &[vector, index, source, ref source_index @ ..]) => {
                let (index, vector) = (self.lane_index(lane, vector, index)?, self.register_of(vector)?);
                let (row, source) = match (source.ty, source_index) {
                    (_, &[at]) => (InsLane, self.selected_lane(lane, source, at)?),
                    (Ty::Struct(_), _) => (InsLane, self.register_of(source)?),
                    _ => (
                        if lane.is_float() { InsLane } else { Ins },
                        self.slot_as(source, Ty::Scalar(lane.scalar().widened()))?,
                    ),
                };
                self.with_immediate(whole(row, lane), &index, 1, Scalar::V128, &[vector, source])
            }
            (ArmIntrinsic::Lookup, &[ref defaults @ .., table, indices]) => {
                self.look_up(defaults.first(), table, indices)?
            }
            (ArmIntrinsic::Load { layout, lane, bytes }, arguments) => {
                return self.load_vectors(layout, lane, bytes.into(), arguments, result);
            }
            (ArmIntrinsic::Store { layout, lane, bytes }, &[address, ref rest @ ..]) => {
                return self.store_vectors(layout, lane, bytes.into(), address, rest);
            }
            (ArmIntrinsic::ReverseBits, &[value]) => self.reverse_bits(value)?,
            (ArmIntrinsic::LeadingSigns, &[value]) => self.leading_signs(value)?,
            _ => unreachable!("{intrinsic:?} does not take {count} arguments"),
        };
        match result {
            Ty::Struct(_) => self.push_registers(&[value], result),
            Ty::Scalar(_) => self.push_slot(value),
        }
        Ok(())
    }

    fn row(&mut self, intrinsic: RowIntrinsic, mut arguments: &[Entry]) -> Result<Slot> {
        let RowIntrinsic { op, operands: order, factor, immediate_unit, kept_bytes } = intrinsic;
        let last = arguments.last().copied().filter(|last| matches!(last.ty, Ty::Scalar(_)));
        arguments = &arguments[..arguments.len() - usize::from(last.is_some())];
        let mut operands =
            arguments.iter().map(|&vector| self.register_of(vector)).collect::<Result<SmallVec<[_; 4]>>>()?;
        let (mut immediate, end) = (ZERO, operands.len() - 1);
        match (factor, last) {
            (Factor::SelectedLane, Some(index)) => {
                operands[end] = self.selected_lane(op.lane, arguments[end], index)?
            }
            (Factor::FirstLane, _) => operands[end] = NeonLanes::new(self, op.lane).emit(DupLane, &operands[end..]),
            (_, Some(last)) => {
                let range = op.row.row().immediates(op.lane, op.is_whole);
                immediate = self.immediate(last, *range.start()..=range.end() / immediate_unit)?;
            }
            _ => {}
        }
        let lower = (order == Operands::AfterLowerHalf).then(|| operands.remove(0));
        match order {
            Operands::Swapped => operands.reverse(),
            Operands::Repeated => operands.push(operands[0]),
            Operands::FirstNegated => operands[0] = NeonLanes::new(self, op.lane).emit(Fneg, &operands[..1]),
            Operands::InOrder | Operands::AfterLowerHalf => {}
        }
        let value = self.with_immediate(op, &immediate, immediate_unit, Scalar::V128, &operands);
        let mut bytes = NeonLanes::new(self, Lane::U8);
        Ok(match lower {
            Some(lower) => bytes.join([lower, value]),
            None if kept_bytes < 8 => {
                let kept = bytes.constant(|at| u64::from(at < kept_bytes.into()).wrapping_neg());
                bytes.emit(And, &[value, kept])
            }
            None => value,
        })
    }

    /// An index past one vector of the table is within the next once 16 is taken away, and an earlier one is not.
    fn look_up(&mut self, defaults: Option<&Entry>, table: Entry, indices: Entry) -> Result<Slot> {
        let mut found = defaults.map(|&defaults| self.register_of(defaults)).transpose()?;
        let (table, indices) = (self.registers_of(table, 16)?, self.register_of(indices)?);
        let mut bytes = NeonLanes::new(self, Lane::U8);
        for (number, part) in (0..).zip(table) {
            let start = (number > 0).then(|| bytes.constant(|_| 16 * number));
            let indices = start.map_or(indices, |start| bytes.emit(Sub, &[indices, start]));
            found = Some(match found {
                Some(found) => bytes.emit(Tbx, &[found, part, indices]),
                None => bytes.emit(Tbl, &[part, indices]),
            });
        }
        Ok(found.expect("a table has a vector"))
    }

    fn reverse_bits(&mut self, value: Entry) -> Result<Slot> {
        let (scalar, value) = self.integer_argument(value)?;
        let mut lanes = NeonLanes::new(self, Lane::of(scalar).expect("an integer"));
        let all = lanes.broadcast(value);
        let reversed_bytes = lanes.emit(Rbit, &[all]);
        let from = Operand::Slot(lanes.extract(reversed_bytes, 0));
        Ok(self.define(Ty::Scalar(scalar), |to| Op::Unary { op: UnaryOp::ByteSwap, ty: scalar, to, from }))
    }

    fn leading_signs(&mut self, value: Entry) -> Result<Slot> {
        let (scalar, value) = self.integer_argument(value)?;
        let signs = self.binary(BinaryOp::ShiftRight, scalar, Operand::Slot(value), Operand::Const(-1));
        let differences = self.binary(BinaryOp::Xor, scalar, Operand::Slot(value), signs);
        let count = self.unary(UnaryOp::LeadingZeros, scalar, differences);
        let after_first = self.binary(BinaryOp::Subtract, scalar, count, Operand::Const(1));
        Ok(self.conversion(Conversion::Narrow(Scalar::I32), I32, after_first))
    }

    fn integer_argument(&mut self, value: Entry) -> Result<(Scalar, Slot)> {
        let scalar = if value.ty == I64 { Scalar::I64 } else { Scalar::I32 };
        Ok((scalar, self.slot_as(value, Ty::Scalar(scalar))?))
    }

    fn register_of(&mut self, vector: Entry) -> Result<Slot> {
        Ok(self.registers_of(vector, self.body.size_of(vector.ty))?[0])
    }

    /// Of one vector or a tuple, each of this many bytes.
    fn registers_of(&mut self, vectors: Entry, bytes: u32) -> Result<SmallVec<[Slot; 4]>> {
        let (slot, size) = (self.slot_of(vectors)?, self.body.size_of(vectors.ty));
        let register = |offset| {
            if bytes == 8 {
                let word = self.load_part(I64, slot, offset);
                return self.vector(
                    NeonOp { is_whole: false, ..whole(FromWord, Lane::U64) }.with(0),
                    Scalar::V128,
                    &[word],
                );
            }
            let ty = self.register_slot_type(Scalar::V128);
            if size == bytes { slot } else { self.load_part(ty, slot, offset) }
        };
        Ok((0..size).step_by(bytes as usize).map(register).collect())
    }

    /// As one vector or a tuple.
    fn push_registers(&mut self, registers: &[Slot], result: Ty) {
        let bytes = self.body.size_of(result) / registers.len() as u32;
        if let (&[only], 16) = (registers, bytes) {
            return self.push_vector_result(only, result);
        }
        let tuple = self.temporary(result);
        for (offset, &register) in (0..).step_by(bytes as usize).zip(registers) {
            let part = if bytes == 8 { self.lane_at(Lane::U64, register, &ZERO) } else { register };
            self.store_part(self.body.slot_type(part), tuple, offset, Operand::Slot(part));
        }
        self.push_slot(tuple);
    }

    /// In all lanes.
    fn selected_lane(&mut self, lane: Lane, vector: Entry, index: Entry) -> Result<Slot> {
        let (index, vector) = (self.lane_index(lane, vector, index)?, self.register_of(vector)?);
        Ok(self.with_immediate(whole(DupLane, lane), &index, 1, Scalar::V128, &[vector]))
    }

    fn lane_at(&mut self, lane: Lane, vector: Slot, index: &Immediate) -> Slot {
        self.with_immediate(NeonOp::extracting(lane), index, 1, lane.scalar().widened(), &[vector])
    }

    fn lane_index(&mut self, lane: Lane, vector: Entry, index: Entry) -> Result<Immediate> {
        self.immediate(index, 0..=(self.body.size_of(vector.ty) / lane.size() - 1) as u8)
    }

    fn immediate(&mut self, argument: Entry, range: RangeInclusive<u8>) -> Result<Immediate> {
        if let Value::Integer(constant) = argument.value
            && range.contains(&(constant as u8))
        {
            return Ok(Immediate { value: Operand::Const((constant as u8).into()), range });
        }
        let byte = self.narrow(argument, Scalar::U8)?;
        let (value, first) = (Operand::Slot(self.slot_of(byte)?), i32::from(*range.start()));
        let distance = self.binary(BinaryOp::Subtract, Scalar::I32, value, Operand::Const(first));
        let count = Operand::Const(range.len() as i32);
        self.trap_if(Trap::ArgumentOutOfRange, Condition::AboveOrEqual, Scalar::I32, [distance, count]);
        Ok(Immediate { value, range })
    }

    /// One that is not a constant chooses among all the instructions that it could mean.
    fn with_immediate(&mut self, op: NeonOp, immediate: &Immediate, unit: u8, ty: Scalar, operands: &[Slot]) -> Slot {
        if let Operand::Const(constant) = immediate.value {
            return self.vector(op.with(constant as u8 * unit), ty, operands);
        }
        let ty = self.register_slot_type(ty);
        let (to, done) = (self.temporary(ty), self.new_label());
        let range = i32::from(*immediate.range.start())..i32::from(*immediate.range.end()) + 1;
        self.for_each_immediate(immediate.value, range, done, &|choice| {
            vector_op(op.with(choice * unit), to, operands)
        });
        self.place_label(done);
        self.define(ty, |copy| Op::Move { to: copy, from: Operand::Slot(to) })
    }
}
