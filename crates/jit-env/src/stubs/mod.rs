//! The bodies of methods that have no IL in metadata.

mod accessor;
mod builder;
pub(crate) mod marshal;
mod thunks;
mod type_name;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use cilica_jit_api::facts::CallSite;
use cilica_jit_api::{StringId, Symbol};
use cilica_metadata::Clause;
use cilica_types::{LoadError, Local, Member, Method, Module, Signature};

pub(crate) use thunks::Thunk;
pub use thunks::invoke_method;

use crate::Environment;
use crate::env::{Failure, Result};

/// IL with a token table of its own.
#[derive(Clone, Debug, Default)]
pub struct SyntheticBody {
    pub il: Vec<u8>,
    pub max_stack: u32,
    pub locals: Vec<Local>,
    pub zeroes_locals: bool,
    pub clauses: Vec<Clause>,
    pub tokens: BTreeMap<u32, Referent>,
    pub native: NativeParts,
}

/// What a marshalling stub has that no managed type describes.
#[derive(Clone, Debug, Default)]
pub struct NativeParts {
    /// By local number.
    pub(crate) blocks: Vec<(usize, marshal::Block)>,
    /// The stub's call, whose arguments are native already.
    pub(crate) call: Option<CallSite>,
}

#[derive(Clone, Copy, Debug)]
pub enum Referent {
    Member(Member),
    String(StringId),
    Signature(Signature),
    /// For `ldtoken`, which then yields the symbol's value.
    Symbol(Symbol),
}

/// The body of a method that is declared before its IL can be read: a `DynamicMethod`.
#[derive(Default)]
pub struct LateBody {
    /// The method cannot be imported until this is set.
    pub body: OnceLock<Arc<SyntheticBody>>,
}

impl LateBody {
    pub fn of(method: Method) -> Option<&'static Self> {
        method.payload()?.downcast_ref()
    }

    /// Declares the method that has this body.
    pub fn declare(
        self,
        lifetime: cilica_types::Lifetime,
        name: &str,
        module: Module,
        signature: Signature,
    ) -> cilica_types::Result<Method> {
        Ok(lifetime.synthetic_method(name, module.global_type()?, module, signature, Box::new(self)))
    }
}

pub(crate) fn body_of(method: Method, environment: &Environment) -> Result<Arc<SyntheticBody>> {
    if let Some(body) = LateBody::of(method).and_then(|late| late.body.get()) {
        return Ok(body.clone());
    }
    if let Some(stub) = method.payload().and_then(|payload| payload.downcast_ref::<marshal::MarshalStub>()) {
        return Ok(Arc::new(stub.body(method, environment)?));
    }
    let body = match method.payload().and_then(|payload| payload.downcast_ref::<Thunk>()) {
        Some(thunk) => thunk.body()?,
        None if method.is_pinvoke() => marshal::import_body(method, environment)?,
        None if method.owner().is_delegate() && method.is_constructor() => thunks::delegate_constructor(method)?,
        None if method.array_method().is_some() => {
            return Err(Failure::Unsupported(format!("calling {method} other than by `newobj`")));
        }
        None => match accessor::stub(method)? {
            Some(body) => body,
            None => return Err(LoadError::bad_image(method.module(), format_args!("{method} has no body")).into()),
        },
    };
    Ok(Arc::new(body))
}
