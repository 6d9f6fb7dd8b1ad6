//! The background thread: it marks, sweeps and trims, and asks for the pauses that the program's own allocation does
//! not bring about.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{Marker, Phase, Survey};
use crate::collect::CollectionKind;
use crate::heap::{Heap, State};
use crate::os;

/// How long a cycle waits for a nursery collection to come by itself.
const PATIENCE: Duration = Duration::from_millis(8);
/// Between two slices of sweeping, so that allocating threads get the lock.
const BREATH: Duration = Duration::from_micros(30);
/// Marking that takes longer than this gets more threads.
const SOLO: Duration = Duration::from_millis(2);

/// A heap that holds less is not worth collecting for its memory's sake.
const WORTH_SHRINKING: usize = 32 << 20;
const TICK: Duration = Duration::from_secs(1);
/// A program that allocates less in a tick is idle.
const IDLE_BYTES: u64 = 256 << 10;
/// A fruitless collection is followed by a rest of this many times its own length, which doubles each time.
const REST_FACTORS: (u32, u32) = (8, 256);

/// Decides on collections that only time calls for: dropping a reference takes no allocation.
#[derive(Default)]
pub(crate) struct Idleness {
    /// Whether the background thread must be told of work.
    pub is_asleep: bool,
    is_dismissed: bool,
    /// Whether it looks at the clock every tick.
    pub is_watching: bool,
    /// The last collection that idleness called for has left sparse blocks that another would empty.
    has_more_to_do: bool,
    /// When allocation was last looked at, and how much there had been.
    sample: Option<(Instant, u64)>,
    idle_ticks: u32,
    /// Collections in a row that idleness called for, and that freed little.
    fruitless: u32,
    /// The memory in use when the running collection was called for by idleness.
    held_before: Option<usize>,
    started: Option<Instant>,
    /// The end and the length of the last collection of the old generation.
    last: Option<(Instant, Duration)>,
}

impl Idleness {
    pub fn is_collecting(&self) -> bool {
        self.held_before.is_some()
    }

    pub fn note_start(&mut self) {
        self.started = Some(Instant::now());
    }

    /// An idle program brings no collections to wait for.
    fn patience(&self) -> Duration {
        if self.is_collecting() { PATIENCE / 8 } else { PATIENCE }
    }

    fn is_due(&mut self, allocated: u64, held: usize) -> bool {
        let now = Instant::now();
        let (then, before) = *self.sample.get_or_insert((now, allocated));
        if std::mem::take(&mut self.has_more_to_do) && allocated.saturating_sub(before) < IDLE_BYTES {
            self.held_before = Some(held);
            return true;
        }
        if now - then < TICK {
            return false;
        }
        self.sample = Some((now, allocated));
        let is_idle = allocated.saturating_sub(before) < IDLE_BYTES;
        (self.idle_ticks, self.fruitless) = if is_idle { (self.idle_ticks + 1, self.fruitless) } else { (0, 0) };
        let (ended, length) = self.last.unwrap_or((then, Duration::ZERO));
        let rest = match self.fruitless {
            _ if self.idle_ticks < 2 => (30 * TICK).max(REST_FACTORS.1 * length),
            0 => Duration::ZERO,
            count => {
                (TICK * (2 + count).min(6)).max(length * (REST_FACTORS.0 << (count - 1).min(8)).min(REST_FACTORS.1))
            }
        };
        let is_due = now - ended >= rest;
        self.held_before = (is_due && self.idle_ticks >= 2).then_some(held);
        is_due
    }
}

impl State {
    pub(crate) fn is_worth_shrinking(&self) -> bool {
        self.committed_bytes() + self.expected_bytes >= WORTH_SHRINKING
    }

    /// The first touch of a huge page can take milliseconds, so it is kept out of the pauses of a growing heap.
    pub(crate) fn lacks_ready_blocks(&self) -> bool {
        // A sweep is about to bring more.
        let share = if self.cycle.phase == Phase::Sweeping { 4 } else { 1 };
        self.is_promoting
            && self.old.blocks.ready_bytes() < self.policy.ready_bytes(self.old.used_bytes()) / share
            && self.old.spare_room().is_some_and(|room| room > WORTH_SHRINKING)
    }

    pub(crate) fn note_end_of_old_collection(&mut self) {
        let held = self.committed_bytes();
        let idleness = &mut self.idleness;
        idleness.last = idleness.started.take().map(|started| (Instant::now(), started.elapsed()));
        if let Some(before) = idleness.held_before.take() {
            let is_fruitful = held < before - before / 16;
            idleness.fruitless = if is_fruitful { 0 } else { idleness.fruitless + 1 };
            // The first may only have found the sparse blocks. In a large heap, each empties a small share of them.
            let is_progressing = idleness.fruitless == 1 || held + WORTH_SHRINKING / 8 < before;
            idleness.has_more_to_do = is_progressing && self.old.blocks.has_many_sparse();
        }
    }
}

impl Heap {
    /// The work of the thread that [`crate::Outcome::wants_background_thread`] asks for. Returns when the heap needs a
    /// pause; the thread then stops the world, runs that collection unless [`Self::are_collections_postponed`], and
    /// calls this again. Without such a thread, the pauses do all the work. `None` once it is dismissed.
    pub fn work_in_background(&self) -> Option<CollectionKind> {
        os::run_as_batch_thread();
        let mut state = self.state_without_waiting();
        let (mut collections, mut since) = (state.history.collections, Instant::now());
        while !state.idleness.is_dismissed {
            if collections != state.history.collections {
                (collections, since) = (state.history.collections, Instant::now());
            }
            state = match state.cycle.phase {
                _ if state.lacks_ready_blocks() => {
                    drop(state);
                    self.prepare_blocks();
                    self.state_without_waiting()
                }
                Phase::Resting if self.marks_constantly && since.elapsed() >= PATIENCE / 8 => {
                    return Some(CollectionKind::Concurrent);
                }
                Phase::Resting if self.marks_constantly => self.rest(state, PATIENCE / 8),
                Phase::Resting => {
                    let may_shrink = state.is_worth_shrinking() && state.policy.collects_unasked();
                    state.idleness.is_watching = may_shrink;
                    let (allocated, held) = (state.handed_out_bytes, state.committed_bytes());
                    if may_shrink && state.idleness.is_due(allocated, held) {
                        return Some(state.policy.old_collection());
                    }
                    if state.is_promoting && state.last_collection_end.elapsed() < 4 * PATIENCE {
                        self.rest(state, PATIENCE / 4)
                    } else {
                        self.sleep(state, if may_shrink { TICK } else { 60 * TICK })
                    }
                }
                Phase::Marking if !self.marking.pool.is_idle() => {
                    drop(state);
                    self.mark_in_parallel();
                    self.state_without_waiting()
                }
                Phase::Marking | Phase::Evacuating if state.cycle.survey != Survey::Done => {
                    self.survey_until(&mut state, Instant::now() + BREATH);
                    self.rest(state, BREATH)
                }
                Phase::Marking | Phase::Evacuating if since.elapsed() >= state.idleness.patience() => {
                    return Some(CollectionKind::Nursery);
                }
                Phase::Marking | Phase::Evacuating => self.rest(state, PATIENCE / 16),
                Phase::Sweeping | Phase::Trimming => {
                    self.tidy(&mut state);
                    self.rest(state, BREATH)
                }
            };
        }
        None
    }

    pub fn dismiss_background_thread(&self) {
        self.state().idleness.is_dismissed = true;
        self.background_has_work.notify_one();
    }

    /// While the program is busy, this thread polls. A thread that is woken by another tends to be put on the waker's
    /// processor, where the two would take turns of milliseconds.
    fn rest(&self, state: MutexGuard<'_, State>, time: Duration) -> MutexGuard<'_, State> {
        drop(state);
        std::thread::sleep(time);
        self.state_without_waiting()
    }

    fn state_without_waiting(&self) -> MutexGuard<'_, State> {
        loop {
            os::leave_processor(self.pausing_processor.load(Relaxed));
            match self.try_state_in_background() {
                Some(state) => return state,
                None => std::thread::sleep(BREATH),
            }
        }
    }

    fn sleep<'heap>(&'heap self, mut state: MutexGuard<'heap, State>, time: Duration) -> MutexGuard<'heap, State> {
        state.idleness.is_asleep = true;
        state = self.background_has_work.wait_timeout(state, time).unwrap_or_else(PoisonError::into_inner).0;
        state.idleness.is_asleep = false;
        self.rest(state, Duration::ZERO)
    }

    /// Most processors are left to the program.
    pub(crate) fn marking_threads(&self) -> usize {
        self.threads.unwrap_or_else(|| os::processors().div_ceil(4))
    }

    fn mark_in_parallel(&self) {
        let work =
            |time: Option<Duration>| Marker::work(&self.marking, self.layout, time.map(|time| Instant::now() + time));
        work(Some(if self.marks_constantly { BREATH } else { SOLO }));
        std::thread::scope(|scope| {
            for _ in (1..self.marking_threads()).take_while(|_| !self.marking.pool.is_idle()) {
                // A helper that cannot start is not missed.
                let _ = std::thread::Builder::new().name("cilica marker".into()).spawn_scoped(scope, || work(None));
            }
            while !self.marking.pool.is_idle() {
                os::leave_processor(self.pausing_processor.load(Relaxed));
                if self.wants_blocks.swap(false, Relaxed) {
                    while self.prepare_blocks() {}
                }
                work(Some(SOLO));
            }
        });
    }

    /// Returns whether any were needed.
    fn prepare_blocks(&self) -> bool {
        let mut state = self.state_without_waiting();
        let blocks = if state.lacks_ready_blocks() { state.old.blocks.take_unready() } else { Vec::new() };
        drop(state);
        blocks.iter().for_each(|block| self.layout.touch_block(block.clone()));
        self.state_without_waiting().old.blocks.add_ready(&blocks);
        !blocks.is_empty()
    }
}
