//! Raw memory: reads and writes by address, address-space reservations, and the runtime's arena.

use std::alloc::Layout;
use std::sync::Mutex;

/// # Safety
/// `address` must hold a valid `T`.
#[inline(always)]
pub unsafe fn read<T: Copy>(address: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { (address as *const T).read_unaligned() }
}

/// # Safety
/// `address` must be writable, and not a place in the heap if `T` holds references.
#[inline(always)]
pub unsafe fn write<T: Copy>(address: usize, value: T) {
    // SAFETY: the caller's promise.
    unsafe { (address as *mut T).write_unaligned(value) }
}

/// Zeroed pages that cost nothing until they are touched.
pub(crate) struct Mapping {
    pub start: usize,
    pub len: usize,
}

impl Mapping {
    pub fn anonymous(len: usize) -> std::io::Result<Self> {
        Self::new(len, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1)
    }

    pub fn new(len: usize, protection: i32, flags: i32, file: i32) -> std::io::Result<Self> {
        // SAFETY: a new mapping at an address of the kernel's choice affects no existing memory.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), len, protection, flags | libc::MAP_NORESERVE, file, 0) };
        if start == libc::MAP_FAILED {
            Err(std::io::Error::last_os_error())
        } else {
            Ok(Self { start: start as usize, len })
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this value's own mapping.
        unsafe { libc::munmap(self.start as *mut _, self.len) };
    }
}

/// Zeroed memory that stays in place as long as its runtime. Destructors are not run.
#[derive(Default)]
pub struct Arena(Mutex<Chunks>);

#[derive(Default)]
struct Chunks {
    cursor: usize,
    limit: usize,
    all: Vec<Mapping>,
}

impl Arena {
    const CHUNK: usize = 1 << 20;

    pub fn zeroed(&self, layout: Layout) -> usize {
        let mut chunks = self.0.lock().expect("poisoned");
        let mut start = chunks.cursor.next_multiple_of(layout.align());
        if start + layout.size() >= chunks.limit {
            let chunk = Mapping::anonymous(layout.size().max(Self::CHUNK))
                .unwrap_or_else(|_| std::alloc::handle_alloc_error(layout));
            (start, chunks.limit) = (chunk.start, chunk.start + chunk.len);
            chunks.all.push(chunk);
        }
        chunks.cursor = start + layout.size();
        start
    }

    pub fn words(&self, count: usize) -> usize {
        self.zeroed(Layout::array::<usize>(count).expect("a size that fits in memory"))
    }

    pub fn keep<T>(&self, value: T) -> &'static T {
        let place = self.zeroed(Layout::new::<T>()) as *mut T;
        // SAFETY: the place is fresh, aligned, large enough, and outlives all that can reach it.
        unsafe {
            place.write(value);
            &*place
        }
    }
}
