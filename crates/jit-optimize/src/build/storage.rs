//! Reads and writes of slots, objects and memory, by scalars and by whole structs.

use std::ops::Range;

use cilica_abi::thread::Helper;
use cilica_abi::value::{MAX_PIECES, Piece, Shape};
use cilica_jit_api::slot_ir::{Access, Operand, Place, Slot, Ty};
use cilica_jit_ssa::{Alias, BinaryOp, FrameSlot, MemoryAccess, Op, Scalar, Value};
use smallvec::SmallVec;

use super::activation::Home;
use super::lessons::overlap;
use super::state::Datum;
use super::vectors::can_share;
use super::{Builder, Lesson};
use crate::emit::{Position, Verdict};

/// A place whose base is known not to be null.
#[derive(Clone, Copy)]
pub(super) struct Location {
    pub base: Datum,
    pub offset: i32,
    pub alias: Alias,
    pub access: Access,
}

impl Location {
    pub const fn off_heap(address: Value, offset: i32) -> Self {
        let access = Access { volatile: false, off_heap: true, immutable: false };
        Self { base: Datum::Value(address), offset, alias: Alias::Unknown, access }
    }

    pub const fn at(self, offset: u32) -> Self {
        Self { offset: self.offset.wrapping_add_unsigned(offset), ..self }
    }

    const fn memory_access(self, scalar: Scalar) -> MemoryAccess {
        MemoryAccess { scalar, offset: self.offset, alias: self.alias, volatile: self.access.volatile }
    }

    /// Within what a virtual base points into.
    fn piece(self, base_offset: i32, scalar: Scalar) -> Option<Piece> {
        Some(Piece { offset: u32::try_from(base_offset.checked_add(self.offset)?).ok()?, scalar })
    }
}

impl Builder<'_, '_> {
    pub(super) fn slot_location(&self, slot: Slot) -> Location {
        let activation = self.activations.len() as u16 - 1;
        let base = match self.current().homes[slot.index()] {
            Home::Promoted(_) => Datum::Slot { activation, slot, offset: 0 },
            Home::Memory(address) => return Location::off_heap(address, 0),
        };
        Location { base, offset: 0, alias: Alias::Unknown, access: Access::default() }
    }

    /// Checks the base for null.
    pub(super) fn locate(&mut self, place: Place, access: Access) -> Location {
        match place {
            Place::Slot { slot, offset } => self.slot_location(slot).at(offset),
            Place::Memory { base: slot, offset } => {
                let base = self.get(slot);
                self.null_check(base);
                let alias = match self.scalar_type(slot) {
                    _ if access.immutable => Alias::Immutable,
                    Scalar::Ref => Alias::Field,
                    _ => Alias::Unknown,
                };
                Location { base, offset: offset as i32, alias, access }
            }
        }
    }

    pub(super) fn null_check(&mut self, pointer: Datum) {
        let Datum::Value(pointer) = self.refreshed(pointer) else { return };
        let verdict = self.emitter.null_test(pointer);
        if !matches!(verdict, Verdict::Known(false)) {
            let at = self.throwing_position();
            self.emitter.null_check(verdict, at);
        }
    }

    pub(super) fn scalar_type(&self, slot: Slot) -> Scalar {
        match self.body().slot_type(slot) {
            Ty::Scalar(scalar) => scalar,
            Ty::Struct(_) => unreachable!("the importer gave a struct where a scalar belongs"),
        }
    }

    /// Of a scalar slot. Never undefined.
    pub(super) fn get(&mut self, slot: Slot) -> Datum {
        match &self.current().homes[slot.index()] {
            Home::Promoted(run) => {
                self.defined(self.state.variables[run.start], self.variables[run.start].piece.scalar)
            }
            Home::Memory(_) => self.read(self.slot_location(slot), self.scalar_type(slot)),
        }
    }

    pub(super) fn set(&mut self, slot: Slot, datum: Datum) {
        if let Home::Promoted(run) = &self.current().homes[slot.index()] {
            let index = run.start;
            let datum = self.fit(datum, self.variables[index].piece.scalar);
            self.state.variables.set(index, datum);
            return;
        }
        self.write(self.slot_location(slot), self.scalar_type(slot), datum);
    }

    pub(super) fn set_value(&mut self, slot: Slot, value: Value) {
        self.set(slot, Datum::Value(value));
    }

    /// `ty` is the type in use, which a constant takes.
    pub(super) fn operand(&mut self, operand: Operand, ty: Scalar) -> Datum {
        match operand {
            Operand::Slot(slot) => self.get(slot),
            Operand::Const(bits) => Datum::Value(self.emitter.constant(ty.widened(), bits.into())),
        }
    }

    /// Of exactly the widened type.
    pub(super) fn operand_value(&mut self, operand: Operand, ty: Scalar) -> Value {
        let datum = self.operand(operand, ty);
        self.value_as(datum, ty.widened())
    }

    /// Of whatever type it holds.
    pub(super) fn slot_value(&mut self, slot: Slot) -> Value {
        let datum = self.get(slot);
        self.realize(datum)
    }

    pub(super) fn value_as(&mut self, datum: Datum, scalar: Scalar) -> Value {
        let datum = self.defined(datum, scalar);
        let value = self.realize(datum);
        self.emitter.coerce(value, scalar)
    }

    pub(super) fn defined(&mut self, datum: Datum, scalar: Scalar) -> Datum {
        if datum == Datum::Undefined { Datum::Value(self.emitter.constant(scalar.widened(), 0)) } else { datum }
    }

    /// A value for the datum: what it points into escapes.
    pub(super) fn realize(&mut self, datum: Datum) -> Value {
        match self.refreshed(datum) {
            Datum::Undefined => self.emitter.constant(Scalar::I64, 0),
            Datum::Value(value) => value,
            Datum::Slot { activation, slot, .. } => self.escape(activation, slot),
            Datum::Object { id, offset } => {
                let object = self.materialize(id);
                self.emitter.offset_pointer_by(object, offset)
            }
        }
    }

    /// The datum as a holder of this type would keep it.
    pub(super) fn fit(&mut self, datum: Datum, scalar: Scalar) -> Datum {
        match (self.refreshed(datum), scalar) {
            (kept @ Datum::Slot { .. }, Scalar::Byref | Scalar::I64)
            | (kept @ Datum::Object { .. }, Scalar::Byref)
            | (kept @ Datum::Object { offset: 0, .. }, Scalar::Ref) => kept,
            (kept @ Datum::Value(value), Scalar::Byref) if self.emitter.ty(value) == Scalar::Ref => kept,
            (datum, _) => Datum::Value(self.value_as(datum, scalar)),
        }
    }

    pub(super) fn read(&mut self, from: Location, scalar: Scalar) -> Datum {
        let found = match self.refreshed(from.base) {
            Datum::Slot { activation, slot, offset } => {
                from.piece(offset, scalar).and_then(|piece| self.read_promoted(activation, slot, piece))
            }
            Datum::Object { id, offset } => from.piece(offset, scalar).and_then(|piece| self.read_field(id, piece)),
            _ => None,
        };
        found.unwrap_or_else(|| {
            let base = self.realize(from.base);
            Datum::Value(self.load(base, from.memory_access(scalar)))
        })
    }

    pub(super) fn write(&mut self, to: Location, scalar: Scalar, datum: Datum) {
        let datum = self.fit(datum, scalar);
        let done = match self.refreshed(to.base) {
            Datum::Slot { activation, slot, offset } => {
                to.piece(offset, scalar).and_then(|piece| self.write_promoted(activation, slot, piece, datum))
            }
            Datum::Object { id, offset } => {
                to.piece(offset, scalar).and_then(|piece| self.write_field(id, piece, datum))
            }
            _ => None,
        };
        if done.is_none() {
            let value = self.realize(datum);
            let base = self.realize(to.base);
            let access = self.classified(base, to.memory_access(scalar));
            self.emitter.store(base, access, value, !to.access.off_heap);
        }
    }

    /// Reads all before it writes anything. With no source, writes zeros.
    pub(super) fn copy_struct(&mut self, to: Location, from: Option<Location>, shape: &Shape) {
        let in_memory = |location: Location| !location.base.is_virtual();
        let needs_barrier =
            from.is_some() && !to.access.off_heap && shape.roots.iter().any(|root| root.scalar == Scalar::Ref);
        let by_pieces = |pieces: &std::rc::Rc<[Piece]>| {
            let tiles = pieces.iter().map(|piece| piece.scalar.size()).sum::<u32>() == shape.size;
            let few = pieces.len() <= MAX_PIECES && (tiles || from.is_some());
            few || needs_barrier || !in_memory(to) || !from.is_none_or(in_memory)
        };
        if let Some(pieces) = self.layouts.of(shape, self.lessons).filter(by_pieces) {
            let read =
                |piece: &Piece| from.map_or(Datum::Undefined, |from| self.read(from.at(piece.offset), piece.scalar));
            let data: SmallVec<[Datum; 8]> = pieces.iter().map(read).collect();
            pieces.iter().zip(data).for_each(|(piece, datum)| self.write(to.at(piece.offset), piece.scalar, datum));
            return;
        }
        let (from, to, size) = (from.map(|from| self.address(from)), self.address(to), shape.size);
        match from {
            None => _ = self.emitter.append(Op::ZeroMemory { size }, None, &[to], Position::default()),
            Some(from) if needs_barrier => {
                let bytes = self.emitter.constant(Scalar::I64, size.into());
                self.call_helper(Helper::CopyReferences, &[to, from, bytes], None);
            }
            Some(from) => _ = self.emitter.append(Op::CopyMemory { size }, None, &[to, from], Position::default()),
        }
    }

    /// A slot, a struct or a scalar, as the operand of a store.
    pub(super) fn store_operand(&mut self, to: Location, ty: Ty, value: Operand) {
        let method = self.current().method.clone();
        match (ty, value) {
            (Ty::Scalar(scalar), _) => {
                let datum = self.operand(value, scalar);
                self.write(to, scalar, datum);
            }
            (Ty::Struct(shape), Operand::Slot(from)) => {
                self.copy_struct(to, Some(self.slot_location(from)), method.body.shape(shape));
            }
            (Ty::Struct(shape), Operand::Const(_)) => self.copy_struct(to, None, method.body.shape(shape)),
        }
    }

    pub(super) fn address(&mut self, location: Location) -> Value {
        let base = self.realize(location.base);
        self.emitter.offset_pointer_by(base, location.offset)
    }

    pub(super) fn promoted(&self, activation: u16, slot: Slot) -> Range<usize> {
        match &self.activations[usize::from(activation)].homes[slot.index()] {
            Home::Promoted(run) => run.clone(),
            Home::Memory(_) => unreachable!("a slot in memory has a real address"),
        }
    }

    /// Dooms this attempt, and lets it go on as the next one would.
    fn escape(&mut self, activation: u16, slot: Slot) -> Value {
        let run = self.promoted(activation, slot);
        self.lessons.learn(Lesson::Escapes(self.variables[run.start].key));
        let address = self.frame_memory(FrameSlot { size: 8, align: 8, roots: Vec::new() });
        for index in run {
            let Piece { offset, scalar } = self.variables[index].piece;
            let unknown = self.emitter.load(address, MemoryAccess::new(scalar, offset as i32, Alias::Frame));
            let held = self.state.variables.set(index, Datum::Value(unknown));
            self.realize(held);
        }
        address
    }

    fn read_promoted(&mut self, activation: u16, slot: Slot, wanted: Piece) -> Option<Datum> {
        let touched = self.touched_variables(activation, slot, wanted)?;
        if let [index] = touched[..]
            && same_bytes(self.variables[index].piece, wanted)
        {
            return Some(self.fit(self.state.variables[index], wanted.scalar));
        }
        if wanted.scalar.is_vector() || touched.iter().any(|&index| self.variables[index].piece.scalar.is_vector()) {
            return Some(touched.into_iter().fold(Datum::Undefined, |old, index| {
                self.overlaid((wanted, old), (self.variables[index].piece, self.state.variables[index]))
            }));
        }
        let mut bits = self.emitter.constant(Scalar::I64, 0);
        for index in touched {
            let piece = self.variables[index].piece;
            let part = self.bits_of(self.state.variables[index], piece.scalar);
            let part = self.moved_bits(part, piece, wanted);
            bits = self.emitter.binary(BinaryOp::Or, bits, part);
        }
        Some(Datum::Value(self.emitter.coerce(bits, wanted.scalar)))
    }

    fn write_promoted(&mut self, activation: u16, slot: Slot, written: Piece, datum: Datum) -> Option<()> {
        for index in self.touched_variables(activation, slot, written)? {
            let piece = self.variables[index].piece;
            let new = if same_bytes(piece, written) {
                datum
            } else if piece.scalar.is_vector() || written.scalar.is_vector() {
                self.overlaid((piece, self.state.variables[index]), (written, datum))
            } else {
                let mask = self.emitter.constant(Scalar::I64, (u64::MAX >> (64 - 8 * written.scalar.size())) as i64);
                let mask = self.moved_bits(mask, written, piece);
                let keep = self.emitter.binary_constant(BinaryOp::Xor, mask, -1);
                let covered = written.offset <= piece.offset && end(piece) <= end(written);
                let old =
                    self.bits_of(if covered { Datum::Undefined } else { self.state.variables[index] }, piece.scalar);
                let kept = self.emitter.binary(BinaryOp::And, old, keep);
                let part = self.bits_of(datum, written.scalar);
                let part = self.moved_bits(part, written, piece);
                Datum::Value(self.emitter.binary(BinaryOp::Or, kept, part))
            };
            let new = if piece == written { new } else { self.fit(new, piece.scalar) };
            self.state.variables.set(index, new);
        }
        Some(())
    }

    /// None if the access needs the slot in memory: it goes outside it, or cuts a reference.
    fn touched_variables(&mut self, activation: u16, slot: Slot, access: Piece) -> Option<SmallVec<[usize; 2]>> {
        let run = self.promoted(activation, slot);
        if let Some(index) = run.clone().find(|&index| self.variables[index].piece == access) {
            return Some(SmallVec::from_elem(index, 1));
        }
        let body = &self.activations[usize::from(activation)].method.body;
        let touched: SmallVec<[usize; 2]> = run.filter(|&index| overlap(self.variables[index].piece, access)).collect();
        let is_root = |piece: Piece| piece.scalar.root_kind().is_some();
        let pieces = || touched.iter().map(|&index| self.variables[index].piece);
        let whole = touched.len() == 1 && pieces().all(|piece| same_bytes(piece, access));
        let cuts = pieces().chain([access]).any(is_root) || !pieces().all(|piece| can_share(piece, access));
        if end(access) > body.size_of(body.slot_type(slot)) || !whole && cuts {
            return None;
        }
        if let Ty::Struct(shape) = body.slot_type(slot)
            && body.shape(shape).travels_in_memory()
            && (!whole || access.scalar.is_float())
        {
            self.lessons.learn_field(body.shape(shape), access);
        }
        Some(touched)
    }

    /// Zero-extended to an `I64`.
    fn bits_of(&mut self, datum: Datum, scalar: Scalar) -> Value {
        let value = self.value_as(datum, scalar);
        self.emitter.unsigned_bits(value, scalar)
    }

    /// The bits of one piece, placed as another that overlaps it sees them.
    fn moved_bits(&mut self, bits: Value, from: Piece, to: Piece) -> Value {
        let op = if from.offset > to.offset { BinaryOp::ShiftLeft } else { BinaryOp::ShiftRightUnsigned };
        self.emitter.binary_constant(op, bits, (8 * from.offset.abs_diff(to.offset)).into())
    }
}

pub(super) const fn same_bytes(a: Piece, b: Piece) -> bool {
    a.offset == b.offset && a.scalar.size() == b.scalar.size()
}

pub(super) const fn end(piece: Piece) -> u32 {
    piece.offset + piece.scalar.size()
}
