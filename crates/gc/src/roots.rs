//! The roots that the runtime reports, and the objects that interior pointers among them lie in.

use crate::heap::State;
use crate::layout::Layout;
use crate::object::{Object, Slot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RootKind {
    /// An object reference, or null. One that points outside the heap is ignored.
    Ref,
    /// Any bits. If they point into an object or just past it, it stays alive and they move with it.
    Byref,
    /// Any bits. If they point into an object or just past it, it stays alive and where it is.
    Pinned,
    /// A word that may or may not be a pointer. Treated as `Pinned`.
    Conservative,
}

/// Gathers the roots of one collection. A slot may be reported more than once.
pub struct Roots {
    layout: Layout,
    pub(crate) judges_old: bool,
    pub(crate) references: Vec<Slot>,
    /// Each pointer, with the slot to update; one with no slot pins its object.
    pointers: Vec<(usize, Option<Slot>)>,
}

/// A byref, as a distance from the object that it lies in.
pub(crate) struct Interior {
    pub slot: Slot,
    pub object: Object,
    pub offset: usize,
}

impl Roots {
    pub(crate) fn new(layout: Layout) -> Self {
        Self { layout, judges_old: false, references: Vec::with_capacity(128), pointers: Vec::with_capacity(32) }
    }

    /// Whether this collection may find old objects dead.
    pub fn judges_old(&self) -> bool {
        self.judges_old
    }

    /// # Safety
    /// `slot` is the address of an aligned word outside the heap, which holds what `kind` says and is the
    /// collector's to read and write until the collection ends.
    #[inline]
    pub unsafe fn report(&mut self, slot: usize, kind: RootKind) {
        // SAFETY: as the caller promises.
        let slot = unsafe { Slot::at(slot) };
        let value = slot.get();
        match kind {
            RootKind::Ref if self.layout.contains(value) => self.references.push(slot),
            RootKind::Ref => {}
            RootKind::Byref => self.add_pointer(value, Some(slot)),
            RootKind::Pinned | RootKind::Conservative => self.pin(value),
        }
    }

    /// Reports a [`RootKind::Pinned`] root by its value.
    #[inline]
    pub fn pin(&mut self, pointer: usize) {
        self.add_pointer(pointer, None);
    }

    #[inline]
    fn add_pointer(&mut self, pointer: usize, slot: Option<Slot>) {
        // A pointer just past an object may be just past its space.
        if self.layout.contains(pointer.wrapping_sub(1)) {
            self.pointers.push((pointer, slot));
        }
    }

    /// The pinned objects, ascending, and the byrefs. Old objects count only with `includes_old`.
    pub(crate) fn resolve(&mut self, state: &State, includes_old: bool) -> (Vec<Object>, Vec<Interior>) {
        self.pointers.sort_unstable_by_key(|&(pointer, _)| pointer);
        let mut finder = state.young.finder();
        let (mut pinned, mut interiors) = (Vec::new(), Vec::new());
        for &(pointer, slot) in &self.pointers {
            let object = match self.layout.is_young(pointer - 1) {
                true => finder.find(pointer),
                false if includes_old => state.old.find(pointer),
                false => break,
            };
            match (object, slot) {
                (Some(object), Some(slot)) => {
                    interiors.push(Interior { slot, object, offset: pointer - object.reference() })
                }
                (Some(object), None) if pinned.last() != Some(&object) => pinned.push(object),
                _ => {}
            }
        }
        (pinned, interiors)
    }
}
