//! Finds at once the faults in a type that loading on demand would find only when they matter.

use cilica_metadata::flags::method;

use crate::{LoadError, LoadErrorKind, Method, Result, Type};

impl Type {
    /// Completes the type, and checks its overrides, its constraints, and that it implements all it must.
    pub fn validate(self) -> Result<()> {
        self.complete()?;
        for related in self.parent()?.into_iter().chain(self.declared_interfaces()?) {
            related.check_constraints()?;
        }
        for own in self.methods() {
            own.vtable_slot()?;
            if own.is_abstract() && !own.is_virtual() {
                return Err(self.error(format_args!(" because its abstract method '{}' is not virtual", own.name())));
            }
        }
        self.validate_explicit_overrides()?;
        if self.is_abstract() { Ok(()) } else { self.validate_implementations() }
    }

    fn validate_explicit_overrides(self) -> Result<()> {
        let module = self.module();
        for row in module.metadata().method_impls_of(self.token()) {
            let declared = module.resolve_method(row.declaration(), self.context())?;
            let body = module.resolve_method(row.body(), self.context())?;
            let is_related = self.ancestor_like(declared.owner())?.is_some()
                || self.interfaces()?.iter().any(|interface| interface.has_same_definition(declared.owner()));
            let problem = match () {
                () if !is_related => "a method of a type that it neither extends nor implements",
                () if !declared.is_virtual() || !(body.is_virtual() || body.is_static()) => {
                    "with a method that is not virtual"
                }
                () if declared.attributes() & method::FINAL != 0 => "a final method",
                () if !can_stand_for(body, declared)? => "with a method whose signature does not match",
                () => continue,
            };
            return Err(self.error(format_args!(" because it overrides {problem}: '{}'", declared.name())));
        }
        Ok(())
    }

    fn validate_implementations(self) -> Result<()> {
        let mut owners = self.interfaces()?.to_vec();
        let mut next = Some(self);
        while let Some(class) = next {
            owners.extend(class.is_abstract().then_some(class));
            next = class.parent()?;
        }
        for required in owners.into_iter().flat_map(Self::methods).filter(|it| it.is_abstract() && !it.is_final()) {
            let is_missing = match self.find_implementation(required) {
                // Faults of default implementations are reported by the calls that meet them.
                Err(error) if error.kind() == LoadErrorKind::AmbiguousImplementation => false,
                found => found?.is_none_or(|method| method.is_abstract() && !method.owner().is_interface()),
            };
            if is_missing {
                let (name, assembly) = (required.name(), self.module().assembly_name());
                let message = format_args!(
                    "Method '{name}' in type '{self}' from assembly '{assembly}' does not have an implementation."
                );
                return Err(LoadError::new(LoadErrorKind::TypeLoad, message));
            }
        }
        Ok(())
    }
}

/// The result of an override in a class may be more specific.
fn can_stand_for(body: Method, declared: Method) -> Result<bool> {
    if body.generic_count() != declared.generic_count() || body.is_static() != declared.is_static() {
        return Ok(false);
    }
    let (offered, wanted) = (body.signature()?, declared.instantiate(body.type_arguments())?.signature()?);
    let is_covariant = !declared.owner().is_interface() && offered.ret.is_reference_type();
    Ok(offered.params == wanted.params
        && (offered.ret == wanted.ret || (is_covariant && offered.ret.can_cast_to(wanted.ret)?)))
}
