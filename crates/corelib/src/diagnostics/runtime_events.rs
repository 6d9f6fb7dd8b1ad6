//! The runtime's events that CoreLib raises: those of the thread pool, of `Lock` and of waits.

use cilica_events::{bytes, kinds};
use cilica_vm::{Mutator, RuntimeCall, c_function, runtime_calls};

/// Each call's arguments are its event's payload.
macro_rules! events {
    ($($name:literal => $kind:ident($($field:ident: $type:ty),*),)*) => {
        runtime_calls! { $($name => |thread: &Mutator, $($field: $type),*| thread.trace(kinds::$kind, || bytes![$($field),*]),)* }
    };
}

pub(crate) const CALLS: &[RuntimeCall] = events! {
    "NativeRuntimeEventSource_LogContentionLockCreated" => LOCK_CREATED(lock: usize, object: usize, instance: u16),
    "NativeRuntimeEventSource_LogContentionStart" => CONTENTION_START(flags: u8, instance: u16, lock: usize, object: usize, owner: u64),
    "NativeRuntimeEventSource_LogContentionStop" => CONTENTION_STOP(flags: u8, instance: u16, nanoseconds: f64),
    "NativeRuntimeEventSource_LogThreadPoolIODequeue" => POOL_IO_DEQUEUE(native: usize, overlapped: usize, instance: u16),
    "NativeRuntimeEventSource_LogThreadPoolIOEnqueue" => POOL_IO_ENQUEUE(native: usize, overlapped: usize, repeats: u32, instance: u16),
    "NativeRuntimeEventSource_LogThreadPoolIOPack" => POOL_IO_PACK(native: usize, overlapped: usize, instance: u16),
    "NativeRuntimeEventSource_LogThreadPoolMinMaxThreads" => POOL_LIMITS(least: u16, most: u16, least_io: u16, most_io: u16, instance: u16),
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadAdjustmentAdjustment" => POOL_ADJUSTMENT(throughput: f64, threads: u32, reason: u32, instance: u16),
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadAdjustmentSample" => POOL_SAMPLE(throughput: f64, instance: u16),
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadStart" => POOL_THREAD_START(active: u32, retired: u32, instance: u16),
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadStop" => POOL_THREAD_STOP(active: u32, retired: u32, instance: u16),
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadWait" => POOL_THREAD_WAIT(active: u32, retired: u32, instance: u16),
    "NativeRuntimeEventSource_LogThreadPoolWorkingThreadCount" => POOL_WORKING_THREADS(count: u32, instance: u16),
    "NativeRuntimeEventSource_LogWaitHandleWaitStart" => WAIT_START(source: u8, object: usize, instance: u16),
    "NativeRuntimeEventSource_LogWaitHandleWaitStop" => WAIT_STOP(instance: u16),
};

pub(crate) const DIRECT_CALLS: &[RuntimeCall] =
    &[("NativeRuntimeEventSource_LogThreadPoolWorkerThreadAdjustmentStats", c_function!(log_pool_statistics))];

/// A runtime call's transition saves too few float registers for this one.
extern "C" fn log_pool_statistics(
    duration: f64,
    throughput: f64,
    thread_wave: f64,
    throughput_wave: f64,
    error: f64,
    average_error: f64,
    ratio: f64,
    confidence: f64,
    setting: f64,
    magnitude: u16,
    instance: u16,
) {
    let figures =
        [duration, throughput, thread_wave, throughput_wave, error, average_error, ratio, confidence, setting];
    // SAFETY: the current thread's mutator is alive, and is only read here.
    let thread = unsafe { Mutator::current().expect("managed code has called").as_ref() };
    thread.runtime().trace(kinds::POOL_STATISTICS, || bytes![figures, magnitude, instance]);
}
