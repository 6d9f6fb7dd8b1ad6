//! Finds the exception clauses at a place in the IL, without looking at all of a method's.

use std::ops::Range;

use cilica_jit_api::facts::{Clause, ClauseKind};
use smallvec::SmallVec;

/// A try block, or a handler with its filter.
struct Extent {
    range: Range<u32>,
    clause: usize,
    /// How many extents there are up to the last earlier one that ends later.
    around: usize,
}

/// Sorted by their starts.
pub(crate) struct ClauseIndex(Vec<Extent>);

impl ClauseIndex {
    pub fn new(clauses: &[Clause]) -> Self {
        let mut extents = Vec::with_capacity(2 * clauses.len());
        for (index, clause) in clauses.iter().enumerate() {
            let start = if let ClauseKind::Filter { start } = clause.kind { start } else { clause.handler_start };
            let ranges = [clause.try_start..clause.try_end, start..clause.handler_end];
            extents.extend(ranges.map(|range| Extent { range, clause: index, around: 0 }));
        }
        extents.sort_unstable_by_key(|extent| extent.range.start);
        for position in 0..extents.len() {
            let mut count = position;
            while count > 0 && extents[count - 1].range.end <= extents[position].range.end {
                count = extents[count - 1].around;
            }
            extents[position].around = count;
        }
        Self(extents)
    }

    /// The numbers, in order, of the clauses that have any of these ranges' code in them.
    pub fn overlapping(&self, ranges: impl IntoIterator<Item = Range<u32>>) -> SmallVec<[usize; 4]> {
        let mut found = SmallVec::new();
        for range in ranges {
            let mut count = self.0.partition_point(|extent| extent.range.start < range.end);
            while let Some(extent) = self.0[..count].last() {
                if extent.range.end > range.start {
                    found.push(extent.clause);
                    count -= 1;
                } else {
                    count = extent.around;
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    #[inline]
    pub fn at<const N: usize>(&self, offsets: [u32; N]) -> SmallVec<[usize; 4]> {
        if self.0.is_empty() {
            return SmallVec::new();
        }
        self.overlapping(offsets.map(|offset| offset..offset.saturating_add(1)))
    }
}
