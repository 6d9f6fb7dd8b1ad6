//! Runs each row of the AdvSimd table, with every kind of lane and every immediate, against a scalar model.

mod floats;
mod integers;
mod moves;

use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{Access, Op, Operand, Place, Ty};
use cilica_jit_api::vector::Lane;
use cilica_jit_api::vector::neon::{Neon, NeonOp};

use crate::harness::{Builder, Method};

const TRIALS: usize = 24;

/// An instruction with its operands, for a model to work out.
pub struct Case {
    pub row: Neon,
    pub bits: u32,
    pub is_whole: bool,
    pub immediate: u32,
    pub operands: [u128; 3],
}

impl Case {
    /// Of the instruction's own lanes.
    pub const fn count(&self) -> u32 {
        (if self.is_whole { 128 } else { 64 }) / self.bits
    }

    pub const fn unsigned(&self, operand: usize, bits: u32, index: u32) -> i128 {
        (self.operands[operand] >> (bits * index) & u128::MAX >> (128 - bits)) as i128
    }

    pub const fn signed(&self, operand: usize, bits: u32, index: u32) -> i128 {
        self.unsigned(operand, bits, index) << (128 - bits) >> (128 - bits)
    }

    /// A place among the lanes of the first two operands, one after the other.
    pub const fn of_both(&self, place: u32) -> (usize, u32) {
        ((place / self.count()) as usize, place % self.count())
    }
}

/// With zeros above.
pub fn pack(bits: u32, count: u32, lane: impl Fn(u32) -> i128) -> u128 {
    (0..count).fold(0, |all, index| all | (lane(index) as u128 & u128::MAX >> (128 - bits)) << (bits * index))
}

/// How many operands a row has.
fn arity(row: Neon) -> usize {
    use Neon::*;
    use cilica_jit_api::vector::Form;
    match row.row().form {
        Form::Unary => 1,
        Form::Fused
            if !matches!(
                row,
                Suqadd | Usqadd | Sli | Sri | Ssra | Usra | Srsra | Ursra | Sadalp | Uadalp | Ins | InsLane
            ) =>
        {
            3
        }
        _ => 2,
    }
}

/// Takes the address of the operands and that of the result.
fn method(op: NeonOp, immediate: u8) -> Method {
    let mut builder = Builder::default();
    let (from, to, access) = (builder.word_parameter(), builder.word_parameter(), Access::default());
    let (vector, word, count) = (builder.shape(16, &[(0, Scalar::V128)], &[]), Ty::Scalar(Scalar::I64), arity(op.row));
    let operands = [0, 1, 2].map(|number| {
        let is_word = matches!(op.row, Neon::Dup | Neon::Ins | Neon::FromWord) && number as usize == count - 1;
        let ty = if is_word { word } else { vector };
        let slot = builder.slot(ty);
        builder.push(Op::Load { ty, to: slot, from: Place::Memory { base: from, offset: 16 * number }, access });
        slot
    });
    let ty = if matches!(op.row, Neon::Smov | Neon::Umov | Neon::UmovWord) { word } else { vector };
    let result = builder.slot(ty);
    builder.push(Op::Vector { op: op.with(immediate), to: result, operands, count: count as u8 });
    builder.push(Op::Store { ty, to: Place::Memory { base: to, offset: 0 }, value: Operand::Slot(result), access });
    builder.returning(to)
}

struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.0 ^ self.0 >> 32
    }

    /// Often an edge of the range, or as small as a shift's count or a table's index is.
    fn integer(&mut self, bits: u32) -> i128 {
        match self.next() % 6 {
            0 => (1 << (bits - 1)) - i128::from(self.next() % 2),
            1 => i128::from(self.next() % 3) - 1,
            2 | 3 => i128::from(self.next() % u64::from(2 * bits + 5)) - i128::from(bits + 2),
            _ => self.next().into(),
        }
    }

    fn float(&mut self, bits: u32) -> i128 {
        const EDGES: [f64; 8] = [0.0, 0.5, 1.5, 2.5, 2_147_483_648.0, 1e19, f64::INFINITY, f64::NAN];
        let magnitude =
            if self.next() % 3 == 0 { EDGES[self.next() as usize % 8] } else { (self.next() % 100_000) as f64 / 37.0 };
        floats::to_bits(bits, if self.next() % 2 == 0 { magnitude } else { -magnitude })
    }
}

#[test]
fn each_row_does_what_its_model_does() {
    let (mut random, mut wrong) = (Random(1), Vec::new());
    for &row in Neon::ALL {
        let forms =
            Lane::UNSIGNED.into_iter().flat_map(|lane| [false, true].map(|is_whole| NeonOp { row, lane, is_whole }));
        let forms: Vec<_> = forms.filter(|op| row.row().takes(op.lane, op.is_whole)).collect();
        assert!(!forms.is_empty(), "{row:?} has no form");
        let variants =
            forms.into_iter().flat_map(|op| row.row().immediates(op.lane, op.is_whole).map(move |it| (op, it)));
        let mut failures = variants.filter_map(|(op, immediate)| {
            let (method, bits) = (method(op, immediate), 8 * op.lane.size());
            (0..TRIALS).find_map(|_| {
                let (float_bits, is_wide) = (floats::operand_bits(row, bits), bits < 64 && random.next() % 3 == 0);
                let size = float_bits.unwrap_or(if is_wide { 2 * bits } else { bits });
                let operands = [(); 3].map(|()| {
                    let lanes: Vec<_> = (0..128 / size)
                        .map(|_| if float_bits.is_some() { random.float(size) } else { random.integer(size) })
                        .collect();
                    pack(size, 128 / size, |index| lanes[index as usize])
                });
                let mut found = 0u128;
                method.run(operands.as_ptr() as u64, &raw mut found as u64).unwrap();
                let case = Case { row, bits, is_whole: op.is_whole, immediate: immediate.into(), operands };
                let expected =
                    moves::model(&case).or_else(|| floats::model(&case)).unwrap_or_else(|| integers::model(&case));
                let agrees = found == expected || floats::is_close(&case, found, expected);
                (!agrees)
                    .then(|| format!("{} of {operands:032x?}: {found:032x}, not {expected:032x}", op.with(immediate)))
            })
        });
        wrong.extend(failures.next());
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
