//! `[ThreadStatic]` fields. Each thread keeps each one in a small object, by the field's number.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering;

use cilica_abi::object::{FIRST_FIELD, VECTOR_ELEMENTS};
use cilica_types::{Field, LoadError, Type};

use crate::exceptions::Thrown;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;

/// The value of a thread-static field's symbol. The `thread_static` helper reads the first two words.
#[repr(C)]
pub(crate) struct ThreadStatic {
    index: usize,
    /// Of the value within its holder.
    offset: usize,
    holder: Type,
}

#[derive(Default)]
pub(crate) struct ThreadStatics {
    /// The address and length of `holders`, for the helper.
    pub table: Cell<usize>,
    pub count: Cell<usize>,
    holders: RefCell<Vec<usize>>,
}

impl ThreadStatics {
    pub fn slots(&self) -> impl Iterator<Item = usize> + use<> {
        (self.table.get()..).step_by(8).take(self.count.get())
    }

    fn get(&self, index: usize) -> usize {
        self.holders.borrow().get(index).copied().unwrap_or(0)
    }

    fn set(&self, index: usize, holder: usize) {
        let mut holders = self.holders.borrow_mut();
        if holders.len() <= index {
            holders.resize(index + 1, 0);
        }
        holders[index] = holder;
        self.table.set(holders.as_mut_ptr() as usize);
        self.count.set(holders.len());
    }
}

impl Runtime {
    pub(crate) fn thread_static(&self, field: Field) -> Result<&'static ThreadStatic, LoadError> {
        let ty = field.field_type()?;
        let (holder, offset) = if ty.is_value_type() { (ty, FIRST_FIELD) } else { (ty.vector()?, VECTOR_ELEMENTS) };
        Ok(self.attached(field.attachment(), || ThreadStatic {
            index: self.statics.thread_static_count.fetch_add(1, Ordering::Relaxed),
            offset: offset as usize,
            holder,
        }))
    }
}

impl Mutator {
    pub(crate) fn thread_static_address(&mut self, field: &ThreadStatic) -> Result<usize, Thrown> {
        if self.statics.get(field.index) == 0 {
            let holder = self.allocate(field.holder, usize::from(field.offset == VECTOR_ELEMENTS as usize))?;
            self.statics.set(field.index, holder.bits());
        }
        Ok(self.statics.get(field.index) + field.offset)
    }
}
