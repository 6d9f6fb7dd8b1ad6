//! Making types from other types: `MakeGenericType`, `MakeArrayType` and their kin.

use cilica_types::{Context, LoadError, Method, Type};
use cilica_vm::{Handle, Mutator, OrThrow, RuntimeCall, Thrown, runtime_calls};

use super::support::{TypeArgument, TypeHandles, return_type};
use crate::arguments::QCallType;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "RuntimeTypeHandle_MakeSZArray" => |thread: &mut Mutator, ty: TypeArgument, result: Handle| {
        give(thread, ty.0.vector(), result)
    },
    "RuntimeTypeHandle_MakeArray" => |thread: &mut Mutator, ty: TypeArgument, rank: u32, result: Handle| {
        give(thread, ty.0.array(rank), result)
    },
    "RuntimeTypeHandle_MakePointer" => |thread: &mut Mutator, ty: TypeArgument, result: Handle| {
        give(thread, ty.0.pointer(), result)
    },
    "RuntimeTypeHandle_MakeByRef" => |thread: &mut Mutator, ty: TypeArgument, result: Handle| {
        give(thread, ty.0.byref(), result)
    },
    "RuntimeTypeHandle_GetGenericTypeDefinition" => |thread: &mut Mutator, ty: TypeArgument, result: Handle| {
        give(thread, ty.0.generic_definition(), result)
    },
    "RuntimeTypeHandle_Instantiate" => |thread: &mut Mutator, ty: TypeArgument, arguments: TypeHandles, result: Handle| {
        give(thread, ty.0.instantiate(&arguments.0).and_then(|ty| ty.check_constraints().map(|()| ty)), result)
    },
    "RuntimeTypeHandle_SatisfiesConstraints" => satisfies_constraints,
};

fn give(thread: &mut Mutator, ty: Result<Type, LoadError>, result: Handle) -> Result<(), Thrown> {
    let ty = ty.or_throw(thread)?;
    return_type(thread, ty, result)
}

fn satisfies_constraints(
    thread: &mut Mutator,
    parameter: TypeArgument,
    QCallType(type_context): QCallType,
    method_context: Option<Method>,
    argument: TypeArgument,
) -> Result<bool, Thrown> {
    let cilica_types::TypeKind::Parameter(parameter) = parameter.0.kind() else { return Ok(false) };
    let context = Context {
        type_arguments: type_context.map_or(&[], Type::type_arguments),
        method_arguments: method_context.map_or(&[], Method::type_arguments),
    };
    parameter.accepts(argument.0, context).or_throw(thread)
}
