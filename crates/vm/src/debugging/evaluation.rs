//! Managed code that runs for the debugger: it meets no stop point or hold, and is aborted when its time is up.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use cilica_abi::stops::Arming;

use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::threads::registry::ABORT;

pub(super) struct Evaluation {
    /// The address of its `Mutator`.
    pub thread: usize,
    /// Frames above this address are the program's own.
    floor: usize,
    deadline: Instant,
    is_aborted: bool,
}

impl Runtime {
    /// Not in managed mode.
    pub fn abort_late_evaluations(&self) {
        let now = Instant::now();
        if self.debugging.threads().evaluations.iter().all(|evaluation| evaluation.deadline > now) {
            return;
        }
        let _alive = self.threads.lock();
        for evaluation in self.debugging.threads().evaluations.iter_mut().filter(|it| it.deadline <= now) {
            // SAFETY: an evaluation is listed only while its thread is inside it.
            let thread = unsafe { &*(evaluation.thread as *const Mutator) };
            evaluation.is_aborted = true;
            thread.context.poll.fetch_or(ABORT, Ordering::SeqCst);
            (self.bindings.wake)(thread);
        }
    }
}

impl Mutator {
    /// Also says whether the time ran out. Evaluations do not nest.
    pub fn evaluate_for_debugger<R>(&mut self, limit: Duration, work: impl FnOnce(&mut Self) -> R) -> (R, bool) {
        let (debugging, thread) = (&self.runtime().debugging, std::ptr::from_ref(self) as usize);
        let floor = self.stack_limit + self.stack_left();
        let mut threads = debugging.threads();
        threads.evaluations.push(Evaluation { thread, floor, deadline: Instant::now() + limit, is_aborted: false });
        self.arm(&Arming::default());
        drop(threads);
        let keeps_trace = self.keep_next_trace.take();

        let result = work(self);

        self.keep_next_trace.set(keeps_trace);
        let mut threads = debugging.threads();
        let was_aborted = threads.evaluations.extract_if(.., |it| it.thread == thread).any(|it| it.is_aborted);
        if was_aborted {
            self.reset_abort();
        }
        self.arm(&threads.arming);
        (result, was_aborted)
    }

    /// Where on the stack the evaluation starts that this thread must abort.
    pub(crate) fn floor_of_late_evaluation(&self) -> Option<usize> {
        let (threads, thread) = (self.runtime().debugging.threads(), std::ptr::from_ref(self) as usize);
        threads.evaluations.iter().find(|it| it.thread == thread && it.is_aborted).map(|it| it.floor)
    }
}
