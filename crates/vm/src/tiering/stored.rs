//! When stored optimized code takes over, and which methods should have some next time.
//!
//! It is tried at a method's first call. Its conditions often fail then, for a class that the method itself is about
//! to initialize, so it is tried again after ever more calls, and once more when the method is hot.

use std::sync::atomic::Ordering;
use std::time::Duration;

use cilica_cache::Kind;
use cilica_jit_api::slot_ir::OpIndex;
use cilica_types::Method;

use super::{Job, MOST_FAILED_GUESSES, Progress, State, Status, Tiering};
use crate::clock::process_time;
use crate::code::Code;
use crate::code::link_table::LinkTable;
use crate::runtime::Runtime;
use crate::stored::Stored;
use crate::stored::baseline::key_of;
use crate::stored::optimized::{HotMethod, StoredVersions};
use crate::threads::mutator::Mutator;

/// The calls and loop turns after which a method that a given profile calls hot is optimized. By then, what it uses
/// has been bound and initialized.
const EARLY_COUNT: i32 = 30;
/// Stored code that could be better is compiled again only in a process that has worked this long,
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// and this much longer for each method that waits, since the more there are, the less each matters,
const PAUSE_FOR_EACH: Duration = Duration::from_millis(4);
/// and with pauses this many times as long as the compilations.
const PAUSE_FACTOR: u32 = 7;

/// What earlier runs did not find hot is seldom very hot now, so it is optimized here only after this many ticks.
const TICKS_WHEN_WARM: u32 = 16;
/// The same goes for this much processor time in a precompiled program, whose start would be over before it gained.
const PRECOMPILED_START: Duration = Duration::from_millis(300);

/// A method's dealings with packs.
#[derive(Default)]
pub(super) struct Standing {
    /// The versions that have been hot, here or before, each with how many classes had been initialized by then.
    wanted: Vec<(Option<OpIndex>, usize)>,
    /// The application's own pack has a version without code: compiling it here is no news.
    declined: Vec<Option<OpIndex>>,
    is_news: bool,
    /// It has stored code that has not been installed. Calls to go before the next try.
    wait: Option<i32>,
}

/// Methods whose stored code knows less than this process does.
#[derive(Default)]
pub(super) struct Improvable {
    methods: std::collections::VecDeque<Method>,
    /// In processor time, so that an idle process compiles nothing for the sake of its start.
    not_before: Option<Duration>,
}

impl Improvable {
    /// `None` if there is nothing to wait for.
    pub fn time_to_next(&self) -> Option<Duration> {
        self.methods.front().and(self.not_before).map(|time| time.saturating_sub(process_time()))
    }

    pub fn pop(&mut self) -> Option<Job> {
        self.methods.pop_front().map(|method| Job { method, replace_at: None })
    }

    pub fn pause_after(&mut self, work: Duration) {
        self.not_before = Some(process_time() + work * PAUSE_FACTOR);
    }
}

impl Standing {
    fn want(&mut self, version: Option<OpIndex>, classes: usize) {
        self.wanted.retain(|wanted| wanted.0 != version);
        self.wanted.push((version, classes));
    }

    /// The process is about to compile this version, or has had to give it up.
    pub fn note_change(&mut self, version: Option<OpIndex>, classes: usize) {
        self.want(version, classes);
        self.is_news |= !self.declined.contains(&version);
        self.wait = None;
    }
}

impl Tiering {
    pub fn wanted_versions(&self, method: Method) -> Vec<Option<OpIndex>> {
        self.lock().methods.get(&method).iter().flat_map(|progress| &progress.standing.wanted).map(|it| it.0).collect()
    }

    /// The hot methods that the application's own pack lacks, the busiest first, and how many it has.
    pub fn news(&self) -> (Vec<HotMethod>, usize) {
        let state = self.lock();
        let is_lasting = |(method, _): &(&Method, &Progress)| key_of(**method).is_some();
        let (mut new, old): (Vec<_>, Vec<_>) =
            state.methods.iter().filter(is_lasting).partition(|it| it.1.standing.is_news);
        new.sort_by_key(|(_, progress)| std::cmp::Reverse(progress.call_ticks + progress.loop_ticks));
        let describe = |(&method, progress): (&Method, &Progress)| HotMethod {
            method,
            versions: progress.standing.wanted.clone(),
            speculate: self.uses_profiles && progress.retirements < MOST_FAILED_GUESSES,
        };
        (new.into_iter().map(describe).collect(), old.iter().filter(|it| !it.1.standing.wanted.is_empty()).count())
    }
}

impl Runtime {
    /// For a method that is about to start in the baseline.
    pub(crate) fn hasten_if_known_hot(&self, method: Method, table: LinkTable, has_stored_code: bool) {
        if has_stored_code {
            table.call_countdown().store(1, Ordering::Relaxed);
        } else if self.profile_files.says_hot(method) {
            table.call_countdown().fetch_min(EARLY_COUNT, Ordering::Relaxed);
            table.loop_countdown().fetch_min(EARLY_COUNT, Ordering::Relaxed);
        }
    }

    /// Whether a hot method had better be left to the process that writes the cache.
    pub(super) fn can_wait_for_next_run(&self, method: Method, progress: &Progress) -> bool {
        let is_warm = |stored: &Stored| {
            stored.has_own(Kind::Optimized) || stored.is_precompiled() && process_time() < PRECOMPILED_START
        };
        progress.call_ticks + progress.loop_ticks < TICKS_WHEN_WARM
            && !self.tiering.is_synchronous
            && self.code.stored.get().is_some_and(is_warm)
            && key_of(method).is_some()
    }

    fn improve_later(&'static self, state: &mut State, method: Method) {
        if self.ensure_worker(state) {
            *state.improvable.not_before.get_or_insert_with(|| process_time() + FIRST_PAUSE) += PAUSE_FOR_EACH;
            state.improvable.methods.push_back(method);
            if state.improvable.methods.len() == 1 {
                self.tiering.work_arrived.notify_one();
            }
        }
    }
}

impl Mutator {
    /// At a method's first call. If its stored code cannot be used yet, the error says whether it has any.
    #[inline]
    pub(crate) fn stored_entry_point(&mut self, method: Method) -> Result<&'static Code, bool> {
        let runtime = self.runtime();
        let stored = runtime.stored_versions(method).ok_or(false)?;
        {
            let mut state = runtime.tiering.lock();
            let standing = &mut state.progress(method).standing;
            stored.listed().for_each(|(version, _)| standing.want(version, usize::MAX));
            standing.declined = stored.listed().filter(|it| stored.is_own && !it.1).map(|it| it.0).collect();
            standing.wait = stored.listed().any(|(_, has_code)| has_code).then_some(1);
        }
        self.install_versions(method, &stored, false);
        let mut state = runtime.tiering.lock();
        match state.progress(method) {
            Progress { entry: Status::Ready(code), .. } => Ok(code),
            progress => Err(progress.standing.wait.is_some()),
        }
    }

    fn install_stored(&mut self, method: Method, with_loops: bool) {
        let runtime = self.runtime();
        let has_wait = runtime.tiering.lock().progress(method).standing.wait.is_some();
        if let Some(stored) = has_wait.then(|| runtime.stored_versions(method)).flatten() {
            self.install_versions(method, &stored, with_loops);
        }
    }

    /// Installs the method's entry point, and `with_loops` its replacements, as far as their conditions hold.
    fn install_versions(&mut self, method: Method, stored: &StoredVersions, with_loops: bool) {
        let runtime = self.runtime();
        let is_awaited = |state: &mut State, version| {
            let progress = state.progress(method);
            progress.standing.wait.is_some() && matches!(progress.status(version), Status::Baseline)
        };
        for (version, _) in stored.listed().filter(|&(version, has_code)| has_code && (with_loops || version.is_none()))
        {
            let is_due = is_awaited(&mut runtime.tiering.lock(), version);
            let Some((code, is_improvable)) =
                is_due.then(|| self.install_stored_version(method, stored, version)).flatten()
            else {
                continue;
            };
            let mut state = runtime.tiering.lock();
            if !is_awaited(&mut state, version) {
                continue;
            }
            let progress = state.progress(method);
            *progress.status(version) = Status::Ready(code);
            // Precompiled code has seen no run, so this one can do better for the next.
            progress.standing.is_news |= !stored.is_own;
            if stored.is_own {
                progress.standing.want(version, runtime.initialized_classes());
            }
            if version.is_none() {
                runtime.record(method).cell.code.store(code.start, Ordering::Release);
            }
            if is_improvable {
                runtime.improve_later(&mut state, method);
            }
        }
    }

    /// At a tick of the loops. The countdown of calls goes back to its usual meaning, which the caller relies on.
    pub(super) fn retry_stored_loops(&mut self, table: LinkTable) {
        let tiering = &self.runtime().tiering;
        self.install_stored(table.method(), true);
        if let Some(wait) = &mut tiering.lock().progress(table.method()).standing.wait {
            let waited = std::mem::replace(wait, tiering.thresholds.calls);
            table.call_countdown().fetch_add(tiering.thresholds.calls - waited, Ordering::Relaxed);
        }
    }

    /// At a tick of the calls. False if that was only for trying stored code, and the method is not hot yet.
    pub(super) fn retry_stored(&mut self, table: LinkTable) -> bool {
        let tiering = &self.runtime().tiering;
        self.install_stored(table.method(), false);
        let mut state = tiering.lock();
        let Some(wait) =
            state.progress(table.method()).standing.wait.as_mut().filter(|wait| **wait < tiering.thresholds.calls)
        else {
            return true;
        };
        *wait = (*wait * 4).min(tiering.thresholds.calls);
        table.call_countdown().store(*wait, Ordering::Relaxed);
        false
    }
}
