//! Memory for records that live as long as the process. Nothing in it is ever dropped.

use std::alloc::{Layout, alloc_zeroed, handle_alloc_error};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Mutex, PoisonError};

const CHUNK_SIZE: usize = 256 * 1024;
const CHUNK_ALIGN: usize = 16;

#[derive(Default)]
pub(crate) struct Arena {
    /// The addresses of the unused part of the newest chunk.
    free: Mutex<(usize, usize)>,
}

/// # Safety
/// All-zero bytes must be a valid value of the type.
pub(crate) unsafe trait Zeroable: Sync + 'static {}

// SAFETY: zero is a number.
unsafe impl Zeroable for AtomicUsize {}
// SAFETY: zero is the null pointer.
unsafe impl<T: 'static> Zeroable for AtomicPtr<T> {}

impl Arena {
    /// Zeroed memory that nothing else refers to. Its provenance is exposed.
    fn reserve<T>(&self, size: usize) -> NonNull<T> {
        const { assert!(align_of::<T>() <= CHUNK_ALIGN) };
        let address = if size > CHUNK_SIZE / 4 {
            new_chunk(size)
        } else {
            let mut free = self.free.lock().unwrap_or_else(PoisonError::into_inner);
            let mut start = free.0.next_multiple_of(align_of::<T>());
            if start + size > free.1 {
                start = new_chunk(CHUNK_SIZE);
                free.1 = start + CHUNK_SIZE;
            }
            free.0 = start + size;
            start
        };
        NonNull::new(ptr::with_exposed_provenance_mut(address)).unwrap_or(NonNull::dangling())
    }

    pub fn alloc<T: Sync>(&self, value: T) -> &'static T {
        self.alloc_with_tail(value, 0)
    }

    /// The value is directly followed by `words` zero words.
    #[inline]
    pub fn alloc_with_tail<T: Sync>(&self, value: T, words: usize) -> &'static T {
        let place = self.reserve::<T>(size_of::<T>() + words * size_of::<usize>());
        // SAFETY: the place is aligned, large enough, ours alone and never freed.
        unsafe {
            place.write(value);
            place.as_ref()
        }
    }

    pub fn copy<T: Copy + Sync>(&self, values: &[T]) -> &'static [T] {
        if values.is_empty() {
            return &[];
        }
        let place = self.reserve::<T>(size_of_val(values));
        // SAFETY: the place is aligned, large enough, ours alone and never freed.
        unsafe {
            ptr::copy_nonoverlapping(values.as_ptr(), place.as_ptr(), values.len());
            NonNull::slice_from_raw_parts(place, values.len()).as_ref()
        }
    }

    pub fn zeroed<T: Zeroable>(&self, count: usize) -> &'static [T] {
        let place = self.reserve::<T>(size_of::<T>() * count);
        // SAFETY: the place is aligned, large enough and never freed, and zeros are valid values.
        unsafe { NonNull::slice_from_raw_parts(place, count).as_ref() }
    }

    pub fn text(&self, text: &str) -> &'static str {
        str::from_utf8(self.copy(text.as_bytes())).unwrap_or_default()
    }
}

fn new_chunk(size: usize) -> usize {
    let layout = Layout::from_size_align(size, CHUNK_ALIGN).expect("sizes are bounded by row counts");
    // SAFETY: callers ask for a quarter of a chunk at least, so the size is not zero.
    let chunk = unsafe { alloc_zeroed(layout) };
    if chunk.is_null() {
        handle_alloc_error(layout);
    }
    chunk.expose_provenance()
}
