//! What concerns any object: hash codes, cloning, bulk copies and interning.

use std::alloc::Layout;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cilica_gc::header::HASH_BITS;
use cilica_vm::{Handle, Mutator, Obj, Reference, RuntimeCall, Thrown, leaf_calls, runtime_calls};

use crate::arguments::QCallType;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "ObjectNative_GetHashCodeSlow" => |thread: &Mutator, object: Handle| object.get(thread).map_or(0, |object| hash_code(thread, object)),
    "ObjectNative_AllocateUninitializedClone" => allocate_clone,
    "RuntimeHelpers::ContentEquals" => content_equals,
    "RuntimeHelpers::TryEnsureSufficientExecutionStack" => |thread: &Mutator| thread.stack_left() >= SUFFICIENT_STACK,
    "RuntimeTypeHandle_AllocateTypeAssociatedMemory" => allocate_type_memory,
    "Buffer_MemMove" => move_bytes,
    "Buffer_Clear" => clear_bytes,
    "String_Intern" => |thread: &Mutator, string: Handle| string.set(thread.intern_object(string.obj(thread))),
    "String_IsInterned" => |thread: &Mutator, string: Handle| string.set(thread.find_interned(string.obj(thread).chars())),
};

pub(crate) const LEAF_CALLS: &[RuntimeCall] = leaf_calls! {
    "Buffer::BulkMoveWithWriteBarrierInternal" => move_references,
    "CastHelpers::WriteBarrier" => store_reference,
    "RuntimeHelpers::TryGetHashCode" => |_: &Mutator, object: Option<Obj<'_>>| object.map_or(0, |object| object.header().hash_code()),
};

/// Enough for an average method and for compiling its callees, which happens on the same stack.
const SUFFICIENT_STACK: usize = 192 << 10;

/// How many hash codes this thread has assigned.
#[derive(Default)]
struct HashCodes(AtomicU32);

/// Assigns one if the object has none. It is never zero.
pub(crate) fn hash_code(thread: &Mutator, object: Obj<'_>) -> u32 {
    let assigned = &thread.extension::<HashCodes>().0;
    let count = assigned.load(Relaxed).wrapping_add(1);
    assigned.store(count, Relaxed);
    let scramble = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let bits = scramble(scramble(u64::from(thread.managed_id()) << 32 | u64::from(count)));
    object.header().assign_hash_code((bits >> (64 - HASH_BITS)) as u32)
}

/// CoreLib copies the contents, an array's bounds among them.
fn allocate_clone(thread: &mut Mutator, object: Handle) -> Result<(), Thrown> {
    let (ty, length) = (object.obj(thread).ty(), object.obj(thread).length());
    object.set(thread.allocate(ty, length)?);
    Ok(())
}

/// Two boxes of one type.
fn content_equals(_: &Mutator, first: Obj<'_>, second: Obj<'_>) -> bool {
    // SAFETY: an `Obj` is alive.
    let end = unsafe { cilica_gc::object_size(first.address()) } - cilica_abi::object::HEADER_SIZE as usize;
    let words = (cilica_abi::object::FIRST_FIELD as usize..end).step_by(4);
    words.into_iter().all(|offset| first.get::<u32>(offset) == second.get::<u32>(offset))
}

fn allocate_type_memory(_: &Mutator, QCallType(ty): QCallType, bytes: u32) -> usize {
    ty.expect("a type").lifetime().zeroed(Layout::array::<u128>((bytes as usize).div_ceil(16)).expect("at most 4 GB"))
}

fn store_reference(thread: &Mutator, slot: usize, value: Option<Obj<'_>>) {
    // SAFETY: the slot is a `ref object`, and nothing has collected since it was passed.
    unsafe { thread.runtime().heap.store_reference(&thread.context.heap, slot, value.reference_bits()) }
}

fn move_references(thread: &Mutator, to: usize, from: usize, bytes: usize) {
    // SAFETY: CoreLib passes byrefs to whole values of one type, and nothing has collected since.
    unsafe { thread.copy_references(to, from, bytes) }
}

/// This and [`clear_bytes`] get long ranges, pinned and without references, so they let collections run.
fn move_bytes(thread: &mut Mutator, to: *mut u8, from: *const u8, bytes: usize) {
    // SAFETY: both ranges are valid; CoreLib has touched them to check for null.
    thread.blocking(|| unsafe { to.copy_from(from, bytes) });
}

fn clear_bytes(thread: &mut Mutator, start: *mut u8, bytes: usize) {
    // SAFETY: as for `move_bytes`.
    thread.blocking(|| unsafe { start.write_bytes(0, bytes) });
}
