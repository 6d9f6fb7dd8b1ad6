//! What tells one build of cilica, and one assembly, from another.

use std::ffi::{c_int, c_void};
use std::io::Read;

use cilica_types::{FileStamp, MappedFile};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

/// Everything but the assemblies that code depends on: the build of cilica, and the settings with the instruction sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flavor(pub(crate) u128);

impl Flavor {
    /// `None` if this program was linked without a build id.
    pub fn new(settings: &[u8]) -> Option<Self> {
        Some(Self(xxh3_128(&[build_id()?, settings].concat())))
    }

    /// For code that a build for another processor has made. `sources` names what both were built from.
    pub fn across_builds(sources: &str, settings: &[u8]) -> Self {
        Self(xxh3_128(&[sources.as_bytes(), settings].concat()))
    }
}

/// Of the program or shared library that this code is in.
fn build_id() -> Option<&'static [u8]> {
    unsafe extern "C" fn search(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object whose headers and notes stay mapped, and `found` is the local below.
        unsafe {
            let headers = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            let segments = |kind| {
                let range = |it: &libc::Elf64_Phdr| {
                    ((*object).dlpi_addr.wrapping_add(it.p_vaddr) as usize, it.p_memsz as usize)
                };
                headers.iter().filter(move |header| header.p_type == kind).map(range)
            };
            let own_code = build_id as *const () as usize;
            let is_own = segments(libc::PT_LOAD).any(|(start, size)| own_code.wrapping_sub(start) < size);
            let notes = segments(libc::PT_NOTE).filter(|_| is_own);
            *found.cast() = notes
                .map(|(start, size)| std::slice::from_raw_parts(start as *const u8, size))
                .find_map(build_id_among);
            is_own.into()
        }
    }
    let mut found: Option<&'static [u8]> = None;
    // SAFETY: the callback writes only to `found`.
    unsafe { libc::dl_iterate_phdr(Some(search), (&raw mut found).cast()) };
    found
}

fn build_id_among(mut notes: &[u8]) -> Option<&[u8]> {
    const GNU_BUILD_ID: usize = 3;
    loop {
        let word = |index: usize| Some(u32::from_le_bytes(*notes.get(4 * index..)?.first_chunk()?) as usize);
        let (name_size, size, kind) = (word(0)?, word(1)?, word(2)?);
        let (name, rest) = notes[12..].split_at_checked(name_size.next_multiple_of(4))?;
        if kind == GNU_BUILD_ID && name == b"GNU\0" {
            return rest.get(..size);
        }
        notes = rest.get(size.next_multiple_of(4)..)?;
    }
}

/// The hash of what was mapped; `None` if the file has changed since. It is read, so that its pages do not all become
/// part of this process.
pub(crate) fn content_hash(mapped: &MappedFile) -> Option<u128> {
    let mut file = std::fs::File::open(&mapped.path).ok()?;
    let (mut hasher, mut buffer) = (Xxh3Default::new(), vec![0; 64 << 10]);
    loop {
        match file.read(&mut buffer).ok()? {
            0 => return (FileStamp::of(&file.metadata().ok()?) == mapped.stamp).then(|| hasher.digest128()),
            count => hasher.update(&buffer[..count]),
        }
    }
}

/// A stamp can stand for the content only once the file system's clock has moved on, since a change within the same
/// tick would leave it as it is.
pub(crate) fn is_settled(stamp: &FileStamp) -> bool {
    const COARSEST_TICK_SECONDS: i64 = 2;
    let now = std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as i64);
    now > stamp.changed.0.saturating_add(COARSEST_TICK_SECONDS)
}
