//! How constructors, virtual methods and constrained calls are reached.

use cilica_abi::method_table::VTABLE;
use cilica_jit_api::facts::{ConstrainedCall, Construction, DelegateBinding, VirtualCall};
use cilica_types::{Known, LoadError, LoadErrorKind, Method, Type};

use crate::describe::{method_facts, storage, type_facts};
use crate::env::Result;
use crate::stubs::invoke_method;
use crate::{Environment, method_id};

/// The rank as the importer counts it: zero for a vector.
pub(crate) fn bounded_rank(array: Type) -> u32 {
    if array.is_vector() { 0 } else { array.rank() }
}

pub(crate) fn construction(constructor: Method) -> Result<Construction> {
    let owner = constructor.owner();
    Ok(match owner.element() {
        Some(element) => Construction::Array { rank: bounded_rank(owner), element: type_facts(element) },
        None if owner.is_value_type() => Construction::Value(storage(owner)),
        None if owner.is(Known::String) => {
            Construction::Factory(method_id(owner.get_method_with("Ctor", constructor.signature()?.params)?))
        }
        None if owner.is_delegate() => Construction::Delegate,
        None if owner.is_abstract() => {
            let message = "Instances of abstract classes cannot be created.";
            return Err(LoadError::new(LoadErrorKind::InvalidOperation, message).into());
        }
        None => Construction::Object { finalizable: owner.has_finalizer() },
    })
}

pub(crate) fn delegate_binding(
    environment: &Environment,
    delegate: Type,
    method: Method,
    overridden: bool,
) -> Result<DelegateBinding> {
    let signature = method.signature()?;
    let argument_count = signature.params.len() + usize::from(signature.has_this);
    let takes_object = match signature.params.first() {
        _ if signature.has_this => overridden || !method.owner().is_value_type(),
        first => first.is_some_and(|ty| ty.is_reference_type()),
    };
    let follows_target = signature.has_this && method.type_arguments().is_empty();
    let is_permanent = !overridden && !method.contains_stand_ins() && !method.lifetime().is_collectible();
    Ok(match argument_count.checked_sub(invoke_method(delegate)?.param_count() as usize) {
        Some(1) if takes_object && (follows_target || is_permanent) => {
            DelegateBinding::Closed { target_may_be_null: !signature.has_this }
        }
        Some(0) if is_permanent && !signature.has_this && !delegate.contains_stand_ins() => {
            DelegateBinding::Open(method_id(environment.open_delegate_thunk(delegate)?))
        }
        _ => DelegateBinding::Late,
    })
}

pub(crate) fn virtual_call(method: Method) -> Result<VirtualCall> {
    if method.owner().is_interface() || !method.type_arguments().is_empty() {
        return Ok(VirtualCall::Dispatch);
    }
    Ok(method.vtable_word()?.map_or(VirtualCall::Dispatch, |word| VirtualCall::Table(VTABLE + 8 * word)))
}

pub(crate) fn constrained_call(
    environment: &crate::Environment,
    ty: Type,
    mut method: Method,
) -> Result<ConstrainedCall> {
    let declarer = method.owner();
    if ty.is_stand_in() && method.is_virtual() {
        return Ok(ConstrainedCall::PerInstantiation);
    }
    let is_shared = ty.contains_stand_ins() || declarer.contains_stand_ins();
    if is_shared && method.is_virtual() && declarer.is_interface() && !declarer.type_arguments().is_empty() {
        // Different stand-ins may stand for one type, so only a sole candidate is certain.
        let mut candidates = ty.interfaces()?.iter().filter(|interface| interface.has_same_definition(declarer));
        match (candidates.next().and_then(|&interface| method.on_type(interface)), candidates.next()) {
            (Some(only), None) => method = only,
            _ => return Ok(ConstrainedCall::PerInstantiation),
        }
    }
    // An enum hashes as its underlying type does.
    let ty = if ty.is_enum() && declarer.is(Known::Object) && method.name() == "GetHashCode" {
        ty.underlying_type()
    } else {
        ty
    };
    Ok(match ty.resolve_constrained(method) {
        Ok(target) if target.is_static() || target.owner() == ty => {
            ConstrainedCall::Direct(method_facts(environment, target)?)
        }
        Ok(_) => ConstrainedCall::Boxed,
        // These are for the call to throw, if it is ever made.
        Err(error)
            if matches!(error.kind(), LoadErrorKind::EntryPointNotFound | LoadErrorKind::AmbiguousImplementation) =>
        {
            if method.is_static() {
                ConstrainedCall::PerInstantiation
            } else {
                ConstrainedCall::Boxed
            }
        }
        Err(error) => return Err(error.into()),
    })
}
