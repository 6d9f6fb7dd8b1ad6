//! Signatures (II.23.2), read as a stream so that nothing is built that the caller does not want.
//!
//! A type is a prefix expression. [`Blob::type_head`] reads one node, and the [`TypeHead`] says what
//! follows it.

use crate::{Blob, Error, Result, Token};

macro_rules! element_types {
    ($($name:ident = $code:literal),* $(,)?) => {
        /// The type codes of II.23.1.16.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u8)]
        pub enum ElementType { $($name = $code),* }

        impl ElementType {
            #[inline]
            pub const fn from_code(code: u8) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

element_types! {
    Void = 0x01, Boolean = 0x02, Char = 0x03, I1 = 0x04, U1 = 0x05, I2 = 0x06, U2 = 0x07, I4 = 0x08, U4 = 0x09,
    I8 = 0x0A, U8 = 0x0B, R4 = 0x0C, R8 = 0x0D, String = 0x0E, Pointer = 0x0F, Byref = 0x10, ValueType = 0x11,
    Class = 0x12, Var = 0x13, Array = 0x14, GenericInstance = 0x15, TypedByref = 0x16, I = 0x18, U = 0x19,
    FunctionPointer = 0x1B, Object = 0x1C, Vector = 0x1D, MethodVar = 0x1E, RequiredModifier = 0x1F,
    OptionalModifier = 0x20, Handle = 0x21, ModifierHandle = 0x22, Sentinel = 0x41, Pinned = 0x45,
}

impl ElementType {
    /// The size of a primitive value, on a 64-bit machine.
    #[inline]
    pub const fn primitive_size(self) -> Option<u32> {
        match self {
            Self::Boolean | Self::I1 | Self::U1 => Some(1),
            Self::Char | Self::I2 | Self::U2 => Some(2),
            Self::I4 | Self::U4 | Self::R4 => Some(4),
            Self::I8 | Self::U8 | Self::R8 | Self::I | Self::U => Some(8),
            _ => None,
        }
    }
}

/// The low four bits of a signature's first byte, and the flags above them.
pub mod kind {
    pub const MASK: u8 = 0x0F;
    pub const DEFAULT: u8 = 0x00;
    pub const C: u8 = 0x01;
    pub const STDCALL: u8 = 0x02;
    pub const THISCALL: u8 = 0x03;
    pub const FASTCALL: u8 = 0x04;
    pub const VARARG: u8 = 0x05;
    pub const FIELD: u8 = 0x06;
    pub const LOCALS: u8 = 0x07;
    pub const PROPERTY: u8 = 0x08;
    /// The convention is given by modifiers on the return type.
    pub const UNMANAGED: u8 = 0x09;
    pub const INSTANTIATION: u8 = 0x0A;

    pub const GENERIC: u8 = 0x10;
    pub const HAS_THIS: u8 = 0x20;
    pub const EXPLICIT_THIS: u8 = 0x40;
}

/// The start of a method or property signature. The return type follows, then each parameter's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MethodHeader {
    /// See [`kind`].
    pub flags: u8,
    pub generic_count: u32,
    pub param_count: u32,
}

impl MethodHeader {
    pub const fn kind(&self) -> u8 {
        self.flags & kind::MASK
    }

    pub const fn has_this(&self) -> bool {
        self.flags & kind::HAS_THIS != 0
    }

    pub const fn explicit_this(&self) -> bool {
        self.flags & kind::EXPLICIT_THIS != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeHead {
    /// Complete by itself: `void`, a primitive, `string`, `object` or `typedref`.
    Simple(ElementType),
    Class(Token),
    ValueType(Token),
    Var(u32),
    MethodVar(u32),
    /// The runtime's own handle of a type. Legal only in signatures that the process made.
    Handle(u64),
    /// A type follows.
    Pointer,
    /// A type follows.
    Byref,
    /// The element type follows.
    Vector,
    /// The element type follows, then an [`ArrayShape`].
    Array,
    /// The generic definition follows as a type, then a compressed count and that many types.
    GenericInstance,
    /// The return type follows, then the parameters' types.
    FunctionPointer(MethodHeader),
    /// The modified type follows.
    Modifier {
        required: bool,
        token: Token,
    },
    /// A modifier given as in [`TypeHead::Handle`]. The modified type follows.
    ModifierHandle {
        required: bool,
        handle: u64,
    },
    /// A local's type follows.
    Pinned,
    /// The type of the first variable argument follows.
    Sentinel,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayShape {
    pub rank: u32,
    pub sizes: Vec<u32>,
    pub lower_bounds: Vec<i32>,
}

/// How deeply a type may nest. Whoever recurses over signatures stops here, to spare the stack.
pub const MAX_DEPTH: u32 = 256;
pub const TOO_DEEP: Error = Error::Invalid("signature: types nest too deeply");

impl<'a> Blob<'a> {
    #[inline]
    pub fn method_header(&mut self) -> Result<MethodHeader> {
        let flags = self.u8()?;
        if matches!(flags & kind::MASK, kind::FIELD | kind::LOCALS | kind::INSTANTIATION..) {
            return Err(Error::Invalid("method signature"));
        }
        let generic_count = if flags & kind::GENERIC != 0 { self.compressed()? } else { 0 };
        Ok(MethodHeader { flags, generic_count, param_count: self.type_count()? })
    }

    /// The field's type follows.
    #[inline]
    pub fn field_header(&mut self) -> Result<()> {
        self.expect_kind(kind::FIELD, "field signature")
    }

    /// How many locals' types follow.
    pub fn locals_header(&mut self) -> Result<u32> {
        self.expect_kind(kind::LOCALS, "local variable signature")?;
        self.type_count()
    }

    /// How many of a MethodSpec's type arguments follow.
    pub fn instantiation_header(&mut self) -> Result<u32> {
        self.expect_kind(kind::INSTANTIATION, "method instantiation")?;
        self.type_count()
    }

    /// A count of types to come. Each takes a byte at least, so the count is safe to reserve.
    #[inline]
    pub fn type_count(&mut self) -> Result<u32> {
        let count = self.compressed()?;
        if count as usize > self.rest().len() { Err(Error::Truncated("signature")) } else { Ok(count) }
    }

    #[inline]
    fn expect_kind(&mut self, expected: u8, what: &'static str) -> Result<()> {
        if self.u8()? & kind::MASK == expected { Ok(()) } else { Err(Error::Invalid(what)) }
    }

    #[inline]
    pub fn type_head(&mut self) -> Result<TypeHead> {
        let element = ElementType::from_code(self.u8()?).ok_or(Error::Invalid("element type in a signature"))?;
        Ok(match element {
            ElementType::Class => TypeHead::Class(self.type_token()?),
            ElementType::ValueType => TypeHead::ValueType(self.type_token()?),
            ElementType::Var => TypeHead::Var(self.compressed()?),
            ElementType::MethodVar => TypeHead::MethodVar(self.compressed()?),
            ElementType::Handle => TypeHead::Handle(self.u64()?),
            ElementType::Pointer => TypeHead::Pointer,
            ElementType::Byref => TypeHead::Byref,
            ElementType::Vector => TypeHead::Vector,
            ElementType::Array => TypeHead::Array,
            ElementType::GenericInstance => TypeHead::GenericInstance,
            ElementType::FunctionPointer => TypeHead::FunctionPointer(self.method_header()?),
            ElementType::RequiredModifier => TypeHead::Modifier { required: true, token: self.type_token()? },
            ElementType::OptionalModifier => TypeHead::Modifier { required: false, token: self.type_token()? },
            ElementType::ModifierHandle => TypeHead::ModifierHandle { required: self.u8()? != 0, handle: self.u64()? },
            ElementType::Pinned => TypeHead::Pinned,
            ElementType::Sentinel => TypeHead::Sentinel,
            simple => TypeHead::Simple(simple),
        })
    }

    pub fn array_shape(&mut self) -> Result<ArrayShape> {
        let rank = self.compressed()?;
        let sizes = (0..self.compressed()?).map(|_| self.compressed()).collect::<Result<_>>()?;
        let lower_bounds = (0..self.compressed()?).map(|_| self.compressed_signed()).collect::<Result<_>>()?;
        Ok(ArrayShape { rank, sizes, lower_bounds })
    }

    /// Passes over one whole type, and returns its bytes.
    pub fn skip_type(&mut self) -> Result<&'a [u8]> {
        let start = self.rest();
        self.skip_types(1, 0)?;
        Ok(&start[..start.len() - self.rest().len()])
    }

    fn skip_types(&mut self, mut count: u32, depth: u32) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        while count > 0 {
            match self.type_head()? {
                TypeHead::Simple(_)
                | TypeHead::Class(_)
                | TypeHead::ValueType(_)
                | TypeHead::Var(_)
                | TypeHead::MethodVar(_)
                | TypeHead::Handle(_) => {}
                TypeHead::Array => {
                    self.skip_types(1, depth + 1)?;
                    self.array_shape()?;
                }
                TypeHead::GenericInstance => {
                    self.skip_types(1, depth + 1)?;
                    let arguments = self.compressed()?;
                    self.skip_types(arguments, depth + 1)?;
                }
                TypeHead::FunctionPointer(header) => self.skip_types(header.param_count + 1, depth + 1)?,
                _ => continue,
            }
            count -= 1;
        }
        Ok(())
    }
}
