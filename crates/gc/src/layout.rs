//! The heap's address space, and the side tables that describe it.
//!
//! ```text
//! | eden | survivor areas | blocks ->      <- large objects | log bits | object bits | line marks |
//! |         young         |              old                |
//! ```

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::os::{self, HUGE_PAGE_SIZE, Reservation};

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
    /// Set at the reference of each old object. A full collection clears them and uses them as its marks.
    pub object_bits: Bitmap,
    line_marks: usize,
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
            let total = HUGE_PAGE_SIZE + size + 2 * bitmap_size + size / LINE_SIZE;
            let reserved =
                if total <= allowed { Reservation::new(total) } else { Err(io::ErrorKind::OutOfMemory.into()) };
            match reserved {
                Ok(reservation) => {
                    let start = reservation.start().next_multiple_of(HUGE_PAGE_SIZE);
                    let bitmap = |index| Bitmap { heap_start: start, bits: start + size + index * bitmap_size };
                    let (log_bits, object_bits, line_marks) = (bitmap(0), bitmap(1), bitmap(2).bits);
                    return Ok((
                        Self { start, young_size, size, limit, log_bits, object_bits, line_marks },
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
        self.contains(address) && !self.is_young(address)
    }

    pub fn old(&self) -> Range<usize> {
        self.start + self.young_size..self.start + self.size
    }

    /// The address of the byte that marks the line around `address`.
    #[inline(always)]
    pub fn line_mark(&self, address: usize) -> *mut u8 {
        debug_assert!(self.contains(address));
        (self.line_marks + (address - self.start) / LINE_SIZE) as *mut u8
    }
}

/// A bit for each word of the heap. Every address given to it lies in the heap. Updates are not
/// atomic: threads that race on one byte may lose a bit.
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

    /// The range covers whole bytes of the table. Only during a pause.
    pub fn clear_range(&self, range: Range<usize>) {
        let first = self.locate(range.start).0.as_ptr() as usize;
        // SAFETY: the bytes are the table's, and no other thread runs.
        unsafe { os::fill(first..first + range.len() / BYTES_PER_BITMAP_BYTE, 0) };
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
