//! Turns faults in managed code into `NullReferenceException`, and reports the fatal ones.

use std::io::Write;
use std::sync::{Once, OnceLock};

use cilica_abi::thread::Trap;

use super::mutator::Mutator;
use crate::memory::{Mapping, read, write};
use crate::stack::Frames;
use crate::transitions;

/// Faults below this address count as null dereferences, as on stock .NET.
const NULL_AREA: usize = 64 * 1024;
/// A fault this close to the end of the stack is an overflow.
const GUARD_AREA: usize = 128 * 1024;

/// Signal handlers belong to the process, so this alone is shared by all runtimes.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// The stack that the handler runs on, since the thread's own may be full.
pub(crate) struct SignalStack {
    _memory: Mapping,
    previous: libc::stack_t,
}

impl SignalStack {
    pub fn install() -> std::io::Result<Self> {
        static HANDLER: Once = Once::new();
        HANDLER.call_once(install_handler);
        let memory = Mapping::anonymous(128 * 1024)?;
        let stack = libc::stack_t { ss_sp: memory.start as *mut _, ss_flags: 0, ss_size: memory.len };
        let mut previous = stack;
        // SAFETY: the memory stays mapped until `drop` has put the previous stack back.
        unsafe { libc::sigaltstack(&stack, &mut previous) };
        Ok(Self { _memory: memory, previous })
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        // SAFETY: this restores what the thread had before.
        unsafe { libc::sigaltstack(&self.previous, std::ptr::null_mut()) };
    }
}

fn install_handler() {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the `SA_SIGINFO` signature.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGSEGV, &action, &mut previous);
        let _ = PREVIOUS.set(previous);
    }
}

unsafe extern "C" fn on_fault(signal: libc::c_int, info: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    // SAFETY: the kernel passes valid records, which only this handler uses.
    let (info, registers) = unsafe { (&*info, &mut (*context).uc_mcontext.gregs) };
    let Some(thread) = Mutator::current() else {
        if let Some(previous) = PREVIOUS.get() {
            // SAFETY: the instruction faults again on return, and meets whoever came before us.
            unsafe { libc::sigaction(signal, previous, std::ptr::null_mut()) };
        }
        return;
    };
    // SAFETY: the current thread's mutator is alive, and is only read here.
    let thread = unsafe { thread.as_ref() };
    // SAFETY: `SIGSEGV` sets this field.
    let address = unsafe { info.si_addr() } as usize;
    let [pc, sp, fp] = [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP].map(|index| registers[index as usize] as usize);
    let code = thread.runtime().code.find(pc).map(|stop| stop.code);

    // A non-canonical address is reported as zero, but by the kernel rather than a page fault.
    if code.is_some() && address < NULL_AREA && info.si_code != libc::SI_KERNEL {
        // SAFETY: generated code has no red zone, so the word below its stack pointer is free.
        unsafe { write(sp - 8, pc + 1) };
        registers[libc::REG_RSP as usize] -= 8;
        registers[libc::REG_R10 as usize] = Trap::NullReference as i64;
        registers[libc::REG_RIP as usize] = transitions::trap() as i64;
        return;
    }

    let mut errors = std::io::stderr().lock();
    let overflow = address.abs_diff(thread.stack_limit) < GUARD_AREA;
    let _ = match (overflow, code) {
        (true, _) => writeln!(errors, "Stack overflow."),
        (_, Some(code)) => {
            writeln!(errors, "{ACCESS_VIOLATION} ({address:#x}, at offset {:#x} of {})", pc - code.start, code.method)
        }
        (_, None) => writeln!(errors, "{ACCESS_VIOLATION} ({address:#x}, in native code at {pc:#x})"),
    };
    // The innermost frame may be half made, so the trace starts at its caller.
    let frames = match code {
        // SAFETY: generated code keeps the frame-pointer chain.
        Some(_) => unsafe { Frames::interrupted(thread.runtime(), read(fp + 8), read(fp), fp + 16) },
        None if overflow => std::process::abort(),
        None => thread.frames(),
    };
    crate::exceptions::trace::print_folded(&mut errors, frames.flat_map(|frame| frame.activations()));
    std::process::abort();
}

const ACCESS_VIOLATION: &str =
    "Fatal error. System.AccessViolationException: Attempted to read or write protected memory.";
