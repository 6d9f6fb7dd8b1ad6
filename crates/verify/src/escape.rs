//! Where managed pointers may go. ECMA-335 forbids returning or storing them at all; today's IL does
//! both, so these are the rules that C# keeps, applied to IL: no pointer into an activation outlives
//! it, and nothing is written through a read-only one. Signatures say what a callee may keep.

use cilica_metadata::flags::param;
use cilica_metadata::{Blob, Token};
use cilica_types::{Method, Module, Type};

use crate::Rule;
use crate::checker::{Checker, Step};
use crate::value::{Kind, Limits, Source, Value};

pub(crate) const COMPILER_SERVICES: &str = "System.Runtime.CompilerServices";

/// Whether the module's compiler knew of ref fields, and so marked what callees do not keep.
fn has_current_rules(module: Module) -> bool {
    module
        .metadata()
        .find_attribute(Token::new(cilica_metadata::Table::Module, 1), COMPILER_SERVICES, "RefSafetyRulesAttribute")
        .is_some()
}

fn has_result_modifier(method: Method, name: &str) -> bool {
    let mut blob = Blob::new(method.signature_blob());
    let heads = blob.method_header().ok().into_iter().flat_map(|_| std::iter::from_fn(move || blob.type_head().ok()));
    let mut modifiers = heads.map_while(|head| match head {
        cilica_metadata::signature::TypeHead::Modifier { token, .. } => Some(token),
        _ => None,
    });
    modifiers.any(|token| method.module().metadata().type_name(token).is_some_and(|found| found.1 == name))
}

pub(crate) fn is_init_accessor(method: Method) -> bool {
    has_result_modifier(method, "IsExternalInit")
}

fn returns_read_only(method: Method) -> bool {
    has_result_modifier(method, "InAttribute") || Promise::for_sequence(method, 0).is_read_only
}

fn can_hold_pointers(ty: Type) -> bool {
    ty.is_byref_like()
        || matches!(ty.kind(), cilica_types::TypeKind::Parameter(it) if it.attributes() & cilica_metadata::flags::generic_param::ALLOW_BYREF_LIKE != 0)
}

/// What a method's signature promises about one of its arguments.
#[derive(Clone, Copy, Default)]
struct Promise {
    /// Neither the pointer, nor for a byref-like value what it holds, outlives the call.
    is_scoped: bool,
    is_read_only: bool,
    is_output: bool,
}

impl Promise {
    fn for_receiver(method: Method) -> Self {
        let is_read_only = method.has_attribute(COMPILER_SERVICES, "IsReadOnlyAttribute")
            || method.owner().has_attribute(COMPILER_SERVICES, "IsReadOnlyAttribute");
        let is_output = method.is_constructor() || is_init_accessor(method);
        Self { is_scoped: !is_unscoped_member(method), is_read_only: is_read_only && !is_output, is_output }
    }

    fn for_parameter(method: Method, index: usize) -> Self {
        Self::for_sequence(method, index + 1)
    }

    /// Zero is the result.
    fn for_sequence(method: Method, sequence: usize) -> Self {
        let metadata = method.module().metadata();
        let rows = (!method.token().is_nil()).then(|| metadata.params_of(method.token().row())).into_iter().flatten();
        let Some(row) =
            rows.filter_map(|row| metadata.param(row).ok()).find(|row| usize::from(row.sequence()) == sequence)
        else {
            return Self::default();
        };
        let has = |namespace, name| metadata.find_attribute(row.token(), namespace, name).is_some();
        let is_output = row.flags() & (param::IN | param::OUT) == param::OUT;
        let is_implicitly_scoped =
            (is_output && has_current_rules(method.module())) || has(COMPILER_SERVICES, "ParamCollectionAttribute");
        Self {
            is_scoped: has(COMPILER_SERVICES, "ScopedRefAttribute")
                || (is_implicitly_scoped && !has(CODE_ANALYSIS, "UnscopedRefAttribute")),
            is_read_only: has(COMPILER_SERVICES, "IsReadOnlyAttribute")
                || has(COMPILER_SERVICES, "RequiresLocationAttribute"),
            is_output,
        }
    }
}

const CODE_ANALYSIS: &str = "System.Diagnostics.CodeAnalysis";

/// The attribute may be on the method, or on the property that it belongs to.
fn is_unscoped_member(method: Method) -> bool {
    let metadata = method.module().metadata();
    let is_marked = |token| metadata.find_attribute(token, CODE_ANALYSIS, "UnscopedRefAttribute").is_some();
    let mut properties = metadata
        .properties_of(method.owner().token().row())
        .map(|row| Token::new(cilica_metadata::Table::Property, row));
    is_marked(method.token())
        || properties.any(|property| {
            is_marked(property)
                && metadata.method_semantics_of(property).any(|row| row.method() == method.token().row())
        })
}

impl Checker<'_> {
    /// What the method has promised its callers not to keep is as good as its own.
    pub fn limit_scoped_arguments(&mut self) {
        let (method, first) = (self.subject.method, usize::from(self.signature.has_this));
        for (variable, &ty) in (0..self.argument_count).zip(&self.variables) {
            if ty.is_byref() || ty.is_byref_like() {
                let promise = (variable as usize)
                    .checked_sub(first)
                    .map_or_else(|| Promise::for_receiver(method), |index| Promise::for_parameter(method, index));
                let (local_address, local_contents) =
                    (promise.is_scoped && ty.is_byref(), promise.is_scoped && !ty.is_byref());
                self.state.set_limits(
                    variable,
                    Limits { read_only: promise.is_read_only && ty.is_byref(), local_address, local_contents },
                );
            }
        }
    }

    pub fn set_limits(&mut self, variable: u32, limits: Limits) -> Step {
        if self.state.limits_of(variable) == limits {
            return Ok(());
        }
        self.state.set_limits(variable, limits);
        self.reach_handlers()
    }

    /// The limits of the byref-like value that this is, or points at.
    pub fn contents_of(&self, value: Value) -> Limits {
        let local_contents = match value.source {
            Source::Variable(variable) => self.state.limits_of(variable).local_contents,
            _ => value.limits.local_contents,
        };
        Limits { local_contents, ..Limits::default() }
    }

    pub fn require_writable(&mut self, pointer: Value) {
        if pointer.limits.read_only {
            self.unverifiable(Rule::ReadOnly, "a read-only pointer is used for writing");
        }
    }

    /// A store of `value` into what `holder` points at, or into a part of that.
    pub fn write_through(&mut self, holder: Value, value: Value, is_whole: bool) -> Step {
        self.require_writable(holder);
        self.put_pointer_into(holder, value.limits.local_address || value.limits.local_contents, is_whole)
    }

    fn put_pointer_into(&mut self, holder: Value, is_local: bool, is_whole: bool) -> Step {
        match holder.source {
            Source::Variable(variable) if is_local || is_whole => {
                self.set_limits(variable, Limits { local_contents: is_local, ..Limits::default() })?
            }
            _ if is_local && !holder.limits.local_contents && holder.kind != Kind::NativeInt => {
                self.unverifiable(Rule::Escape, "a pointer into this activation is stored where it may outlive it");
            }
            _ => {}
        }
        Ok(())
    }

    pub fn check_returned(&mut self, value: Value) {
        if value.limits.local_address || value.limits.local_contents {
            self.unverifiable(Rule::Escape, "a pointer into this activation is returned");
        }
        if value.limits.read_only && !returns_read_only(self.subject.method) {
            self.unverifiable(Rule::ReadOnly, "a read-only pointer is returned as a writable one");
        }
    }

    /// Checks what a call may do with its pointers, and returns the limits of its result.
    pub fn pass(&mut self, callee: Method, receiver: Option<Value>, arguments: &[Value]) -> Step<Limits> {
        let result = if callee.is_constructor() { callee.owner() } else { callee.signature()?.ret };
        let read_only = result.is_byref() && returns_read_only(callee);
        let all = || receiver.iter().chain(arguments).copied();
        let is_limited =
            |checker: &Self, value: Value| value.limits.read_only || checker.contents_of(value).local_contents;
        let holds_pointers = |value: Value| matches!(value.kind, Kind::Byref(ty) if can_hold_pointers(ty));
        let may_return_pointers = result.is_byref() || can_hold_pointers(result);
        if !all().any(|value| {
            is_limited(self, value) || holds_pointers(value) || (value.limits.local_address && may_return_pointers)
        }) {
            return Ok(Limits { read_only, ..Limits::default() });
        }

        let promises = (0..arguments.len()).map(|index| Promise::for_parameter(callee, index));
        let passed: Vec<(Value, Promise)> =
            all().zip(receiver.map(|_| Promise::for_receiver(callee)).into_iter().chain(promises)).collect();
        let lends = |&(value, promise): &(Value, Promise)| {
            let is_kept = matches!(value.kind, Kind::Byref(_)) || !promise.is_scoped;
            self.contents_of(value).local_contents && !promise.is_output && is_kept
        };
        let lenders: Vec<usize> = (0..passed.len()).filter(|&index| lends(&passed[index])).collect();
        let keeps_contents = !lenders.is_empty();
        let keeps_address = passed.iter().any(|(value, promise)| value.limits.local_address && !promise.is_scoped);
        // Without ref fields, a byref-like value could not be made from a pointer argument.
        let captures_address = keeps_address && has_current_rules(callee.module());

        for (index, &(value, promise)) in passed.iter().enumerate() {
            // A value type's own methods decide whether it changes (III.1.8.1.2.2).
            if !(promise.is_read_only || index == 0 && receiver.is_some()) {
                self.require_writable(value);
            }
            if holds_pointers(value) && !promise.is_read_only {
                let is_whole = promise.is_output
                    && matches!((value.source, value.kind), (Source::Variable(variable), Kind::Byref(ty)) if self.variables[variable as usize] == ty);
                let from_others = lenders.iter().any(|&lender| lender != index);
                self.put_pointer_into(
                    value,
                    from_others || (promise.is_output && captures_address),
                    is_whole && !is_init_accessor(callee),
                )?;
            }
        }
        Ok(if result.is_byref() {
            let holds = result.element().is_some_and(can_hold_pointers);
            Limits {
                read_only,
                local_address: keeps_address || keeps_contents,
                local_contents: holds && keeps_contents,
            }
        } else {
            Limits {
                local_contents: can_hold_pointers(result) && (keeps_contents || captures_address),
                ..Limits::default()
            }
        })
    }
}
