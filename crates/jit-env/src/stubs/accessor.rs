//! `[UnsafeAccessor]` methods, which reach another type's members whatever their accessibility.

use cilica_metadata::Opcode::*;
use cilica_metadata::attribute::Value;
use cilica_metadata::{Blob, ElementType, Table, Token};
use cilica_types::{InModule, LoadError, LoadErrorKind, Method, Type};

use super::SyntheticBody;
use super::builder::Builder;
use super::type_name::named_type;
use crate::env::Result;

const COMPILER_SERVICES: &str = "System.Runtime.CompilerServices";

// `UnsafeAccessorKind`.
const CONSTRUCTOR: u32 = 0;
const METHOD: u32 = 1;
const STATIC_METHOD: u32 = 2;
const FIELD: u32 = 3;
const STATIC_FIELD: u32 = 4;

/// `None` if the method is no accessor.
pub(super) fn stub(method: Method) -> Result<Option<SyntheticBody>> {
    let module = method.module();
    let Some(attribute) = module.attribute_arguments(method.token(), COMPILER_SERVICES, "UnsafeAccessorAttribute")
    else {
        return Ok(None);
    };
    let (kind, name) = read_attribute(attribute).in_module(module)?;
    let name = name.unwrap_or(method.name());
    let signature = method.signature()?;
    let declared = std::iter::once(&signature.ret).chain(signature.params);
    let types =
        declared.enumerate().map(|(position, &ty)| meant_type(method, position, ty)).collect::<Result<Vec<_>>>()?;
    let (result, params) = (types[0], &types[1..]);

    let mut il = Builder::default();
    let skipped = usize::from(matches!(kind, STATIC_METHOD | STATIC_FIELD));
    for (index, (&meant, &declared)) in params.iter().zip(signature.params).enumerate().skip(skipped) {
        il.argument(index);
        if meant == declared {
            continue;
        }
        if meant.is_reference_type() {
            il.typed(Castclass, meant);
        } else if let Some(held) = meant.element().filter(|held| meant.is_byref() && held.is_reference_type()) {
            il.op(Dup).op(LdindRef).typed(Castclass, held).op(Pop);
        }
    }
    let invalid = || LoadError::bad_image(module, format_args!("{method} is not a valid UnsafeAccessor"));
    let (owner, params) = match (kind, params) {
        _ if signature.has_this => return Err(invalid().into()),
        (CONSTRUCTOR, _) => (result, params),
        (METHOD | FIELD, [owner, ..]) if owner.is_value_type() => return Err(invalid().into()),
        (_, [owner, rest @ ..]) => (owner.element().filter(|_| owner.is_byref()).unwrap_or(*owner), rest),
        _ => return Err(invalid().into()),
    };
    match kind {
        CONSTRUCTOR => il.method(Newobj, find_method(owner, ".ctor", &[], false, method.system().void(), params)?),
        METHOD | STATIC_METHOD => {
            let target = find_method(owner, name, method.type_arguments(), kind == STATIC_METHOD, result, params)?;
            il.method(if kind == METHOD && !owner.is_value_type() { Callvirt } else { Call }, target)
        }
        FIELD | STATIC_FIELD if result.is_byref() && params.is_empty() => {
            let field = owner.find_field(name).filter(|field| field.is_static() == (kind == STATIC_FIELD));
            let Some(field) = field.filter(|field| field.field_type().ok() == result.element()) else {
                let message = format_args!("Field not found: '{owner}.{name}'.");
                return Err(LoadError::new(LoadErrorKind::MissingField, message).into());
            };
            il.field(if kind == FIELD { Ldflda } else { Ldsflda }, field)
        }
        _ => return Err(invalid().into()),
    };
    Ok(Some(il.finish()))
}

fn read_attribute(mut blob: Blob<'static>) -> cilica_metadata::Result<(u32, Option<&'static str>)> {
    let (kind, mut name) = (blob.u32()?, None);
    for _ in 0..blob.named_argument_count()? {
        let argument = blob.named_argument::<cilica_metadata::Error>(&mut |_| Ok(ElementType::I4))?;
        if let ("Name", Value::String(value)) = (argument.name, argument.value) {
            name = value.and_then(|bytes| str::from_utf8(bytes).ok());
        }
    }
    Ok((kind, name))
}

fn find_method(
    owner: Type,
    name: &str,
    arguments: &[Type],
    is_static: bool,
    result: Type,
    params: &[Type],
) -> Result<Method> {
    for candidate in owner.methods_named(name) {
        if candidate.is_static() != is_static || candidate.generic_count() as usize != arguments.len() {
            continue;
        }
        let candidate = if arguments.is_empty() { candidate } else { candidate.instantiate(arguments)? };
        let signature = candidate.signature()?;
        if signature.ret == result && signature.params == params {
            return Ok(candidate);
        }
    }
    Err(LoadError::new(LoadErrorKind::MissingMethod, format_args!("Method not found: '{owner}.{name}'.")).into())
}

/// The type that `[UnsafeAccessorType]` names for a parameter or, at position zero, the result.
fn meant_type(method: Method, position: usize, declared: Type) -> Result<Type> {
    let module = method.module();
    let metadata = module.metadata();
    let is_wanted = |&row: &u32| metadata.param(row).is_ok_and(|param| usize::from(param.sequence()) == position);
    let attribute = metadata.params_of(method.token().row()).find(is_wanted).and_then(|row| {
        module.attribute_arguments(Token::new(Table::Param, row), COMPILER_SERVICES, "UnsafeAccessorTypeAttribute")
    });
    let Some(mut attribute) = attribute else { return Ok(declared) };
    let meant = named_type(method, attribute.serialized_string().in_module(module)?.unwrap_or_default())?;
    let held = meant.element().filter(|_| meant.is_byref()).unwrap_or(meant);
    let refuse =
        |kind| Err(LoadError::new(kind, format_args!("'{declared}' cannot stand for '{meant}' on {method}.")).into());
    // Any object could be stored through a returned `ref object`.
    if meant.is_value_type() || position == 0 && meant.is_byref() {
        return refuse(LoadErrorKind::NotSupported);
    }
    if held.is_value_type() {
        return refuse(LoadErrorKind::InvalidProgram);
    }
    let stand_in = if held.is_pointer() { method.system().void().pointer()? } else { method.system().object() };
    if declared != if meant.is_byref() { stand_in.byref()? } else { stand_in } {
        return refuse(LoadErrorKind::BadImageFormat);
    }
    Ok(meant)
}
