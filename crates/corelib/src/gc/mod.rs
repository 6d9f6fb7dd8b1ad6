//! `System.GC` and `GCSettings`: collecting on request, special allocations and the heap's figures.

pub(crate) mod finalizer;
pub(crate) mod handles;
pub(crate) mod memory_info;
pub(crate) mod no_collection;
pub(crate) mod notifications;
pub(crate) mod settings;

use std::time::Duration;

use cilica_gc::{CollectionKind, Placement, RootKind};
use cilica_types::Type;
use cilica_vm::{Handle, Mutator, Obj, RuntimeCall, Thrown, runtime_calls};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "GCInterface_Collect" => collect,
    "GCInterface_AllocateNewArray" => allocate_array,
    "GCInterface_AddMemoryPressure" => add_memory_pressure,
    "GCInterface_RemoveMemoryPressure" => |thread: &Mutator, bytes: usize| thread.runtime().heap.remove_memory_pressure(bytes),
    "GCInterface_GetTotalMemory" => |thread: &Mutator| thread.runtime().heap.statistics().sizes.total(),
    "GCInterface_GetTotalAllocatedBytesPrecise" => total_allocated_bytes,
    "GC::GetTotalAllocatedBytesApproximate" => total_allocated_bytes,
    "GC::GetAllocatedBytesForCurrentThread" => |thread: &Mutator| thread.runtime().heap.allocated_bytes(&thread.context.heap),
    "GC::GetGenerationInternal" => generation_of,
    "GC::GetMaxGeneration" => |_: &Mutator| MAX_GENERATION,
    "GC::_CollectionCount" => collection_count,
    "GCFrameRegistration::RegisterForGCReporting" => register_frame,
    "GCFrameRegistration::UnregisterForGCReporting" => unregister_frame,
};

const MAX_GENERATION: i32 = 2;
/// How often a thread that waits for the heap's figures to change reads them.
const WATCH_INTERVAL: Duration = Duration::from_millis(1);

/// Generations 0 and 1 are always collected together.
fn kind_that_collects(generation: i32) -> CollectionKind {
    if (0..MAX_GENERATION).contains(&generation) { CollectionKind::Nursery } else { CollectionKind::Full }
}

fn collect(thread: &mut Mutator, generation: i32, mode: u32) {
    const NON_BLOCKING: u32 = 1;
    const ONLY_IF_WORTHWHILE: u32 = 4;
    const COMPACTING: u32 = 8;
    const AGGRESSIVE: u32 = 16;
    let kind = kind_that_collects(generation);
    if mode & ONLY_IF_WORTHWHILE != 0 {
        let statistics = thread.runtime().heap.statistics();
        let is_worthwhile = match kind {
            CollectionKind::Nursery => statistics.sizes.eden >= statistics.nursery_size / 2,
            _ => statistics.sizes.total() >= statistics.full_threshold / 4 * 3,
        };
        if !is_worthwhile {
            return;
        }
    }
    let packs_large = kind == CollectionKind::Full && settings::take_compaction_request(thread);
    if packs_large {
        thread.runtime().heap.pack_large_objects_once();
    }
    let compacts = packs_large || (kind == CollectionKind::Full && mode & (COMPACTING | AGGRESSIVE) != 0);
    thread.collect(match kind {
        _ if compacts => CollectionKind::Compacting,
        CollectionKind::Full if mode & NON_BLOCKING != 0 => thread.runtime().heap.old_collection(),
        _ => kind,
    });
    if kind == CollectionKind::Full {
        thread.explain_unloading();
    }
}

fn add_memory_pressure(thread: &mut Mutator, bytes: usize) {
    if thread.runtime().heap.add_memory_pressure(bytes) && !no_collection::is_in_region(thread.runtime()) {
        thread.collect(thread.runtime().heap.old_collection());
    }
}

fn allocate_array(thread: &mut Mutator, ty: Type, length: i32, flags: u32, result: Handle) -> Result<(), Thrown> {
    const PINNED: u32 = 64;
    let placement = if flags & PINNED != 0 { Placement::Pinned } else { Placement::Movable };
    result.set(thread.allocate_in(ty, length as usize, placement)?);
    Ok(())
}

fn total_allocated_bytes(thread: &Mutator) -> u64 {
    thread.runtime().heap.statistics().allocated_bytes
}

fn generation_of(thread: &Mutator, object: Obj<'_>) -> u32 {
    thread.runtime().heap.generation_of(object.address())
}

fn collection_count(thread: &Mutator, generation: i32) -> u64 {
    let history = thread.runtime().heap.statistics().history;
    match generation {
        0..MAX_GENERATION => history.collections,
        MAX_GENERATION => history.full_collections,
        _ => 0,
    }
}

/// `System.Runtime.GCFrameRegistration`: stack memory that reflection fills with references or byrefs.
#[repr(C)]
struct FrameRegistration {
    reserved: [usize; 2],
    start: usize,
    count: u32,
    holds_byrefs: u32,
}

fn register_frame(thread: &Mutator, frame: *const FrameRegistration) {
    // SAFETY: CoreLib passes a local, and unregisters its words in a `finally` before they go.
    unsafe {
        let kind = if (*frame).holds_byrefs != 0 { RootKind::Byref } else { RootKind::Ref };
        thread.register_roots((*frame).start, (*frame).count as usize, kind);
    }
}

fn unregister_frame(thread: &Mutator, frame: *const FrameRegistration) {
    // SAFETY: CoreLib passes a local.
    thread.unregister_roots(unsafe { (*frame).start });
}
