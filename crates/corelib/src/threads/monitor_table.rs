//! Inflated locks: their queues of sleeping threads, and the table that reuses them when their objects die.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use cilica_gc::HandleKind;
use cilica_vm::{Mutator, Obj};

use super::park::{Condition, Manner, Woken};
use super::record::{self, ThreadRecord};

/// Running threads may take a lock ahead of sleeping ones, which is much faster, but not for longer than this.
const STARVATION: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Monitor {
    /// A managed thread id, or zero.
    owner: AtomicU32,
    /// Only the owner uses it.
    reentries: AtomicU32,
    /// A thread that has waited too long, and is the only one that may enter; or zero.
    starving: AtomicU32,
    /// Whether `Queues::entering` has any thread.
    has_sleepers: AtomicBool,
    queues: Mutex<Queues>,
}

#[derive(Default)]
struct Queues {
    /// Each exit takes one thread out and wakes it. If that one does not get the lock, it comes back.
    entering: VecDeque<Arc<ThreadRecord>>,
    /// In `Monitor.Wait`, and not yet pulsed.
    waiting: VecDeque<Arc<ThreadRecord>>,
}

fn position(queue: &VecDeque<Arc<ThreadRecord>>, id: u32) -> Option<usize> {
    queue.iter().position(|record| record.managed_id == id)
}

fn remove(queue: &mut VecDeque<Arc<ThreadRecord>>, id: u32) -> bool {
    position(queue, id).and_then(|index| queue.remove(index)).is_some()
}

impl Monitor {
    /// Takes on the state of a thin lock, before the monitor is published.
    pub fn take_over(&self, owner: u32, reentries: u32) {
        self.owner.store(owner, Relaxed);
        self.reentries.store(reentries, Relaxed);
    }

    pub fn is_held_by(&self, id: u32) -> bool {
        self.owner.load(Relaxed) == id
    }

    pub fn try_enter(&self, id: u32) -> bool {
        match self.owner.load(SeqCst) {
            0 => {
                [0, id].contains(&self.starving.load(SeqCst))
                    && self.owner.compare_exchange(0, id, SeqCst, SeqCst).is_ok()
            }
            owner if owner == id => {
                self.reentries.store(self.reentries.load(Relaxed) + 1, Relaxed);
                true
            }
            _ => false,
        }
    }

    /// By the owner.
    pub fn exit(&self) {
        match self.reentries.load(Relaxed) {
            0 => self.release(),
            reentries => self.reentries.store(reentries - 1, Relaxed),
        }
    }

    fn release(&self) {
        self.owner.store(0, SeqCst);
        self.wake_one();
    }

    fn wake_one(&self) {
        if self.has_sleepers.load(SeqCst) {
            let take = |queues: &mut Queues| {
                queues.entering.remove(position(&queues.entering, self.starving.load(SeqCst)).unwrap_or(0))
            };
            self.change_queues(take).inspect(|record| record.parker.unpark());
        }
    }

    fn change_queues<R>(&self, change: impl FnOnce(&mut Queues) -> R) -> R {
        let mut queues = self.queues.lock().expect("poisoned");
        let result = change(&mut queues);
        self.has_sleepers.store(!queues.entering.is_empty(), SeqCst);
        result
    }

    /// Sleeps until the lock is this thread's.
    pub fn contend(&self, thread: &mut Mutator, deadline: Option<Instant>, manner: Manner) -> Woken {
        let record = record::current(thread).clone();
        let (id, started) = (record.managed_id, Instant::now());
        let mut has_slept = false;
        let woken = record.parker.wait(thread, deadline, manner, |_| {
            // Queued before trying, so that an exit in between is not missed.
            self.change_queues(|queues| match position(&queues.entering, id) {
                None if has_slept => queues.entering.push_front(record.clone()),
                None => queues.entering.push_back(record.clone()),
                Some(_) => {}
            });
            if std::mem::replace(&mut has_slept, true) && started.elapsed() > STARVATION {
                let _ = self.starving.compare_exchange(0, id, SeqCst, SeqCst);
            }
            self.try_enter(id)
        });
        self.change_queues(|queues| remove(&mut queues.entering, id));
        let _ = self.starving.compare_exchange(id, 0, SeqCst, SeqCst);
        if !matches!(woken, Woken::Ready) {
            // This thread may have used up the wake-up that another needs.
            self.wake_one();
        }
        woken
    }

    /// By the owner, who has the lock again afterwards, whatever the outcome.
    pub fn wait(&self, thread: &mut Mutator, deadline: Option<Instant>) -> Woken {
        let record = record::current(thread).clone();
        let id = record.managed_id;
        self.change_queues(|queues| queues.waiting.push_back(record.clone()));
        let reentries = self.reentries.swap(0, Relaxed);
        self.release();
        let is_pulsed = |_: &Mutator| self.change_queues(|queues| position(&queues.waiting, id).is_none());
        let woken = record.parker.wait(thread, deadline, Manner::Notifying, is_pulsed);
        let was_pulsed = !self.change_queues(|queues| remove(&mut queues.waiting, id));
        self.contend(thread, None, Manner::Uninterruptible);
        self.reentries.store(reentries, Relaxed);
        if was_pulsed && matches!(woken, Woken::Interrupted) {
            // The pulse must not be lost, so the interruption is left for the next wait.
            record.parker.interrupt();
        }
        if was_pulsed && !matches!(woken, Woken::Failed(_)) { Woken::Ready } else { woken }
    }

    /// By the owner. The pulsed threads could not enter yet, so they sleep on until it exits.
    pub fn pulse(&self, count: usize) {
        self.change_queues(|Queues { entering, waiting }| entering.extend(waiting.drain(..count.min(waiting.len()))));
    }
}

const FIRST_CHUNK: u32 = 16;

/// Finding a monitor takes no lock: they lie in chunks that double in size and never move.
#[derive(Default)]
pub(super) struct MonitorTable {
    chunks: [OnceLock<Box<[Monitor]>>; 28],
    entries: Mutex<Entries>,
    pub contentions: AtomicU64,
    thin_sleepers: [ThinSleepers; 32],
}

/// The threads that wait for the owners of some thin locks to let go.
#[derive(Default)]
pub(super) struct ThinSleepers {
    pub count: AtomicU32,
    pub inflated: Condition,
}

#[derive(Default)]
struct Entries {
    /// For each monitor in use, a weak handle to its object.
    objects: Vec<Option<cilica_gc::Handle>>,
    free: Vec<u32>,
    /// The table grows to this size before it looks for dead objects again.
    next_sweep: usize,
}

impl MonitorTable {
    #[inline]
    pub fn get(&self, index: u32) -> &Monitor {
        let chunk = (index / FIRST_CHUNK + 1).ilog2();
        let monitors =
            self.chunks[chunk as usize].get_or_init(|| (0..FIRST_CHUNK << chunk).map(|_| Monitor::default()).collect());
        &monitors[(index + FIRST_CHUNK - (FIRST_CHUNK << chunk)) as usize]
    }

    #[inline]
    pub fn thin_sleepers(&self, hash_code: u32) -> &ThinSleepers {
        &self.thin_sleepers[hash_code as usize % self.thin_sleepers.len()]
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().expect("poisoned")
    }

    /// A monitor that is `object`'s until that dies, or the monitor is released.
    pub fn reserve(&self, thread: &Mutator, object: Obj<'_>) -> u32 {
        let mut entries = self.entries();
        if entries.free.is_empty() && entries.objects.len() >= entries.next_sweep {
            for index in 0..entries.objects.len() {
                if entries.objects[index].is_some_and(|handle| handle.target() == 0) {
                    entries.release(thread, index as u32);
                }
            }
            entries.next_sweep = 2 * (entries.objects.len() - entries.free.len()) + FIRST_CHUNK as usize;
        }
        let index = entries.free.pop().unwrap_or_else(|| {
            entries.objects.push(None);
            entries.objects.len() as u32 - 1
        });
        // SAFETY: an `Obj` is alive, and no collection runs while one exists.
        let handle =
            unsafe { thread.runtime().heap.new_handle(HandleKind::WeakTrackingResurrection, object.address()) };
        entries.objects[index as usize] = Some(handle);
        index
    }

    pub fn release(&self, thread: &Mutator, index: u32) {
        self.entries().release(thread, index);
    }
}

impl Entries {
    fn release(&mut self, thread: &Mutator, index: u32) {
        if let Some(handle) = self.objects[index as usize].take() {
            // SAFETY: the table had the only copy of the handle.
            unsafe { thread.runtime().heap.free_handle(handle) };
            self.free.push(index);
        }
    }
}
