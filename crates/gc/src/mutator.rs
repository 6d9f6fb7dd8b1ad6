//! What the heap keeps for each thread, beyond the words that generated code uses.

use std::collections::VecDeque;
use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use cilica_abi::object::MAX_INLINE_ALLOCATION;
use cilica_abi::thread::{HeapContext, LOGGED_OLD_VALUE};

use crate::allocate::Refusal;
use crate::heap::{Heap, State, lock};
use crate::layout::WORD;
use crate::young::{BUFFER_SIZE, Buffer};

const LOG_BUFFER_ENTRIES: usize = 512;
/// A logged slot costs a collection about as much as this many allocated bytes do.
const LOG_ENTRY_WEIGHT: usize = 16;
const MOST_SPARES: usize = 15;

/// The buffers that a thread will allocate in next.
#[derive(Default)]
struct Spares {
    buffers: VecDeque<Buffer>,
    /// Their bytes, and those left at the ends of the buffers before.
    unused_bytes: usize,
    /// How often the thread has gone to the heap for a buffer since the last collection.
    refills: usize,
}

pub(crate) struct Mutator {
    context: NonNull<HeapContext>,
    /// The true end of the allocation buffer: under stress, the context's limit is kept at its cursor.
    pub buffer_end: AtomicUsize,
    /// What the thread has allocated, with the unused part of its buffer.
    pub handed_out_bytes: AtomicU64,
    pub refusal: Mutex<Option<Refusal>>,
    /// The large object that the thread is zeroing, or null.
    pub unfinished: AtomicUsize,
    spares: Mutex<Spares>,
    log: Box<[MaybeUninit<AtomicUsize>]>,
}

// SAFETY: the context is made of atomics, and stays where it is until the thread is detached.
unsafe impl Send for Mutator {}
// SAFETY: as above.
unsafe impl Sync for Mutator {}

impl Mutator {
    pub fn of(context: &HeapContext) -> &Self {
        let mutator = context.mutator.load(Relaxed) as *const Self;
        // SAFETY: the word is set by `attach` and cleared by `detach`, and the heap keeps the value in between.
        unsafe { mutator.as_ref() }.expect("the thread is attached to the heap")
    }

    pub fn context(&self) -> &HeapContext {
        // SAFETY: promised by the caller of `attach`.
        unsafe { self.context.as_ref() }
    }

    /// What is left of the allocation buffer.
    pub fn room(&self) -> usize {
        self.buffer_end.load(Relaxed) - self.context().cursor.load(Relaxed)
    }

    /// The bytes that have been counted as handed out, and hold no object.
    pub fn unused_bytes(&self) -> usize {
        let spares = lock(&self.spares);
        spares.unused_bytes + self.room()
    }

    /// Gives up the spare buffers and the rest of the current one, and allocates in `buffer` from now on.
    pub fn replace_buffer(&self, state: &mut State, buffer: Range<usize>) {
        let mut spares = lock(&self.spares);
        let unused = mem::take(&mut spares.unused_bytes) + self.room();
        spares.buffers.clear();
        spares.refills = if buffer.is_empty() { 0 } else { spares.refills + 1 };
        state.eden_bytes = state.eden_bytes + buffer.len() - unused;
        self.count(state, buffer.len() as i64 - unused as i64);
        self.context().cursor.store(buffer.start, Relaxed);
        self.context().limit.store(if state.stress.is_some() { buffer.start } else { buffer.end }, Relaxed);
        self.buffer_end.store(buffer.end, Relaxed);
    }

    /// A thread that keeps coming back while others allocate too gets several buffers for one taking of the lock.
    pub fn take_spare_buffers(&self, state: &mut State) {
        if state.allocating_threads < 2 || state.stress.is_some() || state.handed_out_bytes < state.postponed_until {
            return;
        }
        let mut spares = lock(&self.spares);
        let share = state.policy.nursery_size.saturating_sub(state.eden_bytes) / (4 * state.allocating_threads);
        for _ in 0..(share / BUFFER_SIZE).min(spares.refills - 1).min(MOST_SPARES) {
            let Some(buffer) = state.young.take(MAX_INLINE_ALLOCATION as usize, BUFFER_SIZE) else { break };
            buffer.zero_start();
            spares.unused_bytes += buffer.range.len();
            state.eden_bytes += buffer.range.len();
            self.count(state, buffer.range.len() as i64);
            spares.buffers.push_back(buffer);
        }
    }

    /// Moves on to a spare buffer, which needs no lock but the thread's own. Returns `size` zeroed bytes of it.
    pub fn allocate_in_spare_buffer(&self, size: usize) -> Option<usize> {
        let mut spares = lock(&self.spares);
        let buffer = spares.buffers.pop_front_if(|_| size <= MAX_INLINE_ALLOCATION as usize)?;
        let range = buffer.range.clone();
        spares.unused_bytes = spares.unused_bytes + self.room() - range.len();
        self.context().cursor.store(range.start + size, Relaxed);
        self.context().limit.store(range.end, Relaxed);
        self.buffer_end.store(range.end, Relaxed);
        drop(spares);
        buffer.zero();
        Some(range.start)
    }

    pub fn count(&self, state: &mut State, bytes: i64) {
        state.handed_out_bytes = state.handed_out_bytes.wrapping_add_signed(bytes);
        self.handed_out_bytes.store(self.handed_out_bytes.load(Relaxed).wrapping_add_signed(bytes), Relaxed);
    }

    /// Moves the thread's logged slots to the heap's log.
    pub fn drain_log(&self, state: &mut State) {
        let start = self.log.as_ptr() as usize;
        let entries = (self.context().log_cursor.load(Relaxed) - start) / WORD;
        for entry in &self.log[..entries] {
            // SAFETY: the barrier has written every entry below the cursor.
            let entry = unsafe { entry.assume_init_ref() }.load(Relaxed);
            if entry & LOGGED_OLD_VALUE == 0 {
                state.log.push(entry);
                state.logged_bytes += LOG_ENTRY_WEIGHT;
            } else {
                state.cycle.stores.push(entry);
            }
        }
        self.context().log_cursor.store(start, Relaxed);
    }
}

impl Heap {
    /// Lets a thread allocate and store references.
    ///
    /// # Safety
    /// `context` stays where it is until it is detached or the heap is dropped, and is not used after
    /// that. Only one thread at a time passes it to the heap, and never during a collection.
    pub unsafe fn attach(&self, context: &HeapContext) {
        let mutator = Arc::new(Mutator {
            context: NonNull::from(context),
            buffer_end: AtomicUsize::new(0),
            handed_out_bytes: AtomicU64::new(0),
            refusal: Mutex::new(None),
            unfinished: AtomicUsize::new(0),
            spares: Mutex::default(),
            log: Box::new_uninit_slice(LOG_BUFFER_ENTRIES),
        });
        let mut state = self.state();
        let log = mutator.log.as_ptr_range();
        for (word, value) in [
            (&context.cursor, 0),
            (&context.limit, 0),
            (&context.young_start, self.layout.start),
            (&context.young_size, self.layout.young_size),
            (&context.watched_size, self.watched_size(&state)),
            (&context.heap_start, self.layout.start),
            (&context.heap_size, self.layout.size),
            (&context.log_bits, self.layout.log_bits.bits),
            (&context.log_cursor, log.start as usize),
            (&context.log_limit, log.end as usize),
            (&context.mutator, Arc::as_ptr(&mutator) as usize),
        ] {
            word.store(value, Relaxed);
        }
        state.mutators.push(mutator);
    }

    /// May be called during a collection, which it then waits for.
    pub fn detach(&self, context: &HeapContext) {
        let mut state = self.state();
        let Some(index) = state.mutators.iter().position(|mutator| ptr::eq(mutator.context(), context)) else { return };
        let mutator = state.mutators.swap_remove(index);
        mutator.replace_buffer(&mut state, 0..0);
        mutator.drain_log(&mut state);
        context.mutator.store(0, Relaxed);
    }

    /// The bytes that this thread has allocated.
    pub fn allocated_bytes(&self, context: &HeapContext) -> u64 {
        let mutator = Mutator::of(context);
        mutator.handed_out_bytes.load(Relaxed) - mutator.unused_bytes() as u64
    }
}
