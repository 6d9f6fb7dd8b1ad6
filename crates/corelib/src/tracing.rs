//! `JitInfo`; and debugging, as it is in a process that no debugger is attached to.

use std::sync::atomic::Ordering::Relaxed;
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

    // These two are for LTTng.
    "IsEventSourceLoggingEnabled" => no,
    "EventSource_GetClrConfig" => |_: &Mutator| std::ptr::null::<u16>(),
    "AssemblyLoadContext::IsTracingEnabled" => no,
};

fn no(_: &Mutator) -> bool {
    false
}

/// For what only a debugger would see.
fn ignore(_: &Mutator) {}

fn totals(thread: &Mutator, of_this_thread: bool) -> &CompileTotals {
    if of_this_thread { thread.extension() } else { &thread.runtime().compiled }
}
