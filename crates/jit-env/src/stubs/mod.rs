//! The bodies of methods that have no IL in metadata.

mod accessor;
mod builder;
mod native;
mod thunks;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use cilica_jit_api::{StringId, Symbol};
use cilica_metadata::Clause;
use cilica_types::{LoadError, Local, Member, Method, Signature};

pub(crate) use thunks::{Thunk, invoke_method};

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
}

#[derive(Clone, Copy, Debug)]
pub enum Referent {
    Member(Member),
    String(StringId),
    Signature(Signature),
    /// For `ldtoken`, which then yields the symbol's value.
    Symbol(Symbol),
}

/// Supplies the body of a method that is declared before its IL can be read.
pub trait BodySource: Any + Send + Sync {
    /// The same at every call.
    fn body(&self, method: Method) -> cilica_types::Result<Arc<SyntheticBody>>;
}

impl dyn BodySource {
    /// The source that a method was made with.
    pub fn of<S: BodySource>(method: Method) -> Option<&'static S> {
        match method.payload()?.downcast_ref()? {
            Payload::Late(source) => (&**source as &dyn Any).downcast_ref(),
            Payload::Thunk(_) => None,
        }
    }
}

/// What this crate's synthetic methods carry.
pub(crate) enum Payload {
    Thunk(Thunk),
    Late(Box<dyn BodySource>),
}

pub(crate) fn body_of(method: Method) -> Result<Arc<SyntheticBody>> {
    let body = match method.payload().and_then(|payload| payload.downcast_ref()) {
        Some(Payload::Late(source)) => return Ok(source.body(method)?),
        Some(Payload::Thunk(thunk)) => thunk.body()?,
        None if method.is_pinvoke() => native::import_stub(method)?,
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
