//! The last pass: puts the imported code in IL order and turns labels into operation indices.

use cilica_jit_api::slot_ir::{Body, Op, OpIndex, Origin, RegionKind};

use crate::importer::Importer;

/// Operations that stay together.
#[derive(Clone, Copy)]
pub(crate) struct Chunk {
    start: u32,
    end: u32,
    order: u64,
    /// Where the layout put the first operation.
    placed_at: u32,
}

impl Chunk {
    pub const ZEROING: u64 = 0;
    pub const ENTRY: u64 = 1;
    pub const LAST: u64 = u64::MAX;

    pub const fn block_order(il_offset: u32) -> u64 {
        2 * il_offset as u64 + 3
    }

    /// After all the code that starts before this offset.
    pub const fn order_before(il_offset: u32) -> u64 {
        Self::block_order(il_offset) - 1
    }
}

impl Importer<'_> {
    /// Ends the chunk that started at this operation.
    pub fn close_chunk(&mut self, start: usize, order: u64) {
        if start < self.body.ops.len() {
            self.chunks.push(Chunk { start: start as u32, end: self.body.ops.len() as u32, order, placed_at: 0 });
        }
    }

    pub fn new_label(&mut self) -> OpIndex {
        self.labels.push(0);
        OpIndex(self.labels.len() as u32 - 1)
    }

    /// Some operation of the same chunk must follow.
    pub fn place_label(&mut self, label: OpIndex) {
        self.labels[label.index()] = self.body.ops.len() as u32;
        self.sole_definition = 0;
    }

    pub fn lay_out(&mut self) -> Body {
        let zeroing_start = self.body.ops.len();
        self.origin = Origin { il_offset: 0, region: None };
        self.zero_locals();
        self.close_chunk(zeroing_start, Chunk::ZEROING);

        let mut body = std::mem::take(&mut self.body);
        let mut order: smallvec::SmallVec<[u32; 32]> = (0..self.chunks.len() as u32).collect();
        order.sort_by_key(|&chunk| self.chunks[chunk as usize].order);
        let mut ops = Vec::with_capacity(body.ops.len());
        let mut origins = Vec::with_capacity(body.ops.len());
        for (position, &index) in order.iter().enumerate() {
            let Chunk { start, mut end, .. } = self.chunks[index as usize];
            // A label on a dropped jump ends up on the jump's target, which is the next operation.
            if let (Op::Jump { target }, Some(&next)) = (body.ops[end as usize - 1], order.get(position + 1))
                && self.labels[target.index()] == self.chunks[next as usize].start
            {
                end -= 1;
            }
            self.chunks[index as usize].placed_at = ops.len() as u32;
            ops.extend_from_slice(&body.ops[start as usize..end as usize]);
            origins.extend_from_slice(&body.origins[start as usize..end as usize]);
        }

        for label in &mut self.labels {
            let chunk = self.chunks[self.chunks.partition_point(|chunk| chunk.start <= *label) - 1];
            *label = chunk.placed_at + (*label - chunk.start);
        }
        let resolve = |target: &mut OpIndex| *target = OpIndex(self.labels[target.index()]);
        for op in &mut ops {
            if let Op::Jump { target } | Op::Branch { target, .. } = op {
                resolve(target);
            }
        }
        body.switch_targets.iter_mut().for_each(resolve);
        for region in &mut body.regions {
            resolve(&mut region.handler);
            if let RegionKind::Filter(start) = &mut region.kind {
                resolve(start);
            }
        }
        Body { ops, origins, ..body }
    }
}
