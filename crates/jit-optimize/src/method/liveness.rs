//! Which slots may still be read by name, before each operation. What a handler reads is live
//! throughout its region. A slot can also be read through its address, which the builder tracks.

use cilica_jit_api::slot_ir::{Body, OpIndex, RegionIndex, RegionKind, Slot};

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
    words: usize,
    /// A row for each operation, then one for each region.
    rows: Vec<u64>,
}

impl Liveness {
    pub fn new(body: &Body) -> Self {
        let words = body.slots.len().div_ceil(64);
        let mut live = Self { words, rows: vec![0; words * (body.ops.len() + body.regions.len())] };
        let mut row = vec![0; words];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            let mut looks_back = !body.regions.is_empty();
            for (index, op) in body.ops.iter().enumerate().rev() {
                row.fill(0);
                for target in jump_targets(body, op) {
                    live.add_row(&mut row, target.index());
                    looks_back |= target.index() <= index;
                }
                live.add_fall_through(&mut row, body, index);
                live.add_handlers(&mut row, body, body.origins[index].region);
                read_slots(body, op, |slot| row[slot.index() / 64] |= 1 << (slot.index() % 64));
                changed |= live.replace_row(index, &row);
            }
            for (index, region) in body.regions.iter().enumerate() {
                row.fill(0);
                live.add_row(&mut row, region.handler.index());
                remove(&mut row, region.exception);
                if let RegionKind::Cleanup { progress } = region.kind {
                    remove(&mut row, progress);
                }
                live.add_handlers(&mut row, body, region.next);
                changed |= live.replace_row(body.ops.len() + index, &row);
            }
            changed &= looks_back;
        }
        live
    }

    pub fn contains(&self, op: OpIndex, slot: Slot) -> bool {
        self.rows[op.index() * self.words + slot.index() / 64] >> (slot.index() % 64) & 1 != 0
    }

    pub fn for_each(&self, body: &Body, op: OpIndex, moment: Moment, mut visit: impl FnMut(Slot)) {
        let row = |index: usize| &self.rows[index * self.words..][..self.words];
        let (own, written) = match moment {
            Moment::Before => (Some(row(op.index())), None),
            Moment::Waiting if body.ops[op.index()].falls_through() => {
                (Some(row(op.index() + 1)), written_slot(body, &body.ops[op.index()]))
            }
            _ => (None, None),
        };
        let written = written.filter(|&(_, wholly)| wholly).map_or(usize::MAX, |(slot, _)| slot.index());
        let handlers = body.origins[op.index()].region.map(|region| row(body.ops.len() + region.index()));
        for index in 0..self.words {
            let overwritten = u64::from(written / 64 == index) << (written % 64);
            let mut word =
                own.map_or(0, |own| own[index] & !overwritten) | handlers.map_or(0, |handlers| handlers[index]);
            while word != 0 {
                visit(Slot(index as u32 * 64 + word.trailing_zeros()));
                word &= word - 1;
            }
        }
    }

    fn add_fall_through(&self, row: &mut [u64], body: &Body, index: usize) {
        if body.ops[index].falls_through() {
            self.add_row(row, index + 1);
        }
        if let Some((slot, true)) = written_slot(body, &body.ops[index]) {
            remove(row, slot);
        }
    }

    fn add_handlers(&self, row: &mut [u64], body: &Body, region: Option<RegionIndex>) {
        if let Some(region) = region {
            self.add_row(row, body.ops.len() + region.index());
        }
    }

    fn add_row(&self, row: &mut [u64], index: usize) {
        row.iter_mut().zip(&self.rows[index * self.words..]).for_each(|(word, more)| *word |= more);
    }

    fn replace_row(&mut self, index: usize, row: &[u64]) -> bool {
        let old = &mut self.rows[index * self.words..][..self.words];
        let differs = old != row;
        old.copy_from_slice(row);
        differs
    }
}

fn remove(row: &mut [u64], slot: Slot) {
    row[slot.index() / 64] &= !(1 << (slot.index() % 64));
}
