//! Portable operations that move values between lanes, or between lanes and scalars.

use cilica_abi::value::Scalar;

use super::Instruction::*;
use super::Length::{self, L128, L256, L512};
use super::neon::NeonLanes;
use super::{Lane, Lanes, VectorBuilder};
use crate::slot_ir::{BinaryOp, Condition};

/// For `vpermq`: 256-bit packing works on each half, and leaves the middle quarters exchanged.
const EXCHANGE_MIDDLE: u8 = 0b11_01_10_00;

impl<B: VectorBuilder> Lanes<'_, B> {
    const fn lanes_per_half(&self) -> u32 {
        self.length.bytes() / 2 / self.lane.size()
    }

    pub fn broadcast(&mut self, mut value: B::Value) -> B::Value {
        if !self.lane.is_float() {
            let instruction = self.by_size([Movd, Movd, Movd, Movq]);
            value = self.short().emit(instruction, &[value]);
        }
        self.emit(self.by_size([Pbroadcastb, Pbroadcastw, Pbroadcastd, Pbroadcastq]), &[value])
    }

    pub(super) fn assemble(&mut self, values: &[B::Value]) -> B::Value {
        if self.length > L128 {
            let (lower, upper) = values.split_at(values.len().min(self.lanes_per_half() as usize));
            let lower = self.halved().assemble(lower);
            let upper = (!upper.is_empty()).then(|| self.halved().assemble(upper));
            return self.join_halves(lower, upper);
        }
        let zero = self.splat(0);
        (0..).zip(values).fold(zero, |vector, (index, &value)| self.insert(vector, index, value))
    }

    pub(super) fn join_halves(&mut self, lower: B::Value, upper: Option<B::Value>) -> B::Value {
        let whole = self.length.scalar();
        let extended = self.halved().emit_as(whole, Movaps, 0, &[lower]);
        upper.map_or(extended, |upper| self.with_half(extended, true, upper))
    }

    pub fn half(&mut self, vector: B::Value, upper: bool) -> B::Value {
        let instruction = if self.length == L512 { Extracti256 } else { Extracti128 };
        if upper {
            self.emit_as(self.length.halved().scalar(), instruction, 1, &[vector])
        } else {
            self.halved().emit(Movaps, &[vector])
        }
    }

    pub fn with_half(&mut self, vector: B::Value, upper: bool, half: B::Value) -> B::Value {
        self.emit_with(if self.length == L512 { Inserti256 } else { Inserti128 }, upper.into(), &[vector, half])
    }

    /// A lane or a shorter vector, counted in its own size.
    pub fn part(&mut self, vector: B::Value, part: Scalar, index: u32) -> B::Value {
        match Lane::of(part) {
            Some(lane) if self.is_neon => NeonLanes::new(self.builder, lane).extract(vector, index as u8),
            Some(lane) => self.with_lane(lane).extract(vector, index),
            None if index == 0 => self.with_length(Length::of(part)).emit(Movaps, &[vector]),
            None if part == Scalar::V256 => self.half(vector, true),
            None => self.emit_as(part, Extracti128, index as u8, &[vector]),
        }
    }

    pub fn with_part(&mut self, vector: B::Value, part: Scalar, index: u32, value: B::Value) -> B::Value {
        match Lane::of(part) {
            Some(lane) if self.is_neon => NeonLanes::new(self.builder, lane).insert(vector, index as u8, value),
            Some(lane) => self.with_lane(lane).insert(vector, index, value),
            None if part == Scalar::V256 => self.with_half(vector, index == 1, value),
            None => self.emit_with(Inserti128, index as u8, &[vector, value]),
        }
    }

    /// A small integer is extended.
    pub fn extract(&mut self, vector: B::Value, index: u32) -> B::Value {
        if self.length > L128 {
            let count = L128.bytes() / self.lane.size();
            let short = self.part(vector, Scalar::V128, index / count);
            return self.short().extract(short, index % count);
        }
        let (scalar, index) = (self.lane.scalar(), index as u8);
        match self.lane {
            Lane::F32 | Lane::F64 if index == 0 => self.emit_as(scalar, Movaps, 0, &[vector]),
            Lane::F32 => self.emit_as(scalar, Pshufd, index, &[vector]),
            Lane::F64 => self.emit_as(scalar, Punpckhqdq, 0, &[vector, vector]),
            _ => {
                let value =
                    self.emit_as(scalar.widened(), self.by_size([Pextrb, Pextrw, Pextrd, Pextrq]), index, &[vector]);
                if matches!(scalar, Scalar::I8 | Scalar::I16) {
                    self.builder.scalar_narrow(scalar, value)
                } else {
                    value
                }
            }
        }
    }

    pub fn insert(&mut self, vector: B::Value, index: u32, value: B::Value) -> B::Value {
        if self.length > L128 {
            let count = L128.bytes() / self.lane.size();
            let short = self.part(vector, Scalar::V128, index / count);
            let short = self.short().insert(short, index % count, value);
            return self.with_part(vector, Scalar::V128, index / count, short);
        }
        let (instruction, immediate) = match (self.lane, index as u8) {
            (Lane::F32, index) => (Insertps, index << 4),
            (Lane::F64, 0) => (Blendpd, 1),
            (Lane::F64, _) => (Movlhps, 0),
            (_, index) => (self.by_size([Pinsrb, Pinsrw, Pinsrd, Pinsrq]), index),
        };
        self.emit_with(instruction, immediate, &[vector, value])
    }

    pub(super) fn sign_bits(&mut self, vector: B::Value) -> B::Value {
        if self.length == L512 {
            return self.to_mask(vector);
        }
        if self.lane.size() != 2 {
            return self.emit_as(Scalar::I32, self.by_size([Pmovmskb, Pmovmskb, Movmskps, Movmskpd]), 0, &[vector]);
        }
        let halves = if self.length == L256 {
            [false, true].map(|upper| self.half(vector, upper))
        } else {
            [vector, self.splat(0)]
        };
        let bytes = self.short().emit(Packsswb, &halves);
        self.short().emit_as(Scalar::I32, Pmovmskb, 0, &[bytes])
    }

    /// Neighbours first and halves last, as the class library's own code rounds.
    pub(super) fn sum(&mut self, vector: B::Value) -> B::Value {
        if self.length > L128 && !self.lane.is_float() {
            let [lower, upper] = [false, true].map(|upper| self.half(vector, upper));
            let both = self.halved().binary(BinaryOp::Add, lower, upper);
            return self.halved().sum(both);
        }
        let distances = [1, 2, 4, 8].into_iter().skip(self.lane.size_class());
        let totals = distances.fold(vector, |total, bytes| {
            let next = self.emit_with(Psrldq, bytes, &[total]);
            self.binary(BinaryOp::Add, total, next)
        });
        let total = self.add_halves(totals);
        self.short().extract(total, 0)
    }

    fn add_halves(&mut self, vector: B::Value) -> B::Value {
        if self.length == L128 {
            return vector;
        }
        let [lower, upper] =
            [false, true].map(|upper| self.half(vector, upper)).map(|half| self.halved().add_halves(half));
        self.short().binary(BinaryOp::Add, lower, upper)
    }

    pub(super) fn widen(&mut self, vector: B::Value, upper: bool) -> B::Value {
        let half = match (self.length > L128, upper) {
            (true, _) => self.half(vector, upper),
            (false, true) => self.emit(Punpckhqdq, &[vector, vector]),
            (false, false) => vector,
        };
        let instruction = match self.lane {
            Lane::F32 => Cvtps2pd,
            lane => [Pmovsxbw, Pmovzxbw, Pmovsxwd, Pmovzxwd, Pmovsxdq, Pmovzxdq][lane as usize],
        };
        self.emit(instruction, &[half])
    }

    /// Integers lose their upper halves.
    pub fn narrow(&mut self, lower: B::Value, upper: B::Value) -> B::Value {
        const EVEN_LANES: u8 = 0b10_00_10_00;
        if self.lane == Lane::F64 || self.length == L512 {
            let instruction =
                if self.lane == Lane::F64 { Cvtpd2ps } else { self.by_size([Pmovwb, Pmovwb, Pmovdw, Pmovqd]) };
            let [lower, upper] =
                [lower, upper].map(|wide| self.emit_as(self.length.halved().scalar(), instruction, 0, &[wide]));
            return if self.length > L128 {
                self.join_halves(lower, Some(upper))
            } else {
                self.emit(Movlhps, &[lower, upper])
            };
        }
        let packed = if self.lane.size() == 8 {
            self.emit_with(Shufps, EVEN_LANES, &[lower, upper])
        } else {
            let mask = self.splat((1 << (4 * self.lane.size())) - 1);
            let masked = [lower, upper].map(|vector| self.emit(Pand, &[vector, mask]));
            self.emit(if self.lane.size() == 2 { Packuswb } else { Packusdw }, &masked)
        };
        if self.length == L256 { self.emit_with(Permq, EXCHANGE_MIDDLE, &[packed]) } else { packed }
    }

    pub(super) fn shuffle(&mut self, vector: B::Value, indices: B::Value) -> B::Value {
        let unsigned = Lane::UNSIGNED[self.lane.size_class()];
        let count = self.length.bytes() / self.lane.size();
        let mut lanes = self.with_lane(unsigned);
        match unsigned {
            Lane::U8 if lanes.length == L128 => {
                // The instruction gives zero for an index whose top bit is set.
                let excess = lanes.splat((0x80 - count).into());
                let indices = lanes.emit(Paddusb, &[indices, excess]);
                lanes.emit(Pshufb, &[vector, indices])
            }
            Lane::U16 if lanes.length == L128 => {
                let [limit, doubled, second_byte] = [count.into(), 0x0202, 0x0100].map(|bits| lanes.splat(bits));
                let indices = lanes.extreme(false, indices, limit);
                let bytes = lanes.emit(Pmullw, &[indices, doubled]);
                let bytes = lanes.emit(Paddw, &[bytes, second_byte]);
                lanes.with_lane(Lane::U8).shuffle(vector, bytes)
            }
            _ => {
                let shuffled = match (unsigned, lanes.length > L128) {
                    (_, true) => lanes.emit(lanes.by_size([Permb, Permw, Permd, PermqVariable]), &[indices, vector]),
                    (Lane::U32, false) => lanes.emit(Permilps, &[vector, indices]),
                    _ => {
                        let doubled = lanes.emit(Paddq, &[indices, indices]);
                        lanes.emit(Permilpd, &[vector, doubled])
                    }
                };
                let count = lanes.splat(count.into());
                let valid = lanes.compare(Condition::Less, indices, count);
                lanes.emit(Pand, &[shuffled, valid])
            }
        }
    }
}
