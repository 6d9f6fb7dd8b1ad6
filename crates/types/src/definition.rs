//! What all instantiations of a TypeDef share, and all that a type's identity needs from metadata.

use std::sync::atomic::AtomicBool;

use cilica_abi::method_table::{collector_flags, flags as table_flags};
use cilica_metadata::flags::{field, generic_param, method, type_def};
use cilica_metadata::signature::{TypeHead, kind};
use cilica_metadata::{Blob, ElementType, Metadata, Table, Token, rows};

use crate::layout::Layout;
use crate::publish::Once;
use crate::slots::{ByName, Virtual};
use crate::ty::TypeData;
use crate::{InModule, Known, LoadError, Module, Result, Type};

/// How deeply types may inherit from, or be laid out inside, one another. More is taken to be a cycle.
pub(crate) const MAX_NESTING: u32 = 1000;
const INSTANCE_VOID_SIGNATURE: [u8; 3] = [kind::HAS_THIS, 0, ElementType::Void as u8];

pub(crate) struct Definition {
    pub module: Module,
    pub row: u32,
    pub attributes: u32,
    pub namespace: &'static str,
    pub name: &'static str,
    pub parent: Option<&'static Definition>,
    pub known: Option<Known>,
    /// `Class` or `ValueType`, or the code of a primitive or of an enum's underlying type.
    pub representation: ElementType,
    pub table_flags: u32,
    pub collector_flags: u32,
    pub is_delegate: bool,
    pub is_variant: bool,
    pub generic_count: u32,
    /// Each virtual instance method is given the next slot from here, whether or not it overrides.
    pub first_slot: u32,
    pub slot_count: u32,
    /// How many of those have a word in the vtable.
    pub vtable_len: u32,
    /// MethodDef rows, or zero.
    pub class_constructor: u32,
    pub default_constructor: u32,
    pub typical: Once<TypeData>,
    /// Of every instantiation whose arguments are all reference types.
    pub layout_over_references: Once<Layout>,
    pub interfaces: Once<&'static [&'static Definition]>,
    pub virtuals: Once<&'static [Virtual]>,
    pub virtuals_by_name: Once<ByName>,
    pub method_impls: Once<ByName>,
    pub is_validated: AtomicBool,
    /// It lists one generic interface twice. Known once it is validated.
    pub interfaces_may_collapse: AtomicBool,
}

impl PartialEq for Definition {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Module {
    /// Of a TypeDef row.
    #[inline]
    pub(crate) fn definition(self, row: u32) -> Result<&'static Definition> {
        self.nested_definition(row, 0)
    }

    #[inline]
    fn nested_definition(self, row: u32, depth: u32) -> Result<&'static Definition> {
        let arena = &self.lifetime().0.arena;
        self.0.type_defs.get_or_load(arena, row, || Ok(arena.alloc(Definition::load(self, row, depth)?)))
    }

    /// Of a TypeDef or TypeRef, or of the generic type that a TypeSpec instantiates.
    #[inline]
    pub(crate) fn resolve_definition(self, token: Token, depth: u32) -> Result<&'static Definition> {
        match token.table() {
            Some(Table::TypeDef) => self.nested_definition(token.row(), depth),
            Some(Table::TypeRef) => self.0.type_refs.get_or_load(&self.lifetime().0.arena, token.row(), || {
                let (module, row) = self.locate_reference(token.row(), 0)?;
                module.nested_definition(row, depth)
            }),
            _ => self.specified_definition(token, depth),
        }
    }

    fn specified_definition(self, token: Token, depth: u32) -> Result<&'static Definition> {
        let refuse = || LoadError::bad_image(self, format_args!("token {token} does not name a class"));
        if !token.is(Table::TypeSpec) {
            return Err(refuse());
        }
        let mut blob = Blob::new(self.metadata().type_spec(token.row()).in_module(self)?.signature());
        loop {
            return match blob.type_head().in_module(self)? {
                TypeHead::GenericInstance => continue,
                TypeHead::Class(token) | TypeHead::ValueType(token) if !token.is(Table::TypeSpec) => {
                    self.resolve_definition(token, depth)
                }
                TypeHead::Simple(element) => {
                    self.system().simple_type(element).and_then(Type::definition).ok_or_else(refuse)
                }
                _ => Err(refuse()),
            };
        }
    }

    /// The module and TypeDef row that a TypeRef row names.
    pub(crate) fn locate_reference(self, row: u32, depth: u32) -> Result<(Self, u32)> {
        let reference = self.metadata().type_ref(row).in_module(self)?;
        let (scope, namespace, name) = (reference.scope(), reference.namespace(), reference.name());
        let module = match scope.table() {
            Some(Table::TypeRef) if depth < MAX_NESTING => {
                let (module, enclosing) = self.locate_reference(scope.row(), depth + 1)?;
                let nested = module.locate_nested(enclosing, Some(namespace), name);
                return nested.map(|row| (module, row)).ok_or_else(|| module.no_such_type(namespace, name));
            }
            Some(Table::AssemblyRef) => self.referenced_assembly(scope.row())?,
            Some(Table::Module | Table::ModuleRef) => self,
            _ => return Err(LoadError::bad_image(self, format_args!("{} has no valid scope", reference.token()))),
        };
        module.locate(namespace, name)?.ok_or_else(|| module.no_such_type(namespace, name))
    }
}

impl Definition {
    #[inline(never)]
    fn load(module: Module, row: u32, depth: u32) -> Result<Self> {
        module.require_created(row)?;
        let metadata = module.metadata();
        let type_def = metadata.type_def(row).in_module(module)?;
        let (namespace, name) = (type_def.namespace(), type_def.name());
        let mut definition = Self {
            module,
            row,
            attributes: type_def.flags(),
            namespace,
            name,
            parent: None,
            known: if module.is_corelib() { Known::from_name(namespace, name) } else { None },
            representation: ElementType::Class,
            table_flags: 0,
            collector_flags: 0,
            is_delegate: false,
            is_variant: false,
            generic_count: 0,
            first_slot: 0,
            slot_count: 0,
            vtable_len: 0,
            class_constructor: 0,
            default_constructor: 0,
            typical: Once::default(),
            layout_over_references: Once::default(),
            interfaces: Once::default(),
            virtuals: Once::default(),
            virtuals_by_name: Once::default(),
            method_impls: Once::default(),
            interfaces_may_collapse: AtomicBool::new(false),
            is_validated: false.into(),
        };
        for parameter in metadata.generic_params_of(definition.token()) {
            definition.generic_count += 1;
            definition.is_variant |= parameter.flags() & generic_param::VARIANCE_MASK != 0;
        }
        definition.inherit(type_def.extends(), depth)?;
        definition.categorize(depth)?;
        definition.scan_methods();
        Ok(definition)
    }

    fn inherit(&mut self, extends: Token, depth: u32) -> Result<()> {
        if self.is_interface() || (extends.is_nil() && (self.row == 1 || self.known == Some(Known::Object))) {
            return Ok(());
        }
        if extends.is_nil() {
            return Err(self.error(" because the parent does not exist"));
        }
        if depth > MAX_NESTING {
            return Err(self.error(" because it inherits from itself"));
        }
        if self.is_type_parameter(extends) {
            return Err(self.error(" because it derives from a formal type parameter"));
        }
        let parent = self.module.resolve_definition(extends, depth + 1)?;
        if parent.is_interface() {
            return Err(self.error(" because it attempts to extend an interface as a class"));
        }
        if parent.attributes & type_def::SEALED != 0 || parent.is_value_type() {
            return Err(self.error(" because the parent type is sealed"));
        }
        self.parent = Some(parent);
        (self.first_slot, self.vtable_len) = (parent.slot_count, parent.vtable_len);
        self.table_flags = parent.table_flags & table_flags::HAS_FINALIZER;
        // A class derived from `WeakReference` is finalized like any other.
        self.collector_flags = parent.collector_flags & !collector_flags::WEAK_REFERENCE;
        self.is_delegate = parent.known == Some(Known::MulticastDelegate);
        Ok(())
    }

    fn categorize(&mut self, depth: u32) -> Result<()> {
        match self.parent.and_then(|parent| parent.known) {
            _ if self.is_interface() => self.table_flags = table_flags::CATEGORY_INTERFACE,
            Some(Known::Enum) => {
                self.table_flags = table_flags::CATEGORY_ENUM;
                self.representation =
                    self.enum_representation(depth).ok_or_else(|| self.error(" because the format is invalid"))?;
            }
            Some(Known::ValueType) if self.known != Some(Known::Enum) => self.categorize_struct(),
            _ => {}
        }
        match self.known {
            Some(Known::String) => self.table_flags |= table_flags::HAS_COMPONENT_SIZE | size_of::<u16>() as u32,
            Some(Known::CriticalFinalizerObject) => self.collector_flags |= collector_flags::CRITICAL_FINALIZER,
            Some(Known::WeakReference | Known::GenericWeakReference) => {
                self.collector_flags |= collector_flags::WEAK_REFERENCE;
            }
            _ => {}
        }
        Ok(())
    }

    fn categorize_struct(&mut self) {
        let primitive = self.known.and_then(Known::element_type).filter(|&element| element != ElementType::TypedByref);
        self.representation = primitive.unwrap_or(ElementType::ValueType);
        self.table_flags = match self.known {
            _ if primitive.is_some() => table_flags::CATEGORY_PRIMITIVE,
            Some(Known::Nullable) => table_flags::CATEGORY_NULLABLE,
            _ if self.compiler_attribute("IsByRefLikeAttribute").is_some() => {
                table_flags::CATEGORY_VALUE_TYPE | table_flags::BYREF_LIKE
            }
            _ => table_flags::CATEGORY_VALUE_TYPE,
        };
    }

    /// The field of an emitted enum may be of another enum.
    fn enum_representation(&self, depth: u32) -> Option<ElementType> {
        let mut signature = Blob::new(self.field_rows().find(|row| row.flags() & field::STATIC == 0)?.signature());
        signature.field_header().ok()?;
        let element = loop {
            match signature.type_head().ok()? {
                TypeHead::Modifier { .. } => {}
                TypeHead::Simple(element) => break element,
                TypeHead::ValueType(token) => {
                    break self.module.resolve_definition(token, depth + 1).ok()?.representation;
                }
                _ => return None,
            }
        };
        element.primitive_size().map(|_| element)
    }

    fn scan_methods(&mut self) {
        self.slot_count = self.first_slot;
        let is_class = self.parent.is_some() && !self.is_value_type();
        let mut has_finalizer = false;
        for row in self.method_rows() {
            let flags = row.flags();
            if flags & (method::VIRTUAL | method::STATIC) == method::VIRTUAL {
                self.slot_count += 1;
                self.vtable_len += u32::from(self.has_vtable_word(flags));
                has_finalizer |= is_class
                    && flags & method::NEW_SLOT == 0
                    && row.is_named("Finalize")
                    && row.signature() == INSTANCE_VOID_SIGNATURE;
            } else if flags & method::RUNTIME_SPECIAL_NAME != 0 {
                if flags & method::STATIC != 0 && row.is_named(".cctor") {
                    self.class_constructor = row.row();
                } else if row.signature() == INSTANCE_VOID_SIGNATURE && row.is_named(".ctor") {
                    self.default_constructor = row.row();
                }
            }
        }
        if has_finalizer
            || (is_class && !self.module.is_corelib() && self.method_impls_named("Finalize").next().is_some())
        {
            self.table_flags |= table_flags::HAS_FINALIZER;
        }
        if self.default_constructor != 0 {
            self.table_flags |= table_flags::HAS_DEFAULT_CONSTRUCTOR;
        }
    }

    #[inline]
    pub fn metadata(&self) -> &'static Metadata<'static> {
        self.module.metadata()
    }

    #[inline]
    pub fn token(&self) -> Token {
        Token::new(Table::TypeDef, self.row)
    }

    pub fn is_interface(&self) -> bool {
        self.attributes & type_def::INTERFACE != 0
    }

    pub fn is_value_type(&self) -> bool {
        self.representation != ElementType::Class
    }

    /// Itself, then its parent and so on.
    pub fn lineage(&'static self) -> impl Iterator<Item = &'static Self> {
        std::iter::successors(Some(self), |definition| definition.parent)
    }

    pub fn field_rows(&self) -> impl Iterator<Item = rows::Field<'static, 'static>> + use<> {
        let metadata = self.metadata();
        metadata.fields_of(self.row).filter_map(|row| metadata.field(row).ok())
    }

    pub fn method_rows(&self) -> impl Iterator<Item = rows::MethodDef<'static, 'static>> + use<> {
        let metadata = self.metadata();
        metadata.methods_of(self.row).filter_map(|row| metadata.method_def(row).ok())
    }

    /// The arguments of an attribute from `System.Runtime.CompilerServices`.
    pub fn compiler_attribute(&self, name: &str) -> Option<Blob<'static>> {
        self.module.attribute_arguments(self.token(), "System.Runtime.CompilerServices", name)
    }

    #[cold]
    pub fn error(&self, reason: impl std::fmt::Display) -> LoadError {
        let dot = if self.namespace.is_empty() { "" } else { "." };
        LoadError::type_load(format_args!("{}{dot}{}", self.namespace, self.name), self.module, reason)
    }
}
