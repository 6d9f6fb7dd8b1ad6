//! The handle of a type, and all that can be said about a type from its identity alone.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cilica_abi::method_table::{AuxiliaryData, MethodTable, flags};
use cilica_abi::value::Scalar;
use cilica_metadata::flags::type_def;
use cilica_metadata::{ElementType, Table, Token};

use crate::arguments::Arguments;
use crate::construct::represents_reference;
use crate::definition::Definition;
use crate::intern::Interned;
use crate::layout::Layout;
use crate::publish::Once;
use crate::{Context, GenericParameter, Known, Module, Result, Signature, TypeSystem};

/// How a type is made from other things.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TypeKind {
    /// A class, struct, enum or interface; if generic, its definition or an instantiation.
    Named,
    /// `T[]`.
    Vector(Type),
    /// Any other array, with its rank.
    Array(Type, u32),
    Pointer(Type),
    Byref(Type),
    FunctionPointer(&'static Signature),
    Parameter(GenericParameter),
    /// Any reference type, in code that instantiations share. See [`crate::Method::shared_form`].
    StandIn(u32),
}

/// Large programs have tens of thousands of these, in memory that no other process shares.
#[repr(C)]
pub(crate) struct TypeData {
    pub lifetime: crate::Lifetime,
    pub auxiliary: AuxiliaryData,
    pub kind: TypeKind,
    pub definition: Option<&'static Definition>,
    pub arguments: Arguments,
    pub interfaces: Once<&'static [Type]>,
    pub layout: Once<Layout>,
    pub attachment: AtomicUsize,
    /// Last, because the virtual slots follow it.
    pub table: MethodTable,
}

const _: () = assert!(size_of::<TypeData>() == 160);

impl TypeData {
    #[inline]
    pub fn representation(&self) -> ElementType {
        ElementType::from_code(self.auxiliary.element_type as u8).unwrap_or(ElementType::Class)
    }
}

impl Interned for TypeData {
    fn stored_hash(&self) -> u32 {
        self.auxiliary.hash
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Type(pub(crate) &'static TypeData);

handle!(Type, TypeData);

impl Type {
    #[inline]
    pub fn system(self) -> &'static TypeSystem {
        self.0.lifetime.system()
    }

    #[inline]
    pub fn lifetime(self) -> crate::Lifetime {
        self.0.lifetime
    }

    #[inline]
    pub fn kind(self) -> TypeKind {
        self.0.kind
    }

    #[inline]
    pub(crate) fn definition(self) -> Option<&'static Definition> {
        self.0.definition
    }

    /// Which special CoreLib type this is, or is an instantiation of.
    #[inline]
    pub fn known(self) -> Option<Known> {
        self.definition()?.known
    }

    #[inline]
    pub fn is(self, known: Known) -> bool {
        self.known() == Some(known)
    }

    /// The module that defines it or, for an array, pointer or byref, its element.
    pub fn module(self) -> Module {
        match (self.definition(), self.kind(), self.element()) {
            (Some(definition), ..) => definition.module,
            (_, TypeKind::Parameter(parameter), _) => parameter.module(),
            (.., Some(element)) => element.module(),
            _ => self.system().corelib(),
        }
    }

    /// A TypeDef or GenericParam; the nil TypeDef for other kinds.
    pub fn token(self) -> Token {
        match self.kind() {
            TypeKind::Parameter(parameter) => parameter.token(),
            _ => Token::new(Table::TypeDef, self.definition().map_or(0, |definition| definition.row)),
        }
    }

    /// The name in metadata, such as ``List`1``; empty for kinds that have none.
    pub fn name(self) -> &'static str {
        match self.kind() {
            TypeKind::Parameter(parameter) => parameter.name(),
            _ => self.definition().map_or("", |definition| definition.name),
        }
    }

    /// Empty for a nested type.
    pub fn namespace(self) -> &'static str {
        self.definition().map_or("", |definition| definition.namespace)
    }

    /// See [`type_def`].
    pub fn attributes(self) -> u32 {
        match self.definition() {
            Some(definition) => definition.attributes,
            None if self.is_array() => type_def::PUBLIC | type_def::SEALED | type_def::SERIALIZABLE,
            None => type_def::PUBLIC,
        }
    }

    /// The code that begins the type in a signature, except that an instantiation, `string`, `object`
    /// and `typedref` are `Class` or `ValueType`.
    pub fn element_type(self) -> ElementType {
        if self.is_enum() { ElementType::ValueType } else { self.0.representation() }
    }

    /// As [`Type::element_type`], but an enum gives its underlying type's code.
    #[inline]
    pub fn underlying_element_type(self) -> ElementType {
        self.0.representation()
    }

    /// An enum's underlying type; any other type itself.
    pub fn underlying_type(self) -> Self {
        self.system().simple_type(self.0.representation()).unwrap_or(self)
    }

    /// What an array holds, or a pointer or byref points at.
    #[inline]
    pub fn element(self) -> Option<Self> {
        match self.kind() {
            TypeKind::Vector(element)
            | TypeKind::Array(element, _)
            | TypeKind::Pointer(element)
            | TypeKind::Byref(element) => Some(element),
            _ => None,
        }
    }

    /// Zero if it is no array.
    pub fn rank(self) -> u32 {
        match self.kind() {
            TypeKind::Vector(_) => 1,
            TypeKind::Array(_, rank) => rank,
            _ => 0,
        }
    }

    /// For a generic definition, its own parameters.
    #[inline]
    pub fn type_arguments(self) -> &'static [Self] {
        self.0.arguments.get()
    }

    #[inline]
    pub fn context(self) -> Context<'static> {
        Context { type_arguments: self.type_arguments(), method_arguments: &[] }
    }

    /// `List<>` for `List<int>`; any other type itself.
    pub fn generic_definition(self) -> Result<Self> {
        self.definition().map_or(Ok(self), Definition::typical)
    }

    /// Whether both are the same named type, whatever their arguments.
    #[inline]
    pub fn has_same_definition(self, other: Self) -> bool {
        self.definition().is_some() && self.definition() == other.definition()
    }

    /// The type, as a generic definition, that this one is declared in.
    pub fn enclosing_type(self) -> Result<Option<Self>> {
        let row = self.definition().and_then(|definition| definition.metadata().enclosing_type_of(definition.row));
        row.map(|row| self.module().definition(row)?.typical()).transpose()
    }

    pub fn find_nested_type(self, name: &str) -> Result<Option<Self>> {
        let row = self.definition().and_then(|definition| definition.module.locate_nested(definition.row, None, name));
        row.map(|row| self.module().definition(row)?.typical()).transpose()
    }

    #[inline]
    pub(crate) fn table_flags(self) -> u32 {
        self.0.table.flags.load(Relaxed)
    }

    #[inline]
    fn category(self) -> u32 {
        self.table_flags() & flags::CATEGORY_MASK
    }

    /// One of the flags that share their bits with the component size.
    fn has_low_flags(self, mask: u32) -> bool {
        self.table_flags() & (flags::HAS_COMPONENT_SIZE | mask) == mask
    }

    /// A struct, enum or primitive, or `void`.
    #[inline]
    pub fn is_value_type(self) -> bool {
        self.category() & flags::CATEGORY_INTERFACE == flags::CATEGORY_VALUE_TYPE
    }

    /// A class, interface, array or stand-in.
    #[inline]
    pub fn is_reference_type(self) -> bool {
        represents_reference(self.0.representation())
    }

    #[inline]
    pub fn is_interface(self) -> bool {
        self.category() == flags::CATEGORY_INTERFACE
    }

    #[inline]
    pub fn is_enum(self) -> bool {
        self.category() == flags::CATEGORY_ENUM
    }

    /// Not an enum, and not `void`.
    pub fn is_primitive(self) -> bool {
        self.category() == flags::CATEGORY_PRIMITIVE && !self.is_void()
    }

    #[inline]
    pub fn is_void(self) -> bool {
        self.0.representation() == ElementType::Void
    }

    pub fn is_nullable(self) -> bool {
        self.category() == flags::CATEGORY_NULLABLE
    }

    /// `T`, for `Nullable<T>`.
    pub fn nullable_argument(self) -> Option<Self> {
        self.type_arguments().first().copied().filter(|_| self.is_nullable())
    }

    #[inline]
    pub fn is_array(self) -> bool {
        matches!(self.kind(), TypeKind::Vector(_) | TypeKind::Array(..))
    }

    #[inline]
    pub fn is_vector(self) -> bool {
        matches!(self.kind(), TypeKind::Vector(_))
    }

    pub fn is_byref(self) -> bool {
        matches!(self.kind(), TypeKind::Byref(_))
    }

    /// An unmanaged pointer to data or to a function.
    pub fn is_pointer(self) -> bool {
        matches!(self.kind(), TypeKind::Pointer(_) | TypeKind::FunctionPointer(_))
    }

    pub fn is_byref_like(self) -> bool {
        self.has_low_flags(flags::BYREF_LIKE)
    }

    /// Derives from `MulticastDelegate`.
    pub fn is_delegate(self) -> bool {
        self.definition().is_some_and(|definition| definition.is_delegate)
    }

    /// Has a covariant or contravariant parameter.
    pub fn is_variant(self) -> bool {
        self.definition().is_some_and(|definition| definition.is_variant)
    }

    pub fn is_sealed(self) -> bool {
        self.attributes() & type_def::SEALED != 0
    }

    pub fn is_abstract(self) -> bool {
        self.attributes() & (type_def::ABSTRACT | type_def::INTERFACE) != 0
    }

    pub fn is_before_field_init(self) -> bool {
        self.attributes() & type_def::BEFORE_FIELD_INIT != 0
    }

    pub fn has_finalizer(self) -> bool {
        self.table_flags() & flags::HAS_FINALIZER != 0
    }

    pub fn is_generic_definition(self) -> bool {
        self.has_low_flags(flags::GENERIC_DEFINITION)
    }

    /// Is or mentions a generic parameter.
    #[inline]
    pub fn contains_generic_parameters(self) -> bool {
        self.0.auxiliary.traits.is_open
    }

    #[inline]
    pub fn is_stand_in(self) -> bool {
        matches!(self.kind(), TypeKind::StandIn(_))
    }

    #[inline]
    pub fn contains_stand_ins(self) -> bool {
        self.0.auxiliary.traits.contains_stand_ins
    }

    pub fn has_attribute(self, namespace: &str, name: &str) -> bool {
        self.definition().is_some_and(|it| it.metadata().find_attribute(it.token(), namespace, name).is_some())
    }

    /// How a value of the type fits one register; `None` for a struct and for `void`.
    #[inline]
    pub fn scalar(self) -> Option<Scalar> {
        scalar_of(self.0.representation())
    }
}

/// A generic parameter counts as a reference, which gives open types a layout.
#[inline]
pub(crate) fn scalar_of(element: ElementType) -> Option<Scalar> {
    use ElementType as E;
    Some(match element {
        E::I1 => Scalar::I8,
        E::U1 | E::Boolean => Scalar::U8,
        E::I2 => Scalar::I16,
        E::U2 | E::Char => Scalar::U16,
        E::I4 | E::U4 => Scalar::I32,
        E::I8 | E::U8 | E::I | E::U | E::Pointer | E::FunctionPointer => Scalar::I64,
        E::R4 => Scalar::F32,
        E::R8 => Scalar::F64,
        E::Class | E::String | E::Object | E::Vector | E::Array | E::Var | E::MethodVar => Scalar::Ref,
        E::Byref => Scalar::Byref,
        _ => return None,
    })
}
