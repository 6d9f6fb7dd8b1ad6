//! Which method a virtual, interface or constrained call reaches (II.12.2). Nothing here is cached.

use cilica_metadata::flags::access;
use smallvec::SmallVec;

use crate::compare::{Side, signatures_match};
use crate::definition::Definition;
use crate::{Known, LoadError, LoadErrorKind, Method, Result, Type};

/// Whether an implementation for one instantiation of an interface serves a call on another.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    Exact,
    Variant,
}

impl Fit {
    fn accepts(self, offered: Type, wanted: Type) -> Result<bool> {
        match self {
            Self::Exact => Ok(offered == wanted),
            Self::Variant => {
                Ok(offered != wanted && offered.has_same_definition(wanted) && offered.can_cast_to(wanted)?)
            }
        }
    }

    /// In the order to try them.
    fn all_for(interface: Type) -> &'static [Self] {
        if interface.is_variant() { &[Self::Exact, Self::Variant] } else { &[Self::Exact] }
    }
}

impl Type {
    /// The method that runs when `declared` is called virtually on an object of exactly this type, with the
    /// type arguments of `declared`. If a value type owns the result, it expects an unboxed receiver.
    pub fn resolve_dispatch(self, declared: Method) -> Result<Method> {
        self.find_implementation(declared)?.filter(|method| !method.is_abstract()).ok_or_else(|| {
            let message = format_args!("Method '{declared}' has no implementation in type '{self}'.");
            LoadError::new(LoadErrorKind::EntryPointNotFound, message)
        })
    }

    /// The target of a `constrained.` call on this type, static virtual methods included. A value must be
    /// boxed for it unless the result's owner is this type.
    pub fn resolve_constrained(self, declared: Method) -> Result<Method> {
        self.resolve_dispatch(declared)
    }

    /// As [`Type::resolve_dispatch`], but the result may be abstract or missing.
    pub fn find_implementation(self, declared: Method) -> Result<Option<Method>> {
        if !declared.is_virtual() {
            return Ok(Some(declared));
        }
        let found = if declared.owner().is_interface() {
            self.interface_implementation(declared.generic_definition())?
        } else {
            Some(self.through_slot(declared)?)
        };
        if found.is_some_and(|found| found.is_static() != declared.is_static()) {
            let reason = format_args!(" because only one of '{}' and its implementation is static", declared.name());
            return Err(self.error(reason));
        }
        let arguments = declared.given_arguments();
        found.map(|method| if arguments.is_empty() { Ok(method) } else { method.instantiate(arguments) }).transpose()
    }

    fn through_slot(self, method: Method) -> Result<Method> {
        method.vtable_slot()?.map_or(Ok(method), |slot| self.resolve_virtual_slot(slot))
    }

    fn interface_implementation(self, declared: Method) -> Result<Option<Method>> {
        let interface = declared.owner();
        if self.is_vector() && interface.known().is_some_and(Known::is_vector_interface) {
            return vector_implementation(declared).map(Some);
        }
        let mut next = Some(self).filter(|ty| !ty.is_interface());
        while let Some(class) = next {
            for &fit in Fit::all_for(interface) {
                if let Some(method) = class.own_implementation(declared, fit)? {
                    return self.through_slot(method).map(Some);
                }
            }
            next = class.parent()?;
        }
        for &fit in Fit::all_for(interface) {
            if let Some(method) = self.default_implementation(declared, fit)? {
                return Ok(Some(method));
            }
        }
        // An abstract class may list an interface and leave its methods for a subclass to declare.
        if declared.is_static() || !self.implements(interface)? {
            return Ok(None);
        }
        self.inherited_match(declared)?.map(|method| self.through_slot(method)).transpose()
    }

    /// What this class itself maps an interface method to, as opposed to what it inherits.
    fn own_implementation(self, declared: Method, fit: Fit) -> Result<Option<Method>> {
        if declared.is_static() || fit == Fit::Exact {
            let explicit = self.explicit_implementation(declared, fit)?;
            if explicit.is_some() || declared.is_static() {
                return Ok(explicit);
            }
            return self.implicit_implementation(declared);
        }
        let may_map =
            |own: &Definition| own.lists_interfaces() || own.method_impls_named(declared.name()).next().is_some();
        if !self.definition().is_some_and(may_map) || !self.has_interface_like(declared.owner(), |_| Ok(true))? {
            return Ok(None);
        }
        for &interface in self.interfaces()? {
            if fit.accepts(interface, declared.owner())?
                && let Some(method) = self.own_implementation(declared.rebuilt(interface, &[]), Fit::Exact)?
            {
                return Ok(Some(method));
            }
        }
        Ok(None)
    }

    fn explicit_implementation(self, declared: Method, fit: Fit) -> Result<Option<Method>> {
        self.explicit_override(declared.name(), |overridden| {
            Ok(overridden.has_same_definition(declared) && fit.accepts(overridden.owner(), declared.owner())?)
        })
    }

    /// The class that first lists an interface may match its methods with inherited ones; a class that
    /// lists it again, only with its own.
    fn implicit_implementation(self, declared: Method) -> Result<Option<Method>> {
        let interface = declared.owner();
        if !self.definition().is_some_and(Definition::lists_interfaces) || !self.implements(interface)? {
            return Ok(None);
        }
        if !self.parent()?.map_or(Ok(false), |parent| parent.implements(interface))? {
            return self.inherited_match(declared);
        }
        for listed in self.declared_interfaces()? {
            if listed == interface || listed.implements(interface)? {
                return self.own_match(declared);
            }
        }
        Ok(None)
    }

    fn inherited_match(self, declared: Method) -> Result<Option<Method>> {
        let mut next = Some(self);
        while let Some(class) = next {
            if let Some(method) = class.own_match(declared)? {
                return Ok(Some(method));
            }
            next = class.parent()?;
        }
        Ok(None)
    }

    /// Its public virtual method with the name and signature of `declared`.
    fn own_match(self, declared: Method) -> Result<Option<Method>> {
        let matches = self.matching_rows(declared)?;
        if matches.len() > 1 && !self.is_generic_definition() && !self.type_arguments().is_empty() {
            // `M(T)` and `M(int)` collide in this instantiation; the definition tells them apart.
            let typical = self.generic_definition()?;
            for &interface in typical.interfaces()? {
                if interface.with_arguments_of(self) == declared.owner()
                    && let Some(&row) = typical.matching_rows(declared.rebuilt(interface, &[]))?.first()
                {
                    return Ok(Some(self.method_at(row)));
                }
            }
        }
        Ok(matches.first().map(|&row| self.method_at(row)))
    }

    fn matching_rows(self, declared: Method) -> Result<SmallVec<[u32; 2]>> {
        let mut rows = SmallVec::new();
        let wanted = Side::new(declared.module(), declared.signature_blob(), declared.owner().type_arguments());
        let name = declared.name();
        for (_, row) in self.definition().into_iter().flat_map(|definition| definition.virtuals_named(name)) {
            if row.flags() & access::MASK == access::PUBLIC
                && signatures_match(Side::new(self.module(), row.signature(), self.type_arguments()), wanted)?
            {
                rows.push(row.row());
            }
        }
        Ok(rows)
    }

    /// Replaces the generic parameters of `instance`'s definition by its arguments.
    fn with_arguments_of(self, instance: Self) -> Self {
        match self.kind() {
            _ if !self.contains_generic_parameters() => self,
            crate::TypeKind::Parameter(it) => {
                instance.type_arguments().get(it.index() as usize).copied().unwrap_or(self)
            }
            _ => self.map_parts(|part| part.with_arguments_of(instance)),
        }
    }

    /// The most specific implementation among the interfaces, which is abstract if it was re-abstracted.
    fn default_implementation(self, declared: Method, fit: Fit) -> Result<Option<Method>> {
        let mut candidates = SmallVec::<[Method; 2]>::new();
        for &interface in self.is_interface().then_some(&self).into_iter().chain(self.interfaces()?) {
            if fit.accepts(interface, declared.owner())? {
                candidates.extend((!declared.is_abstract()).then(|| declared.rebuilt(interface, &[])));
            } else {
                candidates.extend(interface.explicit_implementation(declared, fit)?);
            }
        }
        let mut best = None;
        'candidates: for &candidate in &candidates {
            for other in &candidates {
                if other.owner().interfaces()?.contains(&candidate.owner()) {
                    continue 'candidates;
                }
            }
            match best {
                None => best = Some(candidate),
                Some(_) if fit == Fit::Variant => break,
                Some(_) => return Err(self.ambiguity(declared)),
            }
        }
        Ok(best)
    }

    #[cold]
    fn ambiguity(self, declared: Method) -> LoadError {
        let interface = declared.owner();
        let message = format!(
            "Could not call method '{interface}.{}' on interface '{interface}' with type '{self}' from assembly '{}' \
             because there are multiple incompatible interface methods overriding this method.",
            declared.name(),
            self.module().assembly_name()
        );
        LoadError::new(LoadErrorKind::AmbiguousImplementation, message)
    }
}

/// `SZArrayHelper` has a generic method for each method of the generic interfaces of `T[]`.
fn vector_implementation(declared: Method) -> Result<Method> {
    let (system, interface) = (declared.system(), declared.owner());
    let helper = system.known(Known::SzArrayHelper)?.get_method(declared.name(), declared.param_count())?;
    // As on the stock runtime, where it decides which `Equals` a search uses, only enumerators keep a reference type.
    match interface.type_arguments() {
        [element] if element.is_reference_type() && !interface.is(Known::IEnumerable) => {
            helper.instantiate(&[system.object()])
        }
        arguments => helper.instantiate(arguments),
    }
}
