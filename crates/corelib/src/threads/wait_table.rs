//! Events, semaphores and mutexes, with the semantics of their Win32 namesakes.
//!
//! One lock guards them all, so that waiting for several is atomic. Whoever signals an object satisfies
//! its waits on the spot; otherwise a set and a reset in quick succession would release nobody.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use hashbrown::HashMap;

use super::park::Parker;

pub(super) const ABANDONED: u32 = 0x80;

#[derive(Clone, Copy)]
pub(super) enum Waitable {
    Event { is_set: bool, resets_manually: bool },
    Semaphore { count: u32, maximum: u32 },
    Mutex { owner: u32, depth: u32, is_abandoned: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    InvalidHandle,
    NotOwner,
    TooManyPosts,
}

impl Waitable {
    fn admits(self, thread: u32) -> bool {
        match self {
            Self::Event { is_set, .. } => is_set,
            Self::Semaphore { count, .. } => count != 0,
            Self::Mutex { owner, depth, .. } => depth == 0 || owner == thread,
        }
    }

    /// Returns whether it was an abandoned mutex.
    fn acquire(&mut self, thread: u32) -> bool {
        match self {
            Self::Event { is_set, resets_manually } => *is_set = *resets_manually,
            Self::Semaphore { count, .. } => *count -= 1,
            Self::Mutex { owner, depth, is_abandoned } => {
                (*owner, *depth) = (thread, *depth + 1);
                return std::mem::take(is_abandoned);
            }
        }
        false
    }

    /// Sets an event, or releases a mutex once, or a semaphore `posts` times. Returns a semaphore's former count.
    pub fn signal(&mut self, thread: u32, posts: u32) -> Result<u32, Fault> {
        match self {
            Self::Event { is_set, .. } => *is_set = true,
            Self::Semaphore { count, maximum } if posts > *maximum - *count => return Err(Fault::TooManyPosts),
            Self::Semaphore { count, .. } => return Ok(std::mem::replace(count, *count + posts)),
            Self::Mutex { owner, depth, .. } if *depth == 0 || *owner != thread => return Err(Fault::NotOwner),
            Self::Mutex { depth, .. } => *depth -= 1,
        }
        Ok(0)
    }
}

pub(super) struct Wait {
    pub thread: u32,
    pub parker: Arc<Parker>,
    pub handles: Vec<usize>,
    pub needs_all: bool,
    /// Goes ahead of the waits that are there, which keeps a pool's busiest threads warm.
    pub has_priority: bool,
    /// The index of the handle that satisfied it, plus [`ABANDONED`] if that was an abandoned mutex.
    pub result: OnceLock<u32>,
}

struct Entry {
    state: Waitable,
    waits: VecDeque<Arc<Wait>>,
}

#[derive(Default)]
pub(super) struct Objects {
    entries: HashMap<usize, Entry>,
    /// The handles of the mutexes, which every thread looks through as it ends.
    mutexes: Vec<usize>,
    last_handle: usize,
}

#[derive(Default)]
pub(super) struct WaitTable(Mutex<Objects>);

impl WaitTable {
    pub fn lock(&self) -> MutexGuard<'_, Objects> {
        self.0.lock().expect("poisoned")
    }

    pub fn abandon_mutexes(&self, thread: u32) {
        let mut objects = self.lock();
        for handle in objects.mutexes.clone() {
            let _ = objects.change(handle, |state| {
                if matches!(*state, Waitable::Mutex { owner, depth, .. } if owner == thread && depth != 0) {
                    *state = Waitable::Mutex { owner: 0, depth: 0, is_abandoned: true };
                }
                Ok(())
            });
        }
    }
}

impl Objects {
    pub fn create(&mut self, state: Waitable) -> usize {
        self.last_handle += 4;
        self.entries.insert(self.last_handle, Entry { state, waits: VecDeque::new() });
        if matches!(state, Waitable::Mutex { .. }) {
            self.mutexes.push(self.last_handle);
        }
        self.last_handle
    }

    pub fn close(&mut self, handle: usize) -> Result<(), Fault> {
        if let Waitable::Mutex { .. } = self.entries.remove(&handle).ok_or(Fault::InvalidHandle)?.state {
            self.mutexes.retain(|&other| other != handle);
        }
        Ok(())
    }

    /// Changes an object, then satisfies the waits that it can, oldest first.
    pub fn change<R>(
        &mut self,
        handle: usize,
        change: impl FnOnce(&mut Waitable) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        let result = change(&mut self.entries.get_mut(&handle).ok_or(Fault::InvalidHandle)?.state)?;
        let mut next = 0;
        while let Some(wait) = self.entries[&handle].waits.get(next).filter(|wait| self.admits(handle, wait)).cloned() {
            if self.try_satisfy(&wait) {
                self.withdraw(&wait);
                wait.parker.unpark();
            } else {
                next += 1;
            }
        }
        Ok(result)
    }

    /// Satisfies the wait at once, or queues it.
    pub fn begin(&mut self, wait: &Arc<Wait>) -> Result<(), Fault> {
        if !wait.handles.iter().all(|handle| self.entries.contains_key(handle)) {
            return Err(Fault::InvalidHandle);
        }
        if !self.try_satisfy(wait) {
            self.each_queue(wait, |waits| {
                if wait.has_priority { waits.push_front(wait.clone()) } else { waits.push_back(wait.clone()) }
            });
        }
        Ok(())
    }

    pub fn withdraw(&mut self, wait: &Arc<Wait>) {
        self.each_queue(wait, |waits| waits.retain(|other| !Arc::ptr_eq(other, wait)));
    }

    fn each_queue(&mut self, wait: &Wait, mut change: impl FnMut(&mut VecDeque<Arc<Wait>>)) {
        for handle in &wait.handles {
            if let Some(entry) = self.entries.get_mut(handle) {
                change(&mut entry.waits);
            }
        }
    }

    fn admits(&self, handle: usize, wait: &Wait) -> bool {
        self.entries.get(&handle).is_some_and(|entry| entry.state.admits(wait.thread))
    }

    fn try_satisfy(&mut self, wait: &Wait) -> bool {
        let admits = |&handle: &usize| self.admits(handle, wait);
        let acquired = match wait.needs_all {
            true => wait.handles.iter().all(admits).then_some(0..wait.handles.len()),
            false => wait.handles.iter().position(admits).map(|index| index..index + 1),
        };
        let Some(acquired) = acquired else { return false };
        let mut result = acquired.start as u32;
        for handle in &wait.handles[acquired] {
            if self.entries.get_mut(handle).is_some_and(|entry| entry.state.acquire(wait.thread)) {
                result |= ABANDONED;
            }
        }
        wait.result.set(result).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn begin(objects: &mut Objects, thread: u32, handles: &[usize], needs_all: bool) -> Arc<Wait> {
        let (parker, result) = Default::default();
        let wait = Arc::new(Wait { thread, parker, handles: handles.into(), needs_all, has_priority: false, result });
        objects.begin(&wait).unwrap();
        wait
    }

    fn signal(objects: &mut Objects, handle: usize) -> Result<u32, Fault> {
        objects.change(handle, |state| state.signal(1, 1))
    }

    #[test]
    fn each_set_of_an_automatic_event_releases_one_wait() {
        let objects = &mut Objects::default();
        let event = objects.create(Waitable::Event { is_set: false, resets_manually: false });
        let waits = [2, 3, 4].map(|thread| begin(objects, thread, &[event], false));
        assert_eq!([signal(objects, event), signal(objects, event)], [Ok(0); 2]);
        assert_eq!(waits.map(|wait| wait.result.get().copied()), [Some(0), Some(0), None]);
    }

    #[test]
    fn a_wait_for_all_takes_nothing_until_it_can_take_everything() {
        let objects = &mut Objects::default();
        let [first, second] = [0, 0].map(|count| objects.create(Waitable::Semaphore { count, maximum: 1 }));
        let (all, any) = (begin(objects, 2, &[first, second], true), begin(objects, 3, &[first, second], false));
        signal(objects, second).unwrap();
        assert_eq!((all.result.get(), any.result.get()), (None, Some(&1)));
        signal(objects, second).unwrap();
        assert_eq!(signal(objects, second), Err(Fault::TooManyPosts));
        signal(objects, first).unwrap();
        assert_eq!(all.result.get(), Some(&0));
    }

    #[test]
    fn the_next_owner_learns_that_a_mutex_was_abandoned() {
        let table = WaitTable::default();
        let mutex = table.lock().create(Waitable::Mutex { owner: 2, depth: 3, is_abandoned: false });
        let wait = begin(&mut table.lock(), 1, &[mutex], false);
        assert_eq!(signal(&mut table.lock(), mutex), Err(Fault::NotOwner));
        table.abandon_mutexes(2);
        assert_eq!(wait.result.get(), Some(&ABANDONED));
        assert_eq!(signal(&mut table.lock(), mutex), Ok(0));
    }
}
