//! `RuntimeTypeHandle`: questions about a type, and its members and relatives.

use cilica_gc::HandleKind;
use cilica_types::{CallingConvention, Field, Known, Member, Method, NameFormat, Type, TypeKind};
use cilica_vm::{Handle, Mutator, Obj, OrThrow, RuntimeCall, Thrown, runtime_calls};

use super::support::{Out, TypeArgument, name_address, refuse, return_method, return_text, return_type, return_types};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "RuntimeTypeHandle_GetRuntimeTypeFromHandleSlow" => return_type,
    "RuntimeTypeHandle::GetAttributes" => |_: &Mutator, ty: Obj<'_>| ty.represented_type().attributes(),
    "RuntimeTypeHandle::GetToken" => |_: &Mutator, ty: Obj<'_>| ty.represented_type().token().0,
    "RuntimeTypeHandle::GetArrayRank" => |_: &Mutator, ty: Obj<'_>| ty.represented_type().rank(),
    "RuntimeTypeHandle::GetNumVirtuals" => |_: &Mutator, ty: Obj<'_>| ty.represented_type().slot_count(),
    "RuntimeTypeHandle::GetUtf8NameInternal" => |_: &Mutator, ty: Type| name_address(ty.name()),
    "RuntimeTypeHandle::GetElementTypeHandle" => |_: &Mutator, ty: Type| ty.element(),
    "RuntimeTypeHandle::ContainsGenericVariables" => |_: &Mutator, ty: Obj<'_>| {
        ty.represented_type().contains_generic_parameters()
    },
    "RuntimeTypeHandle::IsGenericVariable" => |_: &Mutator, ty: Obj<'_>| parameter_index(ty).is_some(),
    "RuntimeTypeHandle::GetGenericVariableIndex" => |_: &Mutator, ty: Obj<'_>| parameter_index(ty).unwrap_or(u32::MAX),
    "RuntimeTypeHandle::IsUnmanagedFunctionPointer" => is_unmanaged_function_pointer,
    "RuntimeTypeHandle::CompareCanonicalHandles" => |_: &Mutator, left: Obj<'_>, right: Obj<'_>| {
        left.represented_type().has_same_definition(right.represented_type())
    },
    "RuntimeTypeHandle::GetFirstIntroducedMethod" => |_: &Mutator, ty: Obj<'_>| ty.represented_type().methods().next(),
    "RuntimeTypeHandle::GetNextIntroducedMethod" => next_method,
    "RuntimeTypeHandle_ConstructName" => |thread: &mut Mutator, ty: TypeArgument, format: u32, result: Handle| {
        ty.0.check_name(NameFormat(format)).or_throw(thread)?;
        return_text(thread, &ty.0.format_name(NameFormat(format)), result)
    },
    "RuntimeTypeHandle_IsVisible" => |thread: &mut Mutator, ty: TypeArgument| ty.0.is_visible().or_throw(thread),
    "RuntimeTypeHandle_GetFields" => fields,
    "RuntimeTypeHandle_GetInterfaces" => interfaces,
    "RuntimeTypeHandle_GetMethodAt" => method_at,
    "RuntimeTypeHandle_GetNumVirtualsAndStaticVirtuals" => |_: &Mutator, ty: TypeArgument| {
        ty.0.slot_count() + static_virtuals(ty.0).count() as u32
    },
    "RuntimeTypeHandle_VerifyInterfaceIsImplemented" => verify_interface,
    "RuntimeTypeHandle_GetInterfaceMethodImplementation" => interface_implementation,
    "RuntimeTypeHandle_GetDeclaringTypeHandle" => |thread: &mut Mutator, ty: Type| ty.enclosing_type().or_throw(thread),
    "RuntimeTypeHandle_GetDeclaringTypeHandleForGenericVariable" => declaring_type_of_parameter,
    "RuntimeTypeHandle_GetDeclaringMethodForGenericParameter" => declaring_method_of_parameter,
    "RuntimeTypeHandle_GetConstraints" => constraints,
    "RuntimeTypeHandle_GetInstantiation" => |thread: &mut Mutator, ty: TypeArgument, result: Handle, exact: bool| {
        return_instantiation(thread, ty.0.type_arguments(), result, exact)
    },
    "RuntimeTypeHandle_GetArgumentTypesFromFunctionPointer" => function_pointer_types,
    "ReflectionInvocation_GetGuid" => guid,
    "ReflectionInvocation_SizeOf" => |thread: &mut Mutator, TypeArgument(ty): TypeArgument| {
        if ty.is_void() || ty.contains_generic_parameters() { Ok(u32::MAX) } else { ty.size().or_throw(thread) }
    },
    "ReflectionInvocation_RunClassConstructor" => run_class_constructor,
    "QCall_GetGCHandleForTypeHandle" => new_gc_handle,
    "QCall_FreeGCHandleForTypeHandle" => free_gc_handle,
};

fn parameter_index(ty: Obj<'_>) -> Option<u32> {
    if let TypeKind::Parameter(parameter) = ty.represented_type().kind() { Some(parameter.index()) } else { None }
}

fn is_unmanaged_function_pointer(_: &Mutator, ty: Obj<'_>) -> bool {
    matches!(ty.represented_type().kind(), TypeKind::FunctionPointer(it) if it.convention == CallingConvention::Unmanaged)
}

fn next_method(_: &Mutator, place: Out<usize>) {
    // SAFETY: the variable holds what `GetFirstIntroducedMethod` or this function gave.
    let method = unsafe { Method::from_raw(place.get()) };
    place.set(method.next_in_owner().map_or(0, Method::raw));
}

/// Those with storage: instance fields, then static ones, then thread-static ones. False if there is no room.
fn fields(_: &Mutator, ty: Type, buffer: Out<usize>, count: Out<u32>) -> bool {
    let mut fields: Vec<_> = ty.fields().filter(|field| !field.is_literal()).collect();
    fields.sort_by_cached_key(|field| (field.is_static(), field.is_thread_static()));
    let fits = fields.len() <= count.get() as usize;
    if fits {
        // SAFETY: the count was the buffer's length.
        unsafe { buffer.fill(&fields.iter().copied().map(Field::raw).collect::<Vec<_>>()) };
    }
    count.set(fields.len() as u32);
    fits
}

fn interfaces(thread: &mut Mutator, ty: Type, result: Handle) -> Result<(), Thrown> {
    match ty.interfaces().or_throw(thread)? {
        [] => Ok(()),
        interfaces => return_types(thread, Known::Type, interfaces, result),
    }
}

fn static_virtuals(ty: Type) -> impl Iterator<Item = Method> {
    ty.methods().filter(|method| method.is_static() && method.is_virtual())
}

/// An interface's static virtual methods come after its slots.
fn method_at(thread: &mut Mutator, ty: Type, slot: u32) -> Result<Method, Thrown> {
    let Some(index) = slot.checked_sub(ty.slot_count()) else { return ty.resolve_virtual_slot(slot).or_throw(thread) };
    match static_virtuals(ty).nth(index as usize) {
        Some(method) => Ok(method),
        None => refuse(thread, "System.ArgumentException", "Arg_ArgumentOutOfRangeException"),
    }
}

fn verify_interface(
    thread: &mut Mutator,
    TypeArgument(ty): TypeArgument,
    interface: TypeArgument,
) -> Result<(), Thrown> {
    let problem = match interface.0 {
        interface if !interface.is_interface() => "Arg_MustBeInterface",
        _ if ty.is_interface() => "Argument_InterfaceMap",
        interface if !ty.can_cast_to(interface).or_throw(thread)? => "Arg_NotFoundIFace",
        _ => return Ok(()),
    };
    refuse(thread, "System.ArgumentException", problem)
}

fn interface_implementation(
    thread: &mut Mutator,
    ty: TypeArgument,
    _: TypeArgument,
    declared: Method,
) -> Result<Option<Method>, Thrown> {
    match ty.0.find_implementation(declared) {
        Err(error) if error.kind() == cilica_types::LoadErrorKind::AmbiguousImplementation => Ok(None),
        found => Ok(found.or_throw(thread)?.filter(|method| !(method.is_abstract() && method.owner().is_interface()))),
    }
}

fn parameter_owner(thread: &mut Mutator, ty: Type) -> Result<Option<Member>, Thrown> {
    let TypeKind::Parameter(parameter) = ty.kind() else { return Ok(None) };
    parameter.owner().map(Some).or_throw(thread)
}

fn declaring_type_of_parameter(thread: &mut Mutator, ty: Type) -> Result<Option<Type>, Thrown> {
    Ok(match parameter_owner(thread, ty)? {
        Some(Member::Type(owner)) => Some(owner),
        Some(Member::Method(method)) => Some(method.owner()),
        _ => None,
    })
}

fn declaring_method_of_parameter(thread: &mut Mutator, ty: TypeArgument, result: Handle) -> Result<(), Thrown> {
    match parameter_owner(thread, ty.0)? {
        Some(Member::Method(method)) => return_method(thread, method, result),
        _ => Ok(()),
    }
}

fn constraints(thread: &mut Mutator, ty: TypeArgument, result: Handle) -> Result<(), Thrown> {
    let TypeKind::Parameter(parameter) = ty.0.kind() else { return Ok(()) };
    let constraints = parameter.constraints().or_throw(thread)?;
    return_types(thread, Known::Type, &constraints, result)
}

/// Null if there are no arguments.
pub(super) fn return_instantiation(
    thread: &mut Mutator,
    arguments: &[Type],
    result: Handle,
    exact: bool,
) -> Result<(), Thrown> {
    if arguments.is_empty() {
        return Ok(());
    }
    return_types(thread, if exact { Known::RuntimeType } else { Known::Type }, arguments, result)
}

/// The return type comes first.
fn function_pointer_types(thread: &mut Mutator, ty: TypeArgument, result: Handle) -> Result<(), Thrown> {
    let TypeKind::FunctionPointer(signature) = ty.0.kind() else {
        return refuse(thread, "System.ArgumentException", "Arg_InvalidHandle");
    };
    return_types(thread, Known::Type, &[&[signature.ret], signature.params].concat(), result)
}

fn guid(thread: &mut Mutator, ty: Type, result: Out<[u8; 16]>) -> Result<(), Thrown> {
    let arguments = ty.module().attribute_arguments(ty.token(), "System.Runtime.InteropServices", "GuidAttribute");
    let mut bytes = match arguments.and_then(|mut blob| blob.serialized_string().ok()?) {
        Some(text) => match u128::from_str_radix(&text.replace('-', ""), 16) {
            Ok(number) => number.to_be_bytes(),
            Err(_) => return Err(thread.throw_default("System.Reflection.CustomAttributeFormatException")),
        },
        None => guid_from_name(ty.generic_definition().or_throw(thread)?),
    };
    [0..4, 4..6, 6..8].into_iter().for_each(|field| bytes[field].reverse());
    result.set(bytes);
    Ok(())
}

/// A version 3 UUID of the type's and its assembly's names, which for a class or struct is the stock
/// runtime's. That one derives an interface's from its methods' signatures as COM would spell them.
fn guid_from_name(ty: Type) -> [u8; 16] {
    const NAMESPACE: u128 = 0x69F9_CBC9_DA05_11D1_9408_0000_F808_3460;
    let assembly = ty.module().assembly_name();
    let names = ty.format_name(NameFormat::FULL) + &assembly.name.to_ascii_lowercase().replace(['.', ' '], "_");
    let [major, minor, build, revision] = assembly.version;
    let version = [major, major, build, revision].into_iter().chain((minor != 0).then_some(minor));
    let mut name = NAMESPACE.to_be_bytes().to_vec();
    name.extend(names.encode_utf16().flat_map(u16::to_le_bytes).chain(*b"TypeLib"));
    name.extend(version.flat_map(u16::to_le_bytes).chain(assembly.public_key.iter().copied()));
    name.resize(name.len().next_multiple_of(2), 0);
    let mut bytes = md5::compute(name).0;
    (bytes[6], bytes[8]) = (bytes[6] & 0x0F | 0x30, bytes[8] & 0x3F | 0x80);
    bytes
}

fn run_class_constructor(thread: &mut Mutator, TypeArgument(ty): TypeArgument) -> Result<(), Thrown> {
    if ty.contains_generic_parameters() { Ok(()) } else { thread.initialize_class(ty).map(drop) }
}

/// `kind` is a `GCHandleType`. The handle starts out empty.
fn new_gc_handle(thread: &Mutator, TypeArgument(ty): TypeArgument, kind: u32) -> usize {
    let kinds = [HandleKind::Weak, HandleKind::WeakTrackingResurrection, HandleKind::Strong, HandleKind::Pinned];
    // SAFETY: null is a valid target.
    let handle = unsafe { thread.runtime().heap.new_handle(kinds[kind as usize], 0) };
    thread.runtime().free_with(ty.lifetime(), handle);
    handle.address()
}

fn free_gc_handle(thread: &Mutator, TypeArgument(ty): TypeArgument, handle: usize) -> usize {
    // SAFETY: CoreLib frees a handle from `new_gc_handle`, once.
    unsafe {
        if let Some(handle) = cilica_gc::Handle::from_address(handle) {
            thread.runtime().take_back(ty.lifetime(), handle);
            thread.runtime().heap.free_handle(handle);
        }
    }
    0
}
