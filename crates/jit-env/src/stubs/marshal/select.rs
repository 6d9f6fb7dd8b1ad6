//! Which marshaler a managed type and its `MarshalAs` stand for, or why there is none.

use std::rc::Rc;

use cilica_abi::value::Scalar;
use cilica_metadata::flags::type_def;
use cilica_types::{ElementType, Known, Type, TypeKind};

use super::descriptor::Descriptor;
use super::descriptor::native_type::*;
use super::marshaler::{Elements, Encoding, Marshaler};
use super::rejection::{MISMATCH, Rejection, because, mismatch, unpaired};
use super::{INTEROP, NativeLayout};

type Choice = Result<Marshaler, Rejection>;

const GENERIC: &str = "Non-blittable generic types cannot be marshaled.";
const AUTO_LAYOUT: &str = "Structures marked with [StructLayout(LayoutKind.Auto)] cannot be marshaled.";
const RESTRICTED: &str = "This type can only be marshaled in restricted ways.";
const NO_COM: &str = "Marshaling to and from COM interface pointers isn't supported";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Site {
    /// A parameter or a result.
    Value,
    /// What a byref parameter points at.
    Referent,
    Field,
}

#[derive(Clone, Copy)]
pub(super) struct Selector {
    pub site: Site,
    /// `CharSet.Unicode`. On Unix the other sets all mean UTF-8.
    pub is_wide: bool,
    /// How many structs and classes enclose this place.
    pub depth: u32,
}

/// Numbers and pointers, which are never converted.
pub(super) fn is_plain(ty: Type) -> bool {
    let is_converted = matches!(ty.underlying_element_type(), ElementType::Boolean | ElementType::Char);
    ty.is_pointer() || (!is_converted && (ty.is_primitive() || ty.is_enum()))
}

pub(super) fn has_layout(ty: Type) -> bool {
    ty.attributes() & type_def::LAYOUT_MASK != type_def::AUTO_LAYOUT
}

/// The name of a type that CoreLib declares.
pub(super) fn library_name(ty: Type) -> &'static str {
    if ty.kind() == TypeKind::Named && ty.module().is_corelib() { ty.name() } else { "" }
}

pub(super) fn is_hardware_vector(ty: Type) -> bool {
    matches!(library_name(ty), "Vector`1" | "Vector64`1" | "Vector128`1" | "Vector256`1" | "Vector512`1")
}

/// Whether this struct, or one within it, passes the test.
fn contains(ty: Type, test: fn(Type) -> bool) -> cilica_types::Result<bool> {
    // This also refuses a struct that contains itself.
    if ty.shape().map(|_| ty.scalar().is_some())? {
        return Ok(false);
    }
    for field in ty.fields().filter(|field| !field.is_static()) {
        if contains(field.field_type()?, test)? {
            return Ok(true);
        }
    }
    Ok(test(ty))
}

fn refuse_wide_integers(ty: Type) -> Result<(), Rejection> {
    if contains(ty, |ty| ty.is(Known::Int128) || ty.is(Known::UInt128))? {
        return because("System.Int128 and System.UInt128 cannot be passed by value to unmanaged.");
    }
    Ok(())
}

fn is_forbidden_generic(ty: Type) -> bool {
    ty.is_nullable() || ty.is(Known::Span) || ty.is(Known::ReadOnlySpan) || is_hardware_vector(ty)
}

/// Under `DisableRuntimeMarshalling`.
pub(super) fn unconverted(ty: Type) -> Choice {
    if !(ty.is_pointer() || (ty.is_value_type() && ty.shape()?.roots.is_empty())) {
        return because("Cannot marshal managed types when the runtime marshalling system is disabled.");
    }
    if contains(ty, |ty| !has_layout(ty))? {
        return because(AUTO_LAYOUT);
    }
    if is_forbidden_generic(ty) {
        return because(GENERIC);
    }
    refuse_wide_integers(ty)?;
    Ok(Marshaler::Copy(ty))
}

impl Selector {
    fn is_field(self) -> bool {
        self.site == Site::Field
    }

    fn layout(self, ty: Type) -> Result<Rc<NativeLayout>, Rejection> {
        Ok(Rc::new(NativeLayout::nested(ty, self.depth)?))
    }

    pub fn select(self, ty: Type, descriptor: Descriptor) -> Choice {
        use ElementType as Element;
        let native = descriptor.native_type;
        if native == CUSTOM {
            return because("Custom marshalers cannot be used on fields of structures.");
        }
        let copy = |allowed: &[u8], managed, names| match native {
            _ if native == DEFAULT || allowed.contains(&native) => Ok(Marshaler::Copy(ty)),
            _ => unpaired(managed, names),
        };
        match (ty.kind(), ty.underlying_element_type()) {
            (TypeKind::Pointer(_), _) if native == DEFAULT => Ok(Marshaler::Copy(ty)),
            (TypeKind::Pointer(_), _) => mismatch("pointers must not have a MarshalAs attribute set"),
            (TypeKind::FunctionPointer(_), _) => copy(&[FUNCTION], "function pointers", "FunctionPtr"),
            (TypeKind::Vector(element) | TypeKind::Array(element, _), _) => self.array(ty, element, descriptor),
            (TypeKind::Byref(_), _) | (_, Element::TypedByref | Element::Void) => because(MISMATCH),
            (TypeKind::Parameter(_) | TypeKind::StandIn(_), _) => because(GENERIC),
            (_, Element::Boolean) => match native {
                DEFAULT | BOOLEAN => Ok(Marshaler::Boolean(Scalar::I32)),
                I1 | U1 => Ok(Marshaler::Boolean(Scalar::U8)),
                _ => unpaired("booleans", "I1, U1, or Bool"),
            },
            (_, Element::Char) => match native {
                I2 | U2 => Ok(Marshaler::Copy(ty)),
                DEFAULT if self.is_wide => Ok(Marshaler::Copy(ty)),
                DEFAULT | I1 | U1 => Ok(Marshaler::NarrowCharacter),
                _ => unpaired("chars", "I1, I2, U1, or U2"),
            },
            (_, Element::I1 | Element::U1) => copy(&[I1, U1], "Byte/SByte", "I1 or U1"),
            (_, Element::I2 | Element::U2) => copy(&[I2, U2], "Int16/UInt16", "I2 or U2"),
            (_, Element::I4 | Element::U4) => copy(&[I4, U4, ERROR], "Int32/UInt32", "I4 or U4"),
            (_, Element::I8 | Element::U8) => copy(&[I8, U8], "Int64/UInt64", "I8 or U8"),
            (_, Element::I | Element::U) => copy(&[INT, UINT], "Int/UInt", "SysInt or SysUInt"),
            (_, Element::R4) => copy(&[R4], "Single", "R4"),
            (_, Element::R8) => copy(&[R8], "Double", "R8"),
            _ if ty.is_value_type() => self.value_type(ty, native),
            _ if ty.is(Known::String) => self.string(descriptor),
            _ if ty.is(Known::Object) => self.object(native),
            _ if library_name(ty) == "StringBuilder" => self.builder(native),
            _ => self.class(ty, native),
        }
    }

    fn encoding(self, native: u8) -> Option<Encoding> {
        Some(match native {
            LPWSTR | LPTSTR => Encoding::Utf16,
            DEFAULT if self.is_wide => Encoding::Utf16,
            DEFAULT | LPSTR => Encoding::Ansi,
            LPUTF8STR => Encoding::Utf8,
            BSTR | TBSTR => Encoding::Bstr,
            ANSI_BSTR => Encoding::AnsiBstr,
            _ => return None,
        })
    }

    fn string(self, Descriptor { native_type, count, .. }: Descriptor) -> Choice {
        match self.encoding(native_type) {
            Some(encoding) => Ok(Marshaler::Text(encoding)),
            None if !self.is_field() => unpaired("String parameters and return types", "LPStr, LPWStr, or LPTStr"),
            None if native_type != BY_VALUE_STRING => unpaired("String fields", "LPStr, LPWStr, LPTStr, or ByValTStr"),
            None if count == 0 => because("The length for ByValTStr strings cannot be zero."),
            None => Ok(Marshaler::InlineText { is_wide: self.is_wide, length: count }),
        }
    }

    fn builder(self, native: u8) -> Choice {
        match self.encoding(native) {
            _ if self.is_field() => because(
                "Struct or class fields cannot be of type StringBuilder. The same effect can usually be achieved by \
                 using a String field and preinitializing it to a string with length matching the length of the \
                 appropriate buffer.",
            ),
            None | Some(Encoding::Bstr | Encoding::AnsiBstr) => unpaired("StringBuilders", "LPStr, LPWStr, or LPTStr"),
            Some(encoding) => Ok(Marshaler::Builder(encoding)),
        }
    }

    fn object(self, native: u8) -> Choice {
        match native {
            DEFAULT | STRUCT => mismatch("Marshaling to and from COM VARIANTs isn't supported"),
            INTERFACE | IUNKNOWN | IDISPATCH => mismatch(NO_COM),
            AS_ANY if self.is_field() => because(RESTRICTED),
            AS_ANY => Ok(Marshaler::Any { is_wide: self.is_wide }),
            _ if self.is_field() => unpaired("the Object class", "Interface, IUnknown, IDispatch, or Struct"),
            _ => unpaired("the Object class", "Interface, IUnknown, IDispatch, AsAny, or Struct"),
        }
    }

    fn class(self, ty: Type, native: u8) -> Choice {
        if !ty.type_arguments().is_empty() {
            return because(GENERIC);
        }
        if let Some(base) = handle_base(ty)? {
            if native != DEFAULT {
                return mismatch(&format!(
                    "{base}s must not have a MarshalAs attribute set and cannot be used in arrays"
                ));
            }
            return Ok(Marshaler::Handle { ty, is_counted: base == "SafeHandle" });
        }
        if ty.is_delegate() || ty.is(Known::Delegate) || ty.is(Known::MulticastDelegate) {
            return match native {
                DEFAULT | FUNCTION => Ok(Marshaler::Delegate(ty)),
                _ => unpaired("Delegates", "FunctionPtr or IDispatch"),
            };
        }
        match (has_layout(ty), self.is_field(), native) {
            (false, _, DEFAULT | INTERFACE) => mismatch(NO_COM),
            (false, ..) => because("The type definition of this type has no layout information."),
            (_, true, DEFAULT | STRUCT) => Ok(Marshaler::InlineClass(self.layout(ty)?)),
            (_, true, _) => because(
                "Invalid managed/unmanaged type combination  (Classes with layout fields must be paired with Struct \
                 or Interface).",
            ),
            (_, false, DEFAULT | LPSTRUCT) => Ok(Marshaler::Class(self.layout(ty)?)),
            (_, false, _) => unpaired("this type", "LPStruct or Interface"),
        }
    }

    fn value_type(self, ty: Type, native: u8) -> Choice {
        let argument_only =
            |marshaler| if native == DEFAULT && !self.is_field() { Ok(marshaler) } else { because(MISMATCH) };
        match (library_name(ty), native) {
            ("Decimal" | "Guid", DEFAULT | STRUCT) => Ok(Marshaler::Copy(ty)),
            ("Decimal" | "Guid", LPSTRUCT) if !self.is_field() => Ok(Marshaler::Indirect(ty)),
            ("Decimal", CURRENCY) => Ok(Marshaler::Currency),
            ("Decimal", _) if self.is_field() => unpaired("Decimal fields", "Struct"),
            ("Decimal", _) => unpaired("Decimal parameters and return types", "Struct, LPStruct, or Currency"),
            ("Guid", _) => unpaired("the Guid class", "Struct or LPStruct"),
            ("DateTime", DEFAULT | STRUCT) => Ok(Marshaler::Date),
            ("DateTime", _) => unpaired("the DateTime class", "Struct"),
            ("HandleRef", _) => argument_only(Marshaler::HandleRef),
            ("ArrayWithOffset", _) => argument_only(Marshaler::ArrayWithOffset),
            ("RuntimeTypeHandle" | "RuntimeMethodHandle" | "RuntimeFieldHandle", _) => {
                argument_only(Marshaler::RuntimeHandle(ty))
            }
            _ => self.plain_struct(ty, native),
        }
    }

    fn plain_struct(self, ty: Type, native: u8) -> Choice {
        const LARGEST: u32 = 0xFFF0;
        let marshaler = has_layout(ty).then(|| self.fields_of(ty)).transpose()?;
        let is_blittable = matches!(marshaler, Some(Marshaler::Copy(_)));
        if !self.is_field() && !ty.type_arguments().is_empty() && (!is_blittable || is_forbidden_generic(ty)) {
            return because(GENERIC);
        }
        let Some(marshaler) = marshaler else { return because(AUTO_LAYOUT) };
        if self.site == Site::Value {
            refuse_wide_integers(ty)?;
        }
        if !self.is_field() && ty.size()? > LARGEST {
            return because("Internal limitation: structure is too complex or too large.");
        }
        if matches!(native, DEFAULT | STRUCT) { Ok(marshaler) } else { unpaired("this value type", "Struct") }
    }

    fn fields_of(self, ty: Type) -> Choice {
        let layout = self.layout(ty)?;
        Ok(if layout.is_blittable { Marshaler::Copy(ty) } else { Marshaler::Struct(layout) })
    }

    fn array(self, array: Type, ty: Type, descriptor: Descriptor) -> Choice {
        let is_generic_struct = ty.is_value_type() && !ty.type_arguments().is_empty() && !ty.is_enum();
        if is_generic_struct && !(has_layout(ty) && self.layout(ty)?.is_blittable) {
            return because(GENERIC);
        }
        let elements = || -> Result<_, Rejection> {
            let Descriptor { element_type, count, count_parameter, .. } = descriptor;
            Ok(Rc::new(Elements { array, ty, marshaler: self.element(ty, element_type)?, count, count_parameter }))
        };
        match (self.is_field(), descriptor.native_type) {
            (true, BY_VALUE_ARRAY) if descriptor.count == 0 => because(MISMATCH),
            (true, BY_VALUE_ARRAY) => Ok(Marshaler::InlineArray(elements()?)),
            (true, ARRAY) => elements().and_then(|_| because(RESTRICTED)),
            (true, _) => unpaired("Array fields", "ByValArray"),
            (false, DEFAULT | ARRAY) => Ok(Marshaler::Array(elements()?)),
            (false, _) => mismatch("Arrays can only be marshaled as LPArray or ByValArray"),
        }
    }

    /// An `ArraySubType` that makes no sense for a primitive is ignored.
    fn element(self, ty: Type, native: u8) -> Choice {
        let as_declared = || self.select(ty, Descriptor::simple(native));
        let is_number = |ty: Type| ty.is_void() || (ty.is_primitive() && !matches!(ty.name(), "IntPtr" | "UIntPtr"));
        match (ty.kind(), library_name(ty), native) {
            (TypeKind::Vector(_) | TypeKind::Array(..), ..) => {
                because("There is no marshaling support for nested arrays.")
            }
            (TypeKind::Pointer(target), ..) if is_number(target) => Ok(Marshaler::Copy(ty)),
            _ if ty.is_primitive() || ty.is_enum() => as_declared().or_else(|_| self.select(ty, Descriptor::NONE)),
            (_, "String", DEFAULT | LPSTR | LPWSTR | LPTSTR | BSTR) | (_, "Decimal" | "DateTime", DEFAULT | STRUCT) => {
                as_declared()
            }
            (_, "String", _) => unpaired("String[]", "an ArraySubType of LPStr, LPWStr, or LPTStr"),
            (_, name @ ("Decimal" | "DateTime"), _) => unpaired(&format!("{name}[]"), "an ArraySubType of Struct"),
            _ if ty.is_value_type() && has_layout(ty) => self.fields_of(ty),
            _ if ty.is_value_type() && ty.shape()?.roots.is_empty() => Ok(Marshaler::Copy(ty)),
            _ => match handle_base(ty)? {
                Some(base) => mismatch(&format!("Arrays of {base}s are not supported")),
                None => because("Signature is not Interop compatible."),
            },
        }
    }
}

fn handle_base(ty: Type) -> cilica_types::Result<Option<&'static str>> {
    for name in ["SafeHandle", "CriticalHandle"] {
        let base = ty.system().corelib_type(INTEROP, name)?;
        if ty == base || (ty.is_reference_type() && ty.derives_from(base)?) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
