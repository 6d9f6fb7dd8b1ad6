//! What earlier attempts found out, and how structs are split into scalars.

use std::rc::Rc;

use cilica_abi::value::{Piece, Scalar, Shape};
use hashbrown::{HashMap, HashSet};

/// After this many attempts nothing is assumed any more, so the next is almost surely the last.
const OPTIMISTIC_ATTEMPTS: u32 = 8;
/// A better layout alone is worth another attempt only this often.
const LAYOUT_ATTEMPTS: u32 = 3;
const MAX_PROMOTED_BYTES: u32 = 160;
const MAX_PROMOTED_PIECES: usize = 24;

/// Names an inlined call, slot, loop or allocation alike in every attempt. It is a hash: a
/// collision only makes the builder more careful than it need be.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Key(u64);

impl Key {
    pub fn with(self, part: impl Into<u64>) -> Self {
        Self((self.0.rotate_left(29) ^ part.into()).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15))
    }

    pub fn and(self, other: Self) -> Self {
        self.with(other.0)
    }

    /// True for about one key in `odds`.
    pub fn is_chosen(self, odds: u64) -> bool {
        (self.0 >> 32).is_multiple_of(odds)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Lesson {
    /// The slot must live in memory.
    Escapes(Key),
    /// In a loop, the variable changes.
    Varies(Key),
    /// In a loop, the object escapes.
    AllocateBefore(Key),
    /// The inlined method turned out to need a frame of its own.
    KeepCall(Key),
}

#[derive(Default)]
pub(super) struct Lessons {
    learned: HashSet<Lesson>,
    /// By loop and object.
    varying_fields: HashMap<Key, Vec<Piece>>,
    /// The scalars that were accessed within structs too large to list their own pieces.
    fields: HashMap<Shape, Vec<Piece>>,
    attempts: u32,
    must_start_again: bool,
}

impl Lessons {
    /// The graph being built is wrong, and will be thrown away.
    pub fn learn(&mut self, lesson: Lesson) {
        self.learned.insert(lesson);
        self.must_start_again = true;
    }

    pub fn knows(&self, lesson: Lesson) -> bool {
        self.learned.contains(&lesson)
    }

    pub fn learn_varying_field(&mut self, key: Key, piece: Piece) {
        self.varying_fields.entry(key).or_default().push(piece);
        self.must_start_again = true;
    }

    pub fn varying_fields(&self, key: Key) -> &[Piece] {
        self.varying_fields.get(&key).map_or(&[], Vec::as_slice)
    }

    /// An access that the layout in use served badly. Finer and floating-point ones win.
    pub fn learn_field(&mut self, shape: &Shape, piece: Piece) {
        let rank = |piece: Piece| (piece.scalar.size(), !piece.scalar.is_float());
        let fields = self.fields.entry(shape.clone()).or_default();
        let clashes = |other: &Piece| overlap(*other, piece);
        if shape.roots.iter().any(clashes) || fields.iter().any(|other| clashes(other) && rank(*other) <= rank(piece)) {
            return;
        }
        fields.retain(|other| !clashes(other));
        fields.push(piece);
        self.must_start_again |= self.attempts < LAYOUT_ATTEMPTS;
    }

    pub fn allows_optimism(&self) -> bool {
        self.attempts < OPTIMISTIC_ATTEMPTS
    }

    pub fn must_start_again(&self) -> bool {
        self.must_start_again
    }

    pub fn start_again(&mut self) -> bool {
        self.attempts += 1;
        std::mem::take(&mut self.must_start_again)
    }
}

pub(super) const fn overlap(a: Piece, b: Piece) -> bool {
    a.offset < b.offset + b.scalar.size() && b.offset < a.offset + a.scalar.size()
}

/// Fixed for one attempt.
#[derive(Default)]
pub(super) struct Layouts(HashMap<Shape, Option<Rc<[Piece]>>>);

impl Layouts {
    /// Disjoint scalars that carry the struct, by offset; none if it is better left in memory.
    pub fn of(&mut self, shape: &Shape, lessons: &Lessons) -> Option<Rc<[Piece]>> {
        if let Some(layout) = self.0.get(shape) {
            return layout.clone();
        }
        let layout = match shape.travels_in_memory() {
            true => tile(shape, lessons.fields.get(shape).map_or(&[], Vec::as_slice)),
            false => Some(shape.pieces[..].into()),
        };
        self.0.insert(shape.clone(), layout.clone());
        layout
    }
}

/// The roots and known fields, with the widest aligned integers in between.
fn tile(shape: &Shape, fields: &[Piece]) -> Option<Rc<[Piece]>> {
    if shape.size > MAX_PROMOTED_BYTES {
        return None;
    }
    let known = || shape.roots.iter().chain(fields).copied();
    let (mut pieces, mut offset) = (Vec::new(), 0);
    while offset < shape.size {
        let fillers = [Scalar::I64, Scalar::I32, Scalar::U16, Scalar::U8].map(|scalar| Piece { offset, scalar });
        let fits = |filler: &Piece| {
            let size = filler.scalar.size();
            offset % size == 0 && offset + size <= shape.size && !known().any(|piece| overlap(piece, *filler))
        };
        let piece = known().find(|piece| piece.offset == offset).or_else(|| fillers.into_iter().find(fits))?;
        offset += piece.scalar.size();
        pieces.push(piece);
    }
    (pieces.len() <= MAX_PROMOTED_PIECES).then(|| pieces.into())
}
