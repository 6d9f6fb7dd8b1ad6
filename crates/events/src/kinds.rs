//! The runtime's own events. Tools and CoreLib know each one's name and payload by its provider, id and version.

pub const RUNTIME: &str = "Microsoft-Windows-DotNETRuntime";
pub const RUNDOWN: &str = "Microsoft-Windows-DotNETRuntimeRundown";
pub const SAMPLE_PROFILER: &str = "Microsoft-DotNETCore-SampleProfiler";

/// Most payloads say which runtime of the process they are from.
pub const INSTANCE: u16 = 0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kind {
    pub provider: &'static str,
    pub id: u32,
    pub version: u32,
    pub level: u8,
    pub keywords: u64,
}

const GC: u64 = 0x1;
const LOADER: u64 = 0x8;
const JIT: u64 = 0x10;
const CONTENTION: u64 = 0x4000;
const EXCEPTION: u64 = 0x8000;
const THREADING: u64 = 0x1_0000;
const THREAD_TRANSFER: u64 = 0x8000_0000;
const MONITORING: u64 = 0x2_0000_0000;
const WAIT_HANDLE: u64 = 0x400_0000_0000;

macro_rules! kinds {
    ($($name:ident = $provider:ident, $id:literal, $version:literal, $level:literal, $keywords:expr;)*) => {$(
        pub const $name: Kind = Kind { provider: $provider, id: $id, version: $version, level: $level, keywords: $keywords };
    )*};
}

// The provider, id, version, level and keywords.
kinds! {
    GC_START = RUNTIME, 1, 2, 4, GC;
    GC_END = RUNTIME, 2, 1, 4, GC;
    GC_RESTART_END = RUNTIME, 3, 1, 4, GC;
    GC_HEAP_STATISTICS = RUNTIME, 4, 2, 4, GC;
    GC_RESTART_BEGIN = RUNTIME, 7, 1, 4, GC;
    GC_SUSPEND_END = RUNTIME, 8, 1, 4, GC;
    GC_SUSPEND_BEGIN = RUNTIME, 9, 1, 4, GC;
    GC_ALLOCATION_TICK = RUNTIME, 10, 4, 5, GC;
    FINALIZERS_END = RUNTIME, 13, 1, 4, GC;
    FINALIZERS_BEGIN = RUNTIME, 14, 1, 4, GC;
    GC_TRIGGERED = RUNTIME, 35, 0, 4, GC;
    POOL_THREAD_START = RUNTIME, 50, 0, 4, THREADING;
    POOL_THREAD_STOP = RUNTIME, 51, 0, 4, THREADING;
    POOL_SAMPLE = RUNTIME, 54, 0, 4, THREADING;
    POOL_ADJUSTMENT = RUNTIME, 55, 0, 4, THREADING;
    POOL_STATISTICS = RUNTIME, 56, 0, 5, THREADING;
    POOL_THREAD_WAIT = RUNTIME, 57, 0, 4, THREADING;
    POOL_LIMITS = RUNTIME, 59, 0, 4, THREADING;
    POOL_WORKING_THREADS = RUNTIME, 60, 0, 5, THREADING;
    POOL_IO_ENQUEUE = RUNTIME, 63, 0, 5, THREADING | THREAD_TRANSFER;
    POOL_IO_DEQUEUE = RUNTIME, 64, 0, 5, THREADING | THREAD_TRANSFER;
    POOL_IO_PACK = RUNTIME, 65, 0, 5, THREADING;
    EXCEPTION_THROWN = RUNTIME, 80, 1, 2, EXCEPTION | MONITORING;
    CONTENTION_START = RUNTIME, 81, 2, 4, CONTENTION;
    LOCK_CREATED = RUNTIME, 90, 0, 4, CONTENTION;
    CONTENTION_STOP = RUNTIME, 91, 1, 4, CONTENTION;
    METHOD_LOAD = RUNTIME, 143, 2, 4, JIT;
    COMPILATION_START = RUNTIME, 145, 1, 5, JIT;
    MODULE_LOAD = RUNTIME, 152, 2, 4, LOADER;
    ASSEMBLY_LOAD = RUNTIME, 154, 1, 4, LOADER;
    WAIT_START = RUNTIME, 301, 0, 5, WAIT_HANDLE;
    WAIT_STOP = RUNTIME, 302, 0, 5, WAIT_HANDLE;
    THREAD_SAMPLE = SAMPLE_PROFILER, 0, 0, 0, 0;
    RUNDOWN_METHOD = RUNDOWN, 144, 2, 4, JIT;
    RUNDOWN_MODULE = RUNDOWN, 154, 2, 4, LOADER;
    RUNDOWN_ASSEMBLY = RUNDOWN, 156, 1, 4, LOADER;
}
