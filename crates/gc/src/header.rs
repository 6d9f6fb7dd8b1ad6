//! The word before every object.
//!
//! ```text
//! 63            32 31        6 5    3      2          1         0
//! |   lock word   | hash code | unused | suppressed | pinned | forwarded |
//! ```
//!
//! Once an object has been copied, the word holds its new address with the lowest bit set. Only the
//! collector sees the two lowest bits set.

use std::sync::atomic::{AtomicUsize, Ordering};

use cilica_abi::object::HEADER_SIZE;

pub(crate) const FORWARDED: usize = 1;
pub(crate) const PINNED: usize = 2;
const FINALIZER_SUPPRESSED: usize = 4;
const HASH_SHIFT: u32 = 6;
const LOCK_SHIFT: u32 = 32;

/// Hash codes have this many bits, as on the stock runtime.
pub const HASH_BITS: u32 = 26;
const HASH_MASK: u32 = (1 << HASH_BITS) - 1;

#[derive(Clone, Copy)]
pub struct Header<'object>(&'object AtomicUsize);

impl Header<'_> {
    /// # Safety
    /// `object` is a live object, and no collection runs while the result is in use.
    #[inline]
    pub unsafe fn of(object: usize) -> Self {
        // SAFETY: every object has an aligned header word before it.
        Self(unsafe { AtomicUsize::from_ptr((object - HEADER_SIZE as usize) as *mut usize) })
    }

    /// The identity hash code, or zero if none has been assigned.
    #[inline]
    pub fn hash_code(self) -> u32 {
        hash_in(self.0.load(Ordering::Relaxed))
    }

    /// Derives a hash code from `random` unless there is one already, and returns the one that holds.
    pub fn assign_hash_code(self, random: u32) -> u32 {
        let hash = (random & HASH_MASK).max(1);
        let assign = |word| (hash_in(word) == 0).then_some(word | (hash as usize) << HASH_SHIFT);
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, assign).map_or_else(hash_in, |_| hash)
    }

    /// Zero in a new object. Its meaning belongs to the monitors; the collector only carries it along.
    #[inline]
    pub fn lock_word(self) -> u32 {
        lock_in(self.0.load(Ordering::Acquire))
    }

    /// Replaces the lock word if it is `current`; otherwise returns what it is.
    #[inline]
    pub fn exchange_lock_word(self, current: u32, new: u32) -> Result<(), u32> {
        let replace = |word| (lock_in(word) == current).then_some(word as u32 as usize | (new as usize) << LOCK_SHIFT);
        self.0.fetch_update(Ordering::AcqRel, Ordering::Acquire, replace).map(drop).map_err(lock_in)
    }

    /// `GC.SuppressFinalize`.
    pub fn suppress_finalizer(self) {
        self.0.fetch_or(FINALIZER_SUPPRESSED, Ordering::Relaxed);
    }

    /// Whether the finalizer was suppressed. A suppression cancels one registration, so this ends it.
    pub(crate) fn take_suppression(self) -> bool {
        self.0.load(Ordering::Relaxed) & FINALIZER_SUPPRESSED != 0
            && self.0.fetch_and(!FINALIZER_SUPPRESSED, Ordering::Relaxed) & FINALIZER_SUPPRESSED != 0
    }
}

fn hash_in(word: usize) -> u32 {
    word as u32 >> HASH_SHIFT
}

fn lock_in(word: usize) -> u32 {
    (word >> LOCK_SHIFT) as u32
}
