//! The Rust side of the stubs that keep every register.

use std::sync::atomic::Ordering;

use cilica_abi::cell::Cell;
use cilica_abi::convention::Register;
use cilica_abi::convention::host::{CELL, INTEGER_ARGUMENTS, SCRATCH};
use cilica_abi::thread::Trap;
use cilica_gc::Placement;
use cilica_types::{Method, Type};

use crate::exceptions::Thrown;
use crate::ids;
use crate::memory::read;
use crate::threads::mutator::Mutator;
use crate::transitions::{Next, SavedRegisters};

/// The collector rewrites saved registers behind Rust's back, so they are never borrowed.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Registers(*mut SavedRegisters);

impl Registers {
    pub fn get(self, register: Register) -> usize {
        // SAFETY: the stub's frame outlives its handler.
        unsafe { self.0.byte_add(SavedRegisters::offset_of(register)).cast::<usize>().read_volatile() }
    }

    pub fn set(self, register: Register, value: usize) {
        // SAFETY: as above.
        unsafe { self.0.byte_add(SavedRegisters::offset_of(register)).cast::<usize>().write_volatile(value) }
    }

    fn cell(self) -> &'static Cell {
        // SAFETY: used only where a call has just put a cell in that register.
        unsafe { &*(self.get(CELL) as *const Cell) }
    }

    fn cell_method(self) -> Method {
        ids::method_at(self.cell().method.load(Ordering::Relaxed)).expect("a method's cell")
    }

    fn receiver_type(self) -> Type {
        // SAFETY: the call has already read the receiver's type.
        ids::type_at(unsafe { read(self.get(INTEGER_ARGUMENTS[0])) }).expect("an object's type")
    }

    /// Goes on with this result in the cell register.
    fn answer(self, value: usize) -> Next {
        self.set(CELL, value);
        Next::Continue
    }
}

macro_rules! handlers {
    ($(fn $name:ident($thread:ident, $registers:pat_param) $body:block)*) => {$(
        pub(crate) extern "C" fn $name(thread: *mut Mutator, registers: Registers) -> Next {
            fn handle($thread: &mut Mutator, $registers: Registers) -> Result<Next, Thrown> $body
            // SAFETY: the stub passes the thread register, and managed code holds no borrow of it.
            let thread = unsafe { &mut *thread };
            // The code that reads `errno` after a native call may be compiled or linked on the way.
            let errno = errno::errno();
            let next = thread.scope(|thread| handle(thread, registers).unwrap_or_else(|thrown| thread.raise(thrown)));
            errno::set_errno(errno);
            next
        }
    )*};
}

handlers! {
    fn on_poll(thread, _) {
        thread.poll_or_abort()?;
        Ok(Next::Continue)
    }

    fn on_call_tick(thread, _) {
        thread.poll_or_abort()?;
        thread.count_calls();
        Ok(Next::Continue)
    }

    fn on_loop_tick(thread, _) {
        thread.poll_or_abort()?;
        Ok(thread.count_loop_turns())
    }

    fn on_bind_slot(thread, registers) {
        let value = thread.bind_own_slot(registers.get(CELL) as u32)?;
        Ok(registers.answer(value))
    }

    fn on_bind_callee(thread, registers) {
        let cell = thread.bind_own_slot(registers.cell().data.load(Ordering::Relaxed) as u32)?;
        Ok(registers.answer(cell))
    }

    fn on_bind_word(thread, registers) {
        // SAFETY: optimized code has this address from `Binding::Lazy`.
        let value = unsafe { thread.bind_word(registers.get(CELL)) }?;
        Ok(registers.answer(value))
    }

    fn on_allocate(thread, registers) {
        let handle = registers.get(CELL);
        // SAFETY: the first word of a method table is its flags.
        let has_length = unsafe { read::<u32>(handle) } & cilica_abi::method_table::flags::HAS_COMPONENT_SIZE != 0;
        let length = if has_length { registers.get(SCRATCH) as isize } else { 0 };
        Ok(registers.answer(thread.allocate_prepared(handle, length, Placement::Movable)?))
    }

    fn on_trap(thread, registers) {
        Err(thread.throw_trap(Trap::ALL[registers.get(CELL) as u32 as usize]))
    }

    fn on_deoptimize(thread, _) {
        thread.fail_guard()?;
        Ok(Next::Resume)
    }

    fn on_compile(thread, registers) {
        // Nothing else may be left that keeps a collectible method alive until it has a frame.
        thread.root(thread.keeper(registers.cell_method().lifetime()));
        thread.prepare_method(registers.cell_method()).map_err(|thrown| thread.blame(thrown, registers.cell_method()))?;
        Ok(Next::Continue)
    }

    fn on_virtual_slot(thread, registers) {
        let slot = registers.cell().data.load(Ordering::Relaxed);
        Ok(registers.answer(thread.fill_virtual_slot(registers.receiver_type(), slot)?))
    }

    fn on_dispatch_miss(thread, registers) {
        let cell = thread.scope(|thread| {
            // SAFETY: the call has already read the receiver's type, and nothing has collected since.
            let receiver = unsafe { thread.root_address(registers.get(INTEGER_ARGUMENTS[0])) };
            thread.virtual_cell(receiver, registers.cell_method())
        })?;
        Ok(registers.answer(cell))
    }
}

pub(crate) extern "C" fn on_native_return(thread: *mut Mutator) -> Next {
    // SAFETY: as for the other handlers.
    let thread = unsafe { &mut *thread };
    thread.poll();
    if !thread.must_leave() {
        thread.obey_hold();
        return Next::Continue;
    }
    // An evicted thread comes here still in native mode.
    thread.enter_managed_mode();
    thread.leave_managed_code()
}

pub(crate) extern "C" fn on_log_full(thread: *const Mutator) {
    // SAFETY: as for the other handlers.
    let thread = unsafe { &*thread };
    thread.runtime().heap.flush_log(&thread.context.heap);
}
