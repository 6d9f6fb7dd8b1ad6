//! Each operation in every width, condition and way of addressing.

use cilica_abi::convention::arm64::x;
use cilica_abi::value::Scalar::*;
use cilica_jit_api::slot_ir::BinaryOp::*;
use cilica_jit_api::slot_ir::{Condition, UnaryOp};
use cilica_jit_arm64::{Assembler, Atomic, Code, Flag, Operand, Shift};
use cilica_jit_machine::Precision::{self, Double, Single};
use cilica_jit_machine::Width::{self, W8, W16, W32, W64};
use cilica_jit_machine::{Label, MacroAssembler, Mem, Verdict};

use crate::{lines, v};

const WIDTHS: [(Width, char); 2] = [(W32, 'w'), (W64, 'x')];
const PRECISIONS: [(Precision, char); 2] = [(Single, 's'), (Double, 'd')];

/// The expected text is a format string.
macro_rules! expect {
    ($method:ident($($argument:expr),*) => $($expected:tt)+) => {
        assert_eq!(lines(|asm| asm.$method($($argument),*)), format!($($expected)+))
    };
}

/// The text of an instruction that refers to the one before it.
fn backwards(refer: impl FnOnce(&mut Assembler, Label)) -> String {
    let text = lines(|asm| {
        asm.ret();
        let label = asm.mark();
        asm.align(8, 4);
        refer(asm, label);
    });
    text.strip_prefix("ret; nop; ").expect("the padding").to_owned()
}

#[test]
fn sums_and_bitwise_operations() {
    let sums = [(Add, "add"), (Subtract, "sub"), (AddChecked, "adds"), (SubtractChecked, "subs")];
    let bitwise = [(And, "and"), (Or, "orr"), (Xor, "eor")];
    for (width, r) in WIDTHS {
        for (op, name) in sums.into_iter().chain(bitwise) {
            expect!(binary(op, width, x(1), x(2), x(19).into()) => "{name} {r}1, {r}2, {r}19");
            expect!(binary(op, width, x(1), x(2), Operand::Immediate(0x7F0)) => "{name} {r}1, {r}2, #0x7f0");
            for (shift, how) in [(Shift::Left, "lsl"), (Shift::RightUnsigned, "lsr"), (Shift::Right, "asr")] {
                let right = Operand::Shifted(x(19), shift, 21);
                expect!(binary(op, width, x(1), x(2), right) => "{name} {r}1, {r}2, {r}19, {how} #21");
            }
        }
        for (op, name) in sums {
            expect!(binary(op, width, x(1), x(2), Operand::Immediate(0x5000)) => "{name} {r}1, {r}2, #0x5, lsl #12");
        }
        for (op, name) in [(And, "bic"), (Or, "orn"), (Xor, "eon")] {
            expect!(with_complement(op, width, x(1), x(2), x(19)) => "{name} {r}1, {r}2, {r}19");
        }
    }
}

#[test]
fn shifts_products_and_unary_operations() {
    let shifts = [(ShiftLeft, "lsl"), (ShiftRightUnsigned, "lsr"), (ShiftRight, "asr"), (RotateRight, "ror")];
    for (width, r) in WIDTHS {
        for (op, name) in shifts {
            expect!(binary(op, width, x(1), x(2), Operand::Immediate(21)) => "{name} {r}1, {r}2, #0x15");
        }
        for (op, name) in shifts.into_iter().chain([(Multiply, "mul"), (Divide, "sdiv"), (DivideUnsigned, "udiv")]) {
            expect!(binary(op, width, x(1), x(2), x(19).into()) => "{name} {r}1, {r}2, {r}19");
        }
        for (subtracts, name) in [(false, "madd"), (true, "msub")] {
            expect!(multiply_add(width, subtracts, x(1), [x(2), x(3)], x(19)) => "{name} {r}1, {r}2, {r}3, {r}19");
        }
        for (op, name) in [(UnaryOp::Negate, "neg"), (UnaryOp::Not, "mvn"), (UnaryOp::LeadingZeros, "clz")] {
            expect!(unary(op, width, x(1), x(19)) => "{name} {r}1, {r}19");
        }
        expect!(unary(UnaryOp::TrailingZeros, width, x(1), x(19)) => "rbit {r}1, {r}19; clz {r}1, {r}1");
    }
}

#[test]
fn comparisons() {
    for (width, r) in WIDTHS {
        expect!(compare_with(Condition::Less, width, x(1), x(19).into()) => "cmp {r}1, {r}19");
        for (sign, name) in [(1, "cmp"), (-1, "cmn")] {
            expect!(compare_immediate(Condition::Less, width, x(1), sign * 5) => "{name} {r}1, #0x5");
            expect!(compare_immediate(Condition::Less, width, x(1), sign * 0x5000) => "{name} {r}1, #0x5, lsl #12");
        }
        expect!(test_bits(Condition::Equal, width, x(1), x(19).into()) => "tst {r}1, {r}19");
        expect!(test_bits(Condition::Equal, width, x(1), Operand::Immediate(0x70)) => "tst {r}1, #0x70");
    }
}

#[test]
fn conditions_and_their_opposites() {
    let codes = [
        (Code::EQ, "eq", "ne"),
        (Code::HS, "hs", "lo"),
        (Code::MI, "mi", "pl"),
        (Code::VS, "vs", "vc"),
        (Code::HI, "hi", "ls"),
        (Code::GE, "ge", "lt"),
        (Code::GT, "gt", "le"),
    ];
    let both = |(code, name, opposite)| [(Flag::Set(code), name), (Flag::Set(code).negated(), opposite)];
    for (flag, name) in codes.into_iter().flat_map(both) {
        assert_eq!(backwards(|asm, to| asm.jump_if(flag, to)), format!("b.{name} 4"));
        expect!(set(flag, x(19)) => "cset w19, {name}");
        for (scalar, r) in [(I32, 'w'), (I64, 'x')] {
            expect!(select(flag, scalar, x(1), x(2), x(19)) => "csel {r}1, {r}2, {r}19, {name}");
        }
        for (scalar, r) in [(F32, 's'), (F64, 'd')] {
            expect!(select(flag, scalar, v(1), v(2), v(19)) => "fcsel {r}1, {r}2, {r}19, {name}");
        }
    }
}

#[test]
fn references_to_labels() {
    for ((width, r), number) in WIDTHS.into_iter().zip([21, 53]) {
        for (is_zero, ending) in [(true, "z"), (false, "nz")] {
            let zero = Flag::Zero { register: x(19), width, is_zero };
            assert_eq!(backwards(|asm, to| asm.jump_if(zero, to)), format!("cb{ending} {r}19, 4"));
            let bit = Flag::Bit { register: x(19), number, is_set: !is_zero };
            assert_eq!(backwards(|asm, to| asm.jump_if(bit, to)), format!("tb{ending} {r}19, #{number:#x}, 4"));
        }
    }
    assert_eq!(backwards(|asm, to| asm.jump(to)), "b 4");
    assert_eq!(backwards(|asm, to| asm.call_label(to)), "bl 4");
    assert_eq!(backwards(|asm, to| asm.lea(W64, x(19), Mem::label(to))), "adr x19, 4");
    for (scalar, register, r) in [(I64, x(19), 'x'), (F32, v(19), 's'), (F64, v(19), 'd'), (V128, v(19), 'q')] {
        assert_eq!(backwards(|asm, to| asm.load_scalar(scalar, register, Mem::label(to))), format!("ldr {r}19, 4"));
    }
}

#[test]
fn floats_and_conversions() {
    use UnaryOp::{Abs, Ceiling, Floor, Negate, Round, Sqrt, Truncate};
    let roundings = [(Round, "frintn"), (Ceiling, "frintp"), (Floor, "frintm"), (Truncate, "frintz")];
    for (precision, f) in PRECISIONS {
        for (op, name) in [(Add, "fadd"), (Subtract, "fsub"), (Multiply, "fmul"), (Divide, "fdiv")] {
            expect!(float_binary(op, precision, v(1), v(2), v(19)) => "{name} {f}1, {f}2, {f}19");
        }
        for (op, name) in roundings.into_iter().chain([(Abs, "fabs"), (Negate, "fneg"), (Sqrt, "fsqrt")]) {
            expect!(float_unary(op, precision, v(1), v(19)) => "{name} {f}1, {f}19");
        }
        expect!(fused_multiply_add(precision, v(1), [v(2), v(3), v(19)]) => "fmadd {f}1, {f}2, {f}3, {f}19");
        expect!(compare_floats(Condition::Less, precision, v(1), v(19)) => "fcmp {f}1, {f}19");
        for (width, r) in WIDTHS {
            for (unsigned, sign) in [(false, 's'), (true, 'u')] {
                expect!(float_to_integer(width, unsigned, x(1), precision, v(19)) => "fcvtz{sign} {r}1, {f}19");
                expect!(integer_to_float(precision, v(1), width, unsigned, x(19)) => "{sign}cvtf {f}1, {r}19");
            }
        }
    }
}

/// For an access of this size: each place, the letter that it adds to the mnemonic, and its text.
fn places(size: u32) -> [(Mem, &'static str, String); 5] {
    let scale = if size == 1 { String::new() } else { format!(", lsl #{}", size.ilog2()) };
    [
        (Mem::at(x(2), 0), "", "[x2]".into()),
        (Mem::at(x(2), 0x130), "", "[x2, #0x130]".into()),
        (Mem::at(x(2), -0x30), "u", "[x2, #-0x30]".into()),
        (Mem::indexed(x(2), x(3), 1, 0), "", "[x2, x3]".into()),
        // No scale is larger than eight.
        match size {
            16 => (Mem::at(x(2), 0x31), "u", "[x2, #0x31]".into()),
            _ => (Mem::indexed(x(2), x(3), size as _, 0), "", format!("[x2, x3{scale}]")),
        },
    ]
}

#[test]
fn loads_and_stores() {
    let integers = [(I8, "sb", 'w'), (U8, "b", 'w'), (I16, "sh", 'w'), (U16, "h", 'w'), (I32, "", 'w'), (I64, "", 'x')];
    for (scalar, ending, r) in integers.into_iter().chain([(F32, "", 's'), (F64, "", 'd'), (V128, "", 'q')]) {
        let (register, unsigned) = (if "wx".contains(r) { x(19) } else { v(19) }, ending.trim_start_matches('s'));
        for (place, u, text) in places(scalar.size()) {
            expect!(load_scalar(scalar, register, place) => "ld{u}r{ending} {r}19, {text}");
            expect!(store_scalar(scalar, place, register) => "st{u}r{unsigned} {r}19, {text}");
        }
    }
    for (place, u, text) in places(4) {
        expect!(widen_signed(x(19), place) => "ld{u}rsw x19, {text}");
    }
}

#[test]
fn ordered_accesses() {
    let place = Mem::at(x(2), 0);
    for (width, ending, r) in [(W8, "b", 'w'), (W16, "h", 'w'), (W32, "", 'w'), (W64, "", 'x')] {
        expect!(load_acquire(width.unsigned(), x(19), place) => "ldapr{ending} {r}19, [x2]");
        expect!(store_release(width.unsigned(), place, x(19)) => "stlr{ending} {r}19, [x2]");
        expect!(atomic(Atomic::Exchange, width, place, x(1), x(19)) => "swpal{ending} {r}19, {r}1, [x2]");
        expect!(atomic(Atomic::Add, width, place, x(1), x(19)) => "ldaddal{ending} {r}19, {r}1, [x2]");
        expect!(atomic(Atomic::CompareExchange, width, place, x(1), x(19)) => "casal{ending} {r}1, {r}19, [x2]");
    }
}
