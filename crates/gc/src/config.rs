//! What the embedder decides about a heap.

use crate::stress::Stress;

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The most bytes the heap may hold. By default, what the machine or the container allows.
    pub heap_limit: Option<usize>,
    /// Fixes the bytes allocated between nursery collections, which otherwise adapt.
    pub nursery_size: Option<usize>,
    pub stress: Option<Stress>,
    /// Checks the whole heap before and after every collection, and panics if it is damaged.
    pub verify: bool,
    /// Overwrites freed memory and checks every root, so that a stale reference fails soon.
    pub poison: bool,
}
