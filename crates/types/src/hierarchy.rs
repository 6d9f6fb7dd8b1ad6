//! A type's ancestors. They are loaded only to their identity.

use std::sync::atomic::Ordering::{Acquire, Release};

use crate::definition::Definition;
use crate::{Known, Result, Type, TypeKind};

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
}
