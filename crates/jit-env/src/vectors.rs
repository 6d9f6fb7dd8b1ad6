//! Which methods of the vector types the importer replaces. The others run as their IL, which is
//! written in terms of these, or lane by lane. `Vector64` is not accelerated.

use cilica_abi::convention::Target;
use cilica_abi::value::Scalar;
use cilica_jit_api::intrinsic::{Intrinsic, VectorIntrinsic};
use cilica_jit_api::slot_ir::{BinaryOp, Condition, UnaryOp};
use cilica_jit_api::vector::{Lane, Length, Operation, Repertoire};
use cilica_types::{ElementType, Method, Result, Type, VectorLevel};

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Vector {
    pub lane: Lane,
    pub length: Length,
}

pub(crate) fn lane_of(ty: Type) -> Option<Lane> {
    use ElementType::*;
    match ty.underlying_element_type() {
        _ if !ty.is_primitive() => None,
        Boolean | Char => None,
        U4 => Some(Lane::U32),
        U8 | U => Some(Lane::U64),
        _ => Lane::of(ty.scalar()?),
    }
}

pub(crate) fn vector_of(ty: Type) -> Option<Vector> {
    let &[element] = ty.type_arguments() else { return None };
    let length = match ty.name() {
        _ if !ty.module().is_corelib() => return None,
        "Vector128`1" => Length::L128,
        "Vector256`1" if ty.system().instruction_sets().target == Target::X64 => Length::L256,
        "Vector512`1" if ty.system().instruction_sets().has_avx512() => Length::L512,
        "Vector`1" => Length::holding(ty.system().instruction_sets().vector_bytes.into()),
        _ => return None,
    };
    Some(Vector { lane: lane_of(element)?, length })
}

pub(crate) fn repertoire(method: Method) -> Repertoire {
    let sets = method.system().instruction_sets();
    match sets.level {
        _ if sets.target == Target::Arm64 => Repertoire::AdvSimd,
        level if level >= VectorLevel::Avx512Vbmi => Repertoire::Avx512Vbmi,
        VectorLevel::Avx512 => Repertoire::Avx512,
        _ => Repertoire::Avx2,
    }
}

pub(crate) fn vector_method(method: Method, name: &str) -> Result<Option<Intrinsic>> {
    if name == "get_IsHardwareAccelerated" {
        let bytes = match method.owner().name().trim_end_matches("`1") {
            "Vector512" => 64,
            "Vector256" => 32,
            _ => 16,
        };
        return Ok(Some(Intrinsic::Constant((method.system().instruction_sets().accelerated_bytes >= bytes).into())));
    }
    if !method.is_static() {
        return Ok(None);
    }
    if let Some(Vector { lane, length }) = vector_of(method.owner()) {
        match name {
            "get_IsSupported" => return Ok(Some(Intrinsic::Constant(1))),
            "get_Count" => return Ok(Some(Intrinsic::Constant((length.bytes() / lane.size()) as i32))),
            _ => {}
        }
    }
    let signature = method.signature()?;
    let (parameters, result) = (signature.params, vector_of(signature.ret));
    let first = parameters.first().copied().and_then(vector_of);
    let stride = |vector: Vector| vector.lane.size() as u8;
    let access = match (name, first, result) {
        ("Load" | "LoadAligned" | "LoadAlignedNonTemporal" | "LoadUnsafe", None, Some(vector)) => {
            Some(VectorIntrinsic::Load { stride: stride(vector) })
        }
        ("Store" | "StoreAligned" | "StoreAlignedNonTemporal" | "StoreUnsafe", Some(vector), None) => {
            Some(VectorIntrinsic::Store { stride: stride(vector) })
        }
        (_, Some(from), Some(to)) if name.starts_with("As") && from.length == to.length => {
            return Ok(Some(Intrinsic::BitCast));
        }
        _ => None,
    };
    let portable = || {
        let (operation, Vector { lane, length }) = match first {
            _ if let Some(op) = scaling(name, parameters, result) => (Operation::Binary(op), result?),
            Some(first) => on_vectors(name, first, &parameters[1..], result)?,
            None => (from_scalars(name, parameters, result?)?, result?),
        };
        let repertoire = repertoire(method);
        operation.is_supported(lane, length, repertoire).then_some(VectorIntrinsic::Portable {
            operation,
            lane,
            length,
            repertoire,
        })
    };
    Ok(access.or_else(portable).map(Intrinsic::Vector))
}

/// The operation on a vector and one value for all its lanes.
fn scaling(name: &str, parameters: &[Type], result: Option<Vector>) -> Option<BinaryOp> {
    let Operation::Binary(op @ (BinaryOp::Multiply | BinaryOp::Divide)) = of_two(name)? else { return None };
    let lane = result?.lane;
    parameters.iter().any(|&parameter| lane_of(parameter) == Some(lane)).then_some(op)
}

fn from_scalars(name: &str, parameters: &[Type], result: Vector) -> Option<Operation> {
    if !parameters.iter().all(|&parameter| lane_of(parameter) == Some(result.lane)) {
        return None;
    }
    Some(match (name, parameters.len()) {
        ("get_Zero", 0) => Operation::Zero,
        ("get_AllBitsSet", 0) => Operation::AllBitsSet,
        ("Create", 1) => Operation::Broadcast,
        ("Create" | "CreateScalar" | "CreateScalarUnsafe", 1..) => Operation::FromLanes,
        _ => return None,
    })
}

fn on_vectors(name: &str, first: Vector, rest: &[Type], result: Option<Vector>) -> Option<(Operation, Vector)> {
    let alike = rest.iter().all(|&other| vector_of(other).is_some_and(|other| other.length == first.length));
    let operation = match (name, rest) {
        (_, &[count]) if count.scalar() == Some(Scalar::I32) => Operation::Binary(shift(name)?),
        _ if !alike => return None,
        ("Create", [_]) | ("ToVector256" | "ToVector256Unsafe" | "ToVector512" | "ToVector512Unsafe", []) => {
            return Some((
                Operation::FromHalves,
                result.filter(|result| result.length.bytes() == 2 * first.length.bytes())?,
            ));
        }
        ("Min" | "Max", _) if first.lane.is_float() => return None,
        (_, []) => of_one(name)?,
        (_, [_]) => of_two(name)?,
        ("ConditionalSelect", [_, _]) => Operation::Select,
        ("FusedMultiplyAdd" | "MultiplyAddEstimate", [_, _]) => Operation::MultiplyAdd,
        _ => return None,
    };
    Some((operation, first))
}

fn shift(name: &str) -> Option<BinaryOp> {
    Some(match name {
        "op_LeftShift" | "ShiftLeft" => BinaryOp::ShiftLeft,
        "op_RightShift" | "ShiftRightArithmetic" => BinaryOp::ShiftRight,
        "op_UnsignedRightShift" | "ShiftRightLogical" => BinaryOp::ShiftRightUnsigned,
        _ => return None,
    })
}

fn of_one(name: &str) -> Option<Operation> {
    use Operation::*;
    Some(match name {
        "op_UnaryNegation" | "Negate" => Unary(UnaryOp::Negate),
        "op_OnesComplement" | "OnesComplement" => Unary(UnaryOp::Not),
        "Abs" => Unary(UnaryOp::Abs),
        "Sqrt" | "SquareRoot" => Unary(UnaryOp::Sqrt),
        "Floor" => Unary(UnaryOp::Floor),
        "Ceiling" => Unary(UnaryOp::Ceiling),
        "Truncate" => Unary(UnaryOp::Truncate),
        "Round" => Unary(UnaryOp::Round),
        "GetLower" | "GetUpper" => Half { upper: name == "GetUpper" },
        "WidenLower" | "WidenUpper" => Widen { upper: name == "WidenUpper" },
        "ToScalar" => FirstLane,
        "ExtractMostSignificantBits" => SignBits,
        "Sum" => Sum,
        "ConvertToSingle" | "ConvertToDouble" => ToFloat,
        _ => {
            let target = name.strip_prefix("ConvertTo")?;
            let (target, saturating) = target.strip_suffix("Native").map_or((target, true), |target| (target, false));
            matches!(target, "Int32" | "UInt32" | "Int64" | "UInt64").then_some(())?;
            ToInteger { saturating, unsigned: target.starts_with('U') }
        }
    })
}

fn of_two(name: &str) -> Option<Operation> {
    use Operation::*;
    Some(match name {
        "op_Addition" | "Add" => Binary(BinaryOp::Add),
        "op_Subtraction" | "Subtract" => Binary(BinaryOp::Subtract),
        "op_Multiply" | "Multiply" => Binary(BinaryOp::Multiply),
        "op_Division" | "Divide" => Binary(BinaryOp::Divide),
        "op_BitwiseAnd" | "BitwiseAnd" => Binary(BinaryOp::And),
        "op_BitwiseOr" | "BitwiseOr" => Binary(BinaryOp::Or),
        "op_ExclusiveOr" | "Xor" => Binary(BinaryOp::Xor),
        "AddSaturate" => Saturating(BinaryOp::Add),
        "SubtractSaturate" => Saturating(BinaryOp::Subtract),
        "AndNot" => AndNot,
        "Min" | "MinNative" => Minimum,
        "Max" | "MaxNative" => Maximum,
        "Narrow" => Narrow,
        "Shuffle" => Shuffle,
        "op_Equality" => All(Condition::Equal),
        "op_Inequality" => Any(Condition::NotEqual),
        _ => match (name.strip_suffix("All"), name.strip_suffix("Any")) {
            (Some(order), _) => All(condition(order)?),
            (_, Some(order)) => Any(condition(order)?),
            _ => Compare(condition(name)?),
        },
    })
}

fn condition(name: &str) -> Option<Condition> {
    Some(match name {
        "Equals" => Condition::Equal,
        "LessThan" => Condition::Less,
        "LessThanOrEqual" => Condition::LessOrEqual,
        "GreaterThan" => Condition::Greater,
        "GreaterThanOrEqual" => Condition::GreaterOrEqual,
        _ => return None,
    })
}
