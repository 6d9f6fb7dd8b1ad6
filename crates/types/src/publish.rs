//! Places where racing threads publish a record once, and readers find it without a lock.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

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

    pub fn replace(&self, value: &'static T) {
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
