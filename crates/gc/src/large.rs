//! The old space for large objects: each has a run of lines, and moves only on request. The space
//! grows down from the top of the heap, towards the blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use cilica_abi::method_table::flags;
use cilica_abi::object::VECTOR_ELEMENTS;

use crate::layout::{LINE_SIZE, Layout, POISON};
use crate::object::{HEADER, Object};
use crate::old::Marks;
use crate::os::{self, HUGE_PAGE_SIZE, PAGE_SIZE};

/// Where in its run an object starts, so that an array's elements start a cache line.
const OFFSET: usize = 64 - HEADER - VECTOR_ELEMENTS as usize;
/// A space smaller than this does not get huge pages, which would round up its footprint.
const SMALL_PAGES_UP_TO: usize = 2 * HUGE_PAGE_SIZE;
/// The system zeroes more than this, as the pages are touched.
const MOST_ZEROED: usize = 16 << 20;
/// Sweeping holds the lock for this many objects at a time.
const SWEEP_SLICE: usize = 64;

/// A larger object is not worth moving: the gaps beside it are small next to it.
const MOST_MOVED: usize = 16 << 20;

pub(crate) struct Large {
    layout: Layout,
    /// No large object lies below this.
    floor: usize,
    /// The start and the end of each object's run.
    runs: BTreeMap<usize, usize>,
    /// The size and the start of each gap between the runs, and above the highest.
    free: BTreeSet<(usize, usize)>,
    /// For each page from the top down, whether it may hold anything but zeros.
    dirty: Vec<bool>,
    dirty_pages: usize,
    has_huge_pages: bool,
    /// The bytes in use when huge pages were last given up.
    shrunk_to: usize,
    pub used_bytes: usize,
    /// The objects that were made to stay where they are, by their starts.
    pub pinned: BTreeSet<usize>,
    /// The next blocking collection packs the objects together, if it can.
    pub is_to_be_packed: bool,
    marks: Marks,
    /// The sweep, and then trimming, have yet to look below this.
    cursor: usize,
    /// The free memory that trimming has yet to leave.
    kept_bytes: usize,
    /// How much more [`Self::give_back`] is to give, and where it goes on looking.
    owed_bytes: usize,
    giving_cursor: usize,
    tally: Tally,
}

/// What a collection found of the large objects.
#[derive(Default)]
pub(crate) struct Tally {
    /// Those that were there before it, and have survived.
    pub old_bytes: usize,
    /// Those that were made while it marked.
    pub new_bytes: usize,
    /// The survivors that hold references.
    pub traced_bytes: usize,
}

impl Large {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            floor: layout.old().end,
            runs: BTreeMap::new(),
            free: BTreeSet::new(),
            dirty: Vec::new(),
            dirty_pages: 0,
            has_huge_pages: false,
            shrunk_to: 0,
            used_bytes: 0,
            pinned: BTreeSet::new(),
            is_to_be_packed: false,
            marks: Marks::None,
            cursor: 0,
            kept_bytes: 0,
            owed_bytes: 0,
            giving_cursor: 0,
            tally: Tally::default(),
        }
    }

    fn top(&self) -> usize {
        self.layout.old().end
    }

    pub fn committed_bytes(&self) -> usize {
        self.dirty_pages * PAGE_SIZE
    }

    /// As for blocks.
    pub fn give_up_huge_pages(&mut self) {
        self.shrunk_to = self.used_bytes;
        self.set_huge_pages(false);
    }

    fn set_huge_pages(&mut self, are_wanted: bool) {
        if std::mem::replace(&mut self.has_huge_pages, are_wanted) != are_wanted {
            os::advise_huge_pages(self.layout.old_middle()..self.top() - SMALL_PAGES_UP_TO, are_wanted);
        }
    }

    /// Memory for an object, if there is some at or above `lowest`. `is_dirty` hears of the parts that are not zero.
    pub fn allocate(&mut self, size: usize, lowest: usize, mut is_dirty: impl FnMut(Range<usize>)) -> Option<usize> {
        let size = (OFFSET + size).next_multiple_of(LINE_SIZE);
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
        let end = start + size;
        self.set_dirty(start / PAGE_SIZE * PAGE_SIZE..end.next_multiple_of(PAGE_SIZE), true, |pages| {
            is_dirty(pages.start.max(start)..pages.end.min(end));
        });
        self.runs.insert(start, end);
        self.used_bytes += size;
        if self.used_bytes > SMALL_PAGES_UP_TO.max(self.shrunk_to * 2) {
            self.set_huge_pages(true);
        }
        if self.marks.covers_new_objects() || self.awaits_sweep(start) {
            self.layout.mark_bits.claim(start + OFFSET + HEADER);
            self.tally.new_bytes += size;
        }
        Some(start + OFFSET)
    }

    /// Memory for the copy of an object that is being packed, below all others. The runs that it leaves then join up.
    pub fn allocate_packed(&mut self, object: Object, lowest: usize) -> Option<usize> {
        if object.start() < self.floor || object.size() > MOST_MOVED || self.pinned.contains(&object.start()) {
            return None;
        }
        let gaps = std::mem::take(&mut self.free);
        let start = self.allocate(object.size(), lowest, drop);
        self.free = gaps;
        start
    }

    fn lower_floor(&mut self, size: usize, lowest: usize) -> Option<usize> {
        self.floor = self.floor.checked_sub(size).filter(|&floor| floor >= lowest)?;
        let pages = (self.top() - self.floor).div_ceil(PAGE_SIZE);
        self.dirty.resize(pages.max(self.dirty.len()), false);
        Some(self.floor)
    }

    /// Sets the state of some pages, first handing `was_dirty` each run of them that is dirty.
    fn set_dirty(&mut self, pages: Range<usize>, dirty: bool, mut was_dirty: impl FnMut(Range<usize>)) {
        let top = self.top();
        let states = &mut self.dirty[(top - pages.end) / PAGE_SIZE..(top - pages.start) / PAGE_SIZE];
        let mut end = pages.end;
        for run in states.chunk_by(|a, b| a == b) {
            let start = end - run.len() * PAGE_SIZE;
            if run[0] {
                self.dirty_pages -= run.len();
                was_dirty(start..end);
            }
            end = start;
        }
        self.dirty_pages += if dirty { states.len() } else { 0 };
        states.fill(dirty);
    }

    /// The object that `pointer` lies in or just past.
    pub fn find(&self, pointer: usize) -> Option<Object> {
        let (&start, _) = self.runs.range(..pointer).next_back()?;
        Some(object_in_run(start)).filter(|object| object.spans(pointer))
    }

    /// Without those that have been found dead.
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        let is_alive =
            |object: &Object| !self.awaits_sweep(object.start()) || self.layout.mark_bits.get(object.reference());
        self.runs.keys().copied().map(object_in_run).filter(is_alive)
    }

    /// Whether the mark bits tell the living from the dead around `address`.
    pub fn awaits_sweep(&self, address: usize) -> bool {
        self.marks == Marks::Final || self.marks == Marks::Sweeping && address < self.cursor
    }

    /// Starts a blocking collection.
    pub fn begin_marking(&mut self) {
        self.tally = Tally::default();
        self.objects().for_each(|object| self.layout.object_bits.clear(object.reference()));
    }

    pub fn begin_concurrent_marking(&mut self) {
        (self.marks, self.tally) = (Marks::Growing, Tally::default());
    }

    pub fn end_concurrent_marking(&mut self) {
        self.marks = Marks::Final;
    }

    pub fn abandon_concurrent_marking(&mut self) {
        self.marks = Marks::None;
        self.objects().for_each(|object| self.layout.mark_bits.clear(object.reference()));
    }

    pub fn begin_sweeping(&mut self) {
        if self.marks == Marks::Final {
            self.marks = Marks::Sweeping;
        }
        self.cursor = self.top();
    }

    /// Frees what was not marked. Returns whether all objects have been swept.
    pub fn sweep_some(&mut self, poison: bool) -> bool {
        let marks = if self.marks == Marks::Sweeping { self.layout.mark_bits } else { self.layout.object_bits };
        for _ in 0..SWEEP_SLICE {
            let Some((&start, &end)) = self.runs.range(..self.cursor).next_back() else {
                self.marks = Marks::None;
                return true;
            };
            let object = object_in_run(start);
            if marks.get(object.reference()) {
                // A freed run may be handed out again across its start, so only a living one moves the cursor.
                self.cursor = start;
                self.tally.old_bytes += end - start;
                self.tally.traced_bytes += if object.has_flag(flags::CONTAINS_REFERENCES) { end - start } else { 0 };
                if self.marks == Marks::Sweeping {
                    marks.clear(object.reference());
                }
            } else {
                self.layout.object_bits.clear(object.reference());
                self.release(start..end, poison);
            }
        }
        false
    }

    fn release(&mut self, run: Range<usize>, poison: bool) {
        if poison {
            // The start is enough to ruin a stale reference, and the rest may never have been touched.
            // SAFETY: the object is dead.
            unsafe { os::fill(run.start..run.start + PAGE_SIZE, POISON) };
        }
        self.runs.remove(&run.start);
        self.pinned.remove(&(run.start + OFFSET));
        self.used_bytes -= run.len();
        let above = self.runs.range(run.start..).next().map_or(self.top(), |(&start, _)| start);
        self.free.remove(&(above - run.end, run.end));
        match self.runs.range(..run.start).next_back() {
            Some((_, &below)) => {
                self.free.remove(&(run.start - below, below));
                self.free.insert((above - below, below));
            }
            None => self.floor = above,
        }
    }

    pub fn take_tally(&mut self) -> Tally {
        let tally = std::mem::take(&mut self.tally);
        Tally { old_bytes: tally.old_bytes.saturating_sub(tally.new_bytes), ..tally }
    }

    /// The highest `kept_bytes` of the free pages will stay.
    pub fn begin_trimming(&mut self, kept_bytes: usize) {
        (self.cursor, self.kept_bytes, self.owed_bytes) = (self.top(), kept_bytes, 0);
    }

    /// Gives back about so many bytes of free pages, the lowest first. What a short walk does not find stays owed.
    pub fn give_back(&mut self, bytes: usize) {
        const MOST_WINDOWS: usize = 8;
        self.owed_bytes = (self.owed_bytes + bytes).min(self.committed_bytes().saturating_sub(self.used_bytes));
        for _ in 0..MOST_WINDOWS {
            if self.owed_bytes < HUGE_PAGE_SIZE / 4 {
                return;
            }
            let touched = self.lowest_touched()..self.top();
            let start = if touched.contains(&self.giving_cursor) { self.giving_cursor } else { touched.start };
            self.giving_cursor = (start + 1).next_multiple_of(HUGE_PAGE_SIZE);
            let before = self.committed_bytes();
            self.gaps(start..self.giving_cursor).into_iter().for_each(|gap| self.discard(gap));
            self.owed_bytes = self.owed_bytes.saturating_sub(before - self.committed_bytes());
        }
    }

    fn discard(&mut self, free: Range<usize>) {
        let (layout, pages) = (self.layout, free.start.next_multiple_of(PAGE_SIZE)..free.end / PAGE_SIZE * PAGE_SIZE);
        if !pages.is_empty() {
            // SAFETY: the pages are free.
            self.set_dirty(pages, false, |pages| unsafe {
                os::discard(pages.clone());
                layout.discard_tables(pages);
            });
        }
    }

    /// Gives back the free pages among the next few. Returns whether it has reached the last.
    pub fn trim_some(&mut self) -> bool {
        let window = self.cursor.saturating_sub(2 * HUGE_PAGE_SIZE).max(self.lowest_touched())..self.cursor;
        if window.is_empty() {
            let lowest_dirty = self.dirty.iter().rposition(|&dirty| dirty);
            self.dirty.truncate(lowest_dirty.map_or(0, |page| page + 1));
            return true;
        }
        self.cursor = window.start;
        for gap in self.gaps(window) {
            let kept = gap.len().min(self.kept_bytes);
            self.kept_bytes -= kept;
            self.discard(gap.start..gap.end - kept);
        }
        false
    }

    /// No page below this holds anything, even garbage.
    pub fn lowest_touched(&self) -> usize {
        self.top() - self.dirty.len() * PAGE_SIZE
    }

    /// The free parts of `window`, highest first.
    fn gaps(&self, window: Range<usize>) -> Vec<Range<usize>> {
        let inside = self.runs.range(..window.end).rev().take_while(|run| *run.1 > window.start);
        let ends = [window.end].into_iter().chain(inside.clone().map(|run| *run.0));
        let starts = inside.map(|run| *run.1).chain([window.start]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
    }
}

/// # Safety
/// The memory is the caller's alone.
pub(crate) unsafe fn zero(memory: Range<usize>) {
    // SAFETY: as the caller promises.
    unsafe {
        if memory.len() <= MOST_ZEROED {
            return os::fill(memory, 0);
        }
        let pages = memory.start.next_multiple_of(PAGE_SIZE)..memory.end / PAGE_SIZE * PAGE_SIZE;
        os::fill(memory.start..pages.start, 0);
        os::fill(pages.end..memory.end, 0);
        os::discard(pages);
    }
}

fn object_in_run(start: usize) -> Object {
    // SAFETY: a run in use holds an object, initialized before the heap's lock was released.
    unsafe { Object::at(start + OFFSET + HEADER) }
}
