//! Accessibility (I.8.5.3): who may name a type or use a member.

use cilica_metadata::flags::{access, type_def};
use cilica_metadata::{Table, Token, attribute};

use crate::definition::MAX_NESTING;
use crate::{Method, Module, Result, Type, TypeKind};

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

    /// Whether it may use a member of `owner` that has this accessibility.
    fn has_level(self, level: u16, owner: Type) -> Result<bool> {
        if level == access::PUBLIC || self.module.names_in_attribute("IgnoresAccessChecksToAttribute", owner.module()) {
            return Ok(true);
        }
        let in_assembly = self.module == owner.module()
            || owner.module().names_in_attribute("InternalsVisibleToAttribute", self.module);
        let (mut inside, mut in_family) = (false, false);
        let enclosing = self.ty.map(Type::nesting).transpose()?.unwrap_or_default();
        for scope in self.ty.into_iter().chain(enclosing.into_iter().filter_map(|(_, ty)| ty)) {
            inside |= scope.has_same_definition(owner);
            in_family |= scope.ancestor_like(owner)?.is_some();
        }
        Ok(match level {
            access::PRIVATE => inside,
            access::FAMILY_AND_ASSEMBLY => in_family && in_assembly,
            access::FAMILY => in_family,
            access::FAMILY_OR_ASSEMBLY => in_family || in_assembly,
            _ => in_assembly,
        })
    }
}

impl Type {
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
