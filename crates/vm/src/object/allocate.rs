//! Allocation.

use std::sync::atomic::Ordering;

use cilica_abi::method_table::MethodTable;
use cilica_abi::object::{HEADER_SIZE, MAX_ARRAY_LENGTH};
use cilica_abi::thread::Trap;
use cilica_gc::Placement;
use cilica_types::{Lifetime, Type};

use super::{Handle, Immovable, Obj, Plain};
use crate::exceptions::{OrThrow, Thrown};
use crate::threads::mutator::Mutator;

const MAX_STRING_LENGTH: usize = 0x3FFF_FFDF;

impl Mutator {
    /// A zeroed object, box, `T[]` or string. No constructor runs, static or not.
    pub fn allocate(&mut self, ty: Type, length: usize) -> Result<Handle, Thrown> {
        self.allocate_in(ty, length, Placement::Movable)
    }

    pub fn allocate_in(&mut self, ty: Type, length: usize, placement: Placement) -> Result<Handle, Thrown> {
        self.runtime().prepare_type(ty).or_throw(self)?;
        let address = self.allocate_prepared(ty.handle(), length as isize, placement)?;
        // SAFETY: the object is new, and nothing has collected since.
        Ok(unsafe { self.root_address(address) })
    }

    /// An object that lasts as long as `owner`.
    pub fn allocate_immovable(&mut self, ty: Type, length: usize, owner: Lifetime) -> Result<Immovable, Thrown> {
        let object =
            self.allocate_in(ty, length, if owner.is_collectible() { Placement::Pinned } else { Placement::Immortal })?;
        if owner.is_collectible() {
            self.keep_for(owner, object);
        }
        // SAFETY: it is pinned, and held for that long.
        Ok(unsafe { Immovable::from_address(object.bits()) }.expect("a new object"))
    }

    /// A `T[]`, given `T`.
    pub fn new_array(&mut self, element: Type, length: usize) -> Result<Handle, Thrown> {
        let ty = element.vector().or_throw(self)?;
        self.allocate(ty, length)
    }

    /// A `T[]` with these contents, given `T`.
    pub fn new_array_of<T: Plain>(&mut self, element: Type, values: &[T]) -> Result<Handle, Thrown> {
        let array = self.new_array(element, values.len())?;
        let object = array.obj(self);
        values.iter().enumerate().for_each(|(index, &value)| object.set_element(index, value));
        Ok(array)
    }

    /// An array that is not a `T[]`, from each dimension's (lower bound, length).
    pub fn new_multi_array(&mut self, ty: Type, dimensions: &[(i32, i32)]) -> Result<Handle, Thrown> {
        let mut total = Some(1u32);
        for &(lower, length) in dimensions {
            if length < 0 {
                return Err(self.throw_trap(Trap::Overflow));
            }
            if length > 0 && lower.checked_add(length - 1).is_none() {
                let message = "Higher indices will exceed Int32.MaxValue because of large lower bound and/or length.";
                return Err(self.throw_argument("System.ArgumentOutOfRangeException", None, message));
            }
            total =
                total.and_then(|total| total.checked_mul(length as u32)).filter(|_| length as u32 <= MAX_ARRAY_LENGTH);
        }
        let array = self.allocate(ty, total.unwrap_or(u32::MAX).min(i32::MAX as u32) as usize)?;
        let bounds = cilica_abi::object::VECTOR_ELEMENTS as usize;
        for (index, &(lower, length)) in dimensions.iter().enumerate() {
            array.obj(self).set(bounds + 4 * index, length);
            array.obj(self).set(bounds + 4 * (dimensions.len() + index), lower);
        }
        Ok(array)
    }

    /// Does a small job that must succeed in a full heap: the limit refuses none of its movable objects.
    pub fn beyond_heap_limit<R>(&mut self, job: impl FnOnce(&mut Self) -> R) -> R {
        let before = self.may_exceed_heap_limit.replace(true);
        let result = job(self);
        self.may_exceed_heap_limit.set(before);
        result
    }

    /// The new object's address, good until the next collection.
    pub(crate) fn allocate_prepared(
        &mut self,
        handle: usize,
        length: isize,
        placement: Placement,
    ) -> Result<usize, Thrown> {
        let heap = &self.runtime().heap;
        if length as usize > MAX_STRING_LENGTH {
            self.check_length(handle, length)?;
        }
        let is_urgent = placement == Placement::Movable && self.may_exceed_heap_limit.get();
        let placement = if is_urgent { Placement::Urgent } else { placement };
        loop {
            let context = &raw const self.context.heap;
            let cursor = self.context.heap.cursor.load(Ordering::Relaxed);
            // SAFETY: the handle is that of a complete method table, this thread is in managed mode, and its context
            // is made of atomics.
            let object = unsafe {
                let aside = |work: &dyn Fn()| self.sleeping(work);
                heap.allocate(&*context, &*(handle as *const MethodTable), length as u32, placement, aside)
            };
            if let Some(object) = object {
                if let Some(watcher) = self.runtime().watcher()
                    && !(cursor..=cursor + HEADER_SIZE as usize).contains(&object)
                    && let Some(ty) = crate::ids::type_at(handle)
                {
                    watcher.on_allocation(self, ty);
                }
                if self.runtime().events.wants(cilica_events::kinds::GC_ALLOCATION_TICK) {
                    // SAFETY: the object is new.
                    self.trace_allocation(unsafe { Obj::from_address(self, object) }.expect("a new object"));
                }
                return Ok(object);
            }
            if heap.collection_due(&self.context.heap).is_none() {
                return Err(self.throw_out_of_memory());
            }
            // Asked again once all have stopped, since another thread may have collected meanwhile.
            self.collect_if(false, |thread| heap.collection_due(&thread.context.heap));
        }
    }

    #[cold]
    fn check_length(&mut self, handle: usize, length: isize) -> Result<(), Thrown> {
        if length >= 0 && handle == self.runtime().types.string().handle() {
            Err(self.throw_out_of_memory())
        } else if length < 0 || length > i32::MAX as isize {
            Err(self.throw_trap(Trap::Overflow))
        } else if length > MAX_ARRAY_LENGTH as isize {
            Err(self.throw("System.OutOfMemoryException", "Array dimensions exceeded supported range."))
        } else {
            Ok(())
        }
    }
}
