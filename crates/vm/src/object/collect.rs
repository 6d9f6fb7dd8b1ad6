//! Stopping the world for a collection, and the collector's own thread.

use cilica_gc::{CollectionKind, Roots};

use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::tracing::CollectionEvents;

impl Mutator {
    pub fn collect(&mut self, kind: CollectionKind) {
        self.collect_if(true, |_| Some(kind));
    }

    pub(super) fn collect_if(&mut self, is_induced: bool, decide: impl FnOnce(&Self) -> Option<CollectionKind>) {
        let runtime = self.runtime();
        let own = std::ptr::from_ref(self);
        let mut events = CollectionEvents::begin(self, is_induced);
        let collect = |threads: &[&Mutator], events: &mut Option<CollectionEvents>| {
            let own = threads.iter().find(|&&thread| std::ptr::eq(thread, own))?;
            let kind = decide(own)?;
            // SAFETY: every thread is stopped until the outer closure returns.
            let mut report_roots = |roots: &mut Roots| unsafe {
                events.iter_mut().for_each(|events| events.collection_starts(roots.judges_old()));
                if roots.judges_old() {
                    runtime.before_full_collection();
                }
                threads.iter().for_each(|thread| thread.report_roots(roots));
                runtime.debugging.report_roots(roots);
            };
            let mut outcome = None;
            // SAFETY: as above.
            let mut collect = || outcome = Some(unsafe { runtime.heap.collect(kind, &mut report_roots) });
            if kind.is_blocking() {
                (runtime.bindings.around_full_collection)(own, &mut collect)
            } else {
                collect()
            }
            events.iter().for_each(CollectionEvents::collection_has_ended);
            outcome
        };
        let outcome = self.with_world_stopped(|threads| {
            events.iter().for_each(CollectionEvents::world_has_stopped);
            let outcome = collect(threads, &mut events);
            events.iter().for_each(CollectionEvents::world_restarts);
            outcome
        });
        drop(events);
        let Some(outcome) = outcome else { return };
        if let Some((listener, record)) =
            runtime.log.listener.get().and_then(|it| Some((it, runtime.heap.statistics().history.last?)))
        {
            let (pause, after) = (record.pause, record.after);
            let heap_bytes = after.eden + after.survivors + after.old + after.large + after.pinned;
            let _ = listener.send(crate::Event::Collection { is_full: outcome.has_judged_old, pause, heap_bytes });
        }
        runtime.note_growth();
        if outcome.has_judged_old {
            runtime.after_full_collection();
        }
        if outcome.finalizers_pending {
            (runtime.bindings.start_finalizers)(self);
        }
        if outcome.wants_background_thread {
            // Without the thread, the pauses do its work.
            let _ = runtime
                .spawn(std::thread::Builder::new().name("cilica collector".into()), || runtime.collect_in_background());
        }
    }
}

impl Runtime {
    /// The thread is attached only for its own pauses, so that the others need not stop it.
    fn collect_in_background(&'static self) {
        while let Some(kind) = self.heap.work_in_background() {
            let is_allowed = || !self.heap.are_collections_postponed();
            let pause = |thread: &mut Mutator| thread.collect_if(false, |_| is_allowed().then_some(kind));
            if !is_allowed() || self.attach(crate::threads::UNMANAGED_ID, pause).is_err() {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        }
    }
}
