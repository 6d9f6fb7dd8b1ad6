//! Code for hot methods that wait in a long queue.
//!
//! Their profiles are full by then, and threads that count in the same link table take its cache lines from each
//! other at every call. So they change to baseline code that keeps no profile, and whose calls each thread samples.

use std::sync::atomic::Ordering;

use cilica_types::Method;

use super::Status;
use crate::code::Code;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;

/// A shorter queue is soon done with.
const LONG_QUEUE: usize = 100;
/// The tick at which a profile is taken to be full.
const TICKS_TO_PROFILE: u32 = 3;
/// About a tick's worth of calls. A prime, so that samples do not fall in step with a loop.
const CALLS_PER_SAMPLE: i32 = 997;

impl Runtime {
    /// At a tick of the method's calls.
    pub(super) fn stop_profiling_if_waiting(&'static self, method: Method) -> Option<()> {
        let shared = method.shared_form();
        let mut state = self.tiering.lock();
        let (queue_length, progress) = (state.queue.len(), state.progress(method));
        let is_waiting = matches!(progress.entry, Status::Requested) && progress.call_ticks >= TICKS_TO_PROFILE;
        if !is_waiting || queue_length < LONG_QUEUE || method.lifetime().is_collectible() {
            return None;
        }
        let known = state.waiting_code.get(&shared).copied();
        drop(state);
        let code = known.or_else(|| self.compile_waiting_code(shared))?;
        let (profiling, entry) = (self.existing_baseline(method)?.code.start, &self.record(method).cell.code);
        entry.compare_exchange(profiling, code.start, Ordering::AcqRel, Ordering::Relaxed).ok().map(drop)
    }

    /// It comes from the same slot IR as the method's other baseline code, so the link table serves both.
    fn compile_waiting_code(&'static self, shared: Method) -> Option<&'static Code> {
        let code = self.install_baseline(shared, cilica_jit_baseline::compile_sampled(&*self.shared_body(shared)?));
        self.tiering.lock().waiting_code.insert(shared, code);
        Some(code)
    }
}

impl Mutator {
    /// Whether the thread's own countdown has run out. It starts again.
    pub(super) fn take_call_sample(&mut self) -> bool {
        let is_due = self.context.sample_countdown.load(Ordering::Relaxed) < 0;
        if is_due {
            self.context.sample_countdown.store(CALLS_PER_SAMPLE, Ordering::Relaxed);
        }
        is_due
    }
}
