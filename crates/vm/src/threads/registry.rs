//! The runtime's threads, and stopping them all.
//!
//! A thread changes mode with a plain store and then reads its poll word. The thread that wants a
//! pause sets every poll word and then forces a fence on all processors, so that either it sees the
//! mode or the other sees the poll. That waits for an answer from each busy processor, which can take milliseconds
//! in a virtual machine; so a thread that sleeps runs a fence of its own on waking, and needs no other.

use std::sync::atomic::{AtomicU32, Ordering, compiler_fence, fence};
use std::sync::{Mutex, MutexGuard};

use cilica_abi::thread::{MODE_MANAGED, MODE_NATIVE};

use super::mutator::Mutator;
use crate::memory::Mapping;
use crate::tracing::sampler::Whereabouts;

/// The bits of a thread's poll word.
const PAUSE: u32 = 1;
pub(crate) const ABORT: u32 = 2;
const SAMPLE: u32 = 4;
/// The thread's domain has ended.
pub(crate) const END: u32 = 8;
/// A debugger has stopped the program.
pub(crate) const HOLD: u32 = 16;

pub(crate) struct Registry {
    /// Addresses of `Mutator`s. Held for the whole of a pause.
    threads: Mutex<Vec<usize>>,
    next_id: AtomicU32,
    /// Where `membarrier` is refused, changing this page's protection interrupts the processors.
    fence_page: Option<Mapping>,
}

pub(crate) fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

impl Registry {
    pub fn new() -> std::io::Result<Self> {
        // Registering is instant while the process has one thread, and takes milliseconds later.
        let registered = membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
        if !registered && !crate::transitions::PROTECTION_INTERRUPTS {
            return Err(std::io::Error::other("the system refuses `membarrier`"));
        }
        let fence_page = if registered { None } else { Some(Mapping::anonymous(4096)?) };
        Ok(Self { threads: Mutex::default(), next_id: AtomicU32::new(1), fence_page })
    }

    /// Keeps pauses away. A thread in managed mode must not wait here.
    pub fn lock(&self) -> MutexGuard<'_, Vec<usize>> {
        self.threads.lock().expect("poisoned")
    }

    pub fn new_managed_id(&self) -> u32 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Has the threads in managed code sample themselves, and runs `sample` on the others while they stay out of it.
    pub fn ask_for_samples(&self, sample: impl Fn(&Mutator)) {
        let addresses = self.lock();
        // SAFETY: a thread removes itself, under this lock, before its `Mutator` is freed.
        let threads = addresses.iter().map(|&address| unsafe { &*(address as *const Mutator) });
        let is_outside = |thread: &&Mutator| thread.context.mode.load(Ordering::Acquire) != MODE_MANAGED;
        let (outside, inside): (Vec<_>, Vec<_>) = threads.partition(is_outside);
        inside.iter().for_each(|thread| _ = thread.context.poll.fetch_or(SAMPLE, Ordering::Relaxed));
        outside.iter().for_each(|thread| _ = thread.context.poll.fetch_or(PAUSE, Ordering::Relaxed));
        if !outside.is_empty() {
            self.fence_all_processors();
        }
        for thread in outside {
            if is_outside(&thread) {
                sample(thread);
            }
            thread.context.poll.fetch_and(!(PAUSE | SAMPLE), Ordering::Release);
        }
    }

    fn fence_all_processors(&self) {
        let Some(page) = &self.fence_page else {
            assert!(membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED), "membarrier failed after registering");
            return;
        };
        // SAFETY: the page is ours alone, under the registry's lock, and writable when written.
        unsafe {
            libc::mprotect(page.start as *mut _, page.len, libc::PROT_READ | libc::PROT_WRITE);
            (page.start as *mut u8).write_volatile(1);
            libc::mprotect(page.start as *mut _, page.len, libc::PROT_NONE);
        }
    }
}

impl Mutator {
    /// Runs `work`, which must not touch the heap, while other threads are free to collect.
    pub fn blocking<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.context.mode.store(MODE_NATIVE, Ordering::Release);
        let result = work();
        self.enter_managed_mode();
        result
    }

    /// [`Self::blocking`] for a long wait or long work, which must not enter managed mode.
    pub fn sleeping<R>(&mut self, wait: impl FnOnce() -> R) -> R {
        self.context.mode.store(MODE_NATIVE, Ordering::Release);
        self.is_asleep.store(true, Ordering::Release);
        let result = wait();
        self.is_asleep.store(false, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.enter_managed_mode();
        result
    }

    /// Waits for a pause to end, or gives a sample, if one is wanted.
    pub fn poll(&mut self) {
        let requests = self.context.poll.load(Ordering::Acquire);
        if requests & PAUSE != 0 {
            self.enter_managed_mode();
        }
        if requests & SAMPLE != 0 {
            self.context.poll.fetch_and(!SAMPLE, Ordering::Relaxed);
            let errno = errno::errno();
            self.give_sample(Whereabouts::InManagedCode);
            errno::set_errno(errno);
        }
    }

    #[inline(always)]
    pub(crate) fn enter_managed_mode(&mut self) {
        loop {
            self.context.mode.store(MODE_MANAGED, Ordering::Relaxed);
            compiler_fence(Ordering::SeqCst);
            if self.context.poll.load(Ordering::Acquire) & PAUSE == 0 {
                return;
            }
            self.sit_out_pause();
        }
    }

    #[cold]
    fn sit_out_pause(&mut self) {
        // Native code's caller may be about to read `errno`, which waiting can change.
        let errno = errno::errno();
        self.context.mode.store(MODE_NATIVE, Ordering::Release);
        drop(self.runtime().threads.lock());
        errno::set_errno(errno);
    }

    /// A full fence on every processor that runs a thread of this process.
    pub fn fence_all_processors(&mut self) {
        let registry = &self.runtime().threads;
        self.blocking(|| {
            let _threads = registry.lock();
            registry.fence_all_processors();
        });
    }

    /// Runs `work` on each thread, this one included. They keep running.
    pub(crate) fn with_each_thread(&mut self, work: impl FnMut(&Mutator)) {
        let registry = &self.runtime().threads;
        // SAFETY: a thread removes itself, under the lock, before its `Mutator` is freed.
        let thread_at = |&address: &usize| unsafe { &*(address as *const Mutator) };
        self.blocking(|| registry.lock().iter().map(thread_at).for_each(work));
    }

    /// Runs `work` on all threads, this one included, while none of them runs managed code.
    pub fn with_world_stopped<R>(&mut self, work: impl FnOnce(&[&Mutator]) -> R) -> R {
        let (registry, own) = (&self.runtime().threads, std::ptr::from_ref(self));
        self.blocking(|| {
            let addresses = registry.lock();
            // SAFETY: a thread removes itself, under this lock, before its `Mutator` is freed.
            let threads: Vec<&Mutator> =
                addresses.iter().map(|&address| unsafe { &*(address as *const Mutator) }).collect();
            threads.iter().for_each(|thread| _ = thread.context.poll.fetch_or(PAUSE, Ordering::Relaxed));
            fence(Ordering::SeqCst);
            if threads.iter().any(|&thread| !std::ptr::eq(thread, own) && !thread.is_asleep.load(Ordering::Acquire)) {
                registry.fence_all_processors();
            }
            threads.iter().for_each(|thread| thread.wait_until_stopped());
            let result = work(&threads);
            threads.iter().for_each(|thread| _ = thread.context.poll.fetch_and(!PAUSE, Ordering::Release));
            result
        })
    }

    fn wait_until_stopped(&self) {
        let mut spins = 0u32;
        while self.context.mode.load(Ordering::Acquire) == MODE_MANAGED {
            spins += 1;
            match spins {
                ..200 => std::hint::spin_loop(),
                200..400 => std::thread::yield_now(),
                _ => std::thread::sleep(std::time::Duration::from_micros(50)),
            }
        }
    }
}
