//! What the collector asks of the operating system: address space, pages, and how much memory there is.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, io, ptr};

pub(crate) const PAGE_SIZE: usize = 4096;
pub(crate) const HUGE_PAGE_SIZE: usize = 2 << 20;

/// Zeroed address space that takes memory only where it is touched.
pub(crate) struct Reservation(Range<usize>);

impl Reservation {
    pub fn new(size: usize) -> io::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self(start as usize..start as usize + size))
    }

    pub fn start(&self) -> usize {
        self.0.start
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own, and the heap that used it is being dropped.
        unsafe { libc::munmap(self.0.start as *mut _, self.0.len()) };
    }
}

/// Gives the pages back. They read as zero afterwards.
///
/// # Safety
/// The range is whole pages of a [`Reservation`] whose contents nobody needs.
pub(crate) unsafe fn discard(range: Range<usize>) {
    // SAFETY: as the caller promises.
    if !range.is_empty() && unsafe { libc::madvise(range.start as *mut _, range.len(), libc::MADV_DONTNEED) } != 0 {
        // Locked pages, or pages larger than ours, cannot be discarded; they must still read as zero.
        // SAFETY: as above.
        unsafe { fill(range, 0) };
    }
}

/// # Safety
/// The range lies in a [`Reservation`], and nobody else uses it.
#[inline]
pub(crate) unsafe fn fill(range: Range<usize>, byte: u8) {
    // SAFETY: as the caller promises.
    unsafe { ptr::write_bytes(range.start as *mut u8, byte, range.len()) };
}

/// Has the system supply the range's memory now, and changes none of it.
///
/// # Safety
/// The range is whole pages of a [`Reservation`].
pub(crate) unsafe fn touch(range: Range<usize>) {
    for page in range.step_by(PAGE_SIZE) {
        // SAFETY: as the caller promises. Other threads may write the word, but this exchange never alters it.
        let _ = unsafe { AtomicUsize::from_ptr(page as *mut usize) }.compare_exchange(0, 0, Relaxed, Relaxed);
    }
}

/// Says whether to use huge pages where the range is touched from now on. Only a hint.
pub(crate) fn advise_huge_pages(range: Range<usize>, are_wanted: bool) {
    let advice = if are_wanted { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: this advice changes no contents.
    unsafe { libc::madvise(range.start as *mut _, range.len(), advice) };
}

#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address as *const i8);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

pub(crate) fn processors() -> usize {
    // Asking reads several files.
    static COUNT: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *COUNT
}

/// Keeps this thread, and those that it starts, from taking a processor away from the thread that wakes it.
pub(crate) fn run_as_batch_thread() {
    // SAFETY: the parameters are valid for the call, and a refusal changes nothing.
    unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed()) };
}

pub(crate) fn current_processor() -> i32 {
    // SAFETY: the call only reads.
    unsafe { libc::sched_getcpu() }
}

/// Moves this thread elsewhere if it is running on `processor`, and leaves it free to run where it could before.
pub(crate) fn leave_processor(processor: i32) {
    if processor != current_processor() || !(0..libc::CPU_SETSIZE).contains(&processor) {
        return;
    }
    // SAFETY: the sets are valid for the calls. An empty one is refused, which changes nothing.
    unsafe {
        let (mut allowed, size) = (std::mem::zeroed(), size_of::<libc::cpu_set_t>());
        if libc::sched_getaffinity(0, size, &mut allowed) == 0 {
            let mut others = allowed;
            libc::CPU_CLR(processor as usize, &mut others);
            libc::sched_setaffinity(0, size, &others);
            libc::sched_setaffinity(0, size, &allowed);
        }
    }
}

fn physical_memory() -> usize {
    // SAFETY: `sysconf` only reads.
    let (pages, page_size) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    (pages * page_size).max(0) as usize
}

fn read_number(path: &str) -> Option<usize> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

fn container_limit() -> Option<usize> {
    read_number("/sys/fs/cgroup/memory.max")
        .or_else(|| read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
        .filter(|&limit| limit < physical_memory())
}

/// The bytes of memory that the machine has, or that the container may use.
pub fn total_memory() -> usize {
    container_limit().unwrap_or_else(physical_memory)
}

/// How much of [`total_memory`] is taken, by this process and others.
pub fn memory_in_use_by_system() -> Option<usize> {
    if container_limit().is_some() {
        return read_number("/sys/fs/cgroup/memory.current")
            .or_else(|| read_number("/sys/fs/cgroup/memory/memory.usage_in_bytes"));
    }
    let report = fs::read_to_string("/proc/meminfo").ok()?;
    let line = report.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let kilobytes: usize = line.split_whitespace().next()?.parse().ok()?;
    Some(physical_memory().saturating_sub(kilobytes << 10))
}

/// A container keeps a quarter of its memory for what is not the heap, as on the stock runtime.
pub(crate) fn default_heap_limit() -> usize {
    container_limit().map_or_else(physical_memory, |limit| limit / 4 * 3)
}

/// The process's limit on address space.
pub(crate) fn address_space_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    limit.rlim_cur as usize
}
