//! Lifetimes: groups of records that are freed together.
//!
//! There is one permanent lifetime, and one for each collectible load context, collectible dynamic
//! assembly and `DynamicMethod`. What is made of several parts belongs to the youngest of their
//! lifetimes, which then *needs* the others. So a record only ever points into its own lifetime and
//! those it needs. The runtime decides when one is dead.

use std::alloc::Layout;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fmt, ptr};

use crate::arena::{Arena, Tenure};
use crate::field::FieldData;
use crate::intern::{InternTable, Interned};
use crate::method::MethodData;
use crate::publish::Once;
use crate::ty::TypeData;
use crate::{Type, TypeSystem};

pub(crate) struct LifetimeData {
    /// Zero for the permanent one; a younger one has a greater number.
    number: u64,
    system: Once<TypeSystem>,
    pub arena: Arena,
    pub types: InternTable<TypeData>,
    pub methods: InternTable<MethodData>,
    pub fields: InternTable<FieldData>,
    lists: InternTable<List>,
    needs: Mutex<Vec<Lifetime>>,
    attachment: AtomicUsize,
}

struct List {
    types: &'static [Type],
    hash: u32,
}

impl Interned for List {
    fn stored_hash(&self) -> u32 {
        self.hash
    }
}

#[derive(Clone, Copy)]
pub struct Lifetime(pub(crate) &'static LifetimeData);

handle!(Lifetime, LifetimeData);

impl fmt::Display for Lifetime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "lifetime {}", self.0.number)
    }
}

impl TypeSystem {
    pub fn permanent(&self) -> Lifetime {
        self.permanent
    }

    pub fn new_lifetime(&'static self) -> Lifetime {
        Lifetime::new(self.lifetime_count.fetch_add(1, Ordering::Relaxed) + 1, Tenure::Collectible).belonging_to(self)
    }

    /// Where something made of these types belongs.
    #[inline]
    pub fn lifetime_of(&self, types: &[Type]) -> Lifetime {
        self.permanent.with(types)
    }

    /// A lasting copy of a list, as a [`crate::Signature`] needs. Equal lists share one.
    pub fn type_list(&self, types: &[Type]) -> &'static [Type] {
        if types.is_empty() {
            return &[];
        }
        let LifetimeData { arena, lists, .. } = self.lifetime_of(types).0;
        lists
            .intern(
                arena,
                types,
                |list| list.types == types,
                |hash| arena.alloc(List { types: arena.copy(types), hash }),
            )
            .types
    }

    /// Frees every record of these lifetimes.
    ///
    /// # Safety
    /// They are collectible, and nothing that belongs to them is in use or is ever used again.
    pub unsafe fn free(&self, dead: &[Lifetime]) {
        let mut modules = self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        modules.retain(|module| !module.lifetime().is_collectible() || !dead.contains(&module.lifetime()));
        drop(modules);
        for lifetime in dead {
            // SAFETY: `Lifetime::new` leaked this box, and the caller vouches for the rest.
            drop(unsafe { Box::from_raw(ptr::from_ref(lifetime.0).cast_mut()) });
        }
    }

    /// Frees a system from [`TypeSystem::new_temporary`].
    ///
    /// # Safety
    /// `collectible` are the lifetimes that it has left, and nothing that belongs to it is ever used again.
    pub unsafe fn free_all(&'static self, collectible: &[Lifetime]) {
        // SAFETY: the system and its lifetimes are leaked boxes, and the caller vouches for the rest.
        unsafe {
            self.free(collectible);
            let system = Box::from_raw(ptr::from_ref(self).cast_mut());
            drop(Box::from_raw(ptr::from_ref(system.permanent.0).cast_mut()));
        }
    }
}

impl Lifetime {
    pub(crate) fn new(number: u64, tenure: Tenure) -> Self {
        let capacity = if number == 0 { 1024 } else { 16 };
        Self(Box::leak(Box::new(LifetimeData {
            number,
            system: Once::default(),
            arena: Arena::new(tenure),
            types: InternTable::new(capacity),
            methods: InternTable::new(capacity),
            fields: InternTable::new(capacity),
            lists: InternTable::new(capacity),
            needs: Mutex::default(),
            attachment: AtomicUsize::new(0),
        })))
    }

    pub(crate) fn belonging_to(self, system: &'static TypeSystem) -> Self {
        self.0.system.publish(system);
        self
    }

    #[inline]
    pub(crate) fn system(self) -> &'static TypeSystem {
        self.0.system.get().expect("set before the first record is made")
    }

    #[inline]
    pub fn is_collectible(self) -> bool {
        self.0.number != 0
    }

    /// The younger of the two, which from now on needs the other.
    #[inline]
    pub fn join(self, other: Self) -> Self {
        if self == other {
            return self;
        }
        let (younger, older) = if self.0.number > other.0.number { (self, other) } else { (other, self) };
        younger.need(older);
        younger
    }

    /// Joined with the lifetime of each type.
    #[inline]
    pub fn with(self, types: &[Type]) -> Self {
        // The youngest is found first, so that it alone comes to need the others.
        let youngest = self.youngest_with(types);
        if youngest.is_collectible() {
            types.iter().map(|ty| ty.lifetime()).chain([self]).for_each(|other| youngest.need(other));
        }
        youngest
    }

    #[inline]
    pub(crate) fn youngest_with(self, types: &[Type]) -> Self {
        let all = types.iter().map(|ty| ty.lifetime());
        all.fold(self, |youngest, next| if next.0.number > youngest.0.number { next } else { youngest })
    }

    /// Keeps `other` alive for as long as this one is.
    pub fn need(self, other: Self) {
        if other.is_collectible() && other != self {
            let mut needs = self.needs();
            if !needs.contains(&other) {
                needs.push(other);
            }
        }
    }

    /// The collectible lifetimes that it needs directly, in the order in which they were added.
    pub fn needs(self) -> MutexGuard<'static, Vec<Self>> {
        self.0.needs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a record of this lifetime may point into `other`.
    #[inline]
    pub fn may_refer_to(self, other: Self) -> bool {
        self == other || !other.is_collectible() || self.needs().contains(&other)
    }

    /// Keeps a value in place until the lifetime ends, and drops it then.
    pub fn keep<T: Sync>(self, value: T) -> &'static T {
        self.0.arena.alloc(value)
    }

    /// A copy that lasts until the lifetime ends.
    pub fn copy<T: Copy + Sync>(self, values: &[T]) -> &'static [T] {
        self.0.arena.copy(values)
    }

    /// The address of zeroed memory that lasts as long. The alignment is at most 16.
    pub fn zeroed(self, layout: Layout) -> usize {
        self.0.arena.reserve(layout)
    }

    /// The memory that its records lie in.
    pub fn chunks(self) -> Vec<Range<usize>> {
        self.0.arena.chunks()
    }
}
