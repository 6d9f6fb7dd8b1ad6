//! Making strings, and the intern table.

use std::hash::BuildHasher;
use std::sync::{Mutex, MutexGuard};

use cilica_abi::object::STRING_CHARS;
use cilica_gc::{HandleKind, Placement};
use hashbrown::{HashMap, HashTable};

use super::{Handle, Immovable, Obj};
use crate::exceptions::Thrown;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;

#[derive(Default)]
pub(crate) struct InternTable(Mutex<Interned>);

#[derive(Default)]
struct Interned {
    /// Those whose addresses code may hold. The keys are the characters of the strings themselves.
    immovable: HashMap<&'static [u16], Immovable>,
    /// Those that `String.Intern` was given. A pinned string would stay in the nursery for ever, so one
    /// is pinned only if a literal turns out to equal it.
    movable: HashTable<cilica_gc::Handle>,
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
        self.movable.find(hash, |&handle| target(thread, handle).chars() == chars).map(|&handle| target(thread, handle))
    }

    fn find<'gc>(&self, thread: &'gc Mutator, chars: &[u16]) -> Option<Obj<'gc>> {
        self.immovable.get(chars).map(|string| string.obj(thread)).or_else(|| self.find_movable(thread, chars))
    }
}

fn target(thread: &Mutator, handle: cilica_gc::Handle) -> Obj<'_> {
    // SAFETY: the table's handles are strong, and never freed.
    unsafe { Obj::from_address(thread, handle.target()) }.expect("an interned string")
}

impl Runtime {
    /// The interned string with these characters, if it has a fixed address.
    pub fn interned(&self, chars: &[u16]) -> Option<Immovable> {
        self.strings.lock().immovable.get(chars).copied()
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
        // SAFETY: the string was made with room for these characters.
        unsafe {
            std::ptr::copy_nonoverlapping(
                chars.as_ptr(),
                (string.bits() + STRING_CHARS as usize) as *mut u16,
                chars.len(),
            )
        };
        Ok(string)
    }

    pub fn intern(&mut self, chars: &[u16]) -> Result<Immovable, Thrown> {
        if let Some(string) = self.runtime().interned(chars) {
            return Ok(string);
        }
        let copy = self.copy_string(chars, Placement::Immortal)?;
        let mut table = self.runtime().strings.lock();
        let string = table.find_movable(self, chars).inspect(|string| {
            // SAFETY: the string is alive. The handle is never freed, so it stays so and in place.
            unsafe { self.runtime().heap.new_handle(HandleKind::Pinned, string.address()) };
        });
        let string = string.unwrap_or(copy.obj(self));
        // SAFETY: either way, the string is now immortal and immovable.
        let (chars, string) =
            unsafe { (&*std::ptr::from_ref(string.chars()), Immovable::from_address(string.address())) };
        Ok(*table.immovable.entry(chars).or_insert(string.expect("a string")))
    }

    /// `String.IsInterned`.
    pub fn find_interned(&self, chars: &[u16]) -> Option<Obj<'_>> {
        self.runtime().strings.lock().find(self, chars)
    }

    /// `String.Intern`: if there is no equal string yet, this very object becomes the one.
    pub fn intern_object<'gc>(&'gc self, string: Obj<'gc>) -> Obj<'gc> {
        let table = &mut *self.runtime().strings.lock();
        table.find(self, string.chars()).unwrap_or_else(|| {
            // SAFETY: an `Obj` is alive, and no collection runs while one exists.
            let handle = unsafe { self.runtime().heap.new_handle(HandleKind::Strong, string.address()) };
            let hash = |&handle: &cilica_gc::Handle| table.immovable.hasher().hash_one(target(self, handle).chars());
            table.movable.insert_unique(hash(&handle), handle, hash);
            string
        })
    }
}
