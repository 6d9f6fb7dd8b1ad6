//! A method of an exact type, with exact type arguments of its own if it is generic.

use std::any::Any;
use std::sync::atomic::AtomicUsize;

use cilica_metadata::flags::{access, method, method_impl};
use cilica_metadata::signature::MethodHeader;
use cilica_metadata::{Blob, MethodBody, Table, Token, rows};

use crate::arguments::Arguments;
use crate::intern::{Interned, hash_of};
use crate::publish::Once;
use crate::{
    ArrayMethod, Context, InModule, Lifetime, LoadError, Module, Result, Signature, SignatureReader, Type, TypeSystem,
};

/// Large programs have tens of thousands of these, so what follows from the owner is not repeated.
pub(crate) struct MethodData {
    pub owner: Type,
    /// Of the MethodDef table, or [`UNDECLARED`].
    row: u32,
    attributes: u16,
    impl_attributes: u16,
    /// Empty for a generic method's definition too.
    arguments: Arguments,
    signature: Once<Signature>,
    attachment: AtomicUsize,
}

/// Marks the `data` of an [`Undeclared`].
const UNDECLARED: u32 = u32::MAX;

/// A method that no metadata declares.
#[repr(C)]
struct Undeclared {
    data: MethodData,
    source: Source,
}

enum Source {
    Array(ArrayMethod),
    Synthetic { lifetime: Lifetime, module: Module, name: &'static str, payload: Box<dyn Any + Send + Sync> },
}

impl Interned for MethodData {
    fn stored_hash(&self) -> u32 {
        match self.source() {
            Some(Source::Array(method)) => hash_of((self.owner, method)),
            _ => hash_of((self.owner, self.row, self.arguments.get())),
        }
    }
}

impl MethodData {
    fn new(owner: Type, row: u32, (attributes, impl_attributes): (u16, u16), arguments: Arguments) -> Self {
        Self { owner, row, attributes, impl_attributes, arguments, signature: Once::default(), attachment: 0.into() }
    }

    fn undeclared(lifetime: Lifetime, owner: Type, attributes: u16, source: Source) -> &'static Self {
        let data = Self::new(owner, UNDECLARED, (access::PUBLIC | attributes, 0), Arguments::NONE);
        &lifetime.keep(Undeclared { data, source }).data
    }

    #[inline]
    fn source(&self) -> Option<&Source> {
        let whole = std::ptr::with_exposed_provenance::<Undeclared>(std::ptr::from_ref(self).addr());
        // SAFETY: only `undeclared` gives a record this row, as the first field of an `Undeclared` in an arena.
        (self.row == UNDECLARED).then(|| unsafe { &(*whole).source })
    }
}

#[derive(Clone, Copy)]
pub struct Method(pub(crate) &'static MethodData);

handle!(Method, MethodData);

/// Where a P/Invoke's target is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NativeImport {
    pub library: &'static str,
    pub entry_point: &'static str,
    /// See [`cilica_metadata::flags::pinvoke`].
    pub attributes: u16,
}

impl TypeSystem {
    /// A new method that no metadata describes: an IL stub or a `DynamicMethod`. It is static unless
    /// the signature has a receiver, and never shares code.
    pub fn synthetic_method(
        &self,
        name: &str,
        owner: Type,
        module: Module,
        signature: Signature,
        payload: Box<dyn Any + Send + Sync>,
    ) -> Method {
        let lifetime = signature.lifetime().join(owner.lifetime()).join(module.lifetime());
        lifetime.synthetic_method(name, owner, module, signature, payload)
    }
}

impl Lifetime {
    /// As [`TypeSystem::synthetic_method`], for a method that is freed with this lifetime.
    pub fn synthetic_method(
        self,
        name: &str,
        owner: Type,
        module: Module,
        signature: Signature,
        payload: Box<dyn Any + Send + Sync>,
    ) -> Method {
        [owner.lifetime(), module.lifetime(), signature.lifetime()].into_iter().for_each(|other| self.need(other));
        // Names from metadata are followed by a NUL, which CoreLib counts on.
        let name = &self.0.arena.text(&format!("{name}\0"))[..name.len()];
        let attributes = if signature.has_this { 0 } else { method::STATIC };
        let source = Source::Synthetic { lifetime: self, module, name, payload };
        let data = MethodData::undeclared(self, owner, attributes, source);
        data.signature.publish(self.keep(signature));
        Method(data)
    }
}

impl Type {
    /// The method for one of the definition's own MethodDef rows.
    #[inline]
    pub(crate) fn method_at(self, row: u32) -> Method {
        self.instantiated_method_at(row, &[])
    }

    /// The row must be one of the definition's own, and the arguments none or all that the method takes.
    pub fn instantiated_method_at(self, row: u32, arguments: &[Self]) -> Method {
        assert_ne!(row, UNDECLARED);
        let (lifetime, module) = (self.lifetime().with(arguments), self.module());
        let make = |_| {
            let attributes = module.metadata().method_def(row).map_or((0, 0), |it| (it.flags(), it.impl_flags()));
            lifetime.keep(MethodData::new(self, row, attributes, Arguments::new(&lifetime.0.arena, arguments)))
        };
        if arguments.is_empty() && self.type_arguments().is_empty() {
            let methods = &module.0.methods;
            return Method(methods.get(row).unwrap_or_else(|| methods.publish(&lifetime.0.arena, row, make(0))));
        }
        let matches = |data: &MethodData| data.owner == self && data.row == row && data.arguments.get() == arguments;
        Method(lifetime.0.methods.intern(&lifetime.0.arena, (self, row, arguments), matches, make))
    }

    pub(crate) fn array_method(self, method: ArrayMethod) -> Method {
        let lifetime = self.lifetime();
        let attributes = if matches!(method, ArrayMethod::Constructor(_)) { method::RUNTIME_SPECIAL_NAME } else { 0 };
        Method(lifetime.0.methods.intern(
            &lifetime.0.arena,
            (self, method),
            |data| data.owner == self && matches!(data.source(), Some(Source::Array(it)) if *it == method),
            |_| MethodData::undeclared(lifetime, self, attributes, Source::Array(method)),
        ))
    }
}

macro_rules! flag_tests {
    ($($name:ident: $word:ident & $flag:expr;)*) => {
        $(#[inline]
        pub fn $name(self) -> bool {
            self.0.$word & $flag != 0
        })*
    };
}

impl Method {
    flag_tests! {
        is_static: attributes & method::STATIC;
        is_virtual: attributes & method::VIRTUAL;
        is_abstract: attributes & method::ABSTRACT;
        is_final: attributes & method::FINAL;
        is_pinvoke: attributes & method::PINVOKE;
        requires_security_object: attributes & method::REQUIRE_SECURITY_OBJECT;
        is_internal_call: impl_attributes & method_impl::INTERNAL_CALL;
        is_synchronized: impl_attributes & method_impl::SYNCHRONIZED;
        is_no_inlining: impl_attributes & method_impl::NO_INLINING;
        is_no_optimization: impl_attributes & method_impl::NO_OPTIMIZATION;
        is_aggressive_inlining: impl_attributes & method_impl::AGGRESSIVE_INLINING;
        is_aggressive_optimization: impl_attributes & method_impl::AGGRESSIVE_OPTIMIZATION;
    }

    #[inline]
    pub fn lifetime(self) -> Lifetime {
        match self.0.source() {
            Some(Source::Synthetic { lifetime, .. }) => *lifetime,
            _ => self.owner().lifetime().youngest_with(self.given_arguments()),
        }
    }

    #[inline]
    pub fn system(self) -> &'static TypeSystem {
        self.owner().system()
    }

    #[inline]
    pub fn owner(self) -> Type {
        self.0.owner
    }

    #[inline]
    pub fn module(self) -> Module {
        match self.0.source() {
            Some(Source::Synthetic { module, .. }) => *module,
            _ => self.owner().module(),
        }
    }

    /// The nil MethodDef for array and synthetic methods.
    #[inline]
    pub fn token(self) -> Token {
        Token::new(Table::MethodDef, if self.0.row == UNDECLARED { 0 } else { self.0.row })
    }

    #[inline]
    fn metadata_row(self) -> Option<rows::MethodDef<'static, 'static>> {
        self.module().metadata().method_def(self.token().row()).ok()
    }

    /// Quicker than comparing its name, which has to be measured and checked first.
    pub fn is_named(self, name: &str) -> bool {
        self.metadata_row().map_or_else(|| self.name() == name, |row| row.is_named(name))
    }

    /// A NUL follows it in memory.
    pub fn name(self) -> &'static str {
        match self.0.source() {
            None => self.metadata_row().map_or("", |row| row.name()),
            Some(Source::Array(method)) => method.name(),
            Some(Source::Synthetic { name, .. }) => name,
        }
    }

    /// See [`method`].
    #[inline]
    pub fn attributes(self) -> u16 {
        self.0.attributes
    }

    /// See [`method_impl`].
    #[inline]
    pub fn impl_attributes(self) -> u16 {
        self.0.impl_attributes
    }

    /// The runtime supplies its code, as for the members of a delegate.
    pub fn is_runtime_implemented(self) -> bool {
        self.impl_attributes() & method_impl::CODE_TYPE_MASK == method_impl::RUNTIME
    }

    /// An instance constructor.
    pub fn is_constructor(self) -> bool {
        self.attributes() & (method::RUNTIME_SPECIAL_NAME | method::STATIC) == method::RUNTIME_SPECIAL_NAME
            && self.name() == ".ctor"
    }

    pub fn is_class_constructor(self) -> bool {
        self.owner()
            .definition()
            .is_some_and(|it| it.class_constructor != 0 && it.class_constructor == self.token().row())
    }

    pub fn has_attribute(self, namespace: &str, name: &str) -> bool {
        !self.token().is_nil() && self.module().metadata().find_attribute(self.token(), namespace, name).is_some()
    }

    pub fn array_method(self) -> Option<ArrayMethod> {
        if let Some(Source::Array(method)) = self.0.source() { Some(*method) } else { None }
    }

    /// What a synthetic method was made with.
    #[inline]
    pub fn payload(self) -> Option<&'static (dyn Any + Send + Sync)> {
        if let Some(Source::Synthetic { payload, .. }) = self.0.source() { Some(&**payload) } else { None }
    }

    pub fn is_synthetic(self) -> bool {
        self.payload().is_some()
    }

    /// Empty for array and synthetic methods.
    pub fn signature_blob(self) -> &'static [u8] {
        self.metadata_row().map_or(&[], |row| row.signature())
    }

    pub(crate) fn header(self) -> Option<MethodHeader> {
        Blob::new(self.signature_blob()).method_header().ok()
    }

    /// Not counting the receiver. Loads nothing.
    pub fn param_count(self) -> u32 {
        self.header().map_or_else(|| self.signature().map_or(0, |it| it.params.len() as u32), |it| it.param_count)
    }

    /// How many type parameters the method itself has.
    pub fn generic_count(self) -> u32 {
        self.header().map_or(0, |header| header.generic_count)
    }

    /// Generic, and not given type arguments of its own.
    pub fn is_generic_definition(self) -> bool {
        self.0.arguments.is_empty() && self.generic_count() != 0
    }

    /// Its own; for a generic definition, its parameters.
    #[inline]
    pub fn type_arguments(self) -> &'static [Type] {
        if self.is_generic_definition() { self.own_parameters() } else { self.given_arguments() }
    }

    #[cold]
    fn own_parameters(self) -> &'static [Type] {
        self.system().type_list(&self.module().generic_parameters(self.token()).unwrap_or_default())
    }

    /// Its own, and none for a generic definition.
    #[inline]
    pub fn given_arguments(self) -> &'static [Type] {
        self.0.arguments.get()
    }

    /// For the tokens in its body and signature.
    #[inline]
    pub fn context(self) -> Context<'static> {
        Context { type_arguments: self.owner().type_arguments(), method_arguments: self.type_arguments() }
    }

    pub fn contains_generic_parameters(self) -> bool {
        self.owner().contains_generic_parameters()
            || self.type_arguments().iter().any(|it| it.contains_generic_parameters())
    }

    /// The types are loaded only to their identity.
    #[inline]
    pub fn signature(self) -> Result<&'static Signature> {
        self.0.signature.get_or_load(|| {
            let signature = match self.array_method() {
                Some(method) => method.signature(self.owner())?,
                _ => SignatureReader::new(self.module(), self.context(), self.signature_blob()).read_method()?,
            };
            self.validate_receiver(signature.has_this || signature.explicit_this)?;
            Ok(self.lifetime().0.arena.alloc(signature))
        })
    }

    /// The type of argument 0 of an instance method: a byref, if the owner is a value type.
    pub fn receiver_type(self) -> Result<Type> {
        if self.owner().is_value_type() { self.owner().byref() } else { Ok(self.owner()) }
    }

    pub fn has_body(self) -> bool {
        self.impl_attributes() & method_impl::CODE_TYPE_MASK == method_impl::IL
            && self.metadata_row().is_some_and(|row| row.rva() != 0)
    }

    /// Whether its IL came in an update, so that the PDB does not describe it.
    pub fn is_edited(self) -> bool {
        let first = self.module().image().added_code().first();
        first.is_some_and(|first| self.metadata_row().is_some_and(|row| row.rva() >= first.0))
    }

    /// `None` if the metadata gives it no IL. Parsed at each call.
    pub fn body(self) -> Result<Option<MethodBody<'static>>> {
        let Some(row) = self.metadata_row().filter(|_| self.has_body()) else { return Ok(None) };
        MethodBody::parse(self.module().data_at(row.rva())?, row.rva()).map(Some).in_module(self.module())
    }

    pub fn native_import(self) -> Option<NativeImport> {
        let metadata = self.module().metadata();
        let row = self.is_pinvoke().then(|| metadata.impl_map_of(self.token()))??;
        let entry_point = Some(row.import_name()).filter(|name| !name.is_empty()).unwrap_or_else(|| self.name());
        Some(NativeImport {
            library: metadata.module_ref(row.import_scope()).ok()?.name(),
            entry_point,
            attributes: row.flags(),
        })
    }

    /// The same generic method with other type arguments of its own. Constraints are not checked.
    pub fn instantiate(self, arguments: &[Type]) -> Result<Self> {
        if arguments.len() != self.generic_count() as usize || !arguments.iter().all(|it| it.can_be_generic_argument())
        {
            return Err(LoadError::bad_image(
                self.module(),
                format_args!("{self} cannot take the type arguments {arguments:?}"),
            ));
        }
        let is_definition = self.module().are_own_parameters(self.token(), arguments);
        Ok(self.rebuilt(self.owner(), if is_definition { &[] } else { arguments }))
    }

    /// Without its own type arguments, on the same owner.
    pub fn generic_definition(self) -> Self {
        if self.0.arguments.is_empty() { self } else { self.rebuilt(self.owner(), &[]) }
    }

    /// Without any type arguments: as metadata declares it.
    pub fn typical_definition(self) -> Result<Self> {
        Ok(self.rebuilt(self.owner().generic_definition()?, &[]))
    }

    /// The same method, with the same arguments of its own, in another instantiation of its owner;
    /// `None` if `owner` is not one.
    pub fn on_type(self, owner: Type) -> Option<Self> {
        (owner == self.owner() || owner.has_same_definition(self.owner()))
            .then(|| self.rebuilt(owner, self.given_arguments()))
    }

    /// The one after it in [`Type::methods`].
    pub fn next_in_owner(self) -> Option<Self> {
        let row = self.0.row;
        if row == UNDECLARED {
            return self.owner().methods().skip_while(|&other| other != self).nth(1);
        }
        Some(self.owner().method_at(self.module().metadata().methods_of(self.owner().token().row()).after(row).next()?))
    }

    /// Whether both come from one MethodDef.
    pub fn has_same_definition(self, other: Self) -> bool {
        self == other || (!self.token().is_nil() && self.token() == other.token() && self.module() == other.module())
    }

    /// `owner` must have the definition, or the array shape, of the present one.
    pub(crate) fn rebuilt(self, owner: Type, arguments: &[Type]) -> Self {
        match self.0.source() {
            None => owner.instantiated_method_at(self.0.row, arguments),
            Some(Source::Array(method)) => owner.array_method(*method),
            Some(Source::Synthetic { .. }) => self,
        }
    }
}
