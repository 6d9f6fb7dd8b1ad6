//! The cells of a method, and the rest of what the runtime keeps for it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use cilica_abi::cell::Cell;
use cilica_types::Method;

use crate::code::Code;
use crate::runtime::Runtime;
use crate::{ids, transitions};

#[repr(C)]
pub(crate) struct MethodRecord {
    pub cell: Cell,
    /// Shared by all the instantiations of one form.
    pub baseline: CodeSlot,
    rarities: AtomicUsize,
}

/// Code that racing threads publish once, and that only an edit takes away.
#[derive(Default)]
pub(crate) struct CodeSlot(AtomicPtr<Code>);

impl CodeSlot {
    #[inline]
    pub fn get(&self) -> Option<&'static Code> {
        // SAFETY: only `&'static Code` is ever stored.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    /// Returns the code that won.
    pub fn publish(&self, code: &'static Code) -> &'static Code {
        let fresh = std::ptr::from_ref(code).cast_mut();
        let _ = self.0.compare_exchange(std::ptr::null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire);
        self.get().unwrap_or(code)
    }

    pub fn clear(&self) {
        self.0.store(std::ptr::null_mut(), Ordering::Release);
    }
}

/// The part of a method's record that few methods need.
#[derive(Default)]
pub(crate) struct Rarities {
    dispatch_cell: AtomicUsize,
    unboxing_cell: AtomicUsize,
    pub native_entry: AtomicUsize,
    invoke_thunk: OnceLock<Method>,
    /// It has passed verification, or need not.
    pub is_admitted: std::sync::atomic::AtomicBool,
    /// Of a shared form: importing it again might not give the slot IR of its baseline code.
    pub stays_in_baseline: std::sync::atomic::AtomicBool,
}

/// How a cell reaches its method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellKind {
    Own,
    /// Takes a box where the method takes the address of the value.
    Unboxing,
    /// Calls the first argument's implementation of the method.
    Dispatch,
}

pub(crate) fn new_cell(code: usize, data: usize, method: usize) -> Cell {
    Cell { code: code.into(), data: data.into(), method: method.into() }
}

pub(crate) fn address_of(cell: &'static Cell) -> usize {
    std::ptr::from_ref(cell) as usize
}

impl Runtime {
    pub(crate) fn record(&self, method: Method) -> &'static MethodRecord {
        self.attached(
            || method.lifetime(),
            method.attachment(),
            || MethodRecord {
                cell: new_cell(transitions::compile(), 0, method.raw()),
                baseline: CodeSlot::default(),
                rarities: AtomicUsize::new(0),
            },
        )
    }

    pub(crate) fn rarities(&self, method: Method) -> &'static Rarities {
        self.attached(|| method.lifetime(), &self.record(method).rarities, Rarities::default)
    }

    /// What reflection calls the method through.
    pub fn invoke_thunk(&self, method: Method) -> Result<Method, cilica_types::LoadError> {
        let known = &self.rarities(method).invoke_thunk;
        let thunk = known.get().map_or_else(|| self.environment.invoke_thunk(method), |&thunk| Ok(thunk))?;
        Ok(*known.get_or_init(|| thunk))
    }

    /// The method's own cell: what `ldftn` yields and `calli` takes.
    pub fn cell(&self, method: Method) -> usize {
        address_of(&self.record(method).cell)
    }

    pub fn dispatch_cell(&self, method: Method) -> usize {
        address_of(self.attached(
            || method.lifetime(),
            &self.rarities(method).dispatch_cell,
            || new_cell(transitions::dispatch(), 0, method.raw()),
        ))
    }

    /// The cell that calls the method with an object as `this`: for a value type's method, a box.
    pub fn cell_taking_object(&self, method: Method) -> usize {
        if !method.owner().is_value_type() || method.is_static() {
            return self.cell(method);
        }
        let make = || new_cell(transitions::unbox_and_call(), self.cell(method), method.raw());
        address_of(self.attached(|| method.lifetime(), &self.rarities(method).unboxing_cell, make))
    }

    /// A cell that calls a runtime function, for CoreLib's function pointers into the runtime.
    pub fn new_runtime_cell(&self, function: crate::Shim) -> usize {
        address_of(self.types.permanent().keep(new_cell(transitions::runtime_call(), function as usize, 0)))
    }

    /// The method that a cell stands for, if any.
    ///
    /// # Safety
    /// `cell` must be the address of a cell.
    pub unsafe fn cell_method(&self, cell: usize) -> Option<(Method, CellKind)> {
        // SAFETY: the caller's promise.
        let method = ids::method_at(unsafe { &*(cell as *const Cell) }.method.load(Ordering::Relaxed))?;
        let record = self.record(method);
        let kind = match cell {
            _ if cell == address_of(&record.cell) => CellKind::Own,
            _ if cell == self.rarities(method).dispatch_cell.load(Ordering::Acquire) => CellKind::Dispatch,
            _ if cell == self.rarities(method).unboxing_cell.load(Ordering::Acquire) => CellKind::Unboxing,
            _ => CellKind::Own,
        };
        Some((method, kind))
    }
}
