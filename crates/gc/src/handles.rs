//! Handles: references held outside the heap. A handle is the address of a word that holds its target,
//! which CoreLib reads without asking.
//!
//! The handles that may refer to young objects are listed, so a nursery collection visits only those.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::heap::{Heap, lock};
use crate::layout::Layout;
use crate::object::{Object, Slot};
use crate::roots::Roots;
use crate::stripes::{Stripe, Whole};
use crate::trace::Liveness;

const RECORDS_PER_CHUNK: usize = 128;
/// A stripe takes free handles from the table, and gives them back, this many at a time.
const BATCH: usize = 32;

/// The first four have the values of `GCHandleType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandleKind {
    /// Cleared when the target is unreachable, before its finalizer runs.
    Weak,
    /// Cleared when not even a finalizer can reach the target.
    WeakTrackingResurrection,
    Strong,
    Pinned,
    /// Holds its target as `WeakTrackingResurrection` does, and keeps a dependent alive while the target is.
    Dependent,
    /// `Strong` while the heap's root test says so of its counter, otherwise `WeakTrackingResurrection`.
    Counted,
}

#[derive(Default)]
#[repr(C)]
struct Record {
    target: AtomicUsize,
    /// Or a counted handle's counter, which is outside the heap.
    dependent: AtomicUsize,
    /// `None` while free. Used under any stripe's lock by the handle's owner, and otherwise under all.
    kind: Cell<Option<HandleKind>>,
    /// Whether the record is in the table's young list, or a stripe's.
    listed: AtomicBool,
}

/// Valid from its creation until it is freed or the heap is dropped. Its value must be read and written
/// only while no collection can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(NonZeroUsize);

impl Handle {
    /// `None` for zero. The two low bits, which CoreLib uses as tags, are ignored.
    ///
    /// # Safety
    /// `address` is zero, or came from [`Self::address`] of a handle that is still valid.
    #[inline]
    pub unsafe fn from_address(address: usize) -> Option<Self> {
        NonZeroUsize::new(address & !3).map(Self)
    }

    /// The address of the word that holds the target.
    #[inline]
    pub fn address(self) -> usize {
        self.0.get()
    }

    #[inline]
    pub fn target(self) -> usize {
        self.record().target.load(Ordering::Acquire)
    }

    #[inline]
    pub fn dependent(self) -> usize {
        self.record().dependent.load(Ordering::Acquire)
    }

    fn of(record: &Record) -> Self {
        Self(ptr::NonNull::from(record).expose_provenance())
    }

    #[inline]
    fn record(&self) -> &Record {
        // SAFETY: a handle is the address of a record, and the table never moves one, nor frees one that is in use.
        unsafe { &*(self.address() as *const Record) }
    }

    fn kind(self) -> Option<HandleKind> {
        self.record().kind.get()
    }

    /// The words of the target and the dependent.
    fn slots(self) -> [Slot; 2] {
        // SAFETY: they are words of the record.
        [&self.record().target, &self.record().dependent].map(|word| unsafe { Slot::at(word.as_ptr() as usize) })
    }

    fn target_object(self) -> Option<Object> {
        // SAFETY: a handle's target is null or an object.
        (self.target() != 0).then(|| unsafe { Object::at(self.target()) })
    }

    fn free_into(self, free: &mut Vec<Handle>) {
        if self.record().kind.take().is_some() {
            self.slots().iter().for_each(|slot| slot.set(0));
            free.push(self);
        }
    }

    fn list_in(self, young: &mut Vec<Handle>) {
        let listed = &self.record().listed;
        if !listed.load(Ordering::Relaxed) && !listed.swap(true, Ordering::Relaxed) {
            young.push(self);
        }
    }

    fn refers_to_young(self, layout: &Layout) -> bool {
        layout.is_young(self.target()) || layout.is_young(self.dependent())
    }
}

#[derive(Default)]
pub(crate) struct HandleTable {
    chunks: Vec<Box<[Record]>>,
    free: Vec<Handle>,
    /// The handles that may refer to young objects. During a full collection, all that are in use.
    young: Vec<Handle>,
    is_counted_root: Option<Box<dyn Fn(usize) -> bool + Send>>,
}

impl HandleTable {
    fn take_free(&mut self) -> Vec<Handle> {
        if self.free.is_empty() {
            self.chunks.push((0..RECORDS_PER_CHUNK).map(|_| Record::default()).collect());
            self.free.extend(self.chunks[self.chunks.len() - 1].iter().rev().map(Handle::of));
        }
        self.free.split_off(self.free.len().saturating_sub(BATCH))
    }

    pub fn free(&mut self, handle: Handle) {
        handle.free_into(&mut self.free);
    }

    fn in_use(&self) -> impl Iterator<Item = Handle> {
        self.chunks.iter().flatten().map(Handle::of).filter(|handle| handle.kind().is_some())
    }

    fn condemned(&self, kind: HandleKind) -> impl Iterator<Item = Handle> {
        self.young.iter().copied().filter(move |handle| handle.kind() == Some(kind))
    }

    /// Starts a collection: adds the strong and the pinned handles to its roots.
    pub fn report_roots(&mut self, roots: &mut Roots, is_full: bool) {
        if is_full {
            self.in_use().collect::<Vec<_>>().into_iter().for_each(|handle| handle.list_in(&mut self.young));
        }
        roots.references.extend(self.condemned(HandleKind::Strong).map(|handle| handle.slots()[0]));
        if let Some(is_root) = &self.is_counted_root {
            let counted = self.condemned(HandleKind::Counted).filter(|handle| handle.target() != 0);
            roots
                .references
                .extend(counted.filter(|handle| is_root(handle.dependent())).map(|handle| handle.slots()[0]));
        }
        self.condemned(HandleKind::Pinned).for_each(|handle| roots.pin(handle.target()));
    }

    pub fn report_pinned(&self, roots: &mut Roots) {
        self.in_use()
            .filter(|handle| handle.kind() == Some(HandleKind::Pinned))
            .for_each(|handle| roots.pin(handle.target()));
    }

    /// Keeps alive the dependents of live targets, which may make more targets live.
    pub fn trace_dependents<L: Liveness>(&self, tracer: &mut L) {
        let mut waiting: Vec<_> = self.condemned(HandleKind::Dependent).collect();
        loop {
            let before = waiting.len();
            waiting.retain(|handle| {
                let is_alive = handle.target_object().and_then(|target| tracer.survivor(target)).is_some();
                if is_alive {
                    tracer.trace(handle.slots()[1]);
                }
                !is_alive
            });
            if waiting.len() == before {
                return;
            }
            // A chain of handles is as likely to run backwards as forwards.
            waiting.reverse();
        }
    }

    /// Updates the handles of one kind whose targets have survived, and clears the others.
    pub fn clear_dead<L: Liveness>(&self, kind: HandleKind, tracer: &L) {
        for handle in self.condemned(kind) {
            match handle.target_object().and_then(|target| tracer.survivor(target)) {
                Some(target) => handle.slots()[0].set(target.reference()),
                None => handle.slots().iter().for_each(|slot| slot.set(0)),
            }
        }
    }

    /// Clears the handles that outlast finalization.
    pub fn clear_dead_for_good(&self, tracer: &impl Liveness) {
        for kind in [HandleKind::WeakTrackingResurrection, HandleKind::Counted, HandleKind::Dependent] {
            self.clear_dead(kind, tracer);
        }
    }

    pub fn end_collection(&mut self, layout: &Layout, is_full: bool) {
        self.young.retain(|handle| {
            let stays = handle.refers_to_young(layout);
            handle.record().listed.store(stays, Ordering::Relaxed);
            stays
        });
        if is_full && self.free.len() > self.chunks.len() * RECORDS_PER_CHUNK / 2 {
            self.chunks.retain(|chunk| chunk.iter().any(|record| record.kind.get().is_some()));
            let handles = self.chunks.iter().flatten().rev().map(Handle::of);
            self.free = handles.filter(|handle| handle.kind().is_none()).collect();
        }
        if is_full {
            self.young.shrink_to_fit();
        }
    }

    /// Every word that holds a reference, and whether a nursery collection would see it.
    pub fn slots(&self) -> impl Iterator<Item = (Slot, bool)> {
        self.in_use()
            .flat_map(|handle| handle.slots().map(|slot| (slot, handle.record().listed.load(Ordering::Relaxed))))
    }
}

impl Heap {
    /// The table with all that the stripes held, and with no thread able to change a handle.
    pub(crate) fn handles(&self) -> Whole<'_, HandleTable> {
        let mut whole = Whole { stripes: self.stripes.all(), table: lock(&self.handle_table) };
        for stripe in &mut whole.stripes {
            whole.table.free.append(&mut stripe.free_handles);
            whole.table.young.append(&mut stripe.listed_handles);
        }
        whole
    }

    /// # Safety
    /// `target` is null or a live object, and no collection is running.
    pub unsafe fn new_handle(&self, kind: HandleKind, target: usize) -> Handle {
        let Stripe { free_handles, listed_handles, .. } = &mut *self.stripes.own();
        if free_handles.is_empty() {
            free_handles.extend(lock(&self.handle_table).take_free());
        }
        let handle = free_handles.pop().expect("the table gives at least one");
        handle.record().kind.set(Some(kind));
        handle.record().target.store(target, Ordering::Release);
        if self.layout.is_young(target) {
            handle.list_in(listed_handles);
        }
        handle
    }

    /// Gives the test that a collection puts to the counter of each [`HandleKind::Counted`].
    pub fn set_counted_root_test(&self, is_root: impl Fn(usize) -> bool + Send + 'static) {
        self.handles().is_counted_root = Some(Box::new(is_root));
    }

    /// # Safety
    /// As for [`Self::new_handle`]. `counter` is an aligned address outside the heap.
    pub unsafe fn new_counted_handle(&self, target: usize, counter: usize) -> Handle {
        // SAFETY: as the caller promises.
        let handle = unsafe { self.new_handle(HandleKind::Counted, target) };
        handle.record().dependent.store(counter, Ordering::Release);
        handle
    }

    /// May be called during a collection, which it then waits for.
    ///
    /// # Safety
    /// The handle is this heap's, and is not used again.
    pub unsafe fn free_handle(&self, handle: Handle) {
        let free = &mut self.stripes.own().free_handles;
        handle.free_into(free);
        if free.len() >= 2 * BATCH {
            lock(&self.handle_table).free.extend(free.drain(..BATCH));
        }
    }

    /// # Safety
    /// The handle is this heap's, `target` is null or a live object, and no collection is running.
    pub unsafe fn set_handle_target(&self, handle: Handle, target: usize) {
        handle.record().target.store(target, Ordering::Release);
        self.note_handle_store(handle, target);
    }

    /// # Safety
    /// As for [`Self::set_handle_target`]; the handle is a dependent one.
    pub unsafe fn set_handle_dependent(&self, handle: Handle, dependent: usize) {
        handle.record().dependent.store(dependent, Ordering::Release);
        self.note_handle_store(handle, dependent);
    }

    /// Replaces the target if it is `expected`. Returns what it was.
    ///
    /// # Safety
    /// As for [`Self::set_handle_target`].
    pub unsafe fn compare_exchange_handle(&self, handle: Handle, expected: usize, target: usize) -> usize {
        let result = handle.record().target.compare_exchange(expected, target, Ordering::SeqCst, Ordering::SeqCst);
        self.note_handle_store(handle, target);
        result.unwrap_or_else(|found| found)
    }

    fn note_handle_store(&self, handle: Handle, value: usize) {
        if self.layout.is_young(value) && !handle.record().listed.load(Ordering::Relaxed) {
            handle.list_in(&mut self.stripes.own().listed_handles);
        }
    }
}
