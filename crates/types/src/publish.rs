//! Places where racing threads publish a record once, and readers find it without a lock.

use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Mutex, PoisonError};

use crate::Result;
use crate::arena::{Arena, Zeroable};

/// An `Option<&'static T>`.
#[repr(transparent)]
pub(crate) struct Once<T: 'static>(AtomicPtr<T>, PhantomData<&'static T>);

// SAFETY: it is a pointer, and null means empty.
unsafe impl<T: Sync> Zeroable for Once<T> {}

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self(AtomicPtr::default(), PhantomData)
    }
}

impl<T> Once<T> {
    pub fn new(value: &'static T) -> Self {
        Self(AtomicPtr::new(ptr::from_ref(value).cast_mut()), PhantomData)
    }

    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: only `&'static T` are ever stored.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Returns the value that won.
    pub fn publish(&self, value: &'static T) -> &'static T {
        match self.0.compare_exchange(ptr::null_mut(), ptr::from_ref(value).cast_mut(), AcqRel, Acquire) {
            Ok(_) => value,
            Err(_) => self.get().unwrap_or(value),
        }
    }

    pub fn clear(&self) {
        self.0.store(ptr::null_mut(), Release);
    }

    fn replace(&self, value: &'static T) {
        self.0.store(ptr::from_ref(value).cast_mut(), Release);
    }

    #[inline]
    pub fn get_or(&self, make: impl FnOnce() -> &'static T) -> &'static T {
        self.get().unwrap_or_else(|| self.publish(make()))
    }

    #[inline]
    pub fn get_or_load(&self, load: impl FnOnce() -> Result<&'static T>) -> Result<&'static T> {
        match self.get() {
            Some(value) => Ok(value),
            None => Ok(self.publish(load()?)),
        }
    }
}

const PAGE_ROWS: usize = 16;
type Page<T> = [Once<T>; PAGE_ROWS];

/// A record per row of a table. Few rows are ever used, so it is made of small pages, on demand.
pub(crate) struct RowMap<T: 'static> {
    row_count: u32,
    pages: Once<&'static [Once<Page<T>>]>,
    /// A larger map, for rows that the table has gained since.
    overflow: Once<Self>,
}

impl<T: Sync> RowMap<T> {
    pub fn new(row_count: u32) -> Self {
        Self { row_count, pages: Once::default(), overflow: Once::default() }
    }

    #[inline]
    pub fn get(&self, row: u32) -> Option<&'static T> {
        let mut map = self;
        while row > map.row_count {
            map = map.overflow.get()?;
        }
        map.pages.get()?.get(row as usize / PAGE_ROWS)?.get()?[row as usize % PAGE_ROWS].get()
    }

    /// Returns the value that won.
    pub fn publish(&self, arena: &Arena, row: u32, value: &'static T) -> &'static T {
        if row > self.row_count {
            let larger = || arena.alloc(Self::new(row.max(PAGE_ROWS as u32).saturating_mul(4)));
            return self.overflow.get_or(larger).publish(arena, row, value);
        }
        let pages = self.pages.get_or(|| arena.alloc(arena.zeroed(self.row_count as usize / PAGE_ROWS + 1)));
        pages[row as usize / PAGE_ROWS].get_or(|| arena.alloc(Page::default()))[row as usize % PAGE_ROWS].publish(value)
    }

    #[inline]
    pub fn get_or_load(
        &self,
        arena: &Arena,
        row: u32,
        load: impl FnOnce() -> Result<&'static T>,
    ) -> Result<&'static T> {
        match self.get(row) {
            Some(value) => Ok(value),
            None => Ok(self.publish(arena, row, load()?)),
        }
    }
}

/// A record that is found by what it is made of.
pub(crate) trait Interned: Sync + 'static {
    fn stored_hash(&self) -> u32;
}

/// An open-addressed set that only grows. Outgrown tables stay readable, but may be emptied: a miss
/// is retried under the lock.
pub(crate) struct InternTable<T: 'static> {
    slots: Once<&'static [Once<T>]>,
    count: Mutex<usize>,
    first_capacity: usize,
}

impl<T: Interned> InternTable<T> {
    /// The capacity is a power of two.
    pub fn new(first_capacity: usize) -> Self {
        Self { slots: Once::default(), count: Mutex::new(0), first_capacity }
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
        let hash = foldhash::fast::FixedState::default().hash_one(key) as u32;
        let matches = |record: &T| record.stored_hash() == hash && matches(record);
        if let Some(slots) = self.slots.get()
            && let Ok(found) = probe(slots, hash, matches)
        {
            return found;
        }
        let mut count = self.count.lock().unwrap_or_else(PoisonError::into_inner);
        probe(self.with_room(arena, *count), hash, matches).unwrap_or_else(|vacant| {
            *count += 1;
            let record = make(hash);
            vacant.replace(record);
            record
        })
    }

    fn with_room(&self, arena: &Arena, count: usize) -> &'static [Once<T>] {
        let old = self.slots.get().copied().unwrap_or_default();
        if count * 2 < old.len() {
            return old;
        }
        let new = arena.zeroed((old.len() * if old.len() < 1 << 14 { 4 } else { 2 }).max(self.first_capacity));
        for record in old.iter().filter_map(Once::get) {
            if let Err(vacant) = probe(new, record.stored_hash(), |_| false) {
                vacant.replace(record);
            }
        }
        self.slots.replace(arena.alloc(new));
        Arena::release(old);
        new
    }
}

/// The matching record, or the slot where it would go.
#[inline]
fn probe<T>(slots: &[Once<T>], hash: u32, matches: impl Fn(&T) -> bool) -> std::result::Result<&'static T, &Once<T>> {
    let mut index = hash as usize;
    loop {
        let slot = &slots[index & (slots.len() - 1)];
        match slot.get() {
            Some(record) if matches(record) => return Ok(record),
            Some(_) => index += 1,
            None => return Err(slot),
        }
    }
}
