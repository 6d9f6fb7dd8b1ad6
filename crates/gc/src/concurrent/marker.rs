//! Marks old objects while the program runs. It moves nothing, and never looks at a young object.

use std::mem;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use cilica_abi::method_table::flags;

use super::evacuation::Batches;
use super::pool::Pool;
use crate::barrier::{TAGS, UNTYPED};
use crate::blocks::MAX_SMALL_SIZE;
use crate::layout::{Layout, WORD};
use crate::object::{Object, Slot};
use crate::os::prefetch;
use crate::trace::{ARRAY_STEP, Liveness};

/// A marker looks at the clock and at the other threads after this many objects.
const STRIDE: usize = 256;

/// An object to mark, or the first unscanned element of a marked array.
#[derive(Clone, Copy)]
pub(crate) struct Grey(Object, usize);

/// What the markers share. None of it needs the heap's lock.
#[derive(Default)]
pub(crate) struct Marking {
    pub pool: Pool<Vec<Grey>>,
    pub batches: Batches,
    /// Changes only in a pause.
    pub is_open: AtomicBool,
    /// Whether every store into a handle is listed for the next pause. Changes only in a pause.
    pub watches_handles: AtomicBool,
    pub is_surveyed: AtomicBool,
    /// Of the objects in blocks.
    pub marked_bytes: AtomicUsize,
}

pub(crate) struct Marker<'heap> {
    shared: &'heap Marking,
    layout: Layout,
    deadline: Option<Instant>,
    stack: Vec<Grey>,
    /// Slots that point into blocks due for evacuation, each with the blocks' batch.
    slots: Vec<(u8, usize)>,
    has_batches: bool,
    /// Whether it is active in the pool. Otherwise it keeps all its work, so that it knows when all is done.
    shares: bool,
    marked_bytes: usize,
    until_check: usize,
    is_interrupted: bool,
}

impl<'heap> Marker<'heap> {
    pub fn new(shared: &'heap Marking, layout: Layout, deadline: Option<Instant>) -> Self {
        let (stack, slots, has_batches) = (Vec::new(), Vec::new(), shared.batches.has_any());
        Self {
            shared,
            layout,
            deadline,
            stack,
            slots,
            has_batches,
            shares: false,
            marked_bytes: 0,
            until_check: STRIDE,
            is_interrupted: false,
        }
    }

    /// Works on the pool until nothing is left, or until the deadline.
    pub fn work(shared: &Marking, layout: Layout, deadline: Option<Instant>) {
        while let Some(stack) = shared.pool.take(deadline) {
            let mut marker = Marker { stack, shares: true, ..Marker::new(shared, layout, deadline) };
            marker.drain();
            shared.pool.hand_back(marker.report());
        }
    }

    /// Leaves the rest of the work to the pool.
    pub fn finish(self) {
        let pool = &self.shared.pool;
        self.report().into_iter().for_each(|rest| pool.give(rest));
    }

    fn report(mut self) -> Option<Vec<Grey>> {
        self.shared.batches.record(&mut self.slots);
        self.shared.marked_bytes.fetch_add(self.marked_bytes, Relaxed);
        Some(self.stack).filter(|rest| !rest.is_empty())
    }

    pub fn is_done(&self) -> bool {
        self.stack.is_empty()
    }

    /// Takes note of slots that have come to hold old references since a marker may have passed them.
    pub fn note_stores(&mut self, entries: &[usize]) {
        let is_open = self.shared.is_open.load(Relaxed);
        for &entry in entries {
            // SAFETY: nothing old is freed while stores are watched, and other slots last as long as their pause.
            let value = unsafe { Slot::at(entry & !TAGS) }.load();
            // An untyped word that happens to be an object's address only keeps that object a cycle longer.
            let is_object = || entry & UNTYPED == 0 || value.is_multiple_of(WORD) && self.layout.object_bits.get(value);
            if !self.layout.is_old(value) || !is_object() {
                continue;
            }
            if self.layout.is_old(entry) {
                self.record(entry, value);
            }
            if is_open {
                self.shade(value);
            }
        }
    }

    /// `value` is null or an object. One that is marked adds no work, however often it is seen.
    #[inline(always)]
    pub fn shade(&mut self, value: usize) {
        if self.layout.is_old(value) && !self.layout.mark_bits.get(value) {
            self.push(value);
        }
    }

    #[inline(always)]
    fn push(&mut self, object: usize) {
        // SAFETY: the callers pass an old object.
        self.stack.push(Grey(unsafe { Object::at(object) }, 0));
    }

    #[inline(always)]
    fn record(&mut self, entry: usize, value: usize) {
        if self.has_batches {
            let batch = self.layout.block_marks(value).batch.load(Relaxed);
            if batch != 0 {
                self.slots.push((batch, entry));
            }
        }
    }

    #[inline(always)]
    fn follow(&mut self, slot: Slot) {
        let value = slot.load();
        if self.layout.is_old(value) {
            self.record(slot.address(), value);
            self.push(value);
        }
    }

    #[inline(always)]
    fn blacken(&mut self, Grey(object, first): Grey) {
        if first == 0 {
            if !self.layout.mark_bits.claim(object.reference()) {
                return;
            }
            let size = object.size();
            if size <= MAX_SMALL_SIZE {
                self.marked_bytes += size;
                self.layout.mark_lines(object.start(), size);
            }
            if let Some(keeper) = object.keeper_slot() {
                self.shade(keeper.load());
            }
        }
        if !object.has_flag(flags::CONTAINS_REFERENCES) {
            return;
        }
        if !object.has_flag(flags::HAS_COMPONENT_SIZE) {
            return object.visit_fields(|slot| self.follow(slot));
        }
        let end = (object.length() as usize).min(first + ARRAY_STEP);
        if end < object.length() as usize {
            self.stack.push(Grey(object, end));
        }
        object.visit_elements(first..end, |slot| self.follow(slot));
    }

    #[inline(never)]
    fn check(&mut self) {
        self.until_check = STRIDE;
        let pool = &self.shared.pool;
        self.is_interrupted = pool.is_cancelled() || self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        if self.slots.len() > STRIDE {
            self.shared.batches.record(&mut self.slots);
        }
        // The oldest entries stand for the most work.
        if self.shares && pool.is_hungry() && self.stack.len() >= 2 {
            let newer = self.stack.split_off(self.stack.len() / 2);
            pool.give(mem::replace(&mut self.stack, newer));
        }
    }
}

impl Liveness for Marker<'_> {
    const JUDGES_OLD: bool = true;

    fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Young objects have just been through a nursery collection.
    fn survivor(&self, object: Object) -> Option<Object> {
        Some(object)
            .filter(|object| !self.layout.is_old(object.reference()) || self.layout.mark_bits.get(object.reference()))
    }

    fn keep(&mut self, object: Object) -> Object {
        self.shade(object.reference());
        object
    }

    fn trace(&mut self, slot: Slot) {
        self.shade(slot.get());
        self.drain();
    }

    /// Stops early at the deadline. Each object waits in a short queue while it and its mark are fetched.
    fn drain(&mut self) {
        const LOOKAHEAD: usize = 16;
        let Some(&first) = self.stack.last() else { return };
        let mut queue = [first; LOOKAHEAD];
        let (mut head, mut tail) = (0, 0);
        loop {
            while tail - head < LOOKAHEAD
                && !self.is_interrupted
                && let Some(next) = self.stack.pop()
            {
                prefetch(next.0.reference());
                self.layout.mark_bits.prefetch(next.0.reference());
                queue[tail % LOOKAHEAD] = next;
                tail += 1;
            }
            if head == tail {
                return;
            }
            self.blacken(queue[head % LOOKAHEAD]);
            head += 1;
            self.until_check -= 1;
            if self.until_check == 0 {
                self.check();
            }
        }
    }
}
