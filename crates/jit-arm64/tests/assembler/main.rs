//! Checks what the assembler writes against an independent decoder.

mod families;

use std::fs::File;
use std::io::Write;

use cilica_abi::convention::arm64::{STACK, x};
use cilica_abi::convention::{Register, Target};
use cilica_abi::thread::Stub;
use cilica_abi::value::Scalar::*;
use cilica_jit_api::slot_ir::{BinaryOp, Condition, UnaryOp};
use cilica_jit_api::vector::neon::{Neon, NeonOp};
use cilica_jit_api::vector::{Form, Lane};
use cilica_jit_arm64::{Assembler, Atomic, Code, Flag, Operand, Shift};
use cilica_jit_listing::decode;
use cilica_jit_machine::Precision::{Double, Single};
use cilica_jit_machine::Width::{W8, W16, W32, W64};
use cilica_jit_machine::{Label, MacroAssembler, Mem};

const fn v(number: u8) -> Register {
    Register::float(number)
}

fn text_of(code: &[u8]) -> String {
    // `cargo xtask arm64-encodings` checks that the compilers write no other forms.
    if let Some(path) = std::env::var_os("CILICA_TESTED_CODE") {
        File::options().create(true).append(true).open(path).unwrap().write_all(code).unwrap();
    }
    let lines = decode(Target::Arm64, code).map(|line| line.text.split("  ;").next().unwrap().to_owned());
    lines.collect::<Vec<_>>().join("; ")
}

fn lines<R>(emit: impl FnOnce(&mut Assembler) -> R) -> String {
    let mut asm = Assembler::for_baseline(0, 0);
    emit(&mut asm);
    text_of(&asm.complete().unwrap().code)
}

/// `method(arguments) => "expected text";`. Reports all that differ.
macro_rules! check {
    ($($method:ident($($argument:expr),*) => $expected:expr;)*) => {{
        let results = [$((stringify!($method($($argument),*)), lines(|asm| asm.$method($($argument),*)), $expected)),*];
        let wrong: Vec<_> = results.iter().filter(|(_, found, expected)| found != expected).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }};
}

fn number(text: &str) -> u64 {
    let digits = text.rsplit("#0x").next().unwrap();
    u64::from_str_radix(digits, 16).unwrap_or_else(|_| panic!("no number ends {text:?}"))
}

#[test]
fn arithmetic() {
    use BinaryOp::*;
    let (register, immediate) = (Operand::Register(x(20)), Operand::Immediate);
    check! {
        binary(Add, W64, x(1), x(2), register) => "add x1, x2, x20";
        binary(Add, W32, x(1), x(2), immediate(-5)) => "sub w1, w2, #0x5";
        binary(Add, W64, x(1), x(2), immediate(0x12345)) => "add x1, x2, #0x12, lsl #12; add x1, x1, #0x345";
        binary(AddChecked, W64, x(1), x(2), immediate(0x1234)) => "mov w17, #0x1234; adds x1, x2, x17";
        binary(Subtract, W32, x(1), x(2), Operand::Shifted(x(3), Shift::Right, 7)) => "sub w1, w2, w3, asr #7";
        binary(SubtractCheckedUnsigned, W32, x(1), x(2), register) => "subs w1, w2, w20";
        binary(And, W64, x(1), x(2), immediate(-16)) => "and x1, x2, #0xfffffffffffffff0";
        binary(Or, W32, x(1), x(2), immediate(5)) => "mov w17, #0x5; orr w1, w2, w17";
        binary(Xor, W64, x(1), x(2), Operand::Shifted(x(3), Shift::RightUnsigned, 33)) => "eor x1, x2, x3, lsr #33";
        with_complement(And, W64, x(1), x(2), x(3)) => "bic x1, x2, x3";
        binary(ShiftLeft, W64, x(1), x(2), immediate(67)) => "lsl x1, x2, #0x3";
        binary(ShiftRight, W32, x(1), x(2), immediate(3)) => "asr w1, w2, #0x3";
        binary(ShiftRightUnsigned, W64, x(1), x(2), register) => "lsr x1, x2, x20";
        binary(RotateLeft, W32, x(1), x(2), immediate(3)) => "ror w1, w2, #0x1d";
        binary(RotateLeft, W64, x(1), x(2), register) => "neg w17, w20; ror x1, x2, x17";
        binary(Multiply, W64, x(1), x(2), immediate(9)) => "add x1, x2, x2, lsl #3";
        binary(Multiply, W32, x(1), x(2), register) => "mul w1, w2, w20";
        binary(MultiplyHighUnsigned, W64, x(1), x(2), register) => "umulh x1, x2, x20";
        binary(MultiplyChecked, W64, x(1), x(2), register) => "smulh x16, x2, x20; mul x1, x2, x20; cmp x16, x1, asr #63";
        binary(MultiplyCheckedUnsigned, W32, x(1), x(2), register) => "umull x16, w2, w20; mov w1, w16; cmp x16, x1";
        binary(Remainder, W32, x(1), x(2), register) => "sdiv w16, w2, w20; msub w1, w16, w20, w2";
        binary(DivideUnsigned, W64, x(1), x(2), register) => "udiv x1, x2, x20";
        multiply_add(W64, false, x(1), [x(2), x(3)], x(4)) => "madd x1, x2, x3, x4";
        unary(UnaryOp::Not, W32, x(1), x(2)) => "mvn w1, w2";
        unary(UnaryOp::ByteSwap, W32, x(1), x(2)) => "rev w1, w2";
        unary(UnaryOp::ByteSwap, W64, x(1), x(2)) => "rev x1, x2";
        unary(UnaryOp::TrailingZeros, W64, x(1), x(2)) => "rbit x1, x2; clz x1, x1";
        unary(UnaryOp::PopCount, W64, x(1), x(2)) => "fmov d31, x2; cnt v31.8b, v31.8b; addv b31, v31.8b; fmov w1, s31";
        load_scalar(I8, x(1), x(2)) => "sxtb w1, w2";
        load_scalar(U16, x(1), x(2)) => "uxth w1, w2";
        load_scalar(U8, x(1), x(2)) => "uxtb w1, w2";
        load_scalar(I16, x(1), x(2)) => "sxth w1, w2";
        binary(MultiplyChecked, W32, x(1), x(2), register) => "smull x16, w2, w20; mov w1, w16; sxtw x17, w1; cmp x16, x17";
        widen_signed(x(1), x(2)) => "sxtw x1, w2";
        test_bits(Condition::Equal, W32, x(1), immediate(6)) => "tst w1, #0x6";
        set(Flag::Set(Code::LT), x(1)) => "cset w1, lt";
        set(Flag::Zero { register: x(2), width: W64, is_zero: true }, x(1)) => "tst x2, x2; cset w1, eq";
        select(Flag::Set(Code::HI), I64, x(1), x(2), x(3)) => "csel x1, x2, x3, hi";
    }
}

#[test]
fn floats() {
    check! {
        float_binary(BinaryOp::Subtract, Double, v(1), v(17), v(30)) => "fsub d1, d17, d30";
        float_binary(BinaryOp::Divide, Single, v(1), v(2), v(3)) => "fdiv s1, s2, s3";
        float_unary(UnaryOp::Floor, Double, v(1), v(2)) => "frintm d1, d2";
        float_unary(UnaryOp::Round, Single, v(1), v(2)) => "frintn s1, s2";
        fused_multiply_add(Double, v(1), [v(2), v(3), v(4)]) => "fmadd d1, d2, d3, d4";
        compare_floats(Condition::Less, Single, v(1), v(2)) => "fcmp s1, s2";
        select(Flag::Set(Code::MI), F64, v(1), v(2), v(3)) => "fcsel d1, d2, d3, mi";
        float_to_integer(W32, true, x(1), Double, v(2)) => "fcvtzu w1, d2";
        integer_to_float(Single, v(1), W64, false, x(2)) => "scvtf s1, x2";
        float_to_float(Single, v(1), v(2)) => "fcvt d1, s2";
        float_to_float(Double, v(1), v(2)) => "fcvt s1, d2";
        load_scalar(V128, v(1), v(2)) => "mov v1.16b, v2.16b";
        zero(v(1)) => "movi v1.2d, #0x0";
        move_bits(W32, v(1), x(2)) => "fmov s1, w2";
        move_bits(W64, x(1), v(2)) => "fmov x1, d2";
    }
}

#[test]
fn memory() {
    let at = |offset| Mem::at(x(2), offset);
    check! {
        load_scalar(I16, x(1), at(8190)) => "ldrsh w1, [x2, #0x1ffe]";
        load_scalar(I64, x(1), at(-256)) => "ldur x1, [x2, #-0x100]";
        load_scalar(I64, x(1), at(-264)) => "sub x16, x2, #0x1, lsl #12; ldr x1, [x16, #0xef8]";
        load_scalar(I32, x(1), at(257)) => "add x16, x2, #0x101; ldr w1, [x16]";
        load_scalar(V128, v(17), at(32)) => "ldr q17, [x2, #0x20]";
        load_scalar(F32, v(1), Mem::indexed(x(2), x(3), 4, 0)) => "ldr s1, [x2, x3, lsl #2]";
        load_scalar(U8, x(1), Mem::indexed(x(2), x(3), 8, 16)) => "add x16, x2, x3, lsl #3; ldrb w1, [x16, #0x10]";
        widen_signed(x(1), at(4)) => "ldrsw x1, [x2, #0x4]";
        store_scalar(F64, Mem::at(STACK, 8), v(1)) => "str d1, [sp, #0x8]";
        store_immediate(W16, at(2), 0) => "strh wzr, [x2, #0x2]";
        store_immediate(W8, at(1), 7) => "mov w17, #0x7; strb w17, [x2, #0x1]";
        load_acquire(I8, x(1), at(0)) => "ldaprb w1, [x2]; sxtb w1, w1";
        load_acquire(F64, v(1), at(8)) => "add x16, x2, #0x8; ldapr x17, [x16]; fmov d1, x17";
        store_release(U16, at(0), x(1)) => "stlrh w1, [x2]";
        atomic(Atomic::Exchange, W8, at(0), x(1), x(3)) => "swpalb w3, w1, [x2]";
        atomic(Atomic::Add, W32, at(0), x(1), x(3)) => "ldaddal w3, w1, [x2]";
        atomic(Atomic::CompareExchange, W64, at(0), x(1), x(3)) => "casal x1, x3, [x2]";
        move_words(true, [(at(-8), x(19)), (at(-16), x(20)), (at(-24), x(21))].into_iter()) =>
            "ldp x20, x19, [x2, #-0x10]; ldur x21, [x2, #-0x18]";
        move_words(false, [(at(0), x(19)), (at(8), x(20))].into_iter()) => "stp x19, x20, [x2]";
        move_words(true, [(at(0), x(19)), (at(8), x(20))].into_iter()) => "ldp x19, x20, [x2]";
        move_words(false, [(at(48), x(19)), (at(56), x(20))].into_iter()) => "stp x19, x20, [x2, #0x30]";
        fence() => "dmb ish";
    }
    let far_slot = |asm: &mut Assembler| {
        asm.fix_frame_size(4096);
        asm.load_word(x(1), Assembler::frame(-1024));
    };
    assert_eq!(lines(far_slot), "ldr x1, [sp, #0xc00]");
}

#[test]
fn frames_and_calls() {
    check! {
        enter_frame() => "stp x29, x30, [sp, #-0x10]!; mov x29, sp";
        reserve_stack(48) => "sub sp, sp, #0x30";
        reserve_stack(8208) =>
            "mov w15, #0x2; sub sp, sp, #0x1, lsl #12; ldrb wzr, [sp]; sub x15, x15, #0x1; cbnz x15, 4; sub sp, sp, #0x10";
        leave() => "mov sp, x29; ldp x29, x30, [sp], #0x10";
        call_cell() => "ldapr x16, [x14]; blr x16";
        jump_to_stub(Stub::CallTick) => format!("ldr x16, [x28, #{:#x}]; br x16", Stub::CallTick.offset()).leak() as &str;
        ret() => "ret";
        breakpoint() => "brk #0x0";
    }
}

#[test]
fn every_bit_pattern_that_fits_an_instruction_takes_one() {
    for (period, ones) in
        (1..=6).map(|power| 1u32 << power).flat_map(|period| (1..period).map(move |ones| (period, ones)))
    {
        let pattern = (0..64).step_by(period as usize).fold(0, |all, at| all | (u64::MAX >> (64 - ones)) << at);
        for value in (0..period).map(|rotation| pattern.rotate_right(rotation)) {
            let and =
                |width| lines(|asm| asm.binary(BinaryOp::And, width, x(1), x(2), Operand::Immediate(value as i64)));
            assert_eq!(and(W64), format!("and x1, x2, #{value:#x}"));
            assert!(period == 64 || and(W32) == format!("and w1, w2, #{:#x}", value as u32), "{}", and(W32));
        }
    }
}

#[test]
fn constants_are_made_of_their_halves() {
    let halves = [0, 0xFFFF, 0x8001, 0x1234];
    for value in (0..256).map(|choice| (0..4).fold(0, |all, at| all << 16 | halves[choice >> (2 * at) & 3])) {
        let made = lines(|asm| asm.mov_immediate(x(1), value as i64)).split("; ").fold(0, |made: u64, line| {
            let (line, shift) =
                line.split_once(", lsl #").map_or((line, 0), |(line, shift)| (line, shift.parse().unwrap()));
            if line.starts_with("movk") { made & !(0xFFFF << shift) | number(line) << shift } else { number(line) }
        });
        assert_eq!(made, value);
    }
}

#[test]
fn the_optimizer_keeps_an_address_as_one_word() {
    let mut asm = Assembler::for_optimizer(0);
    asm.mov_immediate(x(1), 0x7F12_3456_789A);
    assert_eq!(asm.complete().unwrap().code[8..], 0x7F12_3456_789A_u64.to_le_bytes());
}

#[test]
fn what_falls_short_is_written_again_in_a_longer_form() {
    type Use = fn(&mut Assembler, Label);
    let cases: [(Use, usize, &str); 3] = [
        (
            |asm, to| asm.jump_if(Flag::Bit { register: x(1), number: 40, is_set: true }, to),
            1 << 15,
            "tbz x1, #0x28, 8; b 0x8008",
        ),
        (|asm, to| asm.jump_if(Flag::Set(Code::GE), to), 1 << 20, "b.lt 8; b 0x100008"),
        (
            |asm, to| asm.lea(W64, x(1), Mem::label(to)),
            1 << 20,
            "mov w17, #0x8; movk w17, #0x10, lsl #16; adr x1, 8; add x1, x1, w17, sxtw",
        ),
    ];
    for (refer, distance, expected) in cases {
        let write = |reach| {
            let mut asm = Assembler::for_baseline(0, reach);
            let label = asm.label();
            refer(&mut asm, label);
            let end = asm.offset() as usize;
            asm.data(&vec![0; distance]);
            asm.bind(label);
            asm.complete().map(|done| done.code[..end].to_vec())
        };
        let code = write(write(0).unwrap_err()).unwrap();
        assert_eq!(text_of(&code), expected);
    }
}

#[test]
fn an_access_is_marked_after_its_address_is_made() {
    let mut asm = Assembler::for_optimizer(0);
    let label = asm.mark_access();
    asm.store_immediate(W32, Mem::indexed(x(1), x(2), 4, 16), 5);
    assert_eq!(asm.complete().unwrap().offset(label), 8);
}

/// `jit-baseline`'s tests run them.
#[test]
fn each_vector_row_is_the_instruction_that_it_is_named_for() {
    for (&row, lane, is_whole) in
        Neon::ALL.iter().flat_map(|row| Lane::UNSIGNED.map(|lane| [(row, lane, false), (row, lane, true)])).flatten()
    {
        let (op, facts) = (NeonOp { row, lane, is_whole }, row.row());
        let operands = &[v(1), v(2), v(19)][..if facts.form == Form::Unary { 1 } else { 2 }];
        for immediate in facts.immediates(lane, is_whole).filter(|_| facts.takes(lane, is_whole)) {
            let text = lines(|asm| asm.vector(op.with(immediate), v(1), operands));
            let name = format!("{row:?}").to_lowercase();
            let name =
                ["by", "lane", "word"].iter().fold(&*name, |name, suffix| name.strip_suffix(suffix).unwrap_or(name));
            let alias = match name {
                "dup" | "ins" | "umov" => "mov",
                "from" => "fmov",
                "sshll" => "sxtl",
                "ushll" => "uxtl",
                "mvn" => "not",
                _ => name,
            };
            let found = text.split(' ').next().unwrap();
            assert!([name, alias].iter().any(|name| found == *name || found == format!("{name}2")), "{op:?}: {text}");
        }
    }
}
