//! The collector's events. Every pause is told as one blocking collection.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cilica_events::bytes;
use cilica_events::kinds::{self, INSTANCE};
use cilica_gc::CollectionKind;

use crate::object::Obj;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;

/// A thread reports an allocation after this many bytes.
const TICK_BYTES: u64 = 100 << 10;

/// What the thread had allocated at its last report.
#[derive(Default)]
struct LastTick(AtomicU64);

/// The events of one pause, from the request to stop until this is dropped.
pub(crate) struct CollectionEvents {
    runtime: &'static Runtime,
    reason: u32,
    generation: u32,
}

impl CollectionEvents {
    pub fn begin(thread: &Mutator, is_induced: bool) -> Option<Self> {
        const FOR_COLLECTION: u32 = 1;
        let (runtime, reason) = (thread.runtime(), is_induced.into());
        runtime.events.wants(kinds::GC_START).then(|| {
            let events = Self { runtime, reason, generation: 1 };
            thread.trace(kinds::GC_TRIGGERED, || bytes![reason, INSTANCE]);
            runtime.trace(kinds::GC_SUSPEND_BEGIN, || bytes![FOR_COLLECTION, events.count(), INSTANCE]);
            events
        })
    }

    fn count(&self) -> u32 {
        self.runtime.heap.statistics().history.collections as u32
    }

    pub fn world_has_stopped(&self) {
        self.runtime.trace(kinds::GC_SUSPEND_END, || bytes![INSTANCE]);
    }

    pub fn collection_starts(&mut self, judges_old: bool) {
        const BLOCKING: u32 = 0;
        self.generation += u32::from(judges_old);
        self.runtime.trace(kinds::GC_START, || {
            bytes![self.count() + 1, self.generation, self.reason, BLOCKING, INSTANCE, 0u64]
        });
    }

    pub fn collection_has_ended(&self) {
        let Some(record) = self.runtime.heap.statistics().history.last else { return };
        self.runtime.trace(kinds::GC_END, || bytes![record.index as u32, self.generation, INSTANCE]);
        let after = record.after;
        // Each space's size, and what survived of it.
        let spaces = match record.kind {
            CollectionKind::Nursery => [
                [after.eden, record.survived_bytes],
                [after.survivors, 0],
                [after.old, 0],
                [after.large, 0],
                [after.pinned, 0],
            ],
            _ => [after.eden, after.survivors, after.old, after.large, after.pinned].map(|size| [size, size]),
        };
        let counts = [record.pinned_objects as u32, 0, self.runtime.heap.handle_count() as u32];
        self.runtime.trace(kinds::GC_HEAP_STATISTICS, || {
            bytes![spaces[..4], 0u64, record.pending_finalizers, counts, INSTANCE, spaces[4]]
        });
    }

    pub fn world_restarts(&self) {
        self.runtime.trace(kinds::GC_RESTART_BEGIN, || bytes![INSTANCE]);
    }
}

impl Drop for CollectionEvents {
    fn drop(&mut self) {
        self.runtime.trace(kinds::GC_RESTART_END, || bytes![INSTANCE]);
    }
}

impl Mutator {
    /// Generated code comes to the runtime for each new buffer, so the object that needs one stands for the rest.
    #[cold]
    pub(crate) fn trace_allocation(&self, object: Obj<'_>) {
        let (heap, last) = (&self.runtime().heap, &self.extension::<LastTick>().0);
        let allocated = heap.allocated_bytes(&self.context.heap);
        let amount = allocated - last.load(Relaxed);
        if amount < TICK_BYTES {
            return;
        }
        // SAFETY: an `Obj` is alive.
        let size = unsafe { cilica_gc::object_size(object.address()) } as u64;
        // What came before the session is not this object's doing.
        let amount = amount.min(size + 2 * TICK_BYTES);
        last.store(allocated, Relaxed);
        let is_large = u32::from(heap.generation_of(object.address()) == 2);
        self.trace(kinds::GC_ALLOCATION_TICK, || {
            bytes![
                amount as u32,
                is_large,
                INSTANCE,
                amount,
                object.type_handle(),
                object.ty().to_string(),
                0u32,
                object.address(),
                size
            ]
        });
    }
}
