//! The old space for small objects: blocks of lines. A line is free when no live object touches it,
//! and allocation bumps through runs of free lines, called holes.

use std::ops::Range;
use std::slice;

use crate::layout::{LINE_SIZE, Layout, POISON, WORD};
use crate::object::Object;
use crate::os::{self, HUGE_PAGE_SIZE};

pub(crate) const BLOCK_SIZE: usize = 32 << 10;
const LINES: usize = BLOCK_SIZE / LINE_SIZE;
/// Larger objects get pages of their own.
pub(crate) const MAX_SMALL_SIZE: usize = 8 << 10;
/// A heap smaller than this does not get huge pages, which would round up its footprint.
const SMALL_PAGES_UP_TO: usize = 2 * HUGE_PAGE_SIZE;
/// A block with fewer free lines is not worth allocating in.
const RECYCLABLE_LINES: u32 = 4;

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
    resident: bool,
    /// The bytes that the running full collection has found alive.
    marked: u32,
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
    /// The lowest last.
    free: Vec<u32>,
    allocators: [Allocator; 2],
    /// The bytes of the pinned heap's objects.
    pub pinned_bytes: usize,
}

impl Blocks {
    pub fn new(layout: Layout) -> Self {
        let start = layout.old().start;
        Self { layout, start, blocks: Vec::new(), free: Vec::new(), allocators: Default::default(), pinned_bytes: 0 }
    }

    /// No block lies above this.
    #[inline(always)]
    pub fn end(&self) -> usize {
        self.start + self.blocks.len() * BLOCK_SIZE
    }

    pub fn used_bytes(&self) -> usize {
        (self.blocks.len() - self.free.len()) * BLOCK_SIZE
    }

    pub fn committed_bytes(&self) -> usize {
        self.blocks.iter().filter(|block| block.resident).count() * BLOCK_SIZE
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
            let hole = self.next_hole(mobility, 1).unwrap_or_else(|| self.take_free_block(mobility));
            self.allocators[which].hole = hole.start + size..hole.end;
            return hole.start;
        }
        bump(&mut self.allocators[which].overflow, size).unwrap_or_else(|| {
            let hole = self.next_hole(mobility, size.div_ceil(LINE_SIZE));
            let hole = hole.unwrap_or_else(|| self.take_free_block(mobility));
            self.allocators[which].overflow = hole.start + size..hole.end;
            hole.start
        })
    }

    /// A hole of at least `lines` lines, in one of the next few recyclable blocks.
    fn next_hole(&mut self, mobility: Mobility, lines: usize) -> Option<Range<usize>> {
        const SEARCHED_BLOCKS: usize = 8;
        let recyclable = &mut self.allocators[mobility as usize].recyclable;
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

    fn take_free_block(&mut self, mobility: Mobility) -> Range<usize> {
        let index = self.free.pop().map_or(self.blocks.len(), |index| index as usize);
        if index == self.blocks.len() {
            if index * BLOCK_SIZE == SMALL_PAGES_UP_TO {
                let old = self.layout.old();
                os::prefer_huge_pages(self.end()..old.start + (old.len() / 2).next_multiple_of(HUGE_PAGE_SIZE));
            }
            self.blocks.push(Block::default());
        }
        self.blocks[index] =
            Block { mobility: Some(mobility), resident: true, occupied: BLOCK_SIZE as u32, ..Block::default() };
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
        let words = self.in_use().flat_map(|index| self.range_of(index).step_by(WORD));
        // SAFETY: the bit is set only at an object.
        words.filter(|&word| self.layout.object_bits.get(word)).map(|word| unsafe { Object::at(word) })
    }

    /// Starts a full collection. Of the movable blocks that hold at most `occupancy` bytes, the emptiest
    /// are evacuated, until `budget` bytes would be copied.
    pub fn begin_marking(&mut self, occupancy: usize, mut budget: usize) {
        // The marks will say nothing about holes until they are complete, so copies go to free blocks.
        self.allocators = Default::default();
        let mut candidates = Vec::new();
        for index in 0..self.blocks.len() {
            let Some(mobility) = self.blocks[index].mobility else { continue };
            self.layout.object_bits.clear_range(self.range_of(index));
            if mobility == Mobility::Movable && self.blocks[index].occupied as usize <= occupancy {
                candidates.push((self.blocks[index].occupied as usize, index));
            }
        }
        candidates.sort_unstable();
        for (occupied, index) in candidates {
            let Some(rest) = budget.checked_sub(occupied) else { break };
            budget = rest;
            self.blocks[index].evacuating = true;
        }
    }

    /// Whether `object`, which is old, is in a block that is being emptied.
    #[inline(always)]
    pub fn is_evacuating(&self, object: Object) -> bool {
        self.blocks.get(self.index_of(object.reference())).is_some_and(|block| block.evacuating)
    }

    /// Notes that `object`, which is old, is alive, unless it is large.
    #[inline(always)]
    pub fn mark(&mut self, object: Object, size: usize) {
        let index = self.index_of(object.reference());
        let Some(block) = self.blocks.get_mut(index) else { return };
        block.marked += size as u32;
        let (first, last) = (self.layout.line_mark(object.start()), self.layout.line_mark(object.start() + size - 1));
        // SAFETY: these are the marks of the object's lines, and only the collector uses them.
        unsafe {
            first.write(1);
            last.write(1);
            if size > LINE_SIZE {
                first.write_bytes(1, last.offset_from_unsigned(first));
            }
        }
    }

    /// Ends a full collection: frees what was not marked. Returns the bytes alive.
    pub fn sweep(&mut self, poison: bool) -> usize {
        self.allocators = Default::default();
        self.free.clear();
        let mut alive = [0; 2];
        for index in (0..self.blocks.len()).rev() {
            if let Some(mobility) = self.blocks[index].mobility {
                let block = self.sweep_block(index, poison);
                alive[mobility as usize] += block.occupied as usize;
                if block.mobility.is_some() && block.free_lines.count_ones() >= RECYCLABLE_LINES {
                    self.allocators[mobility as usize].recyclable.push(index as u32);
                }
            }
            if self.blocks[index].mobility.is_none() {
                self.free.push(index as u32);
            }
        }
        self.pinned_bytes = alive[Mobility::Pinned as usize];
        alive.iter().sum()
    }

    fn sweep_block(&mut self, index: usize, poison: bool) -> Block {
        let start = self.range_of(index).start;
        // SAFETY: these are the marks of the block's lines, and only the collector uses them.
        let marks = unsafe { slice::from_raw_parts_mut(self.layout.line_mark(start).cast::<u64>(), LINES / 8) };
        // The product gathers the low bits of eight bytes in its top byte.
        let gather = |bytes: u64| u128::from(bytes.wrapping_mul(0x0102_0408_1020_4080) >> 56);
        let free_lines = !marks.iter().rev().fold(0, |used, &bytes| used << 8 | gather(bytes));
        marks.fill(0);
        if poison {
            for run in runs(free_lines) {
                // SAFETY: no live object touches these lines.
                unsafe { os::fill(start + run.start * LINE_SIZE..start + run.end * LINE_SIZE, POISON) };
            }
        }
        let block = &mut self.blocks[index];
        let mobility = block.mobility.filter(|_| block.marked != 0);
        *block = Block { mobility, evacuating: false, resident: true, marked: 0, occupied: block.marked, free_lines };
        *block
    }

    /// After a sweep, gives back all free blocks but the lowest `kept_bytes` of them.
    pub fn trim(&mut self, kept_bytes: usize) {
        let mut surplus = self.free[..self.free.len().saturating_sub(kept_bytes / BLOCK_SIZE)].to_vec();
        surplus.retain(|&index| std::mem::take(&mut self.blocks[index as usize].resident));
        for run in surplus.chunk_by(|higher, lower| *higher == lower + 1) {
            let (highest, lowest) = (run[0] as usize, run[run.len() - 1] as usize);
            // SAFETY: the blocks are free.
            unsafe { os::discard(self.range_of(lowest).start..self.range_of(highest).end) };
        }
        let unused_top = self.blocks.iter().rev().take_while(|block| !block.resident).count();
        self.blocks.truncate(self.blocks.len() - unused_top);
        self.free.drain(..unused_top);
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
