//! `GCHandle` and `DependentHandle`. The fast paths never fail, so the slow ones are never called.

use cilica_gc::HandleKind;
use cilica_vm::{Argument, Arguments, Mutator, Obj, Reference, RuntimeCall, runtime_calls};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "GCHandle::_InternalAlloc" => allocate,
    "GCHandle::_InternalFree" => free,
    "GCHandle::InternalSet" => set_target,
    "GCHandle::InternalCompareExchange" => compare_exchange,
    "DependentHandle::InternalAlloc" => allocate_dependent,
    "DependentHandle::InternalFree" => free,
    "DependentHandle::InternalGetDependent" => |_: &Mutator, handle: GcHandle| handle.target_and_dependent().1,
    "DependentHandle::InternalGetTargetAndDependent" => target_and_dependent,
    "DependentHandle::InternalSetDependent" => set_dependent,
    "DependentHandle::InternalSetTargetToNull" => |thread: &Mutator, handle: GcHandle| set_target(thread, handle, None),
};

/// A handle that CoreLib got from one of these calls, has checked for zero, and has not freed.
#[derive(Clone, Copy)]
struct GcHandle(cilica_gc::Handle);

impl Argument for GcHandle {
    fn read(arguments: &mut Arguments<'_>, thread: &Mutator) -> Self {
        // SAFETY: see the type.
        let handle = unsafe { cilica_gc::Handle::from_address(arguments.word()) };
        Self(handle.unwrap_or_else(|| {
            thread.fail_fast(format_args!("Fatal error. A GC handle is used that is not allocated."))
        }))
    }
}

impl GcHandle {
    /// Without a target there is no dependent, though the collector has yet to clear it.
    fn target_and_dependent(self) -> (usize, usize) {
        let target = self.0.target();
        (target, if target == 0 { 0 } else { self.0.dependent() })
    }
}

fn new_handle(thread: &Mutator, kind: HandleKind, target: Option<Obj<'_>>) -> GcHandle {
    // SAFETY: an `Obj` is alive, and no collection runs while one exists.
    GcHandle(unsafe { thread.runtime().heap.new_handle(kind, target.reference_bits()) })
}

/// `kind` is a `GCHandleType`, which CoreLib has checked.
fn allocate(thread: &Mutator, target: Option<Obj<'_>>, kind: u32) -> usize {
    let kinds = [HandleKind::Weak, HandleKind::WeakTrackingResurrection, HandleKind::Strong, HandleKind::Pinned];
    new_handle(thread, kinds[kind as usize], target).0.address()
}

fn allocate_dependent(thread: &Mutator, target: Option<Obj<'_>>, dependent: Option<Obj<'_>>) -> usize {
    let handle = new_handle(thread, HandleKind::Dependent, target);
    set_dependent(thread, handle, dependent);
    handle.0.address()
}

fn free(thread: &Mutator, handle: GcHandle) -> bool {
    // SAFETY: CoreLib forgets a handle that it frees.
    unsafe { thread.runtime().heap.free_handle(handle.0) };
    true
}

fn set_target(thread: &Mutator, handle: GcHandle, target: Option<Obj<'_>>) {
    // SAFETY: the handle is valid, and an `Obj` is alive.
    unsafe { thread.runtime().heap.set_handle_target(handle.0, target.reference_bits()) }
}

fn set_dependent(thread: &Mutator, handle: GcHandle, dependent: Option<Obj<'_>>) {
    // SAFETY: the handle is a valid dependent one, and an `Obj` is alive.
    unsafe { thread.runtime().heap.set_handle_dependent(handle.0, dependent.reference_bits()) }
}

fn compare_exchange(thread: &Mutator, handle: GcHandle, target: Option<Obj<'_>>, expected: Option<Obj<'_>>) -> usize {
    // SAFETY: the handle is valid, and an `Obj` is alive.
    unsafe {
        thread.runtime().heap.compare_exchange_handle(handle.0, expected.reference_bits(), target.reference_bits())
    }
}

fn target_and_dependent(thread: &Mutator, handle: GcHandle, dependent_slot: usize) -> usize {
    let (target, dependent) = handle.target_and_dependent();
    // SAFETY: the slot is an `out object`, and nothing has collected since it was passed.
    unsafe { thread.runtime().heap.store_reference(&thread.context.heap, dependent_slot, dependent) };
    target
}
