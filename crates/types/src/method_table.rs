//! The face that a type shows to CoreLib, generated code and the collector.

use std::mem::offset_of;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{ptr, slice};

use cilica_abi::method_table::{AuxiliaryData, MethodTable, TYPE_DESC, TYPE_DESC_TAG, VTABLE, flags};
use cilica_abi::object;
use cilica_abi::value::{Scalar, Shape};
use smallvec::{SmallVec, smallvec};

use crate::ty::TypeData;
use crate::{Known, Result, Type, TypeKind};

const TABLE_OFFSET: usize = offset_of!(TypeData, table);
const DESCRIPTOR_OFFSET: usize = offset_of!(TypeData, auxiliary) + TYPE_DESC + TYPE_DESC_TAG;
const _: () = assert!(DESCRIPTOR_OFFSET % align_of::<MethodTable>() == TYPE_DESC_TAG);
const _: () = assert!(TABLE_OFFSET + VTABLE as usize == size_of::<TypeData>());

impl Type {
    /// A pointer, byref, function pointer or generic parameter: CoreLib sees no `MethodTable` for it.
    #[inline]
    pub fn is_type_desc(self) -> bool {
        matches!(
            self.kind(),
            TypeKind::Pointer(_) | TypeKind::Byref(_) | TypeKind::FunctionPointer(_) | TypeKind::Parameter(_)
        )
    }

    /// CoreLib's type handle. Call [`Type::complete`] before managed code or the collector follows it.
    #[inline]
    pub fn handle(self) -> usize {
        self.raw() + if self.is_type_desc() { DESCRIPTOR_OFFSET } else { TABLE_OFFSET }
    }

    /// # Safety
    /// `handle` must have come from [`Type::handle`].
    #[inline]
    pub unsafe fn from_handle(handle: usize) -> Self {
        let offset = if handle & TYPE_DESC_TAG != 0 { DESCRIPTOR_OFFSET } else { TABLE_OFFSET };
        // SAFETY: this undoes `handle`.
        unsafe { Self::from_raw(handle - offset) }
    }

    /// As far as it has been filled in.
    #[inline]
    pub fn method_table(self) -> &'static MethodTable {
        &self.0.table
    }

    pub fn auxiliary(self) -> &'static AuxiliaryData {
        &self.0.auxiliary
    }

    /// Where CoreLib looks for the `RuntimeType` object.
    #[inline]
    pub fn exposed_object(self) -> &'static AtomicUsize {
        &self.0.auxiliary.exposed_object
    }

    /// How many words follow the `MethodTable`: none unless objects can have this type.
    pub fn vtable_len(self) -> u32 {
        self.0.vtable_len()
    }

    /// The words for the runtime to fill, zero at first.
    pub fn vtable(self) -> &'static [AtomicUsize] {
        let start = ptr::with_exposed_provenance(self.raw() + size_of::<TypeData>());
        // SAFETY: the record was allocated with this many zero words after it, in exposed arena memory.
        unsafe { slice::from_raw_parts(start, self.vtable_len() as usize) }
    }

    #[inline]
    pub fn is_complete(self) -> bool {
        self.0.auxiliary.traits.is_complete.load(Acquire)
    }

    /// Fills in all of the `MethodTable` but the virtual slots and the dispatch cache, and does the same
    /// for the parents, an array's element type and the `T` of `Nullable<T>`.
    #[inline]
    pub fn complete(self) -> Result<&'static MethodTable> {
        if !self.is_complete() {
            if !self.is_type_desc() {
                self.fill_table()?;
            }
            self.0.auxiliary.traits.is_complete.store(true, Release);
        }
        Ok(&self.0.table)
    }

    /// Threads that race here store equivalent values.
    fn fill_table(self) -> Result<()> {
        self.validate_definition()?;
        if let Some(parent) = self.parent()? {
            parent.complete()?;
        }
        match self.element() {
            Some(element) => self.fill_array_fields(element)?,
            None if self.is_interface() => {}
            None => self.fill_instance_fields()?,
        }
        if self.is_dynamically_castable()? {
            self.0.table.flags.fetch_or(flags::DYNAMIC_INTERFACE_CASTABLE, Relaxed);
        }
        self.nullable_argument().map_or(Ok(()), |argument| self.fill_nullable_fields(argument))
    }

    fn fill_array_fields(self, element: Self) -> Result<()> {
        let table = &self.0.table;
        element.complete()?;
        let shape = element.shape()?;
        if shape.size > u16::MAX.into() {
            return Err(self.error(" because its element type is too large"));
        }
        let bounds = if self.is_vector() { 0 } else { self.rank() * 2 * size_of::<i32>() as u32 };
        table.base_size.store(object::HEADER_SIZE + object::VECTOR_ELEMENTS + bounds, Relaxed);
        table.flags.fetch_or(shape.size, Relaxed);
        table.element_type.store(element.handle(), Relaxed);
        self.fill_reference_map(shape);
        Ok(())
    }

    fn fill_instance_fields(self) -> Result<()> {
        let table = &self.0.table;
        let shape = self.instance_shape()?;
        let mut size = object::HEADER_SIZE + object::FIRST_FIELD + shape.size;
        if !self.is(Known::String) {
            size = size.next_multiple_of(object::ALIGNMENT).max(object::MIN_SIZE);
        }
        table.base_size.store(size, Relaxed);
        table.collector_flags.fetch_or(self.definition().map_or(0, |definition| definition.collector_flags), Relaxed);
        self.fill_reference_map(shape);
        Ok(())
    }

    fn fill_reference_map(self, shape: &Shape) {
        let words = shape.roots.iter().filter(|root| root.scalar == Scalar::Ref).map(|root| root.offset as usize / 8);
        let Some(last) = words.clone().next_back() else { return };
        let map = if last < 63 {
            words.fold(1, |map, word| map | 2 << word)
        } else {
            let count = last / 64 + 1;
            let mut map: SmallVec<[usize; 8]> = smallvec![0; 1 + count];
            map[0] = count;
            words.for_each(|word| map[1 + word / 64] |= 1 << (word % 64));
            self.lasting(&map)
        };
        self.0.table.reference_map.store(map, Relaxed);
        self.0.table.flags.fetch_or(flags::CONTAINS_REFERENCES, Relaxed);
    }

    fn fill_nullable_fields(self, argument: Self) -> Result<()> {
        argument.complete()?;
        let value_offset = self.layout(0)?.offsets.last().copied().unwrap_or_default() as usize;
        self.0.table.element_type.store(self.lasting(&[self.lasting(&[argument.handle()])]), Relaxed);
        self.0.table.nullable_value.store(value_offset | (argument.size()? as usize) << 32, Relaxed);
        Ok(())
    }

    /// The address of a copy that lasts as long as the type.
    fn lasting(self, words: &[usize]) -> usize {
        self.lifetime().0.arena.copy(words).as_ptr().expose_provenance()
    }
}
