//! What the loop passes leave of a loop's checks.

use cilica_jit_api::optimized_code::Guess;
use cilica_jit_api::slot_ir::Condition::{self, Greater, GreaterOrEqual};
use cilica_jit_api::slot_ir::Operand::{self, Const};
use cilica_jit_api::slot_ir::{Op, OpIndex, Slot};

use crate::world::{BYREF, I32, Method, REF, graph_after, slot};

const LIMIT: Operand = slot(1);
const LENGTH: Operand = slot(2);
const LOOP_HEAD: OpIndex = OpIndex(2);

/// `for (i = 0; !(i leaves limit); i++) array[i + offset] = i`, on `(array, LIMIT)`.
fn fill(leaves: Condition, limit: Operand, offset: i32) -> Method {
    Method::new(&[REF, I32], &[I32, I32, I32, BYREF], None)
        .op(Op::Length { to: Slot(2), array: Slot(0) })
        .copy(3, Const(0))
        .op(Op::LoopHead { replaceable: true })
        .branch(leaves, slot(3), limit, 9)
        .counted(&[10, 10_000])
        .add(4, slot(3), Const(offset))
        .op(Op::ElementAddress { to: Slot(5), array: Slot(0), index: slot(4), first: 16, stride: 4 })
        .store(I32, 5, 0, slot(3))
        .add(3, slot(3), Const(1))
        .op(Op::Jump { target: LOOP_HEAD })
        .op(Op::Return { value: None })
}

/// Whether it has bounds checks, guards and vector stores.
fn outcome(method: Method) -> [bool; 3] {
    let graph = graph_after("loops", vec![method], None);
    ["trap.index_out_of_range", "deoptimize.hoisted_check", "store.v256"].map(|text| graph.contains(text))
}

fn without_guards(mut method: Method) -> Method {
    method.failed.push((LOOP_HEAD, Guess::HoistedCheck));
    method
}

#[test]
fn a_count_up_to_the_length_needs_no_check_and_no_guard() {
    assert_eq!(outcome(fill(GreaterOrEqual, LENGTH, 0)), [false, false, true]);
}

#[test]
fn a_count_up_to_anything_else_is_guarded() {
    assert_eq!(outcome(fill(GreaterOrEqual, LIMIT, 3)), [false, true, true]);
}

#[test]
fn a_check_that_can_fail_stays_once_its_guard_has() {
    for (leaves, offset) in [(Greater, 0), (GreaterOrEqual, 1), (GreaterOrEqual, -1), (GreaterOrEqual, i32::MAX)] {
        assert_eq!(outcome(without_guards(fill(leaves, LENGTH, offset))), [true, false, false], "{leaves:?} {offset}");
    }
}

#[test]
fn a_vector_loop_polls_unless_it_is_known_to_be_short() {
    let polls = |limit| graph_after("polls", vec![fill(GreaterOrEqual, limit, 0)], None).matches("poll").count();
    assert_eq!([polls(LENGTH), polls(Const(1000))], [1, 0]);
}

#[test]
fn a_short_constant_count_is_unrolled() {
    let graph = graph_after("loops", vec![fill(GreaterOrEqual, Const(3), 0)], None);
    assert_eq!((graph.matches("store.").count(), graph.matches("branch.").count()), (3, 0), "{graph}");
}

#[test]
fn a_field_is_not_read_ahead_of_a_test_that_may_tell_its_object_s_class() {
    // The loop overwrites the tag, so its test stays.
    let method = Method::new(&[REF, REF], &[I32, REF], None)
        .op(Op::NullCheck { pointer: Slot(1) })
        .op(Op::LoopHead { replaceable: true })
        .load(I32, 2, 0, 8)
        .branch(Greater, slot(2), Const(0), 8)
        .counted(&[0, 10_000])
        .load(REF, 3, 1, 32)
        .store(REF, 0, 16, slot(3))
        .store(I32, 1, 8, Const(1))
        .op(Op::Jump { target: OpIndex(1) })
        .op(Op::Return { value: None });
    let graph = graph_after("loops", vec![method], None);
    let (test, load) = (graph.find("greater").unwrap(), graph.find("load.ref").unwrap());
    assert!(test < load, "{graph}");
}
