//! `GC.RegisterForFullGCNotification` and its waits. They watch the heap's figures, so the collector
//! pays nothing for them.

use std::sync::Mutex;
use std::time::Instant;

use cilica_gc::Statistics;
use cilica_vm::{Mutator, RuntimeCall, runtime_calls};

use super::WATCH_INTERVAL;
use crate::time::deadline;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "GC::_RegisterForFullGCNotification" => register,
    "GC::_CancelFullGCNotification" => cancel,
    "GCInterface_WaitForFullGCApproach" => |thread: &mut Mutator, milliseconds: i32| wait(thread, milliseconds, Watch::take_approach),
    "GCInterface_WaitForFullGCComplete" => |thread: &mut Mutator, milliseconds: i32| wait(thread, milliseconds, Watch::take_completion),
};

#[derive(Default)]
struct Notifications(Mutex<Option<Watch>>);

struct Watch {
    /// A full collection approaches when the old generation is within this many percent of its threshold.
    margin: usize,
    /// The count of full collections when an approach was reported whose completion has not been.
    approached_at: Option<u64>,
}

impl Watch {
    fn take_approach(&mut self, statistics: &Statistics) -> bool {
        let old_bytes = statistics.sizes.old + statistics.sizes.large + statistics.sizes.pinned;
        let is_near = old_bytes >= statistics.full_threshold / 100 * (100 - self.margin);
        if is_near {
            self.approached_at.get_or_insert(statistics.history.full_collections);
        }
        is_near
    }

    fn take_completion(&mut self, statistics: &Statistics) -> bool {
        self.approached_at.take_if(|count| statistics.history.full_collections > *count).is_some()
    }
}

fn set_watch(thread: &Mutator, watch: Option<Watch>) -> bool {
    *thread.runtime().extension::<Notifications>().0.lock().expect("poisoned") = watch;
    true
}

/// Small and large objects share one threshold, so the earlier warning is given.
fn register(thread: &Mutator, old_margin: u32, large_margin: u32) -> bool {
    set_watch(thread, Some(Watch { margin: old_margin.max(large_margin) as usize, approached_at: None }))
}

fn cancel(thread: &Mutator) -> bool {
    set_watch(thread, None)
}

/// Returns a `GCNotificationStatus`.
fn wait(thread: &mut Mutator, milliseconds: i32, has_happened: fn(&mut Watch, &Statistics) -> bool) -> i32 {
    const SUCCEEDED: i32 = 0;
    const CANCELED: i32 = 2;
    const TIMED_OUT: i32 = 3;
    const NOT_APPLICABLE: i32 = 4;
    let (runtime, deadline) = (thread.runtime(), deadline(milliseconds));
    let mut if_unregistered = NOT_APPLICABLE;
    thread.blocking(|| {
        loop {
            let statistics = runtime.heap.statistics();
            let watch = &runtime.extension::<Notifications>().0;
            match watch.lock().expect("poisoned").as_mut().map(|watch| has_happened(watch, &statistics)) {
                None => return if_unregistered,
                Some(true) => return SUCCEEDED,
                Some(false) if deadline.is_some_and(|deadline| Instant::now() >= deadline) => return TIMED_OUT,
                Some(false) => if_unregistered = CANCELED,
            }
            std::thread::sleep(WATCH_INTERVAL);
        }
    })
}
