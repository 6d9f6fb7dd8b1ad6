//! The instruction for each method whose name starts with `Convert`.

use cilica_jit_api::vector::Instruction::{self, *};
use cilica_jit_api::vector::Lane::{self, *};

use super::Call;
use crate::vectors::{lane_of, vector_of};

impl Call<'_> {
    pub(super) fn conversion(&self) -> Option<Instruction> {
        let rest = self.name.strip_prefix("Convert")?;
        let truncates = usize::from(rest.ends_with("WithTruncation"));
        let &last = self.operands().last()?;
        let from =
            if self.reads_memory { self.lane } else { vector_of(last).map(|vector| vector.lane).or(lane_of(last))? };
        Some(match vector_of(self.result).map(|vector| vector.lane) {
            None => to_scalar(from, lane_of(self.result)?)[truncates],
            Some(to) if rest.starts_with("Scalar") => into_first_lane(from)[usize::from(to == F64)],
            Some(to) if to.is_float() => to_floats(from)[usize::from(to == F64)],
            Some(to) if from.is_float() => to_integers(from, to)[truncates],
            Some(to) if from.size() < to.size() => extension(from, to)[usize::from(from.is_unsigned())],
            Some(to) if rest.ends_with("WithSaturation") => narrowing(from, to)[1 + usize::from(from.is_unsigned())],
            Some(to) => narrowing(from, to)[0],
        })
    }
}

/// Rounding, then truncating.
pub(super) const fn to_scalar(from: Lane, to: Lane) -> [Instruction; 2] {
    match (from, to) {
        (F32, I32) => [Cvtss2si32, Cvttss2si32],
        (F32, U32) => [Cvtss2usi32, Cvttss2usi32],
        (F32, I64) => [Cvtss2si64, Cvttss2si64],
        (F32, _) => [Cvtss2usi64, Cvttss2usi64],
        (_, I32) => [Cvtsd2si32, Cvttsd2si32],
        (_, U32) => [Cvtsd2usi32, Cvttsd2usi32],
        (_, I64) => [Cvtsd2si64, Cvttsd2si64],
        _ => [Cvtsd2usi64, Cvttsd2usi64],
    }
}

/// Likewise.
const fn to_integers(from: Lane, to: Lane) -> [Instruction; 2] {
    match (from, to) {
        (F32, I32) => [Cvtps2dq, Cvttps2dq],
        (F32, U32) => [Cvtps2udq, Cvttps2udq],
        (F32, I64) => [Cvtps2qq, Cvttps2qq],
        (F32, _) => [Cvtps2uqq, Cvttps2uqq],
        (_, I32) => [Cvtpd2dq, Cvttpd2dq],
        (_, U32) => [Cvtpd2udq, Cvttpd2udq],
        (_, I64) => [Cvtpd2qq, Cvttpd2qq],
        _ => [Cvtpd2uqq, Cvttpd2uqq],
    }
}

/// To a single, then to a double.
const fn into_first_lane(from: Lane) -> [Instruction; 2] {
    match from {
        I32 => [Cvtsi2ss32, Cvtsi2sd32],
        U32 => [Cvtusi2ss32, Cvtusi2sd32],
        I64 => [Cvtsi2ss64, Cvtsi2sd64],
        U64 => [Cvtusi2ss64, Cvtusi2sd64],
        _ => [Cvtsd2ss, Cvtss2sd],
    }
}

/// Likewise.
const fn to_floats(from: Lane) -> [Instruction; 2] {
    match from {
        I32 => [Cvtdq2ps, Cvtdq2pd],
        U32 => [Cvtudq2ps, Cvtudq2pd],
        I64 => [Cvtqq2ps, Cvtqq2pd],
        U64 => [Cvtuqq2ps, Cvtuqq2pd],
        _ => [Cvtpd2ps, Cvtps2pd],
    }
}

/// Signed, then unsigned.
const fn extension(from: Lane, to: Lane) -> [Instruction; 2] {
    match (from.size(), to.size()) {
        (1, 2) => [Pmovsxbw, Pmovzxbw],
        (1, 4) => [Pmovsxbd, Pmovzxbd],
        (1, _) => [Pmovsxbq, Pmovzxbq],
        (2, 4) => [Pmovsxwd, Pmovzxwd],
        (2, _) => [Pmovsxwq, Pmovzxwq],
        _ => [Pmovsxdq, Pmovzxdq],
    }
}

/// Truncating, then with signed and with unsigned saturation.
const fn narrowing(from: Lane, to: Lane) -> [Instruction; 3] {
    match (from.size(), to.size()) {
        (2, _) => [Pmovwb, Pmovswb, Pmovuswb],
        (4, 1) => [Pmovdb, Pmovsdb, Pmovusdb],
        (4, _) => [Pmovdw, Pmovsdw, Pmovusdw],
        (_, 1) => [Pmovqb, Pmovsqb, Pmovusqb],
        (_, 2) => [Pmovqw, Pmovsqw, Pmovusqw],
        _ => [Pmovqd, Pmovsqd, Pmovusqd],
    }
}
