//! Vector operations, folded as they are emitted: constants, shifts by constants, and lanes that
//! are taken out of a vector only to be put back.

use cilica_jit_api::vector::Instruction::{self, *};
use cilica_jit_api::vector::{Form, Length, VectorBuilder, VectorOp};
use cilica_jit_ssa::{BinaryOp, Condition, Conversion, Op, Scalar, Value, VectorBits};
use smallvec::SmallVec;

use super::{Emitter, Position};

impl VectorBuilder for Emitter {
    type Value = Value;

    fn vector(&mut self, op: VectorOp, ty: Scalar, operands: &[Value]) -> Value {
        if let Neon(neon) = op.instruction {
            return self.neon(neon, op.immediate, ty, operands);
        }
        if op.instruction.form().accesses_memory() {
            return self.append(Op::Vector(op), Some(ty), operands, Position::default());
        }
        let constants: SmallVec<[_; 3]> = operands.iter().map(|&operand| self.function.as_bits(operand)).collect();
        if let Some(all) = constants.iter().copied().collect::<Option<SmallVec<[_; 3]>>>()
            && let Some(bits) = evaluate(op, &all)
        {
            return self.function.constant_of_bits(ty, bits);
        }
        if op.instruction.form() == Form::Commutative && constants[0].is_some() && constants[1].is_none() {
            return self.vector(op, ty, &[operands[1], operands[0]]);
        }
        let folded = self
            .fold_vector(op, ty, operands, constants.get(1).copied().flatten())
            .or_else(|| self.fold_masks(op, ty, operands));
        folded.unwrap_or_else(|| self.pure(Op::Vector(op), ty, operands))
    }

    fn integer(&mut self, ty: Scalar, bits: i64) -> Value {
        self.constant(ty, bits)
    }

    fn scalar_binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.binary(op, left, right)
    }

    fn scalar_compare(&mut self, condition: Condition, left: Value, right: Value) -> Value {
        let verdict = self.test(condition, left, right);
        self.truth(verdict)
    }

    fn scalar_narrow(&mut self, to: Scalar, value: Value) -> Value {
        self.convert(Conversion::Narrow(to), Scalar::I32, value)
    }
}

impl Emitter {
    fn fold_vector(
        &mut self,
        op: VectorOp,
        ty: Scalar,
        operands: &[Value],
        right: Option<VectorBits>,
    ) -> Option<Value> {
        let left = operands[0];
        let filled = |byte: u8| right.is_some_and(|bits| bits[..ty.size() as usize].iter().all(|&other| other == byte));
        match op.instruction {
            Pxor | Por | Paddb | Paddw | Paddd | Paddq if filled(0) && self.ty(left) == ty => Some(left),
            Pand if filled(0xFF) && self.ty(left) == ty => Some(left),
            Insertps if op.immediate & 0xCF == 0 => {
                let (source, lane) = self.single_lane(operands[1]).filter(|&(_, lane)| lane == op.immediate >> 4)?;
                let (base, mask) = match self.vector_definition(left) {
                    Some((Blendps, mask, &[base, other])) if other == source => (base, mask),
                    _ => (left, 0),
                };
                let blend = VectorOp { instruction: Blendps, immediate: mask | 1 << lane, ..op };
                Some(if blend.immediate == 0xF { source } else { self.vector(blend, ty, &[base, source]) })
            }
            Movaps | Pshufd if ty == Scalar::F32 => {
                let lane = op.immediate & 3;
                let source = match self.vector_definition(left)? {
                    (Insertps, at, &[_, value]) if at == lane << 4 && self.ty(value) == ty => return Some(value),
                    (Insertps, at, &[base, _]) if at & 0xCF == 0 && at != lane << 4 => base,
                    (Blendps, mask, &[clear, set]) => [clear, set][usize::from(mask >> lane & 1)],
                    _ => return None,
                };
                Some(self.vector(op, ty, &[source]))
            }
            instruction => {
                let (instruction, count) = (shift_by_immediate(instruction)?, lane(&right?, 8, 0));
                Some(self.vector(VectorOp { instruction, immediate: count.min(0xFF) as u8, ..op }, ty, &[left]))
            }
        }
    }

    fn vector_definition(&self, value: Value) -> Option<(Instruction, u8, &[Value])> {
        match self.function[value].op {
            Op::Vector(op) if op.length == Length::L128 => {
                Some((op.instruction, op.immediate, &self.function[value].args))
            }
            _ => None,
        }
    }

    /// The vector and the lane that an `F32` was taken from.
    fn single_lane(&self, value: Value) -> Option<(Value, u8)> {
        match self.vector_definition(value)? {
            (Movaps | Pshufd, lane, &[source]) if self.ty(value) == Scalar::F32 && self.ty(source) == Scalar::V128 => {
                Some((source, lane & 3))
            }
            _ => None,
        }
    }
}

fn shift_by_immediate(instruction: Instruction) -> Option<Instruction> {
    Some(match instruction {
        Psllw => PsllwBy,
        Pslld => PslldBy,
        Psllq => PsllqBy,
        Psrlw => PsrlwBy,
        Psrld => PsrldBy,
        Psrlq => PsrlqBy,
        Psraw => PsrawBy,
        Psrad => PsradBy,
        Psraq => PsraqBy,
        _ => return None,
    })
}

pub(super) fn lane(bits: &VectorBits, size: usize, index: usize) -> u64 {
    let mut bytes = [0; 8];
    bytes[..size].copy_from_slice(&bits[index * size..][..size]);
    u64::from_le_bytes(bytes)
}

/// Only what the class library and the vectorizer build their constants with.
fn evaluate(op: VectorOp, operands: &[VectorBits]) -> Option<VectorBits> {
    let (left, right) = (&operands[0], &operands[operands.len() - 1]);
    let (length, immediate) = (op.length.bytes() as usize, usize::from(op.immediate));
    let lanes = |size: usize, make: &dyn Fn(usize) -> u64| -> VectorBits {
        std::array::from_fn(|byte| if byte < length { make(byte / size).to_le_bytes()[byte % size] } else { 0 })
    };
    let pairs =
        |size, combine: fn(u64, u64) -> u64| lanes(size, &|at| combine(lane(left, size, at), lane(right, size, at)));
    let broadcast = |size| lanes(size, &|_| lane(left, size, 0));
    let extract =
        |size, index: usize| lanes(size, &|at| if at == 0 { lane(left, size, index % (16 / size)) } else { 0 });
    let insert = |size, index: usize| {
        lanes(size, &|at| if at == index % (16 / size) { lane(right, size, 0) } else { lane(left, size, at) })
    };
    let part_index = |words: usize| immediate % (length / 8 / words);
    let extract_part = |words| lanes(8, &|at| lane(left, 8, part_index(words) * words + at % words));
    let insert_part = |words| {
        lanes(8, &|at| if at / words == part_index(words) { lane(right, 8, at % words) } else { lane(left, 8, at) })
    };
    Some(match op.instruction {
        Movaps => lanes(8, &|at| lane(left, 8, at)),
        Movd => extract(4, 0),
        Movq => extract(8, 0),
        Pextrb => extract(1, immediate),
        Pextrw => extract(2, immediate),
        Pextrd => extract(4, immediate),
        Pextrq => extract(8, immediate),
        Pshufd => lanes(4, &|at| lane(left, 4, at & !3 | immediate >> (at % 4 * 2) & 3)),
        Pshufb => {
            lanes(1, &|at| if right[at] < 0x80 { left[at & !15 | usize::from(right[at] & 15)].into() } else { 0 })
        }
        Permd => lanes(4, &|at| lane(right, 4, lane(left, 4, at) as usize % (length / 4))),
        Pbroadcastb => broadcast(1),
        Pbroadcastw => broadcast(2),
        Pbroadcastd => broadcast(4),
        Pbroadcastq => broadcast(8),
        Pinsrb => insert(1, immediate),
        Pinsrw => insert(2, immediate),
        Pinsrd => insert(4, immediate),
        Pinsrq => insert(8, immediate),
        Insertps if immediate & 0xCF == 0 => insert(4, immediate >> 4),
        Movlhps => insert(8, 1),
        Blendpd => lanes(8, &|at| lane(if immediate >> at & 1 == 0 { left } else { right }, 8, at)),
        Inserti128 => insert_part(2),
        Inserti256 => insert_part(4),
        Extracti128 => extract_part(2),
        Extracti256 => extract_part(4),
        Pand => pairs(8, |a, b| a & b),
        Pandn => pairs(8, |a, b| !a & b),
        Por => pairs(8, |a, b| a | b),
        Pxor => pairs(8, |a, b| a ^ b),
        Paddusb => pairs(1, |a, b| (a + b).min(0xFF)),
        Paddq => pairs(8, u64::wrapping_add),
        Pcmpgtd => pairs(4, |a, b| u64::from(a as i32 > b as i32).wrapping_neg()),
        Pcmpgtq => pairs(8, |a, b| u64::from(a as i64 > b as i64).wrapping_neg()),
        _ => return None,
    })
}
