//! Tracing, debugging and hot reload, as they are in a process that nothing is attached to: providers
//! register, but no session ever enables one. Also `JitInfo`.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use cilica_vm::{CompileTotals, Mutator, RuntimeCall, runtime_calls};

use crate::time::ticks;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "JitInfo::GetCompiledMethodCount" => |thread: &Mutator, own: bool| totals(thread, own).methods.load(Relaxed),
    "JitInfo::GetCompiledILBytes" => |thread: &Mutator, own: bool| totals(thread, own).il_bytes.load(Relaxed),
    "JitInfo::GetCompilationTimeInTicks" =>
        |thread: &Mutator, own: bool| ticks(Duration::from_nanos(totals(thread, own).nanoseconds.load(Relaxed))),

    "DebugDebugger_IsManagedDebuggerAttached" => no,
    "DebugDebugger_IsLoggingHelper" => no,
    "DebugDebugger_Launch" => no,
    "DebugDebugger_Break" => ignore,
    "DebugDebugger_CustomNotification" => ignore,
    "DebugDebugger_Log" => ignore,
    "AssemblyNative_IsApplyUpdateSupported" => no,

    "EventPipeInternal_CreateProvider" => new_token,
    "EventPipeInternal_DefineEvent" => new_token,
    "EventPipeInternal_GetProvider" => new_token,
    // No session starts, so a listener to the runtime's own events gets none.
    "EventPipeInternal_Enable" => |_: &Mutator| 0u64,
    "EventPipeInternal_DeleteProvider" => ignore,
    "EventPipeInternal_WriteEventData" => ignore,
    "EventPipeInternal_EventActivityIdControl" => control_activity_id,
    "NativeRuntimeEventSource_LogContentionLockCreated" => ignore,
    "NativeRuntimeEventSource_LogContentionStart" => ignore,
    "NativeRuntimeEventSource_LogContentionStop" => ignore,
    "NativeRuntimeEventSource_LogThreadPoolIODequeue" => ignore,
    "NativeRuntimeEventSource_LogThreadPoolIOEnqueue" => ignore,
    "NativeRuntimeEventSource_LogThreadPoolIOPack" => ignore,
    "NativeRuntimeEventSource_LogThreadPoolMinMaxThreads" => ignore,
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadAdjustmentAdjustment" => ignore,
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadAdjustmentSample" => ignore,
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadAdjustmentStats" => ignore,
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadStart" => ignore,
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadStop" => ignore,
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadWait" => ignore,
    "NativeRuntimeEventSource_LogThreadPoolWorkingThreadCount" => ignore,
    "NativeRuntimeEventSource_LogWaitHandleWaitStart" => ignore,
    "NativeRuntimeEventSource_LogWaitHandleWaitStop" => ignore,
    "IsEventSourceLoggingEnabled" => no,
    "EventSource_GetClrConfig" => |_: &Mutator| std::ptr::null::<u16>(),
    "AssemblyLoadContext::IsTracingEnabled" => no,
};

fn no(_: &Mutator) -> bool {
    false
}

/// For what only a listener would see.
fn ignore(_: &Mutator) {}

fn totals(thread: &Mutator, of_this_thread: bool) -> &CompileTotals {
    if of_this_thread { thread.extension() } else { &thread.runtime().compiled }
}

#[derive(Default)]
struct Tokens(AtomicU64);

/// A number that is not zero and has not been given out before.
fn new_token(thread: &Mutator) -> u64 {
    thread.runtime().extension::<Tokens>().0.fetch_add(1, Relaxed) + 1
}

type Guid = [u64; 2];

#[derive(Default)]
struct ActivityId(Mutex<Guid>);

/// `code` is an `ActivityControl`. Returns zero for success.
fn control_activity_id(thread: &Mutator, code: u32, id: *mut Guid) -> i32 {
    const GET: u32 = 1;
    const SET: u32 = 2;
    const CREATE: u32 = 3;
    const GET_AND_SET: u32 = 4;
    const CREATE_AND_SET: u32 = 5;
    let mut current = thread.extension::<ActivityId>().0.lock().expect("poisoned");
    // SAFETY: CoreLib passes a pinned `Guid`.
    let given = unsafe { id.read_unaligned() };
    let create = || [new_token(thread), std::process::id().into()];
    let answer;
    (answer, *current) = match code {
        GET => (*current, *current),
        SET => (given, given),
        CREATE => (create(), *current),
        GET_AND_SET => (*current, given),
        CREATE_AND_SET => (*current, create()),
        _ => return 1,
    };
    // SAFETY: as above.
    unsafe { id.write_unaligned(answer) };
    0
}
