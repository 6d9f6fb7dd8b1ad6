//! AVX-512's masks, through which vectors of 512 bits are compared and chosen among.

use cilica_abi::value::Scalar;

use super::Instruction::{self, *};
use super::{Lane, Lanes, VectorBuilder};
use crate::slot_ir::Condition;

impl Instruction {
    /// These three are by the size of a lane.
    pub const TO_MASK: [Self; 4] = [Pmovb2m, Pmovw2m, Pmovd2m, Pmovq2m];
    pub const FROM_MASK: [Self; 4] = [Pmovm2b, Pmovm2w, Pmovm2d, Pmovm2q];
    pub const MASK_BLEND: [Self; 4] = [Pblendmb, Pblendmw, Pblendmd, Pblendmq];
    /// By [`Lane`].
    pub const COMPARE: [Self; 10] =
        [Pcmpb, Pcmpub, Pcmpw, Pcmpuw, Pcmpd, Pcmpud, Pcmpq, Pcmpuq, CmppsToMask, CmppdToMask];
    /// Immediates of those.
    pub const IF_EQUAL: u8 = 0;
    pub const IF_NOT_EQUAL: u8 = 4;
    /// For `Pternlogd`: the first operand chooses the second's bits, or else the third's.
    pub const SELECTS_BITS: u8 = 0xCA;
}

impl<B: VectorBuilder> Lanes<'_, B> {
    /// Of the lanes' signs.
    pub fn to_mask(&mut self, vector: B::Value) -> B::Value {
        self.emit_as(Scalar::I64, self.by_size(Instruction::TO_MASK), 0, &[vector])
    }

    pub fn spread_mask(&mut self, mask: B::Value) -> B::Value {
        self.emit(self.by_size(Instruction::FROM_MASK), &[mask])
    }

    pub(super) fn compare_to_mask(&mut self, condition: Condition, left: B::Value, right: B::Value) -> B::Value {
        use Condition::*;
        // Floats have two kinds of each negation, for NaN.
        let ordered = if self.lane.is_float() { 8 } else { 0 };
        let predicate = match condition {
            Equal => Instruction::IF_EQUAL,
            Less => 1,
            LessOrEqual => 2,
            NotEqual => Instruction::IF_NOT_EQUAL,
            GreaterOrEqual => 5 + ordered,
            Greater => 6 + ordered,
            _ => unreachable!("a lane's type says whether it is unsigned"),
        };
        self.emit_as(Scalar::I64, Instruction::COMPARE[self.lane as usize], predicate, &[left, right])
    }

    /// Whether the lanes that meet the condition are, or are not, all of them or none.
    pub(super) fn quantify_mask(
        &mut self,
        condition: Condition,
        operands: [B::Value; 2],
        all: bool,
        are: bool,
    ) -> B::Value {
        let (condition, all) =
            if all && condition == Condition::Equal { (Condition::NotEqual, false) } else { (condition, all) };
        let mask = self.compare_to_mask(condition, operands[0], operands[1]);
        let wanted = self.builder.integer(Scalar::I64, if all { full_mask(self.length.bytes(), self.lane) } else { 0 });
        self.builder.scalar_compare(if are { Condition::Equal } else { Condition::NotEqual }, mask, wanted)
    }
}

const fn full_mask(bytes: u32, lane: Lane) -> i64 {
    (u64::MAX >> (64 - bytes / lane.size())) as i64
}
