//! What the heap reports about itself.

use std::time::Duration;

use crate::collect::CollectionKind;
use crate::config::Latency;
use crate::heap::{Heap, State};

/// Bytes of objects, dead or alive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpaceSizes {
    pub eden: usize,
    pub survivors: usize,
    pub old: usize,
    pub large: usize,
    pub pinned: usize,
    /// The rest of the old blocks in use. Not part of [`Self::total`].
    pub fragmentation: usize,
}

impl SpaceSizes {
    pub fn total(&self) -> usize {
        self.eden + self.survivors + self.old + self.large + self.pinned
    }
}

#[derive(Clone, Copy, Debug)]
pub struct CollectionRecord {
    /// Counts from one.
    pub index: u64,
    pub kind: CollectionKind,
    pub before: SpaceSizes,
    pub after: SpaceSizes,
    /// What was found alive in the generations that were collected.
    pub survived_bytes: usize,
    pub pinned_objects: usize,
    pub pending_finalizers: usize,
    pub pause: Duration,
    /// From the end of the collection before to the end of this one.
    pub period: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// Of every kind.
    pub collections: u64,
    /// The compacting and the concurrent ones included.
    pub full_collections: u64,
    pub blocking_collections: u64,
    pub compacting_collections: u64,
    /// Those that called on other threads to trace.
    pub parallel_collections: u64,
    pub total_pause: Duration,
    pub last: Option<CollectionRecord>,
    pub last_nursery: Option<CollectionRecord>,
    pub last_concurrent: Option<CollectionRecord>,
    /// The last blocking one.
    pub last_full: Option<CollectionRecord>,
}

impl History {
    /// The collections that did at least what `kind` does.
    pub fn count(&self, kind: CollectionKind) -> u64 {
        match kind {
            CollectionKind::Nursery | CollectionKind::Concurrent => self.collections,
            CollectionKind::Full => self.blocking_collections,
            CollectionKind::Compacting => self.compacting_collections,
        }
    }

    pub(crate) fn add(&mut self, record: CollectionRecord) {
        self.collections += 1;
        self.full_collections += u64::from(record.kind != CollectionKind::Nursery);
        self.blocking_collections += u64::from(record.kind.is_blocking());
        self.compacting_collections += u64::from(record.kind == CollectionKind::Compacting);
        self.total_pause += record.pause;
        self.last = Some(record);
        match record.kind {
            CollectionKind::Nursery => self.last_nursery = Some(record),
            CollectionKind::Concurrent => self.last_concurrent = Some(record),
            _ => self.last_full = Some(record),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Statistics {
    pub history: History,
    pub sizes: SpaceSizes,
    /// By all threads, since the heap was made.
    pub allocated_bytes: u64,
    pub nursery_size: usize,
    /// The size of the old generation at which a full collection is due.
    pub full_threshold: usize,
    pub heap_limit: usize,
    pub latency: Latency,
    pub age: Duration,
}

impl State {
    pub(crate) fn sizes(&self) -> SpaceSizes {
        let pinned = self.old.blocks.pinned_bytes.min(self.old.small_bytes);
        SpaceSizes {
            eden: self.eden_bytes - self.unused_buffer_bytes(),
            survivors: self.young.aged_bytes(),
            old: self.old.small_bytes - pinned,
            large: self.old.large.used_bytes,
            pinned,
            fragmentation: self.old.blocks.used_bytes() - self.old.small_bytes,
        }
    }

    pub(crate) fn committed_bytes(&self) -> usize {
        self.young.committed_bytes() + self.old.blocks.committed_bytes() + self.old.large.committed_bytes()
    }

    fn unused_buffer_bytes(&self) -> usize {
        self.mutators.iter().map(|mutator| mutator.unused_bytes()).sum()
    }
}

impl Heap {
    pub fn statistics(&self) -> Statistics {
        let state = self.state();
        Statistics {
            history: state.history.clone(),
            sizes: state.sizes(),
            allocated_bytes: state.handed_out_bytes - state.unused_buffer_bytes() as u64,
            nursery_size: state.policy.nursery_size,
            full_threshold: state.policy.full_threshold,
            heap_limit: state.policy.limit,
            latency: state.policy.latency,
            age: self.created.elapsed(),
        }
    }

    /// The memory that the spaces have touched and not given back.
    pub fn committed_bytes(&self) -> usize {
        self.state().committed_bytes()
    }
}
