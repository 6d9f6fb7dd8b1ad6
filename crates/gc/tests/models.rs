//! Runs the markers' pool, from its own source, in every interleaving of a few threads.

#[path = "../src/concurrent/pool.rs"]
mod pool;

mod sync {
    pub(super) use loom::sync::atomic::{AtomicBool, AtomicUsize};
    pub(super) use loom::sync::{Condvar, Mutex, MutexGuard};
}

use std::sync::atomic::Ordering::Relaxed;

use loom::sync::Arc;
use loom::thread;
use sync::{AtomicBool, AtomicUsize};

/// Two paths lead to the last object.
const REFERENTS: [&[usize]; 4] = [&[1, 2], &[3], &[3], &[]];

#[derive(Default)]
struct Graph {
    pool: pool::Pool<Vec<usize>>,
    marks: [AtomicBool; 4],
    scanned: AtomicUsize,
}

impl Graph {
    fn with_root() -> Arc<Self> {
        let graph = Arc::new(Self::default());
        graph.pool.give(vec![0]);
        graph
    }

    /// What `Marker::work` does. The marks are relaxed, as they are there: only the pool orders them.
    fn work(&self) {
        while let Some(mut stack) = self.pool.take(None) {
            while let Some(object) = stack.pop() {
                if !self.marks[object].swap(true, Relaxed) {
                    self.scanned.fetch_add(1, Relaxed);
                    stack.extend(REFERENTS[object]);
                }
                if self.pool.is_cancelled() {
                    break;
                }
                if stack.len() >= 2 && self.pool.is_hungry() {
                    self.pool.give(stack.split_off(1));
                }
            }
            self.pool.hand_back(Some(stack).filter(|rest| !rest.is_empty()));
        }
    }
}

fn start_marker(graph: &Arc<Graph>) -> thread::JoinHandle<()> {
    let graph = graph.clone();
    thread::spawn(move || graph.work())
}

fn check(model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(model);
}

#[test]
fn a_marker_stops_only_when_every_object_is_scanned_once() {
    check(|| {
        let graph = Graph::with_root();
        let other = start_marker(&graph);
        graph.work();
        assert_eq!(graph.scanned.load(Relaxed), REFERENTS.len());
        other.join().unwrap();
    });
}

#[test]
fn a_pause_that_finds_the_pool_idle_sees_every_mark() {
    check(|| {
        let graph = Graph::with_root();
        let markers = [start_marker(&graph), start_marker(&graph)];
        if graph.pool.is_idle() {
            assert!(graph.marks.iter().all(|mark| mark.load(Relaxed)));
        }
        markers.into_iter().for_each(|marker| marker.join().unwrap());
    });
}

#[test]
fn work_from_a_barrier_is_done_or_still_in_the_pool() {
    check(|| {
        let graph = Arc::new(Graph::default());
        graph.pool.give(vec![1]);
        let marker = start_marker(&graph);
        graph.pool.give(vec![2]);
        marker.join().unwrap();
        assert_eq!(graph.pool.is_idle(), graph.marks[2].load(Relaxed));
    });
}

#[test]
fn no_marker_writes_after_a_cancellation() {
    check(|| {
        let graph = Graph::with_root();
        let markers = [start_marker(&graph), start_marker(&graph)];
        graph.pool.cancel();
        let scanned = graph.scanned.load(Relaxed);
        markers.into_iter().for_each(|marker| marker.join().unwrap());
        assert_eq!(graph.scanned.load(Relaxed), scanned);
        assert!(graph.pool.is_idle());
    });
}
