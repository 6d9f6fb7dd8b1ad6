//! Machine IR: instructions and short sequences over virtual registers, in SSA form. Arithmetic is each
//! target's own, and the rest is common.
//!
//! The flags and the scratch registers never carry anything from one instruction to the next, so a
//! comparison is part of the instruction that reads it, and moves may go anywhere between two.

use std::ops::Range;

use crate::arm64::Arm64Kind;
use crate::operand::{Operand, RegisterSet, VReg};
use crate::x64::X64Kind;
use cilica_abi::convention::Register;
use cilica_abi::thread::Helper;
use cilica_abi::value::{RootKind, Scalar};
use cilica_jit_machine::{Precision, Width};
use cilica_jit_ssa::{Condition, Exit, FrameSlotId, LoopId, SiteId, StateId, TableId};
use smallvec::SmallVec;

#[derive(Clone, Default)]
pub struct Machine {
    pub target: cilica_abi::convention::Target,
    /// In reverse postorder, with each loop contiguous.
    pub blocks: Vec<MachineBlock>,
    pub instructions: Vec<Instruction>,
    pub operands: Vec<Operand>,
    /// What the collector must make of each virtual register.
    pub root_kinds: Vec<Option<RootKind>>,
    pub safepoints: Vec<Safepoint>,
    pub calls: Vec<Call>,
    /// The frame slots that the code names, by index.
    pub used_slots: Vec<bool>,
    pub has_long_vectors: bool,
    pub incoming_bytes: u32,
    pub outgoing_bytes: u32,
}

#[derive(Clone, Default)]
pub struct MachineBlock {
    pub instructions: Range<usize>,
    pub parameters: Vec<VReg>,
    /// For the only successor.
    pub arguments: Vec<VReg>,
    pub successors: SmallVec<[usize; 2]>,
    /// The edge that the only successor takes when it is entered from here.
    pub next_edge: Option<usize>,
    pub predecessors: SmallVec<[usize; 2]>,
    pub frequency: f32,
    pub cold: bool,
    /// The loop that it is in, if that holds no other.
    pub innermost_loop: Option<LoopId>,
    /// The first block of the loop that it is in.
    pub loop_header: Option<usize>,
}

#[derive(Clone)]
pub struct Instruction {
    pub kind: Kind,
    pub operands: Range<u32>,
    pub clobbers: RegisterSet,
    /// Index of the safepoint for its memory access, if that is a null check too.
    pub fault: Option<u32>,
    /// Index of the safepoint for its call, slow path or exit.
    pub safepoint: Option<u32>,
    /// What it was selected for.
    pub value: cilica_jit_ssa::Value,
}

#[derive(Clone, Copy)]
pub struct Safepoint {
    pub site: SiteId,
    pub state: Option<StateId>,
    /// The state's values that do not float are the instruction's operands from here on, in order.
    pub first_operand: Arg,
    /// The code may go on afterwards, so it needs more than the state.
    pub resumes: bool,
}

/// A position among one instruction's operands.
#[derive(Clone, Copy, Debug)]
pub struct Arg(pub u32);

#[derive(Clone, Copy, Debug)]
pub enum Base {
    Operand(Arg),
    Slot(FrameSlotId),
    Thread,
    Absolute(i64),
    IncomingArguments,
    OutgoingArguments,
}

#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub base: Base,
    /// With its scale.
    pub index: Option<(Arg, u8)>,
    pub displacement: i32,
}

impl Address {
    pub const fn new(base: Base, displacement: i32) -> Self {
        Self { base, index: None, displacement }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// A register or a spill slot.
    Operand(Arg),
    /// An integer of any size. For a float instruction, bits that go into the constant pool;
    /// for a vector, its number.
    Constant(i64),
    Memory(Address),
}

/// At most one side is in memory, and the left is not a constant.
#[derive(Clone, Copy, Debug)]
pub enum Test {
    Compare {
        width: Width,
        condition: Condition,
        left: Source,
        right: Source,
    },
    /// Compares the operands' common bits with zero.
    Mask {
        width: Width,
        condition: Condition,
        left: Source,
        right: Source,
    },
    Float {
        condition: Condition,
        precision: Precision,
        left: Arg,
        right: Arg,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// Was folded into another instruction.
    Removed,
    Arm64(Arm64Kind),
    X64(X64Kind),
    /// Defines the register parameters.
    Entry,
    /// Of either kind of register. A small integer is extended to 32 bits.
    Move {
        scalar: Scalar,
        to: Arg,
        from: Source,
    },
    SignExtend {
        to: Arg,
        from: Source,
    },
    LoadAddress {
        width: Width,
        to: Arg,
        address: Address,
    },
    FloatToFloat {
        from_precision: Precision,
        to: Arg,
        from: Arg,
    },
    IntegerToFloat {
        precision: Precision,
        width: Width,
        unsigned: bool,
        to: Arg,
        from: Arg,
    },
    FloatToInteger {
        precision: Precision,
        width: Width,
        unsigned: bool,
        to: Arg,
        from: Arg,
    },
    /// Between the two kinds of register.
    Bits {
        width: Width,
        to: Arg,
        from: Arg,
    },

    Set {
        test: Test,
        to: Arg,
    },
    Store {
        scalar: Scalar,
        address: Address,
        value: Source,
    },
    /// These two are only for a target that is weakly ordered.
    LoadAcquire {
        scalar: Scalar,
        to: Arg,
        address: Address,
    },
    StoreRelease {
        scalar: Scalar,
        address: Address,
        value: Source,
    },
    Barrier {
        address: Address,
        value: Arg,
    },
    /// Neither address has an index, and above `UNROLLED_BYTES` both are registers.
    Copy {
        to: Address,
        from: Address,
        size: u32,
    },
    Zero {
        to: Address,
        size: u32,
    },
    Fence {
        full: bool,
    },
    Touch {
        address: Address,
    },
    /// An object, or an array of a known length.
    New {
        to: Arg,
        handle: Source,
        size: u32,
        length: Option<u32>,
    },
    NewArray {
        to: Arg,
        handle: Source,
        length: Arg,
        base_size: u32,
        component_size: u16,
    },
    StackAllocate {
        to: Arg,
        size: Arg,
        zeroed: bool,
    },
    Bind {
        to: Arg,
        word: u64,
    },

    ExitIf {
        test: Test,
        exit: Exit,
    },
    Poll,
    KeepAlive,
    /// Indexes the calls.
    Call(u32),

    Jump,
    Branch(Test),
    Switch {
        index: Arg,
        table: TableId,
    },
    Return {
        long_vectors: bool,
    },
    TailCall(u32),
    Exit(Exit),
    Unreachable,
}

/// Larger blocks of memory are copied and zeroed by a loop.
pub const UNROLLED_BYTES: u32 = 192;

impl Kind {
    /// Does nothing but define its results.
    pub const fn is_pure(&self) -> bool {
        use Kind::*;
        match self {
            Arm64(kind) => return kind.is_pure(),
            X64(kind) => return kind.is_pure(),
            _ => {}
        }
        !matches!(
            self,
            Entry
                | Store { .. }
                | LoadAcquire { .. }
                | StoreRelease { .. }
                | Barrier { .. }
                | Copy { .. }
                | Zero { .. }
                | Fence { .. }
                | Touch { .. }
                | StackAllocate { .. }
                | KeepAlive
                | Call(_)
        ) && !self.is_branch()
            && !self.is_final()
    }

    pub const fn is_branch(&self) -> bool {
        matches!(self, Self::Jump | Self::Branch(_) | Self::Switch { .. })
    }

    /// Ends a block that has no successors.
    pub const fn is_final(&self) -> bool {
        matches!(self, Self::Return { .. } | Self::TailCall(_) | Self::Exit(_) | Self::Unreachable)
    }
}

#[derive(Clone)]
pub struct Call {
    pub target: Target,
    /// Arguments that are made in their registers, and so need no allocation.
    pub made: SmallVec<[(Register, Made); 2]>,
    pub stack_bytes: u32,
    pub passes_long_vectors: bool,
}

#[derive(Clone, Copy)]
pub enum Target {
    Cell(Source),
    /// The entry of the code being compiled.
    Itself,
    Helper(Helper),
    Native {
        address: Source,
        float_arguments: u8,
        /// Its exit record lies just above the stack arguments.
        transition: bool,
    },
}

#[derive(Clone, Copy)]
pub enum Made {
    Constant(Scalar, i64),
    Address(Address),
}

impl Machine {
    pub fn operands_of(&self, instruction: &Instruction) -> &[Operand] {
        &self.operands[instruction.operands.start as usize..instruction.operands.end as usize]
    }
}
