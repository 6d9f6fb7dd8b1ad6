//! Makes types from other types, each once. This is the identity stage: nothing else is loaded.

use std::sync::atomic::Ordering::Relaxed;

use cilica_abi::method_table::{AuxiliaryData, Traits, flags};
use cilica_metadata::ElementType;

use crate::arguments::Arguments;
use crate::definition::Definition;
use crate::publish::Once;
use crate::ty::TypeData;
use crate::{
    CallingConvention, Known, Lifetime, LoadError, LoadErrorKind, Result, Signature, Type, TypeKind, TypeList,
    TypeSystem,
};

const MAX_RANK: u32 = 32;

impl Definition {
    /// The type itself or, if it is generic, its instantiation over its own parameters.
    #[inline]
    pub fn typical(&'static self) -> Result<Type> {
        let load = || {
            let parameters = self.module.generic_parameters(self.token())?;
            Ok(self.module.system().named_type(self, &parameters).0)
        };
        self.typical.get_or_load(load).map(Type)
    }

    pub fn instantiate(&'static self, arguments: &[Type]) -> Result<Type> {
        if arguments.len() != self.generic_count as usize {
            return Err(self.error(" because it was used with the wrong number of generic arguments"));
        }
        if let Some(argument) = arguments.iter().find(|argument| !argument.can_be_generic_argument()) {
            return Err(self.error(format_args!(" because '{argument}' may not be used as a type argument")));
        }
        Ok(self.module.system().named_type(self, arguments))
    }
}

impl TypeSystem {
    pub(crate) fn named_type(&'static self, definition: &'static Definition, arguments: &[Type]) -> Type {
        let lifetime = definition.module.lifetime().with(arguments);
        Type(lifetime.0.types.intern(
            &lifetime.0.arena,
            (std::ptr::from_ref(definition), arguments),
            |data| data.definition == Some(definition) && data.arguments.get() == arguments,
            |hash| self.new_type(lifetime, TypeKind::Named, Some(definition), arguments, hash),
        ))
    }

    pub(crate) fn unnamed_type(&'static self, kind: TypeKind) -> Type {
        let lifetime = match kind {
            TypeKind::Vector(part) | TypeKind::Array(part, _) | TypeKind::Pointer(part) | TypeKind::Byref(part) => {
                part.lifetime()
            }
            TypeKind::Parameter(parameter) => parameter.module.lifetime(),
            _ => self.permanent,
        };
        Type(lifetime.0.types.intern(
            &lifetime.0.arena,
            kind,
            |data| data.kind == kind,
            |hash| self.new_type(lifetime, kind, None, &[], hash),
        ))
    }

    /// Stand-in number `number`.
    pub fn stand_in(&'static self, number: u32) -> Type {
        self.unnamed_type(TypeKind::StandIn(number))
    }

    /// Function pointer types tell managed from unmanaged, but not one unmanaged convention from another.
    pub fn function_pointer(&'static self, signature: &Signature) -> Type {
        let convention =
            if signature.convention.is_unmanaged() { CallingConvention::Unmanaged } else { signature.convention };
        let signature = Signature { convention, suppresses_gc_transition: false, ..*signature };
        let lifetime = signature.lifetime();
        Type(lifetime.0.types.intern(
            &lifetime.0.arena,
            signature,
            |data| matches!(data.kind, TypeKind::FunctionPointer(other) if *other == signature),
            |hash| self.new_type(lifetime, TypeKind::FunctionPointer(lifetime.keep(signature)), None, &[], hash),
        ))
    }

    fn new_type(
        &'static self,
        lifetime: Lifetime,
        kind: TypeKind,
        definition: Option<&'static Definition>,
        arguments: &[Type],
        hash: u32,
    ) -> &'static TypeData {
        let any_part = |test: fn(Type) -> bool| match kind {
            TypeKind::Vector(part) | TypeKind::Array(part, _) | TypeKind::Pointer(part) | TypeKind::Byref(part) => {
                test(part)
            }
            TypeKind::FunctionPointer(signature) => test(signature.ret) || signature.params.iter().copied().any(test),
            _ => arguments.iter().copied().any(test),
        };
        let element_type = representation(kind, definition);
        let references = if represents_reference(element_type) {
            1
        } else {
            arguments.iter().fold(0, |sum, it| it.0.auxiliary.traits.references.saturating_add(sum))
        };
        let traits = Traits {
            references,
            is_open: matches!(kind, TypeKind::Parameter(_)) || any_part(Type::contains_generic_parameters),
            contains_stand_ins: matches!(kind, TypeKind::StandIn(_)) || any_part(Type::contains_stand_ins),
            is_complete: false.into(),
        };
        let data = TypeData {
            lifetime,
            auxiliary: AuxiliaryData { hash, element_type: element_type as u32, traits, ..Default::default() },
            kind,
            definition,
            arguments: Arguments::new(&lifetime.0.arena, arguments),
            interfaces: Once::default(),
            layout: Once::default(),
            attachment: 0.into(),
            table: Default::default(),
        };
        data.table.flags.store(data.identity_flags(), Relaxed);
        let vtable_len = data.vtable_len();
        let data = lifetime.0.arena.alloc_with_tail(data, vtable_len as usize);
        data.table.auxiliary.store(std::ptr::from_ref(&data.auxiliary).expose_provenance(), Relaxed);
        data
    }
}

#[inline]
pub(crate) fn represents_reference(representation: ElementType) -> bool {
    matches!(representation, ElementType::Class | ElementType::Vector | ElementType::Array)
}

fn representation(kind: TypeKind, definition: Option<&Definition>) -> ElementType {
    match kind {
        TypeKind::Named | TypeKind::StandIn(_) => definition.map_or(ElementType::Class, |it| it.representation),
        TypeKind::Vector(_) => ElementType::Vector,
        TypeKind::Array(..) => ElementType::Array,
        TypeKind::Pointer(_) => ElementType::Pointer,
        TypeKind::Byref(_) => ElementType::Byref,
        TypeKind::FunctionPointer(_) => ElementType::FunctionPointer,
        TypeKind::Parameter(parameter) if parameter.belongs_to_method() => ElementType::MethodVar,
        TypeKind::Parameter(_) => ElementType::Var,
    }
}

impl TypeData {
    /// All the flags but those that follow from the layout and the interfaces.
    fn identity_flags(&self) -> u32 {
        let open = if self.auxiliary.traits.is_open { flags::CONTAINS_GENERIC_VARIABLES } else { 0 };
        open | match (self.kind, self.definition) {
            (TypeKind::Vector(_), _) => flags::HAS_COMPONENT_SIZE | flags::CATEGORY_VECTOR,
            (TypeKind::Array(..), _) => flags::HAS_COMPONENT_SIZE | flags::CATEGORY_ARRAY,
            (_, None) => 0,
            (_, Some(definition)) if self.arguments.is_empty() => definition.table_flags,
            (_, Some(definition)) if definition.module.are_own_parameters(definition.token(), self.arguments.get()) => {
                definition.table_flags | flags::GENERIC_DEFINITION
            }
            (_, Some(definition)) => definition.table_flags | flags::GENERIC_INSTANCE,
        }
    }

    /// Only types that can have objects get slots.
    pub fn vtable_len(&self) -> u32 {
        let definition = match self.kind {
            _ if self.auxiliary.traits.is_open || self.auxiliary.traits.contains_stand_ins => None,
            TypeKind::Vector(_) | TypeKind::Array(..) => self.lifetime.system().preloaded(Known::Array).definition(),
            _ => self.definition.filter(|definition| !definition.is_interface()),
        };
        definition.map_or(0, |definition| definition.vtable_len)
    }
}

impl Type {
    /// The same generic type over other arguments. Constraints are not checked.
    pub fn instantiate(self, arguments: &[Self]) -> Result<Self> {
        match self.definition() {
            Some(definition) => definition.instantiate(arguments),
            None => Err(self.error(" because it is not generic")),
        }
    }

    /// `T[]`.
    pub fn vector(self) -> Result<Self> {
        self.check_array_element(1, true)?;
        Ok(self.system().unnamed_type(TypeKind::Vector(self)))
    }

    /// An array with bounds: `T[*]`, `T[,]` and so on.
    pub fn array(self, rank: u32) -> Result<Self> {
        if !(1..=MAX_RANK).contains(&rank) {
            let name = format!("{self}[{}]", ",".repeat(rank.saturating_sub(1).min(u8::MAX.into()) as usize));
            let message =
                format!("'{name}' from assembly '{}' has too many dimensions.", self.module().assembly_name());
            return Err(LoadError::new(LoadErrorKind::TypeLoad, message).about(name));
        }
        self.check_array_element(rank, false)?;
        Ok(self.system().unnamed_type(TypeKind::Array(self, rank)))
    }

    pub fn pointer(self) -> Result<Self> {
        if self.is_byref() {
            return Err(self.byref_error("a pointer to"));
        }
        Ok(self.system().unnamed_type(TypeKind::Pointer(self)))
    }

    pub fn byref(self) -> Result<Self> {
        if self.is_byref() {
            return Err(self.byref_error("a ByRef of"));
        }
        Ok(self.system().unnamed_type(TypeKind::Byref(self)))
    }

    #[cold]
    fn byref_error(self, wanted: &str) -> LoadError {
        let assembly = self.module().assembly_name();
        let message = format!("Could not create {wanted} a ByRef. Type: '{self}'. Assembly: '{assembly}'.");
        LoadError::new(LoadErrorKind::TypeLoad, message).about(self)
    }

    fn check_array_element(self, rank: u32, is_vector: bool) -> Result<()> {
        let problem = match () {
            () if self.is_byref() => "ByRef",
            () if self.is_byref_like() => "ByRef-like",
            () if self.is_void() => "System.Void",
            () => return Ok(()),
        };
        let bounds = if rank == 1 && !is_vector { "*".into() } else { ",".repeat(rank as usize - 1) };
        let name = if self.is_byref() { self.to_string() } else { format!("{self}[{bounds}]") };
        let assembly = self.module().assembly_name();
        let message = format!(
            "Could not create array type '{name}' from assembly '{assembly}' because the element type is {problem}."
        );
        Err(LoadError::new(LoadErrorKind::TypeLoad, message).about(name))
    }

    pub fn can_be_generic_argument(self) -> bool {
        !(self.is_byref() || self.is_pointer() || self.is_void())
    }

    /// The same construction over parts that have each been through `map`.
    pub(crate) fn map_parts(self, mut map: impl FnMut(Self) -> Self) -> Self {
        let system = self.system();
        match (self.kind(), self.definition()) {
            (_, Some(definition)) => {
                let arguments: TypeList = self.type_arguments().iter().copied().map(map).collect();
                system.named_type(definition, &arguments)
            }
            (TypeKind::Vector(element), _) => system.unnamed_type(TypeKind::Vector(map(element))),
            (TypeKind::Array(element, rank), _) => system.unnamed_type(TypeKind::Array(map(element), rank)),
            (TypeKind::Pointer(element), _) => system.unnamed_type(TypeKind::Pointer(map(element))),
            (TypeKind::Byref(element), _) => system.unnamed_type(TypeKind::Byref(map(element))),
            (TypeKind::FunctionPointer(signature), _) => system.function_pointer(&signature.map_types(map)),
            _ => self,
        }
    }

    #[cold]
    pub(crate) fn error(self, reason: impl std::fmt::Display) -> LoadError {
        LoadError::type_load(self, self.module(), reason)
    }
}
