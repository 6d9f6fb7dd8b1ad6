//! Moves values of a type known only at run time between memory and objects.

use cilica_types::Type;
use cilica_vm::memory::{read, write};
use cilica_vm::{Handle, Mutator, Null, OrThrow, Thrown};

use super::support::offset_in;

/// Gives the present address of a variable. It is asked again after anything that may collect.
pub(super) type Place<'a> = &'a dyn Fn(&Mutator) -> usize;

/// # Safety
/// Both addresses must hold a value of the type, whose shape has been loaded.
pub(crate) unsafe fn copy(thread: &Mutator, ty: Type, to: usize, from: usize) {
    let shape = ty.shape().expect("a loaded shape");
    // SAFETY: the caller's promise.
    unsafe {
        if shape.roots.is_empty() {
            std::ptr::copy(from as *const u8, to as *mut u8, shape.size as usize);
        } else {
            thread.copy_references(to, from, shape.size as usize);
        }
    }
}

/// Of the value within a `Nullable<T>`.
fn value_offset(thread: &mut Mutator, nullable: Type) -> Result<usize, Thrown> {
    nullable.get_field("value").and_then(|field| field.offset()).map(|offset| offset as usize).or_throw(thread)
}

/// The object that reflection shows for a variable's value.
///
/// # Safety
/// The place must hold a value of the type.
pub(super) unsafe fn load(thread: &mut Mutator, ty: Type, place: Place<'_>) -> Result<Handle, Thrown> {
    // SAFETY: each read is of the caller's variable, or of part of it, as what its type says it is.
    unsafe {
        if ty.is_reference_type() {
            return Ok(thread.root_address(read(place(thread))));
        }
        if let Some(inner) = ty.nullable_argument() {
            let offset = value_offset(thread, ty)?;
            let has_value = read::<u8>(place(thread)) != 0;
            return if has_value {
                load(thread, inner, &|thread| place(thread) + offset)
            } else {
                Ok(thread.root(Null))
            };
        }
        if ty.is_pointer() && ty.element().is_some() {
            let (pointer, pointer_type) = (read::<usize>(place(thread)), thread.type_object(ty)?);
            let wrap = thread.runtime().core_method("System.Reflection.Pointer", "Box", 2);
            return thread.call_for_object(wrap, &[pointer.into(), pointer_type.into()]);
        }
        let ty = if ty.is_pointer() { ty.system().native_int() } else { ty };
        let boxed = thread.allocate(ty, 0)?;
        copy(thread, ty, boxed.obj(thread).data(), place(thread));
        Ok(boxed)
    }
}

/// Null stores the default value.
///
/// # Safety
/// The place must hold a value of the type, and the object must be one that CoreLib has found to fit it.
pub(super) unsafe fn store(thread: &mut Mutator, ty: Type, place: Place<'_>, value: Handle) -> Result<(), Thrown> {
    let size = ty.size().or_throw(thread)? as usize;
    let offset = if ty.is_nullable() { value_offset(thread, ty)? } else { 0 };
    let to = place(thread);
    // SAFETY: the caller's promise. Nothing collects from here on.
    unsafe {
        match (value.get(thread), ty.nullable_argument()) {
            _ if ty.is_reference_type() => thread.copy_references(to, value.slot(), size),
            (None, _) => std::ptr::write_bytes(to as *mut u8, 0, size),
            (Some(object), Some(inner)) if object.ty() != ty => {
                write(to, true);
                copy(thread, inner, to + offset, object.data());
            }
            (Some(object), _) if !object.ty().is_value_type() => {
                write(to, object.get::<usize>(offset_in(object, "_ptr")))
            }
            (Some(object), _) => copy(thread, ty, to, object.data()),
        }
    }
    Ok(())
}
