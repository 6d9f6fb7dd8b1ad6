//! The abstract state on one path: what each promoted slot and each unallocated object holds.

use cilica_abi::value::Piece;
use cilica_jit_api::slot_ir::Slot;
use cilica_jit_ssa::Value;
use smallvec::SmallVec;

use super::Builder;
use super::lessons::overlap;
use super::variables::Variables;
use crate::emit::{OpenBlock, Verdict};

/// Indexes the builder's allocations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ObjectId(pub u32);

/// What a variable or a field holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Datum {
    /// Never written, or never read again. Reads as zero.
    Undefined,
    /// Of the holder's type, except that a `Ref` may stand for a `Byref`.
    Value(Value),
    /// An address within a promoted slot.
    Slot { activation: u16, slot: Slot, offset: i32 },
    /// A reference to, or an address within, an object that has not been allocated.
    Object { id: ObjectId, offset: i32 },
}

impl Datum {
    pub const fn is_virtual(self) -> bool {
        matches!(self, Self::Slot { .. } | Self::Object { .. })
    }

    /// A virtual address as the start of what it points into, and an offset.
    pub const fn split(self) -> Option<(Self, i32)> {
        match self {
            Self::Slot { activation, slot, offset } => Some((Self::Slot { activation, slot, offset: 0 }, offset)),
            Self::Object { id, offset } => Some((Self::Object { id, offset: 0 }, offset)),
            _ => None,
        }
    }

    /// A virtual address this many bytes further on.
    pub fn advanced(mut self, bytes: i64) -> Option<Self> {
        let (Self::Slot { offset, .. } | Self::Object { offset, .. }) = &mut self else { return None };
        *offset = offset.checked_add(i32::try_from(bytes).ok()?)?;
        Some(self)
    }
}

#[derive(Clone)]
pub(super) struct VirtualObject {
    pub id: ObjectId,
    /// Disjoint, by offset from the reference. All else is zero.
    pub fields: SmallVec<[(Piece, Datum); 4]>,
}

impl VirtualObject {
    /// None if the piece lies across fields.
    pub fn field(&self, piece: Piece) -> Option<Datum> {
        match self.fields.iter().find(|&&(field, _)| overlap(field, piece)) {
            None => Some(Datum::Undefined),
            Some(&(field, datum)) => (field == piece).then_some(datum),
        }
    }

    pub fn set(&mut self, piece: Piece, datum: Datum) {
        match self.fields.binary_search_by_key(&piece.offset, |(field, _)| field.offset) {
            Ok(index) => self.fields[index] = (piece, datum),
            Err(index) => self.fields.insert(index, (piece, datum)),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holder {
    Variable(usize),
    Field(ObjectId, Piece),
}

#[derive(Clone, Default)]
pub(super) struct State {
    /// The pieces of the promoted slots of every activation.
    pub variables: Variables,
    pub objects: Vec<VirtualObject>,
    /// How often this path runs for each entry to the compiled method.
    pub frequency: f32,
}

impl State {
    pub fn object(&self, id: ObjectId) -> Option<&VirtualObject> {
        self.objects.iter().find(|object| object.id == id)
    }

    pub fn object_mut(&mut self, id: ObjectId) -> Option<&mut VirtualObject> {
        self.objects.iter_mut().find(|object| object.id == id)
    }

    /// None if the object is missing or laid out otherwise.
    pub fn get(&self, holder: Holder) -> Option<Datum> {
        match holder {
            Holder::Variable(index) => Some(self.variables[index]),
            Holder::Field(id, piece) => self.object(id)?.field(piece),
        }
    }

    pub fn set(&mut self, holder: Holder, datum: Datum) {
        match holder {
            Holder::Variable(index) => _ = self.variables.set(index, datum),
            Holder::Field(id, piece) => self.object_mut(id).expect("the holder exists").set(piece, datum),
        }
    }

    /// Everything that has been written.
    pub fn contents(&self) -> impl Iterator<Item = (Holder, Datum)> {
        self.variables.defined().map(|(index, datum)| (Holder::Variable(index), datum)).chain(self.fields())
    }

    pub fn fields(&self) -> impl Iterator<Item = (Holder, Datum)> {
        self.objects
            .iter()
            .flat_map(|object| object.fields.iter().map(|&(piece, datum)| (Holder::Field(object.id, piece), datum)))
    }

    pub fn data_mut(&mut self) -> impl Iterator<Item = &mut Datum> {
        let fields = self.objects.iter_mut().flat_map(|object| &mut object.fields).map(|(_, datum)| datum);
        self.variables.data_mut().chain(fields)
    }
}

/// A path that has been set aside.
pub(super) struct Path {
    pub block: OpenBlock,
    pub state: State,
}

impl Builder<'_, '_> {
    /// None if the path has ended.
    pub(super) fn suspend(&mut self) -> Option<Path> {
        let block = self.emitter.suspend()?;
        Some(Path { block, state: std::mem::take(&mut self.state) })
    }

    pub(super) fn resume(&mut self, path: Path) {
        self.staged_copy.clear();
        self.emitter.resume(path.block);
        self.state = path.state;
    }

    /// Resumes the path, if there is one.
    pub(super) fn follow(&mut self, path: Option<Path>) -> bool {
        path.map(|path| self.resume(path)).is_some()
    }

    /// The paths on which the test holds and fails.
    pub(super) fn split(&mut self, verdict: Verdict, probability: f32) -> [Option<Path>; 2] {
        let mut state = std::mem::take(&mut self.state);
        match self.emitter.branch(verdict, probability) {
            [Some(holds), Some(fails)] => {
                let copy = State { frequency: state.frequency * probability, ..state.clone() };
                state.frequency *= 1.0 - probability;
                [Some(Path { block: holds, state: copy }), Some(Path { block: fails, state })]
            }
            [Some(block), None] => [Some(Path { block, state }), None],
            [None, fails] => [None, fails.map(|block| Path { block, state })],
        }
    }
}
