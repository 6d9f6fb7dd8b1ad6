//! Frees collectible lifetimes: load contexts, dynamic assemblies and dynamic methods.
//!
//! Each has a *keeper*, a managed object that whatever uses the lifetime keeps alive: its objects, its
//! running methods, the traces and reflection objects that name it, and the lifetimes that need it.
//! In turn the keeper holds the lifetime's statics and immovable objects. Once the collector has
//! found the keeper dead, every table forgets the lifetime, and its code and records are freed.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, RwLock};

use cilica_gc::HandleKind;
use cilica_types::Lifetime;
use hashbrown::HashMap;

use crate::code::Code;
use crate::code::link_table::LinkTable;
use crate::object::{Handle, Immovable, Obj, Reference};
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;

/// Released lifetimes wait for a full collection, or until there are this many.
const BATCH: usize = 512;

/// How the end of a lifetime is decided.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// By the death of its keeper, which must be old and pinned.
    WithKeeper,
    /// By [`Runtime::release`], some time after that.
    OnRelease,
}

#[derive(Default)]
pub(crate) struct Unloader {
    lifetimes: Mutex<Vec<Lifetime>>,
    has_any: AtomicBool,
    /// Lifetimes that may have ended since the last unloading.
    pending: AtomicUsize,
    /// Read by the optimizer, which holds records without keeping their lifetimes alive.
    pub unloading: RwLock<()>,
    /// Every link table whose profile can hold the address of a type or a cell.
    profiles: Mutex<Vec<LinkTable>>,
}

impl Unloader {
    pub fn lifetimes(&self) -> Vec<Lifetime> {
        self.lifetimes.lock().expect("poisoned").clone()
    }
}

pub(crate) struct Collectible {
    /// Weak, and tracking resurrection.
    keeper: cilica_gc::Handle,
    /// About how much native memory it holds, which the collector would otherwise not know of.
    weight: usize,
    is_released: AtomicBool,
    owned: Mutex<Owned>,
}

#[derive(Default)]
pub(crate) struct Owned {
    handles: Vec<cilica_gc::Handle>,
    /// How many of the lifetime's needs the collector has been told of.
    linked_needs: usize,
    pub code: Vec<&'static Code>,
    pub strings: Vec<Immovable>,
    /// The holders of its thread-static fields, by managed thread id and field.
    pub thread_statics: HashMap<(u32, usize), KeptObject>,
}

impl Collectible {
    /// None for the permanent lifetime.
    #[inline]
    pub fn of(lifetime: Lifetime) -> Option<&'static Self> {
        // SAFETY: a lifetime's attachment is null, or what `new_collectible` stored.
        unsafe { (lifetime.attachment().load(Ordering::Acquire) as *const Self).as_ref() }
    }

    pub fn owned(&self) -> MutexGuard<'_, Owned> {
        self.owned.lock().expect("poisoned")
    }

    /// The address of the word that refers to the keeper.
    pub fn keeper_slot(&self) -> usize {
        self.keeper.address()
    }

    pub fn keeper(&self) -> usize {
        self.keeper.target()
    }
}

/// Whether nothing of this lifetime can be reached any more.
pub fn is_dead(lifetime: Lifetime) -> bool {
    Collectible::of(lifetime).is_some_and(|collectible| collectible.keeper() == 0)
}

impl Mutator {
    pub fn new_collectible(&self, keeper: Obj<'_>, ending: Ending, weight: usize) -> Lifetime {
        let runtime = self.runtime();
        let lifetime = runtime.types.new_lifetime();
        let collectible = lifetime.keep(Collectible {
            // SAFETY: an `Obj` is alive, and no collection runs while one exists.
            keeper: unsafe { runtime.heap.new_handle(HandleKind::WeakTrackingResurrection, keeper.address()) },
            weight,
            is_released: AtomicBool::new(ending == Ending::WithKeeper),
            owned: Mutex::default(),
        });
        lifetime.attachment().store(std::ptr::from_ref(collectible) as usize, Ordering::Release);
        runtime.heap.add_memory_pressure(weight);
        runtime.unloader.lifetimes.lock().expect("poisoned").push(lifetime);
        runtime.unloader.has_any.store(true, Ordering::Relaxed);
        lifetime
    }

    /// None if the lifetime is permanent, or dead.
    pub fn keeper(&self, lifetime: Lifetime) -> Option<Obj<'_>> {
        // SAFETY: a handle's target is null or alive.
        unsafe { Obj::from_address(self, Collectible::of(lifetime)?.keeper()) }
    }

    /// Keeps an object alive for as long as a lifetime, without keeping the lifetime alive.
    pub fn keep_for(&self, lifetime: Lifetime, object: impl Reference) -> KeptObject {
        let runtime = self.runtime();
        let object = object.reference_bits();
        // SAFETY: the object is null or alive, and this thread is in managed mode.
        unsafe {
            match Collectible::of(lifetime) {
                Some(collectible) => KeptObject(runtime.link(collectible, &mut collectible.owned(), object), true),
                None => KeptObject(runtime.heap.new_handle(HandleKind::Strong, object), false),
            }
        }
    }
}

/// A handle, and whether the object is its dependent rather than its target.
#[derive(Clone, Copy)]
pub struct KeptObject(cilica_gc::Handle, bool);

impl KeptObject {
    /// Good only while the lifetime is alive.
    pub fn root(self, thread: &Mutator) -> Handle {
        // SAFETY: either is null or alive.
        unsafe { thread.root_address(if self.1 { self.0.dependent() } else { self.0.target() }) }
    }
}

impl Runtime {
    /// # Safety
    /// `object` is null or alive, and no collection is running.
    unsafe fn link(&self, collectible: &Collectible, owned: &mut Owned, object: usize) -> cilica_gc::Handle {
        // SAFETY: the caller's promise.
        let handle = unsafe { self.heap.new_handle(HandleKind::Dependent, collectible.keeper()) };
        // SAFETY: as above.
        unsafe { self.heap.set_handle_dependent(handle, object) };
        owned.handles.push(handle);
        handle
    }

    /// Frees a GC handle when its lifetime ends, if it ever does.
    pub fn free_with(&self, lifetime: Lifetime, handle: cilica_gc::Handle) {
        if let Some(collectible) = Collectible::of(lifetime) {
            collectible.owned().handles.push(handle);
        }
    }

    /// Takes back a handle that was given to [`Self::free_with`].
    pub fn take_back(&self, lifetime: Lifetime, handle: cilica_gc::Handle) {
        if let Some(collectible) = Collectible::of(lifetime) {
            collectible.owned().handles.retain(|other| other.address() != handle.address());
        }
    }

    /// Allows a lifetime that ends [`Ending::OnRelease`] to be freed. The caller must not use it again.
    pub fn release(&self, lifetime: Lifetime) {
        if let Some(collectible) = Collectible::of(lifetime) {
            collectible.is_released.store(true, Ordering::Release);
            self.unloader.pending.fetch_add(1, Ordering::Relaxed);
            self.unload_if_due();
        }
    }

    pub(crate) fn has_collectibles(&self) -> bool {
        self.unloader.has_any.load(Ordering::Relaxed)
    }

    pub(crate) fn note_profile(&self, table: LinkTable) {
        self.unloader.profiles.lock().expect("poisoned").push(table);
    }

    /// Tells the collector which lifetimes need which.
    ///
    /// # Safety
    /// The world is stopped, and a full collection is about to start.
    pub(crate) unsafe fn before_full_collection(&self) {
        for &lifetime in
            self.unloader.lifetimes.lock().expect("poisoned").iter().filter(|&&lifetime| !is_dead(lifetime))
        {
            let collectible = Collectible::of(lifetime).expect("a collectible lifetime");
            let (mut owned, needs) = (collectible.owned(), lifetime.needs());
            for needed in needs[owned.linked_needs..].iter().filter_map(|&needed| Collectible::of(needed)) {
                // SAFETY: a keeper is null or alive, and the collection has not begun.
                unsafe { self.link(collectible, &mut owned, needed.keeper()) };
            }
            owned.linked_needs = needs.len();
        }
    }

    pub(crate) fn after_full_collection(&self) {
        if self.has_collectibles() {
            self.unloader.pending.fetch_add(BATCH, Ordering::Relaxed);
            self.unload_if_due();
        }
    }

    /// Does nothing while the optimizer runs, which calls this when it has finished.
    pub(crate) fn unload_if_due(&self) {
        let unloader = &self.unloader;
        if unloader.pending.load(Ordering::Relaxed) < BATCH {
            return;
        }
        // No keeper may die halfway through. A thread in managed mode already keeps pauses away.
        let _no_pause = Mutator::current().is_none().then(|| self.threads.lock());
        let Ok(_alone) = unloader.unloading.try_write() else { return };
        unloader.pending.store(0, Ordering::Relaxed);
        let has_ended = |lifetime: &mut Lifetime| {
            is_dead(*lifetime) && Collectible::of(*lifetime).is_some_and(|it| it.is_released.load(Ordering::Acquire))
        };
        let ended: Vec<Lifetime> = unloader.lifetimes.lock().expect("poisoned").extract_if(.., has_ended).collect();
        if ended.is_empty() {
            return;
        }

        self.tiering.forget_dead();
        self.statics.forget_dead();
        self.forget_dead_modifiable_code();
        self.forget_dead_in_traces();
        self.retention.forget_dead();
        self.debugging.forget_dead();
        self.environment.forget(is_dead);
        (self.bindings.forget_dead)(self);
        self.scrub_profiles(&ended);
        for collectible in ended.iter().filter_map(|&lifetime| Collectible::of(lifetime)) {
            let owned = std::mem::take(&mut *collectible.owned());
            owned.code.iter().for_each(|code| self.log.freed(code));
            owned.code.iter().for_each(|code| self.code.free(code));
            owned.strings.iter().for_each(|&string| self.release_literal(string));
            // SAFETY: the handles are this lifetime's, and it is never used again.
            owned
                .handles
                .iter()
                .chain([&collectible.keeper])
                .for_each(|&handle| unsafe { self.heap.free_handle(handle) });
            self.heap.remove_memory_pressure(collectible.weight);
        }
        // SAFETY: their keepers are dead, so no object, frame or living lifetime refers to them, and
        // the tables that did have just forgotten them.
        unsafe { self.types.free(&ended) };
    }

    /// Clears each value in a profile that points into one of these lifetimes, and its count.
    fn scrub_profiles(&self, ended: &[Lifetime]) {
        let mut chunks: Vec<Range<usize>> = ended.iter().flat_map(|lifetime| lifetime.chunks()).collect();
        chunks.sort_unstable_by_key(|chunk| chunk.start);
        let is_stale = |word: usize| {
            word >= chunks[0].start && chunks[chunks.partition_point(|chunk| chunk.start <= word) - 1].contains(&word)
        };
        let mut profiles = self.unloader.profiles.lock().expect("poisoned");
        profiles.retain(|table| !is_dead(table.method().lifetime()));
        for baseline in profiles.iter().filter_map(|table| self.existing_baseline(table.method())) {
            let words = baseline.table.profile_words(baseline.form);
            for pair in words.windows(2).filter(|pair| is_stale(pair[0].load(Ordering::Relaxed) as usize)) {
                pair.iter().rev().for_each(|word| word.store(0, Ordering::Relaxed));
            }
        }
    }
}
