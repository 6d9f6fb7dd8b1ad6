//! Managed objects as Rust sees them. Managed code can race with any access, so fields are read
//! and written by value, never borrowed.

mod allocate;
mod collect;
pub(crate) mod handle;
pub(crate) mod strings;
mod type_objects;

use std::num::NonZeroUsize;

use cilica_abi::{method_table, object};
use cilica_types::Type;
pub use handle::{Handle, Null, Reference};

use crate::memory::{read, write};
use crate::threads::mutator::Mutator;

/// A reference that the collector cannot see. It borrows the thread, so it cannot outlive a collection.
#[derive(Clone, Copy)]
pub struct Obj<'gc> {
    address: NonZeroUsize,
    thread: &'gc Mutator,
}

/// An object that never moves, and lives as long as the lifetime that it was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Immovable(NonZeroUsize);

impl Immovable {
    /// # Safety
    /// `address` must be zero or such an object.
    pub unsafe fn from_address(address: usize) -> Option<Self> {
        NonZeroUsize::new(address).map(Self)
    }

    pub fn address(self) -> usize {
        self.0.get()
    }

    pub fn obj(self, thread: &Mutator) -> Obj<'_> {
        Obj { address: self.0, thread }
    }
}

impl Reference for Immovable {
    fn reference_bits(self) -> usize {
        self.address()
    }
}

impl PartialEq for Obj<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address
    }
}

impl<'gc> Obj<'gc> {
    /// # Safety
    /// `address` must be zero or a live object.
    #[inline(always)]
    pub unsafe fn from_address(thread: &'gc Mutator, address: usize) -> Option<Self> {
        NonZeroUsize::new(address).map(|address| Self { address, thread })
    }

    pub fn address(self) -> usize {
        self.address.get()
    }

    /// The hash code and the lock.
    #[inline]
    pub fn header(self) -> cilica_gc::header::Header<'gc> {
        // SAFETY: the object is alive, and no collection runs while the thread is borrowed.
        unsafe { cilica_gc::header::Header::of(self.address()) }
    }

    pub fn type_handle(self) -> usize {
        // SAFETY: every object starts with its type handle.
        unsafe { read(self.address()) }
    }

    pub fn ty(self) -> Type {
        // SAFETY: an object's first word is a type handle.
        unsafe { Type::from_handle(self.type_handle()) }
    }

    fn table_word(self, offset: u32) -> u32 {
        // SAFETY: the offsets used are those of `u32` fields of the method table.
        unsafe { read(self.type_handle() + offset as usize) }
    }

    /// The size of an element of an array or string; otherwise zero.
    pub fn component_size(self) -> usize {
        let flags = self.table_word(method_table::FLAGS);
        if flags & method_table::flags::HAS_COMPONENT_SIZE == 0 { 0 } else { usize::from(flags as u16) }
    }

    /// The element count of an array or string; otherwise zero.
    pub fn length(self) -> usize {
        if self.component_size() == 0 {
            0
        } else {
            // SAFETY: whatever has components has a length.
            unsafe { read::<u32>(self.address() + object::LENGTH as usize) as usize }
        }
    }

    /// The address of the first field, or of a box's value.
    pub fn data(self) -> usize {
        self.address() + object::FIRST_FIELD as usize
    }

    /// The address of an array's first element.
    pub fn elements(self) -> usize {
        self.address() + (self.table_word(method_table::BASE_SIZE) - object::HEADER_SIZE) as usize
    }

    fn checked(self, offset: usize, size: usize) -> usize {
        let end = (self.table_word(method_table::BASE_SIZE) - object::HEADER_SIZE) as usize
            + self.component_size() * self.length();
        assert!(
            offset >= object::FIRST_FIELD as usize && offset + size <= end,
            "offset {offset} is outside a {}",
            self.ty()
        );
        self.address() + offset
    }

    /// A field that holds no reference, by its offset from the reference.
    pub fn get<T: Plain>(self, offset: usize) -> T {
        // SAFETY: the place is inside the object, and any bits are a valid `T`.
        unsafe { read(self.checked(offset, size_of::<T>())) }
    }

    /// The field must not be a reference.
    pub fn set<T: Plain>(self, offset: usize, value: T) {
        // SAFETY: the place is inside the object.
        unsafe { write(self.checked(offset, size_of::<T>()), value) }
    }

    /// The field must be a reference.
    pub fn reference(self, offset: usize) -> Option<Obj<'gc>> {
        // SAFETY: a reference field holds null or a live object.
        unsafe { Obj::from_address(self.thread, self.get(offset)) }
    }

    pub fn set_reference(self, offset: usize, value: impl Reference) {
        let thread = self.thread;
        // SAFETY: the slot is inside this live object, and the value is null or live.
        unsafe {
            thread.runtime().heap.store_reference(&thread.context.heap, self.checked(offset, 8), value.reference_bits())
        }
    }

    fn element_offset(self, index: usize) -> usize {
        self.elements() - self.address() + index * self.component_size()
    }

    pub fn element<T: Plain>(self, index: usize) -> T {
        self.get(self.element_offset(index))
    }

    pub fn set_element<T: Plain>(self, index: usize, value: T) {
        self.set(self.element_offset(index), value);
    }

    pub fn reference_element(self, index: usize) -> Option<Obj<'gc>> {
        self.reference(self.element_offset(index))
    }

    /// Makes no array-store check.
    pub fn set_reference_element(self, index: usize, value: impl Reference) {
        self.set_reference(self.element_offset(index), value);
    }

    /// The characters of a string.
    pub fn chars(self) -> &'gc [u16] {
        // SAFETY: `length` is zero unless at least that many bytes follow; strings do not change.
        unsafe {
            std::slice::from_raw_parts((self.address() + object::STRING_CHARS as usize) as *const u16, self.length())
        }
    }

    /// A string's text, with U+FFFD for lone surrogates.
    pub fn text(self) -> String {
        String::from_utf16_lossy(self.chars())
    }
}

/// A number: any bits are one.
pub trait Plain: Copy {}

macro_rules! plain {
    ($($type:ty),*) => { $(impl Plain for $type {})* };
}
plain!(i8, u8, i16, u16, i32, u32, i64, u64, isize, usize, f32, f64);

impl Mutator {
    /// After `value` was stored at `slot`, wherever that is.
    pub(crate) fn write_barrier(&self, slot: usize, value: usize) {
        // SAFETY: the barrier only logs the slot, and only if it is in the heap.
        unsafe { self.runtime().heap.write_barrier(&self.context.heap, slot, value) }
    }

    /// Copies whole words among which are references. Either range may be in the heap.
    ///
    /// # Safety
    /// Both ranges must be valid, and hold references in the same places.
    pub unsafe fn copy_references(&self, to: usize, from: usize, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.runtime().heap.copy_with_barrier(&self.context.heap, to, from, bytes) }
    }
}
