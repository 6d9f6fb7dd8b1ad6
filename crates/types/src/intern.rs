//! Sets in which each record is made once, and which readers search without a lock.

use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, PoisonError};

use crate::arena::Arena;
use crate::publish::Once;

/// A record that is found by what it is made of.
pub(crate) trait Interned: Sync + 'static {
    /// The [`hash_of`] its key.
    fn stored_hash(&self) -> u32;
}

/// An entry is zero, or a record's address under the high bits of its hash. With those, a search
/// seldom touches a record that it does not want, which would miss the processor's cache.
const ADDRESS_BITS: u32 = 48;

/// An open-addressed set that only grows. Outgrown tables stay readable, but may be emptied: a miss
/// is retried under the lock.
pub(crate) struct InternTable<T: 'static> {
    slots: Once<&'static [AtomicUsize]>,
    count: Mutex<usize>,
    first_capacity: usize,
    records: PhantomData<&'static T>,
}

impl<T: Interned> InternTable<T> {
    /// The capacity is a power of two.
    pub fn new(first_capacity: usize) -> Self {
        Self { slots: Once::default(), count: Mutex::new(0), first_capacity, records: PhantomData }
    }

    /// `make` gets the hash to store. It runs under the table's lock, so it must only allocate.
    #[inline]
    pub fn intern(
        &self,
        arena: &Arena,
        key: impl Hash,
        matches: impl Fn(&T) -> bool,
        make: impl FnOnce(u32) -> &'static T,
    ) -> &'static T {
        let hash = hash_of(key);
        if let Some(slots) = self.slots.get()
            && let Ok(found) = Self::probe(slots, hash, &matches)
        {
            return found;
        }
        let mut count = self.count.lock().unwrap_or_else(PoisonError::into_inner);
        Self::probe(self.with_room(arena, *count), hash, &matches).unwrap_or_else(|vacant| {
            *count += 1;
            let record = make(hash);
            vacant.store(tag(hash) << ADDRESS_BITS | ptr::from_ref(record).expose_provenance(), Release);
            record
        })
    }

    fn with_room(&self, arena: &Arena, count: usize) -> &'static [AtomicUsize] {
        let old = self.slots.get().copied().unwrap_or_default();
        if count * 3 < old.len() * 2 {
            return old;
        }
        let new = arena.zeroed((old.len() * if old.len() < 1 << 12 { 4 } else { 2 }).max(self.first_capacity));
        for entry in old.iter().map(|slot| slot.load(Acquire)).filter(|&entry| entry != 0) {
            if let Err(vacant) = Self::probe(new, Self::record(entry).stored_hash(), |_| false) {
                vacant.store(entry, Release);
            }
        }
        self.slots.replace(arena.alloc(new));
        Arena::release(old);
        new
    }

    #[inline]
    fn record(entry: usize) -> &'static T {
        // SAFETY: the entries of this table that are not zero were each made from a `&'static T`.
        unsafe { &*ptr::with_exposed_provenance(entry & ((1 << ADDRESS_BITS) - 1)) }
    }

    /// The matching record, or the slot where it would go.
    #[inline]
    fn probe(slots: &[AtomicUsize], hash: u32, matches: impl Fn(&T) -> bool) -> Result<&'static T, &AtomicUsize> {
        let mut index = hash as usize;
        loop {
            let slot = &slots[index & (slots.len() - 1)];
            match slot.load(Acquire) {
                0 => return Err(slot),
                entry if entry >> ADDRESS_BITS == tag(hash) && matches(Self::record(entry)) => {
                    return Ok(Self::record(entry));
                }
                _ => index += 1,
            }
        }
    }
}

#[inline]
pub(crate) fn hash_of(key: impl Hash) -> u32 {
    foldhash::fast::FixedState::default().hash_one(key) as u32
}

fn tag(hash: u32) -> usize {
    (hash >> (ADDRESS_BITS - u32::BITS)) as usize
}
