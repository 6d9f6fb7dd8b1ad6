//! Sizing: when to collect, which generation, and how much to keep for reuse.

use std::time::Duration;

use crate::blocks::BLOCK_SIZE;
use crate::collect::CollectionKind;
use crate::config::{Config, Latency};
use crate::layout::Layout;
use crate::young::BUFFER_SIZE;

const SMALLEST_NURSERY: usize = 4 << 20;
const LARGEST_NURSERY: usize = 32 << 20;
const NURSERIES_IN_LIMIT: usize = 16;
/// The old generation may grow by half of what is alive, and this, between full collections.
const OLD_HEADROOM: usize = 16 << 20;
const LARGE_HEADROOM: usize = 4 << 20;
/// Deep stacks and pinned objects cost every collection the same, so the nursery has this much for each root.
const BYTES_PER_ROOT: usize = 1 << 10;
const BYTES_PER_THREAD: usize = 4 * BUFFER_SIZE;
/// Native memory below this much never calls for a collection by itself.
const SMALLEST_PRESSURE: usize = 4 << 20;
/// A nursery that takes this long to fill is larger than it needs to be.
const IDLE: Duration = Duration::from_secs(1);

/// An old generation with less to trace than this is collected in a pause, which is then cheaper than a cycle.
const CONCURRENT_FROM: usize = 8 << 20;
/// Beside a concurrent old generation, the nursery is sized to be collected in about this time.
const PAUSE_TARGET: Duration = Duration::from_micros(1000);
const MOST_READY: usize = 32 << 20;
/// From here on, a few megabytes are worth less than a page fault in a pause.
const LARGE_HEAP: usize = 128 << 20;

/// What a concurrent cycle may evacuate.
pub(crate) struct EvacuationSteps {
    pub count: usize,
    /// The most to copy in one step.
    pub bytes: usize,
    /// The most that a block may hold.
    pub occupancy: usize,
}

pub(crate) struct Policy {
    pub latency: Latency,
    conservation: usize,
    /// What the last collection of the old generation found alive, and how much of that may hold references.
    alive: usize,
    traced: usize,
    /// What the old generation grew by while the last cycle marked.
    growth_while_marking: usize,
    /// The recent time of a nursery collection.
    nursery_time: Duration,
    pub limit: usize,
    smallest_nursery: usize,
    largest_nursery: usize,
    /// The bytes to allocate between collections.
    pub nursery_size: usize,
    /// The size of the old generation at which a full collection is due.
    pub full_threshold: usize,
    /// The recent share of the nursery that survived, in percent.
    survival: usize,
    /// The recent share of the survivors that survived again, in percent.
    second_survival: usize,
}

/// What a collection saw of the young generation.
pub(crate) struct NurseryReport {
    pub allocated: usize,
    pub copied: usize,
    /// The bytes that had survived the collection before, and how many of them were copied again.
    pub aged: usize,
    pub aged_copied: usize,
    pub roots: usize,
    pub time: Duration,
    pub allocating_threads: usize,
    pub since_last_collection: Duration,
}

impl Policy {
    pub fn new(config: &Config, layout: &Layout) -> Self {
        let ceiling = (layout.limit / NURSERIES_IN_LIMIT).min(layout.young_size / 8);
        let size = |default: usize| config.nursery_size.unwrap_or(default).clamp(BLOCK_SIZE, ceiling);
        let mut policy = Self {
            latency: config.latency,
            conservation: config.memory_conservation.min(9),
            alive: 0,
            traced: 0,
            growth_while_marking: 0,
            nursery_time: Duration::ZERO,
            limit: layout.limit,
            smallest_nursery: size(SMALLEST_NURSERY),
            largest_nursery: size(LARGEST_NURSERY),
            nursery_size: size(SMALLEST_NURSERY),
            full_threshold: 0,
            survival: 0,
            second_survival: 0,
        };
        policy.after_cycle(0, 0, 0);
        policy
    }

    /// The nursery whose memory is kept. Getting it back would cost a pause more than keeping it costs a large heap.
    pub fn kept_nursery_size(&self, old_bytes: usize) -> usize {
        self.nursery_size.max(if old_bytes < LARGE_HEAP { 0 } else { self.smallest_nursery })
    }

    /// Survivors beyond this many bytes are promoted at once.
    pub fn survivor_capacity(&self, allocated: usize) -> usize {
        // Aging copies twice what will live long anyway. A sample is still aged, to notice a change.
        let is_sample = self.survivors_live_long() && allocated >= self.nursery_size / 2;
        self.nursery_size / if is_sample { 32 } else { 2 }
    }

    fn survivors_live_long(&self) -> bool {
        self.second_survival > 70
    }

    /// The most that the old generation may take.
    pub fn old_limit(&self) -> usize {
        self.limit - self.smallest_nursery
    }

    /// The most bytes that a block may hold to be evacuated, and the most to copy out of all of them.
    pub fn evacuation(&self, kind: CollectionKind, old_bytes: usize, used: usize) -> (usize, usize) {
        match kind {
            // The copies take memory before their originals are freed.
            CollectionKind::Compacting => (BLOCK_SIZE / 8 * 7, self.limit.saturating_sub(used).max(self.limit / 8)),
            _ if self.conservation > 5 => (BLOCK_SIZE / 4 * 3, old_bytes / 4),
            _ => (BLOCK_SIZE / 2, old_bytes / 16),
        }
    }

    /// Each thread that copies leaves a few blocks part empty, for which a heap near its limit has no room.
    pub fn affordable_helpers(&self, used: usize) -> usize {
        self.old_limit().saturating_sub(used) / (64 * BLOCK_SIZE)
    }

    /// Holes that promotion fills are no waste, so blocks are emptied only when much of them has stayed empty.
    pub fn evacuation_steps(&self, block_bytes: usize, object_bytes: usize, is_stressed: bool) -> EvacuationSteps {
        if is_stressed {
            return EvacuationSteps { count: 4, bytes: 1 << 20, occupancy: BLOCK_SIZE };
        }
        let tolerated = if self.conservation == 0 { 3 } else { (10 - self.conservation).min(3) };
        let is_fragmented = block_bytes - object_bytes > block_bytes / 10 * tolerated;
        let occupancy = if self.conservation > 5 { BLOCK_SIZE / 4 * 3 } else { BLOCK_SIZE / 2 };
        EvacuationSteps { count: if is_fragmented { u8::MAX.into() } else { 0 }, bytes: 192 << 10, occupancy }
    }

    pub fn old_collection(&self) -> CollectionKind {
        match self.latency {
            Latency::Batch => CollectionKind::Full,
            Latency::Interactive if self.traced < CONCURRENT_FROM => CollectionKind::Full,
            _ => CollectionKind::Concurrent,
        }
    }

    /// Whether time alone may call for a collection.
    pub fn collects_unasked(&self) -> bool {
        self.latency != Latency::Low
    }

    /// The free blocks to keep supplied with memory, beside an old generation of `used` bytes.
    pub fn ready_bytes(&self, used: usize) -> usize {
        if self.old_collection().is_blocking() {
            0
        } else {
            let wanted = if used < LARGE_HEAP { BLOCK_SIZE.max(used / 128) } else { used / 32 };
            wanted.min(MOST_READY).min(self.old_limit().saturating_sub(used) / 2)
        }
    }

    fn headroom(&self) -> usize {
        self.full_threshold.saturating_sub(self.alive).max(BLOCK_SIZE)
    }

    /// The size of the old generation at which its collection starts. A cycle starts early enough to end in time.
    pub fn trigger(&self) -> usize {
        let lead = (self.growth_while_marking + self.growth_while_marking / 4)
            .clamp(self.headroom() / 8, self.headroom() / 4 * 3);
        self.full_threshold.saturating_sub(if self.old_collection().is_blocking() { 0 } else { lead })
    }

    /// Where there is little to trace, a full collection costs about what a nursery one does, and reusing a few
    /// megabytes for large objects is kinder to the cache. `alive` is what the last one left of them.
    pub fn has_too_many_large(&self, large_bytes: usize, alive: usize, small_bytes: usize) -> bool {
        self.old_collection().is_blocking()
            && large_bytes > alive + alive / 2 + LARGE_HEADROOM + 3 * self.traced.max(small_bytes)
    }

    /// How long a pause helps a cycle that has not ended in time. It doubles as the heap goes on growing.
    /// What the cycle has `found_alive`, once it knows, will raise the threshold, so that is no reason to hurry.
    pub fn assistance(&self, old_bytes: usize, found_alive: usize) -> Option<Duration> {
        let excess = old_bytes.checked_sub(self.full_threshold + found_alive.saturating_sub(self.alive) / 2 * 3)?;
        Some((PAUSE_TARGET / 4).max(self.nursery_time / 2) * (1 << (excess * 4 / self.headroom()).min(12)))
    }

    /// A larger nursery gives objects more time to die, and costs memory and cache; so it grows only
    /// while much survives only to die soon after, or while many threads share it.
    pub fn after_nursery(&mut self, report: &NurseryReport, old_bytes: usize) {
        if report.allocated < self.nursery_size / 2 {
            return;
        }
        self.survival = (self.survival + report.copied * 100 / report.allocated) / 2;
        if let Some(percent) = (report.aged_copied * 100).checked_div(report.aged) {
            self.second_survival = (self.second_survival + percent) / 2;
        }
        let wanted = match self.survival {
            _ if report.since_last_collection > IDLE => self.nursery_size / 2,
            0 => self.nursery_size / 2,
            _ if self.survivors_live_long() || report.aged_copied * 10 >= report.aged * 7 => self.nursery_size,
            1..10 => self.nursery_size,
            _ => self.nursery_size * 2,
        };
        self.nursery_time = (3 * self.nursery_time + report.time) / 4;
        let wanted = match self.nursery_time {
            _ if self.old_collection().is_blocking() => wanted,
            // What lives long is copied once however small the nursery is, so shorter pauses cost nothing.
            time if self.survivors_live_long() && time > PAUSE_TARGET / 2 => self.nursery_size / 4 * 3,
            time if self.survivors_live_long() && time > PAUSE_TARGET / 4 => self.nursery_size,
            _ if self.nursery_size < self.smallest_nursery => self.nursery_size / 4 * 5,
            // What dies within one more period is copied once however large the nursery is.
            time if self.second_survival < 25 && time > PAUSE_TARGET / 2 => wanted.min(2 * self.smallest_nursery),
            time if time > PAUSE_TARGET => self.nursery_size / 2,
            time if time > PAUSE_TARGET / 2 => wanted.min(self.nursery_size),
            _ => wanted,
        };
        let may_be_tiny = self.survivors_live_long()
            && !self.old_collection().is_blocking()
            && self.smallest_nursery < self.largest_nursery;
        let smallest = self.smallest_nursery / if may_be_tiny { 4 } else { 1 };
        // Threads that merely take turns allocate no faster, but each leaves part of a buffer unused.
        let at_once = report.allocating_threads.min(crate::os::processors());
        let for_threads = (smallest * at_once.div_ceil(2)).max(report.allocating_threads * BYTES_PER_THREAD);
        let room = self.limit.saturating_sub(old_bytes) / 4;
        let affordable = (2 * self.smallest_nursery).max(old_bytes / 4);
        let size = wanted.min(affordable).max(for_threads).max(report.roots * BYTES_PER_ROOT).min(room);
        self.nursery_size = size.clamp(smallest, self.largest_nursery);
    }

    /// Refuses a limit that leaves no room beside `used` bytes of old objects.
    pub fn set_limit(&mut self, limit: usize, used: usize) -> bool {
        let ceiling = (limit / NURSERIES_IN_LIMIT).max(BLOCK_SIZE);
        let is_enough = limit > used + self.smallest_nursery.min(ceiling);
        if is_enough {
            for size in [&mut self.smallest_nursery, &mut self.largest_nursery, &mut self.nursery_size] {
                *size = ceiling.min(*size);
            }
            self.limit = limit;
            self.full_threshold = self.full_threshold.min(self.old_limit());
        }
        is_enough
    }

    pub fn is_too_much_pressure(&self, pressure: usize, old_bytes: usize) -> bool {
        pressure >= SMALLEST_PRESSURE.max(old_bytes / 2)
    }

    /// After any collection of the old generation, with the figures that the fields of the same names describe.
    pub fn after_cycle(&mut self, alive: usize, growth_while_marking: usize, traced: usize) {
        (self.alive, self.growth_while_marking, self.traced) = (alive, growth_while_marking, traced);
        let room = self.old_limit().saturating_sub(alive);
        let headroom = (alive / 2 + OLD_HEADROOM) / 10 * (10 - self.conservation);
        self.full_threshold = alive + headroom.min(room / 2).max(self.smallest_nursery / 4);
    }
}
