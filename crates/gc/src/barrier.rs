//! The write barrier: it logs the old slots that come to hold young references, so that a nursery
//! collection need not look at the rest of the old generation. During a concurrent cycle it also
//! reports the slots that come to hold old ones. `HeapContext` gives the protocol.

use std::sync::atomic::{AtomicUsize, Ordering, compiler_fence, fence};

use cilica_abi::thread::{HeapContext, LOGGED_OLD_VALUE};

use crate::concurrent::Marker;
use crate::heap::Heap;
use crate::layout::WORD;
use crate::mutator::Mutator;
use crate::object::Slot;

/// Set in a log entry for a word that looked like a reference, and may be other data. The
/// collector asks the layout of the object around it.
pub(crate) const UNTYPED: usize = 1;
pub(crate) const TAGS: usize = UNTYPED | LOGGED_OLD_VALUE;
/// Bulk copies move this many words at a time.
const GROUP: usize = 8;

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
        if self.is_watched(context, value) && self.layout.is_old(slot) {
            self.log(context, slot, value, 0);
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
        let (words, is_forwards) = (bytes / WORD, to.wrapping_sub(from) >= bytes);
        let (groups, rest) = (words / GROUP, words % GROUP);
        fence(Ordering::Release);
        // SAFETY: each step copies words that are inside the two ranges, before they are overwritten.
        unsafe {
            let copy_group = |first: usize| self.copy_words::<GROUP>(context, to + first * WORD, from + first * WORD);
            let copy_word = |index: usize| self.copy_words::<1>(context, to + index * WORD, from + index * WORD);
            if is_forwards {
                (0..groups).for_each(|group| copy_group(group * GROUP));
                (words - rest..words).for_each(copy_word);
            } else {
                (0..groups).rev().for_each(|group| copy_group(rest + group * GROUP));
                (0..rest).rev().for_each(copy_word);
            }
        }
    }

    /// A copy of a fixed size compiles to vector moves, which never split an aligned word.
    ///
    /// # Safety
    /// As for [`Self::copy_with_barrier`].
    #[inline(always)]
    unsafe fn copy_words<const COUNT: usize>(&self, context: &HeapContext, to: usize, from: usize) {
        // SAFETY: as the caller promises.
        let values = unsafe { (from as *const [usize; COUNT]).read() };
        // SAFETY: as above.
        unsafe { (to as *mut [usize; COUNT]).write(values) };
        // Keeps the caller's loop from becoming a `memmove`, which may copy bytes.
        compiler_fence(Ordering::SeqCst);
        // The top bit is set for a watched value. Unlike a comparison, this is cheap on a vector.
        let watched_size = context.watched_size.load(Ordering::Relaxed);
        let watched_bit = |value: &usize| {
            let offset = value.wrapping_sub(self.layout.start);
            !offset & offset.wrapping_sub(watched_size)
        };
        if self.layout.is_old(to) && (values.iter().map(watched_bit).fold(0, |any, bit| any | bit) as isize) < 0 {
            self.log_watched_words(context, to, COUNT);
        }
    }

    /// A word that another thread has changed since it was copied is that thread's to log.
    #[inline(never)]
    fn log_watched_words(&self, context: &HeapContext, start: usize, count: usize) {
        for slot in (0..count).map(|index| start + index * WORD) {
            // SAFETY: the caller has just written these words.
            let value = unsafe { word_at(slot) }.load(Ordering::Relaxed);
            if self.is_watched(context, value) {
                self.log(context, slot, value, UNTYPED);
            }
        }
    }

    /// Takes the entries of the thread's log buffer, which starts again empty. Never collects.
    pub fn flush_log(&self, context: &HeapContext) {
        let mut state = self.state();
        Mutator::of(context).drain_log(&mut state);
        let stores = std::mem::take(&mut state.cycle.stores);
        drop(state);
        // No pause can start before this thread returns, so none misses these.
        if !stores.is_empty() {
            let mut marker = Marker::new(&self.marking, self.layout, None);
            marker.note_stores(&stores);
            marker.finish();
        }
    }

    #[inline(always)]
    fn is_watched(&self, context: &HeapContext, value: usize) -> bool {
        value.wrapping_sub(self.layout.start) < context.watched_size.load(Ordering::Relaxed)
    }

    #[inline]
    fn log(&self, context: &HeapContext, slot: usize, value: usize, mut tag: usize) {
        if !self.layout.is_young(value) {
            tag |= LOGGED_OLD_VALUE;
        } else if self.layout.log_bits.get(slot) {
            return;
        } else {
            self.layout.log_bits.set(slot);
        }
        let cursor = context.log_cursor.load(Ordering::Relaxed);
        // SAFETY: the cursor of an attached context is inside its buffer, which is flushed as soon as it is full.
        unsafe { Slot::at(cursor) }.set(slot | tag);
        context.log_cursor.store(cursor + WORD, Ordering::Relaxed);
        if cursor + WORD == context.log_limit.load(Ordering::Relaxed) {
            self.flush_log(context);
        }
    }
}
