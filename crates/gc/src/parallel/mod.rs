//! Tracing from the roots on several threads. A pause starts alone and without atomics, and calls for help only once it
//! has proved long.

mod claim;
mod crew;

/// What `claim` and `crew` are made of, which the models in `tests/models.rs` replace.
mod sync {
    pub(super) use std::sync::atomic::AtomicUsize;
    pub(super) use std::sync::{Condvar, Mutex, MutexGuard};
    pub(super) use std::thread::yield_now;

    pub(super) use crate::header::FORWARDED;
}

use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) use claim::{claim, publish};
use crew::Crew;

use crate::concurrent::Pool;
use crate::destination::Destination;
use crate::object::Slot;
use crate::os;
use crate::trace::{Tracer, WorkLists};

/// A tracer looks at the clock and at the other threads after this many slots.
const STRIDE: usize = 512;
/// A pause works alone for this long and for this many strides, so that a page fault or a lost turn on the processor wakes nobody.
const SOLO: (Duration, usize) = (Duration::from_millis(1), 128);
/// How long a thread without work spins before it sleeps.
const SPIN: Duration = Duration::from_micros(200);

/// The threads that help, which start when they are first needed.
#[derive(Default)]
pub(crate) struct Helpers {
    crew: Arc<Crew>,
    started: usize,
    /// Whether the last nursery collection had so much work that the next need not prove it.
    is_in_demand: bool,
}

struct Packet<'roots> {
    work: WorkLists,
    roots: &'roots [Slot],
}

impl Helpers {
    /// Traces all that is reachable from `roots` and from the work lists. `count` says how many threads may help.
    /// With `is_eager` they do so from the start. Returns whether any were called.
    pub fn trace<const FULL: bool>(
        &mut self,
        destination: &mut Destination<'_>,
        work: &mut WorkLists,
        mut roots: &[Slot],
        is_eager: bool,
        count: impl Fn() -> usize,
    ) -> bool {
        let (started, stride) = (Instant::now(), if is_eager { 8 } else { STRIDE });
        let is_hasty = is_eager || self.is_in_demand && !FULL;
        let mut tracer = Tracer::<FULL, _>::new(&mut *destination, mem::take(work));
        let (mut strides, mut helpers) = (0, 0);
        while helpers == 0 && !tracer.advance(&mut roots, stride) {
            strides += 1;
            if (is_hasty || strides >= SOLO.1 && started.elapsed() >= SOLO.0) && tracer.has_work_to_share(roots) {
                helpers = count();
            }
        }
        *work = tracer.finish();
        if helpers != 0 {
            self.start(helpers);
            let pool = Pool::default();
            pool.give(Packet { work: mem::take(work), roots });
            let destination = Mutex::new(destination);
            let shared_strides = AtomicUsize::new(0);
            self.crew
                .run(helpers, &|| _ = shared_strides.fetch_add(work_on::<FULL>(&pool, &destination, stride), Relaxed));
            strides += shared_strides.into_inner();
        }
        if !FULL {
            self.is_in_demand = strides >= SOLO.1 && started.elapsed() >= SOLO.0;
        }
        helpers != 0
    }

    fn start(&mut self, count: usize) {
        while self.started < count {
            let crew = self.crew.clone();
            let serve = move || {
                os::run_as_batch_thread();
                crew.serve();
            };
            // A helper that cannot start is not missed.
            let _ = std::thread::Builder::new().name("cilica copier".into()).spawn(serve);
            self.started += 1;
        }
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.crew.dismiss();
    }
}

/// Returns how many strides this thread has taken.
fn work_on<const FULL: bool>(
    pool: &Pool<Packet<'_>>,
    destination: &Mutex<&mut Destination<'_>>,
    stride: usize,
) -> usize {
    let mut strides = 0;
    let mut tracer = Tracer::<FULL, _>::new(destination, WorkLists::default());
    while let Some(Packet { work, mut roots }) = pool.take(Some(Instant::now() + SPIN)).or_else(|| pool.take(None)) {
        tracer.work = work;
        while !tracer.advance(&mut roots, stride) {
            strides += 1;
            if pool.is_hungry() && tracer.has_work_to_share(roots) {
                let (kept, given) = roots.split_at(roots.len() / 2);
                roots = kept;
                pool.give(Packet { work: tracer.work.split(), roots: given });
            }
        }
        pool.hand_back(None);
    }
    tracer.finish();
    strides
}
