//! What the reflection and assembly calls share: parameter forms, and CoreLib's objects for handles.

use std::ffi::{CStr, c_char};

use cilica_types::{Field, Known, Method, Module, Type};
use cilica_vm::{Argument, Arguments, Handle, Mutator, Obj, OrThrow, Thrown};

/// A `QCallTypeHandle` that is not null.
#[derive(Clone, Copy)]
pub(crate) struct TypeArgument(pub Type);

impl Argument for TypeArgument {
    fn read(arguments: &mut Arguments<'_>, thread: &Mutator) -> Self {
        arguments.word();
        Self(Argument::read(arguments, thread))
    }
}

/// `QCallModule` or `QCallAssembly`, which have one form and one native record.
#[derive(Clone, Copy)]
pub(crate) struct ModuleArgument(pub Module);

impl Argument for ModuleArgument {
    fn read(arguments: &mut Arguments<'_>, thread: &Mutator) -> Self {
        arguments.word();
        Self(Scope::read(arguments, thread).0)
    }
}

/// The bare handle of a module.
#[derive(Clone, Copy)]
pub(crate) struct Scope(pub Module);

impl Argument for Scope {
    fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
        // SAFETY: CoreLib has no module handles but those that it was given.
        Self(unsafe { Module::from_raw(arguments.word()) })
    }
}

/// A pointer or byref to one of the caller's variables, which holds no reference. A call that may collect
/// is only ever given a pinned one.
#[derive(Clone, Copy)]
pub(crate) struct Out<T>(*mut T);

impl<T> Argument for Out<T> {
    fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
        Self(arguments.word() as *mut T)
    }
}

impl<T: Copy> Out<T> {
    pub fn get(self) -> T {
        // SAFETY: the variable outlives the call.
        unsafe { self.0.read_unaligned() }
    }

    /// For a variable that CoreLib may leave out.
    pub fn optional(self) -> Option<T> {
        (!self.0.is_null()).then(|| self.get())
    }

    pub fn set(self, value: T) {
        // SAFETY: the variable outlives the call.
        unsafe { self.0.write_unaligned(value) }
    }

    /// # Safety
    /// The caller's buffer must have room for all the values.
    pub unsafe fn fill(self, values: &[T]) {
        // SAFETY: the caller's promise.
        values.iter().enumerate().for_each(|(index, &value)| unsafe { self.0.add(index).write_unaligned(value) });
    }
}

/// A pointer and an `int` count, of memory that stays in place during the call.
#[derive(Clone, Copy)]
pub(crate) struct Counted<T>(*const T, usize);

impl<T> Argument for Counted<T> {
    fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
        Self(arguments.word() as *const T, arguments.word() as u32 as usize)
    }
}

impl<T> Counted<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn as_slice(&self) -> &[T] {
        // SAFETY: CoreLib passes null or that many elements.
        if self.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(self.0, self.1) } }
    }
}

/// An array of type handles and its length.
pub(crate) struct TypeHandles(pub Vec<Type>);

impl Argument for TypeHandles {
    fn read(arguments: &mut Arguments<'_>, thread: &Mutator) -> Self {
        let handles = Counted::<usize>::read(arguments, thread);
        // SAFETY: CoreLib has no type handles but those that it was given.
        Self(handles.as_slice().iter().map(|&handle| unsafe { Type::from_handle(handle) }).collect())
    }
}

/// A NUL-terminated UTF-8 string that stays in place during the call.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Utf8Text(*const c_char);

impl Argument for Utf8Text {
    fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
        Self(arguments.word() as *const c_char)
    }
}

impl Utf8Text {
    pub fn text(self) -> String {
        // SAFETY: CoreLib passes a terminated string.
        unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned()
    }
}

/// The address of a name from metadata, which a NUL follows.
pub(crate) fn name_address(name: &'static str) -> *const u8 {
    if name.is_empty() { c"".as_ptr().cast() } else { name.as_ptr() }
}

/// Where a field of a CoreLib object is, its parents' fields included.
pub(crate) fn offset_in(object: Obj<'_>, name: &'static str) -> usize {
    const ENTRIES: usize = 16;
    thread_local! {
        /// Offsets by the addresses of a type that is not collectible and of a name, and by the type system.
        static RECENT: [std::cell::Cell<([usize; 4], usize)>; ENTRIES] = const { [const { std::cell::Cell::new(([0; 4], 0)) }; ENTRIES] };
    }
    let key = [object.ty().handle(), name.as_ptr() as usize, name.len(), object.ty().system().number()];
    RECENT.with(|recent| {
        let entry = &recent[((key[0] >> 6) ^ key[1]) % ENTRIES];
        if entry.get().0 == key {
            return entry.get().1;
        }
        let offset = object.ty().get_field(name).and_then(Field::object_offset);
        let offset = offset.unwrap_or_else(|error| panic!("{error} It is part of CoreLib's contract with the runtime."))
            as usize;
        if !object.ty().lifetime().is_collectible() {
            entry.set((key, offset));
        }
        offset
    })
}

/// Fields that are read too often to be found by name. They are checked when their objects are made.
pub(crate) mod offsets {
    pub const MODULE_ASSEMBLY: usize = 16;
    pub const MODULE_HANDLE: usize = 24;
    pub const ASSEMBLY_HANDLE: usize = 32;
}

/// Of a `RuntimeModule`.
pub(crate) fn module_of(object: Obj<'_>) -> Module {
    // SAFETY: only the runtime sets that field.
    unsafe { Module::from_raw(object.get(offsets::MODULE_HANDLE)) }
}

/// Of a `RuntimeAssembly`.
pub(crate) fn assembly_of(object: Obj<'_>) -> Module {
    // SAFETY: only the runtime sets that field.
    unsafe { Module::from_raw(object.get(offsets::ASSEMBLY_HANDLE)) }
}

/// Of an `IRuntimeMethodInfo`.
pub(crate) fn method_of(info: Obj<'_>) -> Method {
    let name = if info.ty().name() == "RuntimeMethodInfoStub" { "m_value" } else { "m_handle" };
    // SAFETY: that field holds a handle that the runtime gave out.
    unsafe { Method::from_raw(info.get(offset_in(info, name))) }
}

/// Of an `IRuntimeFieldInfo`.
pub(crate) fn field_of(info: Obj<'_>) -> Field {
    // SAFETY: that field holds a handle that the runtime gave out.
    unsafe { Field::from_raw(info.get(offset_in(info, "m_fieldHandle"))) }
}

pub(crate) fn return_type(thread: &mut Mutator, ty: Type, result: Handle) -> Result<(), Thrown> {
    result.set(thread.type_object(ty)?);
    Ok(())
}

/// As a `RuntimeType[]` or a `Type[]`.
pub(crate) fn return_types(thread: &mut Mutator, element: Known, types: &[Type], result: Handle) -> Result<(), Thrown> {
    let element = thread.runtime().types.known(element).or_throw(thread)?;
    result.set(array_from(thread, element, types, |thread, &ty| thread.type_object(ty).map(|it| thread.root(it)))?);
    Ok(())
}

/// An array of references, one made from each item.
pub(crate) fn array_from<T>(
    thread: &mut Mutator,
    element: Type,
    items: &[T],
    mut make: impl FnMut(&mut Mutator, &T) -> Result<Handle, Thrown>,
) -> Result<Handle, Thrown> {
    let array = thread.new_array(element, items.len())?;
    for (index, item) in items.iter().enumerate() {
        thread.scope(|thread| {
            let object = make(thread, item)?;
            array.obj(thread).set_reference_element(index, object);
            Ok(())
        })?;
    }
    Ok(array)
}

pub(crate) fn return_text(thread: &mut Mutator, text: &str, result: Handle) -> Result<(), Thrown> {
    result.set(thread.new_string(text)?);
    Ok(())
}

/// As an `IRuntimeMethodInfo`.
pub(crate) fn return_method(thread: &mut Mutator, method: Method, result: Handle) -> Result<(), Thrown> {
    let wrap = thread.runtime().core_method("System.RuntimeMethodInfoStub", "FromPtr", 1);
    result.set(thread.call_for_object(wrap, &[method.raw().into()])?);
    Ok(())
}

/// One of CoreLib's resource strings.
pub(crate) fn resource_text(thread: &mut Mutator, resource: &str) -> Result<String, Thrown> {
    let key = thread.new_string(resource)?;
    let message =
        thread.call_for_object(thread.runtime().core_method("System.SR", "GetResourceString", 1), &[key.into()])?;
    Ok(message.get(thread).map_or_else(|| resource.to_owned(), Obj::text))
}

/// Throws a CoreLib exception whose message is one of CoreLib's resource strings.
pub(crate) fn refuse<T>(thread: &mut Mutator, exception: &str, resource: &str) -> Result<T, Thrown> {
    let message = resource_text(thread, resource)?;
    Err(if exception.starts_with("System.Argument") {
        thread.throw_argument(exception, None, &message)
    } else {
        thread.throw(exception, &message)
    })
}

/// The method that a `StackCrawlMark` asks for. Its value counts callers from the method that declared it,
/// which is marked so that it is never inlined.
pub(crate) fn marked_method(thread: &Mutator, mark: Out<i32>) -> Option<Method> {
    let is_invoker = |method: Method| {
        method.module().is_corelib()
            && matches!(
                method.owner().name(),
                "RuntimeMethodHandle"
                    | "MethodBaseInvoker"
                    | "MethodInvoker"
                    | "ConstructorInvoker"
                    | "RuntimeMethodInfo"
                    | "RuntimeConstructorInfo"
                    | "MethodBase"
            )
            && !method.requires_security_object()
    };
    let is_stub = |method: Method| {
        method.is_synthetic()
            && (cilica_jit_env::LateBody::of(method).is_none() || method.name().starts_with("InvokeStub_"))
    };
    let methods = thread.activations().map(|activation| activation.method);
    let callers = methods.skip_while(|method| !method.requires_security_object());
    callers.filter(|&method| !is_invoker(method) && !is_stub(method)).nth(mark.optional()? as usize)
}
