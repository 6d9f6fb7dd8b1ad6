//! Keeps AVX-512's masks as masks. The class library has only vectors, so each comparison's mask is
//! spread over one, and whatever reads that vector as a mask again is folded here.

use cilica_jit_api::vector::Instruction::{self, *};
use cilica_jit_api::vector::{Length, VectorBuilder, VectorOp};
use cilica_jit_ssa::{BinaryOp, Op, Scalar, Value};

use super::Emitter;

/// A vector that is a mask, spread. The mask has no bits beyond the lanes.
#[derive(Clone, Copy)]
struct Spread {
    mask: Value,
    size_class: usize,
}

impl Emitter {
    pub(super) fn fold_masks(&mut self, op: VectorOp, ty: Scalar, operands: &[Value]) -> Option<Value> {
        let spread = |this: &Self, position: usize| this.as_spread(*operands.get(position)?, op.length);
        let (at, Spread { mask, size_class }) = (0..2).find_map(|at| Some((at, spread(self, at)?)))?;
        let full = self.constant(Scalar::I64, (u64::MAX >> (64 - (op.length.bytes() >> size_class))) as i64);
        // The other of two operands, if it is such a mask too.
        let other = operands.get(1 - at).and_then(|&other| match self.function.as_bits(other) {
            Some(bits) if bits == [0; 64] => Some(self.constant(Scalar::I64, 0)),
            Some(bits) => bits[..op.length.bytes() as usize].iter().all(|&byte| byte == 0xFF).then_some(full),
            None => spread(self, 1 - at).filter(|other| other.size_class == size_class).map(|other| other.mask),
        });
        let pair = other.map(|other| if at == 0 { [mask, other] } else { [other, mask] });
        let is_among = |choices: &[Instruction]| choices.contains(&op.instruction);
        let combined = match (op.instruction, pair) {
            _ if op.instruction == Instruction::TO_MASK[size_class] => return Some(mask),
            (Pternlogd, _) if at == 0 && op.immediate == Instruction::SELECTS_BITS => {
                let blend = VectorOp { instruction: Instruction::MASK_BLEND[size_class], immediate: 0, ..op };
                return Some(self.vector(blend, ty, &[operands[2], operands[1], mask]));
            }
            (_, Some([left, right])) if is_among(&Instruction::COMPARE[2 * size_class..][..2]) => {
                let different = self.binary(BinaryOp::Xor, left, right);
                return match op.immediate {
                    Instruction::IF_EQUAL => Some(self.binary(BinaryOp::Xor, different, full)),
                    Instruction::IF_NOT_EQUAL => Some(different),
                    _ => None,
                };
            }
            (Pand, Some([left, right])) => self.binary(BinaryOp::And, left, right),
            (Por, Some([left, right])) => self.binary(BinaryOp::Or, left, right),
            (Pxor, Some([left, right])) => self.binary(BinaryOp::Xor, left, right),
            (Pandn, Some([left, right])) => {
                let inverted = self.binary(BinaryOp::Xor, left, full);
                self.binary(BinaryOp::And, inverted, right)
            }
            _ => return None,
        };
        Some(self.vector(VectorOp { instruction: Instruction::FROM_MASK[size_class], ..op }, ty, &[combined]))
    }

    fn as_spread(&self, vector: Value, length: Length) -> Option<Spread> {
        let definition = &self.function[vector];
        let Op::Vector(op) = definition.op else { return None };
        let size_class = Instruction::FROM_MASK.iter().position(|&other| other == op.instruction)?;
        (op.length == length).then(|| Spread { mask: definition.args[0], size_class })
    }
}
