//! Executable memory. It is shared memory with one view for writing and one for execution, so no
//! page is ever both. Looking up an address takes no lock, so that a signal handler can do it.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering};

use cilica_cache::Pack;
use cilica_jit_machine::PAGE_SIZE;
use cilica_types::Lifetime;

use super::{Code, Stop};
use crate::memory::Mapping;

const CAPACITY: usize = 512 << 20;
const EXECUTABLE: i32 = libc::PROT_READ | libc::PROT_EXEC;
const WRITABLE: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// Pages are made ready in runs of this size, which is also what the kernel maps in one fault.
const STEP: usize = 64 << 10;

struct CodeMemory {
    text: Mapping,
    writable: Mapping,
    ready: AtomicUsize,
}

impl CodeMemory {
    fn new() -> io::Result<Self> {
        let [text, writable] = Self::anonymous_views().or_else(|_| Self::views_of_a_file())?;
        Ok(Self { text, writable, ready: AtomicUsize::new(0) })
    }

    /// `perf` consults its map of names only for such code.
    fn anonymous_views() -> io::Result<[Mapping; 2]> {
        let writable = Mapping::new(CAPACITY, WRITABLE, libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1)?;
        Ok([writable.second_view(EXECUTABLE)?, writable])
    }

    /// An emulator may be unable to make a second view of anonymous memory.
    fn views_of_a_file() -> io::Result<[Mapping; 2]> {
        // SAFETY: the name is terminated, and a descriptor that the call gives is nobody else's.
        let file = match unsafe { libc::memfd_create(c"cilica code".as_ptr(), libc::MFD_CLOEXEC) } {
            ..0 => return Err(io::Error::last_os_error()),
            // SAFETY: as above.
            descriptor => unsafe { File::from_raw_fd(descriptor) },
        };
        file.set_len(CAPACITY as u64)?;
        let view = |protection| Mapping::new(CAPACITY, protection, libc::MAP_SHARED, file.as_raw_fd());
        Ok([view(EXECUTABLE)?, view(WRITABLE)?])
    }

    /// Returns the address that the bytes have. The caller holds its space's lock.
    fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<usize> {
        if offset + room_for(bytes.len()) > CAPACITY {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.make_ready(offset + bytes.len());
        // SAFETY: the range is within the view, and no code that may run lies in it.
        unsafe { ((self.writable.start + offset) as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        let start = self.text.start + offset;
        crate::transitions::publish_instructions(start..start + bytes.len());
        Ok(start)
    }

    fn make_ready(&self, end: usize) {
        let (old, new) = (self.ready.load(Ordering::Relaxed), end.next_multiple_of(STEP));
        if new <= old {
            return;
        }
        self.ready.store(new, Ordering::Relaxed);
        let advise = |range: std::ops::Range<usize>, advice| {
            // SAFETY: the range is within a shared view, so the advice loses no data. It may be ignored.
            unsafe { libc::madvise((self.writable.start + range.start) as *mut _, range.len(), advice) }
        };
        // Finished pages would count twice in the resident size, and new ones would each take a fault.
        advise(0..old.saturating_sub(PAGE_SIZE as usize), libc::MADV_DONTNEED);
        advise(old..new, libc::MADV_POPULATE_WRITE);
    }

    fn offset_of(&self, pc: usize) -> Option<usize> {
        Some(pc.wrapping_sub(self.text.start)).filter(|&offset| offset < CAPACITY)
    }
}

/// A call that ends some code has a return address, which must not be the start of the next.
fn room_for(len: usize) -> usize {
    (len + 1).max(SMALLEST)
}

const SMALLEST: usize = 64;

/// Code that is never freed. It is appended, so the index stays sorted.
pub(crate) struct LastingSpace {
    memory: CodeMemory,
    index: Mapping,
    count: AtomicUsize,
    used: Mutex<usize>,
    alignment: usize,
    /// Stops looked up lately, by a hash of the address: its offset, the code's number and the place.
    recent: Box<[AtomicU64]>,
}

const RECENT_STOPS: usize = 512;
const PLACE_BITS: u32 = 15;
const NUMBER_BITS: u32 = 20;

type IndexEntry = (usize, &'static Code);

impl LastingSpace {
    pub fn new(alignment: usize) -> io::Result<Self> {
        let index = Mapping::anonymous(CAPACITY / SMALLEST * size_of::<IndexEntry>())?;
        let recent = (0..RECENT_STOPS).map(|_| AtomicU64::new(0)).collect();
        Ok(Self {
            memory: CodeMemory::new()?,
            index,
            count: AtomicUsize::new(0),
            used: Mutex::new(0),
            alignment,
            recent,
        })
    }

    /// Places `bytes`, and has `describe` make the record for the address that they got.
    pub fn install(&self, bytes: &[u8], describe: impl FnOnce(usize) -> &'static Code) -> io::Result<&'static Code> {
        let mut used = self.used.lock().expect("poisoned");
        let offset = used.next_multiple_of(self.alignment);
        let code = describe(self.memory.write(offset, bytes)?);
        *used = offset + room_for(bytes.len());
        let count = self.count.load(Ordering::Relaxed);
        // SAFETY: the index has room for the most entries that fit, and readers see only `count`.
        unsafe { (self.index.start as *mut IndexEntry).add(count).write((code.start, code)) };
        self.count.store(count + 1, Ordering::Release);
        Ok(code)
    }

    pub fn holds(&self, pc: usize) -> bool {
        self.memory.offset_of(pc).is_some()
    }

    /// Walks meet the same few addresses again and again, so the two searches are remembered.
    #[inline]
    pub fn find(&self, pc: usize) -> Option<Stop> {
        let offset = self.memory.offset_of(pc)?;
        let recent = &self.recent[(offset ^ offset >> 9) % RECENT_STOPS];
        let packed = recent.load(Ordering::Acquire) as usize;
        if packed == 0 || packed >> (NUMBER_BITS + PLACE_BITS) != offset {
            return self.search(pc, offset, recent);
        }
        let (number, place) = ((packed >> PLACE_BITS) % (1 << NUMBER_BITS), packed % (1 << PLACE_BITS));
        Some(Stop { code: self.entries()[number].1, place: Some(place as u32) })
    }

    fn search(&self, pc: usize, offset: usize, recent: &AtomicU64) -> Option<Stop> {
        let entries = self.entries();
        let number = entries.partition_point(|entry| entry.0 <= pc).checked_sub(1)?;
        let stop = Stop::at(entries[number].1, pc);
        if let Some(place) = stop.place.filter(|&place| place >> PLACE_BITS == 0 && number >> NUMBER_BITS == 0) {
            recent.store(((offset << NUMBER_BITS | number) << PLACE_BITS) as u64 | u64::from(place), Ordering::Release);
        }
        Some(stop)
    }

    fn entries(&self) -> &[IndexEntry] {
        // SAFETY: the first `count` entries were written before it was published, and never change.
        unsafe { std::slice::from_raw_parts(self.index.start as *const IndexEntry, self.count.load(Ordering::Acquire)) }
    }
}

const GRANULE: usize = 128;

/// Code that can be freed, in blocks of a power of two granules, which later code takes again.
pub(crate) struct ReusableSpace {
    memory: CodeMemory,
    /// The code that each granule belongs to.
    owners: Mapping,
    blocks: Mutex<Blocks>,
}

#[derive(Default)]
struct Blocks {
    used: usize,
    /// Offsets, by the logarithm of the block's size.
    free: [Vec<usize>; 32],
}

impl ReusableSpace {
    pub fn holds(&self, pc: usize) -> bool {
        self.memory.offset_of(pc).is_some()
    }

    pub fn new() -> io::Result<Self> {
        Ok(Self {
            memory: CodeMemory::new()?,
            owners: Mapping::anonymous(CAPACITY / GRANULE * 8)?,
            blocks: Mutex::default(),
        })
    }

    fn owners(&self) -> &[AtomicPtr<Code>] {
        // SAFETY: the mapping has a word for each granule, and zero is a null pointer.
        unsafe { std::slice::from_raw_parts(self.owners.start as *const _, CAPACITY / GRANULE) }
    }

    pub fn install(&self, bytes: &[u8], describe: impl FnOnce(usize) -> &'static Code) -> io::Result<&'static Code> {
        let size = room_for(bytes.len()).next_power_of_two().max(GRANULE);
        let mut blocks = self.blocks.lock().expect("poisoned");
        let offset = match blocks.free.get_mut(size.ilog2() as usize).and_then(Vec::pop) {
            Some(offset) => offset,
            None if blocks.used + size > CAPACITY => return Err(io::ErrorKind::OutOfMemory.into()),
            None => {
                blocks.used += size;
                blocks.used - size
            }
        };
        let code = describe(self.memory.write(offset, bytes)?);
        let owners = &self.owners()[offset / GRANULE..][..size / GRANULE];
        owners.iter().for_each(|owner| owner.store(std::ptr::from_ref(code).cast_mut(), Ordering::Release));
        Ok(code)
    }

    /// No frame may be running the code.
    pub fn free(&self, code: &Code) {
        let offset = self.memory.offset_of(code.start).expect("code of this space");
        let owners = self.owners()[offset / GRANULE..].iter();
        let owners = owners.take_while(|owner| std::ptr::eq(owner.load(Ordering::Relaxed), code));
        let granules = owners.inspect(|owner| owner.store(std::ptr::null_mut(), Ordering::Release)).count();
        self.blocks.lock().expect("poisoned").free[(granules * GRANULE).ilog2() as usize].push(offset);
    }

    pub fn find(&self, pc: usize) -> Option<&'static Code> {
        // SAFETY: an owner is null or installed code, which is not freed while a frame runs it.
        unsafe { self.owners()[self.memory.offset_of(pc)? / GRANULE].load(Ordering::Acquire).as_ref() }
    }
}

/// Code that runs where it lies in a pack.
pub(crate) struct MappedSpace {
    pub pack: &'static Pack,
    addresses: std::ops::Range<usize>,
    /// For each stretch of the file, a list of the code in use that starts in it.
    lists: Mapping,
}

const STRETCH: usize = 2048;

struct MappedCode {
    code: Code,
    next: AtomicPtr<MappedCode>,
}

impl MappedSpace {
    pub fn new(pack: &'static Pack) -> Option<Self> {
        let addresses = pack.addresses();
        Some(Self { pack, lists: Mapping::anonymous(8 * (addresses.len() / STRETCH + 1)).ok()?, addresses })
    }

    fn lists(&self) -> &[AtomicPtr<MappedCode>] {
        // SAFETY: the mapping holds words, and zero is a null pointer.
        unsafe { std::slice::from_raw_parts(self.lists.start as *const _, self.lists.len / 8) }
    }

    pub fn register(&self, code: Code, permanent: Lifetime) -> &'static Code {
        let list = &self.lists()[(code.start - self.addresses.start) / STRETCH];
        let mapped = permanent.keep(MappedCode { code, next: AtomicPtr::default() });
        let _ = list.fetch_update(Ordering::Release, Ordering::Relaxed, |next| {
            mapped.next.store(next, Ordering::Relaxed);
            Some(std::ptr::from_ref(mapped).cast_mut())
        });
        &mapped.code
    }

    /// Only registered code runs, so an address that a thread has been at belongs to the nearest before it.
    #[inline]
    pub fn find(&self, pc: usize) -> Option<Stop> {
        let offset = self.addresses.contains(&pc).then(|| pc - self.addresses.start)?;
        // SAFETY: a link is null or leads to a lasting record.
        let follow = |link: &AtomicPtr<MappedCode>| unsafe { link.load(Ordering::Acquire).as_ref() };
        let nearest = self.lists()[..=offset / STRETCH].iter().rev().find_map(|list| {
            let codes = std::iter::successors(follow(list), |it| follow(&it.next)).map(|it| &it.code);
            codes.filter(|code| code.start <= pc).max_by_key(|code| code.start)
        });
        nearest.map(|code| Stop::at(code, pc))
    }
}
