//! Portable operations on 128 bits, as sequences of arm64's instructions.

use cilica_abi::value::Scalar;

use super::Neon::{self, *};
use super::NeonOp;
use crate::slot_ir::{BinaryOp, Condition, UnaryOp};
use crate::vector::{Lane, Operation, VectorBuilder};

/// Writes operations on vectors with one type of lane.
pub struct NeonLanes<'a, B> {
    builder: &'a mut B,
    lane: Lane,
}

impl<'a, B: VectorBuilder> NeonLanes<'a, B> {
    pub const fn new(builder: &'a mut B, lane: Lane) -> Self {
        Self { builder, lane }
    }

    pub(crate) fn apply(&mut self, operation: Operation, operands: &[B::Value]) -> B::Value {
        match (operation, operands) {
            (Operation::Zero, _) => self.constant(|_| 0),
            (Operation::AllBitsSet, _) => self.constant(|_| u64::MAX),
            (Operation::Broadcast, &[value]) => self.broadcast(value),
            (Operation::FromLanes, _) => {
                let zero = self.constant(|_| 0);
                (0..).zip(operands).fold(zero, |vector, (index, &value)| self.insert(vector, index, value))
            }
            (Operation::FirstLane, &[vector]) => self.extract(vector, 0),
            (Operation::Unary(op), &[vector]) => self.unary(op, vector),
            (Operation::Binary(op), &[left, right]) => self.binary(op, left, right),
            (Operation::Saturating(BinaryOp::Add), _) => self.emit(self.by_sign(Sqadd, Uqadd), operands),
            (Operation::Saturating(_), _) => self.emit(self.by_sign(Sqsub, Uqsub), operands),
            (Operation::AndNot, _) => self.emit(Bic, operands),
            (Operation::Minimum, &[left, right]) => self.extreme(false, left, right),
            (Operation::Maximum, &[left, right]) => self.extreme(true, left, right),
            (Operation::MultiplyAdd, &[left, right, addend]) => self.emit(Fmla, &[addend, left, right]),
            (Operation::Compare(condition), &[left, right]) => self.compare(condition, left, right),
            (Operation::All(condition), &[left, right]) => self.quantify(condition, left, right, true, true),
            (Operation::Any(Condition::NotEqual), &[a, b]) => self.quantify(Condition::Equal, a, b, true, false),
            (Operation::Any(condition), &[left, right]) => self.quantify(condition, left, right, false, false),
            (Operation::Select, _) => self.emit(Bsl, operands),
            (Operation::SignBits, &[vector]) => self.sign_bits(vector),
            (Operation::Sum, &[vector]) => self.sum(vector),
            (Operation::Widen { upper }, _) => {
                let row = if self.lane.is_float() { Fcvtl } else { self.by_sign(Sshll, Ushll) };
                self.emit_as(Scalar::V128, row, upper, 0, operands)
            }
            (Operation::Narrow, &[lower, upper]) if self.lane.is_float() => {
                let halves =
                    [lower, upper].map(|wide| self.on(Lane::F32).emit_as(Scalar::V128, Fcvtn, false, 0, &[wide]));
                self.join(halves)
            }
            (Operation::Narrow, _) => self.on(Lane::UNSIGNED[self.lane.size_class() - 1]).emit(Uzp1, operands),
            (Operation::ToFloat, _) => self.emit(self.by_sign(Scvtf, Ucvtf), operands),
            (Operation::ToInteger { unsigned, .. }, _) => self.emit(if unsigned { Fcvtzu } else { Fcvtzs }, operands),
            (Operation::Shuffle, &[vector, indices]) => self.unsigned().shuffle(vector, indices),
            _ => panic!("{operation:?} does not take {} vectors of 128 bits", operands.len()),
        }
    }

    /// On all 128 bits.
    pub fn emit(&mut self, row: Neon, operands: &[B::Value]) -> B::Value {
        self.emit_as(Scalar::V128, row, true, 0, operands)
    }

    pub fn emit_as(&mut self, ty: Scalar, row: Neon, is_whole: bool, immediate: u8, operands: &[B::Value]) -> B::Value {
        // One name for each instruction lets equal ones be merged.
        let lane = if row.row().is_for_bytes() { Lane::U8 } else { Lane::UNSIGNED[self.lane.size_class()] };
        self.builder.vector(NeonOp { row, lane, is_whole }.with(immediate), ty, operands)
    }

    pub const fn on(&mut self, lane: Lane) -> NeonLanes<'_, B> {
        NeonLanes { builder: self.builder, lane }
    }

    const fn unsigned(&mut self) -> NeonLanes<'_, B> {
        self.on(Lane::UNSIGNED[self.lane.size_class()])
    }

    const fn by_sign(&self, signed: Neon, unsigned: Neon) -> Neon {
        if self.lane.is_unsigned() { unsigned } else { signed }
    }

    const fn bits(&self) -> u8 {
        8 * self.lane.size() as u8
    }

    /// Each lane holds the low bits of what its number gives.
    pub fn constant(&mut self, lane: impl Fn(u64) -> u64) -> B::Value {
        let (bits, count) = (u64::from(self.bits()), 8 / u64::from(self.lane.size()));
        let [low, high] = [0, count].map(|first| {
            (0..count).fold(0, |word, at| word | (lane(first + at) & u64::MAX >> (64 - bits)) << (at * bits)) as i64
        });
        let word = self.builder.integer(Scalar::I64, low);
        let both = self.on(Lane::U64).broadcast(word);
        if high == low {
            return both;
        }
        let word = self.builder.integer(Scalar::I64, high);
        self.on(Lane::U64).insert(both, 1, word)
    }

    pub fn broadcast(&mut self, value: B::Value) -> B::Value {
        self.emit(if self.lane.is_float() { DupLane } else { Dup }, &[value])
    }

    /// Of the lower halves of two vectors.
    pub fn join(&mut self, halves: [B::Value; 2]) -> B::Value {
        self.on(Lane::U64).emit(Zip1, &halves)
    }

    /// A small integer is extended.
    pub fn extract(&mut self, vector: B::Value, index: u8) -> B::Value {
        self.builder.vector(NeonOp::extracting(self.lane).with(index), self.lane.scalar().widened(), &[vector])
    }

    pub fn insert(&mut self, vector: B::Value, index: u8, value: B::Value) -> B::Value {
        self.emit_as(Scalar::V128, if self.lane.is_float() { InsLane } else { Ins }, true, index, &[vector, value])
    }

    fn unary(&mut self, op: UnaryOp, vector: B::Value) -> B::Value {
        let row = match (op, self.lane.is_float()) {
            (UnaryOp::Not, _) => Mvn,
            (UnaryOp::Negate, false) => Neg,
            (UnaryOp::Abs, false) if self.lane.is_unsigned() => return vector,
            (UnaryOp::Abs, false) => Abs,
            (UnaryOp::Negate, _) => Fneg,
            (UnaryOp::Abs, _) => Fabs,
            (UnaryOp::Sqrt, _) => Fsqrt,
            (UnaryOp::Floor, _) => Frintm,
            (UnaryOp::Ceiling, _) => Frintp,
            (UnaryOp::Truncate, _) => Frintz,
            (UnaryOp::Round, _) => Frintn,
            _ => unreachable!("{op:?} is not for vectors"),
        };
        self.emit(row, &[vector])
    }

    fn binary(&mut self, op: BinaryOp, left: B::Value, right: B::Value) -> B::Value {
        let row = match (op, self.lane.is_float()) {
            (BinaryOp::And, _) => And,
            (BinaryOp::Or, _) => Orr,
            (BinaryOp::Xor, _) => Eor,
            (BinaryOp::Add, true) => Fadd,
            (BinaryOp::Subtract, true) => Fsub,
            (BinaryOp::Multiply, true) => Fmul,
            (BinaryOp::Divide, true) => Fdiv,
            (BinaryOp::Add, false) => Add,
            (BinaryOp::Subtract, false) => Sub,
            (BinaryOp::Multiply, false) if self.lane.size() == 8 => return self.multiply_words(left, right),
            (BinaryOp::Multiply, false) => Mul,
            _ => return self.shift(op, left, right),
        };
        self.emit(row, &[left, right])
    }

    fn multiply_words(&mut self, left: B::Value, right: B::Value) -> B::Value {
        let mut halves = self.on(Lane::U32);
        let crossed = halves.emit(Rev64, &[right]);
        let products = halves.emit(Mul, &[left, crossed]);
        let sums = halves.emit(Uaddlp, &[products]);
        let [left, right] = [left, right].map(|words| halves.emit_as(Scalar::V128, Xtn, false, 0, &[words]));
        let upper = self.emit_as(Scalar::V128, Shl, true, 32, &[sums]);
        self.on(Lane::U32).emit_as(Scalar::V128, Umlal, false, 0, &[upper, left, right])
    }

    /// The count is taken modulo the lane's width. The instructions read each lane's from its lowest byte, and shift
    /// right if that is negative.
    fn shift(&mut self, op: BinaryOp, vector: B::Value, count: B::Value) -> B::Value {
        let limit = self.builder.integer(Scalar::I32, (self.bits() - 1).into());
        let mut count = self.builder.scalar_binary(BinaryOp::And, count, limit);
        if op != BinaryOp::ShiftLeft {
            let zero = self.builder.integer(Scalar::I32, 0);
            count = self.builder.scalar_binary(BinaryOp::Subtract, zero, count);
        }
        let counts = self.on(Lane::U8).broadcast(count);
        self.emit(if op == BinaryOp::ShiftRight { self.by_sign(Sshl, Ushl) } else { Ushl }, &[vector, counts])
    }

    fn extreme(&mut self, largest: bool, left: B::Value, right: B::Value) -> B::Value {
        if self.lane.is_float() || self.lane.size() == 8 {
            let wins = self.compare(if largest { Condition::Greater } else { Condition::Less }, left, right);
            return self.emit(Bsl, &[wins, left, right]);
        }
        self.emit(if largest { self.by_sign(Smax, Umax) } else { self.by_sign(Smin, Umin) }, &[left, right])
    }

    fn compare(&mut self, condition: Condition, left: B::Value, right: B::Value) -> B::Value {
        use Condition::*;
        let row = match (condition, self.lane.is_float()) {
            (NotEqual, _) => {
                let equal = self.compare(Equal, left, right);
                return self.emit(Mvn, &[equal]);
            }
            (Less | LessOrEqual, _) => return self.compare(condition.swapped(), right, left),
            (Equal, true) => Fcmeq,
            (Greater, true) => Fcmgt,
            (GreaterOrEqual, true) => Fcmge,
            (Equal, false) => Cmeq,
            (Greater, false) => self.by_sign(Cmgt, Cmhi),
            (GreaterOrEqual, false) => self.by_sign(Cmge, Cmhs),
            _ => unreachable!("a lane's type says whether it is unsigned"),
        };
        self.emit(row, &[left, right])
    }

    /// Whether the lanes that meet the condition are, or are not, all of them or none.
    fn quantify(&mut self, condition: Condition, left: B::Value, right: B::Value, all: bool, are: bool) -> B::Value {
        let mask = self.compare(condition, left, right);
        let folded = self.on(Lane::U8).emit(if all { Uminp } else { Umaxp }, &[mask, mask]);
        let word = self.on(Lane::U64).extract(folded, 0);
        let wanted = self.builder.integer(Scalar::I64, -i64::from(all));
        self.builder.scalar_compare(if are { Condition::Equal } else { Condition::NotEqual }, word, wanted)
    }

    /// Each sign goes to a bit of its own, and the lanes are added up.
    fn sign_bits(&mut self, vector: B::Value) -> B::Value {
        let signs = self.emit_as(Scalar::V128, Ushr, true, self.bits() - 1, &[vector]);
        let places = self.constant(|lane| lane % 8);
        let placed = self.emit(Ushl, &[signs, places]);
        let total = match self.lane.size() {
            1 => {
                let upper = self.emit_as(Scalar::V128, Ext, true, 8, &[placed, placed]);
                let pairs = self.emit(Zip1, &[placed, upper]);
                self.on(Lane::U16).emit(Addv, &[pairs])
            }
            8 => self.emit(Addp, &[placed, placed]),
            _ => self.emit(Addv, &[placed]),
        };
        self.on(Lane::U32).extract(total, 0)
    }

    /// Neighbours first, as the class library's own code rounds.
    fn sum(&mut self, vector: B::Value) -> B::Value {
        let total = match self.lane {
            Lane::F32 => (0..2).fold(vector, |sums, _| self.emit(Faddp, &[sums, sums])),
            Lane::F64 => self.emit(Faddp, &[vector, vector]),
            Lane::I64 | Lane::U64 => self.emit(Addp, &[vector, vector]),
            _ => self.emit(Addv, &[vector]),
        };
        self.extract(total, 0)
    }

    /// Each index becomes those of its lane's bytes, which are past the table if it is.
    fn shuffle(&mut self, vector: B::Value, mut indices: B::Value) -> B::Value {
        let size = u64::from(self.lane.size());
        if size > 1 {
            let [count, spread, offsets] =
                [16 / size, size * 0x0101_0101_0101_0101, 0x0706_0504_0302_0100].map(|bits| self.constant(|_| bits));
            let limited = self.extreme(false, indices, count);
            let starts = self.binary(BinaryOp::Multiply, limited, spread);
            indices = self.emit(Add, &[starts, offsets]);
        }
        self.emit(Tbl, &[vector, indices])
    }
}
