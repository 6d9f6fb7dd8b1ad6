//! Runs the protocols of the collector's threads, from their own sources, in every interleaving of a few threads.

#[path = "../src/parallel/claim.rs"]
mod claim;
#[path = "../src/parallel/crew.rs"]
mod crew;
#[path = "../src/concurrent/pool.rs"]
mod pool;

mod sync {
    pub(super) use loom::sync::atomic::{AtomicBool, AtomicUsize};
    pub(super) use loom::sync::{Condvar, Mutex, MutexGuard};
    pub(super) use loom::thread::yield_now;

    pub(super) const FORWARDED: usize = 1;
}

use std::sync::atomic::Ordering::{Acquire, Relaxed};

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

#[test]
fn one_thread_copies_an_object_and_the_others_see_its_copy() {
    const HEADER: usize = 0x40;
    check(|| {
        let shared = Arc::new((AtomicUsize::new(HEADER), [(); 2].map(|()| AtomicUsize::new(0))));
        // Each thread has a place of its own to copy to, whose address is a multiple of eight.
        let visit = move |place: usize| {
            let (header, places) = &*shared;
            let copy = claim::claim(header, header.load(Acquire)).map(|found| {
                places[place].store(found, Relaxed);
                claim::publish(header, 8 * (place + 1));
                8 * (place + 1)
            });
            let address = copy.unwrap_or_else(|address| address);
            assert_eq!(places[address / 8 - 1].load(Relaxed), HEADER);
            (copy.is_ok(), address)
        };
        let other_visit = visit.clone();
        let other = thread::spawn(move || other_visit(1));
        let (own, other) = (visit(0), other.join().unwrap());
        assert!(own.0 != other.0 && own.1 == other.1);
    });
}

#[test]
fn a_shared_pause_ends_with_all_traced_and_no_helper_in_it() {
    check(|| {
        let (crew, graph) = (Arc::new(crew::Crew::default()), Graph::with_root());
        let helper = crew.clone();
        let helper = thread::spawn(move || helper.serve());
        let (inside, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
        let graph = &*graph;
        crew.run(1, &|| {
            inside.fetch_add(1, Relaxed);
            graph.work();
            assert!(!is_over.load(Relaxed));
            inside.fetch_sub(1, Relaxed);
        });
        is_over.store(true, Relaxed);
        assert_eq!((inside.load(Relaxed), graph.scanned.load(Relaxed)), (0, REFERENTS.len()));
        crew.dismiss();
        helper.join().unwrap();
    });
}

#[test]
fn a_late_helper_joins_no_job_but_the_current_one() {
    check(|| {
        let crew = Arc::new(crew::Crew::default());
        let helpers = [crew.clone(), crew.clone()].map(|crew| thread::spawn(move || crew.serve()));
        let runs = [(); 2].map(|()| AtomicUsize::new(0));
        let counts = runs.each_ref().map(|runs| {
            crew.run(1, &|| _ = runs.fetch_add(1, Relaxed));
            runs.load(Relaxed)
        });
        crew.dismiss();
        helpers.into_iter().for_each(|helper| helper.join().unwrap());
        assert_eq!(runs.each_ref().map(|runs| runs.load(Relaxed)), counts);
        assert!(counts.iter().all(|count| (1..=2).contains(count)));
    });
}
