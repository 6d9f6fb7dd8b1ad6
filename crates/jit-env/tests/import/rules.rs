//! Hand-written IL, as the body of `static int (int x)` with the locals `int`, `object` and `Guid`.

use std::sync::Arc;

use cilica_jit_env::{Environment, LateBody, Referent, SyntheticBody};
use cilica_metadata::{Clause, ClauseKind, Opcode, OperandKind, Token};
use cilica_types::{Known, Local, Member, Signature, TypeSystem};

use crate::{import, new_system};

/// Instructions are separated by semicolons. Token 1 is `int`, 2 is `Guid` and 3 is `Guid._a`.
fn assemble(text: &str) -> Vec<u8> {
    let mut il = Vec::new();
    for instruction in text.split(';') {
        let mut words = instruction.split_whitespace();
        let opcode = Opcode::from_name(words.next().unwrap()).unwrap();
        il.extend(opcode.code().to_be_bytes().into_iter().skip(usize::from(opcode.code() < 0x100)));
        let width = match opcode.operand_kind() {
            OperandKind::I8 | OperandKind::U8 | OperandKind::ShortBranch | OperandKind::ShortVariable => 1,
            OperandKind::Variable => 2,
            OperandKind::I64 | OperandKind::F64 => 8,
            _ => 4,
        };
        il.extend(words.flat_map(|word| word.parse::<i64>().unwrap().to_le_bytes().into_iter().take(width)));
    }
    il
}

/// The operations, or the broken rule. Each clause is a `finally`: try start, handler start, end.
fn translate(text: &str, clauses: &[[u32; 3]]) -> String {
    let clause = |&[start, handler, end]: &[u32; 3]| Clause {
        kind: ClauseKind::Finally,
        try_offset: start,
        try_length: handler - start,
        handler_offset: handler,
        handler_length: end - handler,
    };
    translate_bytes(new_system(), assemble(text), clauses.iter().map(clause).collect())
}

fn translate_bytes(system: &'static TypeSystem, il: Vec<u8>, clauses: Vec<Clause>) -> String {
    let (int, guid) = (system.int32(), system.corelib_type("System", "Guid").unwrap());
    let members = [
        Member::Type(int),
        Member::Type(guid),
        Member::Field(guid.get_field("_a").unwrap()),
        Member::Type(system.string()),
        Member::Type(system.known(Known::Nullable).unwrap().instantiate(&[int]).unwrap()),
        Member::Field(system.string().get_field("Empty").unwrap()),
        Member::Method(system.object().get_method("GetType", 0).unwrap()),
        Member::Method(system.object().get_method("GetHashCode", 0).unwrap()),
        Member::Method(system.string().get_method("get_Chars", 1).unwrap()),
        Member::Method(system.object().get_method(".ctor", 0).unwrap()),
    ];
    let body = SyntheticBody {
        il,
        max_stack: 3,
        locals: [int, system.object(), guid].map(|ty| Local { ty, is_pinned: false }).into(),
        zeroes_locals: true,
        clauses,
        tokens: (1..).zip(members.map(Referent::Member)).collect(),
        ..SyntheticBody::default()
    };
    let environment = Environment::new(system);
    let signature = Signature::managed(false, int, &[int]);
    let method = LateBody { body: Arc::new(body).into() }
        .declare(system.permanent(), "Test", system.corelib(), signature)
        .unwrap();
    match import(&environment, method) {
        Ok(body) => body.ops.iter().map(|op| body.op_text(op)).collect::<Vec<_>>().join("; "),
        Err(reason) => reason,
    }
}

#[test]
fn the_lazy_stack_leaves_few_operations() {
    for (il, expected) in [
        ("ldarg.0; ldc.i4.2; mul; stloc.0; ldloc.0; ret", "s2 = Multiply.I32 s0, 2; return s2"),
        ("ldarg.0; ldc.i4.1; starg.s 0; ret", "s1 = s0; s0 = 1; return s1"),
        ("ldarg.0; box 1; unbox.any 1; ret", "return s0"),
        ("ldloca.s 2; ldfld 3; ret", "s1 = zero; s2 = load.I32 s1.0; return s2"),
        ("ldc.i4.1; brtrue.s 5; call 99; ldarg.0; ret", "return s0"),
        (
            "ldarg.0; ldc.i4.5; clt; ldc.i4.0; ceq; brtrue.s 2; ldc.i4.1; ret; ldc.i4.2; ret",
            "jump @2 if GreaterOrEqual.I32 s0, 5; return 1; return 2",
        ),
    ] {
        assert_eq!(translate(il, &[]), expected, "{il}");
    }
}

#[test]
fn a_join_takes_the_wider_float_whichever_arrives_first() {
    let ops = translate("ldarg.0; brtrue.s 7; ldc.r4 0; br.s 9; ldc.r8 0; conv.i4; ret", &[]);
    assert!(ops.contains("FloatToFloat") && !ops.contains("IL_"), "{ops}");
}

#[test]
fn a_finally_body_appears_once() {
    assert_eq!(
        translate("leave.s 4; ldc.i4.7; starg.s 0; endfinally; ldarg.0; ret", &[[0, 2, 6]]),
        "s2 = 0; jump @3; s2 = -1; s0 = 7; jump @6 if Equal.I32 s2, 0; call Resume(s3, s1); return s0"
    );
}

#[test]
fn invalid_il_names_its_offset_and_rule() {
    let finally = |il, clause| translate(il, &[clause]);
    for (actual, expected) in [
        (translate("ldarg.0; add; ret", &[]), "IL_0001: the stack holds too few values"),
        (translate("ldarg.0; dup; ret", &[]), "IL_0002: values remain"),
        (translate("ldarg.0; dup; dup; dup", &[]), "IL_0003: the stack is deeper"),
        (translate("ldarg.0; brfalse.s -3", &[]), "IL_0001: control runs past the end"),
        (translate("br.s 1; ldc.i4 0; ret", &[]), "IL_0000: a branch target"),
        (translate("ldloc.3; ret", &[]), "IL_0000: the method has no such"),
        (translate("ldloc.2; ldarg.0; add; ret", &[]), "IL_0002: no arithmetic"),
        (translate("ldloc.1; ldloc.1; mul; ret", &[]), "IL_0002: arithmetic on an object"),
        (translate("ldc.r8 0; ret", &[]), "IL_0009: a value's type does not fit"),
        (translate("ldarg.0; dup; brtrue.s 1; dup; ret", &[]), "IL_0004: paths join with stacks"),
        (translate("endfinally", &[]), "IL_0000: `endfinally` is not in"),
        (finally("ldarg.0; ret; endfinally", [0, 2, 3]), "IL_0001: `ret` is inside"),
        (finally("leave.s 2; leave.s 0; ldarg.0; ret", [0, 2, 4]), "IL_0002: `leave` exits a finally"),
        (finally("ldarg.0; leave.s 1; endfinally; ldarg.0; ret", [1, 3, 4]), "IL_0000: the stack is not empty"),
    ] {
        assert!(actual.starts_with(expected), "expected {expected}, got {actual}");
    }
}

const ROUNDS: u32 = 500;

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> u32 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((self.0 >> 33) as usize % limit) as u32
    }

    fn instruction(&mut self) -> String {
        const PUSHES: [&str; 9] =
            ["ldarg.0", "ldloc.1", "ldloc.2", "ldloca.s 0", "ldloca.s 2", "ldnull", "ldc.i4.m1", "ldc.r8 0", "dup"];
        if self.below(5) < 2 {
            return PUSHES[self.below(PUSHES.len()) as usize].into();
        }
        let opcode = Opcode::ALL[self.below(Opcode::ALL.len()) as usize];
        let operands = match opcode.operand_kind() {
            OperandKind::None => String::new(),
            OperandKind::Switch => format!("1 {}", self.below(3)),
            OperandKind::ShortBranch | OperandKind::Branch => (self.below(12) as i32 - 6).to_string(),
            OperandKind::ShortVariable | OperandKind::Variable => self.below(3).to_string(),
            _ => (1 + self.below(10)).to_string(),
        };
        format!("{} {operands}", opcode.name())
    }

    fn clause(&mut self, length: usize) -> Clause {
        let [try_offset, handler_offset, filter] = [(); 3].map(|()| self.below(length));
        let kinds = [ClauseKind::Finally, ClauseKind::Fault, ClauseKind::Catch(Token(4)), ClauseKind::Filter(filter)];
        let [try_length, handler_length] = [(); 2].map(|()| 1 + self.below(4));
        Clause { kind: kinds[self.below(4) as usize], try_offset, try_length, handler_offset, handler_length }
    }
}

/// Grows each method by instructions that keep it importable, so that the deep cases are reached.
#[test]
fn random_il_is_rejected_or_gives_sound_slot_ir() {
    let (system, mut random, mut accepted) = (new_system(), Random(1), 0);
    for _ in 0..ROUNDS {
        let mut lines = vec!["ldnull".to_owned(), "throw".to_owned()];
        let mut clauses = Vec::new();
        for _ in 0..60 {
            let (mut longer, mut more) = (lines.clone(), clauses.clone());
            let position = if random.below(3) == 0 { random.below(lines.len() + 1) as usize } else { lines.len() - 2 };
            longer.insert(position, random.instruction());
            if random.below(3) == 0 {
                longer.insert(
                    position + 1,
                    ["leave.s 0", "leave.s 1", "endfinally", "throw"][random.below(4) as usize].into(),
                );
            }
            let il = assemble(&longer.join(";"));
            more.extend((random.below(4) == 0).then(|| random.clause(il.len())));
            let outcome = translate_bytes(system, il, more.clone());
            assert!(!outcome.starts_with("bad slot IR"), "{longer:?} {more:?}: {outcome}");
            if !["IL_", "Bad IL", "unsupported"].iter().any(|failure| outcome.starts_with(failure)) {
                (lines, clauses) = (longer, more);
                accepted += 1;
            }
        }
    }
    assert!(accepted > 5 * ROUNDS, "only {accepted} methods were valid");
}
