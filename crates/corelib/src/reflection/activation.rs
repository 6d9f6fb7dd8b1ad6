//! Making objects and arrays of types that are known only at run time.

use cilica_abi::thread::Helper;
use cilica_metadata::flags::access;
use cilica_types::{Known, Type};
use cilica_vm::{Handle, Mutator, OrThrow, RuntimeCall, Thrown, runtime_calls};

use super::support::{Out, TypeArgument, TypeHandles, refuse};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "RuntimeTypeHandle::InternalAllocNoChecks_FastPath" => |thread: &mut Mutator, ty: Type| thread.allocate(ty, 0),
    "RuntimeTypeHandle_InternalAllocNoChecks" => allocate,
    "RuntimeTypeHandle_InternalAlloc" => |thread: &mut Mutator, ty: Type, result: Handle| {
        initialize_precise_classes(thread, ty)?;
        allocate(thread, ty, result)
    },
    "RuntimeTypeHandle_CreateInstanceForAnotherGenericParameter" => create_instantiation,
    "RuntimeTypeHandle_GetActivationInfo" => activation_info,
    "ReflectionSerialization_GetCreateUninitializedObjectInfo" => uninitialized_info,
    "ReflectionInvocation_GetBoxInfo" => box_info,
    "Array_CreateInstance" => create_array,
    "Array_GetElementConstructorEntrypoint" => |thread: &Mutator, array: TypeArgument| {
        array.0.element().and_then(Type::default_constructor).map_or(0, |constructor| thread.runtime().cell(constructor))
    },
};

fn allocate(thread: &mut Mutator, ty: Type, result: Handle) -> Result<(), Thrown> {
    result.set(thread.allocate(ty, 0)?);
    Ok(())
}

/// For an object that comes to be without any constructor having run.
fn initialize_precise_classes(thread: &mut Mutator, ty: Type) -> Result<(), Thrown> {
    let mut next = Some(ty);
    while let Some(class) = next {
        if !class.is_before_field_init() {
            thread.initialize_class(class)?;
        }
        next = class.parent().or_throw(thread)?;
    }
    Ok(())
}

fn create_instantiation(
    thread: &mut Mutator,
    ty: TypeArgument,
    arguments: TypeHandles,
    result: Handle,
) -> Result<(), Thrown> {
    let ty = ty.0.instantiate(&arguments.0).or_throw(thread)?;
    allocate(thread, ty, result)?;
    let constructor = ty.default_constructor().map(|constructor| thread.runtime().cell_taking_object(constructor));
    constructor.map_or(Ok(()), |cell| thread.call_cell(cell, &[result.into()]).map(drop))
}

/// The function that CoreLib calls to allocate a type, and its one argument.
struct Allocator(Out<usize>, Out<usize>);

impl cilica_vm::Argument for Allocator {
    fn read(arguments: &mut cilica_vm::Arguments<'_>, thread: &Mutator) -> Self {
        Self(Out::read(arguments, thread), Out::read(arguments, thread))
    }
}

impl Allocator {
    fn set(&self, thread: &mut Mutator, ty: Type) -> Result<(), Thrown> {
        thread.runtime().prepare_type(ty).or_throw(thread)?;
        let helper = if ty.has_finalizer() { Helper::NewFinalizable } else { Helper::NewObject };
        self.0.set(thread.context.helpers[helper as usize]);
        self.1.set(ty.handle());
        Ok(())
    }
}

/// Refuses what cannot be an object of a fixed size.
fn check_instantiable(thread: &mut Mutator, ty: Type, will_construct: bool) -> Result<(), Thrown> {
    const ARGUMENT: &str = "System.ArgumentException";
    const ACCESS: &str = "System.MemberAccessException";
    const MISSING: &str = "System.MissingMethodException";
    let is_unusual = ty.is_type_desc() || ty.is_array();
    let (exception, resource) = match () {
        () if ty.is_void() || ty.is_delegate() => (ARGUMENT, "NotSupported_Type"),
        () if will_construct && is_unusual => (MISSING, "Arg_NoDefCTorWithoutTypeName"),
        () if is_unusual => (ARGUMENT, "Argument_InvalidValue"),
        () if ty.is(Known::String) => {
            (if will_construct { MISSING } else { ARGUMENT }, "Argument_NoUninitializedStrings")
        }
        () if ty.is_interface() => (if will_construct { MISSING } else { ACCESS }, "Acc_CreateInterface"),
        () if ty.is_abstract() => (if will_construct { MISSING } else { ACCESS }, "Acc_CreateAbst"),
        () if ty.contains_generic_parameters() => (ACCESS, "Acc_CreateGeneric"),
        () if ty.is_byref_like() && !will_construct => ("System.NotSupportedException", "NotSupported_ByRefLike"),
        () => return Ok(()),
    };
    refuse(thread, exception, resource)
}

/// What is left null, CoreLib replaces by a function that does nothing.
fn activation_info(
    thread: &mut Mutator,
    ty: Handle,
    allocator: Allocator,
    object_constructor: Out<usize>,
    value_constructor: Out<usize>,
    is_public: Out<u32>,
) -> Result<(), Thrown> {
    let ty = ty.obj(thread).represented_type();
    check_instantiable(thread, ty, true)?;
    if !ty.is_nullable() {
        allocator.set(thread, ty)?;
    }
    let Some(constructor) = ty.default_constructor() else {
        if !ty.is_value_type() {
            return refuse(thread, "System.MissingMethodException", "Arg_NoDefCTorWithoutTypeName");
        }
        is_public.set(1);
        return Ok(());
    };
    object_constructor.set(thread.runtime().cell_taking_object(constructor));
    if ty.is_value_type() {
        value_constructor.set(thread.runtime().cell(constructor));
    }
    is_public.set((constructor.attributes() & access::MASK == access::PUBLIC).into());
    Ok(())
}

fn uninitialized_info(
    thread: &mut Mutator,
    TypeArgument(ty): TypeArgument,
    allocator: Allocator,
) -> Result<(), Thrown> {
    check_instantiable(thread, ty, false)?;
    let ty = ty.nullable_argument().unwrap_or(ty);
    initialize_precise_classes(thread, ty)?;
    allocator.set(thread, ty)
}

fn box_info(
    thread: &mut Mutator,
    TypeArgument(ty): TypeArgument,
    allocator: Allocator,
    value_offset: Out<u32>,
    value_size: Out<u32>,
) -> Result<(), Thrown> {
    check_instantiable(thread, ty, false)?;
    let boxed = ty.nullable_argument().unwrap_or(ty);
    let offset = if ty.is_nullable() { ty.get_field("value").and_then(|field| field.offset()) } else { Ok(0) };
    value_offset.set(offset.or_throw(thread)?);
    value_size.set(boxed.size().or_throw(thread)?);
    allocator.set(thread, boxed)
}

fn create_array(
    thread: &mut Mutator,
    TypeArgument(ty): TypeArgument,
    rank: u32,
    lengths: *const i32,
    lower_bounds: *const i32,
    is_array_type: bool,
    result: Handle,
) -> Result<(), Thrown> {
    let element = ty.element().filter(|_| is_array_type).unwrap_or(ty);
    let problem = match () {
        () if element.is_byref() || matches!(element.kind(), cilica_types::TypeKind::Parameter(_)) => {
            Some("NotSupported_Type")
        }
        () if element.contains_generic_parameters() => Some("NotSupported_OpenType"),
        () if element.is_byref_like() => Some("NotSupported_ByRefLikeArray"),
        () => element.is_void().then_some("NotSupported_VoidArray"),
    };
    if let Some(resource) = problem {
        return refuse(thread, "System.NotSupportedException", resource);
    }
    // SAFETY: CoreLib passes a length for each dimension, and a lower bound for each or none.
    let dimension =
        |index| unsafe { (if lower_bounds.is_null() { 0 } else { *lower_bounds.add(index) }, *lengths.add(index)) };
    let dimensions: Vec<_> = (0..rank as usize).map(dimension).collect();
    result.set(match dimensions[..] {
        [(0, length)] => thread.new_array(element, length as usize)?,
        _ => {
            let array = element.array(rank).or_throw(thread)?;
            thread.new_multi_array(array, &dimensions)?
        }
    });
    Ok(())
}
