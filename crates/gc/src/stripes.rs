//! What lets threads make handles and finalizable objects without one lock for all: each processor has a stripe, with
//! some free handles and its newest entries, which a collection merges into the tables.

use std::sync::{Mutex, MutexGuard};

use crate::handles::Handle;
use crate::heap::lock;
use crate::object::Object;
use crate::os;

const STRIPES: usize = 16;

#[derive(Default)]
pub(crate) struct Stripe {
    pub free_handles: Vec<Handle>,
    /// Those that have come to refer to young objects.
    pub listed_handles: Vec<Handle>,
    pub finalizable: Vec<Object>,
}

#[derive(Default)]
#[repr(align(128))]
struct Padded(Mutex<Stripe>);

#[derive(Default)]
pub(crate) struct Stripes([Padded; STRIPES]);

impl Stripes {
    pub fn own(&self) -> MutexGuard<'_, Stripe> {
        lock(&self.0[os::current_processor() as usize % STRIPES].0)
    }

    pub fn all(&self) -> [MutexGuard<'_, Stripe>; STRIPES] {
        self.0.each_ref().map(|stripe| lock(&stripe.0))
    }
}

/// A table, with every stripe locked too.
pub(crate) struct Whole<'heap, Table> {
    pub table: MutexGuard<'heap, Table>,
    pub stripes: [MutexGuard<'heap, Stripe>; STRIPES],
}

impl<Table> std::ops::Deref for Whole<'_, Table> {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.table
    }
}

impl<Table> std::ops::DerefMut for Whole<'_, Table> {
    fn deref_mut(&mut self) -> &mut Table {
        &mut self.table
    }
}
