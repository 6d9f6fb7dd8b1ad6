//! The heap verifier. Its rules:
//!
//! - No object is left forwarded or pinned, and old objects do not overlap.
//! - Every reference in an object, a handle, a root or the finalization tables is null, lies outside
//!   the heap, or is the address of an object. Once a concurrent cycle has marked, only the marked are objects.
//! - Every old slot that holds a young reference is in the log, and every such handle is listed.

use std::collections::HashSet;

use crate::barrier::UNTYPED;
use crate::header::{FORWARDED, PINNED};
use crate::heap::{Heap, State};
use crate::object::{Object, Slot};
use crate::roots::Roots;

impl Heap {
    /// Describes the first broken rule that it finds.
    ///
    /// # Safety
    /// No other thread touches an object, a handle or a context until this returns.
    pub unsafe fn verify(&self) -> Result<(), String> {
        let mut state = self.state();
        state.retire_buffers();
        self.verify_state(&state)
    }

    pub(crate) fn verify_roots(&self, state: &State, roots: &Roots) -> Result<(), String> {
        let mut slots = roots.references.clone();
        slots.sort_unstable_by_key(|slot| slot.get());
        let mut finder = state.young.finder();
        let mut is_object = |value| match self.layout.is_young(value) {
            true => finder.find(value).is_some_and(|object| object.reference() == value),
            false => state.old.is_object(value),
        };
        match slots.into_iter().find(|slot| !is_object(slot.get())) {
            Some(slot) => Err(format!("the root at {:#x} holds {:#x}, which is no object", slot.address(), slot.get())),
            None => Ok(()),
        }
    }

    pub(crate) fn verify_state(&self, state: &State) -> Result<(), String> {
        let young: HashSet<usize> = state.young.objects().map(Object::reference).collect();
        let logged: HashSet<usize> = state.log.iter().map(|entry| entry & !UNTYPED).collect();
        let is_valid = |value: usize| match self.layout.is_young(value) {
            true => young.contains(&value),
            false if self.layout.contains(value) => state.old.is_object(value),
            false => value == 0 || value.is_multiple_of(size_of::<usize>()) && value < 1 << 56,
        };
        let fault_in = |slot: Slot, is_remembered: bool| match slot.get() {
            value if !is_valid(value) => Some(format!("holds {value:#x}, which is no object")),
            value if self.layout.is_young(value) && !is_remembered => {
                Some(format!("holds the young {value:#x}, which was stored without the barrier"))
            }
            _ => None,
        };

        let mut old_end = 0;
        for object in state.young.objects().chain(state.old.objects()) {
            let reference = object.reference();
            let name = || format!("the object at {reference:#x}, of the type at {:p},", object.method_table());
            let is_young = self.layout.is_young(reference);
            if object.header_word().get() & (FORWARDED | PINNED) != 0 {
                return Err(format!("{} has the header {:#x}", name(), object.header_word().get()));
            }
            if !is_young && object.start() < std::mem::replace(&mut old_end, object.extent().end) {
                return Err(format!("{} overlaps the one before it", name()));
            }
            let mut result = Ok(());
            object.visit_references(|slot| {
                let is_remembered = is_young || !self.layout.is_young(slot.get()) || logged.contains(&slot.address());
                if let Some(fault) = fault_in(slot, is_remembered) {
                    result = Err(format!("offset {} of {} {fault}", slot.address() - reference, name()));
                }
            });
            result?;
        }
        if let Some(object) = self.finalization().objects().find(|object| !is_valid(object.reference())) {
            return Err(format!("{:#x} is registered for finalization, and is no object", object.reference()));
        }
        let faulty_handle = self.handles().slots().find_map(|(slot, listed)| Some((slot, fault_in(slot, listed)?)));
        faulty_handle.map_or(Ok(()), |(slot, fault)| Err(format!("the handle at {:#x} {fault}", slot.address())))
    }
}
