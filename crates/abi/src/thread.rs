//! The thread context: all that generated code reaches through the thread register.

use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use serde::{Deserialize, Serialize};

use crate::convention::{Target, host};
use crate::stops::STOP_FLAGS;

/// The collector's part of a thread's context. Only that thread touches it, except during a pause.
///
/// To allocate `size` bytes: if `cursor + size <= limit`, the reference is `cursor + HEADER_SIZE`
/// and the cursor advances. The memory is already zero, so only the type and length are stored.
///
/// After storing the reference `value` at `slot`: nothing more is needed unless
/// `value - young_start < watched_size` and `slot - young_start >= young_size` (unsigned), and
/// `index = slot - heap_start` is below `heap_size`. Then, for a young value, if bit `index / 8` of
/// `log_bits` is clear, the bit is set and `slot` is logged. For an old one, `slot` is logged with
/// [`LOGGED_OLD_VALUE`]. An entry is stored at `log_cursor`, which advances a word. When it reaches
/// `log_limit`, the collector takes the buffer and hands out another, without collecting.
#[repr(C)]
#[derive(Default)]
pub struct HeapContext {
    pub cursor: AtomicUsize,
    pub limit: AtomicUsize,
    pub young_start: AtomicUsize,
    pub young_size: AtomicUsize,
    /// The size of the young generation, or of the whole heap while the old one is being marked.
    pub watched_size: AtomicUsize,
    pub heap_start: AtomicUsize,
    pub heap_size: AtomicUsize,
    pub log_bits: AtomicUsize,
    pub log_cursor: AtomicUsize,
    pub log_limit: AtomicUsize,
    /// The rest of what the collector keeps for the thread.
    pub mutator: AtomicUsize,
}

pub const LOGGED_OLD_VALUE: usize = 2;

/// Transitions that keep every register but the `cell` and `scratch` registers, the flags and the
/// assembler's own. Called through `[thread + stub.offset()]`, with the stack aligned as for any call.
/// All but `WriteBarrier` and `RecordValue` are safepoints, and may throw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stub {
    // The commonest come first, where a one-byte displacement reaches them.
    /// Baseline prologue: the call countdown went negative, or the poll word was not zero.
    CallTick,
    /// Binds symbol number `cell` of the baseline frame's link table; returns its value in `cell`.
    BindSlot,
    /// A watched reference was stored at address `scratch`, which may be anywhere.
    WriteBarrier,
    /// The poll word was not zero.
    Poll,
    /// Baseline loop head: as `CallTick`, for the loop countdown. May continue in optimized code.
    LoopTick,
    /// Binds the lazy word at address `cell`; returns its value in `cell`.
    BindWord,
    /// Counts the value `cell` in the value profile at address `scratch`.
    RecordValue,
    /// Allocates an object of type `cell`, with `scratch` elements if it has any (a signed native
    /// integer, not yet checked), and returns it in `cell`. The object may be old.
    Allocate,
    /// Throws the [`Trap`] numbered `cell`.
    Trap,
    /// A guard failed: continues in baseline code, from the safepoint's frame state.
    Deoptimize,
    /// Back from native code, the poll word was not zero. The thread's exit record is still set.
    NativeReturn,
    /// Jumped to, not called: replaces the frame by a call of the cell in `cell`. The frame is still
    /// there, its saved registers are restored and the register arguments loaded; `scratch` bytes of
    /// stack arguments lie at the stack pointer, and the method's own took `spare` bytes (both multiples of 16).
    /// Required in baseline and replacement code, whose frame may stand on a host frame.
    TailCall,
}

impl Stub {
    pub const COUNT: usize = Self::TailCall as usize + 1;
    pub const ALL: [Self; Self::COUNT] = [
        Self::CallTick,
        Self::BindSlot,
        Self::WriteBarrier,
        Self::Poll,
        Self::LoopTick,
        Self::BindWord,
        Self::RecordValue,
        Self::Allocate,
        Self::Trap,
        Self::Deoptimize,
        Self::NativeReturn,
        Self::TailCall,
    ];

    pub const fn offset(self) -> u32 {
        (offset_of!(ThreadContext, stubs) + 8 * self as usize) as u32
    }
}

/// Exceptions that generated code raises by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Trap {
    NullReference,
    IndexOutOfRange,
    Overflow,
    DivideByZero,
    /// `ckfinite`.
    NotFinite,
    InvalidCast,
    ArrayTypeMismatch,
    PlatformNotSupported,
    NotSupported,
    ArgumentOutOfRange,
}

impl Trap {
    pub const ALL: [Self; 10] = [
        Self::NullReference,
        Self::IndexOutOfRange,
        Self::Overflow,
        Self::DivideByZero,
        Self::NotFinite,
        Self::InvalidCast,
        Self::ArrayTypeMismatch,
        Self::PlatformNotSupported,
        Self::NotSupported,
        Self::ArgumentOutOfRange,
    ];
}

/// Runtime services with the managed convention, whose cells are at `[thread + helper.offset()]`.
/// `type` is a type handle. Unless [`Helper::is_leaf`], a helper may collect and throw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Helper {
    /// `(type) -> ref`, for a type with no finalizer.
    NewObject,
    /// `(type) -> ref`, registered for finalization.
    NewFinalizable,
    /// `(array type, length: i64) -> ref`.
    NewArray,
    /// `(array type, count: i32, arguments: *i32) -> ref`: an array constructor's arguments.
    NewMultiArray,
    /// `(ref, type) -> ref`: the object, or null if it is null or not of that type.
    IsInstance,
    /// `(ref, type) -> ref`, or throws `InvalidCastException`.
    Cast,
    /// `(ref, type)`: throws unless the object can be unboxed as that type.
    CheckUnbox,
    /// `(array: ref, value: ref)`: throws unless the array, which is not null, can hold the value.
    CheckArrayStore,
    /// `(ref, dispatch cell) -> cell`: `ldvirtftn`.
    ResolveVirtual,
    /// `(delegate: ref, target: ref, cell)`: a delegate's constructor, for any kind of target.
    ConstructDelegate,
    /// `(thread static) -> byref`, given the value of the field's symbol.
    ThreadStatic,
    /// `(ref, field handle) -> byref`, for a field that its class gained in an edit.
    FieldApart,
    /// `(exception: ref)`; never returns.
    Throw,
    /// `(exception: ref)`, keeping its trace; never returns.
    Rethrow,
    /// `(exception: ref, progress: i64)`: goes on unwinding after a `finally`; never returns.
    Resume,
    /// `(to: byref, from: byref, bytes: i64)`; the ranges may overlap and neither is null.
    CopyBytes,
    /// `(to: byref, value: i32, bytes: i64)`; not null.
    FillBytes,
    /// As `CopyBytes`, for whole words among which are references.
    CopyReferences,
    /// `(f32, f32) -> f32`.
    RemainderF32,
    /// `(f64, f64) -> f64`.
    RemainderF64,
    /// `()`: the flag of a stop point was set.
    StopPoint,
}

impl Helper {
    pub const COUNT: usize = Self::StopPoint as usize + 1;
    pub const ALL: [Self; Self::COUNT] = [
        Self::NewObject,
        Self::NewFinalizable,
        Self::NewArray,
        Self::NewMultiArray,
        Self::IsInstance,
        Self::Cast,
        Self::CheckUnbox,
        Self::CheckArrayStore,
        Self::ResolveVirtual,
        Self::ConstructDelegate,
        Self::ThreadStatic,
        Self::FieldApart,
        Self::Throw,
        Self::Rethrow,
        Self::Resume,
        Self::CopyBytes,
        Self::FillBytes,
        Self::CopyReferences,
        Self::RemainderF32,
        Self::RemainderF64,
        Self::StopPoint,
    ];

    pub const fn offset(self) -> u32 {
        (offset_of!(ThreadContext, helpers) + 8 * self as usize) as u32
    }

    /// Neither collects nor throws.
    pub const fn is_leaf(self) -> bool {
        matches!(
            self,
            Self::CopyBytes | Self::FillBytes | Self::CopyReferences | Self::RemainderF32 | Self::RemainderF64
        )
    }

    pub const fn never_returns(self) -> bool {
        matches!(self, Self::Throw | Self::Rethrow | Self::Resume)
    }
}

/// Where managed code left off. It lives in the frame of whoever left.
///
/// A native call fills one in, stores its address in `exit`, stores [`MODE_NATIVE`], calls, stores
/// [`MODE_MANAGED`], calls [`Stub::NativeReturn`] if the poll word is not zero, and reloads the
/// callee-saved registers from the record, since a collection may have changed them.
#[repr(C)]
pub struct ExitRecord<const SAVED: usize = { host::CALLEE_SAVED.len() }> {
    /// In the order of `Abi::callee_saved`.
    pub callee_saved: [usize; SAVED],
    /// The address of every register's saved value, by number, if they were all saved; or zero.
    pub all_registers: usize,
    pub stack_pointer: usize,
    pub frame_pointer: usize,
    /// The return address of the call.
    pub pc: usize,
}

impl Target {
    /// The room for an [`ExitRecord`] among a frame's outgoing arguments.
    pub const fn exit_record_bytes(self) -> u32 {
        (size_of::<ExitRecord<0>>() + 8 * self.abi().callee_saved.len()).next_multiple_of(16) as u32
    }
}

/// The thread may touch the heap, so a collection must wait for it.
pub const MODE_MANAGED: u32 = 0;
pub const MODE_NATIVE: u32 = 1;

#[repr(C)]
#[derive(Default)]
pub struct ThreadContext {
    /// Not zero when the thread must stop at its next safepoint.
    pub poll: AtomicU32,
    pub mode: AtomicU32,
    pub heap: HeapContext,
    /// The newest [`ExitRecord`]; meaningless while managed code runs.
    pub exit: AtomicUsize,
    pub stubs: [usize; Stub::COUNT],
    pub helpers: [usize; Helper::COUNT],
    /// `Environment.CurrentManagedThreadId`.
    pub managed_id: AtomicU32,
    /// Stepped by the guards that testing adds to optimized code, which fail on some of its values.
    pub stress_counter: AtomicU32,
    /// Stepped by each call of baseline code that does not count its own calls, which ticks when it goes negative.
    pub sample_countdown: std::sync::atomic::AtomicI32,
    /// The objects that hold the first thread-static fields, by number; zero until `Helper::ThreadStatic` made one.
    pub thread_statics: [[AtomicUsize; 32]; NEAR_THREAD_STATICS / 32],
    pub stops: StopFlags,
}

/// See [`crate::stops`].
#[repr(transparent)]
pub struct StopFlags(pub [AtomicBool; STOP_FLAGS]);

impl Default for StopFlags {
    fn default() -> Self {
        Self([const { AtomicBool::new(false) }; STOP_FLAGS])
    }
}

pub const NEAR_THREAD_STATICS: usize = 256;
pub const THREAD_STATICS: u32 = offset_of!(ThreadContext, thread_statics) as u32;

/// The value of a thread-static field's symbol points at two words that never change: the field's
/// number, and its offset in its holder.
pub const THREAD_STATIC_NUMBER: u32 = 0;
pub const THREAD_STATIC_OFFSET: u32 = 8;

pub const POLL: u32 = offset_of!(ThreadContext, poll) as u32;
pub const STOPS: u32 = offset_of!(ThreadContext, stops) as u32;
pub const MODE: u32 = offset_of!(ThreadContext, mode) as u32;
pub const EXIT: u32 = offset_of!(ThreadContext, exit) as u32;
pub const MANAGED_ID: u32 = offset_of!(ThreadContext, managed_id) as u32;
pub const SAMPLE_COUNTDOWN: u32 = offset_of!(ThreadContext, sample_countdown) as u32;
pub const STRESS_COUNTER: u32 = offset_of!(ThreadContext, stress_counter) as u32;
pub const ALLOCATION_CURSOR: u32 = offset_of!(ThreadContext, heap.cursor) as u32;
pub const ALLOCATION_LIMIT: u32 = offset_of!(ThreadContext, heap.limit) as u32;
pub const YOUNG_START: u32 = offset_of!(ThreadContext, heap.young_start) as u32;
pub const YOUNG_SIZE: u32 = offset_of!(ThreadContext, heap.young_size) as u32;
pub const WATCHED_SIZE: u32 = offset_of!(ThreadContext, heap.watched_size) as u32;
