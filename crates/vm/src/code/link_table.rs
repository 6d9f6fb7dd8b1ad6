//! An exact method's link table. Baseline code updates it without locks, so all access is atomic.

use std::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize, Ordering};

use cilica_abi::cell::{Cell, link_table};
use cilica_types::{Lifetime, Method};

use super::BaselineForm;
use crate::calls::cells::{address_of, new_cell};

#[derive(Clone, Copy)]
pub(crate) struct LinkTable(usize);

/// For each symbol number, the cell that binds a callee and goes on to it.
pub(crate) struct Binders(&'static [Cell; u128::BITS as usize]);

impl Binders {
    pub fn new(permanent: Lifetime) -> Self {
        Self(permanent.keep(std::array::from_fn(|index| new_cell(crate::transitions::bind_callee(), index, 0))))
    }
}

impl LinkTable {
    pub fn new(lifetime: Lifetime, cell: &'static Cell, code: &BaselineForm, binders: &Binders) -> Self {
        let before = link_table::profile_word(code.profile_words, 0).unsigned_abs().next_multiple_of(8) as usize;
        let bytes = before + link_table::symbol(code.symbol_count) as usize;
        let table = Self(crate::memory::words(lifetime, bytes / 8) + before);
        table.field::<AtomicUsize>(link_table::CELL).store(address_of(cell), Ordering::Relaxed);
        let callees = code.callees();
        for (index, binder) in (0..code.symbol_count).zip(binders.0).filter(|(index, _)| callees >> index & 1 != 0) {
            table.symbol(code, index).store(address_of(binder), Ordering::Relaxed);
        }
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
        let start = self.0.wrapping_add_signed(link_table::profile_word(code.profile_words, 0) as isize);
        // SAFETY: the table was made with this many words there.
        unsafe { std::slice::from_raw_parts(start as *const AtomicU32, code.profile_words as usize) }
    }

    pub fn profile(self, code: &BaselineForm) -> Vec<u64> {
        self.profile_words(code).iter().map(|word| word.load(Ordering::Relaxed).into()).collect()
    }
}
