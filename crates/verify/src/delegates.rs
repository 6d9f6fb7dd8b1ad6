//! The making of delegates (III.1.8.1.5, II.14.6.1).

use cilica_metadata::Opcode;
use cilica_types::{Member, Method, Result, Type};

use crate::calls::{can_be_overridden, may_skip_overrides};
use crate::checker::{Checker, Step};
use crate::value::{Kind, Source, Value, holds_objects};
use crate::{Rule, Severity};

/// Whether a value of one type can be passed as the other with no change of representation.
fn passes_as(from: Type, to: Type) -> Result<bool> {
    let is_reference = holds_objects(from)
        || matches!(from.kind(), cilica_types::TypeKind::Parameter(it) if it.is_constrained_to_references()?);
    Ok(from == to || (is_reference && from.can_cast_to(to)?))
}

impl Checker<'_> {
    pub fn check_delegate(&mut self, delegate: Type, target: Value, function: Value) -> Step {
        let before = |back| self.straight_before(back).map(|instruction| instruction.opcode);
        let dispatches = before(1) == Some(Opcode::Ldvirtftn) && before(2) == Some(Opcode::Dup);
        let (Source::Function(method), true) = (function.source, dispatches || before(1) == Some(Opcode::Ldftn)) else {
            self.unverifiable(Rule::Delegate, "a delegate must be made right after `ldftn`, or `dup` and `ldvirtftn`");
            return Ok(());
        };
        if !dispatches && can_be_overridden(method) && !may_skip_overrides(target) {
            self.unverifiable(Rule::Delegate, "only a method's own `this` may skip the overrides of a virtual method");
        }
        self.check_access(Member::Method(method), (!method.is_static()).then_some(target.kind))?;
        let Some(invoke) = delegate.methods_named("Invoke").next() else {
            return self.invalid(Rule::Delegate, format_args!("{delegate} has no Invoke method"));
        };
        if !fits(invoke, target.kind, method)? {
            self.report_types(
                Severity::Unverifiable,
                Rule::Delegate,
                "the method or its target does not fit the delegate",
                method,
                delegate,
            );
        }
        Ok(())
    }
}

fn fits(invoke: Method, target: Kind, method: Method) -> Result<bool> {
    let (offered, signature) = (invoke.signature()?, method.signature()?);
    let mut taken: Vec<Type> =
        signature.has_this.then(|| method.owner()).into_iter().chain(signature.params.iter().copied()).collect();
    if taken.len() == offered.params.len() + 1 {
        let first = taken.remove(0);
        let takes_object = signature.has_this || holds_objects(first) || crate::value::is_parameter(first);
        let is_bound = match target {
            Kind::Object(ty) => ty.can_cast_to(first)?,
            _ => target == Kind::Null,
        };
        if !takes_object || !is_bound {
            return Ok(false);
        }
    } else if taken.len() != offered.params.len() || target != Kind::Null {
        return Ok(false);
    } else if signature.has_this {
        taken[0] = method.receiver_type()?;
    }
    for (from, to) in offered.params.iter().copied().zip(taken).chain([(signature.ret, offered.ret)]) {
        if !passes_as(from, to)? {
            return Ok(false);
        }
    }
    Ok(true)
}
