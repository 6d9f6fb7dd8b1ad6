//! The heap's address space, and the side tables that describe it.
//!
//! ```text
//! | eden | survivor areas | blocks ->      <- large objects | log, object and mark bits | line and block marks |
//! |         young         |              old                |
//! ```

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use crate::blocks::BLOCK_SIZE;
use crate::os::{self, HUGE_PAGE_SIZE, PAGE_SIZE, Reservation};

pub(crate) const WORD: usize = size_of::<usize>();
pub(crate) const LINE_SIZE: usize = 256;
/// What freed memory is filled with. As an address, it is not canonical.
pub(crate) const POISON: u8 = 0xDD;

const BYTES_PER_BITMAP_BYTE: usize = WORD * 8;
const SMALLEST_LIMIT: usize = 4 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub start: usize,
    pub young_size: usize,
    pub size: usize,
    /// The most bytes that objects may take.
    pub limit: usize,
    /// Set for each old slot that is in the log.
    pub log_bits: Bitmap,
    /// Set at the reference of each old object. A blocking collection clears them and uses them as its marks.
    pub object_bits: Bitmap,
    /// The marks of a concurrent cycle, until its sweep. Memory handed out during the cycle has all of them set.
    pub mark_bits: Bitmap,
    line_marks: usize,
    block_marks: usize,
}

/// What markers read and write of a block.
pub(crate) struct BlockMarks {
    /// The bytes found alive. Markers that race may lose some.
    pub bytes: AtomicU32,
    /// The batch in which the block is to be evacuated, or zero. A blocking collection has one batch.
    pub batch: AtomicU8,
}

impl Layout {
    /// Reserves room for a heap of `limit` bytes, or for the largest half, quarter, ... that fits.
    pub fn reserve(limit: usize) -> io::Result<(Self, Reservation)> {
        let allowed = os::address_space_limit() / 2;
        let mut limit = limit.clamp(SMALLEST_LIMIT, 1 << 44);
        loop {
            let young_size = limit.next_power_of_two().clamp(32 << 20, 512 << 20);
            // Twice the limit, since blocks and large objects fragment it, and collections copy.
            let size = (3 * young_size + 2 * limit).next_multiple_of(HUGE_PAGE_SIZE);
            let bitmap_size = size / BYTES_PER_BITMAP_BYTE;
            let total = HUGE_PAGE_SIZE
                + size
                + 3 * bitmap_size
                + size / LINE_SIZE
                + size / BLOCK_SIZE * size_of::<BlockMarks>();
            let reserved =
                if total <= allowed { Reservation::new(total) } else { Err(io::ErrorKind::OutOfMemory.into()) };
            match reserved {
                Ok(reservation) => {
                    let start = reservation.start().next_multiple_of(HUGE_PAGE_SIZE);
                    let bitmap = |index| Bitmap { heap_start: start, bits: start + size + index * bitmap_size };
                    let (log_bits, object_bits, mark_bits, line_marks) =
                        (bitmap(0), bitmap(1), bitmap(2), bitmap(3).bits);
                    let block_marks = line_marks + size / LINE_SIZE;
                    return Ok((
                        Self {
                            start,
                            young_size,
                            size,
                            limit,
                            log_bits,
                            object_bits,
                            mark_bits,
                            line_marks,
                            block_marks,
                        },
                        reservation,
                    ));
                }
                Err(error) if limit / 2 < SMALLEST_LIMIT => return Err(error),
                Err(_) => limit /= 2,
            }
        }
    }

    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.size
    }

    #[inline(always)]
    pub fn is_young(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.young_size
    }

    #[inline(always)]
    pub fn is_old(&self, address: usize) -> bool {
        address.wrapping_sub(self.start + self.young_size) < self.size - self.young_size
    }

    pub fn old(&self) -> Range<usize> {
        self.start + self.young_size..self.start + self.size
    }

    /// Huge pages below this are the blocks' concern, and above it the large objects'.
    pub fn old_middle(&self) -> usize {
        self.old().start + (self.old().len() / 2).next_multiple_of(HUGE_PAGE_SIZE)
    }

    /// The address of the byte that marks the line around `address`.
    #[inline(always)]
    pub fn line_mark(&self, address: usize) -> *mut u8 {
        debug_assert!(self.contains(address));
        (self.line_marks + (address - self.start) / LINE_SIZE) as *mut u8
    }

    #[inline(always)]
    pub fn block_marks(&self, address: usize) -> &BlockMarks {
        debug_assert!(self.contains(address));
        // SAFETY: the table covers the heap, and is mapped as long as the heap is.
        unsafe { &*(self.block_marks as *const BlockMarks).add((address - self.start) / BLOCK_SIZE) }
    }

    /// Notes that some bytes of a block are alive.
    #[inline(always)]
    pub fn mark_lines(&self, start: usize, size: usize) {
        let bytes = &self.block_marks(start).bytes;
        bytes.store(bytes.load(Relaxed) + size as u32, Relaxed);
        self.mark_lines_uncounted(start, size);
    }

    #[inline(always)]
    pub fn mark_lines_uncounted(&self, start: usize, size: usize) {
        // SAFETY: the table covers the heap, and is mapped as long as the heap is.
        let mark = |address| unsafe { AtomicU8::from_ptr(self.line_mark(address)) }.store(1, Relaxed);
        mark(start);
        mark(start + size - 1);
        if size > LINE_SIZE {
            (start + LINE_SIZE..start + size).step_by(LINE_SIZE).for_each(mark);
        }
    }

    /// Where each side table starts, and how many bytes of the heap one of its bytes describes.
    fn tables(&self) -> impl Iterator<Item = (usize, usize)> {
        let bitmaps = [self.log_bits, self.object_bits, self.mark_bits].map(|it| (it.bits, BYTES_PER_BITMAP_BYTE));
        bitmaps.into_iter().chain([(self.line_marks, LINE_SIZE)])
    }

    /// Has the system supply a block's memory now, and that of its entries in the side tables.
    pub fn touch_block(&self, block: Range<usize>) {
        let entries = self.tables().map(|(table, scale)| (table + (block.start - self.start) / scale) / PAGE_SIZE);
        // SAFETY: blocks are whole pages of the heap, and the tables lie in the same reservation.
        unsafe {
            entries.for_each(|page| os::touch(page * PAGE_SIZE..(page + 1) * PAGE_SIZE));
            os::touch(block);
        }
    }

    /// Gives back the pages of the side tables that describe nothing but `free`.
    ///
    /// # Safety
    /// No object lies in the range, and none is put there before this returns.
    pub unsafe fn discard_tables(&self, free: Range<usize>) {
        for (table, scale) in self.tables() {
            let first = (table + (free.start - self.start).div_ceil(scale)).next_multiple_of(PAGE_SIZE);
            // SAFETY: the entries of free memory are zero.
            unsafe { os::discard(first..(table + (free.end - self.start) / scale) / PAGE_SIZE * PAGE_SIZE) };
        }
    }
}

/// A bit for each word of the heap. Every address given to it lies in the heap. But for `claim`, updates
/// are not atomic: threads that race on one byte may lose a bit.
#[derive(Clone, Copy)]
pub(crate) struct Bitmap {
    heap_start: usize,
    pub bits: usize,
}

impl Bitmap {
    #[inline(always)]
    fn locate(&self, address: usize) -> (&AtomicU8, u8) {
        let byte = self.bits + (address - self.heap_start) / BYTES_PER_BITMAP_BYTE;
        // SAFETY: the table covers the heap, and is mapped as long as the heap is.
        (unsafe { AtomicU8::from_ptr(byte as *mut u8) }, 1 << (address / WORD % 8))
    }

    #[inline(always)]
    pub fn get(&self, address: usize) -> bool {
        let (byte, bit) = self.locate(address);
        byte.load(Relaxed) & bit != 0
    }

    #[inline(always)]
    pub fn set(&self, address: usize) {
        let (byte, bit) = self.locate(address);
        byte.store(byte.load(Relaxed) | bit, Relaxed);
    }

    #[inline(always)]
    pub fn clear(&self, address: usize) {
        let (byte, bit) = self.locate(address);
        byte.store(byte.load(Relaxed) & !bit, Relaxed);
    }

    /// Sets the bit atomically. Returns whether this call did.
    #[inline(always)]
    pub fn claim(&self, address: usize) -> bool {
        let (byte, bit) = self.locate(address);
        byte.load(Relaxed) & bit == 0 && byte.fetch_or(bit, Relaxed) & bit == 0
    }

    #[inline(always)]
    pub fn prefetch(&self, address: usize) {
        os::prefetch(self.locate(address).0.as_ptr() as usize);
    }

    /// The bits of whole lines, 32 to a word.
    pub fn words(&self, lines: Range<usize>) -> &[AtomicU32] {
        debug_assert!(lines.start.is_multiple_of(LINE_SIZE) && lines.end.is_multiple_of(LINE_SIZE));
        // SAFETY: the table covers the heap, and is mapped as long as the heap is.
        unsafe { std::slice::from_raw_parts(self.locate(lines.start).0.as_ptr().cast(), lines.len() / LINE_SIZE) }
    }

    /// No other thread changes the bits of these lines, or has a reason to read them.
    pub fn fill(&self, lines: Range<usize>, is_set: bool) {
        let words = self.words(lines).as_ptr_range();
        // SAFETY: the bytes are the table's, and the caller's alone.
        unsafe { os::fill(words.start as usize..words.end as usize, if is_set { u8::MAX } else { 0 }) };
    }

    /// The greatest address in `floor..=address` whose bit is set. `floor` starts a byte of the table.
    pub fn find_backwards(&self, floor: usize, address: usize) -> Option<usize> {
        let mut base = address - address % BYTES_PER_BITMAP_BYTE;
        let mut bits = self.locate(base).0.load(Relaxed) & (u8::MAX >> (7 - address / WORD % 8));
        while bits == 0 && base > floor {
            base -= BYTES_PER_BITMAP_BYTE;
            bits = self.locate(base).0.load(Relaxed);
        }
        bits.checked_ilog2().map(|bit| base + bit as usize * WORD)
    }
}
