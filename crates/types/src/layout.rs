//! The layout stage: field offsets, and the [`Shape`] that generated code sees of a value.
//!
//! Only fields of value types have their own types loaded; a signature's first byte is enough for the rest.

use std::sync::LazyLock;

use cilica_abi::value::{MAX_PIECES, Piece, Scalar, Shape};
use cilica_metadata::flags::{field, type_def};
use cilica_metadata::signature::TypeHead;
use cilica_metadata::{Blob, ElementType, Table, Token};
use smallvec::{SmallVec, smallvec};

use crate::definition::{Definition, MAX_NESTING};
use crate::placement::{self, Extent, Request, Slot};
use crate::ty::scalar_of;
use crate::{InModule, Known, Lifetime, Result, SignatureReader, Type};

/// The stock runtime's limit on the offset of a field.
const MAX_INSTANCE_SIZE: u64 = (1 << 27) - 8;
const MAX_PACK: u32 = 128;

pub(crate) struct Layout {
    /// Of the fields, inherited ones included. A class has no pieces.
    pub shape: Shape,
    /// For each of the type's own Field rows, from the first field byte.
    pub offsets: &'static [u32],
    /// Whether every byte belongs to exactly one field.
    pub is_tightly_packed: bool,
}

type Slots = SmallVec<[Slot; 8]>;

fn scalar_shape(scalar: Scalar) -> &'static Shape {
    use Scalar::{Byref, F32, F64, I8, I16, I32, I64, Ref, U8, U16};
    static SHAPES: LazyLock<[Shape; 10]> =
        LazyLock::new(|| [I8, U8, I16, U16, I32, I64, F32, F64, Ref, Byref].map(Shape::of));
    &SHAPES[scalar as usize]
}

impl Type {
    /// Of a value of this type, in a variable or field: for a class, one reference.
    #[inline]
    pub fn shape(self) -> Result<&'static Shape> {
        self.nested_shape(0)
    }

    /// `sizeof`.
    pub fn size(self) -> Result<u32> {
        Ok(self.shape()?.size)
    }

    /// The size and roots of the fields of an instance, boxed or not, counted from the first field.
    pub fn instance_shape(self) -> Result<&'static Shape> {
        Ok(&self.layout(0)?.shape)
    }

    /// Whether the type's own fields leave no padding and do not overlap.
    pub fn is_tightly_packed(self) -> Result<bool> {
        Ok(self.layout(0)?.is_tightly_packed)
    }

    /// How many times an `[InlineArray]` struct repeats its field.
    pub fn inline_array_length(self) -> Option<u32> {
        let definition = self.definition().filter(|definition| definition.representation == ElementType::ValueType)?;
        definition.compiler_attribute("InlineArrayAttribute")?.u32().ok()
    }

    #[inline]
    fn nested_shape(self, depth: u32) -> Result<&'static Shape> {
        match self.scalar() {
            Some(scalar) => Ok(scalar_shape(scalar)),
            None => Ok(&self.layout(depth)?.shape),
        }
    }

    #[inline]
    pub(crate) fn layout(self, depth: u32) -> Result<&'static Layout> {
        self.0.layout.get_or_load(|| self.load_layout(depth))
    }

    #[inline(never)]
    fn load_layout(self, depth: u32) -> Result<&'static Layout> {
        if depth > MAX_NESTING {
            return Err(self.error(" because it contains itself"));
        }
        let Some(definition) = self.definition() else { return self.system().object().layout(depth) };
        let arguments = self.type_arguments();
        if arguments.iter().all(|argument| argument.is_reference_type()) {
            let lifetime = definition.module.lifetime();
            return definition.layout_over_references.get_or_load(|| self.lay_out(definition, lifetime, depth));
        }
        self.lay_out(definition, self.lifetime(), depth)
    }

    #[inline]
    fn lay_out(self, definition: &Definition, lifetime: Lifetime, depth: u32) -> Result<&'static Layout> {
        let parent = match self.parent()? {
            Some(parent) if !self.is_value_type() => Some(&parent.layout(depth + 1)?.shape),
            _ => None,
        };
        let mut slots = self.instance_fields(definition, depth)?;
        self.finish_layout(definition, lifetime, parent, &mut slots)
    }

    fn instance_fields(self, definition: &Definition, depth: u32) -> Result<Slots> {
        let mut slots = Slots::new();
        for (row, index) in definition.field_rows().zip(0..) {
            if row.flags() & field::STATIC != 0 || definition.module.is_field_apart(row.row()) {
                continue;
            }
            let mut signature = Blob::new(row.signature());
            signature.field_header().in_module(definition.module)?;
            let (shape, scalar, is_byref_like) = match evident_scalar(signature) {
                Some(scalar) => (scalar_shape(scalar), Some(scalar), scalar == Scalar::Byref),
                None => {
                    let ty = SignatureReader::new(definition.module, self.context(), signature.rest()).read_type()?;
                    (ty.nested_shape(depth + 1)?, ty.scalar(), ty.is_byref_like())
                }
            };
            if is_byref_like && !self.is_byref_like() {
                return Err(self.error(" because only a byref-like type may have a byref or byref-like instance field"));
            }
            slots.push(Slot { row: row.row(), index, shape, scalar, offset: 0 });
        }
        Ok(slots)
    }

    /// Apart from the recursion, so that its locals do not deepen the stack.
    #[inline(never)]
    fn finish_layout(
        self,
        definition: &Definition,
        lifetime: Lifetime,
        parent: Option<&Shape>,
        slots: &mut Slots,
    ) -> Result<&'static Layout> {
        let (mut extent, has_significant_padding) = self.place_fields(definition, parent, slots)?;
        if self.is_value_type() {
            extent.size = extent.size.max(1);
        }
        let vector = definition.known.and_then(|known| known.vector(self.system().instruction_sets()));
        extent.size = vector.map_or(extent.size, |vector| vector.size().into());
        extent.align = definition.known.and_then(Known::alignment).unwrap_or(extent.align);
        let repeats = if slots.len() == 1 { self.inline_array_length().unwrap_or(1) } else { 1 };
        if repeats == 0 || extent.size.saturating_mul(repeats.into()) > MAX_INSTANCE_SIZE {
            return Err(self.error(" because its size is out of range"));
        }
        let mut offsets: SmallVec<[u32; 16]> = smallvec![0; slots.last().map_or(0, |slot| slot.index as usize + 1)];
        for slot in slots.iter() {
            offsets[slot.index as usize] = slot.offset as u32;
        }
        slots.sort_by_key(|slot| slot.offset);
        let placed = Placed { slots, stride: extent.size as u32, repeats };
        let mut shape = Shape {
            size: placed.stride * repeats,
            align: extent.align,
            pieces: SmallVec::new(),
            roots: parent.map(|parent| parent.roots.clone()).unwrap_or_default(),
        };
        if slots.iter().any(|slot| !slot.shape.roots.is_empty()) {
            shape.roots.extend(placed.gather(|shape| &shape.roots));
            shape.roots.sort_unstable_by_key(|root| root.offset);
            shape.roots.dedup();
        }
        let is_tightly_packed = placed.is_tightly_packed();
        if let Some(vector) = vector {
            shape.pieces = Shape::of(vector).pieces;
        } else if self.is_value_type() {
            let leaves = if is_tightly_packed || !has_significant_padding { placed.leaves() } else { None };
            shape.pieces = leaves.or_else(|| chunks(&shape)).unwrap_or_default();
        }
        Ok(lifetime.keep(Layout { shape, offsets: lifetime.copy(&offsets), is_tightly_packed }))
    }

    /// Also tells whether bytes outside the fields may hold data.
    fn place_fields(
        self,
        definition: &Definition,
        parent: Option<&Shape>,
        slots: &mut [Slot],
    ) -> Result<(Extent, bool)> {
        let parent_size = parent.map_or(0, |parent| parent.size);
        let kind = definition.attributes & type_def::LAYOUT_MASK;
        let has_references = slots.iter().any(Slot::has_references) || parent.is_some_and(|it| !it.roots.is_empty());
        if kind == type_def::AUTO_LAYOUT || (kind == type_def::SEQUENTIAL_LAYOUT && has_references) {
            return Ok((placement::automatic(slots, parent_size, self.is_value_type()), false));
        }
        let metadata = definition.metadata();
        let row = metadata.class_layout_of(definition.token());
        let (pack, size) = row.map_or((0, 0), |row| (u32::from(row.packing_size()), row.class_size()));
        let request = Request { pack: if pack == 0 { MAX_PACK } else { pack }, size };
        if !request.pack.is_power_of_two() || request.pack > MAX_PACK {
            return Err(self.error(" because the format is invalid"));
        }
        let parent =
            Extent { size: parent_size.into(), align: parent.filter(|it| it.size != 0).map_or(1, |it| it.align) };
        if kind == type_def::SEQUENTIAL_LAYOUT {
            return Ok((placement::sequential(slots, parent, request), size != 0));
        }
        for slot in slots.iter_mut() {
            let row = metadata.field_layout_of(Token::new(Table::Field, slot.row));
            let row = row.ok_or_else(|| self.error(" because a field was not given an explicit offset"))?;
            slot.offset = parent.size + u64::from(row.offset());
        }
        if let Some(offset) = placement::find_unsafe_overlap(slots) {
            return Err(self.error(format_args!(
                " because it contains an object field at offset {offset} that is incorrectly aligned or overlapped \
                 by a non-object field"
            )));
        }
        // A class with explicit offsets gets no padding at its end.
        let pack = if self.is_value_type() { request.pack } else { 1 };
        Ok((placement::enclose(slots, parent, Request { pack, ..request }), true))
    }
}

/// The scalar that a type in a signature is, if that shows without loading anything.
fn evident_scalar(mut signature: Blob<'_>) -> Option<Scalar> {
    loop {
        return match signature.type_head().ok()? {
            TypeHead::Modifier { .. } | TypeHead::GenericInstance => continue,
            TypeHead::Simple(element) => scalar_of(element),
            TypeHead::Class(_) | TypeHead::Vector | TypeHead::Array => Some(Scalar::Ref),
            TypeHead::Pointer | TypeHead::FunctionPointer(_) => Some(Scalar::I64),
            TypeHead::Byref => Some(Scalar::Byref),
            _ => None,
        };
    }
}

/// A type's own fields by offset; an inline array has them `repeats` times.
struct Placed<'a> {
    slots: &'a [Slot],
    stride: u32,
    repeats: u32,
}

impl Placed<'_> {
    fn gather(&self, part: fn(&'static Shape) -> &'static [Piece]) -> impl Iterator<Item = Piece> {
        (0..self.repeats).flat_map(move |repeat| {
            self.slots.iter().flat_map(move |slot| {
                let base = repeat * self.stride + slot.offset as u32;
                part(slot.shape).iter().map(move |piece| Piece { offset: base + piece.offset, ..*piece })
            })
        })
    }

    fn is_tightly_packed(&self) -> bool {
        self.slots.iter().try_fold(0, |end, slot| (slot.offset == end).then(|| slot.end())) == Some(self.stride.into())
    }

    /// The fields' own pieces, if they are few enough.
    fn leaves(&self) -> Option<SmallVec<[Piece; MAX_PIECES]>> {
        let mut count = 0;
        for slot in self.slots {
            count += Some(slot.shape.pieces.len()).filter(|&pieces| pieces != 0)?;
        }
        (1..=MAX_PIECES)
            .contains(&(count * self.repeats as usize))
            .then(|| self.gather(|shape| &shape.pieces).collect())
    }
}

/// Covers every byte with the widest integers that fit, if few enough do.
fn chunks(shape: &Shape) -> Option<SmallVec<[Piece; MAX_PIECES]>> {
    let mut pieces = SmallVec::new();
    let mut offset = 0;
    while offset < shape.size {
        if pieces.len() == MAX_PIECES {
            return None;
        }
        let root = shape.roots.iter().take(MAX_PIECES).find(|root| root.offset == offset).map(|root| root.scalar);
        let integers = [Scalar::I64, Scalar::I32, Scalar::U16, Scalar::U8];
        let scalar = root.or_else(|| integers.into_iter().find(|scalar| offset + scalar.size() <= shape.size))?;
        pieces.push(Piece { offset, scalar });
        offset += scalar.size();
    }
    Some(pieces)
}
