//! The classes of `System.Runtime.Intrinsics.Arm` that every arm64 processor has.

mod rows;

use cilica_abi::convention::Target;
use cilica_jit_api::intrinsic::Intrinsic;
use cilica_jit_api::slot_ir::{BinaryOp, UnaryOp};
use cilica_jit_api::vector::Lane;
use cilica_jit_api::vector::neon::{ArmIntrinsic, Factor, Layout, Neon, NeonOp, Operands, RowIntrinsic};
use cilica_types::{Method, Result, Type};
use smallvec::SmallVec;

use crate::vectors::lane_of;

#[derive(Clone, Copy)]
struct Vector {
    lane: Lane,
    bytes: u8,
}

/// Of a vector, or of each in a tuple.
fn vector_of(ty: Type) -> Option<Vector> {
    let &first = ty.type_arguments().first()?;
    match ty.name() {
        "Vector64`1" => Some(Vector { lane: lane_of(first)?, bytes: 8 }),
        "Vector128`1" => Some(Vector { lane: lane_of(first)?, bytes: 16 }),
        _ => vector_of(first),
    }
}

pub(crate) fn is_supported(class: Type) -> Result<bool> {
    let sets = class.system().instruction_sets();
    let is_enabled = sets.target == Target::Arm64 && sets.accelerated_bytes > 0;
    Ok(is_enabled && matches!(class.enclosing_type()?.unwrap_or(class).name(), "AdvSimd" | "ArmBase"))
}

/// For a method of a class that is supported. One that is not known is left to its own IL, which is refused by name.
pub(crate) fn arm_method(method: Method, name: &str) -> Result<Option<Intrinsic>> {
    let signature = method.signature()?;
    let parameters: SmallVec<[_; 4]> = signature.params.iter().copied().filter_map(vector_of).collect();
    let result = vector_of(signature.ret);
    let Some(Vector { lane, bytes }) = parameters.first().copied().or(result) else {
        return Ok(on_integers(name, signature.params));
    };
    let intrinsic = match name {
        _ if name.starts_with("Load") => Some(ArmIntrinsic::Load { layout: layout(name), lane, bytes }),
        _ if name.starts_with("Store") => Some(ArmIntrinsic::Store { layout: layout(name), lane, bytes }),
        _ if name.starts_with("Duplicate") => Some(ArmIntrinsic::Broadcast(lane)),
        _ if name.starts_with("Insert") => Some(ArmIntrinsic::Insert(lane)),
        _ if name.starts_with("VectorTableLookup") => Some(ArmIntrinsic::Lookup),
        "Extract" => Some(ArmIntrinsic::Extract(lane)),
        _ => result.and_then(|result| instruction(name, &parameters, result)).map(ArmIntrinsic::Row),
    };
    Ok(intrinsic.map(Intrinsic::Arm))
}

fn on_integers(name: &str, parameters: &[Type]) -> Option<Intrinsic> {
    Some(match name {
        "get_IsSupported" => Intrinsic::Constant(1),
        // Only a hint.
        "Yield" => Intrinsic::Nothing,
        "LeadingZeroCount" => Intrinsic::Unary(UnaryOp::LeadingZeros),
        "LeadingSignCount" => Intrinsic::Arm(ArmIntrinsic::LeadingSigns),
        "ReverseElementBits" => Intrinsic::Arm(ArmIntrinsic::ReverseBits),
        "MultiplyHigh" if lane_of(parameters[0])?.is_unsigned() => Intrinsic::Binary(BinaryOp::MultiplyHighUnsigned),
        "MultiplyHigh" => Intrinsic::Binary(BinaryOp::MultiplyHigh),
        _ => return None,
    })
}

fn layout(name: &str) -> Layout {
    let words = [
        ("AndUnzip", Layout::Interleaved),
        ("AndZip", Layout::Interleaved),
        ("Replicate", Layout::Replicated),
        ("PairScalar", Layout::FirstLane),
        ("Scalar", Layout::SelectedLane),
    ];
    words.into_iter().find(|(word, _)| name.contains(word)).map_or(Layout::Consecutive, |(_, layout)| layout)
}

fn instruction(name: &str, parameters: &[Vector], result: Vector) -> Option<RowIntrinsic> {
    let mut name = name.to_owned();
    let mut take = |word: &str| name.find(word).map(|at| name.replace_range(at..at + word.len(), "")).is_some();
    let factor = match (take("BySelectedScalar"), take("ByScalar")) {
        (true, _) => Factor::SelectedLane,
        (_, true) => Factor::FirstLane,
        _ => Factor::EachItsOwn,
    };
    let (is_scalar, is_upper, _) = (take("Scalar"), take("Upper"), take("Lower"));
    let (&first, &last) = (parameters.first()?, parameters.last()?);
    let row = rows::row(&name, first.lane, last.lane)?;
    let (facts, reduces) = (row.row(), name.contains("Across") || name.contains("Pairwise"));

    let size_class = match &*name {
        _ if facts.is_for_bytes() => 0,
        "ReverseElement8" => 0,
        "ReverseElement16" => 1,
        "ReverseElement32" => 2,
        _ => parameters.iter().chain([&result]).map(|vector| vector.lane.size_class()).min()?,
    };
    let is_whole = match row {
        _ if facts.narrows() => false,
        Neon::Frecpx => true,
        _ if row == Neon::Fcvtl || name.contains("Widening") && !reduces => is_upper,
        _ => size_class == 3 || if reduces { last.bytes } else { result.bytes } == 16,
    };
    let operands = match row {
        _ if is_upper && facts.narrows() => Operands::AfterLowerHalf,
        _ if name.contains("LessThan") => Operands::Swapped,
        _ if name.ends_with("Negated") => Operands::FirstNegated,
        _ if name.ends_with("Pairwise") && is_scalar => Operands::Repeated,
        _ => Operands::InOrder,
    };
    Some(RowIntrinsic {
        op: NeonOp { row, lane: Lane::UNSIGNED[size_class], is_whole },
        operands,
        factor,
        immediate_unit: if row == Neon::Ext { first.lane.size() as u8 } else { 1 },
        kept_bytes: if is_scalar { result.lane.size() as u8 } else { result.bytes },
    })
}
