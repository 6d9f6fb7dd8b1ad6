//! The first `MethodBase.Invoke` of a method; for later ones CoreLib emits a stub of its own.

use std::cell::Cell;

use cilica_gc::RootKind;
use cilica_types::{Known, Method, Type};
use cilica_vm::memory::read;
use cilica_vm::{Handle, Mutator, Null, OrThrow, RuntimeCall, Thrown, runtime_calls};

use super::support::{offset_in, refuse};
use super::values;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "RuntimeMethodHandle_InvokeMethod" => invoke_method,
};

/// Gives the present address of the argument with this index, or its value if it is a byref.
pub(super) type ArgumentPlaces<'a> = &'a dyn Fn(&Mutator, usize) -> usize;

/// Has the collector keep these managed pointers up to date during `work`.
pub(crate) fn with_byrefs<R>(thread: &mut Mutator, byrefs: &[Cell<usize>], work: impl FnOnce(&mut Mutator) -> R) -> R {
    let start = byrefs.as_ptr() as usize;
    // SAFETY: the words are null or managed pointers, and outlive the registration.
    unsafe { thread.register_roots(start, byrefs.len(), RootKind::Byref) };
    let result = work(thread);
    thread.unregister_roots(start);
    result
}

fn invoke_method(
    thread: &mut Mutator,
    target: Handle,
    byrefs: usize,
    signature: Handle,
    is_constructor: bool,
    result: Handle,
) -> Result<(), Thrown> {
    let signature = signature.obj(thread);
    // SAFETY: `Signature_Init` stored the handle.
    let method = unsafe { Method::from_raw(signature.get(offset_in(signature, "_pMethod"))) };
    // SAFETY: CoreLib passes a byref for each parameter, in memory that it has made a root.
    let arguments: ArgumentPlaces<'_> = &|_, index| unsafe { read(byrefs + index * size_of::<usize>()) };
    // SAFETY: CoreLib has checked the target and the arguments against the signature.
    result.set(unsafe {
        if is_constructor { construct(thread, method, arguments) } else { call(thread, method, target, arguments) }
    }?);
    Ok(())
}

/// `newobj`.
///
/// # Safety
/// The arguments must fit the constructor's parameters.
pub(super) unsafe fn construct(
    thread: &mut Mutator,
    constructor: Method,
    arguments: ArgumentPlaces<'_>,
) -> Result<Handle, Thrown> {
    let (ty, params) = (constructor.owner(), constructor.signature().or_throw(thread)?.params);
    // SAFETY: the caller's promise. Each way of constructing takes the constructor's own parameters.
    unsafe {
        if ty.is_array() {
            let numbers: Vec<i32> = (0..params.len()).map(|index| read(arguments(thread, index))).collect();
            return thread.construct_array(ty, &numbers);
        }
        if ty.is(Known::String) {
            let factory = ty.get_method_with("Ctor", params).or_throw(thread)?;
            return call(thread, factory, thread.root(Null), arguments);
        }
        let object = thread.allocate(ty, 0)?;
        call(thread, constructor, object, arguments)?;
        if ty.is_nullable() { values::load(thread, ty, &|thread| object.obj(thread).data()) } else { Ok(object) }
    }
}

/// `callvirt`, or `call` for a static method. The result is boxed.
///
/// # Safety
/// The target and the arguments must fit the method.
unsafe fn call(
    thread: &mut Mutator,
    method: Method,
    target: Handle,
    arguments: ArgumentPlaces<'_>,
) -> Result<Handle, Thrown> {
    let runtime = thread.runtime();
    let (owner, signature) = (method.owner(), method.signature().or_throw(thread)?);
    let thunk = runtime.invoke_thunk(method).or_throw(thread)?;
    let is_dispatched = signature.has_this && method.is_virtual() && !owner.is_value_type();
    let cell = if is_dispatched { thread.virtual_cell(target, method)? } else { runtime.cell(method) };
    let target = if signature.has_this && owner.is_nullable() { true_nullable(thread, owner, target)? } else { target };
    let ret = signature.ret;
    let returned = match ret.is_value_type() && !ret.is_void() {
        true => thread.allocate(ret, 0)?,
        false => thread.root(Null),
    };

    // The last word receives a pointer or byref that is returned.
    let receiver =
        signature.has_this.then(|| if owner.is_value_type() { target.obj(thread).data() } else { target.slot() });
    let places = (0..signature.params.len()).map(|index| arguments(thread, index));
    let byrefs: smallvec::SmallVec<[_; 8]> = receiver.into_iter().chain(places).chain([0]).map(Cell::new).collect();
    let (byref, pointer) = (&byrefs[byrefs.len() - 1], Cell::new(0usize));
    with_byrefs(thread, &byrefs, |thread| {
        let destination = match returned.get(thread) {
            Some(boxed) => boxed.data(),
            None if ret.is_byref() => byref.as_ptr() as usize,
            None if ret.is_pointer() => pointer.as_ptr() as usize,
            None => returned.slot(),
        };
        thread.call(thunk, &[cell.into(), (byrefs.as_ptr() as usize).into(), destination.into()])?;
        // SAFETY: each place is where the thunk has put the result, or what a returned byref points at.
        unsafe {
            match ret.element().filter(|_| ret.is_byref()) {
                Some(_) if byref.get() == 0 => {
                    refuse(thread, "System.NullReferenceException", "NullReference_InvokeNullRefReturned")
                }
                Some(referent) => values::load(thread, referent, &|_| byref.get()),
                None if ret.is_pointer() => values::load(thread, ret, &|_| pointer.as_ptr() as usize),
                None if ret.is_nullable() => values::load(thread, ret, &|thread| returned.obj(thread).data()),
                None => Ok(returned),
            }
        }
    })
}

/// A box that holds a whole `Nullable<T>`, which its methods need as their receiver.
fn true_nullable(thread: &mut Mutator, nullable: Type, value: Handle) -> Result<Handle, Thrown> {
    if value.get(thread).is_some_and(|object| object.ty() == nullable) {
        return Ok(value);
    }
    let boxed = thread.allocate(nullable, 0)?;
    // SAFETY: the box is of that type, and the value is null or a boxed `T`.
    unsafe { values::store(thread, nullable, &|thread| boxed.obj(thread).data(), value) }.map(|()| boxed)
}
