//! The casts that CoreLib makes for itself, and the cache that it probes before asking.
//!
//! The cache is an `int[]`: a header as long as an entry, then a power of two of entries. Most programs
//! ask so rarely that it is left empty. Entries are never replaced, so readers need no more than to see
//! a version that is even and not zero.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use cilica_types::Type;
use cilica_vm::{Handle, Immovable, Mutator, OrThrow, RuntimeCall, Thrown, runtime_calls};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "TypeHandle_CanCastTo_NoCacheLookup" => can_cast,
    "IsInstanceOf_NoCacheLookup" => is_instance,
    "ThrowInvalidCastException" => |thread: &mut Mutator, from: Type, to: Type| {
        Err::<(), _>(thread.throw_invalid_cast(from, to))
    },
};

/// CoreLib's `CastCacheEntry`.
#[repr(C)]
struct Entry {
    version: AtomicU32,
    source: AtomicUsize,
    /// The result is in the lowest bit.
    target: AtomicUsize,
}

const EMPTY_SIZE: usize = 2;
const FULL_SIZE: usize = 2048;
const MISSES_BEFORE_CACHING: u32 = 200;
/// How many entries CoreLib looks at.
const PROBES: usize = 8;

#[derive(Default)]
struct CastCache {
    misses: AtomicU32,
    table: OnceLock<Immovable>,
}

/// CoreLib reads the table without checking that there is one.
pub(crate) fn provide_empty_cache(thread: &mut Mutator) -> Result<(), Thrown> {
    install(thread, EMPTY_SIZE).map(drop)
}

fn hash_shift(size: usize) -> u32 {
    u64::BITS - size.ilog2()
}

fn install(thread: &mut Mutator, size: usize) -> Result<Immovable, Thrown> {
    let runtime = thread.runtime();
    let ty = runtime.types.int32().vector().or_throw(thread)?;
    let table = thread.allocate_immovable(ty, (size + 1) * size_of::<Entry>() / 4, runtime.types.permanent())?;
    table.obj(thread).set_element(0, hash_shift(size));
    table.obj(thread).set_element(1, size as u32 - 1);
    let field = runtime.core_field("System.Runtime.CompilerServices.CastHelpers", "s_table");
    thread.set_static_reference(field, thread.root(table)).map(|()| table)
}

fn remember(thread: &mut Mutator, from: Type, to: Type, result: bool) -> Result<bool, Thrown> {
    let cache = thread.runtime().extension::<CastCache>();
    if cache.table.get().is_none() && cache.misses.fetch_add(1, Ordering::Relaxed) == MISSES_BEFORE_CACHING {
        let table = install(thread, FULL_SIZE)?;
        cache.table.get_or_init(|| table);
    }
    // Objects and types cast differently to `Nullable<T>`, and a freed type's handle may come to mean another.
    let is_lasting = !to.is_nullable() && !from.lifetime().is_collectible() && !to.lifetime().is_collectible();
    let Some(table) = cache.table.get().filter(|_| is_lasting) else { return Ok(result) };
    if from.decides_dynamically(to).or_throw(thread)? {
        return Ok(result);
    }
    // SAFETY: the array was made with room for the header and these entries, and never moves or dies.
    let entries =
        unsafe { std::slice::from_raw_parts((table.obj(thread).elements() as *const Entry).add(1), FULL_SIZE) };
    let mut index =
        (from.handle().rotate_left(32) ^ to.handle()).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> hash_shift(FULL_SIZE);
    for step in 1..=PROBES {
        let entry = &entries[index];
        if entry.version.compare_exchange(0, 1, Ordering::Acquire, Ordering::Relaxed).is_ok() {
            entry.source.store(from.handle(), Ordering::Relaxed);
            entry.target.store(to.handle() | usize::from(result), Ordering::Relaxed);
            entry.version.store(2, Ordering::Release);
            break;
        }
        index = (index + step) % FULL_SIZE;
    }
    Ok(result)
}

/// CoreLib has already dealt with casts from `T` to `Nullable<T>`, so the runtime's cache of object casts serves.
fn can_cast(thread: &mut Mutator, from: Type, to: Type) -> Result<bool, Thrown> {
    let result = if from.is_type_desc() { from.can_cast_to(to) } else { thread.runtime().is_instance(from, to) };
    let result = result.or_throw(thread)?;
    remember(thread, from, to, result)
}

fn is_instance(thread: &mut Mutator, to: Type, must_be: bool, object: Handle) -> Result<bool, Thrown> {
    let from = object.obj(thread).ty();
    let result = if must_be { thread.check_cast(object, to).map(|()| true) } else { thread.is_instance(object, to) }?;
    remember(thread, from, to, result)
}
