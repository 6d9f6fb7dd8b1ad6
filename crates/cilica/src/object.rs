//! Managed objects that Rust holds, and late-bound calls on them.

use std::fmt;

use cilica_gc::HandleKind;
use cilica_vm::{Handle, Mutator, Null, Obj, Thrown};

use crate::error::Failed;
use crate::{Error, Primitive, Result, Runtime, Type, Value};

/// `System.Reflection.BindingFlags`.
pub(crate) mod binding {
    pub const INSTANCE: u32 = 0x4;
    /// With those of the parents.
    pub const STATIC: u32 = 0x8 | 0x40;
    /// Public members, optional parameters, and exceptions as they were thrown.
    pub const ALWAYS: u32 = 0x10 | 0x4_0000 | 0x200_0000;
    pub const CALL: u32 = 0x100;
    pub const CONSTRUCT: u32 = 0x200;
    /// A field or a property.
    pub const GET: u32 = 0x400 | 0x1000;
    pub const SET: u32 = 0x800 | 0x2000;
}

/// A managed object, which stays alive as long as this does.
///
/// Members are found by name and by the types of the arguments, as `Type.InvokeMember` finds them. That takes about a
/// microsecond: [`Type::function`] is for calls that must be fast.
pub struct Object<'r> {
    pub(crate) runtime: &'r Runtime,
    handle: cilica_gc::Handle,
}

impl<'r> Object<'r> {
    pub(crate) fn new(runtime: &'r Runtime, object: Obj<'_>) -> Self {
        // SAFETY: an `Obj` is alive, and no collection runs while one exists.
        Self { runtime, handle: unsafe { runtime.inner.heap.new_handle(HandleKind::Strong, object.address()) } }
    }

    /// Fails for an object of another runtime.
    pub(crate) fn root(&self, thread: &Mutator) -> Result<Handle> {
        if !std::ptr::eq(self.runtime.inner, thread.runtime()) {
            return Err(Error::Mismatch("an object was passed to another runtime than its own".into()));
        }
        // SAFETY: a strong handle's target is alive, and this thread keeps collections away.
        Ok(unsafe { thread.root_address(self.handle.target()) })
    }

    /// Calls a public method.
    pub fn call(&self, name: &str, arguments: &[Value<'r>]) -> Result<Value<'r>> {
        self.invoke(name, binding::CALL, arguments)
    }

    /// Reads a public field or property.
    pub fn get(&self, name: &str) -> Result<Value<'r>> {
        self.invoke(name, binding::GET, &[])
    }

    /// Writes a public field or property.
    pub fn set(&self, name: &str, value: impl Into<Value<'r>>) -> Result<()> {
        self.invoke(name, binding::SET, &[value.into()]).map(drop)
    }

    fn invoke(&self, name: &str, flags: u32, arguments: &[Value<'r>]) -> Result<Value<'r>> {
        self.runtime.enter(|thread| {
            let target = self.root(thread)?;
            let ty = target.obj(thread).ty();
            invoke_member(self.runtime, thread, (ty, target), name, flags | binding::INSTANCE, arguments)
        })
    }

    /// Its exact type.
    pub fn get_type(&self) -> Result<Type<'r>> {
        self.runtime.enter(|thread| {
            let ty = self.root(thread)?.obj(thread).ty();
            Type::of(self.runtime, thread, ty)
        })
    }

    /// What `ToString` gives.
    pub fn to_text(&self) -> Result<String> {
        self.runtime.enter(|thread| {
            let method = self.runtime.inner.core_method("System.Object", "ToString", 0);
            let text = thread.call_virtual_for_object(method, self.root(thread)?)?;
            Ok(text.get(thread).map(Obj::text).unwrap_or_default())
        })
    }

    /// A copy of the elements of a `T[]`.
    pub fn to_vec<T: Primitive>(&self) -> Result<Vec<T>> {
        self.runtime.enter(|thread| {
            let (array, element) = (self.root(thread)?.obj(thread), thread.runtime().types.primitive(T::ELEMENT));
            if !array.ty().is_vector() || array.ty().element() != Some(element) {
                return Err(Error::Mismatch(format!("a {} is not a {element}[]", array.ty())).into());
            }
            Ok((0..array.length()).map(|index| T::load(array, index)).collect())
        })
    }

    /// The items of an array, or of any other `IEnumerable`.
    pub fn items(&self) -> Result<Vec<Value<'r>>> {
        self.runtime.enter(|thread| {
            let (runtime, sequence) = (thread.runtime(), self.root(thread)?);
            if !thread.is_instance(sequence, runtime.core_type("System.Collections.IEnumerable"))? {
                return Err(Error::Mismatch(format!("a {} has no items", sequence.obj(thread).ty())).into());
            }
            let method = |ty, name| runtime.core_method(ty, name, 0);
            let [next, current] =
                ["MoveNext", "get_Current"].map(|name| method("System.Collections.IEnumerator", name));
            let cursor =
                thread.call_virtual_for_object(method("System.Collections.IEnumerable", "GetEnumerator"), sequence)?;
            let step = |thread: &mut Mutator| {
                if !thread.call_virtual(next, cursor)?.bool() {
                    return Ok::<_, Thrown>(None);
                }
                let item = thread.call_virtual_for_object(current, cursor)?;
                Ok(Some(Value::of(self.runtime, item.get(thread))))
            };
            let items = std::iter::from_fn(|| thread.scope(step).transpose()).collect::<Result<_, _>>();
            let items = items.map_err(|thrown| Failed::from(thrown).into_error(thread));
            if thread.is_instance(cursor, runtime.core_type("System.IDisposable"))? {
                thread.call_virtual(method("System.IDisposable", "Dispose"), cursor)?;
            }
            Ok(items?)
        })
    }
}

/// `target` is null for a static member or a constructor.
pub(crate) fn invoke_member<'r>(
    runtime: &'r Runtime,
    thread: &mut Mutator,
    (ty, target): (cilica_types::Type, Handle),
    name: &str,
    flags: u32,
    arguments: &[Value<'r>],
) -> Result<Value<'r>, Failed> {
    let array = thread.new_array(runtime.inner.types.object(), arguments.len())?;
    for (index, argument) in arguments.iter().enumerate() {
        let argument = argument.to_object(thread)?;
        array.obj(thread).set_reference_element(index, argument);
    }
    let (ty, name, null) = (thread.type_object(ty)?, thread.new_string(name)?, Null.into());
    let flags = (flags | binding::ALWAYS).into();
    let arguments = [ty.into(), name.into(), flags, null, target.into(), array.into(), null, null, null];
    let result =
        thread.call_for_object(runtime.inner.core_method("System.RuntimeType", "InvokeMember", 8), &arguments)?;
    Ok(Value::of(runtime, result.get(thread)))
}

impl Clone for Object<'_> {
    fn clone(&self) -> Self {
        let copy = |thread: &mut Mutator| Self::new(self.runtime, self.root(thread).expect("its own").obj(thread));
        self.runtime.inner.enter_from_native(copy)
    }
}

impl Drop for Object<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's alone, and no collection runs while this thread is inside the runtime.
        self.runtime.inner.enter_from_native(|thread| unsafe { thread.runtime().heap.free_handle(self.handle) });
    }
}

/// Only names the type, so that no managed code runs.
impl fmt::Debug for Object<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.runtime.enter(|thread| Ok(self.root(thread)?.obj(thread).ty().to_string()));
        write!(out, "Object({})", name.unwrap_or_default())
    }
}
