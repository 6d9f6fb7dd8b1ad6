//! Thunks for delegates, and for calls whose arguments are in memory.

use cilica_metadata::Opcode::*;
use cilica_types::{Known, LoadError, Method, Result, Signature, Type};

use super::SyntheticBody;
use super::builder::Builder;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Thunk {
    /// The signature has any receiver among its parameters.
    Invoke(Signature),
    OpenDelegate(Type),
    Multicast(Type),
    /// Calls a method that the value type inherits, on a box of the value that `this` points at.
    Boxing(Type, Method),
    /// What a delegate of this type calls to hand its target and its boxed arguments to the cell.
    Callback(Type, usize),
}

pub fn invoke_method(delegate: Type) -> Result<Method> {
    let method = delegate.methods_named("Invoke").next();
    method.ok_or_else(|| LoadError::type_load(delegate, delegate.module(), " because it has no Invoke method"))
}

impl Thunk {
    /// The name, owner and signature.
    pub fn declaration(self) -> Result<(&'static str, Type, Signature)> {
        Ok(match self {
            Self::Invoke(target) => {
                let system = target.ret.system();
                let params = [system.native_int(), system.native_int(), system.int32().byref()?];
                ("InvokeThunk", system.object(), Signature::managed(false, system.void(), &params))
            }
            Self::OpenDelegate(ty) => ("OpenThunk", ty, *invoke_method(ty)?.signature()?),
            Self::Multicast(ty) => ("MulticastThunk", ty, *invoke_method(ty)?.signature()?),
            Self::Boxing(ty, target) => ("BoxingThunk", ty, *target.signature()?),
            Self::Callback(ty, _) => {
                let invoke = invoke_method(ty)?.signature()?;
                let params = [&[ty.system().object()], invoke.params].concat();
                ("CallbackThunk", ty, Signature::managed(false, invoke.ret, &params))
            }
        })
    }

    pub fn body(self) -> Result<SyntheticBody> {
        match self {
            Self::Invoke(target) => invoke(target),
            Self::OpenDelegate(ty) => open_delegate(ty),
            Self::Multicast(ty) => multicast(ty),
            Self::Callback(ty, cell) => callback(ty, cell),
            Self::Boxing(ty, target) => {
                let (mut il, rest) = (Builder::default(), 1..target.param_count() as usize + 1);
                Ok(il.argument(0).typed(Ldobj, ty).typed(Box, ty).arguments(rest).call(target).finish())
            }
        }
    }
}

fn invoke(target: Signature) -> Result<SyntheticBody> {
    let (mut il, address) = (Builder::default(), target.ret.system().int32().byref()?);
    if !target.ret.is_void() {
        il.argument(2);
    }
    for (offset, &param) in (0..).step_by(8).zip(target.params) {
        il.argument(1).constant(offset).op(Add).typed(Ldobj, address);
        if !param.is_byref() {
            il.typed(Ldobj, param);
        }
    }
    il.argument(0).call_indirect(target);
    if !target.ret.is_void() {
        il.typed(Stobj, target.ret);
    }
    Ok(il.finish())
}

fn open_delegate(ty: Type) -> Result<SyntheticBody> {
    let signature = Signature { has_this: false, ..*invoke_method(ty)?.signature()? };
    let mut il = Builder::default();
    il.arguments(1..signature.params.len() + 1).argument(0).field(Ldfld, ty.get_field("_methodPtrAux")?);
    Ok(il.call_indirect(signature).finish())
}

fn multicast(ty: Type) -> Result<SyntheticBody> {
    let invoke = invoke_method(ty)?;
    let signature = invoke.signature()?;
    let mut il = Builder::default();
    let index = il.local(ty.system().int32(), false);
    let result = (!signature.ret.is_void()).then(|| il.local(signature.ret, false));
    let next = il.here();
    il.argument(0).field(Ldfld, ty.get_field("_invocationList")?).variable(Ldloc, index).op(LdelemRef);
    il.arguments(1..signature.params.len() + 1).method(Callvirt, invoke);
    if let Some(result) = result {
        il.variable(Stloc, result);
    }
    il.variable(Ldloc, index).constant(1).op(Add).op(Dup).variable(Stloc, index);
    il.argument(0).field(Ldfld, ty.get_field("_invocationCount")?).branch_back(Blt, next);
    if let Some(result) = result {
        il.variable(Ldloc, result);
    }
    Ok(il.finish())
}

fn callback(ty: Type, cell: usize) -> Result<SyntheticBody> {
    let (invoke, object) = (invoke_method(ty)?.signature()?, ty.system().object());
    let mut il = Builder::default();
    il.argument(0).constant(invoke.params.len() as i32).typed(Newarr, object);
    for (index, &param) in invoke.params.iter().enumerate() {
        il.op(Dup).constant(index as i32).argument(index + 1).typed(Box, param).op(StelemRef);
    }
    il.address(cell).call_indirect(Signature::managed(false, object, &[object, object]));
    Ok(if invoke.ret.is_void() { il.op(Pop) } else { il.typed(UnboxAny, invoke.ret) }.finish())
}

/// For reflection; `newobj` does not call it.
pub(super) fn delegate_constructor(constructor: Method) -> Result<SyntheticBody> {
    let construct = constructor.system().known(Known::Delegate)?.get_method("DelegateConstruct", 2)?;
    Ok(Builder::default().arguments(0..3).call(construct).finish())
}
