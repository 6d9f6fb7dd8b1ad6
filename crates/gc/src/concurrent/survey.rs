//! Goes through the handles and the finalizable objects in the background, so that no pause has to.
//!
//! The first round marks what the strong handles hold. Once that has been traced, the second lists the *suspects*:
//! entries whose objects are not marked, or are due to move. Marks are only ever added, and an entry that changes is
//! looked at again by the next pause; so the pauses that end marking and evacuate need to see only the suspects.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::Marker;
use crate::heap::{Heap, State};
use crate::layout::Layout;

/// The entries looked at for one taking of the locks.
const SLICE: usize = 1024;

/// What comes next, with how many entries have yet to be seen. The tables only grow at their far ends meanwhile.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Survey {
    Roots(usize),
    Handles(usize),
    Finalizable(usize),
    /// After marking, and before anything moves or is swept.
    WeakReferences,
    #[default]
    Done,
}

pub(crate) fn is_suspect(layout: &Layout, value: usize) -> bool {
    layout.is_old(value) && (!layout.mark_bits.get(value) || layout.block_marks(value).batch.load(Relaxed) != 0)
}

impl Heap {
    pub(super) fn begin_survey(&self, state: &mut State) {
        self.set_watching(true);
        state.cycle.survey = Survey::Roots(self.handles().capacity());
        self.marking.is_surveyed.store(false, Relaxed);
    }

    /// In a pause.
    pub(super) fn set_watching(&self, is_on: bool) {
        self.marking.watches_handles.store(is_on, Relaxed);
        self.handles().set_watching(is_on);
        self.finalization().set_watching(is_on);
    }

    /// Does at least a slice, unless the markers have work that should come first.
    pub(super) fn survey_until(&self, state: &mut State, deadline: Instant) {
        while state.cycle.survey != Survey::Done && self.marking.pool.is_idle() {
            self.survey_some(state);
            if Instant::now() >= deadline {
                return;
            }
        }
    }

    pub(super) fn survey_some(&self, state: &mut State) {
        let slice = |rest: usize| rest.saturating_sub(if self.marks_constantly { SLICE / 8 } else { SLICE })..rest;
        state.cycle.survey = match state.cycle.survey {
            Survey::Roots(0) => Survey::Handles(self.handles().capacity()),
            Survey::Roots(rest) => {
                let mut marker = Marker::new(&self.marking, self.layout, None);
                self.handles().shade_roots(slice(rest), &mut marker);
                marker.finish();
                Survey::Roots(slice(rest).start)
            }
            Survey::Handles(0) => Survey::Finalizable(self.finalization().old_count()),
            Survey::Handles(rest) => {
                self.handles().find_suspects(slice(rest), &self.layout);
                Survey::Handles(slice(rest).start)
            }
            Survey::WeakReferences => {
                let is_done = self.finalization().judge_weak_suspects(SLICE / 2, &self.layout, &mut self.handles());
                if is_done { Survey::Done } else { Survey::WeakReferences }
            }
            Survey::Finalizable(0) | Survey::Done => Survey::Done,
            Survey::Finalizable(rest) => {
                self.finalization().find_suspects(slice(rest), &self.layout);
                Survey::Finalizable(slice(rest).start)
            }
        };
        self.marking.is_surveyed.store(state.cycle.survey == Survey::Done, Relaxed);
    }
}
