//! The work that several threads share, and the knowledge of when all of it is done.
//!
//! A thread is *active* from taking a packet until it hands back what is left of it. Work exists only in the pool or
//! with an active thread, so an empty pool with none active has no work anywhere.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::sync::{AtomicBool, AtomicUsize, Condvar, Mutex, MutexGuard};

pub(crate) struct Pool<Packet> {
    shared: Mutex<Shared<Packet>>,
    changed: Condvar,
    /// Changed under the lock, and read without it by threads that might share.
    waiting: AtomicUsize,
    is_cancelled: AtomicBool,
}

struct Shared<Packet> {
    packets: Vec<Packet>,
    active: usize,
}

impl<Packet> Default for Pool<Packet> {
    fn default() -> Self {
        Self {
            shared: Mutex::new(Shared { packets: Vec::new(), active: 0 }),
            changed: Condvar::new(),
            waiting: AtomicUsize::new(0),
            is_cancelled: AtomicBool::new(false),
        }
    }
}

impl<Packet> Pool<Packet> {
    fn lock(&self) -> MutexGuard<'_, Shared<Packet>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn give(&self, packet: Packet) {
        self.lock().packets.push(packet);
        self.wake();
    }

    /// Makes this thread active. Waits while others might share; `None` when no work is left, or at the deadline.
    pub fn take(&self, deadline: Option<Instant>) -> Option<Packet> {
        let mut shared = self.lock();
        loop {
            if self.is_cancelled() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return None;
            }
            if let Some(packet) = shared.packets.pop() {
                shared.active += 1;
                return Some(packet);
            }
            if shared.active == 0 {
                return None;
            }
            shared = self.wait(shared, deadline);
        }
    }

    /// Ends this thread's activity.
    pub fn hand_back(&self, rest: Option<Packet>) {
        let mut shared = self.lock();
        shared.packets.extend(rest);
        shared.active -= 1;
        drop(shared);
        self.wake();
    }

    pub fn is_idle(&self) -> bool {
        let shared = self.lock();
        shared.packets.is_empty() && shared.active == 0
    }

    /// Whether an active thread should give some of its work away.
    pub fn is_hungry(&self) -> bool {
        self.waiting.load(Relaxed) != 0
    }

    /// Whether an active thread should hand back its work now.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }

    /// Waits until no thread is active, and drops all work.
    pub fn cancel(&self) {
        let mut shared = self.lock();
        self.is_cancelled.store(true, Relaxed);
        while shared.active != 0 {
            shared = self.wait(shared, None);
        }
        shared.packets = Vec::new();
        self.is_cancelled.store(false, Relaxed);
    }

    fn wait<'a>(
        &'a self,
        shared: MutexGuard<'a, Shared<Packet>>,
        deadline: Option<Instant>,
    ) -> MutexGuard<'a, Shared<Packet>> {
        self.waiting.fetch_add(1, Relaxed);
        let shared = if deadline.is_some() {
            // A sleeper can wake milliseconds late.
            drop(shared);
            (0..64).for_each(|_| std::hint::spin_loop());
            std::thread::yield_now();
            self.lock()
        } else {
            self.changed.wait(shared).unwrap_or_else(PoisonError::into_inner)
        };
        self.waiting.fetch_sub(1, Relaxed);
        shared
    }

    /// After a change under the lock, which has shown this thread every waiter that missed the change.
    fn wake(&self) {
        if self.is_hungry() {
            self.changed.notify_all();
        }
    }
}
