//! The hand-written machine code between managed code and Rust, and the records it shares with Rust.
//!
//! Rust frames are never unwound or abandoned. A handler that wants execution to go on elsewhere
//! fills in the thread's [`Resumption`] and returns [`Next::Resume`]; the transition then jumps.

use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, Ordering};

use cilica_abi::convention::{IncomingCall, Register};
use cilica_abi::thread::{self as context, ExitRecord, Stub, ThreadContext};
use cilica_abi::{cell, method_table, object};

use crate::Returned;
use crate::calls::{native_entry, stubs};
use crate::threads::mutator::{self, Mutator};

/// What a transition does when its handler returns.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Continue = 0,
    Resume = 1,
}

/// A fact about the processor, which a stub needs before it knows its runtime.
static KEEPS_512_BITS: AtomicBool = AtomicBool::new(false);

pub(crate) fn keep_512_bit_registers(needed: bool) {
    KEEPS_512_BITS.fetch_or(needed, Ordering::Relaxed);
}

/// The frame of a stub that keeps every register.
#[repr(C, align(16))]
pub(crate) struct SavedRegisters {
    pub integers: [usize; 16],
    pub floats: [[usize; 8]; 16],
    /// Not zero if `floats` must be restored whole. Otherwise their upper halves were zero.
    pub has_512_bits: usize,
    pub exit: ExitRecord,
    /// Not zero if a call is under way, so that the argument registers hold what no map describes.
    pub awaiting_call: usize,
}

impl SavedRegisters {
    pub fn offset_of(register: Register) -> usize {
        let number = usize::from(register.number());
        if register.is_float() { offset_of!(Self, floats) + 64 * number } else { 8 * number }
    }
}

/// The frame of a runtime call.
#[repr(C, align(16))]
pub struct CallFrame {
    pub(crate) integers: [usize; 6],
    pub(crate) floats: [u64; 2],
    pub(crate) exit: ExitRecord,
}

/// A call from Rust to managed code.
#[derive(Default)]
pub(crate) struct ManagedCall {
    pub integers: [usize; 6],
    pub floats: [u64; 8],
    pub cell: usize,
    pub stack: usize,
    /// Even, to keep the stack aligned.
    pub stack_words: usize,
    /// An exception that reaches this call has no handler anywhere.
    pub is_thread_root: bool,
}

/// Where `enter`'s frame keeps the previous exit record and whether it is a thread's root. `native_entry` has its
/// `NativeEntry` in the second place.
pub(crate) const ENTRY_EXIT: isize = -48;
pub(crate) const ENTRY_WORD: isize = -56;
/// The part of `enter`'s frame that is not stack arguments.
pub(crate) const ENTRY_FIXED_BYTES: usize = 64;

/// Sets the stack pointer, copies `image` there, loads the registers and jumps.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Resumption {
    pub callee_saved: [usize; 4],
    pub stack_pointer: usize,
    pub frame_pointer: usize,
    pub pc: usize,
    pub argument: usize,
    pub image: usize,
    /// A multiple of 16.
    pub image_bytes: usize,
}

macro_rules! addresses {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub(crate) fn $name() -> usize {
            unsafe extern "C" {
                #[link_name = concat!("cilica_", stringify!($name))]
                fn code();
            }
            code as *const () as usize
        }
    )*};
}

addresses! {
    poll, call_tick, loop_tick, bind_slot, bind_word, allocate, trap, deoptimize, native_return,
    write_barrier, record_value, tail_call,
    resolve_virtual, is_instance, cast, check_array_store, new_object, new_array, thread_static,
    /// The code of a method's cell until its first call.
    compile,
    /// The code of the cell in an unfilled virtual slot, whose data is the slot's number.
    fill_virtual_slot,
    /// The code of the cell in a link table's word for a callee, whose data is the symbol's number.
    bind_callee,
    /// The code of a dispatch cell.
    dispatch,
    /// The code of a cell that passes a box's contents to the cell in its data.
    unbox_and_call,
    /// The code of a cell whose data is a [`crate::calls::Shim`].
    runtime_call,
    enter_built_frame,
    native_entry,
    /// The return address of managed code that C called.
    native_entry_returned,
    /// The return address of managed code that Rust called.
    enter_returned,
    /// Where an exception leaves managed code for Rust.
    enter_thrown,
    /// The return address of a frame that took over from its host. Above it lies the host's pc.
    return_to_host,
    /// The return address of a tail call that needed room for its stack arguments.
    adaptor_returned,
}

impl ManagedCall {
    /// `None` if an exception is pending. Arguments and results stay in registers, since storing them would cost more
    /// than a short call does.
    ///
    /// # Safety
    /// The thread is the current one, in managed mode, and this names a cell and holds its arguments.
    #[inline(always)]
    pub(crate) unsafe fn make(&self, thread: *mut ThreadContext) -> Option<Returned> {
        unsafe extern "C" {
            fn cilica_enter();
        }
        let (mut integers, mut floats) = ([0; 4], [0; 4]);
        let has_thrown: usize;
        // SAFETY: the caller's promise. `enter` keeps `rbx`, `rbp` and `r15`, and the rest is declared lost.
        unsafe {
            std::arch::asm!(
                "call {enter}",
                enter = sym cilica_enter,
                inlateout("rdi") self.integers[0] => has_thrown,
                inlateout("rsi") self.integers[1] => integers[3],
                inlateout("rdx") self.integers[2] => integers[1],
                inlateout("rcx") self.integers[3] => integers[2],
                in("r8") self.integers[4],
                in("r9") self.integers[5],
                inlateout("xmm0") self.floats[0] => floats[0],
                inlateout("xmm1") self.floats[1] => floats[1],
                inlateout("xmm2") self.floats[2] => floats[2],
                inlateout("xmm3") self.floats[3] => floats[3],
                in("xmm4") self.floats[4],
                in("xmm5") self.floats[5],
                in("xmm6") self.floats[6],
                in("xmm7") self.floats[7],
                in("r10") self.cell,
                inlateout("rax") self.stack => integers[0],
                in("r11") self.stack_words,
                inlateout("r12") usize::from(self.is_thread_root) => _,
                lateout("r13") _,
                lateout("r14") _,
                in("r15") thread,
                clobber_abi("C"),
            );
        }
        (has_thrown == 0).then_some(Returned { integers, floats })
    }
}

pub(crate) fn stub_table() -> [usize; Stub::COUNT] {
    let mut table = [0; Stub::COUNT];
    for (stub, code) in [
        (Stub::Poll, poll()),
        (Stub::CallTick, call_tick()),
        (Stub::LoopTick, loop_tick()),
        (Stub::BindSlot, bind_slot()),
        (Stub::BindWord, bind_word()),
        (Stub::WriteBarrier, write_barrier()),
        (Stub::RecordValue, record_value()),
        (Stub::Allocate, allocate()),
        (Stub::Trap, trap()),
        (Stub::Deoptimize, deoptimize()),
        (Stub::NativeReturn, native_return()),
        (Stub::TailCall, tail_call()),
    ] {
        table[stub as usize] = code;
    }
    table
}

std::arch::global_asm!(
    include_str!("transitions.s"),
    exit = const context::EXIT,
    cursor = const context::ALLOCATION_CURSOR,
    limit = const context::ALLOCATION_LIMIT,
    young_start = const context::YOUNG_START,
    watched_size = const context::WATCHED_SIZE,
    logged_old_value = const context::LOGGED_OLD_VALUE,
    young_size = const context::YOUNG_SIZE,
    heap_start = const offset_of!(ThreadContext, heap.heap_start),
    heap_size = const offset_of!(ThreadContext, heap.heap_size),
    log_bits = const offset_of!(ThreadContext, heap.log_bits),
    log_cursor = const offset_of!(ThreadContext, heap.log_cursor),
    log_limit = const offset_of!(ThreadContext, heap.log_limit),
    resumption = const offset_of!(Mutator, resumption),
    thread_statics = const mutator::THREAD_STATICS,
    thread_static_count = const mutator::THREAD_STATIC_COUNT,
    exit_all_registers = const offset_of!(ExitRecord, all_registers),
    exit_stack_pointer = const offset_of!(ExitRecord, stack_pointer),
    exit_frame_pointer = const offset_of!(ExitRecord, frame_pointer),
    exit_pc = const offset_of!(ExitRecord, pc),
    saved_size = const size_of::<SavedRegisters>(),
    saved_floats = const offset_of!(SavedRegisters, floats),
    saved_has_512_bits = const offset_of!(SavedRegisters, has_512_bits),
    keeps_512_bits = sym KEEPS_512_BITS,
    saved_exit = const offset_of!(SavedRegisters, exit),
    saved_awaiting_call = const offset_of!(SavedRegisters, awaiting_call),
    call_size = const size_of::<CallFrame>(),
    call_exit = const offset_of!(CallFrame, exit),
    incoming_size = const size_of::<IncomingCall>(),
    incoming_floats = const offset_of!(IncomingCall, floats),
    incoming_stack = const offset_of!(IncomingCall, stack),
    incoming_results = const offset_of!(IncomingCall, integer_results),
    incoming_float_results = const offset_of!(IncomingCall, float_results),
    native_entry_cell = const offset_of!(native_entry::NativeEntry, cell),
    mode = const context::MODE,
    mode_native = const context::MODE_NATIVE,
    entry_fixed_bytes = const ENTRY_FIXED_BYTES,
    entry_exit = const ENTRY_EXIT,
    entry_word = const ENTRY_WORD,
    resume_stack_pointer = const offset_of!(Resumption, stack_pointer),
    resume_frame_pointer = const offset_of!(Resumption, frame_pointer),
    resume_pc = const offset_of!(Resumption, pc),
    resume_argument = const offset_of!(Resumption, argument),
    resume_image = const offset_of!(Resumption, image),
    resume_image_bytes = const offset_of!(Resumption, image_bytes),
    cell_data = const cell::DATA,
    base_size = const method_table::BASE_SIZE,
    element_type = const method_table::ELEMENT_TYPE,
    dispatch_cache = const method_table::DISPATCH_CACHE,
    cache_multiplier = const cilica_abi::method_table::type_cache::HASH_MULTIPLIER,
    cache_shift = const cilica_abi::method_table::type_cache::HASH_SHIFT,
    max_inline = const object::MAX_INLINE_ALLOCATION,
    value_entries = const cilica_jit_api::profile::VALUE_ENTRIES,
    on_poll = sym stubs::on_poll,
    on_call_tick = sym stubs::on_call_tick,
    on_loop_tick = sym stubs::on_loop_tick,
    on_bind_slot = sym stubs::on_bind_slot,
    on_bind_callee = sym stubs::on_bind_callee,
    on_bind_word = sym stubs::on_bind_word,
    on_allocate = sym stubs::on_allocate,
    on_trap = sym stubs::on_trap,
    on_deoptimize = sym stubs::on_deoptimize,
    on_compile = sym stubs::on_compile,
    on_virtual_slot = sym stubs::on_virtual_slot,
    on_dispatch_miss = sym stubs::on_dispatch_miss,
    on_native_return = sym stubs::on_native_return,
    on_log_full = sym stubs::on_log_full,
    on_native_entry = sym native_entry::on_native_entry,
);
