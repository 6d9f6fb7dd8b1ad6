//! Where the tracers of one collection get memory for their copies, and leave what they have found.

use std::ops::Range;
use std::sync::Mutex;

use crate::blocks::MAX_SMALL_SIZE;
use crate::heap::lock;
use crate::layout::Layout;
use crate::old::Old;
use crate::young::{BUFFER_SIZE, Survivors};

pub(crate) struct Destination<'heap> {
    pub layout: Layout,
    pub eden_end: usize,
    pub watches_stores: bool,
    pub old: &'heap mut Old,
    pub survivors: Survivors,
    /// What no tracer has been given of the survivors' room.
    pub unclaimed: Range<usize>,
    pub findings: Findings,
}

#[derive(Default)]
pub(crate) struct Findings {
    /// Old slots that hold young references.
    pub log: Vec<usize>,
    /// During a concurrent cycle, the slots that hold old references.
    pub stores: Vec<usize>,
    /// The bytes of young objects copied.
    pub copied_bytes: usize,
    /// Of those, the bytes that had survived a collection before.
    pub aged_bytes: usize,
}

impl Findings {
    pub fn add(&mut self, other: Self) {
        for (list, more) in [(&mut self.log, other.log), (&mut self.stores, other.stores)] {
            if list.is_empty() { *list = more } else { list.extend(more) }
        }
        self.copied_bytes += other.copied_bytes;
        self.aged_bytes += other.aged_bytes;
    }
}

impl Destination<'_> {
    /// Takes back a piece of the survivor area, which starts at `start` and has `room` left.
    pub fn close_survivor_piece(&mut self, start: usize, room: Range<usize>) {
        if start != room.start {
            self.survivors.pieces.push(start..room.start);
        }
        if room.end == self.unclaimed.start {
            self.unclaimed.start = room.start;
        }
    }

    /// A piece of the survivor area with room for `size` bytes.
    pub fn open_survivor_piece(&mut self, size: usize) -> Option<Range<usize>> {
        let start = self.unclaimed.start;
        (size.max(MAX_SMALL_SIZE) <= self.unclaimed.len()).then(|| {
            self.unclaimed.start = self.unclaimed.end.min(start + size.max(BUFFER_SIZE));
            start..self.unclaimed.start
        })
    }
}

/// How a tracer reaches the destination, and so whether it has company.
pub(crate) trait Access {
    const IS_SHARED: bool;

    fn with<R>(&mut self, work: impl FnOnce(&mut Destination<'_>) -> R) -> R;
}

impl Access for &mut Destination<'_> {
    const IS_SHARED: bool = false;

    #[inline(always)]
    fn with<R>(&mut self, work: impl FnOnce(&mut Destination<'_>) -> R) -> R {
        work(self)
    }
}

impl Access for &Mutex<&mut Destination<'_>> {
    const IS_SHARED: bool = true;

    fn with<R>(&mut self, work: impl FnOnce(&mut Destination<'_>) -> R) -> R {
        work(&mut lock(self))
    }
}
