//! A pack in use: mapped read-only for as long as the type system lasts, so that its code runs where it lies.

use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use cilica_types::{Module, TypeSystem};

use crate::assemblies::Matcher;
use crate::format::{Checked, RawEntry, Reader, assembly_indexes, parse};
use crate::{Flavor, Kind, NameReader, NameWriter};

pub struct Pack {
    pub(crate) reader: Reader<'static>,
    pub(crate) assemblies: Matcher,
    /// False on a file system that forbids it: the code must then be copied.
    pub is_executable: bool,
    _mapping: Mapping,
}

pub enum Lookup {
    Found(Entry),
    /// It rests on an assembly that the program has not loaded or bound so far.
    Unmet,
    Absent,
}

pub struct Entry {
    pub head: Head,
    /// If borrowed, it is in the mapping, at a multiple of 16.
    pub code: Cow<'static, [u8]>,
    mapped_code: &'static [u8],
}

impl Entry {
    /// The same bytes as this part of its `code`, in the mapping. They take no memory until they are read.
    pub fn in_mapping(&self, part: &[u8]) -> &'static [u8] {
        &self.mapped_code[part.as_ptr().addr() - self.code.as_ptr().addr()..][..part.len()]
    }
}

/// All of an entry but its code. It is small, since one is kept for each method in use.
#[derive(Clone, Copy)]
pub struct Head {
    pub pack: &'static Pack,
    /// They have passed their checksum.
    pub bytes: &'static [u8],
}

impl Head {
    /// The entry's data, and the scope of the names in it.
    #[inline]
    pub fn read(self) -> (&'static [u8], Scope) {
        let entry = parse(self.bytes).expect("an entry that was found");
        (entry.data, Scope { matcher: &self.pack.assemblies, assemblies: entry.assemblies })
    }
}

/// The assemblies that one entry's names mention.
#[derive(Clone, Copy)]
pub struct Scope {
    matcher: &'static Matcher,
    assemblies: &'static [u8],
}

impl Scope {
    /// Loads the assembly if need be, which may run managed code.
    #[inline]
    pub(crate) fn module(self, number: u32) -> cilica_types::Result<Module> {
        let index = assembly_indexes(self.assemblies).nth(number as usize);
        self.matcher.load(index.expect("an assembly that the entry lists"))
    }

    /// Whether the entry's first assemblies, this many, have been loaded.
    pub fn has_loaded(self, count: u32) -> bool {
        assembly_indexes(self.assemblies).take(count as usize).all(|index| self.matcher.loaded(index).is_some())
    }

    pub(crate) fn types(self) -> &'static TypeSystem {
        self.matcher.types
    }

    /// `bytes` are names that were written for this entry.
    pub fn names(self, bytes: &[u8]) -> NameReader<'_> {
        NameReader::new(self, bytes)
    }
}

impl Pack {
    /// `None` unless it is a pack of this flavor and class library, which none can have written but this user, `owner`
    /// or the superuser.
    pub fn open(path: &Path, owner: Option<u32>, flavor: Flavor, types: &'static TypeSystem) -> Option<&'static Self> {
        let (file, status) = crate::folder::open_regular(path)?;
        if !crate::folder::is_private(&status, owner) {
            return None;
        }
        let length = status.size() as usize;
        let executable = Mapping::new(&file, length, libc::PROT_READ | libc::PROT_EXEC);
        let is_executable = executable.is_some();
        let mapping = executable.or_else(|| Mapping::new(&file, length, libc::PROT_READ))?;
        let bytes = mapping.0;
        let (reader, table) = Reader::new(bytes, file, flavor)?;
        let assemblies = Matcher::new(types, table);
        let fits = assemblies.is_sound(0) == Some(true) && assemblies.loaded(0) == Some(types.corelib());
        fits.then(|| types.permanent().keep(Self { reader, assemblies, is_executable, _mapping: mapping }))
    }

    pub fn flavor_of(path: &Path) -> Option<Flavor> {
        crate::format::flavor_of(&crate::folder::open_regular(path)?.0)
    }

    pub fn addresses(&self) -> Range<usize> {
        let range = self.reader.mapped().as_ptr_range();
        range.start as usize..range.end as usize
    }

    /// See [`cilica_types::release_pages`].
    pub fn release_pages(&self) {
        // SAFETY: the mapping is read-only.
        unsafe { cilica_types::release_pages(self.reader.mapped()) };
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.reader.counts[kind as usize]
    }

    /// How much of the assemblies had to be read to recognize them.
    pub fn bytes_hashed(&self) -> u64 {
        self.assemblies.bytes_hashed.load(Relaxed)
    }

    /// Loads no assembly and runs no managed code.
    pub fn find(&'static self, kind: Kind, key: &NameWriter) -> Lookup {
        let is_named = |entry: &RawEntry| {
            let mut indexes = assembly_indexes(entry.assemblies);
            let is_next = |&module| indexes.next().and_then(|index| self.assemblies.loaded(index)) == Some(module);
            entry.key == key.key() && key.key_modules().iter().all(is_next)
        };
        let Some(Checked { bytes, mapped }) = self.reader.find(kind, key.hash(), is_named) else {
            return Lookup::Absent;
        };
        let Some(entry) = parse(&bytes) else { return Lookup::Absent };
        let matcher = &self.assemblies;
        match assembly_indexes(entry.assemblies).map(|index| matcher.is_sound(index)).find(|&it| it != Some(true)) {
            Some(Some(_)) => return Lookup::Absent,
            None if matcher.is_met(entry.requirement as usize) => {}
            _ => return Lookup::Unmet,
        }
        let head_length = bytes.len() - entry.code.len();
        let (bytes, code) = match bytes {
            Cow::Borrowed(bytes) => (&bytes[..head_length], bytes[head_length..].into()),
            Cow::Owned(mut bytes) => {
                let head = matcher.types.permanent().copy(&bytes[..head_length]);
                bytes.drain(..head_length);
                (head, bytes.into())
            }
        };
        Lookup::Found(Entry { head: Head { pack: self, bytes }, code, mapped_code: &mapped[head_length..] })
    }
}

struct Mapping(&'static [u8]);

impl Mapping {
    fn new(file: &File, length: usize, protection: i32) -> Option<Self> {
        // SAFETY: the kernel picks the address, so nothing that exists is replaced.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), length, protection, libc::MAP_PRIVATE, file.as_raw_fd(), 0) };
        // SAFETY: the range stays mapped while its pack is there, and packs are replaced by renaming, never written in place.
        (start != libc::MAP_FAILED).then(|| Self(unsafe { std::slice::from_raw_parts(start.cast(), length) }))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this value's own, and all that points into it belongs to the pack's type system.
        unsafe { libc::munmap(self.0.as_ptr().cast_mut().cast(), self.0.len()) };
    }
}
