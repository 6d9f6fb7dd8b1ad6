//! Memory for records that are freed all at once, or never.

use std::alloc::{Layout, alloc_zeroed, dealloc, handle_alloc_error};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::chunks::{self, PAGE_SIZE};

const CHUNK_ALIGN: usize = 16;

/// How long an arena lasts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tenure {
    Process,
    /// As long as its type system. It is large.
    System,
    Collectible,
}

pub(crate) struct Arena {
    tenure: Tenure,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The unused part of the newest chunk.
    free: Range<usize>,
    chunks: Vec<Range<usize>>,
    /// Each holds one value, and comes from the allocator.
    large: Vec<Range<usize>>,
    /// Values that own memory elsewhere, each with the function that drops it.
    owners: Vec<(usize, unsafe fn(usize))>,
}

/// # Safety
/// All-zero bytes must be a valid value of the type.
pub(crate) unsafe trait Zeroable: Sync + 'static {}

// SAFETY: zero is a number.
unsafe impl Zeroable for AtomicUsize {}
// SAFETY: zero is the null pointer.
unsafe impl<T: 'static> Zeroable for AtomicPtr<T> {}

impl Arena {
    pub fn new(tenure: Tenure) -> Self {
        Self { tenure, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The address of zeroed memory that nothing else refers to. Its provenance is exposed.
    pub fn reserve(&self, layout: Layout) -> usize {
        assert!(layout.align() <= CHUNK_ALIGN);
        let mut state = self.state();
        let mut start = state.free.start.next_multiple_of(layout.align());
        if start + layout.size() >= state.free.end {
            let class = state.chunks.len().min(chunks::SIZES - 1);
            let is_large = self.tenure != Tenure::Collectible;
            if layout.size() > if is_large { chunks::LARGEST } else { chunks::SMALLEST << class } / 2 {
                let chunk = new_chunk(layout.size());
                state.large.push(chunk.clone());
                return chunk.start;
            }
            let chunk = if is_large { chunks::largest() } else { chunks::take(class) };
            start = chunk.start;
            state.chunks.push(chunk.clone());
            state.free = chunk;
        }
        state.free.start = start + layout.size();
        start
    }

    pub fn chunks(&self) -> Vec<Range<usize>> {
        let state = self.state();
        [&state.chunks[..], &state.large].concat()
    }

    fn place<T>(&self, size: usize) -> NonNull<T> {
        let layout = Layout::from_size_align(size, align_of::<T>()).expect("sizes are bounded by row counts");
        NonNull::new(ptr::with_exposed_provenance_mut(self.reserve(layout))).expect("a chunk is not at zero")
    }

    pub fn alloc<T: Sync>(&self, value: T) -> &'static T {
        self.alloc_with_tail(value, 0)
    }

    /// The value is directly followed by `words` zero words.
    #[inline]
    pub fn alloc_with_tail<T: Sync>(&self, value: T, words: usize) -> &'static T {
        let place = self.place::<T>(size_of::<T>() + words * size_of::<usize>());
        if std::mem::needs_drop::<T>() && self.tenure != Tenure::Process {
            self.state().owners.push((place.as_ptr().expose_provenance(), drop_at::<T>));
        }
        // SAFETY: the place is aligned, large enough, ours alone and lasts as long as the arena.
        unsafe {
            place.write(value);
            place.as_ref()
        }
    }

    pub fn copy<T: Copy + Sync>(&self, values: &[T]) -> &'static [T] {
        if values.is_empty() {
            return &[];
        }
        let place = self.place::<T>(size_of_val(values));
        // SAFETY: the place is aligned, large enough, ours alone and lasts as long as the arena.
        unsafe {
            ptr::copy_nonoverlapping(values.as_ptr(), place.as_ptr(), values.len());
            NonNull::slice_from_raw_parts(place, values.len()).as_ref()
        }
    }

    pub fn zeroed<T: Zeroable>(&self, count: usize) -> &'static [T] {
        let place = self.place::<T>(size_of::<T>() * count);
        // SAFETY: the place is aligned, large enough and lasts as long as the arena, and zeros are valid values.
        unsafe { NonNull::slice_from_raw_parts(place, count).as_ref() }
    }

    /// Gives back the whole pages of values that may as well be zero from now on.
    pub fn release(values: &'static [AtomicUsize]) {
        let Range { start, end } = values.as_ptr_range();
        let (start, end) = (start.expose_provenance().next_multiple_of(PAGE_SIZE), end.addr() / PAGE_SIZE * PAGE_SIZE);
        if start + 4 * PAGE_SIZE < end {
            // SAFETY: the pages are private memory that holds only atomic words.
            unsafe { libc::madvise(ptr::with_exposed_provenance_mut(start), end - start, libc::MADV_DONTNEED) };
        }
    }

    /// A copy that is aligned for any value that the bytes may hold.
    pub fn aligned_bytes(&self, bytes: &[u8]) -> &'static [u8] {
        let place = self.place::<u128>(bytes.len()).cast::<u8>();
        // SAFETY: the place is large enough, ours alone and lasts as long as the arena.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), place.as_ptr(), bytes.len());
            NonNull::slice_from_raw_parts(place, bytes.len()).as_ref()
        }
    }

    pub fn text(&self, text: &str) -> &'static str {
        str::from_utf8(self.copy(text.as_bytes())).unwrap_or_default()
    }
}

/// A lasting copy of bytes that mostly grow at their end. Each copy that it hands out stays as it was.
#[derive(Default)]
pub(crate) struct GrowingCopy {
    start: usize,
    length: usize,
    capacity: usize,
}

impl GrowingCopy {
    /// Tells it that a byte has changed, which it may have handed out.
    pub fn invalidate(&mut self, offset: usize) {
        if offset < self.length {
            *self = Self::default();
        }
    }

    /// `bytes` are those of the last call and perhaps more.
    pub fn update(&mut self, arena: &Arena, bytes: &[u8]) -> &'static [u8] {
        if bytes.is_empty() {
            return &[];
        }
        if bytes.len() > self.capacity {
            let capacity = bytes.len() * if self.capacity == 0 { 1 } else { 2 };
            *self = Self { start: arena.place::<u8>(capacity).as_ptr().expose_provenance(), length: 0, capacity };
        }
        let (start, added) = (ptr::with_exposed_provenance_mut::<u8>(self.start), &bytes[self.length..]);
        // SAFETY: the reservation has room, and only its part that was never handed out is written.
        unsafe {
            ptr::copy_nonoverlapping(added.as_ptr(), start.add(self.length), added.len());
            self.length = bytes.len();
            std::slice::from_raw_parts(start, self.length)
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: each value was written there by `alloc`, and whoever drops the arena vouches that it is unused.
        state.owners.iter().for_each(|&(address, drop)| unsafe { drop(address) });
        // SAFETY: the chunks were taken for this arena.
        state.chunks.iter().for_each(|chunk| unsafe { chunks::give_back(chunk) });
        for chunk in &state.large {
            // SAFETY: `new_chunk` allocated it with this layout.
            unsafe { dealloc(ptr::with_exposed_provenance_mut(chunk.start), chunk_layout(chunk.len())) };
        }
    }
}

/// # Safety
/// A `T` lies at `address`, and is not used again.
unsafe fn drop_at<T>(address: usize) {
    // SAFETY: the caller's promise.
    unsafe { ptr::with_exposed_provenance_mut::<T>(address).drop_in_place() }
}

fn chunk_layout(size: usize) -> Layout {
    Layout::from_size_align(size, CHUNK_ALIGN).expect("a size that was valid in another layout")
}

fn new_chunk(size: usize) -> Range<usize> {
    // SAFETY: a chunk is larger than half the smallest, so the size is not zero.
    let chunk = unsafe { alloc_zeroed(chunk_layout(size)) };
    if chunk.is_null() {
        handle_alloc_error(chunk_layout(size));
    }
    chunk.expose_provenance()..chunk.addr() + size
}
