//! Verification types (I.8.7, III.1.8.1.2): what the verifier knows of a value on the stack.

use std::fmt;

use cilica_metadata::ElementType;
use cilica_types::{Known, Method, Result, Type, TypeKind};

use crate::Severity;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Int32,
    Int64,
    /// Also every unmanaged pointer.
    NativeInt,
    Float,
    Null,
    /// If the type is a value type or a type parameter, a box of it.
    Object(Type),
    Byref(Type),
    /// A struct, or a value of a type parameter.
    Value(Type),
}

/// What is known of a value besides its type. Paths that meet keep the worse of each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Limits {
    /// A managed pointer that may not be written through.
    pub read_only: bool,
    /// A managed pointer that may point into this activation.
    pub local_address: bool,
    /// A byref-like value, or a pointer to one, that may hold such a pointer.
    pub local_contents: bool,
}

impl Limits {
    pub fn or(self, other: Self) -> Self {
        Self {
            read_only: self.read_only || other.read_only,
            local_address: self.local_address || other.local_address,
            local_contents: self.local_contents || other.local_contents,
        }
    }
}

/// Where a value came from, if that matters and all paths agree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Source {
    #[default]
    Unknown,
    /// The method's own receiver.
    This,
    /// The receiver of a constructor that has not yet called another.
    UninitializedThis,
    /// The address of this variable or of a part of it. Arguments are numbered before locals.
    Variable(u32),
    Function(Method),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Value {
    pub kind: Kind,
    pub limits: Limits,
    pub source: Source,
}

impl From<Kind> for Value {
    fn from(kind: Kind) -> Self {
        Self { kind, limits: Limits::default(), source: Source::Unknown }
    }
}

pub(crate) fn is_parameter(ty: Type) -> bool {
    matches!(ty.kind(), TypeKind::Parameter(_))
}

/// Whether locations of this type hold object references.
pub(crate) fn holds_objects(ty: Type) -> bool {
    matches!(Kind::of(ty), Kind::Object(_))
}

/// The element type that stands for all that are stored alike, if the type is a number.
pub(crate) fn storage_class(ty: Type) -> Option<ElementType> {
    use ElementType::*;
    Some(match ty.underlying_element_type() {
        Boolean | I1 | U1 => I1,
        Char | I2 | U2 => I2,
        I4 | U4 => I4,
        I8 | U8 => I8,
        I | U | Pointer | FunctionPointer => I,
        float @ (R4 | R8) => float,
        _ => return None,
    })
}

/// Whether a pointer to one type may stand for a pointer to the other.
pub(crate) fn is_same_storage(first: Type, second: Type) -> bool {
    first == second || storage_class(first).is_some_and(|class| Some(class) == storage_class(second))
}

impl Kind {
    /// What loading a location of this type yields.
    pub fn of(ty: Type) -> Self {
        match (storage_class(ty), ty.kind()) {
            (Some(ElementType::I8), _) => Self::Int64,
            (Some(ElementType::I), _) => Self::NativeInt,
            (Some(ElementType::R4 | ElementType::R8), _) => Self::Float,
            (Some(_), _) => Self::Int32,
            (_, TypeKind::Byref(target)) => Self::Byref(target),
            _ if is_parameter(ty) || ty.is_value_type() => Self::Value(ty),
            _ => Self::Object(ty),
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64 | Self::NativeInt)
    }

    pub fn is_number(self) -> bool {
        self.is_integer() || self == Self::Float
    }

    pub fn is_object(self) -> bool {
        matches!(self, Self::Null | Self::Object(_))
    }

    fn is_word(self) -> bool {
        match self {
            Self::Value(ty) => is_parameter(ty),
            _ => !matches!(self, Self::Float | Self::Int32),
        }
    }

    /// What is wrong with storing this in a location of type `target`, if anything (III.1.6).
    pub fn mismatch(self, target: Type) -> Result<Option<Severity>> {
        let target = Self::of(target);
        Ok(match (self, target) {
            _ if self == target => None,
            (Self::Int32, Self::NativeInt) | (Self::NativeInt, Self::Int32) | (Self::Null, Self::Object(_)) => None,
            (Self::Object(from), Self::Object(to)) if from.can_cast_to(to)? => None,
            (Self::Byref(from), Self::Byref(to)) if is_same_storage(from, to) => None,
            (Self::Int64, _) | (_, Self::Int64) => Some(Severity::Invalid),
            // A type parameter may stand for anything, and pointers of all kinds have one size.
            (Self::Value(ty), _) | (_, Self::Value(ty)) if is_parameter(ty) => Some(Severity::Unverifiable),
            (Self::Value(from), Self::Value(to)) if from.has_same_definition(to) => Some(Severity::Unverifiable),
            (Self::Int32, Self::Byref(_)) => Some(Severity::Unverifiable),
            _ if self.is_word() && target.is_word() => Some(Severity::Unverifiable),
            _ => Some(Severity::Invalid),
        })
    }

    /// The type of a stack entry where two paths meet, and what is wrong with their meeting (III.1.8.1.3).
    pub fn merge(self, other: Self) -> Result<(Self, Option<Severity>)> {
        Ok(match (self, other) {
            _ if self == other => (self, None),
            (Self::Null, Self::Object(_)) => (other, None),
            (Self::Object(_), Self::Null) => (self, None),
            (Self::Object(first), Self::Object(second)) => (Self::Object(common_supertype(first, second)?), None),
            (Self::Int32, Self::NativeInt) | (Self::NativeInt, Self::Int32) => (Self::NativeInt, None),
            (Self::Byref(first), Self::Byref(second)) => {
                (self, (!is_same_storage(first, second)).then_some(Severity::Unverifiable))
            }
            (Self::Byref(_), Self::NativeInt) | (Self::NativeInt, Self::Byref(_)) => {
                (self, Some(Severity::Unverifiable))
            }
            _ => (self, Some(Severity::Invalid)),
        })
    }
}

fn common_supertype(first: Type, second: Type) -> Result<Type> {
    if second.can_cast_to(first)? {
        return Ok(first);
    }
    if first.can_cast_to(second)? {
        return Ok(second);
    }
    if let (Some(left), Some(right)) = (first.element(), second.element())
        && (first.is_vector(), first.rank()) == (second.is_vector(), second.rank())
        && holds_objects(left)
        && holds_objects(right)
    {
        let element = common_supertype(left, right)?;
        return if first.is_vector() { element.vector() } else { element.array(first.rank()) };
    }
    if let TypeKind::Parameter(parameter) = first.kind() {
        for constraint in parameter.constraints()?.into_iter().filter(|&constraint| !is_parameter(constraint)) {
            let common = common_supertype(constraint, second)?;
            if !common.is(Known::Object) {
                return Ok(common);
            }
        }
        return Ok(first.system().object());
    }
    let mut ancestor = first.parent()?;
    while let Some(candidate) = ancestor.filter(|candidate| !candidate.is(Known::Object)) {
        if second.can_cast_to(candidate)? {
            return Ok(candidate);
        }
        ancestor = candidate.parent()?;
    }
    for &interface in first.interfaces()? {
        if second.can_cast_to(interface)? {
            return Ok(interface);
        }
    }
    Ok(first.system().object())
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Int32 => out.write_str("int32"),
            Self::Int64 => out.write_str("int64"),
            Self::NativeInt => out.write_str("native int"),
            Self::Float => out.write_str("a floating-point number"),
            Self::Null => out.write_str("null"),
            Self::Object(ty) if !holds_objects(ty) => write!(out, "boxed {ty}"),
            Self::Object(ty) | Self::Value(ty) => ty.fmt(out),
            Self::Byref(ty) => write!(out, "{ty}&"),
        }
    }
}
