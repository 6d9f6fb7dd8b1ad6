//! The sessions, and the events that wait for each one's reader.
//!
//! One lock orders all events, so every session's are sorted by time. Without a session, a would-be writer only loads a word.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::config::VERBOSE;
use crate::providers::Provider;
use crate::{Kind, Moment, SessionConfig, bytes, kinds};

/// A stream's writer is woken for this much; less waits for its next turn.
const WORTH_WAKING: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SessionId(pub u64);

/// What all events of one kind have in common.
pub(crate) struct Definition {
    /// Unique in the process.
    pub number: u64,
    pub provider: String,
    pub id: u32,
    pub keywords: u64,
    pub level: u8,
    /// The event's id, name, keywords, version, level and fields, as a trace has them.
    pub description: Vec<u8>,
}

/// What is particular to one event.
#[derive(Clone, Default)]
pub struct Occurrence {
    pub thread: u32,
    /// The activity, and the one that it is related to.
    pub activities: [[u8; 16]; 2],
    /// Addresses, innermost first.
    pub stack: Vec<u64>,
    pub payload: Vec<u8>,
}

pub struct Event {
    pub(crate) definition: Arc<Definition>,
    /// Counts the dropped events too.
    pub(crate) sequence: u32,
    pub ticks: u64,
    pub occurrence: Occurrence,
}

impl Event {
    pub fn id(&self) -> u32 {
        self.definition.id
    }

    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.occurrence.payload.len() + size_of_val(&self.occurrence.stack[..])
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Open,
    /// It takes only its rundown.
    Ending,
    Closed,
}

pub(crate) struct Session {
    pub id: SessionId,
    pub config: SessionConfig,
    phase: Phase,
    started: Moment,
    queue: VecDeque<Event>,
    queued_bytes: usize,
    sequence: u32,
    is_signalled: bool,
}

#[derive(Default)]
pub(crate) struct State {
    sessions: Vec<Session>,
    pub providers: Vec<Provider>,
    /// The managed providers', by number.
    pub definitions: HashMap<u64, Arc<Definition>>,
    kinds: HashMap<Kind, Arc<Definition>>,
    last_number: u64,
}

#[derive(Default)]
pub struct Events {
    /// For each level, the keywords of the runtime's provider that some session wants.
    wanted: [AtomicU64; VERBOSE as usize + 1],
    wants_stacks: AtomicBool,
    state: Mutex<State>,
    pub(crate) changed: Condvar,
}

impl State {
    pub fn new_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn open_sessions(&self) -> impl Iterator<Item = &Session> {
        self.sessions.iter().filter(|session| session.phase == Phase::Open)
    }

    fn session(&mut self, id: SessionId) -> Option<&mut Session> {
        self.sessions.iter_mut().find(|session| session.id == id)
    }

    fn definition_of(&mut self, kind: Kind) -> Arc<Definition> {
        let number = self.new_number();
        let Kind { provider, id, version, level, keywords } = kind;
        let define = || {
            let description = nameless_description(id, keywords, version, level.into());
            Arc::new(Definition { number, provider: provider.to_owned(), id, keywords, level, description })
        };
        self.kinds.entry(kind).or_insert_with(define).clone()
    }
}

pub(crate) fn nameless_description(id: u32, keywords: u64, version: u32, level: u32) -> Vec<u8> {
    bytes![id, "", keywords, version, level, 0u32]
}

impl Session {
    /// Returns whether its reader should wake.
    fn add(&mut self, definition: &Arc<Definition>, ticks: u64, mut occurrence: Occurrence) -> bool {
        self.sequence = self.sequence.wrapping_add(1);
        if !self.config.wants_stacks {
            occurrence.stack = Vec::new();
        }
        let event = Event { definition: definition.clone(), sequence: self.sequence, ticks, occurrence };
        let before = self.queued_bytes;
        if before < self.config.buffer_bytes || self.phase == Phase::Ending {
            self.queued_bytes += event.size();
            self.queue.push_back(event);
        }
        (before..self.queued_bytes).contains(&if self.config.is_in_process { 0 } else { WORTH_WAKING })
    }
}

impl Events {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For an event of the runtime's provider.
    #[inline]
    pub fn wants(&self, kind: Kind) -> bool {
        self.wanted[kind.level as usize].load(Relaxed) & kind.keywords != 0
    }

    pub fn wants_stacks(&self) -> bool {
        self.wants_stacks.load(Relaxed)
    }

    fn note_wants(&self, state: &State) {
        for (level, wanted) in (0..).zip(&self.wanted) {
            let subscriptions = state.open_sessions().filter_map(|session| session.config.subscription(kinds::RUNTIME));
            wanted.store(subscriptions.filter(|it| it.level >= level).fold(0, |all, it| all | it.keywords), Relaxed);
        }
        self.wants_stacks.store(state.open_sessions().any(|session| session.config.wants_stacks), Relaxed);
    }

    pub fn write(&self, kind: Kind, occurrence: Occurrence) {
        let mut state = self.state();
        let definition = state.definition_of(kind);
        self.distribute(&mut state, &definition, occurrence);
    }

    pub(crate) fn distribute(&self, state: &mut State, definition: &Arc<Definition>, occurrence: Occurrence) {
        let ticks = Moment::ticks_now();
        for session in state.sessions.iter_mut().filter(|session| session.phase == Phase::Open) {
            let subscription = session.config.subscription(&definition.provider);
            if subscription.is_some_and(|it| it.includes(definition.keywords, definition.level))
                && session.add(definition, ticks, occurrence.clone())
            {
                self.changed.notify_all();
            }
        }
    }

    /// The managed providers have yet to be told: see [`Self::notices`].
    pub fn open(&self, config: SessionConfig) -> SessionId {
        let mut state = self.state();
        let id = SessionId(state.new_number());
        let (phase, started, queue) = (Phase::Open, Moment::now(), VecDeque::new());
        state.sessions.push(Session {
            id,
            config,
            phase,
            started,
            queue,
            queued_bytes: 0,
            sequence: 0,
            is_signalled: false,
        });
        self.note_wants(&state);
        id
    }

    pub fn start_of(&self, id: SessionId) -> Option<Moment> {
        Some(self.state().session(id)?.started)
    }

    /// The open sessions that leave the process.
    pub fn streams(&self) -> Vec<SessionId> {
        self.state().open_sessions().filter(|session| !session.config.is_in_process).map(|session| session.id).collect()
    }

    /// Takes no more events for the session but its rundown. `None` unless it was open.
    pub fn end(&self, id: SessionId) -> Option<SessionConfig> {
        let mut state = self.state();
        let session = state.session(id).filter(|session| session.phase == Phase::Open)?;
        session.phase = Phase::Ending;
        let config = session.config.clone();
        self.note_wants(&state);
        Some(config)
    }

    /// After [`Self::end`]: adds the last events, and lets the reader finish.
    pub fn close(&self, id: SessionId, rundown: impl IntoIterator<Item = (Kind, Occurrence)>) {
        let mut state = self.state();
        for (kind, occurrence) in rundown {
            let definition = state.definition_of(kind);
            state.session(id).map(|session| session.add(&definition, Moment::ticks_now(), occurrence));
        }
        state.session(id).into_iter().for_each(|session| session.phase = Phase::Closed);
        self.changed.notify_all();
    }

    /// By the reader, when it has finished.
    pub fn remove(&self, id: SessionId) {
        let mut state = self.state();
        state.sessions.retain(|session| session.id != id);
        self.note_wants(&state);
        self.changed.notify_all();
    }

    /// Returns once the sessions that have ended have been read, or their readers have stalled for `patience`.
    pub fn wait_for_readers(&self, patience: Duration) {
        let mut state = self.state();
        while state.sessions.iter().any(|session| session.phase != Phase::Open) {
            let (guard, wait) = self.changed.wait_timeout(state, patience).unwrap_or_else(PoisonError::into_inner);
            if wait.timed_out() {
                return;
            }
            state = guard;
        }
    }

    /// Waits until the session is worth reading, has been signalled, or is closed. Returns false if time ran out.
    pub fn wait(&self, id: SessionId, limit: Duration) -> bool {
        let is_quiet = |state: &mut State| {
            state.session(id).is_some_and(|session| {
                let enough = if session.config.is_in_process { 0 } else { WORTH_WAKING };
                session.queued_bytes <= enough
                    && session.phase != Phase::Closed
                    && !std::mem::take(&mut session.is_signalled)
            })
        };
        !self
            .changed
            .wait_timeout_while(self.state(), limit, is_quiet)
            .unwrap_or_else(PoisonError::into_inner)
            .1
            .timed_out()
    }

    pub fn signal(&self, id: SessionId) -> bool {
        let was_found = self.state().session(id).map(|session| session.is_signalled = true).is_some();
        self.changed.notify_all();
        was_found
    }

    /// The oldest events, up to about `bytes` of them. `None` once the session has no more to give, ever.
    pub fn take(&self, id: SessionId, bytes: usize) -> Option<Vec<Event>> {
        let mut state = self.state();
        let session =
            state.session(id).filter(|session| session.phase != Phase::Closed || !session.queue.is_empty())?;
        let (mut events, goal) = (Vec::new(), session.queued_bytes.saturating_sub(bytes));
        while session.queued_bytes > goal
            && let Some(event) = session.queue.pop_front()
        {
            session.queued_bytes -= event.size();
            events.push(event);
        }
        if session.phase == Phase::Closed {
            self.changed.notify_all();
        }
        Some(events)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Subscription;

    #[test]
    fn each_session_gets_what_it_asked_for_and_a_full_one_leaves_a_gap() {
        let events = Events::default();
        let config =
            |text| SessionConfig::new(Subscription::parse_list(&format!("{}:{text}", kinds::RUNTIME)).unwrap(), 1);
        assert!(!events.wants(kinds::GC_START));
        let (small, verbose) =
            (events.open(SessionConfig { buffer_bytes: 1, ..config("1:4") }), events.open(config("1:5")));
        assert!(events.wants(kinds::GC_ALLOCATION_TICK) && !events.wants(kinds::METHOD_LOAD));
        let taken =
            |id| events.take(id, usize::MAX).unwrap().iter().map(|it| (it.id(), it.sequence)).collect::<Vec<_>>();
        for kind in [kinds::GC_ALLOCATION_TICK, kinds::GC_START, kinds::METHOD_LOAD, kinds::GC_END] {
            events.write(kind, Occurrence::default());
        }
        assert_eq!((taken(small), taken(verbose)), (vec![(1, 1)], vec![(10, 1), (1, 2), (2, 3)]));
        events.end(verbose);
        events.write(kinds::GC_START, Occurrence::default());
        assert_eq!((taken(small), taken(verbose)), (vec![(1, 3)], vec![]));
        assert!(!events.wants(kinds::GC_ALLOCATION_TICK));
    }
}
