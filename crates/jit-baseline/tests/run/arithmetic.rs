//! Operators, comparisons and conversions, on the edges of their ranges.

use cilica_abi::thread::Trap;
use cilica_abi::value::Scalar::{self, *};
use cilica_jit_api::slot_ir::*;

use crate::harness::{Builder, Method};

const INTEGERS: [i64; 12] = [
    0,
    1,
    -1,
    33,
    -200,
    0x7FFF_FFFF,
    -0x8000_0000,
    0x1_0000_0001,
    i64::MAX,
    i64::MIN,
    i64::MIN + 0x401,
    i64::MIN + (1 << 39) + 1,
];

fn floats() -> impl Iterator<Item = f64> {
    let powers = [31, 32, 63, 64].into_iter().flat_map(|power| [0.999_999, 1.0, 1.5].map(|by| by * 2f64.powi(power)));
    [0.0, 0.5, 1.0, 2.5, f64::INFINITY, f64::NAN].into_iter().chain(powers).flat_map(|value| [value, -value])
}

fn float_bits(ty: Scalar, value: f64) -> u64 {
    if ty == F32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

/// A method of two values of type `from`, whose one operation writes a `to`.
fn method(from: Scalar, to: Scalar, op: impl Fn(Slot, Operand, Operand) -> Op) -> Method {
    let mut builder = Builder::default();
    let words = [builder.word_parameter(), builder.word_parameter()];
    let [left, right] = words.map(|word| Operand::Slot(builder.part(word, from)));
    let result = builder.local(to);
    builder.push(op(result, left, right));
    builder.returning_bits(result)
}

macro_rules! integer_operators {
    ($test:ident, $ty:expr, $signed:ty, $unsigned:ty) => {
        #[test]
        fn $test() {
            use BinaryOp::*;
            for (left, right) in INTEGERS.into_iter().flat_map(|left| INTEGERS.map(|right| (left, right))) {
                let (a, b, u, v) = (left as $signed, right as $signed, left as $unsigned, right as $unsigned);
                let signed = |value: Option<$signed>| value.map(|value| value as $unsigned);
                let mut cases = vec![
                    (Add, Some(u.wrapping_add(v))),
                    (Subtract, Some(u.wrapping_sub(v))),
                    (Multiply, Some(u.wrapping_mul(v))),
                    (And, Some(u & v)),
                    (Or, Some(u | v)),
                    (Xor, Some(u ^ v)),
                    (ShiftLeft, Some(u.wrapping_shl(v as u32))),
                    (ShiftRight, signed(Some(a.wrapping_shr(v as u32)))),
                    (ShiftRightUnsigned, Some(u.wrapping_shr(v as u32))),
                    (RotateLeft, Some(u.rotate_left(v as u32))),
                    (RotateRight, Some(u.rotate_right(v as u32))),
                    (AddChecked, signed(a.checked_add(b))),
                    (AddCheckedUnsigned, u.checked_add(v)),
                    (SubtractChecked, signed(a.checked_sub(b))),
                    (SubtractCheckedUnsigned, u.checked_sub(v)),
                    (MultiplyChecked, signed(a.checked_mul(b))),
                    (MultiplyCheckedUnsigned, u.checked_mul(v)),
                ];
                if a.checked_div(b).is_some() {
                    cases.extend([(Divide, signed(Some(a / b))), (Remainder, signed(Some(a % b)))]);
                    cases.extend([(DivideUnsigned, Some(u / v)), (RemainderUnsigned, Some(u % v))]);
                }
                if $ty == I64 {
                    cases.push((MultiplyHigh, Some(((a as i128 * b as i128) >> 64) as $unsigned)));
                    cases.push((MultiplyHighUnsigned, Some(((u as u128 * v as u128) >> 64) as $unsigned)));
                }
                for (op, expected) in cases {
                    for constant in [None, i32::try_from(right).ok().map(Operand::Const)] {
                        let code = method($ty, $ty, |to, left, right| Op::Binary {
                            op,
                            ty: $ty,
                            to,
                            left,
                            right: constant.unwrap_or(right),
                        });
                        let expected = expected.map(u64::from).ok_or(Trap::Overflow);
                        assert_eq!(code.run(left as u64, right as u64), expected, "{op:?} {a}, {b}");
                    }
                }
            }
            for value in INTEGERS.map(|value| value as $unsigned) {
                for (op, expected) in [
                    (UnaryOp::Negate, value.wrapping_neg()),
                    (UnaryOp::Not, !value),
                    (UnaryOp::ByteSwap, value.swap_bytes()),
                    (UnaryOp::PopCount, value.count_ones() as _),
                    (UnaryOp::LeadingZeros, value.leading_zeros() as _),
                    (UnaryOp::TrailingZeros, value.trailing_zeros() as _),
                ] {
                    let code = method($ty, $ty, |to, from, _| Op::Unary { op, ty: $ty, to, from });
                    assert_eq!(code.run(value as _, 0), Ok(expected as _), "{op:?} {value}");
                }
            }
        }
    };
}

integer_operators!(operators_on_32_bits, I32, i32, u32);
integer_operators!(operators_on_64_bits, I64, i64, u64);

#[test]
fn float_operators() {
    for (ty, a) in [F32, F64].into_iter().flat_map(|ty| [2.5, -3.5, 6.25, -0.0].map(|a: f64| (ty, a))) {
        let operands = (float_bits(ty, a), float_bits(ty, 4.0));
        let check = |code: Method, expected| assert_eq!(code.run(operands.0, operands.1), Ok(float_bits(ty, expected)));
        use {BinaryOp::*, UnaryOp::*};
        for (op, expected) in [(Add, a + 4.0), (Subtract, a - 4.0), (Multiply, a * 4.0), (Divide, a / 4.0)] {
            check(method(ty, ty, |to, left, right| Op::Binary { op, ty, to, left, right }), expected);
        }
        let roundings = [(Floor, a.floor()), (Ceiling, a.ceil()), (Truncate, a.trunc()), (Round, a.round_ties_even())];
        for (op, expected) in roundings.into_iter().chain([(Negate, -a), (Abs, a.abs())]) {
            check(method(ty, ty, |to, from, _| Op::Unary { op, ty, to, from }), expected);
        }
        check(method(ty, ty, |to, _, from| Op::Unary { op: Sqrt, ty, to, from }), 2.0);
    }
}

#[test]
fn comparisons() {
    use std::cmp::Ordering::{self, *};
    let conditions: [(Condition, &[Option<Ordering>]); 10] = [
        (Condition::Equal, &[Some(Equal)]),
        (Condition::NotEqual, &[Some(Less), Some(Greater), None]),
        (Condition::Less, &[Some(Less)]),
        (Condition::LessOrEqual, &[Some(Less), Some(Equal)]),
        (Condition::Greater, &[Some(Greater)]),
        (Condition::GreaterOrEqual, &[Some(Greater), Some(Equal)]),
        (Condition::Below, &[Some(Less), None]),
        (Condition::BelowOrEqual, &[Some(Less), Some(Equal), None]),
        (Condition::Above, &[Some(Greater), None]),
        (Condition::AboveOrEqual, &[Some(Greater), Some(Equal), None]),
    ];
    for (index, (condition, orders)) in conditions.into_iter().enumerate() {
        let code =
            |ty| method(ty, I32, |to, left, right| Op::Compare { to, test: Comparison { condition, ty, left, right } });
        let (singles, doubles, words) = (code(F32), code(F64), code(I64));
        for (a, b) in floats().flat_map(|a| floats().map(move |b| (a, b))) {
            let expected = Ok(orders.contains(&a.partial_cmp(&b)).into());
            assert_eq!(singles.run(float_bits(F32, a), float_bits(F32, b)), expected, "{a} {condition:?} {b}");
            assert_eq!(doubles.run(a.to_bits(), b.to_bits()), expected, "{a} {condition:?} {b}");
        }
        for (a, b) in INTEGERS.into_iter().flat_map(|a| INTEGERS.map(|b| (a, b))) {
            let order = if index < 6 { a.cmp(&b) } else { (a as u64).cmp(&(b as u64)) };
            assert_eq!(words.run(a as u64, b as u64), Ok(orders.contains(&Some(order)).into()));
        }
    }
}

fn convert(conversion: Conversion, from: Scalar, to: Scalar, bits: u64) -> u64 {
    method(from, to, |to, from, _| Op::Convert { conversion, to, from }).run(bits, 0).unwrap()
}

#[test]
fn floats_saturate_to_integers() {
    for (from, value) in floats().flat_map(|value| [(F32, f64::from(value as f32)), (F64, value)]) {
        for (to, unsigned, expected) in [
            (I32, false, (value as i32 as u32).into()),
            (I32, true, (value as u32).into()),
            (I64, false, value as i64 as u64),
            (I64, true, value as u64),
        ] {
            let result = convert(Conversion::FloatToInteger { to, unsigned }, from, to, float_bits(from, value));
            assert_eq!(result, expected, "{value} from {from:?} to {to:?}, unsigned: {unsigned}");
        }
    }
}

#[test]
fn integers_round_once_to_floats() {
    for value in INTEGERS {
        for (from, unsigned, exact) in [
            (I32, false, i128::from(value as i32)),
            (I32, true, (value as u32).into()),
            (I64, false, value.into()),
            (I64, true, (value as u64).into()),
        ] {
            let conversion = Conversion::IntegerToFloat { from, unsigned };
            assert_eq!(convert(conversion, from, F32, value as u64), (exact as f32).to_bits().into());
            assert_eq!(convert(conversion, from, F64, value as u64), (exact as f64).to_bits());
        }
    }
}

#[test]
fn small_slots_extend_before_they_are_converted() {
    assert_eq!(convert(Conversion::Narrow(U16), I8, I32, 0x80), 0xFF80);
    assert_eq!(convert(Conversion::Narrow(I8), I64, I32, 0x1_0000_0180), 0xFFFF_FF80);
    assert_eq!(convert(Conversion::SignExtend, U8, I64, 0xFF80), 0x80);
    assert_eq!(convert(Conversion::SignExtend, I16, I64, 0xFF80), -128i64 as u64);
    assert_eq!(convert(Conversion::ZeroExtend, I16, I64, 0xFF80), 0xFFFF_FF80);
}
