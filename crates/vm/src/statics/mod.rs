//! Where static fields live. Each gets its storage on first use: with its type, or if it holds
//! references, in an immovable object, which the write barrier treats like any old one.

pub(crate) mod initialize;
pub(crate) mod per_thread;

use std::alloc::Layout;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use cilica_types::{Field, LoadError};

use crate::exceptions::{OrThrow, Thrown};
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;

const REFERENCES_PER_ARRAY: usize = 256;

#[derive(Default)]
pub(crate) struct Statics {
    /// The unused elements of the newest array of reference-type fields.
    free_references: Mutex<std::ops::Range<usize>>,
    thread_static_count: AtomicUsize,
    initializers: initialize::Initializers,
}

impl Statics {
    pub fn forget_dead(&self) {
        self.initializers.forget_dead();
    }
}

/// Sets a field's attachment to `value`, unless another thread got there first.
fn publish(field: Field, value: usize) -> usize {
    field
        .attachment()
        .compare_exchange(0, value, Ordering::AcqRel, Ordering::Acquire)
        .map_or_else(|winner| winner, |_| value)
}

impl Runtime {
    /// A static field's address, unless it is yet to be given one in the heap.
    pub fn existing_static_address(&self, field: Field) -> Result<Option<usize>, LoadError> {
        let address = field.attachment().load(Ordering::Acquire);
        if address != 0 {
            return Ok(Some(address));
        }
        if let Some(address) = field.rva_address()? {
            return Ok(Some(publish(field, address)));
        }
        let shape = field.field_type()?.shape()?;
        if !shape.roots.is_empty() {
            return Ok(None);
        }
        let size = shape.size as usize;
        let layout =
            Layout::from_size_align(size, size.next_power_of_two().clamp(8, 16)).expect("a loaded type's size");
        Ok(Some(publish(field, field.lifetime().zeroed(layout))))
    }
}

impl Mutator {
    /// Where a static field is, for this thread. Does not initialize its class. A thread-static
    /// field's address is good only until the next collection.
    pub fn static_address(&mut self, field: Field) -> Result<usize, Thrown> {
        let runtime = self.runtime();
        if field.is_thread_static() {
            let record = runtime.thread_static(field).or_throw(self)?;
            return self.thread_static_address(record);
        }
        if let Some(address) = runtime.existing_static_address(field).or_throw(self)? {
            return Ok(address);
        }
        let ty = field.field_type().or_throw(self)?;
        let address = if ty.is_value_type() {
            self.allocate_immovable(ty, 0, field.lifetime())?.obj(self).data()
        } else if field.lifetime().is_collectible() {
            let array = runtime.types.object().vector().or_throw(self)?;
            self.allocate_immovable(array, 1, field.lifetime())?.obj(self).elements()
        } else {
            self.new_reference_slot()?
        };
        runtime.note_static(field, address);
        Ok(publish(field, address))
    }

    fn new_reference_slot(&mut self) -> Result<usize, Thrown> {
        let runtime = self.runtime();
        let free = || runtime.statics.free_references.lock().expect("poisoned");
        if let Some(word) = free().next() {
            return Ok(8 * word);
        }
        let ty = runtime.types.object().vector().or_throw(self)?;
        let first = self.allocate_immovable(ty, REFERENCES_PER_ARRAY, runtime.types.permanent())?.obj(self).elements();
        *free() = first / 8 + 1..first / 8 + REFERENCES_PER_ARRAY;
        Ok(first)
    }

    fn static_reference_address(&mut self, field: Field) -> Result<usize, Thrown> {
        debug_assert!(field.field_type().is_ok_and(|ty| ty.is_reference_type()));
        self.static_address(field)
    }

    pub fn static_reference(&mut self, field: Field) -> Result<crate::Handle, Thrown> {
        let address = self.static_reference_address(field)?;
        // SAFETY: the callers name fields of CoreLib that hold references.
        Ok(unsafe { self.root_address(crate::memory::read(address)) })
    }

    pub fn set_static_reference(&mut self, field: Field, value: crate::Handle) -> Result<(), Thrown> {
        let address = self.static_reference_address(field)?;
        // SAFETY: the callers name fields of CoreLib that hold references.
        unsafe { self.runtime().heap.store_reference(&self.context.heap, address, value.bits()) };
        Ok(())
    }
}

impl Mutator {
    /// Whether a static reference field is not null. It initializes and allocates nothing.
    pub fn is_static_set(&self, field: Field) -> bool {
        let address = self.runtime().existing_static_address(field).ok().flatten();
        // SAFETY: that is the field's storage.
        address.is_some_and(|address| unsafe { crate::memory::read::<usize>(address) } != 0)
    }
}
