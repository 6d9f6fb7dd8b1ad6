//! Hand-written IL, as the body of `static int (int x)` with the locals `int`, `object` and `Guid`.

use std::sync::Arc;

use cilica_jit_env::{Environment, LateBody, Referent, SyntheticBody};
use cilica_metadata::{Clause, ClauseKind, Opcode, OperandKind};
use cilica_types::{Local, Member, Signature};

use crate::{import, new_system};

/// Instructions are separated by semicolons. Token 1 is `int`, 2 is `Guid` and 3 is `Guid._a`.
fn assemble(text: &str) -> Vec<u8> {
    let mut il = Vec::new();
    for instruction in text.split(';') {
        let mut words = instruction.split_whitespace();
        let opcode = Opcode::from_name(words.next().unwrap()).unwrap();
        il.extend(opcode.code().to_be_bytes().into_iter().skip(usize::from(opcode.code() < 0x100)));
        let width = match opcode.operand_kind() {
            OperandKind::I8 | OperandKind::ShortBranch | OperandKind::ShortVariable => 1,
            OperandKind::F64 => 8,
            _ => 4,
        };
        il.extend(words.flat_map(|word| word.parse::<i64>().unwrap().to_le_bytes().into_iter().take(width)));
    }
    il
}

/// The operations, or the broken rule. Each clause is a `finally`: try start, handler start, end.
fn translate(text: &str, clauses: &[[u32; 3]]) -> String {
    let system = new_system();
    let (int, guid) = (system.int32(), system.corelib_type("System", "Guid").unwrap());
    let members = [Member::Type(int), Member::Type(guid), Member::Field(guid.get_field("_a").unwrap())];
    let clause = |&[start, handler, end]: &[u32; 3]| Clause {
        kind: ClauseKind::Finally,
        try_offset: start,
        try_length: handler - start,
        handler_offset: handler,
        handler_length: end - handler,
    };
    let body = SyntheticBody {
        il: assemble(text),
        max_stack: 3,
        locals: [int, system.object(), guid].map(|ty| Local { ty, is_pinned: false }).into(),
        zeroes_locals: true,
        clauses: clauses.iter().map(clause).collect(),
        tokens: (1..).zip(members.map(Referent::Member)).collect(),
    };
    let environment = Environment::new(system);
    let signature = Signature::managed(false, int, &[int]);
    let method =
        LateBody { source: 0, body: Arc::new(body).into() }.declare("Test", system.corelib(), signature).unwrap();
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
