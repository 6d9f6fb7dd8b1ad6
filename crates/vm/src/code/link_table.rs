//! An exact method's link table. Baseline code updates it without locks, so all access is atomic.

use std::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize, Ordering};

use cilica_abi::cell::{Cell, link_table};
use cilica_types::{Lifetime, Method};

use super::BaselineForm;
use crate::calls::cells::address_of;

#[derive(Clone, Copy)]
pub(crate) struct LinkTable(usize);

impl LinkTable {
    pub fn new(lifetime: Lifetime, cell: &'static Cell, code: &BaselineForm) -> Self {
        let table = Self(crate::memory::words(
            lifetime,
            link_table::profile_word(code.symbol_count, code.profile_words).div_ceil(8) as usize,
        ));
        table.field::<AtomicUsize>(link_table::CELL).store(address_of(cell), Ordering::Relaxed);
        table
    }

    /// # Safety
    /// `address` must be a link table's.
    pub unsafe fn at(address: usize) -> Self {
        Self(address)
    }

    pub fn address(self) -> usize {
        self.0
    }

    fn field<T>(self, offset: u32) -> &'static T {
        // SAFETY: the callers below ask for an atomic, at an offset that they know to be inside.
        unsafe { &*((self.0 + offset as usize) as *const T) }
    }

    pub fn method(self) -> Method {
        let cell = self.field::<AtomicUsize>(link_table::CELL).load(Ordering::Relaxed);
        // SAFETY: `new` stored the method's cell there.
        crate::ids::method_at(unsafe { &*(cell as *const Cell) }.method.load(Ordering::Relaxed))
            .expect("a method's cell")
    }

    pub fn call_countdown(self) -> &'static AtomicI32 {
        self.field(link_table::CALL_COUNTDOWN)
    }

    pub fn loop_countdown(self) -> &'static AtomicI32 {
        self.field(link_table::LOOP_COUNTDOWN)
    }

    /// `code` must be the code that the table was made for, here and below.
    pub fn symbol(self, code: &BaselineForm, index: u32) -> &'static AtomicUsize {
        assert!(index < code.symbol_count);
        self.field(link_table::symbol(index))
    }

    pub fn profile_words(self, code: &BaselineForm) -> &'static [AtomicU32] {
        let start = self.0 + link_table::profile_word(code.symbol_count, 0) as usize;
        // SAFETY: the table was made with this many words there.
        unsafe { std::slice::from_raw_parts(start as *const AtomicU32, code.profile_words as usize) }
    }

    pub fn profile(self, code: &BaselineForm) -> Vec<u64> {
        self.profile_words(code).iter().map(|word| word.load(Ordering::Relaxed).into()).collect()
    }
}
