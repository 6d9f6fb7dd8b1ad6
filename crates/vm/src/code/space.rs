//! Executable memory. It is a memory file, written with `pwrite` and mapped only for execution, so
//! no page is ever writable and executable, and none counts twice in the resident size.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Code;
use crate::memory::Mapping;

/// Code is appended, so the index stays sorted and can be searched without a lock.
pub(crate) struct CodeSpace {
    file: File,
    text: Mapping,
    index: Mapping,
    count: AtomicUsize,
    used: Mutex<usize>,
    alignment: usize,
}

type IndexEntry = (usize, &'static Code);

impl CodeSpace {
    const CAPACITY: usize = 512 << 20;
    const SMALLEST: usize = 64;

    pub fn new(alignment: usize) -> io::Result<Self> {
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"cilica-code".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(Self {
            // SAFETY: the descriptor is new and has no other owner.
            file: unsafe { File::from_raw_fd(descriptor) },
            text: Mapping::new(
                Self::CAPACITY,
                libc::PROT_READ | libc::PROT_EXEC,
                libc::MAP_SHARED,
                descriptor.as_raw_fd(),
            )?,
            index: Mapping::anonymous(Self::CAPACITY / Self::SMALLEST * size_of::<IndexEntry>())?,
            count: AtomicUsize::new(0),
            used: Mutex::new(0),
            alignment,
        })
    }

    /// Places `bytes`, and has `describe` make the record for the address that they got.
    pub fn install(&self, bytes: &[u8], describe: impl FnOnce(usize) -> &'static Code) -> io::Result<&'static Code> {
        let mut used = self.used.lock().expect("poisoned");
        let offset = used.next_multiple_of(self.alignment);
        // A call that ends the code has a return address that must not be the next method's start.
        let end = offset + (bytes.len() + 1).max(Self::SMALLEST);
        if end > Self::CAPACITY {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.file.write_all_at(bytes, offset as u64)?;
        *used = end;
        let code = describe(self.text.start + offset);
        let count = self.count.load(Ordering::Relaxed);
        // SAFETY: the index has room for the most entries that fit, and readers see only `count`.
        unsafe { (self.index.start as *mut IndexEntry).add(count).write((code.start, code)) };
        self.count.store(count + 1, Ordering::Release);
        Ok(code)
    }

    /// Safe in a signal handler.
    pub fn find(&self, pc: usize) -> Option<&'static Code> {
        if pc.wrapping_sub(self.text.start) >= self.text.len {
            return None;
        }
        // SAFETY: the first `count` entries were written before it was published, and never change.
        let index = unsafe {
            std::slice::from_raw_parts(self.index.start as *const IndexEntry, self.count.load(Ordering::Acquire))
        };
        Some(index[index.partition_point(|entry| entry.0 <= pc).checked_sub(1)?].1)
    }
}
