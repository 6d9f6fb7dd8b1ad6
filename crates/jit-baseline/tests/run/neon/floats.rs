//! The model of the rows on floats. Doubles are long enough that rounding one result twice does a single no harm.

use cilica_jit_api::vector::neon::Neon::{self, *};

use super::{Case, pack};

pub fn to_bits(bits: u32, value: f64) -> i128 {
    if bits == 32 { (value as f32).to_bits().into() } else { value.to_bits().into() }
}

fn from_bits(bits: u32, value: i128) -> f64 {
    if bits == 32 { f32::from_bits(value as u32).into() } else { f64::from_bits(value as u64) }
}

/// The size of the floats that a row reads, if it reads any.
pub fn operand_bits(row: Neon, bits: u32) -> Option<u32> {
    let reads_floats = format!("{row:?}").starts_with('F') && row != FromWord;
    reads_floats.then_some(if matches!(row, Fcvtn | Fcvtxn) { 64 } else { bits })
}

/// Any NaN is as good as another, and an estimate has eight good bits.
pub fn is_close(case: &Case, found: u128, expected: u128) -> bool {
    let name = format!("{:?}", case.row);
    let gives_integers = ["Fcm", "Fac"].iter().any(|start| name.starts_with(start))
        || name.len() == 6 && name.starts_with("Fcvt") && case.row != Fcvtxn;
    let bits = if case.row == Fcvtl { 64 } else { case.bits };
    let is_lane_close = |at: u32| {
        let [found, expected] = [found, expected].map(|all| (all >> (bits * at) & u128::MAX >> (128 - bits)) as i128);
        let [value, exact] = [found, expected].map(|lane| from_bits(bits, lane));
        let is_estimated = matches!(case.row, Frecpe | Frsqrte) && (value / exact - 1.0).abs() < 1.0 / 256.0;
        found == expected || value.is_nan() && exact.is_nan() || is_estimated
    };
    operand_bits(case.row, bits).is_some() && !gives_integers && (0..128 / bits).all(is_lane_close)
}

fn extreme(largest: bool, prefers_numbers: bool) -> impl Fn(f64, f64) -> f64 {
    move |a, b| match (a.is_nan(), b.is_nan()) {
        (false, false) => {
            if a.total_cmp(&b).is_gt() == largest {
                a
            } else {
                b
            }
        }
        (true, _) => {
            if prefers_numbers {
                b
            } else {
                a
            }
        }
        _ => {
            if prefers_numbers {
                a
            } else {
                b
            }
        }
    }
}

/// Towards zero, with the last bit set if any was lost.
fn rounded_to_odd(value: f64) -> i128 {
    let nearest = value as f32;
    let truncated = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    (truncated | u32::from(f64::from(nearest) != value)).into()
}

pub fn model(case: &Case) -> Option<u128> {
    let &Case { row, bits, .. } = case;
    let (count, read) = (case.count(), |operand, bits, at| from_bits(bits, case.unsigned(operand, bits, at)));
    let each = |make: &dyn Fn(f64, f64, f64) -> i128| {
        pack(bits, count, |at| make(read(0, bits, at), read(1, bits, at), read(2, bits, at)))
    };
    let unary = |make: &dyn Fn(f64) -> f64| each(&|a, _, _| to_bits(bits, make(a)));
    let binary = |make: &dyn Fn(f64, f64) -> f64| each(&|a, b, _| to_bits(bits, make(a, b)));
    let test = |holds: fn(f64, f64) -> bool| each(&|a, b, _| -i128::from(holds(a, b)));
    let fused = |a: f64, b: f64, c: f64| {
        if bits == 32 { (a as f32).mul_add(b as f32, c as f32).into() } else { a.mul_add(b, c) }
    };
    let is_zero_by_infinity = |a: f64, b: f64| (a * b).is_nan() && !a.is_nan() && !b.is_nan();
    let to_integer = |round: fn(f64) -> f64| {
        let (least, end) =
            if format!("{row:?}").ends_with('u') { (0, 1 << bits) } else { (-1 << (bits - 1), 1 << (bits - 1)) };
        each(&|a, _, _| (round(a) as i128).clamp(least, end - 1))
    };
    let neighbours = |combine: &dyn Fn(f64, f64) -> f64| {
        let lane = |place| read(case.of_both(place).0, bits, case.of_both(place).1);
        pack(bits, count, |at| to_bits(bits, combine(lane(2 * at), lane(2 * at + 1))))
    };
    let choice = extreme(format!("{row:?}").contains("max"), format!("{row:?}").contains("nm"));
    Some(match row {
        Fadd => binary(&|a, b| a + b),
        Fsub => binary(&|a, b| a - b),
        Fabd => binary(&|a, b| (a - b).abs()),
        Fmul => binary(&|a, b| a * b),
        Fmulx => binary(&|a, b| if is_zero_by_infinity(a, b) { 2.0 * a.signum() * b.signum() } else { a * b }),
        Fdiv => binary(&|a, b| a / b),
        Frecps => binary(&|a, b| if is_zero_by_infinity(a, b) { 2.0 } else { fused(-a, b, 2.0) }),
        Frsqrts => binary(&|a, b| if is_zero_by_infinity(a, b) { 1.5 } else { fused(-a, b, 3.0) / 2.0 }),
        Fmla => each(&|a, b, c| to_bits(bits, fused(b, c, a))),
        Fmls => each(&|a, b, c| to_bits(bits, fused(-b, c, a))),
        Fmax | Fmin | Fmaxnm | Fminnm => binary(&choice),
        Faddp => neighbours(&|a, b| a + b),
        Fmaxp | Fminp | Fmaxnmp | Fminnmp => neighbours(&choice),
        Fmaxv | Fminv | Fmaxnmv | Fminnmv => {
            pack(bits, 1, |_| to_bits(bits, (0..4).map(|at| read(0, bits, at)).reduce(&choice).expect("a lane")))
        }
        Fcmeq => test(|a, b| a == b),
        Fcmge => test(|a, b| a >= b),
        Fcmgt => test(|a, b| a > b),
        Facge => test(|a, b| a.abs() >= b.abs()),
        Facgt => test(|a, b| a.abs() > b.abs()),
        Fabs => unary(&f64::abs),
        Fneg => unary(&|a| -a),
        Fsqrt => unary(&f64::sqrt),
        Frecpe => unary(&f64::recip),
        Frsqrte => unary(&|a| a.sqrt().recip()),
        Frecpx => {
            let (lane, fraction) = (case.unsigned(0, bits, 0), if bits == 32 { 23 } else { 52 });
            let (sign, exponent) = (1 << (bits - 1), (1 << (bits - 1)) - (1 << fraction));
            let inverted = if lane & exponent == 0 { exponent - (1 << fraction) } else { !lane & exponent };
            (if from_bits(bits, lane).is_nan() { lane } else { lane & sign | inverted }) as u128
        }
        Frinta => unary(&f64::round),
        Frintn => unary(&f64::round_ties_even),
        Frintm => unary(&f64::floor),
        Frintp => unary(&f64::ceil),
        Frintz => unary(&f64::trunc),
        Fcvtas | Fcvtau => to_integer(f64::round),
        Fcvtns | Fcvtnu => to_integer(f64::round_ties_even),
        Fcvtms | Fcvtmu => to_integer(f64::floor),
        Fcvtps | Fcvtpu => to_integer(f64::ceil),
        Fcvtzs | Fcvtzu => to_integer(f64::trunc),
        Scvtf => pack(bits, count, |at| to_bits(bits, case.signed(0, bits, at) as f64)),
        Ucvtf => pack(bits, count, |at| to_bits(bits, case.unsigned(0, bits, at) as f64)),
        Fcvtl => pack(64, 2, |at| to_bits(64, read(0, 32, at + 2 * u32::from(case.is_whole)))),
        Fcvtn => pack(32, 2, |at| to_bits(32, read(0, 64, at))),
        Fcvtxn => pack(32, 2, |at| rounded_to_odd(read(0, 64, at))),
        _ => return None,
    })
}
