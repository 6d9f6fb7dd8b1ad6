//! Tracing: finds what is alive, copying young objects and the objects of evacuated blocks as it goes.
//!
//! The work list holds slots, and is a stack, so that an object's copy lands near its parent's.

use std::ops::Range;

use cilica_abi::method_table::flags;

use crate::blocks::{MAX_SMALL_SIZE, bump};
use crate::header::{FORWARDED, PINNED};
use crate::layout::Layout;
use crate::object::{Object, Slot};
use crate::old::Old;
use crate::os::prefetch;
use crate::young::{BUFFER_SIZE, Survivors};

/// Arrays are scanned this many elements at a time, which keeps the work list short.
pub(crate) const ARRAY_STEP: usize = 128;

/// What the tables of handles and finalizers ask of a collection.
pub(crate) trait Liveness {
    /// Otherwise every old object counts as alive.
    const JUDGES_OLD: bool;

    fn layout(&self) -> &Layout;

    /// Where `object` is now, if it has been found alive.
    fn survivor(&self, object: Object) -> Option<Object>;

    /// Keeps `object` alive, and returns where it is now. What it refers to waits for [`Self::drain`].
    fn keep(&mut self, object: Object) -> Object;

    /// Keeps alive what a slot refers to, and all that is reachable from it.
    fn trace(&mut self, slot: Slot);

    fn drain(&mut self);
}

/// Kept between collections for their capacity.
#[derive(Default)]
pub(crate) struct WorkLists {
    /// Each with the object that it refers to.
    slots: Vec<(Slot, Object)>,
    /// Arrays, each with its first element that has not been scanned.
    arrays: Vec<(Object, usize)>,
}

/// With `FULL`, it marks the old generation too; otherwise every old object counts as alive.
pub(crate) struct Tracer<'heap, const FULL: bool> {
    layout: Layout,
    /// During a concurrent cycle, gets each slot that holds an old reference.
    pub stores: Option<&'heap mut Vec<usize>>,
    old: &'heap mut Old,
    log: &'heap mut Vec<usize>,
    work: WorkLists,
    eden_end: usize,
    survivors: Survivors,
    /// The unused part of the last piece of `survivors`.
    survivor_room: Range<usize>,
    /// The bytes of young objects copied.
    pub copied_bytes: usize,
    /// Of those, the bytes that had survived a collection before.
    pub aged_bytes: usize,
}

impl<'heap, const FULL: bool> Tracer<'heap, FULL> {
    pub fn new(
        layout: Layout,
        old: &'heap mut Old,
        log: &'heap mut Vec<usize>,
        work: WorkLists,
        eden_end: usize,
        survivors: Survivors,
    ) -> Self {
        let survivor_room = survivors.room.start..survivors.room.start;
        Self {
            layout,
            stores: None,
            old,
            log,
            work,
            eden_end,
            survivors,
            survivor_room,
            copied_bytes: 0,
            aged_bytes: 0,
        }
    }

    pub fn finish(mut self) -> (WorkLists, Survivors) {
        self.close_survivor_piece();
        (self.work, self.survivors)
    }

    /// Whether this collection decides the fate of what `value` points at.
    #[inline(always)]
    fn is_condemned(&self, value: usize) -> bool {
        if FULL { self.layout.contains(value) } else { self.layout.is_young(value) }
    }

    /// Keeps `object` alive and in place. All pinning comes before anything else, and each object once.
    pub fn pin(&mut self, object: Object) {
        if self.layout.is_young(object.reference()) {
            object.header_word().set(object.header_word().get() | PINNED);
            self.scan(object, object);
        } else if FULL {
            self.mark(object);
        }
    }

    /// Old objects are rarely in the cache, so each slot waits in a short queue while its object is fetched.
    fn update_with_lookahead(&mut self) {
        const LOOKAHEAD: usize = 16;
        let Some(first) = self.work.slots.pop() else { return };
        let mut queue = [first; LOOKAHEAD];
        let (mut head, mut tail) = (0, 1);
        while head != tail {
            let (slot, object) = queue[head % LOOKAHEAD];
            self.update(slot, object);
            head += 1;
            while tail - head < LOOKAHEAD
                && let Some(next) = self.work.slots.pop()
            {
                prefetch(next.1.reference());
                queue[tail % LOOKAHEAD] = next;
                tail += 1;
            }
        }
    }

    #[inline(always)]
    fn push(&mut self, slot: Slot, value: usize) {
        if self.is_condemned(value) {
            if !FULL {
                prefetch(value);
            }
            // SAFETY: a reference slot that points into the heap points at an object.
            self.work.slots.push((slot, unsafe { Object::at(value) }));
        } else if !FULL
            && let Some(stores) = &mut self.stores
            && self.layout.contains(value)
        {
            stores.push(slot.address());
        }
    }

    #[inline(always)]
    fn update(&mut self, slot: Slot, object: Object) {
        let moved = self.visit(object);
        if !FULL || moved != object {
            slot.set(moved.reference());
        }
        let address = slot.address();
        if self.layout.is_young(moved.reference()) && self.layout.is_old(address) && !self.layout.log_bits.get(address)
        {
            self.layout.log_bits.set(address);
            self.log.push(address);
        }
    }

    #[inline(always)]
    fn visit(&mut self, object: Object) -> Object {
        if !FULL || self.layout.is_young(object.reference()) {
            self.visit_young(object)
        } else {
            self.visit_old(object)
        }
    }

    #[inline(always)]
    fn visit_young(&mut self, object: Object) -> Object {
        let header = object.header_word().get();
        if let Some(copy) = forwarding(header) {
            return copy;
        }
        let is_new = object.reference() < self.eden_end;
        if header & PINNED != 0 || !is_new && self.survivors.room.contains(&object.reference()) {
            return object;
        }
        let size = object.size();
        self.copied_bytes += size;
        self.aged_bytes += if is_new { 0 } else { size };
        match if is_new { self.allocate_survivor(size) } else { None } {
            Some(start) => self.relocate(object, start, size),
            None => self.promote(object, size),
        }
    }

    #[inline(always)]
    fn visit_old(&mut self, object: Object) -> Object {
        if self.layout.object_bits.get(object.reference()) {
            return object;
        }
        if self.old.blocks.is_evacuating(object) {
            return forwarding(object.header_word().get()).unwrap_or_else(|| self.promote(object, object.size()));
        }
        if self.old.large.is_to_be_packed
            && let Some(copy) = self.pack_large(object)
        {
            return copy;
        }
        self.mark(object);
        object
    }

    #[cold]
    fn pack_large(&mut self, object: Object) -> Option<Object> {
        forwarding(object.header_word().get())
            .or_else(|| self.old.allocate_packed(object).map(|start| self.relocate(object, start, object.size())))
    }

    #[inline(always)]
    fn mark(&mut self, object: Object) {
        self.layout.object_bits.set(object.reference());
        self.mark_lines(object, object.size());
        self.scan(object, object);
    }

    #[inline(always)]
    fn mark_lines(&self, object: Object, size: usize) {
        if size <= MAX_SMALL_SIZE {
            self.layout.mark_lines(object.start(), size);
        }
    }

    #[inline(always)]
    fn promote(&mut self, object: Object, size: usize) -> Object {
        let start = self.old.allocate_copy(size);
        let copy = self.relocate(object, start, size);
        if FULL {
            self.mark_lines(copy, size);
        }
        copy
    }

    #[inline(always)]
    fn relocate(&mut self, object: Object, start: usize, size: usize) -> Object {
        // SAFETY: the callers have just allocated `size` bytes at `start`.
        let copy = unsafe { object.copy_to(start, size) };
        object.header_word().set(copy.reference() | FORWARDED);
        self.scan(object, copy);
        copy
    }

    #[inline(always)]
    fn allocate_survivor(&mut self, size: usize) -> Option<usize> {
        bump(&mut self.survivor_room, size).or_else(|| {
            let fits = self.survivor_room.start + size.max(MAX_SMALL_SIZE) <= self.survivors.room.end;
            fits.then(|| self.open_survivor_piece(size))
        })
    }

    #[inline(never)]
    fn open_survivor_piece(&mut self, size: usize) -> usize {
        self.close_survivor_piece();
        let start = self.survivor_room.start;
        self.survivor_room = start + size..self.survivors.room.end.min(start + size.max(BUFFER_SIZE));
        start
    }

    fn close_survivor_piece(&mut self) {
        let piece = self.survivors.used().end..self.survivor_room.start;
        if !piece.is_empty() {
            self.survivors.pieces.push(piece);
        }
    }

    /// `copy` is where `object` is from now on, which may be where it was.
    #[inline(always)]
    fn scan(&mut self, object: Object, copy: Object) {
        // Keepers are old, so only a collection of the old generation can find one dead.
        if (FULL || self.stores.is_some())
            && let Some(keeper) = object.keeper_slot()
        {
            self.push(keeper, keeper.get());
        }
        if !object.has_flag(flags::CONTAINS_REFERENCES) {
            return;
        }
        if object.has_flag(flags::HAS_COMPONENT_SIZE) {
            self.scan_elements(copy, 0);
        } else {
            object.visit_fields_of_copy(copy, |slot, value| self.push(slot, value));
        }
    }

    fn scan_elements(&mut self, array: Object, first: usize) {
        let end = (array.length() as usize).min(first + ARRAY_STEP);
        if end < array.length() as usize {
            self.work.arrays.push((array, end));
        }
        array.visit_elements(first..end, |slot| self.push(slot, slot.get()));
    }
}

impl<const FULL: bool> Liveness for Tracer<'_, FULL> {
    const JUDGES_OLD: bool = FULL;

    fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    fn trace(&mut self, slot: Slot) {
        self.push(slot, slot.get());
        self.drain();
    }

    fn keep(&mut self, object: Object) -> Object {
        if self.is_condemned(object.reference()) { self.visit(object) } else { object }
    }

    fn survivor(&self, object: Object) -> Option<Object> {
        let reference = object.reference();
        if !self.is_condemned(reference) {
            return Some(object);
        }
        let header = object.header_word().get();
        let stays = match self.layout.is_young(reference) {
            true => header & PINNED != 0 || self.survivors.room.contains(&reference),
            false => self.layout.object_bits.get(reference),
        };
        forwarding(header).or(stays.then_some(object))
    }

    fn drain(&mut self) {
        loop {
            if FULL {
                self.update_with_lookahead();
            }
            while let Some((slot, object)) = self.work.slots.pop() {
                self.update(slot, object);
            }
            let Some((array, first)) = self.work.arrays.pop() else { return };
            self.scan_elements(array, first);
        }
    }
}

#[inline(always)]
pub(crate) fn forwarding(header: usize) -> Option<Object> {
    // SAFETY: the header of a copied object holds the reference to its copy.
    (header & FORWARDED != 0).then(|| unsafe { Object::at(header & !FORWARDED) })
}
