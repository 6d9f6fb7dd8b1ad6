//! Operations on constants, held as `Op::Const` holds them. No result here is a NaN, whose bits are
//! left to the processor.

use cilica_jit_ssa::{BinaryOp, Condition, Conversion, Scalar, UnaryOp};

fn float(ty: Scalar, bits: i64) -> f64 {
    if ty == Scalar::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) }
}

/// Rounding twice is harmless: a double holds more than twice a single's digits.
fn float_bits(ty: Scalar, value: f64) -> Option<i64> {
    let bits = if ty == Scalar::F32 { (value as f32).to_bits().into() } else { value.to_bits() as i64 };
    (!value.is_nan()).then_some(bits)
}

pub(super) fn unsigned(ty: Scalar, bits: i64) -> u64 {
    if ty == Scalar::I32 { (bits as u32).into() } else { bits as u64 }
}

/// None if the operation would throw.
pub(super) fn binary(op: BinaryOp, ty: Scalar, left: i64, right: i64) -> Option<i64> {
    use BinaryOp::*;
    if ty.is_float() {
        let (left, right) = (float(ty, left), float(ty, right));
        return match op {
            Add => float_bits(ty, left + right),
            Subtract => float_bits(ty, left - right),
            Multiply => float_bits(ty, left * right),
            Divide => float_bits(ty, left / right),
            _ => None,
        };
    }
    let width = 8 * ty.size();
    let count = right as u32 & (width - 1);
    let (left_unsigned, right_unsigned) = (unsigned(ty, left), unsigned(ty, right));
    let fits = |result: Option<i64>| result.filter(|&bits| ty != Scalar::I32 || i32::try_from(bits).is_ok());
    let fits_unsigned =
        |result: Option<u64>| result.map(|bits| bits as i64).filter(|&bits| unsigned(ty, bits) == bits as u64);
    let rotated = |count: u32| (left_unsigned << count | left_unsigned >> ((width - count) & (width - 1))) as i64;
    match op {
        Add => Some(left.wrapping_add(right)),
        Subtract => Some(left.wrapping_sub(right)),
        Multiply => Some(left.wrapping_mul(right)),
        Divide => left.checked_div(right),
        Remainder => left.checked_rem(right),
        DivideUnsigned => left_unsigned.checked_div(right_unsigned).map(|bits| bits as i64),
        RemainderUnsigned => left_unsigned.checked_rem(right_unsigned).map(|bits| bits as i64),
        And => Some(left & right),
        Or => Some(left | right),
        Xor => Some(left ^ right),
        ShiftLeft => Some(left << count),
        ShiftRight => Some(left >> count),
        ShiftRightUnsigned => Some((left_unsigned >> count) as i64),
        RotateLeft => Some(rotated(count)),
        RotateRight => Some(rotated((width - count) & (width - 1))),
        MultiplyHigh => Some(((i128::from(left) * i128::from(right)) >> 64) as i64),
        MultiplyHighUnsigned => Some(((u128::from(left_unsigned) * u128::from(right_unsigned)) >> 64) as i64),
        AddChecked => fits(left.checked_add(right)),
        SubtractChecked => fits(left.checked_sub(right)),
        MultiplyChecked => fits(left.checked_mul(right)),
        AddCheckedUnsigned => fits_unsigned(left_unsigned.checked_add(right_unsigned)),
        SubtractCheckedUnsigned => fits_unsigned(left_unsigned.checked_sub(right_unsigned)),
        MultiplyCheckedUnsigned => fits_unsigned(left_unsigned.checked_mul(right_unsigned)),
    }
}

pub(super) fn unary(op: UnaryOp, ty: Scalar, bits: i64) -> Option<i64> {
    use UnaryOp::*;
    let spare = 64 - 8 * ty.size();
    match op {
        Negate if ty.is_float() => float_bits(ty, -float(ty, bits)),
        Negate => Some(bits.wrapping_neg()),
        Not => Some(!bits),
        ByteSwap => Some(bits.swap_bytes() >> spare),
        PopCount => Some(unsigned(ty, bits).count_ones().into()),
        LeadingZeros => Some((unsigned(ty, bits).leading_zeros() - spare).into()),
        TrailingZeros => Some(bits.trailing_zeros().min(64 - spare).into()),
        Abs => float_bits(ty, float(ty, bits).abs()),
        Sqrt => float_bits(ty, float(ty, bits).sqrt()),
        Floor => float_bits(ty, float(ty, bits).floor()),
        Ceiling => float_bits(ty, float(ty, bits).ceil()),
        Truncate => float_bits(ty, float(ty, bits).trunc()),
        Round => float_bits(ty, float(ty, bits).round_ties_even()),
    }
}

pub(super) fn convert(conversion: Conversion, from: Scalar, to: Scalar, bits: i64) -> Option<i64> {
    match conversion {
        Conversion::Narrow(Scalar::I8) => Some((bits as i8).into()),
        Conversion::Narrow(Scalar::U8) => Some((bits as u8).into()),
        Conversion::Narrow(Scalar::I16) => Some((bits as i16).into()),
        Conversion::Narrow(Scalar::U16) => Some((bits as u16).into()),
        Conversion::Narrow(_) | Conversion::SignExtend | Conversion::Bits => Some(bits),
        Conversion::ZeroExtend => Some((bits as u32).into()),
        Conversion::IntegerToFloat { unsigned: is_unsigned, .. } => {
            let exact = if is_unsigned { i128::from(unsigned(from, bits)) } else { bits.into() };
            float_bits(to, if to == Scalar::F32 { (exact as f32).into() } else { exact as f64 })
        }
        Conversion::FloatToInteger { unsigned, .. } => {
            let value = float(from, bits);
            Some(match (to, unsigned) {
                (Scalar::I32, false) => (value as i32).into(),
                (Scalar::I32, true) => (value as u32).into(),
                (_, false) => value as i64,
                (_, true) => value as u64 as i64,
            })
        }
        Conversion::FloatToFloat => float_bits(to, float(from, bits)),
    }
}

pub(super) fn compare_floats(condition: Condition, ty: Scalar, left: i64, right: i64) -> bool {
    let (a, b) = (float(ty, left), float(ty, right));
    match condition {
        Condition::Equal => a == b,
        Condition::Less => a < b,
        Condition::LessOrEqual => a <= b,
        Condition::Greater => a > b,
        Condition::GreaterOrEqual => a >= b,
        _ => !compare_floats(condition.negated(true), ty, left, right),
    }
}

/// The reciprocal of a power of two, by which one may multiply instead of dividing.
pub(super) fn exact_reciprocal(ty: Scalar, bits: i64) -> Option<i64> {
    let divisor = float(ty, bits);
    let power_of_two = divisor.to_bits() << 12 == 0 && (1e-30..1e30).contains(&divisor.abs());
    float_bits(ty, 1.0 / divisor).filter(|_| power_of_two)
}
