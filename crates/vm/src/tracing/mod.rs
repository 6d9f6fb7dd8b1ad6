//! What the runtime tells tracing sessions: its own events, stacks, and samples.

mod collections;
mod methods;
pub(crate) mod sampler;

use std::sync::Mutex;
use std::time::Duration;

use cilica_events::{Events, Kind, Occurrence, SessionConfig, SessionId, bytes, kinds};

pub(crate) use collections::CollectionEvents;
use methods::StackNames;
use sampler::Sampler;

use crate::object::Handle;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;

/// Deeper frames are left out of an event's stack.
const MOST_FRAMES: usize = 256;
/// How long the end of the process waits for a tool that has stopped reading.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Tracing {
    names: Mutex<StackNames>,
    sampler: Sampler,
}

/// A thread's current activity.
#[derive(Default)]
pub struct Activity(pub Mutex<[u8; 16]>);

pub(crate) fn os_thread_id() -> u32 {
    // SAFETY: no preconditions.
    unsafe { libc::gettid() as u32 }
}

impl Runtime {
    /// Writes one of the runtime's events, without a stack, if any session wants it.
    #[inline]
    pub fn trace(&self, kind: Kind, payload: impl FnOnce() -> Vec<u8>) {
        if self.events.wants(kind) {
            self.events.write(kind, Occurrence { thread: os_thread_id(), payload: payload(), ..Occurrence::default() });
        }
    }

    pub fn start_session(&'static self, config: SessionConfig) -> SessionId {
        let wants_samples = config.subscriptions.iter().any(|it| it.provider == kinds::SAMPLE_PROFILER);
        let id = self.events.open(config);
        if wants_samples {
            self.start_sampling(id);
        }
        id
    }

    /// Leaves the session for its reader to finish. `None` unless it was open.
    pub fn end_session(&self, id: SessionId) -> Option<SessionConfig> {
        let config = self.events.end(id)?;
        self.stop_sampling(id);
        let rundown = if config.wants_rundown { self.rundown() } else { Vec::new() };
        let thread = os_thread_id();
        let occurrence = |payload| Occurrence { thread, payload, ..Occurrence::default() };
        self.events.close(id, rundown.into_iter().map(|(kind, payload)| (kind, occurrence(payload))));
        Some(config)
    }
}

impl Mutator {
    /// As [`Runtime::trace`], with this thread's stack and activity. Only within a call from managed code.
    #[inline]
    pub fn trace(&self, kind: Kind, payload: impl FnOnce() -> Vec<u8>) {
        let events: &Events = &self.runtime().events;
        if events.wants(kind) {
            events.write(kind, self.occurrence(payload()));
        }
    }

    /// An event that happens here and now.
    #[inline(never)]
    pub fn occurrence(&self, payload: Vec<u8>) -> Occurrence {
        let runtime = self.runtime();
        let methods = self.activations().map(|activation| activation.method);
        let stack = if runtime.events.wants_stacks() { runtime.stack_addresses(methods) } else { Vec::new() };
        let activity = *self.extension::<Activity>().0.lock().expect("poisoned");
        Occurrence { thread: self.os_thread_id, activities: [activity, [0; 16]], stack, payload }
    }

    #[inline]
    pub(crate) fn trace_exception(&self, exception: Handle, is_rethrown: bool) {
        self.trace(kinds::EXCEPTION_THROWN, || {
            const HAS_INNER: u16 = 1;
            const RETHROWN: u16 = 4;
            const CLS_COMPLIANT: u16 = 16;
            let (object, offset) =
                (exception.obj(self), |name| self.runtime().core_field_offset("System.Exception", name));
            let message = object.reference(offset("_message")).map(crate::Obj::text).unwrap_or_default();
            let has_inner = object.reference(offset("_innerException")).is_some();
            let flags = CLS_COMPLIANT | if has_inner { HAS_INNER } else { 0 } | if is_rethrown { RETHROWN } else { 0 };
            let pc = self.frames().next().map_or(0, |frame| frame.pc);
            bytes![object.ty().to_string(), message, pc, object.get::<u32>(offset("_HResult")), flags, kinds::INSTANCE]
        });
    }

    /// The process is about to end: completes every trace that is being written.
    pub fn finish_traces(&mut self) {
        let runtime = self.runtime();
        runtime.events.streams().into_iter().for_each(|id| _ = runtime.end_session(id));
        self.blocking(|| runtime.events.wait_for_readers(PATIENCE));
    }
}
