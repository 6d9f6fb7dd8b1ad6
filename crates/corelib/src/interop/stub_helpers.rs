//! The runtime's half of the helpers in `System.StubHelpers` that marshalling stubs call.

use std::sync::{Mutex, PoisonError};

use cilica_gc::HandleKind;
use cilica_jit_env::CustomMarshaler;
use cilica_types::{Method, Module, Token, Type};
use cilica_vm::memory::{read, write};
use cilica_vm::{Handle, KeptObject, Mutator, Obj, OrThrow, Runtime, RuntimeCall, Thrown, is_dead, runtime_calls};
use hashbrown::HashMap;

use crate::assemblies::objects::module_object;
use crate::reflection::support::Out;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "StubHelpers_CreateCustomMarshaler" => custom_marshaler,
    "StubHelpers::TryGetStringTrailByte" => find_trail_byte,
    "StubHelpers_SetStringTrailByte" => set_trail_byte,
    // Only `AsAny` leaves arrays to the runtime, and only those of primitives.
    "MngdNativeArrayMarshaler_ConvertSpaceToNative" => allocate_elements,
    "MngdNativeArrayMarshaler_ConvertContentsToNative" => elements_to_native,
    "MngdNativeArrayMarshaler_ConvertContentsToManaged" => elements_to_managed,
};

/// The instances, which live as long as the assembly that names them.
#[derive(Default)]
struct CustomMarshalers(Mutex<HashMap<(Module, CustomMarshaler), KeptObject>>);

pub(super) fn forget_dead(runtime: &Runtime) {
    runtime
        .extension::<CustomMarshalers>()
        .0
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .retain(|key, _| !is_dead(key.0.lifetime()));
}

fn custom_marshaler(
    thread: &mut Mutator,
    method: Method,
    parameter: u32,
    _: Type,
    result: Handle,
) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    let key = (method.module(), CustomMarshaler::of(method.module(), Token(parameter)).or_throw(thread)?);
    let instances = || runtime.extension::<CustomMarshalers>().0.lock().unwrap_or_else(PoisonError::into_inner);
    let known = instances().get(&key).copied();
    let instance = match known {
        Some(instance) => instance,
        None => {
            let made = new_custom_marshaler(thread, key.0, key.1)?;
            *instances().entry(key).or_insert_with(|| thread.keep_for(key.0.lifetime(), made))
        }
    };
    result.set(instance.root(thread));
    Ok(())
}

fn new_custom_marshaler(thread: &mut Mutator, module: Module, declared: CustomMarshaler) -> Result<Handle, Thrown> {
    const REFUSAL: &str = "System.ApplicationException";
    let runtime = thread.runtime();
    let (name, scope) =
        (thread.new_string(&String::from_utf8_lossy(declared.type_name))?, module_object(thread, module)?);
    let resolve = runtime.core_method("System.Reflection.TypeNameResolver", "GetTypeReferencedByCustomAttribute", 2);
    let ty = thread.call_for_object(resolve, &[name.into(), scope.into()])?.obj(thread).represented_type();
    if ty.contains_generic_parameters() {
        return Err(thread.throw_load_error(&cilica_types::LoadError::type_load(ty, ty.module(), "")));
    }
    let interface = runtime.core_type("System.Runtime.InteropServices.ICustomMarshaler");
    if !ty.can_cast_to(interface).or_throw(thread)? {
        return Err(thread
            .throw(REFUSAL, &format!("Custom marshaler '{ty}' does not implement the ICustomMarshaler interface.")));
    }
    if ty.is_value_type() {
        return Err(thread
            .throw("System.NotSupportedException", "Custom marshalers for value types are not currently supported."));
    }
    let is_factory = |method: &Method| {
        method.signature().is_ok_and(|it| !it.has_this && it.ret == interface && it.params == [runtime.types.string()])
    };
    let mut lineage = std::iter::successors(Some(ty), |ty| ty.parent().ok().flatten());
    let Some(factory) = lineage.find_map(|ty| ty.methods_named("GetInstance").find(is_factory)) else {
        let message = format!(
            "Custom marshaler '{ty}' does not implement a static GetInstance method that takes a single string \
             parameter and returns an ICustomMarshaler."
        );
        return Err(thread.throw(REFUSAL, &message));
    };
    let cookie = thread.new_string(&String::from_utf8_lossy(declared.cookie))?;
    let instance = thread.call_for_object(factory, &[cookie.into()])?;
    if instance.is_null() {
        let message =
            format!("A call to GetInstance() for custom marshaler '{ty}' returned null, which is not allowed.");
        return Err(thread.throw(REFUSAL, &message));
    }
    Ok(instance)
}

/// The last bytes of BSTRs of odd length, which go back out with the strings that were made of the rest.
#[derive(Default)]
struct TrailBytes(Mutex<Vec<(cilica_gc::Handle, u8)>>);

fn find_trail_byte(thread: &Mutator, text: Obj<'_>, byte: Out<u8>) -> bool {
    let bytes = thread.runtime().extension::<TrailBytes>().0.lock().unwrap_or_else(PoisonError::into_inner);
    bytes.iter().rfind(|entry| entry.0.target() == text.address()).map(|entry| byte.set(entry.1)).is_some()
}

fn set_trail_byte(thread: &Mutator, text: Handle, byte: u8) {
    let runtime = thread.runtime();
    let mut bytes = runtime.extension::<TrailBytes>().0.lock().unwrap_or_else(PoisonError::into_inner);
    for (dead, _) in bytes.extract_if(.., |entry| entry.0.target() == 0) {
        // SAFETY: only this list knew the handle.
        unsafe { runtime.heap.free_handle(dead) };
    }
    // SAFETY: the string is alive.
    bytes.push((unsafe { runtime.heap.new_handle(HandleKind::Weak, text.bits()) }, byte));
}

#[derive(Clone, Copy, PartialEq)]
enum Elements {
    Copied,
    Utf8,
    /// Four bytes each.
    Booleans,
}

/// `state` is the address of a `MarshalerState`.
fn elements_of(thread: &Mutator, state: usize) -> Result<Elements, cilica_types::LoadError> {
    let owner = thread.runtime().core_type("System.StubHelpers.MngdNativeArrayMarshaler");
    let offset = owner.find_nested_type("MarshalerState")?.unwrap_or(owner).get_field("m_vt")?.offset()?;
    // SAFETY: CoreLib passes a state that it has filled in.
    Ok(match unsafe { read::<u16>(state + offset as usize) } {
        253 => Elements::Utf8,
        254 => Elements::Booleans,
        _ => Elements::Copied,
    })
}

fn allocate_elements(thread: &mut Mutator, state: usize, array: Handle, home: Out<usize>) -> Result<(), Thrown> {
    let size = match elements_of(thread, state).or_throw(thread)? {
        Elements::Copied => array.obj(thread).component_size(),
        Elements::Utf8 => 3,
        Elements::Booleans => 4,
    };
    // SAFETY: no preconditions.
    home.set(unsafe { libc::calloc(array.obj(thread).length().max(1), size) } as usize);
    if home.get() == 0 { Err(thread.throw_out_of_memory()) } else { Ok(()) }
}

fn elements_to_native(thread: &mut Mutator, state: usize, array: Handle, home: Out<usize>) -> Result<(), Thrown> {
    let elements = elements_of(thread, state).or_throw(thread)?;
    let array = array.obj(thread);
    let indices = 0..array.length();
    let bytes: Vec<u8> = match elements {
        Elements::Copied => {
            // SAFETY: those are the array's bytes.
            (0..array.length() * array.component_size()).map(|at| unsafe { read(array.elements() + at) }).collect()
        }
        Elements::Utf8 => {
            String::from_utf16_lossy(&indices.map(|index| array.element(index)).collect::<Vec<_>>()).into_bytes()
        }
        Elements::Booleans => {
            indices.flat_map(|index| u32::from(array.element::<u8>(index) != 0).to_le_bytes()).collect()
        }
    };
    // SAFETY: `allocate_elements` made room for the most that these can be.
    unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), home.get() as *mut u8, bytes.len()) };
    Ok(())
}

fn elements_to_managed(thread: &mut Mutator, state: usize, array: Handle, home: Out<usize>) -> Result<(), Thrown> {
    let elements = elements_of(thread, state).or_throw(thread)?;
    let array = array.obj(thread);
    // SAFETY: each arm reads no more than `allocate_elements` made room for.
    let native = |size: usize| unsafe { std::slice::from_raw_parts(home.get() as *const u8, array.length() * size) };
    match elements {
        Elements::Copied => {
            // SAFETY: those are the array's bytes, and it holds no references.
            (array.elements()..).zip(native(array.component_size())).for_each(|(at, &byte)| unsafe { write(at, byte) });
        }
        Elements::Utf8 => {
            String::from_utf8_lossy(native(1))
                .encode_utf16()
                .enumerate()
                .for_each(|(index, unit)| array.set_element(index, unit));
        }
        Elements::Booleans => {
            native(4)
                .chunks(4)
                .enumerate()
                .for_each(|(index, value)| array.set_element(index, u8::from(value != [0; 4])));
        }
    }
    Ok(())
}
