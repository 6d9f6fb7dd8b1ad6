//! Tracing: finds what is alive, copying young objects and the objects of evacuated blocks as it goes.
//!
//! The work list holds slots, and is a stack, so that an object's copy lands near its parent's.

use std::mem;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use cilica_abi::method_table::flags;

use crate::blocks::{BLOCK_SIZE, Holes, MAX_SMALL_SIZE, Mobility, bump};
use crate::destination::{Access, Findings};
use crate::header::{FORWARDED, PINNED};
use crate::layout::Layout;
use crate::object::{HEADER, Object, Slot};
use crate::os::prefetch;
use crate::parallel::{claim, publish};

/// Arrays are scanned this many elements at a time, which keeps the work list short.
pub(crate) const ARRAY_STEP: usize = 128;

const UNCOUNTED_BLOCKS: usize = 256;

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
    /// Arrays, each with the elements that have not been scanned.
    arrays: Vec<(Object, Range<usize>)>,
}

impl WorkLists {
    /// Takes out about half of the work: the oldest slots, which stand for the most, and the far ends of arrays.
    pub fn split(&mut self) -> Self {
        let halve = |(array, rest): &mut (Object, Range<usize>)| {
            let middle = rest.start + rest.len() / 2;
            (*array, middle..mem::replace(&mut rest.end, middle))
        };
        let arrays = self.arrays.iter_mut().rev().take(16).map(halve).collect();
        Self { slots: self.slots.drain(..self.slots.len() / 2).collect(), arrays }
    }
}

/// One thread's part in a collection. With `FULL`, it marks the old generation too; otherwise every old object counts
/// as alive.
pub(crate) struct Tracer<const FULL: bool, A> {
    layout: Layout,
    destination: A,
    pub work: WorkLists,
    findings: Findings,
    watches_stores: bool,
    moves_large: bool,
    eden_end: usize,
    survivor_area: Range<usize>,
    /// The start of this tracer's piece of that area, and the piece's unused part.
    piece_start: usize,
    survivor_room: Range<usize>,
    /// What was left of the area when this tracer last asked.
    unclaimed_bytes: usize,
    holes: Holes,
    /// The bytes copied into the holes.
    small_bytes: usize,
    /// For some blocks lately marked in, an address in each and the bytes that its count has yet to get.
    uncounted: Vec<(usize, usize)>,
}

impl<const FULL: bool, A: Access> Tracer<FULL, A> {
    pub fn new(mut destination: A, work: WorkLists) -> Self {
        let (layout, eden_end, watches_stores, survivor_area) =
            destination.with(|it| (it.layout, it.eden_end, it.watches_stores, it.survivors.room.clone()));
        let (holes, moves_large) = destination.with(|it| (it.old.blocks.lend_holes(), it.old.large.is_to_be_packed));
        Self {
            layout,
            destination,
            work,
            findings: Findings::default(),
            watches_stores,
            moves_large,
            eden_end,
            unclaimed_bytes: survivor_area.len(),
            survivor_area,
            piece_start: 0,
            survivor_room: 0..0,
            holes,
            small_bytes: 0,
            uncounted: if FULL && A::IS_SHARED { vec![(0, 0); UNCOUNTED_BLOCKS] } else { Vec::new() },
        }
    }

    /// Returns the work that is left.
    pub fn finish(mut self) -> WorkLists {
        self.uncounted.iter().for_each(|&entry| count_marked_bytes(&self.layout, entry));
        self.destination.with(|destination| {
            destination.close_survivor_piece(self.piece_start, self.survivor_room);
            destination.findings.add(self.findings);
            destination.old.blocks.return_holes(self.holes);
            destination.old.small_bytes += self.small_bytes;
        });
        self.work
    }

    pub fn has_work_to_share(&self, roots: &[Slot]) -> bool {
        !self.moves_large && (roots.len() >= 2 || self.work.slots.len() >= 2 || !self.work.arrays.is_empty())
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

    /// Does about `fuel` slots of the work, taking from `roots` whenever it runs out. Returns whether all is done.
    #[inline(never)]
    pub fn advance(&mut self, roots: &mut &[Slot], mut fuel: usize) -> bool {
        /// Logged slots are scattered over the old generation, so each would miss the cache, and so would its object.
        const LOOKAHEAD: usize = 8;
        loop {
            if FULL {
                self.update_with_lookahead(&mut fuel);
            }
            while !FULL
                && fuel != 0
                && let Some((slot, object)) = self.work.slots.pop()
            {
                fuel -= 1;
                self.update(slot, object);
            }
            if fuel == 0 {
                return false;
            }
            fuel -= 1;
            if let Some((array, rest)) = self.work.arrays.pop() {
                self.scan_elements(array, rest);
                continue;
            }
            if let Some(far) = roots.get(2 * LOOKAHEAD) {
                prefetch(roots[LOOKAHEAD].load());
                prefetch(far.address());
            }
            let Some(&slot) = roots.split_off_first() else { return true };
            self.push(slot, slot.load());
        }
    }

    /// Old objects are rarely in the cache, so each slot waits in a short queue while its object is fetched.
    #[inline(always)]
    fn update_with_lookahead(&mut self, fuel: &mut usize) {
        const LOOKAHEAD: usize = 16;
        let Some(first) = self.work.slots.pop() else { return };
        let mut queue = [first; LOOKAHEAD];
        let (mut head, mut tail) = (0, 1);
        while head != tail {
            let (slot, object) = queue[head % LOOKAHEAD];
            self.update(slot, object);
            head += 1;
            while tail - head < LOOKAHEAD
                && *fuel != 0
                && let Some(next) = self.work.slots.pop()
            {
                *fuel -= 1;
                prefetch(next.1.reference());
                if A::IS_SHARED {
                    self.layout.object_bits.prefetch(next.1.reference());
                }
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
        } else if !FULL && self.watches_stores && self.layout.contains(value) {
            self.findings.stores.push(slot.address());
        }
    }

    #[inline(always)]
    fn update(&mut self, slot: Slot, object: Object) {
        let moved = self.visit(object);
        match !FULL || moved != object {
            // A root that was reported twice may be another tracer's too.
            true if A::IS_SHARED => slot.store(moved.reference()),
            true => slot.set(moved.reference()),
            false => {}
        }
        let address = slot.address();
        if self.layout.is_young(moved.reference()) && self.layout.is_old(address) && !self.layout.log_bits.get(address)
        {
            self.layout.log_bits.set(address);
            self.findings.log.push(address);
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

    /// `Ok` with the object's header if it is this tracer's to copy, or else the copy.
    #[inline(always)]
    fn claim(object: Object, header: usize) -> Result<usize, Object> {
        if A::IS_SHARED {
            // SAFETY: the header of a copied object holds the reference to its copy.
            claim(object.header_word().atomic(), header).map_err(|copy| unsafe { Object::at(copy) })
        } else {
            forwarding(header).map_or(Ok(header), Err)
        }
    }

    #[inline(always)]
    fn visit_young(&mut self, object: Object) -> Object {
        let header = if A::IS_SHARED { object.header_word().load() } else { object.header_word().get() };
        let is_new = object.reference() < self.eden_end;
        if header & (FORWARDED | PINNED) == PINNED || !is_new && self.survivor_area.contains(&object.reference()) {
            return object;
        }
        if let Err(copy) = Self::claim(object, header) {
            return copy;
        }
        let size = object.size();
        self.findings.copied_bytes += size;
        self.findings.aged_bytes += if is_new { 0 } else { size };
        match if is_new { self.allocate_survivor(size) } else { None } {
            Some(start) => self.relocate(object, header, start, size),
            None => self.promote(object, header, size),
        }
    }

    #[inline(always)]
    fn visit_old(&mut self, object: Object) -> Object {
        if self.layout.object_bits.get(object.reference()) {
            return object;
        }
        if self.layout.block_marks(object.reference()).batch.load(Relaxed) != 0 {
            let claimed = Self::claim(object, object.header_word().load());
            return claimed.map_or_else(|copy| copy, |header| self.promote(object, header, object.size()));
        }
        if self.moves_large
            && let Some(copy) = self.pack_large(object)
        {
            return copy;
        }
        self.mark(object);
        object
    }

    /// Only on one thread.
    #[cold]
    fn pack_large(&mut self, object: Object) -> Option<Object> {
        let header = object.header_word().get();
        forwarding(header).or_else(|| {
            let start = self.destination.with(|destination| destination.old.allocate_packed(object))?;
            Some(self.relocate(object, header, start, object.size()))
        })
    }

    #[inline(always)]
    fn mark(&mut self, object: Object) {
        if !A::IS_SHARED {
            self.layout.object_bits.set(object.reference());
        } else if !self.layout.object_bits.claim(object.reference()) {
            return;
        }
        self.mark_lines(object, object.size());
        self.scan(object, object);
    }

    #[inline(always)]
    fn mark_lines(&mut self, object: Object, size: usize) {
        if size > MAX_SMALL_SIZE {
        } else if A::IS_SHARED {
            // An atomic addition for each object would cost as much as its mark.
            let entry = &mut self.uncounted[object.start() / BLOCK_SIZE % UNCOUNTED_BLOCKS];
            if (object.start() ^ entry.0) >= BLOCK_SIZE {
                count_marked_bytes(&self.layout, mem::replace(entry, (object.start(), 0)));
            }
            entry.1 += size;
            self.layout.mark_lines_uncounted(object.start(), size);
        } else {
            self.layout.mark_lines(object.start(), size);
        }
    }

    #[inline(always)]
    fn promote(&mut self, object: Object, header: usize, size: usize) -> Object {
        let start = if size <= MAX_SMALL_SIZE {
            self.small_bytes += size;
            let start = self.holes.bump(size).unwrap_or_else(|| self.allocate_in_next_hole(size));
            // A hole is whole lines, so no other tracer writes these bytes of the table.
            self.layout.object_bits.set(start + HEADER);
            start
        } else {
            self.allocate_large(size)
        };
        let copy = self.relocate(object, header, start, size);
        if FULL {
            self.mark_lines(copy, size);
        }
        copy
    }

    #[inline(never)]
    fn allocate_large(&mut self, size: usize) -> usize {
        self.destination.with(|destination| destination.old.allocate_copy(size))
    }

    #[inline(never)]
    fn allocate_in_next_hole(&mut self, size: usize) -> usize {
        self.holes.bump_in_spare(size).unwrap_or_else(|| {
            self.destination.with(|destination| {
                let blocks = &mut destination.old.blocks;
                let start = blocks.refill(&mut self.holes, size, Mobility::Movable);
                if A::IS_SHARED {
                    blocks.add_spares(&mut self.holes);
                }
                start
            })
        })
    }

    #[inline(always)]
    fn relocate(&mut self, object: Object, header: usize, start: usize, size: usize) -> Object {
        // SAFETY: the callers have just allocated `size` bytes at `start`.
        let copy = unsafe { object.copy_to(start, size) };
        if A::IS_SHARED {
            copy.header_word().set(header);
            publish(object.header_word().atomic(), copy.reference());
        } else {
            object.header_word().set(copy.reference() | FORWARDED);
        }
        self.scan(object, copy);
        copy
    }

    #[inline(always)]
    fn allocate_survivor(&mut self, size: usize) -> Option<usize> {
        bump(&mut self.survivor_room, size).or_else(|| {
            let may_fit = size.max(MAX_SMALL_SIZE) <= self.unclaimed_bytes + self.survivor_room.len();
            may_fit.then(|| self.open_survivor_piece(size)).flatten()
        })
    }

    #[inline(never)]
    fn open_survivor_piece(&mut self, size: usize) -> Option<usize> {
        self.destination.with(|destination| {
            destination.close_survivor_piece(self.piece_start, self.survivor_room.clone());
            self.survivor_room = destination.open_survivor_piece(size).unwrap_or_default();
            self.unclaimed_bytes = destination.unclaimed.len();
        });
        self.piece_start = self.survivor_room.start;
        bump(&mut self.survivor_room, size)
    }

    /// `copy` is where `object` is from now on, which may be where it was.
    #[inline(always)]
    fn scan(&mut self, object: Object, copy: Object) {
        // Keepers are old, so only a collection of the old generation can find one dead.
        if (FULL || self.watches_stores)
            && let Some(keeper) = object.keeper_slot()
        {
            self.push(keeper, keeper.load());
        }
        if !object.has_flag(flags::CONTAINS_REFERENCES) {
            return;
        }
        if object.has_flag(flags::HAS_COMPONENT_SIZE) {
            self.scan_elements(copy, 0..object.length() as usize);
        } else {
            object.visit_fields_of_copy(copy, |slot, value| self.push(slot, value));
        }
    }

    fn scan_elements(&mut self, array: Object, indices: Range<usize>) {
        let end = indices.end.min(indices.start + ARRAY_STEP);
        if end < indices.end {
            self.work.arrays.push((array, end..indices.end));
        }
        array.visit_elements(indices.start..end, |slot| self.push(slot, slot.get()));
    }
}

impl<const FULL: bool, A: Access> Liveness for Tracer<FULL, A> {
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
            true => header & PINNED != 0 || self.survivor_area.contains(&reference),
            false => self.layout.object_bits.get(reference),
        };
        forwarding(header).or(stays.then_some(object))
    }

    fn drain(&mut self) {
        self.advance(&mut &[][..], usize::MAX);
    }
}

fn count_marked_bytes(layout: &Layout, (address, bytes): (usize, usize)) {
    if bytes != 0 {
        layout.block_marks(address).bytes.fetch_add(bytes as u32, Relaxed);
    }
}

#[inline(always)]
pub(crate) fn forwarding(header: usize) -> Option<Object> {
    // SAFETY: the header of a copied object holds the reference to its copy.
    (header & FORWARDED != 0).then(|| unsafe { Object::at(header & !FORWARDED) })
}
