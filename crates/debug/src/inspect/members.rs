//! The fields and properties of types and values.

use cilica_abi::object::FIRST_FIELD;
use cilica_metadata::flags::semantics;
use cilica_metadata::{Blob, Table};
use cilica_types::{Field, Method, Module, Token, Type, TypeKind};

use super::{Held, Inspector, Value, Variable, is_scalar, lineage};
use crate::Result;
use crate::names::type_name;

pub(super) struct Property {
    pub name: &'static str,
    pub token: Token,
    pub getter: Option<Method>,
    pub setter: Option<Method>,
}

pub(super) fn properties(ty: Type) -> impl Iterator<Item = Property> {
    let metadata = ty.module().metadata();
    let rows = (ty.kind() == TypeKind::Named).then(|| metadata.properties_of(ty.token().row()));
    rows.into_iter().flatten().filter_map(move |row| {
        let property = metadata.property(row).ok()?;
        let accessor = |kind: u16| {
            let row = metadata.method_semantics_of(property.token()).find(|it| it.semantics() & kind != 0)?;
            ty.method_with_token(Token::new(Table::MethodDef, row.method()))
        };
        let (getter, setter) = (accessor(semantics::GETTER), accessor(semantics::SETTER));
        Some(Property { name: property.name(), token: property.token(), getter, setter })
    })
}

impl Property {
    pub fn index_count(&self) -> u32 {
        self.getter.map(Method::param_count).or(self.setter.map(|it| it.param_count().saturating_sub(1))).unwrap_or(0)
    }

    pub fn is_static(&self) -> bool {
        self.getter.or(self.setter).is_some_and(Method::is_static)
    }
}

/// The arguments of an attribute of `System.Diagnostics`.
pub(super) fn debugger_attribute(module: Module, owner: Token, name: &str) -> Option<Blob<'static>> {
    module.attribute_arguments(owner, "System.Diagnostics", name)
}

/// The name in the source, if it has one. `<x>P` keeps a primary constructor's parameter.
pub(super) fn field_name(field: Field) -> Option<&'static str> {
    match field.name().strip_prefix('<') {
        Some(rest) => rest.strip_suffix(">P"),
        None => Some(field.name()),
    }
}

/// Where C# looks for a member of this type.
pub(super) fn declarers(ty: Type) -> impl Iterator<Item = Type> {
    let inherited = if ty.is_interface() { ty.interfaces().unwrap_or_default() } else { &[] };
    lineage(ty).chain(inherited.iter().copied()).chain(ty.is_interface().then(|| ty.system().object()))
}

impl Inspector<'_> {
    /// The value must be of the field's type, unless the field is static.
    pub(super) fn field_in(&mut self, target: Option<&Value>, field: Field) -> Result<Value> {
        match target {
            _ if field.is_literal() => self.constant(field.module(), field.token(), field.field_type()?),
            _ if field.is_static() && field.owner().contains_generic_parameters() => {
                Err("the type lacks its arguments".into())
            }
            _ if field.is_static() => {
                let place = self.running_code(|thread, limit| thread.static_place(field, limit))?;
                self.variable_at(field.field_type()?, place)
            }
            Some(target) => self.instance_field(target, field),
            None => Err(format!("`{}` needs an instance of {}", field.name(), type_name(field.owner())).into()),
        }
    }

    pub(super) fn instance_field(&self, target: &Value, field: Field) -> Result<Value> {
        let place = match self.load(target)?.held {
            Held::Object(None) => return Err(format!("`{}` is read from null", field.name()).into()),
            Held::Object(Some(object)) => object.plus(FIRST_FIELD as usize),
            Held::Stored(place) => place,
            // A number's only field is the number.
            held @ Held::Bits(_) => return Ok(Value { ty: field.field_type()?, held }),
        };
        self.variable_at(field.field_type()?, place.plus(field.offset()? as usize))
    }

    /// An instance field, by its name in metadata.
    pub(super) fn field(&self, target: &Value, name: &str) -> Result<Value> {
        let target = if target.ty.is_value_type() { target.clone() } else { self.concrete(target)? };
        let field = lineage(target.ty).find_map(|ty| ty.find_field(name)).filter(|field| !field.is_static());
        self.instance_field(&target, field.ok_or_else(|| format!("{} has no field `{name}`", type_name(target.ty)))?)
    }

    /// A field or property that `ty` declares or inherits.
    pub(super) fn member_of(&mut self, ty: Type, target: Option<&Value>, name: &str) -> Result<Option<Variable>> {
        let mut found: Option<Property> = None;
        for owner in declarers(ty) {
            let is_wanted =
                |field: &Field| field_name(*field) == Some(name) && (field.is_static() || !is_scalar(owner));
            let field = owner.fields().filter(is_wanted).min_by_key(|field| field.name() != name);
            let property = properties(owner).find(|property| property.name == name && property.index_count() == 0);
            match (&mut found, property, field) {
                // An override may have only one of the accessors.
                (Some(found), Some(base), _) if found.getter.or(found.setter).is_some_and(Method::is_virtual) => {
                    (found.getter, found.setter) = (found.getter.or(base.getter), found.setter.or(base.setter));
                }
                (None, Some(property), _) => found = Some(property),
                (None, None, Some(field)) => {
                    let value = self.field_in(target, field)?;
                    self.name_elements_by_attribute(&value, field.module(), || Some(field.token()));
                    return Ok(Some(Variable::Value(value)));
                }
                _ => {}
            }
        }
        Ok(found.map(|property| property_of(target, &property)))
    }

    /// By the declared type or, failing that, by the type that the value has now.
    pub(super) fn member(&mut self, target: &Value, name: &str) -> Result<Option<Variable>> {
        let concrete = self.concrete(target)?;
        if concrete.is_null() && (!target.ty.is_nullable() || !["HasValue", "Value"].contains(&name)) {
            return Err(format!("`{name}` is read from null").into());
        }
        let element = self.element_field(target, name);
        match self.member_of(target.ty, Some(target), element.as_deref().unwrap_or(name))? {
            None if concrete.ty != target.ty => self.member_of(concrete.ty, Some(&concrete), name),
            found => Ok(found),
        }
    }

    pub(super) fn read_member(&mut self, target: &Value, name: &str) -> Result<Value> {
        let member = self.member(target, name)?;
        self.read(&member.ok_or_else(|| format!("{} has no member `{name}`", type_name(target.ty)))?)
    }

    /// A member's text; `None` if it is null or cannot be read.
    pub fn text_of_member(&mut self, target: &Value, name: &str) -> Option<String> {
        let value = self.read_member(target, name).ok()?;
        Some(String::from_utf16_lossy(&self.chars(&value, 1 << 20).ok()??))
    }

    pub fn inner_exception(&mut self, exception: &Value) -> Option<Value> {
        self.concrete(&self.field(exception, "_innerException").ok()?).ok().filter(|inner| !inner.is_null())
    }
}

pub(super) fn property_of(target: Option<&Value>, property: &Property) -> Variable {
    Variable::Property {
        target: target.cloned(),
        getter: property.getter,
        setter: property.setter,
        indices: Vec::new(),
    }
}
