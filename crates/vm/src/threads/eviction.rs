//! Gets the threads of a domain that has ended out of the class library's blocking system calls.
//!
//! `libSystem.Native` repeats a call that a signal interrupts, so the handler returns from the function in its place.
//! That is done only to functions that hold no lock while they wait. A thread in any other library is waited for.

use std::sync::Once;
use std::sync::atomic::Ordering;
use std::time::Duration;

use cilica_abi::thread::{ExitRecord, MODE_NATIVE};

use super::mutator::Mutator;
use crate::runtime::Runtime;
use crate::transitions;

/// Without their prefix, `SystemNative_`.
const WAITING_FUNCTIONS: [&str; 22] = [
    "Accept",
    "Connect",
    "FLock",
    "LowLevelMonitor_Acquire",
    "LowLevelMonitor_TimedWait",
    "LowLevelMonitor_Wait",
    "Open",
    "PRead",
    "PReadV",
    "PWrite",
    "PWriteV",
    "Poll",
    "Read",
    "ReadStdin",
    "Receive",
    "ReceiveMessage",
    "Select",
    "Send",
    "SendFile",
    "SendMessage",
    "WaitForSocketEvents",
    "Write",
];
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

impl Runtime {
    pub(crate) fn start_evicting(&'static self) {
        let evict = |thread: &mut Mutator| {
            let mut pause = Duration::from_micros(100);
            while thread.with_world_stopped(|threads| threads.iter().filter(|it| interrupt_if_busy(it)).count()) != 0 {
                thread.blocking(|| std::thread::sleep(pause));
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        };
        // Without the thread, unloading waits for the calls to end by themselves.
        let _ = self.spawn(std::thread::Builder::new().name("cilica evictor".into()), move || {
            let _ = self.attach(super::UNMANAGED_ID, evict);
        });
    }
}

/// The thread is stopped. Returns whether it has managed frames that it must leave.
fn interrupt_if_busy(thread: &Mutator) -> bool {
    let Some(newest) = thread.activations().next().filter(|_| thread.must_leave()) else { return false };
    let import = newest.method.native_import().filter(|import| import.library == "libSystem.Native");
    let name = import.and_then(|import| import.entry_point.strip_prefix("SystemNative_"));
    let is_in_call = thread.frames().next().is_some_and(|frame| frame.is_in_native_call());
    if is_in_call && name.is_some_and(|name| WAITING_FUNCTIONS.contains(&name)) {
        static HANDLER: Once = Once::new();
        HANDLER.call_once(install_handler);
        thread.evictable_call.store(thread.exit_record(), Ordering::SeqCst);
        // SAFETY: the call takes only numbers, and a thread that is attached has not ended.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread.os_thread_id, libc::SIGRTMIN()) };
    }
    true
}

fn install_handler() {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the `SA_SIGINFO` signature.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_interruption as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGRTMIN(), &action, std::ptr::null_mut());
    }
}

unsafe extern "C" fn on_interruption(_: libc::c_int, _: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    let Some(thread) = Mutator::current() else { return };
    // SAFETY: the kernel passes a valid record, and the current thread's mutator is alive and only read here.
    let (registers, thread) = unsafe { (&mut *context.cast::<transitions::SignalContext>(), thread.as_ref()) };
    let exit = thread.evictable_call.load(Ordering::SeqCst);
    if registers.has_ended_a_wait()
        && exit != 0
        && exit == thread.exit_record()
        && thread.context.mode.load(Ordering::Relaxed) == MODE_NATIVE
    {
        // SAFETY: the record is that of the call in progress.
        let &ExitRecord { stack_pointer, pc, .. }: &ExitRecord = unsafe { &*(exit as *const _) };
        // As if the code had called the stub, which never returns to a thread that must leave.
        // SAFETY: so the frames of the C function are given up.
        unsafe { registers.call(transitions::native_return(), stack_pointer, pc) };
        registers.set_thread(std::ptr::from_ref(thread) as usize);
    }
}
