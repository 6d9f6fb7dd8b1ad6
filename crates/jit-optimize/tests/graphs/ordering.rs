//! Litmus tests: what orders memory in the arm64 code of both tiers. An emulator on x86-64 keeps that processor's
//! stronger order, so running the code there cannot show a barrier to be missing.
//!
//! Each test is one thread's side of a protocol. It lists the accesses that matter, in order, and every instruction that
//! acquires, releases or fences must be among them.

use cilica_abi::convention::Target;
use cilica_abi::value::{Scalar, Shape};
use cilica_jit_api::baseline_code::BaselineOptions;
use cilica_jit_api::slot_ir::Operand::Const;
use cilica_jit_api::slot_ir::*;
use cilica_jit_api::{Symbol, TypeId};

use crate::world::{BYREF, I32, I64, Method, OPAQUE, REF, slot};

/// Offsets that no frame of these tests reaches, so that a plain access of one can be told.
const DATA: u32 = 0x318;
const OTHER: u32 = 0x328;
const FLAG: u32 = 0x338;
const VOLATILE: Access = Access { volatile: true, off_heap: false, immutable: false };

fn accesses(code: &[u8]) -> String {
    let summary = |line: cilica_jit_listing::Line| {
        let name = line.text.split(' ').next()?;
        let orders =
            ["ldapr", "ldar", "stlr", "dmb", "casal", "swpal", "ldaddal"].iter().any(|it| name.starts_with(it));
        let is_plain = name.starts_with(['l', 's'])
            && [DATA, OTHER, FLAG].iter().any(|at| line.text.contains(&format!("#{at:#x}]")));
        let is_call = name == "blr" && line.text.ends_with("x14");
        (orders || is_plain || is_call).then(|| name.to_owned())
    };
    cilica_jit_listing::decode(Target::Arm64, code).filter_map(summary).collect::<Vec<_>>().join(" ")
}

/// In the baseline and in optimized code.
fn both_tiers(mut method: Method) -> [String; 2] {
    method.body.target = Target::Arm64;
    if method.body.ops.last().is_none_or(Op::falls_through) {
        method = method.op(Op::Return { value: None });
    }
    let baseline = cilica_jit_baseline::compile(&method.body, BaselineOptions { count: true, instrument: true });
    let optimized = crate::world::code(method);
    [accesses(&baseline.code), accesses(&optimized.code[..optimized.instruction_bytes as usize])]
}

fn at(base: u32, offset: u32) -> Place {
    Place::Memory { base: Slot(base), offset }
}

#[test]
fn plain_accesses_are_not_ordered() {
    let method = Method::new(&[BYREF], &[I32], None).load(I32, 1, 0, FLAG).store(I32, 0, DATA, slot(1));
    assert_eq!(both_tiers(method), ["ldr str"; 2]);
}

#[test]
fn a_message_is_written_before_its_volatile_flag() {
    for (value, ty) in [(Const(1), I32), (slot(1), Ty::Scalar(Scalar::F64)), (Const(0), REF)] {
        let method = Method::new(&[BYREF, Ty::Scalar(Scalar::F64)], &[], None).store(I32, 0, DATA, Const(42));
        assert_eq!(both_tiers(method.op(Op::Store { ty, to: at(0, FLAG), value, access: VOLATILE })), ["str stlr"; 2]);
    }
}

#[test]
fn a_message_is_read_after_its_volatile_flag_even_if_it_was_read_before() {
    let flag = Op::Load { ty: Ty::Scalar(Scalar::U8), to: Slot(2), from: at(0, FLAG), access: VOLATILE };
    let method =
        Method::new(&[BYREF], &[I32, I32, I32], Some(I32)).load(I32, 1, 0, DATA).op(flag).load(I32, 3, 0, DATA);
    assert_eq!(both_tiers(method.add(1, slot(1), slot(3)).returns(slot(1))), ["ldr ldaprb ldr"; 2]);
}

#[test]
fn a_fence_keeps_a_store_before_a_load() {
    for full in [true, false] {
        let method = Method::new(&[BYREF], &[I32], Some(I32)).store(I32, 0, FLAG, Const(1)).op(Op::Fence { full });
        assert_eq!(both_tiers(method.load(I32, 1, 0, OTHER).returns(slot(1))), ["str dmb ldr"; 2]);
    }
}

#[test]
fn an_atomic_operation_both_acquires_and_releases() {
    let swap = AtomicOp::CompareExchange { expected: Const(0) };
    for (op, name) in [(AtomicOp::Exchange, "swpal"), (AtomicOp::Add, "ldaddal"), (swap, "casal")] {
        let atomic = Op::Atomic { op, ty: Scalar::I32, to: Slot(2), address: Slot(1), value: Const(1) };
        let method = Method::new(&[BYREF, BYREF], &[I32], Some(I32)).store(I32, 0, DATA, Const(1)).op(atomic);
        assert_eq!(
            both_tiers(method.load(I32, 2, 0, DATA).returns(slot(2))),
            [0; 2].map(|_| format!("str {name} ldr"))
        );
    }
}

/// Each call in the baseline acquires, as `a_cells_code_is_read_before_its_data` says.
#[test]
fn an_object_is_filled_before_it_is_published() {
    let method = Method::new(&[REF, REF], &[REF], None).allocate(2, 1).store(REF, 2, DATA, slot(1));
    assert_eq!(both_tiers(method.store(REF, 0, FLAG, slot(2))), ["ldapr stlr stlr", "str stlr"]);
}

#[test]
fn an_object_that_is_published_already_gets_its_references_by_release() {
    let method = Method::new(&[REF, REF], &[REF], None).allocate(2, 1).store(REF, 0, FLAG, slot(2));
    let method = method.store(I32, 1, OTHER, Const(1)).store(REF, 2, DATA, slot(1));
    assert_eq!(both_tiers(method), ["ldapr stlr str stlr", "stlr str stlr"]);
}

#[test]
fn a_struct_publishes_its_references() {
    let mut method = Method::new(&[REF, Ty::Struct(ShapeIndex(1))], &[], None);
    method.body.shapes.push(Shape::of(Scalar::Ref));
    let [baseline, optimized] = both_tiers(method.store(Ty::Struct(ShapeIndex(1)), 0, DATA, slot(1)));
    assert_eq!((&baseline[.."dmb str".len()], &*optimized), ("dmb str", "stlr"));
}

#[test]
fn a_cells_code_is_read_before_its_data() {
    assert_eq!(both_tiers(Method::new(&[], &[], None).call(None, OPAQUE, &[])), ["ldapr"; 2]);
}

#[test]
fn a_class_is_known_to_be_initialized_before_its_fields_are_read() {
    let mut method = Method::new(&[BYREF], &[I32], Some(I32));
    let symbol = method.symbol(Symbol::ClassInitialized(TypeId(1)));
    assert_eq!(
        both_tiers(method.op(Op::InitializeClass { symbol }).load(I32, 1, 0, DATA).returns(slot(1))),
        ["ldapr ldr"; 2]
    );
}

#[test]
fn a_native_call_releases_the_heap_to_the_collector_and_acquires_it_again() {
    let callee = Callee::Native { address: Slot(1), transition: true, result: None };
    let method = Method::new(&[REF, I64], &[I32], Some(I32)).store(I32, 0, DATA, Const(1)).call_with(None, callee, &[]);
    assert_eq!(both_tiers(method.load(I32, 2, 0, DATA).returns(slot(2))), ["str stlr blr ldapr ldr"; 2]);
}
