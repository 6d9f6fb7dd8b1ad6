//! The optimizer's questions that the type system can answer alone.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cilica_abi::method_table::flags::HAS_COMPONENT_SIZE;
use cilica_jit_api::Symbol;
use cilica_jit_api::observations::{ExactBody, TypeTraits};
use cilica_jit_api::slot_ir::Body;
use cilica_types::{Method, Type};

use crate::{Environment, method_id, method_of, type_id, type_of};

impl Environment {
    /// `body` is that of the method's shared form.
    pub fn exact_body(&self, body: Arc<Body>, method: Method) -> Option<ExactBody> {
        let arguments = &method.originals();
        let exact = |&symbol: &Symbol| {
            Some(match self.substitute(symbol, arguments).ok()? {
                symbol @ Symbol::Constrained(ty, method) => self
                    .constrained_target(type_of(ty), method_of(method))
                    .map_or(symbol, |target| Symbol::Method(method_id(target))),
                symbol => symbol,
            })
        };
        Some(ExactBody { symbols: body.symbols.iter().map(exact).collect::<Option<_>>()?, body })
    }
}

pub fn type_traits(ty: Type) -> Option<TypeTraits> {
    let table = (!ty.is_type_desc()).then(|| ty.complete().ok())??;
    let flags = table.flags.load(Relaxed);
    Some(TypeTraits {
        exact: ty.has_no_subtypes(),
        is_interface: ty.is_interface(),
        base_size: table.base_size.load(Relaxed),
        component_size: if flags & HAS_COMPONENT_SIZE == 0 { 0 } else { flags as u16 },
        element: ty.element().map(type_id),
    })
}
