//! Types, fields and methods in the importer's terms.

use cilica_abi::value::Scalar;
use cilica_jit_api::TypeId;
use cilica_jit_api::facts::*;
use cilica_types::{CallingConvention, Field, Known, LoadError, LoadErrorKind, Method, Module, Type};

use crate::env::Result;
use crate::{field_id, ids, intrinsics, method_id, trivial, type_id};

#[inline]
pub(crate) fn storage(ty: Type) -> Storage {
    ty.scalar().map_or(Storage::Struct(type_id(ty)), Storage::Scalar)
}

pub(crate) fn type_facts(ty: Type) -> TypeFacts {
    let category = match ty {
        _ if ty.contains_generic_parameters() => Category::Open,
        _ if ty.is(Known::Object) => Category::Object,
        _ if ty.is_stand_in() => Category::Reference,
        _ if ty.is_reference_type() && ty.has_no_subtypes() => Category::ExactClass,
        _ if ty.is_reference_type() => Category::Reference,
        _ if ty.is_void() => Category::Void,
        _ if ty.is_primitive() => Category::Primitive,
        _ if ty.is_enum() => Category::Enum,
        _ if ty.is_nullable() => Category::Nullable,
        _ if !ty.is_value_type() => Category::Pointer,
        _ if ty.is_byref_like() => Category::ByrefLike,
        _ => Category::Struct,
    };
    TypeFacts { id: type_id(ty), storage: storage(ty), category }
}

pub(crate) fn signature_facts(signature: &cilica_types::Signature, of_value_type: bool) -> Result<Signature> {
    if signature.convention == CallingConvention::VarArg {
        return Err(LoadError::new(LoadErrorKind::InvalidProgram, "Vararg calling convention not supported.").into());
    }
    let mut facts = Signature { has_this: signature.has_this, ..Signature::default() };
    if signature.has_this {
        facts.parameters.push(Storage::Scalar(if of_value_type { Scalar::Byref } else { Scalar::Ref }));
    }
    facts.parameters.extend(signature.params.iter().map(|&ty| storage(ty)));
    facts.result = (!signature.ret.is_void()).then(|| storage(signature.ret));
    Ok(facts)
}

pub(crate) fn is_overridable(method: Method) -> bool {
    method.is_virtual() && !method.is_final() && !method.owner().is_sealed()
}

/// Such a method runs only in baseline code, in a frame of its own.
pub fn has_stop_points(method: Method) -> bool {
    method.module().is_debug() && !method.is_synthetic() && method.has_body()
}

pub(crate) fn method_facts(environment: &crate::Environment, method: Method) -> Result<MethodFacts> {
    let owner = method.owner();
    let intrinsic = match intrinsics::recognize(method)? {
        None if !environment.calls_trivial_methods.load(std::sync::atomic::Ordering::Relaxed)
            || method.module().is_corelib() =>
        {
            trivial::recognize(method)
        }
        known => known,
    };
    Ok(MethodFacts {
        id: method_id(method),
        owner: type_id(owner),
        signature: signature_facts(method.signature()?, owner.is_value_type())?,
        overridable: is_overridable(method),
        intrinsic,
    })
}

/// II.10.5.3.1. A class's other instance methods can rely on a constructor having run.
fn initializes_owner(method: Method) -> bool {
    let owner = method.owner();
    owner.has_class_constructor()
        && !owner.is_before_field_init()
        && !method.is_class_constructor()
        && !method.is_synthetic()
        && (method.is_static() || owner.is_value_type() || owner.is_interface() || method.is_constructor())
}

/// `<Module>`, if it has a constructor, which runs before any of the module's code or statics are used.
fn module_initializer(module: Module) -> cilica_types::Result<Option<TypeId>> {
    if module.is_corelib() {
        return Ok(None);
    }
    Ok(Some(module.global_type()?).filter(|globals| globals.has_class_constructor()).map(type_id))
}

pub(crate) fn entry_initializers(method: Method) -> cilica_types::Result<Initializers> {
    let owner = type_id(method.owner());
    let module = if method.is_synthetic() { None } else { module_initializer(method.module())? };
    let is_initializer = module == Some(owner) && method.is_class_constructor();
    Ok([module.filter(|_| !is_initializer), initializes_owner(method).then_some(owner)])
}

pub(crate) fn instance_offset(field: Field) -> cilica_types::Result<u32> {
    if field.owner().is_value_type() { field.offset() } else { field.object_offset() }
}

pub(crate) fn field_facts(field: Field, scope: Method) -> Result<FieldFacts> {
    let owner = field.owner();
    let location = match field {
        _ if field.is_apart() => FieldLocation::Apart,
        _ if !field.is_static() => FieldLocation::Instance { offset: instance_offset(field)? },
        _ if field.is_literal() => {
            let message = format_args!("Field not found: '{owner}.{}'.", field.name());
            return Err(LoadError::new(LoadErrorKind::MissingField, message).into());
        }
        _ if field.field_type()?.is_byref_like() || field.field_type()?.is_byref() => {
            return Err(LoadError::type_load(owner, owner.module(), " because a static field is byref-like").into());
        }
        _ if field.has_rva() => FieldLocation::Mapped,
        _ if field.is_thread_static() => FieldLocation::ThreadStatic,
        _ => constant_static(field).unwrap_or(FieldLocation::Static),
    };
    let is_stored = matches!(location, FieldLocation::Static | FieldLocation::ThreadStatic | FieldLocation::Mapped);
    let has_started = || scope.owner() == owner && (scope.is_class_constructor() || initializes_owner(scope));
    let initializes = [
        if is_stored && owner.module() != scope.module() { module_initializer(owner.module())? } else { None },
        (is_stored && owner.has_class_constructor() && !has_started()).then(|| type_id(owner)),
    ];
    Ok(FieldFacts { id: field_id(field), storage: storage(field.field_type()?), location, initializes })
}

fn constant_static(field: Field) -> Option<FieldLocation> {
    let owner = field.owner();
    if !field.is_init_only() || !owner.module().is_corelib() {
        return None;
    }
    match owner.name() {
        "String" if field.name() == "Empty" => Some(FieldLocation::Literal(ids::empty_literal())),
        "IntPtr" | "UIntPtr" if field.name() == "Zero" => Some(FieldLocation::Constant(0)),
        "BitConverter" if field.name() == "IsLittleEndian" => Some(FieldLocation::Constant(1)),
        _ => None,
    }
}

pub(crate) fn clause(clause: &cilica_metadata::Clause) -> Clause {
    use cilica_metadata::ClauseKind as Kind;
    Clause {
        kind: match clause.kind {
            Kind::Catch(token) => ClauseKind::Catch { token: token.0 },
            Kind::Filter(start) => ClauseKind::Filter { start },
            Kind::Finally => ClauseKind::Finally,
            Kind::Fault => ClauseKind::Fault,
        },
        try_start: clause.try_offset,
        try_end: clause.try_offset.saturating_add(clause.try_length),
        handler_start: clause.handler_offset,
        handler_end: clause.handler_offset.saturating_add(clause.handler_length),
    }
}
