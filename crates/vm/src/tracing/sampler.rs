//! Samples every thread's stack, without stopping the world.
//!
//! A thread in managed code is asked to walk its own stack at its next poll. One that is in native code or waiting is
//! kept from returning while the sampler's thread walks it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::runtime::Runtime;
use crate::settings::dotnet_variable;
use crate::stack::Activation;
use crate::threads::mutator::Mutator;

pub struct Sample<'stack> {
    pub os_thread_id: u32,
    /// Otherwise the thread was in native code, or waiting.
    pub is_in_managed_code: bool,
    /// Innermost first, with inlined methods. Its methods may be unloaded once the sink has returned.
    pub stack: &'stack [Activation],
}

type Sink = Arc<dyn Fn(&Sample<'_>) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Sampler(Mutex<State>);

#[derive(Default)]
struct State {
    sinks: Vec<Sink>,
    has_thread: bool,
}

/// Samples are taken until this is dropped.
pub struct Sampling(&'static Sampler, Sink);

impl Drop for Sampling {
    fn drop(&mut self) {
        self.0.state().sinks.retain(|sink| !Arc::ptr_eq(sink, &self.1));
    }
}

impl Sampler {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("poisoned")
    }

    pub fn take(&self, thread: &Mutator, is_in_managed_code: bool) {
        let (stack, sinks): (Vec<_>, _) = (thread.activations().collect(), self.state().sinks.clone());
        let sample = Sample { os_thread_id: thread.os_thread_id, is_in_managed_code, stack: &stack };
        sinks.iter().filter(|_| !stack.is_empty()).for_each(|sink| sink(&sample));
    }
}

impl Runtime {
    pub fn sampling_interval(&self) -> Duration {
        let milliseconds = dotnet_variable("EventPipeThreadSamplingRate").and_then(|text| text.parse().ok());
        Duration::from_millis(milliseconds.unwrap_or(1).clamp(1, 1000))
    }

    /// Calls `sink` for each thread once an interval, on any thread. It must not wait, run managed code or load types.
    pub fn sample_stacks(&'static self, sink: impl Fn(&Sample<'_>) + Send + Sync + 'static) -> Sampling {
        let sampling = Sampling(&self.tracing.sampler, Arc::new(sink));
        let mut state = self.tracing.sampler.state();
        state.sinks.push(sampling.1.clone());
        if !state.has_thread {
            let builder = std::thread::Builder::new().name("cilica sampler".into());
            state.has_thread = crate::spawn_detached(builder, || self.keep_sampling()).is_ok();
        }
        sampling
    }

    fn keep_sampling(&self) {
        let (sampler, interval, mut due) = (&self.tracing.sampler, self.sampling_interval(), Instant::now());
        loop {
            let mut state = sampler.state();
            state.has_thread = !state.sinks.is_empty();
            if !state.has_thread {
                return;
            }
            drop(state);
            self.threads.ask_for_samples(|thread| sampler.take(thread, false));
            let now = Instant::now();
            due = (due + interval).max(now + interval / 2);
            std::thread::sleep(due - now);
        }
    }
}
