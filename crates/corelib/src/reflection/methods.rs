//! `RuntimeMethodHandle`: questions about a method, and instantiating it.

use cilica_jit_env::LateBody;
use cilica_types::{Accessor, Method, NameFormat, Type};
use cilica_vm::{Handle, Mutator, Obj, OrThrow, RuntimeCall, Thrown, runtime_calls};

use super::support::{
    ModuleArgument, Out, TypeArgument, TypeHandles, marked_method, method_of, name_address, refuse, return_method,
    return_text,
};
use super::types::return_instantiation;
use crate::arguments::QCallType;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "RuntimeMethodHandle::GetAttributes" => |_: &Mutator, method: Method| method.attributes(),
    "RuntimeMethodHandle::GetImplAttributes" => |_: &Mutator, info: Obj<'_>| method_of(info).impl_attributes(),
    "RuntimeMethodHandle::GetMethodDef" => |_: &Mutator, method: Method| method.token().0,
    "RuntimeMethodHandle::GetMethodTable" => declaring_type,
    "RuntimeMethodHandle::GetUtf8NameInternal" => |_: &Mutator, method: Method| name_address(method.name()),
    "RuntimeMethodHandle::GetGenericParameterCount" => |_: &Mutator, method: Method| method.generic_count(),
    "RuntimeMethodHandle::HasMethodInstantiation" => |_: &Mutator, method: Method| method.generic_count() != 0,
    "RuntimeMethodHandle::IsGenericMethodDefinition" => |_: &Mutator, method: Method| method.is_generic_definition(),
    "RuntimeMethodHandle::IsTypicalMethodDefinition" => is_typical,
    "RuntimeMethodHandle::IsDynamicMethod" => |_: &Mutator, method: Method| LateBody::of(method).is_some(),
    "RuntimeMethodHandle::IsConstructor" => |_: &Mutator, method: Method| {
        method.is_constructor() || method.is_class_constructor()
    },
    "RuntimeMethodHandle::GetSlot" => |thread: &mut Mutator, method: Method| {
        // CoreLib takes any number beyond the type's slots to mean that the method has none.
        method.vtable_slot().map(|slot| slot.unwrap_or(i32::MAX as u32)).or_throw(thread)
    },
    "RuntimeMethodHandle::GetMethodFromCanonical" => in_type,
    "RuntimeMethodHandle::GetStubIfNeededInternal" => in_type,
    "RuntimeMethodHandle_GetStubIfNeededSlow" => instantiate,
    "RuntimeMethodHandle_GetMethodInstantiation" => |thread: &mut Mutator, method: Method, result: Handle, exact: bool| {
        return_instantiation(thread, method.type_arguments(), result, exact)
    },
    "RuntimeMethodHandle_ConstructInstantiation" => |thread: &mut Mutator, method: Method, format: u32, result: Handle| {
        return_text(thread, &method.format_instantiation(NameFormat(format)), result)
    },
    "RuntimeMethodHandle_GetTypicalMethodDefinition" => |thread: &mut Mutator, method: Method, result: Handle| {
        let typical = method.typical_definition().or_throw(thread)?;
        return_method(thread, typical, result)
    },
    "RuntimeMethodHandle_StripMethodInstantiation" => |thread: &mut Mutator, method: Method, result: Handle| {
        return_method(thread, method.generic_definition(), result)
    },
    "RuntimeMethodHandle_GetFunctionPointer" => function_pointer,
    "RuntimeMethodHandle_IsCAVisibleFromDecoratedType" => is_attribute_visible,
    "MethodBase_GetCurrentMethod" => |thread: &mut Mutator, mark: Out<i32>| {
        marked_method(thread, mark).map(Method::typical_definition).transpose().or_throw(thread)
    },
    "ReflectionInvocation_CompileMethod" => |thread: &mut Mutator, method: Method| thread.prepare_method(method),
    "ReflectionInvocation_PrepareMethod" => prepare,
    // A delegate's target is compiled when it is first called, as on the stock runtime.
    "ReflectionInvocation_PrepareDelegate" => |_: &Mutator| (),
};

/// CoreLib reads the table that it is given.
fn declaring_type(thread: &mut Mutator, method: Method) -> Result<Type, Thrown> {
    method.owner().complete().map(|_| method.owner()).or_throw(thread)
}

fn is_typical(_: &Mutator, info: Obj<'_>) -> bool {
    let (method, owner) = (method_of(info), method_of(info).owner());
    method == method.generic_definition() && (owner.type_arguments().is_empty() || owner.is_generic_definition())
}

fn in_type(_: &Mutator, method: Method, owner: Obj<'_>) -> Method {
    method.on_type(owner.represented_type()).unwrap_or(method)
}

fn instantiate(thread: &mut Mutator, method: Method, owner: TypeArgument, arguments: Handle) -> Result<Method, Thrown> {
    let method = method.on_type(owner.0).unwrap_or(method);
    let Some(array) = arguments.get(thread).filter(|array| array.length() != 0) else { return Ok(method) };
    let arguments: Vec<_> =
        (0..array.length()).filter_map(|index| array.reference_element(index)).map(Obj::represented_type).collect();
    let instance = method.instantiate(&arguments).or_throw(thread)?;
    let Some((argument, parameter)) = instance.constraint_violation().or_throw(thread)? else { return Ok(instance) };
    let message = format!(
        "Method {}.{}: type argument '{argument}' violates the constraint of type parameter '{}'.",
        method.owner(),
        method.name(),
        parameter.name()
    );
    Err(thread.throw("System.Security.VerificationException", &message))
}

fn function_pointer(thread: &mut Mutator, method: Method) -> Result<usize, Thrown> {
    if method.contains_generic_parameters() {
        let message = "Could not execute the method because either the method itself or the containing type is not \
                       fully instantiated.";
        return Err(thread.throw("System.InvalidOperationException", message));
    }
    if method.has_attribute("System.Runtime.InteropServices", "UnmanagedCallersOnlyAttribute") {
        return thread.native_entry(method);
    }
    Ok(thread.runtime().cell(method))
}

fn is_attribute_visible(
    thread: &mut Mutator,
    TypeArgument(attribute): TypeArgument,
    constructor: Option<Method>,
    QCallType(decorated): QCallType,
    ModuleArgument(module): ModuleArgument,
) -> Result<bool, Thrown> {
    let accessor = Accessor { module, ty: decorated.filter(|ty| !ty.is_type_desc()) };
    match constructor.or_else(|| attribute.default_constructor()) {
        Some(constructor) => accessor.can_access_method(constructor),
        None => accessor.can_access_type(attribute),
    }
    .or_throw(thread)
}

/// `arguments` are the owner's, then the method's own.
fn prepare(thread: &mut Mutator, mut method: Method, TypeHandles(arguments): TypeHandles) -> Result<(), Thrown> {
    if method.is_abstract() {
        return refuse(thread, "System.ArgumentException", "Argument_CannotPrepareAbstract");
    }
    let count = method.owner().type_arguments().len();
    let is_right_count = arguments.len() == count + method.generic_count() as usize;
    if is_right_count && !arguments.is_empty() {
        let owner = method.owner().instantiate(&arguments[..count]).or_throw(thread)?;
        method = method.on_type(owner).unwrap_or(method).instantiate(&arguments[count..]).or_throw(thread)?;
    }
    if method.contains_generic_parameters() || !(is_right_count || arguments.is_empty()) {
        return refuse(thread, "System.ArgumentException", "Argument_InvalidGenericInstantiation");
    }
    if method.has_body() { thread.prepare_method(method) } else { Ok(()) }
}
