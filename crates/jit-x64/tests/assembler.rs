//! Checks what the assembler writes against an independent decoder.

use cilica_abi::convention::Target;
use cilica_abi::thread::Stub;
use cilica_abi::value::Scalar;
use cilica_jit_listing::*;
use cilica_jit_x64::Precision::{Double, Single};
use cilica_jit_x64::Width::{W8, W16, W32, W64};
use cilica_jit_x64::*;

const WIDTHS: [Width; 4] = [W8, W16, W32, W64];
const WIDE: [Width; 2] = [W32, W64];
const RAX: Register = Register::RAX;

fn lines(emit: impl FnOnce(&mut Assembler)) -> String {
    let mut asm = Assembler::direct(0);
    emit(&mut asm);
    decode(Target::X64, &asm.finish().code).map(|line| line.text).collect::<Vec<_>>().join("; ")
}

/// `check!(method(arguments), "expected text")`.
macro_rules! check {
    ($method:ident($($argument:expr),*), $($expected:tt)*) => {
        assert_eq!(lines(|asm| asm.$method($($argument),*)), format!($($expected)*))
    };
}

fn integers() -> impl Iterator<Item = Register> + Clone {
    (0..16).map(Register)
}

fn pairs() -> impl Iterator<Item = (Register, Register)> {
    integers().flat_map(|first| integers().map(move |second| (first, second)))
}

fn name(register: Register, width: Width) -> String {
    const LEGACY: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];
    match (LEGACY.get(usize::from(register.0)), width) {
        (Some(name), W8) => format!("{}l", name.trim_end_matches('x')),
        (Some(name), _) => format!("{}{name}", ["", "", "e", "r"][width as usize]),
        (None, _) => format!("r{}{}", register.0, ["b", "w", "d", ""][width as usize]),
    }
}

fn keyword(width: Width) -> &'static str {
    ["byte ptr", "word ptr", "dword ptr", "qword ptr"][width as usize]
}

#[test]
fn every_address_form() {
    let displacements = [(0, ""), (8, "+8"), (127, "+0x7f"), (-128, "-0x80"), (128, "+0x80"), (-0x12345, "-0x12345")];
    for (base, index) in pairs().filter(|(base, _)| *base != Register::R15) {
        let (b, i) = (name(base, W64), name(index, W64));
        for (offset, d) in displacements {
            check!(mov(W64, index, Mem::at(base, offset)), "mov {i}, [{b}{d}]");
            for (scale, s) in [(1, ""), (2, "*2"), (4, "*4"), (8, "*8")].into_iter().filter(|_| index != Register::RSP)
            {
                let mem = Mem::indexed(base, index, scale, offset);
                check!(store(W16, mem, Register::R9), "mov [{b}+{i}{s}{d}], r9w");
                check!(load_scalar(Scalar::V128, Register::xmm(9), mem), "vmovups xmm9, [{b}+{i}{s}{d}]");
                check!(lea(W64, RAX, Mem::scaled(index, 4, offset)), "lea rax, [{i}*4{d}]");
            }
        }
    }
    check!(mov(W32, RAX, Mem::absolute(0x40)), "mov eax, [0x40]");
    check!(call_stub(Stub::Trap), "call qword ptr [r15+{:#x}]  ; Trap", Stub::Trap.offset());
}

#[test]
fn integer_forms_of_every_width() {
    use Alu::*;
    let alu = [Add, Or, AddWithCarry, SubtractWithBorrow, And, Subtract, Xor, Compare];
    let shifts = [Shift::RotateLeft, Shift::RotateRight, Shift::Left, Shift::RightUnsigned, Shift::Right];
    let unary = {
        use Unary::*;
        [Increment, Decrement, Not, Negate, MultiplyUnsigned, Multiply, DivideUnsigned, Divide]
    };
    let (mem, m) = (Mem::at(Register::R13, 8), "[r13+8]");
    for (width, (first, second)) in WIDTHS.into_iter().flat_map(|width| pairs().map(move |pair| (width, pair))) {
        let (a, b, k) = (name(first, width), name(second, width), keyword(width));
        check!(mov(width, first, second), "mov {a}, {b}");
        check!(test(width, first, second), "test {a}, {b}");
        check!(exchange(width, first, second), "xchg {a}, {b}");
        check!(alu(Add, width, first, second), "add {a}, {b}");
        if second != RAX {
            continue;
        }
        check!(store(width, mem, first), "mov {m}, {a}");
        check!(store_immediate(width, mem, -3), "mov {k} {m}, -3");
        check!(test_immediate(width, first, 5), "test {a}, 5");
        check!(atomic_add(width, mem, first), "lock xadd {m}, {a}");
        check!(compare_exchange(width, mem, first), "lock cmpxchg {m}, {a}");
        for (op, text) in alu.into_iter().zip(["add", "or", "adc", "sbb", "and", "sub", "xor", "cmp"]) {
            check!(alu(op, width, first, mem), "{text} {a}, {m}");
            check!(alu_to_memory(op, width, mem, first), "{text} {m}, {a}");
            check!(alu_immediate(op, width, first, -128), "{text} {a}, -0x80");
            if width != W8 {
                check!(alu_immediate(op, width, mem, 128), "{text} {k} {m}, 0x80");
            }
        }
        for (op, text) in shifts.into_iter().zip(["rol", "ror", "shl", "shr", "sar"]) {
            check!(shift_immediate(op, width, first, 1), "{text} {a}, 1");
            check!(shift_immediate(op, width, first, 7), "{text} {a}, 7");
            check!(shift_by_cl(op, width, first), "{text} {a}, cl");
        }
        for (op, text) in unary.into_iter().zip(["inc", "dec", "not", "neg", "mul", "imul", "div", "idiv"]) {
            check!(unary(op, width, first), "{text} {a}");
        }
    }
}

#[test]
fn integer_forms_of_32_and_64_bits() {
    for (width, (first, second)) in WIDE.into_iter().flat_map(|width| pairs().map(move |pair| (width, pair))) {
        let (a, b, c) = (name(first, width), name(second, width), name(Register::R12, width));
        for from in [W8, W16] {
            check!(zero_extend(first, from, second), "movzx {}, {}", name(first, W32), name(second, from));
            check!(sign_extend(width, first, from, second), "movsx {a}, {}", name(second, from));
        }
        check!(sign_extend(W64, first, W32, second), "movsxd {}, {}", name(first, W64), name(second, W32));
        check!(multiply(width, first, second), "imul {a}, {b}");
        check!(and_not(width, first, second, Register::R12), "andn {a}, {b}, {c}");
        check!(reset_lowest_bit(width, first, second), "blsr {a}, {b}");
        check!(rotate_right(width, first, second, 3), "rorx {a}, {b}, 3");
        check!(bit_set(width, first, 9), "bts {a}, 9");
        check!(byte_swap(width, first), "bswap {a}");
        if first != second {
            check!(multiply_immediate(width, first, second, 3), "imul {a}, {b}, 3");
            check!(multiply_immediate(width, first, second, 0x300), "imul {a}, {b}, 0x300");
        }
        for (op, text) in [(Shift::Left, "shlx"), (Shift::Right, "sarx"), (Shift::RightUnsigned, "shrx")] {
            check!(shift_by(op, width, first, second, Register::R12), "{text} {a}, {b}, {c}");
        }
        for (op, text) in
            [(BitCount::Ones, "popcnt"), (BitCount::LeadingZeros, "lzcnt"), (BitCount::TrailingZeros, "tzcnt")]
        {
            check!(count_bits(op, width, first, second), "{text} {a}, {b}");
        }
    }
}

#[test]
fn other_integer_forms() {
    let suffixes = ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"];
    for register in integers() {
        let (byte, half, whole) = (name(register, W8), name(register, W32), name(register, W64));
        check!(mov_immediate(register, 0xFFFF_FFFF), "mov {half}, -1");
        check!(mov_immediate(register, -1), "mov {whole}, -1");
        check!(mov_immediate(register, 1 << 32), "mov {whole}, 0x100000000");
        check!(mov_low_byte(register, 7), "mov {byte}, 7");
        check!(zero(register), "xor {half}, {half}");
        check!(push(register), "push {whole}");
        check!(pop(register), "pop {whole}");
        check!(call(register), "call {whole}");
        check!(jump_to(register), "jmp {whole}");
        for (flag, suffix) in Flag::ALL.into_iter().zip(suffixes) {
            check!(set_if(flag, register), "set{suffix} {byte}");
            check!(move_if(flag, W64, register, RAX), "cmov{suffix} {whole}, rax");
        }
    }
    check!(sign_extend_into_rdx(W32), "cdq");
    check!(sign_extend_into_rdx(W64), "cqo");
    check!(fence(), "lock or dword ptr [rsp], 0");
    check!(push_immediate(-2), "push -2");
    check!(enter_frame(), "push rbp; mov rbp, rsp");
    check!(leave(), "leave");
    check!(ret(), "ret");
    check!(breakpoint(), "int3");
}

#[test]
fn float_forms() {
    use FloatOp::*;
    let (mem, m, last) = (Mem::at(Register::R12, 8), "[r12+8]", Register::xmm(15));
    for (first, second) in pairs() {
        let (x, y) = (Register::xmm(first.0), Register::xmm(second.0));
        let (a, b) = (format!("xmm{}", first.0), format!("xmm{}", second.0));
        check!(move_vector(x, y), "vmovaps {a}, {b}");
        check!(load_scalar(Scalar::V256, x, mem), "vmovups ymm{}, {m}", first.0);
        check!(load_scalar(Scalar::V512, x, mem), "vmovups zmm{}, {m}", first.0);
        check!(store_scalar(Scalar::V256, mem, x), "vmovups {m}, ymm{}", first.0);
        check!(store_scalar(Scalar::V512, mem, x), "vmovups {m}, zmm{}", first.0);
        check!(convert_float(Single, x, y), "vcvtss2sd {a}, {b}, {b}");
        check!(convert_float(Double, x, y), "vcvtsd2ss {a}, {b}, {b}");
        for (op, text) in [(Bitwise::And, "and"), (Bitwise::AndNot, "andn"), (Bitwise::Or, "or"), (Bitwise::Xor, "xor")]
        {
            check!(bitwise(op, x, y, last), "v{text}ps {a}, {b}, xmm15");
        }
        for (precision, s) in [(Single, "ss"), (Double, "sd")] {
            check!(load_float(precision, x, mem), "vmov{s} {a}, {m}");
            check!(store_float(precision, mem, x), "vmov{s} {m}, {a}");
            check!(square_root(precision, x, y), "vsqrt{s} {a}, {b}, {b}");
            check!(round(Rounding::Floor, precision, x, y), "vround{s} {a}, {b}, {b}, 9");
            check!(fused_multiply_add(precision, x, y, last), "vfmadd231{s} {a}, {b}, xmm15");
            check!(compare_unordered(precision, x, y), "vucomi{s} {a}, {b}");
            let ops = [Add, Subtract, Multiply, Divide, Minimum, Maximum];
            for (op, text) in ops.into_iter().zip(["add", "sub", "mul", "div", "min", "max"]) {
                check!(float(op, precision, x, last, y), "v{text}{s} {a}, xmm15, {b}");
            }
            for (width, letter) in [(W32, 'd'), (W64, 'q')] {
                let r = name(second, width);
                check!(bits_to_float(width, x, second), "vmov{letter} {a}, {r}");
                check!(float_to_bits(width, second, x), "vmov{letter} {r}, {a}");
                check!(truncate_float(width, second, precision, x), "vcvtt{s}2si {r}, {a}");
                check!(signed_to_float(precision, x, width, second), "vxorps {a}, {a}, {a}; vcvtsi2{s} {a}, {a}, {r}");
            }
        }
    }
    check!(zero_upper_lanes(), "vzeroupper");
}

#[test]
fn each_size_of_no_op_is_one_instruction() {
    for size in 1..=9 {
        let mut asm = Assembler::direct(0);
        asm.nops(size);
        let code = asm.finish().code;
        assert_eq!((code.len(), decode(Target::X64, &code).count()), (size as usize, 1));
    }
}

#[test]
fn a_label_operand_counts_from_after_the_immediate() {
    let text = lines(|asm| {
        let start = asm.mark();
        asm.nops(1);
        let data = asm.mark();
        asm.store_immediate(W32, Mem::label(data), 7);
        asm.call_label(start);
    });
    assert_eq!(text, "nop; mov dword ptr [1], 7; call 0");
}

#[test]
fn a_branch_is_short_exactly_when_it_reaches() {
    for (filler, forward, backward) in [(126, 2, 2), (127, 2, 5), (128, 5, 5)] {
        let mut asm = Assembler::relaxing();
        let target = asm.label();
        asm.jump(target);
        asm.nops(filler);
        asm.bind(target);
        assert_eq!(asm.finish().offset(target), forward + filler);

        for mut asm in [Assembler::relaxing(), Assembler::direct(0)] {
            let target = asm.mark();
            asm.nops(filler);
            asm.jump(target);
            assert_eq!(asm.finish().code.len() as u32, filler + backward);
        }
    }
}

#[test]
fn relaxed_branches_tables_and_marks_agree_with_the_final_code() {
    let mut state = 1u32;
    let mut random = |limit: u32| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 8) % limit
    };
    for _ in 0..200 {
        let mut asm = Assembler::relaxing();
        let blocks: Vec<_> = (0..24).map(|_| asm.label()).collect();
        let mut branches = Vec::new();
        for (index, &block) in blocks.iter().enumerate() {
            if index % 5 == 4 {
                asm.align(32, 31);
            }
            asm.bind(block);
            asm.nops(random(40));
            let target = blocks[random(24) as usize];
            branches.push((asm.mark(), target));
            asm.jump_if(Flag::Less, target);
        }
        let table = asm.mark();
        asm.table_entry(table, blocks[7]);
        let done = asm.finish();

        assert!(blocks.iter().skip(4).step_by(5).all(|&block| done.offset(block).is_multiple_of(32)));
        for (branch, target) in branches {
            let start = done.offset(branch);
            let text = decode(Target::X64, &done.code).find(|line| line.offset == start).unwrap().text;
            let destination = text.rsplit(' ').next().unwrap().trim_start_matches("0x");
            assert!(text.starts_with("jl "));
            assert_eq!(u32::from_str_radix(destination, 16), Ok(done.offset(target)));
        }
        let entry = u32::from_le_bytes(*done.code.last_chunk().unwrap());
        assert_eq!(done.offset(table).wrapping_add(entry), done.offset(blocks[7]));
    }
}

#[test]
fn each_row_of_the_vector_table_is_the_instruction_that_it_names() {
    use cilica_jit_api::vector::{Form, Instruction, Length, VectorOp};
    for &instruction in Instruction::ALL {
        let (name, form) = (format!("{instruction:?}").to_lowercase(), instruction.form());
        let leading = match form {
            Form::Blend | Form::MaskBlend => &[Register(1), Register(2)][..],
            Form::FromMask => &[],
            _ if form.takes_mask() => &[Register(1)],
            Form::Binary | Form::Commutative | Form::Fused | Form::Compare => &[Register(1)],
            _ => &[],
        };
        let suffixes = ["by", "low", "load", "store", "tomask", "variable"];
        let name = suffixes.iter().fold(&name[..], |name, suffix| name.trim_end_matches(suffix));
        let stem = match instruction {
            Instruction::Fmaddps | Instruction::Fmaddpd => name.replace("add", "add231"),
            _ if form == Form::Compare || name.starts_with("cmp") => name.replace("cmp", "cmpeq"),
            Instruction::Pclmulqdq => "pclmullqlqdq".into(),
            Instruction::Shufi128 | Instruction::Inserti256 | Instruction::Extracti256 => {
                format!("{}32x", name.trim_end_matches(char::is_numeric))
            }
            _ => name.trim_end_matches(char::is_numeric).into(),
        };
        let decodes = |length| {
            let op = VectorOp { instruction, length, immediate: 0 };
            let text = lines(|asm| asm.vector(op, RAX, leading, Register(9).into()));
            let others = text.split(';').filter_map(|line| line.split_whitespace().next()).filter(|&it| it != "kmovq");
            others.map(|mnemonic| mnemonic.trim_start_matches('v').trim_end_matches(char::is_numeric)).eq([&stem[..]])
        };
        let longest = if instruction.encoding().needs_evex() { Length::L512 } else { Length::L256 };
        assert!(decodes(Length::L128) || decodes(longest), "{instruction:?}");
    }
}
