//! Collecting far more often than needed, to bring out references that nobody reported.

use crate::collect::CollectionKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stress {
    /// Collects at each of the first 10,000 allocations, then at random intervals averaging 1,000.
    Seeded(u64),
    /// Collects at every Nth allocation.
    Every(u32),
}

const EAGER_ALLOCATIONS: u64 = 10_000;
const MEAN_INTERVAL: u64 = 1_000;

pub(crate) struct Schedule {
    stress: Stress,
    allocations: u64,
    next_collection: u64,
    nursery_collections: usize,
    old_collections: usize,
}

impl Schedule {
    pub fn new(stress: Stress) -> Self {
        let mut schedule =
            Self { stress, allocations: 0, next_collection: 0, nursery_collections: 0, old_collections: 0 };
        schedule.next_collection = schedule.interval();
        schedule
    }

    /// Counts an allocation, and tells which collection must come before it.
    pub fn count_allocation(&mut self, old_bytes: usize) -> Option<CollectionKind> {
        self.allocations += 1;
        if self.allocations < self.next_collection {
            return None;
        }
        self.next_collection = self.allocations + self.interval();
        self.nursery_collections += 1;
        // Full collections get rarer as the heap grows, so that their share of the time does not.
        if self.nursery_collections < 16 + old_bytes / (32 << 10) {
            return Some(CollectionKind::Nursery);
        }
        self.nursery_collections = 0;
        self.old_collections += 1;
        // Two turns in four leave a concurrent cycle time to end; otherwise a blocking collection may cut it short.
        Some(if self.old_collections % 4 < 2 { CollectionKind::Full } else { CollectionKind::Concurrent })
    }

    fn interval(&self) -> u64 {
        match self.stress {
            Stress::Every(interval) => interval.into(),
            Stress::Seeded(_) if self.allocations < EAGER_ALLOCATIONS => 1,
            Stress::Seeded(seed) => {
                let scramble = |bits: u64| (bits ^ bits >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15);
                1 + (scramble(scramble(seed ^ self.allocations)) >> 32) % (2 * MEAN_INTERVAL - 1)
            }
        }
    }
}
