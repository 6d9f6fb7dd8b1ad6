//! A struct that is loaded only to be stored again moves as vectors, not field by field.

use cilica_abi::convention::Target;
use cilica_jit_api::slot_ir::{Op, OpIndex, Operand, Place, Slot, Ty};
use cilica_jit_ssa::{Scalar, Value};
use smallvec::SmallVec;

use super::Builder;
use super::state::Datum;
use super::storage::Location;

const SIZES: std::ops::RangeInclusive<u32> = 16..=128;

/// Vectors with their offsets. The last may overlap the one before it.
pub(super) type StagedCopy = SmallVec<[(u32, Value); 4]>;

impl Builder<'_, '_> {
    /// Before a load into `slot`. The fields are loaded as well, and removed later if nothing uses them.
    pub(super) fn stage_copy(&mut self, slot: Slot, ty: Ty, from: Location) {
        let (body, op) = (self.body(), self.current().op);
        let Ty::Struct(shape) = ty else { return };
        let shape = body.shape(shape);
        let is_stored = matches!(
            body.ops[op.index() + 1],
            Op::Store { ty: stored, to: Place::Memory { .. }, value, access } if stored == ty && value == Operand::Slot(slot) && !access.volatile
        );
        // A vector would hide references from the collector.
        let suits = SIZES.contains(&shape.size) && shape.roots.is_empty() && shape.pieces.len() != 1;
        if !is_stored || !suits || from.base.is_virtual() || from.access.volatile {
            return;
        }
        if self.current().method.liveness().contains(OpIndex(op.0 + 2), slot) {
            return;
        }
        let size = shape.size;
        let has_long_vectors = self.emitter.function.target == Target::X64;
        let vector = if has_long_vectors && size >= Scalar::V256.size() { Scalar::V256 } else { Scalar::V128 };
        let offsets = (0..size).step_by(vector.size() as usize).map(|offset| offset.min(size - vector.size()));
        let load = |offset| {
            let datum = self.read(from.at(offset), vector);
            (offset, self.realize(datum))
        };
        self.staged_copy = offsets.map(load).collect();
    }

    /// Does the store that the previous operation prepared, if there is one and it goes to memory.
    pub(super) fn finish_staged_copy(&mut self, to: Location) -> bool {
        let vectors = std::mem::take(&mut self.staged_copy);
        let applies = !vectors.is_empty() && !to.base.is_virtual();
        for (offset, value) in vectors.into_iter().filter(|_| applies) {
            self.write(to.at(offset), self.emitter.ty(value), Datum::Value(value));
        }
        applies
    }
}
