//! Stopping the world for a collection, and the collector's own thread.

use cilica_gc::{CollectionKind, Roots};

use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;

/// The collector's thread runs no managed code, so it takes no id from the program's threads.
const BACKGROUND_ID: u32 = i32::MAX as u32;

impl Mutator {
    pub fn collect(&mut self, kind: CollectionKind) {
        self.collect_if(|_| Some(kind));
    }

    pub(super) fn collect_if(&mut self, decide: impl FnOnce(&Self) -> Option<CollectionKind>) {
        let runtime = self.runtime();
        let own = std::ptr::from_ref(self);
        let outcome = self.with_world_stopped(|threads| {
            let own = threads.iter().find(|&&thread| std::ptr::eq(thread, own))?;
            let kind = decide(own)?;
            // SAFETY: every thread is stopped until the outer closure returns.
            let report_roots = |roots: &mut Roots| unsafe {
                if roots.judges_old() {
                    runtime.before_full_collection();
                }
                threads.iter().for_each(|thread| thread.report_roots(roots));
            };
            let mut outcome = None;
            // SAFETY: as above.
            let mut collect = || outcome = Some(unsafe { runtime.heap.collect(kind, report_roots) });
            if kind.is_blocking() {
                (runtime.bindings.around_full_collection)(own, &mut collect)
            } else {
                collect()
            }
            outcome
        });
        let Some(outcome) = outcome else { return };
        if outcome.has_judged_old {
            runtime.after_full_collection();
        }
        if outcome.finalizers_pending {
            (runtime.bindings.start_finalizers)(self);
        }
        if outcome.wants_background_thread {
            // Without the thread, the pauses do its work.
            let _ =
                std::thread::Builder::new().name("cilica collector".into()).spawn(|| runtime.collect_in_background());
        }
    }
}

impl Runtime {
    /// The thread is attached only for its own pauses, so that the others need not stop it.
    fn collect_in_background(&'static self) {
        loop {
            let kind = self.heap.work_in_background();
            let is_allowed = || !self.heap.are_collections_postponed();
            let pause = |thread: &mut Mutator| thread.collect_if(|_| is_allowed().then_some(kind));
            if !is_allowed() || self.attach(BACKGROUND_ID, pause).is_err() {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        }
    }
}
