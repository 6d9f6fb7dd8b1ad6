//! The write barrier: it logs the old slots that come to hold young references, so that a nursery
//! collection need not look at the rest of the old generation. `HeapContext` gives the protocol.

use std::sync::atomic::{AtomicUsize, Ordering};

use cilica_abi::thread::HeapContext;

use crate::heap::Heap;
use crate::layout::WORD;
use crate::mutator::Mutator;
use crate::object::Slot;

/// Set in a log entry for a word that looked like a young reference, and may be other data. The
/// collector asks the layout of the object around it.
pub(crate) const UNTYPED: usize = 1;

/// # Safety
/// `address` is an aligned word that stays valid while the result is in use.
#[inline(always)]
unsafe fn word_at<'a>(address: usize) -> &'a AtomicUsize {
    // SAFETY: as the caller promises.
    unsafe { AtomicUsize::from_ptr(address as *mut usize) }
}

impl Heap {
    /// Call after storing the reference `value` at `slot`, which may be anywhere, in the heap or not.
    ///
    /// # Safety
    /// `context` is this thread's, attached to this heap, and no collection has run since the store.
    #[inline]
    pub unsafe fn write_barrier(&self, context: &HeapContext, slot: usize, value: usize) {
        if self.layout.is_young(value) && self.layout.is_old(slot) {
            self.log(context, slot, 0);
        }
    }

    /// Stores the reference `value` at `slot`, with the barrier.
    ///
    /// # Safety
    /// As for [`Self::write_barrier`]; `slot` is an aligned word that may hold a reference.
    #[inline]
    pub unsafe fn store_reference(&self, context: &HeapContext, slot: usize, value: usize) {
        // SAFETY: as the caller promises.
        unsafe {
            word_at(slot).store(value, Ordering::Release);
            self.write_barrier(context, slot, value);
        }
    }

    /// Copies whole words, of which some may be references. The ranges may overlap, and no other thread
    /// sees a word half written.
    ///
    /// # Safety
    /// As for [`Self::write_barrier`]. Both ranges are aligned, `bytes` long and laid out alike.
    #[inline]
    pub unsafe fn copy_with_barrier(&self, context: &HeapContext, to: usize, from: usize, bytes: usize) {
        let is_old = self.layout.is_old(to);
        let copy_word = |index: usize| {
            // SAFETY: the words are inside the two ranges.
            let (source, target) = unsafe { (word_at(from + index * WORD), word_at(to + index * WORD)) };
            let value = source.load(Ordering::Relaxed);
            target.store(value, Ordering::Relaxed);
            if is_old && self.layout.is_young(value) {
                self.log(context, to + index * WORD, UNTYPED);
            }
        };
        std::sync::atomic::fence(Ordering::Release);
        let words = 0..bytes / WORD;
        if to.wrapping_sub(from) >= bytes { words.for_each(copy_word) } else { words.rev().for_each(copy_word) }
    }

    /// Takes the entries of the thread's log buffer, which starts again empty. Never collects.
    pub fn flush_log(&self, context: &HeapContext) {
        Mutator::of(context).drain_log(&mut self.state());
    }

    #[inline]
    fn log(&self, context: &HeapContext, slot: usize, tag: usize) {
        if self.layout.log_bits.get(slot) {
            return;
        }
        self.layout.log_bits.set(slot);
        let cursor = context.log_cursor.load(Ordering::Relaxed);
        // SAFETY: the cursor of an attached context is inside its buffer, which is flushed as soon as it is full.
        unsafe { Slot::at(cursor) }.set(slot | tag);
        context.log_cursor.store(cursor + WORD, Ordering::Relaxed);
        if cursor + WORD == context.log_limit.load(Ordering::Relaxed) {
            self.flush_log(context);
        }
    }
}
