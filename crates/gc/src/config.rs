//! What the embedder decides about a heap.

use crate::stress::Stress;

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The most bytes the heap may hold. By default, what the machine or the container allows.
    pub heap_limit: Option<usize>,
    /// Fixes the bytes allocated between nursery collections, which otherwise adapt.
    pub nursery_size: Option<usize>,
    pub latency: Latency,
    /// From 0 to 9: how much time to spend on keeping the heap small.
    pub memory_conservation: usize,
    /// The most threads that mark or copy at once. By default, a quarter of the processors mark beside the program, and
    /// a long pause has them all.
    pub threads: Option<usize>,
    /// Starts a concurrent cycle as soon as the last has ended, evacuates every block that it can, and shares
    /// the work of every pause.
    pub marks_constantly: bool,
    pub stress: Option<Stress>,
    /// Checks the whole heap before and after every collection, and panics if it is damaged.
    pub verify: bool,
    /// Overwrites freed memory and checks every root, so that a stale reference fails soon.
    pub poison: bool,
}

/// How the old generation is collected, unless the program asks or the heap is at its limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Latency {
    /// Always in a pause.
    Batch,
    /// In a pause only while it is small.
    #[default]
    Interactive,
    /// Never in a pause.
    SustainedLow,
    /// Never in a pause, and not for memory's sake alone.
    Low,
}
