//! A list of type arguments in one word. Most have none or one, which then take no other memory.

use std::{ptr, slice};

use crate::Type;
use crate::arena::Arena;

/// Zero, or a [`Type`], or [`LONG`] plus the address of a length that is followed by that many types.
#[repr(transparent)]
pub(crate) struct Arguments(usize);

const LONG: usize = 1;

impl Arguments {
    pub const NONE: Self = Self(0);

    pub fn new(arena: &Arena, types: &[Type]) -> Self {
        match types {
            [] => Self::NONE,
            [only] => Self(only.raw()),
            _ => {
                let words: smallvec::SmallVec<[usize; 8]> =
                    [types.len()].into_iter().chain(types.iter().map(|ty| ty.raw())).collect();
                Self(arena.copy(&words).as_ptr().expose_provenance() + LONG)
            }
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn get(&self) -> &[Type] {
        if self.0 & LONG == 0 {
            // SAFETY: `Type` is a transparent pointer, and the word is one unless the slice is empty.
            return unsafe { slice::from_raw_parts(ptr::from_ref(self).cast(), usize::from(self.0 != 0)) };
        }
        let length = ptr::with_exposed_provenance::<usize>(self.0 - LONG);
        // SAFETY: `new` put the length and the types there, in the arena of the record that holds this word.
        unsafe { slice::from_raw_parts(length.add(1).cast(), length.read()) }
    }
}
