//! P/Invoke stubs: blittable values, `bool`, `char`, strings going in, and pinned byrefs and arrays.

use cilica_abi::object::{STRING_CHARS, VECTOR_ELEMENTS};
use cilica_jit_api::Symbol;
use cilica_metadata::Opcode::*;
use cilica_metadata::flags::{method_impl, pinvoke, type_def};
use cilica_metadata::{Table, Token};
use cilica_types::{CallingConvention, ElementType, Known, Method, Signature, Type};

use super::builder::Builder;
use super::{Referent, SyntheticBody};
use crate::env::{Failure, Result};
use crate::method_id;

const INTEROP: &str = "System.Runtime.InteropServices";

/// The codes of II.23.4.
mod native_type {
    pub const BOOLEAN: u8 = 0x02;
    pub const I1: u8 = 0x03;
    pub const U1: u8 = 0x04;
    pub const I2: u8 = 0x05;
    pub const U2: u8 = 0x06;
    pub const LPSTR: u8 = 0x14;
    pub const LPWSTR: u8 = 0x15;
    pub const ARRAY: u8 = 0x2A;
    pub const LPUTF8STR: u8 = 0x30;
}

#[derive(Clone, Copy, PartialEq)]
enum Passing {
    AsIs,
    /// As zero or one, in this type.
    Boolean(Type),
    /// As one byte.
    NarrowCharacter,
    PinnedByref,
    /// The address of the data at this offset in the object, or null.
    PinnedObject(u32),
    Utf8Copy,
}

struct Import {
    method: Method,
    is_unicode: bool,
}

impl Import {
    /// `position` is zero for the result.
    fn passing(&self, ty: Type, position: usize) -> Result<Passing> {
        use native_type::*;
        let (system, element) = (ty.system(), ty.underlying_element_type());
        let is_plain = !matches!(element, ElementType::Boolean | ElementType::Char);
        if ty.is_void() || ty.is_pointer() || (is_plain && (ty.is_primitive() || ty.is_enum())) {
            return Ok(Passing::AsIs);
        }
        let module = self.method.module();
        let marshals = !module.has_attribute("System.Runtime.CompilerServices", "DisableRuntimeMarshallingAttribute");
        let is_parameter = marshals && position > 0;
        Ok(match (element, self.declared_native_type(position), ty.element()) {
            _ if !marshals && ty.is_value_type() && ty.shape()?.roots.is_empty() => Passing::AsIs,
            (ElementType::Boolean, None | Some(BOOLEAN), _) => Passing::Boolean(system.int32()),
            (ElementType::Boolean, Some(I1 | U1), _) => Passing::Boolean(system.known(Known::Byte)?),
            (ElementType::Char, Some(I2 | U2), _) => Passing::AsIs,
            (ElementType::Char, None, _) if self.is_unicode => Passing::AsIs,
            (ElementType::Char, None | Some(I1 | U1), _) => Passing::NarrowCharacter,
            (ElementType::ValueType, None, _) if self.is_blittable(ty)? => Passing::AsIs,
            (ElementType::Byref, None, Some(target)) if is_parameter && self.is_blittable(target)? => {
                Passing::PinnedByref
            }
            (ElementType::Vector, None | Some(ARRAY), Some(item)) if is_parameter && self.is_blittable(item)? => {
                Passing::PinnedObject(VECTOR_ELEMENTS)
            }
            (_, declared, _) if is_parameter && ty.is(Known::String) => match declared {
                Some(LPWSTR) => Passing::PinnedObject(STRING_CHARS),
                None if self.is_unicode => Passing::PinnedObject(STRING_CHARS),
                None | Some(LPSTR | LPUTF8STR) => Passing::Utf8Copy,
                Some(_) => return Err(self.unsupported(ty)),
            },
            _ => return Err(self.unsupported(ty)),
        })
    }

    fn unsupported(&self, ty: Type) -> Failure {
        Failure::Unsupported(format!("marshalling {ty} for the P/Invoke {}", self.method))
    }

    fn declared_native_type(&self, position: usize) -> Option<u8> {
        let metadata = self.method.module().metadata();
        let is_wanted = |&row: &u32| metadata.param(row).is_ok_and(|param| usize::from(param.sequence()) == position);
        let row = metadata.params_of(self.method.token().row()).find(is_wanted)?;
        metadata.field_marshal_of(Token::new(Table::Param, row))?.native_type().first().copied()
    }

    fn is_blittable(&self, ty: Type) -> Result<bool> {
        is_blittable(ty, self.is_unicode)
    }
}

fn is_blittable(ty: Type, is_unicode: bool) -> Result<bool> {
    match ty.underlying_element_type() {
        ElementType::Boolean => Ok(false),
        ElementType::Char => Ok(is_unicode),
        ElementType::ValueType if ty.attributes() & type_def::LAYOUT_MASK != type_def::AUTO_LAYOUT => {
            // This also refuses a struct that contains itself.
            ty.shape()?;
            let is_unicode = ty.attributes() & type_def::STRING_FORMAT_MASK == type_def::UNICODE;
            for field in ty.fields().filter(|field| !field.is_static()) {
                if !is_blittable(field.field_type()?, is_unicode)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        _ => Ok(ty.is_primitive() || ty.is_enum() || ty.is_pointer()),
    }
}

pub(super) fn import_stub(method: Method) -> Result<SyntheticBody> {
    let (system, signature) = (method.system(), method.signature()?);
    if method.impl_attributes() & method_impl::PRESERVE_SIG == 0 {
        return Err(Failure::Unsupported(format!("PreserveSig = false on the P/Invoke {method}")));
    }
    let attributes = method.native_import().map_or(0, |import| import.attributes);
    let import = Import { method, is_unicode: attributes & pinvoke::CHAR_SET_MASK == pinvoke::CHAR_SET_UNICODE };
    let marshal = |name, count| system.corelib_type(INTEROP, "Marshal")?.get_method(name, count);
    let native_type_of = |passing, ty| match passing {
        Passing::AsIs => Ok(ty),
        Passing::Boolean(native) => Ok(native),
        Passing::NarrowCharacter => system.known(Known::Byte),
        _ => Ok(system.native_int()),
    };

    // The target is bound first: that may fail, and may change `errno`.
    let mut il = Builder::default();
    let target = il.local(system.native_int(), false);
    il.token(Ldtoken, Referent::Symbol(Symbol::NativeImport(method_id(method)))).variable(Stloc, target);
    let (mut params, mut copies) = (Vec::new(), Vec::new());
    for (index, &ty) in signature.params.iter().enumerate() {
        let passing = import.passing(ty, index + 1)?;
        params.push(native_type_of(passing, ty)?);
        il.argument(index);
        match passing {
            Passing::AsIs | Passing::NarrowCharacter => {}
            Passing::Boolean(_) => _ = il.constant(0).op(CgtUn),
            Passing::PinnedByref => _ = pin(&mut il, ty),
            Passing::PinnedObject(offset) => {
                let null = pin(&mut il, ty).op(Dup).branch(Brfalse);
                il.constant(offset as i32).op(Add).arrive(null);
            }
            Passing::Utf8Copy => {
                let copy = il.local(system.native_int(), false);
                il.call(marshal("StringToCoTaskMemUTF8", 1)?).op(Dup).variable(Stloc, copy);
                copies.push(copy);
            }
        }
    }

    let sets_last_error = attributes & pinvoke::SUPPORTS_LAST_ERROR != 0;
    if sets_last_error {
        il.constant(0).call(marshal("SetLastSystemError", 1)?);
    }
    let result = import.passing(signature.ret, 0)?;
    il.variable(Ldloc, target).call_indirect(Signature {
        convention: CallingConvention::C,
        suppresses_gc_transition: method.has_attribute(INTEROP, "SuppressGCTransitionAttribute"),
        ..Signature::managed(false, native_type_of(result, signature.ret)?, &params)
    });
    if sets_last_error {
        il.call(marshal("GetLastSystemError", 0)?).call(marshal("SetLastPInvokeError", 1)?);
    }
    for copy in copies {
        il.variable(Ldloc, copy).call(marshal("FreeCoTaskMem", 1)?);
    }
    if let Passing::Boolean(_) = result {
        il.constant(0).op(CgtUn);
    }
    Ok(il.finish())
}

/// Replaces the byref or object on the stack by its address, which holds until the stub returns.
fn pin(il: &mut Builder, ty: Type) -> &mut Builder {
    let pinned = il.local(ty, true);
    il.variable(Stloc, pinned).variable(Ldloc, pinned).op(ConvU)
}
