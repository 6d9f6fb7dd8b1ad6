//! Handles: references held outside the heap. A handle is the address of a word that holds its target,
//! which CoreLib reads without asking.
//!
//! The handles that may refer to young objects are listed, so a nursery collection visits only those.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::concurrent::{Marker, is_suspect};
use crate::heap::{Heap, lock};
use crate::layout::Layout;
use crate::object::{Object, Slot};
use crate::os::prefetch;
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
    /// Whether it is among the table's suspects. Used under the table's lock.
    is_suspected: Cell<bool>,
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

    fn list_if_suspect(self, suspects: &mut Vec<Handle>, layout: &Layout) {
        let is_suspect = is_suspect(layout, self.target()) || is_suspect(layout, self.dependent());
        if is_suspect && !self.record().is_suspected.replace(true) {
            suspects.push(self);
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
    /// The handles that may refer to young objects, or that have changed while a cycle watches. During a collection,
    /// all that it judges.
    young: Vec<Handle>,
    /// A bit for each kind among those, which saves a collection most of its passes.
    condemned_kinds: u8,
    /// While a cycle watches: see `concurrent/survey.rs`.
    suspects: Option<Vec<Handle>>,
    /// The weak handles that the survey suspects. They can be very many, so they have a pass of their own.
    weak_suspects: Vec<Handle>,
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

    pub fn of_kind(&self, kind: HandleKind) -> impl Iterator<Item = Handle> {
        self.in_use().filter(move |handle| handle.kind() == Some(kind))
    }

    fn condemned(&self, kind: HandleKind) -> impl Iterator<Item = Handle> {
        let listed = if self.condemned_kinds >> kind as u8 & 1 != 0 { &self.young[..] } else { &[] };
        listed.iter().copied().filter(move |handle| handle.kind() == Some(kind))
    }

    pub fn capacity(&self) -> usize {
        self.chunks.len() * RECORDS_PER_CHUNK
    }

    fn numbered(&self, numbers: Range<usize>) -> impl Iterator<Item = Handle> {
        numbers.map(|number| Handle::of(&self.chunks[number / RECORDS_PER_CHUNK][number % RECORDS_PER_CHUNK]))
    }

    /// Gives a concurrent cycle a head start on what some of the handles keep alive.
    pub fn shade_roots(&self, numbers: Range<usize>, marker: &mut Marker<'_>) {
        for handle in self.numbered(numbers) {
            match handle.kind() {
                Some(HandleKind::Strong | HandleKind::Pinned) => marker.shade(handle.target()),
                Some(HandleKind::Dependent) if handle.target_object().and_then(|it| marker.survivor(it)).is_some() => {
                    marker.shade(handle.dependent())
                }
                _ => {}
            }
        }
    }

    pub fn find_suspects(&mut self, numbers: Range<usize>, layout: &Layout) {
        let mut suspects = self.suspects.take().expect("a cycle is watching");
        let mut weak = std::mem::take(&mut self.weak_suspects);
        for handle in self.numbered(numbers) {
            match handle.kind() {
                Some(HandleKind::Weak) => weak.extend(is_suspect(layout, handle.target()).then_some(handle)),
                _ => handle.list_if_suspect(&mut suspects, layout),
            }
        }
        (self.suspects, self.weak_suspects) = (Some(suspects), weak);
    }

    /// When all that is strongly reachable has been marked. CoreLib reads a handle without a barrier, so all must be
    /// cleared in one pause.
    pub fn clear_weak_suspects(&mut self, layout: &Layout) {
        const LOOKAHEAD: usize = 16;
        let (weak, suspects) = (std::mem::take(&mut self.weak_suspects), self.suspects.get_or_insert_default());
        for (index, handle) in weak.iter().enumerate() {
            if let Some(far) = weak.get(index + 2 * LOOKAHEAD) {
                prefetch(far.address());
                let near = weak[index + LOOKAHEAD].target();
                layout.is_old(near).then(|| layout.mark_bits.prefetch(near));
            }
            // It may have been freed since, and be another kind now.
            match handle.target() {
                target if handle.kind() != Some(HandleKind::Weak) || !layout.is_old(target) => {}
                target if layout.mark_bits.get(target) => handle.list_if_suspect(suspects, layout),
                _ => handle.record().target.store(0, Ordering::Relaxed),
            }
        }
    }

    pub fn set_watching(&mut self, is_on: bool) {
        self.suspects().for_each(|handle| handle.record().is_suspected.set(false));
        (self.suspects, self.weak_suspects) = (is_on.then(Vec::new), Vec::new());
    }

    fn suspects(&self) -> impl Iterator<Item = Handle> {
        self.suspects.iter().flatten().copied()
    }

    pub fn suspect_slots(&self) -> impl Iterator<Item = Slot> {
        self.suspects().flat_map(Handle::slots)
    }

    /// Has the coming collection judge every handle.
    pub fn condemn_all(&mut self) {
        self.in_use().collect::<Vec<_>>().into_iter().for_each(|handle| handle.list_in(&mut self.young));
    }

    /// Has the end of marking judge the suspects. Those that still are such afterwards return to the list.
    pub fn condemn_suspects(&mut self) {
        for handle in self.suspects.iter_mut().flat_map(|suspects| suspects.drain(..)) {
            let record = handle.record();
            record.is_suspected.set(false);
            // No other thread runs, and an exchange would keep the misses from overlapping.
            if !record.listed.load(Ordering::Relaxed) {
                record.listed.store(true, Ordering::Relaxed);
                self.young.push(handle);
            }
        }
    }

    /// Starts a collection: adds the strong and the pinned handles to its roots.
    pub fn report_roots(&mut self, roots: &mut Roots) {
        self.condemned_kinds =
            self.young.iter().filter_map(|it| it.kind()).fold(0, |kinds, kind| kinds | 1 << kind as u8);
        roots.references.extend(self.condemned(HandleKind::Strong).map(|handle| handle.slots()[0]));
        if let Some(is_root) = &self.is_counted_root {
            let counted = self.condemned(HandleKind::Counted).filter(|handle| handle.target() != 0);
            roots
                .references
                .extend(counted.filter(|handle| is_root(handle.dependent())).map(|handle| handle.slots()[0]));
        }
        self.condemned(HandleKind::Pinned).for_each(|handle| roots.pin(handle.target()));
    }

    /// Those that a concurrent cycle might move.
    pub fn report_pinned(&self, roots: &mut Roots) {
        self.suspects()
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

    pub fn end_collection(&mut self, layout: &Layout) {
        self.young.retain(|handle| {
            self.suspects.iter_mut().for_each(|suspects| handle.list_if_suspect(suspects, layout));
            let stays = handle.refers_to_young(layout);
            handle.record().listed.store(stays, Ordering::Relaxed);
            stays
        });
    }

    /// Just after [`Self::end_collection`] for the old generation, when no list but that of free handles has any.
    pub fn shrink(&mut self) {
        if self.free.len() > self.capacity() / 2 {
            self.chunks.retain(|chunk| chunk.iter().any(|record| record.kind.get().is_some()));
            let handles = self.chunks.iter().flatten().rev().map(Handle::of);
            self.free = handles.filter(|handle| handle.kind().is_none()).collect();
        }
        self.young.shrink_to_fit();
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
        if self.lists_handles_to(target) {
            handle.list_in(listed_handles);
        }
        handle
    }

    /// How many are in use.
    pub fn handle_count(&self) -> usize {
        let handles = self.handles();
        handles.capacity() - handles.free.len()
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

    fn lists_handles_to(&self, value: usize) -> bool {
        self.layout.is_young(value) || self.marking.watches_handles.load(Ordering::Relaxed)
    }

    fn note_handle_store(&self, handle: Handle, value: usize) {
        if self.lists_handles_to(value) && !handle.record().listed.load(Ordering::Relaxed) {
            handle.list_in(&mut self.stripes.own().listed_handles);
        }
    }
}
