//! The bytes of a pack: a header, the entries, a hash table for each kind of entry, and the directory.
//!
//! The directory has a checksum, and so has each entry, which is checked when it is asked for. The hash tables need
//! none: a damaged slot leads to no entry that passes. Numbers are little-endian.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Flavor;
use crate::assemblies::Table;

const MAGIC: &[u8; 16] = b"cilica code\r\n\0\0\0";
/// The magic bytes, the flavor, then the directory's offset and checksum.
const HEADER_BYTES: usize = 48;
/// Of entries, and of the code in them.
const ALIGNMENT: usize = 16;
/// An entry starts with its checksum and its length.
const ENTRY_HEAD_BYTES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Baseline,
    Optimized,
    Profile,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Baseline, Self::Optimized, Self::Profile];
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

fn probes(hash: u32, slots: usize) -> impl Iterator<Item = usize> {
    let first = (hash as usize * slots) >> 32;
    (first..slots).chain(0..first)
}

pub(crate) struct Reader<'a> {
    bytes: &'a [u8],
    /// The directory's checksum, which ties each entry to its file.
    seed: u64,
    indexes: [&'a [[u8; 8]]; Kind::ALL.len()],
    pub counts: [usize; Kind::ALL.len()],
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], flavor: Flavor) -> Option<(Self, Table)> {
        let header = bytes.strip_prefix(MAGIC)?.strip_prefix(&flavor.0.to_le_bytes())?;
        let word = |index: usize| Some(u64::from_le_bytes(*header.get(8 * index..)?.first_chunk()?));
        let (directory, seed) = (bytes.get(word(0)? as usize..)?, word(1)?);
        if xxh3_64_with_seed(directory, flavor.0 as u64) != seed {
            return None;
        }
        let Directory { assemblies, indexes, counts } = postcard::from_bytes(directory).ok()?;
        let indexes = indexes.map(|(start, slots)| bytes.get(start..start + 8 * slots).unwrap_or(&[]).as_chunks().0);
        Some((Self { bytes, seed, indexes, counts }, assemblies))
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The whole entries that have this hash.
    #[inline]
    pub fn find(&self, kind: Kind, hash: u32) -> impl Iterator<Item = RawEntry<'a>> {
        let index = self.indexes[kind as usize];
        let slots = probes(hash, index.len()).map(|at| u64::from_le_bytes(index[at])).take_while(|&slot| slot != 0);
        slots.filter(move |slot| (slot >> 32) as u32 == hash).filter_map(move |slot| self.entry(kind, slot))
    }

    /// Every whole entry with its hash, in the order of the file.
    pub fn entries(&self) -> impl Iterator<Item = (u32, RawEntry<'a>)> {
        let of_kind =
            |kind: Kind| self.indexes[kind as usize].iter().map(move |&slot| (kind, u64::from_le_bytes(slot)));
        let mut slots: Vec<_> = Kind::ALL.into_iter().flat_map(of_kind).filter(|&(_, slot)| slot != 0).collect();
        slots.sort_unstable_by_key(|&(_, slot)| slot as u32);
        slots.into_iter().filter_map(|(kind, slot)| Some(((slot >> 32) as u32, self.entry(kind, slot)?)))
    }

    fn entry(&self, kind: Kind, slot: u64) -> Option<RawEntry<'a>> {
        let bytes = self.bytes.get(slot as u32 as usize * ALIGNMENT..)?;
        let (checksum, rest) = bytes.split_first_chunk()?;
        let bytes = bytes.get(..u32::from_le_bytes(*rest.first_chunk()?) as usize)?;
        let fields = bytes.get(ENTRY_HEAD_BYTES..)?;
        if xxh3_64_with_seed(&bytes[8..], self.seed ^ slot) != u64::from_le_bytes(*checksum) {
            return None;
        }
        let (entry, rest): (RawEntry, _) = postcard::take_from_bytes(fields).ok()?;
        let code = bytes.get((bytes.len() - rest.len()).next_multiple_of(ALIGNMENT)..)?;
        (entry.kind == kind).then_some(RawEntry { code, ..entry })
    }
}

/// The entries come with their hashes.
pub(crate) fn write<'a>(
    flavor: Flavor,
    assemblies: Table,
    entries: impl Iterator<Item = (u32, RawEntry<'a>)>,
) -> Vec<u8> {
    let align = |bytes: &mut Vec<u8>| bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
    let mut bytes = vec![0; HEADER_BYTES];
    let mut placed = Vec::new();
    for (hash, entry) in entries {
        let start = bytes.len();
        bytes.extend([0; ENTRY_HEAD_BYTES]);
        bytes = postcard::to_extend(&entry, bytes).expect("an entry is plain data");
        align(&mut bytes);
        bytes.extend(entry.code);
        placed.push((entry.kind, hash, start..bytes.len()));
        align(&mut bytes);
    }
    let of_kind = |kind| placed.iter().filter(move |entry| entry.0 == kind);
    let counts = Kind::ALL.map(|kind| of_kind(kind).count());
    let indexes = Kind::ALL.map(|kind| {
        let mut slots = vec![0; (counts[kind as usize] * 3).div_ceil(2)];
        for (_, hash, range) in of_kind(kind) {
            let vacant = probes(*hash, slots.len()).find(|&at| slots[at] == 0).expect("more slots than entries");
            slots[vacant] = slot(*hash, range.start);
        }
        let start = bytes.len();
        bytes.extend(slots.iter().flat_map(|slot| slot.to_le_bytes()));
        (start, slots.len())
    });
    let directory = bytes.len();
    bytes = postcard::to_extend(&Directory { assemblies, indexes, counts }, bytes).expect("a directory is plain data");
    let seed = xxh3_64_with_seed(&bytes[directory..], flavor.0 as u64);
    for (_, hash, range) in placed {
        let (length, slot) = (range.len() as u32, slot(hash, range.start));
        let (checksum, rest) = bytes[range].split_at_mut(8);
        rest[..4].copy_from_slice(&length.to_le_bytes());
        checksum.copy_from_slice(&xxh3_64_with_seed(rest, seed ^ slot).to_le_bytes());
    }
    let header = [&MAGIC[..], &flavor.0.to_le_bytes(), &(directory as u64).to_le_bytes(), &seed.to_le_bytes()];
    bytes[..HEADER_BYTES].copy_from_slice(&header.concat());
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENTRIES: [(u32, RawEntry); 3] = [
        (
            7,
            RawEntry { kind: Kind::Baseline, requirement: 0, assemblies: &[0, 0], key: b"a", data: b"x", code: b"123" },
        ),
        (7, RawEntry { kind: Kind::Baseline, requirement: 1, assemblies: &[], key: b"b", data: b"", code: b"45" }),
        (u32::MAX, RawEntry { kind: Kind::Profile, requirement: 0, assemblies: &[], key: b"a", data: b"y", code: b"" }),
    ];

    fn sample() -> Vec<u8> {
        write(Flavor(1), Table::default(), ENTRIES.into_iter())
    }

    #[test]
    fn entries_are_found_by_kind_and_hash() {
        let bytes = sample();
        let (reader, _) = Reader::new(&bytes, Flavor(1)).unwrap();
        assert_eq!(reader.entries().collect::<Vec<_>>(), ENTRIES);
        assert_eq!(reader.find(Kind::Baseline, 7).count(), 2);
        assert_eq!(reader.find(Kind::Profile, 7).count() + reader.find(Kind::Optimized, 7).count(), 0);
        assert!(Reader::new(&bytes, Flavor(2)).is_none());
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
            if let Some((reader, _)) = Reader::new(&bytes, Flavor(1)) {
                assert!(reader.entries().all(|entry| ENTRIES.contains(&entry)));
            }
        }
    }
}
