//! Virtual slots, and each type's cache of interface targets and cast results. Both fill on first use.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use cilica_types::{Lifetime, LoadError, Method, Type};

use super::cells::{address_of, new_cell};
use crate::exceptions::{OrThrow, Thrown};
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::transitions;
use crate::unloading::Collectible;

const ENTRY_BYTES: usize = 16;

pub(crate) struct Dispatch {
    empty_cache: usize,
    /// For each slot number, the cell that fills such a slot. Also the lock of whoever writes a cache.
    fillers: Mutex<Vec<usize>>,
}

#[derive(Clone, Copy)]
struct Cache(usize);

impl Cache {
    fn new(lifetime: Lifetime, entries: usize) -> Self {
        let cache = Self(crate::memory::words(lifetime, 2 + 2 * entries));
        cache.word(0).store((entries - 1) * ENTRY_BYTES, Ordering::Relaxed);
        cache
    }

    fn word(self, offset: usize) -> &'static AtomicUsize {
        // SAFETY: offsets are those of the header, or masked by the table's own mask.
        unsafe { &*((self.0 + offset) as *const AtomicUsize) }
    }

    fn capacity(self) -> usize {
        self.word(0).load(Ordering::Relaxed) / ENTRY_BYTES + 1
    }

    fn count(self) -> &'static AtomicUsize {
        self.word(8)
    }

    fn entry(self, index: usize) -> (&'static AtomicUsize, &'static AtomicUsize) {
        let offset = ENTRY_BYTES * (1 + (index & (self.capacity() - 1)));
        (self.word(offset), self.word(offset + 8))
    }

    /// The entry that has `key`, or else the empty one where it belongs.
    fn probe(self, key: usize) -> (&'static AtomicUsize, &'static AtomicUsize) {
        let first = cilica_abi::method_table::type_cache::hash(key) as usize / ENTRY_BYTES;
        let mut entries = (first..).map(|index| self.entry(index));
        entries.find(|entry| [0, key].contains(&entry.0.load(Ordering::Acquire))).expect("a cache is never full")
    }

    fn get(self, key: usize) -> Option<usize> {
        let entry = self.probe(key);
        (entry.0.load(Ordering::Acquire) == key).then(|| entry.1.load(Ordering::Relaxed))
    }

    fn insert(self, key: usize, value: usize) {
        let entry = self.probe(key);
        entry.1.store(value, Ordering::Relaxed);
        entry.0.store(key, Ordering::Release);
        self.count().fetch_add(1, Ordering::Relaxed);
    }
}

impl Dispatch {
    pub fn new(permanent: Lifetime) -> Self {
        Self { empty_cache: Cache::new(permanent, 1).0, fillers: Mutex::default() }
    }
}

impl Runtime {
    /// Completes a type's method table, so that CoreLib can read it and objects can have it.
    pub fn prepare_type(&self, ty: Type) -> Result<(), LoadError> {
        if ty.is_type_desc() {
            return Ok(());
        }
        let table = ty.method_table();
        if table.dispatch_cache.load(Ordering::Acquire) != 0 {
            return Ok(());
        }
        ty.complete()?;
        if let Some(collectible) = Collectible::of(ty.lifetime()) {
            ty.auxiliary().keeper_slot.store(collectible.keeper_slot(), Ordering::Relaxed);
            table.collector_flags.fetch_or(cilica_abi::method_table::collector_flags::COLLECTIBLE, Ordering::Relaxed);
        }
        let slots = ty.vtable().len();
        let mut fillers = self.dispatch.fillers.lock().expect("poisoned");
        if table.dispatch_cache.load(Ordering::Acquire) == 0 {
            for slot in fillers.len()..slots {
                fillers.push(address_of(self.types.permanent().keep(new_cell(
                    transitions::fill_virtual_slot(),
                    slot,
                    0,
                ))));
            }
            ty.vtable().iter().zip(fillers.iter()).for_each(|(slot, &filler)| slot.store(filler, Ordering::Relaxed));
            table.dispatch_cache.store(self.dispatch.empty_cache, Ordering::Release);
        }
        Ok(())
    }

    /// The cached value for `key` on a prepared type, or else what `compute` says.
    fn cached(
        &self,
        ty: Type,
        (key, key_lifetime): (usize, Lifetime),
        compute: impl FnOnce() -> Result<usize, LoadError>,
    ) -> Result<usize, LoadError> {
        let place = &ty.method_table().dispatch_cache;
        if let Some(value) = Cache(place.load(Ordering::Acquire)).get(key) {
            return Ok(value);
        }
        let value = compute()?;
        if !ty.lifetime().may_refer_to(key_lifetime) {
            return Ok(value);
        }
        let _writing = self.dispatch.fillers.lock().expect("poisoned");
        let mut cache = Cache(place.load(Ordering::Acquire));
        if 2 * (cache.count().load(Ordering::Relaxed) + 1) > cache.capacity() {
            let old = cache;
            cache = Cache::new(ty.lifetime(), (2 * old.capacity()).max(8));
            let entries = (0..old.capacity()).map(|index| old.entry(index));
            let pairs = entries.map(|entry| (entry.0.load(Ordering::Relaxed), entry.1.load(Ordering::Relaxed)));
            pairs.filter(|pair| pair.0 != 0).for_each(|(key, value)| cache.insert(key, value));
        }
        cache.insert(key, value);
        place.store(cache.0, Ordering::Release);
        Ok(value)
    }

    /// Whether an object of exactly type `from` is a `to`.
    pub fn is_instance(&self, from: Type, to: Type) -> Result<bool, LoadError> {
        self.prepare_type(from)?;
        let decide = || Ok(if from.is_instance_of(to)? { usize::MAX } else { 0 });
        Ok(self.cached(from, (to.handle(), to.lifetime()), decide)? != 0)
    }

    /// The cell that a virtual or interface call of `method` reaches on an object of this type.
    pub fn resolve_call(&self, receiver: Type, method: Method) -> Result<usize, LoadError> {
        self.resolve_call_as(receiver, receiver, method)
    }

    /// The same, where `implementer` says how the receiver's type implements the method.
    pub(crate) fn resolve_call_as(
        &self,
        receiver: Type,
        implementer: Type,
        method: Method,
    ) -> Result<usize, LoadError> {
        self.prepare_type(receiver)?;
        self.cached(receiver, (self.dispatch_cell(method), method.lifetime()), || {
            Ok(self.cell_taking_object(implementer.resolve_dispatch(method)?))
        })
    }
}

impl Mutator {
    pub(crate) fn fill_virtual_slot(&mut self, receiver: Type, word: usize) -> Result<usize, Thrown> {
        let slot = receiver.slot_of_word(word as u32).expect("a word of its vtable");
        let target = receiver.resolve_virtual_slot(slot).or_throw(self)?;
        let cell = self.runtime().cell_taking_object(target);
        receiver.vtable()[word].store(cell, Ordering::Release);
        Ok(cell)
    }
}
