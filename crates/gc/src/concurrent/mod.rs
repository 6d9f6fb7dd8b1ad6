//! Collecting the old generation while the program runs. A cycle goes through the [`Phase`]s in order, and its only
//! pauses are nursery collections that do a bounded piece of work for it.
//!
//! While stores are *watched*, the barrier reports every old reference stored into an old object, nursery collections
//! report those in roots and in young objects, and new old objects count as marked. So if a pause can mark all that
//! has been reported, nothing reachable is unmarked.

mod background;
mod evacuation;
mod marker;
mod pool;
mod survey;

/// What `pool` is made of, which the models in `tests/models.rs` replace.
mod sync {
    pub(super) use std::sync::atomic::{AtomicBool, AtomicUsize};
    pub(super) use std::sync::{Condvar, Mutex, MutexGuard};
}

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub(crate) use background::Idleness;
pub(crate) use marker::{Marker, Marking};
pub(crate) use pool::Pool;
use survey::Survey;
pub(crate) use survey::is_suspect;

use crate::barrier::TAGS;
use crate::blocks::Blocks;
use crate::handles::HandleKind;
use crate::heap::{Heap, State};
use crate::object::Object;
use crate::roots::{Interior, Roots};
use crate::statistics::SpaceSizes;
use crate::trace::Liveness;

/// The longest that a pause tries to end marking. What it cannot do goes back to the background.
const CLOSING_TIME: Duration = Duration::from_micros(300);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Resting,
    Marking,
    Evacuating,
    Sweeping,
    /// Giving back the memory that the next cycle will not fill.
    Trimming,
}

#[derive(Default)]
pub(crate) struct Cycle {
    pub phase: Phase,
    /// Slots that have come to hold old references, as log entries, which no marker has seen yet.
    pub stores: Vec<usize>,
    survey: Survey,
    /// When it started.
    before: SpaceSizes,
    /// The bytes of objects in blocks that it found alive, and that were made while it marked.
    marked: (usize, usize),
}

impl Cycle {
    pub fn watches_stores(&self) -> bool {
        matches!(self.phase, Phase::Marking | Phase::Evacuating)
    }
}

/// The roots that are not plain references, resolved.
pub(crate) struct StackRoots {
    pub pinned: Vec<Object>,
    pub interiors: Vec<Interior>,
}

impl Heap {
    /// Before the nursery collection of the cycle's first pause.
    pub(crate) fn begin_cycle(&self, state: &mut State) {
        state.cycle = Cycle { phase: Phase::Marking, before: state.sizes(), ..Cycle::default() };
        state.idleness.note_start();
        let budget = state.policy.evacuation_steps(
            state.old.blocks.used_bytes(),
            state.old.small_bytes,
            self.stressed || self.marks_constantly,
        );
        self.marking.batches.set(state.old.blocks.choose_batches(budget));
        self.marking.is_open.store(true, Relaxed);
        self.marking.marked_bytes.store(0, Relaxed);
        state.old.begin_concurrent_marking();
        self.begin_survey(state);
        self.update_barriers(state);
    }

    fn update_barriers(&self, state: &State) {
        state
            .mutators
            .iter()
            .for_each(|mutator| mutator.context().watched_size.store(self.watched_size(state), Relaxed));
    }

    pub(crate) fn watched_size(&self, state: &State) -> usize {
        if state.cycle.watches_stores() { self.layout.size } else { self.layout.young_size }
    }

    /// Does the cycle's share of a pause, after the nursery collection. Returns whether marking has ended.
    pub(crate) fn advance_cycle(&self, state: &mut State, roots: &StackRoots, step: Step) -> bool {
        let stores = mem::take(&mut state.cycle.stores);
        let mut has_closed = false;
        if state.cycle.watches_stores() {
            let time = if step == Step::Close { CLOSING_TIME } else { Duration::ZERO };
            let mut marker = Marker::new(&self.marking, self.layout, Some(Instant::now() + time));
            marker.note_stores(&stores);
            if step == Step::Open {
                state.immortals.iter().for_each(|&object| _ = marker.keep(object));
            }
            if step != Step::Continue {
                let interiors = roots.interiors.iter().map(|interior| &interior.object);
                roots.pinned.iter().chain(interiors).for_each(|&object| _ = marker.keep(object));
            }
            has_closed = step == Step::Close && self.try_to_close(state, &mut marker);
            marker.finish();
        }
        if has_closed {
            self.end_marking(state);
            self.survey_some(state);
        } else if state.cycle.phase == Phase::Evacuating && state.cycle.survey == Survey::Done {
            self.evacuate_batch(state, &stores, roots);
        }
        if state.cycle.phase == Phase::Evacuating
            && state.cycle.survey == Survey::Done
            && !self.marking.batches.has_any()
        {
            self.begin_sweeping(state);
        }
        self.assist(state);
        has_closed
    }

    /// Every step here may be repeated by a later attempt, so running out of time loses nothing.
    fn try_to_close(&self, state: &mut State, marker: &mut Marker<'_>) -> bool {
        let (mut finalization, mut handles) = (self.finalization(), self.handles());
        let mut held = Roots::new(self.layout);
        handles.condemn_suspects();
        handles.report_roots(&mut held);
        held.references.iter().for_each(|slot| marker.shade(slot.get()));
        held.resolve(state, true).0.into_iter().for_each(|object| _ = marker.keep(object));
        let mut attempt = || {
            finalization.trace_queues(marker);
            marker.settle(&handles)?;
            handles.clear_dead(HandleKind::Weak, marker);
            handles.clear_weak_suspects(&self.layout);
            finalization.queue_dead(marker, &mut handles);
            marker.settle(&handles)?;
            handles.clear_dead_for_good(marker);
            Some(())
        };
        let has_closed = attempt().is_some();
        handles.end_collection(&self.layout);
        if has_closed && state.idleness.is_collecting() {
            handles.shrink();
        }
        has_closed
    }

    fn end_marking(&self, state: &mut State) {
        self.marking.is_open.store(false, Relaxed);
        (state.cycle.phase, state.cycle.survey) = (Phase::Evacuating, Survey::WeakReferences);
        let (before, marked) = (state.cycle.before, self.marking.marked_bytes.load(Relaxed));
        state.old.small_bytes = state.old.small_bytes - (before.old + before.pinned) + marked;
        state.cycle.marked = (marked, state.old.small_bytes - marked);
        state.old.end_concurrent_marking();
        state.pressure = 0;
        self.drop_dead_from_log(state);
    }

    fn drop_dead_from_log(&self, state: &mut State) {
        let mut around: Option<Object> = None;
        state.log.retain(|&entry| {
            let address = entry & !TAGS;
            let holds_slot = |object: &Object| object.extent().contains(&address);
            around = around.filter(holds_slot).or_else(|| state.old.find(address).filter(holds_slot));
            let is_alive = around.is_some_and(|object| self.layout.mark_bits.get(object.reference()));
            if !is_alive {
                self.layout.log_bits.clear(address);
            }
            is_alive
        });
    }

    fn begin_sweeping(&self, state: &mut State) {
        state.cycle.phase = Phase::Sweeping;
        state.cycle.stores.clear();
        state.old.begin_sweeping();
        self.set_watching(false);
        self.update_barriers(state);
    }

    /// Some tens of microseconds of sweeping or trimming, which need the lock but no pause.
    fn tidy(&self, state: &mut State) {
        match state.cycle.phase {
            Phase::Sweeping if state.old.sweep_some(self.poisoning) => {
                let (marked, grown) = state.cycle.marked;
                let large = state.old.large.take_tally();
                state.policy.after_cycle(
                    marked + large.old_bytes,
                    grown + large.new_bytes,
                    marked + large.traced_bytes,
                );
                let before = state.cycle.before;
                state.plan_trimming(&before, state.idleness.is_collecting());
                state.cycle.phase = Phase::Trimming;
            }
            Phase::Trimming if state.old.trim_some() => {
                state.cycle.phase = Phase::Resting;
                state.note_end_of_old_collection();
            }
            _ => {}
        }
    }

    /// Promotion should fill what has been found dead before it takes new memory, even if the background lags.
    pub(crate) fn sweep_ahead(&self, state: &mut State, promoted: usize) {
        for _ in 0..(8 * promoted).div_ceil(Blocks::SWEPT_AT_ONCE) {
            if state.cycle.phase == Phase::Sweeping && state.old.blocks.ready_bytes() < 2 * promoted {
                self.tidy(state);
            }
        }
    }

    /// Lends some of the pause to a cycle that allocation is outrunning.
    fn assist(&self, state: &mut State) {
        let time = if self.stressed {
            Some(Duration::from_micros(20))
        } else {
            state.policy.assistance(state.old.object_bytes(), state.cycle.marked.0)
        };
        let Some(deadline) = time.map(|time| Instant::now() + time) else { return };
        if state.cycle.phase == Phase::Marking {
            Marker::work(&self.marking, self.layout, Some(deadline));
        }
        self.survey_until(state, deadline);
        while matches!(state.cycle.phase, Phase::Sweeping | Phase::Trimming) && Instant::now() < deadline {
            self.tidy(state);
        }
    }

    /// Makes way for a blocking collection.
    pub(crate) fn abandon_cycle(&self, state: &mut State) {
        if state.cycle.phase == Phase::Marking {
            self.marking.pool.cancel();
            self.marking.is_open.store(false, Relaxed);
            state.old.abandon_concurrent_marking();
            self.set_watching(false);
        }
        self.abandon_evacuation(state);
        if state.cycle.phase == Phase::Evacuating {
            while state.cycle.survey != Survey::Done {
                self.survey_some(state);
            }
            self.begin_sweeping(state);
        }
        // What has been found dead may refer to what is gone, so no stray pointer may find it again.
        while state.cycle.phase == Phase::Sweeping {
            self.tidy(state);
        }
        state.cycle = Cycle::default();
        self.update_barriers(state);
    }
}

/// What a pause does for marking.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Open,
    Continue,
    /// The markers were idle when the world stopped, so the pause tries to end marking.
    Close,
}

impl Marker<'_> {
    /// Marks all that is known to be reachable. `None` if time ran out.
    fn settle(&mut self, handles: &crate::handles::HandleTable) -> Option<()> {
        self.drain();
        handles.trace_dependents(self);
        self.is_done().then_some(())
    }
}
