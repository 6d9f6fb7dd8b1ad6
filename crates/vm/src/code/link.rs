//! Gives symbols their values.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use cilica_jit_api::Symbol;
use cilica_types::{Lifetime, LoadError};
use hashbrown::HashMap;

use super::Baseline;
use crate::exceptions::{OrThrow, Thrown};
use crate::ids;
use crate::object::Immovable;
use crate::runtime::Runtime;
use crate::stored::optimized::StoredSymbol;
use crate::threads::mutator::Mutator;

/// The words through which optimized code reaches symbols that were unbound when it was compiled.
#[derive(Default)]
pub(crate) struct LazyWords(Mutex<HashMap<Symbol, &'static LazyWord>>);

#[repr(C)]
struct LazyWord {
    value: AtomicUsize,
    symbol: LazySymbol,
    user: Lifetime,
}

enum LazySymbol {
    Known(Symbol),
    Stored(StoredSymbol),
}

impl Runtime {
    /// For listings and messages.
    pub(crate) fn describe(&self, symbol: Symbol) -> String {
        match symbol {
            Symbol::Type(ty) => ids::ty(ty).to_string(),
            Symbol::TypeObject(ty) => format!("typeof({})", ids::ty(ty)),
            Symbol::ClassInitialized(ty) => format!("initializer of {}", ids::ty(ty)),
            Symbol::String(literal) => format!("{:?}", String::from_utf16_lossy(&self.environment.literal(literal))),
            Symbol::Constrained(ty, method) => format!("{} of {}", ids::method(method), ids::ty(ty)),
            Symbol::Method(method)
            | Symbol::Dispatch(method)
            | Symbol::MethodHandle(method)
            | Symbol::NativeImport(method)
            | Symbol::NativeEntry(method) => ids::method(method).to_string(),
            Symbol::FieldHandle(field) | Symbol::StaticAddress(field) | Symbol::ThreadStatic(field) => {
                format!("{}::{}", ids::field(field).owner(), ids::field(field).name())
            }
        }
    }

    /// An exact symbol's value for code of `user`, unless getting it would allocate or run managed code.
    pub(crate) fn existing_value(&self, symbol: Symbol, user: Lifetime) -> Result<Option<usize>, LoadError> {
        Ok(match symbol {
            Symbol::Type(ty) => {
                self.prepare_type(ids::ty(ty))?;
                Some(ids::ty(ty).handle())
            }
            Symbol::TypeObject(ty) => self.existing_type_object(ids::ty(ty)).map(Immovable::address),
            Symbol::String(literal) => {
                self.interned_for(&self.environment.literal(literal), user).map(Immovable::address)
            }
            Symbol::Method(method) => Some(self.cell(ids::method(method))),
            Symbol::Dispatch(method) => Some(self.dispatch_cell(ids::method(method))),
            Symbol::Constrained(ty, method) => {
                Some(self.cell(self.environment.constrained_target(ids::ty(ty), ids::method(method))?))
            }
            Symbol::MethodHandle(method) => Some(ids::method(method).raw()),
            Symbol::FieldHandle(field) => Some(ids::field(field).raw()),
            Symbol::StaticAddress(field) => self.existing_static_address(ids::field(field))?,
            Symbol::ThreadStatic(field) => Some(std::ptr::from_ref(self.thread_static(ids::field(field))?) as usize),
            Symbol::ClassInitialized(ty) => self.is_initialized(ids::ty(ty)).then_some(1),
            Symbol::NativeImport(_) | Symbol::NativeEntry(_) => None,
        })
    }

    /// Only permanent code shares its words.
    pub(crate) fn lazy_word(&self, symbol: Symbol, user: Lifetime) -> &'static AtomicUsize {
        let make = || user.keep(LazyWord { value: AtomicUsize::new(0), symbol: LazySymbol::Known(symbol), user });
        if user.is_collectible() {
            return &make().value;
        }
        &self.lazy_words.0.lock().expect("poisoned").entry(symbol).or_insert_with(make).value
    }

    pub(crate) fn stored_lazy_word(&self, symbol: StoredSymbol) -> &'static AtomicUsize {
        let user = self.types.permanent();
        &user.keep(LazyWord { value: AtomicUsize::new(0), symbol: LazySymbol::Stored(symbol), user }).value
    }
}

impl Mutator {
    /// Of a symbol that is no callee.
    pub(crate) fn slot_value(&mut self, baseline: Baseline, index: u32) -> Result<usize, Thrown> {
        match baseline.table.symbol(baseline.form, index).load(Ordering::Acquire) {
            0 => self.bind_slot(baseline, index),
            value => Ok(value),
        }
    }

    /// For the baseline frame that has just left managed code.
    pub(crate) fn bind_own_slot(&mut self, index: u32) -> Result<usize, Thrown> {
        let table = self.stopped_link_table();
        let current =
            self.runtime().existing_baseline(table.method()).filter(|it| it.table.address() == table.address());
        // After an edit, only the frame knows its code.
        let baseline = current.or_else(|| self.frames().next()?.linked_baseline());
        self.bind_slot(baseline.expect("the code that binds"), index)
    }

    fn bind_slot(&mut self, Baseline { table, form, .. }: Baseline, index: u32) -> Result<usize, Thrown> {
        let place = table.symbol(form, index);
        let started = (!form.is_stored()).then(Instant::now);
        let runtime = self.runtime();
        let (method, user) = (table.method(), table.method().lifetime());
        let symbol = form.symbol(index, &method.originals(), &runtime.environment).or_throw(self)?;
        let existing = runtime.existing_value(symbol, user).or_throw(self)?;
        // Stock .NET loads these types while it compiles, so they count as compile time here too.
        started.into_iter().for_each(|started| runtime.compiled.add_time(started));
        self.bind(symbol, user, existing, place)
    }

    /// # Safety
    /// `address` must come from [`Runtime::lazy_word`] or [`Runtime::stored_lazy_word`].
    pub(crate) unsafe fn bind_word(&mut self, address: usize) -> Result<usize, Thrown> {
        // SAFETY: the value is the first field of its record.
        let word = unsafe { &*(address as *const LazyWord) };
        let symbol = match word.symbol {
            LazySymbol::Known(symbol) => symbol,
            LazySymbol::Stored(symbol) => symbol.get(&self.runtime().environment).or_throw(self)?,
        };
        let existing = self.runtime().existing_value(symbol, word.user).or_throw(self)?;
        self.bind(symbol, word.user, existing, &word.value)
    }

    pub(crate) fn bind(
        &mut self,
        symbol: Symbol,
        user: Lifetime,
        existing: Option<usize>,
        place: &AtomicUsize,
    ) -> Result<usize, Thrown> {
        let runtime = self.runtime();
        let value = match (existing, symbol) {
            (Some(value), _) => value,
            (_, Symbol::TypeObject(ty)) => self.type_object(ids::ty(ty))?.address(),
            (_, Symbol::String(literal)) => self.intern_for(&runtime.environment.literal(literal), user)?.address(),
            (_, Symbol::StaticAddress(field)) => self.static_address(ids::field(field))?,
            (_, Symbol::NativeImport(method)) => (runtime.bindings.resolve_native_import)(self, ids::method(method))?,
            (_, Symbol::NativeEntry(method)) => self.native_entry(ids::method(method))?,
            (_, Symbol::ClassInitialized(ty)) if self.initialize_class(ids::ty(ty))? => 1,
            // Still running: other threads must come here too, and wait.
            (_, Symbol::ClassInitialized(_)) => return Ok(1),
            _ => unreachable!("{symbol:?} always has a value"),
        };
        place.store(value, Ordering::Release);
        Ok(value)
    }
}
