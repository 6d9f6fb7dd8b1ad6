//! The jobs that wait for the optimizer. A large program has thousands, and asks for each again at every tick.

use std::collections::BTreeMap;
use std::hash::Hash;

use hashbrown::HashMap;

/// The most asked for goes first; among equals the newest, since callers tick after their callees.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Urgency {
    requests: u32,
    arrival: u64,
}

pub(super) struct Queue<Job> {
    order: BTreeMap<Urgency, Job>,
    urgencies: HashMap<Job, Urgency>,
    arrivals: u64,
}

impl<Job> Default for Queue<Job> {
    fn default() -> Self {
        Self { order: BTreeMap::new(), urgencies: HashMap::new(), arrivals: 0 }
    }
}

impl<Job: Copy + Eq + Hash> Queue<Job> {
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn push(&mut self, job: Job) {
        self.arrivals += 1;
        let urgency = Urgency { requests: 1, arrival: self.arrivals };
        if let Some(earlier) = self.urgencies.insert(job, urgency) {
            self.order.remove(&earlier);
        }
        self.order.insert(urgency, job);
    }

    /// Does nothing for a job that has been taken.
    pub fn hasten(&mut self, job: Job) {
        if let Some(urgency) = self.urgencies.get_mut(&job) {
            self.order.remove(urgency);
            urgency.requests = urgency.requests.saturating_add(1);
            self.order.insert(*urgency, job);
        }
    }

    pub fn pop(&mut self) -> Option<Job> {
        let (_, job) = self.order.pop_last()?;
        self.urgencies.remove(&job);
        Some(job)
    }

    pub fn retain(&mut self, keep: impl Fn(&Job) -> bool) {
        self.order.retain(|_, job| keep(job));
        self.urgencies.retain(|job, _| keep(job));
    }
}

#[cfg(test)]
mod tests {
    use super::Queue;

    #[test]
    fn the_most_asked_for_goes_first_then_the_newest() {
        let mut queue = Queue::default();
        "abcd".chars().for_each(|job| queue.push(job));
        queue.hasten('a');
        queue.hasten('z');
        queue.retain(|&job| job != 'c');
        assert_eq!(std::iter::from_fn(|| queue.pop()).collect::<String>(), "adb");
    }
}
