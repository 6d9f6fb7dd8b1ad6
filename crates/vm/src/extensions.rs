//! State that the layers above keep in a runtime or a thread, found by its type.

use std::any::{Any, TypeId};
use std::hash::{BuildHasher, BuildHasherDefault, Hasher};
use std::sync::OnceLock;

const CAPACITY: usize = 64;

type Entry = (TypeId, Box<dyn Any + Send + Sync>);

/// A hash table whose hashes fold to constants, so that finding a value is usually one comparison.
pub(crate) struct Extensions([OnceLock<Entry>; CAPACITY]);

impl Default for Extensions {
    fn default() -> Self {
        Self([const { OnceLock::new() }; CAPACITY])
    }
}

impl Extensions {
    #[inline]
    pub fn get<T: Any + Default + Send + Sync>(&self) -> &T {
        let id = TypeId::of::<T>();
        let home = BuildHasherDefault::<AlreadyHashed>::default().hash_one(id) as usize % CAPACITY;
        let entry = self.0[home].get().filter(|entry| entry.0 == id);
        let value: &dyn Any = &*entry.unwrap_or_else(|| self.search(home, id, || Box::new(T::default()))).1;
        // SAFETY: an entry's value is of the type that its id names.
        unsafe { &*std::ptr::from_ref(value).cast() }
    }

    /// Drops the values, and those that dropping them makes.
    ///
    /// # Safety
    /// None is in use, and no other thread looks at the table meanwhile.
    pub unsafe fn clear(table: *mut Self) {
        // SAFETY: the caller's promise. No borrow of the table lasts while a value is dropped.
        while let Some(entry) = unsafe { (*table).0.iter_mut().find_map(OnceLock::take) } {
            drop(entry);
        }
    }

    #[inline(never)]
    fn search(&self, home: usize, id: TypeId, make: fn() -> Box<dyn Any + Send + Sync>) -> &Entry {
        let mut entries = (home..home + CAPACITY).map(|index| self.0[index % CAPACITY].get_or_init(|| (id, make())));
        entries.find(|entry| entry.0 == id).expect("room for every kind of extension")
    }
}

/// A `TypeId` is a hash itself.
#[derive(Default)]
struct AlreadyHashed(u64);

impl Hasher for AlreadyHashed {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0 ^= bytes.first().copied().map_or(0, u64::from);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
