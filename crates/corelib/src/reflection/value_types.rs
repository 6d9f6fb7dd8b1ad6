//! What `Enum`, `ValueType` and `Stream` ask about the make-up of a type.

use std::sync::atomic::Ordering::Relaxed;

use cilica_abi::value::Scalar;
use cilica_types::{ElementType, LoadError, Method, Type};
use cilica_vm::{Handle, Mutator, Obj, OrThrow, RuntimeCall, Thrown, c_function, runtime_calls};

use super::support::{Out, TypeArgument, array_from, refuse};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "MethodTable::InstantiationArg0" => |_: &Mutator, ty: Type| ty.type_arguments().first().copied(),
    "Array::GetCorElementTypeOfElementType" => |_: &Mutator, array: Obj<'_>| {
        array.ty().element().map_or(0, |element| element.underlying_element_type() as u8)
    },
    "Enum_GetValuesAndNames" => enum_members,
    "MethodTable_CanCompareBitsOrUseFastGetHashCode" => can_compare_bits,
    "ValueType_GetHashCodeStrategy" => hash_strategy,
    "Stream_HasOverriddenSlow" => stream_overrides,
};

/// These lie on the paths of boxing and of enums, so they go without a transition.
pub(crate) const LEAF_CALLS: &[RuntimeCall] = &[
    ("MethodTable::GetNumInstanceFieldBytes", c_function!(field_bytes)),
    ("MethodTable::GetPrimitiveCorElementType", c_function!(underlying_element_type)),
    ("TypeHandle_GetCorElementType", c_function!(element_type)),
];

unsafe extern "C" fn field_bytes(handle: usize) -> u32 {
    // SAFETY: CoreLib passes a type handle. Its type is complete, so nothing is loaded here.
    unsafe { Type::from_handle(handle) }.instance_shape().map_or(0, |shape| shape.size)
}

unsafe extern "C" fn underlying_element_type(handle: usize) -> u32 {
    // SAFETY: CoreLib passes a type handle.
    unsafe { Type::from_handle(handle) }.underlying_element_type() as u32
}

unsafe extern "C" fn element_type(handle: usize) -> u32 {
    // SAFETY: CoreLib passes a type handle.
    unsafe { Type::from_handle(handle) }.element_type() as u32
}

/// Bits of the auxiliary flags, where CoreLib looks before it asks.
mod answer {
    pub const COMPARISON_KNOWN: u32 = 0x0002;
    pub const CAN_COMPARE_BITS: u32 = 0x0004;
    pub const STREAM_KNOWN: u32 = 0x0400;
    pub const OVERRIDES_READ: u32 = 0x0800;
    pub const OVERRIDES_WRITE: u32 = 0x1000;
}

/// The values go in an array of the unsigned type of their size. CoreLib sorts them.
fn enum_members(
    thread: &mut Mutator,
    TypeArgument(ty): TypeArgument,
    values: Handle,
    names: Handle,
    wants_names: bool,
) -> Result<(), Thrown> {
    let storage = match ty.underlying_element_type() {
        ElementType::I1 | ElementType::Boolean => ElementType::U1,
        ElementType::I2 => ElementType::U2,
        ElementType::I4 => ElementType::U4,
        ElementType::I8 => ElementType::U8,
        ElementType::I => ElementType::U,
        other => other,
    };
    let (system, metadata) = (ty.system(), ty.module().metadata());
    let fields = metadata.fields_of(ty.token().row()).filter_map(|row| metadata.field(row).ok());
    let members: Vec<_> =
        fields.filter_map(|field| Some((field.name(), metadata.constant_of(field.token())?.value()))).collect();
    values.set(thread.new_array(system.simple_type(storage).unwrap_or(ty), members.len())?);
    let array = values.obj(thread);
    let (start, size) = (array.elements() - array.address(), array.component_size());
    for (index, (_, value)) in members.iter().enumerate() {
        value.iter().take(size).enumerate().for_each(|(byte, &bits)| array.set(start + index * size + byte, bits));
    }
    if wants_names {
        names.set(array_from(thread, system.string(), &members, |thread, member| thread.new_string(member.0))?);
    }
    Ok(())
}

fn overrides(ty: Type, base: Method) -> Result<bool, LoadError> {
    Ok(ty.find_implementation(base)?.is_some_and(|method| method.owner() == ty))
}

/// Whether equal values have equal bytes, and the reverse.
fn is_plain_bits(ty: Type) -> Result<bool, LoadError> {
    if let Some(scalar) = ty.scalar() {
        return Ok(!scalar.is_float() && scalar.root_kind().is_none());
    }
    let object = ty.system().object();
    if !ty.is_tightly_packed()?
        || ty.inline_array_length().is_some()
        || overrides(ty, object.get_method("Equals", 1)?)?
        || overrides(ty, object.get_method("GetHashCode", 0)?)?
    {
        return Ok(false);
    }
    for field in ty.fields().filter(|field| !field.is_static()) {
        if !is_plain_bits(field.field_type()?)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn can_compare_bits(thread: &mut Mutator, ty: Type) -> Result<bool, Thrown> {
    if ty.inline_array_length().is_some() {
        return refuse(thread, "System.NotSupportedException", "NotSupported_InlineArrayEqualsGetHashCode");
    }
    let can = is_plain_bits(ty).or_throw(thread)?;
    ty.auxiliary().flags.fetch_or(answer::COMPARISON_KNOWN | if can { answer::CAN_COMPARE_BITS } else { 0 }, Relaxed);
    Ok(can)
}

/// `ValueType.ValueTypeHashCodeStrategy`.
#[derive(Clone, Copy)]
enum Strategy {
    None,
    Reference,
    Double,
    Single,
    Bits,
    Override,
}

/// A struct's hash code comes from its first field that is not null.
fn hash_strategy(
    thread: &mut Mutator,
    ty: Type,
    value: Handle,
    offset: Out<u32>,
    size: Out<u32>,
    table: Out<usize>,
) -> Result<u32, Thrown> {
    let is_null = |at: u32| {
        // SAFETY: the offset is that of a reference field of the boxed value, and only its being null is used.
        unsafe { cilica_vm::memory::read::<usize>(value.bits() + (cilica_abi::object::FIRST_FIELD + at) as usize) == 0 }
    };
    let Some((strategy, field_type, at)) = hashed_field(ty, 0, &is_null).or_throw(thread)? else {
        return Ok(Strategy::None as u32);
    };
    offset.set(at);
    size.set(field_type.size().or_throw(thread)?);
    if matches!(strategy, Strategy::Override) {
        thread.runtime().prepare_type(field_type).or_throw(thread)?;
        table.set(field_type.handle());
    }
    Ok(strategy as u32)
}

fn hashed_field(
    ty: Type,
    base: u32,
    is_null: &dyn Fn(u32) -> bool,
) -> Result<Option<(Strategy, Type, u32)>, LoadError> {
    for field in ty.fields().filter(|field| !field.is_static()) {
        let (field_type, at) = (field.field_type()?, base + field.offset()?);
        let strategy = match field_type.scalar() {
            Some(Scalar::Ref) if is_null(at) => continue,
            Some(Scalar::Ref) => Strategy::Reference,
            Some(Scalar::F64) => Strategy::Double,
            Some(Scalar::F32) => Strategy::Single,
            _ if is_plain_bits(field_type)? => Strategy::Bits,
            _ if overrides(field_type, ty.system().object().get_method("GetHashCode", 0)?)? => Strategy::Override,
            _ => return hashed_field(field_type, at, is_null),
        };
        return Ok(Some((strategy, field_type, at)));
    }
    Ok(None)
}

fn stream_overrides(thread: &mut Mutator, ty: Type, is_read: bool) -> Result<bool, Thrown> {
    let stream = thread.runtime().core_type("System.IO.Stream");
    let mut found = answer::STREAM_KNOWN;
    for (bit, names) in
        [(answer::OVERRIDES_READ, ["BeginRead", "EndRead"]), (answer::OVERRIDES_WRITE, ["BeginWrite", "EndWrite"])]
    {
        for method in names.into_iter().flat_map(|name| stream.methods_named(name)) {
            if ty.find_implementation(method).or_throw(thread)? != Some(method) {
                found |= bit;
            }
        }
    }
    ty.auxiliary().flags.fetch_or(found, Relaxed);
    Ok(found & if is_read { answer::OVERRIDES_READ } else { answer::OVERRIDES_WRITE } != 0)
}
