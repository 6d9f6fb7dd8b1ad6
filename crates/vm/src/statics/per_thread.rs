//! `[ThreadStatic]` fields. Each thread keeps each one in a small object, by the field's number.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering;

use cilica_abi::object::{FIRST_FIELD, VECTOR_ELEMENTS};
use cilica_abi::thread::{THREAD_STATIC_NUMBER, THREAD_STATIC_OFFSET};
use cilica_types::{Field, Lifetime, LoadError, Type};

use crate::exceptions::Thrown;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::unloading::Collectible;

/// The value of a thread-static field's symbol. The `thread_static` helper reads the first two words.
#[repr(C)]
pub(crate) struct ThreadStatic {
    /// Past the end of every table if the field is collectible: its lifetime then has the holders.
    index: usize,
    /// Of the value within its holder.
    offset: usize,
    holder: Type,
    lifetime: Lifetime,
}

#[derive(Default)]
pub(crate) struct ThreadStatics {
    /// The address and length of `holders`, for the helper.
    pub table: Cell<usize>,
    pub count: Cell<usize>,
    holders: RefCell<Vec<usize>>,
}

impl ThreadStatic {
    /// One of the words that generated code may read.
    pub fn word(&self, offset: u32) -> Option<usize> {
        match offset {
            THREAD_STATIC_NUMBER => Some(self.index),
            THREAD_STATIC_OFFSET => Some(self.offset),
            _ => None,
        }
    }
}

impl ThreadStatics {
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

/// The type of a small object that can hold the field's value, and the value's offset in it.
pub(crate) fn holder_of(field: Field) -> Result<(Type, u32), LoadError> {
    let ty = field.field_type()?;
    Ok(if ty.is_value_type() { (ty, FIRST_FIELD) } else { (ty.vector()?, VECTOR_ELEMENTS) })
}

impl Runtime {
    pub(crate) fn thread_static(&self, field: Field) -> Result<&'static ThreadStatic, LoadError> {
        let (holder, offset) = holder_of(field)?;
        Ok(self.attached(
            || field.lifetime(),
            field.attachment(),
            || ThreadStatic {
                index: if field.lifetime().is_collectible() {
                    usize::MAX
                } else {
                    self.statics.thread_static_count.fetch_add(1, Ordering::Relaxed)
                },
                lifetime: field.lifetime(),
                offset: offset as usize,
                holder,
            },
        ))
    }
}

impl Mutator {
    /// The addresses of the references to holders, those in the context included.
    pub(crate) fn thread_static_roots(&self) -> impl Iterator<Item = usize> {
        let count = self.statics.count.get();
        let near = self.context.thread_statics.as_flattened().iter().take(count).map(|word| word.as_ptr() as usize);
        (self.statics.table.get()..).step_by(8).take(count).chain(near)
    }

    pub(crate) fn thread_static_address(&mut self, field: &ThreadStatic) -> Result<usize, Thrown> {
        let length = usize::from(field.offset == VECTOR_ELEMENTS as usize);
        if let Some(collectible) = Collectible::of(field.lifetime) {
            let key = (self.managed_id(), std::ptr::from_ref(field) as usize);
            let known = collectible.owned().thread_statics.get(&key).copied();
            let kept = match known {
                Some(kept) => kept,
                None => self.allocate(field.holder, length).map(|holder| self.keep_for(field.lifetime, holder))?,
            };
            collectible.owned().thread_statics.insert(key, kept);
            return Ok(kept.root(self).bits() + field.offset);
        }
        if self.statics.get(field.index) == 0 {
            let holder = self.allocate(field.holder, length)?;
            let holder = holder.bits();
            self.statics.set(field.index, holder);
            if let Some(near) = self.context.thread_statics.as_flattened().get(field.index) {
                near.store(holder, Ordering::Relaxed);
            }
        }
        Ok(self.statics.get(field.index) + field.offset)
    }
}
