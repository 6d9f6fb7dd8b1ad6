//! Accessibility (I.8.5.3): who may name a type or use a member.

use cilica_metadata::flags::{access, type_def};
use cilica_metadata::{Table, Token, attribute};

use crate::definition::MAX_NESTING;
use crate::{Member, Method, Module, Result, Type, TypeKind};

/// Code that wants access: some type, or only an assembly.
#[derive(Clone, Copy)]
pub struct Accessor {
    pub module: Module,
    pub ty: Option<Type>,
}

impl Module {
    /// Whether an assembly attribute from `System.Runtime.CompilerServices` has the name of `other` as its argument.
    fn names_in_attribute(self, attribute: &str, other: Self) -> bool {
        let metadata = self.metadata();
        metadata.custom_attributes_of(Token::new(Table::Assembly, 1)).any(|row| {
            let name = metadata.attribute_type(row).and_then(|token| metadata.type_name(token));
            name == Some(("System.Runtime.CompilerServices", attribute))
                && attribute::arguments(row.value()).and_then(|mut it| it.serialized_string()).is_ok_and(|named| {
                    named
                        .and_then(|it| it.split(',').next())
                        .is_some_and(|it| it.trim().eq_ignore_ascii_case(other.name()))
                })
        })
    }
}

impl Accessor {
    pub fn can_access_type(self, target: Type) -> Result<bool> {
        if let Some(element) = target.element() {
            return self.can_access_type(element);
        }
        if target.kind() != TypeKind::Named {
            return Ok(true);
        }
        for &argument in target.type_arguments() {
            if !self.can_access_type(argument)? {
                return Ok(false);
            }
        }
        if target.attributes() & type_def::VISIBILITY_MASK == type_def::PUBLIC {
            return Ok(true);
        }
        for (level, enclosing) in target.nesting()? {
            if !self.has_level(level, enclosing.unwrap_or(target))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn can_access_method(self, target: Method) -> Result<bool> {
        Ok(self.can_access_type(target.owner())?
            && self.has_level(target.attributes() & access::MASK, target.owner())?)
    }

    /// Whether it may name a member, on an object of type `receiver` if that is known.
    pub fn can_use(self, member: Member, receiver: Option<Type>) -> Result<bool> {
        let (owner, level, arguments) = match member {
            Member::Type(ty) => return self.can_access_type(ty),
            Member::Method(method) => (method.owner(), method.attributes(), method.type_arguments()),
            Member::Field(field) => (field.owner(), field.attributes(), &[][..]),
        };
        let signature = if let Member::Method(method) = member { Some(method.signature()?) } else { None };
        let mentioned = signature.into_iter().flat_map(|signature| signature.params.iter().chain([&signature.ret]));
        for &ty in arguments.iter().chain([&owner]).chain(mentioned) {
            if !self.can_access_type(ty)? {
                return Ok(false);
            }
        }
        self.has_level_on(level & access::MASK, owner, receiver)
    }

    /// Whether it may use a member of `owner` that has this accessibility.
    fn has_level(self, level: u16, owner: Type) -> Result<bool> {
        self.has_level_on(level, owner, None)
    }

    /// Family access reaches only the objects of the accessing class itself (I.8.5.3.2).
    fn has_level_on(self, level: u16, owner: Type, receiver: Option<Type>) -> Result<bool> {
        let is_own = self.module == owner.module();
        if level == access::PUBLIC
            || (is_own && matches!(level, access::ASSEMBLY | access::FAMILY_OR_ASSEMBLY | access::COMPILER_CONTROLLED))
            || self.ty.is_some_and(|ty| ty.has_same_definition(owner))
        {
            return Ok(true);
        }
        let in_assembly = is_own || owner.module().names_in_attribute("InternalsVisibleToAttribute", self.module);
        let (mut inside, mut in_family) = (false, false);
        let enclosing = self.ty.map(Type::nesting).transpose()?.unwrap_or_default();
        for scope in self.ty.into_iter().chain(enclosing.into_iter().filter_map(|(_, ty)| ty)) {
            inside |= scope.has_same_definition(owner);
            let inherits = scope.ancestor_like(owner)?.is_some()
                || scope.interfaces()?.iter().any(|it| it.has_same_definition(owner));
            in_family |= inherits && receiver.map_or(Ok(true), |receiver| receiver.is_kind_of(scope))?;
        }
        let is_allowed = match level {
            access::PRIVATE => inside,
            access::FAMILY_AND_ASSEMBLY => inside || (in_family && in_assembly),
            access::FAMILY => in_family || inside,
            access::FAMILY_OR_ASSEMBLY => in_family || in_assembly,
            access::COMPILER_CONTROLLED => false,
            _ => in_assembly,
        };
        Ok(is_allowed || self.module.names_in_attribute("IgnoresAccessChecksToAttribute", owner.module()))
    }
}

impl Type {
    /// Whether it derives from or implements some instantiation of `other`'s definition.
    fn is_kind_of(self, other: Self) -> Result<bool> {
        if let TypeKind::Parameter(parameter) = self.kind() {
            let mut bounds =
                parameter.constraints()?.into_iter().filter(|bound| !matches!(bound.kind(), TypeKind::Parameter(_)));
            return Ok(self.can_cast_to(other)? || bounds.any(|bound| bound.is_kind_of(other).unwrap_or(false)));
        }
        Ok(self.ancestor_like(other)?.is_some() || self.interfaces()?.iter().any(|it| it.has_same_definition(other)))
    }

    /// From the type outward: its accessibility as a member, and the type that it is a member of.
    fn nesting(self) -> Result<Vec<(u16, Option<Self>)>> {
        let mut levels = Vec::new();
        let mut next = Some(self);
        while let Some(ty) = next.filter(|_| levels.len() < MAX_NESTING as usize) {
            next = ty.enclosing_type()?;
            let level = match ty.attributes() & type_def::VISIBILITY_MASK {
                type_def::PUBLIC | type_def::NESTED_PUBLIC => access::PUBLIC,
                type_def::NESTED_PRIVATE => access::PRIVATE,
                type_def::NESTED_FAMILY => access::FAMILY,
                type_def::NESTED_FAMILY_AND_ASSEMBLY => access::FAMILY_AND_ASSEMBLY,
                type_def::NESTED_FAMILY_OR_ASSEMBLY => access::FAMILY_OR_ASSEMBLY,
                _ => access::ASSEMBLY,
            };
            levels.push((level, next));
        }
        Ok(levels)
    }

    /// Whether any assembly may name it.
    pub fn is_visible(self) -> Result<bool> {
        let mut parts: Vec<_> = self.element().into_iter().chain(self.type_arguments().iter().copied()).collect();
        if let TypeKind::FunctionPointer(signature) = self.kind() {
            parts.extend(signature.params.iter().chain([&signature.ret]));
        }
        for part in parts {
            if !part.is_visible()? {
                return Ok(false);
            }
        }
        Ok(self.nesting()?.iter().all(|&(level, _)| level == access::PUBLIC))
    }
}
