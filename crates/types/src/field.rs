//! A field of an exact type. Static fields have no storage here.

use std::sync::atomic::AtomicUsize;

use cilica_abi::object;
use cilica_metadata::flags::field;
use cilica_metadata::{Table, Token};

use crate::intern::Interned;
use crate::publish::Once;
use crate::ty::TypeData;
use crate::{LoadError, LoadErrorKind, Module, Result, SignatureReader, Type};

pub(crate) struct FieldData {
    owner: Type,
    row: u32,
    hash: u32,
    attributes: u16,
    field_type: Once<TypeData>,
    attachment: AtomicUsize,
}

impl Interned for FieldData {
    fn stored_hash(&self) -> u32 {
        self.hash
    }
}

#[derive(Clone, Copy)]
pub struct Field(pub(crate) &'static FieldData);

handle!(Field, FieldData);

impl Type {
    /// The field for one of the definition's own Field rows.
    pub fn field_at(self, row: u32) -> Field {
        let (module, lifetime) = (self.module(), self.lifetime().0);
        let make = |hash| {
            let attributes = module.metadata().field(row).map_or(0, |row| row.flags());
            lifetime.arena.alloc(FieldData {
                owner: self,
                row,
                hash,
                attributes,
                field_type: Once::default(),
                attachment: 0.into(),
            })
        };
        Field(if self.type_arguments().is_empty() {
            module.0.fields.get(row).unwrap_or_else(|| module.0.fields.publish(&lifetime.arena, row, make(0)))
        } else {
            lifetime.fields.intern(&lifetime.arena, (self, row), |data| data.owner == self && data.row == row, make)
        })
    }

    /// Its own fields, static and literal ones included, in the order of their declaration.
    pub fn fields(self) -> impl Iterator<Item = Field> {
        self.definition()
            .into_iter()
            .flat_map(|definition| definition.field_rows())
            .map(move |row| self.field_at(row.row()))
    }

    /// Its own field of this name.
    pub fn find_field(self, name: &str) -> Option<Field> {
        Some(self.field_at(self.definition()?.field_rows().find(|row| row.is_named(name))?.row()))
    }

    /// Its own or an inherited field of this name, where absence is an error.
    pub fn get_field(self, name: &str) -> Result<Field> {
        let mut next = Some(self);
        while let Some(ty) = next {
            if let Some(field) = ty.find_field(name) {
                return Ok(field);
            }
            next = ty.parent()?;
        }
        Err(LoadError::new(LoadErrorKind::MissingField, format_args!("Field not found: '{self}.{name}'.")))
    }
}

impl Field {
    #[inline]
    pub fn owner(self) -> Type {
        self.0.owner
    }

    pub fn lifetime(self) -> crate::Lifetime {
        self.owner().lifetime()
    }

    pub fn module(self) -> Module {
        self.owner().module()
    }

    pub fn token(self) -> Token {
        Token::new(Table::Field, self.0.row)
    }

    pub fn name(self) -> &'static str {
        self.module().metadata().field(self.0.row).map_or("", |row| row.name())
    }

    pub fn signature_blob(self) -> &'static [u8] {
        self.module().metadata().field(self.0.row).map_or(&[], |row| row.signature())
    }

    /// See [`field`].
    pub fn attributes(self) -> u16 {
        self.0.attributes
    }

    pub fn is_static(self) -> bool {
        self.attributes() & field::STATIC != 0
    }

    pub fn is_init_only(self) -> bool {
        self.attributes() & field::INIT_ONLY != 0
    }

    pub fn is_literal(self) -> bool {
        self.attributes() & field::LITERAL != 0
    }

    pub fn has_rva(self) -> bool {
        self.attributes() & field::HAS_RVA != 0
    }

    /// Searches the custom attributes at each call.
    pub fn is_thread_static(self) -> bool {
        self.is_static() && self.has_attribute("System", "ThreadStaticAttribute")
    }

    pub fn has_attribute(self, namespace: &str, name: &str) -> bool {
        self.module().metadata().find_attribute(self.token(), namespace, name).is_some()
    }

    #[inline]
    pub fn field_type(self) -> Result<Type> {
        let load =
            || Ok(SignatureReader::new(self.module(), self.owner().context(), self.signature_blob()).read_field()?.0);
        self.0.field_type.get_or_load(load).map(Type)
    }

    /// Of an instance field, from the first field byte: the start of a struct, or [`object::FIRST_FIELD`].
    pub fn offset(self) -> Result<u32> {
        let index =
            self.module().metadata().fields_of(self.owner().token().row()).index_of(self.0.row).unwrap_or(u32::MAX);
        let offset =
            self.owner().layout(0)?.offsets.get(index as usize).filter(|_| !self.is_static() && !self.is_apart());
        offset.copied().ok_or_else(|| {
            LoadError::new(LoadErrorKind::MissingField, format_args!("'{self}' has no offset in an instance."))
        })
    }

    /// Of an instance field, from the reference to an object or a box.
    pub fn object_offset(self) -> Result<u32> {
        Ok(object::FIRST_FIELD + self.offset()?)
    }

    /// The read-only bytes in the image that a static field is mapped to, as many as its type takes.
    pub fn rva_data(self) -> Result<Option<&'static [u8]>> {
        let module = self.module();
        let Some(row) = self.has_rva().then(|| module.metadata().field_rva_of(self.token())).flatten() else {
            return Ok(None);
        };
        let data = module.data_at(row.rva())?.get(..self.field_type()?.size()? as usize);
        data.map(Some).ok_or_else(|| LoadError::bad_image(module, format_args!("the data of {self} is truncated")))
    }

    /// Where its data in the image is. That can be written to, if its section says so.
    pub fn rva_address(self) -> Result<Option<usize>> {
        let (Some(data), module) = (self.rva_data()?, self.module()) else { return Ok(None) };
        let row = module.metadata().field_rva_of(self.token()).filter(|_| module.file().is_some());
        row.and(module.file()).into_iter().for_each(|file| file.lend(data));
        if row.is_some_and(|row| module.image().is_writable(row.rva())) {
            crate::file::allow_writes(data).map_err(|error| LoadError::bad_image(module, error))?;
        }
        Ok(Some(data.as_ptr().expose_provenance()))
    }

    /// The same field in another instantiation of its type; `None` if `owner` is not one.
    pub fn on_type(self, owner: Type) -> Option<Self> {
        owner.has_same_definition(self.owner()).then(|| owner.field_at(self.0.row))
    }
}
