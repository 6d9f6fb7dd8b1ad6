//! Turns faults in managed code into `NullReferenceException`, and reports the fatal ones.

use std::ffi::CStr;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, OnceLock};

use cilica_abi::thread::{MODE_NATIVE, Trap};

use super::mutator::Mutator;
use crate::memory::{Mapping, read, write};
use crate::stack::Frames;
use crate::transitions;

/// Faults below this address count as null dereferences, as on stock .NET.
const NULL_AREA: usize = 64 * 1024;
/// A fault this close to the end of the stack is an overflow.
const GUARD_AREA: usize = 128 * 1024;

/// Signal handlers belong to the process, so these are shared by all runtimes.
static HAS_REPORTED: AtomicBool = AtomicBool::new(false);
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
    // SAFETY: the current thread's mutator is alive, and is only read here.
    let thread = Mutator::current().map(|thread| unsafe { thread.as_ref() });
    let is_news = |thread: &&Mutator| {
        thread.context.mode.load(Ordering::Relaxed) == MODE_NATIVE && !HAS_REPORTED.load(Ordering::Relaxed)
    };
    if let (Some(thread), Some((_, name))) = (thread.filter(is_news), CRASHES.iter().find(|crash| crash.0 == signal)) {
        // An abort may come from a damaged allocator that holds its lock, and the report would then hang.
        // SAFETY: the kernel passes a valid record, and the other calls take only numbers.
        let pc = unsafe {
            libc::signal(libc::SIGALRM, libc::SIG_DFL);
            libc::alarm(5);
            (*context).uc_mcontext.gregs[libc::REG_RIP as usize] as usize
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
