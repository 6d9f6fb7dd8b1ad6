//! Portable operations on each lane of a vector, as sequences of instructions.

use cilica_abi::value::Scalar;
use serde::{Deserialize, Serialize};

use super::Instruction::{self, *};
use super::Length::{self, L128, L256, L512};
use super::neon::NeonLanes;
use super::{Lane, Repertoire, VectorOp};
use crate::slot_ir::{BinaryOp, Condition, UnaryOp};

/// Whatever writes an IR that has vector operations.
pub trait VectorBuilder {
    type Value: Copy;

    fn vector(&mut self, op: VectorOp, ty: Scalar, operands: &[Self::Value]) -> Self::Value;
    /// An `I32` or an `I64`.
    fn integer(&mut self, ty: Scalar, bits: i64) -> Self::Value;
    /// On `I32`s.
    fn scalar_binary(&mut self, op: BinaryOp, left: Self::Value, right: Self::Value) -> Self::Value;
    /// Of two `I32`s or two `I64`s.
    fn scalar_compare(&mut self, condition: Condition, left: Self::Value, right: Self::Value) -> Self::Value;
    fn scalar_narrow(&mut self, to: Scalar, value: Self::Value) -> Self::Value;
}

/// With the meaning that `Vector128`'s method of that kind has. The lanes are the first operand's,
/// or the result's if there is no vector operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Zero,
    AllBitsSet,
    Broadcast,
    /// From the lowest lane up; the rest are zero.
    FromLanes,
    /// From two halves, or from one and zeros.
    FromHalves,
    Half {
        upper: bool,
    },
    FirstLane,
    /// `Negate`, `Not`, `Abs`, or one for floats only.
    Unary(UnaryOp),
    /// `Add` to `Divide`, the bitwise operations, and shifts by an `I32`. In an intrinsic, an operand
    /// of a product or a quotient may be one value for all lanes.
    Binary(BinaryOp),
    /// `Add` or `Subtract`.
    Saturating(BinaryOp),
    /// The first operand without the bits of the second.
    AndNot,
    /// For floats, the second operand if they are equal or unordered.
    Minimum,
    Maximum,
    /// `left * right + addend`, rounded once.
    MultiplyAdd,
    /// `Equal`, `NotEqual`, or one of the four orders that are not named for being unsigned.
    Compare(Condition),
    All(Condition),
    Any(Condition),
    /// `[mask, if set, if clear]`, bit by bit.
    Select,
    /// An `I64` for 512 bits.
    SignBits,
    Sum,
    Widen {
        upper: bool,
    },
    Narrow,
    ToFloat,
    ToInteger {
        saturating: bool,
        unsigned: bool,
    },
    /// An index out of range gives zero.
    Shuffle,
}

impl Operation {
    /// Whether [`Lanes::apply`] can do it.
    pub fn is_supported(self, lane: Lane, length: Length, repertoire: Repertoire) -> bool {
        // Those two have every conversion between lanes of one size.
        let converts_all = repertoire >= Repertoire::Avx512 || repertoire == Repertoire::AdvSimd;
        match self {
            Self::Unary(UnaryOp::Negate | UnaryOp::Not | UnaryOp::Abs) => true,
            Self::Unary(_) | Self::Binary(BinaryOp::Divide) | Self::MultiplyAdd => lane.is_float(),
            Self::Saturating(_) => lane.size() <= 2 || repertoire == Repertoire::AdvSimd && !lane.is_float(),
            Self::FromHalves | Self::Half { .. } => length > L128,
            Self::Widen { .. } => lane.size() < 8,
            Self::Narrow => lane.size() > 1 && !matches!(lane, Lane::F32),
            Self::ToFloat => lane == Lane::I32 || converts_all && lane.size() >= 4 && !lane.is_float(),
            Self::ToInteger { unsigned, .. } => lane == Lane::F32 && !unsigned || converts_all && lane.is_float(),
            Self::Shuffle if length == L128 || lane.size() == 4 => true,
            Self::Shuffle => repertoire >= if lane.size() == 1 { Repertoire::Avx512Vbmi } else { Repertoire::Avx512 },
            _ => true,
        }
    }
}

/// Writes operations on vectors of one length and one type of lane.
pub struct Lanes<'a, B> {
    pub(super) builder: &'a mut B,
    pub(super) lane: Lane,
    pub(super) length: Length,
    pub(super) has_avx512: bool,
    /// Then only `apply`, `part` and `with_part` may be used.
    pub(super) is_neon: bool,
}

impl<'a, B: VectorBuilder> Lanes<'a, B> {
    pub const fn new(builder: &'a mut B, lane: Lane, length: Length) -> Self {
        Self { builder, lane, length, has_avx512: matches!(length, L512), is_neon: false }
    }

    pub fn using(self, repertoire: Repertoire) -> Self {
        Self { has_avx512: repertoire >= Repertoire::Avx512, is_neon: repertoire == Repertoire::AdvSimd, ..self }
    }

    pub fn apply(&mut self, operation: Operation, operands: &[B::Value]) -> B::Value {
        if self.is_neon {
            return NeonLanes::new(self.builder, self.lane).apply(operation, operands);
        }
        match (operation, operands) {
            (Operation::Zero, _) => self.splat(0),
            (Operation::AllBitsSet, _) => self.splat(-1),
            (Operation::Broadcast, &[value]) => self.broadcast(value),
            (Operation::FromLanes, _) => self.assemble(operands),
            (Operation::FromHalves, _) => self.join_halves(operands[0], operands.get(1).copied()),
            (Operation::Half { upper }, &[vector]) => self.half(vector, upper),
            (Operation::FirstLane, &[vector]) => self.extract(vector, 0),
            (Operation::Unary(op), &[vector]) => self.unary(op, vector),
            (Operation::Binary(op), &[left, right]) => self.binary(op, left, right),
            (Operation::Saturating(op), _) => {
                let by_lane = match op {
                    BinaryOp::Add => [Paddsb, Paddusb, Paddsw, Paddusw],
                    _ => [Psubsb, Psubusb, Psubsw, Psubusw],
                };
                self.emit(by_lane[self.lane as usize], operands)
            }
            (Operation::AndNot, &[left, right]) => self.emit(Pandn, &[right, left]),
            (Operation::Minimum, &[left, right]) => self.extreme(false, left, right),
            (Operation::Maximum, &[left, right]) => self.extreme(true, left, right),
            (Operation::MultiplyAdd, &[left, right, addend]) => {
                self.emit(self.by_precision(Fmaddps, Fmaddpd), &[addend, left, right])
            }
            (Operation::Compare(condition), &[left, right]) => self.compare(condition, left, right),
            (Operation::All(condition), &[left, right]) => self.quantify(condition, left, right, true, true),
            (Operation::Any(Condition::NotEqual), &[a, b]) => self.quantify(Condition::Equal, a, b, true, false),
            (Operation::Any(condition), &[left, right]) => self.quantify(condition, left, right, false, false),
            (Operation::Select, _) if self.has_avx512 => self.emit_with(Pternlogd, Instruction::SELECTS_BITS, operands),
            (Operation::Select, &[mask, set, clear]) => {
                let parts = [self.emit(Pand, &[mask, set]), self.emit(Pandn, &[mask, clear])];
                self.emit(Por, &parts)
            }
            (Operation::SignBits, &[vector]) => self.sign_bits(vector),
            (Operation::Sum, &[vector]) => self.sum(vector),
            (Operation::Widen { upper }, &[vector]) => self.widen(vector, upper),
            (Operation::Narrow, &[lower, upper]) => self.narrow(lower, upper),
            (Operation::ToFloat, _) => {
                self.emit([Cvtdq2ps, Cvtudq2ps, Cvtqq2pd, Cvtuqq2pd][self.lane as usize - Lane::I32 as usize], operands)
            }
            (Operation::ToInteger { saturating, unsigned }, &[vector]) => self.truncate(vector, saturating, unsigned),
            (Operation::Shuffle, &[vector, indices]) => self.shuffle(vector, indices),
            _ => panic!("{operation:?} does not take {} operands", operands.len()),
        }
    }

    pub fn emit(&mut self, instruction: Instruction, operands: &[B::Value]) -> B::Value {
        self.emit_with(instruction, 0, operands)
    }

    pub fn emit_with(&mut self, instruction: Instruction, immediate: u8, operands: &[B::Value]) -> B::Value {
        self.emit_as(self.length.scalar(), instruction, immediate, operands)
    }

    pub(super) fn emit_as(
        &mut self,
        ty: Scalar,
        instruction: Instruction,
        immediate: u8,
        operands: &[B::Value],
    ) -> B::Value {
        self.builder.vector(VectorOp { instruction, length: self.length, immediate }, ty, operands)
    }

    pub(super) const fn with_lane(&mut self, lane: Lane) -> Lanes<'_, B> {
        Lanes { builder: self.builder, lane, length: self.length, has_avx512: self.has_avx512, is_neon: self.is_neon }
    }

    pub(super) const fn with_length(&mut self, length: Length) -> Lanes<'_, B> {
        Lanes { builder: self.builder, lane: self.lane, length, has_avx512: self.has_avx512, is_neon: self.is_neon }
    }

    pub(super) const fn short(&mut self) -> Lanes<'_, B> {
        self.with_length(L128)
    }

    pub(super) const fn halved(&mut self) -> Lanes<'_, B> {
        self.with_length(self.length.halved())
    }

    pub(super) const fn by_size(&self, choices: [Instruction; 4]) -> Instruction {
        choices[self.lane.size_class()]
    }

    const fn by_precision(&self, single: Instruction, double: Instruction) -> Instruction {
        if self.lane.size() == 4 { single } else { double }
    }

    const fn bits(&self) -> u32 {
        8 * self.lane.size()
    }

    /// Each lane holds the low bits of this.
    pub fn splat(&mut self, bits: i64) -> B::Value {
        let mask = u64::MAX >> (64 - self.bits());
        let word = self.builder.integer(Scalar::I64, ((bits as u64 & mask) * (u64::MAX / mask)) as i64);
        self.with_lane(Lane::I64).broadcast(word)
    }

    fn sign_mask(&mut self) -> B::Value {
        self.splat(1 << (self.bits() - 1))
    }

    pub fn unary(&mut self, op: UnaryOp, vector: B::Value) -> B::Value {
        const NO_INEXACT_EXCEPTION: u8 = 8;
        let float = self.lane.is_float();
        let (instruction, constant) = match op {
            UnaryOp::Not => (Pxor, self.splat(-1)),
            UnaryOp::Negate if float => (Pxor, self.sign_mask()),
            UnaryOp::Negate => (self.by_size([Psubb, Psubw, Psubd, Psubq]), self.splat(0)),
            UnaryOp::Abs if float => (Pandn, self.sign_mask()),
            UnaryOp::Abs if self.lane.is_unsigned() => return vector,
            UnaryOp::Abs if self.lane == Lane::I64 && !self.has_avx512 => {
                let zero = self.splat(0);
                let negative = self.emit(Pcmpgtq, &[zero, vector]);
                return self.flip_and_subtract(vector, negative);
            }
            UnaryOp::Abs => return self.emit(self.by_size([Pabsb, Pabsw, Pabsd, Pabsq]), &[vector]),
            UnaryOp::Sqrt => return self.emit(self.by_precision(Sqrtps, Sqrtpd), &[vector]),
            _ => {
                let modes = [UnaryOp::Round, UnaryOp::Floor, UnaryOp::Ceiling, UnaryOp::Truncate];
                let mode = modes.iter().position(|&mode| mode == op).expect("a rounding") as u8;
                return self.emit_with(self.by_precision(Roundps, Roundpd), NO_INEXACT_EXCEPTION | mode, &[vector]);
            }
        };
        self.emit(instruction, &[constant, vector])
    }

    fn flip_and_subtract(&mut self, vector: B::Value, mask: B::Value) -> B::Value {
        let flipped = self.emit(Pxor, &[vector, mask]);
        self.emit(self.by_size([Psubb, Psubw, Psubd, Psubq]), &[flipped, mask])
    }

    pub fn binary(&mut self, op: BinaryOp, left: B::Value, right: B::Value) -> B::Value {
        let instruction = match (op, self.lane.is_float()) {
            (BinaryOp::And, _) => Pand,
            (BinaryOp::Or, _) => Por,
            (BinaryOp::Xor, _) => Pxor,
            (BinaryOp::Add, true) => self.by_precision(Addps, Addpd),
            (BinaryOp::Subtract, true) => self.by_precision(Subps, Subpd),
            (BinaryOp::Multiply, true) => self.by_precision(Mulps, Mulpd),
            (BinaryOp::Divide, true) => self.by_precision(Divps, Divpd),
            (BinaryOp::Add, false) => self.by_size([Paddb, Paddw, Paddd, Paddq]),
            (BinaryOp::Subtract, false) => self.by_size([Psubb, Psubw, Psubd, Psubq]),
            (BinaryOp::Multiply, false) => return self.multiply(left, right),
            _ => return self.shift(op, left, right),
        };
        self.emit(instruction, &[left, right])
    }

    fn multiply(&mut self, left: B::Value, right: B::Value) -> B::Value {
        match self.lane.size() {
            1 => {
                let low_bytes = self.with_lane(Lane::U16).splat(0xFF);
                let even = self.emit(Pmullw, &[left, right]);
                let odd = [self.emit_with(PsrlwBy, 8, &[left]), self.emit(Pandn, &[low_bytes, right])];
                let parts = [self.emit(Pand, &[even, low_bytes]), self.emit(Pmullw, &odd)];
                self.emit(Por, &parts)
            }
            2 => self.emit(Pmullw, &[left, right]),
            4 => self.emit(Pmulld, &[left, right]),
            _ if self.has_avx512 => self.emit(Pmullq, &[left, right]),
            _ => {
                let cross = [(left, right), (right, left)].map(|(high, low)| {
                    let high = self.emit_with(PsrlqBy, 32, &[high]);
                    self.emit(Pmuludq, &[high, low])
                });
                let cross = self.emit(Paddq, &cross);
                let parts = [self.emit_with(PsllqBy, 32, &[cross]), self.emit(Pmuludq, &[left, right])];
                self.emit(Paddq, &parts)
            }
        }
    }

    /// The count is taken modulo the lane's width.
    fn shift(&mut self, op: BinaryOp, vector: B::Value, count: B::Value) -> B::Value {
        let arithmetic = op == BinaryOp::ShiftRight && !self.lane.is_unsigned();
        if arithmetic && (self.lane.size() == 1 || self.lane.size() == 8 && !self.has_avx512) {
            let sign = self.sign_mask();
            let [vector, sign] = [vector, sign].map(|value| self.shift(BinaryOp::ShiftRightUnsigned, value, count));
            return self.flip_and_subtract(vector, sign);
        }
        let limit = self.builder.integer(Scalar::I32, (self.bits() - 1).into());
        let count = self.builder.scalar_binary(BinaryOp::And, count, limit);
        let instruction = self.by_size(match op {
            BinaryOp::ShiftLeft => [Psllw, Psllw, Pslld, Psllq],
            _ if arithmetic => [Psraw, Psraw, Psrad, Psraq],
            _ => [Psrlw, Psrlw, Psrld, Psrlq],
        });
        let in_vector = self.short().emit(Movd, &[count]);
        let shifted = self.emit(instruction, &[vector, in_vector]);
        if self.lane.size() > 1 {
            return shifted;
        }
        // Bytes shift in pairs, and then lose the bits that came from their neighbours.
        let byte = self.builder.integer(Scalar::I32, 0xFF);
        let kept = self.builder.scalar_binary(op, byte, count);
        let kept = self.broadcast(kept);
        self.emit(Pand, &[shifted, kept])
    }

    pub fn extreme(&mut self, largest: bool, left: B::Value, right: B::Value) -> B::Value {
        let by_lane = match self.lane {
            Lane::I8 => [Pminsb, Pmaxsb],
            Lane::U8 => [Pminub, Pmaxub],
            Lane::I16 => [Pminsw, Pmaxsw],
            Lane::U16 => [Pminuw, Pmaxuw],
            Lane::I32 => [Pminsd, Pmaxsd],
            Lane::U32 => [Pminud, Pmaxud],
            Lane::F32 => [Minps, Maxps],
            Lane::F64 => [Minpd, Maxpd],
            Lane::I64 if self.has_avx512 => [Pminsq, Pmaxsq],
            Lane::U64 if self.has_avx512 => [Pminuq, Pmaxuq],
            Lane::I64 | Lane::U64 => {
                let wins = self.compare(if largest { Condition::Greater } else { Condition::Less }, left, right);
                return self.emit(Pblendvb, &[right, left, wins]);
            }
        };
        self.emit(by_lane[usize::from(largest)], &[left, right])
    }

    pub fn compare(&mut self, condition: Condition, left: B::Value, right: B::Value) -> B::Value {
        use Condition::*;
        match condition {
            _ if self.length == L512 => {
                let mask = self.compare_to_mask(condition, left, right);
                self.spread_mask(mask)
            }
            NotEqual => {
                let equal = self.compare(Equal, left, right);
                self.unary(UnaryOp::Not, equal)
            }
            Greater | GreaterOrEqual => self.compare(condition.swapped(), right, left),
            _ if self.lane.is_float() => {
                let predicate = [Equal, Less, LessOrEqual].iter().position(|&other| other == condition);
                self.emit_with(self.by_precision(Cmpps, Cmppd), predicate.expect("an order") as u8, &[left, right])
            }
            Equal => self.emit(self.by_size([Pcmpeqb, Pcmpeqw, Pcmpeqd, Pcmpeqq]), &[left, right]),
            Less => {
                let mut operands = [right, left];
                if self.lane.is_unsigned() {
                    let bias = self.sign_mask();
                    operands = operands.map(|operand| self.emit(Pxor, &[operand, bias]));
                }
                self.emit(self.by_size([Pcmpgtb, Pcmpgtw, Pcmpgtd, Pcmpgtq]), &operands)
            }
            _ if self.lane.size() == 8 => {
                let greater = self.compare(Less, right, left);
                self.unary(UnaryOp::Not, greater)
            }
            _ => {
                let least = self.extreme(false, left, right);
                self.compare(Equal, least, left)
            }
        }
    }

    /// Whether the lanes that meet the condition are, or are not, all of them or none.
    fn quantify(&mut self, condition: Condition, left: B::Value, right: B::Value, all: bool, are: bool) -> B::Value {
        if self.length == L512 {
            return self.quantify_mask(condition, [left, right], all, are);
        }
        let mask = self.compare(condition, left, right);
        let bits = self.emit_as(Scalar::I32, Pmovmskb, 0, &[mask]);
        let full = if self.length == L256 { -1 } else { 0xFFFF };
        let wanted = self.builder.integer(Scalar::I32, if all { full } else { 0 });
        self.builder.scalar_compare(if are { Condition::Equal } else { Condition::NotEqual }, bits, wanted)
    }

    /// For NaN and for anything out of range, the instructions give the lowest signed integer or the
    /// highest unsigned one.
    fn truncate(&mut self, vector: B::Value, saturating: bool, unsigned: bool) -> B::Value {
        let [single, double] = if unsigned { [Cvttps2udq, Cvttpd2uqq] } else { [Cvttps2dq, Cvttpd2qq] };
        let truncated = self.emit(self.by_precision(single, double), &[vector]);
        if !saturating {
            return truncated;
        }
        if unsigned {
            let zero = self.splat(0);
            let positive = self.compare(Condition::Less, zero, vector);
            return self.emit(Pand, &[truncated, positive]);
        }
        let tops = [(-(i32::MIN as f32)).to_bits().into(), (-(i64::MIN as f64)).to_bits() as i64];
        let top = self.splat(tops[usize::from(self.lane == Lane::F64)]);
        let too_large = self.compare(Condition::LessOrEqual, top, vector);
        let parts = [self.emit(Pxor, &[truncated, too_large]), self.compare(Condition::Equal, vector, vector)];
        self.emit(Pand, &parts)
    }
}
