//! `MarshalAs`, as the FieldMarshal table holds it (II.23.4).

use cilica_metadata::{Blob, Error, Token};
use cilica_types::{InModule, Module, Result};

/// `UnmanagedType`.
pub(super) mod native_type {
    pub const BOOLEAN: u8 = 0x02;
    pub const I1: u8 = 0x03;
    pub const U1: u8 = 0x04;
    pub const I2: u8 = 0x05;
    pub const U2: u8 = 0x06;
    pub const I4: u8 = 0x07;
    pub const U4: u8 = 0x08;
    pub const I8: u8 = 0x09;
    pub const U8: u8 = 0x0A;
    pub const R4: u8 = 0x0B;
    pub const R8: u8 = 0x0C;
    pub const CURRENCY: u8 = 0x0F;
    pub const BSTR: u8 = 0x13;
    pub const LPSTR: u8 = 0x14;
    pub const LPWSTR: u8 = 0x15;
    pub const LPTSTR: u8 = 0x16;
    pub const BY_VALUE_STRING: u8 = 0x17;
    pub const IUNKNOWN: u8 = 0x19;
    pub const IDISPATCH: u8 = 0x1A;
    pub const STRUCT: u8 = 0x1B;
    pub const INTERFACE: u8 = 0x1C;
    pub const BY_VALUE_ARRAY: u8 = 0x1E;
    pub const INT: u8 = 0x1F;
    pub const UINT: u8 = 0x20;
    pub const ANSI_BSTR: u8 = 0x23;
    pub const TBSTR: u8 = 0x24;
    pub const FUNCTION: u8 = 0x26;
    pub const AS_ANY: u8 = 0x28;
    pub const ARRAY: u8 = 0x2A;
    pub const LPSTRUCT: u8 = 0x2B;
    pub const CUSTOM: u8 = 0x2C;
    pub const ERROR: u8 = 0x2D;
    pub const LPUTF8STR: u8 = 0x30;
    /// Nothing was declared.
    pub const DEFAULT: u8 = 0x50;
}

#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    pub native_type: u8,
    pub element_type: u8,
    /// `SizeConst`; for an array with no size at all, one.
    pub count: u32,
    /// `SizeParamIndex`.
    pub count_parameter: Option<usize>,
}

impl Descriptor {
    pub const NONE: Self = Self::simple(native_type::DEFAULT);

    pub const fn simple(native_type: u8) -> Self {
        Self { native_type, element_type: native_type::DEFAULT, count: 1, count_parameter: None }
    }

    /// Of a field or a parameter.
    pub fn of(module: Module, owner: Token) -> Result<Self> {
        blob_of(module, owner).map_or(Ok(Self::NONE), Self::parse).in_module(module)
    }

    fn parse(mut blob: Blob<'_>) -> cilica_metadata::Result<Self> {
        let mut descriptor = Self::simple(blob.u8()?);
        let mut next = || (!blob.is_empty()).then(|| blob.compressed()).transpose();
        let as_type = |code: Option<u32>| code.map_or(native_type::DEFAULT, |code| code as u8);
        match descriptor.native_type {
            native_type::BY_VALUE_STRING | native_type::BY_VALUE_ARRAY => {
                descriptor.count = next()?.ok_or(Error::Invalid("marshalling descriptor"))?;
                descriptor.element_type = as_type(next()?);
            }
            native_type::ARRAY => {
                descriptor.element_type = as_type(next()?);
                if let Some(parameter) = next()? {
                    descriptor.count = next()?.unwrap_or(0);
                    // A compiler that writes only `SizeConst` must still fill in the parameter's place.
                    let has_parameter = next()?.is_none_or(|flags| flags & 1 != 0);
                    descriptor.count_parameter = has_parameter.then_some(parameter as usize);
                }
            }
            _ => {}
        }
        Ok(descriptor)
    }
}

fn blob_of(module: Module, owner: Token) -> Option<Blob<'static>> {
    Some(Blob::new(module.metadata().field_marshal_of(owner)?.native_type()))
}

/// The `ICustomMarshaler` that a parameter names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CustomMarshaler {
    pub type_name: &'static [u8],
    pub cookie: &'static [u8],
}

impl CustomMarshaler {
    pub fn of(module: Module, parameter: Token) -> Result<Self> {
        let parse = || {
            let mut blob = blob_of(module, parameter).ok_or(Error::BadToken(parameter))?;
            let (_native_type, _guid, _native_name) = (blob.u8()?, blob.counted_bytes()?, blob.counted_bytes()?);
            Ok(Self { type_name: blob.counted_bytes()?, cookie: blob.counted_bytes()? })
        };
        parse().in_module(module)
    }
}
