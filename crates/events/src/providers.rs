//! The providers that `EventSource`s register, and telling them what the sessions want.

use std::sync::{Arc, PoisonError};
use std::thread::{self, ThreadId};

use crate::hub::{Definition, State, nameless_description};
use crate::{Events, Occurrence, SessionConfig, SessionId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ProviderId(pub u64);

/// The addresses of a provider's function, and of what it is to be given.
#[derive(Clone, Copy)]
pub struct Callback {
    pub function: usize,
    pub context: usize,
}

pub(crate) struct Provider {
    id: ProviderId,
    name: String,
    /// `None` once it is being deleted.
    callback: Option<Callback>,
    definitions: Vec<u64>,
    /// The threads that are in its callback.
    callers: Vec<ThreadId>,
}

/// What to tell a provider.
pub struct Notice {
    provider: ProviderId,
    /// The session that has started; `None` if one has ended.
    pub session: Option<SessionId>,
    /// The highest level and all the keywords that the open sessions want, if any wants the provider.
    pub wanted: Option<(u8, u64)>,
    pub arguments: Vec<u8>,
}

impl State {
    fn provider(&mut self, id: ProviderId) -> Option<&mut Provider> {
        self.providers.iter_mut().find(|provider| provider.id == id)
    }

    fn notice(&self, provider: &Provider, config: &SessionConfig, session: Option<SessionId>) -> Option<Notice> {
        let subscription_of =
            |config: &SessionConfig| config.subscription(&provider.name).filter(|_| !config.is_in_process).cloned();
        let arguments = subscription_of(config)?.argument_bytes();
        let wanted = self.open_sessions().filter_map(|session| subscription_of(&session.config));
        let wanted = wanted.map(|it| (it.level, it.keywords)).reduce(|all, it| (all.0.max(it.0), all.1 | it.1));
        Some(Notice { provider: provider.id, session, wanted, arguments })
    }
}

impl Events {
    /// Also gives what the provider must be told of the sessions that are open already.
    pub fn create_provider(&self, name: String, callback: Callback) -> (ProviderId, Vec<Notice>) {
        let mut state = self.state();
        let id = ProviderId(state.new_number());
        let provider = Provider { id, name, callback: Some(callback), definitions: Vec::new(), callers: Vec::new() };
        let notices = state.open_sessions().filter_map(|it| state.notice(&provider, &it.config, Some(it.id))).collect();
        state.providers.push(provider);
        (id, notices)
    }

    /// Waits for other threads to leave its callback, whose context is freed next.
    pub fn delete_provider(&self, id: ProviderId) {
        let mut state = self.state();
        state.provider(id).into_iter().for_each(|provider| provider.callback = None);
        let is_called = |state: &mut State| {
            state
                .provider(id)
                .is_some_and(|provider| provider.callers.iter().any(|&caller| caller != thread::current().id()))
        };
        let state = &mut *self.changed.wait_while(state, is_called).unwrap_or_else(PoisonError::into_inner);
        for provider in state.providers.extract_if(.., |provider| provider.id == id) {
            provider.definitions.iter().for_each(|number| _ = state.definitions.remove(number));
        }
    }

    /// For the providers that a session names, when it has just been opened or, without `session`, ended.
    pub fn notices(&self, config: &SessionConfig, session: Option<SessionId>) -> Vec<Notice> {
        let state = self.state();
        state.providers.iter().filter_map(|provider| state.notice(provider, config, session)).collect()
    }

    /// Runs `call` with no lock held, unless the provider has been deleted.
    pub fn deliver(&self, notice: &Notice, call: impl FnOnce(Callback)) {
        let caller = thread::current().id();
        let enter = |provider: &mut Provider| provider.callback.inspect(|_| provider.callers.push(caller));
        let Some(callback) = self.state().provider(notice.provider).and_then(enter) else { return };
        call(callback);
        if let Some(provider) = self.state().provider(notice.provider)
            && let Some(index) = provider.callers.iter().position(|&other| other == caller)
        {
            provider.callers.remove(index);
        }
        self.changed.notify_all();
    }

    /// Returns the number to write such events by. `description` may be empty.
    pub fn define(
        &self,
        provider: ProviderId,
        (id, version): (u32, u32),
        keywords: u64,
        level: u8,
        description: &[u8],
    ) -> Option<u64> {
        /// `EventSource` sets these in every event, for ETW's sessions.
        const RESERVED: u64 = 0xF000_0000_0000;
        let (keywords, mut state) = (keywords & !RESERVED, self.state());
        let number = state.new_number();
        let provider = state.provider(provider)?;
        provider.definitions.push(number);
        let description = match description {
            [] => nameless_description(id, keywords, version, level.into()),
            _ => description.to_owned(),
        };
        let definition = Definition { number, provider: provider.name.clone(), id, keywords, level, description };
        state.definitions.insert(number, Arc::new(definition));
        Some(number)
    }

    pub fn write_defined(&self, number: u64, occurrence: Occurrence) {
        let mut state = self.state();
        if let Some(definition) = state.definitions.get(&number).cloned() {
            self.distribute(&mut state, &definition, occurrence);
        }
    }
}
