//! Chooses among overloads, and calls.

use std::time::Duration;

use cilica_abi::object::FIRST_FIELD;
use cilica_metadata::flags::param;
use cilica_types::{Known, Method, Token, Type, TypeKind};

use super::convert::Cost;
use super::members::declarers;
use super::{Held, Inspector, Value, lineage};
use crate::names::{parameter_rows, type_name};
use crate::{Argument, Failure, Result, Thread};

/// A method that can take the arguments.
struct Fit {
    method: Method,
    /// The last ones go into an array of this element type.
    gathers: Option<Type>,
    cost: Cost,
}

pub(super) fn methods_of(ty: Type, name: &str) -> Vec<Method> {
    declarers(ty).flat_map(|owner| owner.methods_named(name)).collect()
}

fn referent(ty: Type) -> Type {
    ty.element().filter(|_| ty.is_byref()).unwrap_or(ty)
}

/// The token and flags of a parameter's row. The parameters count from one, and the result is zero.
pub(super) fn parameter_row(method: Method, number: usize) -> Option<(Token, u16)> {
    let mut rows = parameter_rows(method).filter_map(|row| method.module().metadata().param(row).ok());
    rows.find(|row| usize::from(row.sequence()) == number).map(|row| (row.token(), row.flags()))
}

/// Learns a generic method's type arguments from one parameter.
fn infer(parameter: Type, argument: Type, found: &mut [Option<Type>]) {
    match (parameter.kind(), parameter.type_arguments()) {
        (TypeKind::Parameter(it), _) if it.belongs_to_method() => {
            found.get_mut(it.index() as usize).into_iter().for_each(|place| _ = place.get_or_insert(argument));
        }
        (TypeKind::Byref(inner), _) => infer(inner, argument, found),
        (TypeKind::Vector(inner) | TypeKind::Array(inner, _), _) | (TypeKind::Named, &[inner])
            if argument.is_array() =>
        {
            argument.element().into_iter().for_each(|element| infer(inner, element, found));
        }
        (TypeKind::Named, inner @ [_, ..]) => {
            let mut bases = lineage(argument).chain(argument.interfaces().unwrap_or_default().iter().copied());
            let base = bases.find(|base| base.has_same_definition(parameter)).map_or(&[][..], Type::type_arguments);
            inner.iter().zip(base).for_each(|(&inner, &argument)| infer(inner, argument, found));
        }
        _ => {}
    }
}

impl Inspector<'_> {
    fn instantiate(&self, method: Method, arguments: &[Value], stated: &[Type]) -> Option<Method> {
        if method.generic_count() == 0 || !stated.is_empty() && stated.len() != method.generic_count() as usize {
            return stated.is_empty().then_some(method);
        }
        let mut found: Vec<_> = (0..method.generic_count() as usize).map(|index| stated.get(index).copied()).collect();
        let parameters = method.signature().ok()?.params;
        let exact = arguments.iter().map(|argument| self.concrete(argument).map_or(argument.ty, |it| it.ty));
        let types = arguments.iter().map(|argument| argument.ty).zip(parameters).chain(exact.zip(parameters));
        types.for_each(|(argument, &parameter)| infer(parameter, argument, &mut found));
        let method = method.instantiate(&found.into_iter().collect::<Option<Vec<_>>>()?).ok()?;
        method.constraint_violation().ok()?.is_none().then_some(method)
    }

    fn fit(&self, declared: Method, arguments: &[Value], stated: &[Type]) -> Option<Fit> {
        let method = self.instantiate(declared, arguments, stated)?;
        let parameters = method.signature().ok()?.params;
        let total = |types: &mut dyn Iterator<Item = Type>| -> Option<Cost> {
            let costs = arguments.iter().map(|argument| self.cost(argument, referent(types.next()?)));
            Some(4 * costs.sum::<Option<Cost>>()? + Cost::from(method != declared))
        };
        let is_optional =
            |index| parameter_row(method, index + 1).is_some_and(|(_, flags)| flags & param::OPTIONAL != 0);
        let plain =
            total(&mut parameters.iter().copied()).filter(|_| (arguments.len()..parameters.len()).all(is_optional));
        if let Some(cost) = plain {
            return Some(Fit {
                method,
                gathers: None,
                cost: cost + 2 * Cost::from(arguments.len() < parameters.len()),
            });
        }
        let (last, fixed) =
            parameters.split_last().filter(|(_, fixed)| (arguments.len()..fixed.len()).all(is_optional))?;
        method.module().metadata().find_attribute(
            parameter_row(method, parameters.len())?.0,
            "System",
            "ParamArrayAttribute",
        )?;
        let element = last.element()?;
        let cost = total(&mut fixed.iter().copied().chain(std::iter::repeat(element)))? + 3;
        Some(Fit { method, gathers: Some(element), cost })
    }

    /// The best of the methods, with arguments for all its parameters. Of two that are as good, the first wins.
    pub(super) fn choose(
        &mut self,
        methods: &[Method],
        arguments: &[Value],
        type_arguments: &[Type],
    ) -> Result<Option<(Method, Vec<Value>)>> {
        let fits = methods.iter().filter_map(|&method| self.fit(method, arguments, type_arguments));
        let Some(Fit { method, gathers, .. }) = fits.min_by_key(|fit| fit.cost) else { return Ok(None) };
        let (parameters, mut arguments) = (method.signature()?.params, arguments.to_owned());
        let fixed = &parameters[..parameters.len() - usize::from(gathers.is_some())];
        let rest = arguments.split_off(fixed.len().min(arguments.len()));
        for (index, &ty) in fixed.iter().enumerate().skip(arguments.len()) {
            let (token, _) = parameter_row(method, index + 1).ok_or("an optional parameter has no row")?;
            arguments.push(self.constant(method.module(), token, referent(ty))?);
        }
        arguments.extend(gathers.map(|element| self.array_of(element, &rest)).transpose()?);
        Ok(Some((method, arguments)))
    }

    pub(super) fn no_overload(&self, what: &str, arguments: &[Value]) -> Failure {
        let types: Vec<_> =
            arguments.iter().map(|it| if it.is_null() { "null".into() } else { type_name(it.ty) }).collect();
        format!("no {what} takes ({})", types.join(", ")).into()
    }

    pub(super) fn call_named(&mut self, target: &Value, name: &str, arguments: &[Value]) -> Result<Value> {
        let chosen = self.choose(&methods_of(target.ty, name), arguments, &[])?;
        let (method, arguments) = chosen.ok_or_else(|| self.no_overload(&format!("`{name}`"), arguments))?;
        self.invoke(method, Some(target), &arguments)
    }

    pub(super) fn running_code<R>(&mut self, run: impl FnOnce(&mut dyn Thread, Duration) -> Result<R>) -> Result<R> {
        if self.has_timed_out {
            return Err("not evaluated, since an earlier evaluation timed out".into());
        }
        run(self.thread, self.limit).inspect_err(|failure| self.has_timed_out = matches!(failure, Failure::TimedOut))
    }

    pub(super) fn invoke(&mut self, method: Method, target: Option<&Value>, arguments: &[Value]) -> Result<Value> {
        self.invoke_as(method, target, arguments, true)
    }

    /// Without `dispatches`, a virtual method is called as by `base`.
    pub(super) fn invoke_as(
        &mut self,
        method: Method,
        target: Option<&Value>,
        arguments: &[Value],
        dispatches: bool,
    ) -> Result<Value> {
        let (signature, mut passed) = (method.signature()?, Vec::new());
        if method.contains_generic_parameters() || signature.params.len() != arguments.len() {
            return Err(format!("`{}` cannot be called so", method.name()).into());
        }
        if signature.ret.is_byref_like() {
            return Err(format!("the debugger cannot hold the {} that it returns", type_name(signature.ret)).into());
        }
        if signature.has_this {
            let target = target
                .ok_or_else(|| format!("`{}` needs an instance of {}", method.name(), type_name(method.owner())))?;
            passed.push(self.receiver(method, target)?);
        }
        for (argument, &ty) in arguments.iter().zip(signature.params) {
            passed.push(match &argument.held {
                Held::Stored(place) if ty.is_byref() && argument.ty == referent(ty) => Argument::At(place.clone()),
                _ => self.convert(argument, referent(ty), false).and_then(|value| self.argument(&value))?,
            });
        }
        let is_virtual = dispatches && method.is_virtual() && signature.has_this && !method.owner().is_value_type();
        if method.is_abstract() && !is_virtual {
            return Err(format!("`{}` is abstract", method.name()).into());
        }
        let result = self.running_code(|thread, limit| thread.call(method, is_virtual, &passed, limit))?;
        let ty = signature.ret;
        let result = match result {
            Some(place) if !ty.is_reference_type() => Value { ty: referent(ty), held: Held::Stored(place) },
            None if ty.is_byref() => self.null(),
            object => Value { ty, held: Held::Object(object) },
        };
        self.name_elements_by_attribute(&result, method.module(), || Some(parameter_row(method, 0)?.0));
        Ok(result)
    }

    fn argument(&self, value: &Value) -> Result<Argument> {
        Ok(match self.load(value)?.held {
            Held::Bits(bits) => Argument::Bits(bits),
            Held::Object(object) => Argument::Object(object),
            Held::Stored(place) => Argument::At(place),
        })
    }

    fn receiver(&mut self, method: Method, target: &Value) -> Result<Argument> {
        let owner = method.owner();
        let target = if target.ty == owner { target.clone() } else { self.concrete(target)? };
        match &target.held {
            Held::Stored(place) if target.ty == owner && owner.is_value_type() => Ok(Argument::At(place.clone())),
            _ if self.load(&target)?.is_null() => Err(format!("`{}` is called on null", method.name()).into()),
            _ => self.convert(&target, owner, false).and_then(|target| self.argument(&target)),
        }
    }

    pub(super) fn construct(&mut self, ty: Type, arguments: &[Value]) -> Result<Value> {
        if ty.is_value_type() && arguments.is_empty() && ty.default_constructor().is_none() {
            return self.default_of(ty);
        }
        if ty.is_abstract() || ty.is_delegate() || ty.is_array() || ty.is_byref_like() {
            return Err(format!("the debugger cannot make a {}", type_name(ty)).into());
        }
        // Strings are made by static methods of this name.
        let name = if ty.is(Known::String) { "Ctor" } else { ".ctor" };
        let chosen = self.choose(&ty.methods_named(name).collect::<Vec<_>>(), arguments, &[])?;
        let (constructor, arguments) =
            chosen.ok_or_else(|| self.no_overload(&format!("constructor of {}", type_name(ty)), arguments))?;
        if ty.is(Known::String) {
            return self.invoke(constructor, None, &arguments);
        }
        let object = self.thread.allocate(ty, 0)?;
        let held = if ty.is_value_type() {
            Held::Stored(object.plus(FIRST_FIELD as usize))
        } else {
            Held::Object(Some(object))
        };
        let made = Value { ty, held };
        self.invoke(constructor, Some(&made), &arguments).map(|_| made)
    }
}
