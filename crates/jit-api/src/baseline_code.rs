//! What the baseline compiler produces.
//!
//! The code is position independent and knows the process only through its link table, which it
//! finds in its cell. Between operations, all its state is in the frame: no register but the frame,
//! stack and thread registers matters. So the runtime can build a frame and start it at any
//! operation, which is how handlers, filters and deoptimization work.

use cilica_abi::convention::Target;
use cilica_abi::value::RootKind;
use serde::{Deserialize, Serialize};

use crate::Symbol;
use crate::slot_ir::{OpIndex, Origin, Region, RegionIndex};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaselineOptions {
    /// Keep the countdowns. Polls are made either way.
    pub count: bool,
    /// Keep a profile.
    pub instrument: bool,
}

/// Frame offsets count from the frame pointer and are negative.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaselineCode {
    /// A bit for each of the first symbols that is called without a test of whether it is bound. This field comes first,
    /// so that it can be read without the rest.
    pub callees: u128,
    pub target: Target,
    pub code: Vec<u8>,
    /// From the frame pointer down to the stack pointer, before any `localloc`; a multiple of 16.
    pub frame_size: u32,
    /// The area at the stack pointer that holds calls' stack arguments.
    pub outgoing_bytes: u32,
    /// Reported at every safepoint, so the prologue sets them all before its first.
    pub roots: Vec<(i32, RootKind)>,
    pub slots: Vec<FrameSlot>,
    /// Where each operation's code starts. It ends where the next starts: nothing is out of line.
    #[serde(with = "steps")]
    pub op_starts: Vec<u32>,
    /// The return address of each `Op::Call`, in order. The result is then in its registers.
    pub call_returns: Vec<(OpIndex, u32)>,
    /// One for each operation.
    #[serde(with = "steps")]
    pub il_offsets: Vec<u32>,
    /// Each operation at which the region of the origins changes, with the new one.
    pub region_changes: Vec<(OpIndex, Option<RegionIndex>)>,
    pub regions: Vec<Region>,
    pub symbols: Vec<Symbol>,
    /// Zero without instrumentation.
    pub profile_words: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameSlot {
    /// The slot's own storage. A small integer takes only its low bytes.
    pub offset: i32,
    pub size: u32,
    /// For an exposed slot, the frame offset of the pointer through which the code always reaches
    /// it; otherwise zero. The prologue points it at the slot's own storage; in a frame that the
    /// runtime built, it may point into the frame where the slot already lives.
    pub home: i32,
}

impl BaselineCode {
    /// The operation that a return address belongs to; none within the prologue.
    pub fn op_before(&self, return_offset: u32) -> Option<OpIndex> {
        let count = self.op_starts.partition_point(|&start| start < return_offset);
        count.checked_sub(1).map(|index| OpIndex(index as u32))
    }

    pub fn origin(&self, op: OpIndex) -> Origin {
        let changes = &self.region_changes[..self.region_changes.partition_point(|&(first, _)| first <= op)];
        Origin { il_offset: self.il_offsets[op.index()], region: changes.last().and_then(|&(_, region)| region) }
    }

    pub fn return_offset(&self, call: OpIndex) -> Option<u32> {
        let index = self.call_returns.binary_search_by_key(&call, |&(op, _)| op).ok()?;
        Some(self.call_returns[index].1)
    }
}

/// Numbers that mostly rise slowly, written as their differences, which take a byte each.
mod steps {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(numbers: &[u32], serializer: S) -> Result<S::Ok, S::Error> {
        let mut last = 0;
        serializer.collect_seq(numbers.iter().map(|&next| next.wrapping_sub(std::mem::replace(&mut last, next))))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u32>, D::Error> {
        let mut numbers = Vec::<u32>::deserialize(deserializer)?;
        (1..numbers.len()).for_each(|index| numbers[index] = numbers[index].wrapping_add(numbers[index - 1]));
        Ok(numbers)
    }
}
