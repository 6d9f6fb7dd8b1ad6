//! Allocation, and the decision that a collection must come first.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use cilica_abi::method_table::{MethodTable, flags};
use cilica_abi::object::{MAX_INLINE_ALLOCATION, MIN_SIZE};
use cilica_abi::thread::HeapContext;

use crate::blocks::Mobility;
use crate::collect::CollectionKind;
use crate::concurrent::Phase;
use crate::heap::{Heap, State, lock};
use crate::large;
use crate::mutator::Mutator;
use crate::object::{Object, instance_size};
use crate::statistics::CollectionRecord;
use crate::young::BUFFER_SIZE;

/// Objects of this size are born old, as on the stock runtime.
const LARGE_OBJECT_SIZE: usize = 85_000;
/// Zeroing more than this would hold up pauses, and the threads that want the heap's lock.
const MOST_ZEROED_IN_PLACE: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// In the nursery, unless it is large.
    Movable,
    /// Movable, and given even beyond the limit: for the few objects that the runtime needs in a full heap.
    Urgent,
    /// Old, and never moved.
    Pinned,
    /// Pinned, and a root for as long as the heap exists. The limit does not refuse it: code that handles running out of
    /// memory must be able to reach its literals for the first time.
    Immortal,
}

/// Why a thread's last allocation was refused.
#[derive(Clone, Copy)]
pub(crate) struct Refusal {
    cause: Cause,
    /// The collection to run, or `None` if none could make room.
    remedy: Option<CollectionKind>,
    /// How many such collections there had been. Any thread's next one will do.
    count: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    /// The next attempt ignores budgets, so that it succeeds even if other threads have used them up again.
    Budget,
    Limit,
}

impl Heap {
    /// A zeroed object, registered for finalization if its type has a finalizer. `length` counts only for
    /// arrays and strings. Never collects: after `None`, ask [`Self::collection_due`]. Until the next
    /// collection, stores into a movable object of at most `MAX_INLINE_ALLOCATION` bytes need no barrier.
    ///
    /// `aside` must run the long work that it is given, and may let other threads collect meanwhile.
    ///
    /// # Safety
    /// `context` is this thread's, attached to this heap, and no collection is running. The type's size and
    /// reference map are final, and it outlives its instances.
    #[inline]
    pub unsafe fn allocate(
        &self,
        context: &HeapContext,
        method_table: &MethodTable,
        length: u32,
        placement: Placement,
        mut aside: impl FnMut(&dyn Fn()),
    ) -> Option<usize> {
        let size = instance_size(method_table, || length);
        let cursor = context.cursor.load(Relaxed);
        let object = if matches!(placement, Placement::Movable | Placement::Urgent)
            && cursor + size <= context.limit.load(Relaxed)
        {
            context.cursor.store(cursor + size, Relaxed);
            // SAFETY: the buffer is zeroed and the thread's own.
            unsafe { Object::initialize(cursor, method_table, length) }
        } else {
            self.allocate_slowly(Mutator::of(context), method_table, length, placement, &mut aside)?
        };
        if object.has_flag(flags::HAS_FINALIZER) {
            self.stripes.own().finalizable.push(object);
        }
        Some(object.reference())
    }

    /// After a refused allocation: the collection to run before trying again, or `None` if memory has run
    /// out. Ask again once the world is stopped; `None` then means that another thread has done the work.
    pub fn collection_due(&self, context: &HeapContext) -> Option<CollectionKind> {
        let refusal = (*lock(&Mutator::of(context).refusal))?;
        refusal.remedy.filter(|&kind| self.state().history.count(kind) == refusal.count)
    }

    /// Asks for no collection until `bytes` more have been allocated, unless the heap reaches its limit.
    /// Returns false, and changes nothing, if the heap has no room for so much.
    pub fn postpone_collections(&self, bytes: usize) -> bool {
        let mut state = self.state();
        let room = state.policy.old_limit().saturating_sub(state.old.used_bytes());
        if bytes <= room {
            state.postponed_until = state.handed_out_bytes + bytes.next_multiple_of(BUFFER_SIZE) as u64;
        }
        bytes <= room
    }

    pub fn are_collections_postponed(&self) -> bool {
        let state = self.state();
        state.handed_out_bytes < state.postponed_until
    }

    #[inline(never)]
    fn allocate_slowly(
        &self,
        mutator: &Mutator,
        method_table: &MethodTable,
        length: u32,
        placement: Placement,
        aside: &mut dyn FnMut(&dyn Fn()),
    ) -> Option<Object> {
        let size = instance_size(method_table, || length);
        let is_movable = matches!(placement, Placement::Movable | Placement::Urgent);
        let is_young = is_movable && size < LARGE_OBJECT_SIZE;
        // SAFETY: every use below passes zeroed memory of `size` bytes that was just handed to this thread.
        let initialize = |start| unsafe { Object::initialize(start, method_table, length) };

        if is_young && let Some(start) = mutator.allocate_in_spare_buffer(size) {
            return Some(initialize(start));
        }
        let mut refusal = lock(&mutator.refusal);
        let mut state = self.state();
        let earlier = refusal.take().filter(|refusal| refusal.remedy.is_some());
        *refusal = state.refuse(size, is_young, earlier);
        let may_exceed_limit = matches!(placement, Placement::Urgent | Placement::Immortal);
        let exceeds_limit = refusal.take_if(|refusal| may_exceed_limit && refusal.cause == Cause::Limit).is_some();
        if refusal.is_some() {
            return None;
        }
        let context = mutator.context();
        let advance_cursor = || {
            let start = context.cursor.load(Relaxed);
            context.cursor.store(start + size, Relaxed);
            if self.stressed {
                context.limit.store(start + size, Relaxed);
            }
            start
        };
        if is_young && size <= mutator.room() {
            return Some(initialize(advance_cursor()));
        }
        // The rest of a shared buffer would let any allocation go beyond the limit.
        let has_own_buffer = exceeds_limit || size > MAX_INLINE_ALLOCATION as usize;
        if is_young && let Some(buffer) = state.young.take(size, if has_own_buffer { size } else { BUFFER_SIZE }) {
            let start = if has_own_buffer {
                state.eden_bytes += size;
                mutator.count(&mut state, size as i64);
                buffer.range.start
            } else {
                mutator.replace_buffer(&mut state, buffer.range.clone());
                mutator.take_spare_buffers(&mut state);
                advance_cursor()
            };
            drop(state);
            buffer.zero();
            return Some(initialize(start));
        }
        // A young object comes here too if eden is full of pinned ones, or collections have been postponed.
        let mobility = if is_movable { Mobility::Movable } else { Mobility::Pinned };
        let mut dirty = Vec::new();
        let zero_or_defer = |part: Range<usize>| match part.len() > MOST_ZEROED_IN_PLACE {
            true => dirty.push(part),
            // SAFETY: the memory is free, and now this thread's.
            false => unsafe { large::zero(part) },
        };
        let Some(start) = state.old.allocate(size, mobility, zero_or_defer) else {
            *refusal = Some(state.at_limit(earlier));
            return None;
        };
        mutator.count(&mut state, size as i64);
        state.direct_bytes += size;
        let object = if dirty.is_empty() {
            initialize(start)
        } else {
            let object = self.make_placeholder(start, &mut dirty);
            mutator.unfinished.store(object.reference(), Relaxed);
            drop((state, refusal));
            // SAFETY: the parts lie in an object that is pinned, and that no other thread knows or looks into.
            aside(&|| dirty.iter().for_each(|part| unsafe { large::zero(part.clone()) }));
            mutator.unfinished.store(0, Relaxed);
            object.change_type(method_table, length);
            state = self.state();
            object
        };
        if let Some(keeper) = object.keeper_slot().filter(|_| state.cycle.watches_stores()) {
            // No marker will look at the object.
            let mut marker = crate::concurrent::Marker::new(&self.marking, self.layout, None);
            marker.note_stores(&[keeper.address()]);
            marker.finish();
        }
        if placement == Placement::Immortal {
            state.immortals.push(object);
        } else if is_young {
            // Generated code initializes a small new object without the barrier.
            object.visit_references(|slot| state.log.push(slot.address()));
        }
        Some(object)
    }

    /// Makes an object without references at `start`, and takes its first words out of `dirty`.
    fn make_placeholder(&self, start: usize, dirty: &mut [Range<usize>]) -> Object {
        let head = start..start + MIN_SIZE as usize;
        dirty.iter_mut().for_each(|part| part.start = part.start.max(head.end));
        // SAFETY: the memory is this thread's, and larger than a placeholder, of which only the head is ever read.
        unsafe {
            large::zero(head);
            Object::initialize(start, &self.placeholder, 0)
        }
    }
}

impl State {
    fn refuse(&mut self, size: usize, is_young: bool, earlier: Option<Refusal>) -> Option<Refusal> {
        if size > self.policy.old_limit() {
            return Some(self.refusal(Cause::Limit, None));
        }
        let old_growth = if is_young { 0 } else { size };
        let fits = |used: usize| used + old_growth <= self.policy.old_limit();
        if !fits(self.old.used_bytes()) {
            // If other threads have taken the room that was made, that may be garbage by now.
            let had_room = self.history.last_full.is_some_and(|CollectionRecord { after, .. }| {
                fits(after.old + after.pinned + after.large + after.fragmentation)
            });
            return Some(self.at_limit(earlier.filter(|_| !had_room)));
        }
        if self.old.spare_room().is_none() {
            return Some(self.at_limit(earlier));
        }
        self.expected_bytes = 0;
        if earlier.is_some() || self.handed_out_bytes < self.postponed_until {
            return None;
        }
        self.expected_bytes = old_growth;
        let old_bytes = self.old.object_bytes();
        let large_alive = self.history.last_full.map_or(0, |full| full.after.large);
        let kind = if self.cycle.phase == Phase::Resting
            && (old_bytes + old_growth + self.pressure > self.policy.trigger()
                || self.policy.has_too_many_large(
                    self.old.large.used_bytes + old_growth,
                    large_alive,
                    self.old.small_bytes,
                )) {
            self.policy.old_collection()
        } else if self.cycle.phase != Phase::Resting && self.direct_bytes + old_growth > self.policy.nursery_size {
            // Pauses are where a cycle keeps up with allocation.
            CollectionKind::Nursery
        } else if is_young && self.eden_bytes + self.logged_bytes + size.max(BUFFER_SIZE) > self.policy.nursery_size {
            CollectionKind::Nursery
        } else {
            self.stress.as_mut()?.count_allocation(old_bytes)?
        };
        Some(self.refusal(Cause::Budget, Some(kind)))
    }

    /// A full collection comes first, and measures the blocks, which tells the compacting one what to move.
    fn at_limit(&self, earlier: Option<Refusal>) -> Refusal {
        let remedy = match earlier.filter(|refusal| refusal.cause == Cause::Limit).and_then(|refusal| refusal.remedy) {
            None | Some(CollectionKind::Nursery | CollectionKind::Concurrent) => Some(CollectionKind::Full),
            Some(CollectionKind::Full) => Some(CollectionKind::Compacting),
            Some(CollectionKind::Compacting) => self.can_compact_further.then_some(CollectionKind::Compacting),
        };
        self.refusal(Cause::Limit, remedy)
    }

    fn refusal(&self, cause: Cause, remedy: Option<CollectionKind>) -> Refusal {
        Refusal { cause, remedy, count: remedy.map_or(0, |kind| self.history.count(kind)) }
    }
}
