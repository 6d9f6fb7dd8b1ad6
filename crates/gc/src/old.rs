//! The old generation: blocks and large objects, which share one range from its two ends.

use std::ops::Range;

use crate::blocks::{Blocks, MAX_SMALL_SIZE, Mobility};
use crate::large::Large;
use crate::layout::{Layout, WORD};
use crate::object::{HEADER, Object};

/// What the mark bits mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Marks {
    /// They are all clear.
    None,
    Growing,
    /// What is not marked is dead.
    Final,
    /// The same, where the sweep has not been.
    Sweeping,
}

impl Marks {
    pub fn covers_new_objects(self) -> bool {
        matches!(self, Self::Growing | Self::Final)
    }
}

pub(crate) struct Old {
    layout: Layout,
    pub blocks: Blocks,
    pub large: Large,
    /// The bytes of the objects in blocks: those alive at the last full collection, and all added since.
    pub small_bytes: usize,
}

impl Old {
    pub fn new(layout: Layout) -> Self {
        Self { layout, blocks: Blocks::new(layout), large: Large::new(layout), small_bytes: 0 }
    }

    pub fn object_bytes(&self) -> usize {
        self.small_bytes + self.large.used_bytes
    }

    /// With the holes in blocks.
    pub fn used_bytes(&self) -> usize {
        self.blocks.used_bytes() + self.large.used_bytes
    }

    /// A collection cannot fail, so this much must lie between the two spaces when one starts. It holds
    /// every young object, with the waste of rounding.
    fn reserve(&self) -> usize {
        self.layout.young_size
    }

    /// The address space between the two spaces beyond the reserve, unless even that has been eaten into.
    pub fn spare_room(&self) -> Option<usize> {
        self.large.lowest_touched().checked_sub(self.blocks.end() + self.reserve())
    }

    /// Memory for a new object, which is zero but for the parts that `is_dirty` hears of.
    pub fn allocate(
        &mut self,
        size: usize,
        mobility: Mobility,
        mut is_dirty: impl FnMut(Range<usize>),
    ) -> Option<usize> {
        let start = if size <= MAX_SMALL_SIZE {
            let start = self.blocks.allocate(size, mobility);
            self.small_bytes += size;
            is_dirty(start..start + size);
            start
        } else {
            let start = self.large.allocate(size, self.blocks.end() + self.reserve(), is_dirty)?;
            self.large.pinned.extend((mobility == Mobility::Pinned).then_some(start));
            start
        };
        self.layout.object_bits.set(start + HEADER);
        Some(start)
    }

    /// Memory for a collection to copy an object to.
    pub fn allocate_copy(&mut self, size: usize) -> usize {
        let start = if size <= MAX_SMALL_SIZE {
            self.small_bytes += size;
            self.blocks.allocate(size, Mobility::Movable)
        } else {
            self.large.allocate(size, self.blocks.end(), drop).expect("the reserve holds all that a collection copies")
        };
        self.layout.object_bits.set(start + HEADER);
        start
    }

    /// Memory to move a large object to, unless it must stay.
    pub fn allocate_packed(&mut self, object: Object) -> Option<usize> {
        // Room must remain for the copies of small objects too.
        let start = self.large.allocate_packed(object, self.blocks.end() + self.reserve() + self.small_bytes)?;
        self.layout.object_bits.set(start + HEADER);
        Some(start)
    }

    /// The object that `pointer`, which may be any bits, lies in or just past. Not while a blocking collection marks.
    pub fn find(&self, pointer: usize) -> Option<Object> {
        if pointer <= self.blocks.end() { self.blocks.find(pointer) } else { self.large.find(pointer) }
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.blocks.objects().chain(self.large.objects())
    }

    /// Whether `address`, which is old, is an object that has not been found dead.
    pub fn is_object(&self, address: usize) -> bool {
        let awaits_sweep = if address < self.blocks.end() {
            self.blocks.awaits_sweep(address)
        } else {
            self.large.awaits_sweep(address)
        };
        address.is_multiple_of(WORD)
            && self.layout.object_bits.get(address)
            && (!awaits_sweep || self.layout.mark_bits.get(address))
    }

    pub fn holds_reference_at(&self, address: usize) -> bool {
        self.find(address).is_some_and(|object| object.has_reference_at(address))
    }

    pub fn begin_concurrent_marking(&mut self) {
        self.blocks.begin_concurrent_marking();
        self.large.begin_concurrent_marking();
    }

    pub fn end_concurrent_marking(&mut self) {
        self.blocks.end_concurrent_marking();
        self.large.end_concurrent_marking();
    }

    pub fn abandon_concurrent_marking(&mut self) {
        self.blocks.abandon_concurrent_marking();
        self.large.abandon_concurrent_marking();
    }

    pub fn begin_sweeping(&mut self) {
        self.blocks.begin_sweeping();
        self.large.begin_sweeping();
    }

    /// Returns whether the sweep has ended.
    pub fn sweep_some(&mut self, poison: bool) -> bool {
        self.blocks.sweep_some(poison) && self.large.sweep_some(poison)
    }

    /// Ends a blocking collection.
    pub fn sweep(&mut self, poison: bool) {
        self.large.is_to_be_packed = false;
        self.begin_sweeping();
        while !self.sweep_some(poison) {}
        self.small_bytes = self.blocks.swept_bytes;
    }

    /// After a sweep: all free memory is to be given back, but for so many bytes in each space.
    pub fn begin_trimming(&mut self, kept_in_blocks: usize, kept_large: usize) {
        self.blocks.kept_bytes = kept_in_blocks;
        self.large.begin_trimming(kept_large);
    }

    /// Returns whether nothing is left to give back.
    pub fn trim_some(&mut self) -> bool {
        self.blocks.trim_some() && self.large.trim_some()
    }
}
