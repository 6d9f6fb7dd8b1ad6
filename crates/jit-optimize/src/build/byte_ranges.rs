//! Comparing, moving and clearing a few bytes, when their number is known: string literals, mostly.

use cilica_jit_api::observations::Builtin;
use cilica_jit_api::slot_ir::Access;
use cilica_jit_ssa::{Alias, BinaryOp, Condition, Scalar};
use smallvec::SmallVec;

use super::Builder;
use super::dispatch::CallSite;
use super::state::Datum;
use super::storage::Location;

const MAX_COMPARED_BYTES: u32 = 64;
const MAX_WRITTEN_BYTES: u32 = 128;

/// Accesses that cover the range, by offset. The last may overlap the one before it.
fn cover(size: u32, widest: Scalar) -> impl Iterator<Item = (u32, Scalar)> + Clone {
    let widths = [Scalar::V128, Scalar::I64, Scalar::I32, Scalar::U16].into_iter();
    let scalar = widths.filter(|it| it.size() <= widest.size()).find(|it| it.size() <= size).unwrap_or(Scalar::U8);
    (0..size).step_by(scalar.size() as usize).map(move |offset| (offset.min(size - scalar.size()), scalar))
}

impl Builder<'_, '_> {
    /// Says whether the call has been replaced.
    pub(super) fn expand_byte_range(&mut self, site: CallSite, builtin: Builtin) -> bool {
        let method = self.current().method.clone();
        let Some((count, pointers)) = method.body.arguments[site.arguments.range()].split_last() else { return false };
        let count = self.operand_value(count.value, Scalar::I64);
        let most = if builtin == Builtin::BytesEqual { MAX_COMPARED_BYTES } else { MAX_WRITTEN_BYTES };
        let size = self.emitter.known_bits(count).and_then(|bits| u32::try_from(bits).ok());
        let Some(size) = size.filter(|size| (1..=most).contains(size)) else { return false };
        let mut ranges = SmallVec::<[Location; 2]>::new();
        for pointer in pointers {
            let base = self.operand(pointer.value, Scalar::Byref);
            self.null_check(base);
            ranges.push(Location { base, offset: 0, alias: Alias::Unknown, access: Access::default() });
        }
        if builtin != Builtin::BytesEqual {
            self.fill_range(ranges[0], ranges.get(1).copied(), size);
        } else if let Some(to) = site.to {
            let mut difference = self.emitter.constant(Scalar::I64, 0);
            for (offset, scalar) in cover(size, Scalar::I64) {
                let [left, right] = [ranges[0], ranges[1]].map(|range| {
                    let datum = self.read(range.at(offset), scalar);
                    self.value_as(datum, scalar.widened())
                });
                let part = self.emitter.binary(BinaryOp::Xor, left, right);
                let part = self.emitter.unsigned_bits(part, scalar.widened());
                difference = self.emitter.binary(BinaryOp::Or, difference, part);
            }
            let equal = self.emitter.test_constant(Condition::Equal, difference, 0);
            let equal = self.emitter.truth(equal);
            self.set_value(to, equal);
        }
        true
    }

    /// Reads all before it writes anything. With no source, writes zeros.
    fn fill_range(&mut self, to: Location, from: Option<Location>, size: u32) {
        let in_memory = !to.base.is_virtual() && from.is_none_or(|from| !from.base.is_virtual());
        let parts = cover(size, if in_memory { Scalar::V128 } else { Scalar::I64 });
        let read = |(offset, scalar)| from.map_or(Datum::Undefined, |from| self.read(from.at(offset), scalar));
        let data: SmallVec<[Datum; 8]> = parts.clone().map(read).collect();
        parts.zip(data).for_each(|((offset, scalar), datum)| self.write(to.at(offset), scalar, datum));
    }
}
