//! Objects and their reference slots, as the collector sees them.
//!
//! Making an [`Object`] or a [`Slot`] is the unsafe step: whoever does so knows that the memory is
//! there, and uses the value only while it is.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{ptr, slice};

use cilica_abi::method_table::{MethodTable, flags};
use cilica_abi::object::{FIRST_FIELD, HEADER_SIZE, LENGTH, MIN_SIZE, allocation_size};

use crate::header::Header;
use crate::layout::WORD;

pub(crate) const HEADER: usize = HEADER_SIZE as usize;

/// The bytes that the object takes, header included.
///
/// # Safety
/// `object` is a live object.
pub unsafe fn object_size(object: usize) -> usize {
    // SAFETY: as the caller promises.
    unsafe { Object::at(object) }.size()
}

/// The bytes that an instance takes. `length` counts only for arrays and strings.
#[inline(always)]
pub(crate) fn instance_size(method_table: &MethodTable, length: impl FnOnce() -> u32) -> usize {
    let (type_flags, base_size) = (method_table.flags.load(Relaxed), method_table.base_size.load(Relaxed));
    if type_flags & flags::HAS_COMPONENT_SIZE == 0 {
        allocation_size(base_size, 0, 0)
    } else {
        allocation_size(base_size, type_flags as u16, length())
    }
}

/// An aligned word of memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot(usize);

impl Slot {
    /// # Safety
    /// `address` is an aligned word that stays valid while the result is in use. If other threads write it, only
    /// atomic access is used.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Self {
        Self(address)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn get(self) -> usize {
        // SAFETY: promised when the slot was made.
        unsafe { (self.0 as *const usize).read() }
    }

    /// For a slot that other threads may be writing.
    #[inline(always)]
    pub fn load(self) -> usize {
        self.atomic().load(Acquire)
    }

    #[inline(always)]
    pub fn store(self, value: usize) {
        self.atomic().store(value, Release);
    }

    #[inline(always)]
    pub fn atomic(&self) -> &AtomicUsize {
        // SAFETY: promised when the slot was made.
        unsafe { AtomicUsize::from_ptr(self.0 as *mut usize) }
    }

    #[inline(always)]
    pub fn set(self, value: usize) {
        // SAFETY: promised when the slot was made.
        unsafe { (self.0 as *mut usize).write(value) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Object(usize);

impl Object {
    /// If the object's type can be unloaded, the word that refers to what keeps it loaded.
    #[inline(always)]
    pub fn keeper_slot(self) -> Option<Slot> {
        use cilica_abi::method_table::{AuxiliaryData, collector_flags};
        let table = self.method_table();
        (table.collector_flags.load(Relaxed) & collector_flags::COLLECTIBLE != 0).then(|| {
            // SAFETY: with that flag, the auxiliary data names a word that lasts as long as the type.
            unsafe { Slot::at((*(table.auxiliary.load(Relaxed) as *const AuxiliaryData)).keeper_slot.load(Relaxed)) }
        })
    }

    /// # Safety
    /// `reference` points at an object whose memory is not reused while the result is in use.
    #[inline(always)]
    pub unsafe fn at(reference: usize) -> Self {
        Self(reference)
    }

    /// Makes an object of the memory at `start`.
    ///
    /// # Safety
    /// The memory is zero, the caller's own, and as large as [`instance_size`] says.
    #[inline(always)]
    pub unsafe fn initialize(start: usize, method_table: &MethodTable, length: u32) -> Self {
        let object = Self(start + HEADER);
        Slot(object.0).set(ptr::from_ref(method_table) as usize);
        if object.has_flag(flags::HAS_COMPONENT_SIZE) {
            Slot(object.0 + LENGTH as usize).set(length as usize);
        }
        object
    }

    /// A marker may be looking at the object, and must not see the type without the length.
    pub fn change_type(self, method_table: &MethodTable, length: u32) {
        if method_table.flags.load(Relaxed) & flags::HAS_COMPONENT_SIZE != 0 {
            Slot(self.0 + LENGTH as usize).store(length as usize);
        }
        Slot(self.0).store(ptr::from_ref(method_table) as usize);
    }

    #[inline(always)]
    pub fn reference(self) -> usize {
        self.0
    }

    /// Where its memory starts.
    #[inline(always)]
    pub fn start(self) -> usize {
        self.0 - HEADER
    }

    pub fn extent(self) -> Range<usize> {
        self.start()..self.start() + self.size()
    }

    /// Whether `pointer` is inside the object, or just past its end.
    pub fn spans(self, pointer: usize) -> bool {
        (self.0..=self.extent().end).contains(&pointer)
    }

    #[inline(always)]
    pub fn header_word(self) -> Slot {
        Slot(self.start())
    }

    pub fn header(&self) -> Header<'_> {
        // SAFETY: promised when the object was made.
        unsafe { Header::of(self.0) }
    }

    pub fn first_field(self) -> Slot {
        Slot(self.0 + FIRST_FIELD as usize)
    }

    #[inline(always)]
    pub fn method_table<'types>(self) -> &'types MethodTable {
        // SAFETY: an object's first word points at its type, which outlives it.
        unsafe { &*(Slot(self.0).get() as *const MethodTable) }
    }

    #[inline(always)]
    pub fn has_flag(self, flag: u32) -> bool {
        self.method_table().flags.load(Relaxed) & flag != 0
    }

    /// The element count of an array or a string.
    #[inline(always)]
    pub fn length(self) -> u32 {
        Slot(self.0 + LENGTH as usize).get() as u32
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        instance_size(self.method_table(), || self.length())
    }

    /// # Safety
    /// `size` is the object's, and `start` is free memory of that size. No other thread writes the object.
    #[inline(always)]
    pub unsafe fn copy_to(self, start: usize, size: usize) -> Self {
        debug_assert!(size >= MIN_SIZE as usize);
        let (from, to) = (self.start() as *const u8, start as *mut u8);
        // Most objects are small, and two overlapping moves of a fixed size beat a call.
        // SAFETY: every range lies within the `size` bytes of the object and of its new place.
        unsafe {
            let both_ends = |bytes| {
                ptr::copy_nonoverlapping(from, to, bytes);
                ptr::copy_nonoverlapping(from.add(size - bytes), to.add(size - bytes), bytes);
            };
            match size {
                ..=32 => both_ends(16),
                33..=64 => both_ends(32),
                65..=128 => both_ends(64),
                _ => ptr::copy_nonoverlapping(from, to, size),
            }
        }
        Self(start + HEADER)
    }

    /// Visits the reference slots of an object that has some, and is not an array.
    #[inline(always)]
    pub fn visit_fields(self, mut visit: impl FnMut(Slot)) {
        ReferenceMap::of(self).visit(self.first_field().0, &mut visit);
    }

    /// As [`Self::visit_fields`], for a copy of this object, with the value in each slot. Reading the values
    /// from the original does not have to wait for the copy.
    #[inline(always)]
    pub fn visit_fields_of_copy(self, copy: Self, mut visit: impl FnMut(Slot, usize)) {
        let distance = copy.0.wrapping_sub(self.0);
        self.visit_fields(|slot| visit(Slot(slot.0.wrapping_add(distance)), slot.get()));
    }

    /// Visits the reference slots in some elements of an array that has references.
    #[inline(always)]
    pub fn visit_elements(self, indices: Range<usize>, mut visit: impl FnMut(Slot)) {
        let (first, element_size) = self.elements();
        if element_size == WORD {
            indices.for_each(|index| visit(Slot(first + index * WORD)));
        } else {
            let map = ReferenceMap::of(self);
            indices.for_each(|index| map.visit(first + index * element_size, &mut visit));
        }
    }

    pub fn visit_references(self, visit: impl FnMut(Slot)) {
        match (self.has_flag(flags::CONTAINS_REFERENCES), self.has_flag(flags::HAS_COMPONENT_SIZE)) {
            (false, _) => {}
            (true, false) => self.visit_fields(visit),
            (true, true) => self.visit_elements(0..self.length() as usize, visit),
        }
    }

    /// Whether the word at `address`, which the object spans, holds a reference.
    pub fn has_reference_at(self, address: usize) -> bool {
        if !self.has_flag(flags::CONTAINS_REFERENCES) || address >= self.extent().end {
            return false;
        }
        let offset = if self.has_flag(flags::HAS_COMPONENT_SIZE) {
            let (first, element_size) = self.elements();
            address.checked_sub(first).map(|offset| offset % element_size)
        } else {
            address.checked_sub(self.first_field().0)
        };
        offset.is_some_and(|offset| ReferenceMap::of(self).contains(offset / WORD))
    }

    /// The address of an array's first element, and the size of each.
    #[inline(always)]
    fn elements(self) -> (usize, usize) {
        let method_table = self.method_table();
        (self.start() + method_table.base_size.load(Relaxed) as usize, method_table.flags.load(Relaxed) as u16 as usize)
    }
}

/// See [`MethodTable::reference_map`].
#[derive(Clone, Copy)]
struct ReferenceMap(usize);

impl ReferenceMap {
    #[inline(always)]
    fn of(object: Object) -> Self {
        Self(object.method_table().reference_map.load(Relaxed))
    }

    #[inline(always)]
    fn inline_bits(self) -> Option<u64> {
        (self.0 & 1 != 0).then_some(self.0 as u64 >> 1)
    }

    fn outline_words(&self) -> &[u64] {
        // SAFETY: a map that is not in line points at a count and that many words, which live as the type does.
        unsafe { slice::from_raw_parts((self.0 + WORD) as *const u64, *(self.0 as *const usize)) }
    }

    #[inline(always)]
    fn visit(self, first_word: usize, visit: &mut impl FnMut(Slot)) {
        let mut visit_bits = |mut bits: u64, base: usize| {
            while bits != 0 {
                visit(Slot(base + bits.trailing_zeros() as usize * WORD));
                bits &= bits - 1;
            }
        };
        match self.inline_bits() {
            Some(bits) => visit_bits(bits, first_word),
            None => {
                for (index, &bits) in self.outline_words().iter().enumerate() {
                    visit_bits(bits, first_word + index * 64 * WORD);
                }
            }
        }
    }

    fn contains(self, word: usize) -> bool {
        let bits = match self.inline_bits() {
            Some(bits) => (word < 64).then_some(bits),
            None => self.outline_words().get(word / 64).copied(),
        };
        bits.is_some_and(|bits| bits >> (word % 64) & 1 != 0)
    }
}
