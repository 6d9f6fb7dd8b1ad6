//! `RuntimeFieldHandle`: questions about a field, and its value when CoreLib cannot reach that itself.

use cilica_types::{Field, Type};
use cilica_vm::{Handle, Mutator, Obj, OrThrow, Rooted, RuntimeCall, Thrown, runtime_calls};

use super::support::{Out, field_of, name_address};
use super::values;
use crate::arguments::QCallType;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "RuntimeFieldHandle::GetAttributes" => |_: &Mutator, field: Field| field.attributes(),
    "RuntimeFieldHandle::GetToken" => |_: &Mutator, field: Field| field.token().0,
    "RuntimeFieldHandle::GetUtf8NameInternal" => |_: &Mutator, field: Field| name_address(field.name()),
    "RuntimeFieldHandle::GetApproxDeclaringMethodTable" => |thread: &mut Mutator, field: Field| {
        field.owner().complete().map(|_| field.owner()).or_throw(thread)
    },
    "RuntimeFieldHandle::AcquiresContextFromThis" => |_: &Mutator, field: Field| !field.is_static(),
    "RuntimeFieldHandle::GetStaticFieldForGenericType" => |_: &Mutator, field: Field, owner: Type| {
        field.on_type(owner).unwrap_or(field)
    },
    "RuntimeFieldHandle::GetInstanceFieldOffset" => |thread: &mut Mutator, Rooted(info): Rooted| {
        field_of(info.obj(thread)).offset().or_throw(thread)
    },
    "RuntimeFieldHandle::GetStaticFieldAddress" => |thread: &mut Mutator, Rooted(info): Rooted| {
        thread.static_address(field_of(info.obj(thread)))
    },
    "RuntimeFieldHandle::IsFastPathSupported" => is_fast_path_supported,
    "RuntimeFieldHandle_GetRVAFieldInfo" => rva_data,
    "RuntimeFieldHandle_GetFieldDataReference" => data_reference,
    "RuntimeFieldHandle_GetValue" => get_value,
    "RuntimeFieldHandle_SetValue" => set_value,
    "RuntimeFieldHandle_GetValueDirect" => |thread: &mut Mutator, field: Field, target: Out<TypedReference>,
        _: QCallType, _: QCallType, result: Handle| {
        read_field(thread, field, &|thread| target.get().instance(thread), result)
    },
    "RuntimeFieldHandle_SetValueDirect" => |thread: &mut Mutator, field: Field, target: Out<TypedReference>, value: Handle| {
        write_field(thread, field, &|thread| target.get().instance(thread), value)
    },
};

/// In the caller's frame, where the collector keeps it up to date.
#[derive(Clone, Copy)]
#[repr(C)]
struct TypedReference {
    variable: usize,
    type_handle: usize,
}

impl TypedReference {
    /// The address of the first field of the struct in the variable, or of the object that it refers to.
    fn instance(self, thread: &Mutator) -> usize {
        // SAFETY: a typed reference pairs a live variable with its type.
        unsafe {
            if Type::from_handle(self.type_handle).is_value_type() {
                return self.variable;
            }
            Obj::from_address(thread, cilica_vm::memory::read(self.variable)).map_or(0, Obj::data)
        }
    }
}

/// CoreLib expects a static struct to be in a box that the field's address refers to, which ours is not.
fn is_fast_path_supported(thread: &mut Mutator, Rooted(info): Rooted) -> Result<bool, Thrown> {
    let field = field_of(info.obj(thread));
    let is_scalar = field.field_type().or_throw(thread)?.scalar().is_some();
    Ok(if field.is_static() { !field.is_thread_static() && (is_scalar || field.has_rva()) } else { !field.is_apart() })
}

fn rva_data(thread: &mut Mutator, field: Field, address: Out<*const u8>, size: Out<u32>) -> Result<bool, Thrown> {
    let Some(data) = field.rva_data().or_throw(thread)? else { return Ok(false) };
    address.set(data.as_ptr());
    size.set(data.len() as u32);
    Ok(true)
}

/// `result` is a byref local of the caller.
fn data_reference(thread: &mut Mutator, field: Field, target: Handle, result: Out<usize>) -> Result<(), Thrown> {
    let (holder, offset) = match field.is_apart() {
        true => thread.field_apart(target, field)?,
        false => (target, field.object_offset().or_throw(thread)? as usize),
    };
    result.set(holder.bits() + offset);
    Ok(())
}

/// Returns whether the class is now initialized. A failure is wrapped, as one in an invoked method would be.
fn initialize(thread: &mut Mutator, owner: Type) -> Result<bool, Thrown> {
    thread.initialize_class(owner).or_else(|thrown| {
        let inner = thread.catch(thrown);
        let wrapper =
            thread.construct("System.Reflection.TargetInvocationException", &["Exception"], &[inner.into()])?;
        Err(thread.throw_object(wrapper))
    })
}

fn get_value(
    thread: &mut Mutator,
    field: Field,
    target: Handle,
    _: QCallType,
    _: QCallType,
    is_initialized: Out<u32>,
    result: Handle,
) -> Result<(), Thrown> {
    is_initialized.set(initialize(thread, field.owner())?.into());
    read_field(thread, field, &|thread| target.obj(thread).data(), result)
}

fn set_value(
    thread: &mut Mutator,
    field: Field,
    target: Handle,
    value: Handle,
    _: QCallType,
    _: QCallType,
    is_initialized: Out<u32>,
) -> Result<(), Thrown> {
    is_initialized.set(initialize(thread, field.owner())?.into());
    write_field(thread, field, &|thread| target.obj(thread).data(), value)
}

/// Runs `access` on the field's type and place. `instance` is not asked about a static field.
fn with_place<R>(
    thread: &mut Mutator,
    field: Field,
    instance: values::Place<'_>,
    access: impl FnOnce(&mut Mutator, Type, values::Place<'_>) -> Result<R, Thrown>,
) -> Result<R, Thrown> {
    let ty = field.field_type().or_throw(thread)?;
    if ty.is_byref() || ty.is_byref_like() {
        return super::support::refuse(thread, "System.NotSupportedException", "NotSupported_ByRefLike");
    }
    if field.is_apart() {
        let object = instance(thread).saturating_sub(cilica_abi::object::FIRST_FIELD as usize);
        // SAFETY: only a class has such a field, so the instance is null or an object's first field.
        let (holder, offset) = thread.field_apart(unsafe { thread.root_address(object) }, field)?;
        return access(thread, ty, &|_| holder.bits() + offset);
    }
    if !field.is_static() {
        let offset = field.offset().or_throw(thread)? as usize;
        if instance(thread) == 0 {
            return Err(thread.throw_default("System.NullReferenceException"));
        }
        return access(thread, ty, &|thread| instance(thread) + offset);
    }
    // A thread-static field may be in an object that moves.
    let address = std::cell::Cell::new(thread.static_address(field)?);
    super::invoke::with_byrefs(thread, std::slice::from_ref(&address), |thread| access(thread, ty, &|_| address.get()))
}

fn read_field(thread: &mut Mutator, field: Field, instance: values::Place<'_>, result: Handle) -> Result<(), Thrown> {
    // SAFETY: the place is the field's, in an instance that CoreLib has checked.
    result.set(with_place(thread, field, instance, |thread, ty, place| unsafe { values::load(thread, ty, place) })?);
    Ok(())
}

fn write_field(thread: &mut Mutator, field: Field, instance: values::Place<'_>, value: Handle) -> Result<(), Thrown> {
    if field.is_static()
        && (field.has_rva() || (field.is_init_only() && thread.runtime().is_initialized(field.owner())))
    {
        let (name, owner) = (field.name(), field.owner());
        let message = format!("Cannot set initonly static field '{name}' after type '{owner}' is initialized.");
        return Err(thread.throw("System.FieldAccessException", &message));
    }
    // SAFETY: the place is the field's, and CoreLib has checked the instance and the value.
    with_place(thread, field, instance, |thread, ty, place| unsafe { values::store(thread, ty, place, value) })
}
