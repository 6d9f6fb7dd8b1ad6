//! The old space for large objects: each has a run of pages and never moves. The space grows down
//! from the top of the heap, towards the blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use cilica_abi::object::VECTOR_ELEMENTS;

use crate::layout::{Layout, POISON};
use crate::object::{HEADER, Object};
use crate::os::{self, HUGE_PAGE_SIZE, PAGE_SIZE};

/// Where in its first page an object starts, so that an array's elements start a cache line.
const OFFSET: usize = 64 - HEADER - VECTOR_ELEMENTS as usize;
/// A space smaller than this does not get huge pages, which would round up its footprint.
const SMALL_PAGES_UP_TO: usize = HUGE_PAGE_SIZE;

pub(crate) struct Large {
    layout: Layout,
    /// No large object lies below this.
    pub floor: usize,
    /// The start and the end of each object's pages.
    runs: BTreeMap<usize, usize>,
    /// The size and the start of each free run above the floor.
    free: BTreeSet<(usize, usize)>,
    /// For each page from the top down, whether it may hold anything but zeros.
    dirty: Vec<bool>,
    pub used_bytes: usize,
}

impl Large {
    pub fn new(layout: Layout) -> Self {
        let floor = layout.old().end;
        Self { layout, floor, runs: BTreeMap::new(), free: BTreeSet::new(), dirty: Vec::new(), used_bytes: 0 }
    }

    pub fn committed_bytes(&self) -> usize {
        self.dirty.iter().filter(|&&dirty| dirty).count() * PAGE_SIZE
    }

    /// Memory for an object, if there is some at or above `lowest`.
    pub fn allocate(&mut self, size: usize, lowest: usize, zeroed: bool) -> Option<usize> {
        let size = (OFFSET + size).next_multiple_of(PAGE_SIZE);
        let start = match self.free.range((size, 0)..).next().copied() {
            Some((free_size, free_start)) => {
                self.free.remove(&(free_size, free_start));
                if free_size > size {
                    self.free.insert((free_size - size, free_start));
                }
                free_start + free_size - size
            }
            None => self.lower_floor(size, lowest)?,
        };
        self.set_dirty(start..start + size, true, |pages| {
            if zeroed {
                // SAFETY: the pages are free, and now the caller's.
                unsafe { os::fill(pages, 0) };
            }
        });
        self.runs.insert(start, start + size);
        self.used_bytes += size;
        Some(start + OFFSET)
    }

    fn lower_floor(&mut self, size: usize, lowest: usize) -> Option<usize> {
        self.floor = self.floor.checked_sub(size).filter(|&floor| floor >= lowest)?;
        let old = self.layout.old();
        let pages = (old.end - self.floor) / PAGE_SIZE;
        if self.dirty.len() * PAGE_SIZE <= SMALL_PAGES_UP_TO && pages * PAGE_SIZE > SMALL_PAGES_UP_TO {
            let middle = old.start + (old.len() / 2).next_multiple_of(HUGE_PAGE_SIZE);
            os::prefer_huge_pages(middle..old.end - SMALL_PAGES_UP_TO);
        }
        self.dirty.resize(pages.max(self.dirty.len()), false);
        Some(self.floor)
    }

    /// Sets the state of some pages, first handing `was_dirty` each run of them that is dirty.
    fn set_dirty(&mut self, pages: Range<usize>, dirty: bool, mut was_dirty: impl FnMut(Range<usize>)) {
        let top = self.layout.old().end;
        let states = &mut self.dirty[(top - pages.end) / PAGE_SIZE..(top - pages.start) / PAGE_SIZE];
        let mut end = pages.end;
        for run in states.chunk_by(|a, b| a == b) {
            let start = end - run.len() * PAGE_SIZE;
            if run[0] {
                was_dirty(start..end);
            }
            end = start;
        }
        states.fill(dirty);
    }

    /// The object that `pointer` lies in or just past.
    pub fn find(&self, pointer: usize) -> Option<Object> {
        let (&start, _) = self.runs.range(..pointer).next_back()?;
        Some(object_in_run(start)).filter(|object| object.spans(pointer))
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.runs.keys().copied().map(object_in_run)
    }

    pub fn begin_marking(&self) {
        self.objects().for_each(|object| self.layout.object_bits.clear(object.reference()));
    }

    /// Frees what was not marked.
    pub fn sweep(&mut self, poison: bool) {
        self.runs.retain(|&start, &mut end| {
            let alive = self.layout.object_bits.get(object_in_run(start).reference());
            if !alive {
                self.used_bytes -= end - start;
                if poison {
                    // The first page is enough to ruin a stale reference, and the rest may never have been touched.
                    // SAFETY: the object is dead.
                    unsafe { os::fill(start..start + PAGE_SIZE, POISON) };
                }
            }
            alive
        });
        self.floor = self.runs.keys().next().copied().unwrap_or(self.layout.old().end);
        self.free = self.gaps(self.floor).map(|gap| (gap.len(), gap.start)).collect();
    }

    /// After a sweep, gives back all but the highest `kept_bytes` of the free pages.
    pub fn trim(&mut self, mut kept_bytes: usize) {
        let top = self.layout.old().end;
        for gap in self.gaps(top - self.dirty.len() * PAGE_SIZE).collect::<Vec<_>>() {
            let kept = gap.len().min(kept_bytes - kept_bytes % PAGE_SIZE);
            kept_bytes -= kept;
            // SAFETY: the pages are free.
            self.set_dirty(gap.start..gap.end - kept, false, |pages| unsafe { os::discard(pages) });
        }
        let lowest_dirty = self.dirty.iter().rposition(|&dirty| dirty);
        self.dirty.truncate(lowest_dirty.map_or(0, |page| page + 1));
    }

    /// No page below this holds anything, even garbage.
    pub fn lowest_touched(&self) -> usize {
        self.layout.old().end - self.dirty.len() * PAGE_SIZE
    }

    /// The free runs above `bottom`, highest first.
    fn gaps(&self, bottom: usize) -> impl Iterator<Item = Range<usize>> {
        let ends = [self.layout.old().end].into_iter().chain(self.runs.keys().rev().copied());
        let starts = self.runs.values().rev().copied().chain([bottom]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
    }
}

fn object_in_run(start: usize) -> Object {
    // SAFETY: a run in use holds an object, initialized before the heap's lock was released.
    unsafe { Object::at(start + OFFSET + HEADER) }
}
