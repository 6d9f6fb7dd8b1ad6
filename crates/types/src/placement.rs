//! Where fields go, under the three layout kinds. Programs can observe all of it through `sizeof`
//! and pointers, and CoreLib counts on it, so the rules are those of the stock runtime.

use cilica_abi::value::{Scalar, Shape};

const WORD: u32 = 8;

/// An instance field waiting for its offset.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub row: u32,
    /// Among the Field rows of its type.
    pub index: u32,
    pub shape: &'static Shape,
    /// `None` for a struct.
    pub scalar: Option<Scalar>,
    /// Wide, so that absurd sizes can be summed before they are refused.
    pub offset: u64,
}

impl Slot {
    pub fn end(&self) -> u64 {
        self.offset + u64::from(self.shape.size)
    }

    pub fn has_references(&self) -> bool {
        self.shape.roots.iter().any(|root| root.scalar == Scalar::Ref)
    }

    fn place(&mut self, position: &mut u64, align: u32) {
        self.offset = position.next_multiple_of(align.into());
        *position = self.end();
    }
}

/// Where the fields end, and the alignment that they need.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub size: u64,
    pub align: u32,
}

/// Scalars go largest first with references leading, after small ones have filled any gap that the
/// parent left. Structs follow, in order.
pub(crate) fn automatic(slots: &mut [Slot], parent_size: u32, is_value_type: bool) -> Extent {
    const UNPLACED: u64 = u64::MAX;
    let waiting = |slot: &Slot, size: u32| slot.offset == UNPLACED && slot.scalar.is_some() && slot.shape.size == size;
    slots.iter_mut().for_each(|slot| slot.offset = UNPLACED);
    let mut position = u64::from(parent_size);
    while position % u64::from(WORD) != 0 {
        let gap = 1 << position.trailing_zeros();
        let any_of = |size| slots.iter().position(|slot| waiting(slot, size));
        let larger_waits = [2, 4, 8].into_iter().any(|size| size > gap && any_of(size).is_some());
        let filler = [4, 2, 1].into_iter().filter(|&size| size <= gap).find_map(any_of);
        let Some(filler) = filler.filter(|_| larger_waits) else { break };
        slots[filler].place(&mut position, 1);
    }
    for slot in slots.iter_mut().filter(|slot| slot.scalar == Some(Scalar::Ref)) {
        slot.place(&mut position, WORD);
    }
    for size in [8, 4, 2, 1] {
        slots.iter_mut().filter(|slot| waiting(slot, size)).for_each(|slot| slot.place(&mut position, size));
    }
    let mut align = 1;
    for slot in slots.iter_mut() {
        let needed = if slot.scalar.is_some() || slot.has_references() { WORD } else { slot.shape.align };
        align = align.max(needed);
        if slot.scalar.is_none() {
            slot.place(&mut position, needed);
        }
    }
    if !is_value_type {
        return Extent { size: position, align: WORD };
    }
    if position <= WORD.into() {
        align = (position as u32).next_power_of_two();
    } else if slots.iter().any(Slot::has_references) {
        align = WORD;
    }
    Extent { size: position.max(1).next_multiple_of(align.into()), align }
}

/// What a ClassLayout row asks for.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    /// No field is aligned beyond this.
    pub pack: u32,
    /// The least size, or zero.
    pub size: u32,
}

pub(crate) fn sequential(slots: &mut [Slot], parent: Extent, request: Request) -> Extent {
    let mut position = parent.size;
    for slot in slots.iter_mut() {
        slot.place(&mut position, slot.shape.align.min(request.pack));
    }
    enclose(slots, parent, request)
}

/// The extent of fields that have their offsets.
pub(crate) fn enclose(slots: &[Slot], parent: Extent, request: Request) -> Extent {
    let align = slots.iter().map(|slot| slot.shape.align).fold(parent.align, u32::max).min(request.pack);
    let end = slots.iter().map(Slot::end).fold(parent.size, u64::max);
    let size = match request.size {
        0 => end.next_multiple_of(align.into()),
        size => end.max(parent.size + u64::from(size)),
    };
    if slots.iter().any(|slot| !slot.shape.roots.is_empty()) {
        return Extent { size: size.next_multiple_of(WORD.into()), align: align.max(WORD) };
    }
    Extent { size, align }
}

/// The offset of a reference or byref that is misaligned, or shares its bytes with anything else.
pub(crate) fn find_unsafe_overlap(slots: &[Slot]) -> Option<u64> {
    let mut roots = slots
        .iter()
        .flat_map(|slot| slot.shape.roots.iter().map(|root| (slot.offset + u64::from(root.offset), root.scalar)));
    let clashes = |&(offset, scalar): &(u64, Scalar)| {
        offset % u64::from(WORD) != 0
            || slots.iter().filter(|slot| slot.offset < offset + u64::from(WORD) && offset < slot.end()).any(|slot| {
                !slot
                    .shape
                    .roots
                    .iter()
                    .any(|root| slot.offset + u64::from(root.offset) == offset && root.scalar == scalar)
            })
    };
    roots.find(clashes).map(|(offset, _)| offset)
}
