//! Which methods the importer replaces, by name.

use cilica_abi::convention::Target;
use cilica_abi::thread::Trap;
use cilica_abi::value::Scalar;
use cilica_jit_api::intrinsic::{ArrayAccess, Foldable, Intrinsic};
use cilica_jit_api::slot_ir::{BinaryOp, Condition, UnaryOp};
use cilica_metadata::Opcode;
use cilica_types::{ArrayMethod, ElementType, Method, Result, Type};

use crate::calls::bounded_rank;
use crate::describe::{storage, type_facts};
use crate::type_id;
use crate::vectors::vector_method;
use crate::x86::instruction_set_method;

type Recognizer = fn(Method, &str) -> Result<Option<Intrinsic>>;

const FALSE: Intrinsic = Intrinsic::Constant(0);

pub(crate) fn recognize(method: Method) -> Result<Option<Intrinsic>> {
    let owner = method.owner();
    if let (Some(accessor), Some(element)) = (method.array_method(), owner.element()) {
        let access = match accessor {
            ArrayMethod::Get => ArrayAccess::Get,
            ArrayMethod::Set => ArrayAccess::Set,
            ArrayMethod::Address => ArrayAccess::Address,
            ArrayMethod::Constructor(_) => return Ok(None),
        };
        return Ok(Some(Intrinsic::Array { access, rank: bounded_rank(owner), element: type_facts(element) }));
    }
    if method.is_runtime_implemented() && owner.is_delegate() {
        return Ok(match method.name() {
            "Invoke" => Some(Intrinsic::InvokeDelegate),
            "BeginInvoke" | "EndInvoke" => Some(Intrinsic::Trap(Trap::PlatformNotSupported)),
            _ => None,
        });
    }
    if !method.module().is_corelib() || method.is_synthetic() {
        return Ok(None);
    }
    let recognizer: Recognizer = match owner.name() {
        "Unsafe" => unsafe_operation,
        "RuntimeHelpers" | "MemoryMarshal" | "StubHelpers" | "StaticsHelpers" | "TypeHandle" => runtime_helper,
        "Object" | "String" | "Span`1" | "ReadOnlySpan`1" | "Enum" | "GC" => core_type,
        "Type" => type_operation,
        "Interlocked" | "Volatile" | "Thread" | "Environment" => threading,
        "Math" | "MathF" | "Double" | "Single" => floating_point,
        "BitOperations" | "BinaryPrimitives" | "BitConverter" => bit_operation,
        "Vector" | "Vector`1" | "Vector128" | "Vector128`1" | "Vector256" | "Vector256`1" | "Vector512"
        | "Vector512`1" => vector_method,
        "Vector64" => |_, name| Ok((name == "get_IsHardwareAccelerated").then_some(FALSE)),
        "X86Base" | "X64" if method.name().starts_with("BitScan") => bit_operation,
        _ if method.is_static() && is_instruction_set(owner)? => {
            if crate::arm::is_supported(owner)? {
                crate::arm::arm_method
            } else {
                instruction_set_method
            }
        }
        _ => return Ok(None),
    };
    recognizer(method, method.name())
}

/// The methods that give an array's rank and bounds, which loops ask for on every turn.
pub(crate) fn reads_only_immutables(method: Method) -> bool {
    let owner = match method.name() {
        "GetLength" | "GetLowerBound" | "GetUpperBound" => "Array",
        "get_MultiDimensionalArrayRank" => "MethodTable",
        _ => return false,
    };
    method.module().is_corelib() && method.owner().name() == owner
}

/// CoreLib gives a method that the compiler must replace a body that only calls itself.
pub(crate) fn is_placeholder(method: Method, code: &[u8]) -> bool {
    const CALL: u8 = Opcode::Call.code() as u8;
    let &[ref arguments @ .., CALL, a, b, c, d, _] = code else { return false };
    u32::from_le_bytes([a, b, c, d]) == method.token().0
        && method.module().is_corelib()
        && arguments.iter().copied().eq((Opcode::Ldarg0.code() as u8..).take(method.param_count() as usize))
}

fn is_instruction_set(ty: Type) -> Result<bool> {
    match ty.namespace() {
        _ if !ty.is_abstract() => Ok(false),
        "" => ty.enclosing_type()?.map_or(Ok(false), is_instruction_set),
        namespace => Ok(namespace.starts_with("System.Runtime.Intrinsics.")),
    }
}

/// The method's first type argument, or else its owner's.
fn subject(method: Method) -> Type {
    *method.type_arguments().first().or(method.owner().type_arguments().first()).unwrap_or(&method.owner())
}

fn is_unsigned(ty: Type) -> bool {
    use ElementType::*;
    matches!(ty.underlying_element_type(), Boolean | Char | U1 | U2 | U4 | U8 | U)
}

fn is_integer(ty: Type) -> bool {
    (ty.is_primitive() || ty.is_enum()) && ty.scalar().is_some_and(|scalar| !scalar.is_float())
}

fn unsafe_operation(method: Method, name: &str) -> Result<Option<Intrinsic>> {
    let ty = subject(method);
    Ok(Some(match name {
        "As" | "AsRef" | "AsPointer" => Intrinsic::Identity,
        "Add" => Intrinsic::Advance(ty.size()? as i32),
        "Subtract" => Intrinsic::Advance(-(ty.size()? as i32)),
        "AddByteOffset" => Intrinsic::Advance(1),
        "SubtractByteOffset" => Intrinsic::Advance(-1),
        "ByteOffset" => Intrinsic::Distance,
        "SizeOf" => Intrinsic::Constant(ty.size()? as i32),
        "NullRef" => Intrinsic::Constant(0),
        "SkipInit" => Intrinsic::Nothing,
        "AreSame" | "IsNullRef" => Intrinsic::Compare(Condition::Equal),
        "IsAddressGreaterThan" => Intrinsic::Compare(Condition::Above),
        "IsAddressGreaterThanOrEqualTo" => Intrinsic::Compare(Condition::AboveOrEqual),
        "IsAddressLessThan" => Intrinsic::Compare(Condition::Below),
        "IsAddressLessThanOrEqualTo" => Intrinsic::Compare(Condition::BelowOrEqual),
        "Read" | "ReadUnaligned" => Intrinsic::Read { volatile: false },
        "Write" | "WriteUnaligned" => Intrinsic::Write { volatile: false },
        "Copy" => Intrinsic::Copy(storage(ty)),
        "CopyBlock" | "CopyBlockUnaligned" => Intrinsic::CopyBlock,
        "InitBlock" | "InitBlockUnaligned" => Intrinsic::FillBlock,
        "Unbox" => Intrinsic::Unbox(type_facts(ty)),
        "BitCast" => match *method.type_arguments() {
            [from, to] if from.is_value_type() && to.is_value_type() && from.size()? == to.size()? => {
                Intrinsic::BitCast
            }
            _ => return Ok(None),
        },
        _ => return Ok(None),
    }))
}

fn runtime_helper(method: Method, name: &str) -> Result<Option<Intrinsic>> {
    let ty = subject(method);
    Ok(Some(match name {
        "GetMethodTable" => Intrinsic::MethodTable,
        "IsReferenceOrContainsReferences" => {
            Intrinsic::Constant((ty.is_reference_type() || !ty.shape()?.roots.is_empty()).into())
        }
        "IsBitwiseEquatable" => {
            Intrinsic::Constant((is_integer(ty) || (ty.module().is_corelib() && ty.name() == "Rune")).into())
        }
        "IsKnownConstant" | "NextCallReturnAddress" => FALSE,
        "EnumEquals" if is_integer(ty) => Intrinsic::Compare(Condition::Equal),
        "EnumCompareTo" if is_integer(ty) => Intrinsic::Order { unsigned: is_unsigned(ty) },
        "CreateSpan" if ty.is_primitive() || ty.is_enum() => {
            Intrinsic::Foldable(Foldable::CreateSpan { stride: ty.size()? })
        }
        "InitializeArray" => Intrinsic::Foldable(Foldable::InitializeArray),
        "GetArrayDataReference" if !method.type_arguments().is_empty() => Intrinsic::VectorData,
        "GetReference" => Intrinsic::GetField(0),
        "VolatileReadAsByref" => Intrinsic::Read { volatile: true },
        _ => return Ok(None),
    }))
}

fn core_type(method: Method, name: &str) -> Result<Option<Intrinsic>> {
    Ok(Some(match (method.owner().name(), name) {
        ("Object", ".ctor") => Intrinsic::Nothing,
        ("Object", "GetType") => Intrinsic::Foldable(Foldable::GetType),
        ("String", "get_Length") => Intrinsic::StringLength,
        ("String", "get_Chars") => Intrinsic::StringCharacter,
        ("String", "FastAllocateString") => Intrinsic::AllocateString(type_id(method.owner())),
        ("Span`1" | "ReadOnlySpan`1", "get_Item") => Intrinsic::SpanElement { stride: subject(method).size()? },
        ("Enum", "HasFlag") => Intrinsic::Foldable(Foldable::HasFlag),
        ("GC", "KeepAlive") => Intrinsic::KeepAlive,
        ("GC", "Collect" | "GetTotalMemory") => Intrinsic::Foldable(Foldable::Collect),
        _ => return Ok(None),
    }))
}

fn type_operation(_: Method, name: &str) -> Result<Option<Intrinsic>> {
    Ok(Some(Intrinsic::Foldable(match name {
        "GetTypeFromHandle" => Foldable::TypeFromHandle,
        "op_Equality" => Foldable::CompareTypes(Condition::Equal),
        "op_Inequality" => Foldable::CompareTypes(Condition::NotEqual),
        "get_IsValueType" => Foldable::IsValueType,
        "get_IsEnum" => Foldable::IsEnum,
        "get_IsPrimitive" => Foldable::IsPrimitive,
        "get_IsByRefLike" => Foldable::IsByrefLike,
        "IsAssignableFrom" => Foldable::IsAssignableFrom,
        "IsAssignableTo" => Foldable::IsAssignableTo,
        "GetEnumUnderlyingType" => Foldable::EnumUnderlyingType,
        _ => return Ok(None),
    })))
}

fn threading(method: Method, name: &str) -> Result<Option<Intrinsic>> {
    let is_atomic = || method.signature().map(|it| is_integer(it.ret) || it.ret.is_reference_type());
    Ok(Some(match (method.owner().name(), name) {
        ("Interlocked", "Exchange" | "ExchangeObject") if is_atomic()? => Intrinsic::Exchange,
        ("Interlocked", "CompareExchange" | "CompareExchangeObject") if is_atomic()? => Intrinsic::CompareExchange,
        ("Interlocked", "ExchangeAdd") => Intrinsic::ExchangeAdd,
        ("Interlocked", "MemoryBarrier") => Intrinsic::Fence { full: true },
        ("Volatile", "Read") => Intrinsic::Read { volatile: true },
        ("Volatile", "Write") => Intrinsic::Write { volatile: true },
        ("Volatile", "ReadBarrier" | "WriteBarrier") => Intrinsic::Fence { full: false },
        ("Thread", "FastPollGC") => Intrinsic::Poll,
        ("Environment", "get_CurrentManagedThreadId") => Intrinsic::ManagedThreadId,
        _ => return Ok(None),
    }))
}

fn floating_point(method: Method, name: &str) -> Result<Option<Intrinsic>> {
    let signature = method.signature()?;
    if method.system().instruction_sets().target == Target::X64
        && let Some(instruction) = crate::x86::processor_specific(method, name, signature.params, signature.ret)
    {
        return Ok(Some(instruction));
    }
    let is_float = |ty: Type| ty.scalar().is_some_and(Scalar::is_float);
    Ok(Some(match (name, signature.params) {
        ("ConvertToIntegerNative", _) if is_integer(signature.ret) => {
            Intrinsic::FloatToInteger { unsigned: is_unsigned(signature.ret) }
        }
        ("BigMul", &[left, right, _]) if left == right => Intrinsic::WideMultiply { unsigned: is_unsigned(left) },
        (_, params) if !params.iter().all(|&param| is_float(param)) => return Ok(None),
        ("Abs", [_]) => Intrinsic::Unary(UnaryOp::Abs),
        ("Sqrt", [_]) => Intrinsic::Unary(UnaryOp::Sqrt),
        ("Floor", [_]) => Intrinsic::Unary(UnaryOp::Floor),
        ("Ceiling", [_]) => Intrinsic::Unary(UnaryOp::Ceiling),
        ("Truncate", [_]) => Intrinsic::Unary(UnaryOp::Truncate),
        ("Round", [_]) => Intrinsic::Unary(UnaryOp::Round),
        ("FusedMultiplyAdd" | "MultiplyAddEstimate", _) => Intrinsic::MultiplyAdd,
        ("ReciprocalEstimate", _) => Intrinsic::Reciprocal { of_root: false },
        ("ReciprocalSqrtEstimate", _) => Intrinsic::Reciprocal { of_root: true },
        _ => return Ok(None),
    }))
}

fn bit_operation(method: Method, name: &str) -> Result<Option<Intrinsic>> {
    Ok(Some(match name {
        "LeadingZeroCount" => Intrinsic::Unary(UnaryOp::LeadingZeros),
        "TrailingZeroCount" | "BitScanForward" => Intrinsic::Unary(UnaryOp::TrailingZeros),
        "PopCount" => Intrinsic::Unary(UnaryOp::PopCount),
        "Log2" | "BitScanReverse" => Intrinsic::Log2,
        "RotateLeft" => Intrinsic::Binary(BinaryOp::RotateLeft),
        "RotateRight" => Intrinsic::Binary(BinaryOp::RotateRight),
        "ReverseEndianness" if matches!(method.signature()?.ret.scalar(), Some(Scalar::I32 | Scalar::I64)) => {
            Intrinsic::Unary(UnaryOp::ByteSwap)
        }
        "DoubleToInt64Bits" | "DoubleToUInt64Bits" | "Int64BitsToDouble" | "UInt64BitsToDouble"
        | "SingleToInt32Bits" | "SingleToUInt32Bits" | "Int32BitsToSingle" | "UInt32BitsToSingle" => Intrinsic::BitCast,
        _ => return Ok(None),
    }))
}
