//! The native forms that a managed value can take.

use std::rc::Rc;

use cilica_abi::value::Scalar;
use cilica_metadata::Token;
use cilica_types::{Method, Result, Type};

use super::NativeLayout;
use super::select::library_name;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    /// UTF-8 too, but CoreLib refills a `StringBuilder` from it in another way.
    Ansi,
    Utf8,
    Utf16,
    Bstr,
    AnsiBstr,
}

#[derive(Clone)]
pub(super) struct Elements {
    pub array: Type,
    pub ty: Type,
    pub marshaler: Marshaler,
    /// The length of an array that is made from native data, to which `count_parameter` adds.
    pub count: u32,
    pub count_parameter: Option<usize>,
}

impl Elements {
    /// Whether native code works on the array itself. Stock .NET copies arrays of other structs, even blittable ones.
    pub fn can_be_pinned(&self) -> bool {
        matches!(self.marshaler, Marshaler::Copy(ty) if ty.scalar().is_some() || library_name(ty) == "Decimal")
    }
}

#[derive(Clone)]
pub(super) enum Marshaler {
    /// The same bytes on both sides.
    Copy(Type),
    /// Zero or one, in an integer.
    Boolean(Scalar),
    NarrowCharacter,
    /// An OLE Automation date.
    Date,
    Currency,
    Text(Encoding),
    Builder(Encoding),
    Delegate(Type),
    /// A `SafeHandle`, whose uses are counted, or a `CriticalHandle`.
    Handle {
        ty: Type,
        is_counted: bool,
    },
    /// A struct that is converted field by field.
    Struct(Rc<NativeLayout>),
    /// A pointer to a copy of a `Guid` or a `decimal`.
    Indirect(Type),
    /// A pointer to an object's fields.
    Class(Rc<NativeLayout>),
    Array(Rc<Elements>),
    Custom {
        method: Method,
        parameter: Token,
        ty: Type,
    },

    // These only lie within a struct.
    InlineText {
        is_wide: bool,
        length: u32,
    },
    InlineClass(Rc<NativeLayout>),
    InlineArray(Rc<Elements>),

    // These only go out to native code, by value.
    HandleRef,
    /// `RuntimeTypeHandle` and its kin.
    RuntimeHandle(Type),
    ArrayWithOffset,
    Any {
        is_wide: bool,
    },
}

impl Marshaler {
    /// The native value, if it is a single number or pointer.
    pub fn scalar(&self) -> Option<Scalar> {
        match self {
            Self::Copy(ty) => ty.scalar(),
            Self::Boolean(scalar) => Some(*scalar),
            Self::NarrowCharacter => Some(Scalar::U8),
            Self::Date => Some(Scalar::F64),
            Self::Struct(_) | Self::InlineText { .. } | Self::InlineClass(_) | Self::InlineArray(_) => None,
            _ => Some(Scalar::I64),
        }
    }

    /// The native size and alignment.
    pub fn extent(&self) -> Result<(u64, u32)> {
        Ok(match self {
            Self::Copy(ty) => (ty.size()?.into(), ty.shape()?.align),
            Self::Struct(layout) | Self::InlineClass(layout) => (layout.size.into(), layout.align),
            &Self::InlineText { is_wide, length } => (u64::from(length) << u32::from(is_wide), 1 << u32::from(is_wide)),
            Self::InlineArray(elements) => {
                let (size, align) = elements.marshaler.extent()?;
                (size * u64::from(elements.count), align)
            }
            _ => {
                let size = self.scalar().map_or(0, Scalar::size);
                (size.into(), size)
            }
        })
    }

    /// Whether the native value may hold memory or a resource that someone has to free.
    pub fn owns_memory(&self) -> bool {
        match self {
            Self::Text(_) | Self::Builder(_) | Self::Indirect(_) | Self::Class(_) | Self::Array(_) => true,
            Self::Custom { .. } => true,
            Self::Struct(layout) | Self::InlineClass(layout) => layout.marshalers().any(Self::owns_memory),
            Self::InlineArray(elements) => elements.marshaler.owns_memory(),
            _ => false,
        }
    }

    /// Whether a field in it needs a managed object to be held for as long as native code uses it.
    pub fn holds_objects(&self) -> bool {
        let holds = |part: &Self| matches!(part, Self::Delegate(_) | Self::Handle { .. }) || part.holds_objects();
        match self {
            Self::Struct(layout) | Self::Class(layout) | Self::InlineClass(layout) => {
                // An object may be of a derived class, with fields of its own.
                (matches!(self, Self::Class(_)) && !layout.ty.is_sealed()) || layout.marshalers().any(holds)
            }
            Self::Array(elements) | Self::InlineArray(elements) => holds(&elements.marshaler),
            _ => false,
        }
    }

    /// Whether the callee can change the caller's value even when it is passed by value.
    pub fn is_mutable(&self) -> bool {
        matches!(self, Self::Builder(_) | Self::Class(_) | Self::Array(_) | Self::Custom { .. })
    }
}
