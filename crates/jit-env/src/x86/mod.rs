//! The classes of `System.Runtime.Intrinsics.X86`. A method's name and the lanes of its first vector or
//! pointer choose the instruction, whichever class it is in.

mod avx512;
mod conversions;

use cilica_abi::thread::Trap;
use cilica_abi::value::Scalar;
use cilica_jit_api::intrinsic::{Immediate, Intrinsic, MachineIntrinsic, MaskTest, Operands, VectorIntrinsic};
use cilica_jit_api::slot_ir::{BinaryOp, Condition, UnaryOp};
use cilica_jit_api::vector::Instruction::{self, *};
use cilica_jit_api::vector::{Form, Lane, Length, Operation, Repertoire, VectorOp};
use cilica_types::{ElementType, Method, Result, Type, VectorLevel};

use crate::vectors::{Vector, lane_of, repertoire, vector_of};

const COMPARISON_MODES: u8 = 32;

fn is_supported(class: Type) -> Result<bool> {
    let sets = class.system().instruction_sets();
    Ok(match class.name() {
        "X64" | "VL" => class.enclosing_type()?.map_or(Ok(false), is_supported)?,
        name @ ("V256" | "V512") => {
            let Some(outer) = class.enclosing_type()? else { return Ok(false) };
            let level = if name == "V512" { VectorLevel::Avx512 } else { VectorLevel::Avx };
            sets.level >= level && is_supported(outer)? && (outer.name() != "Pclmulqdq" || sets.wide_aes)
        }
        "X86Base" | "Sse" | "Sse2" => sets.level >= VectorLevel::Sse2,
        "Sse3" | "Ssse3" | "Sse41" | "Sse42" | "Popcnt" => sets.level >= VectorLevel::Sse42,
        "Avx" => sets.level >= VectorLevel::Avx,
        "Avx2" | "Fma" | "Bmi1" | "Bmi2" | "Lzcnt" => sets.level >= VectorLevel::Avx2,
        "Avx512F" | "Avx512BW" | "Avx512CD" | "Avx512DQ" => sets.has_avx512(),
        "Avx512Vbmi" => sets.level >= VectorLevel::Avx512Vbmi,
        "Avx512Vbmi2" => sets.level >= VectorLevel::Avx512Vbmi2,
        "Avx10v1" => sets.level >= VectorLevel::Avx10v1,
        "AvxVnni" => sets.vnni,
        "Gfni" => sets.gfni,
        "Aes" | "Pclmulqdq" => sets.aes && class.namespace().ends_with("X86"),
        _ => false,
    })
}

/// For a method of any processor's instruction set.
pub(crate) fn instruction_set_method(method: Method, name: &str) -> Result<Option<Intrinsic>> {
    let supported = is_supported(method.owner())?;
    if name == "get_IsSupported" {
        return Ok(Some(Intrinsic::Constant(supported.into())));
    }
    if !supported {
        return Ok(Some(Intrinsic::Trap(Trap::PlatformNotSupported)));
    }
    let signature = method.signature()?;
    let vectors = || signature.params.iter().chain([&signature.ret]).filter_map(|&ty| vector_of(ty));
    let pointer = signature.params.iter().find(|ty| ty.element_type() == ElementType::Pointer);
    let pointee = pointer.and_then(|ty| ty.element()).and_then(lane_of);
    let Some(lane) = vectors().next().map(|vector| pointee.unwrap_or(vector.lane)) else {
        return Ok(on_integers(name, signature.params));
    };
    let (name, on_scalar) = name.strip_suffix("Scalar").map_or((name, false), |name| (name, true));
    let class = method.owner().enclosing_type()?.unwrap_or(method.owner());
    let call = Call {
        name: name.strip_prefix("Fused").unwrap_or(name),
        on_scalar,
        lane,
        length: vectors().map(|vector| vector.length).max().unwrap_or(Length::L128),
        repertoire: repertoire(method),
        parameters: signature.params,
        result: signature.ret,
        reads_memory: pointer.is_some(),
    };
    let is_avx512 = class.name().starts_with("Avx512") || class.name() == "Avx10v1";
    if let Some(intrinsic) = is_avx512.then(|| call.in_avx512()).flatten() {
        return Ok(Some(Intrinsic::Vector(intrinsic)));
    }
    let vector = call.on_memory().or_else(|| call.portable()).or_else(|| call.comparison()).map(Intrinsic::Vector);
    Ok(vector.or_else(|| call.whole_access()).or_else(|| call.instruction().map(machine)))
}

/// The methods of `Math` and the floats that may give what the processor does, where `dotnet` takes it up on that.
pub(crate) fn processor_specific(method: Method, name: &str, parameters: &[Type], result: Type) -> Option<Intrinsic> {
    let (&[operand], has_avx512) = (parameters, method.system().instruction_sets().has_avx512()) else { return None };
    let (instruction, operands) = match (name, lane_of(operand)?, has_avx512) {
        ("ReciprocalEstimate", Lane::F32, false) => (Rcpss, Operands::Repeated),
        ("ReciprocalEstimate", Lane::F32, true) => (Rcp14ss, Operands::Repeated),
        ("ReciprocalEstimate", Lane::F64, true) => (Rcp14sd, Operands::Repeated),
        ("ReciprocalSqrtEstimate", Lane::F32, false) => (Rsqrtss, Operands::Repeated),
        ("ReciprocalSqrtEstimate", Lane::F32, true) => (Rsqrt14ss, Operands::Repeated),
        ("ReciprocalSqrtEstimate", Lane::F64, true) => (Rsqrt14sd, Operands::Repeated),
        ("ConvertToIntegerNative", from, true) if let Some(to @ (Lane::U32 | Lane::U64)) = lane_of(result) => {
            (conversions::to_scalar(from, to)[1], Operands::InOrder)
        }
        _ => return None,
    };
    Some(machine(MachineIntrinsic { operands, ..plain(instruction, Lane::F64, Length::L128) }))
}

const fn machine(intrinsic: MachineIntrinsic) -> Intrinsic {
    Intrinsic::Vector(VectorIntrinsic::Machine(intrinsic))
}

const fn plain(instruction: Instruction, lane: Lane, length: Length) -> MachineIntrinsic {
    let op = VectorOp { instruction, length, immediate: 0 };
    MachineIntrinsic { op, operands: Operands::InOrder, immediate: Immediate::Fixed, lane, loads: None }
}

/// None for the few that have IL of their own.
fn on_integers(name: &str, parameters: &[Type]) -> Option<Intrinsic> {
    let size = |position: usize| parameters.get(position).and_then(|ty| ty.scalar()).map_or(0, Scalar::size);
    let sized = |choices: [Instruction; 2]| plain(choices[usize::from(size(0) == 8)], Lane::I64, Length::L128);
    let swapped = |choices| MachineIntrinsic { operands: Operands::Swapped, ..sized(choices) };
    Some(match (name, parameters.len()) {
        ("Pause" | "Prefetch0" | "Prefetch1" | "Prefetch2" | "PrefetchNonTemporal", _) => Intrinsic::Nothing,
        ("LoadFence" | "StoreFence" | "MemoryFence", _) => Intrinsic::Fence { full: true },
        ("StoreNonTemporal", _) => Intrinsic::Write { volatile: false },
        ("PopCount", _) => Intrinsic::Unary(UnaryOp::PopCount),
        ("LeadingZeroCount", _) => Intrinsic::Unary(UnaryOp::LeadingZeros),
        ("TrailingZeroCount", _) => Intrinsic::Unary(UnaryOp::TrailingZeros),
        ("MultiplyNoFlags", _) => Intrinsic::Vector(VectorIntrinsic::WideProduct),
        ("DivRem", _) => {
            Intrinsic::Vector(VectorIntrinsic::WideQuotient { unsigned: lane_of(parameters[2])?.is_unsigned() })
        }
        ("AndNot", _) => machine(sized([Andn32, Andn64])),
        ("BitFieldExtract", 2) => machine(swapped([Bextr32, Bextr64])),
        ("ZeroHighBits", _) => machine(swapped([Bzhi32, Bzhi64])),
        ("ExtractLowestSetBit", _) => machine(sized([Blsi32, Blsi64])),
        ("GetMaskUpToLowestSetBit", _) => machine(sized([Blsmsk32, Blsmsk64])),
        ("ResetLowestSetBit", _) => machine(sized([Blsr32, Blsr64])),
        ("ParallelBitDeposit", _) => machine(sized([Pdep32, Pdep64])),
        ("ParallelBitExtract", _) => machine(sized([Pext32, Pext64])),
        ("Crc32", _) => machine(plain([Crc8, Crc16, Crc32, Crc64][size(1).ilog2() as usize], Lane::I64, Length::L128)),
        _ => return None,
    })
}

fn integer_condition(name: &str) -> Option<Condition> {
    Some(match name.strip_prefix("Compare")? {
        "Equal" => Condition::Equal,
        "NotEqual" => Condition::NotEqual,
        "LessThan" => Condition::Less,
        "LessThanOrEqual" => Condition::LessOrEqual,
        "GreaterThan" => Condition::Greater,
        "GreaterThanOrEqual" => Condition::GreaterOrEqual,
        _ => return None,
    })
}

struct Call<'a> {
    /// Without the suffix that `on_scalar` stands for.
    name: &'a str,
    on_scalar: bool,
    lane: Lane,
    length: Length,
    repertoire: Repertoire,
    parameters: &'a [Type],
    result: Type,
    reads_memory: bool,
}

impl Call<'_> {
    fn vector(&self, position: usize) -> Option<Vector> {
        self.parameters.get(position).copied().and_then(vector_of)
    }

    /// Whether the last argument is a `FloatRoundingMode`.
    fn rounds(&self) -> bool {
        self.parameters.last().is_some_and(|last| last.name() == "FloatRoundingMode")
    }

    /// The parameters but for that one.
    fn operands(&self) -> &[Type] {
        &self.parameters[..self.parameters.len() - usize::from(self.rounds())]
    }

    /// From choices for singles and doubles, packed and then scalar.
    fn float(&self, choices: &[Instruction]) -> Option<Instruction> {
        choices.get(usize::from(self.lane == Lane::F64) + 2 * usize::from(self.on_scalar)).copied()
    }

    /// From choices for lanes of rising size, starting at `bytes`.
    fn integer(&self, bytes: u32, choices: &[Instruction]) -> Option<Instruction> {
        choices.get(self.lane.size_class().checked_sub(bytes.ilog2() as usize)?).copied()
    }

    fn whole_access(&self) -> Option<Intrinsic> {
        let is_load = self.name.starts_with("Load") && self.name.contains("Vector") && self.parameters.len() == 1;
        match self.name {
            "LoadScalarVector128" | "LoadAndDuplicateToVector128" => None,
            _ if is_load => Some(Intrinsic::Read { volatile: false }),
            "Store" | "StoreAligned" | "StoreAlignedNonTemporal" => Some(Intrinsic::Write { volatile: false }),
            _ => None,
        }
    }

    fn on_memory(&self) -> Option<VectorIntrinsic> {
        let (lane, length) = (self.lane, self.length);
        Some(match self.name {
            "Store" if self.on_scalar => VectorIntrinsic::StoreLane { lane, index: 0 },
            "StoreLow" | "StoreHigh" => {
                VectorIntrinsic::StoreLane { lane: Lane::F64, index: (self.name == "StoreHigh").into() }
            }
            "MaskLoad" => VectorIntrinsic::MaskedLoad { lane, length },
            "MaskStore" | "MaskMove" => VectorIntrinsic::MaskedStore { lane, address_last: self.name == "MaskMove" },
            name if name.starts_with("Gather") => {
                let index = self.vector(if name.contains("Mask") { 2 } else { 1 })?.lane;
                VectorIntrinsic::Gather { lane, index }
            }
            _ => return None,
        })
    }

    fn portable(&self) -> Option<VectorIntrinsic> {
        use Operation::*;
        let (mut lane, float) = (self.lane, self.lane.is_float());
        let operation = match self.name {
            _ if self.on_scalar || self.reads_memory || self.rounds() => return None,
            "Add" => Binary(BinaryOp::Add),
            "Subtract" => Binary(BinaryOp::Subtract),
            "Multiply" if float => Binary(BinaryOp::Multiply),
            "MultiplyLow" => Binary(BinaryOp::Multiply),
            "Divide" => Binary(BinaryOp::Divide),
            "And" => Binary(BinaryOp::And),
            "Or" => Binary(BinaryOp::Or),
            "Xor" => Binary(BinaryOp::Xor),
            "AddSaturate" => Saturating(BinaryOp::Add),
            "SubtractSaturate" => Saturating(BinaryOp::Subtract),
            "Min" => Minimum,
            "Max" => Maximum,
            "Abs" => Unary(UnaryOp::Abs),
            "Sqrt" => Unary(UnaryOp::Sqrt),
            "MoveMask" => SignBits,
            name if !float && let Some(condition) = integer_condition(name) => Compare(condition),
            "ConvertToInt32" | "ConvertToUInt32" | "ConvertToInt64" | "ConvertToUInt64" if !float => FirstLane,
            name if name.starts_with("ConvertScalarToVector128") && self.parameters.len() == 1 => {
                lane = lane_of(self.parameters[0])?;
                FromLanes
            }
            _ => return None,
        };
        Some(VectorIntrinsic::Portable { operation, lane, length: self.length, repertoire: self.repertoire })
    }

    fn comparison(&self) -> Option<VectorIntrinsic> {
        const PREDICATES: [(&str, u8); 12] = [
            ("Equal", 0),
            ("LessThan", 1),
            ("LessThanOrEqual", 2),
            ("Unordered", 3),
            ("NotEqual", 4),
            ("NotLessThan", 5),
            ("NotLessThanOrEqual", 6),
            ("Ordered", 7),
            ("NotGreaterThanOrEqual", 9),
            ("NotGreaterThan", 10),
            ("GreaterThanOrEqual", 13),
            ("GreaterThan", 14),
        ];
        let (lane, length) = (self.lane, self.length);
        let test = [("TestZ", MaskTest::NoneSet), ("TestC", MaskTest::AllSet), ("TestNotZAndNotC", MaskTest::Mixed)];
        if let Some(&(_, test)) = test.iter().find(|&&(name, _)| name == self.name) {
            return Some(VectorIntrinsic::Test { test, lane, length });
        }
        let relation = self.name.strip_prefix("Compare")?;
        let (relation, first_lane) =
            relation.strip_prefix("Scalar").map_or((relation, self.on_scalar), |rest| (rest, true));
        let choices = if length == Length::L512 {
            [CmppsToMask, CmppdToMask]
        } else if first_lane {
            [Cmpss, Cmpsd]
        } else {
            [Cmpps, Cmppd]
        };
        let mut compare = plain(choices[usize::from(lane == Lane::F64)], lane, length);
        if relation.is_empty() {
            return Some(VectorIntrinsic::Machine(MachineIntrinsic {
                immediate: Immediate::Below(COMPARISON_MODES),
                ..compare
            }));
        }
        // Those that give a truth value differ from each other only in signalling, which is masked.
        let gives_truth = vector_of(self.result).is_none();
        let relation =
            if gives_truth { relation.trim_start_matches("Ordered").trim_start_matches("Unordered") } else { relation };
        compare.op.immediate = PREDICATES.iter().find(|&&(name, _)| name == relation)?.1;
        Some(if gives_truth { VectorIntrinsic::FirstLaneHolds(compare.op) } else { VectorIntrinsic::Machine(compare) })
    }

    fn instruction(&self) -> Option<MachineIntrinsic> {
        let instruction = self.arithmetic().or_else(|| self.rearrangement()).or_else(|| self.conversion());
        let intrinsic = instruction.map(|instruction| self.row(instruction)).or_else(|| self.with_fixed_immediate())?;
        Some(self.arranged(intrinsic))
    }

    /// With its immediate from the last argument.
    fn row(&self, instruction: Instruction) -> MachineIntrinsic {
        let encoding = instruction.encoding();
        let immediate = match encoding.has_immediate() && encoding.form != Form::Blend {
            true => Immediate::Byte,
            false if self.rounds() => Immediate::Rounding,
            false => Immediate::Fixed,
        };
        MachineIntrinsic { immediate, ..plain(instruction, self.lane, self.length) }
    }

    fn arranged(&self, mut intrinsic: MachineIntrinsic) -> MachineIntrinsic {
        let takes_two = intrinsic.op.instruction.form() == Form::Binary;
        let count = self.parameters.len() - usize::from(intrinsic.immediate != Immediate::Fixed);
        intrinsic.operands = match self.name {
            _ if matches!(intrinsic.op.instruction, Permb | Permw | Permd | PermqVariable) => Operands::Swapped,
            "ShiftLeftLogical" | "ShiftRightLogical" | "ShiftRightArithmetic" if self.vector(1).is_none() => {
                Operands::Count
            }
            _ if takes_two && count == 1 => Operands::Repeated,
            _ => Operands::InOrder,
        };
        intrinsic.loads = self.reads_memory.then(|| self.loaded()).flatten();
        intrinsic
    }

    /// What the instruction reads through its pointer.
    fn loaded(&self) -> Option<Scalar> {
        let bytes = match self.name {
            "LoadHigh" | "LoadLow" => 8,
            "BroadcastVector128ToVector256" | "BroadcastVector128ToVector512" => 16,
            "BroadcastVector256ToVector512" => 32,
            name if name.starts_with("Convert") => {
                self.length.bytes() / vector_of(self.result)?.lane.size() * self.lane.size()
            }
            _ => self.lane.size(),
        };
        Some([Scalar::U8, Scalar::U16, Scalar::F32, Scalar::F64, Scalar::V128, Scalar::V256][bytes.ilog2() as usize])
    }

    fn with_fixed_immediate(&self) -> Option<MachineIntrinsic> {
        const NO_INEXACT_EXCEPTION: u8 = 8;
        let round = |mode: u8| Some((self.float(&[Roundps, Roundpd, Roundss, Roundsd])?, NO_INEXACT_EXCEPTION | mode));
        let (instruction, immediate) = match self.name {
            "RoundToNearestInteger" | "RoundCurrentDirection" => round(0)?,
            "RoundToNegativeInfinity" | "Floor" => round(1)?,
            "RoundToPositiveInfinity" | "Ceiling" => round(2)?,
            "RoundToZero" => round(3)?,
            "LoadLow" => (Blendpd, 1),
            "Move" => (if self.lane == Lane::F32 { Blendps } else { Blendpd }, 1),
            "LoadScalarVector128" => (Insertps, 0b1110),
            "BroadcastVector128ToVector256" => (Inserti128, 1),
            "BroadcastVector128ToVector512" => (Shufi128, 0),
            "BroadcastVector256ToVector512" => (Inserti256, 1),
            _ => return None,
        };
        let plain = plain(instruction, self.lane, self.length);
        Some(MachineIntrinsic { op: VectorOp { immediate, ..plain.op }, ..plain })
    }

    fn arithmetic(&self) -> Option<Instruction> {
        let (float, unsigned) = (self.lane.is_float(), self.lane.is_unsigned());
        match self.name {
            "Add" => self.float(&[Addps, Addpd, Addss, Addsd]),
            "Subtract" => self.float(&[Subps, Subpd, Subss, Subsd]),
            "Multiply" if float => self.float(&[Mulps, Mulpd, Mulss, Mulsd]),
            "Multiply" => Some(if unsigned { Pmuludq } else { Pmuldq }),
            "Divide" => self.float(&[Divps, Divpd, Divss, Divsd]),
            "Min" => self.float(&[Minps, Minpd, Minss, Minsd]),
            "Max" => self.float(&[Maxps, Maxpd, Maxss, Maxsd]),
            "Sqrt" => self.float(&[Sqrtps, Sqrtpd, Sqrtss, Sqrtsd]),
            "Reciprocal" => Some(if self.on_scalar { Rcpss } else { Rcpps }),
            "ReciprocalSqrt" => Some(if self.on_scalar { Rsqrtss } else { Rsqrtps }),
            "AddSubtract" => self.float(&[Addsubps, Addsubpd]),
            "DotProduct" => self.float(&[Dpps, Dppd]),
            "HorizontalAdd" if float => self.float(&[Haddps, Haddpd]),
            "HorizontalAdd" => self.integer(2, &[Phaddw, Phaddd]),
            "HorizontalSubtract" if float => self.float(&[Hsubps, Hsubpd]),
            "HorizontalSubtract" => self.integer(2, &[Phsubw, Phsubd]),
            "HorizontalAddSaturate" => Some(Phaddsw),
            "HorizontalSubtractSaturate" => Some(Phsubsw),
            "MultiplyAdd" => self.float(&[Fmadd213ps, Fmadd213pd, Fmadd213ss, Fmadd213sd]),
            "MultiplySubtract" => self.float(&[Fmsub213ps, Fmsub213pd, Fmsub213ss, Fmsub213sd]),
            "MultiplyAddNegated" => self.float(&[Fnmadd213ps, Fnmadd213pd, Fnmadd213ss, Fnmadd213sd]),
            "MultiplySubtractNegated" => self.float(&[Fnmsub213ps, Fnmsub213pd, Fnmsub213ss, Fnmsub213sd]),
            "MultiplyAddSubtract" => self.float(&[Fmaddsub213ps, Fmaddsub213pd]),
            "MultiplySubtractAdd" => self.float(&[Fmsubadd213ps, Fmsubadd213pd]),
            "AndNot" => Some(Pandn),
            "Average" => self.integer(1, &[Pavgb, Pavgw]),
            "Sign" => self.integer(1, &[Psignb, Psignw, Psignd]),
            "MinHorizontal" => Some(Phminposuw),
            "MultiplyAddAdjacent" => self.integer(1, &[Pmaddubsw, Pmaddwd]),
            "MultiplyHigh" => Some(if unsigned { Pmulhuw } else { Pmulhw }),
            "MultiplyHighRoundScale" => Some(Pmulhrsw),
            "SumAbsoluteDifferences" => Some(Psadbw),
            "MultipleSumAbsoluteDifferences" => Some(Mpsadbw),
            "ShiftLeftLogical" => self.integer(2, &[Psllw, Pslld, Psllq]),
            "ShiftRightLogical" => self.integer(2, &[Psrlw, Psrld, Psrlq]),
            "ShiftRightArithmetic" => self.integer(2, &[Psraw, Psrad, Psraq]),
            "ShiftLeftLogicalVariable" => self.integer(2, &[Psllvw, Psllvd, Psllvq]),
            "ShiftRightLogicalVariable" => self.integer(2, &[Psrlvw, Psrlvd, Psrlvq]),
            "ShiftRightArithmeticVariable" => self.integer(2, &[Psravw, Psravd, Psravq]),
            "Encrypt" => Some(Aesenc),
            "EncryptLast" => Some(Aesenclast),
            "Decrypt" => Some(Aesdec),
            "DecryptLast" => Some(Aesdeclast),
            "InverseMixColumns" => Some(Aesimc),
            "KeygenAssist" => Some(Aeskeygenassist),
            "CarrylessMultiply" => Some(Pclmulqdq),
            "GaloisFieldMultiply" => Some(Gf2p8mulb),
            "GaloisFieldAffineTransform" => Some(Gf2p8affineqb),
            "GaloisFieldAffineTransformInverse" => Some(Gf2p8affineinvqb),
            "MultiplyWideningAndAdd" => Some([Pdpbusd, Pdpwssd][self.vector(1)?.lane.size_class()]),
            "MultiplyWideningAndAddSaturate" => Some([Pdpbusds, Pdpwssds][self.vector(1)?.lane.size_class()]),
            _ => None,
        }
    }

    fn rearrangement(&self) -> Option<Instruction> {
        let (float, wide) = (self.lane.is_float(), self.lane.size() == 8);
        match self.name {
            "AlignRight" => Some(Palignr),
            "Blend" => self.integer(2, &[Pblendw, Blendps, Blendpd]),
            "BlendVariable" if float => self.float(&[Blendvps, Blendvpd]),
            "BlendVariable" => Some(Pblendvb),
            "BroadcastScalarToVector128" | "BroadcastScalarToVector256" | "BroadcastScalarToVector512" => {
                self.integer(1, &[Pbroadcastb, Pbroadcastw, Pbroadcastd, Pbroadcastq])
            }
            "DuplicateEvenIndexed" | "MoveLowAndDuplicate" | "MoveAndDuplicate" | "LoadAndDuplicateToVector128" => {
                self.float(&[Movsldup, Movddup])
            }
            "DuplicateOddIndexed" | "MoveHighAndDuplicate" => Some(Movshdup),
            "Extract" if float => Some(Pshufd),
            "Extract" => self.integer(1, &[Pextrb, Pextrw, Pextrd, Pextrq]),
            "Insert" if float => Some(Insertps),
            "Insert" => self.integer(1, &[Pinsrb, Pinsrw, Pinsrd, Pinsrq]),
            "ExtractVector128" => Some(Extracti128),
            "InsertVector128" => Some(Inserti128),
            "MoveHighToLow" => Some(Movhlps),
            "MoveLowToHigh" | "LoadHigh" => Some(Movlhps),
            "Move" | "LoadScalarVector128" if wide && self.parameters.len() == 1 => Some(MovqLow),
            "PackSignedSaturate" => self.integer(2, &[Packsswb, Packssdw]),
            "PackUnsignedSaturate" => self.integer(2, &[Packuswb, Packusdw]),
            "Permute" | "Permute4x32" | "Permute2x64" => self.float(&[Pshufd, PermilpdBy]),
            "PermuteVar" | "PermuteVar4x32" | "PermuteVar2x64" => self.float(&[Permilps, Permilpd]),
            "Permute2x128" => Some(Perm2i128),
            "Permute4x64" => Some(Permq),
            "PermuteVar8x32" => Some(Permd),
            "ShiftLeftLogical128BitLane" => Some(Pslldq),
            "ShiftRightLogical128BitLane" => Some(Psrldq),
            "Shuffle" if float => self.float(&[Shufps, Shufpd]),
            "Shuffle" => Some(if self.lane.size() == 1 { Pshufb } else { Pshufd }),
            "ShuffleHigh" => Some(Pshufhw),
            "ShuffleLow" => Some(Pshuflw),
            "UnpackHigh" => self.integer(1, &[Punpckhbw, Punpckhwd, Punpckhdq, Punpckhqdq]),
            "UnpackLow" => self.integer(1, &[Punpcklbw, Punpcklwd, Punpckldq, Punpcklqdq]),
            _ => None,
        }
    }
}
