//! Turns faults in managed code into `NullReferenceException`, and reports the fatal ones.

use std::cell::OnceCell;
use std::ffi::CStr;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, OnceLock};

use cilica_abi::thread::{MODE_NATIVE, Trap};

use super::mutator::Mutator;
use crate::memory::{Mapping, read};
use crate::stack::Frames;
use crate::transitions::{self, SignalContext};

/// Faults below this address count as null dereferences, as on stock .NET.
const NULL_AREA: usize = 64 * 1024;
/// A fault this close to the end of the stack is an overflow.
const GUARD_AREA: usize = 128 * 1024;

/// Signal handlers belong to the process, so these are shared by all runtimes.
static HAS_REPORTED: AtomicBool = AtomicBool::new(false);
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

thread_local! {
    static SIGNAL_STACK: OnceCell<SignalStack> = const { OnceCell::new() };
}

/// The stack that the handlers run on, since the thread's own may be full.
struct SignalStack(Mapping);

pub(super) fn prepare_thread() -> std::io::Result<()> {
    static HANDLER: Once = Once::new();
    HANDLER.call_once(install_handler);
    let install = |own: &OnceCell<SignalStack>| {
        if own.get().is_none() {
            let memory = Mapping::anonymous(128 * 1024)?;
            let stack = libc::stack_t { ss_sp: memory.start as *mut _, ss_flags: 0, ss_size: memory.len };
            // SAFETY: the memory stays mapped until `drop` has withdrawn it.
            unsafe { libc::sigaltstack(&stack, std::ptr::null_mut()) };
            own.get_or_init(|| SignalStack(memory));
        }
        Ok(())
    };
    // A thread that is already ending does without.
    SIGNAL_STACK.try_with(install).unwrap_or(Ok(()))
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        let none = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: self.0.len };
        // SAFETY: the record is valid.
        unsafe { libc::sigaltstack(&none, std::ptr::null_mut()) };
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
        action.sa_sigaction = on_crash as *const () as usize;
        action.sa_flags |= libc::SA_RESETHAND;
        for (signal, _) in CRASHES {
            if libc::sigaction(signal, std::ptr::null(), &mut previous) == 0 && previous.sa_sigaction == libc::SIG_DFL {
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

const CRASHES: [(libc::c_int, &str); 4] =
    [(libc::SIGABRT, "SIGABRT"), (libc::SIGBUS, "SIGBUS"), (libc::SIGFPE, "SIGFPE"), (libc::SIGILL, "SIGILL")];

/// Says which managed code had called the native code that crashed, and lets the signal end the process.
unsafe extern "C" fn on_crash(signal: libc::c_int, _: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    cilica_events::socket::remove();
    let thread = busy_thread();
    let is_news = |thread: &&Mutator| {
        thread.context.mode.load(Ordering::Relaxed) == MODE_NATIVE && !HAS_REPORTED.load(Ordering::Relaxed)
    };
    if let (Some(thread), Some((_, name))) = (thread.filter(is_news), CRASHES.iter().find(|crash| crash.0 == signal)) {
        // An abort may come from a damaged allocator that holds its lock, and the report would then hang.
        // SAFETY: the kernel passes a valid record, and the other calls take only numbers.
        let pc = unsafe {
            libc::signal(libc::SIGALRM, libc::SIG_DFL);
            libc::alarm(5);
            (*context.cast::<SignalContext>()).pc()
        };
        let mut errors = std::io::stderr().lock();
        let _ = writeln!(errors, "Fatal error. {name} in native code at {}", native_place(pc));
        crate::exceptions::trace::print_folded(&mut errors, thread.activations());
    }
    // SAFETY: the default action is back, and ends the process.
    unsafe { libc::raise(signal) };
}

/// The address, with its library and function as far as the loader knows them.
fn native_place(pc: usize) -> String {
    // SAFETY: all zeros is a valid record, which the call fills with null or terminated strings.
    let [library, function] = unsafe {
        let mut place: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(pc as *const _, &mut place);
        [place.dli_fname, place.dli_sname].map(|name| (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy()))
    };
    let names = [function, library].into_iter().flatten().map(|name| format!(" in {name}"));
    format!("{pc:#x}{}", names.collect::<String>())
}

/// `None` while the thread runs its host's code, with no managed frame beneath.
fn busy_thread() -> Option<&'static Mutator> {
    // SAFETY: the current thread's mutator outlives a signal's handler, which only reads it.
    Mutator::current().map(|thread| unsafe { thread.as_ref() }).filter(|thread| !thread.is_idle())
}

/// Gives a fault to whoever handled them before. Hosts such as virtual machines recover from their own.
///
/// # Safety
/// The arguments are those of a handler.
unsafe fn pass_on(signal: libc::c_int, info: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    type Handler = unsafe extern "C" fn(libc::c_int, *mut libc::siginfo_t, *mut libc::ucontext_t);
    let Some(previous) = PREVIOUS.get() else { return };
    // SAFETY: a handler that takes only the number ignores the rest. Without one, the instruction faults again on return.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => _ = libc::signal(signal, libc::SIG_DFL),
            handler => std::mem::transmute::<usize, Handler>(handler)(signal, info, context),
        }
    }
}

unsafe extern "C" fn on_fault(signal: libc::c_int, info: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    // SAFETY: the kernel passes valid records, which only this handler uses.
    let (info, registers) = unsafe { (&*info, &mut *context.cast::<SignalContext>()) };
    let Some(thread) = busy_thread() else {
        // SAFETY: the arguments are the kernel's.
        return unsafe { pass_on(signal, std::ptr::from_ref(info).cast_mut(), context) };
    };
    // SAFETY: `SIGSEGV` sets this field.
    let address = unsafe { info.si_addr() } as usize;
    let [pc, sp, fp] = [registers.pc(), registers.stack_pointer(), registers.frame_pointer()];
    let code = thread.runtime().code.find(pc).map(|stop| stop.code);

    // A non-canonical address is reported as zero, but by the kernel rather than a page fault.
    if code.is_some() && address < NULL_AREA && info.si_code != libc::SI_KERNEL {
        // SAFETY: generated code has no red zone, so all below its stack pointer is free.
        unsafe { registers.call(transitions::trap(), sp, pc + 1) };
        return registers.set_cell(Trap::NullReference as usize);
    }

    let mut errors = std::io::stderr().lock();
    HAS_REPORTED.store(true, Ordering::Relaxed);
    let overflow = address.abs_diff(thread.stack_limit) < GUARD_AREA;
    let _ = match (overflow, code) {
        (true, _) => writeln!(errors, "Stack overflow."),
        (_, Some(code)) => {
            writeln!(errors, "{ACCESS_VIOLATION} ({address:#x}, at offset {:#x} of {})", pc - code.start, code.method)
        }
        (_, None) => writeln!(errors, "{ACCESS_VIOLATION} ({address:#x}, in native code at {})", native_place(pc)),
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
