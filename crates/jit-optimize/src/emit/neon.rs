//! arm64's vector operations, folded as they are emitted: constants, shifts by constants, and 64-bit vectors that pass
//! through an integer only because that is how they are kept.

use cilica_jit_api::vector::Instruction;
use cilica_jit_api::vector::neon::Neon::*;
use cilica_jit_api::vector::neon::NeonOp;
use cilica_jit_ssa::{Op, Scalar, Value, VectorBits};
use smallvec::SmallVec;

use super::Emitter;
use super::vector::lane;

impl Emitter {
    pub(super) fn neon(&mut self, op: NeonOp, immediate: u8, ty: Scalar, operands: &[Value]) -> Value {
        let constants: SmallVec<[_; 3]> = operands.iter().map(|&operand| self.function.as_bits(operand)).collect();
        if let Some(all) = constants.iter().copied().collect::<Option<SmallVec<[_; 3]>>>()
            && let Some(bits) = evaluate(op, immediate.into(), &all)
        {
            return self.function.constant_of_bits(ty, bits);
        }
        let first = &self.function[operands[0]];
        let source = match first.op {
            Op::Vector(source) if let Instruction::Neon(row) = source.instruction => Some((row.row, source.immediate)),
            _ => None,
        };
        match (op.row, immediate, source) {
            (FromWord, _, Some((UmovWord, 0))) | (UmovWord, 0, Some((FromWord, _))) if self.ty(first.args[0]) == ty => {
                first.args[0]
            }
            (Sshl | Ushl, ..)
                if let Some((op, count)) = constants[1].and_then(|counts| shift_by_immediate(op, &counts)) =>
            {
                self.pure(Op::Vector(op.with(count)), ty, &operands[..1])
            }
            _ => self.pure(Op::Vector(op.with(immediate)), ty, operands),
        }
    }
}

fn shift_by_immediate(op: NeonOp, counts: &VectorBits) -> Option<(NeonOp, u8)> {
    let count = counts[0] as i8;
    let row = match op.row {
        _ if count >= 0 => Shl,
        Sshl => Sshr,
        _ => Ushr,
    };
    let is_uniform = counts[..16].iter().all(|&other| other == counts[0]);
    let fits = row.row().immediates(op.lane, op.is_whole).contains(&count.unsigned_abs());
    (is_uniform && fits).then_some((NeonOp { row, ..op }, count.unsigned_abs()))
}

/// Only what constants are built with.
fn evaluate(op: NeonOp, immediate: usize, operands: &[VectorBits]) -> Option<VectorBits> {
    let (left, right, size) = (&operands[0], &operands[operands.len() - 1], op.lane.size() as usize);
    let filling = |length: usize, make: &dyn Fn(usize) -> u64| -> VectorBits {
        std::array::from_fn(|byte| if byte < length { make(byte / size).to_le_bytes()[byte % size] } else { 0 })
    };
    let lanes = |make: &dyn Fn(usize) -> u64| filling(if op.is_whole { 16 } else { 8 }, make);
    let pairs = |combine: fn(u64, u64) -> u64| lanes(&|at| combine(lane(left, size, at), lane(right, size, at)));
    Some(match op.row {
        Dup | DupLane | FromWord => lanes(&|_| lane(left, size, immediate)),
        Umov | UmovWord => filling(size, &|_| lane(left, size, immediate)),
        Ins | InsLane => lanes(&|at| if at == immediate { lane(right, size, 0) } else { lane(left, size, at) }),
        And => pairs(|a, b| a & b),
        Bic => pairs(|a, b| a & !b),
        Orr => pairs(|a, b| a | b),
        Eor => pairs(|a, b| a ^ b),
        Mvn => pairs(|a, _| !a),
        Add => pairs(u64::wrapping_add),
        Mul => pairs(u64::wrapping_mul),
        Umin => pairs(u64::min),
        _ => return None,
    })
}
