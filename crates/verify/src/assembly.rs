//! A whole assembly: its metadata (II.22), and every method, on all processors.

use std::collections::HashSet;
use std::fmt::Display;
use std::num::NonZero;
use std::sync::atomic::{AtomicU32, Ordering};

use cilica_metadata::flags::{method, method_impl, type_def};
use cilica_metadata::{Table, Token};
use cilica_types::{Context, Method, Module, Result, Type};

use crate::{Finding, Rule, Severity, verify_method};

/// The findings, in the order of the metadata.
pub fn verify_assembly(module: Module) -> Vec<Finding> {
    let (next, count) = (AtomicU32::new(1), module.metadata().row_count(Table::TypeDef));
    let work = || {
        let rows = std::iter::from_fn(|| Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&row| row <= count));
        rows.flat_map(|row| verify_type(module, row).into_iter().map(move |finding| (row, finding))).collect::<Vec<_>>()
    };
    let helpers = std::thread::available_parallelism().map_or(1, NonZero::get).min(1 + count as usize / 64) - 1;
    let mut by_type = std::thread::scope(|scope| {
        let helpers: Vec<_> =
            (0..helpers).filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
        let mut all = work();
        all.extend(helpers.into_iter().flat_map(|helper| helper.join().expect("the verifier does not panic")));
        all
    });
    by_type.sort_by_key(|entry| entry.0);
    duplicate_types(module).chain(by_type.into_iter().map(|entry| entry.1)).collect()
}

fn about(token: Token, subject: impl Display, rule: Rule, message: impl Display) -> Finding {
    let (subject, message) = (subject.to_string(), message.to_string());
    Finding {
        severity: Severity::Invalid,
        rule,
        token,
        subject,
        il_offset: None,
        source: None,
        message,
        found: None,
        expected: None,
    }
}

fn duplicate_types(module: Module) -> impl Iterator<Item = Finding> {
    let (metadata, mut seen) = (module.metadata(), HashSet::new());
    let repeats = metadata
        .type_defs()
        .filter(move |row| !seen.insert((metadata.enclosing_type_of(row.row()), row.namespace(), row.name())));
    repeats.map(|row| about(row.token(), row.name(), Rule::Metadata, "another type has the same name"))
}

fn verify_type(module: Module, row: u32) -> Vec<Finding> {
    let token = Token::new(Table::TypeDef, row);
    let ty = match module.resolve_type(token, Context::EMPTY) {
        Ok(ty) => ty,
        Err(error) => {
            return vec![about(
                token,
                module.metadata().type_name(token).map_or("?", |name| name.1),
                Rule::Unresolved,
                error,
            )];
        }
    };
    let mut findings = Vec::new();
    match type_problem(ty) {
        Ok(problem) => findings.extend(problem.map(|problem| about(token, ty, Rule::Metadata, problem))),
        Err(error) => findings.push(about(token, ty, Rule::Metadata, error)),
    }
    let mut seen = HashSet::new();
    for own in ty.methods() {
        let is_named = own.attributes() & cilica_metadata::flags::access::MASK != 0;
        let is_repeat = is_named && !seen.insert((own.name(), own.signature_blob()));
        let problem =
            if is_repeat { Some("another method has the same name and signature") } else { method_problem(own) };
        findings.extend(problem.map(|problem| about(own.token(), own, Rule::Metadata, problem)));
        match own.signature() {
            Ok(_) => findings.extend(verify_method(own)),
            Err(error) => findings.push(about(own.token(), own, Rule::Unresolved, error)),
        }
    }
    findings
}

fn type_problem(ty: Type) -> Result<Option<&'static str>> {
    ty.validate()?;
    for field in ty.fields() {
        let stored = field.field_type()?;
        if stored.is_void() || (field.is_literal() && !field.is_static()) || (ty.is_interface() && !field.is_static()) {
            return Ok(Some("a field is void, or must be static and is not"));
        }
        if (stored.is_byref() || stored.is_byref_like()) && (field.is_static() || !ty.is_byref_like()) {
            return Ok(Some("only an instance field of a byref-like type may hold a managed pointer"));
        }
    }
    let mut interfaces = HashSet::new();
    Ok(match () {
        () if ty.is_interface() && (ty.is_sealed() || ty.attributes() & type_def::ABSTRACT == 0) => {
            Some("an interface must be abstract, and not sealed")
        }
        () if ty.is_value_type() && !ty.is_sealed() => Some("a value type must be sealed"),
        () if ty.parent()?.is_some_and(|parent| parent.is_sealed() || parent.is_interface()) => {
            Some("the base type is sealed, or an interface")
        }
        () if !ty.module().metadata().interface_impls_of(ty.token()).all(|row| interfaces.insert(row.interface())) => {
            Some("an interface is listed twice")
        }
        () => None,
    })
}

fn method_problem(own: Method) -> Option<&'static str> {
    let has_other_code = own.is_pinvoke()
        || own.is_internal_call()
        || own.impl_attributes() & method_impl::CODE_TYPE_MASK != method_impl::IL;
    let is_accessor = || own.has_attribute(crate::escape::COMPILER_SERVICES, "UnsafeAccessorAttribute");
    match () {
        () if own.is_abstract() && own.has_body() => Some("an abstract method has a body"),
        () if own.is_abstract() && !own.owner().is_abstract() => {
            Some("a class with an abstract method must be abstract")
        }
        () if !own.is_abstract() && !own.has_body() && !has_other_code && !is_accessor() => {
            Some("the method has no body")
        }
        () if own.is_static() && own.is_virtual() && !own.owner().is_interface() => {
            Some("only an interface may have static virtual methods")
        }
        () if own.attributes() & method::FINAL != 0 && !own.is_virtual() && !own.is_static() => {
            Some("a final method must be virtual")
        }
        () if own.name() == ".ctor" && (own.is_static() || own.is_virtual()) => {
            Some("an instance constructor is static or virtual")
        }
        () if own.name() == ".cctor" && (!own.is_static() || own.param_count() != 0) => {
            Some("a static constructor takes arguments")
        }
        () => None,
    }
}
