//! The values in a custom attribute's blob (II.23.3).
//!
//! The blob does not say what the constructor's parameters are, nor how wide an enum is, so the
//! caller supplies both.

use crate::signature::{MAX_DEPTH, TOO_DEEP};
use crate::{Blob, ElementType, Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum ValueKind<'a> {
    Primitive(ElementType),
    String,
    Type,
    /// `object`: the value is preceded by its kind.
    Boxed,
    /// By assembly-qualified name.
    Enum(&'a str),
    Array(Box<ValueKind<'a>>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// The little-endian bytes of a primitive or an enum.
    Bits(&'a [u8]),
    /// UTF-8, except that compilers also encode lone surrogates.
    String(Option<&'a [u8]>),
    Type(Option<&'a str>),
    Boxed(ValueKind<'a>, Box<Value<'a>>),
    Array(Option<Vec<Value<'a>>>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct NamedArgument<'a> {
    pub is_property: bool,
    pub name: &'a str,
    pub kind: ValueKind<'a>,
    pub value: Value<'a>,
}

/// Gives the underlying type of the enum with a name.
pub type EnumResolver<'r, E> = &'r mut dyn FnMut(&str) -> std::result::Result<ElementType, E>;

const PROLOG: u16 = 1;
const TYPE: u8 = 0x50;
const BOXED: u8 = 0x51;
const FIELD: u8 = 0x53;
const PROPERTY: u8 = 0x54;
const ENUM: u8 = 0x55;
const INVALID: Error = Error::Invalid("custom attribute value");

/// A blob positioned at the first of the constructor's arguments.
pub fn arguments(value: &[u8]) -> Result<Blob<'_>> {
    let mut blob = Blob::new(value);
    if value.is_empty() || blob.u16()? == PROLOG { Ok(blob) } else { Err(INVALID) }
}

impl<'a> Blob<'a> {
    /// How many named arguments follow the constructor's.
    pub fn named_argument_count(&mut self) -> Result<u16> {
        if self.is_empty() { Ok(0) } else { self.u16() }
    }

    pub fn named_argument<E: From<Error>>(
        &mut self,
        enums: EnumResolver<'_, E>,
    ) -> std::result::Result<NamedArgument<'a>, E> {
        let is_property = match self.u8()? {
            FIELD => false,
            PROPERTY => true,
            _ => return Err(INVALID.into()),
        };
        let kind = self.attribute_value_kind()?;
        let name = self.serialized_string()?.ok_or(INVALID)?;
        Ok(NamedArgument { is_property, name, value: self.attribute_value(&kind, enums)?, kind })
    }

    pub fn attribute_value<E: From<Error>>(
        &mut self,
        kind: &ValueKind<'_>,
        enums: EnumResolver<'_, E>,
    ) -> std::result::Result<Value<'a>, E> {
        self.nested_value(kind, enums, 0)
    }

    fn nested_value<E: From<Error>>(
        &mut self,
        kind: &ValueKind<'_>,
        enums: EnumResolver<'_, E>,
        depth: u32,
    ) -> std::result::Result<Value<'a>, E> {
        if depth > MAX_DEPTH {
            return Err(TOO_DEEP.into());
        }
        Ok(match kind {
            ValueKind::Primitive(element) => {
                Value::Bits(self.bytes(element.primitive_size().ok_or(INVALID)? as usize)?)
            }
            ValueKind::Enum(name) => self.nested_value(&ValueKind::Primitive(enums(name)?), enums, depth)?,
            ValueKind::String => Value::String(self.serialized_bytes()?),
            ValueKind::Type => Value::Type(self.serialized_string()?),
            ValueKind::Boxed => {
                let kind = self.attribute_value_kind()?;
                let value = self.nested_value(&kind, enums, depth + 1)?;
                Value::Boxed(kind, Box::new(value))
            }
            ValueKind::Array(element) => match self.u32()? {
                u32::MAX => Value::Array(None),
                length => {
                    let values = (0..length).map(|_| self.nested_value(element, enums, depth + 1));
                    Value::Array(Some(values.collect::<std::result::Result<_, E>>()?))
                }
            },
        })
    }

    fn attribute_value_kind(&mut self) -> Result<ValueKind<'a>> {
        Ok(match self.u8()? {
            TYPE => ValueKind::Type,
            BOXED => ValueKind::Boxed,
            ENUM => ValueKind::Enum(self.serialized_string()?.ok_or(INVALID)?),
            code => match ElementType::from_code(code).ok_or(INVALID)? {
                ElementType::String => ValueKind::String,
                ElementType::Vector if self.peek() != Some(code) => {
                    ValueKind::Array(Box::new(self.attribute_value_kind()?))
                }
                element => ValueKind::Primitive(element),
            },
        })
    }
}
