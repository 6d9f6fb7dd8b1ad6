//! Rules that a definition can break and still be laid out and dispatched on. They are checked once,
//! when a type is first completed, and not at all for the class library, whose start-up they would slow.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use cilica_metadata::flags::{access, generic_param, method, type_def};
use cilica_metadata::signature::{TypeHead, kind};
use cilica_metadata::{Blob, ElementType, Table, Token};
use hashbrown::{HashMap, HashSet};

use crate::definition::Definition;
use crate::{InModule, Known, LoadError, LoadErrorKind, Method, Module, Result, Type, TypeKind, TypeSystem};

const MAX_MEMBERS: usize = u16::MAX as usize;

/// Rows of a table, a bit each.
#[derive(Clone, Copy)]
pub struct RowSet<Bytes>(pub Bytes);

impl RowSet<&[u8]> {
    fn contains(self, row: u32) -> bool {
        self.0.get(row as usize / 8).is_some_and(|byte| byte >> (row % 8) & 1 != 0)
    }
}

/// Gives TypeDef rows that [`Module::check_types`] has passed in another process.
pub(crate) type ValidTypes = Box<dyn Fn(Module) -> Option<RowSet<&'static [u8]>> + Send + Sync>;

impl TypeSystem {
    /// Those types are not checked again. The source is asked until it answers, and must load no assembly.
    pub fn take_valid_types_from(&self, source: ValidTypes) {
        self.valid_types.get_or_init(|| source);
    }
}

impl Module {
    fn is_in_class_library(self) -> bool {
        let directory = |module: Self| module.path().and_then(std::path::Path::parent);
        self.is_corelib()
            || *self.0.is_in_class_library.get_or_init(|| directory(self) == directory(self.system().corelib()))
    }

    fn is_known_valid(self, row: u32) -> bool {
        let ask = || self.system().valid_types.get()?(self).map(|rows| self.0.valid_types.get_or_init(|| rows));
        self.0.valid_types.get().or_else(ask).is_some_and(|rows| rows.contains(row))
    }

    /// Whether the type in a TypeDef row has been validated, in this process or another.
    pub fn has_validated(self, row: u32) -> bool {
        self.0.type_defs.get(row).is_some_and(|it| it.is_validated.load(Relaxed)) || self.is_known_valid(row)
    }

    /// The TypeDef rows that are wanted and need no checking again. Empty for the class library.
    pub fn check_types(self, is_wanted: impl Fn(u32) -> bool) -> RowSet<Vec<u8>> {
        let mut bytes = Vec::new();
        let count = if self.is_in_class_library() { 0 } else { self.metadata().row_count(Table::TypeDef) };
        for row in (1..=count).filter(|&row| is_wanted(row)) {
            let check =
                || self.definition(row).and_then(|it| it.check().map(|()| it.interfaces_may_collapse.load(Relaxed)));
            if matches!(crate::with_all_bound(check), (Ok(false), true)) {
                bytes.resize(row as usize / 8 + 1, 0);
                bytes[row as usize / 8] |= 1 << (row % 8);
            }
        }
        RowSet(bytes)
    }
}

impl Definition {
    fn validate(&'static self) -> Result<()> {
        if self.is_validated.load(Acquire) {
            return Ok(());
        }
        if !self.module.is_in_class_library() {
            if !self.module.is_known_valid(self.row) {
                self.check()?;
            }
            // An interface is not completed for the sake of a class that implements it.
            self.interfaces(0)?.iter().filter(|it| it.is_variant).try_for_each(|it| it.validate())?;
        }
        self.is_validated.store(true, Release);
        Ok(())
    }

    fn check(&'static self) -> Result<()> {
        let ty = self.typical()?;
        self.validate_form()?;
        if ty.has_infinite_closure()? {
            return Err(self.error(" because it has recursive generic definition"));
        }
        ty.validate_implementations(|method| self.may_implement(method))?;
        ty.validate_overrides()?;
        // What remains to check of an instantiation. `validate` has the interfaces' definitions checked.
        ty.interfaces()?.iter().filter(|it| it.is_variant()).try_for_each(|it| it.validate_distinct_interfaces())?;
        ty.validate_override_targets()?;
        if self.generic_count != 0 {
            let own = ty.own_interfaces()?;
            let repeats = |(index, it): (usize, &Type)| own[..index].iter().any(|other| other.has_same_definition(*it));
            self.interfaces_may_collapse.store(own.iter().enumerate().any(repeats), Relaxed);
        }
        if self.is_variant {
            ty.methods().filter(|method| method.is_virtual()).try_for_each(Method::validate_variance)?;
            for interface in ty.declared_interfaces()? {
                if !interface.is_valid_at(true, false)? {
                    return Err(self.error(format_args!(
                        " because '{interface}' uses a variant type parameter in the wrong position"
                    )));
                }
            }
        }
        Ok(())
    }

    fn validate_form(&self) -> Result<()> {
        let layout = |definition: &Self| definition.attributes & type_def::LAYOUT_MASK;
        if layout(self) == type_def::EXPLICIT_LAYOUT && self.generic_count != 0 {
            return Err(self.error(" because generic types cannot have explicit layout"));
        }
        let is_root = |parent: &Self| matches!(parent.known, Some(Known::Object | Known::ValueType | Known::Enum));
        let parent_is_auto = self.parent.is_some_and(|it| layout(it) == type_def::AUTO_LAYOUT && !is_root(it));
        if layout(self) != type_def::AUTO_LAYOUT && parent_is_auto {
            return Err(self.error(" because the format is invalid"));
        }
        let metadata = self.metadata();
        if metadata.fields_of(self.row).count() > MAX_MEMBERS || self.generic_count as usize > MAX_MEMBERS {
            return Err(self.error(" because it has too many fields or type parameters"));
        }
        if self.field_rows().any(|row| row.flags() & access::MASK > access::PUBLIC) {
            return Err(self.error(" because a field has an invalid accessibility"));
        }
        let parent = metadata.type_def(self.row).in_module(self.module)?.extends();
        let is_struct = |token| self.module.resolve_definition(token, 0).is_ok_and(|it| it.is_value_type());
        if metadata.interface_impls_of(self.token()).any(|row| is_struct(row.interface())) {
            return Err(self.error(" because it attempts to implement a struct as an interface"));
        }
        if metadata.interface_impls_of(self.token()).any(|row| self.is_type_parameter(row.interface())) {
            return Err(self.error(" because it attempts to implement a formal type parameter"));
        }
        let root = Some(("System", "Object"));
        if self.is_interface() && !parent.is_nil() && metadata.type_name(parent) != root {
            return Err(self.error(" because an interface may not extend a class"));
        }
        Ok(())
    }

    pub fn is_type_parameter(&self, token: Token) -> bool {
        let specification = self.metadata().type_spec(token.row()).ok().filter(|_| token.is(Table::TypeSpec));
        specification.is_some_and(|it| {
            matches!(Blob::new(it.signature()).type_head(), Ok(TypeHead::Var(_) | TypeHead::MethodVar(_)))
        })
    }

    /// Cheap, and true of every method that has an implementation here.
    fn may_implement(&self, method: Method) -> bool {
        self.virtuals_named(method.name()).next().is_some() || self.method_impls_named(method.name()).next().is_some()
    }
}

impl Type {
    /// Completes a type that was built at run time, with every check that loading would make or skip.
    pub fn validate(self) -> Result<()> {
        self.complete()?;
        for related in self.parent()?.into_iter().chain(self.declared_interfaces()?) {
            related.check_constraints()?;
        }
        for own in self.methods() {
            if let Some(header) = own.header() {
                own.validate_receiver(header.has_this() || header.explicit_this())?;
            }
            own.vtable_slot()?;
            if own.is_class_constructor() && own.signature_blob() != [kind::DEFAULT, 0, ElementType::Void as u8] {
                return Err(self.error(" because its class constructor has an invalid signature"));
            }
            if own.is_abstract() && !own.is_virtual() {
                return Err(self.error(format_args!(" because its abstract method '{}' is not virtual", own.name())));
            }
        }
        self.validate_explicit_overrides()?;
        self.validate_implementations(|_| false)
    }

    fn validate_explicit_overrides(self) -> Result<()> {
        let (module, mut seen) = (self.module(), HashMap::new());
        for row in module.metadata().method_impls_of(self.token()) {
            let declared = module.resolve_method(row.declaration(), self.context())?;
            let body = module.resolve_method(row.body(), self.context())?;
            let is_repeated = seen.insert(declared, body).is_some_and(|other| other != body);
            let is_related = self.ancestor_like(declared.owner())?.is_some()
                || self.interfaces()?.iter().any(|interface| interface.has_same_definition(declared.owner()));
            let problem = match () {
                () if !is_related => "a method of a type that it neither extends nor implements",
                () if !declared.is_virtual() || !(body.is_virtual() || body.is_static()) => {
                    "with a method that is not virtual"
                }
                () if declared.attributes() & method::FINAL != 0 => "a final method",
                () if body == declared => "a method with itself",
                () if is_repeated => "a method more than once",
                () if !can_stand_for(body, declared)? => "with a method whose signature does not match",
                () => continue,
            };
            return Err(self.error(format_args!(" because it overrides {problem}: '{}'", declared.name())));
        }
        Ok(())
    }

    fn validate_implementations(self, is_excused: impl Fn(Method) -> bool) -> Result<()> {
        if self.is_abstract() {
            return Ok(());
        }
        let mut ancestors = Vec::new();
        let mut next = self.parent()?;
        while let Some(ancestor) = next.filter(|ancestor| ancestor.is_abstract()) {
            ancestors.push(ancestor);
            next = ancestor.parent()?;
        }
        // The nearest concrete ancestor answers for the interfaces that it has.
        let settled = next.map_or(Ok(&[][..]), Self::interfaces)?;
        for &declarer in self.interfaces()?.iter().filter(|it| !settled.contains(it)).chain(&ancestors) {
            for method in declarer.methods().filter(|method| method.is_abstract() && !is_excused(*method)) {
                let is_missing = match self.find_implementation(method) {
                    // A default implementation may be ambiguous, or abstract again, until it is called.
                    Ok(found) if declarer.is_interface() => found.is_none(),
                    Ok(found) => found.is_none_or(Method::is_abstract),
                    Err(error) if error.kind() == LoadErrorKind::AmbiguousImplementation => false,
                    Err(error) => return Err(error),
                };
                if is_missing && !method.is_final() {
                    let (name, assembly) = (method.name(), self.module().assembly_name());
                    let message = format_args!(
                        "Method '{name}' in type '{self}' from assembly '{assembly}' does not have an implementation."
                    );
                    return Err(LoadError::new(LoadErrorKind::TypeLoad, message));
                }
            }
        }
        Ok(())
    }

    /// Makes the checks of completion, for a type whose values are used without that.
    #[inline]
    pub fn validate_definition(self) -> Result<()> {
        let Some(definition) = self.definition() else { return Ok(()) };
        definition.validate()?;
        if definition.interfaces_may_collapse.load(Relaxed) { self.validate_distinct_interfaces() } else { Ok(()) }
    }

    /// Those that it lists, and theirs; not those that it only inherits.
    fn own_interfaces(self) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for declared in self.declared_interfaces()? {
            for &interface in [declared].iter().chain(declared.interfaces()?) {
                all.extend((!all.contains(&interface)).then_some(interface));
            }
        }
        Ok(all)
    }

    /// II.12.2: `I<T>` and `I<U>` of one class must not become the same interface.
    fn validate_distinct_interfaces(self) -> Result<()> {
        if self.own_interfaces()?.len() < self.generic_definition()?.own_interfaces()?.len() {
            return Err(self.error(" because it has overlapping interfaces"));
        }
        Ok(())
    }

    fn validate_override_targets(self) -> Result<()> {
        let (module, mut filled, mut bodies) = (self.module(), HashMap::new(), HashSet::new());
        for row in module.metadata().method_impls_of(self.token()) {
            let owner =
                module.resolve_named_owner(row.declaration(), self.context()).map_err(|error| match error.kind() {
                    LoadErrorKind::BadImageFormat => self.error(" because it overrides a method of a malformed type"),
                    _ => error,
                })?;
            if owner.is_interface() {
                continue;
            }
            let declared =
                module.resolve_method(row.declaration(), self.context()).map_err(|error| match error.kind() {
                    LoadErrorKind::MissingMethod if owner == self => {
                        self.error(" because it overrides a method that it does not have")
                    }
                    _ => error,
                })?;
            let is_refilled = filled.insert(declared.vtable_slot()?, row.body()).is_some_and(|body| body != row.body());
            let is_body =
                declared.owner() == self && declared.token() != row.body() && bodies.contains(&declared.token());
            if is_refilled || is_body {
                return Err(self.error(format_args!(" because it overrides '{}' more than once", declared.name())));
            }
            bodies.insert(row.body());
        }
        Ok(())
    }

    /// II.9.9: a generic override may not ask more of its type arguments.
    fn validate_overrides(self) -> Result<()> {
        let Some(definition) = self.definition().filter(|_| !self.is_interface()) else { return Ok(()) };
        let is_generic = |signature| Blob::new(signature).method_header().is_ok_and(|it| it.generic_count != 0);
        for row in definition.method_rows().filter(|row| is_generic(row.signature())) {
            let method = self.method_at(row.row());
            if method.generic_count() as usize > MAX_MEMBERS {
                return Err(self.error(format_args!(" because '{}' has too many type parameters", method.name())));
            }
            let Some(slot) = method.vtable_slot()?.filter(|&slot| slot < definition.first_slot) else { continue };
            let inherited = self.slot_declaration(slot)?;
            let is_constrained = |parameter: &Type| match parameter.kind() {
                TypeKind::Parameter(it) => {
                    it.constraints().map(|all| all.iter().any(|ty| !ty.is(Known::Object) && !ty.is(Known::ValueType)))
                }
                _ => Ok(false),
            };
            for (own, other) in method.type_arguments().iter().zip(inherited.type_arguments()) {
                if is_constrained(own)? && !is_constrained(other)? {
                    return Err(
                        self.error(format_args!(" because '{}' adds constraints to what it overrides", method.name()))
                    );
                }
            }
        }
        Ok(())
    }

    /// II.9.7: whether it may appear where values flow out, in, or both.
    fn is_valid_at(self, flows_out: bool, flows_in: bool) -> Result<bool> {
        let variance = |ty: Self| match ty.kind() {
            TypeKind::Parameter(parameter) => parameter.attributes() & generic_param::VARIANCE_MASK,
            _ => 0,
        };
        if let Some(element) = self.element() {
            return if self.is_array() {
                element.is_valid_at(flows_out, flows_in)
            } else {
                element.is_valid_at(true, true)
            };
        }
        for (&argument, &parameter) in self.type_arguments().iter().zip(self.generic_definition()?.type_arguments()) {
            let is_valid = match variance(parameter) {
                generic_param::COVARIANT => argument.is_valid_at(flows_out, flows_in)?,
                generic_param::CONTRAVARIANT => argument.is_valid_at(flows_in, flows_out)?,
                _ => argument.is_valid_at(true, true)?,
            };
            if !is_valid {
                return Ok(false);
            }
        }
        Ok(match variance(self) {
            generic_param::COVARIANT => !flows_in,
            generic_param::CONTRAVARIANT => !flows_out,
            _ => true,
        })
    }
}

impl Method {
    /// Checked with the signature, in any assembly: some code goes by the flags, and some by the signature.
    pub(crate) fn validate_receiver(self, is_in_signature: bool) -> Result<()> {
        if is_in_signature == self.is_static() {
            let reason = format_args!(" because the signature and the flags of '{}' disagree on `this`", self.name());
            return Err(self.owner().error(reason));
        }
        Ok(())
    }

    fn validate_variance(self) -> Result<()> {
        let signature = self.signature()?;
        // A constraint is a demand on the caller, as a parameter is.
        let mut demands = signature.params.to_vec();
        for parameter in self.type_arguments() {
            if let TypeKind::Parameter(parameter) = parameter.kind() {
                demands.extend(parameter.constraints()?);
            }
        }
        for (ty, is_result) in demands.into_iter().map(|ty| (ty, false)).chain([(signature.ret, true)]) {
            if !ty.is_valid_at(is_result, !is_result)? {
                let reason =
                    format_args!(" because '{}' uses a variant type parameter in the wrong position", self.name());
                return Err(self.owner().error(reason));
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
