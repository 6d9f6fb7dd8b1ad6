//! The memory that arenas are made of. It lies below 2 GB while there is room, so that generated code and profiles
//! can name its records in four bytes.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::Range;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) const PAGE_SIZE: usize = 4096;
/// Enough for a small `DynamicMethod`.
pub(crate) const SMALLEST: usize = 2 * 1024;
/// Each twice the one before.
pub(crate) const SIZES: usize = 6;
pub(crate) const LARGEST: usize = SMALLEST << SIZES;

/// Zeroed chunks of each size. Like the address space, they are common to all runtimes of the process.
static SPARE: Mutex<[Vec<usize>; SIZES]> = Mutex::new([const { Vec::new() }; SIZES]);

fn spare() -> MutexGuard<'static, [Vec<usize>; SIZES]> {
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The place to suggest and the flag that ask for low memory.
#[cfg(target_arch = "x86_64")]
fn low_request() -> (usize, i32) {
    (0, libc::MAP_32BIT)
}

/// Only x86 has a flag for it. Elsewhere the kernel takes a place that is free, and these go round the second gigabyte.
#[cfg(not(target_arch = "x86_64"))]
fn low_request() -> (usize, i32) {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    (1 << 30 | (NEXT.fetch_add(LARGEST, Relaxed) % (1 << 30)), 0)
}

fn map(flags: i32) -> Range<usize> {
    let map = |(place, own_flags): (usize, i32)| {
        let (place, flags) =
            (ptr::without_provenance_mut(place), flags | own_flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping at an address of the kernel's choice affects no existing memory.
        let start = unsafe { libc::mmap(place, LARGEST, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        (start != libc::MAP_FAILED).then(|| start.expose_provenance()..start.addr() + LARGEST)
    };
    let chunk = map(low_request()).or_else(|| map((0, 0)));
    chunk.unwrap_or_else(|| handle_alloc_error(Layout::new::<[u8; LARGEST]>()))
}

/// It has all its pages at once, which is cheaper than a fault each.
pub(crate) fn largest() -> Range<usize> {
    map(libc::MAP_POPULATE)
}

/// Zeroed memory of the size with this number.
pub(crate) fn take(class: usize) -> Range<usize> {
    let (list, size) = (&mut spare()[class], SMALLEST << class);
    if list.is_empty() {
        list.extend(map(0).step_by(size).rev());
    }
    let start = list.pop().expect("just filled");
    start..start + size
}

/// # Safety
/// The chunk came from this module, and is not used again.
pub(crate) unsafe fn give_back(chunk: &Range<usize>) {
    let start = ptr::with_exposed_provenance_mut::<u8>(chunk.start);
    if chunk.len() == LARGEST {
        // SAFETY: the caller's promise.
        unsafe { libc::munmap(start.cast(), LARGEST) };
        return;
    }
    // SAFETY: the chunk is private memory, and whole pages if it is this large. They read as zero afterwards.
    let is_zeroed =
        chunk.len() > 2 * PAGE_SIZE && unsafe { libc::madvise(start.cast(), chunk.len(), libc::MADV_DONTNEED) } == 0;
    if !is_zeroed {
        // SAFETY: the caller's promise.
        unsafe { start.write_bytes(0, chunk.len()) };
    }
    spare()[(chunk.len() / SMALLEST).ilog2() as usize].push(chunk.start);
}
