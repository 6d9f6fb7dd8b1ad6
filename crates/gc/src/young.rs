//! The young space: eden, where threads allocate, and the areas where survivors age once.
//!
//! A pinned object stays where it is, as an *island*. Eden is handed out around its islands, and a
//! survivor area is not filled again while it has any.

use std::ops::Range;

use crate::layout::{Layout, POISON};
use crate::object::{HEADER, Object, Slot};
use crate::os::{self, HUGE_PAGE_SIZE, PAGE_SIZE};

/// The unit in which eden is handed out, and about the most that is walked to resolve a pointer.
pub(crate) const BUFFER_SIZE: usize = 32 << 10;
const SURVIVOR_AREAS: usize = 16;
/// While poisoning, eden is reused only after this much, so that stale references find poison.
const POISON_ROTATION: usize = 4 << 20;

pub(crate) struct Young {
    eden: Range<usize>,
    cursor: usize,
    /// Eden is still zero from here on.
    untouched: usize,
    /// Huge pages have been asked for up to here, but for the first, and are worth having up to there.
    huge_end: usize,
    expected_end: usize,
    /// The parts of eden handed out since the last collection, ascending. Each is packed with objects
    /// from its start, then zero.
    buffers: Vec<Range<usize>>,
    /// The objects that the last collection left in place, ascending.
    islands: Vec<Range<usize>>,
    survivors: Survivors,
    /// For each survivor area, how many of its bytes have been written.
    touched: [usize; SURVIVOR_AREAS],
}

/// A survivor area, and what a collection has copied into it.
#[derive(Default)]
pub(crate) struct Survivors {
    pub room: Range<usize>,
    /// Packed with objects, and ascending once the collection is over.
    pub pieces: Vec<Range<usize>>,
}

impl Survivors {
    pub fn used(&self) -> Range<usize> {
        self.room.start..self.pieces.last().map_or(self.room.start, |piece| piece.end)
    }
}

/// Eden memory for one thread.
pub(crate) struct Buffer {
    pub range: Range<usize>,
    dirty_end: usize,
}

impl Buffer {
    /// A separate step, so that it needs no lock.
    pub fn zero(self) {
        // SAFETY: the buffer is free memory that was handed to this thread alone.
        unsafe { os::fill(self.range.start..self.dirty_end, 0) };
    }

    /// Makes a buffer that may never be used look empty.
    pub fn zero_start(&self) {
        // SAFETY: as for `zero`.
        unsafe { os::fill(self.range.start..self.dirty_end.min(self.range.start + 2 * HEADER), 0) };
    }
}

impl Young {
    pub fn new(layout: &Layout, nursery_size: usize) -> Self {
        let start = layout.start;
        let mut young = Self {
            eden: start..start + layout.young_size / 2,
            cursor: start,
            untouched: start,
            huge_end: start + HUGE_PAGE_SIZE,
            expected_end: start,
            buffers: Vec::new(),
            islands: Vec::new(),
            survivors: Survivors::default(),
            touched: [0; SURVIVOR_AREAS],
        };
        young.expect(nursery_size);
        young
    }

    /// Only the huge pages that a nursery of this size fills are used: its last buffer must not cost a whole one.
    pub fn expect(&mut self, nursery_size: usize) {
        self.expected_end = self.eden.start + (nursery_size / HUGE_PAGE_SIZE).max(1) * HUGE_PAGE_SIZE;
    }

    pub fn eden(&self) -> Range<usize> {
        self.eden.clone()
    }

    fn area(&self, index: usize) -> Range<usize> {
        let size = self.eden.len() / SURVIVOR_AREAS;
        self.eden.end + index * size..self.eden.end + (index + 1) * size
    }

    /// Between `least` and `most` bytes of eden.
    pub fn take(&mut self, least: usize, most: usize) -> Option<Buffer> {
        let mut start = self.cursor;
        let mut gap_end = self.eden.end;
        for island in &self.islands[self.islands.partition_point(|island| island.start < start)..] {
            if island.start >= self.eden.end || island.start - start >= least {
                gap_end = gap_end.min(island.start);
                break;
            }
            start = island.end;
        }
        if gap_end - start < least {
            return None;
        }
        let end = gap_end.min(start + most);
        let dirty_end = self.untouched.clamp(start, end);
        // A program that has come this far will use the whole nursery, again and again.
        if end > self.huge_end && self.expected_end > self.huge_end {
            os::advise_huge_pages(self.huge_end..self.expected_end, true);
            self.huge_end = self.expected_end;
        }
        self.cursor = end;
        self.untouched = self.untouched.max(end);
        self.buffers.push(start..end);
        Some(Buffer { range: start..end, dirty_end })
    }

    /// An empty area for up to `capacity` bytes of survivors. It has no room if islands are in all of them.
    pub fn empty_survivor_area(&self, capacity: usize) -> Survivors {
        let is_empty = |area: &Range<usize>| {
            let next_island = self.islands.get(self.islands.partition_point(|island| island.start < area.start));
            area.start != self.survivors.room.start && next_island.is_none_or(|island| island.start >= area.end)
        };
        let area = (0..SURVIVOR_AREAS).map(|index| self.area(index)).find(is_empty).unwrap_or_default();
        Survivors { room: area.start..area.end.min(area.start + capacity), pieces: Vec::new() }
    }

    /// Ends a collection: all is free but `survivors`, and `islands`, which are ascending.
    pub fn reset(&mut self, mut survivors: Survivors, islands: Vec<Range<usize>>, poison: bool) {
        survivors.pieces.sort_unstable_by_key(|piece| piece.start);
        if poison {
            for piece in self.pieces() {
                for gap in gaps(piece.clone(), &islands) {
                    // SAFETY: what survived has been copied out of the piece, or is an island.
                    unsafe { os::fill(gap, POISON) };
                }
            }
        }
        if !poison || self.cursor - self.eden.start > POISON_ROTATION {
            self.cursor = self.eden.start;
        }
        if let Some(index) = (0..SURVIVOR_AREAS).find(|&index| self.area(index).start == survivors.room.start) {
            self.touched[index] = self.touched[index].max(survivors.used().len());
        }
        self.buffers.clear();
        self.survivors = survivors;
        self.islands = islands;
    }

    /// Just after a collection, gives back the memory beyond what the next one is expected to use.
    pub fn trim(&mut self, eden_bytes: usize, survivor_bytes: usize) {
        self.untouched = self.discard_above(self.cursor.max(self.eden.start + eden_bytes)..self.untouched);
        let whole_end = (self.untouched / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE).max(self.expected_end);
        if whole_end < self.huge_end {
            os::advise_huge_pages(whole_end..self.huge_end, false);
            self.huge_end = whole_end;
        }
        for index in 0..SURVIVOR_AREAS {
            let start = self.area(index).start;
            let in_use = if start == self.survivors.room.start { self.survivors.used().len() } else { 0 };
            // The first two areas take turns unless islands are in the way.
            let kept = in_use.max(if index < 2 { survivor_bytes } else { 0 });
            self.touched[index] = self.discard_above(start + kept..start + self.touched[index]) - start;
        }
    }

    /// Discards the part of `unused` above its last island. Returns where the memory is zero from.
    fn discard_above(&self, unused: Range<usize>) -> usize {
        let last_island = self.islands[..self.islands.partition_point(|island| island.start < unused.end)].last();
        let start = last_island.map_or(0, |island| island.end).max(unused.start).next_multiple_of(PAGE_SIZE);
        if start >= unused.end {
            return unused.end;
        }
        // SAFETY: no object lies there, nor in the rest of the last page, which was never written.
        unsafe { os::discard(start..unused.end.next_multiple_of(PAGE_SIZE)) };
        start
    }

    fn pieces(&self) -> impl Iterator<Item = &Range<usize>> {
        self.buffers.iter().chain(&self.islands).chain(&self.survivors.pieces)
    }

    /// Every young object, dead or alive. Only while the world is stopped and nothing has moved.
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.pieces().flat_map(|piece| walk(piece.clone()))
    }

    /// Finds the objects that pointers lie in. Only while the world is stopped and nothing has moved.
    pub fn finder(&self) -> Finder<'_> {
        Finder { young: self, rest: 0..0 }
    }

    pub fn generation_of(&self, object: usize) -> u32 {
        u32::from(object >= self.eden.end || piece_around(&self.islands, object).is_some())
    }

    /// The bytes of the young objects that have been through a collection.
    pub fn aged_bytes(&self) -> usize {
        self.survivors.used().len() + self.islands.iter().map(Range::len).sum::<usize>()
    }

    pub fn committed_bytes(&self) -> usize {
        self.untouched - self.eden.start + self.touched.iter().sum::<usize>()
    }
}

/// Allocation leaves no record of where objects start, so this walks to them. Given ascending
/// pointers, it walks each piece once.
pub(crate) struct Finder<'young> {
    young: &'young Young,
    /// The last object found, and what follows it in its piece.
    rest: Range<usize>,
}

impl Finder<'_> {
    pub fn find(&mut self, pointer: usize) -> Option<Object> {
        if !(self.rest.start + HEADER..=self.rest.end).contains(&pointer) {
            let lists = [&self.young.buffers, &self.young.islands, &self.young.survivors.pieces];
            self.rest = lists.into_iter().find_map(|pieces| piece_around(pieces, pointer))?.clone();
        }
        let object = walk(self.rest.clone()).find(|object| object.spans(pointer))?;
        self.rest.start = object.start();
        Some(object)
    }
}

/// The piece in which `pointer` could be inside an object, or just past one.
fn piece_around(pieces: &[Range<usize>], pointer: usize) -> Option<&Range<usize>> {
    pieces.get(pieces.partition_point(|piece| piece.end < pointer)).filter(|piece| piece.start + HEADER <= pointer)
}

fn walk(mut piece: Range<usize>) -> impl Iterator<Item = Object> {
    std::iter::from_fn(move || {
        let reference = piece.start + HEADER;
        // SAFETY: the word is inside the piece.
        if reference >= piece.end || unsafe { Slot::at(reference) }.get() == 0 {
            return None;
        }
        // SAFETY: a piece is packed with objects up to the first missing type pointer.
        let object = unsafe { Object::at(reference) };
        piece.start += object.size();
        Some(object)
    })
}

/// The parts of `piece` that no island covers. An island lies wholly inside a piece or outside it.
fn gaps(piece: Range<usize>, islands: &[Range<usize>]) -> impl Iterator<Item = Range<usize>> {
    let index_of = |address| islands.partition_point(|island: &Range<usize>| island.start < address);
    let inside = &islands[index_of(piece.start)..index_of(piece.end)];
    let starts = [piece.start].into_iter().chain(inside.iter().map(|island| island.end));
    let ends = inside.iter().map(|island| island.start).chain([piece.end]);
    starts.zip(ends).map(|(start, end)| start..end)
}
