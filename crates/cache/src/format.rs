//! The bytes of a pack: a header, the entries, a hash table for each kind of entry, and the directory.
//!
//! The directory has a checksum, and so has each entry, which is checked when it is asked for. The hash tables need
//! none: a damaged slot leads to no entry that passes. Numbers are little-endian.
//!
//! A file has a *dense* part, most of which a run is expected to use where it lies. The rest is read an entry at a time,
//! because touching it in the mapping would make the kernel map all the neighbours too: optimized code before it, which
//! is copied anyway, and baseline code after it, of which a run needs little.

use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Flavor;
use crate::assemblies::Table;

const MAGIC: &[u8; 16] = b"cilica code\r\n\0\0\0";
/// The magic bytes, the flavor, where the dense part starts and ends, then the directory's offset and checksum.
const HEADER_BYTES: usize = 64;
/// A hash table does not wrap around, but has this many more slots.
const OVERFLOW_SLOTS: usize = 32;
/// Of entries, and of the code in them.
const ALIGNMENT: usize = 16;
/// An entry starts with its checksum and its length.
const ENTRY_HEAD_BYTES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Baseline,
    Optimized,
    Profile,
    /// Keyed by an assembly.
    ValidTypes,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Baseline, Self::Optimized, Self::Profile, Self::ValidTypes];
}

#[derive(Serialize, Deserialize)]
struct Directory {
    assemblies: Table,
    /// Where each kind's hash table starts, and how many slots it has.
    indexes: [(usize, usize); Kind::ALL.len()],
    counts: [usize; Kind::ALL.len()],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RawEntry<'a> {
    pub kind: Kind,
    /// Index of the set of references that must have been bound.
    pub requirement: u32,
    /// Two bytes for each assembly that its names mention: the index in the pack's table.
    pub assemblies: &'a [u8],
    pub key: &'a [u8],
    pub data: &'a [u8],
    #[serde(skip)]
    pub code: &'a [u8],
}

pub(crate) fn assembly_indexes(list: &[u8]) -> impl Iterator<Item = usize> {
    list.as_chunks().0.iter().map(|&index| u16::from_le_bytes(index).into())
}

/// A slot holds the hash above the entry's offset, in units of the alignment. Zero is empty.
fn slot(hash: u32, offset: usize) -> u64 {
    u64::from(hash) << 32 | (offset / ALIGNMENT) as u64
}

fn first_slot(hash: u32, slots: usize) -> usize {
    (hash as usize * slots) >> 32
}

pub(crate) fn flavor_of(file: &File) -> Option<Flavor> {
    let mut header = [0; HEADER_BYTES];
    file.read_exact_at(&mut header, 0).ok()?;
    Some(Flavor(u128::from_le_bytes(*header.strip_prefix(MAGIC)?.first_chunk()?)))
}

pub(crate) struct Reader<'a> {
    mapped: &'a [u8],
    dense: Range<usize>,
    /// For what is outside that, if anything is.
    file: Option<File>,
    /// The directory's checksum, which ties each entry to its file.
    seed: u64,
    indexes: [(usize, usize); Kind::ALL.len()],
    pub counts: [usize; Kind::ALL.len()],
    /// How often a hash table has been read from the file.
    index_reads: AtomicU32,
}

/// An entry that has passed its checksum.
pub(crate) struct Checked<'a> {
    /// In the mapping, or a copy.
    pub bytes: Cow<'a, [u8]>,
    /// The same bytes in the mapping, which may not have been touched.
    pub mapped: &'a [u8],
}

pub(crate) fn parse(bytes: &[u8]) -> Option<RawEntry<'_>> {
    let (entry, rest): (RawEntry, _) = postcard::take_from_bytes(bytes.get(ENTRY_HEAD_BYTES..)?).ok()?;
    Some(RawEntry { code: bytes.get((bytes.len() - rest.len()).next_multiple_of(ALIGNMENT)..)?, ..entry })
}

impl<'a> Reader<'a> {
    /// `file` is what is `mapped`.
    pub fn new(mapped: &'a [u8], file: File, flavor: Flavor) -> Option<(Self, Table)> {
        let mut header = [0; HEADER_BYTES];
        file.read_exact_at(&mut header, 0).ok()?;
        let words = header.strip_prefix(MAGIC)?.strip_prefix(&flavor.0.to_le_bytes())?.as_chunks().0;
        let [dense_start, dense_end, directory, seed] = std::array::from_fn(|index| u64::from_le_bytes(words[index]));
        let dense = dense_start as usize..dense_end as usize;
        let reader = Self {
            mapped,
            file: (dense.start > HEADER_BYTES || dense.end < mapped.len()).then_some(file),
            dense,
            seed,
            indexes: Default::default(),
            counts: Default::default(),
            index_reads: 0.into(),
        };
        let directory = reader.get(directory as usize, usize::MAX)?;
        if xxh3_64_with_seed(&directory, flavor.0 as u64) != seed {
            return None;
        }
        let Directory { assemblies, indexes, counts } = postcard::from_bytes(&directory).ok()?;
        Some((Self { indexes, counts, ..reader }, assemblies))
    }

    pub fn mapped(&self) -> &'a [u8] {
        self.mapped
    }

    /// Fewer bytes at the file's end.
    #[inline]
    fn get(&self, start: usize, length: usize) -> Option<Cow<'a, [u8]>> {
        let bytes = self.mapped.get(start..start.saturating_add(length).min(self.mapped.len()))?;
        let Some(file) = self.file.as_ref().filter(|_| !self.dense.contains(&start)) else {
            return Some(bytes.into());
        };
        let mut copy = vec![0; bytes.len()];
        file.read_exact_at(&mut copy, start as u64).ok().map(|()| copy.into())
    }

    /// A small program is spared the memory of a large hash table, and a large one the system calls.
    #[inline]
    fn slots(&self, start: usize, length: usize) -> Option<Cow<'a, [u8]>> {
        const MOST_READS: u32 = 1000;
        if start >= self.dense.end && self.index_reads.load(Relaxed) < MOST_READS {
            self.index_reads.fetch_add(1, Relaxed);
            return self.get(start, length);
        }
        self.mapped.get(start..)?.chunks(length).next().map(Cow::Borrowed)
    }

    /// The first whole entry with this hash that `is_wanted`.
    #[inline]
    pub fn find(&self, kind: Kind, hash: u32, is_wanted: impl Fn(&RawEntry) -> bool) -> Option<Checked<'a>> {
        const SLOTS_AT_ONCE: usize = 16;
        let (start, slots) = self.indexes[kind as usize];
        for at in (first_slot(hash, slots)..slots + OVERFLOW_SLOTS).step_by(SLOTS_AT_ONCE) {
            let run = self.slots(start + 8 * at, 8 * SLOTS_AT_ONCE)?;
            for slot in run.as_chunks().0.iter().map(|&slot| u64::from_le_bytes(slot)) {
                if slot == 0 {
                    return None;
                }
                let entry = ((slot >> 32) as u32 == hash).then(|| self.entry(slot)).flatten();
                if entry
                    .as_ref()
                    .and_then(|entry| parse(&entry.bytes))
                    .is_some_and(|it| it.kind == kind && is_wanted(&it))
                {
                    return entry;
                }
            }
        }
        None
    }

    /// Every whole entry with its hash, in the order of the file.
    pub fn entries(&self) -> impl Iterator<Item = (u32, RawEntry<'a>)> {
        let table = |&(start, slots): &(usize, usize)| self.mapped.get(start..)?.get(..8 * (slots + OVERFLOW_SLOTS));
        let words = self.indexes.iter().filter_map(table).flat_map(|table| table.as_chunks().0);
        let mut slots: Vec<u64> = words.map(|&slot| u64::from_le_bytes(slot)).filter(|&slot| slot != 0).collect();
        slots.sort_unstable_by_key(|&slot| slot as u32);
        slots.dedup();
        slots.into_iter().filter_map(|slot| {
            let rest = self.mapped.get(start_of(slot)..)?;
            let bytes = rest.get(..stated_length(rest)?).filter(|bytes| self.is_whole(slot, bytes))?;
            Some(((slot >> 32) as u32, parse(bytes)?))
        })
    }

    fn entry(&self, slot: u64) -> Option<Checked<'a>> {
        const USUAL_BYTES: usize = 1536;
        let start = start_of(slot);
        let head = self.get(start, USUAL_BYTES)?;
        let length = stated_length(&head)?;
        let bytes = match head {
            Cow::Owned(mut bytes) if length <= bytes.len() => {
                bytes.truncate(length);
                bytes.into()
            }
            _ => self.get(start, length)?,
        };
        self.is_whole(slot, &bytes).then(|| Checked { mapped: &self.mapped[start..][..bytes.len()], bytes })
    }

    fn is_whole(&self, slot: u64, entry: &[u8]) -> bool {
        let agrees = |(&checksum, rest)| xxh3_64_with_seed(rest, self.seed ^ slot) == u64::from_le_bytes(checksum);
        entry.split_first_chunk().is_some_and(agrees)
    }
}

fn start_of(slot: u64) -> usize {
    slot as u32 as usize * ALIGNMENT
}

/// It follows the checksum.
fn stated_length(entry: &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*entry.get(8..)?.first_chunk()?) as usize)
}

struct Output {
    bytes: Vec<u8>,
    placed: Vec<(Kind, u32, Range<usize>)>,
    indexes: [(usize, usize); Kind::ALL.len()],
    counts: [usize; Kind::ALL.len()],
}

impl Output {
    fn align(&mut self) {
        self.bytes.resize(self.bytes.len().next_multiple_of(ALIGNMENT), 0);
    }

    fn append(&mut self, value: &impl Serialize) {
        self.bytes = postcard::to_extend(value, std::mem::take(&mut self.bytes)).expect("plain data");
    }

    fn entry(&mut self, (hash, entry): (u32, RawEntry)) {
        self.align();
        let start = self.bytes.len();
        self.bytes.extend([0; ENTRY_HEAD_BYTES]);
        self.append(&entry);
        self.align();
        self.bytes.extend(entry.code);
        self.placed.push((entry.kind, hash, start..self.bytes.len()));
    }

    fn index(&mut self, kind: Kind) {
        let entries = || self.placed.iter().filter(|entry| entry.0 == kind);
        let count = entries().count();
        let slots = (count * 3).div_ceil(2);
        let mut table = vec![0; slots + OVERFLOW_SLOTS];
        for (_, hash, range) in entries() {
            // The last stays empty, to end every search. An entry that finds no room is a miss.
            let mut probes = table[first_slot(*hash, slots)..slots + OVERFLOW_SLOTS - 1].iter_mut();
            probes.find(|slot| **slot == 0).into_iter().for_each(|vacant| *vacant = slot(*hash, range.start));
        }
        (self.indexes[kind as usize], self.counts[kind as usize]) = ((self.bytes.len(), slots), count);
        self.bytes.extend(table.iter().flat_map(|slot| slot.to_le_bytes()));
    }
}

/// The entries come with their hashes. Only baseline code is ever `sparse`.
pub(crate) fn write<'a>(
    flavor: Flavor,
    assemblies: Table,
    copied: impl Iterator<Item = (u32, RawEntry<'a>)>,
    dense: impl Iterator<Item = (u32, RawEntry<'a>)>,
    sparse: impl Iterator<Item = (u32, RawEntry<'a>)>,
) -> Vec<u8> {
    let mut output = Output {
        bytes: vec![0; HEADER_BYTES],
        placed: Vec::new(),
        indexes: Default::default(),
        counts: Default::default(),
    };
    copied.for_each(|entry| output.entry(entry));
    let dense_start = output.bytes.len() as u64;
    dense.for_each(|entry| output.entry(entry));
    Kind::ALL[1..].iter().for_each(|&kind| output.index(kind));
    let mut sparse = sparse.peekable();
    let dense_end = sparse.peek().map_or(u64::MAX, |_| output.bytes.len() as u64);
    sparse.for_each(|entry| output.entry(entry));
    output.index(Kind::Baseline);
    let directory = output.bytes.len();
    output.append(&Directory { assemblies, indexes: output.indexes, counts: output.counts });

    let Output { mut bytes, placed, .. } = output;
    let seed = xxh3_64_with_seed(&bytes[directory..], flavor.0 as u64);
    for (_, hash, range) in placed {
        let (length, slot) = (range.len() as u32, slot(hash, range.start));
        let (checksum, rest) = bytes[range].split_at_mut(8);
        rest[..4].copy_from_slice(&length.to_le_bytes());
        checksum.copy_from_slice(&xxh3_64_with_seed(rest, seed ^ slot).to_le_bytes());
    }
    let words = [dense_start, dense_end, directory as u64, seed].map(u64::to_le_bytes);
    bytes[..HEADER_BYTES].copy_from_slice(&[MAGIC, &flavor.0.to_le_bytes(), words.as_flattened()].concat());
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENTRIES: [(u32, RawEntry); 4] = [
        (
            7,
            RawEntry { kind: Kind::Baseline, requirement: 0, assemblies: &[0, 0], key: b"a", data: b"x", code: b"123" },
        ),
        (7, RawEntry { kind: Kind::Baseline, requirement: 1, assemblies: &[], key: b"b", data: b"", code: b"45" }),
        (u32::MAX, RawEntry { kind: Kind::Profile, requirement: 0, assemblies: &[], key: b"a", data: b"y", code: b"" }),
        (9, RawEntry { kind: Kind::Optimized, requirement: 0, assemblies: &[], key: b"a", data: b"z", code: b"6" }),
    ];

    fn sample() -> Vec<u8> {
        let pick = |indexes: &'static [usize]| indexes.iter().map(|&index| ENTRIES[index]);
        write(Flavor(1), Table::default(), pick(&[3]), pick(&[0, 2]), pick(&[1]))
    }

    fn open(bytes: &[u8], flavor: Flavor) -> Option<Reader<'_>> {
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(bytes, 0).unwrap();
        Reader::new(bytes, file, flavor).map(|(reader, _)| reader)
    }

    #[test]
    fn entries_are_found_by_kind_and_hash() {
        let bytes = sample();
        let reader = open(&bytes, Flavor(1)).unwrap();
        assert_eq!(reader.entries().count(), ENTRIES.len());
        for (index, (hash, entry)) in ENTRIES.into_iter().enumerate() {
            let found = reader.find(entry.kind, hash, |it| it.key == entry.key).unwrap();
            assert_eq!((parse(&found.bytes), matches!(found.bytes, Cow::Owned(_))), (Some(entry), index % 2 == 1));
            assert_eq!(found.mapped, &found.bytes[..]);
        }
        assert!([Kind::Profile, Kind::Optimized].iter().all(|&kind| reader.find(kind, 7, |_| true).is_none()));
        assert!(open(&bytes, Flavor(2)).is_none());
    }

    #[test]
    fn no_flipped_bit_or_truncation_yields_a_changed_entry() {
        let whole = sample();
        let flipped = (0..8 * whole.len()).map(|bit| {
            let mut bytes = whole.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            bytes
        });
        for bytes in flipped.chain((0..whole.len()).map(|length| whole[..length].to_vec())) {
            for (hash, entry) in open(&bytes, Flavor(1)).iter().flat_map(Reader::entries) {
                assert!(ENTRIES.contains(&(hash, entry)));
            }
        }
    }
}
