//! `JitInfo`; and the switches for tracing that is not there.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cilica_vm::{CompileTotals, Mutator, RuntimeCall, runtime_calls};

use crate::time::ticks;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "JitInfo::GetCompiledMethodCount" => |thread: &Mutator, own: bool| totals(thread, own).methods.load(Relaxed),
    "JitInfo::GetCompiledILBytes" => |thread: &Mutator, own: bool| totals(thread, own).il_bytes.load(Relaxed),
    "JitInfo::GetCompilationTimeInTicks" =>
        |thread: &Mutator, own: bool| ticks(Duration::from_nanos(totals(thread, own).nanoseconds.load(Relaxed))),

    // These two are for LTTng.
    "IsEventSourceLoggingEnabled" => no,
    "EventSource_GetClrConfig" => |_: &Mutator| std::ptr::null::<u16>(),
    "AssemblyLoadContext::IsTracingEnabled" => no,
};

fn no(_: &Mutator) -> bool {
    false
}

fn totals(thread: &Mutator, of_this_thread: bool) -> &CompileTotals {
    if of_this_thread { thread.extension() } else { &thread.runtime().compiled }
}
