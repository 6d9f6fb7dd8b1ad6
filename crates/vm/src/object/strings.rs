//! Making strings, and the intern table.

use std::hash::BuildHasher;
use std::sync::{Mutex, MutexGuard};

use cilica_abi::object::STRING_CHARS;
use cilica_gc::{HandleKind, Placement};
use cilica_types::Lifetime;
use hashbrown::{HashMap, HashTable};

use super::{Handle, Immovable, Obj};
use crate::exceptions::Thrown;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::unloading::Collectible;

#[derive(Default)]
pub(crate) struct InternTable(Mutex<Interned>);

#[derive(Default)]
struct Interned {
    /// Those whose addresses code may hold. The keys are the characters of the strings themselves.
    immovable: HashMap<&'static [u16], Literal>,
    /// Those that `String.Intern` was given. A pinned string would stay in the nursery for ever, so one
    /// is pinned only if a literal turns out to equal it. Each has its hash, so that growing the table visits no string.
    movable: HashTable<(u64, cilica_gc::Handle)>,
}

impl InternTable {
    fn lock(&self) -> MutexGuard<'_, Interned> {
        self.0.lock().expect("poisoned")
    }
}

impl Interned {
    fn find_movable<'gc>(&self, thread: &'gc Mutator, chars: &[u16]) -> Option<Obj<'gc>> {
        if self.movable.is_empty() {
            return None;
        }
        let hash = self.immovable.hasher().hash_one(chars);
        let is_equal = |&(own, handle): &(u64, _)| own == hash && target(thread, handle).chars() == chars;
        self.movable.find(hash, is_equal).map(|&(_, handle)| target(thread, handle))
    }

    fn find<'gc>(&self, thread: &'gc Mutator, chars: &[u16]) -> Option<Obj<'gc>> {
        self.immovable.get(chars).map(|literal| literal.string.obj(thread)).or_else(|| self.find_movable(thread, chars))
    }
}

fn target(thread: &Mutator, handle: cilica_gc::Handle) -> Obj<'_> {
    // SAFETY: the handles of movable strings are strong, and never freed.
    unsafe { Obj::from_address(thread, handle.target()) }.expect("an interned string")
}

struct Literal {
    string: Immovable,
    /// While only collectible code uses it: the handle that holds it, and how often it was bound.
    temporary: Option<(cilica_gc::Handle, u32)>,
}

impl Literal {
    fn use_for(&mut self, user: Lifetime) -> Immovable {
        match (Collectible::of(user), &mut self.temporary) {
            (Some(collectible), Some((_, uses))) => {
                *uses += 1;
                collectible.owned().strings.push(self.string);
            }
            // The handle is never freed now.
            _ => self.temporary = None,
        }
        self.string
    }
}

/// # Safety
/// The string must outlive the result.
unsafe fn chars_of(string: Immovable) -> &'static [u16] {
    // SAFETY: a string has its length, then its characters.
    unsafe {
        let length = crate::memory::read::<u32>(string.address() + cilica_abi::object::LENGTH as usize);
        std::slice::from_raw_parts((string.address() + STRING_CHARS as usize) as *const u16, length as usize)
    }
}

impl Runtime {
    /// The result lasts as long as `user`.
    pub(crate) fn interned_for(&self, chars: &[u16], user: Lifetime) -> Option<Immovable> {
        Some(self.strings.lock().immovable.get_mut(chars)?.use_for(user))
    }

    /// Undoes one use by a collectible lifetime.
    pub(crate) fn release_literal(&self, string: Immovable) {
        let table = &mut self.strings.lock().immovable;
        // SAFETY: this use has kept the string in the table, which holds it.
        let chars = unsafe { chars_of(string) };
        if let Some((handle, uses)) = table.get_mut(chars).and_then(|entry| entry.temporary.as_mut()) {
            *uses -= 1;
            if *uses == 0 {
                let handle = *handle;
                table.remove(chars);
                // SAFETY: only the entry had the handle.
                unsafe { self.heap.free_handle(handle) };
            }
        }
    }
}

impl Mutator {
    pub fn new_string(&mut self, text: &str) -> Result<Handle, Thrown> {
        self.new_string_utf16(&text.encode_utf16().collect::<Vec<_>>())
    }

    pub fn new_string_utf16(&mut self, chars: &[u16]) -> Result<Handle, Thrown> {
        if chars.is_empty() {
            self.intern(chars).map(|empty| self.root(empty))
        } else {
            self.copy_string(chars, Placement::Movable)
        }
    }

    fn copy_string(&mut self, chars: &[u16], placement: Placement) -> Result<Handle, Thrown> {
        let string = self.allocate_in(self.runtime().types.string(), chars.len(), placement)?;
        let first = (string.bits() + STRING_CHARS as usize) as *mut u16;
        // SAFETY: the string was made with room for these characters.
        unsafe { std::ptr::copy_nonoverlapping(chars.as_ptr(), first, chars.len()) };
        Ok(string)
    }

    pub fn intern(&mut self, chars: &[u16]) -> Result<Immovable, Thrown> {
        self.intern_for(chars, self.runtime().types.permanent())
    }

    pub(crate) fn intern_for(&mut self, chars: &[u16], user: Lifetime) -> Result<Immovable, Thrown> {
        if let Some(string) = self.runtime().interned_for(chars, user) {
            return Ok(string);
        }
        let copy =
            self.copy_string(chars, if user.is_collectible() { Placement::Pinned } else { Placement::Immortal })?;
        let (heap, mut table) = (&self.runtime().heap, self.runtime().strings.lock());
        let movable = table.find_movable(self, chars);
        // SAFETY: in the table, the string stays alive and in place: by its placement, or by the handle below.
        let string = unsafe { Immovable::from_address(movable.map_or(copy.bits(), Obj::address)) }.expect("a string");
        // SAFETY: the string is alive, and this thread is in managed mode.
        let hold = |kind| unsafe { heap.new_handle(kind, string.address()) };
        // SAFETY: as for `string`.
        let literal = table.immovable.entry(unsafe { chars_of(string) }).or_insert_with(|| {
            if movable.is_some() {
                hold(HandleKind::Pinned);
            }
            Literal {
                string,
                temporary: (user.is_collectible() && movable.is_none()).then(|| (hold(HandleKind::Strong), 0)),
            }
        });
        Ok(literal.use_for(user))
    }

    /// `String.IsInterned`.
    pub fn find_interned(&self, chars: &[u16]) -> Option<Obj<'_>> {
        self.runtime().strings.lock().find(self, chars)
    }

    /// `String.Intern`: if there is no equal string yet, this very object becomes the one.
    pub fn intern_object<'gc>(&'gc self, string: Obj<'gc>) -> Obj<'gc> {
        let table = &mut *self.runtime().strings.lock();
        if let Some(literal) = table.immovable.get_mut(string.chars()) {
            literal.use_for(self.runtime().types.permanent());
        }
        table.find(self, string.chars()).unwrap_or_else(|| {
            // SAFETY: an `Obj` is alive, and no collection runs while one exists.
            let handle = unsafe { self.runtime().heap.new_handle(HandleKind::Strong, string.address()) };
            let hash = table.immovable.hasher().hash_one(string.chars());
            table.movable.insert_unique(hash, (hash, handle), |entry| entry.0);
            string
        })
    }
}
