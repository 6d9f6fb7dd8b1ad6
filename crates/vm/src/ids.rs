//! Turns the words that compilers and managed code hold back into the type system's handles.

use cilica_types::{Field, Method, Type};

pub(crate) use cilica_jit_env::{field_of as field, method_of as method, type_of as ty};

pub(crate) fn type_at(handle: usize) -> Option<Type> {
    // SAFETY: managed code has no type handles but those that the runtime gave it.
    (handle != 0).then(|| unsafe { Type::from_handle(handle) })
}

pub(crate) fn method_at(raw: usize) -> Option<Method> {
    // SAFETY: as for types.
    (raw != 0).then(|| unsafe { Method::from_raw(raw) })
}

pub(crate) fn field_at(raw: usize) -> Option<Field> {
    // SAFETY: as for types.
    (raw != 0).then(|| unsafe { Field::from_raw(raw) })
}
