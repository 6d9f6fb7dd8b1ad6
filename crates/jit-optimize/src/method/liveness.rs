//! Which slots may still be read by name, before each operation. What a handler reads is live
//! throughout its region. A slot can also be read through its address, which the builder tracks.

use std::ops::Range;

use cilica_jit_api::slot_ir::{Body, Op, OpIndex, Region, RegionIndex, RegionKind, Slot};

use super::slot_set::{self, SlotSet, Word};
use super::uses::{jump_targets, read_slots, written_slot};

/// How execution could go on from an operation.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moment {
    /// It is about to start.
    Before,
    /// Its call has yet to return.
    Waiting,
    /// It has thrown.
    Thrown,
}

pub(crate) struct Liveness {
    words: Vec<Word>,
    /// A row for each operation, then one for each region.
    rows: Vec<Range<u32>>,
}

impl Liveness {
    pub fn new(body: &Body) -> Self {
        let count = body.ops.len() + body.regions.len();
        let mut live = Self { words: Vec::with_capacity(count), rows: vec![0..0; count] };
        let mut row = SlotSet::default();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            let mut looks_back = !body.regions.is_empty();
            for (index, op) in body.ops.iter().enumerate().rev() {
                row.0.clear();
                for target in jump_targets(body, op) {
                    row.add(live.row(target.index()));
                    looks_back |= target.index() <= index;
                }
                live.add_fall_through(&mut row, body, index);
                live.add_handlers(&mut row, body, body.origins[index].region);
                // The end of a `finally` reads these, but not if this is the jump that enters it.
                let mut region = body.origins[index].region.filter(|_| matches!(op, Op::Jump { .. }));
                while let Some(enclosing) = region.map(|region| body.regions[region.index()]) {
                    remove_unwinding_slots(&mut row, enclosing);
                    region = enclosing.next;
                }
                read_slots(body, op, |slot| row.insert(slot));
                changed |= live.replace_row(index, &row);
            }
            for (index, region) in body.regions.iter().enumerate() {
                row.0.clear();
                row.add(live.row(region.handler.index()));
                remove_unwinding_slots(&mut row, *region);
                live.add_handlers(&mut row, body, region.next);
                changed |= live.replace_row(body.ops.len() + index, &row);
            }
            changed &= looks_back;
        }
        live
    }

    pub fn contains(&self, op: OpIndex, slot: Slot) -> bool {
        slot_set::contains(self.row(op.index()), slot)
    }

    pub fn for_each(&self, body: &Body, op: OpIndex, moment: Moment, visit: impl FnMut(Slot)) {
        let (own, written) = match moment {
            Moment::Before => (self.row(op.index()), None),
            Moment::Waiting if body.ops[op.index()].falls_through() => {
                (self.row(op.index() + 1), written_slot(body, &body.ops[op.index()]))
            }
            _ => (&[][..], None),
        };
        let overwritten = written.filter(|&(_, wholly)| wholly).map(|(slot, _)| slot);
        let handlers = body.origins[op.index()].region.map(|region| self.row(body.ops.len() + region.index()));
        slot_set::for_each_in_union(own, overwritten, handlers.unwrap_or_default(), visit);
    }

    fn row(&self, index: usize) -> &[Word] {
        self.rows.get(index).map_or(&[], |row| &self.words[row.start as usize..row.end as usize])
    }

    fn add_fall_through(&self, row: &mut SlotSet, body: &Body, index: usize) {
        if body.ops[index].falls_through() {
            row.add(self.row(index + 1));
        }
        if let Some((slot, true)) = written_slot(body, &body.ops[index]) {
            row.remove(slot);
        }
    }

    fn add_handlers(&self, row: &mut SlotSet, body: &Body, region: Option<RegionIndex>) {
        if let Some(region) = region {
            row.add(self.row(body.ops.len() + region.index()));
        }
    }

    fn replace_row(&mut self, index: usize, SlotSet(new): &SlotSet) -> bool {
        let differs = self.row(index) != new;
        if differs {
            if self.rows[index].len() != new.len() {
                self.rows[index] = self.words.len() as u32..(self.words.len() + new.len()) as u32;
                self.words.extend_from_slice(new);
            }
            self.words[self.rows[index].start as usize..][..new.len()].copy_from_slice(new);
        }
        differs
    }
}

/// Those that the runtime writes when it enters the handler.
fn remove_unwinding_slots(row: &mut SlotSet, region: Region) {
    row.remove(region.exception);
    if let RegionKind::Cleanup { progress } = region.kind {
        row.remove(progress);
    }
}
