//! One collection, from the roots to the new sizes.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::barrier::UNTYPED;
use crate::blocks::BLOCK_SIZE;
use crate::concurrent::{Phase, StackRoots, Step};
use crate::destination::{Destination, Findings};
use crate::handles::HandleKind;
use crate::header::PINNED;
use crate::heap::{Heap, State};
use crate::object::{Object, Slot};
use crate::os;
use crate::policy::NurseryReport;
use crate::roots::Roots;
use crate::statistics::{CollectionRecord, SpaceSizes};
use crate::trace::{Liveness, Tracer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CollectionKind {
    /// Generations 0 and 1.
    Nursery,
    /// A nursery collection that starts a concurrent cycle, unless one is running. In a record, the one that ended its marking.
    Concurrent,
    Full,
    /// A full collection that empties every block that is worth it, and gives back all free memory.
    Compacting,
}

impl CollectionKind {
    /// Whether the whole heap is traced in the pause.
    pub fn is_blocking(self) -> bool {
        self >= Self::Full
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// The finalizer thread has work.
    pub finalizers_pending: bool,
    /// Old objects have been found dead, and their weak handles cleared.
    pub has_judged_old: bool,
    /// True at most once: a thread should now be started for [`Heap::work_in_background`].
    pub wants_background_thread: bool,
}

struct Survival {
    copied_bytes: usize,
    aged_bytes: usize,
    roots: usize,
    stack_roots: StackRoots,
}

impl Heap {
    /// `report_roots` runs first, before anything moves, with none of the heap's locks held.
    ///
    /// # Safety
    /// No other thread touches an object, a handle's value or a context until this returns, and every
    /// reference that will be used afterwards is in the heap, in a handle, or reported.
    pub unsafe fn collect(&self, kind: CollectionKind, report_roots: impl FnOnce(&mut Roots)) -> Outcome {
        let started = Instant::now();
        let mut roots = Roots::new(self.layout);
        // With the world stopped, nothing but the survey gives idle markers new work.
        let marking = &self.marking;
        let is_closing = marking.is_open.load(Relaxed) && marking.is_surveyed.load(Relaxed) && marking.pool.is_idle();
        roots.judges_old = kind.is_blocking() || is_closing;
        report_roots(&mut roots);
        self.run_collection(kind, roots, started)
    }

    /// Has the next blocking collection move large objects too. For a moment they then take twice their memory.
    pub fn pack_large_objects_once(&self) {
        let mut state = self.state();
        state.old.large.is_to_be_packed = state.old.used_bytes() + state.old.large.used_bytes < state.policy.limit;
    }

    fn run_collection(&self, kind: CollectionKind, roots: Roots, started: Instant) -> Outcome {
        let state = &mut *self.state();
        self.gather_finalizable();
        let allocating_threads = state.retire_buffers();
        let (verifying, poisoning) = (self.verifying, self.poisoning);
        if verifying || poisoning {
            expect_sound("before", self.verify_roots(state, &roots));
        }
        if verifying {
            expect_sound("before", self.verify_state(state));
        }

        let before = state.sizes();
        let mut step = if roots.judges_old { Step::Close } else { Step::Continue };
        if kind.is_blocking() {
            self.abandon_cycle(state);
            state.idleness.note_start();
        } else if kind == CollectionKind::Concurrent && state.cycle.phase == Phase::Resting {
            self.begin_cycle(state);
            step = Step::Open;
        }
        let survival = match kind.is_blocking() {
            false => self.trace::<false>(state, kind, roots),
            true => self.trace::<true>(state, kind, roots),
        };
        let copying_time = started.elapsed();
        let promoted = state.old.small_bytes.saturating_sub(before.old + before.pinned);
        let kind = match kind.is_blocking() {
            true => kind,
            false if self.advance_cycle(state, &survival.stack_roots, step) => CollectionKind::Concurrent,
            false => CollectionKind::Nursery,
        };
        if kind.is_blocking() {
            state.old.sweep(poisoning);
        }
        if kind == CollectionKind::Compacting {
            // What was promoted meanwhile may take more than was gained.
            state.can_compact_further &= state.sizes().fragmentation < before.fragmentation
                || state.old.blocks.used_bytes() < before.old + before.pinned + before.fragmentation;
        }
        self.sweep_ahead(state, promoted);
        (state.direct_bytes, state.allocating_threads) = (0, allocating_threads);
        let report = NurseryReport {
            allocated: mem::take(&mut state.eden_bytes) + mem::take(&mut state.logged_bytes),
            copied: survival.copied_bytes,
            aged: before.survivors,
            aged_copied: survival.aged_bytes,
            roots: if kind.is_blocking() { 0 } else { survival.roots },
            time: if kind.is_blocking() { Duration::ZERO } else { copying_time },
            allocating_threads,
            since_last_collection: started.saturating_duration_since(state.last_collection_end),
        };
        state.resize(kind, &report, &before);
        if verifying {
            expect_sound("after", self.verify_state(state));
        }

        let (after, pending_finalizers, ended) = (state.sizes(), self.pending_finalizers(), Instant::now());
        state.history.add(CollectionRecord {
            index: state.history.collections + 1,
            kind,
            before,
            after,
            survived_bytes: if kind == CollectionKind::Nursery { survival.copied_bytes } else { after.total() },
            pinned_objects: survival.stack_roots.pinned.len(),
            pending_finalizers,
            pause: ended - started,
            period: ended - mem::replace(&mut state.last_collection_end, ended),
        });
        state.is_promoting =
            !kind.is_blocking() && after.old > before.old + BLOCK_SIZE && !state.idleness.is_collecting();
        self.wants_blocks.store(state.lacks_ready_blocks(), Relaxed);
        let has_background_work = step == Step::Open
            || state.lacks_ready_blocks()
            || self.marks_constantly
            || (kind.is_blocking() || !state.idleness.is_watching)
                && state.is_worth_shrinking()
                && state.policy.collects_unasked();
        self.pausing_processor.store(os::current_processor(), Relaxed);
        if has_background_work && state.idleness.is_asleep {
            self.background_has_work.notify_one();
        }
        Outcome {
            finalizers_pending: pending_finalizers != 0,
            has_judged_old: kind != CollectionKind::Nursery,
            wants_background_thread: has_background_work && !mem::replace(&mut state.has_asked_for_thread, true),
        }
    }

    fn trace<const FULL: bool>(&self, state: &mut State, kind: CollectionKind, mut roots: Roots) -> Survival {
        let (mut finalization, mut handles) = (self.finalization(), self.handles());
        if FULL {
            handles.condemn_all();
        }
        handles.report_roots(&mut roots);
        state.mutators.iter().for_each(|mutator| roots.pin(mutator.unfinished.load(Relaxed)));
        // These two need the objects where they are, and the bits that marking is about to clear.
        let (pinned, interiors) = roots.resolve(state, FULL || state.cycle.watches_stores());
        let root_count = roots.references.len() + pinned.len() + interiors.len();
        let mut slots = self.take_log(state, FULL);
        slots.append(&mut roots.references);
        if FULL {
            self.begin_marking(state, kind);
            // SAFETY: the list does not change during a collection, and its objects never move.
            slots.extend(state.immortals.iter().map(|object| unsafe { Slot::at(std::ptr::from_ref(object) as usize) }));
        }

        let affordable_helpers = state.policy.affordable_helpers(state.old.used_bytes());
        let survivors = state.young.empty_survivor_area(state.policy.survivor_capacity(state.eden_bytes));
        let mut destination = Destination {
            layout: self.layout,
            eden_end: state.young.eden().end,
            watches_stores: state.cycle.watches_stores(),
            old: &mut state.old,
            unclaimed: survivors.room.clone(),
            survivors,
            findings: Findings { stores: mem::take(&mut state.cycle.stores), ..Findings::default() },
        };
        let mut tracer = Tracer::<FULL, _>::new(&mut destination, mem::take(&mut state.work));
        pinned.iter().for_each(|&object| tracer.pin(object));
        for interior in &interiors {
            interior.slot.set(tracer.keep(interior.object).reference() + interior.offset);
        }
        let mut work = tracer.finish();
        let helpers = || (self.copying_threads() - 1).min(affordable_helpers);
        let was_parallel =
            state.helpers.trace::<FULL>(&mut destination, &mut work, &slots, self.marks_constantly, helpers);
        state.history.parallel_collections += u64::from(was_parallel);

        let mut tracer = Tracer::<FULL, _>::new(&mut destination, work);
        finalization.trace_queues(&mut tracer);
        handles.trace_dependents(&mut tracer);
        handles.clear_dead(HandleKind::Weak, &tracer);
        finalization.queue_dead(&mut tracer, &mut handles);
        handles.trace_dependents(&mut tracer);
        handles.clear_dead_for_good(&tracer);
        handles.end_collection(&self.layout);
        if FULL {
            handles.shrink();
        }

        let work = tracer.finish();
        let Destination { survivors, findings: Findings { log, stores, copied_bytes, aged_bytes }, .. } = destination;
        (state.log, state.cycle.stores) = (log, stores);
        // Their capacity is kept only until the next full collection.
        if !FULL {
            state.work = work;
        }
        let islands = &pinned[..pinned.partition_point(|object| self.layout.is_young(object.reference()))];
        islands.iter().for_each(|object| object.header_word().set(object.header_word().get() & !PINNED));
        let islands = islands.iter().map(|object| object.extent()).collect();
        state.young.reset(survivors, islands, self.poisoning);
        Survival { copied_bytes, aged_bytes, roots: root_count, stack_roots: StackRoots { pinned, interiors } }
    }

    /// Leaves the markers their processors.
    fn copying_threads(&self) -> usize {
        const MOST: usize = 32;
        let marking = if self.marking.pool.is_idle() { 0 } else { self.marking_threads() };
        self.threads.unwrap_or_else(|| os::processors().saturating_sub(marking).clamp(1, MOST))
    }

    /// Empties the log. Returns the slots to trace from, which a full collection finds by itself.
    fn take_log(&self, state: &mut State, is_full: bool) -> Vec<Slot> {
        let mut around: Option<Object> = None;
        let entries = mem::take(&mut state.log).into_iter().filter_map(|entry| {
            let address = entry & !UNTYPED;
            self.layout.log_bits.clear(address);
            let mut is_reference = || {
                around = around.filter(|object| object.spans(address)).or_else(|| state.old.find(address));
                around.is_some_and(|object| object.has_reference_at(address))
            };
            // SAFETY: a logged slot is a word of an old object, and only a full collection frees those.
            (!is_full && (entry & UNTYPED == 0 || is_reference())).then(|| unsafe { Slot::at(address) })
        });
        entries.collect()
    }

    fn begin_marking(&self, state: &mut State, kind: CollectionKind) {
        // Under stress all blocks are evacuated, so that stale references to old objects show too.
        let (occupancy, budget) = match self.stressed {
            true => (BLOCK_SIZE, usize::MAX),
            false => state.policy.evacuation(kind, state.old.small_bytes, state.old.used_bytes()),
        };
        let room = state.old.spare_room().unwrap_or(0) / 2;
        let takes_all = state.old.blocks.begin_marking(occupancy, budget.min(room));
        // Another thread's full collection may come between two compacting ones, and says nothing of them.
        if kind == CollectionKind::Compacting {
            state.can_compact_further = !takes_all;
        }
        state.old.large.begin_marking();
    }
}

impl State {
    /// Takes back the threads' allocation buffers and logs. Returns how many threads had been allocating.
    pub(crate) fn retire_buffers(&mut self) -> usize {
        let mutators = mem::take(&mut self.mutators);
        let allocating = mutators.iter().filter(|mutator| mutator.buffer_end.load(Relaxed) != 0).count();
        for mutator in &mutators {
            mutator.replace_buffer(self, 0..0);
            mutator.drain_log(self);
        }
        self.mutators = mutators;
        allocating
    }

    /// Sets the budgets for the next collections, and gives back the memory that they will not need.
    fn resize(&mut self, kind: CollectionKind, report: &NurseryReport, before: &SpaceSizes) {
        let alive = self.old.object_bytes();
        self.policy.after_nursery(report, alive);
        self.young.expect(self.policy.nursery_size);
        let keeps_nothing = kind == CollectionKind::Compacting || self.idleness.is_collecting();
        if keeps_nothing {
            self.young.trim(0, 0);
        } else if self.stress.is_none() {
            let nursery = self.policy.kept_nursery_size(alive);
            self.young.trim(nursery + nursery / 8, self.policy.survivor_capacity(nursery));
        }
        if kind.is_blocking() {
            self.pressure = 0;
            self.policy.after_cycle(alive, 0, self.old.small_bytes + self.old.large.take_tally().traced_bytes);
            self.plan_trimming(before, keeps_nothing);
            while !self.old.trim_some() {}
            self.note_end_of_old_collection();
        } else {
            // What was kept for large objects is of no use if small ones fill the old generation instead.
            self.old.large.give_back(self.old.small_bytes.saturating_sub(before.old + before.pinned));
        }
    }

    /// What will be filled before the next full collection is kept, shared as the garbage just found was.
    pub(crate) fn plan_trimming(&mut self, before: &SpaceSizes, keeps_nothing: bool) {
        let kept = if keeps_nothing { 0 } else { self.policy.full_threshold.saturating_sub(self.old.object_bytes()) };
        let large_garbage = before.large.saturating_sub(self.old.large.used_bytes);
        let small_garbage = (before.old + before.pinned).saturating_sub(self.old.small_bytes);
        let kept_large = kept / 64 * (64 * large_garbage / (large_garbage + small_garbage).max(1));
        let ready = if keeps_nothing { 0 } else { self.policy.ready_bytes(self.old.used_bytes()) };
        if self.idleness.is_collecting() {
            self.old.blocks.give_up_huge_pages();
            self.old.large.give_up_huge_pages();
        }
        self.old.begin_trimming((kept - kept_large).max(ready), kept_large);
    }
}

fn expect_sound(when: &str, result: Result<(), String>) {
    if let Err(fault) = result {
        panic!("the heap is damaged {when} a collection: {fault}");
    }
}
