//! The graphs that hand-written bodies give. `INSTA_UPDATE=always` rewrites the snapshots.

mod loops;
mod ordering;
mod world;

use cilica_jit_api::observations::Inlining;
use cilica_jit_api::optimized_code::Guess;
use cilica_jit_api::slot_ir::Condition::{Equal, GreaterOrEqual, Less, NotEqual};
use cilica_jit_api::slot_ir::Operand::Const;
use cilica_jit_api::slot_ir::{Access, Op, OpIndex, Place, Region, RegionIndex, RegionKind, Slot};
use insta::assert_snapshot;
use world::{BYREF, I32, I64, Method, OPAQUE, PAIR, REF, graph, handle, slot};

/// Passes the address of a local to method 1, then returns the local.
fn lends_a_local() -> Method {
    let address = Op::AddressOf { to: Slot(2), slot: Slot(1), offset: 0 };
    Method::new(&[I32], &[I32, BYREF], Some(I32)).copy(1, slot(0)).op(address).call(None, 1, &[2]).returns(slot(1))
}

fn increments_its_target() -> Method {
    let loaded = Method::new(&[BYREF], &[I32], None).load(I32, 1, 0, 0);
    loaded.add(1, slot(1), Const(1)).store(I32, 0, 0, slot(1)).op(Op::Return { value: None })
}

#[test]
fn a_slot_is_promoted_when_its_address_goes_only_to_inlined_code() {
    assert_snapshot!(graph(vec![lends_a_local(), increments_its_target()], None));
}

#[test]
fn a_slot_stays_in_memory_when_its_address_goes_to_a_real_call() {
    let mut callee = increments_its_target();
    callee.inlining = Inlining::Never;
    assert_snapshot!(graph(vec![lends_a_local(), callee], None));
}

#[test]
fn a_guard_in_inlined_code_names_the_promoted_slot() {
    let tested =
        Method::new(&[BYREF], &[I32], None).load(I32, 1, 0, 0).branch(Equal, slot(1), Const(7), 3).counted(&[100, 0]);
    assert_snapshot!(graph(
        vec![lends_a_local(), tested.store(I32, 0, 0, Const(0)).op(Op::Return { value: None })],
        None
    ));
}

#[test]
fn a_struct_read_as_one_number_is_assembled_from_its_pieces() {
    let from = Place::Slot { slot: Slot(0), offset: 0 };
    let whole = Op::Load { ty: I64, to: Slot(1), from, access: Access::default() };
    assert_snapshot!(graph(vec![Method::new(&[PAIR], &[I64], Some(I64)).op(whole).returns(slot(1))], None));
}

/// Makes an object, and gives it away only if the parameter is zero.
fn sometimes_escapes() -> Method {
    Method::new(&[I32], &[REF, I32], Some(I32)).allocate(1, 5).store(I32, 1, 8, slot(0)).branch(
        Equal,
        slot(0),
        Const(0),
        5,
    )
}

fn with_both_ends(method: Method) -> Method {
    method.load(I32, 2, 1, 8).returns(slot(2)).call(None, OPAQUE, &[1]).returns(Const(0))
}

#[test]
fn an_object_is_allocated_only_on_the_path_where_it_escapes() {
    assert_snapshot!(graph(vec![with_both_ends(sometimes_escapes())], None));
}

#[test]
fn a_path_never_taken_is_a_guard_that_describes_the_object() {
    assert_snapshot!(graph(vec![with_both_ends(sometimes_escapes().counted(&[0, 100]))], None));
}

#[test]
fn a_guess_that_failed_is_not_made_again() {
    let mut method = with_both_ends(sometimes_escapes().counted(&[0, 100]));
    method.failed.push((OpIndex(2), Guess::ColdPath));
    assert!(!graph(vec![method], None).contains("deoptimize"));
}

#[test]
fn a_field_that_a_loop_changes_becomes_a_parameter() {
    let method = Method::new(&[I32], &[REF, I32], Some(I32))
        .allocate(1, 5)
        .op(Op::LoopHead { replaceable: true })
        .load(I32, 2, 1, 8)
        .add(2, slot(2), Const(3))
        .store(I32, 1, 8, slot(2))
        .branch(Less, slot(2), slot(0), 1)
        .returns(slot(2));
    assert_snapshot!(graph(vec![method], None));
}

#[test]
fn receivers_are_tested_for_in_order_and_the_last_is_guarded() {
    let caller =
        Method::new(&[REF], &[I32], Some(I32)).call_interface(Some(1), &[0]).counted(&[handle(1), 30, handle(2), 70]);
    let constant = |number| Method::new(&[REF], &[], Some(I32)).returns(Const(number));
    assert_snapshot!(graph(vec![caller.returns(slot(1)), constant(11), constant(22)], None));
}

#[test]
fn an_inlined_truth_is_threaded_into_the_branch_on_it() {
    let caller = Method::new(&[I32], &[I32], Some(I32)).call(Some(1), 1, &[0]).branch(NotEqual, slot(1), Const(0), 3);
    let is_negative =
        Method::new(&[I32], &[], Some(I32)).branch(Less, slot(0), Const(0), 2).returns(Const(0)).returns(Const(1));
    assert_snapshot!(graph(vec![caller.returns(Const(10)).returns(Const(20)), is_negative], None));
}

#[test]
fn a_load_survives_stores_at_other_offsets_but_not_at_its_own() {
    let method = Method::new(&[REF, REF], &[I32, I32], Some(I32))
        .load(I32, 2, 0, 8)
        .store(I32, 1, 12, slot(2))
        .load(I32, 2, 0, 8)
        .store(I32, 1, 8, Const(1))
        .load(I32, 3, 0, 8)
        .add(2, slot(2), slot(3))
        .returns(slot(2));
    assert_snapshot!(graph(vec![method], None));
}

#[test]
fn a_call_in_a_region_carries_what_the_handler_reads() {
    let mut method =
        Method::new(&[I32, I32], &[REF], Some(I32)).call(None, OPAQUE, &[]).returns(slot(0)).returns(slot(1));
    let kind = RegionKind::Catch(method.symbol(cilica_jit_api::Symbol::Type(cilica_jit_api::TypeId(5))));
    method.body.regions.push(Region { kind, handler: OpIndex(2), exception: Slot(2), next: None });
    method.body.origins[0].region = Some(RegionIndex(0));
    assert_snapshot!(graph(vec![method], None));
}

#[test]
fn a_replacement_finishes_the_outer_turn_before_it_enters_the_nest() {
    let head = Op::LoopHead { replaceable: true };
    let method = Method::new(&[I32], &[I32, I32], Some(I32))
        .copy(1, Const(0))
        .op(head)
        .copy(2, Const(0))
        .op(head)
        .add(2, slot(2), Const(1))
        .branch(Less, slot(2), slot(0), 3)
        .add(1, slot(1), slot(2))
        .branch(GreaterOrEqual, slot(0), slot(1), 1)
        .returns(slot(1));
    assert_snapshot!(graph(vec![method], Some(3)));
}
