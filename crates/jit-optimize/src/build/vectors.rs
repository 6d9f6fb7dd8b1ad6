//! Vector operations, and accesses that see a promoted vector as its lanes, or lanes as a vector.

use cilica_abi::convention::Target;
use cilica_abi::value::Piece;
use cilica_jit_api::slot_ir::Slot;
use cilica_jit_api::vector::{Lane, Lanes, Length, Repertoire, VectorBuilder, VectorOp};
use cilica_jit_ssa::Value;
use smallvec::SmallVec;

use super::Builder;
use super::state::Datum;
use super::storage::end;

/// Whether the part is a lane, a half or a quarter of the vector.
fn is_part_of(part: Piece, vector: Piece) -> bool {
    vector.scalar.is_vector()
        && part.scalar.root_kind().is_none()
        && (vector.offset..end(vector)).contains(&part.offset)
        && part.scalar.size() < vector.scalar.size()
        && (part.offset - vector.offset).is_multiple_of(part.scalar.size())
}

/// Whether values can pass between two pieces that overlap in part.
pub(super) fn can_share(a: Piece, b: Piece) -> bool {
    !a.scalar.is_vector() && !b.scalar.is_vector() || is_part_of(a, b) || is_part_of(b, a)
}

impl Builder<'_, '_> {
    pub(super) fn vector(&mut self, op: VectorOp, to: Slot, operands: &[Slot]) {
        let read = |&slot: &Slot| {
            let scalar = self.body().register_type(slot);
            let datum = self.read(self.slot_location(slot), scalar);
            self.value_as(datum, scalar)
        };
        let operands: SmallVec<[Value; 3]> = operands.iter().map(read).collect();
        let scalar = self.body().register_type(to);
        let result = self.emitter.vector(op, scalar.widened(), &operands);
        self.write(self.slot_location(to), scalar, Datum::Value(result));
    }

    /// What `target` holds once `source`, of which one is a part of the other, is written over it.
    pub(super) fn overlaid(&mut self, target: (Piece, Datum), source: (Piece, Datum)) -> Datum {
        let ((target, old), (source, new)) = (target, source);
        let (part, vector) = if is_part_of(source, target) { (source, target) } else { (target, source) };
        let (new, old) = (self.value_as(new, source.scalar), self.value_as(old, target.scalar));
        let index = (part.offset - vector.offset) / part.scalar.size();
        let is_arm = self.emitter.function.target == Target::Arm64;
        let lanes = Lanes::new(&mut self.emitter, Lane::I64, Length::of(vector.scalar));
        let mut lanes = if is_arm { lanes.using(Repertoire::AdvSimd) } else { lanes };
        Datum::Value(if part == source {
            lanes.with_part(old, part.scalar, index, new)
        } else {
            lanes.part(new, part.scalar, index)
        })
    }
}
