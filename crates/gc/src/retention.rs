//! Finds what keeps an object alive.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use crate::handles::HandleKind;
use crate::heap::Heap;
use crate::object::Object;
use crate::roots::Roots;

/// What holds an object of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// A reported root at this address.
    Root(usize),
    /// A reported pinning root.
    Pin,
    Handle,
    /// Nothing: it is immortal.
    Nothing,
    /// The word at this offset in the object before it.
    Field(usize),
    /// The type of the object before it.
    Type,
    /// A dependent handle whose target is the object before it.
    Dependence,
}

impl Heap {
    /// A shortest chain of objects from a root to `target`. Objects that wait for their finalizers do not count.
    ///
    /// # Safety
    /// As for [`Self::collect`].
    pub unsafe fn path_to(&self, target: usize, report_roots: impl FnOnce(&mut Roots)) -> Option<Vec<(Holder, usize)>> {
        let mut roots = Roots::new(self.layout);
        report_roots(&mut roots);
        let (state, handles) = (self.state(), self.handles());
        let (pinned, interiors) = roots.resolve(&state, true);
        let mut pending: VecDeque<(Option<usize>, Holder, usize)> = VecDeque::new();
        pending.extend(state.immortals.iter().map(|object| (None, Holder::Nothing, object.reference())));
        for kind in [HandleKind::Strong, HandleKind::Pinned] {
            pending.extend(handles.of_kind(kind).map(|handle| (None, Holder::Handle, handle.target())));
        }
        pending.extend(roots.references.iter().map(|slot| (None, Holder::Root(slot.address()), slot.get())));
        pending.extend(interiors.iter().map(|it| (None, Holder::Root(it.slot.address()), it.object.reference())));
        pending.extend(pinned.iter().map(|object| (None, Holder::Pin, object.reference())));
        let mut dependents: HashMap<usize, Vec<usize>> = HashMap::new();
        handles
            .of_kind(HandleKind::Dependent)
            .for_each(|it| dependents.entry(it.target()).or_default().push(it.dependent()));

        let mut found = HashMap::new();
        while let Some((parent, holder, address)) = pending.pop_front().filter(|_| !found.contains_key(&target)) {
            let (true, Entry::Vacant(entry)) = (self.layout.contains(address), found.entry(address)) else { continue };
            entry.insert((parent, holder));
            // SAFETY: it came from a reference, and the world is stopped.
            let object = unsafe { Object::at(address) };
            let mut follow = |holder, value| pending.extend((value != 0).then_some((Some(address), holder, value)));
            object.visit_references(|slot| follow(Holder::Field(slot.address() - address), slot.get()));
            object.keeper_slot().into_iter().for_each(|slot| follow(Holder::Type, slot.get()));
            dependents.get(&address).into_iter().flatten().for_each(|&dependent| follow(Holder::Dependence, dependent));
        }
        let backwards = std::iter::successors(found.contains_key(&target).then_some(target), |object| found[object].0);
        let mut path: Vec<_> = backwards.map(|object| (found[&object].1, object)).collect();
        path.reverse();
        Some(path).filter(|path| !path.is_empty())
    }
}
