//! The table of AdvSimd instructions, named by their mnemonics.
//!
//! An instruction on 64 bits clears the upper half of its result. Those that write only an upper half, and those on one
//! lane, are left out: they are made of these.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::vector::{Form, Lane};

/// Where the size of a lane goes in the instruction, and with it the immediate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizing {
    Fixed,
    Size,
    /// One bit, for 32 or 64.
    Precision,
    ShiftLeft,
    ShiftRight,
    /// The immediate is a lane's number.
    Lane,
    FirstLane,
    /// The immediate is the byte to start from.
    Start,
}

/// What the Q bit may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halves {
    /// But 64 bits are not one lane.
    Either,
    Lower,
    Whole,
    /// Whatever gives at least so many.
    FourLanes,
}

#[derive(Clone, Copy)]
pub struct Row {
    /// `Fused` is any instruction whose result replaces its first operand.
    pub form: Form,
    pub sizing: Sizing,
    halves: Halves,
    /// A bit for each of the sizes 1, 2, 4 and 8.
    sizes: u8,
    pub opcode: u32,
}

impl Row {
    pub const fn takes(self, lane: Lane, is_whole: bool) -> bool {
        self.sizes >> lane.size_class() & 1 != 0
            && match self.halves {
                Halves::Either => is_whole || lane.size() < 8,
                Halves::Lower => !is_whole,
                Halves::Whole => is_whole,
                Halves::FourLanes => is_whole || lane.size() < 4,
            }
    }

    /// It works on bytes, whatever lanes its operands have.
    pub const fn is_for_bytes(self) -> bool {
        self.sizes == BYTES
    }

    pub const fn narrows(self) -> bool {
        matches!(self.halves, Halves::Lower)
    }

    pub const fn immediates(self, lane: Lane, is_whole: bool) -> RangeInclusive<u8> {
        let bits = 8 * lane.size() as u8;
        match self.sizing {
            Sizing::Fixed | Sizing::Size | Sizing::Precision | Sizing::FirstLane => 0..=0,
            Sizing::ShiftLeft => 0..=bits - 1,
            Sizing::ShiftRight => 1..=bits,
            Sizing::Lane => 0..=128 / bits - 1,
            Sizing::Start => 0..=if is_whole { 15 } else { 7 },
        }
    }
}

const BYTES: u8 = 0b0001;
const WORDS: u8 = 0b0100;
const SHORT: u8 = 0b0111;
const MIDDLE: u8 = 0b0110;
const LONG: u8 = 0b1100;
const ANY: u8 = 0b1111;

macro_rules! rows {
    ($(($form:ident, $sizing:ident, $halves:ident, $sizes:expr) { $($name:ident = $opcode:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Neon {
            $($($name,)*)*
        }

        impl Neon {
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            pub const fn row(self) -> Row {
                const TABLE: &[Row] = &[$($(Row {
                    form: Form::$form,
                    sizing: Sizing::$sizing,
                    halves: Halves::$halves,
                    sizes: $sizes,
                    opcode: $opcode,
                },)*)*];
                TABLE[self as usize]
            }
        }
    };
}

// A name that ends in `By` is the form with an immediate.
rows! {
    // Lane by lane.
    (Commutative, Size, Either, ANY) {
        Add = 0x0E20_8400, Sqadd = 0x0E20_0C00, Uqadd = 0x2E20_0C00, Cmtst = 0x0E20_8C00, Cmeq = 0x2E20_8C00,
    }
    (Binary, Size, Either, ANY) {
        Sub = 0x2E20_8400, Sqsub = 0x0E20_2C00, Uqsub = 0x2E20_2C00, Cmgt = 0x0E20_3400, Cmhi = 0x2E20_3400,
        Cmge = 0x0E20_3C00, Cmhs = 0x2E20_3C00, Sshl = 0x0E20_4400, Ushl = 0x2E20_4400, Sqshl = 0x0E20_4C00,
        Uqshl = 0x2E20_4C00, Srshl = 0x0E20_5400, Urshl = 0x2E20_5400, Sqrshl = 0x0E20_5C00, Uqrshl = 0x2E20_5C00,
    }
    (Commutative, Size, Either, SHORT) {
        Shadd = 0x0E20_0400, Uhadd = 0x2E20_0400, Srhadd = 0x0E20_1400, Urhadd = 0x2E20_1400, Smax = 0x0E20_6400,
        Umax = 0x2E20_6400, Smin = 0x0E20_6C00, Umin = 0x2E20_6C00, Sabd = 0x0E20_7400, Uabd = 0x2E20_7400,
        Mul = 0x0E20_9C00,
    }
    (Binary, Size, Either, SHORT) {
        Shsub = 0x0E20_2400, Uhsub = 0x2E20_2400,
    }
    (Fused, Size, Either, SHORT) {
        Saba = 0x0E20_7C00, Uaba = 0x2E20_7C00, Mla = 0x0E20_9400, Mls = 0x2E20_9400,
    }
    (Commutative, Size, Either, MIDDLE) {
        Sqdmulh = 0x0E20_B400, Sqrdmulh = 0x2E20_B400,
    }
    (Commutative, Fixed, Either, BYTES) {
        And = 0x0E20_1C00, Eor = 0x2E20_1C00, Orr = 0x0EA0_1C00, Pmul = 0x2E20_9C00,
    }
    (Binary, Fixed, Either, BYTES) {
        Bic = 0x0E60_1C00, Orn = 0x0EE0_1C00,
    }
    (Fused, Fixed, Either, BYTES) {
        Bsl = 0x2E60_1C00,
    }
    (Binary, Precision, Either, LONG) {
        Fadd = 0x0E20_D400, Fsub = 0x0EA0_D400, Fabd = 0x2EA0_D400, Fmulx = 0x0E20_DC00, Fmul = 0x2E20_DC00,
        Frecps = 0x0E20_FC00, Fdiv = 0x2E20_FC00, Frsqrts = 0x0EA0_FC00, Fmax = 0x0E20_F400, Fmin = 0x0EA0_F400,
        Fmaxnm = 0x0E20_C400, Fminnm = 0x0EA0_C400, Fcmeq = 0x0E20_E400, Fcmge = 0x2E20_E400, Fcmgt = 0x2EA0_E400,
        Facge = 0x2E20_EC00, Facgt = 0x2EA0_EC00,
    }
    (Fused, Precision, Either, LONG) {
        Fmla = 0x0E20_CC00, Fmls = 0x0EA0_CC00,
    }
    (Unary, Size, Either, ANY) {
        Abs = 0x0E20_B800, Neg = 0x2E20_B800, Sqabs = 0x0E20_7800, Sqneg = 0x2E20_7800,
    }
    (Unary, Size, Either, SHORT) {
        Cls = 0x0E20_4800, Clz = 0x2E20_4800,
    }
    (Unary, Fixed, Either, BYTES) {
        Cnt = 0x0E20_5800, Mvn = 0x2E20_5800, Rbit = 0x2E60_5800,
    }
    (Fused, Size, Either, ANY) {
        Suqadd = 0x0E20_3800, Usqadd = 0x2E20_3800,
    }
    (Unary, Precision, Either, LONG) {
        Fabs = 0x0EA0_F800, Fneg = 0x2EA0_F800, Fsqrt = 0x2EA1_F800, Frintn = 0x0E21_8800, Frinta = 0x2E21_8800,
        Frintm = 0x0E21_9800, Frintp = 0x0EA1_8800, Frintz = 0x0EA1_9800, Fcvtns = 0x0E21_A800, Fcvtnu = 0x2E21_A800,
        Fcvtms = 0x0E21_B800, Fcvtmu = 0x2E21_B800, Fcvtas = 0x0E21_C800, Fcvtau = 0x2E21_C800, Fcvtps = 0x0EA1_A800,
        Fcvtpu = 0x2EA1_A800, Fcvtzs = 0x0EA1_B800, Fcvtzu = 0x2EA1_B800, Scvtf = 0x0E21_D800, Ucvtf = 0x2E21_D800,
        Frecpe = 0x0EA1_D800, Frsqrte = 0x2EA1_D800,
    }
    (Unary, Fixed, Either, WORDS) {
        Urecpe = 0x0EA1_C800, Ursqrte = 0x2EA1_C800,
    }
    // The first lane alone.
    (Unary, Precision, Whole, LONG) {
        Frecpx = 0x1EA1_F800,
    }
    // Shifts by the immediate.
    (Unary, ShiftLeft, Either, ANY) {
        Shl = 0x0F00_5400, SqshlBy = 0x0F00_7400, UqshlBy = 0x2F00_7400, Sqshlu = 0x2F00_6400,
    }
    (Fused, ShiftLeft, Either, ANY) {
        Sli = 0x2F00_5400,
    }
    (Unary, ShiftRight, Either, ANY) {
        Sshr = 0x0F00_0400, Ushr = 0x2F00_0400, Srshr = 0x0F00_2400, Urshr = 0x2F00_2400,
    }
    (Fused, ShiftRight, Either, ANY) {
        Ssra = 0x0F00_1400, Usra = 0x2F00_1400, Srsra = 0x0F00_3400, Ursra = 0x2F00_3400, Sri = 0x2F00_4400,
    }
    // To longer lanes.
    (Binary, Size, Either, SHORT) {
        Saddl = 0x0E20_0000, Uaddl = 0x2E20_0000, Saddw = 0x0E20_1000, Uaddw = 0x2E20_1000, Ssubl = 0x0E20_2000,
        Usubl = 0x2E20_2000, Ssubw = 0x0E20_3000, Usubw = 0x2E20_3000, Sabdl = 0x0E20_7000, Uabdl = 0x2E20_7000,
        Smull = 0x0E20_C000, Umull = 0x2E20_C000,
    }
    (Fused, Size, Either, SHORT) {
        Sabal = 0x0E20_5000, Uabal = 0x2E20_5000, Smlal = 0x0E20_8000, Umlal = 0x2E20_8000, Smlsl = 0x0E20_A000,
        Umlsl = 0x2E20_A000,
    }
    (Binary, Size, Either, MIDDLE) {
        Sqdmull = 0x0E20_D000,
    }
    (Fused, Size, Either, MIDDLE) {
        Sqdmlal = 0x0E20_9000, Sqdmlsl = 0x0E20_B000,
    }
    (Binary, Fixed, Either, BYTES) {
        Pmull = 0x0E20_E000,
    }
    (Unary, ShiftLeft, Either, SHORT) {
        Sshll = 0x0F00_A400, Ushll = 0x2F00_A400,
    }
    (Unary, Fixed, Either, WORDS) {
        Fcvtl = 0x0E61_7800,
    }
    // To shorter lanes, in the lower half.
    (Binary, Size, Lower, SHORT) {
        Addhn = 0x0E20_4000, Raddhn = 0x2E20_4000, Subhn = 0x0E20_6000, Rsubhn = 0x2E20_6000,
    }
    (Unary, Size, Lower, SHORT) {
        Xtn = 0x0E21_2800, Sqxtun = 0x2E21_2800, Sqxtn = 0x0E21_4800, Uqxtn = 0x2E21_4800,
    }
    (Unary, ShiftRight, Lower, SHORT) {
        Shrn = 0x0F00_8400, Sqshrun = 0x2F00_8400, Rshrn = 0x0F00_8C00, Sqrshrun = 0x2F00_8C00, Sqshrn = 0x0F00_9400,
        Uqshrn = 0x2F00_9400, Sqrshrn = 0x0F00_9C00, Uqrshrn = 0x2F00_9C00,
    }
    (Unary, Fixed, Lower, WORDS) {
        Fcvtn = 0x0E61_6800, Fcvtxn = 0x2E61_6800,
    }
    // Neighbours, and all lanes to the first.
    (Binary, Size, Either, ANY) {
        Addp = 0x0E20_BC00,
    }
    (Binary, Size, Either, SHORT) {
        Smaxp = 0x0E20_A400, Umaxp = 0x2E20_A400, Sminp = 0x0E20_AC00, Uminp = 0x2E20_AC00,
    }
    (Binary, Precision, Either, LONG) {
        Faddp = 0x2E20_D400, Fmaxp = 0x2E20_F400, Fminp = 0x2EA0_F400, Fmaxnmp = 0x2E20_C400, Fminnmp = 0x2EA0_C400,
    }
    (Unary, Size, Either, SHORT) {
        Saddlp = 0x0E20_2800, Uaddlp = 0x2E20_2800,
    }
    (Fused, Size, Either, SHORT) {
        Sadalp = 0x0E20_6800, Uadalp = 0x2E20_6800,
    }
    (Unary, Size, FourLanes, SHORT) {
        Addv = 0x0E31_B800, Saddlv = 0x0E30_3800, Uaddlv = 0x2E30_3800, Smaxv = 0x0E30_A800, Umaxv = 0x2E30_A800,
        Sminv = 0x0E31_A800, Uminv = 0x2E31_A800,
    }
    (Unary, Fixed, FourLanes, WORDS) {
        Fmaxv = 0x2E30_F800, Fminv = 0x2EB0_F800, Fmaxnmv = 0x2E30_C800, Fminnmv = 0x2EB0_C800,
    }
    // Lanes to other places.
    (Binary, Size, Either, ANY) {
        Uzp1 = 0x0E00_1800, Trn1 = 0x0E00_2800, Zip1 = 0x0E00_3800, Uzp2 = 0x0E00_5800, Trn2 = 0x0E00_6800,
        Zip2 = 0x0E00_7800,
    }
    (Unary, Size, Either, SHORT) {
        Rev64 = 0x0E20_0800,
    }
    (Unary, Size, Either, 0b0011) {
        Rev32 = 0x2E20_0800,
    }
    (Unary, Fixed, Either, BYTES) {
        Rev16 = 0x0E20_1800,
    }
    (Binary, Start, Either, BYTES) {
        Ext = 0x2E00_0000,
    }
    (Binary, Fixed, Either, BYTES) {
        Tbl = 0x0E00_0000,
    }
    (Fused, Fixed, Either, BYTES) {
        Tbx = 0x0E00_1000,
    }
    (Unary, Lane, Either, ANY) {
        DupLane = 0x0E00_0400,
    }
    (Fused, Lane, Whole, ANY) {
        InsLane = 0x2E00_0400,
    }
    // From and to integer registers. The upper half of what `FromWord` gives counts as junk.
    (Unary, FirstLane, Either, ANY) {
        Dup = 0x0E00_0C00,
    }
    (Fused, Lane, Whole, ANY) {
        Ins = 0x0E00_1C00,
    }
    (Unary, Lane, Lower, 0b0011) {
        Smov = 0x0E00_2C00,
    }
    (Unary, Lane, Lower, SHORT) {
        Umov = 0x0E00_3C00,
    }
    (Unary, Lane, Whole, 0b1000) {
        UmovWord = 0x0E00_3C00,
    }
    (Unary, Fixed, Lower, 0b1000) {
        FromWord = 0x9E67_0000,
    }
}
