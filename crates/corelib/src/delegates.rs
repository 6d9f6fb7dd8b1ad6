//! Binding delegates. A closed delegate holds its target and its method's cell. An open one is its
//! own target, and calls a thunk that drops it and goes on to the method's cell.

use std::ffi::{CStr, c_char};

use cilica_abi::object::{DELEGATE_CELL, DELEGATE_OPEN_CELL, DELEGATE_TARGET};
use cilica_jit_env::invoke_method;
use cilica_types::{Method, Type};
use cilica_vm::{CellKind, Handle, Mutator, Obj, OrThrow, Rooted, RuntimeCall, Thrown, runtime_calls};

use crate::arguments::QCallType;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "Helper::ConstructDelegate" => |thread: &mut Mutator, Rooted(delegate), Rooted(target), cell: usize| {
        construct(thread, delegate, target, cell)
    },
    "Delegate_Construct" => construct,
    "Delegate_BindToMethodInfo" => bind_to_method,
    "Delegate_BindToMethodName" => bind_to_name,
    "Delegate_FindMethodHandle" => find_method,
    "Delegate_InternalEqualMethodHandles" => |thread: &Mutator, left: Handle, right: Handle| {
        method_of(thread, left.obj(thread)) == method_of(thread, right.obj(thread))
    },
    "Delegate::GetInvokeMethod" => |thread: &mut Mutator, ty: Type| invoke_method(ty).or_throw(thread),
    "Delegate::GetMulticastInvoke" => multicast_cell,
    "Delegate_GetMulticastInvokeSlow" => multicast_cell,
};

/// `DelegateBindingFlags`.
mod flags {
    pub const STATIC_ONLY: u32 = 0x01;
    pub const INSTANCE_ONLY: u32 = 0x02;
    pub const OPEN_ONLY: u32 = 0x04;
    pub const CLOSED_ONLY: u32 = 0x08;
    pub const NEVER_CLOSE_OVER_NULL: u32 = 0x10;
    pub const IGNORE_CASE: u32 = 0x20;
    pub const RELAXED_SIGNATURE: u32 = 0x40;
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Open,
    Closed,
}

fn argument_count(method: Method) -> u32 {
    method.param_count() + u32::from(!method.is_static())
}

pub(crate) fn set_closed(thread: &Mutator, delegate: Handle, target: Handle, cell: usize) {
    let delegate = delegate.obj(thread);
    delegate.set_reference(DELEGATE_TARGET as usize, target);
    delegate.set(DELEGATE_CELL as usize, cell);
}

/// Makes a delegate keep its method loaded. CoreLib replaces the keeper by the `MethodInfo`, which does too.
fn hold_method(thread: &Mutator, delegate: Handle, method: Method) {
    if let Some(keeper) = thread.keeper(method.lifetime()) {
        delegate
            .obj(thread)
            .set_reference(thread.runtime().core_field_offset("System.Delegate", "_methodBase"), keeper);
    }
}

fn set_open(thread: &mut Mutator, delegate: Handle, method: Method) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    let thunk = runtime.environment.open_delegate_thunk(delegate.obj(thread).ty()).or_throw(thread)?;
    let dispatches = method.is_virtual() && !method.is_static() && !method.owner().is_value_type();
    let cell = if dispatches { runtime.dispatch_cell(method) } else { runtime.cell(method) };
    set_closed(thread, delegate, delegate, runtime.cell(thunk));
    delegate.obj(thread).set(DELEGATE_OPEN_CELL as usize, cell);
    Ok(())
}

fn construct(thread: &mut Mutator, delegate: Handle, target: Handle, cell: usize) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    if cell == 0 {
        return Err(thread.throw_argument("System.ArgumentNullException", Some("method"), "Value cannot be null."));
    }
    // SAFETY: a managed function pointer is the address of a cell.
    let Some((method, kind)) = (unsafe { runtime.cell_method(cell) }) else {
        set_closed(thread, delegate, target, cell);
        return Ok(());
    };
    hold_method(thread, delegate, method);
    let invoke = invoke_method(delegate.obj(thread).ty()).or_throw(thread)?;
    if argument_count(method) == invoke.param_count() {
        return set_open(thread, delegate, method);
    }
    if target.is_null() && !method.is_static() {
        thread.call(runtime.core_method("System.MulticastDelegate", "ThrowNullThisInDelegateToInstance", 0), &[])?;
    }
    set_closed(thread, delegate, target, if kind == CellKind::Own { runtime.cell_taking_object(method) } else { cell });
    Ok(())
}

/// Whether a value of one type can be passed as the other without a change of representation.
fn is_passable(from: Type, to: Type, relaxed: bool) -> cilica_types::Result<bool> {
    if from == to || ((from.is_enum() || to.is_enum()) && from.underlying_type() == to.underlying_type()) {
        return Ok(true);
    }
    Ok(relaxed && from.is_reference_type() && to.is_reference_type() && from.can_cast_to(to)?)
}

/// How a delegate of this type can call the method (II.14.6), if at all. `target` is its target's type.
fn compatible_form(
    delegate: Type,
    target: Option<Type>,
    method: Method,
    options: u32,
) -> cilica_types::Result<Option<Form>> {
    let invoke = invoke_method(delegate)?.signature()?;
    let form = match (argument_count(method) as usize).checked_sub(invoke.params.len()) {
        Some(0) if target.is_none() => Form::Open,
        Some(1) => Form::Closed,
        _ => return Ok(None),
    };
    let forbidding = if method.is_static() { flags::INSTANCE_ONLY } else { flags::STATIC_ONLY }
        | match (form, target) {
            (Form::Open, _) => flags::CLOSED_ONLY,
            (Form::Closed, None) => flags::OPEN_ONLY | flags::NEVER_CLOSE_OVER_NULL,
            (Form::Closed, Some(_)) => flags::OPEN_ONLY,
        };
    if options & forbidding != 0 || method.contains_generic_parameters() {
        return Ok(None);
    }

    let signature = method.signature()?;
    let receiver = match form {
        _ if method.is_static() => None,
        Form::Open => Some(method.receiver_type()?),
        Form::Closed => Some(method.owner()),
    };
    let mut params = receiver.into_iter().chain(signature.params.iter().copied());
    if let Some(first) = (form == Form::Closed).then(|| params.next()).flatten() {
        let takes_object = first.is_reference_type() || !method.is_static();
        if !takes_object || !target.map_or(Ok(true), |target| target.can_cast_to(first))? {
            return Ok(None);
        }
    }
    let relaxed = options & flags::RELAXED_SIGNATURE != 0;
    for (from, to) in invoke.params.iter().copied().zip(params).chain([(signature.ret, invoke.ret)]) {
        if !is_passable(from, to, relaxed)? {
            return Ok(None);
        }
    }
    Ok(Some(form))
}

fn bind(thread: &mut Mutator, delegate: Handle, target: Handle, method: Method, options: u32) -> Result<bool, Thrown> {
    let target_type = target.get(thread).map(Obj::ty);
    match compatible_form(delegate.obj(thread).ty(), target_type, method, options).or_throw(thread)? {
        None => return Ok(false),
        Some(Form::Open) => set_open(thread, delegate, method)?,
        Some(Form::Closed) => {
            let cell = if method.is_virtual() && !method.is_static() && !target.is_null() {
                thread.virtual_cell(target, method)?
            } else {
                thread.runtime().cell_taking_object(method)
            };
            set_closed(thread, delegate, target, cell);
        }
    }
    hold_method(thread, delegate, method);
    Ok(true)
}

fn bind_to_method(
    thread: &mut Mutator,
    delegate: Handle,
    target: Handle,
    method: Method,
    QCallType(owner): QCallType,
    options: u32,
) -> Result<bool, Thrown> {
    bind(thread, delegate, target, owner.and_then(|owner| method.on_type(owner)).unwrap_or(method), options)
}

fn bind_to_name(
    thread: &mut Mutator,
    delegate: Handle,
    target: Handle,
    QCallType(mut next): QCallType,
    name: *const c_char,
    options: u32,
) -> Result<bool, Thrown> {
    // SAFETY: CoreLib passes terminated UTF-8 that outlives the call.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let is_named = |method: &Method| match options & flags::IGNORE_CASE {
        0 => method.name() == name,
        _ => method.name().to_lowercase() == name.to_lowercase(),
    };
    while let Some(ty) = next {
        for method in ty.methods().filter(is_named) {
            if bind(thread, delegate, target, method, options)? {
                return Ok(true);
            }
        }
        next = ty.parent().or_throw(thread)?;
    }
    Ok(false)
}

/// None for a multicast delegate, and for one that calls the runtime.
fn method_of(thread: &Mutator, delegate: Obj<'_>) -> Option<Method> {
    // SAFETY: both words are cells, except the second of a multicast delegate.
    let in_cell = |offset: u32| unsafe { thread.runtime().cell_method(delegate.get(offset as usize)) }.map(|it| it.0);
    let called = in_cell(DELEGATE_CELL)?;
    match delegate.get::<usize>(DELEGATE_OPEN_CELL as usize) {
        0 => Some(called),
        _ if crate::interop::function_pointers::wrapped_function(delegate).is_some() => None,
        word if invoke_method(delegate.ty()).is_ok_and(|invoke| invoke.raw() == word) => None,
        _ => in_cell(DELEGATE_OPEN_CELL),
    }
}

fn find_method(thread: &mut Mutator, delegate: Handle, result: Handle) -> Result<(), Thrown> {
    let (known, ty) = (method_of(thread, delegate.obj(thread)), delegate.obj(thread).ty());
    let method = known.map_or_else(|| invoke_method(ty), Ok).or_throw(thread)?;
    result.set(crate::dynamic_methods::method_info_stub(thread, method)?);
    Ok(())
}

fn multicast_cell(thread: &mut Mutator, ty: Type) -> Result<usize, Thrown> {
    let runtime = thread.runtime();
    Ok(runtime.cell(runtime.environment.multicast_thunk(ty).or_throw(thread)?))
}
