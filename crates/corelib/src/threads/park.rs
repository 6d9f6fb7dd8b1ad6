//! How a thread sleeps until something happens, its time is up, or it is interrupted or aborted. Collections do
//! not wait for a sleeping thread.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use cilica_vm::{AbortPoint, Handle, Mutator, Thrown};

use super::{record, wait_notification};

/// One per thread. Waking is only a hint: whoever wakes checks again what it was waiting for.
#[derive(Default)]
pub(crate) struct Parker {
    woken: Mutex<bool>,
    changed: Condvar,
    wake_ups: AtomicUsize,
    interrupted: AtomicBool,
    waiting: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manner {
    Interruptible,
    /// Interruptible, and carried out by the thread's `SynchronizationContext` if that has asked.
    Notifying,
    /// A request to interrupt or abort waits for the next wait that allows it.
    Uninterruptible,
}

#[derive(Clone, Copy)]
pub(crate) enum Woken {
    Ready,
    TimedOut,
    Interrupted,
    Aborted,
    /// The thread's domain has ended.
    Ended,
    /// The `SynchronizationContext` threw this.
    Failed(Handle),
}

impl Woken {
    /// Whether the wait succeeded.
    pub fn or_throw(self, thread: &mut Mutator) -> Result<bool, Thrown> {
        match self {
            Self::Interrupted => Err(thread
                .throw("System.Threading.ThreadInterruptedException", "Thread was interrupted from a waiting state.")),
            Self::Aborted => Err(thread.throw_abort()),
            Self::Ended => {
                thread.learns_it_must_leave();
                Err(thread.throw_end())
            }
            Self::Failed(exception) => Err(thread.throw_object(exception)),
            Self::Ready => Ok(true),
            Self::TimedOut => Ok(false),
        }
    }
}

impl Parker {
    pub fn wake_ups(&self) -> usize {
        self.wake_ups.load(SeqCst)
    }

    pub fn unpark(&self) {
        self.wake_ups.fetch_add(1, SeqCst);
        *self.woken.lock().expect("poisoned") = true;
        self.changed.notify_one();
    }

    pub fn interrupt(&self) {
        self.interrupted.store(true, SeqCst);
        self.unpark();
    }

    pub fn take_interruption(&self) -> bool {
        self.interrupted.load(SeqCst) && self.interrupted.swap(false, SeqCst)
    }

    /// `ThreadState.WaitSleepJoin`.
    pub fn is_waiting(&self) -> bool {
        self.waiting.load(SeqCst)
    }

    /// Sleeps until `is_ready`. The parker is the calling thread's.
    pub fn wait(
        &self,
        thread: &mut Mutator,
        deadline: Option<Instant>,
        manner: Manner,
        mut is_ready: impl FnMut(&Mutator) -> bool,
    ) -> Woken {
        let is_interruptible = manner != Manner::Uninterruptible;
        let woken = loop {
            let wake_ups = self.wake_ups();
            if is_ready(thread) {
                break Woken::Ready;
            }
            if thread.runtime().is_closing() {
                break Woken::Ended;
            }
            if is_interruptible && thread.is_abort_due(AbortPoint::Wait) {
                break Woken::Aborted;
            }
            if is_interruptible && self.take_interruption() {
                break Woken::Interrupted;
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break Woken::TimedOut;
            }
            self.waiting.store(true, SeqCst);
            let listener = (manner == Manner::Notifying).then(|| wait_notification::listener(thread)).flatten();
            match listener.map(|context| wait_notification::wait_through(thread, context, wake_ups, deadline)) {
                Some(Err(thrown)) => break Woken::Failed(thread.catch(thrown)),
                Some(Ok(())) => {}
                None => thread.sleeping(|| self.park(deadline)),
            }
        };
        self.waiting.store(false, SeqCst);
        woken
    }

    fn park(&self, deadline: Option<Instant>) {
        let woken = self.woken.lock().expect("poisoned");
        let mut woken = match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
            Some(time) => self.changed.wait_timeout_while(woken, time, |woken| !*woken).expect("poisoned").0,
            None => self.changed.wait_while(woken, |woken| !*woken).expect("poisoned"),
        };
        *woken = false;
    }
}

/// The threads that wait for some state to change. Change the state, then notify.
#[derive(Default)]
pub(crate) struct Condition(Mutex<Vec<Arc<Parker>>>);

impl Condition {
    pub fn notify_all(&self) {
        self.0.lock().expect("poisoned").iter().for_each(|parker| parker.unpark());
    }

    /// Returns whether `is_ready` came true in time.
    pub fn wait(
        &self,
        thread: &mut Mutator,
        deadline: Option<Instant>,
        manner: Manner,
        is_ready: impl FnMut(&Mutator) -> bool,
    ) -> Result<bool, Thrown> {
        self.wait_with(thread, deadline, manner, is_ready).or_throw(thread)
    }

    /// Neither times out nor is interrupted. It ends early only when its domain does.
    pub fn wait_regardless(&self, thread: &mut Mutator, is_ready: impl FnMut(&Mutator) -> bool) {
        self.wait_with(thread, None, Manner::Uninterruptible, is_ready);
    }

    fn wait_with(
        &self,
        thread: &mut Mutator,
        deadline: Option<Instant>,
        manner: Manner,
        is_ready: impl FnMut(&Mutator) -> bool,
    ) -> Woken {
        let parker = record::current(thread).parker.clone();
        self.0.lock().expect("poisoned").push(parker.clone());
        let woken = parker.wait(thread, deadline, manner, is_ready);
        self.0.lock().expect("poisoned").retain(|other| !Arc::ptr_eq(other, &parker));
        woken
    }
}
