//! Walks an expression's tree.

use cilica_types::{ElementType, Known, Method, Type};

use super::calls::methods_of;
use super::convert::{BY_VALUE, kind_of};
use super::members::{declarers, properties};
use super::number::Number;
use super::{Held, Inspector, Value, Variable, is_scalar};
use crate::Result;
use crate::expression::{Expression, Literal, Name, Part, Pattern, TypeName};
use crate::names::type_name;

/// What a name, or a chain of them, stands for.
pub(super) enum Term {
    Variable(Variable),
    Type(Type),
    /// As far as anyone knows.
    Namespace(String),
}

fn is_base(expression: &Expression) -> bool {
    matches!(expression, Expression::Name(name) if name.text == "base")
}

impl Inspector<'_> {
    pub fn evaluate(&mut self, expression: &Expression) -> Result<Value> {
        let variable = self.variable(expression)?;
        self.read(&variable)
    }

    pub fn variable(&mut self, expression: &Expression) -> Result<Variable> {
        match self.term(expression)? {
            Term::Variable(variable) => Ok(variable),
            Term::Type(ty) => Err(format!("{} is a type, not a value", type_name(ty)).into()),
            Term::Namespace(path) => Err(format!("the name `{path}` does not exist here").into()),
        }
    }

    fn evaluate_all(&mut self, expressions: &[Expression]) -> Result<Vec<Value>> {
        expressions.iter().map(|expression| self.evaluate(expression)).collect()
    }

    /// Read at once, before what follows can change it.
    fn operand(&mut self, expression: &Expression) -> Result<Value> {
        let value = self.evaluate(expression)?;
        self.load(&value)
    }

    fn condition(&mut self, expression: &Expression) -> Result<bool> {
        let value = self.evaluate(expression)?;
        self.truth(&value)
    }

    pub(super) fn term(&mut self, expression: &Expression) -> Result<Term> {
        Ok(match expression {
            Expression::Name(name) => self.look_up(name)?,
            Expression::Member(target, name) => {
                let outer = self.term(target)?;
                match self.select(outer, name)? {
                    Term::Variable(Variable::Property { target: this, getter: Some(getter), .. })
                        if is_base(target) =>
                    {
                        Term::Variable(Variable::Value(self.invoke_as(getter, this.as_ref(), &[], false)?))
                    }
                    term => term,
                }
            }
            Expression::Index(target, indices) => Term::Variable(self.index(target, indices)?),
            _ => Term::Variable(Variable::Value(self.compute(expression)?)),
        })
    }

    pub(super) fn select(&mut self, outer: Term, name: &Name) -> Result<Term> {
        let (ty, found) = match outer {
            Term::Namespace(path) => {
                let ty = self.type_in_namespace(&path, name)?;
                return Ok(ty.map_or_else(|| Term::Namespace(format!("{path}.{}", name.text)), Term::Type));
            }
            Term::Type(ty) if let Some(nested) = self.nested_type(ty, name)? => return Ok(Term::Type(nested)),
            Term::Type(ty) => (ty, self.member_of(ty, None, &name.text)?),
            Term::Variable(variable) => {
                let target = self.read(&variable)?;
                // In `Color.Red`, `Color` may be a property that has the name of its type.
                if target.ty.is_enum()
                    && let Some(constant) = self.member_of(target.ty, None, &name.text)?
                {
                    return Ok(Term::Variable(constant));
                }
                (self.concrete(&target)?.ty, self.member(&target, &name.text)?)
            }
        };
        Ok(Term::Variable(found.ok_or_else(|| format!("{} has no member `{}`", type_name(ty), name.text))?))
    }

    fn compute(&mut self, expression: &Expression) -> Result<Value> {
        use Expression::*;
        match expression {
            Name(_) | Member(..) | Index(..) => self.evaluate(expression),
            Literal(literal) => self.literal(literal),
            Interpolated(parts) => self.interpolate(parts),
            Call(callee, arguments) => self.call(callee, arguments),
            Lambda(..) => Err("cilica evaluates a lambda only as the one argument of a LINQ method".into()),
            Receiver => self.receivers.last().cloned().ok_or("`?.` has no receiver".into()),
            IfNotNull(parts) => {
                let target = self.operand(&parts[0])?;
                let concrete = self.concrete(&target)?;
                if concrete.is_null() {
                    return Ok(self.null());
                }
                self.receivers.push(if target.ty.is_nullable() { concrete } else { target });
                let result = self.evaluate(&parts[1]);
                self.receivers.pop();
                result
            }
            Unary(operator, operand) => {
                let value = self.evaluate(operand)?;
                self.unary(operator, &value)
            }
            Binary(operator, operands) => self.combine(operator, operands),
            Choice(parts) => {
                self.condition(&parts[0]).and_then(|holds| self.evaluate(&parts[if holds { 1 } else { 2 }]))
            }
            Assign(operator, parts) => self.assignment(*operator, parts),
            Cast(name, operand) => {
                let (ty, value) = (self.type_named(name)?, self.evaluate(operand)?);
                self.convert(&value, ty, true)
            }
            As(operand, name) => {
                let (value, ty) = (self.evaluate(operand)?, self.type_named(name)?);
                let value = if self.is_instance(&value, ty)? { value } else { self.null() };
                self.convert(&value, ty, true)
            }
            Is(operand, pattern) => {
                let value = self.operand(operand)?;
                self.matches(&value, pattern).map(|truth| self.boolean(truth))
            }
            OfType(operator, name) => match (*operator, self.type_named(name)?) {
                ("typeof", ty) => self.thread.type_object(ty).map(|object| self.value_of(object)),
                ("sizeof", ty) => Ok(self.primitive(ElementType::I4, ty.size()?.into())),
                (_, ty) => self.default_of(ty),
            },
            New(name, arguments) => {
                let (ty, arguments) = (self.type_named(name)?, self.evaluate_all(arguments)?);
                self.construct(ty, &arguments)
            }
            NewArray(name, length, elements) => {
                let (stated, elements) =
                    (name.as_ref().map(|it| self.type_named(it)).transpose()?, self.evaluate_all(elements)?);
                let element = stated.or(self.common_type(&elements)).ok_or("the elements have no common type")?;
                let Some(length) = length else { return self.array_of(element, &elements) };
                let length = self.evaluate(length).and_then(|length| self.whole(&length))?;
                self.new_array(element, length.try_into().map_err(|_| "the length is negative")?)
            }
        }
    }

    /// The first of their types that they all convert to.
    pub(super) fn common_type(&self, values: &[Value]) -> Option<Type> {
        let mut types: Vec<_> =
            values.iter().filter(|it| !it.is_null() || !it.ty.is(Known::Object)).map(|it| it.ty).collect();
        types.dedup();
        types
            .into_iter()
            .take(16)
            .find(|&ty| values.iter().all(|it| self.cost(it, ty).is_some_and(|cost| cost < BY_VALUE)))
    }

    fn whole(&mut self, value: &Value) -> Result<i64> {
        let long = self.convert(value, self.thread.types().primitive(ElementType::I8), false)?;
        self.bits(&long).map(|bits| bits as i64)
    }

    fn combine(&mut self, operator: &str, [left, right]: &[Expression; 2]) -> Result<Value> {
        if let "&&" | "||" = operator {
            let first = self.condition(left)?;
            let truth = if first == (operator == "||") { first } else { self.condition(right)? };
            return Ok(self.boolean(truth));
        }
        let first = self.operand(left)?;
        if operator == "??" {
            let concrete = self.concrete(&first)?;
            return if concrete.is_null() { self.evaluate(right) } else { Ok(concrete) };
        }
        let second = self.operand(right)?;
        // Beside a `uint`, a literal is one too.
        let adapted = |own: &Expression, value: &Value, other: &Value| match own {
            Expression::Literal(Literal::Integer { .. }) if value.ty.is(Known::Int32) && other.ty.is(Known::UInt32) => {
                Value { ty: other.ty, ..value.clone() }
            }
            _ => value.clone(),
        };
        self.binary(operator, [&adapted(left, &first, &second), &adapted(right, &second, &first)])
    }

    fn assignment(&mut self, operator: Option<&str>, [target, source]: &[Expression; 2]) -> Result<Value> {
        let variable = self.variable(target)?;
        let Some(operator) = operator else {
            return self.evaluate(source).and_then(|value| self.assign(&variable, &value));
        };
        let old = self.read(&variable).and_then(|old| self.load(&old))?;
        let new = match operator {
            "??" if self.concrete(&old)?.is_null() => self.evaluate(source)?,
            "??" => return Ok(old),
            _ => self.evaluate(source).and_then(|other| self.binary(operator, [&old, &other]))?,
        };
        self.assign_as(&variable, &new, is_scalar(old.ty))
    }

    fn matches(&mut self, value: &Value, pattern: &Pattern) -> Result<bool> {
        let (operator, constant) = match pattern {
            Pattern::Not(inner) => return self.matches(value, inner).map(|truth| !truth),
            Pattern::Both(parts) => return Ok(self.matches(value, &parts[0])? && self.matches(value, &parts[1])?),
            Pattern::Either(parts) => return Ok(self.matches(value, &parts[0])? || self.matches(value, &parts[1])?),
            Pattern::Compare(operator, constant) => (*operator, self.evaluate(constant)?),
            Pattern::Type(name) => match (self.type_named(name), name) {
                (Err(_), TypeName::Path(path)) => {
                    let first = Expression::Name(path[0].clone());
                    (
                        "==",
                        self.evaluate(
                            &path[1..].iter().fold(first, |outer, it| Expression::Member(outer.into(), it.clone())),
                        )?,
                    )
                }
                (ty, _) => return self.is_instance(value, ty?),
            },
        };
        if value.ty.is_reference_type() && !constant.is_null() && !self.is_instance(value, constant.ty)? {
            return Ok(false);
        }
        self.binary(operator, [value, &constant]).and_then(|truth| self.truth(&truth))
    }

    fn interpolate(&mut self, parts: &[Part]) -> Result<Value> {
        let mut chars = Vec::new();
        for part in parts {
            match part {
                Part::Text(text) => chars.extend(text.encode_utf16()),
                Part::Hole(expression, format) => {
                    let format = self.string(&format!("{{0{format}}}").encode_utf16().collect::<Vec<_>>())?;
                    let (types, value) = (self.thread.types(), self.evaluate(expression)?);
                    let method = types.string().get_method_with("Format", &[types.string(), types.object()])?;
                    let text = self.invoke(method, None, &[format, value])?;
                    chars.extend(self.chars_of_any(&text)?);
                }
            }
        }
        self.string(&chars)
    }

    fn index(&mut self, target: &Expression, indices: &[Expression]) -> Result<Variable> {
        let (target, mut indices) = (self.evaluate(target)?, self.evaluate_all(indices)?);
        let concrete = self.concrete(&target)?;
        if concrete.is_null() {
            return Err("null is indexed".into());
        }
        let sequence = self.sequence(&concrete)?.filter(|_| {
            !concrete.ty.is_reference_type() || concrete.ty.module().is_corelib() || concrete.ty.is_array()
        });
        if let [index] = &mut indices[..]
            && crate::names::is_core_type(index.ty, "System", "Index")
        {
            let length = match &sequence {
                Some(sequence) => self.primitive(ElementType::I4, sequence.len() as u64),
                None => self.read_member(&target, "Length").or_else(|_| self.read_member(&target, "Count"))?,
            };
            *index = self.call_named(&index.clone(), "GetOffset", &[length])?;
        }
        if let Some(sequence) = sequence {
            let numbers = indices.iter().map(|index| self.whole(index)).collect::<Result<Vec<_>>>()?;
            return sequence.at(&numbers).map(Variable::Value);
        }
        if let [index] = &indices[..]
            && concrete.ty.is_pointer()
        {
            let step = Number::Whole(self.whole(index)?.into()).bits(kind_of(concrete.ty));
            let pointer = self.binary("+", [&concrete, &self.primitive(ElementType::U, step)])?;
            return self.unary("*", &pointer).map(Variable::Value);
        }
        let indexers: Vec<_> = declarers(target.ty).chain(declarers(concrete.ty)).flat_map(properties).collect();
        let getters: Vec<_> = indexers.iter().filter_map(|it| it.getter.filter(|_| it.index_count() > 0)).collect();
        let chosen = self.choose(&getters, &indices, &[])?;
        let (getter, indices) =
            chosen.ok_or_else(|| self.no_overload(&format!("indexer of {}", type_name(concrete.ty)), &indices))?;
        let setter = indexers.iter().find(|it| it.getter == Some(getter)).and_then(|it| it.setter);
        Ok(Variable::Property { target: Some(target), getter: Some(getter), setter, indices })
    }

    fn call(&mut self, callee: &Expression, arguments: &[Expression]) -> Result<Value> {
        if let (Expression::Member(source, name), [Expression::Lambda(parameter, body)]) = (callee, arguments) {
            return self.evaluate(source).and_then(|source| self.query(&source, &name.text, parameter, body));
        }
        let (name, target, methods) = match callee {
            Expression::Name(name) => (name, self.this(), self.methods_in_scope(&name.text)),
            Expression::Member(outer, name) => match self.term(outer)? {
                Term::Type(ty) => (name, None, methods_of(ty, &name.text)),
                Term::Namespace(path) => return Err(format!("the name `{path}` does not exist here").into()),
                Term::Variable(variable) => {
                    let target = self.read(&variable)?;
                    let exact = if is_base(outer) { target.ty } else { self.concrete(&target)?.ty };
                    let methods = [methods_of(target.ty, &name.text), methods_of(exact, &name.text)].concat();
                    (name, Some(target), methods)
                }
            },
            _ => return self.call_delegate(callee, arguments),
        };
        let values = self.evaluate_all(arguments)?;
        let types = name.arguments.iter().map(|it| self.type_named(it)).collect::<Result<Vec<_>>>()?;
        let usable: Vec<Method> = methods.iter().copied().filter(|it| it.is_static() || target.is_some()).collect();
        if let Some((method, values)) = self.choose(&usable, &values, &types)? {
            let dispatches = !matches!(callee, Expression::Member(outer, _) if is_base(outer));
            return self.invoke_as(method, target.as_ref(), &values, dispatches);
        }
        let receiver = target.filter(|_| matches!(callee, Expression::Member(..)));
        let extensions = if receiver.is_some() { self.extension_methods(&name.text) } else { Vec::new() };
        let extended: Vec<_> = receiver.iter().chain(&values).cloned().collect();
        if let Some((method, values)) = self.choose(&extensions, &extended, &types)? {
            return self.invoke(method, None, &values);
        }
        if !methods.is_empty() || !extensions.is_empty() {
            return Err(self.no_overload(&format!("`{}`", name.text), &values));
        }
        let delegate = match receiver {
            Some(receiver) => self.read_member(&receiver, &name.text)?,
            None => self.evaluate(callee)?,
        };
        self.invoke_delegate(&delegate, &values)
    }

    fn call_delegate(&mut self, callee: &Expression, arguments: &[Expression]) -> Result<Value> {
        let (delegate, arguments) = (self.evaluate(callee)?, self.evaluate_all(arguments)?);
        self.invoke_delegate(&delegate, &arguments)
    }

    fn invoke_delegate(&mut self, delegate: &Value, arguments: &[Value]) -> Result<Value> {
        match self.concrete(delegate)? {
            delegate @ Value { held: Held::Object(_), .. } if delegate.ty.is_delegate() => {
                self.call_named(&delegate, "Invoke", arguments)
            }
            other => Err(format!("a {} cannot be called", type_name(other.ty)).into()),
        }
    }
}
