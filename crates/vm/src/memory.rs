//! Raw memory: reads and writes by address, and reservations of address space.

use std::alloc::Layout;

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

    /// The same pages at another address. The mapping must be shared.
    pub fn second_view(&self, protection: i32) -> std::io::Result<Self> {
        // SAFETY: with an old size of zero, this makes a new mapping and leaves the old one alone.
        let start = unsafe { libc::mremap(self.start as *mut _, 0, self.len, libc::MREMAP_MAYMOVE) };
        if start == libc::MAP_FAILED {
            return Err(std::io::Error::last_os_error());
        }
        let view = Self { start: start as usize, len: self.len };
        // SAFETY: nothing uses the new view yet.
        match unsafe { libc::mprotect(start, self.len, protection) } {
            0 => Ok(view),
            _ => Err(std::io::Error::last_os_error()),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this value's own mapping.
        unsafe { libc::munmap(self.start as *mut _, self.len) };
    }
}

/// The address of zeroed words that last as long as `lifetime`.
pub fn words(lifetime: cilica_types::Lifetime, count: usize) -> usize {
    lifetime.zeroed(Layout::array::<usize>(count).expect("a size that fits in memory"))
}
