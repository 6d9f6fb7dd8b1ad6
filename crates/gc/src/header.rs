//! The word before every object.
//!
//! ```text
//! 63            32 31        6 5    3      2          1         0
//! |   lock word   | hash code | unused | suppressed | pinned | forwarded |
//! ```
//!
//! Once an object has been copied, the word holds its new address with the lowest bit set. Only the
//! collector sees the two lowest bits set.

use std::sync::atomic::{AtomicU32, Ordering};

use cilica_abi::object::HEADER_SIZE;

pub(crate) const FORWARDED: usize = 1;
pub(crate) const PINNED: usize = 2;
const FINALIZER_SUPPRESSED: u32 = 4;
const HASH_SHIFT: u32 = 6;

/// Hash codes have this many bits, as on the stock runtime.
pub const HASH_BITS: u32 = 26;
const HASH_MASK: u32 = (1 << HASH_BITS) - 1;

/// While threads run, the two halves are separate words, so that changing one never disturbs the other.
#[derive(Clone, Copy)]
pub struct Header<'object> {
    hash_and_flags: &'object AtomicU32,
    lock: &'object AtomicU32,
}

const _: () = assert!(cfg!(target_endian = "little"));

impl<'object> Header<'object> {
    /// # Safety
    /// `object` is a live object, and no collection runs while the result is in use.
    #[inline]
    pub unsafe fn of(object: usize) -> Self {
        // SAFETY: every object has an aligned header word before it.
        let [hash_and_flags, lock] = unsafe { &*((object - HEADER_SIZE as usize) as *const [AtomicU32; 2]) };
        Self { hash_and_flags, lock }
    }

    /// The identity hash code, or zero if none has been assigned.
    #[inline]
    pub fn hash_code(self) -> u32 {
        self.hash_and_flags.load(Ordering::Relaxed) >> HASH_SHIFT
    }

    /// Derives a hash code from `random` unless there is one already, and returns the one that holds.
    pub fn assign_hash_code(self, random: u32) -> u32 {
        let hash = (random & HASH_MASK).max(1);
        let assign = |word: u32| (word >> HASH_SHIFT == 0).then_some(word | hash << HASH_SHIFT);
        let result = self.hash_and_flags.fetch_update(Ordering::Relaxed, Ordering::Relaxed, assign);
        result.map_or_else(|word| word >> HASH_SHIFT, |_| hash)
    }

    /// Zero in a new object. Its meaning belongs to the monitors; the collector only carries it along.
    #[inline]
    pub fn lock_word(self) -> &'object AtomicU32 {
        self.lock
    }

    /// `GC.SuppressFinalize`.
    #[inline]
    pub fn suppress_finalizer(self) {
        self.hash_and_flags.fetch_or(FINALIZER_SUPPRESSED, Ordering::Relaxed);
    }

    /// Whether the finalizer was suppressed. A suppression cancels one registration, so this ends it.
    pub(crate) fn take_suppression(self) -> bool {
        self.hash_and_flags.load(Ordering::Relaxed) & FINALIZER_SUPPRESSED != 0
            && self.hash_and_flags.fetch_and(!FINALIZER_SUPPRESSED, Ordering::Relaxed) & FINALIZER_SUPPRESSED != 0
    }
}
