//! What the optimizer is asked for, and what it produces.
//!
//! Optimized code has no exception handlers. When an exception must land in one of its methods, or
//! a guard fails, the runtime builds baseline frames from a [`FrameState`] and runs those. The
//! optimized frame stays beneath them as their host, so addresses of its memory stay good.

use cilica_abi::convention::{Register, Target};
use cilica_abi::value::{RootKind, Scalar};
use serde::{Deserialize, Serialize};

use crate::remarks::{Detail, Remark, Source};
use crate::slot_ir::{OpIndex, Origin, Slot};
use crate::{MethodId, TypeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OptimizeRequest {
    /// An exact method.
    pub method: MethodId,
    /// Compile a replacement for a running baseline frame, entered at this `LoopHead`.
    pub replace_at: Option<OpIndex>,
    /// Guards that deoptimize are allowed.
    pub speculate: bool,
    /// Testing: add guards that fail now and then, chosen by this seed.
    pub stress_seed: Option<u64>,
    pub detail: Detail,
}

/// Frame offsets count from the frame pointer. The code is position independent, starts at its
/// entry point and is placed at a multiple of 64.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OptimizedCode {
    pub target: Target,
    pub code: Vec<u8>,
    /// Constants and jump tables follow the instructions.
    pub instruction_bytes: u32,
    /// The area at the stack pointer that holds calls' stack arguments.
    pub outgoing_bytes: u32,
    /// Where the prologue keeps the caller's registers, at every safepoint.
    pub saved_registers: Vec<(Register, i32)>,
    /// References in slots kept in memory. Reported at every safepoint, and while the frame is a host.
    pub frame_roots: Vec<(i32, RootKind)>,
    /// By offset.
    pub safepoints: Vec<Safepoint>,
    /// Many safepoints share each.
    pub root_lists: Vec<Box<[(Location, RootKind)]>>,
    pub sites: Vec<Site>,
    pub states: Vec<FrameState>,
    /// What a replacement takes from the baseline frame.
    pub inputs: Vec<ReplacementInput>,
    /// By offset. Empty, like the remarks, unless the request asked.
    pub sources: Vec<Source>,
    pub remarks: Vec<Remark>,
}

impl OptimizedCode {
    /// Every location that holds a live reference, the frame state's included.
    pub fn roots_at(&self, safepoint: &Safepoint) -> &[(Location, RootKind)] {
        &self.root_lists[safepoint.root_list as usize]
    }
}

/// A replacement's only argument is the address of a buffer, which it reads before any safepoint.
///
/// A slot whose address may have outlived the operation that took it must be borrowed: used in
/// place, never copied, and not reported, since the frame that holds it stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplacementInput {
    pub slot: Slot,
    /// Where in the buffer the slot's bytes are or, if borrowed, its address.
    pub offset: u32,
    pub borrowed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Location {
    /// At a call, only a callee-saved one; at a stub or fault, any but the two scratch registers.
    Register(Register),
    Frame(i32),
}

/// Every call that is not to a leaf, every stub that is a safepoint, and every access that may fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Safepoint {
    /// The return address; for a faulting access, one more than the instruction's start.
    pub offset: u32,
    /// Index of the innermost [`Site`].
    pub site: u32,
    /// See [`OptimizedCode::roots_at`].
    pub root_list: u32,
    /// Index of a [`FrameState`]. Needed at guards, and wherever any site in the chain has a region,
    /// but for a poll: no abort is thrown at one that lacks it.
    pub state: Option<u32>,
    /// At a guard, the guess that it checks.
    pub guess: Option<Guess>,
}

/// An operation of the compiled method or of one inlined into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    pub method: MethodId,
    pub op: OpIndex,
    pub origin: Origin,
    /// Index of the site of the call that this method was inlined at.
    pub caller: Option<u32>,
}

/// The runtime remembers each failed guess with the innermost site's method and operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Guess {
    /// A path that the profile never saw is not taken.
    ColdPath,
    /// A type or call target is one that the profile saw.
    Target,
    /// A check moved ahead of its loop, or merged with another, passes.
    HoistedCheck,
    /// An array that a loop reads is not one that it writes.
    Disjoint,
    /// Added for testing. The code stays in use.
    Stress,
}

impl std::fmt::Display for Guess {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::ColdPath => "that a path which the profile never saw is not taken",
            Self::Target => "that the type or the target is one that the profile saw",
            Self::HoistedCheck => "that the loop's checks pass on all its turns",
            Self::Disjoint => "that the loop reads and writes different arrays",
            Self::Stress => "at random, for testing",
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameState {
    /// Outermost first, one for each site in the safepoint's chain; for exceptions alone, those
    /// inside the innermost one with a region may be left out. After a guard, the innermost starts
    /// its operation again and each other one waits for its `Op::Call` to return.
    pub activations: Vec<Activation>,
    /// Allocations that were removed, which the runtime makes again.
    pub objects: Vec<RemovedObject>,
}

/// The slots that may still be read, by handlers too, and always those shared with a filter.
/// Everything else starts as zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activation {
    pub parts: Vec<(Slot, Part)>,
    /// Slots kept in memory, with their addresses. An exposed one stays there; others are copied.
    pub in_memory: Vec<(Slot, StateValue)>,
}

/// A scalar at an offset within a slot or an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub offset: u32,
    pub scalar: Scalar,
    pub value: StateValue,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemovedObject {
    pub ty: TypeId,
    /// Of an array.
    pub length: u32,
    pub parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StateValue {
    /// The low bits of what is there. The only kind of value that a vector can be.
    In(Location),
    Const(i64),
    /// The optimized frame's pointer plus this.
    FrameAddress(i32),
    /// An address within a slot that is not kept in memory, wherever its new frame puts it.
    SlotAddress {
        activation: u32,
        slot: Slot,
        offset: i32,
    },
    /// A removed object, or with an offset, a pointer into it.
    Object {
        index: u32,
        offset: i32,
    },
}
