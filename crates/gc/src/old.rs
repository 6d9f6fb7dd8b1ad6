//! The old generation: blocks and large objects, which share one range from its two ends.

use crate::blocks::{Blocks, MAX_SMALL_SIZE, Mobility};
use crate::large::Large;
use crate::layout::Layout;
use crate::object::{HEADER, Object};
use crate::os;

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

    /// Zeroed memory for a new object.
    pub fn allocate(&mut self, size: usize, mobility: Mobility) -> Option<usize> {
        let start = if size <= MAX_SMALL_SIZE {
            let start = self.blocks.allocate(size, mobility);
            self.small_bytes += size;
            // SAFETY: the memory is free, and now the caller's.
            unsafe { os::fill(start..start + size, 0) };
            start
        } else {
            self.large.allocate(size, self.blocks.end() + self.reserve(), true)?
        };
        self.layout.object_bits.set(start + HEADER);
        Some(start)
    }

    /// Memory for a collection to copy an object to.
    #[inline(always)]
    pub fn allocate_copy(&mut self, size: usize) -> usize {
        let start = if size <= MAX_SMALL_SIZE {
            self.small_bytes += size;
            self.blocks.allocate(size, Mobility::Movable)
        } else {
            self.large.allocate(size, self.blocks.end(), false).expect("the reserve holds all that a collection copies")
        };
        self.layout.object_bits.set(start + HEADER);
        start
    }

    /// The object that `pointer`, which may be any bits, lies in or just past. Not while marking.
    pub fn find(&self, pointer: usize) -> Option<Object> {
        if pointer <= self.blocks.end() { self.blocks.find(pointer) } else { self.large.find(pointer) }
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.blocks.objects().chain(self.large.objects())
    }
}
