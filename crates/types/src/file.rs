//! The file of an assembly: mapped for its lifetime, with what tells whether it has changed since.

use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{io, ptr, slice};

use crate::Lifetime;
use crate::chunks::PAGE_SIZE;

/// Any write to a file changes its stamp, for no program can set `changed`. Times are seconds and nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct FileStamp {
    pub device_and_inode: (u64, u64),
    pub size: u64,
    pub modified: (i64, i64),
    pub changed: (i64, i64),
}

impl FileStamp {
    pub fn of(status: &Metadata) -> Self {
        Self {
            device_and_inode: (status.dev(), status.ino()),
            size: status.size(),
            modified: (status.mtime(), status.mtime_nsec()),
            changed: (status.ctime(), status.ctime_nsec()),
        }
    }
}

pub struct MappedFile {
    pub path: PathBuf,
    pub bytes: &'static [u8],
    /// From when it was mapped.
    pub stamp: FileStamp,
    /// Spans the data whose addresses the program has, and which it may have written to.
    lent: Mutex<Option<Range<usize>>>,
}

impl MappedFile {
    pub(crate) fn open(path: &Path, lifetime: Lifetime) -> io::Result<&'static Self> {
        let file = File::open(path)?;
        let status = file.metadata()?;
        if status.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let bytes = map(&file, status.len() as usize)?;
        Ok(lifetime.keep(Self { path: path.to_owned(), bytes, stamp: FileStamp::of(&status), lent: Mutex::default() }))
    }

    fn stamp_now(&self) -> Option<FileStamp> {
        std::fs::metadata(&self.path).ok().map(|status| FileStamp::of(&status))
    }

    /// Whether the path still leads to the same bytes.
    pub fn is_unchanged(&self) -> bool {
        self.stamp_now() == Some(self.stamp)
    }

    /// The program is about to get the address of these bytes, which may be in it.
    pub(crate) fn lend(&self, data: &[u8]) {
        let start = data.as_ptr().addr().wrapping_sub(self.bytes.as_ptr().addr());
        if start >= self.bytes.len() {
            return;
        }
        let mut lent = self.lent.lock().unwrap_or_else(PoisonError::into_inner);
        let before = lent.take().unwrap_or(start..start);
        *lent = Some(before.start.min(start)..before.end.max(start + data.len()));
    }

    /// See [`release_pages`].
    pub fn release_pages(&self) {
        let lent = self.lent.lock().unwrap_or_else(PoisonError::into_inner);
        let Range { start, end } = lent.clone().unwrap_or(0..0);
        // SAFETY: these parts have not been written to, and the lock keeps it so.
        [&self.bytes[..start], &self.bytes[end..]].into_iter().for_each(|part| unsafe { release_pages(part) });
    }

    /// Unlike replacing the file, this changes what is mapped.
    pub(crate) fn was_rewritten_in_place(&self) -> bool {
        let then = self.stamp;
        self.stamp_now().is_some_and(|now| {
            now.device_and_inode == then.device_and_inode && (now.size, now.modified) != (then.size, then.modified)
        })
    }
}

/// Takes the whole pages of `bytes` out of the working set until they are next read.
///
/// # Safety
/// They lie in a mapped file, and have never been written to.
pub unsafe fn release_pages(bytes: &[u8]) {
    let pages = bytes.get(bytes.as_ptr().align_offset(PAGE_SIZE)..).unwrap_or_default();
    if pages.len() >= PAGE_SIZE {
        // SAFETY: they will read as before.
        unsafe {
            libc::madvise(pages.as_ptr().cast_mut().cast(), pages.len() / PAGE_SIZE * PAGE_SIZE, libc::MADV_DONTNEED)
        };
    }
}

/// Lets the program write to some bytes of a [`MappedFile`]. The file itself does not change.
pub(crate) fn allow_writes(bytes: &'static [u8]) -> io::Result<()> {
    let before = bytes.as_ptr().addr() % PAGE_SIZE;
    let pages = bytes.as_ptr().wrapping_sub(before).cast_mut().cast();
    // SAFETY: the pages stay readable, and the mapping is private.
    let result = unsafe { libc::mprotect(pages, before + bytes.len(), libc::PROT_READ | libc::PROT_WRITE) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // SAFETY: `map` mapped this range, unless it is empty, and all that points into it has the same lifetime.
        unsafe { libc::munmap(self.bytes.as_ptr().cast_mut().cast(), self.bytes.len()) };
    }
}

fn map(file: &File, length: usize) -> io::Result<&'static [u8]> {
    if length == 0 {
        return Ok(&[]);
    }
    // SAFETY: the kernel picks the address, so nothing that exists is replaced.
    let start = unsafe { libc::mmap(ptr::null_mut(), length, libc::PROT_READ, libc::MAP_PRIVATE, file.as_raw_fd(), 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the range stays mapped and read-only. Like any loader, we count on nobody rewriting the file in place.
    Ok(unsafe { slice::from_raw_parts(start.cast(), length) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arena::Tenure;

    #[test]
    fn releasing_pages_keeps_what_the_program_wrote() {
        let file = MappedFile::open(&std::env::current_exe().unwrap(), Lifetime::new(0, Tenure::Process)).unwrap();
        let expected = [file.bytes.len() / 3, file.bytes.len() / 2].map(|offset| {
            let data = &file.bytes[offset..][..1];
            file.lend(data);
            allow_writes(data).unwrap();
            let (place, value) = (data.as_ptr().cast_mut(), !data[0]);
            // SAFETY: the byte is writable, and only this test knows the mapping.
            unsafe { place.write_volatile(value) };
            (place, value)
        });
        file.release_pages();
        // SAFETY: as above.
        assert!(expected.iter().all(|&(place, value)| unsafe { place.read_volatile() } == value));
    }
}
