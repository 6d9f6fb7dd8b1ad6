//! How a runtime ends: with its process or, if it is a *domain*, alone.
//!
//! A domain's threads leave as those of a dying process do, without running any handler. Each is told through its poll
//! word, and at its next poll, wait, exception or return from native code drops its managed frames as far as the
//! nearest frame of Rust or C. Rust sees an exception there, and is refused every further call of managed code.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock};
use std::thread::Builder;
use std::time::Duration;

use cilica_abi::convention::IncomingCall;

use crate::exceptions::Thrown;
use crate::extensions::Extensions;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::threads::registry::END;
use crate::transitions::{self, Next};

/// How a runtime has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// With this exit code, after `Main` or by `Environment.Exit`.
    Exited(i32),
    /// Of an unhandled exception or `Environment.FailFast`, which it has reported on its standard error.
    Crashed,
    /// By its host.
    Stopped,
}

impl fmt::Display for Fate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(out, "has exited with code {code}"),
            Self::Crashed => out.write_str("has crashed"),
            Self::Stopped => out.write_str("was stopped"),
        }
    }
}

/// What a domain has that a runtime which owns its process has not.
#[derive(Default)]
pub struct Domain {
    /// Its standard input, output and error, where they are not the process's.
    pub streams: [Option<File>; 3],
    /// Of its heap, in bytes. It comes before the process's settings.
    pub memory_limit: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Life {
    pub domain: Option<Domain>,
    fate: OnceLock<Fate>,
    threads: Arc<OwnThreads>,
    /// Its threads have left, and another releases what it holds.
    is_being_cleaned: AtomicBool,
}

impl Life {
    pub fn new(domain: Option<Domain>) -> Self {
        Self { domain, ..Self::default() }
    }
}

/// How many threads the runtime has started that may still use it. The last one's signal outlives the runtime.
#[derive(Default)]
struct OwnThreads {
    count: Mutex<usize>,
    fewer: Condvar,
}

impl OwnThreads {
    fn count(&self) -> MutexGuard<'_, usize> {
        self.count.lock().expect("poisoned")
    }
}

struct Counted(Arc<OwnThreads>);

impl Drop for Counted {
    fn drop(&mut self) {
        *self.0.count() -= 1;
        self.0.fewer.notify_all();
    }
}

impl Runtime {
    pub fn domain(&self) -> Option<&Domain> {
        self.life.domain.as_ref()
    }

    pub fn is_domain(&self) -> bool {
        self.life.domain.is_some()
    }

    pub fn fate(&self) -> Option<Fate> {
        self.life.fate.get().copied()
    }

    /// Whether the runtime's own threads must return.
    pub fn is_closing(&self) -> bool {
        self.is_domain() && self.fate().is_some()
    }

    /// Writes to the runtime's standard error.
    pub fn report(&self, text: &str) {
        let _ = match self.domain().and_then(|domain| domain.streams[2].as_ref()) {
            Some(mut own) => own.write_all(text.as_bytes()),
            None => io::stderr().write_all(text.as_bytes()),
        };
    }

    /// Starts a thread that uses the runtime, and that returns soon after [`Self::is_closing`].
    pub fn spawn(&self, builder: Builder, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        *self.life.threads.count() += 1;
        let counted = Counted(self.life.threads.clone());
        crate::threads::spawn::spawn_detached(builder, move || {
            work();
            drop(counted);
        })
    }

    /// Returns whether no thread uses a domain that has ended, after waiting for that for at most `time`.
    pub fn is_deserted(&self, time: Duration) -> bool {
        let threads = &self.life.threads;
        let waited = threads.fewer.wait_timeout_while(threads.count(), time, |count| *count != 0);
        let has_own = *waited.expect("poisoned").0 != 0;
        if has_own || self.release_idle_guests() {
            return !has_own;
        }
        std::thread::sleep(time);
        false
    }

    /// Frees a domain, with all its memory.
    ///
    /// # Safety
    /// It is deserted, and neither it nor anything of its type system is used again.
    pub unsafe fn free(&'static self) {
        let (types, lifetimes) = (self.types, self.unloader.lifetimes());
        let runtime = std::ptr::from_ref(self).cast_mut();
        // SAFETY: `Runtime::new` leaked this box, and the caller vouches for the rest. Extensions free their handles.
        unsafe {
            Extensions::clear(&raw mut (*runtime).extensions);
            drop(Box::from_raw(runtime));
            types.free_all(&lifetimes);
        }
    }
}

impl Mutator {
    #[inline]
    pub fn must_leave(&self) -> bool {
        self.context.poll.load(Ordering::SeqCst) & END != 0
    }

    /// As [`Self::must_leave`], for a thread that may have met a consequence of the end before being told of it: a
    /// refused wait, or the failure of a class constructor that another thread has left.
    pub fn learns_it_must_leave(&self) -> bool {
        let runtime = self.runtime();
        if runtime.is_closing() && !runtime.life.is_being_cleaned.load(Ordering::SeqCst) {
            self.context.poll.fetch_or(END, Ordering::SeqCst);
        }
        self.must_leave()
    }

    /// What Rust code gets, and passes on, once the thread [must leave](Self::must_leave).
    #[cold]
    pub fn throw_end(&mut self) -> Thrown {
        self.throw_spare_out_of_memory()
    }

    /// Lets this one thread run managed code in a domain that has ended, to release what it holds. It cannot wait.
    pub fn stay_to_clean_up(&self) {
        self.runtime().life.is_being_cleaned.store(true, Ordering::SeqCst);
        self.context.poll.fetch_and(!END, Ordering::SeqCst);
    }

    /// Gives the runtime its fate, unless it has one, and returns that. A domain's threads then leave.
    pub fn end_runtime(&mut self, fate: Fate) -> Fate {
        let runtime = self.runtime();
        let is_first = runtime.life.fate.set(fate).is_ok();
        if runtime.is_domain() {
            self.context.poll.fetch_or(END, Ordering::SeqCst);
        }
        if runtime.is_domain() && is_first {
            let mut has_others = false;
            let own = std::ptr::from_ref(self);
            self.with_each_thread(|thread| {
                thread.context.poll.fetch_or(END, Ordering::SeqCst);
                (runtime.bindings.wake)(thread);
                has_others |= !std::ptr::eq(thread, own);
            });
            self.blocking(|| runtime.tiering.wake_worker());
            runtime.heap.dismiss_background_thread();
            if has_others {
                runtime.start_evicting();
            }
        }
        runtime.fate().unwrap_or(fate)
    }

    /// Has no effect on a runtime that owns its process.
    pub fn stop_runtime(&mut self) {
        if self.runtime().is_domain() {
            self.end_runtime(Fate::Stopped);
        }
    }

    /// Ends the runtime, after a failure that has been reported.
    pub fn crash(&mut self) -> Thrown {
        if !self.runtime().is_domain() {
            std::process::abort();
        }
        self.end_runtime(Fate::Crashed);
        self.throw_end()
    }

    /// Prints the message and this thread's stack, and ends the runtime.
    pub fn crash_with(&mut self, message: fmt::Arguments<'_>) -> Thrown {
        if !self.runtime().is_domain() {
            self.fail_fast(message);
        }
        let mut text = format!("{message}\n").into_bytes();
        crate::exceptions::trace::print_folded(&mut text, self.activations());
        self.runtime().report(&String::from_utf8_lossy(&text));
        self.crash()
    }

    /// Drops the managed frames above the newest entry frame. A callback from C returns zeros.
    #[cold]
    pub(crate) fn leave_managed_code(&mut self) -> Next {
        let entry = self.frames().find(|frame| frame.code.is_none()).expect("managed code stands on an entry frame");
        let pc = if entry.pc == transitions::native_entry_returned() {
            // SAFETY: the transition keeps the call's record at its stack pointer.
            unsafe { (entry.stack_pointer as *mut IncomingCall).write_bytes(0, 1) };
            entry.pc
        } else {
            let _pending = self.throw_end();
            transitions::enter_thrown()
        };
        self.resume_at(entry.resumption(pc));
        Next::Resume
    }
}
