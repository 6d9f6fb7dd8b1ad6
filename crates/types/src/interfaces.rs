//! The interfaces of a type, loaded only to their identity.
//!
//! A generic collection has a dozen, each an instantiation of its own. Most questions are answered from definitions and
//! from the one instantiation that they are about, so few types ever get their whole list.

use smallvec::SmallVec;

use crate::definition::{Definition, MAX_NESTING};
use crate::{Result, Type, TypeList};

/// Generic ones can double at each level of inheritance.
const MOST_INTERFACES: usize = 10_000;

type Definitions = &'static [&'static Definition];

impl Definition {
    /// Of every interface that it implements.
    #[inline]
    pub fn interfaces(&'static self, depth: u32) -> Result<Definitions> {
        self.interfaces.get_or_load(|| self.load_interfaces(depth)).copied()
    }

    fn load_interfaces(&'static self, depth: u32) -> Result<&'static Definitions> {
        if depth > MAX_NESTING {
            return Err(self.error(" because its interfaces inherit from themselves"));
        }
        let inherited = self.parent.map_or(Ok(&[][..]), |parent| parent.interfaces(depth + 1))?;
        let mut all = SmallVec::<[&Self; 40]>::from_slice(inherited);
        for row in self.metadata().interface_impls_of(self.token()) {
            let declared = match self.module.resolve_definition(row.interface(), 0) {
                Ok(declared) if declared.is_interface() => declared,
                _ => {
                    self.module.resolve_type(row.interface(), self.typical()?.context())?;
                    return Err(self.error(" because it attempts to implement a class as an interface"));
                }
            };
            if !all.contains(&declared) {
                all.push(declared);
                add_missing(&mut all, declared.interfaces(depth + 1)?);
            }
        }
        let arena = &self.module.lifetime().0.arena;
        Ok(match self.parent.and_then(|parent| parent.interfaces.get()) {
            _ if all.is_empty() => const { &(&[] as Definitions) },
            Some(same) if all.len() == inherited.len() => same,
            _ => arena.alloc(arena.copy(&all)),
        })
    }

    pub fn lists_interfaces(&self) -> bool {
        self.metadata().interface_impls_of(self.token()).next().is_some()
    }
}

fn add_missing<T: Copy + PartialEq>(all: &mut SmallVec<[T; 40]>, more: &[T]) {
    for &item in more {
        if !all.contains(&item) {
            all.push(item);
        }
    }
}

impl Type {
    /// Whether it is among [`Type::interfaces`].
    pub fn implements(self, interface: Self) -> Result<bool> {
        self.has_interface_like(interface, |found| Ok(found == interface))
    }

    /// Whether one of its interfaces has the definition of `like`, and passes the test. `like` itself must pass.
    pub(crate) fn has_interface_like(self, like: Self, test: impl Fn(Self) -> Result<bool>) -> Result<bool> {
        if let (None, Some(own), Some(wanted)) = (self.0.interfaces.get(), self.definition(), like.definition()) {
            let has_any = own.interfaces(0)?.contains(&wanted);
            if !has_any || wanted.generic_count == 0 {
                return Ok(has_any);
            }
            let mut next = Some(self);
            while let Some((class, definition)) = next.and_then(|class| Some((class, class.definition()?))) {
                for row in definition.metadata().interface_impls_of(definition.token()) {
                    if definition.module.resolve_definition(row.interface(), 0)? == wanted
                        && test(definition.module.resolve_type(row.interface(), class.context())?)?
                    {
                        return Ok(true);
                    }
                }
                next = class.parent()?;
            }
        }
        for &interface in self.interfaces()?.iter().filter(|it| it.has_same_definition(like)) {
            if test(interface)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Every interface that it implements, the inherited ones first. An array has only those of `Array`.
    #[inline]
    pub fn interfaces(self) -> Result<&'static [Self]> {
        self.0.interfaces.get_or_load(|| self.load_interfaces()).copied()
    }

    fn load_interfaces(self) -> Result<&'static &'static [Self]> {
        // This finds any cycle.
        self.definition().map(|definition| definition.interfaces(0)).transpose()?;
        let parent = self.parent()?;
        let inherited = parent.map_or(Ok(&[][..]), Self::interfaces)?;
        let mut all = SmallVec::<[Self; 40]>::from_slice(inherited);
        for declared in self.declared_interfaces()? {
            if !all.contains(&declared) {
                all.push(declared);
                add_missing(&mut all, declared.interfaces()?);
            }
            if let Some(definition) = self.definition().filter(|_| all.len() > MOST_INTERFACES) {
                return Err(definition.error(" because it has more than 10,000 interfaces"));
            }
        }
        let arena = &self.lifetime().0.arena;
        Ok(match parent.and_then(|parent| parent.0.interfaces.get()) {
            _ if all.is_empty() => const { &(&[] as &[Self]) },
            Some(same) if all.len() == inherited.len() => same,
            _ => arena.alloc(arena.copy(&all)),
        })
    }

    /// Those that its own metadata lists.
    pub(crate) fn declared_interfaces(self) -> Result<TypeList> {
        let Some(definition) = self.definition() else { return Ok(TypeList::new()) };
        let rows = definition.metadata().interface_impls_of(definition.token());
        rows.map(|row| definition.module.resolve_type(row.interface(), self.context())).collect()
    }
}
