//! The thread that optimizes in the background.

use std::time::{Duration, Instant};

use super::{State, Tiering};
use crate::runtime::Runtime;
use crate::unloading::is_dead;

/// After this much work, the memory that it freed is worth giving back.
const WORK_BEFORE_TRIM: Duration = Duration::from_millis(4);
/// Unless more work comes this soon.
const WAIT_BEFORE_TRIM: Duration = Duration::from_millis(2);

impl Tiering {
    /// Has it look whether its domain has ended.
    pub(crate) fn wake_worker(&self) {
        let _state = self.lock();
        self.work_arrived.notify_all();
    }

    fn wait_for_work(&self, runtime: &Runtime) {
        let mut state = self.lock();
        while state.queue.is_empty() && !runtime.is_closing() {
            state = match state.improvable.time_to_next() {
                None => self.work_arrived.wait(state).expect("poisoned"),
                Some(pause) if pause.is_zero() => return,
                Some(pause) => self.work_arrived.wait_timeout(state, pause).expect("poisoned").0,
            };
        }
    }

    fn stays_idle(&self) -> bool {
        let wait = self.work_arrived.wait_timeout_while(self.lock(), WAIT_BEFORE_TRIM, |state| state.queue.is_empty());
        wait.expect("poisoned").1.timed_out()
    }
}

impl Runtime {
    pub(super) fn ensure_worker(&'static self, state: &mut State) -> bool {
        if !state.has_worker {
            let worker = std::thread::Builder::new().name("cilica optimizer".to_owned()).stack_size(16 << 20);
            state.has_worker = self.spawn(worker, || self.work()).is_ok();
        }
        state.has_worker
    }

    fn work(&'static self) {
        let mut untrimmed = Duration::ZERO;
        loop {
            self.tiering.wait_for_work(self);
            if self.is_closing() {
                return;
            }
            untrimmed += self.run_next_job();
            self.unload_if_due();
            if untrimmed > WORK_BEFORE_TRIM && self.tiering.stays_idle() {
                // SAFETY: it only gives back memory that is free.
                unsafe { libc::malloc_trim(0) };
                untrimmed = Duration::ZERO;
            }
        }
    }

    /// Returns how long it took.
    fn run_next_job(&'static self) -> Duration {
        let _loaded = self.unloader.unloading.read().expect("poisoned");
        let (job, started) = (self.tiering.lock().queue.pop(), Instant::now());
        let improvement = if job.is_none() { self.tiering.lock().improvable.pop() } else { None };
        // What a dead method needs may be gone already.
        if let Some(job) = job.or(improvement).filter(|job| !is_dead(job.method.lifetime())) {
            self.run(job, self.tiering.uses_profiles);
        }
        if improvement.is_some() {
            self.tiering.lock().improvable.pause_after(started.elapsed());
        }
        started.elapsed()
    }
}
