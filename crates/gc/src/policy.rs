//! Sizing: when to collect, which generation, and how much to keep for reuse.

use std::sync::LazyLock;
use std::time::Duration;

use crate::blocks::BLOCK_SIZE;
use crate::collect::CollectionKind;
use crate::config::Config;
use crate::layout::Layout;
use crate::young::BUFFER_SIZE;

const SMALLEST_NURSERY: usize = 4 << 20;
const LARGEST_NURSERY: usize = 32 << 20;
/// The old generation may grow by half of what is alive, and this, between full collections.
const OLD_HEADROOM: usize = 16 << 20;
/// Deep stacks and pinned objects cost every collection the same, so the nursery has this much for each root.
const BYTES_PER_ROOT: usize = 1 << 10;
const BYTES_PER_THREAD: usize = 4 * BUFFER_SIZE;
/// Native memory below this much never calls for a collection by itself.
const SMALLEST_PRESSURE: usize = 4 << 20;
/// A nursery that takes this long to fill is larger than it needs to be.
const IDLE: Duration = Duration::from_secs(1);

pub(crate) struct Policy {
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
    /// Asking reads several files, which a program that never collects need not pay for.
    processors: LazyLock<usize>,
}

/// What a collection saw of the young generation.
pub(crate) struct NurseryReport {
    pub allocated: usize,
    pub copied: usize,
    /// The bytes that had survived the collection before, and how many of them were copied again.
    pub aged: usize,
    pub aged_copied: usize,
    pub roots: usize,
    pub allocating_threads: usize,
    pub since_last_collection: Duration,
}

impl Policy {
    pub fn new(config: &Config, layout: &Layout) -> Self {
        let ceiling = (layout.limit / 8).min(layout.young_size / 8);
        let size = |default: usize| config.nursery_size.unwrap_or(default).clamp(BLOCK_SIZE, ceiling);
        let mut policy = Self {
            limit: layout.limit,
            smallest_nursery: size(SMALLEST_NURSERY),
            largest_nursery: size(LARGEST_NURSERY),
            nursery_size: size(SMALLEST_NURSERY),
            full_threshold: 0,
            survival: 0,
            second_survival: 0,
            processors: LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from)),
        };
        policy.after_full(0);
        policy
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
    pub fn evacuation(&self, kind: CollectionKind, old_bytes: usize) -> (usize, usize) {
        match kind {
            CollectionKind::Compacting => (BLOCK_SIZE / 8 * 7, usize::MAX),
            _ => (BLOCK_SIZE / 2, old_bytes / 16),
        }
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
        // Threads that merely take turns allocate no faster, but each leaves part of a buffer unused.
        let at_once = report.allocating_threads.min(*self.processors);
        let for_threads =
            (self.smallest_nursery * at_once.div_ceil(2)).max(report.allocating_threads * BYTES_PER_THREAD);
        let room = self.limit.saturating_sub(old_bytes) / 4;
        let affordable = (2 * self.smallest_nursery).max(old_bytes / 4);
        let size = wanted.min(affordable).max(for_threads).max(report.roots * BYTES_PER_ROOT).min(room);
        self.nursery_size = size.clamp(self.smallest_nursery, self.largest_nursery);
    }

    /// Refuses a limit that leaves no room beside `used` bytes of old objects.
    pub fn set_limit(&mut self, limit: usize, used: usize) -> bool {
        let is_enough = limit > used + self.smallest_nursery;
        if is_enough {
            self.limit = limit;
            self.full_threshold = self.full_threshold.min(self.old_limit());
        }
        is_enough
    }

    pub fn is_too_much_pressure(&self, pressure: usize, old_bytes: usize) -> bool {
        pressure >= SMALLEST_PRESSURE.max(old_bytes / 2)
    }

    pub fn after_full(&mut self, alive: usize) {
        let room = self.old_limit().saturating_sub(alive);
        self.full_threshold = alive + (alive / 2 + OLD_HEADROOM).min(room / 2).max(self.smallest_nursery / 4);
    }
}
