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
const SMALL_PAGES_UP_TO: usize = 2 * HUGE_PAGE_SIZE;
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
    evacuating: bool,
    /// Differs from the space's while the block waits for a sweep.
    parity: bool,
    /// The bytes alive at the last sweep, and those handed out since.
    occupied: u32,
    /// The lines that have not been handed out since the last sweep found them free.
    free_lines: u128,
}

#[derive(Default)]
struct Allocator {
    hole: Range<usize>,
    /// For objects of more than a line that do not fit `hole`, so that they do not waste it.
    overflow: Range<usize>,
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
    pub fn new(layout: Layout) -> Self {
        let start = layout.old().start;
        Self {
            layout,
            start,
            blocks: Vec::new(),
            free: BTreeSet::new(),
            released: BTreeSet::new(),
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
        self.committed_bytes() - self.free.len() * BLOCK_SIZE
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
    #[inline(always)]
    pub fn allocate(&mut self, size: usize, mobility: Mobility) -> usize {
        if mobility == Mobility::Pinned {
            self.pinned_bytes += size;
        }
        bump(&mut self.allocators[mobility as usize].hole, size).unwrap_or_else(|| self.allocate_slowly(size, mobility))
    }

    #[inline(never)]
    fn allocate_slowly(&mut self, size: usize, mobility: Mobility) -> usize {
        let which = mobility as usize;
        if size <= LINE_SIZE {
            let hole = self.take_hole(mobility, 1);
            self.allocators[which].hole = hole.start + size..hole.end;
            return hole.start;
        }
        bump(&mut self.allocators[which].overflow, size).unwrap_or_else(|| {
            let hole = self.take_hole(mobility, size.div_ceil(LINE_SIZE));
            self.allocators[which].overflow = hole.start + size..hole.end;
            hole.start
        })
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
        if let Some(index) = self.released.pop_first() {
            return index as usize;
        }
        if self.blocks.len() * BLOCK_SIZE == SMALL_PAGES_UP_TO {
            let old = self.layout.old();
            os::prefer_huge_pages(self.end()..old.start + (old.len() / 2).next_multiple_of(HUGE_PAGE_SIZE));
        }
        self.blocks.push(Block::default());
        self.blocks.len() - 1
    }

    /// The bytes of the free blocks that have their memory.
    pub fn ready_bytes(&self) -> usize {
        self.free.len() * BLOCK_SIZE
    }

    /// Counts a few more blocks as ready. The caller touches them, which it may do without the lock.
    pub fn prepare_blocks(&mut self) -> Vec<Range<usize>> {
        let prepare = |_| {
            let index = self.take_empty_block();
            self.free.insert(index as u32);
            self.range_of(index)
        };
        (0..SLICE).map(prepare).collect()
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
        for allocator in &mut self.allocators {
            (allocator.hole, allocator.overflow) = (0..0, 0..0);
        }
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
            self.blocks[index].evacuating = true;
        }
        true
    }

    /// Whether `object`, which is old, is in a block that is being emptied.
    #[inline(always)]
    pub fn is_evacuating(&self, object: Object) -> bool {
        self.blocks.get(self.index_of(object.reference())).is_some_and(|block| block.evacuating)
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
        self.blocks[index] =
            Block { mobility, evacuating: false, parity: self.parity, occupied: marked.load(Relaxed), free_lines };
        marked.store(0, Relaxed);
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
