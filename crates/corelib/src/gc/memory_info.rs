//! `GC.GetGCMemoryInfo`, and the figures behind the runtime's counters.

use std::time::Duration;

use cilica_gc::{CollectionKind, CollectionRecord, SpaceSizes};
use cilica_vm::{Mutator, Obj, RuntimeCall, runtime_calls};

use crate::time::ticks;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "GC::GetMemoryInfo" => fill_memory_info,
    "GC::GetGenerationSize" => generation_size,
    "GC::GetLastGCPercentTimeInGC" => last_percent_time,
    "GC::_GetTotalPauseDuration" => |thread: &Mutator| ticks(thread.runtime().heap.statistics().history.total_pause),
    // The heap is one segment.
    "GC::GetSegmentSize" => |thread: &Mutator| thread.runtime().heap.statistics().heap_limit,
    "GCInterface_GetGenerationBudget" => generation_budget,
};

/// The size and the fragmentation of each generation, then of the large and the pinned heap.
fn generations(sizes: &SpaceSizes) -> [(usize, usize); 5] {
    let old = (sizes.old + sizes.fragmentation, sizes.fragmentation);
    [(sizes.eden, 0), (sizes.survivors, 0), old, (sizes.large, 0), (sizes.pinned, 0)]
}

fn last_collection(thread: &Mutator) -> Option<CollectionRecord> {
    thread.runtime().heap.statistics().history.last
}

fn generation_size(thread: &Mutator, generation: usize) -> usize {
    let size = |record: CollectionRecord| Some(generations(&record.after).get(generation as u32 as usize)?.0);
    last_collection(thread).and_then(size).unwrap_or(0)
}

fn share(part: Duration, whole: Duration, scale: u128) -> u32 {
    (part.as_nanos() * scale).checked_div(whole.as_nanos()).unwrap_or(0) as u32
}

fn last_percent_time(thread: &Mutator) -> u32 {
    last_collection(thread).map_or(0, |record| share(record.pause, record.period, 100))
}

fn generation_budget(thread: &Mutator, generation: i32) -> usize {
    let statistics = thread.runtime().heap.statistics();
    if generation < super::MAX_GENERATION { statistics.nursery_size } else { statistics.full_threshold }
}

/// `kind` is a `GCKind`. What describes a collection stays zero until there has been one of that kind.
fn fill_memory_info(thread: &Mutator, data: Obj<'_>, kind: i32) {
    let runtime = thread.runtime();
    let offset = |field: &str| runtime.core_field_offset("System.GCMemoryInfoData", field);
    let statistics = runtime.heap.statistics();
    data.set(offset("_totalAvailableMemoryBytes"), statistics.heap_limit);
    data.set(offset("_highMemoryLoadThresholdBytes"), cilica_gc::total_memory() / 10 * 9);
    let history = &statistics.history;
    let Some(record) = [history.last, history.last_nursery, history.last_full, history.last_concurrent]
        .get(kind as usize)
        .copied()
        .flatten()
    else {
        return;
    };
    for (field, value) in [
        ("_memoryLoadBytes", cilica_gc::memory_in_use_by_system().unwrap_or(0)),
        ("_heapSizeBytes", record.after.total() + record.after.fragmentation),
        ("_fragmentedBytes", record.after.fragmentation),
        ("_totalCommittedBytes", runtime.heap.committed_bytes()),
        ("_promotedBytes", record.survived_bytes),
        ("_pinnedObjectsCount", record.pinned_objects),
        ("_finalizationPendingCount", record.pending_finalizers),
        ("_index", record.index as usize),
    ] {
        data.set(offset(field), value);
    }
    data.set(offset("_generation"), if record.kind == CollectionKind::Nursery { 1 } else { super::MAX_GENERATION });
    data.set(offset("_pauseTimePercentage"), share(history.total_pause, statistics.age, 100 * 100));
    data.set(
        offset("_compacted"),
        u8::from(matches!(record.kind, CollectionKind::Nursery | CollectionKind::Compacting)),
    );
    data.set(offset("_concurrent"), u8::from(record.kind == CollectionKind::Concurrent));
    data.set(offset("_pauseDuration0"), ticks(record.pause));
    for (index, (before, after)) in generations(&record.before).into_iter().zip(generations(&record.after)).enumerate()
    {
        let info = offset(&format!("_generationInfo{index}"));
        for (word, value) in [before.0, before.1, after.0, after.1].into_iter().enumerate() {
            data.set(info + 8 * word, value);
        }
    }
}
