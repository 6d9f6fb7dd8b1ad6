//! What stands between a domain and `libSystem.Native`, which takes the process for one program.

use std::ffi::c_int;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

use cilica_vm::{Mutator, Runtime};

use super::owned::owned;

macro_rules! stand_ins {
    ($($name:ident => $function:expr,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[expect(non_camel_case_types, reason = "the names are the shim's")]
        enum Function { $($name),* }

        const COUNT: usize = [$(Function::$name),*].len();

        /// What a domain calls in place of the shim's function at `original`.
        pub(crate) fn stand_in(runtime: &Runtime, entry_point: &str, original: usize) -> Option<usize> {
            let (function, address) = match entry_point.strip_prefix("SystemNative_").filter(|_| runtime.is_domain())? {
                $(stringify!($name) => (Function::$name, $function as *const () as usize),)*
                _ => return None,
            };
            runtime.extension::<Shim>().originals[function as usize].store(original, Relaxed);
            Some(address)
        }
    };
}

stand_ins! {
    Dup => duplicate,
    IsATty => is_terminal,
    RegisterForSigChld => register::<{ Function::RegisterForSigChld as usize }>,
    SetPosixSignalHandler => register::<{ Function::SetPosixSignalHandler as usize }>,
    SetTerminalInvalidationHandler => register::<{ Function::SetTerminalInvalidationHandler as usize }>,
    SetDelayedSigChildConsoleConfigurationHandler =>
        register::<{ Function::SetDelayedSigChildConsoleConfigurationHandler as usize }>,
    DisablePosixSignalHandling => keep_handling,
    Socket => create_socket::<{ Function::Socket as usize }>,
    Accept => create_socket::<{ Function::Accept as usize }>,
    Open => open,
    CreateSocketEventPort => create_port,
    CreateSocketEventBuffer => create_buffer,
    LowLevelMonitor_Create => create_monitor,
    LowLevelMonitor_Destroy => destroy_monitor,
}

#[derive(Default)]
struct Shim {
    originals: [AtomicUsize; COUNT],
}

/// These functions are only ever called by a P/Invoke, on a thread of its runtime.
fn calling_thread<'call>() -> &'call Mutator {
    // SAFETY: the current thread's mutator outlives the call.
    unsafe { Mutator::current().expect("a managed thread").as_ref() }
}

fn caller() -> &'static Runtime {
    calling_thread().runtime()
}

/// Calls a function of the shim, which takes at most four integers and returns at most one.
///
/// # Safety
/// The arguments are those that the function takes.
unsafe fn call_original(function: usize, arguments: &[usize]) -> usize {
    type Native = unsafe extern "C" fn(usize, usize, usize, usize) -> usize;
    let address = caller().extension::<Shim>().originals[function].load(Relaxed);
    let [first, second, third, fourth] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: `stand_in` stored the shim's function before anything could call its stand-in.
    unsafe { std::mem::transmute::<usize, Native>(address)(first, second, third, fourth) }
}

/// The console opens its streams by duplicating the first three descriptors.
fn own_stream(descriptor: usize) -> Option<usize> {
    Some(caller().domain()?.streams.get(descriptor)?.as_ref()?.as_raw_fd() as usize)
}

extern "C" fn duplicate(descriptor: usize) -> usize {
    // SAFETY: it takes any number.
    unsafe { call_original(Function::Dup as usize, &[own_stream(descriptor).unwrap_or(descriptor)]) }
}

/// The shim's terminal is the process's, so a domain's own streams always count as redirected.
extern "C" fn is_terminal(descriptor: usize) -> usize {
    // SAFETY: it takes any number.
    own_stream(descriptor).map_or_else(|| unsafe { call_original(Function::IsATty as usize, &[descriptor]) }, |_| 0)
}

/// The shim has one callback of each kind, which calls those of all domains.
static CALLBACKS: RwLock<Vec<Callback>> = RwLock::new(Vec::new());

/// Each takes at most two integers, and returns at most one.
type Handler = unsafe extern "C" fn(usize, usize) -> usize;

struct Callback {
    runtime: usize,
    kind: usize,
    function: Handler,
}

extern "C" fn register<const KIND: usize>(function: Handler) {
    /// Not zero if any has handled the signal.
    extern "C" fn call_all<const KIND: usize>(first: usize, second: usize) -> c_int {
        let callbacks = CALLBACKS.read().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the function takes the shim's arguments, and its domain is not freed while it is listed.
        let call = |callback: &Callback| unsafe { (callback.function)(first, second) } as c_int;
        callbacks.iter().filter(|callback| callback.kind == KIND).map(call).fold(0, |all, one| all | one)
    }
    let callback = Callback { runtime: std::ptr::from_ref(caller()).addr(), kind: KIND, function };
    CALLBACKS.write().unwrap_or_else(PoisonError::into_inner).push(callback);
    // SAFETY: it takes such a function.
    unsafe { call_original(KIND, &[call_all::<KIND> as *const () as usize]) };
}

/// Another domain may want the signal. If none does, the shim takes the default action.
extern "C" fn keep_handling() {}

pub(super) fn forget_callbacks(runtime: &Runtime) {
    let mut callbacks = CALLBACKS.write().unwrap_or_else(PoisonError::into_inner);
    callbacks.retain(|callback| callback.runtime != std::ptr::from_ref(runtime).addr());
}

unsafe extern "C" fn create_socket<const KIND: usize>(
    first: usize,
    second: usize,
    third: usize,
    socket: *mut usize,
) -> c_int {
    // SAFETY: the class library passes the function's arguments, of which the last is where to put the descriptor.
    unsafe {
        let error = call_original(KIND, &[first, second, third, socket as usize]) as c_int;
        if error == 0 {
            owned(caller()).add_socket(socket.read() as c_int);
        }
        error
    }
}

/// A thread that must leave never stores the descriptor in its `SafeHandle`.
unsafe extern "C" fn open(path: usize, flags: usize, mode: usize) -> isize {
    // SAFETY: the class library passes the function's arguments.
    let descriptor = unsafe { call_original(Function::Open as usize, &[path, flags, mode]) } as isize;
    if descriptor >= 0 && calling_thread().must_leave() {
        owned(caller()).descriptors.push(descriptor as c_int);
    }
    descriptor
}

unsafe extern "C" fn create_port(port: *mut usize) -> c_int {
    // SAFETY: the class library passes where to put the descriptor.
    unsafe {
        let error = call_original(Function::CreateSocketEventPort as usize, &[port as usize]) as c_int;
        owned(caller()).descriptors.extend((error == 0).then(|| port.read() as c_int));
        error
    }
}

unsafe extern "C" fn create_buffer(count: usize, buffer: *mut usize) -> c_int {
    // SAFETY: the class library passes where to put the address.
    unsafe {
        let error = call_original(Function::CreateSocketEventBuffer as usize, &[count, buffer as usize]) as c_int;
        owned(caller()).memory.extend((error == 0).then(|| buffer.read()));
        error
    }
}

extern "C" fn create_monitor() -> usize {
    // SAFETY: it takes nothing.
    let monitor = unsafe { call_original(Function::LowLevelMonitor_Create as usize, &[]) };
    owned(caller()).memory.insert(monitor);
    monitor
}

unsafe extern "C" fn destroy_monitor(monitor: usize) {
    owned(caller()).memory.remove(&monitor);
    // SAFETY: the class library passes what it has created.
    unsafe { call_original(Function::LowLevelMonitor_Destroy as usize, &[monitor]) };
}
