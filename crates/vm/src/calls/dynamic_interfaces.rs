//! Objects that decide at run time which interfaces they implement: `IDynamicInterfaceCastable`.
//!
//! Each cast asks the object again. The implementation of a method is asked for once for each class.

use cilica_types::{Method, Type};

use crate::exceptions::{OrThrow, Thrown};
use crate::object::Handle;
use crate::threads::mutator::Mutator;

const HELPERS: &str = "System.Runtime.InteropServices.DynamicInterfaceCastableHelpers";

impl Mutator {
    /// False for null.
    pub fn is_instance(&mut self, object: Handle, ty: Type) -> Result<bool, Thrown> {
        self.test_cast(object, ty, false)
    }

    /// `castclass`, for an object that is not null.
    pub fn check_cast(&mut self, object: Handle, ty: Type) -> Result<(), Thrown> {
        if self.test_cast(object, ty, true)? { Ok(()) } else { Err(self.throw_invalid_cast(object.obj(self).ty(), ty)) }
    }

    fn test_cast(&mut self, object: Handle, to: Type, must_succeed: bool) -> Result<bool, Thrown> {
        let Some(from) = object.get(self).map(crate::Obj::ty) else { return Ok(false) };
        if !from.decides_dynamically(to).or_throw(self)? {
            return self.runtime().is_instance(from, to).or_throw(self);
        }
        let (ask, interface) =
            (self.runtime().core_method(HELPERS, "IsInterfaceImplemented", 3), self.type_object(to)?);
        Ok(self.call(ask, &[object.into(), interface.into(), must_succeed.into()])?.bool())
    }

    /// The method that a virtual call of `method` on this object reaches; call it with `call_cell`.
    pub fn virtual_cell(&mut self, object: Handle, method: Method) -> Result<usize, Thrown> {
        let (runtime, class) = (self.runtime(), object.obj(self).ty());
        if !class.decides_dynamically(method.owner()).or_throw(self)? {
            return runtime.resolve_call(class, method).or_throw(self);
        }
        let (ask, interface) =
            (runtime.core_method(HELPERS, "GetInterfaceImplementation", 2), self.type_object(method.owner())?);
        let implementer = self.call_for_object(ask, &[object.into(), interface.into()])?.obj(self).represented_type();
        class.lifetime().need(implementer.lifetime());
        runtime.resolve_call_as(class, implementer, method).or_throw(self)
    }
}
