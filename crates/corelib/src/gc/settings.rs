//! The calls that tune the collector: latency and compaction modes, and the heap's limit.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cilica_gc::Latency;
use cilica_vm::{Argument, Arguments, Mutator, RuntimeCall, runtime_calls};

use super::no_collection::is_in_region;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "GCSettings::get_IsServerGC" => |_: &Mutator| false,
    "GCSettings::GetGCLatencyMode" => latency_mode,
    "GCSettings::SetGCLatencyMode" => set_latency_mode,
    "GCSettings::GetLOHCompactionMode" => |thread: &Mutator| 1 + i32::from(settings(thread).compact_once.load(Relaxed)),
    "GCSettings::SetLOHCompactionMode" => |thread: &Mutator, mode: i32| settings(thread).compact_once.store(mode == 2, Relaxed),
    "GCInterface_RefreshMemoryLimit" => refresh_limit,
    "GCInterface_EnumerateConfigurationValues" => enumerate_configuration,
};

const BATCH: i32 = 0;
const INTERACTIVE: i32 = 1;
const LOW_LATENCY: i32 = 2;
const SUSTAINED_LOW_LATENCY: i32 = 3;
const NO_GC_REGION: i32 = 4;

#[derive(Default)]
struct Settings {
    compact_once: AtomicBool,
}

fn settings(thread: &Mutator) -> &'static Settings {
    thread.runtime().extension()
}

/// Whether `LargeObjectHeapCompactionMode` was `CompactOnce`, which it no longer is.
pub(super) fn take_compaction_request(thread: &Mutator) -> bool {
    settings(thread).compact_once.swap(false, Relaxed)
}

fn latency_mode(thread: &Mutator) -> i32 {
    match thread.runtime().heap.statistics().latency {
        _ if is_in_region(thread.runtime()) => NO_GC_REGION,
        Latency::Batch => BATCH,
        Latency::Interactive => INTERACTIVE,
        Latency::Low => LOW_LATENCY,
        Latency::SustainedLow => SUSTAINED_LOW_LATENCY,
    }
}

/// Returns a `SetLatencyModeStatus`.
fn set_latency_mode(thread: &Mutator, mode: i32) -> i32 {
    let is_refused = is_in_region(thread.runtime());
    if !is_refused {
        thread.runtime().heap.set_latency(match mode {
            BATCH => Latency::Batch,
            LOW_LATENCY => Latency::Low,
            SUSTAINED_LOW_LATENCY => Latency::SustainedLow,
            _ => Latency::Interactive,
        });
    }
    i32::from(is_refused)
}

/// `GC.GCHeapHardLimitInfo`, which is large enough to be passed on the stack. All bits set means no value.
struct Limits {
    bytes: u64,
    percent: u64,
}

impl Argument for Limits {
    fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
        Self { bytes: arguments.stack_word(0) as u64, percent: arguments.stack_word(1) as u64 }
    }
}

/// Returns a `RefreshMemoryStatus`.
fn refresh_limit(thread: &Mutator, limits: Limits) -> i32 {
    const SUCCEEDED: i32 = 0;
    const TOO_LOW: i32 = 1;
    const INVALID: i32 = 2;
    let limit = match limits {
        Limits { bytes, .. } if bytes != 0 && bytes != u64::MAX => Some(bytes as usize),
        Limits { percent: 1..100, .. } => Some(cilica_gc::total_memory() / 100 * limits.percent as usize),
        Limits { percent: 0 | u64::MAX, .. } => None,
        Limits { .. } => return INVALID,
    };
    if thread.runtime().heap.set_limit(limit) { SUCCEEDED } else { TOO_LOW }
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
        (c"ConcurrentGC", BOOLEAN, usize::from(statistics.latency != Latency::Batch)),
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
