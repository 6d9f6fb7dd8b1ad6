//! The x86 intrinsics that are one row of the table of instructions.

use std::ops::Range;

use cilica_abi::thread::Trap;
use cilica_abi::value::Scalar;
use cilica_jit_api::intrinsic::{Immediate, MachineIntrinsic, Operands};
use cilica_jit_api::slot_ir::{BinaryOp, Condition, Op, OpIndex, Operand, Slot, Ty};
use cilica_jit_api::vector::{Form, Instruction, Lane, Lanes, Length, VectorOp};
use smallvec::SmallVec;

use crate::emit::widened;
use crate::importer::{I64, Importer, Result};
use crate::stack::Value;
use crate::vectors::vector_op;

const ROUNDING_MODES: Range<i32> = VectorOp::ROUNDS as i32..VectorOp::ROUNDS as i32 + 4;
/// A fault below this address is a null reference.
const NULL_PAGE: i32 = 4096;

impl Importer<'_> {
    pub fn machine_instruction(&mut self, intrinsic: MachineIntrinsic, count: usize, result: Ty) -> Result<()> {
        let MachineIntrinsic { op, lane, .. } = intrinsic;
        let form = op.instruction.form();
        let (immediate, choices) = self.pop_immediate(intrinsic)?;
        let operands = self.pop_operands(intrinsic, count - usize::from(intrinsic.immediate != Immediate::Fixed))?;
        let ty = match form {
            _ if form.gives_mask() => I64,
            Form::MaskedStore => self.body.slot_type(operands[0]),
            _ => widened(result),
        };
        let with = |immediate: u8, to: Slot| vector_op(VectorOp { immediate, ..op }, to, &operands);
        match immediate {
            Operand::Const(constant) => self.push_op(ty, |to| with(constant as u8, to)),
            Operand::Slot(_) => {
                let (to, done) = (self.temporary(ty), self.new_label());
                self.for_each_immediate(immediate, choices, done, &|immediate| with(immediate, to));
                self.place_label(done);
                self.push_op(ty, |copy| Op::Move { to: copy, from: Operand::Slot(to) });
            }
        }
        if form == Form::MaskedStore {
            self.pop()?;
        } else if form.gives_mask() {
            let mask = self.pop_slots(1)?[0];
            let spread = Lanes::new(self, lane, op.length).spread_mask(mask);
            self.push_vector_result(spread, result);
        }
        Ok(())
    }

    /// With the values that it can have.
    fn pop_immediate(&mut self, intrinsic: MachineIntrinsic) -> Result<(Operand, Range<i32>)> {
        let valid = match intrinsic.immediate {
            Immediate::Fixed => return Ok((Operand::Const(intrinsic.op.immediate.into()), 0..0)),
            Immediate::Byte => 0..256,
            Immediate::Below(limit) => 0..limit.into(),
            Immediate::Rounding => 0..ROUNDING_MODES.end,
        };
        let entry = self.pop()?;
        let mut immediate = match entry.value {
            Value::Integer(constant) => Operand::Const((constant as u8).into()),
            _ => self.operand(entry)?,
        };
        if intrinsic.immediate != Immediate::Byte && !matches!(immediate, Operand::Const(it) if valid.contains(&it)) {
            let operands = [self.operand(entry)?, Operand::Const(valid.end)];
            self.trap_if(Trap::ArgumentOutOfRange, Condition::AboveOrEqual, Scalar::I32, operands);
        }
        if intrinsic.immediate != Immediate::Rounding {
            return Ok((immediate, valid));
        }
        // Only the two lowest bits count.
        immediate = match immediate {
            Operand::Const(mode) => Operand::Const(mode & 3 | ROUNDING_MODES.start),
            Operand::Slot(_) => {
                let mode = self.binary(BinaryOp::And, Scalar::I32, immediate, Operand::Const(3));
                self.binary(BinaryOp::Or, Scalar::I32, mode, Operand::Const(ROUNDING_MODES.start))
            }
        };
        Ok((immediate, ROUNDING_MODES))
    }

    fn pop_operands(&mut self, intrinsic: MachineIntrinsic, count: usize) -> Result<SmallVec<[Slot; 4]>> {
        let MachineIntrinsic { op, operands: order, lane, loads, .. } = intrinsic;
        if let Some(scalar) = loads {
            let ty = self.register_slot_type(scalar);
            self.load_indirect(ty)?;
        }
        let mut operands = self.pop_slots(count)?;
        if order == Operands::Count || loads.is_some_and(Scalar::is_small) {
            let integer = operands.pop().expect("an operand");
            operands.push(Lanes::new(self, Lane::I32, Length::L128).emit(Instruction::Movd, &[integer]));
        }
        match order {
            Operands::Swapped => operands.reverse(),
            Operands::Repeated => operands.push(operands[0]),
            Operands::MaskInMiddle => operands.swap(1, 2),
            Operands::MaskedAccess => operands.rotate_right(1),
            Operands::InOrder | Operands::Count => {}
        }
        if op.instruction.form().takes_mask() {
            operands[2] = Lanes::new(self, lane, op.length).to_mask(operands[2]);
        }
        if order == Operands::MaskedAccess {
            self.spill_addressed()?;
            let [address, mask] = [operands[1], operands[2]].map(Operand::Slot);
            let valid = self.skip_if(Condition::AboveOrEqual, Scalar::I64, address, Operand::Const(NULL_PAGE));
            self.trap_if(Trap::NullReference, Condition::NotEqual, Scalar::I64, [mask, Operand::Const(0)]);
            self.place_label(valid);
        }
        Ok(operands)
    }

    /// An immediate that is not a constant chooses among all the instructions that it could mean.
    pub fn for_each_immediate(&mut self, byte: Operand, range: Range<i32>, done: OpIndex, op: &dyn Fn(u8) -> Op) {
        if range.len() == 1 {
            self.emit(op(range.start as u8));
            return self.emit(Op::Jump { target: done });
        }
        let middle = range.start.midpoint(range.end);
        let upper = self.skip_if(Condition::AboveOrEqual, Scalar::I32, byte, Operand::Const(middle));
        self.for_each_immediate(byte, range.start..middle, done, op);
        self.place_label(upper);
        self.for_each_immediate(byte, middle..range.end, done, op);
    }
}
