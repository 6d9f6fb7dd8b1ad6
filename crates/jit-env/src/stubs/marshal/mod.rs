//! The stubs between managed and native code; `docs/interop.md` has the design.
//!
//! `select` picks a [`marshaler::Marshaler`] for each parameter and field, and `convert` writes what one does.
//! `outgoing`, `incoming` and `structure` only put those steps in order.

mod arrays;
mod block;
mod builders;
mod convert;
mod declaration;
mod descriptor;
mod emitter;
mod incoming;
mod layout;
mod marshaler;
mod outgoing;
mod rejection;
mod select;
mod structure;

pub(crate) use block::Block;
use cilica_jit_api::facts::{CallConvention, CallSite};
use cilica_types::{Method, Module, Signature, Type};
use declaration::Declaration;
pub use descriptor::CustomMarshaler;
use emitter::Emitter;
pub use layout::NativeLayout;
pub use rejection::MarshalError;

use super::{SyntheticBody, invoke_method};
use crate::{Environment, method_id};

const INTEROP: &str = "System.Runtime.InteropServices";

type Result<T, E = MarshalError> = std::result::Result<T, E>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum MarshalStub {
    /// `static void (ref byte fields, byte* native, int operation, ref CleanupWorkListElement)`, as CoreLib calls it.
    Structure(Type),
    /// The `Invoke` of a delegate of this type that wraps a C function.
    DelegateCall(Type),
    /// An unmanaged `calli` in this module. The function's address is one more, last parameter.
    IndirectCall(Signature, Module),
    /// `static void (IncomingCall*, object)`: C calls this `UnmanagedCallersOnly` method.
    MethodEntry(Method),
    /// The same, for the delegate of this type that is the second argument.
    DelegateEntry(Type),
}

impl MarshalStub {
    pub(crate) fn declare(self, environment: &Environment) -> cilica_types::Result<Method> {
        let types = environment.types();
        let (object, address) = (types.object(), types.native_int());
        let procedure = |params: &[Type]| Signature::managed(false, types.void(), params);
        let (name, owner, signature) = match self {
            Self::Structure(_) => {
                let byref = object.byref()?;
                ("StructureStub", object, procedure(&[byref, address, types.int32(), byref]))
            }
            Self::DelegateCall(ty) => ("NativeCallStub", ty, *invoke_method(ty)?.signature()?),
            Self::IndirectCall(target, _) => {
                ("NativeCallStub", object, Signature::managed(false, target.ret, &[target.params, &[address]].concat()))
            }
            Self::MethodEntry(_) | Self::DelegateEntry(_) => ("NativeEntryStub", object, procedure(&[address, object])),
        };
        let subject = match self {
            Self::Structure(ty) | Self::DelegateCall(ty) | Self::DelegateEntry(ty) => ty.lifetime(),
            Self::IndirectCall(_, module) => module.lifetime(),
            Self::MethodEntry(method) => method.lifetime(),
        };
        Ok(subject.join(signature.lifetime()).synthetic_method(name, owner, types.corelib(), signature, Box::new(self)))
    }

    /// Fails as the stub's every call will, if it cannot be written.
    pub fn check(self, environment: &Environment) -> Result<()> {
        self.write(environment).map(drop)
    }

    pub(crate) fn body(self, method: Method, environment: &Environment) -> cilica_types::Result<SyntheticBody> {
        or_throwing(self.write(environment), method, environment)
    }

    fn write(self, environment: &Environment) -> Result<SyntheticBody> {
        let il = Emitter::new(environment);
        match self {
            Self::Structure(ty) => structure::write(il, &NativeLayout::of(ty)?),
            Self::DelegateCall(ty) => {
                outgoing::write(il, &Declaration::of_delegate(ty)?, outgoing::Target::Delegate(ty))
            }
            Self::IndirectCall(signature, module) => {
                outgoing::write(il, &Declaration::of_signature(signature, module), outgoing::Target::LastArgument)
            }
            Self::MethodEntry(method) => incoming::write_for_method(il, method),
            Self::DelegateEntry(ty) => incoming::write_for_delegate(il, ty),
        }
    }
}

/// Fails as every call of this P/Invoke will, if it cannot be marshalled.
pub fn check_native_import(method: Method, environment: &Environment) -> Result<()> {
    write_import(method, environment).map(drop)
}

pub(super) fn import_body(method: Method, environment: &Environment) -> cilica_types::Result<SyntheticBody> {
    or_throwing(write_import(method, environment), method, environment)
}

fn write_import(method: Method, environment: &Environment) -> Result<SyntheticBody> {
    outgoing::write(Emitter::new(environment), &Declaration::of_import(method)?, outgoing::Target::Import(method))
}

/// How an unmanaged `calli` is made: in line if no argument needs work, and otherwise by a stub.
pub(crate) fn indirect_call(
    signature: Signature,
    scope: Method,
    environment: &Environment,
) -> crate::env::Result<CallSite> {
    let convention = if Declaration::of_signature(signature, scope.module()).needs_no_marshalling() {
        CallConvention::Native { transition: !signature.suppresses_gc_transition }
    } else {
        let stub = environment.marshal_stub(MarshalStub::IndirectCall(signature, scope.module()))?;
        CallConvention::Marshalled(method_id(stub))
    };
    Ok(CallSite { signature: crate::describe::signature_facts(&signature, false)?, convention })
}

fn or_throwing(
    body: Result<SyntheticBody>,
    method: Method,
    environment: &Environment,
) -> cilica_types::Result<SyntheticBody> {
    match body {
        Ok(body) => Ok(body),
        Err(MarshalError::Load(error)) => Err(error),
        Err(MarshalError::Refused { exception, message }) => {
            let mut il = Emitter::new(environment);
            il.text(&message, method.lifetime()).throw(exception);
            il.finish()
        }
    }
}
