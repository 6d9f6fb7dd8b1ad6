//! The promises that a random program cannot check: what dies, when, and what it costs.

use std::sync::atomic::Ordering::Relaxed;

use cilica_abi::method_table::collector_flags::{CRITICAL_FINALIZER, WEAK_REFERENCE};
use cilica_gc::CollectionKind::{Compacting, Full, Nursery};
use cilica_gc::header::Header;
use cilica_gc::{Config, HandleKind, Placement, RootKind, Stress};

use crate::rig::{Shape, Thread, read, write};

fn node() -> Shape {
    Shape::class(2, &[0])
}

fn words() -> Shape {
    Shape::array(1, &[])
}

#[test]
fn objects_age_through_three_generations() {
    for kind in [Nursery, Full] {
        let mut thread = Thread::checked();
        let root = thread.make_rooted(node(), 0);
        for generation in [0, 1, 2, 2] {
            assert_eq!(thread.heap.generation_of(thread.get(root)), generation);
            thread.collect(kind);
        }
        let large = thread.make(words(), 11_000);
        assert_eq!(thread.heap.generation_of(large), 2);
    }
}

#[test]
fn weak_handles_clear_before_the_finalizer_and_tracking_ones_after() {
    for kind in [Nursery, Full] {
        let mut thread = Thread::checked();
        let object = thread.make(node().finalizable(0), 0);
        let weak = thread.handle(HandleKind::Weak, object);
        let tracking = thread.handle(HandleKind::WeakTrackingResurrection, object);
        thread.collect(kind);
        assert_eq!(weak.target(), 0);
        assert_eq!(thread.heap.next_finalizable(), Some(read(tracking.address())));
        thread.collect(kind);
        assert_eq!((tracking.target(), thread.heap.next_finalizable()), (0, None));
    }
}

#[test]
fn strong_handles_follow_and_pinned_ones_hold_still() {
    let mut thread = Thread::checked();
    let (moving, still) = (thread.make(node(), 0), thread.make(node(), 0));
    write(moving + 16, 42);
    let (strong, pinned) = (thread.handle(HandleKind::Strong, 0), thread.handle(HandleKind::Pinned, still));
    // SAFETY: the handle and the object are this heap's.
    assert_eq!(unsafe { thread.heap.compare_exchange_handle(strong, 0, moving) }, 0);
    for kind in [Nursery, Nursery, Nursery, Full, Compacting] {
        thread.collect(kind);
        assert_ne!(strong.target(), moving);
        assert_eq!((read(strong.target() + 16), pinned.target()), (42, still));
    }
}

#[test]
fn a_chain_of_dependents_lives_as_long_as_its_first_target() {
    let mut thread = Thread::checked();
    let objects: Vec<_> = (0..10).map(|_| thread.make(node(), 0)).collect();
    let link = |index: usize| {
        let handle = thread.handle(HandleKind::Dependent, objects[index]);
        // SAFETY: the handle and the object are this heap's.
        unsafe { thread.heap.set_handle_dependent(handle, objects[(index + 1) % 10]) };
        handle
    };
    let handles = [3, 9, 0, 7, 1, 8, 2, 6, 4, 5].map(link);
    thread.root(objects[0], RootKind::Ref);
    for kind in [Nursery, Nursery, Full] {
        thread.collect(kind);
        assert!(handles.iter().all(|handle| handles.iter().any(|next| next.target() == handle.dependent())));
        assert!(handles.iter().all(|handle| handle.target() != 0));
    }
    thread.roots.clear();
    thread.collect(Full);
    assert!(handles.iter().all(|handle| handle.target() == 0 && handle.dependent() == 0));
}

#[test]
fn critical_finalizers_come_last_and_suppressed_ones_not_at_all() {
    let mut thread = Thread::checked();
    let (ordinary, critical) = (node().finalizable(0), node().finalizable(CRITICAL_FINALIZER));
    let objects = [critical, ordinary, critical, ordinary, ordinary].map(|shape| thread.make(shape, 0));
    objects.iter().zip([2, 1, 2, 0, 1]).for_each(|(object, tag)| write(object + 16, tag));
    // SAFETY: nothing has been collected since the objects were made.
    unsafe {
        Header::of(objects[3]).suppress_finalizer();
        Header::of(objects[4]).suppress_finalizer();
        thread.heap.reregister_for_finalization(objects[4]);
        thread.heap.reregister_for_finalization(objects[1]);
    }
    // The queue must keep its objects through later collections.
    [Nursery, Nursery, Nursery, Compacting].into_iter().for_each(|kind| thread.collect(kind));
    let tags: Vec<_> = std::iter::from_fn(|| thread.heap.next_finalizable()).map(|object| read(object + 16)).collect();
    assert_eq!(tags, [1, 1, 1, 2, 2]);
}

#[test]
fn a_dead_weak_reference_frees_its_handle_without_a_finalizer() {
    let mut thread = Thread::checked();
    let weak_reference = thread.make(Shape::class(1, &[]).finalizable(WEAK_REFERENCE), 0);
    let handle = thread.handle(HandleKind::Weak, 0);
    write(weak_reference + 8, handle.address() | 1);
    thread.collect(Nursery);
    assert_eq!(thread.heap.next_finalizable(), None);
    assert_eq!(thread.handle(HandleKind::Strong, 0), handle);
}

#[test]
fn an_immortal_object_keeps_its_referents() {
    let mut thread = Thread::checked();
    let statics = thread.allocate(node(), 0, Placement::Immortal).unwrap();
    let value = thread.make(node(), 0);
    write(value + 16, 7);
    thread.store(statics + 8, value);
    for kind in [Nursery, Full, Nursery, Compacting] {
        thread.collect(kind);
        assert_eq!(read(read(statics + 8) + 16), 7);
    }
}

#[test]
fn the_verifier_finds_a_missed_barrier_and_a_wild_reference() {
    let mut thread = Thread::checked();
    let old = thread.allocate(node(), 0, Placement::Immortal).unwrap();
    let young = thread.make(node(), 0);
    write(old + 8, young);
    assert!(thread.verify().unwrap_err().contains("without the barrier"));
    thread.store(old + 8, young);
    assert_eq!(thread.verify(), Ok(()));
    write(young + 8, young + 8);
    assert!(thread.verify().unwrap_err().contains("no object"));
}

#[test]
fn the_limit_ends_in_a_refusal_that_the_heap_recovers_from() {
    for length in [10, 2_000, 100_000] {
        let mut thread = Thread::new(Config { heap_limit: Some(16 << 20), ..Config::default() });
        assert_eq!(thread.allocate(words(), 1 << 30, Placement::Movable), None);
        assert_eq!(thread.heap.statistics().history.collections, 0);
        while let Some(object) = thread.allocate(words(), length, Placement::Movable) {
            thread.root(object, RootKind::Ref);
        }
        let held = thread.heap.statistics().sizes.total();
        assert!((12 << 20..=17 << 20).contains(&held), "{held}");
        thread.roots.clear();
        assert!(thread.allocate(words(), 1 << 20, Placement::Movable).is_some());
    }
}

fn filled_to_the_limit() -> Thread {
    let (mut thread, words) = (Thread::new(Config { heap_limit: Some(32 << 20), ..Config::default() }), words());
    while let Some(object) = thread.allocate(words, 460, Placement::Movable) {
        thread.root(object, RootKind::Ref);
    }
    thread
}

#[test]
fn compaction_goes_on_after_a_full_collection_of_another_thread() {
    let mut thread = filled_to_the_limit();
    thread.roots.sort_by_key(|&(object, _)| object);
    thread.roots = thread.roots.chunks_exact(4).flat_map(|four| &four[1..]).copied().collect();
    while thread.try_allocate(words(), (4 << 20) / 8, Placement::Movable).is_none() {
        thread.collect(thread.heap.collection_due(&thread.context).expect("there is room to be made"));
        thread.collect(Full);
    }
    assert!(thread.heap.statistics().history.compacting_collections > 2);
}

#[test]
fn room_that_another_thread_has_filled_with_garbage_is_made_again() {
    let (mut thread, length) = (filled_to_the_limit(), (20 << 20) / 8);
    assert_eq!(thread.try_allocate(words(), length, Placement::Movable), None);
    thread.collect(Full);
    assert_eq!(thread.try_allocate(words(), length, Placement::Movable), None);
    thread.roots.clear();
    thread.collect(Compacting);
    Thread::attached_to(thread.heap.clone()).make(words(), length);
    assert!(thread.allocate(words(), length, Placement::Movable).is_some());
}

#[test]
fn sparse_blocks_are_evacuated_and_their_memory_given_back() {
    let mut thread = Thread::new(Config::default());
    let shape = Shape::class(30, &[]);
    (0..100_000).for_each(|_| _ = thread.make_rooted(shape, 0));
    thread.make_rooted(words(), 4 << 20);
    thread.collect(Full);
    thread.collect(Full);
    assert!(thread.heap.committed_bytes() > 56 << 20);
    thread.roots = thread.roots[..100_000].iter().copied().step_by(50).collect();
    thread.collect(Full);
    thread.collect(Compacting);
    assert_eq!(thread.heap.statistics().sizes.total(), 2_000 * 256);
    assert!(thread.heap.committed_bytes() < 1 << 20, "{}", thread.heap.committed_bytes());
}

#[test]
fn reused_large_pages_are_zero() {
    let mut thread = Thread::new(Config::default());
    for round in 0..200 {
        let length = 100_000 + round * 1_000;
        let array = thread.make(words(), length);
        for word in (0..length).step_by(300).map(|index| words().word(array, index)) {
            assert_eq!(read(word), 0);
            write(word, usize::MAX);
        }
    }
    assert!(thread.heap.committed_bytes() < 40 << 20);
}

#[test]
fn allocation_is_counted_exactly() {
    let mut thread = Thread::new(Config::default());
    let (node, words) = (node(), words());
    for _ in 0..100 {
        (0..3_000).for_each(|_| _ = thread.make(node, 0));
        thread.make(words, 2_000);
        thread.make(words, 20_000);
    }
    let expected = 100 * (3_000 * 32 + 16_024 + 160_024);
    assert_eq!(thread.heap.allocated_bytes(&thread.context), expected);
    assert_eq!(thread.heap.statistics().allocated_bytes, expected);
}

#[test]
fn stress_collects_on_schedule_and_keeps_generated_code_off_the_fast_path() {
    let mut thread = Thread::new(Config { stress: Some(Stress::Seeded(1)), ..Config::default() });
    let shape = node();
    let mut collections_after = |allocations| {
        for _ in 0..allocations {
            thread.make(shape, 0);
            assert_eq!(thread.context.cursor.load(Relaxed), thread.context.limit.load(Relaxed));
        }
        thread.heap.statistics().history
    };
    assert_eq!(collections_after(10_000).collections, 10_000);
    let history = collections_after(200_000);
    assert!((10_170..10_230).contains(&history.collections), "{}", history.collections);
    assert!(history.full_collections > 100);
}

#[test]
fn a_new_object_needs_no_barrier_even_when_pinned_ones_fill_eden() {
    let mut thread = Thread::new(Config { heap_limit: Some(32 << 20), ..Config::default() });
    let shape = Shape::class(1000, &[0]);
    let mut previous = 0;
    while thread.heap.generation_of(previous) != 2 || previous == 0 {
        let object = thread.make(shape, 0);
        write(object + 8, previous);
        thread.root(object, RootKind::Pinned);
        previous = object;
    }
    assert_eq!(thread.verify(), Ok(()));
}
