//! The hand-written machine code between managed code and Rust, and the records it shares with Rust.
//!
//! Rust frames are never unwound or abandoned. A handler that wants execution to go on elsewhere
//! fills in the thread's [`Resumption`] and returns [`Next::Resume`]; the transition then jumps.
//!
//! All else that depends on the processor which runs the code is in that processor's module.

#[cfg_attr(target_arch = "aarch64", path = "arm64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x64.rs")]
mod host;

use std::mem::offset_of;

use cilica_abi::convention::host::{CALLEE_SAVED, INTEGER_ARGUMENTS};
use cilica_abi::convention::{IncomingCall, Register};
use cilica_abi::thread::{self as context, ExitRecord, Stub, ThreadContext};
use cilica_abi::{cell, method_table, object};

pub(crate) use self::host::*;
use crate::calls::{native_entry, stubs};
use crate::threads::mutator::{self, Mutator};

/// What a transition does when its handler returns.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Continue = 0,
    Resume = 1,
}

impl SavedRegisters {
    pub fn offset_of(register: Register) -> usize {
        let number = usize::from(register.number());
        if register.is_float() { offset_of!(Self, floats) + size_of::<FloatRegister>() * number } else { 8 * number }
    }
}

/// The frame of a runtime call.
#[repr(C, align(16))]
pub struct CallFrame {
    pub(crate) integers: [usize; INTEGER_ARGUMENTS.len()],
    pub(crate) floats: [u64; 2],
    pub(crate) exit: ExitRecord,
}

/// A call from Rust to managed code.
#[derive(Default)]
pub(crate) struct ManagedCall {
    pub integers: [usize; INTEGER_ARGUMENTS.len()],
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
    pub callee_saved: [usize; CALLEE_SAVED.len()],
    pub stack_pointer: usize,
    pub frame_pointer: usize,
    pub pc: usize,
    /// If not zero, `pc` is entered as by a call from here.
    pub return_address: usize,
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

/// Assembles the host's file, with the numbers that every such file needs and then its own.
macro_rules! assemble {
    ($file:literal, $($own:tt)*) => {
        std::arch::global_asm!(
            include_str!("common.s"),
            include_str!($file),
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
            resume_return_address = const offset_of!(Resumption, return_address),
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
            $($own)*
        );
    };
}

#[cfg(target_arch = "aarch64")]
assemble!("arm64.s", incoming_result_pointer = const offset_of!(IncomingCall, result_pointer));
#[cfg(target_arch = "x86_64")]
assemble!("x64.s", saved_has_512_bits = const offset_of!(SavedRegisters, has_512_bits), keeps_512_bits = sym host::KEEPS_512_BITS);
