//! The instructions that later equal ones may stand for, by a hash of what they compute.

use std::hash::BuildHasher;

use cilica_jit_ssa::{Block, Op, Value};
use foldhash::fast::FixedState;
use hashbrown::HashTable;

/// Older ones seldom dominate, and looking at all would take quadratic time.
const CANDIDATES_CONSULTED: usize = 8;

pub(super) struct Numbering {
    /// Each hash with its latest entry.
    latest: HashTable<(u64, u32)>,
    /// Each with the previous one of the same hash.
    entries: Vec<(Value, Block, Option<u32>)>,
}

impl Numbering {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { latest: HashTable::with_capacity(capacity), entries: Vec::with_capacity(capacity) }
    }

    pub fn hash(op: Op, args: &[Value]) -> u64 {
        let args = args.iter().fold(0, |all: u64, value| all.rotate_left(21) ^ u64::from(value.0));
        FixedState::default().hash_one((op, args))
    }

    pub fn add(&mut self, hash: u64, value: Value, block: Block) {
        let index = self.entries.len() as u32;
        let latest =
            self.latest.entry(hash, |other| other.0 == hash, |other| other.0).or_insert((hash, index)).into_mut();
        let previous = std::mem::replace(&mut latest.1, index);
        self.entries.push((value, block, (previous != index).then_some(previous)));
    }

    /// The latest first.
    pub fn candidates(&self, hash: u64) -> impl Iterator<Item = (Value, Block)> {
        let latest = self.latest.find(hash, |other| other.0 == hash).map(|&(_, index)| &self.entries[index as usize]);
        let entries = std::iter::successors(latest, |entry| Some(&self.entries[entry.2? as usize]));
        entries.take(CANDIDATES_CONSULTED).map(|&(value, block, _)| (value, block))
    }
}
