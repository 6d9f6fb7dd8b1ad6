//! The heap: its spaces and tables, and the locks around them.
//!
//! No lock is held while waiting for anything but another of these locks, so a thread may take them
//! without telling the runtime that it blocks. The order is state, finalization, stripes, handles.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use cilica_abi::method_table::MethodTable;

use crate::blocks::MAX_SMALL_SIZE;
use crate::collect::CollectionKind;
use crate::concurrent::{Cycle, Idleness, Marking};
use crate::config::{Config, Latency};
use crate::finalization::Finalization;
use crate::handles::HandleTable;
use crate::layout::Layout;
use crate::mutator::Mutator;
use crate::object::Object;
use crate::old::Old;
use crate::os::{self, Reservation};
use crate::parallel::Helpers;
use crate::policy::Policy;
use crate::statistics::History;
use crate::stress::Schedule;
use crate::stripes::Stripes;
use crate::trace::WorkLists;
use crate::young::Young;

pub struct Heap {
    pub(crate) layout: Layout,
    pub(crate) created: Instant,
    pub(crate) stressed: bool,
    pub(crate) verifying: bool,
    pub(crate) poisoning: bool,
    pub(crate) marks_constantly: bool,
    pub(crate) threads: Option<usize>,
    /// The type of a large object until its memory is zero.
    pub(crate) placeholder: Box<MethodTable>,
    pub(crate) marking: Marking,
    /// Tells a background thread that is marking, and so does not look at the state, to prepare blocks.
    pub(crate) wants_blocks: AtomicBool,
    /// Where the last pause ran, which is where the program is likely to be running.
    pub(crate) pausing_processor: AtomicI32,
    /// Goes with the lock on the state.
    pub(crate) background_has_work: Condvar,
    state: Mutex<State>,
    background_locked_last: AtomicBool,
    finalization: Mutex<Finalization>,
    pub(crate) stripes: Stripes,
    pub(crate) handle_table: Mutex<HandleTable>,
    _memory: Reservation,
}

pub(crate) struct State {
    pub young: Young,
    pub old: Old,
    pub policy: Policy,
    pub cycle: Cycle,
    pub idleness: Idleness,
    /// The size of the old object whose allocation called for the coming collection.
    pub expected_bytes: usize,
    /// Whether the last collection was a nursery one that promoted much.
    pub is_promoting: bool,
    /// Whether the last compacting collection freed some blocks, and left more that it could have emptied.
    pub can_compact_further: bool,
    pub has_asked_for_thread: bool,
    pub stress: Option<Schedule>,
    pub mutators: Vec<Arc<Mutator>>,
    /// Old slots that may hold young references, but for those still in the threads' buffers.
    pub log: Vec<usize>,
    pub immortals: Vec<Object>,
    pub work: WorkLists,
    pub helpers: Helpers,
    /// How many threads allocated between the last two collections.
    pub allocating_threads: usize,
    /// The bytes of eden that threads have used since the last collection, or still may.
    pub eden_bytes: usize,
    /// The same, for all spaces and since the heap was made.
    pub handed_out_bytes: u64,
    /// Budgets are ignored until that figure reaches this.
    pub postponed_until: u64,
    /// What the stores logged since the last collection count for against the nursery's size.
    pub logged_bytes: usize,
    /// The bytes allocated straight in the old generation since the last collection.
    pub direct_bytes: usize,
    /// Native memory that objects have taken charge of since the last full collection.
    pub pressure: usize,
    pub history: History,
    pub last_collection_end: Instant,
}

impl Heap {
    /// Reserves address space, and touches none of it.
    pub fn new(config: Config) -> io::Result<Self> {
        let (layout, memory) = Layout::reserve(config.heap_limit.unwrap_or_else(os::default_heap_limit))?;
        let created = Instant::now();
        let policy = Policy::new(&config, &layout);
        let state = State {
            young: Young::new(&layout, policy.nursery_size),
            old: Old::new(layout),
            policy,
            cycle: Cycle::default(),
            idleness: Idleness::default(),
            expected_bytes: 0,
            is_promoting: false,
            can_compact_further: false,
            has_asked_for_thread: false,
            stress: config.stress.map(Schedule::new),
            mutators: Vec::new(),
            log: Vec::new(),
            immortals: Vec::new(),
            work: WorkLists::default(),
            helpers: Helpers::default(),
            allocating_threads: 0,
            eden_bytes: 0,
            handed_out_bytes: 0,
            postponed_until: 0,
            logged_bytes: 0,
            direct_bytes: 0,
            pressure: 0,
            history: History::default(),
            last_collection_end: created,
        };
        Ok(Self {
            layout,
            created,
            stressed: config.stress.is_some(),
            verifying: config.verify,
            poisoning: config.poison,
            marks_constantly: config.marks_constantly,
            threads: config.threads,
            placeholder: Box::new(MethodTable {
                base_size: (2 * MAX_SMALL_SIZE as u32).into(),
                ..MethodTable::default()
            }),
            marking: Marking::default(),
            wants_blocks: false.into(),
            pausing_processor: (-1).into(),
            background_has_work: Condvar::new(),
            state: state.into(),
            background_locked_last: false.into(),
            finalization: Mutex::default(),
            stripes: Stripes::default(),
            handle_table: Mutex::default(),
            _memory: memory,
        })
    }

    /// Changes the limit; `None` reads the machine's or the container's again. It cannot outgrow the address
    /// space reserved at the start. Returns false, and changes nothing, if more than that is in use.
    pub fn set_limit(&self, limit: Option<usize>) -> bool {
        let limit = limit.unwrap_or_else(os::default_heap_limit).min(self.layout.limit);
        let mut state = self.state();
        let used = state.old.used_bytes();
        state.policy.set_limit(limit, used)
    }

    pub fn set_latency(&self, latency: Latency) {
        self.state().policy.latency = latency;
        self.background_has_work.notify_one();
    }

    /// How the heap would collect its old generation now, if left to itself.
    pub fn old_collection(&self) -> CollectionKind {
        self.state().policy.old_collection()
    }

    /// Whether `address` lies in the heap's address space.
    pub fn contains(&self, address: usize) -> bool {
        self.layout.contains(address)
    }

    /// 0 for an object that has not been through a collection, 1 for a young one that has, otherwise 2.
    pub fn generation_of(&self, object: usize) -> u32 {
        if self.layout.is_young(object) { self.state().young.generation_of(object) } else { 2 }
    }

    /// Brings the next full collection nearer, as if the old generation had grown by `bytes`. Returns
    /// whether to run it now, which it does not if that would keep the program in collections.
    pub fn add_memory_pressure(&self, bytes: usize) -> bool {
        let mut state = self.state();
        state.pressure = state.pressure.saturating_add(bytes).min(self.layout.limit);
        let has_rested =
            state.history.last_full.is_none_or(|full| state.last_collection_end.elapsed() > 4 * full.pause);
        has_rested
            && !state.cycle.watches_stores()
            && state.policy.is_too_much_pressure(state.pressure, state.old.object_bytes())
    }

    pub fn remove_memory_pressure(&self, bytes: usize) {
        let mut state = self.state();
        state.pressure = state.pressure.saturating_sub(bytes);
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        if self.background_locked_last.load(Relaxed) {
            return self.state_after_background();
        }
        lock(&self.state)
    }

    /// The background thread holds the lock for tens of microseconds, and a sleeper can wake milliseconds late.
    #[cold]
    fn state_after_background(&self) -> MutexGuard<'_, State> {
        const PATIENCE: Duration = Duration::from_micros(500);
        let started = Instant::now();
        let mut state = self.try_state();
        while state.is_none() && self.background_locked_last.load(Relaxed) && started.elapsed() < PATIENCE {
            std::hint::spin_loop();
            state = self.try_state();
        }
        let state = state.unwrap_or_else(|| lock(&self.state));
        self.background_locked_last.store(false, Relaxed);
        state
    }

    pub(crate) fn try_state_in_background(&self) -> Option<MutexGuard<'_, State>> {
        self.try_state().inspect(|_| self.background_locked_last.store(true, Relaxed))
    }

    fn try_state(&self) -> Option<MutexGuard<'_, State>> {
        match self.state.try_lock() {
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            result => result.ok(),
        }
    }

    pub(crate) fn finalization(&self) -> MutexGuard<'_, Finalization> {
        lock(&self.finalization)
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
