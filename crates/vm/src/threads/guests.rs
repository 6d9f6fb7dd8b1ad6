//! *Guests* are threads that the runtime did not start, and that have called it. Each stays attached for the rest of its
//! life, so that calls are cheap and it keeps one `Thread` object and one set of thread statics.

use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cilica_abi::thread::MODE_NATIVE;

use super::mutator::{CURRENT, Mutator};
use crate::exceptions::fatal;
use crate::runtime::Runtime;

thread_local! {
    /// This thread's mutator for each runtime that it is attached to.
    static VISITS: RefCell<Vec<Visit>> = const { RefCell::new(Vec::new()) };
}

/// Keeps a domain from being freed while an ending thread detaches from it.
fn lock_departures() -> MutexGuard<'static, ()> {
    static DEPARTURES: Mutex<()> = Mutex::new(());
    DEPARTURES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Owns the mutator's memory, even after its runtime has detached it.
struct Visit(NonNull<Mutator>);

impl Visit {
    fn thread(&self) -> &Mutator {
        // SAFETY: it lives until this is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        // `exit` runs a thread's destructors in the middle of its calls.
        if !self.thread().is_idle() {
            return;
        }
        CURRENT.set(CURRENT.get().filter(|&current| current != self.0));
        let _departures = self.thread().is_guest.then(lock_departures);
        // SAFETY: it is idle, this is its own thread, and its runtime is there while it is attached.
        unsafe {
            if self.thread().is_attached() {
                Mutator::detach(self.0, &mut self.thread().runtime().threads.lock());
            }
            drop(Box::from_raw(self.0.as_ptr()));
        }
    }
}

impl Mutator {
    /// It is in no call of its runtime's.
    pub(crate) fn is_idle(&self) -> bool {
        self.context.mode.load(Ordering::Acquire) == MODE_NATIVE
            && self.exit_record() == 0
            && self.entries.load(Ordering::Acquire) == 0
    }
}

impl Runtime {
    /// Lets a thread that the runtime has started run managed code during `work`. It is no guest.
    pub fn attach<R>(&'static self, managed_id: u32, work: impl FnOnce(&mut Mutator) -> R) -> std::io::Result<R> {
        let mut own = self.new_mutator(managed_id, false)?;
        VISITS.with_borrow_mut(|visits| visits.push(Visit(own)));
        CURRENT.set(Some(own));
        // SAFETY: the mutator lives until its visit is dropped.
        let thread = unsafe { own.as_mut() };
        thread.enter_managed_mode();
        let result = work(thread);
        thread.context.mode.store(MODE_NATIVE, Ordering::Release);
        let ended = VISITS.with_borrow_mut(|visits| visits.extract_if(.., |visit| visit.0 == own).next());
        drop(ended);
        Ok(result)
    }

    /// Runs `work` in managed mode, for a function that native code has called on any thread.
    #[inline]
    pub fn enter_from_native<R: Send>(&'static self, work: impl FnOnce(&mut Mutator) -> R) -> R {
        self.as_guest(|thread| {
            thread.enter_managed_mode();
            let result = thread.scope(work);
            thread.context.mode.store(MODE_NATIVE, Ordering::Release);
            result
        })
    }

    /// `work` starts and ends in native mode.
    #[inline]
    pub(crate) fn as_guest<R>(&'static self, work: impl FnOnce(&mut Mutator) -> R) -> R {
        let (mut thread, outer) = match self.current_thread() {
            Some(thread) => (thread, None),
            None => self.switch_to_guest(),
        };
        // SAFETY: the current thread's mutator is alive, and unused while its thread is in native code.
        let thread = unsafe { thread.as_mut() };
        let entries = thread.entries.load(Ordering::Relaxed);
        thread.entries.store(entries + 1, Ordering::Relaxed);
        let result = work(thread);
        thread.entries.store(entries, Ordering::Release);
        drop(outer);
        result
    }

    #[inline]
    pub(crate) fn current_thread(&self) -> Option<NonNull<Mutator>> {
        // SAFETY: the current mutator's memory is this thread's own.
        CURRENT.get().filter(|thread| unsafe { thread.as_ref() }.belongs_to(self))
    }

    /// The box keeps the result in registers, for the sake of callers that do not come here.
    #[cold]
    fn switch_to_guest(&'static self) -> (NonNull<Mutator>, Option<Box<Outer>>) {
        // SAFETY: the current mutator's memory is this thread's own.
        let is_in_use = |outer: &NonNull<Mutator>| unsafe { !outer.as_ref().is_guest || !outer.as_ref().is_idle() };
        let busy = Mutator::current().filter(is_in_use);
        let visit = || {
            let attached = self.new_mutator(self.new_managed_id(), true);
            Visit(attached.unwrap_or_else(|error| fatal(format_args!("cannot attach a native thread: {error}"))))
        };
        let lasting = VISITS.try_with(|visits| {
            let mut visits = visits.borrow_mut();
            visits.retain(|visit| visit.thread().is_attached());
            visits.iter().find(|visit| visit.thread().belongs_to(self)).map(|visit| visit.0).unwrap_or_else(|| {
                visits.push(visit());
                visits[visits.len() - 1].0
            })
        });
        // A thread that is already ending is let go at once.
        let brief = lasting.is_err().then(visit);
        let thread = lasting.ok().or(brief.as_ref().map(|visit| visit.0)).expect("one or the other");
        CURRENT.set(Some(thread));
        (thread, (busy.is_some() || brief.is_some()).then(|| Box::new(Outer { thread: busy, _brief: brief })))
    }

    /// Detaches the guests that are outside a domain that has ended. Returns whether no thread is left.
    pub(crate) fn release_idle_guests(&self) -> bool {
        let (_departures, mut threads) = (lock_departures(), self.threads.lock());
        for address in threads.clone() {
            let thread = NonNull::new(address as *mut Mutator).expect("a mutator's address");
            // SAFETY: a listed mutator is alive. Nothing may call a domain that is being unloaded, so an idle one stays so.
            unsafe {
                if thread.as_ref().is_guest && thread.as_ref().is_idle() {
                    Mutator::detach(thread, &mut threads);
                }
            }
        }
        threads.is_empty()
    }
}

/// Gives the thread back to the runtime that it was in.
struct Outer {
    thread: Option<NonNull<Mutator>>,
    _brief: Option<Visit>,
}

impl Drop for Outer {
    fn drop(&mut self) {
        CURRENT.set(self.thread);
    }
}
