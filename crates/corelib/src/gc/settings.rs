//! The calls that tune the collector: latency and compaction modes, and regions without collections.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use cilica_gc::CollectionKind;
use cilica_vm::{Mutator, RuntimeCall, runtime_calls};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "GCSettings::get_IsServerGC" => |_: &Mutator| false,
    "GCSettings::GetGCLatencyMode" => latency_mode,
    "GCSettings::SetGCLatencyMode" => set_latency_mode,
    "GCSettings::GetLOHCompactionMode" => |thread: &Mutator| 1 + i32::from(settings(thread).compact_once.load(Relaxed)),
    "GCSettings::SetLOHCompactionMode" => |thread: &Mutator, mode: i32| settings(thread).compact_once.store(mode == 2, Relaxed),
    "GCInterface_StartNoGCRegion" => start_region,
    "GCInterface_EndNoGCRegion" => end_region,
    "GCInterface_EnumerateConfigurationValues" => enumerate_configuration,
};

const INTERACTIVE: i32 = 1;
const NO_GC_REGION: i32 = 4;

struct Settings {
    /// Only remembered: the modes choose between kinds of background collection, and there are none.
    latency_mode: AtomicI32,
    compact_once: AtomicBool,
    region: Mutex<Option<Region>>,
}

/// The heap's figures when `TryStartNoGCRegion` succeeded.
#[derive(Clone, Copy)]
struct Region {
    collections: u64,
    allocation_limit: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { latency_mode: INTERACTIVE.into(), compact_once: false.into(), region: Mutex::default() }
    }
}

fn settings(thread: &Mutator) -> &'static Settings {
    thread.runtime().extension()
}

/// Whether `LargeObjectHeapCompactionMode` was `CompactOnce`, which it no longer is.
pub(super) fn take_compaction_request(thread: &Mutator) -> bool {
    settings(thread).compact_once.swap(false, Relaxed)
}

fn is_in_region(thread: &Mutator) -> bool {
    let region = *settings(thread).region.lock().expect("poisoned");
    region.is_some_and(|region| region.collections == thread.runtime().heap.statistics().history.collections)
}

fn latency_mode(thread: &Mutator) -> i32 {
    if is_in_region(thread) { NO_GC_REGION } else { settings(thread).latency_mode.load(Relaxed) }
}

/// Returns a `SetLatencyModeStatus`.
fn set_latency_mode(thread: &Mutator, mode: i32) -> i32 {
    let is_refused = is_in_region(thread);
    if !is_refused {
        settings(thread).latency_mode.store(mode, Relaxed);
    }
    i32::from(is_refused)
}

/// Returns a `StartNoGCRegionStatus`.
fn start_region(thread: &mut Mutator, bytes: usize) -> i32 {
    const SUCCEEDED: i32 = 0;
    const NOT_ENOUGH_MEMORY: i32 = 1;
    const TOO_LARGE: i32 = 2;
    const ALREADY_IN_PROGRESS: i32 = 3;
    let heap = &thread.runtime().heap;
    if is_in_region(thread) {
        return ALREADY_IN_PROGRESS;
    }
    if bytes > heap.statistics().heap_limit {
        return TOO_LARGE;
    }
    thread.collect(CollectionKind::Nursery);
    if !heap.postpone_collections(bytes) {
        return NOT_ENOUGH_MEMORY;
    }
    let statistics = heap.statistics();
    let region = Region {
        collections: statistics.history.collections,
        allocation_limit: statistics.allocated_bytes + bytes as u64,
    };
    *settings(thread).region.lock().expect("poisoned") = Some(region);
    SUCCEEDED
}

/// Returns an `EndNoGCRegionStatus`.
fn end_region(thread: &Mutator) -> i32 {
    const SUCCEEDED: i32 = 0;
    const NOT_IN_PROGRESS: i32 = 1;
    const COLLECTION_INDUCED: i32 = 2;
    const ALLOCATION_EXCEEDED: i32 = 3;
    let heap = &thread.runtime().heap;
    let Some(region) = settings(thread).region.lock().expect("poisoned").take() else { return NOT_IN_PROGRESS };
    heap.postpone_collections(0);
    match heap.statistics() {
        statistics if statistics.history.collections == region.collections => SUCCEEDED,
        statistics if statistics.allocated_bytes > region.allocation_limit => ALLOCATION_EXCEEDED,
        _ => COLLECTION_INDUCED,
    }
}

fn enumerate_configuration(thread: &mut Mutator, dictionary: usize, callback: usize) {
    const INTEGER: i32 = 0;
    const BOOLEAN: i32 = 2;
    type Callback = unsafe extern "C" fn(usize, *const std::ffi::c_char, *const std::ffi::c_char, i32, usize);
    // SAFETY: CoreLib passes the native entry of `GC.ConfigCallback`, which has this signature.
    let callback = unsafe { std::mem::transmute::<usize, Callback>(callback) };
    let statistics = thread.runtime().heap.statistics();
    let values = [
        (c"ServerGC", BOOLEAN, 0),
        (c"ConcurrentGC", BOOLEAN, 0),
        (c"GCHeapHardLimit", INTEGER, statistics.heap_limit),
        (c"Gen0Size", INTEGER, statistics.nursery_size),
    ];
    for (name, kind, value) in values {
        thread.blocking(|| {
            // SAFETY: as above; the name outlives the call.
            unsafe { callback(dictionary, name.as_ptr(), name.as_ptr(), kind, value) }
        });
    }
}
