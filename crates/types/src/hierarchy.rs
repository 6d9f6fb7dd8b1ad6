//! A type's parent and interfaces. They are loaded only to their identity.

use std::sync::atomic::Ordering::{Acquire, Release};

use smallvec::SmallVec;

use crate::definition::{Definition, MAX_NESTING};
use crate::{Known, Result, Type, TypeKind, TypeList};

impl Type {
    /// `None` for `Object`, interfaces, pointers, byrefs and generic parameters.
    #[inline]
    pub fn parent(self) -> Result<Option<Self>> {
        let known = &self.0.table.parent;
        match known.load(Acquire) {
            0 => Ok(self.load_parent()?.inspect(|parent| known.store(parent.handle(), Release))),
            // SAFETY: only the line above stores there.
            handle => Ok(Some(unsafe { Self::from_handle(handle) })),
        }
    }

    fn load_parent(self) -> Result<Option<Self>> {
        let Some(definition) = self.definition() else {
            return Ok(match self.kind() {
                TypeKind::Vector(_) | TypeKind::Array(..) => Some(self.system().preloaded(Known::Array)),
                TypeKind::StandIn(_) => Some(self.system().object()),
                _ => None,
            });
        };
        match (definition.parent, definition.metadata().type_def(definition.row)) {
            (Some(parent), Ok(row)) if parent.generic_count != 0 => {
                definition.module.resolve_type(row.extends(), self.context()).map(Some)
            }
            (parent, _) => parent.map(Definition::typical).transpose(),
        }
    }

    /// This type or the ancestor that is an instantiation of `definition`.
    pub(crate) fn ancestor_defined_by(self, definition: &'static Definition) -> Result<Option<Self>> {
        let mut next = Some(self);
        while let Some(ty) = next.filter(|ty| ty.definition() != Some(definition)) {
            next = ty.parent()?;
        }
        Ok(next)
    }

    /// This type or the ancestor that has the same definition as `other`.
    pub fn ancestor_like(self, other: Self) -> Result<Option<Self>> {
        other.definition().map_or(Ok(None), |definition| self.ancestor_defined_by(definition))
    }

    /// Whether `ancestor` is this type or among its parents.
    pub fn derives_from(self, ancestor: Self) -> Result<bool> {
        Ok(self == ancestor || self.ancestor_like(ancestor)? == Some(ancestor))
    }

    /// Every interface that it implements, the inherited ones first. An array has only those of `Array`.
    #[inline]
    pub fn interfaces(self) -> Result<&'static [Self]> {
        self.nested_interfaces(0)
    }

    #[inline]
    fn nested_interfaces(self, depth: u32) -> Result<&'static [Self]> {
        self.0.interfaces.get_or_load(|| self.load_interfaces(depth)).copied()
    }

    fn load_interfaces(self, depth: u32) -> Result<&'static &'static [Self]> {
        if depth > MAX_NESTING {
            return Err(self.error(" because its interfaces inherit from themselves"));
        }
        let inherited = match self.parent()? {
            Some(parent) => parent.nested_interfaces(depth + 1)?,
            None => &[],
        };
        let mut all = SmallVec::<[Self; 40]>::from_slice(inherited);
        for declared in self.declared_interfaces()? {
            if all.contains(&declared) {
                continue;
            }
            all.push(declared);
            for &implied in declared.nested_interfaces(depth + 1)? {
                if !all.contains(&implied) {
                    all.push(implied);
                }
            }
        }
        let arena = &self.lifetime().0.arena;
        Ok(match all.len() {
            0 => const { &(&[] as &[Self]) },
            count if count == inherited.len() => arena.alloc(inherited),
            _ => arena.alloc(arena.copy(&all)),
        })
    }

    /// Those that its own metadata lists.
    pub(crate) fn declared_interfaces(self) -> Result<TypeList> {
        let Some(definition) = self.definition() else { return Ok(TypeList::new()) };
        let mut declared = TypeList::new();
        for row in definition.metadata().interface_impls_of(definition.token()) {
            let interface = definition.module.resolve_type(row.interface(), self.context())?;
            if !interface.is_interface() {
                return Err(self.error(" because it attempts to implement a class as an interface"));
            }
            declared.push(interface);
        }
        Ok(declared)
    }
}
