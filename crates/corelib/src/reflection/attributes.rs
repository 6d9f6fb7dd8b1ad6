//! Builds custom attributes from their blobs.

use cilica_metadata::attribute::{self, Value, ValueKind};
use cilica_metadata::{Blob, ElementType};
use cilica_types::{Known, Module, Type};
use cilica_vm::{Argument, Arguments, Handle, Mutator, Null, OrThrow, RuntimeCall, Thrown, runtime_calls};

use super::invoke;
use super::support::{Counted, ModuleArgument, Out, array_from, method_of, return_text, return_type};
use crate::assemblies::objects::module_object;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "CustomAttribute_CreateCustomAttributeInstance" => create_instance,
    "CustomAttribute_CreatePropertyOrFieldData" => named_argument,
    "CustomAttribute_ParseAttributeUsageAttribute" => |_: &Mutator, value: Counted<u8>, targets: Out<u32>,
        allows_multiple: Out<u32>, is_inherited: Out<u32>| {
        parse_usage(value.as_slice(), targets, allows_multiple, is_inherited).is_ok()
    },
};

/// CoreLib's position in a blob of metadata, and the blob's end.
struct Cursor(Out<usize>, usize);

impl Argument for Cursor {
    fn read(arguments: &mut Arguments<'_>, thread: &Mutator) -> Self {
        Self(Out::read(arguments, thread), arguments.word())
    }
}

impl Cursor {
    fn rest(&self) -> &'static [u8] {
        // SAFETY: the range is within a blob that `GetCustomAttributeProps` gave out.
        unsafe { std::slice::from_raw_parts(self.0.get() as *const u8, self.1.saturating_sub(self.0.get())) }
    }

    fn advance_to(&self, blob: Blob<'_>) {
        self.0.set(self.1 - blob.rest().len());
    }
}

enum Failure {
    Malformed,
    Thrown(Thrown),
}

impl From<cilica_metadata::Error> for Failure {
    fn from(_: cilica_metadata::Error) -> Self {
        Self::Malformed
    }
}

fn or_throw<T>(thread: &mut Mutator, outcome: Result<T, impl Into<Failure>>) -> Result<T, Thrown> {
    outcome.map_err(|failure| match failure.into() {
        Failure::Malformed => thread.throw_default("System.Reflection.CustomAttributeFormatException"),
        Failure::Thrown(thrown) => thrown,
    })
}

fn create_instance(
    thread: &mut Mutator,
    ModuleArgument(module): ModuleArgument,
    attribute_type: Handle,
    constructor: Handle,
    cursor: Cursor,
    named_count: Out<u32>,
    result: Handle,
) -> Result<(), Thrown> {
    let constructor = method_of(constructor.obj(thread));
    let constructor = constructor.on_type(attribute_type.obj(thread).represented_type()).unwrap_or(constructor);
    let mut blob = or_throw(thread, attribute::arguments(cursor.rest()))?;
    let params = constructor.signature().or_throw(thread)?.params;
    let mut arguments = Vec::new();
    for &param in params {
        let kind = or_throw(thread, kind_of(param).ok_or(Failure::Malformed))?;
        let value = blob.attribute_value(&kind, &mut |name| enum_representation(thread, module, name));
        let value = or_throw(thread, value)?;
        arguments.push(materialize(thread, module, param, &value)?);
    }
    named_count.set(or_throw(thread, blob.named_argument_count())?.into());
    cursor.advance_to(blob);
    let place = |thread: &Mutator, index: usize| {
        if params[index].is_value_type() { arguments[index].obj(thread).data() } else { arguments[index].slot() }
    };
    // SAFETY: each argument was made as its parameter's type.
    result.set(unsafe { invoke::construct(thread, constructor, &place) }?);
    Ok(())
}

fn named_argument(
    thread: &mut Mutator,
    ModuleArgument(module): ModuleArgument,
    cursor: Cursor,
    name: Handle,
    is_property: Out<u32>,
    member_type: Handle,
    value: Handle,
) -> Result<(), Thrown> {
    let mut blob = Blob::new(cursor.rest());
    let argument = blob.named_argument(&mut |name| enum_representation(thread, module, name));
    let argument = or_throw(thread, argument)?;
    cursor.advance_to(blob);
    is_property.set(argument.is_property.into());
    return_text(thread, argument.name, name)?;
    let ty = type_of(thread, module, &argument.kind)?;
    value.set(materialize(thread, module, ty, &argument.value)?);
    return_type(thread, ty, member_type)
}

/// How a constructor's parameter is stored; `None` if attributes cannot have one of its type.
fn kind_of(ty: Type) -> Option<ValueKind<'static>> {
    Some(match (ty.known(), ty.underlying_element_type()) {
        (Some(Known::String), _) => ValueKind::String,
        (Some(Known::Type), _) => ValueKind::Type,
        (Some(Known::Object), _) => ValueKind::Boxed,
        (_, ElementType::Vector) => ValueKind::Array(Box::new(kind_of(ty.element()?)?)),
        (_, element) => element.primitive_size().map(|_| ValueKind::Primitive(element))?,
    })
}

fn type_of(thread: &mut Mutator, module: Module, kind: &ValueKind<'_>) -> Result<Type, Thrown> {
    let system = module.system();
    match kind {
        ValueKind::Primitive(element) => or_throw(thread, system.simple_type(*element).ok_or(Failure::Malformed)),
        ValueKind::String => Ok(system.string()),
        ValueKind::Type => system.known(Known::Type).or_throw(thread),
        ValueKind::Boxed => Ok(system.object()),
        ValueKind::Enum(name) => Ok(type_named(thread, module, name)?.obj(thread).represented_type()),
        ValueKind::Array(element) => type_of(thread, module, element)?.vector().or_throw(thread),
    }
}

/// CoreLib parses type names.
fn type_named(thread: &mut Mutator, module: Module, name: &str) -> Result<Handle, Thrown> {
    let resolve =
        thread.runtime().core_method("System.Reflection.TypeNameResolver", "GetTypeReferencedByCustomAttribute", 2);
    let (scope, name) = (module_object(thread, module)?, thread.new_string(name)?);
    thread.call_for_object(resolve, &[name.into(), scope.into()])
}

fn enum_representation(thread: &mut Mutator, module: Module, name: &str) -> Result<ElementType, Failure> {
    let ty = type_of(thread, module, &ValueKind::Enum(name)).map_err(Failure::Thrown)?;
    if ty.is_enum() { Ok(ty.underlying_element_type()) } else { Err(Failure::Malformed) }
}

/// An object of type `ty`, for a value that was read as that type's kind.
fn materialize(thread: &mut Mutator, module: Module, ty: Type, value: &Value<'_>) -> Result<Handle, Thrown> {
    let copy_bits = |thread: &Mutator, object: Handle, offset: usize, bits: &[u8]| {
        bits.iter().enumerate().for_each(|(index, &byte)| object.obj(thread).set(offset + index, byte));
    };
    match (value, ty.element()) {
        (Value::String(Some(text)), _) => thread.new_string(&String::from_utf8_lossy(text)),
        (Value::Type(Some(name)), _) => type_named(thread, module, name),
        (Value::Bits(bits), _) => {
            let boxed = thread.allocate(ty, 0)?;
            copy_bits(thread, boxed, cilica_abi::object::FIRST_FIELD as usize, bits);
            Ok(boxed)
        }
        (Value::Boxed(kind, inner), _) => {
            let ty = type_of(thread, module, kind)?;
            materialize(thread, module, ty, inner)
        }
        (Value::Array(Some(values)), Some(element)) if element.is_value_type() => {
            let array = thread.new_array(element, values.len())?;
            let bits = values.iter().flat_map(|value| if let Value::Bits(bits) = value { *bits } else { &[] });
            copy_bits(thread, array, cilica_abi::object::VECTOR_ELEMENTS as usize, &bits.copied().collect::<Vec<_>>());
            Ok(array)
        }
        (Value::Array(Some(values)), Some(element)) => {
            array_from(thread, element, values, |thread, value| materialize(thread, module, element, value))
        }
        _ => Ok(thread.root(Null)),
    }
}

fn parse_usage(
    value: &[u8],
    targets: Out<u32>,
    allows_multiple: Out<u32>,
    is_inherited: Out<u32>,
) -> Result<(), Failure> {
    let mut blob = attribute::arguments(value)?;
    targets.set(blob.u32()?);
    allows_multiple.set(0);
    is_inherited.set(1);
    for _ in 0..blob.named_argument_count()? {
        let argument = blob.named_argument(&mut |_| Err(Failure::Malformed))?;
        match (argument.name, argument.value) {
            ("AllowMultiple", Value::Bits(&[flag])) => allows_multiple.set(flag.into()),
            ("Inherited", Value::Bits(&[flag])) => is_inherited.set(flag.into()),
            _ => return Err(Failure::Malformed),
        }
    }
    Ok(())
}
