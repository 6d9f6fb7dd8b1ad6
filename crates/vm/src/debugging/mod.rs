//! What a debugger needs of the runtime: to hear of stop points and exceptions, to hold threads, to find variables,
//! and to run code of its own. It decides everything itself. See [`cilica_abi::stops`].

mod evaluation;
mod frames;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, RwLock};

use cilica_abi::stops::{Arming, StopSet};
use cilica_gc::{RootKind, Roots};
use cilica_types::Module;
use evaluation::Evaluation;

use crate::object::Handle;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::threads::registry::HOLD;

/// Its methods are called in managed mode, with no lock of the runtime's held, and may collect. Code that they run does
/// not call them again, but for [`Self::on_module`].
pub trait Debugger: Send + Sync {
    fn at_stop_point(&self, thread: &mut Mutator);

    /// The thread has polled while threads are held. It may be anywhere in any code.
    fn at_hold(&self, thread: &mut Mutator);

    /// Before the stack unwinds. `catcher` is the address of the frame that will catch, if any does.
    fn on_exception(&self, thread: &mut Mutator, exception: Handle, catcher: Option<usize>);

    fn on_module(&self, thread: &mut Mutator, module: Module);

    /// Must drop what [`crate::is_dead`] says is about to be freed, and must not call the runtime.
    fn forget_dead(&self);
}

#[derive(Default)]
pub(crate) struct Debugging {
    is_attached: AtomicBool,
    debugger: RwLock<Option<Arc<dyn Debugger>>>,
    /// Taken after the registry's lock, and never held across a safepoint.
    threads: Mutex<Threads>,
    anchors: Mutex<Vec<Arc<AtomicUsize>>>,
}

#[derive(Default)]
struct Threads {
    arming: Arming,
    evaluations: Vec<Evaluation>,
}

/// A thread's extension: it works for the debugger.
#[derive(Default)]
struct Exempt(AtomicBool);

impl Debugging {
    fn threads(&self) -> MutexGuard<'_, Threads> {
        self.threads.lock().expect("poisoned")
    }

    #[inline]
    fn debugger(&self) -> Option<Arc<dyn Debugger>> {
        self.is_attached.load(Ordering::Relaxed).then(|| self.debugger.read().expect("poisoned").clone())?
    }

    /// Under the registry's lock.
    pub fn arm_new_thread(&self, thread: &Mutator) {
        if self.is_attached.load(Ordering::Relaxed) {
            thread.arm(&self.threads().arming);
        }
    }

    /// # Safety
    /// The world is stopped.
    pub unsafe fn report_roots(&self, roots: &mut Roots) {
        let mut anchors = self.anchors.lock().expect("poisoned");
        anchors.retain(|anchor| Arc::strong_count(anchor) > 1);
        // SAFETY: each holds a managed pointer, and only a thread in managed mode takes one off the list.
        anchors.iter().for_each(|anchor| unsafe { roots.report(anchor.as_ptr() as usize, RootKind::Byref) });
    }

    pub fn forget_dead(&self) {
        self.debugger().into_iter().for_each(|debugger| debugger.forget_dead());
    }
}

impl Runtime {
    pub fn has_debugger(&self) -> bool {
        self.debugging.is_attached.load(Ordering::Relaxed)
    }

    /// False if there is one already.
    pub fn attach_debugger(&self, debugger: Arc<dyn Debugger>) -> bool {
        let mut place = self.debugging.debugger.write().expect("poisoned");
        let is_free = place.is_none();
        place.get_or_insert(debugger);
        self.debugging.is_attached.store(true, Ordering::SeqCst);
        is_free
    }

    /// Not in managed mode.
    pub fn detach_debugger(&self) {
        self.arm_threads(&Arming::default);
        let mut place = self.debugging.debugger.write().expect("poisoned");
        self.debugging.is_attached.store(false, Ordering::SeqCst);
        *place = None;
    }

    /// Not in managed mode. `wanted` is asked under a lock, so of two racing calls the later answer stays.
    pub fn arm_threads(&self, wanted: &dyn Fn() -> Arming) {
        let addresses = self.threads.lock();
        let arming = wanted();
        let mut threads = self.debugging.threads();
        threads.arming = arming;
        for &address in addresses.iter().filter(|&&it| threads.evaluations.iter().all(|other| other.thread != it)) {
            // SAFETY: a thread removes itself, under the registry's lock, before its `Mutator` is freed.
            unsafe { &*(address as *const Mutator) }.arm(&arming);
        }
    }
}

impl Mutator {
    fn arm(&self, arming: &Arming) {
        let own = arming.thread.filter(|&(id, _)| id == self.managed_id()).map_or(StopSet::default(), |own| own.1);
        for (number, flag) in self.context.stops.0.iter().enumerate() {
            flag.store(arming.holds || arming.everywhere.contains(number) || own.contains(number), Ordering::Relaxed);
        }
        match arming.holds {
            true => self.context.poll.fetch_or(HOLD, Ordering::SeqCst),
            false => self.context.poll.fetch_and(!HOLD, Ordering::SeqCst),
        };
    }

    /// Runs `work`, during which this thread tells the debugger nothing. Does nothing if the thread is already so.
    pub fn for_debugger(&mut self, work: impl FnOnce(&mut Self)) {
        if !self.extension::<Exempt>().0.swap(true, Ordering::Relaxed) {
            // A stop may come between a native call and the code that reads its `errno`.
            let errno = errno::errno();
            self.scope(work);
            errno::set_errno(errno);
            self.extension::<Exempt>().0.store(false, Ordering::Relaxed);
        }
    }

    #[inline]
    pub(crate) fn tell_debugger(&mut self, tell: impl FnOnce(&dyn Debugger, &mut Self)) {
        if let Some(debugger) = self.runtime().debugging.debugger() {
            self.for_debugger(|thread| tell(&*debugger, thread));
        }
    }

    pub fn tell_debugger_of_module(&mut self, module: Module) {
        self.runtime().debugging.debugger().into_iter().for_each(|debugger| debugger.on_module(self, module));
    }

    /// Only where the thread comes straight from managed code, and so holds no lock that an evaluation could need.
    #[inline]
    pub(crate) fn obey_hold(&mut self) {
        if self.context.poll.load(Ordering::Acquire) & HOLD != 0 {
            self.tell_debugger(|debugger, thread| debugger.at_hold(thread));
        }
    }

    /// A word that the collector keeps up to date, and whose referent it keeps alive, for as long as anyone has it.
    ///
    /// # Safety
    /// `address` must be a managed pointer: into a live object, or outside the heap.
    pub unsafe fn anchor(&self, address: usize) -> Arc<AtomicUsize> {
        let (anchor, mut anchors) =
            (Arc::new(AtomicUsize::new(address)), self.runtime().debugging.anchors.lock().expect("poisoned"));
        if anchors.len() == anchors.capacity() {
            anchors.retain(|anchor| Arc::strong_count(anchor) > 1);
            let room = anchors.len() + 64;
            anchors.reserve(room);
        }
        anchors.push(anchor.clone());
        anchor
    }
}
