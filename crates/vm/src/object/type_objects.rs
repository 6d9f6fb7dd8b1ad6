//! `RuntimeType` objects: one for each type, immovable, since CoreLib finds them in native memory.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use cilica_types::{Known, Type};

use super::{Immovable, Obj};
use crate::exceptions::{OrThrow, Thrown};
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;

/// Of `m_handle`, which most reflection calls read.
const HANDLE_OFFSET: usize = 24;

/// `System.RuntimeType`, and the offset of its `m_handle`.
#[derive(Default)]
struct RuntimeTypeClass(OnceLock<(Type, usize)>);

impl Runtime {
    pub(crate) fn runtime_type_class(&self) -> (Type, usize) {
        let find = || (self.core_type("System.RuntimeType"), self.core_field_offset("System.RuntimeType", "m_handle"));
        *self.extension::<RuntimeTypeClass>().0.get_or_init(find)
    }

    pub fn existing_type_object(&self, ty: Type) -> Option<Immovable> {
        // SAFETY: only `type_object` stores there.
        unsafe { Immovable::from_address(ty.exposed_object().load(Ordering::Acquire)) }
    }
}

impl Mutator {
    pub fn type_object(&mut self, ty: Type) -> Result<Immovable, Thrown> {
        let runtime = self.runtime();
        if let Some(object) = runtime.existing_type_object(ty) {
            return Ok(object);
        }
        // CoreLib reads the method table of any type that it has an object for.
        runtime.prepare_type(ty).or_throw(self)?;
        let (class, handle_offset) = runtime.runtime_type_class();
        let object = self.allocate_immovable(class, 0, ty.lifetime())?;
        if let Some(keeper) = self.keeper(ty.lifetime()) {
            object.obj(self).set_reference(runtime.core_field_offset("System.RuntimeType", "m_keepalive"), keeper);
        }
        assert_eq!(handle_offset, HANDLE_OFFSET, "CoreLib has moved RuntimeType.m_handle");
        object.obj(self).set(handle_offset, ty.handle());
        let _ = ty.exposed_object().compare_exchange(0, object.address(), Ordering::AcqRel, Ordering::Acquire);
        Ok(runtime.existing_type_object(ty).expect("just published"))
    }
}

impl Obj<'_> {
    /// The type that this `RuntimeType` stands for.
    pub fn represented_type(self) -> Type {
        assert!(self.ty().is(Known::RuntimeType), "a {} is not a RuntimeType", self.ty());
        crate::ids::type_at(self.get(HANDLE_OFFSET)).expect("a RuntimeType has a handle")
    }
}
