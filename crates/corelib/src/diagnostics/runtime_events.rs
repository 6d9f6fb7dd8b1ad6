//! The runtime's events that CoreLib raises: those of the thread pool, of `Lock` and of waits.

use cilica_events::{bytes, kinds};
use cilica_vm::{Argument, Arguments, Mutator, RuntimeCall, runtime_calls};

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
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadAdjustmentStats" => POOL_STATISTICS(figures: Figures, magnitude: u16, instance: u16),
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadStart" => POOL_THREAD_START(active: u32, retired: u32, instance: u16),
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadStop" => POOL_THREAD_STOP(active: u32, retired: u32, instance: u16),
    "NativeRuntimeEventSource_LogThreadPoolWorkerThreadWait" => POOL_THREAD_WAIT(active: u32, retired: u32, instance: u16),
    "NativeRuntimeEventSource_LogThreadPoolWorkingThreadCount" => POOL_WORKING_THREADS(count: u32, instance: u16),
    "NativeRuntimeEventSource_LogWaitHandleWaitStart" => WAIT_START(source: u8, object: usize, instance: u16),
    "NativeRuntimeEventSource_LogWaitHandleWaitStop" => WAIT_STOP(instance: u16),
};

/// Nine `double`s, of which the last finds no register.
struct Figures([f64; 9]);

impl Argument for Figures {
    fn read(arguments: &mut Arguments<'_>, thread: &Mutator) -> Self {
        Self(std::array::from_fn(|index| match index {
            8 => f64::from_bits(arguments.stack_word(0) as u64),
            _ => f64::read(arguments, thread),
        }))
    }
}

impl cilica_events::Encode for Figures {
    fn encode(&self, bytes: &mut Vec<u8>) {
        self.0.encode(bytes);
    }
}
