//! Where the fields of a struct or a class lie in native memory.

use cilica_metadata::flags::type_def;
use cilica_types::{Field, Known, Type};

use super::descriptor::Descriptor;
use super::marshaler::Marshaler;
use super::rejection::{Rejection, TYPE_LOAD, short_name};
use super::select::{Selector, Site, has_layout, library_name};
use super::{MarshalError, Result};

/// Deeper than this, a class is taken to contain itself.
const MAX_DEPTH: u32 = 64;
const MAX_SIZE: u64 = 0x7FFF_FFF0;
const NO_PACKING: u32 = 128;

pub struct NativeLayout {
    pub(super) ty: Type,
    pub size: u32,
    pub(super) align: u32,
    /// The native bytes are the managed ones.
    pub is_blittable: bool,
    /// Inherited ones first.
    pub(super) fields: Vec<NativeField>,
    /// How many times an `[InlineArray]` repeats its field; otherwise one.
    pub(super) repeats: u32,
}

pub(super) struct NativeField {
    pub field: Field,
    pub offset: u32,
    /// Or why there is none; the field then takes one byte.
    pub marshaler: Result<Marshaler, String>,
}

impl NativeLayout {
    /// Fails for a type with automatic layout.
    pub fn of(ty: Type) -> Result<Self> {
        if Self::exists(ty) { Self::nested(ty, 0) } else { Err(MarshalError::no_layout(ty)) }
    }

    pub fn exists(ty: Type) -> bool {
        has_layout(ty)
    }

    /// As [`Self::of`], but also fails if one of the type's own fields cannot be marshalled.
    pub fn meaningful(ty: Type) -> Result<Self> {
        let layout = Self::of(ty)?;
        let is_whole = layout.fields.iter().all(|field| field.marshaler.is_ok());
        if is_whole { Ok(layout) } else { Err(MarshalError::no_layout(ty)) }
    }

    pub fn offset_of(&self, field: Field) -> Option<u32> {
        self.fields.iter().find(|native| native.field == field).map(|native| native.offset)
    }

    pub(super) fn marshalers(&self) -> impl Iterator<Item = &Marshaler> {
        self.fields.iter().flat_map(|field| &field.marshaler)
    }

    /// Fails if any field, however deep, cannot be marshalled.
    pub(super) fn check(&self) -> Result<()> {
        self.fields.iter().try_for_each(|native| match &native.marshaler {
            Ok(marshaler) => marshaler.check(),
            Err(reason) => {
                let (name, owner) = (native.field.name(), short_name(native.field.owner()));
                Err(MarshalError::new(TYPE_LOAD, format!("Cannot marshal field '{name}' of type '{owner}': {reason}")))
            }
        })
    }

    pub(super) fn nested(ty: Type, depth: u32) -> Result<Self> {
        if depth > MAX_DEPTH {
            let message = format!(
                "Type '{ty}' cannot be marshaled as an unmanaged structure; its native layout contains a recursive \
                 definition so no meaningful size can be computed."
            );
            return Err(MarshalError::new(TYPE_LOAD, message));
        }
        // This also refuses a packing or an overlap that makes no sense.
        let managed = ty.instance_shape()?;
        let mut layout = match ty.parent()? {
            Some(parent) if !ty.is_value_type() && !parent.is(Known::Object) && has_layout(parent) => {
                Self { ty, ..Self::nested(parent, depth)? }
            }
            _ => Self { ty, size: 0, align: 1, is_blittable: true, fields: Vec::new(), repeats: 1 },
        };
        layout.place_own_fields(depth)?;
        if layout.is_blittable {
            // A class with explicit layout is aligned by its fields only in native memory.
            let align = if ty.is_value_type() { managed.align } else { managed.align.max(layout.align) };
            (layout.size, layout.align) = (managed.size.max(1), align);
        }
        Ok(layout)
    }

    fn place_own_fields(&mut self, depth: u32) -> Result<()> {
        let (ty, metadata) = (self.ty, self.ty.module().metadata());
        let request = metadata.class_layout_of(ty.token());
        let pack = request.map(|row| u32::from(row.packing_size())).filter(|&pack| pack != 0).unwrap_or(NO_PACKING);
        let is_wide = ty.attributes() & type_def::STRING_FORMAT_MASK == type_def::UNICODE;
        let is_explicit = ty.attributes() & type_def::LAYOUT_MASK == type_def::EXPLICIT_LAYOUT;
        let selector = Selector { site: Site::Field, is_wide, depth: depth + 1 };
        // The one byte of an empty parent is not inherited.
        let start = if self.fields.is_empty() && self.size == 1 { 0 } else { u64::from(self.size) };
        let mut end = start;
        self.align = self.align.min(pack);
        for field in ty.fields().filter(|field| !field.is_static()) {
            let marshaler = match selector.select(field.field_type()?, Descriptor::of(ty.module(), field.token())?) {
                Ok(marshaler) => Ok(marshaler),
                Err(Rejection::Because(reason)) => Err(reason),
                Err(Rejection::Whole(error)) => return Err(error),
            };
            let (size, align) = marshaler.as_ref().map_or(Ok((1, 1)), Marshaler::extent)?;
            let offset = match metadata.field_layout_of(field.token()).filter(|_| is_explicit) {
                Some(row) => start + u64::from(row.offset()),
                None => end.next_multiple_of(align.min(pack).into()),
            };
            end = end.max(offset + size);
            self.align = self.align.max(align.min(pack));
            self.is_blittable &= matches!(marshaler, Ok(Marshaler::Copy(ty)) if library_name(ty) != "Decimal");
            self.fields.push(NativeField { field, offset: offset as u32, marshaler });
        }
        self.repeats = ty.inline_array_length().filter(|_| self.fields.len() == 1).unwrap_or(1);
        let size = match request.map_or(0, |row| row.class_size()) {
            0 => end.next_multiple_of(self.align.into()),
            declared => end.max(start + u64::from(declared)),
        };
        match size.max(1).checked_mul(self.repeats.into()) {
            Some(size @ ..=MAX_SIZE) => self.size = size as u32,
            _ => {
                return Err(MarshalError::new(
                    "System.OutOfMemoryException",
                    format!("The native form of '{ty}' is too large."),
                ));
            }
        }
        Ok(())
    }
}

impl Marshaler {
    /// Fails if a field within it cannot be marshalled.
    pub(super) fn check(&self) -> Result<()> {
        match self {
            Self::Struct(layout) | Self::Class(layout) | Self::InlineClass(layout) => layout.check(),
            Self::Array(elements) | Self::InlineArray(elements) => elements.marshaler.check(),
            _ => Ok(()),
        }
    }
}
