//! Comparisons and conversions that take several instructions.
//!
//! Unless one says otherwise, it changes the flags, `r10` and `r11`, which must not be its operands,
//! and no other register but its destination.

use cilica_abi::convention::x64::{CELL, SCRATCH};
use cilica_jit_api::slot_ir::Condition;

use crate::Width::{W8, W32, W64};
use crate::{Alu, Assembler, Flag, FloatOp, Label, Precision, Register, Shift, Unary, Width};

/// How to read a comparison's result from the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Flag(Flag),
    OrderedAndEqual,
    UnorderedOrNotEqual,
}

impl Test {
    pub const fn negated(self) -> Self {
        match self {
            Self::Flag(flag) => Self::Flag(flag.negated()),
            Self::OrderedAndEqual => Self::UnorderedOrNotEqual,
            Self::UnorderedOrNotEqual => Self::OrderedAndEqual,
        }
    }
}

impl Assembler {
    /// Changes only the flags.
    pub fn compare_floats(
        &mut self,
        condition: Condition,
        precision: Precision,
        left: Register,
        right: Register,
    ) -> Test {
        // Unordered operands read as "below and equal", so each condition picks the order that suits it.
        let (test, left, right) = match condition {
            Condition::Equal => (Test::OrderedAndEqual, left, right),
            Condition::NotEqual => (Test::UnorderedOrNotEqual, left, right),
            Condition::Greater => (Test::Flag(Flag::Above), left, right),
            Condition::GreaterOrEqual => (Test::Flag(Flag::AboveOrEqual), left, right),
            Condition::Less => (Test::Flag(Flag::Above), right, left),
            Condition::LessOrEqual => (Test::Flag(Flag::AboveOrEqual), right, left),
            Condition::Below => (Test::Flag(Flag::Below), left, right),
            Condition::BelowOrEqual => (Test::Flag(Flag::BelowOrEqual), left, right),
            Condition::Above => (Test::Flag(Flag::Below), right, left),
            Condition::AboveOrEqual => (Test::Flag(Flag::BelowOrEqual), right, left),
        };
        self.compare_unordered(precision, left, right);
        test
    }

    /// Changes nothing.
    pub fn jump_if_test(&mut self, test: Test, target: Label) {
        match test {
            Test::Flag(flag) => self.jump_if(flag, target),
            Test::OrderedAndEqual => {
                let unordered = self.skip_if(Flag::Parity);
                self.jump_if(Flag::Equal, target);
                self.land(unordered);
            }
            Test::UnorderedOrNotEqual => {
                self.jump_if(Flag::Parity, target);
                self.jump_if(Flag::NotEqual, target);
            }
        }
    }

    /// One flag that says the same as the test.
    pub fn single_flag(&mut self, test: Test) -> Flag {
        if let Test::Flag(flag) = test {
            return flag;
        }
        self.set_if(Flag::Parity, SCRATCH);
        self.set_if(Flag::NotEqual, CELL);
        self.alu(Alu::Or, W8, SCRATCH, CELL);
        if test == Test::OrderedAndEqual { Flag::Equal } else { Flag::NotEqual }
    }

    /// Sets the whole register to one or zero.
    pub fn set_test(&mut self, test: Test, to: Register) {
        let flag = self.single_flag(test);
        self.set_if(flag, to);
        self.zero_extend(to, W8, to);
    }

    /// Towards zero, saturating; NaN gives zero.
    pub fn float_to_integer(
        &mut self,
        width: Width,
        unsigned: bool,
        to: Register,
        precision: Precision,
        from: Register,
    ) {
        let exact = if !unsigned {
            self.truncate_float(width, to, precision, from);
            // Only the lowest integer overflows when one is taken from it.
            self.alu_immediate(Alu::Compare, width, to, 1);
            self.skip_if(Flag::NoOverflow)
        } else if width == W32 {
            self.truncate_float(W64, to, precision, from);
            self.mov(W32, SCRATCH, to);
            self.alu(Alu::Compare, W64, SCRATCH, to);
            self.skip_if(Flag::Equal)
        } else {
            self.truncate_float(W64, to, precision, from);
            self.test(W64, to, to);
            self.skip_if(Flag::NoSign)
        };
        self.float_to_bits(precision.width(), SCRATCH, from);
        let top_half = (unsigned && width == W64).then(|| {
            // From 2^63 up to 2^64, the integer is the significand, shifted.
            let (fraction_bits, bias) = if precision == Precision::Single { (23, 127) } else { (52, 1023) };
            self.mov(W64, to, SCRATCH);
            self.shift_immediate(Shift::Left, W64, to, 63 - fraction_bits);
            self.bit_set(W64, to, 63);
            self.mov(W64, CELL, SCRATCH);
            self.shift_immediate(Shift::RightUnsigned, W64, CELL, fraction_bits);
            self.alu_immediate(Alu::Compare, W32, CELL, bias + 63);
            self.skip_if(Flag::Equal)
        });
        // All ones if the value is positive, and zero if negative.
        self.alu(Alu::Add, precision.width(), SCRATCH, SCRATCH);
        self.alu(Alu::SubtractWithBorrow, W64, SCRATCH, SCRATCH);
        self.unary(Unary::Not, W64, SCRATCH);
        if unsigned {
            self.mov(width, to, SCRATCH);
        } else {
            self.alu(Alu::Xor, width, to, SCRATCH);
        }
        self.compare_unordered(precision, from, from);
        let number = self.skip_if(Flag::NoParity);
        self.zero(to);
        for skip in [Some(exact), top_half, Some(number)].into_iter().flatten() {
            self.land(skip);
        }
    }

    /// Correctly rounded.
    pub fn integer_to_float(
        &mut self,
        precision: Precision,
        to: Register,
        width: Width,
        unsigned: bool,
        from: Register,
    ) {
        if !unsigned {
            return self.signed_to_float(precision, to, width, from);
        }
        if width == W32 {
            self.mov(W32, SCRATCH, from);
            return self.signed_to_float(precision, to, W64, SCRATCH);
        }
        self.signed_to_float(precision, to, W64, from);
        self.test(W64, from, from);
        let done = self.skip_if(Flag::NoSign);
        // Halve it, keeping the lost bit so that a tie is still told from a value just above one.
        self.mov(W64, SCRATCH, from);
        self.shift_immediate(Shift::RightUnsigned, W64, SCRATCH, 1);
        self.mov(W32, CELL, from);
        self.alu_immediate(Alu::And, W32, CELL, 1);
        self.alu(Alu::Or, W64, SCRATCH, CELL);
        self.signed_to_float(precision, to, W64, SCRATCH);
        self.float(FloatOp::Add, precision, to, to, to);
        self.land(done);
    }
}
