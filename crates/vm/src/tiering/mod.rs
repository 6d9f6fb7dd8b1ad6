//! Decides when a method changes tier.
//!
//! Baseline code counts down calls and loop turns, and *ticks* when a count runs out. A tick asks
//! for optimized code, or makes a waiting request more urgent. A failed guard retires its code, and
//! the method counts again with what the baseline has learned meanwhile.

mod bodies;
pub(crate) mod deoptimize;
pub(crate) mod observations;
mod optimize;
mod queue;
mod replace;
mod stored;
pub(crate) mod unrun;
mod waiting;
mod worker;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard};

use cilica_jit_api::optimized_code::Guess;
use cilica_jit_api::slot_ir::OpIndex;
use cilica_metadata::flags::method_impl;
use cilica_types::Method;
use hashbrown::HashMap;

use crate::code::link_table::LinkTable;
use crate::code::{Code, CodeKind};
use crate::exceptions::Thrown;
use crate::ids;
use crate::runtime::Runtime;
use crate::settings::{Settings, Tiers};
use crate::threads::mutator::Mutator;
use crate::transitions::Next;
use crate::unloading::is_dead;
use crate::watch::Event;

/// After this many failed guesses, a method is compiled without any.
const MOST_FAILED_GUESSES: u32 = 24;
/// Loop heads that may pass by without meeting an existing replacement before another is made.
const MOST_MISSES: u32 = 500;

thread_local! {
    /// How many methods this thread has put in `State::unimported`.
    static POSTPONED_IMPORTS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// What a countdown starts from.
#[derive(Clone, Copy)]
struct Thresholds {
    calls: i32,
    loop_turns: i32,
}

pub(crate) struct Tiering {
    pub uses_profiles: bool,
    thresholds: Thresholds,
    /// Optimize on the thread that asks, so that the change of tier comes at a fixed moment.
    is_synchronous: bool,
    state: Mutex<State>,
    work_arrived: Condvar,
    bodies: Mutex<bodies::RecentBodies>,
    compilations: AtomicU64,
}

#[derive(Default)]
struct State {
    methods: HashMap<Method, Progress>,
    queue: queue::Queue<Job>,
    has_worker: bool,
    /// By shared form.
    waiting_code: HashMap<Method, &'static Code>,
    /// Shared forms that the optimizer could not import without binding an assembly.
    unimported: Vec<Method>,
    improvable: stored::Improvable,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Job {
    method: Method,
    replace_at: Option<OpIndex>,
}

#[derive(Clone, Copy, Default)]
enum Status {
    #[default]
    Baseline,
    Requested,
    Ready(&'static Code),
    /// The optimizer declined.
    Refused,
}

#[derive(Default)]
struct Progress {
    entry: Status,
    replacements: Vec<(OpIndex, Status)>,
    call_ticks: u32,
    loop_ticks: u32,
    misses: u32,
    retirements: u32,
    failed_guesses: Vec<(OpIndex, Guess)>,
    standing: stored::Standing,
}

impl Progress {
    fn status(&mut self, replace_at: Option<OpIndex>) -> &mut Status {
        let Some(op) = replace_at else { return &mut self.entry };
        let index = self.replacements.iter().position(|replacement| replacement.0 == op).unwrap_or_else(|| {
            self.replacements.push((op, Status::Baseline));
            self.replacements.len() - 1
        });
        &mut self.replacements[index].1
    }
}

impl State {
    fn progress(&mut self, method: Method) -> &mut Progress {
        self.methods.entry(method).or_default()
    }
}

pub(crate) fn may_optimize(method: Method) -> bool {
    reason_against_optimizing(method).is_none()
}

pub fn reason_against_optimizing(method: Method) -> Option<&'static str> {
    if method.impl_attributes() & method_impl::NO_OPTIMIZATION != 0 {
        Some("it is marked `NoOptimization`")
    } else if !method.is_synthetic() && method.module().is_debug() {
        Some("it is debug code")
    } else {
        crate::code::compile::lists_event_sources(method).then_some("its first call makes the runtime's event sources")
    }
}

impl Tiering {
    pub fn new(settings: &Settings) -> Self {
        let (calls, loop_turns) = match settings {
            Settings { tier_stress: true, .. } => (2, 2),
            Settings { guard_stress: true, .. } => (30, 30),
            Settings { early_stress: true, .. } => (20, 200),
            _ => (1000, 2000),
        };
        Self {
            uses_profiles: settings.tiers == Tiers::Both && !settings.no_profiles,
            thresholds: Thresholds { calls, loop_turns },
            is_synchronous: settings.tier_stress
                || settings.guard_stress
                || settings.early_stress
                || settings.tiers == Tiers::OptimizerFirst,
            state: Mutex::default(),
            work_arrived: Condvar::new(),
            bodies: Mutex::default(),
            compilations: AtomicU64::new(0),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("poisoned")
    }

    pub fn forget_dead(&self) {
        let mut state = self.lock();
        state.methods.retain(|method, _| !is_dead(method.lifetime()));
        state.unimported.retain(|method| !is_dead(method.lifetime()));
        state.queue.retain(|job| !is_dead(job.method.lifetime()));
        self.bodies.lock().expect("poisoned").retain(|method| !is_dead(method.lifetime()));
    }

    pub fn start_counting(&self, table: LinkTable) {
        table.call_countdown().store(self.thresholds.calls, Ordering::Relaxed);
        table.loop_countdown().store(self.thresholds.loop_turns, Ordering::Relaxed);
    }
}

impl Runtime {
    /// Optimized code for a method that should never run in the baseline.
    pub(crate) fn optimize_before_first_call(&'static self, method: Method) -> Option<&'static Code> {
        let wanted = match self.settings.tiers {
            Tiers::BaselineOnly => false,
            Tiers::OptimizerFirst => true,
            Tiers::Both => method.impl_attributes() & method_impl::AGGRESSIVE_OPTIMIZATION != 0,
        };
        if !wanted || !may_optimize(method) || self.call_watcher().is_some() {
            return None;
        }
        self.tiering.lock().progress(method).standing.note_change(None, self.initialized_classes());
        self.run(Job { method, replace_at: None }, false)
    }

    fn request(&'static self, job: Job) {
        let tiering = &self.tiering;
        self.import_for_optimizer();
        if self.watcher().is_some() {
            self.tell_of_heat(job);
        }
        let mut state = tiering.lock();
        match *state.progress(job.method).status(job.replace_at) {
            Status::Ready(_) | Status::Refused => {}
            Status::Requested => state.queue.hasten(job),
            Status::Baseline => {
                let progress = state.progress(job.method);
                progress.standing.note_change(job.replace_at, self.initialized_classes());
                if self.can_wait_for_next_run(job.method, progress) {
                    return;
                }
                *progress.status(job.replace_at) = Status::Requested;
                if tiering.is_synchronous || !self.ensure_worker(&mut state) {
                    drop(state);
                    self.run(job, tiering.uses_profiles);
                } else {
                    state.queue.push(job);
                    tiering.work_arrived.notify_one();
                }
            }
        }
    }

    fn tell_of_heat(&self, Job { method, replace_at }: Job) {
        let (mut state, Thresholds { calls, loop_turns }) = (self.tiering.lock(), self.tiering.thresholds);
        let progress = state.progress(method);
        if matches!(progress.status(replace_at), Status::Baseline) {
            let uncounted = self
                .existing_baseline(method)
                .map_or(0, |it| calls - it.table.call_countdown().load(Ordering::Relaxed));
            let calls = u64::from(progress.call_ticks) * calls as u64 + uncounted.max(0) as u64;
            let loop_turns = u64::from(progress.loop_ticks) * loop_turns as u64;
            let is_again = progress.retirements > 0;
            drop(state);
            self.tell(method, Event::Hot { replace_at, calls, loop_turns, is_again });
        }
    }

    /// Compiles, and puts the code to use.
    fn run(&'static self, job: Job, has_profile: bool) -> Option<&'static Code> {
        let speculate = has_profile && self.tiering.lock().progress(job.method).retirements < MOST_FAILED_GUESSES;
        let postponed = POSTPONED_IMPORTS.get();
        let code = self.optimize(job, speculate);
        let mut state = self.tiering.lock();
        if POSTPONED_IMPORTS.get() != postponed {
            // The method's next tick imports what was missing, and asks again.
            *state.progress(job.method).status(job.replace_at) = Status::Baseline;
            return None;
        }
        *state.progress(job.method).status(job.replace_at) = code.map_or(Status::Refused, Status::Ready);
        match (code, job.replace_at) {
            (Some(code), None) => self.record(job.method).cell.code.store(code.start, Ordering::Release),
            (Some(_), Some(_)) => {
                let baseline = self.existing_baseline(job.method).expect("the code to replace");
                baseline.table.loop_countdown().store(0, Ordering::Relaxed);
            }
            (None, _) => {}
        }
        code
    }
}

impl Mutator {
    /// The countdown that has run out is the method's own or, in code that waits for the optimizer, the thread's.
    pub(crate) fn count_calls(&mut self) {
        let runtime = self.runtime();
        let table = self.stopped_link_table();
        if let Some(watcher) = runtime.call_watcher() {
            table.call_countdown().store(0, Ordering::Relaxed);
            return watcher.on_call(self, self.stopped_call());
        }
        let is_counted = table.call_countdown().load(Ordering::Relaxed) < 0 && self.retry_stored(table);
        if is_counted {
            table.call_countdown().store(runtime.tiering.thresholds.calls, Ordering::Relaxed);
        }
        if is_counted | self.take_call_sample() {
            runtime.tiering.lock().progress(table.method()).call_ticks += 1;
            runtime.request(Job { method: table.method(), replace_at: None });
        }
        if is_counted {
            runtime.stop_profiling_if_waiting(table.method());
        }
    }

    pub(crate) fn count_loop_turns(&mut self) -> Next {
        let runtime = self.runtime();
        let (tiering, mut frames) = (&runtime.tiering, self.frames());
        let frame = frames.next().expect("the frame that ticks");
        let (table, layout) = (frame.link_table(), frame.baseline().expect("baseline code"));
        if table.loop_countdown().load(Ordering::Relaxed) >= 0 {
            return Next::Continue;
        }
        let (method, op) = (table.method(), layout.op_before(frame.code_offset()));
        let thresholds = tiering.thresholds;
        table.loop_countdown().store(thresholds.loop_turns, Ordering::Relaxed);
        if runtime.call_watcher().is_some() {
            return Next::Continue;
        }
        self.retry_stored_loops(table);

        let mut state = tiering.lock();
        let progress = state.progress(method);
        if !matches!(progress.status(op), Status::Ready(_) | Status::Requested) {
            if progress.replacements.iter().any(|other| matches!(other.1, Status::Ready(_)))
                && progress.misses < MOST_MISSES
            {
                progress.misses += 1;
                table.loop_countdown().store(0, Ordering::Relaxed);
                return Next::Continue;
            }
            progress.loop_ticks += 1;
        }
        let calls = i64::from(progress.call_ticks + 1) * i64::from(thresholds.calls)
            - i64::from(table.call_countdown().load(Ordering::Relaxed));
        // Short loops end before long, and the next call finds optimized code.
        let loops_are_long = i64::from(progress.loop_ticks) >= calls || tiering.is_synchronous;
        let awaited =
            progress.replacements.iter().find(|other| matches!(other.1, Status::Requested)).map(|other| other.0);
        drop(state);
        if calls > 1 {
            runtime.request(Job { method, replace_at: None });
        }
        if loops_are_long {
            runtime.request(Job { method, replace_at: awaited.or(op) });
        }

        let mut state = tiering.lock();
        let progress = state.progress(method);
        if let Status::Ready(code @ Code { kind: CodeKind::Optimized(version), .. }) = *progress.status(op)
            && self.replace_frame(&frame, frames.next(), code, version)
        {
            progress.misses = 0;
            // Whoever comes back to the baseline, by a handler or a new call, soon leaves again.
            table.loop_countdown().store(thresholds.loop_turns.min(16), Ordering::Relaxed);
            drop(state);
            op.into_iter().for_each(|op| runtime.tell(method, Event::Replaced(op)));
            return Next::Resume;
        }
        Next::Continue
    }

    /// Retires the code whose guard failed, and prepares to go on in the baseline.
    pub(crate) fn fail_guard(&mut self) -> Result<(), Thrown> {
        let runtime = self.runtime();
        let frame = self.frames().next().expect("the frame whose guard failed");
        let Some(Code { method, kind: CodeKind::Optimized(version), .. }) = frame.code else {
            unreachable!("only optimized code has guards");
        };
        let sites = deoptimize::site_chain(&frame);
        let site = sites[sites.len() - 1];
        let guess = frame.safepoint().and_then(|safepoint| safepoint.guess).expect("a guard's guess");
        runtime.tell(*method, Event::GuardFailed(guess, &sites));
        if guess != Guess::Stress {
            let baseline = self.baseline_of(*method)?;
            let mut state = runtime.tiering.lock();
            let failed = &mut state.progress(ids::method(site.method)).failed_guesses;
            if !failed.contains(&(site.op, guess)) {
                failed.push((site.op, guess));
            }
            if !version.retired.swap(true, Ordering::Relaxed) {
                let progress = state.progress(*method);
                progress.retirements += 1;
                progress.standing.note_change(version.replaces_at, runtime.initialized_classes());
                *progress.status(version.replaces_at) = Status::Baseline;
                runtime.tiering.start_counting(baseline.table);
                if version.replaces_at.is_none() {
                    runtime.record(*method).cell.code.store(baseline.code.start, Ordering::Release);
                }
            }
        }
        self.deoptimize(&frame, &sites, site.op).map(drop)
    }
}
