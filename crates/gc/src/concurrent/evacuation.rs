//! Empties sparse blocks, one small batch to a pause.
//!
//! The batches are chosen when marking starts. The markers and the barrier record the old slots that point into each,
//! so that a step looks at nothing else in the old generation.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::StackRoots;
use super::marker::Marker;
use crate::barrier::{TAGS, UNTYPED};
use crate::header::FORWARDED;
use crate::heap::{Heap, State, lock};
use crate::object::{Object, Slot};
use crate::roots::Roots;
use crate::trace::forwarding;

/// More slots than this would make the step long, so the batch stays where it is.
const MOST_SLOTS: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Batches {
    /// Numbered from one; the last goes first.
    batches: Mutex<Vec<Batch>>,
    has_any: AtomicBool,
}

struct Batch {
    blocks: Vec<u32>,
    /// Log entries. `None` once there are too many.
    slots: Option<Vec<usize>>,
}

impl Batches {
    pub fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }

    pub fn set(&self, batches: Vec<Vec<u32>>) {
        self.has_any.store(!batches.is_empty(), Relaxed);
        *lock(&self.batches) = batches.into_iter().map(|blocks| Batch { blocks, slots: Some(Vec::new()) }).collect();
    }

    pub fn record(&self, slots: &mut Vec<(u8, usize)>) {
        if slots.is_empty() {
            return;
        }
        let mut batches = lock(&self.batches);
        for (number, entry) in slots.drain(..) {
            let recorded = &mut batches[usize::from(number) - 1].slots;
            recorded.take_if(|recorded| recorded.len() == MOST_SLOTS);
            recorded.iter_mut().for_each(|recorded| recorded.push(entry));
        }
    }

    fn pop(&self) -> Option<(u8, Batch)> {
        let mut batches = lock(&self.batches);
        self.has_any.store(batches.len() > 1, Relaxed);
        Some((batches.len() as u8, batches.pop()?))
    }
}

impl Heap {
    pub(super) fn abandon_evacuation(&self, state: &mut State) {
        while let Some((_, batch)) = self.marking.batches.pop() {
            state.old.blocks.end_evacuation(&batch.blocks);
        }
    }

    /// Just after a nursery collection, which has left in `stores` every root and young slot that holds an old object.
    pub(super) fn evacuate_batch(&self, state: &mut State, stores: &[usize], roots: &StackRoots) {
        let Some((number, Batch { blocks, slots })) = self.marking.batches.pop() else { return };
        if let Some(mut slots) = slots.filter(|_| state.old.spare_room().is_some()) {
            slots.retain(|entry| entry & UNTYPED == 0 || state.old.holds_reference_at(entry & !TAGS));
            slots.extend(stores.iter().filter(|&&entry| !self.layout.is_old(entry)));
            let copies = self.move_out(state, &blocks, number, roots);
            self.redirect(state, number, &slots, &copies, roots);
        }
        state.old.blocks.end_evacuation(&blocks);
    }

    /// Returns the copies. A block with a pinned object leaves the batch.
    fn move_out(&self, state: &mut State, blocks: &[u32], number: u8, roots: &StackRoots) -> Vec<Object> {
        let batch_of = |object: &Object| &self.layout.block_marks(object.reference()).batch;
        let mut held = Roots::new(self.layout);
        self.handles().report_pinned(&mut held);
        for object in roots.pinned.iter().chain(&held.resolve(state, true).0) {
            let _ = batch_of(object).compare_exchange(number, 0, Relaxed, Relaxed);
        }
        let mut copies = Vec::new();
        for &block in blocks {
            let first = copies.len();
            copies.extend(
                state.old.blocks.objects_in(block as usize).filter(|object| batch_of(object).load(Relaxed) == number),
            );
            for object in &mut copies[first..] {
                let size = object.size();
                // SAFETY: the memory has just been allocated, and the world is stopped.
                let copy = unsafe { object.copy_to(state.old.allocate_copy(size), size) };
                object.header_word().set(copy.reference() | FORWARDED);
                state.old.small_bytes -= size;
                *object = copy;
            }
            if copies.len() > first {
                state.old.blocks.forget_objects(block as usize);
            }
        }
        copies
    }

    fn redirect(&self, state: &mut State, number: u8, slots: &[usize], copies: &[Object], roots: &StackRoots) {
        let layout = self.layout;
        let moved = |value: usize| {
            let is_in_batch = layout.is_old(value) && layout.block_marks(value).batch.load(Relaxed) == number;
            // SAFETY: the value came from a reference slot, and nothing has been swept since it was stored.
            is_in_batch.then(|| forwarding(unsafe { Object::at(value) }.header_word().get())).flatten()
        };
        let update = |slot: Slot| moved(slot.get()).into_iter().for_each(|copy| slot.set(copy.reference()));
        // SAFETY: they are this pause's roots, and words of objects that have not been swept.
        slots.iter().for_each(|entry| update(unsafe { Slot::at(entry & !TAGS) }));
        self.handles().suspect_slots().for_each(update);
        self.finalization().update(|object| moved(object.reference()).unwrap_or(object));
        for interior in &roots.interiors {
            moved(interior.object.reference())
                .into_iter()
                .for_each(|copy| interior.slot.set(copy.reference() + interior.offset));
        }
        self.drop_dead_from_log(state);

        let mut stores = Vec::new();
        for copy in copies {
            copy.visit_references(|slot| {
                update(slot);
                if layout.is_young(slot.get()) {
                    layout.log_bits.set(slot.address());
                    state.log.push(slot.address());
                } else if moved_later(&layout, slot.get(), number) {
                    stores.push(slot.address());
                }
            });
        }
        let mut marker = Marker::new(&self.marking, layout, None);
        marker.note_stores(&stores);
        marker.finish();
    }
}

fn moved_later(layout: &crate::layout::Layout, value: usize, number: u8) -> bool {
    layout.is_old(value) && (1..number).contains(&layout.block_marks(value).batch.load(Relaxed))
}
