//! Samples every thread's stack, without stopping the world.
//!
//! A thread in managed code is asked to walk its own stack at its next poll. One that is in native code or waiting is
//! kept from returning while the sampler's thread walks it.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use cilica_events::{Occurrence, SessionId, bytes, kinds};

use crate::runtime::Runtime;
use crate::settings::dotnet_variable;
use crate::threads::mutator::Mutator;

/// Where a thread was, as a sample's payload has it.
#[derive(Clone, Copy)]
pub(crate) enum Whereabouts {
    Outside = 1,
    InManagedCode = 2,
}

#[derive(Default)]
pub(super) struct Sampler(Mutex<State>);

#[derive(Default)]
struct State {
    sessions: Vec<SessionId>,
    has_thread: bool,
}

impl Runtime {
    fn sampler(&self) -> MutexGuard<'_, State> {
        self.tracing.sampler.0.lock().expect("poisoned")
    }

    pub fn sampling_interval(&self) -> Duration {
        let milliseconds = dotnet_variable("EventPipeThreadSamplingRate").and_then(|text| text.parse().ok());
        Duration::from_millis(milliseconds.unwrap_or(1).clamp(1, 1000))
    }

    pub(super) fn start_sampling(&'static self, session: SessionId) {
        let mut sampler = self.sampler();
        sampler.sessions.push(session);
        if !sampler.has_thread {
            let builder = std::thread::Builder::new().name("cilica sampler".into());
            sampler.has_thread = self.spawn(builder, || self.keep_sampling()).is_ok();
        }
    }

    pub(super) fn stop_sampling(&self, session: SessionId) {
        self.sampler().sessions.retain(|&other| other != session);
    }

    fn keep_sampling(&self) {
        let (interval, mut due) = (self.sampling_interval(), Instant::now());
        let goes_on = |mut sampler: MutexGuard<'_, State>| {
            sampler.has_thread = !sampler.sessions.is_empty() && !self.is_closing();
            sampler.has_thread
        };
        while goes_on(self.sampler()) {
            self.threads.ask_for_samples(|thread| thread.give_sample(Whereabouts::Outside));
            let now = Instant::now();
            due = (due + interval).max(now + interval / 2);
            std::thread::sleep(due - now);
        }
    }
}

impl Mutator {
    #[cold]
    pub(crate) fn give_sample(&self, whereabouts: Whereabouts) {
        let stack = self.runtime().stack_addresses(self.activations().map(|activation| activation.method));
        if !stack.is_empty() {
            let (thread, payload) = (self.os_thread_id, bytes![whereabouts as u32]);
            self.runtime()
                .events
                .write(kinds::THREAD_SAMPLE, Occurrence { thread, stack, payload, ..Occurrence::default() });
        }
    }
}
