//! Making strings, and the intern table.

use std::sync::Mutex;

use cilica_abi::object::STRING_CHARS;
use cilica_gc::{HandleKind, Placement};
use hashbrown::HashMap;

use super::{Handle, Immovable};
use crate::exceptions::Thrown;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;

/// The keys are the characters of the strings themselves.
#[derive(Default)]
pub(crate) struct InternTable(Mutex<HashMap<&'static [u16], Immovable>>);

impl Runtime {
    pub fn interned(&self, chars: &[u16]) -> Option<Immovable> {
        self.strings.0.lock().expect("poisoned").get(chars).copied()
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
        let string = self.copy_string(chars, Placement::Immortal)?;
        Ok(self.publish(string))
    }

    /// `String.Intern`: if there is no equal string yet, this very object becomes the one.
    pub fn intern_object(&self, string: Handle) -> Immovable {
        self.runtime().interned(string.obj(self).chars()).unwrap_or_else(|| {
            // SAFETY: the string is alive. The handle is never freed, so it stays so and in place.
            unsafe { self.runtime().heap.new_handle(HandleKind::Pinned, string.bits()) };
            self.publish(string)
        })
    }

    fn publish(&self, string: Handle) -> Immovable {
        // SAFETY: both callers have made the string immortal and immovable.
        let (chars, immovable) =
            unsafe { (&*std::ptr::from_ref(string.obj(self).chars()), Immovable::from_address(string.bits())) };
        *self.runtime().strings.0.lock().expect("poisoned").entry(chars).or_insert(immovable.expect("a string"))
    }
}
