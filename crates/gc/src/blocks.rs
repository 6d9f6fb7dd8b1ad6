//! The old space for small objects: blocks of lines. A line is free when no live object touches it,
//! and allocation bumps through runs of free lines, called holes.

use std::collections::BTreeSet;
use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering::Relaxed;

use crate::layout::{LINE_SIZE, Layout, POISON, WORD};
use crate::object::Object;
use crate::old::Marks;
use crate::os::{self, HUGE_PAGE_SIZE};
use crate::policy::EvacuationSteps;

pub(crate) const BLOCK_SIZE: usize = 32 << 10;
const LINES: usize = BLOCK_SIZE / LINE_SIZE;
/// Larger objects get runs of their own: what is left at the end of a block could be over a tenth of it.
pub(crate) const MAX_SMALL_SIZE: usize = 4 << 10;
/// A heap smaller than this does not get huge pages, which would round up its footprint.
const SMALL_PAGES_UP_TO: usize = 4 * HUGE_PAGE_SIZE;
/// A block with fewer free lines is not worth allocating in.
const RECYCLABLE_LINES: u32 = 4;

/// Sweeping and trimming hold the lock for this many blocks at a time.
const SLICE: usize = 64;

const _: () = assert!(LINES == u128::BITS as usize);

/// Pinned objects get blocks of their own, so that they never keep another block from being emptied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mobility {
    Movable,
    Pinned,
}

#[derive(Clone, Copy, Default)]
struct Block {
    /// `None` for a free block.
    mobility: Option<Mobility>,
    /// Differs from the space's while the block waits for a sweep.
    parity: bool,
    /// The bytes alive at the last sweep, and those handed out since.
    occupied: u32,
    /// The lines that have not been handed out since the last sweep found them free.
    free_lines: u128,
}

/// The free memory that one thread allocates in.
#[derive(Default)]
pub(crate) struct Holes {
    hole: Range<usize>,
    /// For objects of more than a line that do not fit `hole`, so that they do not waste it.
    overflow: Range<usize>,
    /// The next small holes, for a thread that would otherwise take a lock for each.
    spares: Vec<Range<usize>>,
}

impl Holes {
    #[inline(always)]
    pub fn bump(&mut self, size: usize) -> Option<usize> {
        bump(&mut self.hole, size)
    }

    /// After [`Self::bump`] has failed.
    pub fn bump_in_spare(&mut self, size: usize) -> Option<usize> {
        if size > LINE_SIZE {
            return bump(&mut self.overflow, size);
        }
        self.hole = self.spares.pop()?;
        self.bump(size)
    }
}

#[derive(Default)]
struct Allocator {
    /// One for each thread that has allocated at once, unless it is lent out.
    holes: Vec<Holes>,
    /// Blocks with holes, the lowest last.
    recyclable: Vec<u32>,
}

pub(crate) struct Blocks {
    layout: Layout,
    start: usize,
    blocks: Vec<Block>,
    /// The free blocks that have their memory, and those that have given it back.
    free: BTreeSet<u32>,
    released: BTreeSet<u32>,
    /// How many are in neither set, because they are being given their memory.
    unready: usize,
    has_huge_pages: bool,
    /// The bytes in use when huge pages were last given up.
    shrunk_to: usize,
    /// The movable blocks that the last sweep found at most three quarters full, the highest first.
    sparse: Vec<u32>,
    marks: Marks,
    parity: bool,
    /// The sweep has yet to look at the blocks below this.
    unswept: usize,
    /// What the sweep has found alive.
    pub swept_bytes: usize,
    /// The free memory that trimming leaves.
    pub kept_bytes: usize,
    allocators: [Allocator; 2],
    /// The bytes of the pinned heap's objects.
    pub pinned_bytes: usize,
}

impl Blocks {
    pub const SWEPT_AT_ONCE: usize = SLICE * BLOCK_SIZE;

    pub fn new(layout: Layout) -> Self {
        let start = layout.old().start;
        Self {
            layout,
            start,
            blocks: Vec::new(),
            free: BTreeSet::new(),
            released: BTreeSet::new(),
            unready: 0,
            has_huge_pages: false,
            shrunk_to: 0,
            sparse: Vec::new(),
            marks: Marks::None,
            parity: false,
            unswept: 0,
            swept_bytes: 0,
            kept_bytes: 0,
            allocators: Default::default(),
            pinned_bytes: 0,
        }
    }

    /// No block lies above this.
    #[inline(always)]
    pub fn end(&self) -> usize {
        self.start + self.blocks.len() * BLOCK_SIZE
    }

    pub fn used_bytes(&self) -> usize {
        self.committed_bytes() - (self.free.len() + self.unready) * BLOCK_SIZE
    }

    pub fn committed_bytes(&self) -> usize {
        (self.blocks.len() - self.released.len()) * BLOCK_SIZE
    }

    #[inline(always)]
    fn index_of(&self, address: usize) -> usize {
        (address - self.start) / BLOCK_SIZE
    }

    fn range_of(&self, index: usize) -> Range<usize> {
        self.start + index * BLOCK_SIZE..self.start + (index + 1) * BLOCK_SIZE
    }

    fn in_use(&self) -> impl Iterator<Item = usize> {
        (0..self.blocks.len()).filter(|&index| self.blocks[index].mobility.is_some())
    }

    /// Memory that is not zero. The caller has made sure that there is room above [`Self::end`].
    pub fn allocate(&mut self, size: usize, mobility: Mobility) -> usize {
        if mobility == Mobility::Pinned {
            self.pinned_bytes += size;
        }
        let mut holes = self.allocators[mobility as usize].holes.pop().unwrap_or_default();
        let start = holes.bump(size).or_else(|| holes.bump_in_spare(size));
        let start = start.unwrap_or_else(|| self.refill(&mut holes, size, mobility));
        self.allocators[mobility as usize].holes.push(holes);
        start
    }

    /// For a tracer to copy into.
    pub fn lend_holes(&mut self) -> Holes {
        self.allocators[Mobility::Movable as usize].holes.pop().unwrap_or_default()
    }

    pub fn return_holes(&mut self, holes: Holes) {
        self.allocators[Mobility::Movable as usize].holes.push(holes);
    }

    /// Gives `holes` a new one, and allocates in it.
    pub fn refill(&mut self, holes: &mut Holes, size: usize, mobility: Mobility) -> usize {
        let hole = self.take_hole(mobility, size.div_ceil(LINE_SIZE));
        *(if size <= LINE_SIZE { &mut holes.hole } else { &mut holes.overflow }) = hole.start + size..hole.end;
        hole.start
    }

    pub fn add_spares(&mut self, holes: &mut Holes) {
        let mut bytes = holes.hole.len() + holes.spares.iter().map(Range::len).sum::<usize>();
        while bytes < BLOCK_SIZE / 4 {
            let hole = self.take_hole(Mobility::Movable, 1);
            bytes += hole.len();
            holes.spares.push(hole);
        }
    }

    fn take_hole(&mut self, mobility: Mobility, lines: usize) -> Range<usize> {
        let hole = self.next_hole(mobility, lines).unwrap_or_else(|| self.take_free_block(mobility));
        // Marking the whole hole costs its objects nothing, and no marker has a reason to write these marks.
        if self.marks.covers_new_objects() {
            self.layout.mark_bits.fill(hole.clone(), true);
            self.layout.mark_lines(hole.start, hole.len());
        }
        hole
    }

    /// A hole of at least `lines` lines, in one of the next few recyclable blocks.
    fn next_hole(&mut self, mobility: Mobility, lines: usize) -> Option<Range<usize>> {
        const SEARCHED_BLOCKS: usize = 8;
        let recyclable = &mut self.allocators[mobility as usize].recyclable;
        while recyclable.pop_if(|index| self.blocks[*index as usize].free_lines == 0).is_some() {}
        let (position, hole) =
            recyclable.iter().enumerate().rev().take(SEARCHED_BLOCKS).find_map(|(position, &index)| {
                Some((position, runs(self.blocks[index as usize].free_lines).find(|run| run.len() >= lines)?))
            })?;
        let index = recyclable[position] as usize;
        let block = &mut self.blocks[index];
        block.free_lines &= !(u128::MAX >> (LINES - hole.len()) << hole.start);
        block.occupied += (hole.len() * LINE_SIZE) as u32;
        if block.free_lines == 0 {
            recyclable.remove(position);
        }
        let start = self.range_of(index).start;
        Some(start + hole.start * LINE_SIZE..start + hole.end * LINE_SIZE)
    }

    /// A free block that has no memory yet.
    fn take_empty_block(&mut self) -> usize {
        // Giving a few blocks back their memory is no reason for huge pages.
        if self.committed_bytes() >= SMALL_PAGES_UP_TO.max(self.shrunk_to * 2) {
            self.set_huge_pages(true);
        }
        if let Some(index) = self.released.pop_first() {
            return index as usize;
        }
        self.blocks.push(Block::default());
        self.blocks.len() - 1
    }

    /// The system fills up a huge page of which any part is in use, so a heap that has shrunk goes without.
    pub fn give_up_huge_pages(&mut self) {
        self.shrunk_to = self.used_bytes();
        self.set_huge_pages(false);
    }

    fn set_huge_pages(&mut self, are_wanted: bool) {
        if std::mem::replace(&mut self.has_huge_pages, are_wanted) != are_wanted {
            os::advise_huge_pages(self.start + SMALL_PAGES_UP_TO..self.layout.old_middle(), are_wanted);
        }
    }

    /// Whether another concurrent cycle would find a good deal to evacuate.
    pub fn has_many_sparse(&self) -> bool {
        self.sparse.iter().filter(|&&index| self.blocks[index as usize].occupied as usize <= BLOCK_SIZE / 2).count()
            >= 256
    }

    /// The bytes of the free blocks that have their memory.
    pub fn ready_bytes(&self) -> usize {
        self.free.len() * BLOCK_SIZE
    }

    /// Sets a few empty blocks aside. The caller touches them without the lock, and then calls [`Self::add_ready`].
    pub fn take_unready(&mut self) -> Vec<Range<usize>> {
        let mut blocks = Vec::<Range<usize>>::new();
        while blocks.len() < SLICE && !blocks.last().is_some_and(|last| last.end.is_multiple_of(HUGE_PAGE_SIZE)) {
            let index = self.take_empty_block();
            blocks.push(self.range_of(index));
        }
        self.unready += blocks.len();
        blocks
    }

    pub fn add_ready(&mut self, blocks: &[Range<usize>]) {
        self.unready -= blocks.len();
        blocks.iter().for_each(|block| _ = self.free.insert(self.index_of(block.start) as u32));
    }

    fn take_free_block(&mut self, mobility: Mobility) -> Range<usize> {
        let index = self.free.pop_first().map_or_else(|| self.take_empty_block(), |index| index as usize);
        self.blocks[index] =
            Block { mobility: Some(mobility), parity: self.parity, occupied: BLOCK_SIZE as u32, ..Block::default() };
        self.range_of(index)
    }

    /// The object that `pointer`, which is at most [`Self::end`], lies in or just past.
    pub fn find(&self, pointer: usize) -> Option<Object> {
        // A pointer to a block's first byte can only be past an object in the block before.
        let index = self.index_of(pointer.checked_sub(1).filter(|&before| before >= self.start)?);
        self.blocks.get(index)?.mobility?;
        let block = self.range_of(index);
        let reference = self.layout.object_bits.find_backwards(block.start, pointer.min(block.end - 1))?;
        // SAFETY: the bit is set only at an object.
        Some(unsafe { Object::at(reference) }).filter(|object| object.spans(pointer))
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.in_use().flat_map(|index| self.objects_in(index))
    }

    /// Without those that have been found dead.
    pub fn objects_in(&self, index: usize) -> impl Iterator<Item = Object> {
        let block = self.range_of(index);
        let marks = self.awaits_sweep(block.start).then(|| self.layout.mark_bits.words(block.clone()));
        self.layout.object_bits.words(block.clone()).iter().enumerate().flat_map(move |(line, starts)| {
            let mut bits = starts.load(Relaxed) & marks.map_or(u32::MAX, |marks| marks[line].load(Relaxed));
            std::iter::from_fn(move || {
                let word = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
                bits &= bits - 1;
                // SAFETY: the bit is set only at an object.
                Some(unsafe { Object::at(block.start + line * LINE_SIZE + word * WORD) })
            })
        })
    }

    /// Whether the mark bits tell the living from the dead around `address`.
    pub fn awaits_sweep(&self, address: usize) -> bool {
        self.marks == Marks::Final
            || self.marks == Marks::Sweeping && self.blocks[self.index_of(address)].parity != self.parity
    }

    pub fn begin_concurrent_marking(&mut self) {
        self.marks = Marks::Growing;
        self.allocators.iter_mut().for_each(|allocator| allocator.holes.clear());
    }

    pub fn end_concurrent_marking(&mut self) {
        self.marks = Marks::Final;
    }

    pub fn abandon_concurrent_marking(&mut self) {
        self.marks = Marks::None;
        self.in_use().for_each(|index| self.clear_marks(index));
    }

    fn clear_marks(&self, index: usize) {
        let block = self.range_of(index);
        self.layout.block_marks(block.start).bytes.store(0, Relaxed);
        // SAFETY: these are the marks of the block's lines, and no marker is running.
        unsafe { self.layout.line_mark(block.start).write_bytes(0, LINES) };
        self.layout.mark_bits.fill(block, false);
    }

    /// Sets aside the blocks that a concurrent cycle is to empty, in batches.
    pub fn choose_batches(&mut self, steps: EvacuationSteps) -> Vec<Vec<u32>> {
        /// Keeps the choice itself short.
        const MOST_CONSIDERED: usize = 8 << 10;
        if steps.occupancy == BLOCK_SIZE {
            self.sparse = self.in_use().map(|index| index as u32).collect();
        }
        let (mut batches, mut room) = (Vec::<Vec<u32>>::new(), 0);
        for index in
            std::mem::take(&mut self.sparse).into_iter().take(if steps.count == 0 { 0 } else { MOST_CONSIDERED })
        {
            let start = self.range_of(index as usize).start;
            let block = &mut self.blocks[index as usize];
            if block.mobility != Some(Mobility::Movable) || block.occupied as usize > steps.occupancy {
                continue;
            }
            // Even an empty block takes time to look through.
            let cost = block.occupied as usize + BLOCK_SIZE / 64;
            if room < cost {
                if batches.len() == steps.count {
                    break;
                }
                batches.push(Vec::new());
                room = steps.bytes.max(cost);
            }
            room -= cost;
            block.free_lines = 0;
            self.layout.block_marks(start).batch.store(batches.len() as u8, Relaxed);
            batches.last_mut().expect("there is room in a batch").push(index);
        }
        batches
    }

    /// Leaves a block whose objects have all moved for the sweep to free.
    pub fn forget_objects(&mut self, index: usize) {
        self.layout.object_bits.fill(self.range_of(index), false);
        self.clear_marks(index);
    }

    pub fn end_evacuation(&mut self, batch: &[u32]) {
        batch
            .iter()
            .for_each(|&index| self.layout.block_marks(self.range_of(index as usize).start).batch.store(0, Relaxed));
    }

    /// Starts a blocking collection. Of the movable blocks that hold at most `occupancy` bytes, the emptiest
    /// are evacuated, until `budget` bytes would be copied. Returns whether that is all of them.
    pub fn begin_marking(&mut self, occupancy: usize, mut budget: usize) -> bool {
        // The marks will say nothing about holes until they are complete, so copies go to free blocks.
        self.allocators = Default::default();
        let mut candidates = Vec::new();
        for index in 0..self.blocks.len() {
            let Some(mobility) = self.blocks[index].mobility else { continue };
            self.layout.object_bits.fill(self.range_of(index), false);
            if mobility == Mobility::Movable && self.blocks[index].occupied as usize <= occupancy {
                candidates.push((self.blocks[index].occupied as usize, index));
            }
        }
        candidates.sort_unstable();
        for (occupied, index) in candidates {
            let Some(rest) = budget.checked_sub(occupied) else { return false };
            budget = rest;
            self.layout.block_marks(self.range_of(index).start).batch.store(1, Relaxed);
        }
        true
    }

    /// Until a block has been swept, nothing is allocated in it.
    pub fn begin_sweeping(&mut self) {
        if self.marks == Marks::Final {
            self.marks = Marks::Sweeping;
        }
        self.allocators = Default::default();
        self.sparse.clear();
        (self.parity, self.unswept, self.swept_bytes, self.pinned_bytes) = (!self.parity, self.blocks.len(), 0, 0);
    }

    /// Frees what was not marked. Returns whether all blocks have been swept.
    pub fn sweep_some(&mut self, poison: bool) -> bool {
        let slice = self.unswept.saturating_sub(SLICE)..self.unswept;
        self.unswept = slice.start;
        for index in slice.rev() {
            let Some(mobility) = self.blocks[index].mobility.filter(|_| self.blocks[index].parity != self.parity)
            else {
                continue;
            };
            let block = self.sweep_block(index, poison);
            self.swept_bytes += block.occupied as usize;
            if block.mobility.is_none() {
                self.free.insert(index as u32);
                continue;
            }
            if block.free_lines.count_ones() >= RECYCLABLE_LINES {
                self.allocators[mobility as usize].recyclable.push(index as u32);
            }
            if mobility == Mobility::Pinned {
                self.pinned_bytes += block.occupied as usize;
            } else if block.occupied as usize <= BLOCK_SIZE / 4 * 3 {
                self.sparse.push(index as u32);
            }
        }
        if self.unswept == 0 {
            self.marks = Marks::None;
        }
        self.unswept == 0
    }

    fn sweep_block(&mut self, index: usize, poison: bool) -> Block {
        let start = self.range_of(index).start;
        // SAFETY: these are the marks of the block's lines, and only the collector uses them.
        let marks = unsafe { slice::from_raw_parts_mut(self.layout.line_mark(start).cast::<u64>(), LINES / 8) };
        // The product gathers the low bits of eight bytes in its top byte.
        let gather = |bytes: u64| u128::from(bytes.wrapping_mul(0x0102_0408_1020_4080) >> 56);
        let free_lines = !marks.iter().rev().fold(0, |used, &bytes| used << 8 | gather(bytes));
        marks.fill(0);
        if self.marks == Marks::Sweeping {
            let marks = self.layout.mark_bits.words(self.range_of(index));
            for (starts, marks) in self.layout.object_bits.words(self.range_of(index)).iter().zip(marks) {
                starts.store(starts.load(Relaxed) & marks.load(Relaxed), Relaxed);
            }
            self.layout.mark_bits.fill(self.range_of(index), false);
        }
        if poison {
            for run in runs(free_lines) {
                // SAFETY: no live object touches these lines.
                unsafe { os::fill(start + run.start * LINE_SIZE..start + run.end * LINE_SIZE, POISON) };
            }
        }
        let marked = &self.layout.block_marks(start).bytes;
        let mobility = self.blocks[index].mobility.filter(|_| free_lines != u128::MAX);
        self.blocks[index] = Block { mobility, parity: self.parity, occupied: marked.load(Relaxed), free_lines };
        marked.store(0, Relaxed);
        self.layout.block_marks(start).batch.store(0, Relaxed);
        self.blocks[index]
    }

    /// Gives back some of the highest free blocks. Returns whether no more than is to be kept are left.
    pub fn trim_some(&mut self) -> bool {
        let count = self.free.len().saturating_sub(self.kept_bytes / BLOCK_SIZE).min(SLICE);
        let surplus: Vec<u32> = std::iter::from_fn(|| self.free.pop_last()).take(count).collect();
        self.released.extend(&surplus);
        for run in surplus.chunk_by(|higher, lower| *higher == lower + 1) {
            let (highest, lowest) = (run[0], run[run.len() - 1]);
            // A page of a side table describes the neighbours too.
            let above = (highest + 1..).take(SLICE).take_while(|index| self.released.contains(index)).count();
            let below = (0..lowest).rev().take(SLICE).take_while(|index| self.released.contains(index)).count();
            let (start, end) = (self.range_of(lowest as usize).start, self.range_of(highest as usize).end);
            // SAFETY: the blocks are free.
            unsafe {
                os::discard(start..end);
                self.layout.discard_tables(start - below * BLOCK_SIZE..end + above * BLOCK_SIZE);
            }
        }
        if count < SLICE {
            while self.released.last().is_some_and(|&last| last as usize + 1 == self.blocks.len()) {
                self.released.pop_last();
                self.blocks.pop();
            }
        }
        count < SLICE
    }
}

#[inline(always)]
pub(crate) fn bump(room: &mut Range<usize>, size: usize) -> Option<usize> {
    let start = room.start;
    (start + size <= room.end).then(|| {
        room.start += size;
        start
    })
}

/// The runs of set bits, lowest first.
fn runs(mut bits: u128) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = (bits != 0).then(|| bits.trailing_zeros())?;
        let length = (bits >> start).trailing_ones();
        bits &= bits.wrapping_add(1 << start);
        Some(start as usize..(start + length) as usize)
    })
}
