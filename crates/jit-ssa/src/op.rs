//! The operations. Brackets give the arguments. `I64`, `Ref` and `Byref` are *words*.

use cilica_abi::thread::{Helper, Trap};
use cilica_jit_api::vector::VectorOp;
use smallvec::SmallVec;

use crate::{BinaryOp, CallId, Condition, Conversion, FrameSlotId, Guess, MemoryAccess, Scalar, TableId, UnaryOp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Floats. An `I32` is sign-extended and an `F32`'s bits are zero-extended. A constant `Ref` or
    /// `Byref` is null or never moves, so it is no root. A vector is zero, or else numbered in its
    /// function: see `Function::as_bits`.
    Const(i64),
    /// Floats. An `I64` or a `Byref`; no root.
    FrameAddress {
        slot: FrameSlotId,
        offset: i32,
    },
    /// Floats. The thread register, as an `I64`.
    ThreadContext,
    /// Listed among a block's parameters, not its instructions.
    Parameter,

    /// `[left, right]`, of the result's type, but for: a shift's count, which is an `I32`; `Add` and
    /// `Subtract` of a word and an `I64`, giving a `Byref`; and `Subtract` of two words, giving an
    /// `I64`. Checked operations have a site, and throw `Trap::Overflow`. Division never traps.
    Binary(BinaryOp),
    /// `[operand]`
    Unary(UnaryOp),
    /// `[left, right, addend]`
    FusedMultiplyAdd,
    /// One or two floats: the C function at this address, whose result depends on nothing else.
    PureFunction(u64),
    /// Its operands, of which it may read less or more than their types cover; the rest is junk.
    Vector(VectorOp),
    /// `[operand]`
    Convert(Conversion),
    /// `[word]`: the same bits as another kind of word. A real move, for the collector's sake.
    Retype,
    /// `[left, right]`: one or zero. Here and in every other test, words of any kinds may meet.
    Compare(Condition),
    /// `[left, right, if true, if false]`. Either pair may be integers, words or floats.
    Select(Condition),
    /// `[array, index]`: the `Byref` `array + first + index * stride`. The index is an `I32` or an
    /// `I64`, and has been checked, so it is not negative.
    ElementAddress {
        first: u8,
        stride: u32,
    },

    /// `[base]`, a word. A small integer is extended. With a site, it is also the base's null check.
    Load(MemoryAccess),
    /// `[base, value]`; likewise. With `barrier`, the write barrier follows.
    Store {
        access: MemoryAccess,
        barrier: bool,
    },
    /// `[to, from]`: words, not null; the ranges are the same or disjoint. Needs no barrier, and must
    /// not tear aligned words.
    CopyMemory {
        size: u32,
    },
    /// `[to]`; likewise.
    ZeroMemory {
        size: u32,
    },
    /// `[address, value]`, then the expected value for `CompareExchange`. The address is not null.
    /// Yields the old value, extended. A `Ref` has its barrier.
    Atomic(AtomicOp, Scalar),
    Fence {
        full: bool,
    },

    /// `[type handle]`: allocates in line, or through `Stub::Allocate`. `size` includes the header,
    /// is aligned and is at most `MAX_INLINE_ALLOCATION`.
    NewObject {
        size: u32,
    },
    /// `[type handle, length]`; likewise. The length is an `I64` that has not been checked.
    NewArray {
        base_size: u32,
        component_size: u16,
    },
    /// `[size]`: `localloc` of an unsigned `I64`. Zero bytes give null.
    StackAllocate {
        zeroed: bool,
    },
    /// The word at this address, after `Stub::BindWord` if it was zero. Of any kind of word.
    Bind {
        word: u64,
        /// Binding runs a static constructor, which may write anything.
        initializes: bool,
    },

    /// `[word]`: a faulting access.
    NullCheck,
    /// `[left, right]`: leaves if the condition holds.
    ExitIf(Condition, Exit),
    /// Without a state at a site that is protected, it does not throw.
    Poll,
    /// `[word]`
    KeepAlive,
    /// In a loop's preheader: the site and state for a `Guess::HoistedCheck` guard placed here or
    /// later in the block. Absent where that guess is not allowed. Never reaches the back end.
    ResumePoint {
        /// `Guess::Disjoint` is allowed too.
        disjoint: bool,
    },

    /// `[target, arguments...]`, without the target for a helper. Has no value itself.
    Call(CallId),
    /// `[call]`: its result with this number. Those that are used directly follow the call.
    Result(u8),

    // Terminators. The block has their edges.
    Jump,
    /// `[left, right]`: takes the first edge if the condition holds, otherwise the second.
    Branch(Condition),
    /// `[index]`, an unsigned `I32`. The table holds edge numbers; its last entry is the default.
    Switch(TableId),
    /// `[results...]`: integers and words and floats, as `Abi::result_registers` places them.
    Return,
    /// As `Call`, to a cell, through `Stub::TailCall` or its equivalent.
    TailCall(CallId),
    Exit(Exit),
    /// After a call that never returns.
    Unreachable,
}

impl Op {
    pub const fn floats(self) -> bool {
        matches!(self, Self::Const(_) | Self::FrameAddress { .. } | Self::ThreadContext)
    }

    pub const fn is_terminator(self) -> bool {
        use Op::*;
        matches!(self, Jump | Branch(_) | Switch(_) | Return | TailCall(_) | Exit(_) | Unreachable)
    }
}

/// A way out of optimized code. Always has a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exit {
    Trap(Trap),
    /// Always has a state.
    Deoptimize(Guess),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Exchange,
    Add,
    CompareExchange,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub callee: Callee,
    /// One for each argument after the target.
    pub arguments: SmallVec<[Passed; 6]>,
    /// Placed as for [`Op::Return`]. A small integer arrives as an `I32` whose upper bits are junk.
    pub results: SmallVec<[Scalar; 4]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    /// The target is the address of a cell; often a constant.
    Cell,
    /// A leaf has no site and is no safepoint.
    Helper(Helper),
    /// The target is a C function of scalars. Without a transition, the call is no safepoint.
    Native { transition: bool },
}

/// How an argument or a parameter travels, in the terms of the classifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passed {
    /// Never a small integer.
    Scalar(Scalar),
    /// A struct that travels in memory. An argument's value is the address to copy it from. A
    /// parameter's is the `I64` address of the caller's copy, which is read before any safepoint.
    Memory { size: u32 },
}
