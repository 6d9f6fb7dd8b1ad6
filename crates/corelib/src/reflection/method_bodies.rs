//! `MethodBase.GetMethodBody`.

use cilica_metadata::{Clause, ClauseKind};
use cilica_types::{Known, Method};
use cilica_vm::{Handle, Mutator, OrThrow, RuntimeCall, Thrown, runtime_calls};

use super::support::{array_from, offset_in};
use crate::arguments::QCallType;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "RuntimeMethodHandle_GetMethodBody" => method_body,
};

fn method_body(thread: &mut Mutator, method: Method, _: QCallType, result: Handle) -> Result<(), Thrown> {
    let Some(body) = method.body().or_throw(thread)? else { return Ok(()) };
    let runtime = thread.runtime();
    let class = |name: &str| runtime.core_type(&format!("System.Reflection.{name}"));
    result.set(thread.allocate(class("RuntimeMethodBody"), 0)?);

    let byte = runtime.types.known(Known::Byte).or_throw(thread)?;
    let code = thread.new_array_of(byte, body.code)?;
    let clauses = array_from(thread, class("RuntimeExceptionHandlingClause"), &body.clauses, |thread, clause| {
        let made = thread.allocate(class("RuntimeExceptionHandlingClause"), 0)?;
        let object = made.obj(thread);
        object.set_reference(offset_in(object, "_methodBody"), result);
        clause_fields(clause).into_iter().for_each(|(name, value)| object.set(offset_in(object, name), value));
        Ok(made)
    })?;
    let locals: Vec<_> =
        method.module().resolve_locals(body.locals, method.context()).or_throw(thread)?.into_iter().zip(0..).collect();
    let locals = array_from(thread, class("RuntimeLocalVariableInfo"), &locals, |thread, &(local, index)| {
        let ty = thread.type_object(local.ty)?;
        let made = thread.allocate(class("RuntimeLocalVariableInfo"), 0)?;
        let object = made.obj(thread);
        object.set_reference(offset_in(object, "_type"), ty);
        object.set::<i32>(offset_in(object, "_localIndex"), index);
        object.set(offset_in(object, "_isPinned"), u8::from(local.is_pinned));
        Ok(made)
    })?;

    let object = result.obj(thread);
    for (name, array) in [("_IL", code), ("_exceptionHandlingClauses", clauses), ("_localVariables", locals)] {
        object.set_reference(offset_in(object, name), array);
    }
    object.set(offset_in(object, "_localSignatureMetadataToken"), body.locals.0);
    object.set(offset_in(object, "_maxStackSize"), u32::from(body.max_stack));
    object.set(offset_in(object, "_initLocals"), u8::from(body.init_locals));
    Ok(())
}

fn clause_fields(clause: &Clause) -> [(&'static str, u32); 7] {
    let (flags, token, filter) = match clause.kind {
        ClauseKind::Catch(token) => (0, token.0, 0),
        ClauseKind::Filter(offset) => (1, 0, offset),
        ClauseKind::Finally => (2, 0, 0),
        ClauseKind::Fault => (4, 0, 0),
    };
    [
        ("_flags", flags),
        ("_tryOffset", clause.try_offset),
        ("_tryLength", clause.try_length),
        ("_handlerOffset", clause.handler_offset),
        ("_handlerLength", clause.handler_length),
        ("_catchMetadataToken", token),
        ("_filterOffset", filter),
    ]
}
