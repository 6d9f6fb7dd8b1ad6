//! The model of the rows on integers, in numbers too long to overflow.

use cilica_jit_api::vector::neon::Neon::*;

use super::{Case, pack};

fn saturated(value: i128, bits: u32, is_unsigned: bool) -> i128 {
    if is_unsigned { value.clamp(0, (1 << bits) - 1) } else { value.clamp(-1 << (bits - 1), (1 << (bits - 1)) - 1) }
}

/// Rightwards for a negative count. A result too long for any lane keeps its sign and its low bits.
fn shifted(value: i128, count: i128, rounds: bool) -> i128 {
    match count.clamp(-66, 64) {
        count @ ..0 => (value + (i128::from(rounds) << (-count - 1))) >> -count,
        count if value.unsigned_abs() >> (100 - count) == 0 => value << count,
        count => (value.signum() << 100) + i128::from((value << count) as u64),
    }
}

fn carryless_product(left: i128, right: i128) -> i128 {
    (0..8).filter(|bit| right >> bit & 1 != 0).fold(0, |all, bit| all ^ left << bit)
}

pub fn model(case: &Case) -> u128 {
    let &Case { row, bits, .. } = case;
    let name = format!("{row:?}");
    let is_unsigned = name.starts_with('U') || matches!(row, Cmhi | Cmhs | Pmul | Pmull | Sri | Cnt | Clz | Rbit);
    let read =
        |operand, bits, at| if is_unsigned { case.unsigned(operand, bits, at) } else { case.signed(operand, bits, at) };
    let (count, immediate, long) = (case.count(), i128::from(case.immediate), 2 * bits);
    let (fit, mask) = (|value| saturated(value, bits, is_unsigned), |holds: bool| -i128::from(holds));

    let same = |make: &dyn Fn(i128, i128, i128) -> i128| {
        pack(bits, count, |at| make(read(0, bits, at), read(1, bits, at), read(2, bits, at)))
    };
    let by_lane = |rounds, finish: &dyn Fn(i128) -> i128| same(&|a, b, _| finish(shifted(a, (b as i8).into(), rounds)));
    // The first operand as long lanes, and each as the half of short ones that takes part.
    let lengthened = |make: &dyn Fn(i128, [i128; 3]) -> i128| {
        let first = if case.is_whole { 64 / bits } else { 0 };
        pack(long, 64 / bits, |at| make(read(0, long, at), [0, 1, 2].map(|operand| read(operand, bits, first + at))))
    };
    let narrowed =
        |make: &dyn Fn(i128, i128) -> i128| pack(bits, count, |at| make(read(0, long, at), read(1, long, at)));
    let neighbours = |combine: fn(i128, i128) -> i128| {
        let lane = |place| read(case.of_both(place).0, bits, case.of_both(place).1);
        pack(bits, count, |at| combine(lane(2 * at), lane(2 * at + 1)))
    };
    let pair_sum = |operand, at: u32| read(operand, bits, 2 * at) + read(operand, bits, 2 * at + 1);
    let all = || (0..count).map(|at| read(0, bits, at));
    let doubled = |product: i128| saturated(2 * product, long, false);
    let leading_zeros = |value: i128| i128::from((value as u64).leading_zeros() + bits - 64);

    match row {
        Add => same(&|a, b, _| a + b),
        Sub => same(&|a, b, _| a - b),
        Sqadd | Uqadd => same(&|a, b, _| fit(a + b)),
        Sqsub | Uqsub => same(&|a, b, _| fit(a - b)),
        Suqadd => pack(bits, count, |at| fit(read(0, bits, at) + case.unsigned(1, bits, at))),
        Usqadd => pack(bits, count, |at| fit(read(0, bits, at) + case.signed(1, bits, at))),
        Shadd | Uhadd => same(&|a, b, _| (a + b) >> 1),
        Srhadd | Urhadd => same(&|a, b, _| (a + b + 1) >> 1),
        Shsub | Uhsub => same(&|a, b, _| (a - b) >> 1),
        Smax | Umax => same(&|a, b, _| a.max(b)),
        Smin | Umin => same(&|a, b, _| a.min(b)),
        Sabd | Uabd => same(&|a, b, _| (a - b).abs()),
        Saba | Uaba => same(&|a, b, c| a + (b - c).abs()),
        Mul => same(&|a, b, _| a * b),
        Mla => same(&|a, b, c| a + b * c),
        Mls => same(&|a, b, c| a - b * c),
        Pmul => same(&|a, b, _| carryless_product(a, b)),
        Sqdmulh | Sqrdmulh => same(&|a, b, _| fit(shifted(2 * a * b, -i128::from(bits), row == Sqrdmulh))),
        Cmtst => same(&|a, b, _| mask(a & b != 0)),
        Cmeq => same(&|a, b, _| mask(a == b)),
        Cmgt | Cmhi => same(&|a, b, _| mask(a > b)),
        Cmge | Cmhs => same(&|a, b, _| mask(a >= b)),
        And => same(&|a, b, _| a & b),
        Bic => same(&|a, b, _| a & !b),
        Orr => same(&|a, b, _| a | b),
        Orn => same(&|a, b, _| a | !b),
        Eor => same(&|a, b, _| a ^ b),
        Bsl => same(&|a, b, c| a & b | !a & c),
        Mvn => same(&|a, _, _| !a),
        Abs => same(&|a, _, _| a.abs()),
        Neg => same(&|a, _, _| -a),
        Sqabs => same(&|a, _, _| fit(a.abs())),
        Sqneg => same(&|a, _, _| fit(-a)),
        Clz => same(&|a, _, _| leading_zeros(a)),
        Cls => same(&|a, _, _| leading_zeros(a ^ a >> 127) - 1),
        Cnt => same(&|a, _, _| a.count_ones().into()),
        Rbit => same(&|a, _, _| (a as u8).reverse_bits().into()),
        // Estimates from the top nine bits, as fractions.
        Urecpe => same(&|a, _, _| if a >> 31 == 0 { -1 } else { (((1 << 19) / (2 * (a >> 23) + 1) + 1) / 2) << 23 }),
        Ursqrte => same(&|a, _, _| {
            let middle = if a >> 31 == 0 { 2 * (a >> 23) + 1 } else { 2 * (a >> 23 | 1) };
            let root = (512..).find(|root| middle * (root + 1) * (root + 1) >= 1 << 28).expect("squares grow");
            if a >> 30 == 0 { -1 } else { ((root + 1) / 2) << 23 }
        }),

        Sshl | Ushl | Srshl | Urshl => by_lane(matches!(row, Srshl | Urshl), &|value| value),
        Sqshl | Uqshl | Sqrshl | Uqrshl => by_lane(matches!(row, Sqrshl | Uqrshl), &fit),
        Shl => same(&|a, _, _| shifted(a, immediate, false)),
        SqshlBy | UqshlBy => same(&|a, _, _| fit(shifted(a, immediate, false))),
        Sqshlu => same(&|a, _, _| saturated(shifted(a, immediate, false), bits, true)),
        Sli => same(&|a, b, _| a & ((1 << immediate) - 1) | shifted(b, immediate, false)),
        Sri => same(&|a, b, _| a & -1 << (i128::from(bits) - immediate) | b >> immediate),
        Sshr | Ushr | Srshr | Urshr => same(&|a, _, _| shifted(a, -immediate, matches!(row, Srshr | Urshr))),
        Ssra | Usra | Srsra | Ursra => same(&|a, b, _| a + shifted(b, -immediate, matches!(row, Srsra | Ursra))),

        Saddl | Uaddl => lengthened(&|_, [a, b, _]| a + b),
        Ssubl | Usubl => lengthened(&|_, [a, b, _]| a - b),
        Saddw | Uaddw => lengthened(&|a, [_, b, _]| a + b),
        Ssubw | Usubw => lengthened(&|a, [_, b, _]| a - b),
        Sabdl | Uabdl => lengthened(&|_, [a, b, _]| (a - b).abs()),
        Sabal | Uabal => lengthened(&|a, [_, b, c]| a + (b - c).abs()),
        Smull | Umull => lengthened(&|_, [a, b, _]| a * b),
        Smlal | Umlal => lengthened(&|a, [_, b, c]| a + b * c),
        Smlsl | Umlsl => lengthened(&|a, [_, b, c]| a - b * c),
        Pmull => lengthened(&|_, [a, b, _]| carryless_product(a, b)),
        Sqdmull => lengthened(&|_, [a, b, _]| doubled(a * b)),
        Sqdmlal => lengthened(&|a, [_, b, c]| saturated(a + doubled(b * c), long, false)),
        Sqdmlsl => lengthened(&|a, [_, b, c]| saturated(a - doubled(b * c), long, false)),
        Sshll | Ushll => lengthened(&|_, [a, ..]| a << immediate),

        Addhn | Raddhn => narrowed(&|a, b| shifted(a + b, -i128::from(bits), row == Raddhn)),
        Subhn | Rsubhn => narrowed(&|a, b| shifted(a - b, -i128::from(bits), row == Rsubhn)),
        Xtn | Shrn | Rshrn => narrowed(&|a, _| shifted(a, -immediate, row == Rshrn)),
        Sqxtn | Uqxtn | Sqshrn | Uqshrn => narrowed(&|a, _| fit(shifted(a, -immediate, false))),
        Sqrshrn | Uqrshrn => narrowed(&|a, _| fit(shifted(a, -immediate, true))),
        Sqxtun | Sqshrun | Sqrshrun => narrowed(&|a, _| saturated(shifted(a, -immediate, row == Sqrshrun), bits, true)),

        Addp => neighbours(|a, b| a + b),
        Smaxp | Umaxp => neighbours(i128::max),
        Sminp | Uminp => neighbours(i128::min),
        Saddlp | Uaddlp => pack(long, count / 2, |at| pair_sum(0, at)),
        Sadalp | Uadalp => pack(long, count / 2, |at| read(0, long, at) + pair_sum(1, at)),
        Addv => pack(bits, 1, |_| all().sum()),
        Saddlv | Uaddlv => pack(long, 1, |_| all().sum()),
        Smaxv | Umaxv => pack(bits, 1, |_| all().max().expect("a lane")),
        Sminv | Uminv => pack(bits, 1, |_| all().min().expect("a lane")),
        _ => panic!("{row:?} has no model"),
    }
}
