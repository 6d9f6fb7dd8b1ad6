//! `GC.TryStartNoGCRegion`: a stretch of the program in which no collection runs.

use std::sync::{Mutex, MutexGuard};

use cilica_gc::{CollectionKind, Statistics};
use cilica_vm::{Mutator, Runtime, RuntimeCall, runtime_calls};

use super::WATCH_INTERVAL;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "GCInterface_StartNoGCRegion" => start,
    "GCInterface_EndNoGCRegion" => end,
    "GCInterface_EnableNoGCRegionCallback" => enable_callback,
};

#[derive(Default)]
struct Current(Mutex<Option<Region>>);

/// The first two figures are the heap's when the region started.
#[derive(Clone, Copy)]
struct Region {
    collections: u64,
    allocated_bytes: u64,
    size: u64,
    has_callback: bool,
}

impl Region {
    fn is_intact(&self, statistics: &Statistics) -> bool {
        self.collections == statistics.history.collections
    }
}

fn current(runtime: &Runtime) -> MutexGuard<'_, Option<Region>> {
    runtime.extension::<Current>().0.lock().expect("poisoned")
}

pub(super) fn is_in_region(runtime: &Runtime) -> bool {
    current(runtime).is_some_and(|region| region.is_intact(&runtime.heap.statistics()))
}

/// Returns a `StartNoGCRegionStatus`.
fn start(thread: &mut Mutator, size: u64) -> i32 {
    const SUCCEEDED: i32 = 0;
    const NOT_ENOUGH_MEMORY: i32 = 1;
    const ALREADY_IN_PROGRESS: i32 = 3;
    let runtime = thread.runtime();
    if is_in_region(runtime) {
        // The stock runtime ends the first region too.
        end(thread);
        return ALREADY_IN_PROGRESS;
    }
    thread.collect(CollectionKind::Nursery);
    if !runtime.heap.postpone_collections(size as usize) {
        return NOT_ENOUGH_MEMORY;
    }
    let Statistics { history, allocated_bytes, .. } = runtime.heap.statistics();
    *current(runtime) = Some(Region { collections: history.collections, allocated_bytes, size, has_callback: false });
    SUCCEEDED
}

/// Returns an `EndNoGCRegionStatus`.
fn end(thread: &Mutator) -> i32 {
    const SUCCEEDED: i32 = 0;
    const NOT_IN_PROGRESS: i32 = 1;
    const COLLECTION_INDUCED: i32 = 2;
    const ALLOCATION_EXCEEDED: i32 = 3;
    let heap = &thread.runtime().heap;
    let Some(region) = current(thread.runtime()).take() else { return NOT_IN_PROGRESS };
    heap.postpone_collections(0);
    match heap.statistics() {
        statistics if region.is_intact(&statistics) => SUCCEEDED,
        statistics if statistics.allocated_bytes - region.allocated_bytes > region.size => ALLOCATION_EXCEEDED,
        _ => COLLECTION_INDUCED,
    }
}

/// `GC.NoGCRegionCallbackFinalizerWorkItem`. Its callback frees it, and does no more if it is abandoned.
#[repr(C)]
struct WorkItem {
    next: usize,
    callback: unsafe extern "C" fn(*mut WorkItem),
    is_scheduled: bool,
    is_abandoned: bool,
}

/// Calls back once the region has allocated `threshold` bytes. Returns an `EnableNoGCRegionCallbackStatus`.
fn enable_callback(thread: &Mutator, item: usize, threshold: u64) -> i32 {
    const SUCCEEDED: i32 = 0;
    const NOT_STARTED: i32 = 1;
    const INSUFFICIENT_BUDGET: i32 = 2;
    const ALREADY_REGISTERED: i32 = 3;
    let runtime = thread.runtime();
    let statistics = runtime.heap.statistics();
    let mut current = current(runtime);
    let Some(region) = current.as_mut().filter(|region| region.is_intact(&statistics)) else { return NOT_STARTED };
    if region.has_callback {
        return ALREADY_REGISTERED;
    }
    let used = statistics.allocated_bytes - region.allocated_bytes;
    let (size, watched) = (region.size.max(threshold), *region);
    let watcher = move || call_back(item as *mut WorkItem, watch(runtime, watched, threshold));
    if used > threshold
        || !runtime.heap.postpone_collections(size.saturating_sub(used) as usize)
        || runtime.spawn(std::thread::Builder::new(), watcher).is_err()
    {
        return INSUFFICIENT_BUDGET;
    }
    (region.size, region.has_callback) = (size, true);
    SUCCEEDED
}

/// Returns whether the region allocated `threshold` bytes before it ended.
fn watch(runtime: &Runtime, region: Region, threshold: u64) -> bool {
    while !runtime.is_closing() && current(runtime).is_some_and(|current| current.collections == region.collections) {
        let statistics = runtime.heap.statistics();
        let is_reached = statistics.allocated_bytes - region.allocated_bytes >= threshold;
        if is_reached || !region.is_intact(&statistics) {
            return is_reached;
        }
        std::thread::sleep(WATCH_INTERVAL);
    }
    false
}

fn call_back(item: *mut WorkItem, is_due: bool) {
    // SAFETY: CoreLib has handed the item over, and its callback is a native entry that any thread may call.
    unsafe {
        (*item).is_abandoned = !is_due;
        ((*item).callback)(item);
    }
}
