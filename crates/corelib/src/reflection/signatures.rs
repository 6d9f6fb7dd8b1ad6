//! `System.Signature`: the types in the signature of a method, field or property, and its modifiers.

use cilica_metadata::signature::{TypeHead, kind};
use cilica_metadata::{Blob, Error};
use cilica_types::{CallingConvention, Context, Field, InModule, Known, Method, SignatureReader, Type};
use cilica_vm::{Handle, Mutator, Obj, OrThrow, RuntimeCall, Thrown, runtime_calls};

use super::support::{Counted, TypeArgument, offset_in, return_types};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "Signature_Init" => initialize,
    "Signature_AreEqual" => |thread: &mut Mutator, left: Counted<u8>, left_type: TypeArgument, right: Counted<u8>,
        right_type: TypeArgument| {
        left_type.0.signature_equals(left.as_slice(), right_type.0, right.as_slice()).or_throw(thread)
    },
    "Signature::GetParameterOffsetInternal" => |_: &Mutator, signature: Counted<u8>, index: u32| {
        parameter_offset(signature.as_slice(), index).unwrap_or(BAD_IMAGE)
    },
    "Signature::GetTypeParameterOffsetInternal" => |_: &Mutator, signature: Counted<u8>, offset: u32, index: u32| {
        part_offset(signature.as_slice(), offset, index).unwrap_or(BAD_IMAGE)
    },
    "Signature::GetCallingConventionFromFunctionPointerAtOffsetInternal" => function_pointer_convention,
    "Signature_GetCustomModifiersAtOffset" => modifiers,
};

/// `COR_E_BADIMAGEFORMAT`.
pub(super) const BAD_IMAGE: i32 = 0x8007_000B_u32 as i32;

/// `CallingConventions`.
mod conventions {
    pub const STANDARD: u32 = 0x01;
    pub const VARIABLE_ARGUMENTS: u32 = 0x02;
    pub const HAS_THIS: u32 = 0x20;
    pub const EXPLICIT_THIS: u32 = 0x40;
}

fn declaring_type(signature: Obj<'_>) -> Option<Type> {
    signature.reference(offset_in(signature, "_declaringType")).map(Obj::represented_type)
}

/// The signature is the method's, the field's, or else the given bytes.
fn initialize(
    thread: &mut Mutator,
    this: Handle,
    given: Counted<u8>,
    field: Option<Field>,
    method: Option<Method>,
) -> Result<(), Thrown> {
    let object = this.obj(thread);
    let bytes = method.map(Method::signature_blob).or(field.map(Field::signature_blob)).unwrap_or(given.as_slice());
    object.set(offset_in(object, "_sig"), bytes.as_ptr() as usize);
    object.set(offset_in(object, "_csig"), bytes.len() as u32);
    object.set(offset_in(object, "_pMethod"), method.map_or(0, Method::raw));
    let result_offset = offset_in(object, "_returnTypeORfieldType");
    // A `DynamicMethod` comes with its types.
    if object.reference(result_offset).is_some() {
        return Ok(());
    }
    let owner = declaring_type(object).or(method.map(Method::owner)).or(field.map(Field::owner));
    let owner = owner.unwrap_or(thread.runtime().types.object());
    let mut reader = SignatureReader::new(owner.module(), owner.context(), bytes);
    let result = if bytes.first() == Some(&kind::FIELD) {
        match field {
            Some(field) => field.on_type(owner).unwrap_or(field).field_type(),
            None => reader.read_field(),
        }
        .or_throw(thread)?
    } else {
        let signature = match method {
            Some(method) => method.on_type(owner).unwrap_or(method).signature().copied(),
            None => reader.read_method(),
        }
        .or_throw(thread)?;
        let parameters = thread.root(cilica_vm::Null);
        return_types(thread, Known::RuntimeType, signature.params, parameters)?;
        let object = this.obj(thread);
        object.set_reference(offset_in(object, "_arguments"), parameters);
        object.set(offset_in(object, "_managedCallingConventionAndArgIteratorFlags"), managed_conventions(&signature));
        signature.ret
    };
    let result = thread.type_object(result)?;
    this.obj(thread).set_reference(result_offset, result);
    Ok(())
}

fn managed_conventions(signature: &cilica_types::Signature) -> u32 {
    let flag = |holds: bool, flag: u32| if holds { flag } else { 0 };
    let is_variable = signature.convention == CallingConvention::VarArg;
    (if is_variable { conventions::VARIABLE_ARGUMENTS } else { conventions::STANDARD })
        | flag(signature.has_this || signature.explicit_this, conventions::HAS_THIS)
        | flag(signature.explicit_this, conventions::EXPLICIT_THIS)
}

/// The offset in `signature` of the type that comes `count` types after the start of `blob`.
fn offset_after(signature: &[u8], mut blob: Blob<'_>, count: u32) -> Result<i32, Error> {
    (0..count).try_for_each(|_| blob.skip_type().map(drop))?;
    Ok((signature.len() - blob.rest().len()) as i32)
}

/// Index zero is the return type, or a field's type. Array methods have no signature bytes, and so no modifiers.
fn parameter_offset(signature: &[u8], index: u32) -> Result<i32, Error> {
    let mut blob = Blob::new(signature);
    match blob.peek() {
        None => return Ok(0),
        Some(kind::FIELD) => blob.field_header()?,
        Some(_) => drop(blob.method_header()?),
    }
    offset_after(signature, blob, index)
}

/// Reads past the modifiers of the type at an offset, and its first node.
fn head_at(signature: &[u8], offset: u32) -> Result<(TypeHead, Blob<'_>), Error> {
    let mut blob = Blob::new(signature.get(offset as usize..).unwrap_or_default());
    loop {
        match blob.type_head()? {
            TypeHead::Modifier { .. } => {}
            head => return Ok((head, blob)),
        }
    }
}

/// Of an element type, a type argument, or a function pointer's return or parameter type. -1 within a
/// type variable, whose argument is written elsewhere.
fn part_offset(signature: &[u8], offset: u32, index: u32) -> Result<i32, Error> {
    let (head, mut blob) = head_at(signature, offset)?;
    match head {
        TypeHead::Var(_) | TypeHead::MethodVar(_) => return Ok(-1),
        TypeHead::GenericInstance => drop((blob.skip_type()?, blob.compressed()?)),
        TypeHead::FunctionPointer(_) | TypeHead::Pointer | TypeHead::Byref | TypeHead::Vector | TypeHead::Array => {}
        _ => return Err(Error::Invalid("signature")),
    }
    offset_after(signature, blob, index)
}

fn function_pointer_convention(_: &Mutator, signature: Counted<u8>, offset: u32) -> i32 {
    match head_at(signature.as_slice(), offset) {
        Ok((TypeHead::FunctionPointer(header), _)) => header.kind().into(),
        _ => BAD_IMAGE,
    }
}

/// The last in the signature comes first.
fn modifiers(
    thread: &mut Mutator,
    this: Handle,
    offset: u32,
    wants_required: bool,
    result: Handle,
) -> Result<(), Thrown> {
    let object = this.obj(thread);
    let (start, length) =
        (object.get::<usize>(offset_in(object, "_sig")), object.get::<u32>(offset_in(object, "_csig")));
    // SAFETY: `initialize` stored a blob of metadata, which the object's type keeps loaded, and null or a method handle.
    let (signature, method) = unsafe {
        let method = Some(object.get::<usize>(offset_in(object, "_pMethod"))).filter(|&raw| raw != 0);
        (std::slice::from_raw_parts(start as *const u8, length as usize), method.map(|raw| Method::from_raw(raw)))
    };
    let owner = declaring_type(object).unwrap_or(thread.runtime().types.object());
    let context = Context { method_arguments: method.map_or(&[], Method::type_arguments), ..owner.context() };
    let mut blob = Blob::new(signature.get(offset as usize..).unwrap_or_default());
    let mut found = Vec::new();
    while !blob.is_empty()
        && let TypeHead::Modifier { required, token } = blob.type_head().in_module(owner.module()).or_throw(thread)?
    {
        if required == wants_required {
            found.insert(0, owner.module().resolve_type(token, context).or_throw(thread)?);
        }
    }
    return_types(thread, Known::Type, &found, result)
}
